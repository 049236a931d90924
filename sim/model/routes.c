/* Turns a piece of work into a flow: the links that it crosses, its rate when alone, and what
 * faults and noise do to it. */
#include "sim/model/routes.h"

#include <math.h>

#define KERNEL_STARTUP_NS 1000.0
#define CROSS_SOCKET_NS 130.0 /* more latency to the far socket's memory */
#define L2_MISS_NS 200.0
#define FLAG_NS 210.0 /* to notice a flag and answer it: a local round trip takes 560 ns */
#define SM_BYTES_IN_FLIGHT (24.0 * P2P_KIB)
#define SM_PEAK_GBS 60.0
#define IOMMU_FACTOR 0.072 /* 0.47 GB/s of 6.5 in a published case */
#define BUSY_FACTOR 0.45
#define MIG_FACTOR 0.5
#define FLAKY_SLOT_NS (20 * SIM_MS)
#define SWING_SLOT_NS (150 * SIM_MS)
#define SWING_SHARE 0.45
#define HICCUP_SHARE 0.004
#define HICCUP_DEPTH 0.25

typedef enum method {
    COPY_ENGINE,
    KERNEL
} method;

typedef struct end {
    int gpu; /* or SIM_HOST */
    int socket;
} end;

/* One direction of data; a duplex kernel has two. */
typedef struct leg {
    end from, to;
    int executor;
    method by;
    sim_tier tier;
} leg;

/* Uplinks and sockets are numbered within each node. */
static int on_node(const leg *data, int number)
{
    const sim_machine *machine = &sim_world->machine;
    return sim_world->gpus[data->executor].node * P2P_MAX(machine->gpus, machine->sockets) + number;
}

static bool pushes(const leg *data)
{
    bool peers = data->from.gpu != SIM_HOST && data->to.gpu != SIM_HOST;
    return data->executor == data->from.gpu ||
           (peers && data->by == COPY_ENGINE && sim_reads(SIM_SOURCE_COPIES));
}

static double one_way(sim_tier tier, method by, bool outward)
{
    const sim_rates *rates = &sim_world->machine.rates[tier];
    if (by == COPY_ENGINE)
        return outward ? rates->push : rates->pull;
    return outward ? rates->write : rates->read;
}

static double both_ways(sim_tier tier, method by)
{
    const sim_rates *rates = &sim_world->machine.rates[tier];
    return by == COPY_ENGINE ? rates->copy_both : rates->kernel_both;
}

static double own_rate(const leg *data)
{
    return one_way(data->tier, data->by, pushes(data));
}

double sim_pcie_share(int index)
{
    static const double lane_gbs[] = {0, 0.25, 0.5, 0.985, 1.969, 3.938, 7.563};
    const sim_gpu *gpu = &sim_world->gpus[index];
    return lane_gbs[gpu->pcie_gen] / lane_gbs[sim_world->machine.pcie_gen] * gpu->pcie_width /
           SIM_PCIE_WIDTH_MAX;
}

/* A GPU's own link, and unless the data stays below its switch, the uplink above it. */
static void use_pcie(route *path, const leg *data, int gpu, bool outward)
{
    bool c2c = sim_world->machine.c2c;
    double one = fmax(own_rate(data), one_way(SIM_TIER_HOST, data->by, outward));
    double both = both_ways(data->tier, data->by), share = c2c ? 1 : sim_pcie_share(gpu);
    use(path, outward ? SIM_SLOT_OUT : SIM_SLOT_IN, gpu, one * share);
    use(path, SIM_SLOT_BOTH, gpu, both * share);
    if (data->tier == SIM_TIER_SAME_SWITCH && !sim_find_fault(SIM_ACS, gpu, SIM_ANY))
        return;
    int uplink = on_node(data, sim_world->gpus[gpu].uplink);
    use(path, outward ? SIM_UPLINK_OUT : SIM_UPLINK_IN, uplink, one);
    use(path, SIM_UPLINK_BOTH, uplink, fmax(both, both_ways(SIM_TIER_HOST, data->by)));
}

static void use_root_complex(route *path, const leg *data)
{
    const sim_machine *machine = &sim_world->machine;
    if (data->from.gpu != SIM_HOST)
        use_pcie(path, data, data->from.gpu, true);
    if (data->to.gpu != SIM_HOST)
        use_pcie(path, data, data->to.gpu, false);
    if (data->from.socket != data->to.socket)
        use(path, SIM_SOCKET_LINK, on_node(data, data->from.socket), machine->socket_link_gbs);
    bool between_ports = data->tier == SIM_TIER_SAME_SOCKET || data->tier == SIM_TIER_CROSS_SOCKET;
    if (between_ports && machine->root_complex_gbs > 0)
        use(path, SIM_ROOT_COMPLEX, on_node(data, data->from.socket), machine->root_complex_gbs);
    if (data->tier == SIM_TIER_STAGED) /* written once and read once */
        use(path, SIM_SOCKET_MEMORY, on_node(data, data->from.socket),
            machine->socket_memory_gbs / 2);
    else if (data->from.gpu == SIM_HOST || data->to.gpu == SIM_HOST)
        use(path, SIM_SOCKET_MEMORY,
            on_node(data, (data->to.gpu == SIM_HOST ? data->to : data->from).socket),
            machine->socket_memory_gbs);
}

static void use_nvlink(route *path, const leg *data)
{
    int from = data->from.gpu, to = data->to.gpu, all = sim_world->machine.nvlinks;
    double one = own_rate(data) / all, both = both_ways(SIM_TIER_NVLINK, data->by) / all;
    path->flow->nvlink_ends[0] = from;
    path->flow->nvlink_ends[1] = to;
    if (sim_world->gpus[from].links[to] == 0) { /* they went down during the run */
        path->flow->poison = cudaErrorNvlinkUncorrectable;
    } else if (!sim_world->machine.nvswitch) {
        int links = sim_world->gpus[from].links[to], per_node = sim_world->machine.gpus;
        use(path, SIM_PAIR + from % per_node, to, one * links);
        use(path, SIM_PAIR_BOTH + P2P_MIN(from, to) % per_node, P2P_MAX(from, to), both * links);
    } else {
        int out = sim_world->gpus[from].switch_links, in = sim_world->gpus[to].switch_links;
        use(path, SIM_NVLINK_OUT, from, one * out);
        use(path, SIM_NVLINK_BOTH, from, both * out);
        use(path, SIM_NVLINK_IN, to, one * in);
        use(path, SIM_NVLINK_BOTH, to, both * in);
    }
}

static void use_links(route *path, const leg *data)
{
    const sim_rates *local = &sim_world->machine.rates[SIM_TIER_LOCAL];
    path->flow->rate = fmin(path->flow->rate, own_rate(data));
    if (data->tier == SIM_TIER_LOCAL) {
        use(path, SIM_GPU_MEMORY, data->executor, path->flow->rate);
        return;
    }
    if (data->from.gpu != SIM_HOST)
        use(path, SIM_GPU_MEMORY, data->from.gpu, local->read);
    if (data->to.gpu != SIM_HOST)
        use(path, SIM_GPU_MEMORY, data->to.gpu, local->write);
    if (data->tier == SIM_TIER_NVLINK)
        use_nvlink(path, data);
    else
        use_root_complex(path, data);
}

static uint64_t slot(double length_ns)
{
    return (uint64_t)(sim_world->now_ns / length_ns);
}

/* A fault between two GPUs lies on their usual path, which is the staged one only if they lack
 * peer access. */
static bool on_usual_path(const leg *data)
{
    int from = data->from.gpu, to = data->to.gpu;
    return data->tier != SIM_TIER_STAGED ||
           !sim_gpu_link(data->executor, data->executor == from ? to : from).access;
}

static double fault_factor(const sim_fault *fault, const leg *data, bool on_link)
{
    int from = data->from.gpu, to = data->to.gpu;
    bool peers = from != to && from != SIM_HOST && to != SIM_HOST && on_usual_path(data);
    switch (fault->kind) {
    case SIM_SLOW_LINK:
        return on_link ? fault->factor : 1;
    case SIM_FLAKY:
        on_link &=
            sim_chance(sim_hash((uint64_t)from, (uint64_t)to), slot(FLAKY_SLOT_NS)) < fault->share;
        return on_link ? fault->factor : 1;
    case SIM_SLOW_GPU:
        return peers && (fault->a == from || fault->a == to) ? fault->factor : 1;
    case SIM_SLOW_ALL:
    case SIM_CLOCKS:
        return peers ? fault->factor : 1;
    case SIM_THROTTLE:
        return fault->a == data->executor ? fault->factor : 1;
    case SIM_BUSY:
        return fault->a == data->executor ? BUSY_FACTOR : 1;
    case SIM_MIG:
        return fault->a == data->executor && data->tier == SIM_TIER_LOCAL ? MIG_FACTOR : 1;
    case SIM_IOMMU:
        return data->tier >= SIM_TIER_SAME_SWITCH ? IOMMU_FACTOR : 1;
    default:
        return 1;
    }
}

/* Returns the factor on the leg's rate, and marks the flow with the faults' other effects. */
static double apply_faults(sim_flow *flow, const leg *data, bool loading)
{
    int from = data->from.gpu, to = data->to.gpu;
    double factor = 1;
    for (size_t i = 0; i < sim_world->faults.count; i++) {
        const sim_fault *fault = &sim_world->faults.list[i];
        if (fault->onset_ns > sim_world->now_ns)
            continue;
        bool on_link = fault->a == from && fault->b == to && on_usual_path(data);
        if (!flow->is_latency || fault->kind == SIM_BUSY || fault->kind == SIM_CLOCKS)
            factor *= fault_factor(fault, data, on_link);
        flow->hangs |= fault->kind == SIM_HANG && on_link;
        if (fault->kind == SIM_FATAL && on_link)
            flow->poison = fault->number ? (cudaError_t)fault->number : cudaErrorIllegalAddress;
        if (fault->kind == SIM_MISSING && (fault->a == from || fault->a == to))
            flow->poison = cudaErrorIllegalAddress;
        flow->drops_stores |= fault->kind == SIM_DROP && on_link && !loading;
        flow->damages_loads |= fault->kind == SIM_CORRUPT && on_link && loading;
        flow->damages_stores |=
            fault->kind == SIM_CORRUPT && on_link && !loading && !fault->reads_only;
    }
    if (data->tier >= SIM_TIER_NVLINK && data->executor == from && !flow->is_latency &&
        sim_find_fault(SIM_WRITE_COLLAPSE, from, SIM_ANY))
        flow->collapsing_writer = from;
    return factor;
}

/* Host memory is now and then slower for 100 ms or more, mainly to read. */
static double swing(const leg *data)
{
    bool from_host = data->from.gpu == SIM_HOST || data->tier == SIM_TIER_STAGED;
    if (!sim_world->noisy || (!from_host && data->to.gpu != SIM_HOST) ||
        sim_chance((uint64_t)data->from.socket, slot(SWING_SLOT_NS)) >= SWING_SHARE)
        return 1;
    return 1 - sim_world->machine.swing * (from_host ? 1 : 0.4);
}

/* Noise only ever slows. */
static double jitter(uint64_t serial)
{
    if (!sim_world->noisy)
        return 1;
    double draw = sim_chance(UINT64_MAX, serial);
    if (draw < HICCUP_SHARE)
        return 1 - HICCUP_DEPTH * draw / HICCUP_SHARE;
    return 1 - 3 * sim_world->machine.jitter * draw * draw;
}

static end end_of(const sim_operand *operand, int executor)
{
    int gpu = operand->span.at ? operand->owner : executor;
    const sim_host_block *block = gpu == SIM_HOST ? sim_find_host_block(operand->span.at) : NULL;
    if (block && block->moved)
        gpu = block->gpu;
    else if (block)
        return (end){SIM_HOST, sim_socket_of_node(block->numa_node)};
    return (end){gpu, sim_world->gpus[gpu == SIM_HOST ? executor : gpu].socket};
}

static bool is_copy(const sim_work *work)
{
    return work->kind == SIM_COPY || work->kind == SIM_PEER_COPY;
}

/* An empty operand stands for the executor's own registers. */
static leg make_leg(const sim_work *work, const sim_operand *from, const sim_operand *to)
{
    leg data = {end_of(from, work->device), end_of(to, work->device), work->device,
                is_copy(work) ? COPY_ENGINE : KERNEL, SIM_TIER_LOCAL};
    if (work->staged)
        data.tier = SIM_TIER_STAGED;
    else if (work->to.pageable || work->from.pageable)
        data.tier = SIM_TIER_PAGEABLE;
    else if (data.from.gpu == SIM_HOST || data.to.gpu == SIM_HOST)
        data.tier = SIM_TIER_HOST;
    else if (data.from.gpu != data.to.gpu)
        data.tier = sim_peer_tier(data.from.gpu, data.to.gpu);
    return data;
}

static void add_leg(route *path, const leg *data, bool loading)
{
    if (data->tier == SIM_TIER_LOCAL && loading) {
        path->flow->rate = fmin(path->flow->rate, sim_world->machine.rates[SIM_TIER_LOCAL].read);
        use(path, SIM_GPU_MEMORY, data->executor, sim_world->machine.rates[SIM_TIER_LOCAL].read);
    } else {
        use_links(path, data);
    }
    double factor = apply_faults(path->flow, data, loading);
    path->factor = path->flow->is_latency ? factor : fmin(path->factor, factor * swing(data));
}

/* The switch copies or sums the data, so the flow is a write to, or a read from, whichever member
 * is slowest. */
static leg slowest_multicast_leg(route *path, const sim_work *work)
{
    bool loading = work->from.multicast;
    leg slowest = make_leg(work, &work->from, &work->to);
    double lowest = INFINITY;
    sim_operand copy;
    for (int gpu = 0; gpu < sim_world->gpu_count; gpu++) {
        if (gpu == work->device ||
            !sim_multicast_copy(loading ? &work->from : &work->to, gpu, &copy))
            continue;
        leg data = loading ? make_leg(work, &copy, &work->to) : make_leg(work, &work->from, &copy);
        double share =
            apply_faults(path->flow, &data, loading) * sim_world->gpus[work->device].links[gpu];
        slowest = share < lowest ? data : slowest;
        lowest = fmin(lowest, share);
    }
    return slowest;
}

/* One access, there and back. */
static double latency_ns(const leg *data, size_t working_set)
{
    bool far_host = data->tier == SIM_TIER_HOST && data->from.socket != data->to.socket;
    bool misses_l2 =
        data->tier != SIM_TIER_HOST && working_set > (size_t)sim_world->machine.l2_mib * P2P_MIB;
    return sim_world->machine.rates[data->tier].latency + (far_host ? CROSS_SOCKET_NS : 0) +
           (misses_l2 ? L2_MISS_NS : 0);
}

double sim_sm_rate(int sms, double trip_ns)
{
    return sms * fmin(SM_PEAK_GBS, SM_BYTES_IN_FLIGHT / trip_ns);
}

static void size_flow(const sim_work *work, const leg *data, sim_flow *flow)
{
    const sim_rates *rates = &sim_world->machine.rates[data->tier];
    size_t bytes = work->to.span.at ? sim_row_bytes(work->to.span) : work->from.span.bytes;
    flow->amount = flow->is_latency ? work->count : (double)bytes;
    flow->trip_ns = data->by == KERNEL ? rates->latency : rates->copy_latency;
    flow->startup_ns =
        data->by == KERNEL ? KERNEL_STARTUP_NS + rates->latency : rates->copy_latency;
    if (work->kind == SIM_ATOMIC_ADD) /* as the write that would take as long */
        flow->amount *= work->count / 8.0 * rates->write / rates->atomics;
    if (work->kind == SIM_LOAD_STORE)
        flow->amount *= P2P_MAX(work->count, 1);
    if (work->kind == SIM_PINGPONG)
        flow->rate = 1 / (latency_ns(data, 0) / 2 + FLAG_NS);
    else if (flow->is_latency)
        flow->rate = 1 / latency_ns(data, work->from.span.bytes);
    else if (work->in_flight > 0)
        flow->rate = fmin(flow->rate, (double)work->in_flight / rates->latency);
    else if (work->sms > 0)
        flow->rate = fmin(flow->rate, sim_sm_rate(P2P_MIN(work->sms, sim_sm_count(work->device)),
                                                  rates->latency));
}

static void route_directly(route *path, const sim_work *work)
{
    /* A kernel's stores and loads each go between its own registers and memory. */
    static const sim_operand registers;
    bool two_ways = !is_copy(work) && work->to.span.at && work->from.span.at;
    leg data = work->to.multicast || work->from.multicast
                   ? slowest_multicast_leg(path, work)
                   : make_leg(work, two_ways ? &registers : &work->from, &work->to);
    add_leg(path, &data, !work->to.span.at);
    if (two_ways && !path->flow->is_latency) {
        leg back = make_leg(work, &work->from, &registers);
        add_leg(path, &back, true);
    }
    size_flow(work, &data, path->flow);
}

void sim_plan_flow(const sim_work *work, uint64_t serial, sim_flow *flow)
{
    sim_cut_due_links();
    route path = {.flow = flow, .factor = INFINITY};
    *flow = (sim_flow){.rate = INFINITY,
                       .collapsing_writer = SIM_ANY,
                       .nvlink_ends = {SIM_ANY, SIM_ANY},
                       .ports = {SIM_ANY, SIM_ANY},
                       .is_latency = sim_is_latency(work)};

    if (work->kind == SIM_COLLECTIVE || work->kind == SIM_SEND_RECEIVE) {
        flow->startup_ns = KERNEL_STARTUP_NS; /* it is routed once the other ranks have begun */
        return;
    }
    if (work->by_network)
        sim_route_by_network(&path, work->from.owner, work->to.owner);
    else
        route_directly(&path, work);
    for (int i = 0; i < flow->use_count; i++)
        flow->uses[i].load =
            flow->is_latency ? 0 : (int)(flow->rate / path.capacities[i] * SIM_FULL_LOAD);
    double noise = jitter(serial);
    flow->rate *= path.factor * noise;
    flow->startup_ns /= noise;
}
