/* Streams, events and buffers. Each GPU's thread makes its own, all at once, and they last for the
 * whole run: allocating may synchronise, which must never happen behind a gate. */
#include "run/state.h"

#include "kernels/pattern.h"

#include <string.h>

static int slot_of(const p2p_runner *runner, int device)
{
    int slot = 0;
    while (runner->gpus[slot].device != device)
        slot++;
    return slot;
}

uint64_t p2p_buffer_key(const p2p_runner *runner, int buffer)
{
    return p2p_pattern_word(~runner->key, (uint64_t)buffer);
}

static p2p_status open_lanes(p2p_runner *runner, p2p_gpu_context *station)
{
    cudaError_t error = cudaEventCreate(&station->origin);
    error = error ? error : cudaEventCreateWithFlags(&station->fence, cudaEventDisableTiming);
    station->lanes[0].stream = p2p_set_stream_of(runner->set, station->device);
    for (p2p_stream_slot *lane = station->lanes; lane < station->lanes + station->lane_count;
         lane++) {
        if (!error && !lane->stream)
            error = cudaStreamCreateWithFlags(&lane->stream, cudaStreamNonBlocking);
        error = error ? error : cudaEventCreateWithFlags(&lane->waiting, cudaEventDisableTiming);
        for (int part = 0; part < P2P_PHASE_COUNT && !error; part++)
            error = cudaEventCreate(&lane->after[part]);
    }
    return p2p_cuda(error, "creating streams and events on gpu%d", station->device);
}

static p2p_status open_reports(p2p_gpu_context *station)
{
    cudaError_t error = cudaMalloc((void **)&station->reports, sizeof *station->reports);
    error = error ? error
                  : cudaHostAlloc((void **)&station->pinned, sizeof *station->pinned,
                                  cudaHostAllocMapped | cudaHostAllocPortable);
    if (!error) {
        memset(station->pinned, 0, sizeof *station->pinned);
        error = cudaHostGetDevicePointer((void **)&station->gate, station->pinned, 0);
    }
    return p2p_cuda(error, "allocating the gate and tallies of gpu%d", station->device);
}

static p2p_status open_host_buffer(p2p_runner *runner, int index)
{
    const p2p_buffer *buffer = &runner->plan.buffers[index];
    p2p_memory *memory = &runner->memory[index];
    size_t bytes = (size_t)buffer->bytes;
    int placed;
    P2P_TRY(
        p2p_set_alloc_host(runner->set, bytes, buffer->numa_node, (void **)&memory->host, &placed));
    memory->flaws.misplaced = placed == 0;
    if (buffer->kind == P2P_BUFFER_HOST_SOURCE)
        p2p_host_write((p2p_span){memory->host, bytes, p2p_buffer_key(runner, index)});
    if (buffer->pageable)
        return P2P_OK;
    cudaError_t error =
        cudaHostRegister(memory->host, bytes, cudaHostRegisterMapped | cudaHostRegisterPortable);
    memory->pinned = !error;
    memory->flaws.pinning =
        error ? error : cudaHostGetDevicePointer((void **)&memory->device, memory->host, 0);
    if (memory->flaws.pinning)
        (void)cudaGetLastError();
    return P2P_OK;
}

static p2p_status open_station(int device, void *argument)
{
    p2p_runner *runner = argument;
    int slot = slot_of(runner, device);
    p2p_gpu_context *station = &runner->gpus[slot];
    P2P_TRY(p2p_cuda(p2p_kernels_preload(), "loading the kernels on gpu%d", device));
    P2P_TRY(open_lanes(runner, station));
    P2P_TRY(open_reports(station));
    for (size_t i = 0; i < runner->plan.buffer_count; i++) {
        const p2p_buffer *buffer = &runner->plan.buffers[i];
        if (buffer->gpu == slot && p2p_buffer_is_host(buffer))
            P2P_TRY(open_host_buffer(runner, (int)i));
        else if (buffer->gpu == slot && buffer->kind == P2P_BUFFER_DEVICE)
            P2P_TRY(p2p_cuda(cudaMalloc((void **)&runner->memory[i].device, (size_t)buffer->bytes),
                             "allocating %s on gpu%d", p2p_size_label(buffer->bytes).text, device));
    }
    return P2P_OK;
}

p2p_status p2p_resources_open(p2p_runner *runner)
{
    for (size_t i = 0; i < runner->plan.flow_count; i++) {
        const p2p_flow *flow = &runner->plan.flows[i];
        p2p_gpu_context *station = &runner->gpus[flow->executor];
        station->lane_count = P2P_MAX(station->lane_count, flow->stream_slot + 1);
    }
    return p2p_any_device(runner) == P2P_NONE ? P2P_OK
                                              : p2p_set_each(runner->set, open_station, runner);
}

static void end_jobs_of(p2p_runner *runner, int buffer, const char *reason)
{
    const p2p_plan *plan = &runner->plan;
    for (const p2p_job *job = plan->jobs; job < plan->jobs + plan->job_count; job++)
        for (int i = 0; i < job->flow_count; i++) {
            const p2p_flow *flow = &plan->flows[job->first_flow + i];
            if (flow->src.buffer == buffer || flow->dst.buffer == buffer)
                p2p_end_job(runner, job, P2P_ROW_INVALID, reason);
        }
}

/* A row must not claim a NUMA node that its memory is not on. And where pinning is refused, the
 * links between GPUs can still be measured. */
p2p_status p2p_resources_vet(p2p_runner *runner)
{
    for (int i = 0; i < (int)runner->plan.buffer_count; i++) {
        const p2p_buffer *buffer = &runner->plan.buffers[i];
        p2p_host_flaws *flaws = &runner->memory[i].flaws;
        if (!p2p_buffer_is_host(buffer))
            continue;
        P2P_TRY(p2p_group_merge(runner->group, flaws, sizeof *flaws));
        if (p2p_cuda(flaws->pinning, "pinning %s on numa%d", p2p_size_label(buffer->bytes).text,
                     buffer->numa_node) != P2P_OK)
            end_jobs_of(runner, i, p2p_last_error());
        else if (flaws->misplaced)
            end_jobs_of(runner, i, "the host buffer could not be placed on its NUMA node");
    }
    return P2P_OK;
}

static void close_buffer(p2p_runner *runner, size_t index)
{
    const p2p_buffer *buffer = &runner->plan.buffers[index];
    p2p_memory *memory = &runner->memory[index];
    if (memory->pinned)
        (void)cudaHostUnregister(memory->host);
    if (memory->host)
        p2p_set_free_host(runner->set, memory->host, (size_t)buffer->bytes);
    if (memory->device && buffer->kind == P2P_BUFFER_DEVICE)
        (void)cudaFree(memory->device);
}

static void destroy_event(cudaEvent_t event)
{
    if (event)
        (void)cudaEventDestroy(event);
}

static p2p_status drain_station(int device, void *argument)
{
    (void)argument;
    (void)p2p_device_wait(device);
    return P2P_OK;
}

/* Nothing can be done about a failure here, so each call is tried whatever came of the last. */
static p2p_status close_station(int device, void *argument)
{
    p2p_runner *runner = argument;
    int slot = slot_of(runner, device);
    p2p_gpu_context *station = &runner->gpus[slot];
    for (size_t i = 0; i < runner->plan.buffer_count; i++)
        if (runner->plan.buffers[i].gpu == slot)
            close_buffer(runner, i);
    for (int i = 0; i < station->lane_count; i++) {
        for (int part = 0; part < P2P_PHASE_COUNT; part++)
            destroy_event(station->lanes[i].after[part]);
        destroy_event(station->lanes[i].waiting);
        if (i > 0 && station->lanes[i].stream)
            (void)cudaStreamDestroy(station->lanes[i].stream);
    }
    destroy_event(station->origin);
    destroy_event(station->fence);
    if (station->reports)
        (void)cudaFree(station->reports);
    if (station->pinned)
        (void)cudaFreeHost(station->pinned);
    (void)cudaGetLastError();
    return P2P_OK;
}

void p2p_resources_close(p2p_runner *runner)
{
    if (p2p_any_device(runner) == P2P_NONE)
        return;
    /* A sample that failed half-way may have left one GPU at work in another's memory. */
    if (runner->work_count > 0)
        (void)p2p_set_each(runner->set, drain_station, NULL);
    (void)p2p_set_near(runner->set, p2p_any_device(runner), p2p_shared_close, runner);
    p2p_peers_restore(runner);
    (void)p2p_set_each(runner->set, close_station, runner);
}
