/* Matrices in text. Lines are read from their right end, so whatever a logger or a launcher puts in
 * front of them needs no recognising. */
#include "import/matrix.h"

#include <ctype.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

enum {
    TOOLS_DECIMALS = 2 /* both tools print this many */
};

typedef struct word {
    const char *text;
    size_t length;
} word;

/* The word that ends at or just before `end`; empty at the start of the line. */
static word word_before(const char *line, const char *end)
{
    if (end > line && end[-1] == ' ')
        end--;
    const char *start = end;
    while (start > line && start[-1] != ' ')
        start--;
    return (word){start, (size_t)(end - start)};
}

/* A remark or a logger's closing quote may follow a line's numbers. This is where the last of
 * them ends, if it has at least so many decimals; else the start of the line. */
static const char *end_of_numbers(const char *line, int decimals)
{
    for (const char *end = line + strlen(line); end > line; end--) {
        if (end - line >= 3 && strncasecmp(end - 3, "N/A", 3) == 0)
            return end;
        const char *digits = end;
        while (digits > line && isdigit((unsigned char)digits[-1]))
            digits--;
        bool fraction = digits > line && strchr(".,", digits[-1]);
        if (digits < end && (decimals == 0 || (fraction && end - digits >= decimals)))
            return end;
        end = P2P_MIN(end, digits + 1);
    }
    return line;
}

/* N/A counts as having the tools' decimals. */
static bool read_cell(word cell, double *value, int *decimals)
{
    if (cell.length == 3 && strncasecmp(cell.text, "N/A", 3) == 0) {
        *value = NAN;
        *decimals = TOOLS_DECIMALS;
        return true;
    }
    return p2p_read_number(cell.text, cell.length, value, decimals);
}

/* A GPU's number, or P2P_UNKNOWN. A quoting mark, or mpirun's "[1,0]<stdout>:", may be stuck to
 * its front. */
static int read_label(word label)
{
    size_t start = label.length;
    while (start > 0 && isdigit((unsigned char)label.text[start - 1]))
        start--;
    bool tagged =
        start > 1 && label.text[start - 1] == ':' && !isdigit((unsigned char)label.text[start - 2]);
    bool quoted = start > 0 && strchr(">#\"]", label.text[start - 1]);
    const char *digits = label.text + start;
    int64_t number;
    if (start == label.length || (start > 0 && !tagged && !quoted) ||
        !p2p_take_integer(&digits, 10, &number))
        return P2P_UNKNOWN;
    return (int)number;
}

/* N if the line ends in first, first + 1, ..., N - 1; else 0. */
static int header_columns(const char *line, int first)
{
    const char *end = end_of_numbers(line, 0);
    /* A closing quote may follow, but a message after a rank's "0:" is no header of one column. */
    if (*end == ':' || (*end && strchr(end + 1, ' ')))
        return 0;
    word label = word_before(line, end);
    int last = read_label(label);
    for (int wanted = last - 1; wanted >= first; wanted--) {
        label = word_before(line, label.text);
        if (read_label(label) != wanted)
            return 0;
    }
    return last >= first ? last + 1 : 0;
}

/* The label of a line that has one and `columns` cells just before `end`, or P2P_UNKNOWN. */
static int read_row_to(const char *line, const char *end, int columns, double *cells, int *decimals)
{
    word at = word_before(line, end);
    for (int column = columns - 1; column >= 0; column--) {
        if (!read_cell(at, &cells[column], &decimals[column]))
            return P2P_UNKNOWN;
        at = word_before(line, at.text);
    }
    return read_label(at);
}

/* The row that someone has marked is often the faulty one, and the remark may have digits. */
static int read_row(const char *line, int columns, double *cells, int *decimals)
{
    int row = read_row_to(line, end_of_numbers(line, 0), columns, cells, decimals);
    if (row != P2P_UNKNOWN)
        return row;
    return read_row_to(line, end_of_numbers(line, TOOLS_DECIMALS), columns, cells, decimals);
}

/* How many cells with decimals it ends in, if a label stands before them; else 0. */
static int row_length(const char *line)
{
    int cells = 0, numbers = 0, decimals;
    double value;
    word at = word_before(line, end_of_numbers(line, 1));
    for (; read_cell(at, &value, &decimals) && decimals > 0; at = word_before(line, at.text)) {
        cells++;
        numbers += !isnan(value); /* nvidia-smi's list of processes has "0 N/A N/A" */
    }
    return numbers > 0 && read_label(at) != P2P_UNKNOWN ? cells : 0;
}

static int count_printed(const int *decimals, int count)
{
    int printed = 0;
    for (int i = 0; i < count; i++)
        printed += decimals[i] == TOOLS_DECIMALS;
    return printed;
}

p2p_status p2p_matrix_close(p2p_parsed *parsed)
{
    p2p_matrix *matrix = parsed->open;
    bool ragged = parsed->ragged_end;
    parsed->open = NULL;
    parsed->ragged_end = false;
    if (!matrix || !ragged)
        return P2P_OK;
    /* A paste that stops inside 376.12 must not become a link of 37 GB/s. */
    matrix->cells[matrix->rows * matrix->columns - 1] = P2P_ABSENT;
    return p2p_parsed_gap(parsed, "line %d: the last figure of %s seems cut off and is left out",
                          matrix->line, matrix->name);
}

p2p_status p2p_matrix_open(p2p_reader *reader, const char *name, int kind, int line)
{
    p2p_parsed *parsed = reader->parsed;
    P2P_TRY(p2p_matrix_close(parsed));
    if (parsed->matrix_count == P2P_IMPORT_MAX_MATRICES)
        return p2p_fail(P2P_ERR_INPUT, "more than the limit of %d matrices",
                        P2P_IMPORT_MAX_MATRICES);
    reader->seen = true;
    parsed->open = &parsed->matrices[parsed->matrix_count++];
    *parsed->open = (p2p_matrix){.reader = reader, .kind = kind, .line = line};
    P2P_TEXT(parsed->open->name, "%s", name);
    return P2P_OK;
}

p2p_status p2p_matrix_set_columns(p2p_matrix *matrix, size_t columns)
{
    P2P_TRY(p2p_parsed_check_gpu_count((int64_t)columns));
    matrix->columns = (int)columns;
    return P2P_OK;
}

double *p2p_matrix_add_row(p2p_matrix *matrix, int row)
{
    size_t columns = (size_t)matrix->columns, count = ((size_t)row + 1) * columns;
    double *cells = reallocarray(matrix->cells, count, sizeof *cells);
    if (!cells) {
        (void)p2p_out_of_memory();
        return NULL;
    }
    for (size_t i = (size_t)matrix->rows * columns; i < count; i++)
        cells[i] = P2P_ABSENT;
    matrix->cells = cells;
    matrix->rows = row + 1;
    return cells + (size_t)row * columns;
}

double p2p_matrix_cell(const p2p_matrix *matrix, int row, int column)
{
    if (row >= matrix->rows || column >= matrix->columns)
        return P2P_ABSENT;
    return matrix->cells[row * matrix->columns + column];
}

static p2p_status note_if_row(p2p_parsed *parsed, const p2p_lines *lines)
{
    if (row_length(lines->line) == 0)
        return P2P_OK;
    if (parsed->open && parsed->open->columns > 0)
        return p2p_parsed_note(parsed, "line %d: left out, as it is not a row of %d figures",
                               lines->number, parsed->open->columns);
    /* One such line may be anything; the second in a row shows a matrix that has lost its head. */
    int length = row_length(lines->line), above = row_length(lines->previous);
    if (above == 0)
        return p2p_parsed_note(parsed, "line %d: figures without a known heading are left out",
                               lines->number);
    if (length == 1 || above != length || parsed->gap[0])
        return P2P_OK;
    return p2p_parsed_gap(parsed, "line %d belongs to a matrix whose heading is missing",
                          lines->number);
}

p2p_status p2p_matrix_read_line(p2p_parsed *parsed, const p2p_lines *lines)
{
    p2p_matrix *matrix = parsed->open;
    if (!matrix)
        return note_if_row(parsed, lines);
    if (matrix->columns == 0) {
        P2P_TRY(p2p_matrix_set_columns(matrix, (size_t)header_columns(lines->line, 0)));
        return note_if_row(parsed, lines);
    }
    double cells[P2P_IMPORT_MAX_GPUS];
    int decimals[P2P_IMPORT_MAX_GPUS], columns = matrix->columns;
    int row = read_row(lines->line, columns, cells, decimals);
    /* What is left of each line would pass for a whole matrix of fewer GPUs. */
    if (row != 0 && matrix->rows == 0 && columns > 1 && header_columns(lines->line, columns) > 0)
        return p2p_fail(P2P_ERR_INPUT,
                        "the lines of %s are wrapped; save the output to a file, or "
                        "copy it from a wider window",
                        matrix->name[0] ? matrix->name : "a matrix");
    bool as_printed = row != P2P_UNKNOWN && count_printed(decimals, columns) == columns;
    if (row < matrix->rows || row >= columns || (!as_printed && row != matrix->rows)) {
        /* A new header, or rows that start again, belong to a matrix whose heading is missing. */
        if (as_printed || header_columns(lines->line, 0) > 1)
            P2P_TRY(p2p_matrix_close(parsed));
        return note_if_row(parsed, lines);
    }
    double *kept = p2p_matrix_add_row(matrix, row);
    if (!kept)
        return P2P_ERR_MEMORY;
    memcpy(kept, cells, (size_t)columns * sizeof *cells);
    parsed->ragged_end = decimals[columns - 1] < TOOLS_DECIMALS && !matrix->whole_numbers &&
                         count_printed(decimals, columns - 1) == columns - 1;
    return row == columns - 1 ? p2p_matrix_close(parsed) : P2P_OK;
}
