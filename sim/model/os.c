/* The rest of os.h: names, thread bindings and sysfs. */
#include "sim/model/os.h"

#include "sim/model/os_ports.h"

#include "probe/os.h"

#include <limits.h>
#include <stdio.h>
#include <string.h>

#define MAX_CPUS 4096
#define WORD_BITS (sizeof(unsigned long) * CHAR_BIT)
#define CONFIG_BYTES 4096
#define PUBLIC_CONFIG_BYTES 64

/* What the thread would be bound to, were the machine real. Empty until it has been bound. */
static _Thread_local unsigned long binding[MAX_CPUS / WORD_BITS];

static _Thread_local int bound_node = P2P_UNKNOWN;

int sim_thread_numa_node(void)
{
    return bound_node;
}

p2p_source p2p_os_source(void)
{
    return P2P_SOURCE_SIMULATED;
}

void p2p_os_system_name(char *name, size_t size)
{
    const char *host = sim_setting("P2PSIM_HOST");
    sim_world_lock();
    if (sim_world->machine.nodes > 1)
        p2p_text(name, size, "%s%02d", host ? host : "node", sim_process->node);
    else
        p2p_text(name, size, "%s", host ? host : "simulated");
    sim_unlock();
}

uint64_t p2p_os_random(void)
{
    sim_world_lock();
    uint64_t value = sim_hash(sim_world->seed, sim_process->random_draws++);
    sim_unlock();
    return value;
}

int p2p_os_allowed_cpus(hwloc_topology_t topology, hwloc_cpuset_t cpus)
{
    const char *name = "P2PSIM_CPUS", *list = sim_setting(name);
    hwloc_const_cpuset_t all = hwloc_topology_get_topology_cpuset(topology);
    if (!list)
        return hwloc_bitmap_copy(cpus, all);
    /* Short numbers only: hwloc would allocate a bit for every CPU up to the highest. */
    bool plain = true;
    for (const char *at = list; *at; at++)
        plain &= strchr("0123456789,-", *at) && strspn(at, "0123456789") <= 4;
    if (!plain || hwloc_bitmap_list_sscanf(cpus, list) != 0 || !hwloc_bitmap_intersects(cpus, all))
        sim_bad_setting(name, "'%.60s' is not a list of this machine's CPUs, such as 0-3,8", list);
    return hwloc_bitmap_and(cpus, cpus, all);
}

int p2p_os_get_binding(hwloc_topology_t topology, hwloc_cpuset_t cpus)
{
    hwloc_bitmap_zero(cpus);
    for (unsigned i = 0; i < P2P_COUNT(binding); i++)
        if (binding[i] && hwloc_bitmap_set_ith_ulong(cpus, i, binding[i]) != 0)
            return -1;
    /* A binding may be left from a larger machine, before sim_restart(). */
    bool stale = !hwloc_bitmap_isincluded(cpus, hwloc_topology_get_topology_cpuset(topology));
    return stale || hwloc_bitmap_iszero(cpus) ? p2p_os_allowed_cpus(topology, cpus) : 0;
}

int p2p_os_set_binding(hwloc_topology_t topology, hwloc_const_cpuset_t cpus)
{
    hwloc_cpuset_t allowed = hwloc_bitmap_alloc();
    bool known = allowed && p2p_os_allowed_cpus(topology, allowed) == 0;
    bool inside = known && hwloc_bitmap_isincluded(cpus, allowed);
    hwloc_bitmap_free(allowed);
    if (known && !inside) {
        sim_lock();
        sim_break("binding", cudaSuccess, "a thread is bound to CPUs that the job was not given");
        sim_unlock();
    }
    if (!inside || hwloc_bitmap_iszero(cpus))
        return -1;
    for (unsigned i = 0; i < P2P_COUNT(binding); i++)
        binding[i] = hwloc_bitmap_to_ith_ulong(cpus, i);
    hwloc_obj_t around = hwloc_get_obj_covering_cpuset(topology, cpus);
    bool one_node = around && hwloc_bitmap_weight(around->nodeset) == 1;
    bound_node = one_node ? hwloc_bitmap_first(around->nodeset) : P2P_UNKNOWN;
    return 0;
}

/* A PCI function: a GPU, or a bridge above it. */
typedef struct function {
    int gpu;
    bool is_gpu;
    bool on_gpu_link; /* the GPU or its slot, which are the two ends of its link */
} function;

static bool is_named(sim_pci pci, const char *path, const char **attribute)
{
    char folder[64];
    P2P_TEXT(folder, "/sys/bus/pci/devices/%04x:%02x:%02x.0/", pci.domain, pci.bus, pci.device);
    if (strncmp(path, folder, strlen(folder)) != 0)
        return false;
    *attribute = path + strlen(folder);
    return true;
}

static bool find_function(const char *path, function *found, const char **attribute)
{
    int first = sim_process->first_gpu;
    for (int gpu = first; gpu < first + sim_world->machine.gpus; gpu++) {
        sim_pci chain[SIM_MAX_BRIDGES + 1];
        int bridges = sim_bridges_above(gpu, chain);
        chain[bridges] = sim_world->gpus[gpu].pci;
        for (int i = 0; i <= bridges; i++) {
            *found = (function){gpu, i == bridges, i >= bridges - 1};
            if (is_named(chain[i], path, attribute))
                return true;
        }
    }
    return false;
}

/* One extended capability, ACS, which only root may read. */
static int write_config(unsigned char *config)
{
    static const unsigned char acs[] = {0x0d, 0x00, 0x01, 0x00, 0x1f, 0x00};
    memcpy(config + 0x100, acs, sizeof acs);
    config[0x100 + sizeof acs] = sim_find_fault(SIM_ACS, SIM_ANY, SIM_ANY) ? 0x1d : 0;
    return sim_integer_setting("P2PSIM_ROOT", 0, 1, 0) ? CONFIG_BYTES : PUBLIC_CONFIG_BYTES;
}

static const char *iommu_type(void)
{
    if (!sim_find_fault(SIM_IOMMU, SIM_ANY, SIM_ANY))
        return "identity";
    return sim_reads(SIM_LAZY_IOMMU_FLUSH) ? "DMA-FQ" : "DMA";
}

static int write_attribute(function at, const char *name, char *text)
{
    static const double gigatransfers[] = {0, 2.5, 5, 8, 16, 32, 64};
    const sim_gpu *gpu = &sim_world->gpus[at.gpu];
    bool current = at.on_gpu_link && strncmp(name, "current_", strlen("current_")) == 0;
    int gen = current ? sim_current_pcie_gen(at.gpu) : sim_world->machine.pcie_gen;
    if (strcmp(name, "current_link_speed") == 0 || strcmp(name, "max_link_speed") == 0)
        return sprintf(text, "%d.%d GT/s PCIe\n", (int)gigatransfers[gen], gen == 1 ? 5 : 0);
    if (strcmp(name, "current_link_width") == 0 || strcmp(name, "max_link_width") == 0)
        return sprintf(text, "%d\n", current ? gpu->pcie_width : SIM_PCIE_WIDTH_MAX);
    if (strcmp(name, "numa_node") == 0)
        return sprintf(text, "%d\n", gpu->numa_node);
    if (strcmp(name, "vendor") == 0)
        return sprintf(text, "%s\n", at.is_gpu ? "0x10de" : "0x1000");
    if (strcmp(name, "iommu_group/type") == 0)
        return sprintf(text, "%s\n", iommu_type());
    return strcmp(name, "config") == 0 ? write_config((unsigned char *)text) : -1;
}

static int write_other_file(const char *path, char *text)
{
    const char *bios = sim_setting("P2PSIM_BIOS");
    const char *const files[][2] = {{"/proc/sys/kernel/osrelease", "6.8.0-sim"},
                                    {"/sys/class/dmi/id/bios_version", bios ? bios : "1.0-sim"},
                                    {"/sys/class/dmi/id/board_vendor", "Simulated"},
                                    {"/sys/class/dmi/id/board_name", "board"}};
    for (size_t i = 0; i < P2P_COUNT(files); i++)
        if (strcmp(path, files[i][0]) == 0)
            return sprintf(text, "%.100s\n", files[i][1]);
    return sim_write_port_file(path, text);
}

long p2p_os_read_sysfs(const char *path, void *buffer, size_t size)
{
    char text[CONFIG_BYTES] = "";
    const char *attribute;
    function at;
    sim_world_lock();
    sim_spend(15 * SIM_US, 0);
    long length = find_function(path, &at, &attribute) ? write_attribute(at, attribute, text)
                                                       : write_other_file(path, text);
    sim_unlock();
    if (length > 0) {
        length = (long)P2P_MIN((size_t)length, size);
        memcpy(buffer, text, (size_t)length);
    }
    return length;
}

#ifndef P2P_HAVE_NVML
void *p2p_os_nvml_symbol(const char *name)
{
    (void)name;
    return NULL;
}
#endif
