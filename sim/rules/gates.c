/* A gate kernel waits for the host, so the host must not wait for anything behind it. On real
 * hardware that mistake shows only as a gate that now and then times out. */
#include "sim/rules/rules.h"

void sim_watch_gates(void)
{
    for (size_t i = sim_cuda.gate_count; i-- > 0;) {
        sim_closed_gate *gate = &sim_cuda.gates[i];
        if (gate->flags->open == gate->ticket || gate->flags->expired == gate->ticket)
            *gate = sim_cuda.gates[--sim_cuda.gate_count];
    }
}

static const sim_closed_gate *find_closed(sim_gate_id id)
{
    for (size_t i = 0; i < sim_cuda.gate_count; i++)
        if (sim_cuda.gates[i].id == id)
            return &sim_cuda.gates[i];
    return NULL;
}

static bool is_closed(sim_gate_id gate)
{
    return find_closed(gate) != NULL;
}

void sim_hold_stream(sim_stream *stream, sim_gate_id gate)
{
    if (!is_closed(gate) || is_closed(stream->gate))
        return;
    stream->gate = gate;
    stream->held = 0;
}

void sim_close_gate(sim_stream *stream, const p2p_gate *flags, uint32_t ticket)
{
    if (sim_cuda.gate_count == SIM_MAX_GATES)
        sim_abort("capacity", "the simulator holds %d closed gates", SIM_MAX_GATES);
    sim_gate_id id = ++sim_cuda.last_gate;
    sim_cuda.gates[sim_cuda.gate_count++] = (sim_closed_gate){id, flags, ticket, stream->device};
    sim_hold_stream(stream, id);
}

static void deadlock(const sim_closed_gate *gate, const char *why)
{
    if (gate)
        sim_break("gate", cudaSuccess, "the call can block, as %s, while gpu%d's gate is closed",
                  why, gate->device);
}

void sim_count_operation(sim_stream *stream)
{
    if (stream->held++ == sim_queue_depth())
        deadlock(find_closed(stream->gate), "the stream's queue is full");
}

void sim_blocks_on(sim_gate_id gate)
{
    deadlock(find_closed(gate), "it waits for gated work");
}

void sim_may_block(const char *why)
{
    deadlock(sim_cuda.gate_count ? sim_cuda.gates : NULL, why);
}
