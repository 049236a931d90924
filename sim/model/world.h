/* The modelled machine. GPUs are numbered as CUDA numbers them when it sees them all,
 * node after node.
 *
 * The hardware is one mapping, sim_world, whose members refer to each other by index. What belongs
 * to the program alone, such as its view of the GPUs and its host memory, is in sim_process.
 * Both are used under sim_lock(). Times are virtual nanoseconds since the program began, and so a
 * rate in GB/s is in bytes a nanosecond. */
#ifndef SIM_MODEL_WORLD_H
#define SIM_MODEL_WORLD_H

#include "sim/model/contents.h"
#include "sim/model/faults.h"
#include "sim/rules/rules.h"

#include <semaphore.h>
#include <sys/types.h>

#define SIM_MAX_SHARERS 4 /* processes on one GPU */
#define SIM_MAX_ALLOCATIONS 512
#define SIM_PINNED_BYTES (4 * P2P_MIB)                 /* of each rank */
#define SIM_VIRTUAL_SPACE UINT64_C(0x00e0000000000000) /* where cuMemMap maps */
#define SIM_MAX_CONNECTIONS 32
#define SIM_QUEUES_PER_GPU SIM_MAX_CONNECTIONS
#define SIM_MAX_QUEUES (SIM_MAX_GPUS * SIM_QUEUES_PER_GPU)
#define SIM_MAX_OPS (1 << 17)
#define SIM_MAX_NCCL_STARTS 1024
#define SIM_MAX_USES 24
#define SIM_MAX_HOST_BLOCKS 256
#define SIM_REAL_BYTES (16 * P2P_MIB) /* the start of each GPU's memory, for small allocations */
#define SIM_PCIE_WIDTH_MAX 16
#define SIM_MAX_BRIDGES 3
#define SIM_COLLAPSED_GBS 2.7 /* of all writes together; see SIM_WRITE_COLLAPSE */
#define SIM_NO_LINK (-1)
#define SIM_SWITCH (-2)
#define SIM_US 1e3
#define SIM_MS 1e6

typedef struct sim_pci {
    unsigned domain, bus, device;
} sim_pci;

typedef struct sim_gpu {
    sim_pci pci;
    int node;
    int socket, numa_node; /* within its node, as is the uplink */
    int uplink;            /* GPUs below one root port have the same */
    unsigned char uuid[16];
    int pcie_gen, pcie_width;
    int link_to[SIM_MAX_NVLINKS]; /* a GPU, SIM_SWITCH, or SIM_NO_LINK if inactive */
    int links[SIM_MAX_GPUS];      /* active NVLinks that serve each peer */
    int switch_links;
    bool had_links[SIM_MAX_GPUS]; /* when CUDA started, so the driver routes by NVLink */

    int contexts;
    int mappings[SIM_MAX_GPUS]; /* of shareable memory, between it and each peer */
    /* Ranks keep no order between two collectives, so one's mapping may yet meet another's. It
     * counts until this many have ended. */
    uint64_t mapped_until[SIM_MAX_GPUS];
    uint64_t shareable_bytes; /* made so far */
    size_t allocated_bytes;
    uint64_t bad_address; /* of the bad-memory fault, while an allocation covers it; or 0 */
    int streams[SIM_QUEUES_PER_GPU]; /* how many share each queue */
    int transfers;                   /* now running to, from or on it */
    double worked_ns;                /* when the last one ended */
    int nvlink_transfers;            /* the same two, for its NVLinks */
    double nvlink_used_ns;
    double waking_bytes; /* what must still cross its NVLinks before all are awake */
    double link_errors;
    double port_sent_bytes, port_received_bytes; /* of its network port */
    sim_extents extents;
    unsigned char real[SIM_REAL_BYTES];
} sim_gpu;

/* Memory from cuMemCreate, or a multicast object. */
typedef struct sim_allocation {
    int references; /* 0 while the slot is free */
    uint64_t serial;
    int creator; /* a rank */
    int gpu;
    uint64_t at;
    size_t bytes;
    unsigned kinds; /* of the handles that it can be exported as */

    int member_count; /* 0 for memory */
    bool added[SIM_MAX_GPUS];
    int bound[SIM_MAX_GPUS]; /* an allocation's index plus 1, or 0 */
} sim_allocation;

/* Things that transfers share. Each kind has an instance for every GPU, uplink or socket. */
typedef enum sim_shared {
    SIM_GPU_MEMORY,
    SIM_NVLINK_OUT, /* each OUT is followed by its IN, and by the sum of the two */
    SIM_NVLINK_IN,
    SIM_NVLINK_BOTH,
    SIM_SLOT_OUT,
    SIM_SLOT_IN,
    SIM_SLOT_BOTH,
    SIM_UPLINK_OUT,
    SIM_UPLINK_IN,
    SIM_UPLINK_BOTH,
    SIM_SOCKET_MEMORY,
    SIM_SOCKET_LINK,
    SIM_ROOT_COMPLEX,
    SIM_PORT_OUT,
    SIM_PORT_IN,
    SIM_LEAF_OUT,
    SIM_LEAF_IN,
    SIM_TCP_OUT,
    SIM_TCP_IN,
    SIM_PAIR, /* direct NVLinks: a kind for each source */
    SIM_PAIR_BOTH = SIM_PAIR + SIM_MAX_DEVICES,
    SIM_SHARED_KINDS = SIM_PAIR_BOTH + SIM_MAX_DEVICES
} sim_shared;

/* Loads are in fixed point, so that adding and removing them leaves no remainder. */
#define SIM_FULL_LOAD (1 << 20)

typedef struct sim_use {
    int resource;
    int load; /* the share of it that the flow needs to run at its own rate */
} sim_use;

/* How a piece of work crosses the machine. */
typedef struct sim_flow {
    double startup_ns, trip_ns; /* before it flows; and for one access, there and back */
    double amount, rate;        /* bytes, or dependent accesses; and how many a nanosecond, alone */
    bool is_latency;            /* load on its route slows it, but it adds none */
    int collapsing_writer;      /* the GPU whose simultaneous writes collapse, or SIM_ANY */
    cudaError_t poison;         /* what it does to its process */
    bool hangs, damages_stores, damages_loads, drops_stores;
    int nvlink_ends[2]; /* the GPUs whose NVLinks it crosses, or SIM_ANY */
    int ports[2];       /* the GPUs whose network ports send and receive it, or SIM_ANY */
    int use_count;
    sim_use uses[SIM_MAX_USES];
} sim_flow;

typedef enum sim_op_kind {
    SIM_OP_WORK,
    SIM_OP_RECORD,
    SIM_OP_WAIT
} sim_op_kind;

/* A point in a queue: it is reached once that many of the queue's operations have ended. */
typedef struct sim_mark {
    int queue;
    uint64_t serial;
} sim_mark;

typedef struct sim_op {
    sim_op_kind kind;
    int next; /* in its queue, or among the free ones; 0 ends a list */
    double ready_ns;
    union {
        sim_work work; /* with GPUs in place of ordinals */
        int event;
        sim_mark awaited;
    };
} sim_op;

typedef enum sim_phase {
    SIM_IDLE,
    SIM_DISPATCHING, /* the first operation is on its way from the host */
    SIM_WAITING,     /* for an event */
    SIM_NO_ENGINE,   /* a copy whose engine serves another queue */
    SIM_STARTING,
    SIM_GATED,
    SIM_AWAITING_PEER, /* a ping-pong or a collective whose other ranks have not begun */
    SIM_FLOWING,
    SIM_ENDING,
    SIM_HUNG
} sim_phase;

/* One connection of a GPU. The streams that share it run one after another. */
typedef struct sim_queue {
    int rank; /* whose streams use it */
    int first, last;
    uint64_t submitted, ended;
    uint64_t watched; /* the serial that the host is polling for, or 0 */
    sim_phase phase;
    int position;    /* in sim_world.active */
    bool has_engine; /* see SIM_ONE_ENGINE */

    /* The work in progress */
    double began_ns, flowed_ns;
    double left, rate, updated_ns;
    uint64_t source_digest;
    bool stalled, mismatched;
    bool sending, receiving; /* of NCCL's send and receive: which have yet to end */
    int receiver;            /* the queue that takes the send, or SIM_ANY */
    bool exchanged;          /* of a collective: the first rank to end has written all outputs */
    sim_flow flow;
} sim_queue;

typedef struct sim_timer {
    bool live;
    sim_mark record; /* the latest */
    double time_ns;
} sim_timer;

typedef struct sim_collective_cost {
    uint64_t serial; /* of the collective and the time for which this was worked out */
    double duration_ns;
    bool stalls;
    bool damaged[SIM_MAX_GPUS]; /* by rank */
    cudaError_t poison[SIM_MAX_GPUS];
    double port_bytes[2][SIM_MAX_GPUS]; /* sent and received, by GPU */
} sim_collective_cost;

/* The ranks of one NCCL communicator, while they are joining it. */
typedef struct sim_nccl_start {
    uint64_t group; /* 0 while the slot is free */
    int joined, left;
    double ready_ns;
    short gpus[SIM_MAX_GPUS]; /* by rank */
} sim_nccl_start;

typedef struct sim_world_state {
    sim_machine machine;
    sim_faults faults;
    bool links_cut[SIM_MAX_FAULTS]; /* that links-down fault has had its effect */
    uint64_t seed;
    bool noisy;
    int built_for; /* P2PSIM_BUILT_FOR, or 0 */
    double now_ns;
    int gpu_count; /* over all nodes */

    int ranks;
    pthread_mutex_t lock; /* if there are several */
    int notices;          /* counts what any of them may be polling for */
    uint64_t allocations_made, collectives_ended;
    sim_allocation allocations[SIM_MAX_ALLOCATIONS];

    int active_count; /* queues that hold work, and when each next changes */
    int active[SIM_MAX_QUEUES];
    double due_ns[SIM_MAX_QUEUES];
    double next_due_ns;
    int gated_count, gated[SIM_MAX_QUEUES];
    int waiting_count, latency_flows;
    int collapsing_writes[SIM_MAX_GPUS];
    bool shares_stale;
    int demand[SIM_SHARED_KINDS * SIM_MAX_GPUS];

    sim_nccl_start nccl_starts[SIM_MAX_NCCL_STARTS];
    sim_collective_cost last_collective;

    int free_op, used_ops;
    sim_queue queues[SIM_MAX_QUEUES];
    sim_op ops[SIM_MAX_OPS];
    size_t bytes; /* of the whole mapping */
    sim_gpu gpus[];
} sim_world_state;

/* Memory from p2p_os_alloc() or cudaHostAlloc(). */
typedef struct sim_host_block {
    char *at;
    size_t bytes;
    int numa_node;
    bool real; /* it has real bytes in place of extents */

    /* Where the GPU uses the host's page tables, registering memory does not pin it. */
    bool movable, moved;
    size_t hot_bytes; /* that kernels have loaded and stored */
    int gpu;          /* into whose memory its pages have moved */
} sim_host_block;

typedef enum sim_activity {
    SIM_RUNNING,
    SIM_POLLING,
    SIM_BLOCKED,
    SIM_COLLECTING, /* in a collective of MPI */
    SIM_ABSENT,     /* dead or hung */
    SIM_ACTIVITY_COUNT
} sim_activity;

typedef struct sim_process_state {
    int rank, node, first_gpu;
    int seats[SIM_MAX_DEVICES];   /* by ordinal: how many contexts its GPU had before this one's */
    int visible[SIM_MAX_DEVICES]; /* the GPU of each ordinal */
    int visible_count;
    int connections;
    bool launch_blocking;
    cudaError_t poison;
    bool noticed; /* something that the host polls for has happened */
    uint64_t random_draws;
    int nvml_users;
    uint64_t nccl_ids;

    /* Time that OpenMP threads have spent and the clock does not yet show; see clock.c. */
    bool in_parallel;
    double serial_ns, device_ns[SIM_MAX_DEVICES + 1];
    double pace, paced_ns;
    int signal_number;
    double signal_ns;

    int socket_count, socket_numa_nodes[SIM_MAX_DEVICES];
    size_t block_count;
    sim_host_block blocks[SIM_MAX_HOST_BLOCKS];
    size_t next_timer;
    sim_timer timers[SIM_MAX_EVENTS];
    sim_extents host_extents;

    /* With several ranks; see ranks.c. */
    pid_t pid;
    sim_activity activity;
    bool collecting;
    double own_ns, until_ns;
    sem_t wakings;
    _Atomic double polled_seconds;
    /* Any rank may run the GPUs of all, so pinned memory lies where each can reach it. */
    uintptr_t pinned_at; /* the address of `pinned` in this process */
    size_t pinned_bytes;
    _Alignas(4096) unsigned char pinned[SIM_PINNED_BYTES];
} sim_process_state;

extern sim_world_state *sim_world;
extern sim_process_state *sim_processes; /* by rank */
/* This process; but while the engine advances a queue, the one that the queue belongs to. */
extern sim_process_state *sim_process;

/* world.c */

/* Takes the lock, and builds the machine from the environment on first use. */
void sim_world_lock(void);
/* The first such fault that has begun, or NULL. One that names no GPU matches every `a`. */
const sim_fault *sim_find_fault(sim_fault_kind kind, int a, int b);
/* Takes down the NVLinks whose time has come. */
void sim_cut_due_links(void);
/* The GPU of an ordinal, or of the owner of imported memory. */
int sim_gpu_of(int device);
/* Nodes with the same one are joined by NVLink. */
int sim_clique_of(int node);
sim_link sim_gpu_link(int accessor, int peer);
/* The tier of direct traffic between two GPUs. */
sim_tier sim_peer_tier(int a, int b);
size_t sim_total_bytes(int gpu);
size_t sim_free_bytes(int gpu);
int sim_sm_count(int gpu);
double sim_sm_clock_ghz(int gpu);
/* The generation that the link runs at now: an idle one drops to the first. */
int sim_current_pcie_gen(int index);
/* P2PSIM_CONTAINER, and whether that leaves a GPU of this node out. */
bool sim_in_container(void);
bool sim_is_kept_from(int gpu);
/* "GPU-xxxxxxxx-..." */
void sim_uuid_text(int gpu, char text[48]);
/* Uniform in [0, 1), and a function of the seed and the arguments alone. */
double sim_chance(uint64_t what, uint64_t when);

/* clock.c */

void sim_read_clock_settings(void);
/* The time as this process has it; ranks run ahead of the GPUs. */
double sim_own_time(void);
/* The call never returns, but the process's other threads and the other ranks go on. */
_Noreturn void sim_hang(void);
/* The calling thread works for a while. Of threads that do so at once, the `serial` share adds
 * up, as under a lock of the driver, and the rest overlaps. */
void sim_spend(double duration_ns, double serial);
/* Blocks the host. Returns the error that ended the wait, if any. */
cudaError_t sim_wait_for(sim_mark mark);
cudaError_t sim_wait_for_all(void);

/* ranks.c */

/* Lets virtual time pass until something that this rank polls for happens, or until that time. */
void sim_idle_with_others(double until_ns, sim_activity how);
/* The others no longer wait for this rank. */
void sim_leave_world(void);

/* vmm.c and multicast.c */

void sim_forget_vmm(void);
/* Turns an address that cuMemMap gave into that of the memory behind it. */
void sim_resolve_mapping(sim_operand *operand);
bool sim_has_multicast(void);
/* One GPU's copy of a multicast operand; false if that GPU is not in the group. */
bool sim_multicast_copy(const sim_operand *group, int gpu, sim_operand *copy);

/* engine.c */

/* Adds a copy of the operation to a queue, and returns the mark just behind it. */
sim_mark sim_enqueue(int number, const sim_op *op);
/* If the mark has not been reached, the host will notice when it is. */
bool sim_poll(sim_mark mark);
/* Some queue in which this process has work, or P2P_UNKNOWN. */
int sim_own_active_queue(void);
/* Releases the gates that the host has opened. */
void sim_check_gates(void);
/* Moves the clock to the next change and makes it; there must be one. */
void sim_step(void);

/* routes.c */

/* `serial` tells this work from all other, for its noise. */
void sim_plan_flow(const sim_work *work, uint64_t serial, sim_flow *flow);
/* The GPU whose port NCCL uses for this one, or SIM_ANY if it falls back to TCP. */
int sim_port_of(int gpu);
/* For a flow between two nodes, which has crossed. */
void sim_count_port_bytes(const sim_flow *flow, double bytes);
/* The most GB/s that so many SMs can load, or store, at a latency. */
double sim_sm_rate(int sms, double trip_ns);

/* nvlink_sleep.c */

/* Adds to a flow that is about to start the time that its NVLinks take to wake. */
void sim_wake_nvlinks(sim_flow *flow);
void sim_leave_nvlinks(const sim_flow *flow);

/* nccl_communicators.c */

void sim_forget_nccl(void);

/* effects.c */

/* Whether the work's counts say that an earlier wait has timed out. */
bool sim_has_stalled(const sim_work *work);
void sim_begin_effects(const sim_work *work, sim_queue *queue);
void sim_end_effects(const sim_work *work, const sim_queue *queue);

/* memory.c */

sim_place sim_place_of(p2p_span span, int owner);
/* Where the calling process finds what lies at an address of a rank's real memory. */
void *sim_local_address(sim_process_state *process, void *at);
void sim_free_host_blocks(void);
/* A kernel has used the operand. */
void sim_heat_pages(const sim_operand *operand, int gpu);
uint64_t sim_allocate_shareable(int gpu, size_t bytes);
/* The allocation is gone, and its bytes are free again. */
void sim_return_memory(int index, uint64_t address, size_t bytes);
/* Makes the words of a bad-memory fault wrong, whatever was stored in them. */
void sim_damage_bad_memory(int index);
/* The block that holds an address, or NULL. */
sim_host_block *sim_find_host_block(const void *at);

/* topology.c */

/* Gives each GPU its PCI address, socket and uplink. */
void sim_place_gpus(void);
/* The bridges above a GPU, from the root port down; none in a topology from a file. */
int sim_bridges_above(int gpu, sim_pci bridges[SIM_MAX_BRIDGES]);
/* The socket of a NUMA node, or P2P_UNKNOWN. */
int sim_socket_of_node(int numa_node);

#endif
