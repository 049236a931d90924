/* The state of each GPU and its PCIe path: at rest, under load and afterwards. */
#include "probe/cuda.h"
#include "probe/monitor_health.h"
#include "probe/os.h"
#include "probe/ports.h"
#include "probe/set_private.h"
#include "probe/topology.h"

static int least_known(int a, int b)
{
    return a == P2P_UNKNOWN || b == P2P_UNKNOWN ? P2P_MAX(a, b) : P2P_MIN(a, b);
}

/* A virtual machine's bridges are emulated, and what they say of their links is made up. */
static p2p_bridges real_bridges(const p2p_set *set, const p2p_gpu *gpu)
{
    if (gpu->virtualized == 1)
        return (p2p_bridges){0};
    p2p_bridges bridges = p2p_topology_bridges(set->topology, gpu);
    /* Without NVML to tell, a port that claims only generation 1 is taken as emulated. */
    if (bridges.count > 0 && p2p_pci_max_link(bridges.pci[0]).gen == 1)
        bridges.count = 0;
    return bridges;
}

/* The ports of switches that face the GPU are every other bridge, short of the root port. */
static int read_acs(const p2p_bridges *bridges)
{
    int acs = bridges->count > 1 ? 0 : P2P_UNKNOWN;
    for (int i = 0; i + 1 < bridges->count; i += 2) {
        int redirects = p2p_pci_acs_redirects(bridges->pci[i]);
        if (redirects == 1)
            return 1;
        if (redirects == P2P_UNKNOWN)
            acs = P2P_UNKNOWN;
    }
    return acs;
}

void p2p_set_read_pcie_limits(p2p_set *set, int slot)
{
    p2p_gpu *gpu = &set->machine.gpus[slot];
    p2p_bridges bridges = real_bridges(set, gpu);
    P2P_TEXT(gpu->iommu, "%s", p2p_pci_iommu(gpu->info.pci));
    gpu->acs = read_acs(&bridges);
    if (gpu->c2c == 1) { /* its PCIe link carries no data */
        gpu->pcie_max_gen = gpu->pcie_max_width = gpu->pcie_gpu_gen = P2P_UNKNOWN;
        return;
    }
    if (bridges.count == 0)
        return;
    p2p_pcie_link own = p2p_pci_max_link(gpu->info.pci), port = p2p_pci_max_link(bridges.pci[0]);
    if (gpu->pcie_gpu_gen == P2P_UNKNOWN)
        gpu->pcie_gpu_gen = own.gen;
    if (gpu->pcie_max_gen == P2P_UNKNOWN && own.gen > 0 && port.gen > 0)
        gpu->pcie_max_gen = P2P_MIN(own.gen, port.gen);
    if (gpu->pcie_max_width == P2P_UNKNOWN && port.width > 0)
        gpu->pcie_max_width = own.width;
    /* NVML's widest link can be the GPU's own, even in a narrower slot. */
    if (gpu->pcie_max_width != P2P_UNKNOWN)
        gpu->pcie_max_width = least_known(gpu->pcie_max_width, port.width);
}

static void read_own_link(const p2p_monitored *monitored, p2p_gpu *gpu)
{
    p2p_pcie_link link = p2p_monitor_pcie_link(monitored);
    if (p2p_pcie_capacity(link) == 0 && gpu->virtualized != 1)
        link = p2p_pci_current_link(gpu->info.pci);
    if (p2p_pcie_capacity(link) >
        p2p_pcie_capacity((p2p_pcie_link){gpu->pcie_gen, gpu->pcie_width})) {
        gpu->pcie_gen = link.gen;
        gpu->pcie_width = link.width;
    }
}

/* Each link upstream joins a switch's upstream port to the bridge after it. Of equally slow ones,
 * the one that could do most is kept, since that one has trained down. */
static void read_slowest_hop(const p2p_bridges *bridges, p2p_gpu *gpu)
{
    p2p_pcie_link slowest = {0}, its_max = {0};
    const char *address = NULL;
    for (int i = 1; i + 1 < bridges->count; i += 2) {
        p2p_pcie_link link = p2p_pci_current_link(bridges->pci[i]);
        p2p_pcie_link below = p2p_pci_max_link(bridges->pci[i]);
        p2p_pcie_link above = p2p_pci_max_link(bridges->pci[i + 1]);
        p2p_pcie_link max = {least_known(below.gen, above.gen),
                             least_known(below.width, above.width)};
        int capacity = p2p_pcie_capacity(link), margin = p2p_pcie_capacity(slowest) - capacity;
        if (capacity > 0 &&
            (!address || margin > 0 ||
             (margin == 0 && p2p_pcie_capacity(max) > p2p_pcie_capacity(its_max)))) {
            address = bridges->pci[i];
            slowest = link;
            its_max = max;
        }
    }
    if (!address || p2p_pcie_capacity(slowest) <=
                        p2p_pcie_capacity((p2p_pcie_link){gpu->hop_gen, gpu->hop_width}))
        return;
    P2P_TEXT(gpu->hop_pci, "%s", address);
    gpu->hop_gen = slowest.gen;
    gpu->hop_width = slowest.width;
    gpu->hop_max_gen = its_max.gen;
    gpu->hop_max_width = its_max.width;
}

int p2p_set_read_sm_clock(p2p_set *set, int device)
{
    p2p_gpu *gpu = &set->machine.gpus[device];
    int mhz = p2p_monitor_sm_mhz(set->slots[device].monitored);
    gpu->sm_mhz_low = least_known(gpu->sm_mhz_low, mhz);
    gpu->sm_mhz_high = P2P_MAX(gpu->sm_mhz_high, mhz);
    return mhz;
}

void p2p_set_read_under_load(p2p_set *set, int device)
{
    p2p_gpu *gpu = &set->machine.gpus[device];
    const p2p_monitored *monitored = set->slots[device].monitored;
    if (gpu->c2c != 1) {
        p2p_bridges bridges = real_bridges(set, gpu);
        read_own_link(monitored, gpu);
        read_slowest_hop(&bridges, gpu);
    }
    (void)p2p_set_read_sm_clock(set, device);
    int64_t throttle = p2p_monitor_throttle(monitored);
    if (throttle != P2P_UNKNOWN)
        gpu->throttle = P2P_MAX(gpu->throttle, 0) | throttle;
}

void p2p_set_expect_other_ranks(p2p_set *set, int device, int count)
{
    set->slots[device].other_ranks = count;
}

static void read_after(const p2p_set_gpu *slot, p2p_gpu *gpu)
{
    const p2p_monitored *monitored = slot->monitored;
    const char *lost = p2p_monitor_why_lost(monitored);
    if (lost) {
        gpu->state = P2P_GPU_LOST;
        P2P_TEXT(gpu->reason, "%s", lost);
        p2p_monitor_collect_xids(monitored, gpu);
        return;
    }
    p2p_monitor_read_after(monitored, gpu);
    if (gpu->state != P2P_GPU_USED)
        return;
    /* Process ids differ inside a container, so this process is taken off by count. After a sticky
     * CUDA error the query for the context may fail; the context then exists. */
    bool open = true;
    (void)p2p_context_exists(gpu->ordinal, &open);
    int processes = p2p_monitor_processes(monitored);
    if (processes > 0)
        processes = P2P_MAX(processes - open - slot->other_ranks, 0);
    gpu->other_processes = P2P_MAX(gpu->other_processes, processes);
}

void p2p_set_read_after(p2p_set *set)
{
    /* Each GPU's NVLinks, and each port, are dozens of counters that firmware has to fetch. */
    p2p_host *host = set->machine.hosts;
    int count = set->device_count + host->port_count;
#pragma omp parallel for num_threads(P2P_MAX(set->device_count, 1)) schedule(dynamic)
    for (int i = 0; i < count; i++) {
        int port = i - set->device_count;
        if (port >= 0)
            host->ports[port].after = p2p_port_read_health(&host->ports[port]);
        else if (p2p_gpu_is_wanted(&set->machine.gpus[i]))
            read_after(&set->slots[i], &set->machine.gpus[i]);
    }
}

void p2p_set_collect_xids(const p2p_set *set, int device, p2p_gpu *gpu)
{
    p2p_monitor_collect_xids(set->slots[device].monitored, gpu);
}

void p2p_set_read_port_bytes(p2p_set *set, p2p_port_bytes bytes[P2P_MAX_PORTS])
{
    for (int i = 0; i < set->machine.hosts->port_count; i++)
        bytes[i] = p2p_port_read_bytes(&set->machine.hosts->ports[i]);
}

void p2p_set_confirm_load(p2p_set *set)
{
    bool waited = false;
    for (int device = 0; device < set->device_count; device++) {
        p2p_gpu *gpu = &set->machine.gpus[device];
        bool shared = gpu->other_processes > 0, loaded = gpu->utilization >= P2P_BUSY_UTILIZATION;
        if (gpu->state != P2P_GPU_USED || shared == loaded)
            continue;
        if (!waited)
            p2p_os_sleep_ns(P2P_UTILIZATION_WAIT_NS);
        waited = true;
        int now = p2p_monitor_utilization(set->slots[device].monitored);
        gpu->utilization =
            shared ? P2P_MAX(gpu->utilization, now) : least_known(gpu->utilization, now);
    }
}

void p2p_set_read_health(p2p_set *set, int device, p2p_reading *reading)
{
    const p2p_monitored *monitored = set->slots[device].monitored;
    reading->throttle = p2p_monitor_throttle(monitored);
    reading->temperature = p2p_monitor_temperature(monitored);
    reading->sm_mhz = p2p_set_read_sm_clock(set, device);
    p2p_monitor_read_after(monitored, &set->machine.gpus[device]);
    reading->health = set->machine.gpus[device].after;
}
