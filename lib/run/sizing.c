#include "run/sizing.h"

#include <math.h>

/* A millisecond of transfer gives the rate to well within its noise. */
#define SAMPLE_NS (1 * P2P_MS)
#define LATENCY_SAMPLE_NS (600 * P2P_US)
/* Long enough that the links are busy for most of a soak. */
#define SOAK_SAMPLE_NS (20 * P2P_MS)
/* Covers the few microseconds between one GPU's gate and another's. */
#define LEAD_NS (20 * P2P_US)
#define START_BYTES (4 * P2P_KIB)
/* An operation of the default size takes a millisecond or two. On a link that needs this long for
 * one, whole operations would make the run last many minutes, and a piece gives the same rate. */
#define VERY_SLOW_NS (40 * P2P_MS)
#define VERY_SLOW_COLLECTIVE_GBS 0.5
#define PIECE_BYTES (8 * P2P_MIB) /* a quarter of it, where even that takes a second */

enum {
    /* A full queue blocks the host, which could then not open the gate. About 1,020 operations
     * fit on an H100; nvloom trusts 128, and so do we, events included. */
    MAX_QUEUED = 112,
    MAX_LEAD = 8,
    MAX_TIMED_OVERLAPPING = 32,
    MAX_TIMED_ALONE = 100,
    FEWEST_TRACED = 2,
    MAX_TRACED = 1024,
    MAX_ATOMIC_ADDS = 1 << 16,
    /* Of operations that are far too short to time singly, before their time is known. */
    FIRST_COUNT = 8,
};

size_t p2p_sample_bytes(const p2p_runner *runner, const p2p_work *work)
{
    const p2p_flow *flow = work->flow;
    const p2p_job_state *state = p2p_state_of(runner, work->job);
    double op_ns = runner->op_ns[flow - runner->plan.flows];
    int64_t bytes = flow->bytes;
    if (flow->op->one_launch || state->lockstep)
        return (size_t)bytes;
    bool very_slow = flow->op->collective && op_ns > (double)bytes / VERY_SLOW_COLLECTIVE_GBS;
    if (state->mode == P2P_PILOT || very_slow || (flow->divisible && op_ns > VERY_SLOW_NS))
        bytes =
            P2P_MIN(bytes, op_ns * PIECE_BYTES / (double)flow->bytes > P2P_SECOND ? PIECE_BYTES / 4
                                                                                  : PIECE_BYTES);
    /* The queue of the fastest flow must outlast an operation of the slowest. */
    double share = MAX_TIMED_OVERLAPPING * state->fastest_ns / op_ns;
    if (work->job->overlap && share > 0 && share < 1)
        bytes =
            P2P_MIN(bytes, (int64_t)ceil(share * (double)flow->bytes / START_BYTES) * START_BYTES);
    return (size_t)bytes;
}

void p2p_note_fastest(p2p_runner *runner, const p2p_job *job)
{
    double fastest_ns = INFINITY;
    for (int i = job->first_flow; i < job->first_flow + job->flow_count; i++)
        if (!runner->plan.flows[i].op->traced)
            fastest_ns = fmin(fastest_ns, runner->op_ns[i]);
    p2p_state_of(runner, job)->fastest_ns = fastest_ns;
}

static bool share_a_link(const p2p_flow *a, const p2p_flow *b)
{
    return a->path == b->path && ((a->executor == b->executor && a->peer == b->peer) ||
                                  (a->executor == b->peer && a->peer == b->executor));
}

void p2p_note_op_time(p2p_runner *runner, const p2p_flow *flow, double op_ns)
{
    const p2p_plan *plan = &runner->plan;
    bool was_fast = runner->op_ns[flow - plan->flows] < VERY_SLOW_NS;
    runner->op_ns[flow - plan->flows] = op_ns;
    /* The other tests of a very slow link need not each spend seconds to find that out. One stall
     * can look like that too, so it takes more to overrule what they have measured. */
    bool overrules = was_fast && op_ns > 10 * VERY_SLOW_NS;
    for (size_t i = 0; flow->divisible && op_ns > VERY_SLOW_NS && i < plan->flow_count; i++)
        if ((runner->op_ns[i] == 0 || (overrules && runner->op_ns[i] < VERY_SLOW_NS)) &&
            plan->flows[i].divisible && share_a_link(flow, &plan->flows[i]))
            runner->op_ns[i] = op_ns * (double)plan->flows[i].bytes / (double)flow->bytes;
}

/* Of an operation on as many bytes as this sample takes. */
static double op_ns_of(const p2p_runner *runner, const p2p_work *work)
{
    return runner->op_ns[work->flow - runner->plan.flows] * (double)work->dst.bytes /
           (double)work->flow->bytes;
}

static unsigned clamp(double count, unsigned least, unsigned most)
{
    return (unsigned)fmin(fmax(count, least), most);
}

static unsigned timed_count(const p2p_runner *runner, const p2p_work *work, double target_ns)
{
    const p2p_op *op = work->flow->op;
    bool latency = work->flow->op->unit == P2P_UNIT_NS;
    double op_ns = op_ns_of(runner, work);
    if (op_ns == 0)
        return latency || op->one_launch ? FIRST_COUNT : 1;
    double count = round((latency ? LATENCY_SAMPLE_NS : target_ns) / op_ns);
    if (op->traced)
        return clamp(count, FEWEST_TRACED, MAX_TRACED);
    if (op->one_launch)
        return clamp(count, 1, MAX_ATOMIC_ADDS);
    return clamp(count, 1, work->job->overlap ? MAX_TIMED_OVERLAPPING : MAX_TIMED_ALONE);
}

/* A lead wakes the link from its power saving, for which a piece will do. Local memory gets a
 * whole operation, which leaves L2 as the timed ones will find it. */
static p2p_amount lead_alone(const p2p_work *work)
{
    size_t bytes = work->dst.bytes;
    if (work->flow->op->one_launch)
        return (p2p_amount){0};
    bool whole = work->flow->path == P2P_PATH_LOCAL || bytes <= P2P_MIB;
    return (p2p_amount){whole ? bytes : bytes / 32 / START_BYTES * START_BYTES, 1};
}

/* Flows that share an engine take turns by whole operations, so only whole leads and tails keep
 * their shares true. The exception is a flow so slow that the others could not outlast it. */
static p2p_amount lead_overlapping(const p2p_work *work, double op_ns, double fastest_ns)
{
    size_t bytes = work->dst.bytes;
    if (op_ns > 8 * fastest_ns && bytes > P2P_MIB)
        return (p2p_amount){bytes / 8 / START_BYTES * START_BYTES, 1};
    return (p2p_amount){bytes, op_ns > 0 ? clamp(ceil(LEAD_NS / op_ns), 1, MAX_LEAD) : 1};
}

static double time_to_stop(const p2p_runner *runner, const p2p_work *work)
{
    const p2p_amount *lead = &work->amounts[P2P_LEAD];
    double leads = lead->count * (double)lead->bytes / (double)work->dst.bytes;
    return (leads + work->amounts[P2P_TIMED].count) * op_ns_of(runner, work);
}

/* Makes every flow's timed phase about as long as the others', and its tail outlast them all. */
static void size_overlapping(const p2p_runner *runner, p2p_work *work, double target_ns)
{
    p2p_work *end = work + work->job->flow_count;
    double fastest_ns = INFINITY, slowest_ns = 0, last_stop_ns = 0;
    for (p2p_work *w = work; w < end; w++)
        if (!w->flow->op->traced) {
            fastest_ns = fmin(fastest_ns, op_ns_of(runner, w));
            slowest_ns = fmax(slowest_ns, op_ns_of(runner, w));
        }
    /* Short operations fill a queue before they fill the time, and then all must stop that soon. */
    target_ns = fmax(slowest_ns, fmin(target_ns, MAX_TIMED_OVERLAPPING * fastest_ns));
    for (p2p_work *w = work; w < end; w++) {
        size_t bytes = w->dst.bytes;
        w->amounts[P2P_TIMED] = (p2p_amount){bytes, timed_count(runner, w, target_ns)};
        if (!w->flow->op->traced) {
            w->amounts[P2P_START] = (p2p_amount){P2P_MIN(bytes, (size_t)START_BYTES), 1};
            w->amounts[P2P_LEAD] = lead_overlapping(w, op_ns_of(runner, w), fastest_ns);
        }
        last_stop_ns = fmax(last_stop_ns, time_to_stop(runner, w));
    }
    double horizon_ns = last_stop_ns * p2p_state_of(runner, work->job)->margin;
    for (p2p_work *w = work; w < end && fastest_ns > 0; w++) {
        unsigned room = MAX_QUEUED - w->amounts[P2P_LEAD].count - w->amounts[P2P_TIMED].count;
        double needed = ceil((horizon_ns - time_to_stop(runner, w)) / op_ns_of(runner, w));
        if (!w->flow->op->traced)
            w->amounts[P2P_TAIL] = (p2p_amount){w->dst.bytes, clamp(needed, 1, room)};
    }
}

/* Flows in lockstep get equal work, since their common window cannot tell their rates
 * apart. */
static void equalize_flows(const p2p_runner *runner, const p2p_work *work)
{
    double *op_ns = &runner->op_ns[work->job->first_flow];
    double slowest_ns = 0;
    for (int i = 0; i < work->job->flow_count; i++)
        slowest_ns = fmax(slowest_ns, op_ns[i]);
    for (int i = 0; i < work->job->flow_count; i++)
        op_ns[i] = slowest_ns;
}

/* All ranks queue the same: one operation to wake the links, if theirs are too small for that, and
 * leads that bring the ranks into step. A long operation needs neither. */
static void size_ranks(const p2p_runner *runner, p2p_work *work, double target_ns)
{
    /* NCCL's time for one operation wanders, and the best of short samples would flatter it. */
    if (work->flow->op->nccl && work->flow->op->collective)
        target_ns = fmax(target_ns, 4 * SAMPLE_NS);
    double op_ns = op_ns_of(runner, work);
    unsigned leads = op_ns > 2 * SAMPLE_NS ? 0
                     : op_ns > 0           ? clamp(0.25 * SAMPLE_NS / op_ns, 1, MAX_LEAD)
                                           : 1;
    unsigned timed = P2P_MIN(timed_count(runner, work, target_ns), (unsigned)MAX_TIMED_OVERLAPPING);
    for (p2p_work *rank = work; rank < work + work->job->flow_count; rank++) {
        rank->amounts[P2P_START] =
            (p2p_amount){(size_t)work->flow->wake_bytes, work->flow->wake_bytes > 0};
        rank->amounts[P2P_LEAD] = (p2p_amount){work->dst.bytes, leads};
        rank->amounts[P2P_TIMED] = (p2p_amount){work->dst.bytes, timed};
    }
}

void p2p_size_job(const p2p_runner *runner, p2p_work *work)
{
    /* In a long sample, a slow spell falls in the timed part and not in the work around it. */
    bool is_long = work->job->soak || p2p_state_of(runner, work->job)->delayed;
    double target_ns = is_long ? SOAK_SAMPLE_NS : SAMPLE_NS;
    if (p2p_op_has_ranks(work->flow->op)) {
        size_ranks(runner, work, target_ns);
        return;
    }
    if (work->job->overlap) {
        if (p2p_state_of(runner, work->job)->lockstep)
            equalize_flows(runner, work);
        size_overlapping(runner, work, target_ns);
        return;
    }
    work->amounts[P2P_LEAD] = lead_alone(work);
    work->amounts[P2P_TIMED] = (p2p_amount){work->dst.bytes, timed_count(runner, work, target_ns)};
    if (work->partner)
        work->partner->amounts[P2P_TIMED] = work->amounts[P2P_TIMED];
}

int64_t p2p_estimate_sample_ns(const p2p_runner *runner, const p2p_job *job)
{
    const double operations = job->overlap ? 4 : 2; /* with leads and tails */
    const double cpu_ns_per_byte = 0.3;             /* to poison and verify host memory */
    double longest_ns = SAMPLE_NS, cpu_ns = 0;
    for (int i = job->first_flow; i < job->first_flow + job->flow_count; i++) {
        p2p_work work = {.flow = &runner->plan.flows[i], .job = job};
        work.dst.bytes = p2p_sample_bytes(runner, &work);
        longest_ns = fmax(longest_ns, operations * op_ns_of(runner, &work));
        int dst = work.flow->dst.buffer;
        if (dst != P2P_NONE && p2p_buffer_is_host(&runner->plan.buffers[dst]))
            cpu_ns += cpu_ns_per_byte * (double)work.dst.bytes;
    }
    return (int64_t)(longest_ns + cpu_ns);
}

bool p2p_job_overlapped(const p2p_work *work)
{
    const p2p_work *end = work + work->job->flow_count;
    for (const p2p_work *timed = work; timed < end; timed++) {
        int64_t start = timed->result->after_ns[P2P_LEAD],
                stop = timed->result->after_ns[P2P_TIMED];
        /* Two GPUs' clocks are aligned only by their gates. */
        int64_t slack = 5 * P2P_US + (stop - start) / 50;
        for (const p2p_work *other = work; other < end && p2p_flow_has_figure(timed->flow); other++)
            if (other->result->after_ns[P2P_START] > start + slack ||
                other->result->after_ns[P2P_TAIL] < stop - slack)
                return false;
    }
    return true;
}
