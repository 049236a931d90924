/* A peer writes all of a GPU's free memory with a pattern that depends on the address. Only then do
 * the peer and the owner each read it back, so that two addresses which lead to one cell show too.
 * If words are wrong, the owner repeats both passes alone, which tells its memory from the link.
 *
 * Each pass is a series of samples of the timing loop, over one window of the memory each. */
#include "run/all_memory.h"

#include "run/load_plan.h"
#include "run/peers.h"
#include "run/rows.h"
#include "run/sample.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

/* A window doubles while it takes less than WINDOW_NS, so a slow link cannot overrun the budget. */
#define FIRST_WINDOW (16 * P2P_MIB)
#define LARGEST_WINDOW P2P_GIB
#define WINDOW_NS (10 * P2P_MS)
/* To free the other buffers, allocate these and free them again. */
#define SET_UP_NS (300 * P2P_MS)
/* For one round without a budget: 96 GB each way at 0.65 GB/s. */
#define LONGEST_ROUND_NS (300 * P2P_SECOND)
/* Left to the driver for page tables, and to the runner. Each retry leaves four times as much. */
#define SMALLEST_RESERVE (64 * P2P_MIB)
#define FIRST_RESERVE_PER_MILLE 5
#define LAST_RESERVE_PER_MILLE 80

/* The wrong words that one GPU saw; offsets count from the start of the allocation. */
typedef struct wrong_words {
    uint64_t words, first, last, bits;
} wrong_words;

/* Both passes over one GPU's memory. */
typedef struct scan {
    int job;
    p2p_flow *flow;
    int buffer, owner;
    int64_t size, covered; /* what the current pass is to cover, and has */
    double link_bytes, link_ns;
    wrong_words by_executor, by_owner;
    p2p_remark garbled; /* names the GPU whose counts cannot be right */
} scan;

/* A cautious guess at the rate of one pass, in GB/s. */
static double rate_of(const p2p_machine *machine, const p2p_row *row, int owner)
{
    const double efficiency = 0.7, pcie_gbs = 16;
    const p2p_gpu *gpu = &machine->gpus[owner];
    double nominal = NAN;
    if (row->path == P2P_PATH_LOCAL)
        nominal = gpu->memory_gbs;
    else if (p2p_path_is_nvlink(row->path))
        nominal = gpu->nvlink_gbs *
                  p2p_machine_link(machine, p2p_endpoint_slot(machine, row->src), owner)->nvlinks;
    return fmax(efficiency * nominal, pcie_gbs);
}

/* NVLink pairs take two rounds; pairs on PCIe may all take turns. */
int64_t p2p_all_memory_ns(const p2p_run *run)
{
    double at_once_ns = 0, in_turn_ns = 0;
    for (const p2p_row *row = run->rows; row < run->rows + run->row_count; row++) {
        if (!p2p_awaits_all_memory(row))
            continue;
        int owner = p2p_endpoint_slot(&run->machine, row->dst);
        double both_passes_ns = 2 * (double)run->machine.gpus[owner].info.total_bytes /
                                rate_of(&run->machine, row, owner);
        if (row->path == P2P_PATH_LOCAL || p2p_path_is_nvlink(row->path))
            at_once_ns = fmax(at_once_ns, 2 * both_passes_ns);
        else
            in_turn_ns += both_passes_ns;
    }
    return at_once_ns + in_turn_ns > 0 ? SET_UP_NS + (int64_t)(at_once_ns + in_turn_ns) : 0;
}

static p2p_status read_free_bytes(p2p_runner *runner, int64_t *free_bytes)
{
    const p2p_machine *machine = &runner->run->machine;
    p2p_status status = P2P_OK;
    for (size_t slot = 0; slot < machine->gpu_count && status == P2P_OK; slot++) {
        p2p_device_info info = {.free_bytes = 0};
        if (p2p_group_uses(runner->group, &machine->gpus[slot]))
            status = p2p_device_get_info(machine->gpus[slot].ordinal, &info);
        free_bytes[slot] = P2P_MAX(info.free_bytes, 0);
    }
    P2P_TRY(p2p_agree(runner, status));
    return p2p_group_merge(runner->group, free_bytes, machine->gpu_count * sizeof *free_bytes);
}

static bool is_far_too_slow(const p2p_row *row, const p2p_row *test)
{
    bool same_pair =
        (p2p_endpoint_equal(row->src, test->src) && p2p_endpoint_equal(row->dst, test->dst)) ||
        (p2p_endpoint_equal(row->src, test->dst) && p2p_endpoint_equal(row->dst, test->src));
    return same_pair && row->suspect && p2p_test_tells_direction(row->test) &&
           row->path == test->path && row->value < row->expected / 2;
}

/* A link that has failed the node already could take many minutes, and would show nothing new. The
 * owner then writes its memory itself. Only the process that judges knows which those are. */
static p2p_status avoid_failed_links(p2p_runner *runner)
{
    p2p_run *run = runner->run;
    const p2p_row *end = run->rows + run->row_count;
    bool failed[P2P_MAX_GPUS] = {0};
    for (const p2p_row *test = run->rows; test < end && run->verdict == P2P_VERDICT_FAIL; test++)
        for (const p2p_row *row = run->rows; row < end && p2p_awaits_all_memory(test); row++)
            if (is_far_too_slow(row, test))
                failed[p2p_endpoint_slot(&run->machine, test->dst)] = true;
    P2P_TRY(p2p_group_merge(runner->group, failed, run->machine.gpu_count * sizeof *failed));
    for (p2p_row *test = run->rows; test < end; test++)
        if (p2p_awaits_all_memory(test) && failed[p2p_endpoint_slot(&run->machine, test->dst)]) {
            test->src = test->executor = test->dst;
            test->path = P2P_PATH_LOCAL;
        }
    return P2P_OK;
}

/* Frees the other tests' buffers, and takes nearly all that is then free. */
static p2p_status take_memory(p2p_runner *runner, int64_t *free_bytes)
{
    for (int share = FIRST_RESERVE_PER_MILLE;; share *= 4) {
        int64_t bytes[P2P_MAX_GPUS];
        p2p_unload_plan(runner);
        P2P_TRY(p2p_agree(runner, P2P_OK)); /* shared memory is free once all have let go of it */
        P2P_TRY(read_free_bytes(runner, free_bytes));
        for (size_t slot = 0; slot < runner->run->machine.gpu_count; slot++) {
            int64_t reserve = P2P_MAX(SMALLEST_RESERVE, free_bytes[slot] * share / 1000);
            bytes[slot] = P2P_MAX((free_bytes[slot] - reserve) / P2P_MIB, 1) * P2P_MIB;
        }
        p2p_status status = p2p_load_plan(
            runner, p2p_plan_all_memory(runner->settings, runner->run, bytes, &runner->plan));
        if (status != P2P_ERR_MEMORY || share == LAST_RESERVE_PER_MILLE)
            return status;
    }
}

static void aim(scan *s, bool reading, int64_t window)
{
    p2p_flow *flow = s->flow;
    const p2p_region here = {s->buffer, s->covered}, none = {P2P_NONE, 0};
    flow->bytes = flow->moved_bytes = P2P_MIN(window, s->size - s->covered);
    flow->src = reading ? here : none;
    /* A destination is what the owner compares afterwards. */
    flow->dst = !reading || flow->executor != s->owner ? here : none;
    flow->compared_later = !reading;
}

/* Returns false if the counts were lost or garbled on their way over the GPU's host link. */
static bool add_wrong_words(wrong_words *seen, const p2p_verify_counts *counts, uint64_t bytes,
                            int64_t offset)
{
    if (counts->checked != bytes || counts->wrong > bytes ||
        (counts->wrong && ~counts->first_wrong >= bytes))
        return false;
    if (counts->wrong == 0)
        return true;
    if (seen->words == 0)
        seen->first = (uint64_t)offset + ~counts->first_wrong;
    seen->last = (uint64_t)offset + counts->last_wrong;
    seen->words += counts->wrong;
    seen->bits |= counts->wrong_bits;
    return true;
}

static void add_window(scan *s, const p2p_flow_result *result)
{
    if (!add_wrong_words(&s->by_executor, &result->executor_counts, result->executor_bytes,
                         s->covered))
        s->garbled = s->flow->executor == s->owner ? P2P_REMARK_IN_DST : P2P_REMARK_IN_SRC;
    if (!add_wrong_words(&s->by_owner, &result->owner_counts, result->owner_bytes, s->covered))
        s->garbled = P2P_REMARK_IN_DST;
    s->covered += s->flow->bytes;
    s->link_bytes += (double)s->flow->bytes;
    s->link_ns += (double)(result->after_ns[P2P_TIMED] - result->after_ns[P2P_LEAD]);
}

/* One pass of each scan, all at once. Each one's size then is what it had time to cover. */
static p2p_status run_pass(p2p_runner *runner, scan *scans, int count, bool reading, int64_t end_ns)
{
    for (int i = 0; i < count; i++)
        scans[i].covered = 0;
    for (int64_t window = FIRST_WINDOW, last_ns = 0; runner->now_ns + 2 * last_ns < end_ns;) {
        int jobs[P2P_MAX_GPUS], active[P2P_MAX_GPUS], live = 0;
        for (int i = 0; i < count; i++)
            if (scans[i].covered < scans[i].size) {
                aim(&scans[i], reading, window);
                active[live] = i;
                jobs[live++] = scans[i].job;
            }
        if (live == 0)
            break;
        int64_t began_ns = runner->now_ns;
        P2P_TRY(p2p_take_sample(runner, jobs, live));
        for (int i = 0; i < live; i++)
            add_window(&scans[active[i]], runner->work[i].result);
        runner->work_count = 0;
        last_ns = runner->now_ns - began_ns;
        if (last_ns < WINDOW_NS)
            window = P2P_MIN(2 * window, LARGEST_WINDOW);
        double done = (double)scans[active[0]].covered / (double)scans[active[0]].size;
        P2P_TRY(p2p_agree(runner,
                          p2p_notify_progress(runner, "testing all memory", (reading + done) / 2)));
    }
    for (int i = 0; i < count; i++) {
        runner->out_of_time |= scans[i].covered < scans[i].size;
        scans[i].size = scans[i].covered;
    }
    return P2P_OK;
}

static p2p_status run_scans(p2p_runner *runner, scan *scans, int count, int64_t allowed_ns)
{
    int64_t began_ns = runner->now_ns;
    P2P_TRY(run_pass(runner, scans, count, false, began_ns + allowed_ns / 2));
    return run_pass(runner, scans, count, true, began_ns + allowed_ns);
}

static void end_as_corrupt(p2p_runner *runner, const scan *s, const wrong_words *seen,
                           const char *diagnosis, p2p_remark remark)
{
    p2p_row *row = &runner->run->rows[s->flow->row];
    char reason[sizeof row->reason];
    P2P_TEXT(reason, "%s: %" PRIu64 " word%s wrong at offset 0x%" PRIx64, diagnosis, seen->words,
             seen->words == 1 ? " was" : "s were", seen->first);
    if (seen->words > 1)
        P2P_TEXT_ADD(reason, " ", "to 0x%" PRIx64, seen->last);
    P2P_TEXT_ADD(reason, ", ", "%.1f%% into its free memory, in bits 0x%" PRIx64,
                 100 * (double)seen->first / (double)runner->plan.buffers[s->buffer].bytes,
                 seen->bits);
    p2p_end_row(row, (p2p_row_end){P2P_ROW_CORRUPT, reason, .remark = remark});
}

/* Says whether the memory or the link made the words of a scan wrong. */
static p2p_status diagnose(p2p_runner *runner, const scan *s)
{
    const p2p_machine *machine = &runner->run->machine;
    p2p_label writer = p2p_gpu_label(machine, s->flow->executor),
              owner = p2p_gpu_label(machine, s->owner);
    scan alone = *s;
    if (s->flow->executor != s->owner) {
        s->flow->executor = s->owner;
        s->flow->peer = P2P_NONE;
        s->flow->path = P2P_PATH_LOCAL;
        alone.by_executor = (wrong_words){0};
        P2P_TRY(run_scans(runner, &alone, 1, LONGEST_ROUND_NS));
    }
    p2p_phrase diagnosis;
    if (alone.by_executor.words) {
        P2P_TEXT(diagnosis.text, "the memory of %s is at fault", owner.text);
        end_as_corrupt(runner, s, &alone.by_executor, diagnosis.text, P2P_REMARK_BAD_MEMORY);
        return P2P_OK;
    }
    bool stores = s->by_owner.words > 0;
    P2P_TEXT(diagnosis.text, "the link is at fault, as %s %s %s", writer.text,
             stores ? "stores to" : "loads from", owner.text);
    end_as_corrupt(runner, s, stores ? &s->by_owner : &s->by_executor, diagnosis.text,
                   P2P_REMARK_NONE);
    return P2P_OK;
}

static p2p_status record(p2p_runner *runner, const scan *s, int64_t free_bytes)
{
    p2p_row *row = &runner->run->rows[s->flow->row];
    row->bytes = s->size > 0 ? s->size : P2P_UNKNOWN;
    row->working_set = free_bytes;
    if (s->garbled != P2P_REMARK_NONE)
        p2p_end_row(row,
                    (p2p_row_end){P2P_ROW_CORRUPT, "a GPU's report on the data was garbled or lost",
                                  .remark = s->garbled});
    else if (s->by_executor.words || s->by_owner.words)
        return diagnose(runner, s);
    else if (s->size < runner->plan.buffers[s->buffer].bytes)
        P2P_TEXT(row->reason, "there was time to verify only %.0f%% of the free memory",
                 100 * (double)s->size / (double)free_bytes);
    else
        return p2p_agree(runner, p2p_add_sample(runner, s->flow->row, s->link_bytes / s->link_ns));
    return P2P_OK;
}

static p2p_status run_rounds(p2p_runner *runner, scan *scans, const int64_t *free_bytes)
{
    p2p_plan *plan = &runner->plan;
    P2P_TRY(p2p_peers_enter(runner, plan->jobs));
    for (size_t r = 0; r < plan->round_count; r++) {
        int count = 0;
        for (int i = 0; i < plan->rounds[r].job_count; i++) {
            int job = plan->rounds[r].first_job + i;
            p2p_flow *flow = &plan->flows[plan->jobs[job].first_flow];
            const p2p_buffer *buffer = &plan->buffers[flow->dst.buffer];
            if (!runner->jobs[job].ended)
                scans[count++] =
                    (scan){job, flow, flow->dst.buffer, buffer->gpu, .size = buffer->bytes};
        }
        int64_t share_ns = p2p_time_left_ns(runner) / (int64_t)(plan->round_count - r);
        P2P_TRY(run_scans(runner, scans, count, P2P_MIN(share_ns, LONGEST_ROUND_NS)));
        for (int i = 0; i < count; i++)
            P2P_TRY(record(runner, &scans[i], free_bytes[scans[i].owner]));
    }
    return P2P_OK;
}

p2p_status p2p_test_all_memory(p2p_runner *runner)
{
    if (p2p_all_memory_ns(runner->run) == 0)
        return P2P_OK;
    if (p2p_time_left_ns(runner) < SET_UP_NS) {
        runner->out_of_time = true;
        return P2P_OK;
    }
    int64_t free_bytes[P2P_MAX_GPUS];
    P2P_TRY(avoid_failed_links(runner));
    P2P_TRY(take_memory(runner, free_bytes));
    scan *scans = calloc(runner->plan.job_count, sizeof *scans);
    p2p_status status = p2p_agree(runner, scans ? P2P_OK : p2p_out_of_memory());
    if (scans && status == P2P_OK)
        status = run_rounds(runner, scans, free_bytes);
    free(scans);
    return status;
}
