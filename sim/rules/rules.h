/* CUDA's rules for several GPUs, checked once for both simulated programs.
 *
 * The files of this folder define the runtime's functions and the launchers of kernels.h. They
 * keep what one process's runtime knows, and pass what is legal on to backend.h. */
#ifndef SIM_RULES_H
#define SIM_RULES_H

#include "sim/rules/backend.h"
#include "sim/rules/settings.h"

#include <pthread.h>

#define SIM_MAX_REGIONS 1024
#define SIM_MAX_STREAMS 2048
#define SIM_MAX_EVENTS 32768
#define SIM_MAX_GATES 256
#define SIM_NO_CONTEXT (-1)

/* Memory that CUDA knows: device memory, or pinned host memory. */
typedef struct sim_region {
    char *at;
    size_t bytes;
    int owner;
    int creator;     /* the device that was current */
    bool registered; /* by cudaHostRegister */
    bool portable;   /* pinned for every device, not for its creator alone */

    /* Of a range that cuMemMap has mapped. */
    int allocation; /* the backend's number for its memory; 0 for any other region */
    bool multicast;
    uint32_t granted; /* a bit for each device that cuMemSetAccess has named */
} sim_region;

/* Gates are numbered from 1 as they are launched; 0 is no gate. */
typedef uint64_t sim_gate_id;

typedef struct sim_stream {
    cudaStream_t inner; /* NULL while the slot is free */
    int device;
    sim_gate_id gate; /* the latest that holds it, directly or through an event */
    int held;         /* operations queued behind that gate */
} sim_stream;

typedef struct sim_event {
    cudaEvent_t inner; /* NULL while the slot is free */
    int device;
    bool timed, recorded;
    sim_gate_id gate; /* the one that holds its latest record */
} sim_event;

typedef struct sim_device {
    bool has_context;
    uint64_t loaded_kernels; /* a bit for each entry of kernels.c */
    bool accesses[SIM_MAX_DEVICES];
    sim_stream null_stream;
} sim_device;

typedef struct sim_closed_gate {
    sim_gate_id id;
    const p2p_gate *flags;
    uint32_t ticket;
    int device;
} sim_closed_gate;

typedef struct sim_runtime {
    bool started;
    cudaError_t start_error, sticky_error;
    bool release_failed; /* so a leak is not the program's fault */
    int64_t calls;
    const char *broken_rule;

    int device_count;
    sim_device devices[SIM_MAX_DEVICES];
    size_t region_count;
    sim_region regions[SIM_MAX_REGIONS]; /* by address */
    size_t live_handles;                 /* of the virtual memory API: also ranges and bindings */
    size_t gate_count;
    sim_gate_id last_gate;
    sim_closed_gate gates[SIM_MAX_GATES];

    /* Slots are taken in rotation, so that a stale handle stays stale for long. */
    size_t live_streams, next_stream, live_events, next_event;
    sim_stream streams[SIM_MAX_STREAMS];
    sim_event events[SIM_MAX_EVENTS];
} sim_runtime;

extern sim_runtime sim_cuda;

/* call.c: what every call has in common */

typedef enum sim_needs {
    SIM_NEEDS_DRIVER,  /* it works without a context, even in a poisoned process */
    SIM_NEEDS_CONTEXT, /* a thread that has none gets that of device 0 */
    SIM_RELEASES       /* the same, for a call that gives something back */
} sim_needs;

/* The body of a runtime function: evaluates `work` under the lock unless the call is refused,
 * and keeps any error as the thread's last. */
#define SIM_CALL(needs, work) sim_leave(sim_enter(__func__, needs) ? (work) : sim_refusal())
bool sim_enter(const char *call, sim_needs needs);
cudaError_t sim_refusal(void);
cudaError_t sim_leave(cudaError_t error);

/* The same for a driver function. The two APIs number their errors alike, but the driver keeps
 * no last error. */
#define SIM_DRIVER_BODY(needs, work) \
    sim_leave_driver(sim_enter(__func__, needs) ? (work) : sim_refusal())
#define SIM_DRIVER_CALL(work) (CUresult) SIM_DRIVER_BODY(SIM_NEEDS_DRIVER, work)
#define SIM_DRIVER_RELEASE(work) (CUresult) SIM_DRIVER_BODY(SIM_RELEASES, work)
cudaError_t sim_leave_driver(cudaError_t error);
const sim_driver_function *sim_find_driver_function(const sim_driver_function *list,
                                                    const char *name);

#define SIM_TRY(call)                \
    do {                             \
        cudaError_t tried_ = (call); \
        if (tried_ != cudaSuccess)   \
            return tried_;           \
    } while (0)

/* One lock guards the rules and the backend. A thread may take it again. */
void sim_lock(void);
void sim_unlock(void);
/* From now on that lock also takes this robust one, which several processes share. A thread that
 * waits for those gives up only the shared one meanwhile. */
void sim_share_lock(pthread_mutex_t *shared);
void sim_release_world(void);
void sim_take_world(void);
void sim_forget_runtime(void);

/* The calling thread's current device, or SIM_NO_CONTEXT. */
int sim_context(void);
void sim_set_context(int device);
cudaError_t sim_take_last_error(void);

/* Reports a mistake of the program and ends the process. With P2PSIM_STRICT=0 it returns
 * `error`, which is what the real runtime would answer. */
cudaError_t sim_break(const char *rule, cudaError_t error, const char *how, ...) P2P_PRINTF(3, 4);
/* The same where nothing could follow: a wait without end, or a full table of the simulator. */
_Noreturn void sim_abort(const char *rule, const char *how, ...) P2P_PRINTF(2, 3);

/* devices.c */

cudaError_t sim_check_device(int device);
cudaError_t sim_ensure_context(int device);
cudaError_t sim_make_current(int device);

/* memory.c */

/* The region that holds an address, or NULL. */
const sim_region *sim_find_region(const void *at);
sim_region *sim_edit_region(const void *at);
void sim_add_region(sim_region region);
void sim_remove_region(sim_region *region);
/* Whether a range that starts in the region also ends in it. */
bool sim_region_holds(const sim_region *region, const void *at, size_t bytes);
/* Whether a device can reach the region, which may be NULL, by itself. */
bool sim_region_is_mapped(const sim_region *region, int device);

/* streams.c */

/* NULL is the current device's own stream. */
cudaError_t sim_find_stream(cudaStream_t handle, sim_stream **stream);

/* launches.c */

/* Checks a launch of entry number `kernel` of kernels.c. If it is to run, this returns true with
 * the backend's stream in *stream; the caller queues it and calls sim_finish_launch(). Otherwise
 * *error is the launcher's result. */
bool sim_admit_launch(int kernel, cudaStream_t *stream, sim_work *work, cudaError_t *error);
cudaError_t sim_finish_launch(cudaError_t error);

/* gates.c: while a gate is closed, whatever blocks the host is a deadlock */

/* Forgets the gates that have been opened or have expired. */
void sim_watch_gates(void);
void sim_close_gate(sim_stream *stream, const p2p_gate *flags, uint32_t ticket);
/* Puts the stream behind a gate, as waiting for an event behind that gate does. */
void sim_hold_stream(sim_stream *stream, sim_gate_id gate);
/* Counts one more operation in the stream; a full queue blocks the caller. */
void sim_count_operation(sim_stream *stream);
/* The current call may block until this gate has opened, or until all gates have. */
void sim_blocks_on(sim_gate_id gate);
void sim_may_block(const char *why);

#endif
