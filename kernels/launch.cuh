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

template <auto Kernel, typename... Arguments>
static cudaError_t launch(cudaStream_t stream, dim3 grid, unsigned threads, Arguments... arguments)
{
    (void)&listed<Kernel>;
    Kernel<<<grid, threads, 0, stream>>>(arguments...);
    return cudaGetLastError();
}

/* One block for each tile, unless the kernel is limited to `sms` blocks that stride over them. */
static inline unsigned grid_for(size_t bytes, size_t tile_bytes, int sms)
{
    size_t tiles = (bytes + tile_bytes - 1) / tile_bytes;
    return (unsigned)(sms > 0 && (size_t)sms < tiles ? (size_t)sms : tiles);
}

#endif
