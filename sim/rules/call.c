/* What every call has in common: the lock, the thread's context, errors and broken rules. */
#include "sim/rules/rules.h"
#include "sim/sim.h"

#include <errno.h>
#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

typedef struct thread_state {
    unsigned generation; /* of the runtime that the other fields refer to */
    int context;
    cudaError_t last_error, refusal;
    const char *call;
} thread_state;

sim_runtime sim_cuda;
static unsigned generation = 1;
static pthread_mutex_t lock = PTHREAD_RECURSIVE_MUTEX_INITIALIZER_NP;
static int lock_depth;
static pthread_mutex_t *world_lock;
static _Thread_local thread_state this_thread;

static thread_state *thread(void)
{
    if (this_thread.generation != generation)
        this_thread = (thread_state){.generation = generation, .context = SIM_NO_CONTEXT};
    return &this_thread;
}

void sim_share_lock(pthread_mutex_t *shared)
{
    world_lock = shared;
}

void sim_take_world(void)
{
    if (world_lock && pthread_mutex_lock(world_lock) == EOWNERDEAD)
        pthread_mutex_consistent(world_lock);
}

void sim_release_world(void)
{
    if (world_lock)
        pthread_mutex_unlock(world_lock);
}

void sim_lock(void)
{
    pthread_mutex_lock(&lock);
    if (lock_depth++ == 0)
        sim_take_world();
}

void sim_unlock(void)
{
    if (--lock_depth == 0)
        sim_release_world();
    pthread_mutex_unlock(&lock);
}

void sim_forget_runtime(void)
{
    memset(&sim_cuda, 0, sizeof sim_cuda);
    sim_forget_settings();
    generation++;
}

int sim_context(void)
{
    return thread()->context;
}

void sim_set_context(int device)
{
    thread()->context = device;
}

static void report(const char *rule, const char *how, va_list args)
{
    char text[P2P_ERROR_MAX];
    vsnprintf(text, sizeof text, how, args);
    const char *call = thread()->call;
    fprintf(stderr, "p2psim: rule '%s' broken%s%s: %s\n", rule, call ? " in " : "",
            call ? call : "", text);
    sim_cuda.broken_rule = rule;
}

static _Noreturn void stop(void)
{
    fflush(NULL);
    _Exit(SIM_EXIT_BROKEN_RULE);
}

cudaError_t sim_break(const char *rule, cudaError_t error, const char *how, ...)
{
    va_list args;
    va_start(args, how);
    report(rule, how, args);
    va_end(args);
    if (sim_get_settings()->strict)
        stop();
    return error;
}

void sim_abort(const char *rule, const char *how, ...)
{
    va_list args;
    va_start(args, how);
    report(rule, how, args);
    va_end(args);
    stop();
}

const char *sim_take_broken_rule(void)
{
    const char *rule = sim_cuda.broken_rule;
    sim_cuda.broken_rule = NULL;
    return rule ? rule : "";
}

static void report_leaks(void)
{
    size_t allocations = sim_cuda.region_count + sim_cuda.live_handles;
    if (!allocations && !sim_cuda.live_streams && !sim_cuda.live_events)
        return;
    if (sim_cuda.sticky_error || sim_cuda.release_failed || sim_backend_busy())
        return;
    sim_break("leak", cudaSuccess, "%zu allocations, %zu streams and %zu events are left at exit",
              allocations, sim_cuda.live_streams, sim_cuda.live_events);
}

static cudaError_t start(void)
{
    static bool exit_hooked;
    if (!sim_cuda.started) {
        sim_cuda.started = true;
        sim_cuda.start_error = sim_backend_start(&sim_cuda.device_count);
        /* After the backend, so that this runs before a real runtime unloads itself. */
        if (!exit_hooked)
            exit_hooked = atexit(report_leaks) == 0;
    }
    return sim_cuda.start_error;
}

static cudaError_t admit(const char *call, sim_needs needs)
{
    bool chosen_to_fail = ++sim_cuda.calls == sim_get_settings()->fail_call;
    SIM_TRY(start());
    sim_watch_gates();
    cudaError_t poison = sim_backend_enter();
    if (!sim_cuda.sticky_error)
        sim_cuda.sticky_error = poison;
    if (chosen_to_fail) {
        fprintf(stderr, "p2psim: failing call %" PRId64 ", %s\n", sim_cuda.calls, call);
        sim_cuda.release_failed = needs == SIM_RELEASES;
        return cudaErrorUnknown;
    }
    if (needs == SIM_NEEDS_DRIVER)
        return cudaSuccess;
    SIM_TRY(sim_cuda.sticky_error);
    return sim_context() == SIM_NO_CONTEXT ? sim_make_current(0) : cudaSuccess;
}

bool sim_enter(const char *call, sim_needs needs)
{
    sim_lock();
    thread_state *self = thread();
    self->call = call;
    self->refusal = admit(call, needs);
    return self->refusal == cudaSuccess;
}

cudaError_t sim_refusal(void)
{
    return thread()->refusal;
}

static bool poisons_process(cudaError_t error)
{
    return error == cudaErrorIllegalAddress || error == cudaErrorMisalignedAddress ||
           error == cudaErrorLaunchTimeout || error == cudaErrorLaunchFailure ||
           error == cudaErrorECCUncorrectable || error == cudaErrorNvlinkUncorrectable;
}

cudaError_t sim_leave(cudaError_t error)
{
    thread_state *self = thread();
    if (error != cudaSuccess && error != cudaErrorNotReady)
        self->last_error = error;
    if (poisons_process(error))
        sim_cuda.sticky_error = error;
    self->call = NULL;
    sim_unlock();
    return error;
}

cudaError_t sim_leave_driver(cudaError_t error)
{
    sim_leave(cudaSuccess);
    return error;
}

cudaError_t sim_take_last_error(void)
{
    cudaError_t own = thread()->last_error, beneath = sim_backend_take_error();
    thread()->last_error = cudaSuccess;
    return own ? own : beneath;
}

cudaError_t cudaGetLastError(void)
{
    sim_lock();
    cudaError_t error = sim_take_last_error();
    sim_unlock();
    return error;
}
