/* The bulk asynchronous copy unit (TMA) of sm_90 and later. */
#ifndef P2P_KERNELS_BULK_CUH
#define P2P_KERNELS_BULK_CUH

#include "device.cuh"

#if __CUDA_ARCH__ >= 900
static __device__ __forceinline__ uint32_t shared_address(const void *pointer)
{
    return (uint32_t)__cvta_generic_to_shared(pointer);
}

/* Orders this thread's accesses to shared memory with those of the copy unit. */
static __device__ __forceinline__ void fence_for_copy_unit(void)
{
    asm volatile("fence.proxy.async.shared::cta;" ::: "memory");
}

/* A barrier in shared memory, each phase of which ends when one bulk read has arrived. */
static __device__ __forceinline__ void init_barrier(uint32_t barrier)
{
    asm volatile("mbarrier.init.shared::cta.b64 [%0], 1;" ::"r"(barrier) : "memory");
}

static __device__ __forceinline__ void expect_bytes(uint32_t barrier, unsigned bytes)
{
    asm volatile("mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], %1;" ::"r"(barrier), "r"(bytes)
                 : "memory");
}

/* On sm_120 a copy into cluster memory compiles to a driver call that takes 3.5 GB of the GPU's
 * memory. CUDA 12.8 brought the form that names the block's own. */
#if CUDART_VERSION >= 12080
#define BULK_DESTINATION "shared::cta"
#else
#define BULK_DESTINATION "shared::cluster"
#endif

static __device__ __forceinline__ void start_bulk_read(void *to, const void *from, unsigned bytes,
                                                       uint32_t barrier)
{
    asm volatile("cp.async.bulk." BULK_DESTINATION ".global.mbarrier::complete_tx::bytes"
                 " [%0], [%1], %2, [%3];" ::"r"(shared_address(to)),
                 "l"(from), "r"(bytes), "r"(barrier)
                 : "memory");
}

static __device__ __forceinline__ void wait_for_phase(uint32_t barrier, unsigned phase)
{
    for (unsigned done = 0; !done;)
        asm volatile("{ .reg .pred p;\n"
                     "mbarrier.try_wait.parity.shared::cta.b64 p, [%1], %2;\n"
                     "selp.u32 %0, 1, 0, p; }"
                     : "=r"(done)
                     : "r"(barrier), "r"(phase)
                     : "memory");
}
#endif

#endif
