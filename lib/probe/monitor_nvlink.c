/* The monitor's view of NVLink: which links are up, where they lead, and their error counters. */
#include "probe/monitor.h"

#ifdef P2P_HAVE_NVML

#include "probe/monitor_api.h"

enum {
    /* A GPU with fewer links than its chip may not number them from 0. */
    LINKS_TO_TRY = 18,
    /* NVML_FI_DEV_NVLINK_COUNT_LINK_RECOVERY_*_EVENTS, which older headers lack. */
    FIELD_RECOVERIES = 213,
    FIELD_FAILED_RECOVERIES = 214,
    /* NVML_NVLINK_STATE_*. A sleeping link saves power and wakes for traffic. */
    STATE_ACTIVE = 1,
    STATE_SLEEP = 2,
    /* What stands for a value that NVML did not give. */
    NO_SUCH_VALUE = -1,
    QUERY_FAILED = -2
};

static int64_t failure(nvmlReturn_t result)
{
    bool absent = result == NVML_ERROR_NOT_SUPPORTED || result == NVML_ERROR_INVALID_ARGUMENT ||
                  result == NVML_ERROR_FUNCTION_NOT_FOUND;
    return absent ? NO_SUCH_VALUE : QUERY_FAILED;
}

static int64_t field_value(const nvmlFieldValue_t *field)
{
    if (field->nvmlReturn != NVML_SUCCESS)
        return failure(field->nvmlReturn);
    switch (field->valueType) {
    case NVML_VALUE_TYPE_UNSIGNED_INT:
        return field->value.uiVal;
    case NVML_VALUE_TYPE_UNSIGNED_LONG:
    case NVML_VALUE_TYPE_UNSIGNED_LONG_LONG:
    case NVML_VALUE_TYPE_SIGNED_LONG_LONG:
        return field->value.sllVal >= 0 ? field->value.sllVal : QUERY_FAILED;
    default:
        return QUERY_FAILED;
    }
}

/* Reads one field of several links in one call. */
static void read_fields(const p2p_monitored *gpu, unsigned id, const int *links, int count,
                        int64_t *values)
{
    nvmlFieldValue_t fields[P2P_MAX_NVLINKS];
    for (int i = 0; i < count; i++)
        fields[i] = (nvmlFieldValue_t){
            .fieldId = id, .scopeId = (unsigned)links[i], .nvmlReturn = NVML_ERROR_NOT_SUPPORTED};
    nvmlReturn_t result = P2P_NVML_GPU(gpu, nvmlDeviceGetFieldValues, count, fields);
    for (int i = 0; i < count; i++)
        values[i] = result == NVML_SUCCESS ? field_value(&fields[i]) : failure(result);
}

static int64_t read_field(const p2p_monitored *gpu, unsigned id, int link)
{
    int64_t value;
    read_fields(gpu, id, &link, 1, &value);
    return value;
}

/* From Hopper the state is a field; before, it has a call of its own. */
static void read_states(const p2p_monitored *gpu, int count, int64_t *states)
{
    int links[P2P_MAX_NVLINKS];
    for (int link = 0; link < count; link++)
        links[link] = link;
    read_fields(gpu, NVML_FI_DEV_NVLINK_GET_STATE, links, count, states);
    for (int link = 0; link < count; link++)
        if (states[link] >= 0)
            return;
    for (int link = 0; link < count; link++) {
        nvmlEnableState_t state;
        nvmlReturn_t result = P2P_NVML_GPU(gpu, nvmlDeviceGetNvLinkState, (unsigned)link, &state);
        states[link] = result == NVML_SUCCESS ? state == NVML_FEATURE_ENABLED : failure(result);
    }
}

/* Returns how many links the GPU has, or P2P_UNKNOWN. */
static int find_active_links(p2p_monitored *gpu)
{
    int64_t present = read_field(gpu, NVML_FI_DEV_NVLINK_LINK_COUNT, 0);
    int64_t states[P2P_MAX_NVLINKS];
    int count = (int)P2P_MIN(P2P_MAX(present, LINKS_TO_TRY), P2P_MAX_NVLINKS), answered = 0;
    read_states(gpu, count, states);
    for (int link = 0; link < count; link++) {
        /* One failed query must not look like one dead link. */
        if (states[link] == QUERY_FAILED && (present <= 0 || link < present)) {
            gpu->active_count = 0;
            return P2P_UNKNOWN;
        }
        answered += states[link] >= 0;
        if (states[link] == STATE_ACTIVE || states[link] == STATE_SLEEP)
            gpu->active_links[gpu->active_count++] = link;
    }
    gpu->nvlink_refused = answered == 0 || (present == 0 && gpu->active_count == 0);
    if (gpu->nvlink_refused)
        return P2P_UNKNOWN;
    return present >= gpu->active_count ? (int)P2P_MIN(present, answered) : answered;
}

static void follow_link(p2p_monitored *monitored, unsigned link, p2p_gpu *gpu)
{
    nvmlIntNvLinkDeviceType_t type;
    if (P2P_NVML_GPU(monitored, nvmlDeviceGetNvLinkRemoteDeviceType, link, &type) != NVML_SUCCESS)
        type = NVML_NVLINK_DEVICE_TYPE_UNKNOWN;
    if (type == NVML_NVLINK_DEVICE_TYPE_IBMNPU) {
        gpu->c2c = 1;
        return;
    }
    nvmlPciInfo_t far = {0};
    bool addressed =
        type != NVML_NVLINK_DEVICE_TYPE_SWITCH &&
        P2P_NVML_GPU(monitored, nvmlDeviceGetNvLinkRemotePciInfo_v2, link, &far) == NVML_SUCCESS &&
        far.device <= 0x1f && (far.domain | far.bus | far.device) != 0;
    /* A virtual machine that hides its switches gives an empty or impossible address. */
    if (!addressed && type != NVML_NVLINK_DEVICE_TYPE_GPU) {
        gpu->nvlinks_to_switch++;
        return;
    }
    char *address = monitored->far_gpus[monitored->far_count++];
    if (addressed)
        p2p_pci_format((p2p_pci){far.domain, far.bus, far.device, 0}, address);
}

static void read_speed(const p2p_monitored *monitored, p2p_gpu *gpu)
{
    /* By nvmlNvlinkVersion_t, which numbers 2.2 and 3.1 too. */
    static const int generations[] = {P2P_UNKNOWN, 1, 2, 2, 3, 3, 4, 5, 6};
    int link = monitored->active_links[0];
    unsigned version;
    if (P2P_NVML_GPU(monitored, nvmlDeviceGetNvLinkVersion, (unsigned)link, &version) ==
            NVML_SUCCESS &&
        version < P2P_COUNT(generations))
        gpu->nvlink_version = generations[version];
    int64_t speed_mbs = read_field(monitored, NVML_FI_DEV_NVLINK_GET_SPEED, link);
    if (speed_mbs <= 0)
        speed_mbs = read_field(monitored, NVML_FI_DEV_NVLINK_SPEED_MBPS_COMMON, 0);
    if (speed_mbs > 0)
        gpu->nvlink_gbs = (double)speed_mbs / 1000;
}

void p2p_monitor_read_nvlinks(p2p_monitored *monitored, p2p_gpu *gpu)
{
    monitored->active_count = monitored->far_count = 0;
    gpu->nvlinks_active = gpu->nvlinks_to_switch = P2P_UNKNOWN;
    gpu->nvlinks_total = find_active_links(monitored);
    if (gpu->nvlinks_total == P2P_UNKNOWN)
        return;
    gpu->nvlinks_active = monitored->active_count;
    gpu->nvlinks_to_switch = 0;
    for (int i = 0; i < monitored->active_count; i++)
        follow_link(monitored, (unsigned)monitored->active_links[i], gpu);
    if (monitored->active_count > 0)
        read_speed(monitored, gpu);
}

/* A sum that lacks one term is unknown: a later, whole one would seem to have climbed. */
static int64_t add(int64_t a, int64_t b)
{
    return a < 0 || b < 0 || a > INT64_MAX - b ? P2P_UNKNOWN : a + b;
}

static int64_t sum_field(const p2p_monitored *gpu, unsigned id)
{
    int64_t values[P2P_MAX_NVLINKS], sum = 0;
    read_fields(gpu, id, gpu->active_links, gpu->active_count, values);
    for (int i = 0; i < gpu->active_count; i++)
        sum = add(sum, values[i]);
    return sum;
}

/* Tries the field, then the older call for the same counter. */
static int64_t sum_counter(const p2p_monitored *gpu, unsigned id, nvmlNvLinkErrorCounter_t counter)
{
    int64_t sum = sum_field(gpu, id);
    if (sum != P2P_UNKNOWN)
        return sum;
    sum = 0;
    for (int i = 0; i < gpu->active_count && sum != P2P_UNKNOWN; i++) {
        unsigned long long value;
        nvmlReturn_t result = P2P_NVML_GPU(gpu, nvmlDeviceGetNvLinkErrorCounter,
                                           (unsigned)gpu->active_links[i], counter, &value);
        sum = result == NVML_SUCCESS ? add(sum, (int64_t)value) : P2P_UNKNOWN;
    }
    return sum;
}

p2p_counters p2p_monitor_counters(const p2p_monitored *gpu)
{
    p2p_counters counters = {P2P_UNKNOWN, P2P_UNKNOWN, P2P_UNKNOWN};
    unsigned replays;
    if (P2P_NVML_GPU(gpu, nvmlDeviceGetPcieReplayCounter, &replays) == NVML_SUCCESS)
        counters.pcie_replays = replays;
    if (!gpu || gpu->active_count == 0)
        return counters;
    counters.nvlink_retries =
        add(sum_counter(gpu, NVML_FI_DEV_NVLINK_ERROR_DL_REPLAY, NVML_NVLINK_ERROR_DL_REPLAY),
            sum_counter(gpu, NVML_FI_DEV_NVLINK_ERROR_DL_CRC, NVML_NVLINK_ERROR_DL_CRC_FLIT));
    counters.nvlink_errors =
        sum_counter(gpu, NVML_FI_DEV_NVLINK_ERROR_DL_RECOVERY, NVML_NVLINK_ERROR_DL_RECOVERY);
    if (counters.nvlink_errors == P2P_UNKNOWN) /* from Blackwell */
        counters.nvlink_errors =
            add(sum_field(gpu, FIELD_RECOVERIES), sum_field(gpu, FIELD_FAILED_RECOVERIES));
    return counters;
}

#endif
