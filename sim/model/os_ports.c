/* /sys/class/infiniband of the modelled machine: a port for each GPU, and a storage card. */
#include "sim/model/os_ports.h"

#include "model/units.h"
#include "probe/os.h"

#include <stdio.h>
#include <string.h>

#define CLASS_FOLDER "/sys/class/infiniband"
#define STORAGE_GBS 25
#define BYTES_PER_ERROR 1e7
#define OLD_LINK_DOWNS 2 /* from when the switches were restarted */

/* What sysfs shows of one port. */
typedef struct port {
    p2p_label pci;
    bool storage, up;
    double gbs, sent, received;
    int width, link_downs;
    long long errors;
} port;

static int port_count(void)
{
    return sim_world->machine.nic_gbs > 0 ? sim_world->machine.gpus + SIM_STORAGE_PORTS : 0;
}

static port port_at(int index)
{
    int storage = index - sim_world->machine.gpus, gpu = sim_process->first_gpu + index;
    port found = {
        .storage = storage >= 0, .width = SIM_PCIE_WIDTH_MAX, .link_downs = OLD_LINK_DOWNS};
    P2P_TEXT(found.pci.text, "0000:%02x:00.%d", found.storage ? SIM_STORAGE_BUS : sim_port_bus(gpu),
             P2P_MAX(storage, 0));
    if (found.storage) {
        found.up = storage == 0;
        found.gbs = STORAGE_GBS;
        return found;
    }
    const sim_fault *down = sim_find_fault(SIM_NIC_DOWN, gpu, SIM_ANY);
    const sim_fault *rate = sim_find_fault(SIM_NIC_RATE, gpu, SIM_ANY);
    const sim_fault *width = sim_find_fault(SIM_NIC_WIDTH, gpu, SIM_ANY);
    found.up = !down;
    found.link_downs += down != NULL;
    found.gbs = sim_world->machine.nic_gbs * (rate ? rate->factor : 1);
    found.width = width ? width->number : found.width;
    found.sent = sim_world->gpus[gpu].port_sent_bytes;
    found.received = sim_world->gpus[gpu].port_received_bytes;
    const sim_fault *errors = sim_find_fault(SIM_NIC_ERRORS, gpu, SIM_ANY);
    if (errors) /* a bad cable has them at rest too */
        found.errors = (long long)(found.received / BYTES_PER_ERROR +
                                   (sim_world->now_ns - errors->onset_ns) / SIM_MS);
    return found;
}

static int write_counter(const port *p, const char *name, char *text)
{
    const struct {
        const char *name;
        long long value;
    } counters[] = {{"symbol_error", p->errors},
                    {"port_rcv_errors", 0},
                    {"local_link_integrity_errors", 0},
                    {"link_error_recovery", 0},
                    {"link_downed", p->link_downs},
                    {"port_xmit_data", (long long)(p->sent / 4)},
                    {"port_rcv_data", (long long)(p->received / 4)}};
    for (size_t i = 0; i < P2P_COUNT(counters); i++)
        if (strcmp(name, counters[i].name) == 0)
            return sprintf(text, "%lld\n", counters[i].value);
    return -1;
}

/* What follows `prefix` in `path`, or NULL. */
static const char *after(const char *path, const char *prefix)
{
    return strncmp(path, prefix, strlen(prefix)) == 0 ? path + strlen(prefix) : NULL;
}

static int write_class_file(const port *p, const char *name, char *text)
{
    if (strcmp(name, "device/uevent") == 0)
        return sprintf(text,
                       "DRIVER=mlx5_core\nPCI_CLASS=20700\nPCI_ID=15B3:1021\nPCI_SLOT_NAME=%s\n",
                       p->pci.text);
    if (strcmp(name, "ports/1/state") == 0)
        return sprintf(text, "%s\n", p->up ? "4: ACTIVE" : "1: DOWN");
    if (strcmp(name, "ports/1/phys_state") == 0)
        return sprintf(text, "%s\n", p->up ? "5: LinkUp" : "2: Polling");
    if (strcmp(name, "ports/1/rate") == 0)
        return sprintf(text, "%d Gb/sec (4X %s)\n", p->up ? (int)(8 * p->gbs + 0.5) : 10,
                       p->up ? "NDR" : "SDR");
    if (strcmp(name, "ports/1/link_layer") == 0)
        return sprintf(text, "InfiniBand\n");
    const char *counter = after(name, "ports/1/counters/");
    return counter ? write_counter(p, counter, text) : -1;
}

static int write_pci_file(const port *p, const char *name, char *text)
{
    if (strcmp(name, "current_link_speed") == 0 || strcmp(name, "max_link_speed") == 0)
        return sprintf(text, "32.0 GT/s PCIe\n");
    if (strcmp(name, "current_link_width") == 0)
        return sprintf(text, "%d\n", p->width);
    return strcmp(name, "max_link_width") == 0 ? sprintf(text, "%d\n", SIM_PCIE_WIDTH_MAX) : -1;
}

int sim_write_port_file(const char *path, char *text)
{
    for (int index = 0; index < port_count(); index++) {
        port p = port_at(index);
        p2p_phrase in_class, on_bus;
        P2P_TEXT(in_class.text, CLASS_FOLDER "/mlx5_%d/", index);
        P2P_TEXT(on_bus.text, "/sys/bus/pci/devices/%s/", p.pci.text);
        if (after(path, in_class.text))
            return write_class_file(&p, after(path, in_class.text), text);
        if (after(path, on_bus.text))
            return write_pci_file(&p, after(path, on_bus.text), text);
    }
    return -1;
}

static bool is_listed(int index)
{
    sim_world_lock();
    bool unlisted = index < sim_world->machine.gpus &&
                    sim_find_fault(SIM_NIC_UNLISTED, sim_process->first_gpu + index, SIM_ANY);
    sim_unlock();
    return !unlisted;
}

p2p_status p2p_os_list_sysfs(const char *path, p2p_strings *names)
{
    sim_world_lock();
    int count = port_count();
    sim_unlock();
    /* Backwards, since the kernel promises no order. */
    for (int index = count - 1; index >= 0; index--) {
        p2p_label device, ports;
        P2P_TEXT(device.text, "mlx5_%d", index);
        P2P_TEXT(ports.text, CLASS_FOLDER "/%s/ports", device.text);
        if (strcmp(path, CLASS_FOLDER) == 0 && is_listed(index))
            P2P_TRY(p2p_strings_take(names, strdup(device.text)));
        else if (strcmp(path, ports.text) == 0)
            P2P_TRY(p2p_strings_take(names, strdup("1")));
    }
    return P2P_OK;
}
