/* A machine as plain data: what a probe found, or what a saved run or an import says of it.
 * Whatever could not be read is P2P_UNKNOWN, NAN or "". Flags are 1, 0 or P2P_UNKNOWN. */
#ifndef P2P_MODEL_MACHINE_H
#define P2P_MODEL_MACHINE_H

#include "model/health.h"
#include "model/port.h"

#define P2P_MAX_GPUS 1024 /* in one run, over all its hosts */
#define P2P_MAX_NUMA_NODES 64
#define P2P_MAX_PEERS 8 /* CUDA's limit for each GPU without NVSwitch */

/* More than NVML's one-second average shows for a GPU that nobody uses, in percent. */
#define P2P_BUSY_UTILIZATION 10

typedef enum p2p_path {
    P2P_PATH_UNKNOWN,
    P2P_PATH_LOCAL,
    P2P_PATH_NVLINK,
    P2P_PATH_NVSWITCH,
    P2P_PATH_PCIE,
    P2P_PATH_C2C,
    P2P_PATH_NETWORK,
    P2P_PATH_STAGED
} p2p_path;
extern const char *const p2p_path_names[];
bool p2p_path_is_nvlink(p2p_path path);
/* Whether the path is known and leaves the GPU. */
bool p2p_path_is_link(p2p_path path);

typedef enum p2p_gpu_state {
    P2P_GPU_USED,
    P2P_GPU_EXCLUDED,    /* by a list or a filter */
    P2P_GPU_HIDDEN,      /* in the machine, but not given to this job */
    P2P_GPU_UNAVAILABLE, /* exclusive to another process, prohibited, or out of memory */
    P2P_GPU_LOST         /* fallen off the bus */
} p2p_gpu_state;
extern const char *const p2p_gpu_state_names[];

/* Why CUDA did not start on a host, or refused one GPU. */
typedef enum p2p_start_error {
    P2P_START_OK,
    /* The node is at fault. */
    P2P_START_ECC,           /* CUDA error 214 */
    P2P_START_NVLINK,        /* 220 */
    P2P_START_UNKNOWN_ERROR, /* 999, although NVML sees the GPU */
    P2P_START_UNAVAILABLE,   /* 46, although nothing else uses it: it probably needs a reset */
    /* The node's software is at fault, if the node should have GPUs at all. */
    P2P_START_FABRIC,          /* 802 */
    P2P_START_NO_DRIVER,       /* no libcuda.so.1 */
    P2P_START_DRIVER_MISMATCH, /* 803 */
    /* The job's surroundings, or this build. */
    P2P_START_BUSY, /* another process holds it or fills its memory, or it is prohibited */
    P2P_START_NO_KERNEL_IMAGE,
    P2P_START_OTHER
} p2p_start_error;
extern const char *const p2p_start_error_names[];
/* ECC, NVLINK, UNKNOWN_ERROR or UNAVAILABLE. */
bool p2p_start_error_is_hardware(p2p_start_error error);

typedef struct p2p_gpu {
    int host;    /* index into p2p_machine.hosts */
    int index;   /* the N of gpuN: the CUDA ordinal, or a number after them if CUDA lacks it */
    int rank;    /* the process that owns it; 0 without MPI */
    int ordinal; /* the CUDA ordinal in that process, or P2P_UNKNOWN; not saved */
    p2p_device_info info;
    p2p_gpu_state state;
    char reason[200];            /* why it is not used */
    bool filtered;               /* excluded by --filter, not by the user's list of devices */
    p2p_start_error start_error; /* why it is unavailable */
    char serial[32], part_number[32], vbios[32];
    int module_id; /* its position on the baseboard */
    int64_t bar1_bytes;
    int kernel_arch;   /* what the kernels that it runs were compiled for: 90 for sm_90 */
    double memory_gbs; /* nominal, from the memory's clock and width */

    int unified_addressing, concurrent_managed, host_atomics, multicast;
    int integrated; /* its memory is the host's */
    int mig, mps, virtualized, confidential;

    int numa_node;     /* the nearest, by its OS index */
    int package;       /* the CPU socket */
    char cpus[96];     /* where its thread is bound, as "0-15,32-47" */
    char pci_root[20]; /* the root port above it: GPUs with the same one share an uplink */

    int c2c; /* the host link is NVLink, not PCIe */
    int nvlinks_active, nvlinks_total, nvlinks_to_switch;
    int nvlink_version; /* 4 for NVLink 4 */
    double nvlink_gbs;  /* of one link, one way, as the driver reports it */
    int nvlink_count;   /* entries in `nvlinks`; 0 if the links were not read one by one */
    p2p_nvlink nvlinks[P2P_MAX_NVLINKS];

    int pcie_gen, pcie_width;         /* read under load */
    int pcie_max_gen, pcie_max_width; /* the most that the GPU and its slot share */
    int pcie_gpu_gen;                 /* the most that the GPU alone could do */
    char hop_pci[20];                 /* the slowest link between its slot and the root port */
    int hop_gen, hop_width, hop_max_gen, hop_max_width;

    p2p_health before, after;
    p2p_ecc_mode ecc;
    int64_t ecc_corrected_lifetime, ecc_uncorrected_lifetime;
    int remapped_rows_corrected, remapped_rows_uncorrected; /* by the kind of error behind them */
    int retired_pages;                                      /* before Ampere */
    int memory_unrepairable;
    bool xids_watched; /* they were collected; if not, an empty list says nothing */
    int xid_count;
    p2p_xid xids[P2P_MAX_XIDS];

    int sm_mhz_low, sm_mhz_high; /* the range of the SM clock under load */
    int sm_mhz_max;              /* the product's highest */
    int64_t throttle;    /* NVML's clock event reasons seen under load, ORed, without "idle" */
    int other_processes; /* the most seen, before and after */
    int utilization;     /* percent, while this process was idle */
    int fabric_ready;
    char clique[64];          /* cluster UUID and clique id; equal for GPUs that NVLink joins */
    char port[P2P_PORT_NAME]; /* the network port that its traffic should take; "" if none */
    char nccl_network[32];    /* the transport that NCCL chose for it: "IB", "Socket" */
    int nccl_gpudirect;       /* NCCL used GPUDirect RDMA */
    char iommu[16];           /* "translating", "passthrough", "off" */
    int acs;                  /* a switch port above it redirects peer traffic */
} p2p_gpu;

/* Whether its health is judged: neither the user nor the scheduler left it out. */
bool p2p_gpu_is_wanted(const p2p_gpu *gpu);
/* Counts an Xid `count` more times. In a full list, only one of the hardware replaces another. */
void p2p_gpu_add_xid(p2p_gpu *gpu, int code, int count);
/* The numbers of the NVLinks for which `test` holds, as "0-3, 7"; "" if there are none. */
p2p_label p2p_gpu_nvlink_list(const p2p_gpu *gpu, bool (*test)(const p2p_nvlink *link));

/* Whether other work may have slowed a GPU that was used: NVML shows another process, or
 * utilization. Utilization with no visible process is either another container's work or the
 * previous job's tail in NVML's average, so it counts only if `load_confirmed`: it was read again
 * after a pause, as happens before suspects are measured again. */
bool p2p_gpu_maybe_busy(const p2p_gpu *gpu, bool load_confirmed);

/* What `accessor` can do with the memory of `peer`. */
typedef struct p2p_link {
    p2p_path path; /* of direct traffic; P2P_PATH_STAGED without access */
    p2p_distance distance;
    int access, atomics, array_access, performance_rank;
    int nvlinks;     /* active links that join the pair; without access, only direct ones */
    char reason[64]; /* why there is no access */
} p2p_link;

typedef struct p2p_host {
    char name[256];
    char driver[32];
    char cpu[96];
    char leaf[64]; /* its network switch, from --switches */
    char kernel[72], bios[64], board[96];
    p2p_start_error start_error;        /* why CUDA did not start at all */
    int numa_nodes[P2P_MAX_NUMA_NODES]; /* those whose memory this job may use, by OS index */
    int numa_count;
    int port_count;
    p2p_port ports[P2P_MAX_PORTS];
} p2p_host;

typedef struct p2p_machine {
    p2p_host *hosts;
    size_t host_count;
    p2p_gpu *gpus; /* used or not; a position in this array is a "slot" */
    size_t gpu_count;
    p2p_link *links;                /* see p2p_machine_link() */
    struct p2p_link_row *link_rows; /* NULL if `links` has all pairs, gpu_count squared */
} p2p_machine;

/* These append an entry with everything else unknown, or return NULL with the error set. */
p2p_host *p2p_machine_add_host(p2p_machine *machine, const char *name);
p2p_gpu *p2p_machine_add_gpu(p2p_machine *machine, int host, int index);
/* Makes an all-unknown link matrix, once every GPU has been added. */
p2p_status p2p_machine_add_links(p2p_machine *machine);
/* The same, for a job whose memory must grow only with its nodes. It holds only the pairs within a
 * host, or within hosts that an NVLink clique joins. Any other pair reads as having no access. */
p2p_status p2p_machine_add_links_by_island(p2p_machine *machine);
/* Makes a machine that holds its links by island hold every pair. */
p2p_status p2p_machine_hold_all_links(p2p_machine *machine);
p2p_status p2p_machine_copy(const p2p_machine *machine, p2p_machine *copy);
void p2p_machine_free(p2p_machine *machine);

bool p2p_machine_holds_link(const p2p_machine *machine, int accessor_slot, int peer_slot);
/* What is written to a link that the machine does not hold is dropped. */
p2p_link *p2p_machine_link(const p2p_machine *machine, int accessor_slot, int peer_slot);
/* The slot of gpu`index` on a host, or P2P_UNKNOWN. */
int p2p_machine_slot(const p2p_machine *machine, int host, int index);
/* A GPU that several ranks share is listed once for each. This is the first of those slots. */
int p2p_machine_original(const p2p_machine *machine, int slot);
/* Appends a port with everything but its name unknown; NULL if the host has P2P_MAX_PORTS. */
p2p_port *p2p_host_add_port(p2p_host *host, const char *name);
/* NULL if the host has none of that name. */
const p2p_port *p2p_host_port(const p2p_host *host, const char *name);
/* The network port of the GPU in a slot, or NULL. */
const p2p_port *p2p_gpu_port(const p2p_machine *machine, int slot);
/* The slot of the first GPU whose port this is, or P2P_UNKNOWN. */
int p2p_port_gpu(const p2p_machine *machine, int host, const p2p_port *port);
/* Groups hosts by peer access: islands[h] is the lowest host that h can reach. Unknown access
 * counts as reachable. */
void p2p_machine_islands(const p2p_machine *machine, int islands[P2P_MAX_GPUS]);

typedef enum p2p_endpoint_kind {
    P2P_END_NONE, /* the executor of a total */
    P2P_END_GPU,
    P2P_END_NUMA,
    P2P_END_ALL
} p2p_endpoint_kind;

typedef struct p2p_endpoint {
    p2p_endpoint_kind kind;
    int host;
    int index; /* within its host */
} p2p_endpoint;

p2p_endpoint p2p_gpu_endpoint(const p2p_gpu *gpu);
bool p2p_endpoint_equal(p2p_endpoint a, p2p_endpoint b);
/* The slot of a GPU endpoint; P2P_UNKNOWN for any other. */
int p2p_endpoint_slot(const p2p_machine *machine, p2p_endpoint endpoint);
/* "gpu3", "numa0", "all" or "". */
p2p_label p2p_endpoint_label(p2p_endpoint endpoint);
/* The same, as "node07:gpu3" if the machine has several hosts. */
p2p_label p2p_endpoint_full_label(const p2p_machine *machine, p2p_endpoint endpoint);
/* That of the GPU in a slot. */
p2p_label p2p_gpu_label(const p2p_machine *machine, int slot);
/* The reverse of p2p_endpoint_label(), in any letter case; the host is 0. */
bool p2p_endpoint_parse(const char *text, p2p_endpoint *endpoint);

#endif
