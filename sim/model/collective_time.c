/* How long a collective takes. Its algorithm becomes transfers between pairs of members, which are
 * routed like any others, so links, faults and noise act on it as on them. They all run at once,
 * and the busiest resource sets the time. */
#include "sim/model/collective.h"

#include <math.h>
#include <string.h>

#define BARRIER_NS 1000.0 /* beyond the trip itself, for its fence */
/* With these, eight H200 reach their published 473 GB/s with multicast and 366 without. */
#define SWITCH_EFFICIENCY 0.87
#define NCCL_RING_BOOST 1.04
/* Published: 15-18 us for a small all-reduce on eight H100, and 220 GB/s at 16 MiB. */
#define NCCL_BASE_NS (5 * SIM_US)
#define NCCL_RAMP_NS (50 * SIM_US) /* its protocols for larger sizes add up to this much */
#define REUSE_NS (2 * SIM_MS)      /* a large group's routes are not worked out more often */

typedef enum direction {
    STORES,
    LOADS
} direction;

typedef struct schedule {
    const sim_work *const *members;
    int count;
    uint64_t serial;
    sim_collective_cost *cost;
    double transfer_ns, trip_ns;
    double resource_ns[SIM_SHARED_KINDS * SIM_MAX_GPUS];
    double sm_ns[SIM_MAX_GPUS][2]; /* by member and direction */
} schedule;

static void plan_pair(const schedule *plan, int from, int to, direction how, sim_flow *flow)
{
    const sim_work *source = plan->members[from], *destination = plan->members[to];
    sim_work pair = sim_transfer_between(source->device, destination->device, how == LOADS,
                                         source->collective.algorithm == SIM_NCCL);
    sim_plan_flow(&pair, plan->serial, flow);
}

static void add_transfer(schedule *plan, int from, int to, direction how, double bytes)
{
    sim_flow flow;
    plan_pair(plan, from, to, how, &flow);
    int executor = how == LOADS ? to : from, sms = plan->members[executor]->sms;
    double alone_ns = bytes / flow.rate, *sm_ns = &plan->sm_ns[executor][how];
    if (flow.collapsing_writer >= 0 && plan->count > 2)
        *sm_ns += bytes / SIM_COLLAPSED_GBS;
    else if (sms > 0)
        *sm_ns += bytes / sim_sm_rate(sms, flow.trip_ns);
    plan->transfer_ns = fmax(plan->transfer_ns, fmax(alone_ns, *sm_ns));
    for (int i = 0; i < flow.use_count; i++) {
        double *busy_ns = &plan->resource_ns[flow.uses[i].resource];
        *busy_ns += alone_ns * flow.uses[i].load / SIM_FULL_LOAD;
        plan->transfer_ns = fmax(plan->transfer_ns, *busy_ns);
    }
    plan->trip_ns = fmax(plan->trip_ns, flow.trip_ns);
    plan->cost->stalls |= flow.hangs || flow.drops_stores || flow.poison;
    plan->cost->damaged[to] |= flow.damages_stores || flow.damages_loads;
    for (int end = 0; end < 2 && flow.ports[0] != SIM_ANY; end++)
        plan->cost->port_bytes[end][flow.ports[end]] += bytes;
    if (flow.poison)
        plan->cost->poison[executor] = flow.poison;
}

static void add_all_pairs(schedule *plan, direction how, double bytes)
{
    for (int from = 0; from < plan->count; from++)
        for (int to = 0; to < plan->count; to++)
            if (from != to)
                add_transfer(plan, from, to, how, bytes);
}

/* Each member sends to the nearest one that is not yet in the ring. */
static void add_ring(schedule *plan, double bytes)
{
    bool taken[SIM_MAX_GPUS] = {true};
    for (int from = 0, step = 1; step <= plan->count; step++) {
        int next = 0;
        double best = -INFINITY;
        for (int to = 0; to < plan->count; to++) {
            double nearness =
                taken[to] ? -INFINITY
                          : sim_nearness(plan->members[from]->device, plan->members[to]->device);
            next = nearness > best ? to : next;
            best = fmax(best, nearness);
        }
        add_transfer(plan, from, next, STORES, bytes);
        taken[from = next] = true;
    }
}

/* Each GPU sends its whole input to the switch and one slice of sums, and gets as much back. */
static void add_in_switch(schedule *plan, double bytes)
{
    double each = bytes / (plan->count - 1) / SWITCH_EFFICIENCY;
    add_all_pairs(plan, LOADS, each);
    add_all_pairs(plan, STORES, each / plan->count);
}

static bool nvlink_joins_all(const schedule *plan)
{
    for (int a = 0; a < plan->count; a++)
        for (int b = 0; b < a; b++)
            if (!sim_nccl_uses_nvlink(plan->members[a]->device, plan->members[b]->device))
                return false;
    return true;
}

static int node_of(const schedule *plan, int member)
{
    return sim_world->gpus[plan->members[member]->device].node;
}

/* The end of the run of members that are on the node of `first`. */
static int end_of_node(const schedule *plan, int first)
{
    int end = first;
    while (end < plan->count && node_of(plan, end) == node_of(plan, first))
        end++;
    return end;
}

/* The GPUs of a node split the data, and each passes its share around the nodes. */
static void add_across_nodes(schedule *plan, double bytes)
{
    int nodes = 0;
    for (int first = 0; first < plan->count; first = end_of_node(plan, first))
        nodes++;
    for (int first = 0, end; first < plan->count; first = end) {
        end = end_of_node(plan, first);
        int next = end % plan->count, next_gpus = end_of_node(plan, next) - next;
        double share = bytes / (end - first);
        for (int from = first; from < end; from++) {
            add_transfer(plan, from, next + (from - first) % next_gpus, STORES,
                         share * (nodes - 1) / nodes);
            for (int to = first; to < end; to++)
                if (to != from)
                    add_transfer(plan, from, to, STORES, share);
        }
    }
}

/* Returns the time beyond that of the transfers. */
static double add_nccl(schedule *plan, double bytes)
{
    sim_exchange exchange = plan->members[0]->collective.exchange;
    int count = plan->count, phases = exchange == SIM_SUM ? 2 : 1;
    bool meshed = nvlink_joins_all(plan);
    if (exchange == SIM_SUM && meshed && count > 4 && sim_nccl_uses_multicast())
        add_in_switch(plan, bytes);
    else if (exchange == SIM_ALL_TO_ALL || meshed)
        add_all_pairs(plan, STORES, phases * bytes / count / (meshed ? NCCL_RING_BOOST : 1));
    else if (end_of_node(plan, 0) < count)
        add_across_nodes(plan, phases * bytes);
    else
        add_ring(plan, phases * bytes * (count - 1) / count);
    double steps = exchange == SIM_ALL_TO_ALL ? 2 : phases * fmin(count - 1, 4 + log2(count));
    return NCCL_BASE_NS + steps * plan->trip_ns + fmin(NCCL_RAMP_NS, plan->transfer_ns);
}

static double add_algorithm(schedule *plan)
{
    const sim_work *first = plan->members[0];
    double bytes = (double)P2P_MAX(first->from.span.bytes, first->to.span.bytes);
    switch (first->collective.algorithm) {
    case P2P_ALL_REDUCE_ONE_SHOT: /* flags double the data */
        add_all_pairs(plan, STORES, 2 * bytes);
        return plan->trip_ns;
    case P2P_ALL_REDUCE_TWO_SHOT:
        add_all_pairs(plan, STORES, 4 * bytes / plan->count);
        return 2 * plan->trip_ns;
    case P2P_ALL_REDUCE_DIRECT:
        add_all_pairs(plan, LOADS, bytes / plan->count);
        add_all_pairs(plan, STORES, bytes / plan->count);
        return 3 * plan->trip_ns + 2 * BARRIER_NS;
    case P2P_ALL_REDUCE_MULTICAST:
        add_in_switch(plan, bytes);
        return 3 * plan->trip_ns + 2 * BARRIER_NS;
    default:
        return add_nccl(plan, bytes);
    }
}

const sim_collective_cost *sim_cost_of_collective(const sim_work *const *members, int count)
{
    static schedule plan;
    const sim_collective *first = &members[0]->collective;
    sim_collective_cost *cost = &sim_world->last_collective;
    uint64_t serial =
        sim_hash(sim_hash(first->group, first->shape), (uint64_t)(sim_world->now_ns / REUSE_NS));
    if (cost->serial == serial)
        return cost;
    *cost = (sim_collective_cost){.serial = serial};
    plan = (schedule){.members = members, .count = count, .serial = serial, .cost = cost};
    cost->duration_ns = add_algorithm(&plan);
    cost->duration_ns += plan.transfer_ns;
    return cost;
}
