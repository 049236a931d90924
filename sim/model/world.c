/* Builds the machine from the environment, and answers questions about its state. */
#include "sim/model/world.h"

#include "sim/model/ranks.h"
#include "sim/sim.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#define DEFAULT_MACHINE "hgx-h100"
#define RESERVED_BYTES (480 * P2P_MIB) /* by the driver and one context */
#define SM_CLOCK_GHZ 1.755
#define DOWNSHIFT_AFTER_NS (20 * SIM_MS)

sim_world_state *sim_world;
sim_process_state *sim_processes, *sim_process;

static size_t all_bytes(size_t world_bytes, int ranks)
{
    return world_bytes + (size_t)ranks * sizeof *sim_processes;
}

/* The world and then its processes: zeroed, and free of cost where they are never touched. */
static void map(int file, size_t world_bytes, int ranks)
{
    size_t bytes = all_bytes(world_bytes, ranks);
    int flags = file < 0 ? MAP_PRIVATE | MAP_ANONYMOUS : MAP_SHARED;
    char *memory = file >= 0 && ftruncate(file, (off_t)bytes) != 0
                       ? MAP_FAILED
                       : mmap(NULL, bytes, PROT_READ | PROT_WRITE, flags | MAP_NORESERVE, file, 0);
    if (memory == MAP_FAILED)
        sim_abort("capacity", "cannot map %zu bytes for the simulated machine", bytes);
    sim_world = (sim_world_state *)memory;
    sim_processes = (sim_process_state *)(memory + world_bytes);
}

const sim_fault *sim_find_fault(sim_fault_kind kind, int a, int b)
{
    for (size_t i = 0; i < sim_world->faults.count; i++) {
        const sim_fault *fault = &sim_world->faults.list[i];
        if (fault->kind == kind && (fault->a == a || fault->a == SIM_ANY) && fault->b == b &&
            fault->onset_ns <= sim_world->now_ns)
            return fault;
    }
    return NULL;
}

static int fault_number(sim_fault_kind kind, int gpu, int otherwise)
{
    const sim_fault *fault = sim_find_fault(kind, gpu, SIM_ANY);
    return fault ? fault->number : otherwise;
}

static void wire_links(int index)
{
    const sim_machine *machine = &sim_world->machine;
    sim_gpu *gpu = &sim_world->gpus[index];
    int link = 0, first = gpu->node * machine->gpus;
    for (int peer = 0; peer < machine->gpus; peer++)
        for (int i = 0; i < machine->pair_links[index - first][peer]; i++)
            gpu->link_to[link++] = first + peer;
    for (; link < SIM_MAX_NVLINKS; link++)
        gpu->link_to[link] =
            machine->nvswitch && link < machine->nvlinks ? SIM_SWITCH : SIM_NO_LINK;
}

/* Takes down a GPU's first active link to `remote`, or to anything for SIM_NO_LINK. Returns
 * where that link led. */
static int cut_link(int index, int remote)
{
    int *link_to = sim_world->gpus[index].link_to;
    for (int link = 0; link < SIM_MAX_NVLINKS; link++)
        if (link_to[link] != SIM_NO_LINK && (remote == SIM_NO_LINK || link_to[link] == remote)) {
            remote = link_to[link];
            link_to[link] = SIM_NO_LINK;
            return remote;
        }
    return SIM_NO_LINK;
}

static void count_links(void)
{
    for (int a = 0; a < sim_world->gpu_count; a++) {
        sim_gpu *gpu = &sim_world->gpus[a];
        gpu->switch_links = 0;
        memset(gpu->links, 0, sizeof gpu->links);
        for (int link = 0; link < SIM_MAX_NVLINKS; link++) {
            gpu->switch_links += gpu->link_to[link] == SIM_SWITCH;
            if (gpu->link_to[link] >= 0)
                gpu->links[gpu->link_to[link]]++;
        }
        for (int b = 0; sim_world->machine.nvswitch && b <= a; b++)
            if (sim_clique_of(gpu->node) == sim_clique_of(sim_world->gpus[b].node))
                gpu->links[b] = sim_world->gpus[b].links[a] =
                    P2P_MIN(gpu->switch_links, sim_world->gpus[b].switch_links);
    }
}

void sim_cut_due_links(void)
{
    for (size_t i = 0; i < sim_world->faults.count; i++) {
        const sim_fault *fault = &sim_world->faults.list[i];
        if (fault->kind != SIM_LINKS_DOWN || fault->onset_ns > sim_world->now_ns ||
            sim_world->links_cut[i])
            continue;
        for (int cuts = 0; cuts < fault->number; cuts++) {
            int remote = cut_link(fault->a, SIM_NO_LINK);
            if (remote >= 0)
                cut_link(remote, fault->a);
        }
        sim_world->links_cut[i] = true;
        count_links();
    }
}

/* The same on every run, and different on every host. */
static void make_uuid(int index)
{
    const char *host = sim_setting("P2PSIM_HOST");
    uint64_t state = sim_hash((uint64_t)sim_world->machine.memory_mib, (uint64_t)index);
    for (; host && *host; host++)
        state = sim_hash(state, (uint64_t)*host);
    for (size_t i = 0; i < sizeof sim_world->gpus[index].uuid; i++)
        sim_world->gpus[index].uuid[i] = (unsigned char)sim_hash(state, i);
}

int sim_clique_of(int node)
{
    if (!sim_world->machine.clique)
        return node;
    int clique = 0;
    for (int first = 1; first <= node; first++)
        clique += sim_find_fault(SIM_SECOND_CLIQUE, first, SIM_ANY) != NULL;
    return clique;
}

/* The first node's GPUs have been placed, and the other nodes are like it. */
static void place_like_first_node(int index)
{
    sim_gpu *gpu = &sim_world->gpus[index];
    const sim_gpu *model = &sim_world->gpus[index % sim_world->machine.gpus];
    gpu->node = index / sim_world->machine.gpus;
    gpu->pci = model->pci;
    gpu->socket = model->socket;
    gpu->numa_node = model->numa_node;
    gpu->uplink = model->uplink;
}

static void build_gpus(void)
{
    int count = sim_world->gpu_count = sim_world->machine.nodes * sim_world->machine.gpus;
    for (int i = 0; i < count; i++) {
        sim_gpu *gpu = &sim_world->gpus[i];
        gpu->pcie_gen = fault_number(SIM_PCIE_GEN, i, sim_world->machine.pcie_gen);
        gpu->pcie_width = fault_number(SIM_PCIE_WIDTH, i, SIM_PCIE_WIDTH_MAX);
        gpu->worked_ns = sim_find_fault(SIM_WAS_BUSY, i, SIM_ANY) ? 0 : -INFINITY;
        gpu->nvlink_used_ns = -INFINITY;
        place_like_first_node(i);
        make_uuid(i);
        wire_links(i);
    }
    count_links();
    sim_cut_due_links();
    for (int a = 0; a < count; a++)
        for (int b = 0; b < count; b++)
            sim_world->gpus[a].had_links[b] = sim_world->gpus[a].links[b] > 0;
}

static void map_world(int file, int ranks)
{
    const char *name = sim_setting("P2PSIM_MACHINE");
    sim_machine machine;
    if (sim_machine_load(name ? name : DEFAULT_MACHINE, &machine) != P2P_OK)
        sim_bad_setting("P2PSIM_MACHINE", "%s", p2p_last_error());
    size_t bytes = sizeof *sim_world + (size_t)(machine.nodes * machine.gpus) * sizeof(sim_gpu);
    bytes += -bytes % _Alignof(sim_process_state);
    map(file, bytes, ranks);
    sim_world->bytes = bytes;
    sim_world->machine = machine;
    sim_world->ranks = ranks;
    sim_process = sim_processes;
}

/* `file` is -1 for a world of one process. */
static void build(int file, int ranks)
{
    const char *faults = sim_setting("P2PSIM_FAULTS");
    sim_get_settings();
    map_world(file, ranks);
    sim_place_gpus();
    if (sim_faults_parse(faults ? faults : "", &sim_world->machine, &sim_world->faults) != P2P_OK)
        sim_bad_setting("P2PSIM_FAULTS", "%s", p2p_last_error());
    sim_world->seed = (uint64_t)sim_integer_setting("P2PSIM_SEED", 0, INT64_C(1) << 53, 1);
    sim_world->noisy = sim_integer_setting("P2PSIM_NOISE", 0, 1, 1);
    sim_world->built_for = (int)sim_integer_setting("P2PSIM_BUILT_FOR", 50, 999, 0);
    sim_world->next_due_ns = INFINITY;
    sim_read_clock_settings();
    build_gpus();
}

static void make_shared_lock(void)
{
    pthread_mutexattr_t kind;
    pthread_mutexattr_init(&kind);
    pthread_mutexattr_setpshared(&kind, PTHREAD_PROCESS_SHARED);
    pthread_mutexattr_setrobust(&kind, PTHREAD_MUTEX_ROBUST);
    pthread_mutex_init(&sim_world->lock, &kind);
    pthread_mutexattr_destroy(&kind);
}

/* Rank 0 has placed the GPUs, and with them the sockets. */
static void enter_built_world(int file, int rank, int ranks)
{
    size_t bytes;
    if (pread(file, &bytes, sizeof bytes, offsetof(sim_world_state, bytes)) != sizeof bytes)
        sim_abort("capacity", "cannot read the simulated machine of rank 0");
    map(file, bytes, ranks);
    sim_process = &sim_processes[rank];
    sim_process->socket_count = sim_processes->socket_count;
    memcpy(sim_process->socket_numa_nodes, sim_processes->socket_numa_nodes,
           sizeof sim_process->socket_numa_nodes);
    sim_read_clock_settings();
}

void sim_join_world(int file, int rank, int ranks)
{
    if (rank == 0) {
        build(file, ranks);
        make_shared_lock();
    } else {
        enter_built_world(file, rank, ranks);
    }
    int nodes = sim_world->machine.nodes, spread = (ranks + nodes - 1) / nodes;
    const char *name = "P2PSIM_RANKS_PER_NODE";
    sim_process->rank = rank;
    sim_process->node = rank / (int)sim_integer_setting(name, spread, INT32_MAX, spread);
    sim_process->first_gpu = sim_process->node * sim_world->machine.gpus;
    sim_process->pid = getpid();
    sim_process->pinned_at = (uintptr_t)sim_process->pinned;
    sem_init(&sim_process->wakings, true, 0);
    sim_share_lock(&sim_world->lock);
}

void sim_world_lock(void)
{
    sim_lock();
    if (!sim_world)
        build(-1, 1);
    sim_cut_due_links();
}

void sim_restart(void)
{
    sim_lock();
    if (sim_world) {
        sim_free_host_blocks();
        munmap(sim_world, all_bytes(sim_world->bytes, sim_world->ranks));
    }
    sim_world = NULL;
    sim_processes = sim_process = NULL;
    sim_forget_vmm();
    sim_forget_nccl();
    sim_forget_runtime();
    sim_unlock();
}

sim_tier sim_peer_tier(int a, int b)
{
    const sim_gpu *first = &sim_world->gpus[a], *second = &sim_world->gpus[b];
    if (first->had_links[b])
        return SIM_TIER_NVLINK;
    if (first->uplink == second->uplink)
        return SIM_TIER_SAME_SWITCH;
    return first->socket == second->socket ? SIM_TIER_SAME_SOCKET : SIM_TIER_CROSS_SOCKET;
}

static bool is_mig(int gpu)
{
    return sim_find_fault(SIM_MIG, gpu, SIM_ANY);
}

int sim_gpu_of(int device)
{
    return device >= SIM_FOREIGN ? device - SIM_FOREIGN : sim_process->visible[device];
}

static bool share_a_pcie_group(int a, int b)
{
    const sim_machine *machine = &sim_world->machine;
    int group = machine->group[a % machine->gpus];
    return sim_world->gpus[a].node == sim_world->gpus[b].node && group &&
           group == machine->group[b % machine->gpus];
}

sim_link sim_gpu_link(int accessor, int peer)
{
    sim_tier tier = sim_peer_tier(accessor, peer);
    bool nvlink = tier == SIM_TIER_NVLINK;
    if (!(nvlink || share_a_pcie_group(accessor, peer)) ||
        sim_find_fault(SIM_NO_PEER, accessor, peer) || is_mig(accessor) || is_mig(peer))
        return (sim_link){0};
    return (sim_link){.access = true,
                      .native_atomics = nvlink,
                      .switched = sim_world->machine.nvswitch,
                      .performance_rank = (int)tier - SIM_TIER_NVLINK};
}

size_t sim_total_bytes(int gpu)
{
    return (size_t)sim_world->machine.memory_mib * P2P_MIB / (is_mig(gpu) ? 2 : 1);
}

size_t sim_free_bytes(int gpu)
{
    size_t usable = sim_total_bytes(gpu) - RESERVED_BYTES;
    const sim_fault *oom = sim_find_fault(SIM_OOM, gpu, SIM_ANY);
    if (sim_find_fault(SIM_BUSY, gpu, SIM_ANY))
        usable /= 2;
    if (oom)
        usable = P2P_MIN(usable, (size_t)oom->number * P2P_MIB);
    return usable - P2P_MIN(usable, sim_world->gpus[gpu].allocated_bytes);
}

int sim_sm_count(int gpu)
{
    int sms = sim_world->machine.sms;
    return is_mig(gpu) ? P2P_MAX(sms * 3 / 7, 1) : sms;
}

double sim_sm_clock_ghz(int gpu)
{
    const sim_fault *fault = sim_find_fault(SIM_CLOCKS, gpu, SIM_ANY);
    return SM_CLOCK_GHZ * (fault ? fault->factor : 1);
}

int sim_current_pcie_gen(int index)
{
    const sim_gpu *gpu = &sim_world->gpus[index];
    bool awake = gpu->transfers > 0 || sim_world->now_ns < gpu->worked_ns + DOWNSHIFT_AFTER_NS ||
                 sim_find_fault(SIM_BUSY, index, SIM_ANY);
    return awake ? gpu->pcie_gen : 1;
}

void sim_uuid_text(int gpu, char text[48])
{
    p2p_text(text, 48, "GPU");
    for (size_t i = 0; i < sizeof sim_world->gpus[gpu].uuid; i++) {
        bool dash = i == 0 || (i >= 4 && i <= 10 && i % 2 == 0);
        p2p_text(text + strlen(text), 4, "%s%02x", dash ? "-" : "", sim_world->gpus[gpu].uuid[i]);
    }
}

double sim_chance(uint64_t what, uint64_t when)
{
    return (double)(sim_hash(sim_hash(sim_world->seed, what), when) >> 11) * 0x1p-53;
}
