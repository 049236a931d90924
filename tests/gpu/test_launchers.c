/* What the real launchers ask of the runtime, on GPUs that are not at hand. The linker sends the
 * five calls that they make here. */
#include "kernels/kernels.h"

#include <setjmp.h>
#include <stdarg.h>

#include <cmocka.h>

#define MAX_KERNELS 64

static struct {
    int major, compiled_for; /* 0 is no image */
    size_t loaded_count;
    const void *loaded[MAX_KERNELS];
    int launches, spread_launches;
} gpu;

// NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp): the linker's names
__typeof__(cudaGetDevice) __wrap_cudaGetDevice;
cudaError_t __wrap_cudaGetDevice(int *device)
{
    *device = 0;
    return cudaSuccess;
}

__typeof__(cudaGetLastError) __wrap_cudaGetLastError;
cudaError_t __wrap_cudaGetLastError(void)
{
    return cudaSuccess;
}

__typeof__(cudaDeviceGetAttribute) __wrap_cudaDeviceGetAttribute;
cudaError_t __wrap_cudaDeviceGetAttribute(int *value, enum cudaDeviceAttr attribute, int device)
{
    (void)device;
    *value = attribute == cudaDevAttrComputeCapabilityMajor ? gpu.major : 132;
    return cudaSuccess;
}

static bool is_loaded(const void *kernel)
{
    for (size_t i = 0; i < gpu.loaded_count; i++)
        if (gpu.loaded[i] == kernel)
            return true;
    return false;
}

__typeof__(cudaFuncGetAttributes) __wrap_cudaFuncGetAttributes;
cudaError_t __wrap_cudaFuncGetAttributes(struct cudaFuncAttributes *attributes, const void *kernel)
{
    if (!gpu.compiled_for)
        return cudaErrorNoKernelImageForDevice;
    if (!is_loaded(kernel))
        gpu.loaded[gpu.loaded_count++] = kernel;
    *attributes = (struct cudaFuncAttributes){.ptxVersion = gpu.compiled_for,
                                              .binaryVersion = gpu.major * 10};
    return cudaSuccess;
}

__typeof__(cudaLaunchKernelExC) __wrap_cudaLaunchKernelExC;
cudaError_t __wrap_cudaLaunchKernelExC(const cudaLaunchConfig_t *config, const void *kernel,
                                       void **arguments)
{
    (void)arguments;
    assert_true(is_loaded(kernel) && config->gridDim.x > 0);
    gpu.launches++;
#if CUDART_VERSION >= 13000
    for (unsigned i = 0; i < config->numAttrs; i++)
        gpu.spread_launches +=
            config->attrs[i].id == cudaLaunchAttributeNvlinkUtilCentricScheduling &&
            config->attrs[i].val.nvlinkUtilCentricScheduling == 1;
#endif
    return cudaSuccess;
}
// NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp)

static const p2p_span span = {.bytes = 1 << 20};

static cudaError_t start(int major, int compiled_for)
{
    gpu = (__typeof__(gpu)){.major = major, .compiled_for = compiled_for};
    return p2p_kernels_preload();
}

/* Returns how many were launched. */
static int launch_those_of_sm_90(cudaError_t expected)
{
    cudaError_t multimem = CUDART_VERSION >= 12010 ? expected : cudaErrorNotSupported;
    assert_int_equal(p2p_launch_tma_write(NULL, span, 0), expected);
    assert_int_equal(p2p_launch_tma_read(NULL, span, 0, NULL), expected);
    assert_int_equal(p2p_launch_tma_chase(NULL, span, 8, NULL, NULL), expected);
    assert_int_equal(p2p_launch_multicast(NULL, span), multimem);
    assert_int_equal(p2p_launch_multicast_reduce(NULL, span, 8, NULL), multimem);
    return gpu.launches;
}

static void code_that_was_not_compiled_is_not_launched(void **state)
{
    (void)state;
    int architecture;
    assert_int_equal(start(9, 80), cudaSuccess);
    assert_int_equal(p2p_kernels_architecture(&architecture), cudaSuccess);
    assert_int_equal(architecture, 80);
    assert_int_equal(launch_those_of_sm_90(cudaErrorNotSupported), 0);
    assert_int_equal(start(9, 90), cudaSuccess);
    assert_true(launch_those_of_sm_90(cudaSuccess) >= 3);
    assert_int_equal(start(7, 0), cudaErrorNoKernelImageForDevice);
    assert_int_equal(p2p_kernels_architecture(&architecture), cudaErrorNoKernelImageForDevice);
}

static void blackwell_spreads_the_blocks_of_bandwidth_kernels(void **state)
{
    (void)state;
    for (int major = 9; major <= 10; major++) {
        assert_int_equal(start(major, major * 10), cudaSuccess);
        p2p_launch_gate(NULL, NULL, 1, 1);
        p2p_launch_chase(NULL, span, 8, NULL, NULL);
        p2p_launch_pingpong(NULL, span, span, 8, 1, NULL, NULL);
        assert_int_equal(gpu.spread_launches, 0);
        p2p_launch_write(NULL, span, 0);
        p2p_launch_read(NULL, span, 0, 0, NULL);
        p2p_launch_duplex(NULL, span, span, 1, 4096, NULL);
        p2p_launch_tma_read(NULL, span, 0, NULL);
        assert_int_equal(gpu.launches, 7);
        assert_int_equal(gpu.spread_launches, major == 10 && CUDART_VERSION >= 13000 ? 4 : 0);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(code_that_was_not_compiled_is_not_launched),
        cmocka_unit_test(blackwell_spreads_the_blocks_of_bandwidth_kernels),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
