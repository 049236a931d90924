#include "run/resources.h"

#include "dist/multicast.h"
#include "kernels/pattern.h"
#include "run/peers.h"
#include "run/rows.h"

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

char *p2p_buffer_address(const p2p_runner *runner, int buffer)
{
    const p2p_memory *memory = &runner->memory[buffer];
    char *host = memory->host.device ? memory->host.device : memory->host.host;
    char *own = memory->device ? memory->device : host;
    return own ? own : runner->shared.memory[buffer].at;
}

p2p_span p2p_buffer_scratch(const p2p_runner *runner, int buffer)
{
    size_t offset = p2p_scratch_offset(&runner->plan.buffers[buffer]);
    return (p2p_span){.at = p2p_buffer_address(runner, buffer) + offset,
                      .bytes = P2P_SCRATCH_BYTES};
}

static p2p_status open_streams(p2p_runner *runner, p2p_gpu_context *gpu)
{
    cudaError_t error = cudaEventCreate(&gpu->origin);
    error = error ? error : cudaEventCreateWithFlags(&gpu->fence, cudaEventDisableTiming);
    gpu->streams[0].stream = p2p_set_stream_of(runner->set, gpu->device);
    for (p2p_stream_slot *slot = gpu->streams; slot < gpu->streams + gpu->stream_count; slot++) {
        if (!error && !slot->stream)
            error = cudaStreamCreateWithFlags(&slot->stream, cudaStreamNonBlocking);
        error = error ? error : cudaEventCreateWithFlags(&slot->waiting, cudaEventDisableTiming);
        for (int phase = 0; phase < P2P_PHASE_COUNT && !error; phase++)
            error = cudaEventCreate(&slot->after[phase]);
    }
    return p2p_cuda(error, "creating streams and events on gpu%d", gpu->device);
}

static p2p_status open_output(p2p_gpu_context *gpu)
{
    cudaError_t error = cudaMalloc((void **)&gpu->output, sizeof *gpu->output);
    error = error ? error
                  : cudaHostAlloc((void **)&gpu->pinned, sizeof *gpu->pinned,
                                  cudaHostAllocMapped | cudaHostAllocPortable);
    if (!error) {
        memset(gpu->pinned, 0, sizeof *gpu->pinned);
        error = cudaHostGetDevicePointer((void **)&gpu->gate, gpu->pinned, 0);
    }
    return p2p_cuda(error, "allocating the gate and counters of gpu%d", gpu->device);
}

static p2p_status open_host_buffer(p2p_runner *runner, int index)
{
    const p2p_buffer *buffer = &runner->plan.buffers[index];
    p2p_memory *memory = &runner->memory[index];
    size_t bytes = (size_t)buffer->bytes;
    P2P_TRY(p2p_host_memory_alloc(runner->set, bytes, buffer->numa_node, !buffer->pageable,
                                  &memory->host));
    if (buffer->kind == P2P_BUFFER_HOST_SOURCE)
        p2p_host_write((p2p_span){
            .at = memory->host.host, .bytes = bytes, .key = p2p_buffer_key(runner, index)});
    return P2P_OK;
}

static p2p_status open_gpu(int device, void *argument)
{
    p2p_runner *runner = argument;
    int slot = slot_of(runner, device);
    p2p_gpu_context *gpu = &runner->gpus[slot];
    P2P_TRY(p2p_cuda(p2p_kernels_preload(), "loading the kernels on gpu%d", device));
    P2P_TRY(open_streams(runner, gpu));
    P2P_TRY(open_output(gpu));
    for (size_t i = 0; i < runner->plan.buffer_count; i++) {
        const p2p_buffer *buffer = &runner->plan.buffers[i];
        if (buffer->gpu == slot && p2p_buffer_is_host(buffer) && !runner->memory[i].unaffordable)
            P2P_TRY(open_host_buffer(runner, (int)i));
        else if (buffer->gpu == slot && buffer->kind == P2P_BUFFER_DEVICE)
            P2P_TRY(p2p_cuda(
                cudaMalloc((void **)&runner->memory[i].device, p2p_bytes_with_scratch(buffer)),
                "allocating %s on gpu%d", p2p_size_label(buffer->bytes).text, device));
    }
    return P2P_OK;
}

/* Pinning cannot be interrupted, so it gets at most half of what is left of the budget. */
static void skip_unaffordable_buffers(p2p_runner *runner)
{
    const double ns_per_byte = 0.5;      /* to touch, fill and pin, without huge pages */
    double spent_ns[P2P_MAX_GPUS] = {0}; /* by host */
    double allowed_ns = (double)p2p_time_left_ns(runner) / 2;
    for (size_t i = 0; i < runner->plan.buffer_count; i++) {
        const p2p_buffer *buffer = &runner->plan.buffers[i];
        double *spent = &spent_ns[runner->run->machine.gpus[buffer->gpu].host];
        double cost_ns = ns_per_byte * (double)buffer->bytes;
        if (!p2p_buffer_is_host(buffer))
            continue;
        if (*spent + cost_ns > allowed_ns)
            runner->memory[i].unaffordable = runner->out_of_time = true;
        else
            *spent += cost_ns;
    }
}

p2p_status p2p_resources_open(p2p_runner *runner)
{
    skip_unaffordable_buffers(runner);
    for (size_t i = 0; i < runner->plan.flow_count; i++) {
        const p2p_flow *flow = &runner->plan.flows[i];
        p2p_gpu_context *gpu = &runner->gpus[flow->executor];
        gpu->stream_count = P2P_MAX(gpu->stream_count, flow->stream_slot + 1);
    }
    return runner->shared.any_device == P2P_NONE ? P2P_OK
                                                 : p2p_set_each(runner->set, open_gpu, runner);
}

static void end_jobs_of(p2p_runner *runner, int buffer, p2p_row_end why)
{
    const p2p_plan *plan = &runner->plan;
    for (const p2p_job *job = plan->jobs; job < plan->jobs + plan->job_count; job++)
        for (int i = 0; i < job->flow_count; i++) {
            const p2p_flow *flow = &plan->flows[job->first_flow + i];
            if (flow->src.buffer == buffer || flow->dst.buffer == buffer)
                p2p_end_job(runner, job, why);
        }
}

/* A multicast group that cannot be formed ends only its own jobs. */
p2p_status p2p_resources_share(p2p_runner *runner)
{
    P2P_TRY(p2p_shared_open(&runner->shared));
    for (int i = 0; i < (int)runner->plan.buffer_count; i++) {
        p2p_remark remark = P2P_REMARK_NONE;
        p2p_status status = p2p_multicast_open(&runner->shared, i, &remark);
        if (status == P2P_ERR_INTERRUPTED)
            return status;
        if (status == P2P_ERR_UNSUPPORTED)
            end_jobs_of(runner, i, (p2p_row_end){P2P_ROW_SKIPPED, .reason = p2p_last_error()});
        else if (status != P2P_OK)
            end_jobs_of(runner, i,
                        (p2p_row_end){P2P_ROW_INVALID, p2p_last_error(), .remark = remark});
    }
    return p2p_agree(runner, P2P_OK);
}

/* A row must not claim a NUMA node that its memory is not on. And where pinning is refused, the
 * links between GPUs can still be measured. */
p2p_status p2p_resources_check(p2p_runner *runner)
{
    for (int i = 0; i < (int)runner->plan.buffer_count; i++) {
        const p2p_buffer *buffer = &runner->plan.buffers[i];
        p2p_host_memory *host = &runner->memory[i].host;
        if (!p2p_buffer_is_host(buffer))
            continue;
        if (host->host)
            p2p_host_memory_check(runner->set, host);
        struct {
            cudaError_t pinning;
            int misplaced;
        } errors = {host->pinning, host->host && host->placed == 0};
        P2P_TRY(p2p_group_merge(runner->group, &errors, sizeof errors));
        if (runner->memory[i].unaffordable)
            end_jobs_of(runner, i, (p2p_row_end){.pending = true});
        else if (p2p_cuda(errors.pinning, "pinning %s on numa%d",
                          p2p_size_label(buffer->bytes).text, buffer->numa_node) != P2P_OK)
            end_jobs_of(runner, i, (p2p_row_end){P2P_ROW_INVALID, .reason = p2p_last_error()});
        else if (errors.misplaced)
            end_jobs_of(
                runner, i,
                (p2p_row_end){
                    P2P_ROW_INVALID,
                    .reason = "the host buffer could not be placed on its NUMA node, or left it"});
    }
    return P2P_OK;
}

static void close_buffer(p2p_runner *runner, size_t index)
{
    p2p_memory *memory = &runner->memory[index];
    p2p_host_memory_free(runner->set, &memory->host);
    if (memory->device)
        (void)cudaFree(memory->device);
}

static void destroy_event(cudaEvent_t event)
{
    if (event)
        (void)cudaEventDestroy(event);
}

static p2p_status drain_gpu(int device, void *argument)
{
    (void)argument;
    (void)p2p_device_wait(device);
    return P2P_OK;
}

static p2p_status close_shared(int device, void *shared)
{
    (void)device;
    p2p_multicast_close(shared);
    p2p_shared_release(shared);
    return P2P_OK;
}

/* Nothing can be done about a failure here, so each call is tried whatever came of the last. */
static p2p_status close_gpu(int device, void *argument)
{
    p2p_runner *runner = argument;
    int slot = slot_of(runner, device);
    p2p_gpu_context *gpu = &runner->gpus[slot];
    for (size_t i = 0; i < runner->plan.buffer_count; i++)
        if (runner->plan.buffers[i].gpu == slot)
            close_buffer(runner, i);
    for (int i = 0; i < gpu->stream_count; i++) {
        for (int phase = 0; phase < P2P_PHASE_COUNT; phase++)
            destroy_event(gpu->streams[i].after[phase]);
        destroy_event(gpu->streams[i].waiting);
        if (i > 0 && gpu->streams[i].stream)
            (void)cudaStreamDestroy(gpu->streams[i].stream);
    }
    destroy_event(gpu->origin);
    destroy_event(gpu->fence);
    if (gpu->output)
        (void)cudaFree(gpu->output);
    if (gpu->pinned)
        (void)cudaFreeHost(gpu->pinned);
    (void)cudaGetLastError();
    return P2P_OK;
}

void p2p_resources_close(p2p_runner *runner)
{
    if (runner->shared.any_device == P2P_NONE)
        return;
    /* A sample that failed half-way may have left one GPU at work in another's memory. */
    if (runner->work_count > 0)
        (void)p2p_set_each(runner->set, drain_gpu, NULL);
    (void)p2p_set_near(runner->set, runner->shared.any_device, close_shared, &runner->shared);
    p2p_peers_restore(runner);
    (void)p2p_set_each(runner->set, close_gpu, runner);
}
