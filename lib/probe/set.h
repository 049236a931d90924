/* The internal interface of a device set: its machine, its threads and its health.
 */
#ifndef P2P_PROBE_SET_H
#define P2P_PROBE_SET_H

#include "model/record.h"

/* p2p_set_open() is these two steps. */

/* Describes the machine and applies the selection; it creates no context. When CUDA cannot start
 * or no GPU qualifies it fails, but still sets *set if it can, with what NVML knows, so that the
 * run can name a lost GPU. The caller closes *set whenever it is not NULL. */
p2p_status p2p_set_probe(const p2p_selection *selection, p2p_set **set);
/* Creates each member's context and stream, all at once, and reads its free memory. A GPU that
 * refuses, or has almost no memory free, becomes P2P_GPU_UNAVAILABLE; P2P_ERR_NO_GPU if that leaves
 * none. */
p2p_status p2p_set_start(p2p_set *set);

/* For a job of several processes. The first fills in the paths to GPUs that only NVML shows to
 * this one; the second says how many of them will use a GPU beside it. */
void p2p_set_trace_hidden_links(p2p_set *set);
void p2p_set_expect_other_ranks(p2p_set *set, int device, int count);

/* One host, and every GPU whether used or not. A GPU that CUDA lists has slot == ordinal. */
p2p_machine *p2p_set_machine(p2p_set *set);
struct CUstream_st *p2p_set_stream_of(const p2p_set *set, int device);

/* Calls `work` for every member, each in its own OpenMP thread, bound to that GPU's cores and
 * with it current. With fewer threads the calls run one after another, so they must not wait for
 * each other. Returns the failure of the lowest device, with its message. The calling thread's
 * binding and context are restored. */
typedef p2p_status p2p_member_work(int device, void *argument);
p2p_status p2p_set_each(p2p_set *set, p2p_member_work *work, void *argument);
/* The same for one member, in the calling thread. */
p2p_status p2p_set_near(p2p_set *set, int device, p2p_member_work *work, void *argument);

/* Health. These fill in the set's machine and leave unknown what they cannot read. The `before`
 * readings, other processes and utilization are read by p2p_set_probe(). */

/* PCIe generation and width, the hop upstream, the SM clock and throttling. Call it while the GPU
 * is at work: idle links slow down. Later calls keep the best link and add throttle reasons. */
void p2p_set_read_under_load(p2p_set *set, int device);
/* The SM clock in MHz, or P2P_UNKNOWN. Call it while the GPU is at work: the GPU's sm_mhz_low and
 * sm_mhz_high keep the range. */
int p2p_set_read_sm_clock(p2p_set *set, int device);
/* The `after` readings of GPUs and ports, Xids, other processes again, and whether a GPU has been
 * lost meanwhile. */
void p2p_set_read_after(p2p_set *set);
/* For a run that is abandoned in a call that never returns: adds to the run's own copy of a GPU the
 * Xids raised since the last reading. It asks nothing of CUDA or of the GPU. */
void p2p_set_collect_xids(const p2p_set *set, int device, p2p_gpu *gpu);
/* The byte counters of each of the host's network ports, in the order of its list. */
void p2p_set_read_port_bytes(p2p_set *set, p2p_port_bytes bytes[P2P_MAX_PORTS]);
/* Load with no process in sight may be another container's, or the last job's tail in NVML's
 * average. Another process with no load may have started work since. If a member shows either, this
 * sleeps for P2P_UTILIZATION_WAIT_NS and reads the utilization again. */
#define P2P_UTILIZATION_WAIT_NS INT64_C(1200000000)
void p2p_set_confirm_load(p2p_set *set);
/* All of a reading but its time and slot. */
void p2p_set_read_health(p2p_set *set, int device, p2p_reading *reading);

#endif
