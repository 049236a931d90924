/* CUDA refused a GPU, or ended the run, with an error that only the hardware or its driver causes.
 */
#include "verdict/failures.h"

#include <stdlib.h>
#include <string.h>

enum {
    CUDA_UNKNOWN_ERROR = 999
};

/* Without NVML, an unknown error may only mean that the job cannot reach the driver. */
static bool nvml_saw_a_gpu(const p2p_machine *machine)
{
    for (size_t slot = 0; slot < machine->gpu_count; slot++)
        if (machine->gpus[slot].other_processes >= 0)
            return true;
    return false;
}

static bool has_failed_row(const p2p_run *run)
{
    for (size_t i = 0; i < run->row_count; i++)
        if (run->rows[i].status == P2P_ROW_FAILED)
            return true;
    return false;
}

/* Under MPI the reason begins with the rank that failed, and only that rank's host is at fault. */
static p2p_component where_stopped(const p2p_analysis *analysis)
{
    const char *reason = p2p_why_stopped(analysis->run, ""), *prefix = "rank ";
    if (strncmp(reason, prefix, strlen(prefix)) != 0)
        return P2P_NODE;
    long rank = strtol(reason + strlen(prefix), NULL, 10);
    for (int slot = 0; slot < analysis->gpu_count; slot++)
        if (analysis->machine->gpus[slot].rank == rank)
            return p2p_host_component(analysis->machine, slot);
    return P2P_NODE;
}

static void check(const p2p_analysis *analysis, p2p_findings *findings)
{
    const p2p_machine *machine = analysis->machine;
    size_t before = findings->count;
    int reported_host = P2P_UNKNOWN;
    for (int slot = 0; slot < analysis->gpu_count; slot++) {
        const p2p_gpu *gpu = &machine->gpus[slot];
        if (!p2p_start_error_is_hardware(gpu->start_error) || gpu->state == P2P_GPU_LOST ||
            gpu->host == reported_host)
            continue;
        bool whole_host = p2p_start_error_is_hardware(machine->hosts[gpu->host].start_error);
        reported_host = whole_host ? gpu->host : P2P_UNKNOWN;
        p2p_add_finding(findings, P2P_FAIL,
                        whole_host ? p2p_host_component(machine, slot) : P2P_GPU(slot),
                        "CUDA cannot %s: %s", whole_host ? "start" : "use it", gpu->reason);
    }
    const char *fact = p2p_run_fact(analysis->run, P2P_FACT_CUDA_ERROR);
    int error = fact ? (int)strtol(fact, NULL, 10) : 0;
    if ((p2p_is_hardware_error(error) ||
         (error == CUDA_UNKNOWN_ERROR && nvml_saw_a_gpu(machine))) &&
        findings->count == before && !has_failed_row(analysis->run))
        p2p_add_finding(findings, P2P_FAIL, where_stopped(analysis), "%s",
                        p2p_why_stopped(analysis->run, "CUDA reported a hardware error"));
}

const p2p_rule p2p_rule_gpu_error = {
    .name = "gpu-error",
    .verdict = P2P_VERDICT_FAIL,
    .priority = 38,
    .cause = "An uncorrectable ECC or NVLink error, or a GPU that needs a reset",
    .advice = "Drain the node, look for Xid errors in dmesg, and reset the GPU; if the error "
              "returns, send this run to the vendor",
    .check = check,
};
