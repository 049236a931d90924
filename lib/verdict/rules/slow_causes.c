/* The causes of the slow rows that the state of the hardware does not explain. Each row gets one,
 * so the rules on speed cannot decide apart: the check of the first adds the findings of them all.
 */
#include "verdict/slow_causes.h"
#include "verdict/limit_match.h"

#include <stdlib.h>
#include <string.h>

extern const p2p_rule p2p_rule_acs, p2p_rule_collapse, p2p_rule_droop, p2p_rule_flaky_link,
    p2p_rule_iommu, p2p_rule_latency, p2p_rule_slow_gpu, p2p_rule_slow_host_link,
    p2p_rule_slow_link, p2p_rule_slow_memory, p2p_rule_slow_node;

/* Rows with one symptom, the rule that names their causes, and the routes that those explain. */
typedef struct search {
    p2p_symptom symptom;
    p2p_routes takes;
    const p2p_rule *rule; /* NULL if it depends on the component */
    p2p_routes explains;
} search;

/* A slow host link also slows the PCIe peer traffic that crosses it, so it comes first. */
static const search searches[] = {
    {P2P_SYMPTOM_SLOW, P2P_ROUTES_LOCAL, &p2p_rule_slow_memory, P2P_ROUTES_LOCAL},
    {P2P_SYMPTOM_SLOW, P2P_ROUTES_HOST, &p2p_rule_slow_host_link, P2P_ROUTES_PCIE},
    {P2P_SYMPTOM_SLOW, P2P_ROUTES_PEER & ~P2P_ROUTES_DETOUR, NULL, P2P_ROUTES_PEER},
    {P2P_SYMPTOM_SLOW, P2P_ROUTES_DETOUR, &p2p_rule_slow_host_link, P2P_ROUTES_DETOUR},
    {P2P_SYMPTOM_DROOP, P2P_ROUTES_LOCAL, &p2p_rule_droop, P2P_ROUTES_LOCAL},
    {P2P_SYMPTOM_DROOP, P2P_ROUTES_HOST, &p2p_rule_droop, P2P_ROUTES_PCIE},
    {P2P_SYMPTOM_DROOP, P2P_ROUTES_PEER, &p2p_rule_droop, P2P_ROUTES_PEER},
    {P2P_SYMPTOM_AT_TIMES, P2P_ROUTES_LOCAL, &p2p_rule_flaky_link, P2P_ROUTES_LOCAL},
    {P2P_SYMPTOM_AT_TIMES, P2P_ROUTES_HOST, &p2p_rule_flaky_link, P2P_ROUTES_PCIE},
    {P2P_SYMPTOM_AT_TIMES, P2P_ROUTES_PEER, &p2p_rule_flaky_link, P2P_ROUTES_PEER},
    {P2P_SYMPTOM_LATENCY, P2P_ROUTES_ALL, &p2p_rule_latency, P2P_ROUTES_ALL},
    {P2P_SYMPTOM_UNDER_LOAD, P2P_ROUTES_LOCAL, &p2p_rule_collapse, P2P_ROUTES_LOCAL},
    {P2P_SYMPTOM_UNDER_LOAD, P2P_ROUTES_HOST, &p2p_rule_collapse, P2P_ROUTES_HOST},
    {P2P_SYMPTOM_UNDER_LOAD, P2P_ROUTES_PEER, &p2p_rule_collapse, P2P_ROUTES_PEER},
};

#define SETTLE "a floor for these links in --limits settles it"
static const struct {
    const char *cause, *advice;
} known_limits[] = {
    [P2P_LIMITED_BY_HIDDEN_LINK] =
        {"This may be by design: a virtual machine's host can have a narrower or shared PCIe link "
         "above the GPU, which the guest cannot see",
         "Compare with another instance of this type; " SETTLE},
    [P2P_LIMITED_BY_ROOT_COMPLEX] =
        {"This may be by design: many CPUs forward simultaneous peer traffic slowly",
         "Compare with another such machine, and try jobs with NCCL_P2P_LEVEL=PXB; " SETTLE},
    [P2P_LIMITED_BY_PCIE_READS] =
        {"This may be by design: by the driver's default, some cards load from peers many times "
         "slower than they copy",
         "If copies are fast, try the driver's RMForceP2PType and RMPcieP2PType keys; " SETTLE},
    [P2P_LIMITED_BY_SHARING] =
        {"This may be by design: simultaneous transfers need not share a link evenly, and this "
         "GPU's add up to enough",
         "Measure the pair alone, and compare with another such machine; " SETTLE},
    [P2P_LIMITED_BY_COLD_START] =
        {"The tool does not warm up, so its first results can be low on a healthy machine",
         "Run it again, or run p2pbench on the machine"},
};

/* Whether no PCIe peer traffic was measured but the component's, and all of that is slow. */
static bool is_all_pcie_traffic(const p2p_analysis *analysis, const p2p_cause *cause)
{
    for (const p2p_graded_row *graded = analysis->rows;
         graded < analysis->rows + analysis->row_count; graded++)
        if (p2p_takes_route(graded, P2P_ROUTES_PCIE_PEER) &&
            !p2p_row_is_on(cause->component, graded))
            return false;
    return cause->bad_paths == cause->tested_paths;
}

/* Whether some GPUs that share no PCIe switch were measured, and a copy between them is fine. */
static bool other_paths_are_spared(const p2p_analysis *analysis)
{
    for (const p2p_graded_row *graded = analysis->rows;
         graded < analysis->rows + analysis->row_count; graded++)
        if (p2p_is_between_gpus(graded) && graded->row->test->op->judged == P2P_JUDGED_AS_COPY &&
            graded->slack > 0 && graded->grade == P2P_GRADE_FINE &&
            graded->route_class != P2P_ROUTE_PCIE_SWITCH && graded->route_class != P2P_ROUTE_DETOUR)
            return true;
    return false;
}

static const p2p_rule *rule_for_slow_peers(const p2p_analysis *analysis, const p2p_cause *cause)
{
    const p2p_graded_row *example = &analysis->rows[cause->example.origin];
    const p2p_gpu *gpu = &analysis->machine->gpus[p2p_first_gpu(example)];
    bool translated = p2p_takes_route(example, P2P_ROUTES_PCIE_PEER) && p2p_iommu_translates(gpu);
    if (cause->component.from >= 0 && !(translated && is_all_pcie_traffic(analysis, cause)))
        return cause->component.to >= 0 ? &p2p_rule_slow_link : &p2p_rule_slow_gpu;
    bool switch_only = example->route_class == P2P_ROUTE_PCIE_SWITCH &&
                       cause->bad_paths == cause->tested_paths && other_paths_are_spared(analysis);
    if (translated && (!switch_only || cause->component.from >= 0))
        return &p2p_rule_iommu;
    bool detours = example->basis == P2P_BASIS_FARTHER || gpu->acs == 1;
    return switch_only && detours ? &p2p_rule_acs : &p2p_rule_slow_node;
}

static const p2p_rule *rule_for(const p2p_analysis *analysis, const search *current,
                                const p2p_cause *cause)
{
    /* One slow transfer among many points to its own link, unless that is fast by itself. */
    bool own_link = current->symptom == P2P_SYMPTOM_UNDER_LOAD && cause->component.to >= 0 &&
                    !analysis->rows[cause->example.origin].measured_alone;
    own_link |= analysis->rows[cause->example.origin].row->test->pattern->multicast;
    return current->rule && !own_link ? current->rule : rule_for_slow_peers(analysis, cause);
}

/* One pair cannot prove a setting of the whole node, but its figures can point to one. */
static void hint_at_setting(p2p_finding *finding, const p2p_graded_row *example)
{
    if (example->basis == P2P_BASIS_FARTHER) {
        P2P_TEXT(finding->cause, P2P_ACS_CAUSE);
        P2P_TEXT(finding->advice, P2P_ACS_ADVICE);
    } else if (p2p_takes_route(example, P2P_ROUTES_PCIE_PEER | 1 << P2P_ROUTE_UNKNOWN) &&
               (example->basis == P2P_BASIS_STAGED || example->basis == P2P_BASIS_REVERSE ||
                example->measured < p2p_thresholds.load_unmapped * example->reference)) {
        P2P_TEXT(finding->cause, "An IOMMU that translates, a BAR1 that is small or unassigned, or "
                                 "a chipset that handles peer access (P2P) badly");
        P2P_TEXT(finding->advice,
                 P2P_IOMMU_ADVICE "; see BAR1 in nvidia-smi -q, and enable Resizable BAR and Above "
                                  "4G decoding. Until then, run jobs with NCCL_P2P_DISABLE=1");
    }
}

/* Says so if the example ran at a lower SM clock than its model of GPU reached in this run. */
static void hint_at_clock(const p2p_analysis *analysis, p2p_finding *finding,
                          const p2p_row *example)
{
    int slot = p2p_endpoint_slot(analysis->machine, example->executor), highest = 0;
    for (int other = 0; other < analysis->gpu_count && slot >= 0; other++)
        if (analysis->gpus[other].model == analysis->gpus[slot].model)
            highest = P2P_MAX(highest, analysis->machine->gpus[other].sm_mhz_high);
    if (slot >= 0) /* under load a GPU may stay a step below its highest clock */
        highest = P2P_MAX(highest, (int)(analysis->machine->gpus[slot].sm_mhz_max *
                                         (1 - p2p_thresholds.most_drift)));
    if (example->sm_mhz <= 0 || example->sm_mhz >= highest * (1 - p2p_thresholds.most_drift))
        return;
    p2p_add_evidence(finding, "the SM clock was %d MHz, and can be %d", example->sm_mhz, highest);
    P2P_TEXT(finding->cause, "The GPU's clocks are low: a power cap, or clocks that were locked");
    P2P_TEXT(finding->advice,
             "See nvidia-smi -q -d CLOCK,POWER,PERFORMANCE; nvidia-smi -rgc resets locked clocks");
}

/* Whether the site has said, with a floor of its own, what such links should reach. */
static bool has_site_floor(const p2p_analysis *analysis, const p2p_graded_row *example)
{
    const p2p_run *run = analysis->run;
    for (const p2p_graded_row *graded = analysis->rows;
         graded < analysis->rows + analysis->row_count; graded++) {
        bool alike =
            graded->route_class == example->route_class ||
            (graded->scope == P2P_SCOPE_HOST && example->known_limit == P2P_LIMITED_BY_HIDDEN_LINK);
        for (size_t i = 0; alike && i < run->limit_count; i++)
            if (run->limits[i].min > 0 && p2p_limit_applies(analysis, &run->limits[i], graded))
                return true;
    }
    return false;
}

/* Whether the last finding repeats the kind and subject of an earlier one. */
static bool is_repeat(const p2p_findings *findings, const p2p_finding *last)
{
    for (size_t i = 0; i + 1 < findings->count; i++)
        if (strcmp(findings->items[i].kind, last->kind) == 0 &&
            strcmp(findings->items[i].subject, last->subject) == 0 &&
            findings->items[i].severity <= last->severity &&
            strcmp(findings->items[i].cause, last->cause) == 0)
            return true;
    return false;
}

static void add_finding(const p2p_analysis *analysis, p2p_findings *findings,
                        const p2p_cause *cause, const p2p_rule *rule)
{
    const p2p_graded_row *example = &analysis->rows[cause->example.origin];
    bool whole_node = rule == &p2p_rule_iommu && cause->component.from >= 0;
    p2p_finding *finding =
        p2p_add_finding(findings, example->grade == P2P_GRADE_BAD ? P2P_FAIL : P2P_WARN,
                        whole_node ? p2p_host_component(analysis->machine, cause->component.from)
                                   : cause->component,
                        "%s", p2p_describe_slow_row(analysis, example).text);
    p2p_finding_set_rule(finding, rule);
    p2p_add_extent(finding, cause);
    if (example->by_known_limit) {
        P2P_TEXT(finding->cause, "%s", known_limits[example->known_limit].cause);
        P2P_TEXT(finding->advice, "%s", known_limits[example->known_limit].advice);
        if (example->known_limit != P2P_LIMITED_BY_COLD_START && has_site_floor(analysis, example))
            finding->severity = P2P_INFO;
    } else if (rule != &p2p_rule_iommu && rule != &p2p_rule_acs &&
               p2p_symptom_of(example) == P2P_SYMPTOM_SLOW) {
        hint_at_setting(finding, example);
    }
    if (!example->by_known_limit && !p2p_takes_route(example, P2P_ROUTES_PCIE))
        hint_at_clock(analysis, finding, example->row);
    findings->count -= findings->status == P2P_OK && is_repeat(findings, finding);
}

static void report_cause(const p2p_analysis *analysis, p2p_findings *findings,
                         const p2p_cause *cause, const void *context)
{
    const search *current = context;
    const p2p_graded_row *example = &analysis->rows[cause->example.origin];
    add_finding(analysis, findings, cause, rule_for(analysis, current, cause));
    /* A collapse has no typical depth: it leaves each transfer what it leaves. */
    if (current->symptom == P2P_SYMPTOM_UNDER_LOAD) {
        p2p_mark_explained(findings, cause->component, current->explains, 0);
        if (example->grade == P2P_GRADE_BAD)
            p2p_mark_loads_explained(findings, current->explains, 0);
    } else {
        p2p_explain_rows(findings, NULL, cause->component, current->explains);
    }
}

static size_t test_index(const p2p_row *row)
{
    return (size_t)(row->test - p2p_tests) + (row->series == P2P_SERIES_SOAK ? p2p_test_count : 0);
}

static bool is_sought(const p2p_graded_row *graded, const search *current, p2p_grade grade)
{
    return graded->grade == grade && p2p_symptom_of(graded) == current->symptom &&
           p2p_takes_route(graded, current->takes);
}

/* Returns how many slow rows are among the `count` observations. Tests differ in what they can
 * show, so a good row rules a cause out only if the same test is slow somewhere else. */
static size_t observe(const p2p_analysis *analysis, p2p_findings *findings, const search *current,
                      p2p_grade grade, size_t *count)
{
    bool *shows = calloc(2 * p2p_test_count, sizeof *shows); /* by test; then by test of the soak */
    size_t slow_rows = *count = 0;
    if (!shows)
        findings->status = p2p_out_of_memory();
    for (size_t i = 0; shows && i < analysis->row_count; i++)
        if (!findings->explained[i] && is_sought(&analysis->rows[i], current, grade)) {
            shows[test_index(analysis->rows[i].row)] = true;
            slow_rows++;
        }
    for (size_t i = 0; slow_rows > 0 && i < analysis->row_count; i++) {
        const p2p_graded_row *graded = &analysis->rows[i];
        if (graded->route_class == P2P_ROUTE_NONE || findings->explained[i] ||
            !p2p_takes_route(graded, current->takes) || !shows[test_index(graded->row)])
            continue;
        findings->observations[(*count)++] = p2p_observe_row(
            analysis, graded, is_sought(graded, current, grade) ? p2p_slow_row_weight(graded) : 0);
    }
    free(shows);
    return slow_rows;
}

/* A cause leaves out rows that are far slower than its others, and those then get their own. */
static void find_causes(const p2p_analysis *analysis, p2p_findings *findings, const search *current,
                        p2p_grade grade)
{
    size_t count, before = SIZE_MAX;
    for (size_t left;
         (left = observe(analysis, findings, current, grade, &count)) > 0 && left < before;
         before = left)
        p2p_report_causes(findings, count, report_cause, current);
}

static void check(const p2p_analysis *analysis, p2p_findings *findings)
{
    static const p2p_grade grades[] = {P2P_GRADE_BAD, P2P_GRADE_DOUBTFUL};
    bool any_slow = false;
    for (size_t i = 0; i < analysis->row_count; i++)
        any_slow |= analysis->rows[i].grade != P2P_GRADE_FINE;
    for (size_t i = 0; i < P2P_COUNT(grades) && any_slow; i++)
        for (const search *current = searches; current < searches + P2P_COUNT(searches); current++)
            find_causes(analysis, findings, current, grades[i]);
}

const p2p_rule p2p_rule_slow_host_link = {
    .name = "slow-host-link",
    .verdict = P2P_VERDICT_FAIL,
    .priority = 149,
    .cause = "A narrow or slow PCIe link, remote or slow host memory, or other traffic on the host",
    .advice =
        "Check the link under load with lspci -vv, then the NUMA placement and the memory modules",
    .check = check,
};
