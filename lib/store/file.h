/* Whole files: read within a limit, and replaced atomically. */
#ifndef P2P_STORE_FILE_H
#define P2P_STORE_FILE_H

#include "model/util.h"

#include <limits.h>
#include <stdio.h>

typedef struct p2p_file_name {
    char text[PATH_MAX];
} p2p_file_name;

/* These read a stream to its end and add a NUL. The caller frees the result, even after a failure,
 * and puts the file's name in front of the message. More than `max_bytes` is P2P_ERR_INPUT. */
p2p_status p2p_read_bytes(FILE *in, size_t max_bytes, char **bytes, size_t *size);
/* It also refuses what holds a NUL. */
p2p_status p2p_read_text(FILE *in, size_t max_bytes, char **text);
/* The same for a file, whose name the message then has. */
p2p_status p2p_read_text_file(const char *path, size_t max_bytes, char **text);
/* Without reading it into memory; 0 if it cannot be read. */
size_t p2p_count_lines(const char *path);
/* The bytes of the byte order mark that a text starts with; 0 without one. */
size_t p2p_byte_order_mark(const char *text);

/* Makes each folder on the way to the file at `path`, which it changes only meanwhile. */
p2p_status p2p_make_parents(char *path);

typedef p2p_status p2p_file_writer(FILE *out, const void *content);
/* Writes `dir`/`name`, replacing an earlier one atomically. It creates `dir`. */
p2p_status p2p_save_file(const char *dir, const char *name, p2p_file_writer *write_to,
                         const void *content);

#endif
