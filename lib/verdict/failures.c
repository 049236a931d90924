#include "verdict/failures.h"
#include "verdict/network_causes.h"

#include <string.h>

static p2p_finding *report_row(p2p_findings *findings, p2p_component component, const p2p_row *row)
{
    static const char *const what[] = {[P2P_ROW_CORRUPT] = "delivered wrong data",
                                       [P2P_ROW_FAILED] = "failed",
                                       [P2P_ROW_TIMEOUT] = "timed out"};
    return p2p_add_finding(findings, P2P_FAIL, component, "%s %s%s%s",
                           p2p_row_name(findings->analysis->machine, row).text, what[row->status],
                           row->reason[0] ? ": " : "", row->reason);
}

enum {
    CUDA_ECC_ERROR = 214,
    CUDA_NVLINK_ERROR = 220
};

bool p2p_is_hardware_error(int cuda_error)
{
    return cuda_error == CUDA_ECC_ERROR || cuda_error == CUDA_NVLINK_ERROR;
}

bool p2p_is_multicast_failure(const p2p_row *row)
{
    if (row->status == P2P_ROW_INVALID)
        return row->remark == P2P_REMARK_FABRIC_MANAGER || row->remark == P2P_REMARK_NO_MULTICAST;
    return row->test->op->multicast && !p2p_is_hardware_error(row->cuda_error) &&
           (row->status == P2P_ROW_FAILED || row->status == P2P_ROW_TIMEOUT);
}

bool p2p_stopped_by_multicast(const p2p_run *run)
{
    bool found = false;
    for (const p2p_row *row = run->rows; row && row < run->rows + run->row_count; row++) {
        if (row->pending && !row->test->op->multicast)
            return false;
        found |= row->status != P2P_ROW_INVALID && p2p_is_multicast_failure(row);
    }
    return found;
}

bool p2p_lacks_driver(const p2p_run *run, size_t host)
{
    p2p_start_error error =
        host < run->machine.host_count ? run->machine.hosts[host].start_error : P2P_START_OK;
    return (error == P2P_START_NO_DRIVER || error == P2P_START_DRIVER_MISMATCH) &&
           p2p_run_fact(run, P2P_FACT_EXPECT_GPUS);
}

/* Replaces the rule's general cause and advice where the failed row says more. */
static void refine_advice(const p2p_analysis *analysis, p2p_finding *finding,
                          const p2p_cause *cause)
{
    const p2p_graded_row *example = &analysis->rows[cause->example.origin];
    const p2p_row *row = example->row;
    bool pair = p2p_is_between_gpus(example) && cause->example.src != cause->example.dst;
    if (row->remark == P2P_REMARK_REFUSED) {
        P2P_TEXT(finding->cause,
                 "The driver offers peer access but cannot map the memory: BAR1 is small or "
                 "unassigned, or the IOMMU or the NVLink fabric refuses it");
        P2P_TEXT(finding->advice, "Look for NVRM and BAR errors in dmesg; enable Above 4G Decoding "
                                  "and Resizable BAR in the BIOS, or reset the GPUs");
    } else if (row->cuda_error == CUDA_ECC_ERROR) {
        P2P_TEXT(finding->cause, "An uncorrectable ECC error in GPU memory");
    } else if (row->test->op->multicast ||
               (pair && cause->component.from < 0 && row->path == P2P_PATH_NVSWITCH)) {
        P2P_TEXT(finding->cause, "The NVLink fabric: an NVSwitch, or the fabric manager's routing");
        P2P_TEXT(finding->advice,
                 "Drain the node; read the fabric manager's log and look for SXid errors in dmesg; "
                 "then stop nvidia-fabricmanager, reset all GPUs and start it again");
    } else if (pair && row->path == P2P_PATH_PCIE) {
        P2P_TEXT(finding->cause, "Peer access (P2P) over PCIe is broken: an IOMMU that translates, "
                                 "ACS, or a driver or chipset that claims it wrongly");
        P2P_TEXT(finding->advice,
                 "Distrust recent multi-GPU results. On bare metal, boot with iommu=pt and turn "
                 "ACS off; update the driver, and look for Xid errors in dmesg");
    }
    if (pair && row->path != P2P_PATH_STAGED && !row->test->op->multicast)
        P2P_TEXT_ADD(finding->advice, ". ",
                     "As a stopgap, NCCL_P2P_DISABLE=1 makes NCCL avoid P2P");
}

static void report_cause(const p2p_analysis *analysis, p2p_findings *findings,
                         const p2p_cause *cause, const void *unused)
{
    (void)unused;
    p2p_finding *finding =
        report_row(findings, cause->component, analysis->rows[cause->example.origin].row);
    if (cause->bad_observations > 1)
        p2p_add_evidence(finding, "%d rows in all", cause->bad_observations);
    p2p_add_extent(finding, cause);
    refine_advice(analysis, finding, cause);
}

/* The best evidence is a one-way row, which tells the
 * direction; then one that saw wrong words itself; then the one that involves the fewest
 * components. */
static double weight_of(const p2p_graded_row *graded)
{
    const p2p_row *row = graded->row;
    return 1 + 8 * (row->test->pattern->alone) + 4 * (row->remark == P2P_REMARK_NONE) +
           2 * (graded->scope == P2P_SCOPE_LOCAL) + (graded->scope == P2P_SCOPE_HOST);
}

bool p2p_failed_with_others(const p2p_row *row)
{
    return row->status == P2P_ROW_FAILED && row->remark == P2P_REMARK_ONE_OF_MANY &&
           !p2p_is_multicast_failure(row);
}

/* The GPU that is known to have failed by itself, if any. */
static int culprit_of(const p2p_graded_row *graded)
{
    if (graded->row->remark == P2P_REMARK_IN_SRC)
        return graded->src;
    return graded->row->remark == P2P_REMARK_IN_DST ? graded->dst : P2P_UNKNOWN;
}

/* Which GPUs the rows with one status touch. */
typedef struct failed_gpus {
    int pair_rows[P2P_MAX_GPUS];
    bool bad_memory[P2P_MAX_GPUS];
    bool any_single_transfer;
} failed_gpus;

static bool involves_all_gpus(const p2p_row *row)
{
    return row->src.kind == P2P_END_ALL || row->dst.kind == P2P_END_ALL;
}

static void count_failures(const p2p_analysis *analysis, p2p_row_status status, failed_gpus *gpus)
{
    for (size_t i = 0; i < analysis->row_count; i++) {
        const p2p_graded_row *graded = &analysis->rows[i];
        if (graded->row->status != status)
            continue;
        gpus->any_single_transfer |= !involves_all_gpus(graded->row);
        if (graded->row->remark == P2P_REMARK_BAD_MEMORY && graded->dst >= 0)
            gpus->bad_memory[graded->dst] = true;
        if (p2p_is_between_gpus(graded)) {
            gpus->pair_rows[graded->src]++;
            gpus->pair_rows[graded->dst]++;
        }
    }
}

static bool helps_to_locate(const p2p_graded_row *graded, const failed_gpus *gpus)
{
    const p2p_row *row = graded->row;
    /* The network, bad memory and a failed multicast are located by themselves. */
    if (row->path == P2P_PATH_NETWORK || (graded->src >= 0 && gpus->bad_memory[graded->src]) ||
        (graded->dst >= 0 && gpus->bad_memory[graded->dst]) || p2p_is_multicast_failure(row))
        return false;
    /* A total, a multicast or a collective fails with any one link that it uses. */
    if (involves_all_gpus(row))
        return !gpus->any_single_transfer;
    /* A hang ends the run, and rows that it never reached do not clear a GPU that failed twice. */
    return !row->pending || !p2p_is_between_gpus(graded) ||
           (gpus->pair_rows[graded->src] < 2 && gpus->pair_rows[graded->dst] < 2);
}

void p2p_report_failed_rows(const p2p_analysis *analysis, p2p_findings *findings,
                            p2p_row_status status)
{
    failed_gpus gpus = {.any_single_transfer = false};
    count_failures(analysis, status, &gpus);
    const p2p_row *first = NULL;
    size_t count = 0, before = findings->count;
    for (size_t i = 0; i < analysis->row_count; i++) {
        const p2p_graded_row *graded = &analysis->rows[i];
        if (!helps_to_locate(graded, &gpus))
            continue;
        bool failed = graded->row->status == status && !p2p_failed_with_others(graded->row);
        p2p_observation seen = p2p_observe_row(analysis, graded, failed ? weight_of(graded) : 0);
        int culprit = failed ? culprit_of(graded) : P2P_UNKNOWN;
        if (culprit >= 0)
            seen.src = seen.dst = culprit;
        findings->observations[count++] = seen;
        if (failed && !first)
            first = graded->row;
    }
    p2p_report_causes(findings, count, report_cause, NULL);
    if (first && findings->count == before)
        report_row(findings, P2P_NODE, first);
    p2p_report_network_failures(analysis, findings, status);
}

size_t p2p_report_gaps(const p2p_analysis *analysis, p2p_findings *findings, const char *what,
                       bool (*is_gap)(const p2p_analysis *, const p2p_graded_row *))
{
    const p2p_row *first = NULL;
    size_t count = 0;
    for (size_t i = 0; i < analysis->row_count; i++)
        if (is_gap(analysis, &analysis->rows[i]) && count++ == 0)
            first = analysis->rows[i].row;
    if (first)
        p2p_add_finding(findings, P2P_WARN, P2P_NODE, "%zu of %zu figures %s, first %s%s%s", count,
                        analysis->row_count, what, p2p_row_name(analysis->machine, first).text,
                        first->reason[0] ? ": " : "", first->reason);
    return count;
}

bool p2p_gpu_has_rows(const p2p_analysis *analysis, int slot)
{
    for (size_t i = 0; i < analysis->row_count; i++)
        if (p2p_row_is_on(P2P_GPU(slot), &analysis->rows[i]))
            return true;
    return false;
}

bool p2p_lost_a_gpu_midway(const p2p_analysis *analysis)
{
    for (int slot = 0; slot < analysis->gpu_count; slot++)
        if (analysis->machine->gpus[slot].state == P2P_GPU_LOST && p2p_gpu_has_rows(analysis, slot))
            return true;
    return false;
}

bool p2p_start_failed_with(const p2p_run *run, const char *error)
{
    const char *fact = p2p_run_fact(run, P2P_FACT_START_ERROR);
    return fact && (!error || strcmp(fact, error) == 0);
}

const char *p2p_why_stopped(const p2p_run *run, const char *otherwise)
{
    const char *stopped = p2p_run_fact(run, P2P_FACT_STOPPED);
    return stopped && *stopped ? stopped : otherwise;
}

void p2p_report_skipped_between_hosts(const p2p_analysis *analysis, p2p_findings *findings,
                                      bool within_clique)
{
    const p2p_gpu *gpus = analysis->machine->gpus;
    const p2p_graded_row *first = NULL;
    size_t count = 0;
    for (const p2p_graded_row *graded = analysis->rows;
         graded < analysis->rows + analysis->row_count; graded++)
        if (p2p_is_between_gpus(graded) && graded->row->status == P2P_ROW_SKIPPED &&
            !graded->row->pending && graded->row->path != P2P_PATH_NETWORK &&
            graded->row->src.host != graded->row->dst.host &&
            p2p_link_of(analysis, graded->src, graded->dst)->access == 0 &&
            (strcmp(gpus[graded->src].clique, gpus[graded->dst].clique) == 0) == within_clique &&
            count++ == 0)
            first = graded;
    if (first)
        p2p_add_finding(findings, P2P_WARN, P2P_NODE,
                        "%zu figures between nodes were skipped, first %s: %s", count,
                        p2p_row_name(analysis->machine, first->row).text,
                        p2p_link_of(analysis, first->src, first->dst)->reason);
}
