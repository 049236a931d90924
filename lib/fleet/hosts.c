#include "fleet/hosts.h"

#include "store/file.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <sys/stat.h>

#define DIGITS "0123456789"
#define NAME_CHARACTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ" DIGITS "-_."
#define SEPARATORS ",; \t\r\n\""
#define MAX_NAME 256
#define MAX_DIGITS 9
#define MAX_FILE_BYTES (16 * P2P_MIB)

static size_t length_without_domain(const char *name)
{
    bool is_address = name[strspn(name, DIGITS ".")] == '\0';
    return is_address || name[0] == '.' ? strlen(name) : strcspn(name, ".");
}

p2p_phrase p2p_host_short_name(const char *name)
{
    p2p_phrase text;
    P2P_TEXT(text.text, "%.*s", (int)length_without_domain(name), name);
    return text;
}

p2p_status p2p_hosts_add(p2p_hosts *hosts, const char *name)
{
    char *copy = strdup(*name ? name : "unknown");
    for (char *c = copy; c && *c; c++)
        if (!strchr(NAME_CHARACTERS, *c) || (c == copy && *c == '-'))
            *c = '_';
    return p2p_strings_take(hosts, copy);
}

/* A list being read: the entry is `pattern`, and `name` is what it has expanded to so far. */
typedef struct expansion {
    const char *pattern;
    char name[MAX_NAME];
} expansion;

static p2p_status not_understood(const expansion *entry, const char *why)
{
    return p2p_fail(P2P_ERR_INPUT, "'%.60s' is not a host list such as node[01-04,07]: %s",
                    entry->pattern, why);
}

static bool take_number(const char **text, long *number, int *width)
{
    *width = (int)strspn(*text, DIGITS);
    *number = strtol(*text, NULL, 10);
    *text += *width;
    return *width > 0 && *width <= MAX_DIGITS;
}

/* Each call takes one bracket and adds to the name, whose length therefore bounds the depth. */
/* NOLINTNEXTLINE(misc-no-recursion) */
static p2p_status expand(p2p_hosts *hosts, expansion *entry, size_t used, const char *rest)
{
    size_t plain = strspn(rest, NAME_CHARACTERS);
    if (used + plain + MAX_DIGITS >= MAX_NAME)
        return not_understood(entry, "the name is too long");
    memcpy(entry->name + used, rest, plain);
    used += plain;
    rest += plain;
    entry->name[used] = '\0';
    if (*rest == '\0' && hosts->count == P2P_MAX_HOSTS)
        return p2p_fail(P2P_ERR_INPUT, "more than the limit of %d hosts", P2P_MAX_HOSTS);
    if (*rest == '\0')
        return p2p_hosts_add(hosts, entry->name);
    const char *close = strchr(rest, ']');
    if (*rest != '[' || !close)
        return not_understood(entry, *rest == '[' ? "a bracket is not closed"
                                                  : "it has a character that no host name has");
    while (rest < close) {
        long first, last;
        int width, last_width;
        rest++;
        bool valid = take_number(&rest, &first, &width);
        last = first;
        if (valid && *rest == '-') {
            rest++;
            valid = take_number(&rest, &last, &last_width);
        }
        if (!valid || last < first || (*rest != ',' && *rest != ']'))
            return not_understood(entry, "a bracket holds numbers and rising ranges");
        for (long number = first; number <= last; number++) {
            int added = snprintf(entry->name + used, MAX_NAME - used, "%0*ld", width, number);
            P2P_TRY(expand(hosts, entry, used + (size_t)added, close + 1));
        }
    }
    return P2P_OK;
}

/* Changes `line`. */
static p2p_status read_line(p2p_hosts *hosts, char *line)
{
    line[strcspn(line, "#")] = '\0';
    while (*(line += strspn(line, SEPARATORS))) {
        char *end = line;
        for (bool in_bracket = false; *end && (in_bracket || !strchr(SEPARATORS, *end)); end++)
            in_bracket = *end == '[' || (in_bracket && *end != ']');
        bool more = *end != '\0';
        *end = '\0';
        expansion entry = {.pattern = line};
        if (!strchr(line, '=')) /* an MPI host file has slots=8 after each name */
            P2P_TRY(expand(hosts, &entry, 0, line));
        line = end + more;
    }
    return P2P_OK;
}

static p2p_status read_file(p2p_hosts *hosts, const char *path)
{
    char *text;
    p2p_status status = p2p_read_text_file(path, MAX_FILE_BYTES, &text);
    if (status == P2P_OK) {
        char *rest = text + p2p_byte_order_mark(text);
        for (int number = 1; rest && status == P2P_OK; number++)
            if ((status = read_line(hosts, strsep(&rest, "\n"))) != P2P_OK)
                p2p_set_error("%s:%d: %s", path, number, p2p_last_error());
    }
    free(text);
    return status;
}

p2p_status p2p_hosts_parse(p2p_hosts *hosts, const char *list)
{
    char *copy = strdup(list);
    p2p_status status = copy ? read_line(hosts, copy) : p2p_out_of_memory();
    free(copy);
    return status;
}

p2p_status p2p_hosts_read(p2p_hosts *hosts, const char *list_or_path)
{
    struct stat info;
    /* A host may well have the name of a folder here: that of its own run. */
    bool is_file =
        strchr(list_or_path, '/') || (stat(list_or_path, &info) == 0 && !S_ISDIR(info.st_mode));
    P2P_TRY(is_file ? read_file(hosts, list_or_path) : p2p_hosts_parse(hosts, list_or_path));
    return hosts->count ? P2P_OK : p2p_fail(P2P_ERR_INPUT, "'%s' names no host", list_or_path);
}

static int by_letters(const void *a, const void *b)
{
    return strcasecmp(*(const char *const *)a, *(const char *const *)b);
}

p2p_status p2p_hosts_find_shared(p2p_hosts *hosts, p2p_hosts *shared)
{
    p2p_strings_sort(hosts, by_letters);
    for (size_t i = 1; i < hosts->count; i++) {
        const char *name = hosts->items[i];
        size_t length = length_without_domain(name);
        if (name[length] && strncasecmp(hosts->items[i - 1], name, length + 1) == 0)
            P2P_TRY(p2p_hosts_add(shared, p2p_host_short_name(name).text));
    }
    p2p_hosts_sort(shared);
    return P2P_OK;
}

void p2p_hosts_shorten(p2p_hosts *hosts, const p2p_hosts *shared)
{
    for (size_t i = 0; i < hosts->count; i++)
        if (!p2p_hosts_contain(shared, p2p_host_short_name(hosts->items[i]).text))
            hosts->items[i][length_without_domain(hosts->items[i])] = '\0';
    p2p_hosts_sort(hosts);
}

/* A name as a stem and the number at its end. */
typedef struct numbered {
    int stem, width;
    long number;
} numbered;

static numbered split(const char *name)
{
    int length = (int)strlen(name), stem = length;
    while (stem > 0 && length - stem < MAX_DIGITS && strchr(DIGITS, name[stem - 1]))
        stem--;
    return (numbered){stem, length - stem, strtol(name + stem, NULL, 10)};
}

static int by_name(const void *left, const void *right)
{
    const char *a = *(const char *const *)left, *b = *(const char *const *)right;
    numbered x = split(a), y = split(b);
    int order = strncasecmp(a, b, (size_t)P2P_MIN(x.stem, y.stem));
    order = order ? order : x.stem - y.stem;
    order = order ? order : x.width - y.width;
    return order ? order : (x.number > y.number) - (x.number < y.number);
}

void p2p_hosts_sort(p2p_hosts *hosts)
{
    p2p_strings_sort(hosts, by_name);
}

bool p2p_hosts_contain(const p2p_hosts *hosts, const char *name)
{
    return hosts->count > 0 && bsearch((const void *)&name, (const void *)hosts->items,
                                       hosts->count, sizeof *hosts->items, by_name);
}

static bool share_a_stem(const char *a, const char *b)
{
    numbered x = split(a), y = split(b);
    return x.width > 0 && y.width > 0 && x.stem == y.stem && strncmp(a, b, (size_t)x.stem) == 0;
}

/* A range pads every number to the width of its first. */
static bool continues_range(const char *first, const char *last, const char *next)
{
    numbered start = split(first), candidate = split(next);
    return candidate.number == split(last).number + 1 &&
           snprintf(NULL, 0, "%0*ld", start.width, candidate.number) == candidate.width;
}

static void write_brackets(FILE *out, char *const *names, size_t count)
{
    int stem = split(names[0]).stem;
    fprintf(out, "%.*s[", stem, names[0]);
    for (size_t first = 0, last; first < count; first = last + 1) {
        for (last = first;
             last + 1 < count && continues_range(names[first], names[last], names[last + 1]);)
            last++;
        fprintf(out, "%s%s", first > 0 ? "," : "", names[first] + stem);
        if (last > first)
            fprintf(out, "-%s", names[last] + stem);
    }
    fputc(']', out);
}

char *p2p_hosts_text(const p2p_hosts *hosts)
{
    char *text = NULL;
    size_t size;
    FILE *out = open_memstream(&text, &size);
    for (size_t start = 0, end; out && start < hosts->count; start = end) {
        for (end = start + 1;
             end < hosts->count && share_a_stem(hosts->items[start], hosts->items[end]);)
            end++;
        fputs(start > 0 ? "," : "", out);
        if (end - start == 1)
            fputs(hosts->items[start], out);
        else
            write_brackets(out, hosts->items + start, end - start);
    }
    if (out && fclose(out) == 0)
        return text;
    free(text);
    (void)p2p_out_of_memory();
    return NULL;
}
