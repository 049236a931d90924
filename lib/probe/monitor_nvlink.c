#include "probe/monitor_nvlink.h"

#include "probe/pci.h"

#include <math.h>

/* A GPU with fewer links than its chip may not number them from 0. */
#define LINKS_TO_TRY 18

/* Where each counter is found: as a field, and before Hopper by a call for each link. */
typedef struct counter_source {
    p2p_nvlink_counter counter;
    unsigned field;
    unsigned legacy;
} counter_source;

static const counter_source up_to_nvlink4[] = {
    {P2P_NVLINK_RECOVERIES, P2P_NVML_FI_DEV_NVLINK_ERROR_DL_RECOVERY,
     P2P_NVML_NVLINK_ERROR_DL_RECOVERY},
    {P2P_NVLINK_REPLAYS, P2P_NVML_FI_DEV_NVLINK_ERROR_DL_REPLAY, P2P_NVML_NVLINK_ERROR_DL_REPLAY},
    {P2P_NVLINK_CRC_ERRORS, P2P_NVML_FI_DEV_NVLINK_ERROR_DL_CRC, P2P_NVML_NVLINK_ERROR_DL_CRC_FLIT},
};

#define NVLINK5(name, id)                                                        \
    {                                                                            \
        .counter = P2P_NVLINK_##name, .field = P2P_NVML_FI_DEV_NVLINK_COUNT_##id \
    }
static const counter_source from_nvlink5[] = {
    NVLINK5(RECOVERIES, LINK_RECOVERY_SUCCESSFUL_EVENTS),
    NVLINK5(FAILED_RECOVERIES, LINK_RECOVERY_FAILED_EVENTS),
    NVLINK5(MALFORMED_PACKETS, MALFORMED_PACKET_ERRORS),
    NVLINK5(BUFFER_OVERRUNS, BUFFER_OVERRUN_ERRORS),
    NVLINK5(RECEIVE_ERRORS, RCV_ERRORS),
    NVLINK5(REMOTE_ERRORS, RCV_REMOTE_ERRORS),
    NVLINK5(GENERAL_ERRORS, RCV_GENERAL_ERRORS),
    NVLINK5(INTEGRITY_ERRORS, LOCAL_LINK_INTEGRITY_ERRORS),
    NVLINK5(EFFECTIVE_ERRORS, EFFECTIVE_ERRORS),
    NVLINK5(SYMBOL_ERRORS, SYMBOL_ERRORS),
};

static p2p_nvlink_health *health_of(p2p_nvlink *link, bool after)
{
    return after ? &link->after : &link->before;
}

/* One more than the highest link number. */
static int number_limit(const p2p_gpu *gpu)
{
    return gpu->nvlinks[gpu->nvlink_count - 1].number + 1;
}

static bool has_any(const int64_t *values, int count)
{
    for (int i = 0; i < count; i++)
        if (values[i] >= 0)
            return true;
    return false;
}

/* From Hopper the state is a field; before, it has a call of its own. */
static void read_states(const p2p_monitored *gpu, int count, int64_t *states)
{
    p2p_nvml_read_fields(gpu, P2P_NVML_FI_DEV_NVLINK_GET_STATE, count, states);
    if (has_any(states, count))
        return;
    for (int link = 0; link < count; link++) {
        unsigned state;
        unsigned result = P2P_NVML_GPU(gpu, nvmlDeviceGetNvLinkState, (unsigned)link, &state);
        states[link] = result == P2P_NVML_SUCCESS ? state : p2p_nvml_failure(result);
    }
}

static p2p_nvlink_state state_of(int64_t state)
{
    if (state == P2P_NVML_NVLINK_STATE_ACTIVE || state == P2P_NVML_NVLINK_STATE_SLEEP)
        return P2P_NVLINK_UP;
    return state < 0 ? P2P_NVLINK_UNKNOWN : P2P_NVLINK_DOWN;
}

/* Returns whether any link has the counter. */
static bool read_counter(const p2p_monitored *monitored, const counter_source *source,
                         bool try_legacy, p2p_gpu *gpu, bool after)
{
    int64_t values[P2P_MAX_NVLINKS];
    p2p_nvml_read_fields(monitored, source->field, number_limit(gpu), values);
    try_legacy &= !has_any(values, number_limit(gpu));
    for (p2p_nvlink *link = gpu->nvlinks; link < gpu->nvlinks + gpu->nvlink_count; link++) {
        unsigned long long count;
        if (try_legacy && link->before.state == P2P_NVLINK_UP &&
            P2P_NVML_READ(monitored, nvmlDeviceGetNvLinkErrorCounter, (unsigned)link->number,
                          source->legacy, &count))
            values[link->number] = (int64_t)count;
        health_of(link, after)->counters[source->counter] =
            P2P_MAX(values[link->number], P2P_UNKNOWN);
    }
    return has_any(values, number_limit(gpu));
}

/* NVML packs a rate as a mantissa and a negative exponent. For no errors it gives about 15e-255. */
static double unpack_error_rate(int64_t packed)
{
    enum {
        EXPONENT_OF_ZERO = 250
    };
    if (packed < 0)
        return NAN;
    int mantissa = (int)(packed >> 8 & 0xf), exponent = (int)(packed & 0xff);
    return exponent >= EXPONENT_OF_ZERO ? 0 : mantissa / pow(10, exponent);
}

static void read_counters(const p2p_monitored *monitored, p2p_gpu *gpu, bool after)
{
    bool found = false;
    for (size_t i = 0; i < P2P_COUNT(up_to_nvlink4) && gpu->nvlink_version < 5; i++)
        found |= read_counter(monitored, &up_to_nvlink4[i], true, gpu, after);
    if (found)
        return;
    for (size_t i = 0; i < P2P_COUNT(from_nvlink5); i++)
        read_counter(monitored, &from_nvlink5[i], false, gpu, after);
    int64_t effective[P2P_MAX_NVLINKS], symbol[P2P_MAX_NVLINKS];
    int limit = number_limit(gpu);
    p2p_nvml_read_fields(monitored, P2P_NVML_FI_DEV_NVLINK_COUNT_EFFECTIVE_BER, limit, effective);
    p2p_nvml_read_fields(monitored, P2P_NVML_FI_DEV_NVLINK_COUNT_SYMBOL_BER, limit, symbol);
    for (p2p_nvlink *link = gpu->nvlinks; link < gpu->nvlinks + gpu->nvlink_count; link++) {
        health_of(link, after)->effective_ber = unpack_error_rate(effective[link->number]);
        health_of(link, after)->symbol_ber = unpack_error_rate(symbol[link->number]);
    }
}

/* Adds up those of the `counters` that were readable at the start, on the links that were up then.
 * The sum is unknown if it has no term, or has lost one. */
static int64_t sum_counters(p2p_gpu *gpu, unsigned counters, bool after)
{
    int64_t sum = P2P_UNKNOWN;
    for (p2p_nvlink *link = gpu->nvlinks; link < gpu->nvlinks + gpu->nvlink_count; link++) {
        for (int c = 0; c < P2P_NVLINK_COUNTER_COUNT && link->before.state == P2P_NVLINK_UP; c++) {
            if (!(counters >> c & 1) || link->before.counters[c] < 0)
                continue;
            int64_t count = health_of(link, after)->counters[c];
            sum = P2P_MAX(sum, 0);
            if (count < 0 || count > INT64_MAX - sum)
                return P2P_UNKNOWN;
            sum += count;
        }
    }
    return sum;
}

static void read_errors(const p2p_monitored *monitored, p2p_gpu *gpu, bool after)
{
    p2p_health *health = after ? &gpu->after : &gpu->before;
    if (gpu->nvlinks_active <= 0)
        return;
    read_counters(monitored, gpu, after);
    health->nvlink_errors = sum_counters(gpu, P2P_NVLINK_SUM_ERRORS, after);
    health->nvlink_retries = sum_counters(gpu, P2P_NVLINK_SUM_RETRIES, after);
    health->nvlink_replays = sum_counters(gpu, P2P_NVLINK_SUM_REPLAYS, after);
}

/* Lists the links that NVML reports, and counts those that are up. */
static void find_links(p2p_monitored *monitored, p2p_gpu *gpu)
{
    int64_t present = p2p_nvml_read_field(monitored, P2P_NVML_FI_DEV_NVLINK_LINK_COUNT);
    int64_t states[P2P_MAX_NVLINKS];
    int limit = (int)P2P_MIN(P2P_MAX(present, LINKS_TO_TRY), P2P_MAX_NVLINKS), count = 0, up = 0;
    read_states(monitored, limit, states);
    for (int number = 0; number < limit; number++) {
        /* One failed query must not look like one dead link. */
        if (states[number] == P2P_NVML_FAILED && (present <= 0 || number < present))
            return;
        if (states[number] < 0)
            continue;
        p2p_nvlink *link = &gpu->nvlinks[count++];
        *link = p2p_nvlink_unknown(number);
        link->before.state = state_of(states[number]);
        up += link->before.state == P2P_NVLINK_UP;
    }
    monitored->nvlink_refused = count == 0 || (present == 0 && up == 0);
    if (monitored->nvlink_refused)
        return;
    gpu->nvlink_count = count;
    gpu->nvlinks_active = up;
    gpu->nvlinks_total = present >= up ? (int)P2P_MIN(present, count) : count;
    gpu->nvlinks_to_switch = 0;
}

static void read_remote(const p2p_monitored *monitored, p2p_nvlink *link)
{
    unsigned type, number = (unsigned)link->number;
    if (!P2P_NVML_READ(monitored, nvmlDeviceGetNvLinkRemoteDeviceType, number, &type))
        type = P2P_NVML_NVLINK_DEVICE_TYPE_UNKNOWN;
    /* A virtual machine that hides its switches gives an empty or impossible address. */
    p2p_nvml_pci far = {0};
    bool addressed = P2P_NVML_READ(monitored, nvmlDeviceGetNvLinkRemotePciInfo_v2, number, &far) &&
                     far.device <= 0x1f && (far.domain | far.bus | far.device) != 0;
    if (addressed)
        p2p_pci_format((p2p_pci){far.domain, far.bus, far.device, 0}, link->remote_pci);
    if (type == P2P_NVML_NVLINK_DEVICE_TYPE_IBMNPU)
        link->remote = P2P_REMOTE_CPU;
    else if (type == P2P_NVML_NVLINK_DEVICE_TYPE_GPU ||
             (addressed && type != P2P_NVML_NVLINK_DEVICE_TYPE_SWITCH))
        link->remote = P2P_REMOTE_GPU;
    else
        link->remote = P2P_REMOTE_SWITCH;
}

static int read_version(const p2p_monitored *monitored, const p2p_nvlink *link)
{
    /* By nvmlNvlinkVersion_t, which numbers 2.2 and 3.1 too. */
    static const int generations[] = {P2P_UNKNOWN, 1, 2, 2, 3, 3, 4, 5, 6};
    unsigned version;
    if (!P2P_NVML_READ(monitored, nvmlDeviceGetNvLinkVersion, (unsigned)link->number, &version) ||
        version >= P2P_COUNT(generations))
        return P2P_UNKNOWN;
    return generations[version];
}

static void describe_links(const p2p_monitored *monitored, p2p_gpu *gpu)
{
    int64_t mbs[P2P_MAX_NVLINKS], states[P2P_MAX_NVLINKS], remote_links[P2P_MAX_NVLINKS];
    int limit = number_limit(gpu);
    p2p_nvml_read_fields(monitored, P2P_NVML_FI_DEV_NVLINK_GET_SPEED, limit, mbs);
    p2p_nvml_read_fields(monitored, P2P_NVML_FI_DEV_NVLINK_GET_STATE, limit, states);
    p2p_nvml_read_fields(monitored, P2P_NVML_FI_DEV_NVLINK_REMOTE_NVLINK_ID, limit, remote_links);
    int64_t common_mbs = p2p_nvml_read_field(monitored, P2P_NVML_FI_DEV_NVLINK_SPEED_MBPS_COMMON);
    for (p2p_nvlink *link = gpu->nvlinks; link < gpu->nvlinks + gpu->nvlink_count; link++) {
        if (link->before.state != P2P_NVLINK_UP)
            continue;
        read_remote(monitored, link);
        gpu->nvlinks_to_switch += link->remote == P2P_REMOTE_SWITCH;
        if (link->remote == P2P_REMOTE_CPU)
            gpu->c2c = 1;
        if (remote_links[link->number] >= 0 && remote_links[link->number] <= INT16_MAX)
            link->remote_link = (int)remote_links[link->number];
        /* What a sleeping link reports need not be its rate under load. */
        bool awake = states[link->number] != P2P_NVML_NVLINK_STATE_SLEEP;
        int64_t link_mbs = awake && mbs[link->number] > 0 ? mbs[link->number] : common_mbs;
        if (link_mbs > 0)
            link->gbs = (double)link_mbs / 1000;
        gpu->nvlink_gbs = fmax(gpu->nvlink_gbs, link->gbs);
        if (gpu->nvlink_version == P2P_UNKNOWN)
            gpu->nvlink_version = read_version(monitored, link);
    }
}

void p2p_monitor_list_nvlinks(p2p_monitored *monitored, p2p_gpu *gpu)
{
    gpu->nvlink_count = 0;
    gpu->nvlinks_active = gpu->nvlinks_total = gpu->nvlinks_to_switch = P2P_UNKNOWN;
    find_links(monitored, gpu);
    if (gpu->nvlinks_active > 0)
        describe_links(monitored, gpu);
    read_errors(monitored, gpu, false);
}

void p2p_monitor_reread_nvlinks(const p2p_monitored *monitored, p2p_gpu *gpu)
{
    if (gpu->nvlink_count == 0)
        return;
    int64_t states[P2P_MAX_NVLINKS];
    read_states(monitored, number_limit(gpu), states);
    for (p2p_nvlink *link = gpu->nvlinks; link < gpu->nvlinks + gpu->nvlink_count; link++)
        if (!p2p_nvlink_dropped(link))
            link->after.state = state_of(states[link->number]);
    read_errors(monitored, gpu, true);
}
