/* Work that several GPUs do together: our all-reduce, and NCCL's collectives. */
#ifndef SIM_MODEL_COLLECTIVE_H
#define SIM_MODEL_COLLECTIVE_H

#include "sim/model/world.h"

/* In each function `members` holds the work of all ranks, in rank order. */

/* collective_time.c; the result lasts until the next call. */
const sim_collective_cost *sim_cost_of_collective(const sim_work *const *members, int count);

/* collective_data.c */

/* Gives the work of our all-reduce its group and its shape, while its arguments still exist. */
void sim_identify_all_reduce(sim_work *work);
/* Checks that a rank's reserved bytes are as its last operation left them, or zeroed. */
void sim_check_reserved_bytes(const sim_work *work);
void sim_mark_reserved_bytes(const sim_work *work, bool stalled);
/* Writes every member's output. `damaged` says which have received wrong data. */
void sim_exchange_data(const sim_work *const *members, int count, const bool *damaged);
void sim_deliver(const sim_operand *to, const sim_operand *from, bool damaged);

/* transports.c */

/* Work that sim_plan_flow() routes as a kernel's loads or stores between two GPUs, or else as the
 * transport that NCCL would choose. */
sim_work sim_transfer_between(int from, int to, bool loading, bool by_nccl);
/* Higher for a pair that NCCL would rather put side by side in a ring. */
double sim_nearness(int a, int b);
bool sim_nccl_uses_nvlink(int a, int b);
bool sim_nccl_uses_multicast(void);
bool sim_nccl_uses_ports(void);

#endif
