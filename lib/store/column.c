#include "store/column.h"

#include <limits.h>
#include <math.h>
#include <string.h>
#include <strings.h>

_Static_assert(sizeof(p2p_path) == sizeof(int), "enums are read and written as int");

static const char *host_name(const p2p_machine *machine, p2p_endpoint end)
{
    bool every_host = end.kind == P2P_END_ALL && end.host == 0 && machine->host_count > 1;
    if (end.kind == P2P_END_NONE || every_host || (size_t)end.host >= machine->host_count)
        return "";
    return machine->hosts[end.host].name;
}

p2p_cell p2p_column_get(const p2p_column *column, const void *line, const p2p_machine *machine,
                        p2p_label *scratch)
{
    const void *field = (const char *)line + column->offset;
    const int *small = field;
    bool wide = column->size == sizeof(int64_t);
    switch (column->type) {
    case P2P_COLUMN_TEXT:
        return p2p_text_cell(field);
    case P2P_COLUMN_STRING:
        return p2p_text_cell(*(const char *const *)field);
    case P2P_COLUMN_INT:
        return p2p_integer_cell(wide ? *(const int64_t *)field : *small);
    case P2P_COLUMN_COUNT:
        return p2p_integer_cell(*small > 0 ? *small : P2P_UNKNOWN);
    case P2P_COLUMN_REAL:
        return p2p_real_cell(wide ? *(const double *)field : *(const float *)field);
    case P2P_COLUMN_FLAG:
        return p2p_flag_cell(*small);
    case P2P_COLUMN_BOOL:
        return p2p_flag_cell(*(const bool *)field);
    case P2P_COLUMN_NAME:
        return p2p_text_cell(*small < 0 ? "" : column->names[*small]);
    case P2P_COLUMN_TEST: {
        const p2p_test *test = *(const p2p_test *const *)field;
        return p2p_text_cell(test ? test->name : "");
    }
    case P2P_COLUMN_ENDPOINT:
        *scratch = p2p_endpoint_label(*(const p2p_endpoint *)field);
        return p2p_text_cell(scratch->text);
    case P2P_COLUMN_HOST:
    default:
        return p2p_text_cell(host_name(machine, *(const p2p_endpoint *)field));
    }
}

/* One file being read. */
typedef struct open_file {
    const p2p_reader *reader;
    p2p_csv csv;
    size_t header_cells;
    int cell_of[P2P_CSV_MAX_CELLS]; /* by column; P2P_UNKNOWN if the file lacks it */
    bool named[P2P_CSV_MAX_CELLS];  /* by cell: the header has a name there */
    bool adds_hosts;
} open_file;

static p2p_status parse_real(const open_file *r, const char *text, double *real)
{
    *real = NAN;
    if (!*text || p2p_parse_number(text, r->csv.decimal_mark, real))
        return P2P_OK;
    if (!p2p_parse_number(text, '.', real) && !p2p_parse_number(text, ',', real))
        return p2p_fail(P2P_ERR_INPUT, "is not a number");
    /* A run is saved with no thousands marks, so there a lone mark is a decimal one, unless the
     * file's other numbers clearly say otherwise. */
    bool clear = r->csv.separator == ',' ? r->csv.decimal_mark == '.' : r->csv.decimal_mark != 0;
    if (!r->reader->typed && !clear)
        return P2P_OK;
    return p2p_fail(P2P_ERR_INPUT, "may have decimals or thousands; write it with no thousands "
                                   "mark, or with a fourth decimal");
}

static p2p_status set_real(const open_file *r, const p2p_column *column, const char *text,
                           void *field)
{
    double real;
    P2P_TRY(parse_real(r, text, &real));
    if (fabs(real) > 1e30)
        return p2p_fail(P2P_ERR_INPUT, "is too large");
    if (column->size == sizeof real)
        *(double *)field = real;
    else
        *(float *)field = (float)real;
    return P2P_OK;
}

static p2p_status parse_integer(const open_file *r, const char *text, int64_t *integer)
{
    /* Plain digits do not go through a double, which would round a large counter. */
    const char *end = text;
    for (*integer = 0; *end >= '0' && *end <= '9' && *integer <= (INT64_MAX - (*end - '0')) / 10;)
        *integer = *integer * 10 + (*end++ - '0');
    if (*end == '\0')
        return P2P_OK;
    double real;
    P2P_TRY(parse_real(r, text, &real));
    if (real < 0 || real >= 0x1p63 || real != floor(real))
        return p2p_fail(P2P_ERR_INPUT, "is not a whole number from 0 up");
    *integer = (int64_t)real;
    return P2P_OK;
}

static p2p_status set_integer(const open_file *r, const p2p_column *column, const char *text,
                              void *field)
{
    int64_t integer = column->type == P2P_COLUMN_COUNT ? 0 : P2P_UNKNOWN;
    if (*text)
        P2P_TRY(parse_integer(r, text, &integer));
    if (column->size == sizeof integer)
        *(int64_t *)field = integer;
    else if (integer <= INT_MAX)
        *(int *)field = (int)integer;
    else
        return p2p_fail(P2P_ERR_INPUT, "is too large");
    return P2P_OK;
}

static p2p_status set_flag(const p2p_column *column, const char *text, void *field)
{
    static const char *const spellings[] = {"no", "yes", "false", "true", "0", "1", NULL};
    /* The first is nearly every flag of a saved run. */
    int index = strcmp(text, "no") == 0 ? 0 : *text ? p2p_name_index(spellings, text) : P2P_UNKNOWN;
    if (index < 0 && *text)
        return p2p_fail(P2P_ERR_INPUT, "is neither yes nor no");
    if (column->type == P2P_COLUMN_BOOL)
        *(bool *)field = index % 2 == 1;
    else
        *(int *)field = index < 0 ? P2P_UNKNOWN : index % 2;
    return P2P_OK;
}

static p2p_status set_name(const p2p_column *column, const char *text, int *field)
{
    *field = p2p_name_index(column->names, text);
    if (*field >= 0 || !*text)
        return P2P_OK;
    char choices[200] = "";
    for (const char *const *name = column->names; *name; name++)
        P2P_TEXT_ADD(choices, ", ", "%s", *name);
    return p2p_fail(P2P_ERR_INPUT, "is none of %s", choices);
}

static void copy_text(char *field, size_t size, const char *text)
{
    size_t length = strlen(text);
    if (length < size)
        memcpy(field, text, length + 1);
    else
        p2p_text(field, size, "%s", text);
}

static p2p_status set_host(const open_file *r, const char *text, p2p_endpoint *end)
{
    p2p_machine *machine = r->reader->machine;
    bool no_host = end->kind == P2P_END_NONE || (end->kind == P2P_END_ALL && !*text);
    /* With one host there is nothing to tell apart, so a user may rename it in any file. */
    if (no_host || (machine->host_count == 1 && !r->adds_hosts))
        return P2P_OK;
    char name[sizeof machine->hosts->name];
    copy_text(name, sizeof name, text);
    for (end->host = 0; (size_t)end->host < machine->host_count; end->host++)
        if (strcmp(machine->hosts[end->host].name, name) == 0)
            return P2P_OK;
    if (!r->adds_hosts || machine->host_count == P2P_MAX_GPUS)
        return p2p_fail(P2P_ERR_INPUT, "is not one of the run's hosts");
    return p2p_machine_add_host(machine, name) ? P2P_OK : P2P_ERR_MEMORY;
}

/* An error's message continues "<column> '<text>' ". */
static p2p_status set_field(const open_file *r, const p2p_column *column, const char *text)
{
    void *field = (char *)r->reader->line + column->offset;
    switch (column->type) {
    case P2P_COLUMN_TEXT:
        copy_text(field, column->size, text);
        return P2P_OK;
    case P2P_COLUMN_STRING:
        *(const char **)field = text;
        return P2P_OK;
    case P2P_COLUMN_INT:
    case P2P_COLUMN_COUNT:
        return set_integer(r, column, text, field);
    case P2P_COLUMN_REAL:
        return set_real(r, column, text, field);
    case P2P_COLUMN_FLAG:
    case P2P_COLUMN_BOOL:
        return set_flag(column, text, field);
    case P2P_COLUMN_NAME:
        return set_name(column, text, field);
    case P2P_COLUMN_TEST: {
        const p2p_test **test = field; /* of the line before, which is mostly the same */
        if (!*test || strcmp((*test)->name, text) != 0)
            *test = p2p_test_find(text);
        return *test || !*text ? P2P_OK : p2p_fail(P2P_ERR_INPUT, "is not in `p2pbench list`");
    }
    case P2P_COLUMN_ENDPOINT:
        return p2p_endpoint_parse(text, field)
                   ? P2P_OK
                   : p2p_fail(P2P_ERR_INPUT, "is not an endpoint such as gpu3, numa0 or all");
    case P2P_COLUMN_HOST:
    default:
        return set_host(r, text, field);
    }
}

/* By name in any letter case, with spaces or hyphens for underscores; else P2P_UNKNOWN. */
static int find_column(const p2p_reader *reader, const char *cell)
{
    p2p_label name;
    copy_text(name.text, sizeof name.text, cell);
    for (char *c = name.text; *c; c++)
        if (*c == ' ' || *c == '-')
            *c = '_';
    for (size_t c = 0; c < reader->column_count; c++)
        if (strcasecmp(reader->columns[c].name, name.text) == 0)
            return (int)c;
    return P2P_UNKNOWN;
}

static bool knows_column(const char *cell, const void *reader)
{
    return find_column(reader, cell) >= 0;
}

static p2p_status check_unknown_column(const p2p_reader *reader, const char *cell)
{
    static const char *const for_people[] = {
        "", "notes", "comment", "comments", "remark", "remarks", "description", "reason", NULL};
    if (!reader->typed || p2p_name_index(for_people, cell) >= 0)
        return P2P_OK;
    char choices[200] = "";
    for (size_t c = 0; c < reader->column_count; c++)
        P2P_TEXT_ADD(choices, ", ", "%s", reader->columns[c].name);
    return p2p_fail(P2P_ERR_INPUT, "column '%.60s' is none of %s", cell, choices);
}

static p2p_status take_header(open_file *r)
{
    const p2p_reader *reader = r->reader;
    r->header_cells = r->csv.cell_count;
    for (size_t c = 0; c < reader->column_count; c++)
        r->cell_of[c] = P2P_UNKNOWN;
    for (size_t cell = 0; cell < r->header_cells; cell++) {
        int column = find_column(reader, r->csv.cells[cell]);
        r->named[cell] = *r->csv.cells[cell] != '\0';
        if (column < 0)
            P2P_TRY(check_unknown_column(reader, r->csv.cells[cell]));
        else if (r->cell_of[column] >= 0)
            return p2p_fail(P2P_ERR_INPUT, "two columns are named '%s'", r->csv.cells[cell]);
        else
            r->cell_of[column] = (int)cell;
    }
    for (size_t c = 0; c < reader->column_count; c++)
        if (reader->columns[c].required && r->cell_of[c] < 0)
            return p2p_fail(P2P_ERR_INPUT, "there is no column '%s'", reader->columns[c].name);
    return P2P_OK;
}

static p2p_status check_shape(const open_file *r)
{
    const p2p_csv *csv = &r->csv;
    if (!r->reader->typed && csv->unterminated && csv->cell_count < r->header_cells)
        return p2p_fail(P2P_ERR_INPUT, "the file ends in the middle of this line");
    /* Most often a decimal comma that has split a number in two. */
    for (size_t cell = r->reader->typed ? 0 : r->header_cells; cell < csv->cell_count; cell++)
        if (!r->named[cell] && *csv->cells[cell])
            return p2p_fail(P2P_ERR_INPUT,
                            "'%.60s' is under no column; is there an unquoted '%c' in a cell?",
                            csv->cells[cell], csv->separator);
    return P2P_OK;
}

static p2p_status take_line(const open_file *r)
{
    const p2p_reader *reader = r->reader;
    P2P_TRY(check_shape(r));
    for (size_t c = 0; c < reader->column_count; c++) {
        const p2p_column *column = &reader->columns[c];
        size_t cell = (size_t)r->cell_of[c];
        const char *text = cell < r->csv.cell_count ? r->csv.cells[cell] : "";
        if (column->required && !*text)
            return p2p_fail(P2P_ERR_INPUT, "%s is empty", column->name);
        p2p_status status = set_field(r, column, text);
        if (status == P2P_ERR_INPUT)
            p2p_set_error("%s '%.60s' %s", column->name, text, p2p_last_error());
        P2P_TRY(status);
    }
    return reader->take(reader->line, reader->context);
}

static p2p_status take_all(open_file *r)
{
    p2p_status status = take_header(r);
    for (size_t lines = 0; status == P2P_OK; lines++) {
        P2P_TRY(p2p_csv_next(&r->csv));
        if (r->csv.cell_count == 0)
            return P2P_OK;
        status = lines < r->reader->max_lines
                     ? take_line(r)
                     : p2p_fail(P2P_ERR_INPUT, "more than the limit of %zu rows", lines);
    }
    p2p_csv_locate_error(&r->csv);
    return status;
}

p2p_status p2p_read_lines(const char *path, const p2p_reader *reader)
{
    open_file r = {.reader = reader, .adds_hosts = reader->machine->host_count == 0};
    p2p_status status = p2p_csv_open(&r.csv, path, knows_column, reader);
    r.csv.comments = reader->typed;
    if (status == P2P_OK)
        status = take_all(&r);
    p2p_csv_close(&r.csv);
    return status;
}
