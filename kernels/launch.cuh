/* How every kernel is launched. Naming a kernel in launch() also lists it for
 * p2p_kernels_preload(), so none can be left to load lazily. */
#ifndef P2P_KERNELS_LAUNCH_CUH
#define P2P_KERNELS_LAUNCH_CUH

#include "kernels.h"

/* A node of the list of all kernels, which is built before main(). */
struct p2p_listed_kernel {
    explicit p2p_listed_kernel(const void *kernel);
    const void *function;
    const p2p_listed_kernel *next;
};

template <auto Kernel> static p2p_listed_kernel listed{(const void *)Kernel};

struct launch_shape {
    dim3 grid;
    unsigned threads;
    bool saturating = true;    /* its blocks share the work of keeping a link full */
    bool starts_early = false; /* on sm_90 it waits for its predecessor itself, by griddepcontrol */
};

cudaError_t p2p_launch_function(const void *kernel, cudaStream_t stream, launch_shape shape,
                                void **arguments);
/* cudaErrorNotSupported if the kernel's code for the current device lacks that architecture's. */
cudaError_t p2p_require_architecture(const void *kernel, int architecture);

/* Converts the arguments to the kernel's own parameter types, as <<<>>> does. */
template <typename... Parameters> struct launcher {
    explicit launcher(void (*)(Parameters...))
    {
    }
    cudaError_t operator()(const void *kernel, cudaStream_t stream, launch_shape shape,
                           Parameters... arguments) const
    {
        void *pointers[] = {&arguments...};
        return p2p_launch_function(kernel, stream, shape, pointers);
    }
};

/* A kernel whose body is under `#if __CUDA_ARCH__` names that architecture, as 90 for sm_90. Where
 * it was compiled for an older one it would run, and do nothing. */
template <auto Kernel, int Architecture = 0, typename... Arguments>
static cudaError_t launch(cudaStream_t stream, launch_shape shape, Arguments... arguments)
{
    const void *kernel = listed<Kernel>.function;
    if (cudaError_t error =
            Architecture ? p2p_require_architecture(kernel, Architecture) : cudaSuccess)
        return error;
    return launcher(Kernel)(kernel, stream, shape, arguments...);
}

/* One block for each tile, unless the kernel is limited to `sms` blocks that stride over them. */
static inline unsigned grid_for(size_t bytes, size_t tile_bytes, int sms)
{
    size_t tiles = (bytes + tile_bytes - 1) / tile_bytes;
    return (unsigned)(sms > 0 && (size_t)sms < tiles ? (size_t)sms : tiles);
}

#endif
