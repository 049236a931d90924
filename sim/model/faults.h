/* P2PSIM_FAULTS as plain data. docs/simulated-machines.md says what each fault does. */
#ifndef SIM_MODEL_FAULTS_H
#define SIM_MODEL_FAULTS_H

#include "sim/model/machine.h"

#define SIM_MAX_FAULTS 64
#define SIM_ANY (-2) /* a fault that names no GPU */

typedef enum sim_fault_kind {
    SIM_SLOW_LINK,
    SIM_SLOW_GPU,
    SIM_SLOW_ALL,
    SIM_FLAKY,
    SIM_THROTTLE,
    SIM_LINKS_DOWN,
    SIM_LINK_ERRORS,
    SIM_PCIE_GEN,
    SIM_PCIE_WIDTH,
    SIM_CORRUPT,
    SIM_DROP,
    SIM_NO_PEER,
    SIM_ACS,
    SIM_IOMMU,
    SIM_WRITE_COLLAPSE,
    SIM_HANG,
    SIM_FATAL,
    SIM_STUCK,
    SIM_REFUSE_PEER,
    SIM_BUSY,
    SIM_WAS_BUSY,
    SIM_OOM,
    SIM_MISSING,
    SIM_NO_PINNING,
    SIM_EXCLUSIVE,
    SIM_MIG,
    SIM_KILL_RANK,
    SIM_HANG_RANK,
    SIM_NO_MPI_THREADS,
    SIM_NO_IMEX,
    SIM_SECOND_CLIQUE,
    SIM_NO_MULTICAST,
    SIM_NO_FABRIC,
    SIM_NO_DRIVER,
    SIM_NO_NVML,
    SIM_INIT_ERROR,
    SIM_CONTEXT_ERROR,
    SIM_NO_KERNEL_IMAGE,
    SIM_CLOCKS,
    SIM_BAD_MEMORY,
    SIM_ECC,
    SIM_ECC_CORRECTED,
    SIM_ECC_OFF,
    SIM_REMAP_PENDING,
    SIM_REMAP_FAILED,
    SIM_NEEDS_RESET,
    SIM_XID,
    SIM_OLD_LINK_ERRORS,
    SIM_LINK_BER,
    SIM_LINK_RATE,
    SIM_FABRIC_DEGRADED,
    SIM_FABRIC_DROPPED,
    SIM_SMALL_BAR1,
    SIM_NO_NCCL,
    SIM_NCCL_NO_P2P,
    SIM_SLOW_NIC, /* for this and the next six, `a` is the port's GPU */
    SIM_NIC_DOWN,
    SIM_CORRUPT_NIC,
    SIM_NIC_ERRORS,
    SIM_NIC_RATE,
    SIM_NIC_WIDTH,
    SIM_NIC_UNLISTED,
    SIM_NO_GPUDIRECT,
    SIM_SLOW_LEAF
} sim_fault_kind;

typedef struct sim_fault {
    sim_fault_kind kind;
    int a, b; /* GPUs, SIM_HOST or SIM_ANY, from a to b; or `a` is a rank or a node */
    int number;
    double factor, share;
    bool reads_only;
    double onset_ns;
} sim_fault;

typedef struct sim_faults {
    size_t count;
    sim_fault list[SIM_MAX_FAULTS];
} sim_faults;

p2p_status sim_faults_parse(const char *text, const sim_machine *machine, sim_faults *faults);

#endif
