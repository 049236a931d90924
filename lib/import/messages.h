/* Errors of CUDA, NCCL and the driver that may stand anywhere in an imported text. A run keeps the
 * first line that shows each, so that the verdict can give its cause. */
#ifndef P2P_IMPORT_MESSAGES_H
#define P2P_IMPORT_MESSAGES_H

#include "model/record.h"

typedef struct p2p_known_error {
    const char *fact;       /* the key under which the run keeps the line */
    bool hardware;          /* the node is at fault; else the job's surroundings may be */
    const char *phrases[6]; /* any one shows it, in this letter case */
    const char *context;    /* if not NULL, the line must hold this too */
    const char *cause, *advice;
    bool doubtful; /* it may not be the hardware after all, so it only warns */
} p2p_known_error;

extern const p2p_known_error p2p_known_errors[];
extern const size_t p2p_known_error_count;

struct p2p_parsed;
/* For a message that is no line of its own, such as a string of JSON. */
p2p_status p2p_read_message(struct p2p_parsed *parsed, const char *message);

#endif
