/* A collective is slower than its links explain. */
#include "verdict/rule.h"

#include <string.h>

/* Slow collectives are no evidence while any of their GPUs is at other work. */
static bool has_busy_gpu(const p2p_analysis *analysis)
{
    for (int slot = 0; slot < analysis->gpu_count; slot++)
        if (p2p_gpu_is_busy(analysis, slot) && analysis->machine->gpus[slot].other_processes > 0)
            return true;
    return false;
}

/* The row of this host that shows the shortfall best: the worst grade, then the largest size. */
static const p2p_graded_row *worst_of(const p2p_analysis *analysis, int host, bool nccl)
{
    const p2p_graded_row *worst = NULL;
    for (size_t i = 0; i < analysis->row_count; i++) {
        const p2p_graded_row *graded = &analysis->rows[i];
        const p2p_row *row = graded->row;
        if (!row->test->op->collective || row->test->op->nccl != nccl ||
            graded->grade == P2P_GRADE_FINE ||
            (row->path == P2P_PATH_NETWORK ? P2P_UNKNOWN : row->src.host) != host)
            continue;
        if (!worst || graded->grade > worst->grade ||
            (graded->grade == worst->grade && row->bytes > worst->row->bytes))
            worst = graded;
    }
    return worst;
}

static p2p_finding *report(p2p_findings *findings, int host, const p2p_graded_row *worst)
{
    const p2p_machine *machine = findings->analysis->machine;
    p2p_component component = P2P_NODE;
    for (int slot = 0; slot < (int)machine->gpu_count; slot++)
        if (machine->gpus[slot].host == host &&
            findings->analysis->islands[host] !=
                findings->analysis->islands[(host + 1) % (int)machine->host_count])
            component = p2p_host_component(machine, slot);
    return p2p_add_finding(findings, worst->grade == P2P_GRADE_BAD ? P2P_FAIL : P2P_WARN, component,
                           "at %s, %s", p2p_size_label(worst->row->bytes).text,
                           p2p_describe_slow_row(findings->analysis, worst).text);
}

static void check_own(const p2p_analysis *analysis, p2p_findings *findings)
{
    for (int host = 0; host < (int)analysis->machine->host_count && !has_busy_gpu(analysis);
         host++) {
        const p2p_graded_row *worst = worst_of(analysis, host, false);
        if (worst)
            report(findings, host, worst);
    }
}

/* The first of the user's NCCL variables that takes a fast path away, or NULL. */
static const char *hindering_setting(const p2p_run *run)
{
    static const char *const settings[] = {
        "NCCL_P2P_DISABLE=1", "NCCL_P2P_LEVEL",     "NCCL_NVLS_ENABLE=0", "NCCL_ALGO",
        "NCCL_PROTO",         "NCCL_MAX_NCHANNELS", "NCCL_MAX_CTAS"};
    const char *set = p2p_run_fact(run, "nccl_settings");
    for (size_t i = 0; set && i < P2P_COUNT(settings); i++)
        if (strstr(set, settings[i]))
            return settings[i];
    return NULL;
}

static bool has_peer_rates(const p2p_analysis *analysis)
{
    for (size_t i = 0; i < analysis->row_count; i++)
        if (p2p_is_between_gpus(&analysis->rows[i]) && analysis->rows[i].slack > 0)
            return true;
    return false;
}

static bool has_own_kernel(const p2p_analysis *analysis)
{
    for (size_t i = 0; i < analysis->row_count; i++) {
        const p2p_row *row = analysis->rows[i].row;
        if (p2p_op_maps_all_ranks(row->test->op) && p2p_row_is_measured(row))
            return true;
    }
    return false;
}

static void check_nccl(const p2p_analysis *analysis, p2p_findings *findings)
{
    const char *setting = hindering_setting(analysis->run);
    for (int host = P2P_UNKNOWN;
         host < (int)analysis->machine->host_count && !has_busy_gpu(analysis); host++) {
        const p2p_graded_row *worst = worst_of(analysis, host, true);
        const p2p_graded_row *own = worst_of(analysis, host, false);
        /* What slows our own kernels too is not in NCCL's set-up. */
        bool links_measured = has_peer_rates(analysis);
        if (!worst ||
            (own && (!links_measured || own->measured / own->reference * p2p_thresholds.nccl_share <
                                            worst->measured / worst->reference)))
            continue;
        p2p_finding *finding = report(findings, host, worst);
        if (worst->basis == P2P_BASIS_OWN_KERNEL &&
            worst->measured > p2p_thresholds.nccl_share * worst->reference)
            P2P_TEXT(finding->cause,
                     "The links are fine, but NCCL seems not to use NVSwitch multicast (NVLS)");
        if (!links_measured && !setting) {
            P2P_TEXT(finding->cause,
                     "A slow link or NCCL's set-up; no link was measured by itself");
            P2P_TEXT(finding->advice, "Run --profile full, which tells the two apart");
        }
        if (setting)
            p2p_add_evidence(finding, "%s is set", setting);
        /* Only a node's own fault may fail it, and other results judge the hardware if there are
         * any. */
        if (setting || links_measured || has_own_kernel(analysis))
            finding->severity = P2P_WARN;
    }
}

const p2p_rule p2p_rule_slow_collective = {
    .name = "slow-collective",
    .verdict = P2P_VERDICT_FAIL,
    .priority = 252,
    .cause =
        "Links that stall when all GPUs use them, or a kernel of p2pbench that suits them badly",
    .advice = "Run --tests all_to_all_kernel,nccl_all_reduce; if those are fast, report this run "
              "to p2pbench",
    .check = check_own,
};

const p2p_rule p2p_rule_nccl_slow = {
    .name = "nccl-slow",
    .verdict = P2P_VERDICT_FAIL,
    .priority = 254,
    .cause = "NCCL does not use the links as it could, as when peer access (P2P) is disabled or a "
             "container hides GPUs from each other",
    .advice = "Run with NCCL_DEBUG=INFO and look for \"via SHM\" and NVLS; check NCCL_P2P_DISABLE, "
              "NCCL_NVLS_ENABLE and /etc/nccl.conf",
    .check = check_nccl,
};
