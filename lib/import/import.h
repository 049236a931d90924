/* Other tools' output as a run. tools.c lists them, and docs/migrating.md says what becomes what.
 */
#ifndef P2P_IMPORT_IMPORT_H
#define P2P_IMPORT_IMPORT_H

#include "model/record.h"

/* Input past these limits is refused. */
#define P2P_IMPORT_MAX_BYTES (16 * P2P_MIB)
#define P2P_IMPORT_MAX_GPUS 256
#define P2P_IMPORT_MAX_MATRICES 256

typedef struct p2p_import_text {
    const char *name;  /* for messages */
    const char *bytes; /* any bytes; they need not end in a NUL */
    size_t size;
} p2p_import_text;

/* Makes a run that has yet to be judged. `topo` may be NULL; `host` names the machine if the text
 * does not. P2P_ERR_INPUT if the text holds no output of a known tool, or is ambiguous. On failure
 * there is nothing to free. */
p2p_status p2p_import(const p2p_import_text *text, const p2p_import_text *topo, const char *host,
                      p2p_run *run);

#endif
