/* Pasted text as clean lines of words. */
#ifndef P2P_IMPORT_LINES_H
#define P2P_IMPORT_LINES_H

#include "import/import.h"

typedef struct p2p_lines {
    char *text;
    char *rest;
    const char *line, *previous;
    int number; /* of `line`, from 1 */
} p2p_lines;

/* In the lines, colour codes are gone and words are parted by single spaces, with none at either
 * end. Control characters, Markdown's bars, stars and backticks, and anything but ASCII count as
 * spaces, and Markdown's \_ as an underscore. */
p2p_status p2p_lines_open(const p2p_import_text *text, p2p_lines *lines);
bool p2p_lines_next(p2p_lines *lines);
void p2p_lines_close(p2p_lines *lines);

/* What follows `phrase` in `line`, in any letter case, without a leading space; or NULL. */
const char *p2p_text_after(const char *line, const char *phrase);
/* If *text starts with `phrase`, in any letter case, moves past it and a space after it. */
bool p2p_take_phrase(const char **text, const char *phrase);
/* The same for an integer of at most 9 digits, or 8 in base 16. */
bool p2p_take_integer(const char **text, int base, int64_t *value);
/* The same for a GPU's number, which must be within the limit. */
bool p2p_take_gpu(const char **text, int64_t *number);
/* The same for domain:bus:device, which it writes as "0000:3b:00.0". */
bool p2p_take_pci(const char **text, char pci[static 20]);
/* The words that begin before `end`. */
int p2p_count_words(const char *line, const char *end);
const char *p2p_skip_words(const char *line, int count);

/* Reads all of a word as a number that is not negative. */
bool p2p_read_number(const char *word, size_t length, double *value, int *decimals);

#endif
