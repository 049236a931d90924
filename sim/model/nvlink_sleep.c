/* From H100 on, idle NVLinks sleep, and a transfer that meets a sleeping one waits for it. A GPU
 * spreads its traffic over all its links, so a few accesses do not wake them all. */
#include "sim/model/world.h"

#define SLEEP_AFTER_NS (50 * SIM_MS)
#define WAKE_NS (225 * SIM_US)
#define WAKING_BYTES 1e6
#define ACCESS_BYTES 32

static bool can_sleep(const sim_flow *flow)
{
    return flow->nvlink_ends[0] != SIM_ANY && sim_world->machine.compute_capability >= 90;
}

void sim_wake_nvlinks(sim_flow *flow)
{
    bool waits = false;
    for (int i = 0; i < 2 && can_sleep(flow); i++) {
        sim_gpu *gpu = &sim_world->gpus[flow->nvlink_ends[i]];
        if (gpu->nvlink_transfers++ == 0 &&
            sim_world->now_ns > gpu->nvlink_used_ns + SLEEP_AFTER_NS)
            gpu->waking_bytes = WAKING_BYTES;
        waits |= gpu->waking_bytes > 0;
        gpu->waking_bytes -= flow->is_latency ? flow->amount * ACCESS_BYTES : flow->amount;
    }
    if (waits && flow->is_latency) /* among the traced accesses */
        flow->amount += WAKE_NS * flow->rate;
    else if (waits)
        flow->startup_ns += WAKE_NS;
}

void sim_leave_nvlinks(const sim_flow *flow)
{
    for (int i = 0; i < 2 && can_sleep(flow); i++) {
        sim_gpu *gpu = &sim_world->gpus[flow->nvlink_ends[i]];
        gpu->nvlink_transfers--;
        gpu->nvlink_used_ns = sim_world->now_ns;
    }
}
