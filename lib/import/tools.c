#include "import/tools.h"

#include <string.h>

extern const p2p_tool p2p_tool_nvbandwidth_json, p2p_tool_nvbandwidth, p2p_tool_cuda_sample;

const p2p_tool *const p2p_tools[] = {&p2p_tool_nvbandwidth_json, &p2p_tool_nvbandwidth,
                                     &p2p_tool_cuda_sample, &p2p_tool_topo};
const size_t p2p_tool_count = P2P_COUNT(p2p_tools);

p2p_quirks p2p_run_quirks(const p2p_run *run)
{
    const char *names = p2p_run_fact(run, P2P_FACT_IMPORT_TOOL);
    p2p_quirks quirks = {
        .first_pair_slack = 1, .local_slack = 1, .nvlink_slack = 1, .fast_nvlink_slack = 1};
    for (size_t i = 0; names && i < p2p_tool_count; i++)
        if (p2p_tools[i]->quirks && strcasestr(names, p2p_tools[i]->name))
            quirks = *p2p_tools[i]->quirks;
    quirks.small_buffer = p2p_run_fact(run, P2P_FACT_TOOL_BUFFER_SMALL) != NULL;
    return quirks;
}

bool p2p_row_may_be_cold(const p2p_quirks *quirks, const p2p_row *row)
{
    return quirks->starts_cold && p2p_test_tells_direction(row->test) &&
           row->src.kind == P2P_END_GPU && row->src.index == 0 && row->dst.kind == P2P_END_GPU &&
           row->dst.index <= 1;
}
