/* What a command has to say, described once and written in any format.
 *
 *     static const p2p_heading headings[] = {
 *         {"host", .key = true},
 *         {"share", .decimals = 3, .metric = "node_share_ratio", .help = "Of the median node"},
 *     };
 *     p2p_document doc = {.name = "fleet", .verdict = "fail", .summary = sentence};
 *     p2p_table *nodes = p2p_document_add(&doc, "nodes", "Nodes", headings, 2, P2P_IN_ALL);
 *     p2p_put_text(nodes, "%s", host);
 *     p2p_put(nodes, p2p_real_cell(share));
 *     p2p_put_case_result(nodes, P2P_CASE_FAILED, why);
 *     status = p2p_document_write(out, &doc, format);
 *     p2p_document_free(&doc);
 *
 * Building needs no checks: after a failed allocation the calls do nothing, a table may be NULL,
 * and p2p_document_write() returns the failure. Text may hold anything; each format escapes it. */
#ifndef P2P_REPORT_DOCUMENT_H
#define P2P_REPORT_DOCUMENT_H

#include "store/cell.h"
#include "store/schema.h"
#include "store/text.h"

typedef enum p2p_format {
    P2P_FORMAT_TABLE,
    P2P_FORMAT_CSV,
    P2P_FORMAT_JSON,
    P2P_FORMAT_MARKDOWN,
    P2P_FORMAT_JUNIT,
    P2P_FORMAT_PROMETHEUS
} p2p_format;
extern const char *const p2p_format_names[];

/* The formats that show a table. */
enum {
    P2P_IN_TABLE = 1 << P2P_FORMAT_TABLE,
    P2P_IN_CSV = 1 << P2P_FORMAT_CSV, /* only the first such table is written */
    P2P_IN_JSON = 1 << P2P_FORMAT_JSON,
    P2P_IN_MARKDOWN = 1 << P2P_FORMAT_MARKDOWN, /* long tables are cut, so put the worst first */
    P2P_IN_JUNIT = 1 << P2P_FORMAT_JUNIT,       /* a suite, with a case for each row */
    P2P_IN_PROMETHEUS = 1 << P2P_FORMAT_PROMETHEUS, /* the columns that have a `metric` */
    P2P_FOR_PEOPLE = P2P_IN_TABLE | P2P_IN_MARKDOWN,
    P2P_FOR_PROGRAMS = P2P_IN_CSV | P2P_IN_JSON,
    P2P_IN_ALL = P2P_FOR_PEOPLE | P2P_FOR_PROGRAMS | P2P_IN_JUNIT | P2P_IN_PROMETHEUS
};

typedef struct p2p_heading {
    const char *name;
    bool key;     /* part of what names a row: a Prometheus label, a JUnit case's name */
    bool detail;  /* for programs only */
    bool right;   /* its text lines up on the right, as numbers do */
    int decimals; /* that people see of a real number; 0 suits them to its size */
    /* The gauge p2pbench_<metric>. promtool wants base units (bytes, seconds, ratio), so cells
     * are multiplied by `scale` unless that is 0. */
    const char *metric, *help;
    double scale;
} p2p_heading;

/* Of a JUnit case, from the mildest to the gravest. */
typedef enum p2p_case_result {
    P2P_CASE_PASSED,
    P2P_CASE_SKIPPED,
    P2P_CASE_ERROR, /* it could not be measured or judged */
    P2P_CASE_FAILED
} p2p_case_result;

typedef struct p2p_case {
    size_t row;
    p2p_case_result result;
    const char *message;
} p2p_case;

typedef struct p2p_table {
    struct p2p_document *document;
    struct p2p_table *next;
    const char *name;  /* for programs: the JSON key, the JUnit suite */
    const char *title; /* for people, who see no table that has neither rows nor notes */
    unsigned formats;
    /* For sentences: people see each row as a paragraph, headed by its keys. */
    bool paragraphs;
    /* Two columns of keys and values: JSON has an object, and people see no header. */
    bool pairs;
    p2p_heading *headings;
    size_t column_count;
    p2p_cell *cells; /* row after row */
    size_t cell_count;
    p2p_case *cases; /* the rows that did not simply pass */
    size_t case_count;
    const char **notes; /* that people see below it */
    size_t note_count;
} p2p_table;

/* The caller sets the first group of fields, which are borrowed; all but `name` may be NULL. */
typedef struct p2p_document {
    const char *name;     /* "run", "fleet", "comparison" */
    const char *title;    /* the first line that people see */
    const char *subtitle; /* the line below the title and the notice */
    const char *notice;   /* shown above and below: see p2p_source_notice() */
    const char
        *verdict; /* one of p2p_verdict_names; JUnit and Prometheus report it by themselves */
    const char *summary;       /* one sentence: the last line of a table, the first of Markdown */
    const char *note;          /* for JSON alone */
    const char *host, *source; /* keys in JSON, and labels of every metric */

    p2p_table *tables;
    p2p_strings strings;
    bool failed;
} p2p_document;

/* What people must be told about figures from this source; NULL if they are measurements. */
const char *p2p_source_notice(p2p_source source);

/* Appends a table. It copies the array of headings, and borrows all text. */
p2p_table *p2p_document_add(p2p_document *doc, const char *name, const char *title,
                            const p2p_heading *headings, size_t count, unsigned formats);
/* Appends one of a run's files as a table of that name. */
p2p_table *p2p_document_add_csv_table(p2p_document *doc, p2p_csv_table_id id, const p2p_run *run,
                                      unsigned formats);
/* Formats a text that lasts as long as the document, as for a title. */
const char *p2p_document_text(p2p_document *doc, const char *format, ...) P2P_PRINTF(2, 3);
/* Frees the tables, so that the caller can start again with less. */
void p2p_document_clear(p2p_document *doc);
void p2p_document_free(p2p_document *doc);

/* These append one cell, and copy its text. A row ends when it is full. */
void p2p_put(p2p_table *table, p2p_cell cell);
void p2p_put_text(p2p_table *table, const char *format, ...) P2P_PRINTF(2, 3);
/* The same, but an empty cell reads "unknown". */
void p2p_put_known(p2p_table *table, p2p_cell cell);
/* Of the row that has just been filled; without this call it passed. */
void p2p_put_case_result(p2p_table *table, p2p_case_result result, const char *message);
/* Of one of p2p_verdict_names. */
p2p_case_result p2p_verdict_case_result(const char *verdict);
void p2p_put_note(p2p_table *table, const char *format, ...) P2P_PRINTF(2, 3);

size_t p2p_table_rows(const p2p_table *table);
const p2p_cell *p2p_table_row(const p2p_table *table, size_t row);
/* Moves *table, NULL at first, to the next table that this format shows. False after the last. */
bool p2p_next_table(const p2p_document *doc, p2p_format format, const p2p_table **table);
/* A cell as people see it. The result may point into `scratch`. */
const char *p2p_shown_text(const p2p_heading *heading, p2p_cell cell, p2p_label *scratch);
/* A row's keys, with spaces between. */
void p2p_write_keys(FILE *out, const p2p_table *table, size_t row, p2p_escape *escape);

#endif
