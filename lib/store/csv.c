#include "store/csv.h"

#include "store/file.h"
#include "store/text.h"

#include <stdlib.h>
#include <string.h>

#define SEPARATORS ",;\t|"
#define MAX_LINES_ABOVE_HEADER 100

/* Apostrophes in front do not count, so that adding and removing one can always be undone. */
static bool looks_like_formula(const char *text)
{
    while (*text == '\'')
        text++;
    char c = *text;
    return c == '=' || c == '+' || c == '-' || c == '@' || c == '\t' || c == '\r';
}

static const char *escape_quote(const char *text, size_t at)
{
    return text[at] == '"' ? "\"\"" : NULL;
}

static void write_text_cell(FILE *out, const char *text)
{
    size_t plain = strcspn(text, SEPARATORS "\"\r\n");
    bool quoted = text[plain] != '\0' || text[0] == ' ' || text[plain - 1] == ' ';
    if (quoted)
        putc_unlocked('"', out);
    if (looks_like_formula(text))
        putc_unlocked('\'', out);
    p2p_write_text(out, text, quoted ? escape_quote : NULL);
    if (quoted)
        putc_unlocked('"', out);
}

void p2p_csv_write(FILE *out, p2p_cell cell, bool last)
{
    p2p_label scratch;
    if (cell.kind == P2P_CELL_TEXT)
        write_text_cell(out, cell.text);
    else
        fputs_unlocked(p2p_cell_text(cell, &scratch), out);
    putc_unlocked(last ? '\n' : ',', out);
}

void p2p_csv_locate_error(const p2p_csv *csv)
{
    p2p_set_error("%s, line %zu: %s", csv->path, csv->line, p2p_last_error());
}

static inline bool is_line_end(char c)
{
    return c == '\n' || c == '\r' || c == '\0';
}

static bool is_padding(const p2p_csv *csv, char c)
{
    return c == ' ' || (c == '\t' && csv->separator != '\t');
}

/* Passes the line end `c`, which stood at csv->next. */
static void pass_line_end(p2p_csv *csv, char c)
{
    if (c == '\0')
        return;
    csv->next += c == '\r' && csv->next[1] == '\n' ? 2 : 1;
    csv->next_line++;
}

static void skip_line(p2p_csv *csv)
{
    csv->next += strcspn(csv->next, "\r\n");
    pass_line_end(csv, *csv->next);
}

/* Unquotes the cell at csv->next in place, and sets where its text ends. */
static p2p_status take_quoted(p2p_csv *csv, char **end)
{
    char *from = csv->next + 1, *to = csv->next;
    for (; *from != '"' || from[1] == '"'; from++) {
        if (*from == '\0')
            return p2p_fail(P2P_ERR_INPUT, "a quote is never closed");
        csv->next_line += *from == '\n';
        from += *from == '"';
        *to++ = *from;
    }
    for (from++; is_padding(csv, *from);)
        from++;
    if (*from != csv->separator && !is_line_end(*from))
        return p2p_fail(P2P_ERR_INPUT, "text follows a closing quote");
    csv->next = from;
    *end = to;
    return P2P_OK;
}

static char *take_plain(p2p_csv *csv)
{
    char *start = csv->next, *end = start;
    /* Most characters are above all three that end a line. */
    for (char separator = csv->separator; *end != separator && (*end > '\r' || !is_line_end(*end));)
        end++;
    csv->next = end;
    while (end > start && is_padding(csv, end[-1]))
        end--;
    return end;
}

/* Splits one record in place. One with nothing in it gets no cells. */
static p2p_status take_record(p2p_csv *csv)
{
    const char *record = csv->next;
    size_t count = 0;
    bool filled = false;
    char after;
    do {
        while (is_padding(csv, *csv->next))
            csv->next++;
        char *start = csv->next, *end;
        if (*start == '"')
            P2P_TRY(take_quoted(csv, &end));
        else
            end = take_plain(csv);
        if (csv->next - record > P2P_CSV_MAX_LINE)
            return p2p_fail(P2P_ERR_INPUT, "longer than the limit of %s",
                            p2p_size_label(P2P_CSV_MAX_LINE).text);
        if (count == P2P_CSV_MAX_CELLS)
            return p2p_fail(P2P_ERR_INPUT, "more than the limit of %d cells", P2P_CSV_MAX_CELLS);
        after = *csv->next;
        *end = '\0';
        csv->cells[count++] = start + (*start == '\'' && looks_like_formula(start));
        filled |= end > start;
        csv->next += after == csv->separator;
    } while (after == csv->separator);
    pass_line_end(csv, after);
    csv->unterminated = after == '\0';
    csv->cell_count = filled ? count : 0;
    return P2P_OK;
}

static bool at_comment(const p2p_csv *csv)
{
    return csv->next[strspn(csv->next, " \t\"")] == '#';
}

p2p_status p2p_csv_next(p2p_csv *csv)
{
    for (csv->cell_count = 0; csv->cell_count == 0 && *csv->next;) {
        csv->line = csv->next_line;
        if (csv->comments && at_comment(csv)) {
            skip_line(csv);
        } else if (take_record(csv) != P2P_OK) {
            p2p_csv_locate_error(csv);
            return P2P_ERR_INPUT;
        }
    }
    return P2P_OK;
}

/* How many known columns the line would name if it were split at `separator`. */
static int count_known(const char *line, char separator, p2p_csv_knows *knows, const void *context)
{
    const char stops[] = {separator, '\r', '\n', '\0'};
    int known = 0;
    for (int cell = 0; cell < P2P_CSV_MAX_CELLS; cell++) {
        size_t length = strcspn(line, stops), first = 0, end = length;
        while (first < end && strchr(" \t\"", line[first]))
            first++;
        while (first < end && strchr(" \t\"", line[end - 1]))
            end--;
        p2p_label name = {""};
        memcpy(name.text, line + first, P2P_MIN(end - first, sizeof name.text - 1));
        known += knows(name.text, context);
        if (line[length] != separator)
            break;
        line += length + 1;
    }
    return known;
}

/* The header is the first line with two known columns, or failing that with one. So a title or
 * a "sep=;" line above it is passed over. */
static bool find_header(p2p_csv *csv, p2p_csv_knows *knows, const void *context)
{
    int best = 0;
    for (p2p_csv scan = *csv; best < 2 && scan.next_line <= MAX_LINES_ABOVE_HEADER && *scan.next;
         skip_line(&scan)) {
        for (const char *separator = SEPARATORS; *separator && !at_comment(&scan); separator++) {
            int known = count_known(scan.next, *separator, knows, context);
            if (known <= best)
                continue;
            best = known;
            csv->separator = *separator;
            csv->next = scan.next;
            csv->next_line = scan.next_line;
        }
    }
    return best > 0;
}

/* The decimal mark that the number in the cell at `text` implies, if it reads one way only. */
static char clear_decimal_mark(const char *text, const char *stops)
{
    p2p_label cell = {""};
    double number;
    if (*text < '0' || *text > '9')
        return 0;
    for (size_t i = 0; i + 1 < sizeof cell.text && !strchr(stops, text[i]); i++)
        cell.text[i] = text[i];
    const char *mark = strpbrk(cell.text, ".,");
    if (!mark || !p2p_parse_number(cell.text, 0, &number))
        return 0;
    if (!strpbrk(mark + 1, ".,"))
        return *mark;
    return *mark == '.' ? ',' : '.'; /* the first of several marks sets off thousands */
}

/* By a vote, since text such as the CPU list "0,2" looks like a number. Between commas only a
 * quoted cell can have a decimal comma, so a file as this program writes it is hardly scanned. */
static char find_decimal_mark(const p2p_csv *csv)
{
    enum {
        CLEAR_LEAD = 50
    };
    const char all_stops[] = {'"', csv->separator, '\r', '\n', '\0'};
    const char *stops = csv->separator == ',' ? "\"" : all_stops;
    int lead = 0; /* of the point over the comma */
    for (const char *at = strpbrk(csv->next, stops); at && abs(lead) < CLEAR_LEAD;
         at = strpbrk(at + 1, stops)) {
        char mark = clear_decimal_mark(at + 1, stops);
        lead += (mark == '.') - (mark == ',');
    }
    if (lead < 0)
        return ',';
    return lead > 0 || csv->separator == ',' ? '.' : 0;
}

p2p_status p2p_csv_open(p2p_csv *csv, const char *path, p2p_csv_knows *knows, const void *context)
{
    *csv = (p2p_csv){.path = path, .next_line = 1};
    P2P_TRY(p2p_read_text_file(path, P2P_CSV_MAX_BYTES, &csv->text));
    csv->next = csv->text + p2p_byte_order_mark(csv->text);
    if (!find_header(csv, knows, context))
        return p2p_fail(P2P_ERR_INPUT, "%s, line 1: %s", path,
                        *csv->next ? "no header row names its columns" : "the file is empty");
    csv->decimal_mark = find_decimal_mark(csv);
    return p2p_csv_next(csv);
}

void p2p_csv_close(p2p_csv *csv)
{
    free(csv->text);
    csv->text = csv->next = NULL;
}
