/* What nvbandwidth's text and JSON readers share. */
#ifndef P2P_IMPORT_NVBANDWIDTH_H
#define P2P_IMPORT_NVBANDWIDTH_H

#include "import/parsed.h"

/* The kinds of its matrices. Since v0.6 a two-way test between GPUs prints three. */
typedef enum p2p_nvbandwidth_part {
    P2P_PART_WHOLE,
    P2P_PART_FIRST,
    P2P_PART_SECOND,
    P2P_PART_TOTAL
} p2p_nvbandwidth_part;

/* By a matrix's title or the name after its SUM. */
p2p_nvbandwidth_part p2p_nvbandwidth_part_named(const char *text);
/* From "v0.8". */
p2p_status p2p_nvbandwidth_set_version(p2p_parsed *report, const char *text);
/* From "NVIDIA H200 (00000000:3b:00)"; versions before v0.5 print no address. */
void p2p_nvbandwidth_name_gpu(const char *text, p2p_listed_gpu *gpu);
/* Records that a test case was waived; the text of v0.5 to v0.9 gives "" for its name. */
void p2p_nvbandwidth_waive(p2p_parsed *report, const char *name);
/* Takes any line or JSON string that may be one of its errors or warnings. */
p2p_status p2p_nvbandwidth_read_message(p2p_parsed *report, const char *text, bool *taken);

#endif
