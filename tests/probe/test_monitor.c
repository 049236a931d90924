/* The monitor against an NVML of one GPU that answers oddly, or in part, as real drivers do. */
#include "probe/monitor.h"
#include "probe/monitor_health.h"
#include "probe/os.h"

#include <math.h>
#include <setjmp.h>
#include <stdarg.h>
#include <string.h>

#include <cmocka.h>

/* The probe's own declarations against NVIDIA's, where the build has a recent nvml.h. */
#ifdef P2P_HAVE_NVML
#include <nvml.h>
#endif
#ifdef NVML_FI_DEV_GET_GPU_RECOVERY_ACTION
#define SAME_CONSTANT(name, value) _Static_assert(NVML_##name == (value), #name);
P2P_NVML_CONSTANTS(SAME_CONSTANT)
_Static_assert(P2P_NVML_XID_EVENT == nvmlEventTypeXidCriticalError, "Xid events");
_Static_assert(P2P_NVML_TEXT >= NVML_DEVICE_NAME_V2_BUFFER_SIZE, "room for a name");
#define SAME_LAYOUT(ours, member, theirs, their_member)                          \
    _Static_assert(sizeof(ours) == sizeof(theirs) &&                             \
                       offsetof(ours, member) == offsetof(theirs, their_member), \
                   #ours)
SAME_LAYOUT(p2p_nvml_pci, device, nvmlPciInfo_t, device);
SAME_LAYOUT(p2p_nvml_field, result, nvmlFieldValue_t, nvmlReturn);
SAME_LAYOUT(p2p_nvml_field, value, nvmlFieldValue_t, value);
SAME_LAYOUT(p2p_nvml_utilization, gpu, nvmlUtilization_t, gpu);
SAME_LAYOUT(p2p_nvml_process, pid, nvmlProcessInfo_t, pid);
SAME_LAYOUT(p2p_nvml_bar1, total, nvmlBAR1Memory_t, bar1Total);
SAME_LAYOUT(p2p_nvml_event, data, nvmlEventData_t, eventData);
SAME_LAYOUT(p2p_nvml_fabric_v2, info.state, nvmlGpuFabricInfo_v2_t, state);
SAME_LAYOUT(p2p_nvml_fabric_v2, health, nvmlGpuFabricInfo_v2_t, healthMask);
SAME_LAYOUT(p2p_nvml_confidential, multi_gpu, nvmlSystemConfComputeSettings_v1_t, multiGpuMode);
#endif

static struct {
    unsigned handle_result;
    /* A letter for each link: Active, Sleeping, Inactive, or the query Fails. */
    const char *links;
    int unreadable_counter; /* the link whose error counters fail */
    p2p_nvml_fabric fabric;
} driver;

static unsigned succeed(void)
{
    return P2P_NVML_SUCCESS;
}

static unsigned get_count(unsigned *count)
{
    *count = 1;
    return P2P_NVML_SUCCESS;
}

static unsigned get_handle(unsigned index, p2p_nvml_device *device)
{
    (void)index;
    *device = (p2p_nvml_device)&driver;
    return driver.handle_result;
}

static unsigned get_fabric(p2p_nvml_device device, p2p_nvml_fabric_v2 *answer)
{
    (void)device;
    answer->info = driver.fabric;
    return P2P_NVML_SUCCESS;
}

static unsigned answer_field(unsigned id, unsigned link, long long *value)
{
    if (link >= strlen(driver.links))
        return P2P_NVML_ERROR_NOT_SUPPORTED;
    if (id == P2P_NVML_FI_DEV_NVLINK_GET_STATE) {
        *value = driver.links[link] == 'A' ? 1 : driver.links[link] == 'S' ? 2 : 0;
        return driver.links[link] == 'F' ? P2P_NVML_ERROR_UNKNOWN : P2P_NVML_SUCCESS;
    }
    if (id == P2P_NVML_FI_DEV_NVLINK_GET_SPEED) {
        *value = driver.links[link] == 'S' ? 1000 : 25000;
        return P2P_NVML_SUCCESS;
    }
    *value = 10;
    if (id == P2P_NVML_FI_DEV_NVLINK_ERROR_DL_RECOVERY && (int)link != driver.unreadable_counter)
        return P2P_NVML_SUCCESS;
    return P2P_NVML_ERROR_NOT_SUPPORTED;
}

static unsigned get_fields(p2p_nvml_device device, int count, p2p_nvml_field *fields)
{
    (void)device;
    for (p2p_nvml_field *field = fields; field < fields + count; field++) {
        field->type = P2P_NVML_VALUE_TYPE_UNSIGNED_LONG_LONG;
        field->result = answer_field(field->id, field->scope, &field->value.i64);
    }
    return P2P_NVML_SUCCESS;
}

/* Keeps the real os.c, and its NVML, out of this program. */
long p2p_os_read_sysfs(const char *path, void *buffer, size_t size)
{
    (void)path;
    (void)buffer;
    (void)size;
    return -1;
}

/* Every other function is missing, as from an old driver. */
void *p2p_os_nvml_symbol(const char *name)
{
    static const struct {
        const char *name;
        void *function;
    } functions[] = {{"nvmlInit_v2", (void *)succeed},
                     {"nvmlShutdown", (void *)succeed},
                     {"nvmlDeviceGetCount_v2", (void *)get_count},
                     {"nvmlDeviceGetHandleByIndex_v2", (void *)get_handle},
                     {"nvmlDeviceGetGpuFabricInfoV", (void *)get_fabric},
                     {"nvmlDeviceGetFieldValues", (void *)get_fields}};
    for (size_t i = 0; i < P2P_COUNT(functions); i++)
        if (strcmp(functions[i].name, name) == 0)
            return functions[i].function;
    return NULL;
}

static int reset(void **state)
{
    (void)state;
    memset(&driver, 0, sizeof driver);
    driver.links = "";
    driver.unreadable_counter = P2P_UNKNOWN;
    return 0;
}

static p2p_gpu read_gpu(void)
{
    p2p_monitor monitor;
    assert_int_equal(p2p_monitor_open(&monitor), P2P_OK);
    assert_int_equal(monitor.seen.gpu_count, 1);
    p2p_gpu gpu = monitor.seen.gpus[0];
    p2p_monitor_close(&monitor);
    return gpu;
}

static void what_is_refused_is_unknown_and_no_fault(void **state)
{
    (void)state;
    p2p_gpu gpu = read_gpu();
    assert_int_equal(gpu.state, P2P_GPU_HIDDEN);
    const int64_t unknown[] = {gpu.nvlinks_active,       gpu.nvlinks_total,       gpu.pcie_max_gen,
                               gpu.before.nvlink_errors, gpu.before.pcie_replays, gpu.fabric_ready,
                               gpu.other_processes,      gpu.utilization,         gpu.mig};
    for (size_t i = 0; i < P2P_COUNT(unknown); i++)
        assert_int_equal(unknown[i], P2P_UNKNOWN);
}

static void a_forbidden_gpu_is_hidden_and_an_unreachable_one_lost(void **state)
{
    (void)state;
    driver.handle_result = P2P_NVML_ERROR_NO_PERMISSION;
    assert_int_equal(read_gpu().state, P2P_GPU_HIDDEN);
    driver.handle_result = P2P_NVML_ERROR_GPU_IS_LOST;
    assert_int_equal(read_gpu().state, P2P_GPU_LOST);
    driver.handle_result = P2P_NVML_ERROR_UNKNOWN;
    assert_int_equal(read_gpu().state, P2P_GPU_LOST);
}

static void neither_sleep_nor_a_failed_query_is_a_dead_link(void **state)
{
    (void)state;
    driver.links = "ASIA";
    assert_int_equal(read_gpu().nvlinks_active, 3);
    assert_int_equal(read_gpu().nvlinks_total, 4);
    assert_true(read_gpu().nvlinks[0].gbs == 25 && isnan(read_gpu().nvlinks[1].gbs));
    driver.links = "AAFA";
    assert_int_equal(read_gpu().nvlinks_active, P2P_UNKNOWN);
}

static void counters_are_summed_over_the_active_links_that_have_them(void **state)
{
    (void)state;
    driver.links = "AIAA";
    assert_int_equal(read_gpu().before.nvlink_errors, 30);
    driver.unreadable_counter = 2;
    assert_int_equal(read_gpu().before.nvlink_errors, 20);
}

/* Reads the GPU, lets the driver change, and reads it again. */
static p2p_gpu read_twice(const char *links, int unreadable_counter)
{
    p2p_monitor monitor;
    assert_int_equal(p2p_monitor_open(&monitor), P2P_OK);
    driver.links = links;
    driver.unreadable_counter = unreadable_counter;
    p2p_monitor_read_after(monitor.details, monitor.seen.gpus);
    p2p_gpu gpu = monitor.seen.gpus[0];
    p2p_monitor_close(&monitor);
    return gpu;
}

static void a_counter_that_comes_or_goes_is_no_rise(void **state)
{
    (void)state;
    driver.links = "AAA";
    assert_int_equal(read_twice("AAA", 1).after.nvlink_errors, P2P_UNKNOWN);
    p2p_gpu gpu = read_twice("AAA", P2P_UNKNOWN);
    assert_int_equal(gpu.after.nvlink_errors, gpu.before.nvlink_errors);
}

static void only_a_link_that_is_read_as_down_has_dropped(void **state)
{
    (void)state;
    driver.links = "AAAAIAAA";
    p2p_gpu gpu = read_twice("ISFIIIIA", P2P_UNKNOWN);
    assert_string_equal(p2p_gpu_nvlink_list(&gpu, p2p_nvlink_dropped).text, "0, 3, 5, 6");
    assert_string_equal(p2p_gpu_nvlink_list(&gpu, p2p_nvlink_was_down).text, "0, 3-6");
}

static void the_fabric_is_judged_by_state_and_status(void **state)
{
    (void)state;
    driver.fabric = (p2p_nvml_fabric){.state = 2};
    assert_int_equal(read_gpu().fabric_ready, 0);
    driver.fabric = (p2p_nvml_fabric){.state = 3, .status = P2P_NVML_ERROR_NOT_SUPPORTED};
    assert_int_equal(read_gpu().before.fabric, P2P_FABRIC_DEGRADED);
    driver.fabric = (p2p_nvml_fabric){.state = 0};
    assert_int_equal(read_gpu().before.fabric, P2P_FABRIC_NONE);
    assert_int_equal(read_gpu().fabric_ready, P2P_UNKNOWN);
    driver.fabric = (p2p_nvml_fabric){.state = 3, .clique = 7};
    assert_int_equal(read_gpu().fabric_ready, 1);
    assert_string_equal(read_gpu().clique, "");
    driver.fabric.cluster[15] = 0xab;
    assert_string_equal(read_gpu().clique, "000000000000000000000000000000ab.7");
}

static void each_field_of_the_health_mask_is_read(void **state)
{
    (void)state;
    const int64_t healthy = 0xaa | 1 << 8 | 1 << 12 | 1 << 14 | 1 << 18;
    assert_string_equal(p2p_fabric_health_faults(healthy).text, "");
    assert_string_equal(p2p_fabric_health_faults(P2P_UNKNOWN).text, "");
    assert_string_equal(p2p_fabric_health_faults(1 << 4 | 5 << 8).text,
                        "an unhealthy route, too few NVLinks");
    assert_string_equal(p2p_fabric_health_faults(2 << 14 | 2 << 18).text,
                        "that the fabric manager is disconnected, limited capacity");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup(what_is_refused_is_unknown_and_no_fault, reset),
        cmocka_unit_test_setup(a_forbidden_gpu_is_hidden_and_an_unreachable_one_lost, reset),
        cmocka_unit_test_setup(neither_sleep_nor_a_failed_query_is_a_dead_link, reset),
        cmocka_unit_test_setup(counters_are_summed_over_the_active_links_that_have_them, reset),
        cmocka_unit_test_setup(a_counter_that_comes_or_goes_is_no_rise, reset),
        cmocka_unit_test_setup(only_a_link_that_is_read_as_down_has_dropped, reset),
        cmocka_unit_test_setup(the_fabric_is_judged_by_state_and_status, reset),
        cmocka_unit_test(each_field_of_the_health_mask_is_read),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
