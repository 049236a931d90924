#include "import/lines.h"

#include "store/cell.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

/* The length of the colour code at `at`, or 0. Editors and web forms drop the escape character or
 * spell it ^[, so a plain colour code counts without it. */
static size_t colour_code_length(const char *at, const char *end)
{
    bool escaped = *at == '\033';
    const char *c = at + escaped;
    if (end - c > 2 && c[0] == '^' && c[1] == '[')
        c += 2;
    if (escaped && end - c > 1 && c[0] == '(' && c[1] == 'B') /* the start of `tput sgr0` */
        return (size_t)(c + 2 - at);
    if (c == end || *c++ != '[')
        return 0;
    const char *parameters = c;
    while (c < end && (isdigit((unsigned char)*c) || *c == ';' || *c == '?'))
        c++;
    bool whole = c < end && (escaped ? isalpha((unsigned char)*c) : *c == 'm' && c > parameters);
    return whole ? (size_t)(c + 1 - at) : 0;
}

static void clean(const char *at, const char *end, char *out)
{
    const char *line = out;
    bool gap = false;
    while (at < end) {
        size_t code = colour_code_length(at, end);
        if (code > 0) {
            at += code;
            continue;
        }
        unsigned char c = (unsigned char)*at++;
        if (c == '\n' || (c == '\r' && at < end && *at != '\n' && *at != '\r')) {
            *out++ = '\n';
            line = out;
        } else if (c <= ' ' || c > '~' || strchr("|*`", c)) {
            gap = true;
        } else if (c != '\\' || at == end || *at != '_') {
            if (gap && out > line)
                *out++ = ' ';
            *out++ = (char)c;
            gap = false;
        }
    }
    *out = '\0';
}

p2p_status p2p_lines_open(const p2p_import_text *text, p2p_lines *lines)
{
    *lines = (p2p_lines){.line = ""};
    if (text->size > P2P_IMPORT_MAX_BYTES)
        return p2p_fail(P2P_ERR_INPUT, "larger than the limit of %s",
                        p2p_size_label(P2P_IMPORT_MAX_BYTES).text);
    /* nvbandwidth's MPI build prints a stray NUL now and then; UTF-16 has one in every two
     * bytes. */
    size_t nuls = 0;
    for (size_t i = 0; i < text->size; i++)
        nuls += text->bytes[i] == '\0';
    if (nuls > text->size / 4)
        return p2p_fail(P2P_ERR_INPUT, "binary or UTF-16; save it as UTF-8 text");
    lines->text = lines->rest = malloc(text->size + 1);
    if (!lines->text)
        return p2p_out_of_memory();
    clean(text->bytes, text->bytes + text->size, lines->text);
    return P2P_OK;
}

bool p2p_lines_next(p2p_lines *lines)
{
    if (!lines->rest)
        return false;
    lines->previous = lines->line;
    lines->line = strsep(&lines->rest, "\n");
    lines->number++;
    return true;
}

void p2p_lines_close(p2p_lines *lines)
{
    free(lines->text);
}

bool p2p_take_phrase(const char **text, const char *phrase)
{
    size_t length = strlen(phrase);
    if (strncasecmp(*text, phrase, length) != 0)
        return false;
    *text += length + ((*text)[length] == ' ');
    return true;
}

const char *p2p_text_after(const char *line, const char *phrase)
{
    const char *found = strcasestr(line, phrase);
    return found && p2p_take_phrase(&found, phrase) ? found : NULL;
}

bool p2p_take_integer(const char **text, int base, int64_t *value)
{
    size_t digits = strspn(*text, base == 16 ? "0123456789abcdefABCDEF" : "0123456789");
    if (digits == 0 || digits > (base == 16 ? 8 : 9))
        return false;
    *value = strtoll(*text, NULL, base);
    *text += digits + ((*text)[digits] == ' ');
    return true;
}

bool p2p_take_gpu(const char **text, int64_t *number)
{
    return p2p_take_integer(text, 10, number) && *number < P2P_IMPORT_MAX_GPUS;
}

bool p2p_take_pci(const char **text, char pci[static 20])
{
    const char *at = *text;
    int64_t domain, bus, device;
    if (!p2p_take_integer(&at, 16, &domain) || !p2p_take_phrase(&at, ":") ||
        !p2p_take_integer(&at, 16, &bus) || !p2p_take_phrase(&at, ":") ||
        !p2p_take_integer(&at, 16, &device))
        return false;
    p2p_text(pci, 20, "%04x:%02x:%02x.0", (unsigned)domain, (unsigned)bus, (unsigned)device);
    *text = at;
    return true;
}

int p2p_count_words(const char *line, const char *end)
{
    int count = 0;
    for (const char *c = line; c < end; c++)
        count += c == line || c[-1] == ' ';
    return count;
}

const char *p2p_skip_words(const char *line, int count)
{
    for (; count > 0 && *line; count--) {
        line += strcspn(line, " ");
        line += *line == ' ';
    }
    return line;
}

bool p2p_read_number(const char *word, size_t length, double *value, int *decimals)
{
    char text[32] = "";
    if (length == 0 || length >= sizeof text || !isdigit((unsigned char)word[0]))
        return false;
    memcpy(text, word, length);
    size_t whole = strcspn(text, ".,");
    *decimals = whole == length ? 0 : (int)(length - whole - 1);
    return p2p_parse_number(text, '.', value);
}
