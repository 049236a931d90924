/* What happened during the run: error counters, throttling, and droops in a soak. */
#include "store/cell.h"
#include "verdict/reduce.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

/* DCGM fails on any NVLink recovery, on 100 CRC errors a second, and on 80 PCIe replays in its
 * test. Here a longer run is allowed those 80 each minute. */
#define RETRIES_A_SECOND 100
#define REPLAYS_A_MINUTE 80

/* An interval's mean against the row's median. Host memory alone swings by 20%. */
#define DROOP_NVLINK 0.85
#define DROOP_OTHER 0.6

/* NVML's clock event reasons that mean trouble. A power cap is normal under load. */
static const struct {
    int64_t bit;
    const char *name;
} throttle_reasons[] = {{0x08, "hardware slowdown"},
                        {0x20, "software thermal slowdown"},
                        {0x40, "hardware thermal slowdown"},
                        {0x80, "power brake"}};

typedef struct counter {
    size_t offset; /* in p2p_counters */
    const char *name;
    p2p_finding_type kind;
    p2p_medium medium;
    double allowed; /* in each period of the run */
    double period_seconds;
} counter;

static const counter counters[] = {
    {offsetof(p2p_counters, nvlink_errors), "NVLink recoveries", P2P_FINDING_LINK_ERRORS,
     P2P_OVER_NVLINK, 0, 1},
    {offsetof(p2p_counters, nvlink_retries), "NVLink CRC errors and replays",
     P2P_FINDING_LINK_ERRORS, P2P_OVER_NVLINK, RETRIES_A_SECOND, 1},
    {offsetof(p2p_counters, pcie_replays), "PCIe replays", P2P_FINDING_PCIE_REPLAYS, P2P_OVER_PCIE,
     REPLAYS_A_MINUTE, 60},
};

static int64_t count_in(const p2p_counters *all, const counter *which)
{
    int64_t count;
    memcpy(&count, (const char *)all + which->offset, sizeof count);
    return count;
}

/* How far a counter climbed, and when a soak's readings first showed it; NAN if they do not. */
static int64_t climb_of(const p2p_run *run, int slot, const counter *which, double *seconds)
{
    const p2p_gpu *gpu = &run->machine.gpus[slot];
    int64_t first = count_in(&gpu->before, which), last = count_in(&gpu->after, which);
    *seconds = NAN;
    for (size_t i = 0; i < run->reading_count; i++) {
        int64_t count = count_in(&run->readings[i].counters, which);
        if (run->readings[i].slot != slot || count < 0)
            continue;
        first = first < 0 ? count : first;
        last = P2P_MAX(last, count);
        if (count > first && isnan(*seconds))
            *seconds = run->readings[i].seconds;
    }
    return first < 0 ? 0 : last - first;
}

static void check_counters(p2p_inquiry *inquiry, int slot, double run_seconds)
{
    p2p_finding_type failed = P2P_FINDING_COUNT;
    for (size_t i = 0; i < P2P_COUNT(counters); i++) {
        const counter *which = &counters[i];
        double seconds;
        int64_t climb = climb_of(inquiry->run, slot, which, &seconds);
        if (climb <= 0 || which->kind == failed)
            continue;
        bool bad = (double)climb > which->allowed * fmax(1, run_seconds / which->period_seconds);
        p2p_finding *finding =
            p2p_add_finding(inquiry, which->kind, bad ? P2P_FAIL : P2P_INFO, P2P_GPU(slot),
                            "%s rose by %lld during the run", which->name, (long long)climb);
        if (!isnan(seconds))
            p2p_add_evidence(finding, "first at %.1f s", seconds);
        if (bad) {
            p2p_explain_rows(inquiry, finding, P2P_GPU(slot), which->medium);
            failed = which->kind;
        }
    }
}

static int64_t harmful(int64_t reasons)
{
    int64_t found = 0;
    for (size_t i = 0; i < P2P_COUNT(throttle_reasons) && reasons > 0; i++)
        found |= reasons & throttle_reasons[i].bit;
    return found;
}

void p2p_check_health(p2p_inquiry *inquiry)
{
    const char *fact = p2p_run_fact(inquiry->run, P2P_FACT_MEASURE_SECONDS);
    /* Whole seconds are enough, and read the same in every locale. */
    double seconds = fact ? (double)strtol(fact, NULL, 10) : 0;
    for (int slot = 0; slot < inquiry->gpu_count; slot++) {
        const p2p_gpu *gpu = &inquiry->machine->gpus[slot];
        if (gpu->state == P2P_GPU_USED)
            check_counters(inquiry, slot, seconds);
        /* Among several nodes, one on which CUDA refuses to start for that has unavailable GPUs. */
        bool wanted = gpu->state == P2P_GPU_USED || gpu->state == P2P_GPU_UNAVAILABLE;
        if (wanted && gpu->fabric_ready == 0 && inquiry->gpus[slot].on_switch &&
            inquiry->row_count > 0)
            p2p_add_finding(inquiry, P2P_FINDING_FABRIC, P2P_FAIL, P2P_GPU(slot),
                            "it has not joined the NVLink fabric");
    }
}

typedef struct droop {
    int intervals;
    double usual, first_seconds, lowest, lowest_seconds;
} droop;

static droop droop_of(const p2p_row_view *view)
{
    const p2p_row *row = view->row;
    droop found = {.lowest = INFINITY};
    if (row->series != P2P_SERIES_SOAK || !p2p_view_shows_rate(view))
        return found;
    /* Transfers that share a link trade bandwidth, so a high sample is no target. A droop that
     * lasts most of the soak would drag the median along, so the first sample also counts. */
    found.usual =
        fmax(row->median, row->samples_kept > 0 ? fmin(row->samples[0].value, row->p90) : 0);
    double lowest_fine =
        found.usual * (view->lane == P2P_ROUTE_NVLINK ? DROOP_NVLINK : DROOP_OTHER);
    for (size_t i = 0; i < row->samples_kept; i++) {
        const p2p_sample *sample = &row->samples[i];
        if (!(sample->value < lowest_fine))
            continue;
        if (found.intervals++ == 0)
            found.first_seconds = sample->seconds;
        if (sample->value < found.lowest) {
            found.lowest = sample->value;
            found.lowest_seconds = sample->seconds;
        }
    }
    return found;
}

/* One low interval may be a hiccup, and the host's memory has other users. */
static bool is_bad_droop(const p2p_row_view *view)
{
    return !p2p_row_crosses_host(view->row) && droop_of(view).intervals > 1;
}

static void report_droop(p2p_inquiry *inquiry, const p2p_old_cause *cause, const void *unused)
{
    (void)unused;
    const p2p_row *row = cause->example->row;
    droop found = droop_of(cause->example);
    bool bad = is_bad_droop(cause->example);
    p2p_finding *finding = p2p_add_finding(
        inquiry, P2P_FINDING_DROOP, bad ? P2P_FAIL : P2P_WARN, cause->part,
        "%s drooped in %d of %zu intervals, first at %.1f s; at %.1f s it fell to %s GB/s, %.0f%% "
        "of its usual %s",
        p2p_row_name(inquiry->machine, row).text, found.intervals, row->samples_kept,
        found.first_seconds, found.lowest_seconds, p2p_figure_label(found.lowest).text,
        100 * found.lowest / found.usual, p2p_figure_label(found.usual).text);
    p2p_add_extent(finding, cause);
}

static void check_droops_in(p2p_inquiry *inquiry, unsigned scope)
{
    p2p_grid grid;
    if (!p2p_grid_open(&grid, inquiry))
        return;
    for (size_t i = 0; i < inquiry->row_count; i++) {
        const p2p_row_view *view = &inquiry->rows[i];
        if (view->row->series != P2P_SERIES_SOAK || view->scope != scope ||
            p2p_row_is_total(view->row) || p2p_view_maybe_busy(inquiry, view))
            continue;
        droop found = droop_of(view);
        p2p_grid_note_row(&grid, view,
                          found.intervals ? found.intervals + 1 - found.lowest / found.usual : 0);
    }
    p2p_grid_reduce(&grid, report_droop, NULL);
}

void p2p_check_droops(p2p_inquiry *inquiry)
{
    check_droops_in(inquiry, P2P_SCOPE_PEER);
    check_droops_in(inquiry, P2P_SCOPE_HOST);
    check_droops_in(inquiry, P2P_SCOPE_LOCAL);
}

static bool own_work_drooped(const p2p_inquiry *inquiry, int slot)
{
    for (const p2p_row_view *view = inquiry->rows; view < inquiry->rows + inquiry->row_count;
         view++)
        if (p2p_endpoint_slot(inquiry->machine, view->row->executor) == slot &&
            !p2p_view_maybe_busy(inquiry, view) && is_bad_droop(view))
            return true;
    return false;
}

/* Throttling fails a GPU only where it has cost speed. */
static void check_throttling(p2p_inquiry *inquiry, int slot)
{
    const p2p_run *run = inquiry->run;
    const p2p_reading *first = NULL;
    int64_t seen = harmful(run->machine.gpus[slot].throttle);
    for (size_t i = 0; i < run->reading_count; i++) {
        int64_t now = run->readings[i].slot == slot ? harmful(run->readings[i].throttle) : 0;
        first = now && !first ? &run->readings[i] : first;
        seen |= now;
    }
    if (!seen)
        return;
    p2p_finding *finding = p2p_add_finding(inquiry, P2P_FINDING_THROTTLED, P2P_WARN, P2P_GPU(slot),
                                           "its clocks were lowered");
    for (size_t i = 0; i < P2P_COUNT(throttle_reasons); i++)
        if (seen & throttle_reasons[i].bit)
            p2p_add_evidence(finding, "%s", throttle_reasons[i].name);
    if (first)
        p2p_add_evidence(finding, "first at %.1f s", first->seconds);
    if (first && first->temperature > 0)
        p2p_add_evidence(finding, "%d C then", first->temperature);
    if (p2p_explain_rows(inquiry, finding, P2P_GPU(slot), P2P_OVER_ANY) == P2P_GRADE_BAD ||
        own_work_drooped(inquiry, slot))
        finding->severity = P2P_FAIL;
}

void p2p_check_throttling(p2p_inquiry *inquiry)
{
    for (int slot = 0; slot < inquiry->gpu_count; slot++)
        if (inquiry->machine->gpus[slot].state == P2P_GPU_USED)
            check_throttling(inquiry, slot);
}
