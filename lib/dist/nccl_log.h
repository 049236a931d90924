/* NCCL's settings, and its log: no call of NCCL says which transport it chose. */
#ifndef P2P_DIST_NCCL_LOG_H
#define P2P_DIST_NCCL_LOG_H

#include "model/record.h"

#define P2P_FACT_NCCL_VERSION "nccl_version"
#define P2P_FACT_NCCL_SETTINGS                                        \
    "nccl_settings" /* the NCCL_ variables, as NAME=VALUE with spaces \
                     */

/* Before NCCL's first call. Records the user's variables in the run, and then turns NCCL's log to a
 * file in memory. A log that the user asked for is left to them, but kept off standard output. */
p2p_status p2p_nccl_log_open(p2p_run *run);
/* Notes in a machine of one host, whose slots are CUDA ordinals, how each GPU has been connected.
 */
void p2p_nccl_log_read(p2p_machine *machine);

#endif
