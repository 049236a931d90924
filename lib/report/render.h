/* One writer for each format of a document. p2p_document_write() checks the stream. */
#ifndef P2P_REPORT_RENDER_H
#define P2P_REPORT_RENDER_H

#include "report/document.h"
#include "store/text.h"

p2p_status p2p_render_terminal(FILE *out, const p2p_document *doc);
p2p_status p2p_render_markdown(FILE *out, const p2p_document *doc);
p2p_status p2p_render_json(FILE *out, const p2p_document *doc);
p2p_status p2p_render_junit(FILE *out, const p2p_document *doc);
p2p_status p2p_render_prometheus(FILE *out, const p2p_document *doc);

/* Moves *table, NULL at first, to the next table that this format shows. False after the last. */
bool p2p_next_table(const p2p_document *doc, p2p_format format, const p2p_table **table);
/* A cell as people see it. The result may point into `scratch`. */
const char *p2p_shown_text(const p2p_heading *heading, p2p_cell cell, p2p_label *scratch);
/* A row's keys, with spaces between. */
void p2p_write_keys(FILE *out, const p2p_table *table, size_t row, p2p_escape *escape);

#endif
