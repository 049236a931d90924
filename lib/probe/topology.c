#include "probe/topology.h"

#include "model/port_match.h"

#include <stdlib.h>
#include <string.h>

p2p_status p2p_topology_init(hwloc_topology_t *topology)
{
    if (hwloc_topology_init(topology) != 0) {
        *topology = NULL;
        return p2p_out_of_memory();
    }
#if HWLOC_API_VERSION >= 0x00020100
    /* The GPU plugins take hundreds of milliseconds, and Linux itself tells all that x86 and pci
     * would. A component that is not installed is refused, harmlessly. */
    static const char *const slow[] = {"cuda",      "nvml", "opencl", "rsmi",
                                       "levelzero", "gl",   "x86",    "pci"};
    for (size_t i = 0; i < P2P_COUNT(slow); i++)
        (void)hwloc_topology_set_components(*topology, HWLOC_TOPOLOGY_COMPONENTS_FLAG_BLACKLIST,
                                            slow[i]);
    /* A GPU's nearest node is a fact of the machine, whatever this job may use. */
    (void)hwloc_topology_set_flags(*topology, HWLOC_TOPOLOGY_FLAG_INCLUDE_DISALLOWED);
#else
    (void)hwloc_topology_set_flags(*topology, HWLOC_TOPOLOGY_FLAG_WHOLE_SYSTEM);
#endif
    (void)hwloc_topology_set_cache_types_filter(*topology, HWLOC_TYPE_FILTER_KEEP_NONE);
    (void)hwloc_topology_set_type_filter(*topology, HWLOC_OBJ_BRIDGE, HWLOC_TYPE_FILTER_KEEP_ALL);
    (void)hwloc_topology_set_type_filter(*topology, HWLOC_OBJ_PCI_DEVICE,
                                         HWLOC_TYPE_FILTER_KEEP_IMPORTANT);
    return P2P_OK;
}

static hwloc_obj_t next_node(hwloc_topology_t topology, hwloc_obj_t previous)
{
    return hwloc_get_next_obj_by_type(topology, HWLOC_OBJ_NUMANODE, previous);
}

/* Grace shows GPU memory as NUMA nodes, some of them empty. Sizes count only if any is known. */
static bool is_host_memory(hwloc_topology_t topology, hwloc_obj_t node)
{
    if (node->subtype && strcmp(node->subtype, "GPUMemory") == 0)
        return false;
    return node->attr->numanode.local_memory > 0 || hwloc_get_root_obj(topology)->total_memory == 0;
}

void p2p_topology_describe_host(hwloc_topology_t topology, p2p_host *host)
{
    hwloc_obj_t package = hwloc_get_obj_by_type(topology, HWLOC_OBJ_PACKAGE, 0);
    const char *model = package ? hwloc_obj_get_info_by_name(package, "CPUModel") : NULL;
    if (!model)
        model = hwloc_obj_get_info_by_name(hwloc_get_root_obj(topology), "CPUModel");
    P2P_TEXT(host->cpu, "%s", model ? model : "");

    hwloc_const_nodeset_t allowed = hwloc_topology_get_allowed_nodeset(topology);
    host->numa_count = 0;
    for (int index = hwloc_bitmap_first(hwloc_topology_get_topology_nodeset(topology));
         index >= 0 && host->numa_count < P2P_MAX_NUMA_NODES;
         index = hwloc_bitmap_next(hwloc_topology_get_topology_nodeset(topology), index)) {
        hwloc_obj_t node = hwloc_get_numanode_obj_by_os_index(topology, (unsigned)index);
        if (node && hwloc_bitmap_isset(allowed, node->os_index) && is_host_memory(topology, node))
            host->numa_nodes[host->numa_count++] = index;
    }
}

static hwloc_obj_t find_device(hwloc_topology_t topology, const char *address)
{
    p2p_pci at;
    if (!p2p_pci_parse(address, &at))
        return NULL;
    return hwloc_get_pcidev_by_busid(topology, at.domain, at.bus, at.device, at.function);
}

/* The object whose CPUs are the device's own; the root if nothing is known. sysfs is asked too,
 * since hwloc drops devices whose PCI domain exceeds 16 bits. */
static hwloc_obj_t find_locality(hwloc_topology_t topology, const char *address)
{
    int index = p2p_pci_numa_node(address);
    hwloc_obj_t node =
        index >= 0 ? hwloc_get_numanode_obj_by_os_index(topology, (unsigned)index) : NULL;
    if (node && is_host_memory(topology, node))
        return node;
    hwloc_obj_t device = find_device(topology, address);
    return device ? hwloc_get_non_io_ancestor_obj(topology, device) : hwloc_get_root_obj(topology);
}

static bool share_cpus(hwloc_obj_t a, hwloc_obj_t b)
{
    return hwloc_bitmap_isequal(a->cpuset, b->cpuset) && !hwloc_bitmap_iszero(a->cpuset);
}

/* The lowest node of host memory at or around `locality`. At the root there is a nearest one only
 * if all belong to the same CPUs. */
static hwloc_obj_t nearest_node(hwloc_topology_t topology, hwloc_obj_t locality)
{
    for (hwloc_obj_t around = locality; around; around = around->parent) {
        hwloc_obj_t nearest = NULL;
        for (hwloc_obj_t node = next_node(topology, NULL); node; node = next_node(topology, node)) {
            if (!hwloc_bitmap_isset(around->nodeset, node->os_index) ||
                !is_host_memory(topology, node))
                continue;
            if (nearest && !around->parent && !share_cpus(nearest, node))
                return NULL;
            if (!nearest || node->os_index < nearest->os_index)
                nearest = node;
        }
        if (nearest)
            return nearest;
    }
    return NULL;
}

/* hwloc gives memory without CPUs, such as CXL, those of the node beside it. Linux numbers such
 * memory last. */
hwloc_const_cpuset_t p2p_topology_home_cpus(hwloc_topology_t topology, int numa_node)
{
    hwloc_obj_t home = hwloc_get_numanode_obj_by_os_index(topology, (unsigned)numa_node);
    for (hwloc_obj_t node = next_node(topology, NULL); home && node;
         node = next_node(topology, node))
        if (node->os_index < home->os_index && is_host_memory(topology, node) &&
            hwloc_bitmap_intersects(node->cpuset, home->cpuset))
            return NULL;
    return home ? home->cpuset : NULL;
}

static int package_of(hwloc_topology_t topology, hwloc_obj_t object)
{
    while (object && object->type != HWLOC_OBJ_PACKAGE)
        object = object->parent;
    if (!object && hwloc_get_nbobjs_by_type(topology, HWLOC_OBJ_PACKAGE) == 1)
        object = hwloc_get_obj_by_type(topology, HWLOC_OBJ_PACKAGE, 0);
    return object && object->os_index != HWLOC_UNKNOWN_INDEX ? (int)object->os_index : P2P_UNKNOWN;
}

static void record_cpus(hwloc_const_cpuset_t cpus, p2p_gpu *gpu)
{
    size_t room = sizeof gpu->cpus - strlen("...");
    if (hwloc_bitmap_list_snprintf(gpu->cpus, room, cpus) < (int)room)
        return;
    char *last_comma = strrchr(gpu->cpus, ',');
    if (last_comma)
        memcpy(last_comma + 1, "...", sizeof "...");
}

p2p_status p2p_topology_place(hwloc_topology_t topology, hwloc_const_cpuset_t allowed, p2p_gpu *gpu,
                              hwloc_cpuset_t cpus)
{
    hwloc_obj_t locality = find_locality(topology, gpu->info.pci);
    hwloc_obj_t node = nearest_node(topology, locality);
    gpu->numa_node = node ? (int)node->os_index : P2P_UNKNOWN;
    gpu->package = package_of(topology, locality);

    bool has_own = hwloc_bitmap_intersects(locality->cpuset, allowed);
    if (hwloc_bitmap_and(cpus, allowed, has_own ? locality->cpuset : allowed) != 0)
        return p2p_out_of_memory();
    record_cpus(cpus, gpu);

    p2p_bridges bridges = p2p_topology_bridges(topology, gpu);
    if (bridges.count > 0)
        P2P_TEXT(gpu->pci_root, "%s", bridges.pci[bridges.count - 1]);
    return P2P_OK;
}

static bool is_pci_bridge(hwloc_obj_t object)
{
    return object->type == HWLOC_OBJ_BRIDGE &&
           object->attr->bridge.upstream_type == HWLOC_OBJ_BRIDGE_PCI;
}

static void format_address(const struct hwloc_pcidev_attr_s *pci, char text[P2P_PCI_TEXT])
{
    p2p_pci_format((p2p_pci){pci->domain, pci->bus, pci->dev, pci->func}, text);
}

p2p_bridges p2p_topology_bridges(hwloc_topology_t topology, const p2p_gpu *gpu)
{
    p2p_bridges bridges = {0};
    hwloc_obj_t object = find_device(topology, gpu->info.pci);
    while (object && is_pci_bridge(object->parent) && bridges.count < P2P_MAX_BRIDGES) {
        object = object->parent;
        format_address(&object->attr->bridge.upstream.pci, bridges.pci[bridges.count++]);
    }
    return bridges;
}

/* How many steps up from `object` its `ancestor` is, or P2P_UNKNOWN if it is none. */
static int steps_up(hwloc_obj_t object, hwloc_obj_t ancestor)
{
    for (int steps = 0; object; object = object->parent, steps++)
        if (object == ancestor)
            return steps;
    return P2P_UNKNOWN;
}

static p2p_distance distance_to(hwloc_topology_t topology, const p2p_gpu *a, const char *address,
                                int numa_node)
{
    enum {
        ONE_SWITCH = 2 /* steps: a downstream port, then the upstream port */
    };
    hwloc_obj_t first = find_device(topology, a->info.pci), second = find_device(topology, address);
    if (!first || !second || first == second)
        return P2P_DISTANCE_UNKNOWN;
    hwloc_obj_t common = first;
    while (steps_up(second, common) == P2P_UNKNOWN)
        common = common->parent;
    if (is_pci_bridge(common))
        return P2P_MAX(steps_up(first, common), steps_up(second, common)) <= ONE_SWITCH
                   ? P2P_DISTANCE_PIX
                   : P2P_DISTANCE_PXB;
    if (common->type == HWLOC_OBJ_BRIDGE)
        return P2P_DISTANCE_PHB;
    if (a->numa_node == P2P_UNKNOWN || numa_node == P2P_UNKNOWN)
        return P2P_DISTANCE_UNKNOWN;
    return a->numa_node == numa_node ? P2P_DISTANCE_NODE : P2P_DISTANCE_SYS;
}

p2p_distance p2p_topology_distance(hwloc_topology_t topology, const p2p_gpu *a, const p2p_gpu *b)
{
    return distance_to(topology, a, b->info.pci, b->numa_node);
}

p2p_status p2p_topology_place_ports(hwloc_topology_t topology, p2p_machine *machine)
{
    p2p_host *host = machine->hosts;
    if (host->port_count == 0)
        return P2P_OK;
    p2p_distance *distances = calloc(machine->gpu_count + 1, P2P_MAX_PORTS * sizeof *distances);
    if (!distances)
        return p2p_out_of_memory();
    for (int i = 0; i < host->port_count; i++) {
        p2p_port *port = &host->ports[i];
        hwloc_obj_t node = nearest_node(topology, find_locality(topology, port->pci));
        port->numa_node = node ? (int)node->os_index : P2P_UNKNOWN;
        for (size_t slot = 0; slot < machine->gpu_count; slot++)
            distances[slot * P2P_MAX_PORTS + (size_t)i] =
                distance_to(topology, &machine->gpus[slot], port->pci, port->numa_node);
    }
    p2p_match_ports(machine, distances);
    free(distances);
    return P2P_OK;
}

static bool is_unaccounted_gpu(hwloc_obj_t device, const p2p_machine *machine)
{
    enum {
        NVIDIA = 0x10de,
        DISPLAY_CLASS = 0x03
    };
    const struct hwloc_pcidev_attr_s *pci = &device->attr->pcidev;
    if (pci->vendor_id != NVIDIA || pci->class_id >> 8 != DISPLAY_CLASS)
        return false;
    char address[P2P_PCI_TEXT];
    format_address(pci, address);
    for (size_t slot = 0; slot < machine->gpu_count; slot++)
        if (strcmp(machine->gpus[slot].info.pci, address) == 0)
            return false;
    return true;
}

void p2p_topology_identify_lost(hwloc_topology_t topology, p2p_machine *machine)
{
    p2p_gpu *unidentified = NULL;
    for (size_t slot = 0; slot < machine->gpu_count; slot++) {
        if (machine->gpus[slot].info.pci[0])
            continue;
        if (unidentified)
            return;
        unidentified = &machine->gpus[slot];
    }
    hwloc_obj_t found = NULL;
    for (hwloc_obj_t device = hwloc_get_next_pcidev(topology, NULL); device && unidentified;
         device = hwloc_get_next_pcidev(topology, device)) {
        if (!is_unaccounted_gpu(device, machine))
            continue;
        if (found)
            return;
        found = device;
    }
    if (found)
        format_address(&found->attr->pcidev, unidentified->info.pci);
}
