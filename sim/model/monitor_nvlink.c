/* NVML's queries about NVLink, each answered only by the generations that really do. */
#ifdef P2P_HAVE_NVML
#include "sim/model/monitor.h"

#define RETRIES_PER_RECOVERY 20
#define OLD_ERRORS 45
#define SWITCH_BUS 0xf0
/* A bit error rate is a mantissa and a negative exponent, and none is written as 15e-255. */
#define ERROR_RATE(mantissa, exponent) ((mantissa) << 8 | (exponent))
#define NO_ERROR_RATE ERROR_RATE(15, 255)

/* NVML_FI_DEV_NVLINK_COUNT_*, from Blackwell, which older headers lack. */
enum {
    FIELD_MALFORMED_PACKETS = 206,
    FIELD_BUFFER_OVERRUNS,
    FIELD_RECEIVE_ERRORS,
    FIELD_REMOTE_ERRORS,
    FIELD_GENERAL_ERRORS,
    FIELD_INTEGRITY_ERRORS,
    FIELD_RECOVERIES = 213,
    FIELD_FAILED_RECOVERIES,
    FIELD_ALL_RECOVERIES,
    FIELD_EFFECTIVE_ERRORS = 219,
    FIELD_EFFECTIVE_BER,
    FIELD_SYMBOL_ERRORS,
    FIELD_SYMBOL_BER
};

static nvmlReturn_t check_link(unsigned link)
{
    if (sim_world->machine.nvlinks == 0 || sim_machine_hides_topology(&sim_world->machine))
        return NVML_ERROR_NOT_SUPPORTED;
    return link < (unsigned)sim_world->machine.nvlinks ? NVML_SUCCESS : NVML_ERROR_INVALID_ARGUMENT;
}

static bool is_active(int gpu, unsigned link)
{
    return check_link(link) == NVML_SUCCESS && sim_world->gpus[gpu].link_to[link] != SIM_NO_LINK &&
           !sim_nvml_is_registering();
}

static nvmlReturn_t answer_if(bool supported, unsigned link, unsigned *to, int value)
{
    if (check_link(link) != NVML_SUCCESS)
        return check_link(link);
    return supported ? sim_nvml_answer(to, value) : NVML_ERROR_NOT_SUPPORTED;
}

/* All of a GPU's errors fall on its last active link. */
static bool is_last_active(int gpu, unsigned link)
{
    for (unsigned later = link + 1; later < SIM_MAX_NVLINKS; later++)
        if (is_active(gpu, later))
            return false;
    return is_active(gpu, link);
}

static int retries(int gpu, unsigned link)
{
    int old = sim_nvml_has(SIM_OLD_LINK_ERRORS, gpu) ? OLD_ERRORS : 0;
    return is_last_active(gpu, link) ? old + sim_nvml_errors(gpu, true) : 0;
}

static double share_of_rate(int gpu, unsigned link)
{
    const sim_fault *fault = sim_find_fault(SIM_LINK_RATE, gpu, SIM_ANY);
    return fault && (int)link < fault->number ? fault->factor : 1;
}

static int effective_error_rate(int gpu, unsigned link)
{
    if (sim_nvml_has(SIM_LINK_BER, gpu) && is_last_active(gpu, link))
        return ERROR_RATE(3, 10);
    return retries(gpu, link) > 0 ? ERROR_RATE(2, 14) : NO_ERROR_RATE;
}

/* A switch's ports are numbered GPU after GPU. Direct links pair up in order. */
static int remote_link(int gpu, unsigned link)
{
    const int *link_to = sim_world->gpus[gpu].link_to;
    if (!is_active(gpu, link) || link_to[link] == SIM_SWITCH)
        return gpu % sim_world->machine.gpus * (SIM_MAX_NVLINKS / 4 + 1) + (int)link / 4;
    int earlier = 0, far = 0;
    for (unsigned i = 0; i < link; i++)
        earlier += link_to[i] == link_to[link];
    while (far < SIM_MAX_NVLINKS &&
           (sim_world->gpus[link_to[link]].link_to[far] != gpu || earlier-- > 0))
        far++;
    return far;
}

static int recoveries(int gpu, unsigned link)
{
    return retries(gpu, link) / RETRIES_PER_RECOVERY;
}

nvmlReturn_t sim_nvml_nvlink_field(int gpu, unsigned id, unsigned link, unsigned *value)
{
    /* As the driver reports them: some include what the line code adds. */
    static const int speeds_mbs[] = {0, 20000, 25781, 25000, 26562, 53125};
    int version = sim_world->machine.nvlink_version;
    bool active = is_active(gpu, link);
    switch (id) {
    case NVML_FI_DEV_NVLINK_LINK_COUNT:
        return answer_if(true, 0, value, sim_world->machine.nvlinks);
    case NVML_FI_DEV_NVLINK_SPEED_MBPS_COMMON:
        return answer_if(true, 0, value, speeds_mbs[version]);
    case NVML_FI_DEV_NVLINK_GET_STATE:
        return answer_if(version >= 4, link, value, active);
    case NVML_FI_DEV_NVLINK_GET_SPEED:
        return answer_if(version >= 4 && active, link, value,
                         (int)(speeds_mbs[version] * share_of_rate(gpu, link)));
    case NVML_FI_DEV_NVLINK_ERROR_DL_REPLAY:
    case NVML_FI_DEV_NVLINK_ERROR_DL_CRC:
        return answer_if(version == 4, link, value, retries(gpu, link));
    case NVML_FI_DEV_NVLINK_ERROR_DL_RECOVERY:
        return answer_if(version == 4, link, value, recoveries(gpu, link));
    case FIELD_RECOVERIES:
    case FIELD_ALL_RECOVERIES:
        return answer_if(version >= 5, link, value, recoveries(gpu, link));
    case FIELD_RECEIVE_ERRORS:
    case FIELD_EFFECTIVE_ERRORS:
    case FIELD_SYMBOL_ERRORS:
        return answer_if(version >= 5, link, value, retries(gpu, link));
    case FIELD_FAILED_RECOVERIES:
    case FIELD_MALFORMED_PACKETS:
    case FIELD_BUFFER_OVERRUNS:
    case FIELD_REMOTE_ERRORS:
    case FIELD_GENERAL_ERRORS:
    case FIELD_INTEGRITY_ERRORS:
        return answer_if(version >= 5, link, value, 0);
    case FIELD_EFFECTIVE_BER:
        return answer_if(version >= 5, link, value, effective_error_rate(gpu, link));
    case FIELD_SYMBOL_BER:
        return answer_if(version >= 5, link, value,
                         retries(gpu, link) > 0 ? ERROR_RATE(1, 15) : NO_ERROR_RATE);
    case NVML_FI_DEV_NVLINK_REMOTE_NVLINK_ID:
        return answer_if(active, link, value, remote_link(gpu, link));
    default:
        return NVML_ERROR_NOT_SUPPORTED;
    }
}

static nvmlReturn_t link_state(nvmlDevice_t device, unsigned link, nvmlEnableState_t *state)
{
    SIM_NVML_QUERY(device, answer_if(true, link, state, is_active(gpu, link)));
}

static nvmlReturn_t link_version(nvmlDevice_t device, unsigned link, unsigned *version)
{
    static const int codes[] = {0, 1, 2, 4, 6, 7}; /* nvmlNvlinkVersion_t counts 2.2 and 3.1 too */
    SIM_NVML_QUERY(device, answer_if(is_active(gpu, link), link, version,
                                     codes[sim_world->machine.nvlink_version]));
}

static nvmlReturn_t remote_type(nvmlDevice_t device, unsigned link, nvmlIntNvLinkDeviceType_t *type)
{
    SIM_NVML_QUERY(device, answer_if(is_active(gpu, link), link, type,
                                     sim_world->machine.nvswitch ? NVML_NVLINK_DEVICE_TYPE_SWITCH
                                                                 : NVML_NVLINK_DEVICE_TYPE_GPU));
}

static nvmlReturn_t answer_remote(int gpu, unsigned link, nvmlPciInfo_t *info)
{
    if (!is_active(gpu, link))
        return NVML_ERROR_NOT_SUPPORTED;
    int remote = sim_world->gpus[gpu].link_to[link];
    if (remote != SIM_SWITCH)
        return sim_nvml_pci(sim_world->gpus[remote].pci, info);
    return sim_nvml_pci((sim_pci){.bus = sim_reads(SIM_NO_SWITCH_IDS) ? 0 : SWITCH_BUS + link % 4},
                        info);
}

static nvmlReturn_t remote_pci(nvmlDevice_t device, unsigned link, nvmlPciInfo_t *info)
{
    SIM_NVML_QUERY(device, answer_remote(gpu, link, info));
}

static nvmlReturn_t answer_counter(int gpu, unsigned link, nvmlNvLinkErrorCounter_t counter,
                                   unsigned long long *value)
{
    unsigned count = 0;
    nvmlReturn_t result = answer_if(sim_world->machine.nvlink_version < 4, link, &count,
                                    counter == NVML_NVLINK_ERROR_DL_RECOVERY ? recoveries(gpu, link)
                                                                             : retries(gpu, link));
    *value = count;
    return result;
}

static nvmlReturn_t error_counter(nvmlDevice_t device, unsigned link,
                                  nvmlNvLinkErrorCounter_t counter, unsigned long long *value)
{
    SIM_NVML_QUERY(device, answer_counter(gpu, link, counter, value));
}

const sim_nvml_symbol sim_nvlink_symbols[] = {
    {"nvmlDeviceGetNvLinkState", (void *)link_state, 0},
    {"nvmlDeviceGetNvLinkVersion", (void *)link_version, 0},
    {"nvmlDeviceGetNvLinkRemoteDeviceType", (void *)remote_type, 0},
    {"nvmlDeviceGetNvLinkRemotePciInfo_v2", (void *)remote_pci, 0},
    {"nvmlDeviceGetNvLinkErrorCounter", (void *)error_counter, 0},
    {NULL, NULL, 0},
};
#endif
