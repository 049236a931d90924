#include "verdict/slow_causes.h"

#include <stdlib.h>
#include <string.h>

/* One pass over the rows: which it takes, what it calls their causes, and what those explain. */
typedef struct pass {
    p2p_routes takes;
    p2p_slow_cause type; /* P2P_SLOW_LINK stands for all types of slow peer traffic */
    p2p_routes explains;
} pass;

static const pass passes[] = {
    {P2P_ROUTES_LOCAL, P2P_SLOW_MEMORY, P2P_ROUTES_LOCAL},
    {P2P_ROUTES_HOST, P2P_SLOW_HOST_LINK, P2P_ROUTES_PCIE},
    {P2P_ROUTES_PEER & ~P2P_ROUTES_DETOUR, P2P_SLOW_LINK, P2P_ROUTES_PEER},
    {P2P_ROUTES_DETOUR, P2P_SLOW_HOST_LINK, P2P_ROUTES_DETOUR},
    {P2P_ROUTES_PEER, P2P_SLOW_AT_TIMES, P2P_ROUTES_PEER},
    {P2P_ROUTES_ALL, P2P_SLOW_LATENCY, P2P_ROUTES_ALL},
    {P2P_ROUTES_ALL, P2P_SLOW_UNDER_LOAD, P2P_ROUTES_ALL},
};

typedef struct search {
    p2p_slow_cause wanted;
    const pass *pass;
    bool *explained; /* by earlier rules, and by the causes found so far */
} search;

static bool is_symptom_of(p2p_slow_cause type, const p2p_graded_row *graded)
{
    if (type == P2P_SLOW_AT_TIMES)
        return graded->basis == P2P_BASIS_UNSTEADY;
    if (type == P2P_SLOW_LATENCY)
        return graded->basis == P2P_BASIS_LATENCY;
    return type == P2P_SLOW_UNDER_LOAD ? graded->basis == P2P_BASIS_LOAD
                                       : p2p_is_plainly_slow(graded);
}

bool p2p_iommu_translates(const p2p_gpu *gpu)
{
    return strcmp(gpu->iommu, "translating") == 0 && gpu->virtualized != 1;
}

static p2p_slow_cause type_of_slow_peers(const p2p_analysis *analysis, const p2p_cause *cause)
{
    const p2p_graded_row *example = &analysis->rows[cause->example.origin];
    const p2p_gpu *gpu = &analysis->machine->gpus[P2P_MAX(example->src, 0)];
    if (cause->component.from >= 0)
        return cause->component.to >= 0 ? P2P_SLOW_LINK : P2P_SLOW_GPU;
    bool switch_only = example->route_class == P2P_ROUTE_PCIE_SWITCH &&
                       cause->bad_paths == cause->tested_paths &&
                       cause->bad_paths < analysis->gpu_count * (analysis->gpu_count - 1);
    if (p2p_takes_route(example, P2P_ROUTES_PCIE_PEER) && p2p_iommu_translates(gpu) && !switch_only)
        return P2P_SLOW_BY_IOMMU;
    bool detours = example->basis == P2P_BASIS_FARTHER || gpu->acs == 1;
    return switch_only && detours ? P2P_SLOW_BY_ACS : P2P_SLOW_NODE;
}

/* One pair cannot prove a setting of the whole node, but its figures can point to one. */
static void hint_at_setting(p2p_finding *finding, const p2p_graded_row *example)
{
    if (example->basis == P2P_BASIS_FARTHER) {
        P2P_TEXT(finding->cause, P2P_ACS_CAUSE);
        P2P_TEXT(finding->advice, P2P_ACS_ADVICE);
    } else if (example->basis == P2P_BASIS_STAGED && example->route_class != P2P_ROUTE_NVLINK) {
        P2P_TEXT(finding->cause, "An IOMMU that translates peer traffic, or a driver or chipset "
                                 "that claims peer access but handles it badly");
        P2P_TEXT(finding->advice, P2P_IOMMU_ADVICE);
    }
}

static void report_cause(const p2p_analysis *analysis, p2p_findings *findings,
                         const p2p_cause *cause, const void *context)
{
    const search *current = context;
    const p2p_graded_row *example = &analysis->rows[cause->example.origin];
    p2p_slow_cause type = current->pass->type == P2P_SLOW_LINK ? type_of_slow_peers(analysis, cause)
                                                               : current->pass->type;
    p2p_mark_explained(analysis, current->explained, cause->component, current->pass->explains);
    if (type != current->wanted)
        return;
    p2p_finding *finding =
        p2p_add_finding(findings, example->grade == P2P_GRADE_BAD ? P2P_FAIL : P2P_WARN,
                        cause->component, "%s", p2p_describe_slow_row(analysis, example).text);
    p2p_add_extent(finding, cause);
    if (type != P2P_SLOW_BY_IOMMU && type != P2P_SLOW_BY_ACS)
        hint_at_setting(finding, example);
}

static void run_pass(const p2p_analysis *analysis, p2p_findings *findings, const search *current,
                     p2p_grade grade)
{
    size_t count = 0;
    p2p_slow_cause type = current->pass->type;
    for (size_t i = 0; i < analysis->row_count; i++) {
        const p2p_graded_row *graded = &analysis->rows[i];
        if (graded->route_class == P2P_ROUTE_NONE || current->explained[i] ||
            !p2p_takes_route(graded, current->pass->takes) ||
            (type == P2P_SLOW_UNDER_LOAD && !graded->row->test->pattern->concurrent))
            continue;
        bool slow = graded->grade == grade && is_symptom_of(type, graded);
        findings->observations[count++] =
            p2p_observe_row(analysis, graded, slow ? p2p_slow_row_weight(graded) : 0);
    }
    p2p_report_causes(findings, count, report_cause, current);
}

size_t p2p_report_slow(const p2p_analysis *analysis, p2p_findings *findings, p2p_slow_cause type)
{
    bool any_slow = false;
    for (size_t i = 0; i < analysis->row_count; i++)
        any_slow |= analysis->rows[i].grade != P2P_GRADE_FINE && !findings->explained[i];
    if (!any_slow)
        return 0;
    search current = {type, .explained = calloc(analysis->row_count, sizeof(bool))};
    if (!current.explained) {
        findings->status = p2p_out_of_memory();
        return 0;
    }
    memcpy(current.explained, findings->explained, analysis->row_count * sizeof(bool));
    size_t before = findings->count;
    for (current.pass = passes; current.pass < passes + P2P_COUNT(passes); current.pass++)
        run_pass(analysis, findings, &current, P2P_GRADE_BAD);
    for (current.pass = passes; current.pass < passes + P2P_COUNT(passes); current.pass++)
        run_pass(analysis, findings, &current, P2P_GRADE_DOUBTFUL);
    free(current.explained);
    return findings->count - before;
}
