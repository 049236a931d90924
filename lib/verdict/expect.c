/* What each rate should be, given its link, and how far from that is a fault. */
#include "verdict/grading.h"

#include <math.h>

typedef struct run_facts {
    bool ungated, shrunk;
} run_facts;

static const p2p_rate_rule *rate_rule_of(const p2p_graded_row *graded)
{
    const p2p_route_rates *rates = &p2p_rate_table[graded->route_class];
    p2p_judged judged = graded->row->test->op->judged;
    bool two_way = graded->row->test->pattern->two_way;
    if (judged == P2P_JUDGED_AS_COPY)
        return two_way ? &rates->two_way_copy : &rates->copy;
    return judged == P2P_JUDGED_AS_KERNEL && !two_way ? &rates->kernel : &rates->other_kernel;
}

static const p2p_product *product_at(const p2p_analysis *analysis, int slot)
{
    return slot >= 0 ? analysis->gpus[slot].product : NULL;
}

static double peak_gbs(const p2p_analysis *analysis, const p2p_graded_row *graded,
                       const p2p_rate_rule *rule)
{
    double peak = graded->nominal_gbs * rule->efficiency;
    if (graded->route_class == P2P_ROUTE_NVLINK)
        return peak * p2p_nvlink_efficiency(product_at(analysis, p2p_first_gpu(graded)));
    return p2p_takes_route(graded, P2P_ROUTES_PCIE_PEER) &&
                   graded->nominal_gbs < p2p_thresholds.old_pcie_gbs
               ? peak * p2p_thresholds.old_pcie_efficiency
               : peak;
}

/* What lowers every threshold of a row. */
static double slack_of(const p2p_analysis *analysis, const p2p_graded_row *graded)
{
    const p2p_gpu *gpu = &analysis->machine->gpus[p2p_first_gpu(graded)];
    double slack = graded->far ? p2p_thresholds.slack_far : 1;
    if ((graded->scope == P2P_SCOPE_HOST || p2p_takes_route(graded, P2P_ROUTES_STAGED)) &&
        gpu->virtualized == 1)
        slack *= p2p_thresholds.slack_shared_host;
    if (graded->row->series == P2P_SERIES_SIZE && graded->route_class != P2P_ROUTE_NVLINK)
        slack *= p2p_thresholds.slack_sweep;
    if (graded->src == 0 && graded->dst == 1 && graded->route_class == P2P_ROUTE_NVLINK)
        slack *= analysis->tool.first_pair_slack;
    return slack;
}

/* A row of --transfers does not say which operation it timed. */
static bool may_load_from_peer(const p2p_row *row)
{
    const p2p_test *test = row->test;
    return (test->op->kernel || test->pattern->user_defined) &&
           (p2p_endpoint_equal(row->executor, row->dst) || test->op->executor == P2P_SIDE_DST ||
            test->pattern->one_executor);
}

static void find_known_limit(const p2p_analysis *analysis, p2p_graded_row *graded)
{
    int slot = p2p_first_gpu(graded), virtualized = analysis->machine->gpus[slot].virtualized;
    const p2p_gpu_facts *gpu = &analysis->gpus[slot];
    bool crosses_cpu =
        p2p_takes_route(graded, P2P_ROUTES_UPLINK) && graded->route_class != P2P_ROUTE_HOST_C2C;
    if (p2p_row_may_be_cold(&analysis->tool, graded->row)) {
        graded->known_limit = P2P_LIMITED_BY_COLD_START;
        graded->known_limit_share = p2p_thresholds.cold_share;
    } else if (crosses_cpu && p2p_takes_route(graded, P2P_ROUTES_PCIE_PEER) &&
               may_load_from_peer(graded->row)) {
        graded->known_limit = P2P_LIMITED_BY_PCIE_READS;
        graded->known_limit_share = p2p_thresholds.pcie_read_share;
    } else if (crosses_cpu && virtualized == 1) {
        graded->known_limit = P2P_LIMITED_BY_HIDDEN_LINK;
        graded->known_limit_share = p2p_thresholds.hidden_link_share;
    } else if (crosses_cpu && virtualized != 0 && gpu->pcie_inferred &&
               p2p_product_on_board(gpu->product)) {
        graded->known_limit = P2P_LIMITED_BY_HIDDEN_LINK;
        graded->known_limit_share = p2p_thresholds.unread_link_share;
    }
}

static bool may_stage_slowly(const p2p_analysis *analysis, const p2p_graded_row *graded)
{
    if (graded->route_class != P2P_ROUTE_STAGED)
        return graded->route_class == P2P_ROUTE_DETOUR;
    return p2p_share_a_switch(analysis, graded->src, graded->dst) ||
           p2p_link_of(analysis, graded->src, graded->dst)->distance == P2P_DISTANCE_UNKNOWN ||
           p2p_product_may_stage_slowly(product_at(analysis, graded->src)) ||
           p2p_product_may_stage_slowly(product_at(analysis, graded->dst));
}

/* Whether healthy machines agree well enough on this rate for it to be printed as `expected`. */
static bool is_predictable(const p2p_analysis *analysis, const p2p_graded_row *graded)
{
    const p2p_product *product = product_at(analysis, graded->src);
    if (graded->route_class == P2P_ROUTE_LOCAL)
        return graded->row->test->op->kernel || !product || !product->copies_slowly;
    return graded->route_class != P2P_ROUTE_UNKNOWN && !may_stage_slowly(analysis, graded);
}

/* What lowers only the floor under it. */
static double floor_slack_of(const p2p_analysis *analysis, const p2p_graded_row *graded)
{
    if (may_stage_slowly(analysis, graded))
        return p2p_thresholds.slack_staging;
    bool reads = graded->row->test->op->executor == P2P_SIDE_DST;
    return p2p_takes_route(graded, P2P_ROUTES_PCIE_PEER) && reads ? p2p_thresholds.slack_pcie_read
                                                                  : 1;
}

/* What lowers only the share that it must reach of similar links. */
static double similar_slack_of(const p2p_analysis *analysis, const p2p_graded_row *graded)
{
    const p2p_quirks *tool = &analysis->tool;
    if (graded->route_class == P2P_ROUTE_STAGED &&
        p2p_link_of(analysis, graded->src, graded->dst)->distance == P2P_DISTANCE_UNKNOWN)
        return p2p_thresholds.slack_neighbours;
    if (graded->route_class == P2P_ROUTE_LOCAL)
        return tool->local_slack;
    if (graded->route_class != P2P_ROUTE_NVLINK)
        return 1;
    return graded->row->value > tool->fast_nvlink_gbs ? tool->fast_nvlink_slack
                                                      : tool->nvlink_slack;
}

static void compare_with_staged(const p2p_analysis *analysis, p2p_graded_row *graded)
{
    const p2p_row *row = graded->row;
    if (!p2p_is_between_gpus(graded) || row->path == P2P_PATH_STAGED ||
        graded->route_class == P2P_ROUTE_STAGED || !row->test->op->beats_staged ||
        !row->test->pattern->alone || row->series != P2P_SERIES_NONE)
        return;
    double staged = p2p_route_of(analysis, graded->src, graded->dst)->staged_gbs;
    p2p_grade_against(graded, P2P_BASIS_STAGED, row->value, staged,
                      (p2p_marks){p2p_thresholds.staged_share * staged,
                                  p2p_thresholds.staged_share_warn * staged, 1});
}

/* The nominal rate of a GPU's own generation at full width, if it is a card whose link is known
 * only from its figures; else NAN. */
static double full_link_gbs(const p2p_analysis *analysis, int slot)
{
    const p2p_gpu_facts *gpu = &analysis->gpus[slot];
    bool card = gpu->product && !p2p_product_on_board(gpu->product);
    return card && gpu->pcie_inferred ? p2p_product_pcie_gbs(gpu->product) : NAN;
}

/* A link that was inferred from the rates cannot be used to judge them. A narrow slot may be by
 * design, so what is far below the card's own link is only in doubt. */
static void compare_with_full_link(const p2p_analysis *analysis, p2p_graded_row *graded,
                                   const p2p_rate_rule *rule)
{
    const p2p_row *row = graded->row;
    double one = full_link_gbs(analysis, p2p_first_gpu(graded));
    double other = graded->dst >= 0 ? full_link_gbs(analysis, graded->dst) : one;
    if (isnan(one) || isnan(other) || row->test->op->kernel ||
        !p2p_takes_route(graded, P2P_ROUTES_PCIE))
        return;
    double peak = fmin(one, other) * rule->efficiency;
    double lowest = p2p_after_start_up(peak, row->bytes, graded->start_ns) * graded->slack *
                    floor_slack_of(analysis, graded) * p2p_thresholds.full_link_share;
    p2p_grade_against(graded, P2P_BASIS_FULL_LINK, row->value, peak, (p2p_marks){0, lowest, 1});
}

static void compare_with_link(const p2p_analysis *analysis, p2p_graded_row *graded,
                              const p2p_rate_rule *rule)
{
    p2p_marks shares = {rule->floor * floor_slack_of(analysis, graded), rule->floor_warn, 1};
    if (analysis->tool.small_buffer && graded->row->bytes <= 0) {
        /* What even the smallest size would reach is a fault, and what lies between in doubt. */
        shares.doubtful = fmax(shares.doubtful, shares.bad);
        shares.bad *=
            p2p_after_start_up(graded->peak_gbs, (int64_t)p2p_thresholds.smallest_judged_bytes,
                               graded->start_ns) /
            graded->peak_gbs;
    }
    p2p_grade_against_rate(graded, P2P_BASIS_LINK, graded->alone_gbs, shares,
                           is_predictable(analysis, graded));
    compare_with_full_link(analysis, graded, rule);
}

static double unmodelled_share_of(const p2p_graded_row *graded)
{
    return graded->route_class == P2P_ROUTE_NVLINK ? p2p_thresholds.unmodelled_share_nvlink
                                                   : p2p_thresholds.unmodelled_share;
}

/* Sets the shares that similar.c holds the row to. */
static void set_similar_shares(const p2p_analysis *analysis, p2p_graded_row *graded,
                               const p2p_rate_rule *rule)
{
    double slack = graded->slack, similar_slack = similar_slack_of(analysis, graded);
    graded->similar_bad = rule->similar * slack * similar_slack;
    graded->similar_doubtful = rule->similar_warn * slack * similar_slack;
    if (!p2p_op_measures_link(graded->row->test->op)) {
        graded->similar_bad = unmodelled_share_of(graded) * slack;
        graded->similar_doubtful = 0;
    }
    graded->reverse_bad = fmin(graded->similar_bad / similar_slack, p2p_thresholds.reverse_share);
    /* A card's narrow slot may be by design, and matters little if its peers have other paths. */
    if (graded->route_class != P2P_ROUTE_DETOUR ||
        p2p_product_on_board(product_at(analysis, graded->src)))
        graded->gpu_bad = p2p_thresholds.gpu_share * slack;
    if (graded->route_class == P2P_ROUTE_DETOUR)
        graded->gpu_doubtful =
            (graded->gpu_bad > 0 ? p2p_thresholds.gpu_share_warn : p2p_thresholds.gpu_share) *
            slack;
}

/* Similar links differ in their time to start, which matters where transfers are short. */
static double similar_leeway_of(const p2p_graded_row *graded, run_facts run)
{
    const p2p_row *row = graded->row;
    double ns = (double)row->bytes / fmax(graded->peak_gbs, row->value);
    bool matters =
        ns < p2p_thresholds.brief_ns || row->series == P2P_SERIES_SIZE || run.shrunk || run.ungated;
    double spread_ns = run.ungated ? graded->start_ns : p2p_thresholds.start_spread_ns;
    return row->bytes > 0 && matters ? fmax(p2p_thresholds.least_leeway, ns / (ns + spread_ns)) : 1;
}

/* The most that a GPU's host link can carry, by its product or its own report; NAN if unknown. */
static double most_host_gbs(const p2p_analysis *analysis, int slot)
{
    const p2p_gpu_facts *gpu = &analysis->gpus[slot];
    if (gpu->c2c)
        return p2p_thresholds.c2c_gbs;
    return fmax(gpu->product ? p2p_product_pcie_gbs(gpu->product) : NAN,
                p2p_pcie_gbs(analysis->machine->gpus[slot].pcie_gpu_gen, 16));
}

/* The same over all its NVLinks. */
static double most_nvlink_gbs(const p2p_product *product)
{
    if (!product || (product->nvlinks == 0 && p2p_product_on_board(product)))
        return INFINITY;
    return product->nvlinks * product->nvlink_gbs;
}

/* The rate above which a row's timing must be wrong; not finite if there is no such rate. */
static double too_fast_gbs(const p2p_analysis *analysis, const p2p_graded_row *graded)
{
    int slot = p2p_first_gpu(graded);
    const p2p_row *row = graded->row;
    if (row->remark == P2P_REMARK_CACHED || p2p_row_is_total(row) ||
        analysis->machine->gpus[slot].integrated == 1)
        return NAN;
    /* A copy both reads and writes that memory. */
    bool twice = !row->test->op->kernel && !row->test->pattern->user_defined;
    if (graded->route_class == P2P_ROUTE_LOCAL)
        return row->bytes > analysis->machine->gpus[slot].info.l2_bytes * 4
                   ? graded->nominal_gbs / (twice ? 2 : 1) * p2p_thresholds.too_fast_local
                   : NAN;
    double most = most_host_gbs(analysis, slot);
    if (p2p_is_between_gpus(graded)) {
        bool read = analysis->run->source != P2P_SOURCE_IMPORTED && row->path != P2P_PATH_UNKNOWN;
        if (read && p2p_path_is_nvlink(row->path))
            most = graded->nominal_gbs;
        else if (!read)
            most = fmax(most, most_nvlink_gbs(product_at(analysis, slot)));
    } else if (graded->scope != P2P_SCOPE_HOST) {
        return NAN;
    }
    return most * p2p_thresholds.too_fast;
}

static void warn_if_gross(p2p_graded_row *graded, double gbs)
{
    p2p_grade_against(graded, P2P_BASIS_LINK, graded->row->value, gbs,
                      (p2p_marks){0, p2p_thresholds.gross_share * gbs, graded->similar_leeway});
}

/* With few SMs the GPU limits the rate and not the link, but it does so alike for all links. */
static void grade_sm_sweep(const p2p_analysis *analysis, p2p_graded_row *graded)
{
    double slack = slack_of(analysis, graded);
    find_known_limit(analysis, graded);
    graded->similar_bad = graded->reverse_bad = p2p_thresholds.unmodelled_share * slack;
    if (graded->row->sms >= analysis->machine->gpus[p2p_first_gpu(graded)].info.sm_count)
        warn_if_gross(graded, peak_gbs(analysis, graded, rate_rule_of(graded)) * slack);
}

static void grade_rate(const p2p_analysis *analysis, p2p_graded_row *graded, run_facts run)
{
    const p2p_row *row = graded->row;
    double too_fast = too_fast_gbs(analysis, graded);
    if (row->value > too_fast) {
        graded->most_gbs = too_fast;
        return;
    }
    /* A link that was inferred from invalid rates must not become the others' target. */
    double most_pcie_gbs = most_host_gbs(analysis, p2p_first_gpu(graded));
    if (p2p_takes_route(graded, P2P_ROUTES_PCIE) && graded->nominal_gbs > most_pcie_gbs)
        graded->nominal_gbs = most_pcie_gbs;
    const p2p_rate_rule *rule = rate_rule_of(graded);
    graded->peak_gbs = peak_gbs(analysis, graded, rule);
    graded->alone_gbs = p2p_after_start_up(graded->peak_gbs, row->bytes, p2p_thresholds.start_ns);
    graded->start_ns = run.ungated ? p2p_thresholds.ungated_start_ns : p2p_thresholds.slow_start_ns;
    graded->slack = slack_of(analysis, graded);
    graded->similar_leeway = similar_leeway_of(graded, run);
    find_known_limit(analysis, graded);
    if (row->test->pattern->concurrent || row->remark == P2P_REMARK_ONE_WINDOW)
        return;
    graded->loaded = row->test->pattern->multicast; /* it goes at the pace of its slowest link */
    set_similar_shares(analysis, graded, rule);
    if (!p2p_op_measures_link(row->test->op)) {
        if (!row->test->pattern->multicast && graded->route_class != P2P_ROUTE_LOCAL)
            warn_if_gross(graded, graded->alone_gbs * graded->slack);
        return;
    }
    compare_with_staged(analysis, graded);
    compare_with_link(analysis, graded, rule);
}

static void grade_row(const p2p_analysis *analysis, p2p_graded_row *graded, run_facts run)
{
    const p2p_row *row = graded->row;
    p2p_unit unit = p2p_test_unit(row->test);
    graded->shrunk = run.shrunk && unit == P2P_UNIT_GBS && !p2p_row_is_swept(row);
    if (p2p_row_shows_rate(row))
        grade_rate(analysis, graded, run);
    else if (row->test->pattern->sweeps_sms &&
             (double)row->bytes >= p2p_thresholds.smallest_judged_bytes)
        grade_sm_sweep(analysis, graded);
    else if (graded->shrunk)
        graded->undecided = true;
    else if (unit == P2P_UNIT_GOPS && graded->route_class == P2P_ROUTE_NVLINK)
        graded->similar_bad = graded->reverse_bad = unmodelled_share_of(graded);
    else if (row->test->op->judged == P2P_JUDGED_AS_LATENCY && graded->scope != P2P_SCOPE_LOCAL &&
             row->test->pattern->alone && row->value > p2p_thresholds.most_latency_ns)
        p2p_set_grade(graded, P2P_GRADE_BAD, P2P_BASIS_LATENCY, row->value,
                      p2p_thresholds.most_latency_ns);
}

void p2p_grade_against_links(p2p_analysis *analysis)
{
    run_facts run = {.ungated = p2p_run_fact(analysis->run, P2P_FACT_UNGATED) != NULL,
                     .shrunk = p2p_run_fact(analysis->run, P2P_FACT_SHRUNK) != NULL};
    for (size_t i = 0; i < analysis->row_count; i++) {
        p2p_graded_row *graded = &analysis->rows[i];
        if (p2p_row_is_measured(graded->row))
            p2p_classify_row(analysis, graded);
        if (graded->route_class != P2P_ROUTE_NONE)
            grade_row(analysis, graded, run);
    }
    p2p_grade_simultaneous(analysis);
    p2p_grade_network(analysis);
}
