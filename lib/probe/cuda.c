#include "probe/cuda.h"

#include "model/util.h"

#include <cuda.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static atomic_bool hung;

void p2p_cuda_mark_hung(void)
{
    hung = true;
}

p2p_status p2p_cuda_usable(void)
{
    if (!hung)
        return P2P_OK;
    return p2p_fail(P2P_ERR_TIMEOUT,
                    "an earlier transfer did not end, so CUDA calls may block; end this process");
}

int p2p_cuda_error_in(const char *message)
{
    static const char mark[] = "(CUDA error ";
    const char *at = strstr(message, mark);
    long error = at ? strtol(at + strlen(mark), NULL, 10) : 0;
    return error > 0 && error <= INT16_MAX ? (int)error : P2P_UNKNOWN;
}

static p2p_status status_of(cudaError_t error)
{
    switch (error) {
    case cudaErrorMemoryAllocation:
        return P2P_ERR_MEMORY;
    case cudaErrorSystemNotReady:
        return P2P_ERR_NOT_READY;
    case cudaErrorNoDevice:
    case cudaErrorInsufficientDriver:
    case cudaErrorStubLibrary:
    case cudaErrorSystemDriverMismatch:
    case cudaErrorCompatNotSupportedOnDevice:
    case cudaErrorDevicesUnavailable:
        return P2P_ERR_NO_GPU;
    case cudaErrorNotSupported:
    case cudaErrorPeerAccessUnsupported:
    case cudaErrorTooManyPeers:
        return P2P_ERR_UNSUPPORTED;
    default:
        return P2P_ERR_CUDA;
    }
}

p2p_status p2p_cuda(cudaError_t error, const char *doing, ...)
{
    if (error == cudaSuccess)
        return P2P_OK;
    (void)cudaGetLastError();
    char context[P2P_ERROR_MAX];
    va_list args;
    va_start(args, doing);
    (void)vsnprintf(context, sizeof context, doing, args);
    va_end(args);
    return p2p_fail(status_of(error), "%s: %s (CUDA error %d)", context, cudaGetErrorString(error),
                    (int)error);
}

p2p_status p2p_driver_function(const char *name, unsigned abi_version, void *function)
{
    void *address = NULL;
    enum cudaDriverEntryPointQueryResult found = cudaDriverEntryPointSymbolNotFound;
#if CUDART_VERSION >= 12050
    cudaError_t error =
        cudaGetDriverEntryPointByVersion(name, &address, abi_version, cudaEnableDefault, &found);
#else
    (void)abi_version; /* no function that we use has changed between its version and 12.4 */
    cudaError_t error = cudaGetDriverEntryPoint(name, &address, cudaEnableDefault, &found);
#endif
    /* A version above the driver's is refused as an invalid value. */
    if (error == cudaErrorInvalidValue)
        (void)cudaGetLastError();
    else
        P2P_TRY(p2p_cuda(error, "looking up %s", name));
    if (error != cudaSuccess || found != cudaDriverEntryPointSuccess || !address)
        return p2p_fail(P2P_ERR_UNSUPPORTED, "this NVIDIA driver lacks %s", name);
    memcpy(function, &address, sizeof address);
    return P2P_OK;
}

/* Below, a CUresult is cast to a cudaError_t: the two number their errors alike. */

static p2p_status driver_device(int ordinal, CUdevice *device)
{
    CUresult (*get)(CUdevice *, int);
    P2P_TRY(p2p_driver_function("cuDeviceGet", 2000, (void *)&get));
    return p2p_cuda((cudaError_t)get(device, ordinal), "finding gpu%d", ordinal);
}

static p2p_status set_context(CUcontext context)
{
    CUresult (*set_current)(CUcontext);
    P2P_TRY(p2p_driver_function("cuCtxSetCurrent", 4000, (void *)&set_current));
    return p2p_cuda((cudaError_t)set_current(context), "changing the current context");
}

p2p_status p2p_context_save(p2p_context *saved)
{
    CUresult (*get_current)(CUcontext *);
    CUcontext context = NULL;
    P2P_TRY(p2p_driver_function("cuCtxGetCurrent", 4000, (void *)&get_current));
    P2P_TRY(p2p_cuda((cudaError_t)get_current(&context), "reading the current context"));
    saved->handle = context;
    return P2P_OK;
}

void p2p_context_restore(const p2p_context *saved)
{
    /* This runs on the way out of a failure too, whose message is the one that matters. */
    char message[P2P_ERROR_MAX];
    P2P_TEXT(message, "%s", p2p_last_error());
    if (set_context(saved->handle) != P2P_OK)
        p2p_set_error("%s", message);
}

p2p_status p2p_context_enter(int device, p2p_context *saved)
{
    CUresult (*retain)(CUcontext *, CUdevice);
    CUdevice handle;
    CUcontext context;
    P2P_TRY(p2p_context_save(saved));
    P2P_TRY(driver_device(device, &handle));
    P2P_TRY(p2p_driver_function("cuDevicePrimaryCtxRetain", 7000, (void *)&retain));
    /* Never released, as by the runtime: peer access and streams must outlive this call. */
    P2P_TRY(p2p_cuda((cudaError_t)retain(&context, handle), "opening gpu%d", device));
    return set_context(context);
}

p2p_status p2p_context_exists(int device, bool *exists)
{
    CUresult (*get_state)(CUdevice, unsigned *, int *);
    CUdevice handle;
    unsigned flags;
    int active = 0;
    P2P_TRY(driver_device(device, &handle));
    P2P_TRY(p2p_driver_function("cuDevicePrimaryCtxGetState", 7000, (void *)&get_state));
    P2P_TRY(p2p_cuda((cudaError_t)get_state(handle, &flags, &active), "reading the state of gpu%d",
                     device));
    *exists = active != 0;
    return P2P_OK;
}
