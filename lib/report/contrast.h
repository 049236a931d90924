/* A contrast as a table, Markdown, CSV or JSON. */
#ifndef P2P_REPORT_CONTRAST_H
#define P2P_REPORT_CONTRAST_H

#include "compare/contrast.h"
#include "report/output.h"

p2p_status p2p_write_contrast(FILE *out, const p2p_contrast *contrast, p2p_format format);

#endif
