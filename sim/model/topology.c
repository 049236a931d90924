/* The modelled machine as hwloc sees it: written from the machine file, or a given XML file. */
#include "sim/model/os_ports.h"

#include "probe/os.h"

#include <stdio.h>
#include <stdlib.h>

#define TOPOLOGY "P2PSIM_TOPOLOGY"
#define FIRST_BUS 0x10
#define NVIDIA 0x10de
#define DISPLAY_CLASS 0x03
#define LOAD_NS (17 * SIM_MS)
#define NODE_BYTES (256 * P2P_GIB)

/* Each uplink has a host bridge of its own, whose bus holds the root port. A switch takes two
 * more buses, and each GPU and each network port one. */
static bool has_ports(void)
{
    return sim_world->machine.nic_gbs > 0;
}

static bool has_switches(void)
{
    return sim_world->machine.gpus_per_switch > 1 || has_ports();
}

static unsigned buses_per_uplink(void)
{
    return (unsigned)sim_world->machine.gpus_per_switch * (has_ports() ? 2 : 1) +
           (has_switches() ? 3 : 1);
}

static unsigned root_bus(int uplink)
{
    return FIRST_BUS + (unsigned)uplink * buses_per_uplink();
}

int sim_bridges_above(int gpu, sim_pci bridges[SIM_MAX_BRIDGES])
{
    if (sim_setting(TOPOLOGY))
        return 0;
    unsigned bus = root_bus(sim_world->gpus[gpu].uplink);
    bridges[0] = (sim_pci){0, bus, 1};
    bridges[1] = (sim_pci){0, bus + 1, 0};
    bridges[2] = (sim_pci){
        0, bus + 2, (unsigned)(gpu % sim_world->machine.gpus % sim_world->machine.gpus_per_switch)};
    return has_switches() ? 3 : 1;
}

int sim_socket_of_node(int numa_node)
{
    for (int socket = 0; socket < sim_process->socket_count; socket++)
        if (sim_process->socket_numa_nodes[socket] == numa_node)
            return socket;
    return P2P_UNKNOWN;
}

static void place_evenly(void)
{
    const sim_machine *machine = &sim_world->machine;
    int per_switch = machine->gpus_per_switch, uplinks = (machine->gpus - 1) / per_switch + 1;
    sim_process->socket_count = machine->sockets;
    for (int socket = 0; socket < machine->sockets; socket++)
        sim_process->socket_numa_nodes[socket] = socket;
    for (int i = 0; i < machine->gpus; i++) {
        sim_gpu *gpu = &sim_world->gpus[i];
        gpu->uplink = i / per_switch;
        gpu->socket = gpu->uplink * machine->sockets / uplinks;
        gpu->numa_node = sim_machine_hides_topology(machine) ? P2P_UNKNOWN : gpu->socket;
        gpu->pci.bus = root_bus(gpu->uplink + 1) - (unsigned)(per_switch - i % per_switch);
    }
}

static hwloc_obj_t root_port_of(hwloc_obj_t object)
{
    while (object->parent->type == HWLOC_OBJ_BRIDGE &&
           object->parent->attr->bridge.upstream_type == HWLOC_OBJ_BRIDGE_PCI)
        object = object->parent;
    return object;
}

static void place_as(hwloc_topology_t topology, hwloc_obj_t device, int index, hwloc_obj_t *ports)
{
    sim_gpu *gpu = &sim_world->gpus[index];
    const struct hwloc_pcidev_attr_s *pci = &device->attr->pcidev;
    hwloc_const_nodeset_t nodes = hwloc_get_non_io_ancestor_obj(topology, device)->nodeset;
    int nearest = hwloc_bitmap_first(nodes);
    gpu->pci = (sim_pci){pci->domain, pci->bus, pci->dev};
    gpu->numa_node = hwloc_bitmap_weight(nodes) == 1 ? nearest : P2P_UNKNOWN;
    gpu->socket = P2P_MAX(sim_socket_of_node(nearest), 0);
    ports[index] = root_port_of(device);
    while (ports[gpu->uplink] != ports[index])
        gpu->uplink++;
}

/* The machine keeps as many of its GPUs as the file has. Each NUMA node counts as a socket. */
static void place_from(hwloc_topology_t topology)
{
    hwloc_obj_t ports[SIM_MAX_DEVICES], object = NULL;
    int count = 0;
    while ((object = hwloc_get_next_obj_by_type(topology, HWLOC_OBJ_NUMANODE, object)) &&
           sim_process->socket_count < SIM_MAX_DEVICES)
        sim_process->socket_numa_nodes[sim_process->socket_count++] = (int)object->os_index;
    object = NULL;
    while ((object = hwloc_get_next_pcidev(topology, object)) && count < sim_world->machine.gpus)
        if (object->attr->pcidev.vendor_id == NVIDIA &&
            object->attr->pcidev.class_id >> 8 == DISPLAY_CLASS)
            place_as(topology, object, count++, ports);
    sim_world->machine.gpus = count;
}

void sim_place_gpus(void)
{
    const char *path = sim_setting(TOPOLOGY);
    hwloc_topology_t topology;
    if (!path) {
        place_evenly();
        return;
    }
    if (sim_world->machine.nodes > 1)
        sim_bad_setting(TOPOLOGY, "it cannot describe a machine of several nodes");
    if (hwloc_topology_init(&topology) != 0 || hwloc_topology_set_xml(topology, path) != 0 ||
        hwloc_topology_set_flags(topology, HWLOC_TOPOLOGY_FLAG_WHOLE_SYSTEM) != 0 ||
        hwloc_topology_set_io_types_filter(topology, HWLOC_TYPE_FILTER_KEEP_ALL) != 0 ||
        hwloc_topology_load(topology) != 0)
        sim_bad_setting(TOPOLOGY, "hwloc cannot load '%.200s' as XML", path);
    place_from(topology);
    hwloc_topology_destroy(topology);
    if (sim_world->machine.gpus == 0)
        sim_bad_setting(TOPOLOGY, "'%.200s' has no NVIDIA GPU", path);
}

typedef struct range {
    int first, count;
} range;

/* As hwloc spells a bitmap: 32-bit words, the highest first. */
static void write_set(FILE *xml, const char *name, range members)
{
    int end = members.first + members.count;
    for (int complete = 0; complete < 2; complete++) {
        fprintf(xml, " %s%s=\"", complete ? "complete_" : "", name);
        for (int word = (end - 1) / 32; word >= 0; word--) {
            uint32_t bits = 0;
            for (int i = P2P_MAX(members.first, 32 * word); i < P2P_MIN(end, 32 * word + 32); i++)
                bits |= UINT32_C(1) << i % 32;
            fprintf(xml, "0x%08x%c", bits, word ? ',' : '"');
        }
    }
}

static void open_object(FILE *xml, const char *type, int index, range cpus, range nodes)
{
    fprintf(xml, "<object type=\"%s\" os_index=\"%d\"", type, index);
    write_set(xml, "cpuset", cpus);
    write_set(xml, "nodeset", nodes);
}

static void open_bridge(FILE *xml, sim_pci at, unsigned first_bus, unsigned last_bus)
{
    fprintf(xml,
            "<object type=\"Bridge\" bridge_type=\"1-1\" depth=\"1\" "
            "bridge_pci=\"0000:[%02x-%02x]\" pci_busid=\"0000:%02x:%02x.0\" "
            "pci_type=\"0604 [1000:c030] [0000:0000] 00\">\n",
            first_bus, last_bus, at.bus, at.device);
}

static void write_port(FILE *xml, unsigned bus, int function)
{
    fprintf(xml,
            "<object type=\"PCIDev\" pci_busid=\"0000:%02x:00.%d\" "
            "pci_type=\"0207 [15b3:1021] [15b3:0000] 00\"/>\n",
            bus, function);
}

static void open_host_bridge(FILE *xml, unsigned first_bus, unsigned last_bus)
{
    fprintf(xml,
            "<object type=\"Bridge\" bridge_type=\"0-1\" depth=\"0\" "
            "bridge_pci=\"0000:[%02x-%02x]\">\n",
            first_bus, last_bus);
}

static void write_storage_card(FILE *xml)
{
    open_host_bridge(xml, SIM_STORAGE_BUS - 1, SIM_STORAGE_BUS);
    open_bridge(xml, (sim_pci){0, SIM_STORAGE_BUS - 1, 1}, SIM_STORAGE_BUS, SIM_STORAGE_BUS);
    for (int function = 0; function < SIM_STORAGE_PORTS; function++)
        write_port(xml, SIM_STORAGE_BUS, function);
    fputs("</object></object>\n", xml);
}

static void write_uplink(FILE *xml, int first_gpu)
{
    const sim_machine *machine = &sim_world->machine;
    sim_pci bridges[SIM_MAX_BRIDGES] = {0};
    int count = sim_bridges_above(first_gpu, bridges);
    unsigned bus = root_bus(sim_world->gpus[first_gpu].uplink), last = bus + buses_per_uplink() - 1;
    open_host_bridge(xml, bus, last);
    for (int i = 0; i < count - 1; i++)
        open_bridge(xml, bridges[i], bridges[i].bus + 1, last);
    for (int gpu = first_gpu; gpu < P2P_MIN(first_gpu + machine->gpus_per_switch, machine->gpus);
         gpu++) {
        unsigned own = sim_world->gpus[gpu].pci.bus;
        sim_bridges_above(gpu, bridges);
        open_bridge(xml, bridges[count - 1], own, own);
        fprintf(xml,
                "<object type=\"PCIDev\" pci_busid=\"0000:%02x:00.0\" "
                "pci_type=\"0302 [10de:0000] [10de:0000] a1\"/></object>\n",
                own);
        if (!has_ports())
            continue;
        bridges[2].device += (unsigned)machine->gpus_per_switch;
        open_bridge(xml, bridges[2], sim_port_bus(gpu), sim_port_bus(gpu));
        write_port(xml, sim_port_bus(gpu), 0);
        fputs("</object>\n", xml);
    }
    for (int i = 0; i < count; i++)
        fputs("</object>\n", xml);
}

static void write_text(FILE *xml, const char *text)
{
    for (; *text; text++)
        fputc(*text == '"' || *text == '<' || *text == '&' || *text < ' ' ? '?' : *text, xml);
}

static void write_socket(FILE *xml, int socket)
{
    const sim_machine *machine = &sim_world->machine;
    range cpus = {socket * machine->cores, machine->cores}, node = {socket, 1};
    open_object(xml, "Package", socket, cpus, node);
    fputs("><info name=\"CPUModel\" value=\"", xml);
    write_text(xml, machine->cpu);
    fputs("\"/>\n", xml);
    open_object(xml, "NUMANode", socket, cpus, node);
    fprintf(xml, " local_memory=\"%lld\"/>\n", (long long)NODE_BYTES);
    for (int cpu = cpus.first; cpu < cpus.first + cpus.count; cpu++) {
        open_object(xml, "PU", cpu, (range){cpu, 1}, node);
        fputs("/>\n", xml);
    }
    if (socket == 0 && has_ports())
        write_storage_card(xml);
    for (int gpu = 0; gpu < machine->gpus; gpu += machine->gpus_per_switch)
        if (sim_world->gpus[gpu].socket == socket)
            write_uplink(xml, gpu);
    fputs("</object>\n", xml);
}

/* P2PSIM_MEMS, as a pod's cpuset.mems. */
static void write_allowed_nodes(FILE *xml)
{
    if (sim_setting("P2PSIM_MEMS"))
        fprintf(xml, " allowed_nodeset=\"0x%08x\"",
                1U << sim_integer_setting("P2PSIM_MEMS", 0, sim_world->machine.sockets - 1, 0));
}

static int load_written(hwloc_topology_t topology)
{
    const sim_machine *machine = &sim_world->machine;
    char *text = NULL;
    size_t length;
    FILE *xml = open_memstream(&text, &length);
    if (!xml)
        return -1;
    fputs("<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<topology version=\"2.0\">\n", xml);
    open_object(xml, "Machine", 0, (range){0, machine->sockets * machine->cores},
                (range){0, machine->sockets});
    write_allowed_nodes(xml);
    fputs(">\n", xml);
    for (int socket = 0; socket < machine->sockets; socket++)
        write_socket(xml, socket);
    fputs("</object>\n</topology>\n", xml);
    bool ready = fclose(xml) == 0 && text &&
                 hwloc_topology_set_xmlbuffer(topology, text, (int)length + 1) == 0;
    int result = ready ? hwloc_topology_load(topology) : -1;
    free(text);
    return result;
}

int p2p_os_load_topology(hwloc_topology_t topology)
{
    const char *path = sim_setting(TOPOLOGY);
    int result = -1;
    sim_world_lock();
    sim_spend(LOAD_NS, 0);
    if (!path)
        result = load_written(topology);
    else if (hwloc_topology_set_xml(topology, path) == 0)
        result = hwloc_topology_load(topology);
    sim_unlock();
    return result;
}
