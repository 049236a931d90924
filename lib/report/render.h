/* One writer for each format of a document. p2p_document_write() checks the stream. */
#ifndef P2P_REPORT_RENDER_H
#define P2P_REPORT_RENDER_H

#include "report/document.h"

p2p_status p2p_render_terminal(FILE *out, const p2p_document *doc);
p2p_status p2p_render_markdown(FILE *out, const p2p_document *doc);
p2p_status p2p_render_json(FILE *out, const p2p_document *doc);
p2p_status p2p_render_junit(FILE *out, const p2p_document *doc);
p2p_status p2p_render_prometheus(FILE *out, const p2p_document *doc);

#endif
