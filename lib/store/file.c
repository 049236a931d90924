#include "store/file.h"

#include "model/units.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

static p2p_status too_large(size_t max_bytes)
{
    return p2p_fail(P2P_ERR_INPUT, "larger than the limit of %s",
                    p2p_size_label((int64_t)max_bytes).text);
}

static p2p_status read_stream(FILE *in, size_t max_bytes, bool text_only, char **bytes,
                              size_t *size)
{
    *bytes = NULL;
    *size = 0;
    /* This is only a first guess, since the file may be a pipe. */
    struct stat info;
    size_t expected = fstat(fileno(in), &info) == 0 ? (size_t)info.st_size : 0;
    if (expected > max_bytes)
        return too_large(max_bytes);
    for (size_t room = expected + 1;; room = P2P_MIN(2 * room, max_bytes + 1)) {
        char *grown = realloc(*bytes, room + 1);
        if (!grown)
            return p2p_out_of_memory();
        *bytes = grown;
        size_t got = fread(grown + *size, 1, room - *size, in);
        if (ferror(in))
            return p2p_fail(P2P_ERR_INPUT, "%s", strerror(errno));
        if (text_only && memchr(grown + *size, '\0', got))
            return p2p_fail(
                P2P_ERR_INPUT,
                "not UTF-8 text; save it as that, or from a spreadsheet as \"CSV UTF-8\"");
        *size += got;
        grown[*size] = '\0';
        if (*size < room)
            return P2P_OK;
        if (*size > max_bytes)
            return too_large(max_bytes);
    }
}

p2p_status p2p_read_bytes(FILE *in, size_t max_bytes, char **bytes, size_t *size)
{
    return read_stream(in, max_bytes, false, bytes, size);
}

p2p_status p2p_read_text(FILE *in, size_t max_bytes, char **text)
{
    size_t size;
    return read_stream(in, max_bytes, true, text, &size);
}

p2p_status p2p_read_text_file(const char *path, size_t max_bytes, char **text)
{
    *text = NULL;
    FILE *in = fopen(path, "rbe");
    if (!in)
        return p2p_fail(P2P_ERR_INPUT, "%s: %s", path, strerror(errno));
    p2p_status status = p2p_read_text(in, max_bytes, text);
    fclose(in);
    return status == P2P_OK ? P2P_OK : p2p_fail(status, "%s: %s", path, p2p_last_error());
}

size_t p2p_count_lines(const char *path)
{
    FILE *in = fopen(path, "rbe");
    if (!in)
        return 0;
    char block[64 * P2P_KIB], last = '\n';
    size_t feeds = 0, returns = 0;
    for (size_t got; (got = fread(block, 1, sizeof block, in)) > 0; last = block[got - 1]) {
        for (size_t i = 0; i < got; i++) {
            feeds += block[i] == '\n';
            returns += block[i] == '\r';
        }
    }
    fclose(in);
    return P2P_MAX(feeds, returns) + (last != '\n' && last != '\r');
}

size_t p2p_byte_order_mark(const char *text)
{
    static const char mark[] = "\xEF\xBB\xBF";
    return strncmp(text, mark, strlen(mark)) == 0 ? strlen(mark) : 0;
}

p2p_status p2p_make_parents(char *path)
{
    for (char *slash = strchr(path + 1, '/'); slash; slash = strchr(slash + 1, '/')) {
        *slash = '\0';
        if (access(path, F_OK) != 0 && mkdir(path, 0777) != 0 && errno != EEXIST)
            return p2p_fail(P2P_ERR_USAGE, "cannot create %s: %s", path, strerror(errno));
        *slash = '/';
    }
    return P2P_OK;
}

p2p_status p2p_save_file(const char *dir, const char *name, p2p_file_writer *write_to,
                         const void *content)
{
    p2p_file_name path, temporary;
    if (*dir == '\0' || strlen(dir) + strlen(name) + sizeof "/.part" > sizeof path.text)
        return p2p_fail(P2P_ERR_USAGE, "the folder's name is empty or too long");
    P2P_TEXT(path.text, "%s/%s", dir, name);
    P2P_TEXT(temporary.text, "%s.part", path.text);
    P2P_TRY(p2p_make_parents(path.text));
    FILE *out = fopen(temporary.text, "we");
    bool written = out && write_to(out, content) == P2P_OK && !ferror(out);
    if (out && fclose(out) == 0 && written && rename(temporary.text, path.text) == 0)
        return P2P_OK;
    p2p_set_error("cannot write %s: %s", path.text, strerror(errno));
    unlink(temporary.text);
    return P2P_ERR_OUTPUT;
}
