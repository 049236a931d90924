#include "report/fleet.h"

#include "report/run_tables.h"
#include "store/file.h"
#include "verdict/summary.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define MOST_BAD_NODES 40  /* that people see by default */
#define MOST_KINDS 16      /* of finding, likewise */
#define MOST_HOST_LIST 200 /* characters */

#define NODES_FILE "fleet.csv"

static const p2p_fleet_group *group_of(const p2p_fleet *fleet, const p2p_fleet_node *node)
{
    return node->group < 0 ? NULL : &fleet->groups[node->group];
}

static void add_groups(p2p_document *doc, const p2p_fleet *fleet)
{
    static const p2p_heading headings[] = {
        {.name = "group"}, {.name = "nodes"}, {.name = "passed"}};
    p2p_table *table = p2p_document_add(doc, "groups", "Groups of similar nodes", headings,
                                        P2P_COUNT(headings), P2P_FOR_PEOPLE | P2P_IN_JSON);
    for (size_t group = 0; group < fleet->group_count; group++) {
        if (fleet->groups[group].node_count == 0)
            continue;
        int64_t passed = 0;
        for (size_t i = 0; i < fleet->node_count; i++)
            passed +=
                fleet->nodes[i].group == (int)group && fleet->nodes[i].verdict == P2P_VERDICT_PASS;
        p2p_put(table, p2p_text_cell(fleet->groups[group].name));
        p2p_put(table, p2p_integer_cell((int64_t)fleet->groups[group].node_count));
        p2p_put(table, p2p_integer_cell(passed));
    }
}

static void add_nodes(p2p_document *doc, const p2p_fleet *fleet, unsigned formats)
{
    static const p2p_heading headings[] = {
        {"host", .key = true},
        {"run", .key = true, .detail = true},
        {.name = "group"},
        {.name = "rank"},
        {.name = "verdict"},
        {"score", .decimals = 3, .metric = "node_score_ratio",
         .help = "A node's lowest share of what similar nodes reach"},
        {"passed", .detail = true, .metric = "node_passed", .help = "1 if the node passed"},
        {"driver", .detail = true},
        {"source", .detail = true},
        {"summary", .detail = true},
        {.name = "progress"},
        {"previous_run", .detail = true},
        {"previous_summary", .detail = true}};
    p2p_table *table = p2p_document_add(doc, "nodes", "Nodes, the worst first", headings,
                                        P2P_COUNT(headings), formats);
    for (size_t i = 0; i < fleet->node_count; i++) {
        const p2p_fleet_node *node = &fleet->nodes[i];
        const p2p_fleet_group *group = group_of(fleet, node);
        p2p_put(table, p2p_text_cell(node->host));
        p2p_put(table, p2p_text_cell(node->dir));
        p2p_put(table, p2p_text_cell(group ? group->name : NULL));
        p2p_put(table, p2p_integer_cell(group ? node->rank : P2P_UNKNOWN));
        p2p_put(table, p2p_text_cell(p2p_verdict_names[node->verdict]));
        p2p_put(table, p2p_real_cell(node->score));
        p2p_put(table, p2p_flag_cell(node->verdict == P2P_VERDICT_PASS));
        p2p_put(table, p2p_text_cell(node->driver));
        p2p_put(table, p2p_text_cell(group ? p2p_source_names[group->source] : NULL));
        p2p_put(table, p2p_text_cell(node->summary));
        p2p_put(table, p2p_text_cell(p2p_progress_names[node->progress]));
        p2p_put(table, p2p_text_cell(node->previous_dir));
        p2p_put(table, p2p_text_cell(node->previous_summary));
        if (node->verdict != P2P_VERDICT_PASS)
            p2p_put_case_result(table, p2p_verdict_case_result(p2p_verdict_names[node->verdict]),
                                node->summary);
    }
}

static void add_findings(p2p_document *doc, const p2p_fleet *fleet, unsigned formats)
{
    p2p_table *table = p2p_add_findings_table(doc, true, formats);
    for (const p2p_fleet_node *node = fleet->nodes; node < fleet->nodes + fleet->node_count; node++)
        for (size_t i = 0; i < node->finding_count; i++)
            p2p_put_finding(table, &node->findings[i], node->host);
}

static void add_bad_nodes(p2p_document *doc, const p2p_fleet *fleet)
{
    static const p2p_heading headings[] = {
        {.name = "host"}, {.name = "verdict"}, {.name = "progress"}, {.name = "reason"}};
    p2p_table *table = p2p_document_add(doc, "bad_nodes", "Nodes, the worst first", headings,
                                        P2P_COUNT(headings), P2P_FOR_PEOPLE);
    size_t bad = 0, warned = 0;
    for (const p2p_fleet_node *node = fleet->nodes; node < fleet->nodes + fleet->node_count;
         node++) {
        warned += node->verdict == P2P_VERDICT_PASS && node->finding_count > 0;
        if (node->verdict == P2P_VERDICT_PASS || bad++ >= MOST_BAD_NODES)
            continue;
        p2p_put(table, p2p_text_cell(node->host));
        p2p_put(table, p2p_text_cell(p2p_verdict_words[node->verdict]));
        p2p_put(table, p2p_text_cell(p2p_progress_names[node->progress]));
        p2p_put(table, p2p_text_cell(p2p_fleet_reason(node->summary)));
    }
    size_t passed = fleet->node_count - bad;
    if (bad > MOST_BAD_NODES)
        p2p_put_note(table, "%zu more did not pass; --verbose lists them.", bad - MOST_BAD_NODES);
    if (bad > 0)
        p2p_put_note(table, "%zu other %s%s passed, %zu with warnings.", passed,
                     p2p_fleet_noun(fleet), p2p_plural(passed), warned);
}

static void add_fixed_nodes(p2p_document *doc, const p2p_fleet *fleet)
{
    static const p2p_heading headings[] = {
        {.name = "host"}, {.name = "warns of"}, {.name = "what was wrong"}};
    p2p_table *table = p2p_document_add(doc, "fixed_nodes", "Fixed since their previous run",
                                        headings, P2P_COUNT(headings), P2P_FOR_PEOPLE);
    size_t fixed = 0;
    for (const p2p_fleet_node *node = fleet->nodes; node < fleet->nodes + fleet->node_count;
         node++) {
        if (node->progress != P2P_PROGRESS_FIXED || fixed++ >= MOST_BAD_NODES)
            continue;
        p2p_put(table, p2p_text_cell(node->host));
        p2p_put(table, p2p_text_cell(node->finding_count > 0 ? node->findings[0].kind : NULL));
        p2p_put(table, p2p_text_cell(p2p_fleet_reason(node->previous_summary)));
    }
    if (fixed > MOST_BAD_NODES)
        p2p_put_note(table, "%zu more; --verbose lists them.", fixed - MOST_BAD_NODES);
}

static bool is_same_kind(const p2p_finding *a, const p2p_finding *b)
{
    return a->severity == b->severity && strcmp(a->kind, b->kind) == 0;
}

/* "node[03,17]", or "250 hosts" if the list is long. */
static void put_hosts_with(p2p_table *table, const p2p_fleet *fleet, const p2p_finding *example)
{
    p2p_hosts hosts = {0};
    p2p_status status = P2P_OK;
    for (const p2p_fleet_node *node = fleet->nodes; node < fleet->nodes + fleet->node_count; node++)
        for (size_t i = 0; i < node->finding_count && status == P2P_OK; i++)
            if (is_same_kind(&node->findings[i], example))
                status = p2p_fleet_hosts_of(node, &node->findings[i], &hosts);
    p2p_hosts_sort(&hosts);
    char *list = status == P2P_OK ? p2p_hosts_text(&hosts) : NULL;
    if (list && strlen(list) <= MOST_HOST_LIST)
        p2p_put(table, p2p_text_cell(list));
    else
        p2p_put_text(table, "%zu hosts", hosts.count);
    free(list);
    p2p_strings_free(&hosts);
}

/* Each kind of finding once, with the hosts that have it and the worst node's words. */
static void add_advice(p2p_document *doc, const p2p_fleet *fleet)
{
    static const p2p_heading headings[] = {{"severity", .key = true},
                                           {"kind", .key = true},
                                           {"hosts", .key = true},
                                           {.name = "for example"},
                                           {.name = "advice"}};
    p2p_table *table = p2p_document_add(doc, "advice", "Findings, by kind", headings,
                                        P2P_COUNT(headings), P2P_FOR_PEOPLE);
    if (table)
        table->paragraphs = true;
    const p2p_finding *kinds[MOST_KINDS];
    size_t count = 0;
    for (const p2p_fleet_node *node = fleet->nodes; node < fleet->nodes + fleet->node_count; node++)
        for (const p2p_finding *f = node->findings; f && f < node->findings + node->finding_count;
             f++) {
            size_t known = 0;
            while (known < count && !is_same_kind(kinds[known], f))
                known++;
            if (known < count || count == MOST_KINDS)
                continue;
            kinds[count++] = f;
            p2p_put(table, p2p_text_cell(p2p_severity_names[f->severity]));
            p2p_put(table, p2p_text_cell(f->kind));
            put_hosts_with(table, fleet, f);
            p2p_put_text(table, "%s: %s", node->host, f->evidence);
            p2p_put(table, p2p_text_cell(f->advice));
        }
    if (count > 0)
        p2p_put_note(table, "--verbose shows every finding, with each GPU's serial number.");
}

static void add_bad_hosts(p2p_document *doc, const p2p_fleet *fleet, p2p_format format)
{
    static const p2p_heading headings[] = {{.name = "key"}, {.name = "value"}};
    const char *const lists[][2] = {{"bad_hosts", fleet->bad_hosts},
                                    {"retest_hosts", fleet->retest_hosts}};
    p2p_table *table = p2p_document_add(doc, "hosts", "Hosts to drain, and hosts to measure again",
                                        headings, 2, P2P_IN_JSON | P2P_FOR_PEOPLE);
    if (table)
        table->pairs = true;
    for (size_t i = 0; i < P2P_COUNT(lists); i++)
        if (*lists[i][1] || format == P2P_FORMAT_JSON) {
            p2p_put(table, p2p_text_cell(lists[i][0]));
            p2p_put(table, p2p_text_cell(lists[i][1]));
        }
}

static p2p_status finish(FILE *out, p2p_document *doc, p2p_format format)
{
    p2p_status status = p2p_document_write(out, doc, format);
    p2p_document_free(doc);
    return status;
}

p2p_status p2p_fleet_write(FILE *out, const p2p_fleet *fleet, p2p_format format, bool verbose)
{
    p2p_document doc = {.name = "fleet",
                        .notice = p2p_source_notice(p2p_fleet_source(fleet)),
                        .verdict = p2p_verdict_names[fleet->verdict],
                        .summary = fleet->summary,
                        .source = p2p_source_names[p2p_fleet_source(fleet)]};
    doc.title = p2p_document_text(&doc, "A fleet of %zu %s%s", fleet->node_count,
                                  p2p_fleet_noun(fleet), p2p_plural(fleet->node_count));
    if (strcmp(p2p_fleet_noun(fleet), "run") == 0)
        doc.subtitle = "Some hosts have several runs. --latest judges each by its newest, and "
                       "p2pbench trend follows one through time.";
    if (fleet->latest)
        doc.title =
            p2p_document_text(&doc, "%s, each by its newest run (%zu older run%s)", doc.title,
                              fleet->superseded_count, p2p_plural(fleet->superseded_count));
    add_groups(&doc, fleet);
    if (verbose || !((1U << format) & P2P_FOR_PEOPLE)) {
        add_nodes(&doc, fleet, P2P_IN_ALL);
        add_findings(&doc, fleet, P2P_FOR_PEOPLE | P2P_IN_JSON);
    } else {
        add_advice(&doc, fleet);
        add_fixed_nodes(&doc, fleet);
        add_bad_nodes(&doc, fleet);
    }
    add_bad_hosts(&doc, fleet, format);
    return finish(out, &doc, format);
}

static p2p_status write_nodes(FILE *out, const void *fleet)
{
    return p2p_fleet_write(out, fleet, P2P_FORMAT_CSV, true);
}

static p2p_status write_findings(FILE *out, const void *fleet)
{
    p2p_document doc = {.name = "fleet"};
    add_findings(&doc, fleet, P2P_IN_CSV);
    return finish(out, &doc, P2P_FORMAT_CSV);
}

static void write_line(FILE *out, const p2p_cell *cells, size_t count)
{
    for (size_t i = 0; i < count; i++)
        p2p_csv_write(out, cells[i], i + 1 == count);
}

/* "gpu2->gpu5" or "host->gpu1"; "" if the figure has no reference. */
static p2p_phrase name_worst_link(const p2p_fleet_group *group, const p2p_fleet_node *node,
                                  size_t figure)
{
    p2p_phrase name = {""};
    if (isnan(node->figures[figure].worst_share))
        return name;
    const p2p_fleet_column *column = &group->columns[node->figures[figure].worst_column];
    const char *other = column->involves_all ? "all" : "host";
    P2P_TEXT(name.text, "%s->%s", column->src < 0 ? other : node->gpus[column->src].name,
             column->dst < 0 ? other : node->gpus[column->dst].name);
    return name;
}

/* Line by line: a large fleet has half a million of these. */
static p2p_status write_figures(FILE *out, const void *content)
{
    const p2p_fleet *fleet = content;
    static const char *const names[] = {"host", "group",  "test",         "path",
                                        "unit", "value",  "group_median", "share",
                                        "run",  "median", "worst_share",  "worst_link"};
    for (size_t i = 0; i < P2P_COUNT(names); i++)
        p2p_csv_write(out, p2p_text_cell(names[i]), i + 1 == P2P_COUNT(names));
    for (size_t i = 0; i < fleet->node_count; i++) {
        const p2p_fleet_node *node = &fleet->nodes[i];
        const p2p_fleet_group *group = group_of(fleet, node);
        for (size_t k = 0; group && k < group->figure_count; k++) {
            const p2p_fleet_figure *figure = &group->figures[k];
            p2p_phrase worst = name_worst_link(group, node, k);
            const p2p_cell cells[] = {p2p_text_cell(node->host),
                                      p2p_text_cell(group->name),
                                      p2p_text_cell(figure->test->name),
                                      p2p_text_cell(figure->path),
                                      p2p_text_cell(p2p_unit_names[p2p_test_unit(figure->test)]),
                                      p2p_real_cell(node->figures[k].value),
                                      p2p_real_cell(figure->median),
                                      p2p_real_cell(node->figures[k].share),
                                      p2p_text_cell(node->dir),
                                      p2p_real_cell(node->figures[k].sample_median),
                                      p2p_real_cell(node->figures[k].worst_share),
                                      p2p_text_cell(worst.text)};
            if (!isnan(node->figures[k].value))
                write_line(out, cells, P2P_COUNT(cells));
        }
    }
    return P2P_OK;
}

static p2p_status write_verdict(FILE *out, const void *content)
{
    const p2p_fleet *fleet = content;
    write_line(out, (p2p_cell[]){p2p_text_cell("verdict"), p2p_text_cell("summary")}, 2);
    write_line(out,
               (p2p_cell[]){p2p_text_cell(p2p_verdict_names[fleet->verdict]),
                            p2p_text_cell(fleet->summary)},
               2);
    return P2P_OK;
}

static p2p_status write_ports(FILE *out, const void *content)
{
    static const p2p_heading headings[] = {
        {.name = "host"},  {.name = "run"},   {.name = "port"},
        {.name = "gpu"},   {.name = "state"}, {.name = "gbs"},
        {.name = "value"}, {.name = "share"}, {.name = "severity"}};
    const p2p_fleet *fleet = content;
    p2p_document doc = {.name = "fleet"};
    p2p_table *table =
        p2p_document_add(&doc, "ports", NULL, headings, P2P_COUNT(headings), P2P_IN_CSV);
    for (const p2p_fleet_node *node = fleet->nodes; node < fleet->nodes + fleet->node_count; node++)
        for (const p2p_fleet_port *port = node->ports;
             port && port < node->ports + node->port_count; port++) {
            p2p_put(table, p2p_text_cell(node->hosts.count == 1 ? node->host : port->host.text));
            p2p_put(table, p2p_text_cell(node->dir));
            p2p_put(table, p2p_text_cell(port->name));
            p2p_put(table, p2p_text_cell(port->gpu.text));
            p2p_put(table, p2p_text_cell(p2p_port_state_names[port->state]));
            p2p_put(table, p2p_real_cell(port->gbs));
            p2p_put(table, p2p_real_cell(port->value));
            p2p_put(table, p2p_real_cell(port->share));
            p2p_put(table,
                    p2p_text_cell(port->severity < 0 ? NULL : p2p_severity_names[port->severity]));
        }
    return finish(out, &doc, P2P_FORMAT_CSV);
}

p2p_status p2p_fleet_save(const p2p_fleet *fleet, const char *dir)
{
    p2p_file_name run_file;
    P2P_TRY(p2p_csv_table_path(&run_file, dir, P2P_CSV_RUN));
    if (access(run_file.text, F_OK) == 0)
        return p2p_fail(P2P_ERR_USAGE, "%s holds a run; choose another folder for the fleet", dir);
    P2P_TRY(p2p_save_file(dir, "findings.csv", write_findings, fleet));
    P2P_TRY(p2p_save_file(dir, "fleet_figures.csv", write_figures, fleet));
    P2P_TRY(p2p_save_file(dir, "fleet_ports.csv", write_ports, fleet));
    P2P_TRY(p2p_save_file(dir, "fleet_verdict.csv", write_verdict, fleet));
    return p2p_save_file(dir, NODES_FILE, write_nodes, fleet);
}

bool p2p_fleet_is_saved_in(const char *dir)
{
    p2p_file_name file;
    P2P_TEXT(file.text, "%s/" NODES_FILE, dir);
    return access(file.text, F_OK) == 0;
}
