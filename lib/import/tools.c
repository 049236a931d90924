#include "import/tools.h"

#include <math.h>
#include <string.h>

extern const p2p_tool p2p_tool_messages, p2p_tool_nvbandwidth_json, p2p_tool_nccl_tests,
    p2p_tool_bandwidth_test, p2p_tool_nvbandwidth, p2p_tool_cuda_sample, p2p_tool_simple_p2p,
    p2p_tool_topo_p2p, p2p_tool_nvlink_status;

const p2p_tool *const p2p_tools[] = {
    &p2p_tool_messages,       &p2p_tool_nvbandwidth_json, &p2p_tool_nccl_tests,
    &p2p_tool_bandwidth_test, &p2p_tool_nvbandwidth,      &p2p_tool_cuda_sample,
    &p2p_tool_simple_p2p,     &p2p_tool_nvlink_status,    &p2p_tool_topo_p2p,
    &p2p_tool_topo,
};
const size_t p2p_tool_count = P2P_COUNT(p2p_tools);

static double lower_slack(double slack, double own)
{
    return own > 0 ? fmin(slack, own) : slack;
}

/* A run that mixes several tools' results gets the allowances of them all. */
static void add_quirks(p2p_quirks *all, const p2p_quirks *own)
{
    all->first_pair_slack = lower_slack(all->first_pair_slack, own->first_pair_slack);
    all->local_slack = lower_slack(all->local_slack, own->local_slack);
    all->nvlink_slack = lower_slack(all->nvlink_slack, own->nvlink_slack);
    all->fast_nvlink_slack = lower_slack(all->fast_nvlink_slack, own->fast_nvlink_slack);
    all->fast_nvlink_gbs = fmax(all->fast_nvlink_gbs, own->fast_nvlink_gbs);
    all->latency_noise = fmax(all->latency_noise, own->latency_noise);
    all->two_way_or_host_noise = fmax(all->two_way_or_host_noise, own->two_way_or_host_noise);
    all->rate_noise = fmax(all->rate_noise, own->rate_noise);
    all->starts_cold |= own->starts_cold;
    all->unbound_host_memory |= own->unbound_host_memory;
}

p2p_quirks p2p_run_quirks(const p2p_run *run)
{
    const char *names = p2p_run_fact(run, P2P_FACT_IMPORT_TOOL);
    p2p_quirks quirks = {
        .first_pair_slack = 1, .local_slack = 1, .nvlink_slack = 1, .fast_nvlink_slack = 1};
    for (size_t i = 0; names && i < p2p_tool_count; i++)
        if (p2p_tools[i]->quirks && strcasestr(names, p2p_tools[i]->name))
            add_quirks(&quirks, p2p_tools[i]->quirks);
    quirks.small_buffer = p2p_run_fact(run, P2P_FACT_TOOL_BUFFER_SMALL) != NULL;
    return quirks;
}

bool p2p_row_may_be_cold(const p2p_quirks *quirks, const p2p_row *row)
{
    return quirks->starts_cold && p2p_test_tells_direction(row->test) &&
           row->src.kind == P2P_END_GPU && row->src.index == 0 && row->dst.kind == P2P_END_GPU &&
           row->dst.index <= 1;
}
