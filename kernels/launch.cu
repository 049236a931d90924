#include "launch.cuh"

static const p2p_listed_kernel *all_kernels;

p2p_listed_kernel::p2p_listed_kernel(const void *kernel) : function(kernel), next(all_kernels)
{
    all_kernels = this;
}

cudaError_t p2p_kernels_preload(void)
{
    cudaFuncAttributes attributes;
    for (const p2p_listed_kernel *kernel = all_kernels; kernel; kernel = kernel->next)
        if (cudaError_t error = cudaFuncGetAttributes(&attributes, kernel->function))
            return error;
    return cudaSuccess;
}
