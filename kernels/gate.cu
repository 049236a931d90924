/* The gate: a kernel that holds its stream until the host has queued all the timed work. */
#include "device.cuh"

static __global__ void hold(p2p_gate *gate, uint32_t ticket, int64_t timeout_ns)
{
    int64_t deadline = now_ns() + timeout_ns;
    gate->arrived = ticket;
    __threadfence_system();
    while (gate->open != ticket)
        if (now_ns() > deadline) {
            gate->expired = ticket;
            return;
        }
}

cudaError_t p2p_launch_gate(cudaStream_t stream, p2p_gate *gate, uint32_t ticket,
                            int64_t timeout_ns)
{
    return launch<hold>(stream, {1, 1, false}, gate, ticket, timeout_ns);
}
