#include "probe/pci.h"

#include "probe/os.h"
#include "probe/sysfs.h"

#include <stdlib.h>
#include <string.h>

#define DEVICES_FOLDER "/sys/bus/pci/devices"

void p2p_pci_format(p2p_pci address, char text[P2P_PCI_TEXT])
{
    p2p_text(text, P2P_PCI_TEXT, "%04x:%02x:%02x.%x", address.domain, address.bus, address.device,
             address.function);
}

static bool parse_hex(const char **text, unsigned *value)
{
    size_t digits = strspn(*text, "0123456789abcdefABCDEF");
    if (digits == 0 || digits > 8)
        return false;
    *value = (unsigned)strtoul(*text, NULL, 16);
    *text += digits;
    return true;
}

static bool parse_part(const char **text, char separator, unsigned *value)
{
    if (**text != separator)
        return false;
    ++*text;
    return parse_hex(text, value);
}

bool p2p_pci_parse(const char *text, p2p_pci *address)
{
    p2p_pci parsed = {0};
    if (!parse_hex(&text, &parsed.bus) || !parse_part(&text, ':', &parsed.device))
        return false;
    if (*text == ':') {
        parsed = (p2p_pci){.domain = parsed.bus, .bus = parsed.device};
        if (!parse_part(&text, ':', &parsed.device))
            return false;
    }
    if (*text && !parse_part(&text, '.', &parsed.function))
        return false;
    *address = parsed;
    return !*text && parsed.bus <= 0xff && parsed.device <= 0x1f && parsed.function <= 7;
}

int p2p_pcie_capacity(p2p_pcie_link link)
{
    enum {
        BEYOND_ANY_GEN = 16
    };
    if (link.gen <= 0 || link.gen >= BEYOND_ANY_GEN || link.width <= 0)
        return 0;
    return link.width << link.gen;
}

static long read_attribute(const char *address, const char *name, void *buffer, size_t size)
{
    char path[128];
    P2P_TEXT(path, DEVICES_FOLDER "/%s/%s", address, name);
    return address[0] ? p2p_os_read_sysfs(path, buffer, size) : -1;
}

/* The whole number that an attribute begins with. */
static int read_number(const char *address, const char *name)
{
    p2p_label folder;
    P2P_TEXT(folder.text, DEVICES_FOLDER "/%s", address);
    int64_t number = address[0] ? p2p_sysfs_number(folder.text, name) : P2P_UNKNOWN;
    return number <= INT16_MAX ? (int)number : P2P_UNKNOWN;
}

static p2p_pcie_link read_link(const char *address, const char *speed_name, const char *width_name)
{
    static const int whole_gigatransfers[] = {2, 5, 8, 16, 32, 64, 128}; /* "2.5 GT/s PCIe" on */
    int speed = read_number(address, speed_name), width = read_number(address, width_name);
    p2p_pcie_link link = {P2P_UNKNOWN, width >= 1 && width <= 32 ? width : P2P_UNKNOWN};
    for (size_t i = 0; i < P2P_COUNT(whole_gigatransfers); i++)
        if (speed == whole_gigatransfers[i])
            link.gen = (int)i + 1;
    return link;
}

p2p_pcie_link p2p_pci_current_link(const char *address)
{
    return read_link(address, "current_link_speed", "current_link_width");
}

p2p_pcie_link p2p_pci_max_link(const char *address)
{
    return read_link(address, "max_link_speed", "max_link_width");
}

int p2p_pci_numa_node(const char *address)
{
    return read_number(address, "numa_node");
}

const char *p2p_pci_iommu(const char *address)
{
    char text[32] = "";
    if (read_attribute(address, "iommu_group/type", text, sizeof text - 1) > 0) {
        if (strncmp(text, "DMA", strlen("DMA")) == 0) /* or DMA-FQ */
            return "translating";
        return strncmp(text, "identity", strlen("identity")) == 0 ? "passthrough" : "";
    }
    /* Before Linux 5.11 a group has no type. Off is a device that can be read and has no group. */
    bool grouped = read_attribute(address, "iommu_group/reserved_regions", text, sizeof text) >= 0;
    return !grouped && read_attribute(address, "vendor", text, sizeof text) > 0 ? "off" : "";
}

int p2p_pci_acs_redirects(const char *address)
{
    enum {
        CONFIG_BYTES = 4096,
        FIRST_EXTENDED = 0x100,
        ACS_ID = 0x000d,
        ACS_CONTROL = 6,
        ACS_REDIRECTS = 0x4 | 0x8 /* requests, completions */
    };
    unsigned char config[CONFIG_BYTES];
    long length = read_attribute(address, "config", config, sizeof config);
    long at = FIRST_EXTENDED;
    /* The capabilities are a linked list; the count of steps ends one that loops. */
    for (int step = 0; step < CONFIG_BYTES / 4 && at + ACS_CONTROL < length; step++) {
        if ((config[at] | config[at + 1] << 8) == ACS_ID)
            return (config[at + ACS_CONTROL] & ACS_REDIRECTS) != 0;
        at = (config[at + 2] >> 4 | config[at + 3] << 4) & ~3;
        if (at < FIRST_EXTENDED)
            return 0;
    }
    return P2P_UNKNOWN;
}
