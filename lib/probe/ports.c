#include "probe/ports.h"

#include "probe/os.h"
#include "probe/pci.h"
#include "probe/sysfs.h"
#include "store/cell.h"

#include <ctype.h>
#include <math.h>
#include <string.h>

#define CLASS_FOLDER "/sys/class/infiniband"

/* A port is named after its device, with ":N" unless it is port 1. */
static p2p_phrase folder_of(const p2p_port *port)
{
    p2p_phrase folder;
    const char *colon = strrchr(port->name, ':');
    P2P_TEXT(folder.text, CLASS_FOLDER "/%.*s/ports/%s",
             (int)(colon ? (size_t)(colon - port->name) : strlen(port->name)), port->name,
             colon ? colon + 1 : "1");
    return folder;
}

/* `state` reads "4: ACTIVE", and `phys_state` "3: Disabled". */
static p2p_port_state read_state(const char *folder)
{
    enum {
        DOWN = 1,
        INIT = 2,
        ARMED = 3,
        ACTIVE = 4,
        ACTIVE_DEFER = 5,
        PHYSICALLY_DISABLED = 3
    };
    switch (p2p_sysfs_number(folder, "state")) {
    case ACTIVE:
    case ACTIVE_DEFER:
        return P2P_PORT_ACTIVE;
    case INIT:
    case ARMED:
        return P2P_PORT_INITIALIZING;
    case DOWN:
        return p2p_sysfs_number(folder, "phys_state") == PHYSICALLY_DISABLED ? P2P_PORT_DISABLED
                                                                             : P2P_PORT_DOWN;
    default:
        return P2P_PORT_UNKNOWN;
    }
}

/* "400 Gb/sec (4X NDR)" or "2.5 Gb/sec (1X SDR)". */
static double read_rate(const char *folder)
{
    p2p_label rate = p2p_sysfs_line(folder, "rate");
    double gigabits;
    rate.text[strcspn(rate.text, " ")] = '\0';
    return p2p_parse_number(rate.text, '.', &gigabits) && gigabits > 0 ? gigabits / 8 : NAN;
}

static int64_t read_errors(const char *folder)
{
    static const char *const names[] = {"counters/symbol_error", "counters/port_rcv_errors",
                                        "counters/local_link_integrity_errors",
                                        "counters/link_error_recovery"};
    int64_t sum = 0;
    for (size_t i = 0; i < P2P_COUNT(names); i++) {
        int64_t count = p2p_sysfs_number(folder, names[i]);
        if (count < 0 || count > INT64_MAX - sum)
            return P2P_UNKNOWN;
        sum += count;
    }
    return sum;
}

/* The standard counters are in words of four bytes. EFA has only its own, which are in bytes. */
static int64_t read_bytes(const char *folder, const char *in_words, const char *in_bytes)
{
    int64_t words = p2p_sysfs_number(folder, in_words);
    if (words < 0)
        return p2p_sysfs_number(folder, in_bytes);
    return words <= INT64_MAX / 4 ? 4 * words : P2P_UNKNOWN;
}

p2p_port_bytes p2p_port_read_bytes(const p2p_port *port)
{
    p2p_phrase folder = folder_of(port);
    return (p2p_port_bytes){
        read_bytes(folder.text, "counters/port_xmit_data", "hw_counters/tx_bytes"),
        read_bytes(folder.text, "counters/port_rcv_data", "hw_counters/rx_bytes")};
}

p2p_port_health p2p_port_read_health(const p2p_port *port)
{
    p2p_phrase folder = folder_of(port);
    p2p_port_state state = read_state(folder.text);
    /* A port without a link reports a made-up rate. */
    bool linked = state == P2P_PORT_ACTIVE || state == P2P_PORT_INITIALIZING;
    return (p2p_port_health){.state = state,
                             .gbs = linked ? read_rate(folder.text) : NAN,
                             .errors = read_errors(folder.text),
                             .link_downs = p2p_sysfs_number(folder.text, "counters/link_downed"),
                             .bytes = p2p_port_read_bytes(port)};
}

/* One value of a device's `uevent`, such as "PCI_SLOT_NAME=0000:18:00.0", in lower case. */
static p2p_label read_uevent(const char *device, const char *folder, const char *key)
{
    p2p_phrase path;
    char text[512] = "";
    p2p_label value = {""};
    P2P_TEXT(path.text, CLASS_FOLDER "/%s/%s/uevent", device, folder);
    (void)p2p_os_read_sysfs(path.text, text, sizeof text - 1);
    const char *line = strstr(text, key);
    if (line)
        P2P_TEXT(value.text, "%.*s", (int)strcspn(line + strlen(key), "\n"), line + strlen(key));
    for (char *c = value.text; *c; c++)
        *c = (char)tolower((unsigned char)*c);
    return value;
}

static void describe(const char *device, p2p_port *port)
{
    P2P_TEXT(port->pci, "%s", read_uevent(device, "device", "PCI_SLOT_NAME=").text);
    P2P_TEXT(port->model, "%s", read_uevent(device, "device", "PCI_ID=").text);
    P2P_TEXT(port->link_layer, "%s", p2p_sysfs_line(folder_of(port).text, "link_layer").text);
    p2p_pcie_link now = p2p_pci_current_link(port->pci), most = p2p_pci_max_link(port->pci);
    port->pcie_gen = now.gen;
    port->pcie_width = now.width;
    port->pcie_max_gen = most.gen;
    port->pcie_max_width = most.width;
    port->before = p2p_port_read_health(port);
}

static int by_version(const void *a, const void *b)
{
    return strverscmp(*(char *const *)a, *(char *const *)b);
}

static p2p_status list_folder(const char *path, p2p_strings *names)
{
    p2p_status status = p2p_os_list_sysfs(path, names);
    p2p_strings_sort(names, by_version);
    return status;
}

static p2p_status add_ports(p2p_host *host, const char *device)
{
    p2p_phrase path;
    p2p_strings numbers = {0};
    P2P_TEXT(path.text, CLASS_FOLDER "/%s/ports", device);
    p2p_status status = list_folder(path.text, &numbers);
    for (size_t i = 0; i < numbers.count; i++) {
        p2p_label name;
        P2P_TEXT(name.text, "%s", device);
        if (strcmp(numbers.items[i], "1") != 0)
            P2P_TEXT_ADD(name.text, ":", "%s", numbers.items[i]);
        p2p_port *port =
            strlen(name.text) < P2P_PORT_NAME ? p2p_host_add_port(host, name.text) : NULL;
        if (port)
            describe(device, port);
    }
    p2p_strings_free(&numbers);
    return status;
}

/* A virtual function has the cable of its physical one. A pod may be shown only the former. */
static bool repeats_another(const p2p_strings *devices, const char *device)
{
    p2p_label physical = read_uevent(device, "device/physfn", "PCI_SLOT_NAME=");
    for (size_t i = 0; i < devices->count && physical.text[0]; i++)
        if (strcmp(read_uevent(devices->items[i], "device", "PCI_SLOT_NAME=").text,
                   physical.text) == 0)
            return true;
    return false;
}

p2p_status p2p_ports_list(p2p_host *host)
{
    p2p_strings devices = {0};
    p2p_status status = list_folder(CLASS_FOLDER, &devices);
    for (size_t i = 0; i < devices.count && status == P2P_OK; i++)
        if (!repeats_another(&devices, devices.items[i]))
            status = add_ports(host, devices.items[i]);
    p2p_strings_free(&devices);
    return status;
}
