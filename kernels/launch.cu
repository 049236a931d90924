/* What depends on the current device: loading kernels, what they were compiled for, and how their
 * blocks are scheduled. */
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

/* Code for an older architecture runs through its PTX, without what __CUDA_ARCH__ guards. */
static cudaError_t architecture_of(const void *kernel, int *architecture)
{
    cudaFuncAttributes attributes;
    if (cudaError_t error = cudaFuncGetAttributes(&attributes, kernel))
        return error;
    *architecture = attributes.ptxVersion;
    /* Before CUDA 12.8 a bulk read can only name cluster memory, and on sm_120 that becomes a
     * driver call which takes 3.5 GB. Such a build does without sm_90's kernels there. */
    if (CUDART_VERSION < 12080 && attributes.binaryVersion >= 120)
        *architecture = min(*architecture, 89);
    return cudaSuccess;
}

cudaError_t p2p_kernels_architecture(int *architecture)
{
    return architecture_of(all_kernels->function, architecture);
}

cudaError_t p2p_require_architecture(const void *kernel, int architecture)
{
    int compiled;
    if (cudaError_t error = architecture_of(kernel, &compiled))
        return error;
    return compiled >= architecture ? cudaSuccess : cudaErrorNotSupported;
}

#if CUDART_VERSION >= 13000
static bool is_blackwell_or_later(void)
{
    int device, major;
    return cudaGetDevice(&device) == cudaSuccess &&
           cudaDeviceGetAttribute(&major, cudaDevAttrComputeCapabilityMajor, device) ==
               cudaSuccess &&
           major >= 10;
}
#endif

cudaError_t p2p_launch_function(const void *kernel, cudaStream_t stream, launch_shape shape,
                                void **arguments)
{
    cudaLaunchAttribute attributes[2] = {};
    cudaLaunchConfig_t config = {shape.grid, shape.threads, 0, stream, attributes};
    if (shape.starts_early && p2p_require_architecture(kernel, 90) == cudaSuccess) {
        attributes[config.numAttrs].id = cudaLaunchAttributeProgrammaticStreamSerialization;
        attributes[config.numAttrs++].val.programmaticStreamSerializationAllowed = 1;
    }
#if CUDART_VERSION >= 13000
    /* From Blackwell on, blocks fill all NVLinks only if they are spread to suit them. */
    if (shape.saturating && is_blackwell_or_later()) {
        attributes[config.numAttrs].id = cudaLaunchAttributeNvlinkUtilCentricScheduling;
        attributes[config.numAttrs++].val.nvlinkUtilCentricScheduling = 1;
    }
#endif
    cudaError_t error = cudaLaunchKernelExC(&config, kernel, arguments), last = cudaGetLastError();
    return error ? error : last;
}
