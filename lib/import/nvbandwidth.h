/* What nvbandwidth's text and JSON readers share. */
#ifndef P2P_IMPORT_NVBANDWIDTH_H
#define P2P_IMPORT_NVBANDWIDTH_H

#include "import/matrix.h"

/* The kinds of its matrices. Since v0.6 a two-way test between GPUs prints three. */
typedef enum p2p_nvbandwidth_kind {
    P2P_NVB_WHOLE,
    P2P_NVB_FIRST,
    P2P_NVB_SECOND,
    P2P_NVB_TOTAL
} p2p_nvbandwidth_kind;

/* The state of its reader. */
typedef struct p2p_nvbandwidth {
    int64_t version;       /* 8 for v0.8; 0 if unknown */
    char testcase[96];     /* the one that is running */
    bool testcase_printed; /* its first matrix has begun */
    p2p_matrix *unsummed;  /* the matrix that the next SUM belongs to */
    int sums_alone;        /* totals that came without their matrix */
    bool peers_waived;     /* it skipped a test that any pair with peer access would allow */
    bool has_preamble;     /* the text has the lines that a real run prints after its version */
    bool ended;            /* it has the note that closes a run since v0.6, or is whole JSON */
    bool ran_peer_test;
    char corrupt[160]; /* the reason, if data arrived wrong */
} p2p_nvbandwidth;

extern const p2p_tool p2p_tool_nvbandwidth;

/* By a matrix's title or the name after its SUM. */
p2p_nvbandwidth_kind p2p_nvbandwidth_kind_named(const char *text);
/* From "v0.8". */
p2p_status p2p_nvbandwidth_set_version(p2p_reader *reader, const char *text);
/* Records that a test case was waived; the text of v0.5 to v0.9 gives "" for its name. */
void p2p_nvbandwidth_waive(p2p_reader *reader, const char *name);
/* Takes any line or JSON string that may be one of its errors or warnings. */
p2p_status p2p_nvbandwidth_read_message(p2p_reader *reader, const char *text, bool *taken);

#endif
