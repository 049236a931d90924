/* CUDA errors as statuses, the caller's context, and driver functions. */
#ifndef P2P_PROBE_CUDA_H
#define P2P_PROBE_CUDA_H

#include "model/status.h"

#include <cuda_runtime_api.h>

/* P2P_OK for cudaSuccess. Else it clears the thread's last error, sets the message to
 * "<what was being done>: <CUDA's reason> (CUDA error N)" and returns the fitting status. */
p2p_status p2p_cuda(cudaError_t error, const char *doing, ...) P2P_PRINTF(2, 3);

/* The N of "(CUDA error N)" in a message, or P2P_UNKNOWN. The message is what travels between
 * threads and ranks. */
int p2p_cuda_error_in(const char *message);

/* Notes for the whole process that a transfer never ended. Calls that wait for a GPU may then
 * block for ever, so the public ones first ask p2p_cuda_usable(), which gives P2P_ERR_TIMEOUT. */
void p2p_cuda_mark_hung(void);
p2p_status p2p_cuda_usable(void);

/* The calling thread's context, which may be none. Restoring it creates no context. */
typedef struct p2p_context {
    void *handle;
} p2p_context;
p2p_status p2p_context_save(p2p_context *saved);
void p2p_context_restore(const p2p_context *saved);
/* Saves the thread's context and makes the device's primary one current, creating it if need be.
 * Unlike cudaSetDevice() it can be undone in a thread that had no context. Restore on success. */
p2p_status p2p_context_enter(int device, p2p_context *saved);
/* Whether this process has a primary context on the device. */
p2p_status p2p_context_exists(int device, bool *exists);

/* A driver function in the ABI that it had in a CUDA version (10020 for 10.2), or
 * P2P_ERR_UNSUPPORTED. `function` is the address of a function pointer. */
p2p_status p2p_driver_function(const char *name, unsigned abi_version, void *function);

#endif
