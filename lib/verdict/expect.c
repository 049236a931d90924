/* What each rate should be, given its link, and how far below that is a fault. */
#include "import/quirks.h"
#include "verdict/grading.h"
#include "verdict/survey.h"

#include <math.h>

typedef struct circumstances {
    bool ungated;
    p2p_quirks tool;
} circumstances;

static const p2p_rate_rule *rate_rule_of(const p2p_graded_row *graded)
{
    const p2p_route_rates *rates = &p2p_rate_table[graded->route_class];
    p2p_judged judged = graded->row->test->op->judged;
    bool two_way = graded->row->test->pattern->two_way;
    if (judged == P2P_JUDGED_AS_COPY)
        return two_way ? &rates->two_way_copy : &rates->copy;
    return judged == P2P_JUDGED_AS_KERNEL && !two_way ? &rates->kernel : &rates->other_kernel;
}

static int gpu_of(const p2p_graded_row *graded)
{
    return graded->src >= 0 ? graded->src : graded->dst;
}

static p2p_route_class pcie_route_class(const p2p_analysis *analysis, int from, int to)
{
    p2p_distance distance = p2p_link_of(analysis, from, to)->distance;
    if (p2p_share_a_switch(analysis, from, to))
        return P2P_ROUTE_PCIE_SWITCH;
    if (distance == P2P_DISTANCE_UNKNOWN || analysis->machine->gpus[from].virtualized == 1)
        return P2P_ROUTE_PCIE;
    return distance == P2P_DISTANCE_SYS ? P2P_ROUTE_PCIE_SOCKETS : P2P_ROUTE_PCIE_ROOT;
}

static void classify_pair(const p2p_analysis *analysis, p2p_graded_row *graded)
{
    const p2p_gpu_facts *src = &analysis->gpus[graded->src], *dst = &analysis->gpus[graded->dst];
    p2p_path direct = p2p_route_of(analysis, graded->src, graded->dst)->path;
    p2p_path path = graded->row->path == P2P_PATH_UNKNOWN ? direct : graded->row->path;
    if (path == P2P_PATH_LOCAL || direct == P2P_PATH_LOCAL) /* ranks that share a GPU take turns */
        return;
    graded->nominal_gbs = fmin(src->host_gbs, dst->host_gbs);
    if (graded->row->test->op->staged && direct != P2P_PATH_STAGED) {
        graded->route_class = P2P_ROUTE_DETOUR;
    } else if (p2p_path_is_nvlink(path)) {
        graded->route_class = P2P_ROUTE_NVLINK;
        graded->nominal_gbs = p2p_nvlink_nominal_gbs(analysis, graded->src, graded->dst);
    } else if (path == P2P_PATH_STAGED) {
        graded->route_class = P2P_ROUTE_STAGED;
    } else if (path == P2P_PATH_PCIE) {
        graded->route_class = pcie_route_class(analysis, graded->src, graded->dst);
        if (graded->route_class == P2P_ROUTE_PCIE_SWITCH)
            graded->nominal_gbs = fmin(src->slot_gbs, dst->slot_gbs);
    } else {
        graded->route_class = P2P_ROUTE_UNKNOWN;
    }
    if (graded->route_class != P2P_ROUTE_NVLINK && (src->c2c || dst->c2c))
        graded->nominal_gbs = NAN;
}

static void classify_host(const p2p_analysis *analysis, p2p_graded_row *graded)
{
    const p2p_gpu *gpu = &analysis->machine->gpus[gpu_of(graded)];
    const p2p_gpu_facts *known = &analysis->gpus[gpu_of(graded)];
    int node = graded->src < 0 ? graded->row->src.index : graded->row->dst.index;
    if (analysis->run->source != P2P_SOURCE_IMPORTED)
        graded->far = gpu->numa_node >= 0 ? node != gpu->numa_node
                                          : analysis->machine->hosts[gpu->host].numa_count > 1;
    graded->route_class = known->c2c ? P2P_ROUTE_HOST_C2C : P2P_ROUTE_HOST_PCIE;
    if (!known->c2c)
        graded->nominal_gbs = known->host_gbs;
    else if (known->product && known->product->c2c_gbs > 0 && !graded->far)
        graded->nominal_gbs = known->product->c2c_gbs;
}

/* A row between one GPU and all others: a fan's total, or a multicast. */
static void classify_fan(const p2p_analysis *analysis, p2p_graded_row *graded)
{
    int slot = gpu_of(graded), peer = slot == 0 ? 1 : 0;
    if (!analysis->gpus[slot].on_switch || peer >= analysis->gpu_count)
        return;
    graded->route_class = P2P_ROUTE_NVLINK;
    if (p2p_row_is_total(graded->row))
        graded->nominal_gbs = p2p_nvlink_nominal_gbs(analysis, slot, peer);
}

static void classify(const p2p_analysis *analysis, p2p_graded_row *graded)
{
    if (gpu_of(graded) < 0 || graded->row->test->op->judged == P2P_JUDGED_NOT_ON_SPEED)
        return;
    const p2p_gpu *gpu = &analysis->machine->gpus[gpu_of(graded)];
    /* MIG gives a slice of the memory, and confidential computing encrypts every transfer. */
    if (gpu->confidential == 1 || (gpu->mig == 1 && graded->scope == P2P_SCOPE_LOCAL))
        return;
    if (graded->scope == P2P_SCOPE_LOCAL) {
        graded->route_class = P2P_ROUTE_LOCAL;
        graded->nominal_gbs = gpu->memory_gbs;
    } else if (graded->scope == P2P_SCOPE_HOST) {
        classify_host(analysis, graded);
    } else if (p2p_is_between_gpus(graded)) {
        classify_pair(analysis, graded);
    } else {
        classify_fan(analysis, graded);
    }
}

static double published_efficiency(const p2p_analysis *analysis, const p2p_graded_row *graded)
{
    const p2p_product *product = analysis->gpus[gpu_of(graded)].product;
    return product ? product->copy_efficiency : 0;
}

static double peak_gbs(const p2p_analysis *analysis, const p2p_graded_row *graded,
                       const p2p_rate_rule *applied)
{
    double peak = graded->nominal_gbs * applied->efficiency;
    if (graded->route_class == P2P_ROUTE_NVLINK) {
        double efficiency = published_efficiency(analysis, graded);
        return peak * (efficiency > 0 ? efficiency : p2p_thresholds.unpublished_efficiency);
    }
    return p2p_takes_route(graded, P2P_ROUTES_PCIE_PEER) &&
                   graded->nominal_gbs < p2p_thresholds.old_pcie_gbs
               ? peak * p2p_thresholds.old_pcie_efficiency
               : peak;
}

/* A GB/s is a byte in a nanosecond. */
static double after_start_up(double gbs, int64_t bytes, double start_ns)
{
    return bytes > 0 ? (double)bytes / ((double)bytes / gbs + start_ns) : gbs;
}

/* What lowers every threshold of a row. */
static double slack_of(const p2p_analysis *analysis, const p2p_graded_row *graded,
                       circumstances run)
{
    const p2p_gpu *gpu = &analysis->machine->gpus[gpu_of(graded)];
    double slack = graded->far ? p2p_thresholds.slack_far : 1;
    if (run.ungated)
        slack *= p2p_thresholds.slack_start_up;
    if ((graded->scope == P2P_SCOPE_HOST || p2p_takes_route(graded, P2P_ROUTES_STAGED)) &&
        gpu->virtualized == 1)
        slack *= p2p_thresholds.slack_shared_host;
    if (graded->row->series == P2P_SERIES_SIZE && graded->route_class != P2P_ROUTE_NVLINK)
        slack *= p2p_thresholds.slack_sweep;
    if (graded->src == 0 && graded->dst == 1 && graded->route_class == P2P_ROUTE_NVLINK)
        slack *= run.tool.first_pair_slack;
    return slack;
}

static bool may_stage_slowly(const p2p_analysis *analysis, const p2p_graded_row *graded)
{
    return p2p_share_a_switch(analysis, graded->src, graded->dst) ||
           p2p_link_of(analysis, graded->src, graded->dst)->distance == P2P_DISTANCE_UNKNOWN ||
           p2p_product_may_stage_slowly(analysis->gpus[graded->src].product) ||
           p2p_product_may_stage_slowly(analysis->gpus[graded->dst].product);
}

/* What lowers only the floor under it. */
static double floor_slack_of(const p2p_analysis *analysis, const p2p_graded_row *graded)
{
    if (p2p_takes_route(graded, P2P_ROUTES_STAGED))
        return graded->route_class == P2P_ROUTE_DETOUR || may_stage_slowly(analysis, graded)
                   ? p2p_thresholds.slack_staging
                   : 1;
    bool reads = graded->row->test->op->executor == P2P_SIDE_DST;
    return p2p_takes_route(graded, P2P_ROUTES_PCIE_PEER) && reads ? p2p_thresholds.slack_pcie_read
                                                                  : 1;
}

/* What lowers only the share that it must reach of similar links. */
static double similar_slack_of(const p2p_analysis *analysis, const p2p_graded_row *graded,
                               circumstances run)
{
    if (graded->route_class == P2P_ROUTE_STAGED &&
        p2p_link_of(analysis, graded->src, graded->dst)->distance == P2P_DISTANCE_UNKNOWN)
        return p2p_thresholds.slack_neighbours;
    if (graded->route_class == P2P_ROUTE_LOCAL)
        return run.tool.local_slack;
    if (graded->route_class != P2P_ROUTE_NVLINK)
        return 1;
    return graded->row->value > run.tool.fast_nvlink_gbs ? run.tool.fast_nvlink_slack
                                                         : run.tool.nvlink_slack;
}

static void compare_with_staged(const p2p_analysis *analysis, p2p_graded_row *graded)
{
    const p2p_row *row = graded->row;
    if (!p2p_is_between_gpus(graded) || graded->route_class == P2P_ROUTE_STAGED ||
        !row->test->op->beats_staged || row->series != P2P_SERIES_NONE)
        return;
    double staged = p2p_route_of(analysis, graded->src, graded->dst)->staged_gbs;
    p2p_grade_against(graded, P2P_BASIS_STAGED, row->value, staged,
                      (p2p_marks){p2p_thresholds.staged_share * staged,
                                  p2p_thresholds.staged_share_warn * staged});
}

/* The nominal rate of a GPU's own generation at full width, if it is a card whose link is known
 * only from its figures; else NAN. */
static double full_link_gbs(const p2p_analysis *analysis, int slot)
{
    const p2p_gpu_facts *gpu = &analysis->gpus[slot];
    bool card = gpu->product && !p2p_product_on_board(gpu->product);
    return card && gpu->pcie_inferred ? p2p_product_pcie_gbs(gpu->product) : NAN;
}

/* A link that follows from the figures always suits them. A narrow slot may be by design, so what
 * is far below the card's own link is only in doubt. */
static void compare_with_full_link(const p2p_analysis *analysis, p2p_graded_row *graded,
                                   const p2p_rate_rule *applied, double slack)
{
    const p2p_row *row = graded->row;
    double one = full_link_gbs(analysis, gpu_of(graded));
    double other = graded->dst >= 0 ? full_link_gbs(analysis, graded->dst) : one;
    if (isnan(one) || isnan(other) || row->test->op->kernel ||
        graded->route_class == P2P_ROUTE_LOCAL || graded->route_class == P2P_ROUTE_NVLINK)
        return;
    double peak = fmin(one, other) * applied->efficiency;
    double lowest = after_start_up(peak, row->bytes, p2p_thresholds.slow_start_ns) * slack *
                    p2p_thresholds.full_link_share;
    p2p_grade_against(graded, P2P_BASIS_FULL_LINK, row->value, peak, (p2p_marks){0, lowest});
}

static void compare_with_link(const p2p_analysis *analysis, p2p_graded_row *graded,
                              const p2p_rate_rule *applied, circumstances run)
{
    const p2p_row *row = graded->row;
    double peak = peak_gbs(analysis, graded, applied), slack = slack_of(analysis, graded, run);
    double floor_slack = slack * floor_slack_of(analysis, graded);
    double lowest = after_start_up(peak, row->bytes, p2p_thresholds.slow_start_ns);
    p2p_marks marks = {lowest * applied->floor * floor_slack, lowest * applied->floor_warn * slack};
    if (run.tool.small_buffer && row->bytes <= 0) {
        /* What even the smallest size would reach is a fault, and what lies between in doubt. */
        marks.doubtful = fmax(marks.doubtful, marks.bad);
        marks.bad *= after_start_up(peak, (int64_t)p2p_thresholds.smallest_judged_bytes,
                                    p2p_thresholds.slow_start_ns) /
                     peak;
    }
    p2p_grade_against(graded, P2P_BASIS_LINK, row->value,
                      after_start_up(peak, row->bytes, p2p_thresholds.start_ns), marks);
    compare_with_full_link(analysis, graded, applied, floor_slack);
}

/* Sets the shares that similar.c holds the row to. */
static void set_similar_shares(const p2p_analysis *analysis, p2p_graded_row *graded,
                               const p2p_rate_rule *applied, double slack, double similar_slack)
{
    graded->similar_bad = applied->similar * slack * similar_slack;
    graded->similar_doubtful = applied->similar_warn * slack * similar_slack;
    if (!p2p_op_measures_link(graded->row->test->op)) {
        graded->similar_bad = p2p_thresholds.unmodelled_share * slack;
        graded->similar_doubtful = 0;
    }
    graded->reverse_bad = fmin(graded->similar_bad / similar_slack, p2p_thresholds.reverse_share);
    /* A card's narrow slot may be by design, and matters little if its peers have other paths. */
    if (graded->route_class != P2P_ROUTE_DETOUR ||
        p2p_product_on_board(analysis->gpus[graded->src].product))
        graded->gpu_bad = p2p_thresholds.gpu_share * slack;
    if (graded->route_class == P2P_ROUTE_DETOUR)
        graded->gpu_doubtful =
            (graded->gpu_bad > 0 ? p2p_thresholds.gpu_share_warn : p2p_thresholds.gpu_share) *
            slack;
}

static void grade_rate(const p2p_analysis *analysis, p2p_graded_row *graded, circumstances run)
{
    p2p_row *row = graded->row;
    const p2p_rate_rule *applied = rate_rule_of(graded);
    double peak = peak_gbs(analysis, graded, applied), slack = slack_of(analysis, graded, run);
    double moving_ns = (double)row->bytes / fmax(peak, row->value);
    bool brief = row->bytes > 0 && moving_ns < p2p_thresholds.brief_ns;
    bool modelled = p2p_op_measures_link(row->test->op);
    if (!brief && !graded->far && modelled)
        graded->alone_gbs = after_start_up(peak, row->bytes, p2p_thresholds.start_ns);
    if (row->test->pattern->concurrent || row->series == P2P_SERIES_SOAK)
        return;

    if (graded->route_class != P2P_ROUTE_UNKNOWN && graded->route_class != P2P_ROUTE_DETOUR)
        row->expected = graded->alone_gbs;
    if (brief || (row->series == P2P_SERIES_SIZE && row->bytes > 0))
        slack *= fmax(p2p_thresholds.slack_start_up,
                      moving_ns / (moving_ns + p2p_thresholds.start_spread_ns));
    set_similar_shares(analysis, graded, applied, slack, similar_slack_of(analysis, graded, run));
    if (!modelled)
        return;
    compare_with_staged(analysis, graded);
    compare_with_link(analysis, graded, applied, run);
}

void p2p_grade_against_links(p2p_analysis *analysis)
{
    circumstances run = {.ungated = p2p_run_fact(analysis->run, P2P_FACT_UNGATED) != NULL,
                         .tool = p2p_run_quirks(analysis->run)};
    for (size_t i = 0; i < analysis->row_count; i++) {
        p2p_graded_row *graded = &analysis->rows[i];
        if (!p2p_row_is_measured(graded->row) || graded->row->remark == P2P_REMARK_ONE_WINDOW)
            continue;
        classify(analysis, graded);
        if (graded->route_class == P2P_ROUTE_NONE)
            continue;
        const p2p_row *row = graded->row;
        p2p_unit unit = p2p_test_unit(row->test);
        if (p2p_row_shows_rate(graded->row))
            grade_rate(analysis, graded, run);
        else if (unit == P2P_UNIT_GOPS && graded->route_class == P2P_ROUTE_NVLINK)
            graded->similar_bad = graded->reverse_bad = p2p_thresholds.unmodelled_share;
        else if (row->test->op->judged == P2P_JUDGED_AS_LATENCY &&
                 graded->scope != P2P_SCOPE_LOCAL && row->test->pattern->alone &&
                 row->value > p2p_thresholds.most_latency_ns)
            p2p_set_grade(graded, P2P_GRADE_BAD, P2P_BASIS_LATENCY, row->value,
                          p2p_thresholds.most_latency_ns);
    }
}
