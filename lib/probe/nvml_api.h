/* The part of NVML's binary interface that the probe uses. It is declared here, not taken from
 * nvml.h, so that every build reads a GPU's health, whichever nvml.h the toolkit has or lacks.
 * NVML never changes a published structure or number. tests/probe/test_monitor.c compares these
 * with nvml.h. */
#ifndef P2P_PROBE_NVML_API_H
#define P2P_PROBE_NVML_API_H

#include "model/health.h"

typedef struct nvmlDevice_st *p2p_nvml_device;
typedef struct nvmlEventSet_st *p2p_nvml_events;

/* Each is NVML_<name> in nvml.h, and P2P_NVML_<name> here. */
#define P2P_NVML_CONSTANTS(X)                                   \
    X(SUCCESS, 0)                                               \
    X(ERROR_INVALID_ARGUMENT, 2)                                \
    X(ERROR_NOT_SUPPORTED, 3)                                   \
    X(ERROR_NO_PERMISSION, 4)                                   \
    X(ERROR_NOT_FOUND, 6)                                       \
    X(ERROR_INSUFFICIENT_SIZE, 7)                               \
    X(ERROR_INSUFFICIENT_POWER, 8)                              \
    X(ERROR_TIMEOUT, 10)                                        \
    X(ERROR_IRQ_ISSUE, 11)                                      \
    X(ERROR_FUNCTION_NOT_FOUND, 13)                             \
    X(ERROR_GPU_IS_LOST, 15)                                    \
    X(ERROR_RESET_REQUIRED, 16)                                 \
    X(ERROR_UNKNOWN, 999)                                       \
    X(CLOCK_SM, 1)                                              \
    X(TEMPERATURE_GPU, 0)                                       \
    X(MEMORY_ERROR_TYPE_CORRECTED, 0)                           \
    X(MEMORY_ERROR_TYPE_UNCORRECTED, 1)                         \
    X(VOLATILE_ECC, 0)                                          \
    X(AGGREGATE_ECC, 1)                                         \
    X(GPU_VIRTUALIZATION_MODE_PASSTHROUGH, 1)                   \
    X(GPU_VIRTUALIZATION_MODE_VGPU, 2)                          \
    X(GPU_FABRIC_STATE_NOT_SUPPORTED, 0)                        \
    X(GPU_FABRIC_STATE_NOT_STARTED, 1)                          \
    X(GPU_FABRIC_STATE_IN_PROGRESS, 2)                          \
    X(GPU_FABRIC_STATE_COMPLETED, 3)                            \
    X(P2P_CAPS_INDEX_READ, 0)                                   \
    X(P2P_CAPS_INDEX_NVLINK, 2)                                 \
    X(P2P_STATUS_OK, 0)                                         \
    X(P2P_STATUS_CHIPSET_NOT_SUPPORTED, 1)                      \
    X(P2P_STATUS_GPU_NOT_SUPPORTED, 2)                          \
    X(P2P_STATUS_IOH_TOPOLOGY_NOT_SUPPORTED, 3)                 \
    X(P2P_STATUS_DISABLED_BY_REGKEY, 4)                         \
    X(P2P_STATUS_NOT_SUPPORTED, 5)                              \
    X(P2P_STATUS_UNKNOWN, 6)                                    \
    X(NVLINK_STATE_ACTIVE, 1)                                   \
    X(NVLINK_STATE_SLEEP, 2)                                    \
    X(NVLINK_DEVICE_TYPE_GPU, 0)                                \
    X(NVLINK_DEVICE_TYPE_IBMNPU, 1)                             \
    X(NVLINK_DEVICE_TYPE_SWITCH, 2)                             \
    X(NVLINK_DEVICE_TYPE_UNKNOWN, 0xff)                         \
    X(NVLINK_ERROR_DL_REPLAY, 0)                                \
    X(NVLINK_ERROR_DL_RECOVERY, 1)                              \
    X(NVLINK_ERROR_DL_CRC_FLIT, 2)                              \
    X(VALUE_TYPE_UNSIGNED_INT, 1)                               \
    X(VALUE_TYPE_UNSIGNED_LONG, 2)                              \
    X(VALUE_TYPE_UNSIGNED_LONG_LONG, 3)                         \
    X(VALUE_TYPE_SIGNED_LONG_LONG, 4)                           \
    X(VALUE_TYPE_SIGNED_INT, 5)                                 \
    X(VALUE_TYPE_UNSIGNED_SHORT, 6)                             \
    X(FI_DEV_RETIRED_SBE, 29)                                   \
    X(FI_DEV_RETIRED_DBE, 30)                                   \
    X(FI_DEV_RETIRED_PENDING, 31)                               \
    X(FI_DEV_NVLINK_SPEED_MBPS_COMMON, 90)                      \
    X(FI_DEV_NVLINK_LINK_COUNT, 91)                             \
    X(FI_DEV_NVLINK_REMOTE_NVLINK_ID, 146)                      \
    X(FI_DEV_NVLINK_ERROR_DL_REPLAY, 161)                       \
    X(FI_DEV_NVLINK_ERROR_DL_RECOVERY, 162)                     \
    X(FI_DEV_NVLINK_ERROR_DL_CRC, 163)                          \
    X(FI_DEV_NVLINK_GET_SPEED, 164)                             \
    X(FI_DEV_NVLINK_GET_STATE, 165)                             \
    X(FI_DEV_NVLINK_COUNT_MALFORMED_PACKET_ERRORS, 206)         \
    X(FI_DEV_NVLINK_COUNT_BUFFER_OVERRUN_ERRORS, 207)           \
    X(FI_DEV_NVLINK_COUNT_RCV_ERRORS, 208)                      \
    X(FI_DEV_NVLINK_COUNT_RCV_REMOTE_ERRORS, 209)               \
    X(FI_DEV_NVLINK_COUNT_RCV_GENERAL_ERRORS, 210)              \
    X(FI_DEV_NVLINK_COUNT_LOCAL_LINK_INTEGRITY_ERRORS, 211)     \
    X(FI_DEV_NVLINK_COUNT_LINK_RECOVERY_SUCCESSFUL_EVENTS, 213) \
    X(FI_DEV_NVLINK_COUNT_LINK_RECOVERY_FAILED_EVENTS, 214)     \
    X(FI_DEV_NVLINK_COUNT_EFFECTIVE_ERRORS, 219)                \
    X(FI_DEV_NVLINK_COUNT_EFFECTIVE_BER, 220)                   \
    X(FI_DEV_NVLINK_COUNT_SYMBOL_ERRORS, 221)                   \
    X(FI_DEV_NVLINK_COUNT_SYMBOL_BER, 222)                      \
    X(FI_DEV_GET_GPU_RECOVERY_ACTION, 230)

#define P2P_NVML_ENUMERATOR(name, value) P2P_NVML_##name = (value),
enum {
    P2P_NVML_CONSTANTS(P2P_NVML_ENUMERATOR)
};

#define P2P_NVML_XID_EVENT 0x8ULL /* nvmlEventTypeXidCriticalError */
#define P2P_NVML_TEXT 96          /* room for any name, UUID, serial number or version */
#define P2P_NVML_VERSION(type, number) ((unsigned)sizeof(type) | (number) << 24U)

typedef struct p2p_nvml_pci { /* nvmlPciInfo_t */
    char legacy_text[16];
    unsigned domain, bus, device, device_id, subsystem_id;
    char text[32];
} p2p_nvml_pci;

typedef struct p2p_nvml_field { /* nvmlFieldValue_t */
    unsigned id, scope;
    long long timestamp, latency;
    unsigned type, result;
    union {
        unsigned short u16;
        unsigned u32;
        int i32;
        long long i64;
    } value;
} p2p_nvml_field;

typedef struct p2p_nvml_utilization { /* nvmlUtilization_t */
    unsigned gpu, memory;
} p2p_nvml_utilization;

typedef struct p2p_nvml_process { /* nvmlProcessInfo_t */
    unsigned pid;
    unsigned long long bytes;
    unsigned gpu_instance, compute_instance;
} p2p_nvml_process;

typedef struct p2p_nvml_bar1 { /* nvmlBAR1Memory_t */
    unsigned long long total, free, used;
} p2p_nvml_bar1;

typedef struct p2p_nvml_event { /* nvmlEventData_t */
    p2p_nvml_device device;
    unsigned long long type, data;
    unsigned gpu_instance, compute_instance;
} p2p_nvml_event;

typedef struct p2p_nvml_fabric { /* nvmlGpuFabricInfo_t */
    unsigned char cluster[16];
    unsigned status, clique;
    unsigned char state;
} p2p_nvml_fabric;

typedef struct p2p_nvml_fabric_v2 { /* nvmlGpuFabricInfo_v2_t */
    unsigned version;
    p2p_nvml_fabric info;
    unsigned health;
} p2p_nvml_fabric_v2;

typedef struct p2p_nvml_confidential { /* nvmlSystemConfComputeSettings_v1_t */
    unsigned version, environment, feature, developer_tools, multi_gpu;
} p2p_nvml_confidential;

/* Each returns an nvmlReturn_t. NVML's enums are passed as unsigned. */
#define P2P_NVML_FUNCTIONS(X)                                                                     \
    X(nvmlInit_v2, void)                                                                          \
    X(nvmlShutdown, void)                                                                         \
    X(nvmlSystemGetDriverVersion, char *, unsigned)                                               \
    X(nvmlSystemGetConfComputeSettings, p2p_nvml_confidential *)                                  \
    X(nvmlEventSetCreate, p2p_nvml_events *)                                                      \
    X(nvmlEventSetWait_v2, p2p_nvml_events, p2p_nvml_event *, unsigned)                           \
    X(nvmlEventSetFree, p2p_nvml_events)                                                          \
    X(nvmlDeviceGetCount_v2, unsigned *)                                                          \
    X(nvmlDeviceGetHandleByIndex_v2, unsigned, p2p_nvml_device *)                                 \
    X(nvmlDeviceRegisterEvents, p2p_nvml_device, unsigned long long, p2p_nvml_events)             \
    X(nvmlDeviceGetName, p2p_nvml_device, char *, unsigned)                                       \
    X(nvmlDeviceGetUUID, p2p_nvml_device, char *, unsigned)                                       \
    X(nvmlDeviceGetSerial, p2p_nvml_device, char *, unsigned)                                     \
    X(nvmlDeviceGetBoardPartNumber, p2p_nvml_device, char *, unsigned)                            \
    X(nvmlDeviceGetVbiosVersion, p2p_nvml_device, char *, unsigned)                               \
    X(nvmlDeviceGetModuleId, p2p_nvml_device, unsigned *)                                         \
    X(nvmlDeviceGetPciInfo_v3, p2p_nvml_device, p2p_nvml_pci *)                                   \
    X(nvmlDeviceGetBAR1MemoryInfo, p2p_nvml_device, p2p_nvml_bar1 *)                              \
    X(nvmlDeviceGetMigMode, p2p_nvml_device, unsigned *, unsigned *)                              \
    X(nvmlDeviceGetVirtualizationMode, p2p_nvml_device, unsigned *)                               \
    X(nvmlDeviceGetC2cModeInfoV, p2p_nvml_device, unsigned *)                                     \
    X(nvmlDeviceGetUtilizationRates, p2p_nvml_device, p2p_nvml_utilization *)                     \
    X(nvmlDeviceGetComputeRunningProcesses_v3, p2p_nvml_device, unsigned *, p2p_nvml_process *)   \
    X(nvmlDeviceGetTemperature, p2p_nvml_device, unsigned, unsigned *)                            \
    X(nvmlDeviceGetClockInfo, p2p_nvml_device, unsigned, unsigned *)                              \
    X(nvmlDeviceGetMaxClockInfo, p2p_nvml_device, unsigned, unsigned *)                           \
    X(nvmlDeviceGetCurrentClocksEventReasons, p2p_nvml_device, unsigned long long *)              \
    X(nvmlDeviceGetCurrentClocksThrottleReasons, p2p_nvml_device, unsigned long long *)           \
    X(nvmlDeviceGetCurrPcieLinkGeneration, p2p_nvml_device, unsigned *)                           \
    X(nvmlDeviceGetCurrPcieLinkWidth, p2p_nvml_device, unsigned *)                                \
    X(nvmlDeviceGetMaxPcieLinkGeneration, p2p_nvml_device, unsigned *)                            \
    X(nvmlDeviceGetMaxPcieLinkWidth, p2p_nvml_device, unsigned *)                                 \
    X(nvmlDeviceGetGpuMaxPcieLinkGeneration, p2p_nvml_device, unsigned *)                         \
    X(nvmlDeviceGetPcieReplayCounter, p2p_nvml_device, unsigned *)                                \
    X(nvmlDeviceGetEccMode, p2p_nvml_device, unsigned *, unsigned *)                              \
    X(nvmlDeviceGetTotalEccErrors, p2p_nvml_device, unsigned, unsigned, unsigned long long *)     \
    X(nvmlDeviceGetRemappedRows, p2p_nvml_device, unsigned *, unsigned *, unsigned *, unsigned *) \
    X(nvmlDeviceGetUnrepairableMemoryFlag_v1, p2p_nvml_device, unsigned *)                        \
    X(nvmlDeviceGetGpuFabricInfo, p2p_nvml_device, p2p_nvml_fabric *)                             \
    X(nvmlDeviceGetGpuFabricInfoV, p2p_nvml_device, p2p_nvml_fabric_v2 *)                         \
    X(nvmlDeviceGetFieldValues, p2p_nvml_device, int, p2p_nvml_field *)                           \
    X(nvmlDeviceGetNvLinkState, p2p_nvml_device, unsigned, unsigned *)                            \
    X(nvmlDeviceGetNvLinkVersion, p2p_nvml_device, unsigned, unsigned *)                          \
    X(nvmlDeviceGetNvLinkRemoteDeviceType, p2p_nvml_device, unsigned, unsigned *)                 \
    X(nvmlDeviceGetNvLinkRemotePciInfo_v2, p2p_nvml_device, unsigned, p2p_nvml_pci *)             \
    X(nvmlDeviceGetNvLinkErrorCounter, p2p_nvml_device, unsigned, unsigned, unsigned long long *) \
    X(nvmlDeviceGetP2PStatus, p2p_nvml_device, p2p_nvml_device, unsigned, unsigned *)

/* NOLINTNEXTLINE(bugprone-macro-parentheses): the arguments are parts of a declaration */
#define P2P_NVML_MEMBER(name, ...) unsigned (*name)(__VA_ARGS__);

/* A function that this driver lacks is NULL. */
typedef struct p2p_nvml {
    P2P_NVML_FUNCTIONS(P2P_NVML_MEMBER)
} p2p_nvml;

/* Finds the functions and initialises NVML; false if the machine has none that works. */
bool p2p_nvml_start(p2p_nvml *nvml);

/* One GPU as NVML knows it. */
typedef struct p2p_monitored {
    const p2p_nvml *nvml;
    p2p_nvml_device handle; /* NULL if the GPU cannot be reached */
    p2p_nvml_events xids;   /* NULL if they cannot be watched */
    bool nvlink_refused;    /* NVML calls NVLink unsupported: absent, or hidden by a VM */
} p2p_monitored;

#define P2P_NVML(nvml, name, ...) \
    ((nvml)->name ? (nvml)->name(__VA_ARGS__) : P2P_NVML_ERROR_FUNCTION_NOT_FOUND)
/* Calls a function whose first argument is the device, for a p2p_monitored that may be NULL. */
#define P2P_NVML_GPU(gpu, name, ...)                                                  \
    ((gpu) && (gpu)->handle ? P2P_NVML((gpu)->nvml, name, (gpu)->handle, __VA_ARGS__) \
                            : P2P_NVML_ERROR_NOT_FOUND)
/* The same, yielding whether NVML answered. */
#define P2P_NVML_READ(...) (P2P_NVML_GPU(__VA_ARGS__) == P2P_NVML_SUCCESS)

/* In place of a value: the GPU or its driver has none, or else the query went wrong. */
#define P2P_NVML_NO_VALUE P2P_UNKNOWN
#define P2P_NVML_FAILED (-2)
int64_t p2p_nvml_failure(unsigned result);

/* Reads one field for the scopes (link numbers) below `count`, in one call. */
void p2p_nvml_read_fields(const p2p_monitored *gpu, unsigned id, int count, int64_t *values);
/* A field of the whole GPU, or P2P_UNKNOWN. */
int64_t p2p_nvml_read_field(const p2p_monitored *gpu, unsigned id);

#endif
