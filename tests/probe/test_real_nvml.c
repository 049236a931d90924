/* The monitor on the machine's own NVML. It skips without a GPU, and prints how long the readings
 * take for tests/test_gpu_health.py. */
#include "probe/monitor.h"
#include "probe/monitor_health.h"
#include "probe/os.h"

#include <setjmp.h>
#include <stdarg.h>

#include <cmocka.h>

static void every_gpu_is_read_before_and_after(void **state)
{
    (void)state;
    p2p_nvml started; /* so that NVML's own start is not timed */
    if (!p2p_nvml_start(&started))
        skip();
    p2p_monitor monitor;
    int64_t began = p2p_os_now_ns();
    assert_int_equal(p2p_monitor_open(&monitor), P2P_OK);
    int64_t opened = p2p_os_now_ns();
    size_t count = monitor.seen.gpu_count;
    for (size_t i = 0; i < count; i++)
        p2p_monitor_read_after(&monitor.details[i], &monitor.seen.gpus[i]);
    double per_gpu_ms = 1e-6 / (double)P2P_MAX(count, 1);
    print_message("ms for each GPU: %.2f before, %.2f after\n",
                  (double)(opened - began) * per_gpu_ms,
                  (double)(p2p_os_now_ns() - opened) * per_gpu_ms);
    for (const p2p_gpu *gpu = monitor.seen.gpus; gpu < monitor.seen.gpus + count; gpu++) {
        assert_int_equal(gpu->before.ecc_uncorrected >= 0, gpu->after.ecc_uncorrected >= 0);
        assert_true(gpu->after.pcie_replays >= gpu->before.pcie_replays);
    }
    p2p_monitor_close(&monitor);
    started.nvmlShutdown();
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(every_gpu_is_read_before_and_after)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
