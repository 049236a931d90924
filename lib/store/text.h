/* Users' text on its way out. */
#ifndef P2P_STORE_TEXT_H
#define P2P_STORE_TEXT_H

#include <stdio.h>

/* How a format spells the ASCII character text[at]; NULL for as it is. */
typedef const char *p2p_escape(const char *text, size_t at);

/* Writes valid UTF-8 that cannot steer a terminal: a bad byte, or a control character other than
 * a tab or a line break, becomes U+FFFD. `escape` may be NULL. */
void p2p_write_text(FILE *out, const char *text, p2p_escape *escape);
/* The escape that keeps text on one line. */
const char *p2p_escape_breaks(const char *text, size_t at);
/* The terminal columns that p2p_write_text() fills. */
int p2p_text_width(const char *text);

#endif
