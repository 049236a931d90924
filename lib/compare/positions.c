#include "compare/positions.h"

#include "store/cell.h"
#include "verdict/thresholds.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

static int by_position(const void *left, const void *right)
{
    const p2p_gpu *a = *(const p2p_gpu *const *)left, *b = *(const p2p_gpu *const *)right;
    int order = a->host != b->host ? a->host - b->host : strcmp(a->info.pci, b->info.pci);
    return order != 0 ? order : a->index - b->index;
}

void p2p_sort_by_position(const p2p_gpu **gpus, size_t count)
{
    qsort((void *)gpus, count, sizeof(const p2p_gpu *), by_position);
}

bool p2p_numa_is_nearest(const p2p_machine *machine, int node, p2p_endpoint other_end)
{
    int slot = p2p_endpoint_slot(machine, other_end);
    if (slot == P2P_UNKNOWN)
        return false;
    if (machine->gpus[slot].numa_node != P2P_UNKNOWN)
        return node == machine->gpus[slot].numa_node;
    const p2p_host *host = &machine->hosts[other_end.host];
    return host->numa_count == 0 || node == host->numa_nodes[0];
}

void p2p_slots_by_position(const p2p_machine *machine, int slots[P2P_MAX_GPUS])
{
    const p2p_gpu *gpus[P2P_MAX_GPUS];
    for (size_t slot = 0; slot < machine->gpu_count; slot++)
        gpus[slot] = &machine->gpus[slot];
    p2p_sort_by_position(gpus, machine->gpu_count);
    for (size_t i = 0; i < machine->gpu_count; i++)
        slots[i] = (int)(gpus[i] - machine->gpus);
}

int64_t p2p_place_key(const p2p_machine *machine, p2p_endpoint end, int position,
                      p2p_endpoint other_end)
{
    if (end.kind == P2P_END_GPU)
        end.index = position;
    else if (end.kind == P2P_END_NUMA && p2p_numa_is_nearest(machine, end.index, other_end))
        end.index = P2P_UNKNOWN;
    return p2p_endpoint_key(end);
}

bool p2p_path_takes_pcie(p2p_path path)
{
    return path == P2P_PATH_PCIE || path == P2P_PATH_STAGED;
}

p2p_distance p2p_row_distance(const p2p_machine *machine, const p2p_row *row)
{
    if (!machine->links || !p2p_path_takes_pcie(row->path))
        return P2P_DISTANCE_UNKNOWN;
    int src = p2p_endpoint_slot(machine, row->src), dst = p2p_endpoint_slot(machine, row->dst);
    return src >= 0 && dst >= 0 ? p2p_machine_link(machine, src, dst)->distance
                                : P2P_DISTANCE_UNKNOWN;
}

bool p2p_row_has_figure(const p2p_row *row)
{
    return row->status == P2P_ROW_OK && isfinite(row->value) && row->value >= 0;
}

bool p2p_row_involves_all(const p2p_row *row)
{
    return row->test->pattern->concurrent || row->src.kind == P2P_END_ALL ||
           row->dst.kind == P2P_END_ALL;
}

bool p2p_row_is_barely_sampled(const p2p_run *run, const p2p_row *row)
{
    return run->source != P2P_SOURCE_IMPORTED && (row->sample_count == 1 || row->sample_count == 2);
}

bool p2p_row_is_small(const p2p_row *row)
{
    return row->bytes > 0 && (double)row->bytes < p2p_thresholds.deviation_small_mib * P2P_MIB;
}

bool p2p_finding_names(const p2p_finding *finding, const char *gpu)
{
    const char *arrow = strstr(finding->subject, "->");
    if (!arrow)
        return strcmp(finding->subject, gpu) == 0;
    size_t length = (size_t)(arrow - finding->subject);
    return strcmp(arrow + strlen("->"), gpu) == 0 ||
           (strlen(gpu) == length && strncmp(finding->subject, gpu, length) == 0);
}

double p2p_run_number(const p2p_run *run, const char *key)
{
    const char *text = p2p_run_fact(run, key);
    double number;
    return text && p2p_parse_number(text, '.', &number) ? number : NAN;
}

const char *p2p_run_host(const p2p_run *run)
{
    if (run->machine.host_count > 0 && run->machine.hosts[0].name[0])
        return run->machine.hosts[0].name;
    const char *fact = p2p_run_fact(run, "host");
    return fact ? fact : "";
}
