/* The NVML functions that the monitor uses, found at run time. */
#ifndef P2P_PROBE_MONITOR_API_H
#define P2P_PROBE_MONITOR_API_H

#include "probe/monitor.h"

#include <nvml.h>

/* Functions that only some versions of nvml.h declare, or declare without deprecating them, are
 * declared here. NVML versions these structures, so their layout is fixed. */

typedef struct p2p_nvml_fabric { /* nvmlGpuFabricInfo_t */
    unsigned char cluster[16];
    nvmlReturn_t status;
    unsigned clique;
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

#define P2P_NVML_VERSION(type, number) ((unsigned)sizeof(type) | (number) << 24U)

#define P2P_NVML_DECLARED_HERE(X)                                                      \
    X(nvmlSystemGetConfComputeSettings, (p2p_nvml_confidential *))                     \
    X(nvmlDeviceGetGpuFabricInfo, (nvmlDevice_t, p2p_nvml_fabric *))                   \
    X(nvmlDeviceGetGpuFabricInfoV, (nvmlDevice_t, p2p_nvml_fabric_v2 *))               \
    X(nvmlDeviceGetC2cModeInfoV, (nvmlDevice_t, unsigned *))                           \
    X(nvmlDeviceGetCurrentClocksEventReasons, (nvmlDevice_t, unsigned long long *))    \
    X(nvmlDeviceGetCurrentClocksThrottleReasons, (nvmlDevice_t, unsigned long long *)) \
    X(nvmlDeviceGetTemperature, (nvmlDevice_t, nvmlTemperatureSensors_t, unsigned *))

#define P2P_NVML_FROM_HEADER(X)                \
    X(nvmlInit_v2)                             \
    X(nvmlShutdown)                            \
    X(nvmlSystemGetDriverVersion)              \
    X(nvmlDeviceGetCount_v2)                   \
    X(nvmlDeviceGetHandleByIndex_v2)           \
    X(nvmlDeviceGetName)                       \
    X(nvmlDeviceGetUUID)                       \
    X(nvmlDeviceGetPciInfo_v3)                 \
    X(nvmlDeviceGetMigMode)                    \
    X(nvmlDeviceGetVirtualizationMode)         \
    X(nvmlDeviceGetUtilizationRates)           \
    X(nvmlDeviceGetComputeRunningProcesses_v3) \
    X(nvmlDeviceGetCurrPcieLinkGeneration)     \
    X(nvmlDeviceGetCurrPcieLinkWidth)          \
    X(nvmlDeviceGetMaxPcieLinkGeneration)      \
    X(nvmlDeviceGetMaxPcieLinkWidth)           \
    X(nvmlDeviceGetGpuMaxPcieLinkGeneration)   \
    X(nvmlDeviceGetPcieReplayCounter)          \
    X(nvmlDeviceGetFieldValues)                \
    X(nvmlDeviceGetNvLinkState)                \
    X(nvmlDeviceGetNvLinkVersion)              \
    X(nvmlDeviceGetNvLinkRemoteDeviceType)     \
    X(nvmlDeviceGetNvLinkRemotePciInfo_v2)     \
    X(nvmlDeviceGetNvLinkErrorCounter)         \
    X(nvmlDeviceGetP2PStatus)

/* NOLINTBEGIN(bugprone-macro-parentheses): the arguments are parts of declarations */
#define P2P_NVML_MEMBER_HERE(name, parameters) nvmlReturn_t(*name) parameters;
#define P2P_NVML_MEMBER(name) __typeof__(name) *name;
/* NOLINTEND(bugprone-macro-parentheses) */

/* A function that this driver lacks is NULL. */
typedef struct p2p_nvml {
    P2P_NVML_DECLARED_HERE(P2P_NVML_MEMBER_HERE)
    P2P_NVML_FROM_HEADER(P2P_NVML_MEMBER)
} p2p_nvml;

#define P2P_NVML(nvml, name, ...) \
    ((nvml)->name ? (nvml)->name(__VA_ARGS__) : NVML_ERROR_FUNCTION_NOT_FOUND)
/* Calls a function whose first argument is the device, for a p2p_monitored that may be NULL. */
#define P2P_NVML_GPU(gpu, name, ...)                                                  \
    ((gpu) && (gpu)->handle ? P2P_NVML((gpu)->nvml, name, (gpu)->handle, __VA_ARGS__) \
                            : NVML_ERROR_NOT_FOUND)

/* Fills in the NVLink fields of both. */
void p2p_monitor_read_nvlinks(p2p_monitored *monitored, p2p_gpu *gpu);

#endif
