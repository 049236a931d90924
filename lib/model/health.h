/* A GPU's own health as plain data: memory errors, NVLinks, the fabric and Xid events.
 * docs/health.md says where each value comes from. In every enum here, 0 means "could not be read";
 * a value named NONE means that the driver answered, and there is no such thing. */
#ifndef P2P_MODEL_HEALTH_H
#define P2P_MODEL_HEALTH_H

#include "model/units.h"

#define P2P_MAX_NVLINKS 36 /* of one GPU */
#define P2P_MAX_XIDS 16    /* different codes on one GPU in one run */

typedef enum p2p_ecc_mode {
    P2P_ECC_UNKNOWN,
    P2P_ECC_NONE, /* the product has no ECC */
    P2P_ECC_OFF,
    P2P_ECC_ON
} p2p_ecc_mode;
extern const char *const p2p_ecc_mode_names[];

/* What the driver asks for to recover from a fault. */
typedef enum p2p_recovery {
    P2P_RECOVERY_UNKNOWN,
    P2P_RECOVERY_NONE,
    P2P_RECOVERY_RESET,
    P2P_RECOVERY_REBOOT,
    P2P_RECOVERY_DRAIN_P2P,
    P2P_RECOVERY_DRAIN_AND_RESET,
    P2P_RECOVERY_IMEX,
    P2P_RECOVERY_OTHER /* an action of a newer driver */
} p2p_recovery;
extern const char *const p2p_recovery_names[];

/* A GPU's registration with the fabric manager, which exists from Hopper on. */
typedef enum p2p_fabric_state {
    P2P_FABRIC_UNKNOWN,
    P2P_FABRIC_NONE, /* no NVSwitch, or a GPU before Hopper */
    P2P_FABRIC_NOT_STARTED,
    P2P_FABRIC_IN_PROGRESS,
    P2P_FABRIC_READY,
    P2P_FABRIC_DEGRADED, /* the driver has taken the GPU out of the fabric */
    P2P_FABRIC_FAILED
} p2p_fabric_state;
extern const char *const p2p_fabric_state_names[];

/* What is read both before and after a run. Counters only climb until the GPU is reset. */
typedef struct p2p_health {
    /* Sums over the links that were up at the start. */
    int64_t nvlink_errors;  /* recoveries, and NVLink 5's packet and symbol errors */
    int64_t nvlink_retries; /* CRC errors and replays, which the link corrects */
    int64_t nvlink_replays; /* the replays among those */
    int64_t pcie_replays;

    int64_t ecc_corrected, ecc_uncorrected; /* since the driver was loaded */
    int remap_pending; /* a row remap, or before Ampere a page retirement, waits for a reset */
    int remap_failed;
    p2p_recovery recovery;
    int reset_required; /* NVML refused a query for that reason */
    p2p_fabric_state fabric;
    int64_t fabric_health; /* NVML's mask */
} p2p_health;
/* Everything unknown. */
extern const p2p_health p2p_unknown_health;

/* The faults that a fabric health mask reports, as "degraded bandwidth, ..."; "" if none. */
p2p_phrase p2p_fabric_health_faults(int64_t mask);

typedef enum p2p_nvlink_state {
    P2P_NVLINK_UNKNOWN,
    P2P_NVLINK_UP, /* also while it sleeps to save power */
    P2P_NVLINK_DOWN
} p2p_nvlink_state;
extern const char *const p2p_nvlink_state_names[];

typedef enum p2p_remote {
    P2P_REMOTE_UNKNOWN,
    P2P_REMOTE_GPU,
    P2P_REMOTE_SWITCH,
    P2P_REMOTE_CPU
} p2p_remote;
extern const char *const p2p_remote_names[];

typedef enum p2p_nvlink_counter {
    P2P_NVLINK_RECOVERIES,
    /* Up to NVLink 4 */
    P2P_NVLINK_REPLAYS,
    P2P_NVLINK_CRC_ERRORS,
    /* From NVLink 5 */
    P2P_NVLINK_FAILED_RECOVERIES,
    P2P_NVLINK_MALFORMED_PACKETS,
    P2P_NVLINK_BUFFER_OVERRUNS,
    P2P_NVLINK_RECEIVE_ERRORS,
    P2P_NVLINK_REMOTE_ERRORS,
    P2P_NVLINK_GENERAL_ERRORS,
    P2P_NVLINK_INTEGRITY_ERRORS,
    P2P_NVLINK_EFFECTIVE_ERRORS,
    P2P_NVLINK_SYMBOL_ERRORS,
    P2P_NVLINK_COUNTER_COUNT
} p2p_nvlink_counter;
/* Which counters make up each sum of p2p_health, a bit for each. */
#define P2P_NVLINK_SUM_REPLAYS (1U << P2P_NVLINK_REPLAYS)
#define P2P_NVLINK_SUM_RETRIES (P2P_NVLINK_SUM_REPLAYS | 1U << P2P_NVLINK_CRC_ERRORS)
#define P2P_NVLINK_SUM_ERRORS (~P2P_NVLINK_SUM_RETRIES)
/* For messages: "CRC errors". */
extern const char *const p2p_nvlink_counter_names[P2P_NVLINK_COUNTER_COUNT];

typedef struct p2p_nvlink_health {
    p2p_nvlink_state state;
    int64_t counters[P2P_NVLINK_COUNTER_COUNT];
    double effective_ber, symbol_ber; /* bit error rates after error correction; from NVLink 5 */
} p2p_nvlink_health;

/* One NVLink of a GPU: a line of nvlinks.csv. */
typedef struct p2p_nvlink {
    int number; /* as `nvidia-smi nvlink -s` has it */
    double gbs; /* one way, as the driver reports it */
    p2p_remote remote;
    char remote_pci[20];
    int remote_link; /* the link's number at the far end */
    p2p_nvlink_health before, after;
} p2p_nvlink;
/* A link of which only the number is known. */
p2p_nvlink p2p_nvlink_unknown(int number);
/* The numbers of the bits that are set, as "0-3, 7". */
p2p_label p2p_nvlink_numbers(uint64_t links);
bool p2p_nvlink_dropped(const p2p_nvlink *link);
/* Whether it was down before the run or after it. */
bool p2p_nvlink_was_down(const p2p_nvlink *link);

/* How often the driver raised one Xid during the run: a line of xids.csv. */
typedef struct p2p_xid {
    int code, count;
} p2p_xid;

typedef enum p2p_xid_class {
    P2P_XID_SUSPECT,     /* it may be the hardware; also any Xid that is not listed */
    P2P_XID_APPLICATION, /* a program's own fault, or only a notice */
    P2P_XID_HARDWARE
} p2p_xid_class;
extern const char *const p2p_xid_class_names[];
p2p_xid_class p2p_xid_class_of(int code);
/* "double-bit ECC error" */
const char *p2p_xid_meaning(int code);

#endif
