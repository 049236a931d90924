/* What CUDA says of one device. None of this creates a context. */
#ifndef P2P_PROBE_DEVICE_H
#define P2P_PROBE_DEVICE_H

#include "model/record.h"

/* Notes the versions of the runtime and the driver, as far as they can be read. */
p2p_status p2p_record_cuda_versions(p2p_run *run);
/* P2P_ERR_USAGE unless CUDA lists this ordinal. */
p2p_status p2p_device_check(int device);
/* Adds CUDA's facts to what NVML has put in `gpu`, and marks it unavailable if its compute mode
 * rules this process out. */
p2p_status p2p_device_describe(int device, p2p_gpu *gpu);
/* The cause of the failure with this message, from starting CUDA (`gpu` is then NULL) or from
 * opening that GPU. */
p2p_start_error p2p_start_error_of(const char *message, const p2p_gpu *gpu);
/* Its name, UUID, address and sizes, but not its free memory. */
p2p_status p2p_device_identify(int device, p2p_device_info *info);
/* Of the current device. */
p2p_status p2p_device_free_bytes(int device, int64_t *bytes);
p2p_status p2p_device_granularity(int device, size_t *bytes);

/* p2p_peer_enable() or p2p_peer_disable(), also saying whether access was otherwise before. */
p2p_status p2p_peer_switch(int accessor, int peer, bool on, bool *changed);

#endif
