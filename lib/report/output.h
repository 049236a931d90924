/* Writes a document in the format that the user chose. */
#ifndef P2P_REPORT_OUTPUT_H
#define P2P_REPORT_OUTPUT_H

#include "report/document.h"

/* P2P_ERR_OUTPUT if the stream fails; P2P_ERR_USAGE if nothing is meant for this format. */
p2p_status p2p_document_write(FILE *out, const p2p_document *doc, p2p_format format);
/* How many lines it takes in a terminal. */
size_t p2p_document_lines(const p2p_document *doc);

#endif
