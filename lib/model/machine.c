#include "model/machine.h"

#include <ctype.h>
#include <limits.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

const char *const p2p_path_names[] = {"unknown", "local",   "nvlink", "nvswitch", "pcie",
                                      "c2c",     "network", "staged", NULL};
const char *const p2p_distance_names[] = {"", "PIX", "PXB", "PHB", "NODE", "SYS", NULL};
const char *const p2p_port_state_names[] = {"", "active", "initializing", "down", "disabled", NULL};
const char *const p2p_gpu_state_names[] = {"used",        "excluded", "hidden",
                                           "unavailable", "lost",     NULL};
const char *const p2p_start_error_names[] = {
    "",       "ecc",       "nvlink",          "unknown-error", "unavailable",
    "fabric", "no-driver", "driver-mismatch", "busy",          "no-kernel-image",
    "other",  NULL};
static const char *const endpoint_names[] = {"", "gpu", "numa", "all"};

p2p_host *p2p_machine_add_host(p2p_machine *machine, const char *name)
{
    p2p_host *host = P2P_APPEND(machine->hosts, machine->host_count);
    if (host)
        P2P_TEXT(host->name, "%s", name);
    return host;
}

p2p_gpu *p2p_machine_add_gpu(p2p_machine *machine, int host, int index)
{
    if (machine->gpu_count == P2P_MAX_GPUS) {
        p2p_set_error("more than %d GPUs in one run", P2P_MAX_GPUS);
        return NULL;
    }
    p2p_gpu *gpu = P2P_APPEND(machine->gpus, machine->gpu_count);
    if (!gpu)
        return NULL;
    memset(gpu, 0xff, sizeof *gpu); /* every integer becomes P2P_UNKNOWN */
    gpu->host = host;
    gpu->index = index;
    gpu->rank = 0;
    gpu->state = P2P_GPU_USED;
    gpu->memory_gbs = gpu->nvlink_gbs = NAN;
    gpu->info.name[0] = gpu->info.uuid[0] = gpu->info.pci[0] = '\0';
    gpu->reason[0] = gpu->cpus[0] = gpu->pci_root[0] = gpu->hop_pci[0] = '\0';
    gpu->clique[0] = gpu->iommu[0] = '\0';
    gpu->serial[0] = gpu->part_number[0] = gpu->vbios[0] = gpu->port[0] = gpu->nccl_network[0] =
        '\0';
    gpu->filtered = gpu->xids_watched = false;
    gpu->start_error = P2P_START_OK;
    gpu->ecc = P2P_ECC_UNKNOWN;
    gpu->before = gpu->after = p2p_unknown_health;
    gpu->nvlink_count = gpu->xid_count = 0;
    return gpu;
}

/* Where the links of one GPU are, in a machine that holds them by island. */
typedef struct p2p_link_row {
    int island;   /* its lowest slot */
    int position; /* of this GPU among the island's */
    size_t first; /* in `links` */
} link_row;

static const p2p_link unknown_link = {.access = P2P_UNKNOWN,
                                      .atomics = P2P_UNKNOWN,
                                      .array_access = P2P_UNKNOWN,
                                      .performance_rank = P2P_UNKNOWN,
                                      .nvlinks = P2P_UNKNOWN};

/* It takes over `rows`. */
static p2p_status replace_links(p2p_machine *machine, size_t count, link_row *rows)
{
    free(machine->links);
    free(machine->link_rows);
    machine->link_rows = rows;
    machine->links = calloc(count + 1, sizeof *machine->links);
    if (!machine->links)
        return p2p_out_of_memory();
    for (size_t i = 0; i < count; i++)
        machine->links[i] = unknown_link;
    return P2P_OK;
}

p2p_status p2p_machine_add_links(p2p_machine *machine)
{
    return replace_links(machine, machine->gpu_count * machine->gpu_count, NULL);
}

static void find_islands(const p2p_machine *machine, link_row *rows)
{
    const p2p_gpu *gpus = machine->gpus;
    for (int a = 0; a < (int)machine->gpu_count; a++) {
        rows[a].island = a;
        for (int b = 0; b < a; b++) {
            int low = P2P_MIN(rows[a].island, rows[b].island);
            int high = P2P_MAX(rows[a].island, rows[b].island);
            bool joined = gpus[a].host == gpus[b].host ||
                          (gpus[a].clique[0] && strcmp(gpus[a].clique, gpus[b].clique) == 0);
            for (int slot = high; slot <= a && joined && low != high; slot++)
                rows[slot].island = rows[slot].island == high ? low : rows[slot].island;
        }
    }
}

p2p_status p2p_machine_add_links_by_island(p2p_machine *machine)
{
    link_row *rows = calloc(machine->gpu_count + 1, sizeof *rows);
    if (!rows)
        return p2p_out_of_memory();
    find_islands(machine, rows);
    int sizes[P2P_MAX_GPUS] = {0};
    for (size_t slot = 0; slot < machine->gpu_count; slot++)
        rows[slot].position = sizes[rows[slot].island]++;
    for (size_t slot = 0; slot < machine->gpu_count; slot++)
        rows[slot + 1].first = rows[slot].first + (size_t)sizes[rows[slot].island];
    return replace_links(machine, rows[machine->gpu_count].first, rows);
}

static void copy_links(const p2p_machine *from, p2p_machine *to)
{
    for (int a = 0; from->links && a < (int)to->gpu_count; a++)
        for (int b = 0; b < (int)to->gpu_count; b++)
            if (p2p_machine_holds_link(to, a, b))
                *p2p_machine_link(to, a, b) = *p2p_machine_link(from, a, b);
}

p2p_status p2p_machine_hold_all_links(p2p_machine *machine)
{
    p2p_machine whole = {.gpu_count = machine->gpu_count};
    P2P_TRY(p2p_machine_add_links(&whole));
    copy_links(machine, &whole);
    free(machine->links);
    free(machine->link_rows);
    machine->links = whole.links;
    machine->link_rows = NULL;
    return P2P_OK;
}

p2p_status p2p_machine_copy(const p2p_machine *machine, p2p_machine *copy)
{
    *copy = (p2p_machine){0};
    for (size_t i = 0; i < machine->host_count; i++) {
        p2p_host *host = P2P_APPEND(copy->hosts, copy->host_count);
        if (!host)
            goto failed;
        *host = machine->hosts[i];
    }
    for (size_t i = 0; i < machine->gpu_count; i++) {
        p2p_gpu *gpu = P2P_APPEND(copy->gpus, copy->gpu_count);
        if (!gpu)
            goto failed;
        *gpu = machine->gpus[i];
    }
    if ((machine->link_rows ? p2p_machine_add_links_by_island(copy)
                            : p2p_machine_add_links(copy)) != P2P_OK)
        goto failed;
    copy_links(machine, copy);
    return P2P_OK;
failed:
    p2p_machine_free(copy);
    return P2P_ERR_MEMORY;
}

void p2p_machine_free(p2p_machine *machine)
{
    free(machine->hosts);
    free(machine->gpus);
    free(machine->links);
    free(machine->link_rows);
    *machine = (p2p_machine){0};
}

bool p2p_machine_holds_link(const p2p_machine *machine, int accessor_slot, int peer_slot)
{
    const link_row *rows = machine->link_rows;
    return !rows || rows[accessor_slot].island == rows[peer_slot].island;
}

static p2p_link *link_between_islands(const p2p_gpu *a, const p2p_gpu *b)
{
    static _Thread_local p2p_link scratch;
    scratch = unknown_link;
    if (a->state == P2P_GPU_USED && b->state == P2P_GPU_USED) {
        scratch.path = P2P_PATH_STAGED;
        scratch.access = scratch.atomics = scratch.nvlinks = 0;
        P2P_TEXT(scratch.reason, "%s",
                 a->clique[0] || b->clique[0] ? "they are in different NVLink cliques"
                                              : "NVLink does not join their hosts");
    }
    return &scratch;
}

p2p_link *p2p_machine_link(const p2p_machine *machine, int accessor_slot, int peer_slot)
{
    const link_row *rows = machine->link_rows;
    if (!rows)
        return &machine->links[(size_t)accessor_slot * machine->gpu_count + (size_t)peer_slot];
    if (!p2p_machine_holds_link(machine, accessor_slot, peer_slot))
        return link_between_islands(&machine->gpus[accessor_slot], &machine->gpus[peer_slot]);
    return &machine->links[rows[accessor_slot].first + (size_t)rows[peer_slot].position];
}

int p2p_machine_slot(const p2p_machine *machine, int host, int index)
{
    for (size_t slot = 0; slot < machine->gpu_count; slot++)
        if (machine->gpus[slot].index == index && machine->gpus[slot].host == host)
            return (int)slot;
    return P2P_UNKNOWN;
}

int p2p_machine_original(const p2p_machine *machine, int slot)
{
    const p2p_gpu *gpu = &machine->gpus[slot];
    for (const p2p_gpu *first = machine->gpus; first < gpu && gpu->info.uuid[0]; first++)
        if (first->host == gpu->host && first->rank != gpu->rank &&
            strcmp(first->info.uuid, gpu->info.uuid) == 0)
            return (int)(first - machine->gpus);
    return slot;
}

p2p_port *p2p_host_add_port(p2p_host *host, const char *name)
{
    const p2p_port_health health = {
        P2P_PORT_UNKNOWN, NAN, P2P_UNKNOWN, P2P_UNKNOWN, {P2P_UNKNOWN, P2P_UNKNOWN}};
    if (host->port_count == P2P_MAX_PORTS)
        return NULL;
    p2p_port *port = &host->ports[host->port_count++];
    *port = (p2p_port){.numa_node = P2P_UNKNOWN, .before = health, .after = health};
    port->pcie_gen = port->pcie_width = port->pcie_max_gen = port->pcie_max_width = P2P_UNKNOWN;
    P2P_TEXT(port->name, "%s", name);
    return port;
}

const p2p_port *p2p_host_port(const p2p_host *host, const char *name)
{
    for (const p2p_port *port = host->ports; port < host->ports + host->port_count; port++)
        if (strcmp(port->name, name) == 0)
            return port;
    return NULL;
}

const p2p_port *p2p_gpu_port(const p2p_machine *machine, int slot)
{
    return p2p_host_port(&machine->hosts[machine->gpus[slot].host], machine->gpus[slot].port);
}

int p2p_port_gpu(const p2p_machine *machine, int host, const p2p_port *port)
{
    for (size_t slot = 0; slot < machine->gpu_count; slot++)
        if (machine->gpus[slot].host == host && strcmp(machine->gpus[slot].port, port->name) == 0)
            return (int)slot;
    return P2P_UNKNOWN;
}

void p2p_machine_islands(const p2p_machine *machine, int islands[P2P_MAX_GPUS])
{
    bool takes_part[P2P_MAX_GPUS];
    for (int host = 0; host < P2P_MAX_GPUS; host++)
        islands[host] = host;
    for (int a = 0; a < (int)machine->gpu_count; a++) {
        int *island = &islands[machine->gpus[a].host];
        takes_part[a] =
            machine->gpus[a].state == P2P_GPU_USED && p2p_machine_original(machine, a) == a;
        for (int b = 0; b < a && takes_part[a]; b++)
            if (takes_part[b] && (!machine->links || p2p_machine_link(machine, a, b)->access != 0))
                *island = P2P_MIN(*island, islands[machine->gpus[b].host]);
    }
}

bool p2p_start_error_is_hardware(p2p_start_error error)
{
    return error == P2P_START_ECC || error == P2P_START_NVLINK ||
           error == P2P_START_UNKNOWN_ERROR || error == P2P_START_UNAVAILABLE;
}

bool p2p_gpu_is_wanted(const p2p_gpu *gpu)
{
    return gpu->state == P2P_GPU_EXCLUDED ? gpu->filtered : gpu->state != P2P_GPU_HIDDEN;
}

void p2p_gpu_add_xid(p2p_gpu *gpu, int code, int count)
{
    p2p_xid *spare = gpu->xid_count < P2P_MAX_XIDS ? &gpu->xids[gpu->xid_count] : NULL;
    for (p2p_xid *xid = gpu->xids; xid < gpu->xids + gpu->xid_count; xid++) {
        if (xid->code == code) {
            xid->count += P2P_MIN(count, INT_MAX - xid->count);
            return;
        }
        if (!spare && p2p_xid_class_of(code) == P2P_XID_HARDWARE &&
            p2p_xid_class_of(xid->code) != P2P_XID_HARDWARE)
            spare = xid;
    }
    if (spare)
        *spare = (p2p_xid){code, count};
    gpu->xid_count = P2P_MIN(gpu->xid_count + 1, P2P_MAX_XIDS);
}

p2p_label p2p_gpu_nvlink_list(const p2p_gpu *gpu, bool (*test)(const p2p_nvlink *link))
{
    uint64_t listed = 0;
    for (int i = 0; i < gpu->nvlink_count; i++)
        listed |= (uint64_t)test(&gpu->nvlinks[i]) << gpu->nvlinks[i].number;
    return p2p_nvlink_numbers(listed);
}

bool p2p_gpu_maybe_busy(const p2p_gpu *gpu, bool load_confirmed)
{
    bool load_counts = load_confirmed || gpu->other_processes == P2P_UNKNOWN;
    return gpu->state == P2P_GPU_USED &&
           (gpu->other_processes > 0 || (load_counts && gpu->utilization >= P2P_BUSY_UTILIZATION));
}

p2p_endpoint p2p_gpu_endpoint(const p2p_gpu *gpu)
{
    return (p2p_endpoint){P2P_END_GPU, gpu->host, gpu->index};
}

bool p2p_endpoint_equal(p2p_endpoint a, p2p_endpoint b)
{
    return a.kind == b.kind && a.host == b.host && a.index == b.index;
}

int p2p_endpoint_slot(const p2p_machine *machine, p2p_endpoint endpoint)
{
    if (endpoint.kind != P2P_END_GPU)
        return P2P_UNKNOWN;
    return p2p_machine_slot(machine, endpoint.host, endpoint.index);
}

static bool is_numbered(p2p_endpoint_kind kind)
{
    return kind == P2P_END_GPU || kind == P2P_END_NUMA;
}

p2p_label p2p_endpoint_label(p2p_endpoint endpoint)
{
    p2p_label label;
    if (is_numbered(endpoint.kind))
        P2P_TEXT(label.text, "%s%d", endpoint_names[endpoint.kind], endpoint.index);
    else
        P2P_TEXT(label.text, "%s", endpoint_names[endpoint.kind]);
    return label;
}

p2p_label p2p_endpoint_full_label(const p2p_machine *machine, p2p_endpoint endpoint)
{
    p2p_label plain = p2p_endpoint_label(endpoint), full;
    if (machine->host_count < 2 || !is_numbered(endpoint.kind))
        return plain;
    P2P_TEXT(full.text, "%.80s:%s", machine->hosts[endpoint.host].name, plain.text);
    return full;
}

p2p_label p2p_gpu_label(const p2p_machine *machine, int slot)
{
    return p2p_endpoint_full_label(machine, p2p_gpu_endpoint(&machine->gpus[slot]));
}

bool p2p_endpoint_parse(const char *text, p2p_endpoint *endpoint)
{
    enum {
        MAX_DIGITS = 6
    };
    for (size_t kind = 0; kind < P2P_COUNT(endpoint_names); kind++) {
        size_t length = strlen(endpoint_names[kind]);
        if (strncasecmp(text, endpoint_names[kind], length) != 0)
            continue;
        const char *rest = text + length;
        int index = 0, digits = 0;
        for (; isdigit((unsigned char)*rest) && digits < MAX_DIGITS; rest++, digits++)
            index = index * 10 + (*rest - '0');
        if (*rest == '\0' && (digits > 0) == is_numbered((p2p_endpoint_kind)kind)) {
            *endpoint = (p2p_endpoint){(p2p_endpoint_kind)kind, 0, index};
            return true;
        }
    }
    return false;
}

bool p2p_path_is_link(p2p_path path)
{
    return path != P2P_PATH_UNKNOWN && path != P2P_PATH_LOCAL;
}

bool p2p_path_is_nvlink(p2p_path path)
{
    return path == P2P_PATH_NVLINK || path == P2P_PATH_NVSWITCH;
}
