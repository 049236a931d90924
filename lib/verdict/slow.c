/* Turns graded rows into findings, each row accounted for once, by the likeliest cause. */
#include "store/cell.h"
#include "verdict/reduce.h"

#include <math.h>
#include <string.h>

#define LINED_UP_SHARE 0.75 /* of a GPU's pairs: doubts that line up like this are no noise */

static bool is_open(const p2p_row_view *view)
{
    return view->grade != P2P_GRADE_FINE && !view->explained;
}

/* One-way figures tell a direction best, copies are the plainest, and then the slowest wins. */
static double weight_of(const p2p_row_view *view)
{
    const p2p_test *test = view->row->test;
    double shortfall =
        1 - fmin(view->measured, view->reference) / fmax(view->measured, view->reference);
    bool one_way = test->pattern == P2P_PATTERN_PAIRS && view->row->series == P2P_SERIES_NONE;
    return 1 + fmax(shortfall, 0) + (one_way ? 4 : 0) + (p2p_ops[test->op].kernel ? 0 : 1) +
           (view->basis == P2P_BASIS_STAGED ? 1 : 0);
}

static p2p_phrase describe(const p2p_inquiry *inquiry, const p2p_row_view *view)
{
    static const char *const references[] = {
        [P2P_BASIS_LINK] = "expected of its link",
        [P2P_BASIS_FULL_LINK] = "expected of this card in an x16 slot of its own generation",
        [P2P_BASIS_LIKE] = "that similar links reach",
        [P2P_BASIS_REVERSE] = "of the other direction",
        [P2P_BASIS_FARTHER] = "of pairs that are farther apart",
        [P2P_BASIS_STAGED] = "of a copy staged through the host",
        [P2P_BASIS_UNSTEADY] = "that it reaches at other times",
        [P2P_BASIS_LOAD] = "that is its share of the links",
    };
    p2p_phrase text, name = p2p_row_name(inquiry->machine, view->row);
    if (view->basis == P2P_BASIS_LATENCY)
        P2P_TEXT(text.text, "%s takes %s us, where a healthy one takes under 100", name.text,
                 p2p_figure_label(view->measured / 1e3).text);
    else
        P2P_TEXT(text.text, "%s %s %s %s, %.0f%% of the %s %s", name.text,
                 view->basis == P2P_BASIS_UNSTEADY ? "drops to" : "reaches",
                 p2p_figure_label(view->measured).text,
                 p2p_unit_names[p2p_test_unit(view->row->test)],
                 100 * view->measured / view->reference, p2p_figure_label(view->reference).text,
                 references[view->basis]);
    return text;
}

typedef bool row_filter(const p2p_row_view *view);

/* Transfers that run together slow each other, so any slow part explains those of all others. */
static void explain_loads(p2p_inquiry *inquiry, row_filter *applies)
{
    for (p2p_row_view *view = inquiry->rows; view < inquiry->rows + inquiry->row_count; view++)
        view->explained |= is_open(view) && view->basis == P2P_BASIS_LOAD && applies(view);
}

/* Marks a part's rows that `applies` accepts as explained, and returns the worst that was open, or
 * NULL. Its fine rows go too, or they would pass for proof that a second cause spares the part. */
static const p2p_row_view *explain(p2p_inquiry *inquiry, p2p_component part, row_filter *applies)
{
    const p2p_row_view *worst = NULL;
    for (size_t i = 0; i < inquiry->row_count; i++) {
        p2p_row_view *view = &inquiry->rows[i];
        if (!p2p_view_covered(part, view) || !applies(view))
            continue;
        if (is_open(view) && (!worst || view->grade > worst->grade ||
                              (view->grade == worst->grade && weight_of(view) > weight_of(worst))))
            worst = view;
        view->explained = true;
    }
    if (worst && worst->grade == P2P_GRADE_BAD)
        explain_loads(inquiry, applies);
    return worst;
}

static bool any_row(const p2p_row_view *view)
{
    return view != NULL;
}

static bool over_nvlink(const p2p_row_view *view)
{
    return view->lane == P2P_ROUTE_NVLINK;
}

static bool over_pcie(const p2p_row_view *view)
{
    return view->lane != P2P_ROUTE_NVLINK && view->lane != P2P_ROUTE_LOCAL;
}

static bool between_gpus(const p2p_row_view *view)
{
    return view->scope == P2P_SCOPE_PEER;
}

static bool by_detour(const p2p_row_view *view)
{
    return view->lane == P2P_ROUTE_DETOUR;
}

static bool by_usual_path(const p2p_row_view *view)
{
    return between_gpus(view) && !by_detour(view);
}

static bool with_host(const p2p_row_view *view)
{
    return view->scope == P2P_SCOPE_HOST;
}

static bool within_gpu(const p2p_row_view *view)
{
    return view->scope == P2P_SCOPE_LOCAL;
}

p2p_grade p2p_explain_rows(p2p_inquiry *inquiry, p2p_finding *finding, p2p_component part,
                           p2p_medium medium)
{
    static row_filter *const filters[] = {
        [P2P_OVER_NVLINK] = over_nvlink, [P2P_OVER_PCIE] = over_pcie, [P2P_OVER_ANY] = any_row};
    const p2p_row_view *worst = explain(inquiry, part, filters[medium]);
    if (worst && finding)
        p2p_add_evidence(finding, "%s", describe(inquiry, worst).text);
    return worst ? worst->grade : P2P_GRADE_FINE;
}

static bool is_at_work(const p2p_gpu *gpu)
{
    return gpu->other_processes > 0 && gpu->utilization >= P2P_BUSY_UTILIZATION;
}

static void report_busy(p2p_inquiry *inquiry, int slot, const char *what, const p2p_row_view *worst)
{
    const p2p_gpu *gpu = &inquiry->machine->gpus[slot];
    p2p_finding *finding =
        p2p_add_finding(inquiry, P2P_FINDING_BUSY, P2P_WARN, P2P_GPU(slot), "%s", what);
    if (gpu->other_processes > 0)
        p2p_add_evidence(finding, "other processes on it: %d", gpu->other_processes);
    if (gpu->utilization >= P2P_BUSY_UTILIZATION)
        p2p_add_evidence(finding, "%d%% in use before the run", gpu->utilization);
    if (worst)
        p2p_add_evidence(finding, "%s", describe(inquiry, worst).text);
}

/* A process without load may be idle, and load without a process may be the end of the last job.
 * Either of them alone is reported only if it has slow figures to excuse. */
static void check_used_gpu(p2p_inquiry *inquiry, int slot)
{
    const p2p_row_view *worst = explain(inquiry, P2P_GPU(slot), any_row);
    if (!is_at_work(&inquiry->machine->gpus[slot]) && !(worst && worst->grade == P2P_GRADE_BAD))
        return;
    explain_loads(inquiry, any_row);
    report_busy(inquiry, slot, "it is busy", worst);
}

static bool over_uplink(const p2p_row_view *view)
{
    return over_pcie(view) && view->lane != P2P_ROUTE_PCIE_SWITCH;
}

/* Another job's GPU takes its share of the uplink that it has in common with one of ours. */
static void check_neighbour(p2p_inquiry *inquiry, int neighbour)
{
    const p2p_gpu *gpus = inquiry->machine->gpus, *other = &gpus[neighbour];
    for (int slot = 0; slot < inquiry->gpu_count && other->pci_root[0]; slot++) {
        if (gpus[slot].state != P2P_GPU_USED || gpus[slot].host != other->host ||
            strcmp(gpus[slot].pci_root, other->pci_root) != 0)
            continue;
        const p2p_row_view *worst = explain(inquiry, P2P_GPU(slot), over_uplink);
        if (!worst || worst->grade != P2P_GRADE_BAD)
            continue;
        p2p_phrase what;
        P2P_TEXT(what.text, "it is busy, and shares its PCIe uplink with %s",
                 p2p_gpu_label(inquiry->machine, slot).text);
        report_busy(inquiry, neighbour, what.text, worst);
    }
}

void p2p_check_busy(p2p_inquiry *inquiry)
{
    for (int slot = 0; slot < inquiry->gpu_count; slot++)
        if (inquiry->gpus[slot].maybe_busy)
            check_used_gpu(inquiry, slot);
    for (int slot = 0; slot < inquiry->gpu_count; slot++)
        if (inquiry->machine->gpus[slot].state != P2P_GPU_USED &&
            is_at_work(&inquiry->machine->gpus[slot]))
            check_neighbour(inquiry, slot);
}

/* One pass over the rows: which it takes, what it calls their causes, and what those explain. */
typedef struct pass {
    row_filter *takes;
    p2p_basis first_basis, last_basis;
    p2p_finding_type kind; /* P2P_FINDING_SLOW_LINK stands for all kinds of slow peer traffic */
    row_filter *explains;
} pass;

static const pass passes[] = {
    {within_gpu, P2P_BASIS_LINK, P2P_BASIS_STAGED, P2P_FINDING_SLOW_MEMORY, within_gpu},
    {with_host, P2P_BASIS_LINK, P2P_BASIS_STAGED, P2P_FINDING_SLOW_HOST, over_pcie},
    {by_usual_path, P2P_BASIS_LINK, P2P_BASIS_STAGED, P2P_FINDING_SLOW_LINK, between_gpus},
    {by_detour, P2P_BASIS_LINK, P2P_BASIS_STAGED, P2P_FINDING_SLOW_HOST, by_detour},
    {between_gpus, P2P_BASIS_UNSTEADY, P2P_BASIS_UNSTEADY, P2P_FINDING_FLAKY, between_gpus},
    {any_row, P2P_BASIS_LATENCY, P2P_BASIS_LATENCY, P2P_FINDING_LATENCY, any_row},
    {any_row, P2P_BASIS_LOAD, P2P_BASIS_LOAD, P2P_FINDING_COLLAPSE, any_row},
};

static bool iommu_translates(const p2p_gpu *gpu)
{
    return strcmp(gpu->iommu, "translating") == 0 && gpu->virtualized != 1;
}

static p2p_finding_type kind_of_slow_peers(const p2p_inquiry *inquiry, const p2p_old_cause *cause)
{
    const p2p_row_view *example = cause->example;
    const p2p_gpu *gpu = &inquiry->machine->gpus[cause->worst.from];
    if (cause->part.from >= 0)
        return cause->part.to >= 0 ? P2P_FINDING_SLOW_LINK : P2P_FINDING_SLOW_GPU;
    bool switch_only = example->lane == P2P_ROUTE_PCIE_SWITCH && cause->cells == cause->tested &&
                       cause->cells < inquiry->gpu_count * (inquiry->gpu_count - 1);
    if (example->lane >= P2P_ROUTE_PCIE && iommu_translates(gpu) && !switch_only)
        return P2P_FINDING_IOMMU;
    bool detours = example->basis == P2P_BASIS_FARTHER || gpu->acs == 1;
    return switch_only && detours ? P2P_FINDING_ACS : P2P_FINDING_SLOW_NODE;
}

/* One pair cannot prove a setting of the whole node, but its figures can point to one. */
static void hint_at_setting(p2p_finding *finding, const p2p_row_view *example)
{
    p2p_finding hint;
    if (example->basis == P2P_BASIS_FARTHER) {
        p2p_finding_init(&hint, P2P_FINDING_ACS, P2P_FAIL);
    } else if (example->basis == P2P_BASIS_STAGED && example->lane != P2P_ROUTE_NVLINK) {
        p2p_finding_init(&hint, P2P_FINDING_IOMMU, P2P_FAIL);
        P2P_TEXT(hint.cause, "An IOMMU that translates peer traffic, or a driver or chipset that "
                             "claims peer access but handles it badly");
    } else {
        return;
    }
    P2P_TEXT(finding->cause, "%s", hint.cause);
    P2P_TEXT(finding->advice, "%s", hint.advice);
}

static void report_cause(p2p_inquiry *inquiry, const p2p_old_cause *cause, const void *context)
{
    const pass *current = context;
    const p2p_row_view *example = cause->example;
    p2p_finding_type kind = current->kind;
    if (kind == P2P_FINDING_SLOW_LINK)
        kind = kind_of_slow_peers(inquiry, cause);
    bool bad = example->grade == P2P_GRADE_BAD;
    p2p_finding *finding = p2p_add_finding(inquiry, kind, bad ? P2P_FAIL : P2P_WARN, cause->part,
                                           "%s", describe(inquiry, example).text);
    p2p_add_extent(finding, cause);
    if (kind != P2P_FINDING_IOMMU && kind != P2P_FINDING_ACS)
        hint_at_setting(finding, example);
    explain(inquiry, cause->part, current->explains);
}

static void run_pass(p2p_inquiry *inquiry, const pass *current, p2p_grade grade)
{
    p2p_grid grid;
    if (!p2p_grid_open(&grid, inquiry))
        return;
    for (size_t i = 0; i < inquiry->row_count; i++) {
        const p2p_row_view *view = &inquiry->rows[i];
        if (view->lane == P2P_ROUTE_NONE || view->explained || !current->takes(view))
            continue;
        bool counts = view->grade == grade && view->basis >= current->first_basis &&
                      view->basis <= current->last_basis;
        if (current->first_basis != P2P_BASIS_LOAD || p2p_test_is_collective(view->row->test))
            p2p_grid_note_row(&grid, view, counts ? weight_of(view) : 0);
    }
    p2p_grid_reduce(&grid, report_cause, current);
}

static bool is_slow_nvlink(const p2p_row_view *view)
{
    return is_open(view) && view->basis < P2P_BASIS_UNSTEADY && over_nvlink(view);
}

/* One lost link of 18 costs 5.6%, which a single pair cannot prove but a whole GPU can. */
static void confirm_lined_up(p2p_inquiry *inquiry, const p2p_old_cause *cause, const void *unused)
{
    (void)unused;
    if (cause->part.from < 0 || cause->part.to >= 0 ||
        cause->cells < LINED_UP_SHARE * cause->tested)
        return;
    for (size_t i = 0; i < inquiry->row_count; i++)
        if (is_slow_nvlink(&inquiry->rows[i]) && p2p_view_covered(cause->part, &inquiry->rows[i]))
            inquiry->rows[i].grade = P2P_GRADE_BAD;
}

static bool any_is_open(const p2p_inquiry *inquiry)
{
    for (size_t i = 0; i < inquiry->row_count; i++)
        if (is_open(&inquiry->rows[i]))
            return true;
    return false;
}

void p2p_confirm_doubts(p2p_inquiry *inquiry)
{
    p2p_grid grid;
    if (!any_is_open(inquiry) || !p2p_grid_open(&grid, inquiry))
        return;
    for (size_t i = 0; i < inquiry->row_count; i++) {
        const p2p_row_view *view = &inquiry->rows[i];
        if (p2p_view_is_pair(view) && over_nvlink(view) && !view->explained)
            p2p_grid_note_row(&grid, view, is_slow_nvlink(view));
    }
    p2p_grid_reduce(&grid, confirm_lined_up, NULL);
}

/* Settings that endanger PCIe peer traffic even where no figure shows it. */
static void warn_of_settings(p2p_inquiry *inquiry)
{
    bool iommu = false, acs = false;
    for (size_t i = 0; i < inquiry->row_count; i++) {
        const p2p_row_view *view = &inquiry->rows[i];
        if (view->lane < P2P_ROUTE_PCIE)
            continue;
        const p2p_gpu *gpu = &inquiry->machine->gpus[view->src];
        iommu |= iommu_translates(gpu);
        acs |= view->lane == P2P_ROUTE_PCIE_SWITCH && gpu->acs == 1;
    }
    if (iommu && !p2p_run_has_finding(inquiry->run, P2P_FINDING_IOMMU))
        p2p_add_finding(
            inquiry, P2P_FINDING_IOMMU, P2P_WARN, P2P_NODE,
            "the IOMMU translates, which NVIDIA does not support for PCIe peer traffic on "
            "bare metal");
    if (acs && !p2p_run_has_finding(inquiry->run, P2P_FINDING_ACS))
        p2p_add_finding(inquiry, P2P_FINDING_ACS, P2P_WARN, P2P_NODE,
                        "ACS redirects peer traffic on a switch that GPUs share");
}

void p2p_check_speed(p2p_inquiry *inquiry)
{
    if (any_is_open(inquiry)) {
        for (size_t i = 0; i < P2P_COUNT(passes); i++)
            run_pass(inquiry, &passes[i], P2P_GRADE_BAD);
        for (size_t i = 0; i < P2P_COUNT(passes); i++)
            run_pass(inquiry, &passes[i], P2P_GRADE_DOUBTFUL);
    }
    warn_of_settings(inquiry);
}
