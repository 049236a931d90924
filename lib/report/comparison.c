#include "report/comparison.h"

#include "compare/positions.h"
#include "report/run_tables.h"
#include "store/file.h"

#include <math.h>

#define SHOWN_OF_EACH_OUTCOME 12
#define WITH_FINDINGS (P2P_FOR_PEOPLE | P2P_IN_JSON | P2P_IN_JUNIT)

static void put_percent(p2p_table *table, double share, bool with_sign)
{
    p2p_label number = p2p_fixed_label(100 * share, 1);
    p2p_put_text(table, "%s%s%s", with_sign && share > 0 ? "+" : "", number.text,
                 *number.text ? "%" : "");
}

static void add_changes(p2p_document *doc, const p2p_comparison *comparison)
{
    static const p2p_heading headings[] = {
        {.name = "what"}, {.name = "subject"}, {.name = "old"}, {.name = "new"}};
    p2p_table *table = p2p_document_add(doc, "changes", "What else changed", headings,
                                        P2P_COUNT(headings), P2P_FOR_PEOPLE | P2P_IN_JSON);
    for (size_t i = 0; i < comparison->change_count; i++) {
        const p2p_change *change = &comparison->changes[i];
        p2p_put_text(table, "%s", change->what.text);
        if (change->count > 1)
            p2p_put_text(table, "%s and %d more", change->subject, change->count - 1);
        else
            p2p_put_text(table, "%s", change->subject);
        p2p_put_text(table, "%s", change->before.text);
        p2p_put_text(table, "%s", change->after.text);
    }
    if (comparison->unrecorded[0])
        p2p_put_note(table, "Unknown, since only one of the runs recorded them: %s.",
                     comparison->unrecorded);
    else if (comparison->change_count == 0 && comparison->old_run)
        p2p_put_note(table, "Nothing: the same software, firmware, settings, GPUs and links.");
}

/* `names` say which is which of the ratio's two sides. */
static void put_figures(p2p_table *table, const p2p_path_ratio *ratio, const char *const names[2])
{
    p2p_put_text(table, "%s", p2p_unit_names[p2p_test_unit(ratio->test)]);
    p2p_put(table, p2p_real_cell(ratio->medians[0]));
    p2p_put(table, p2p_real_cell(ratio->medians[1]));
    p2p_put(table, p2p_real_cell(ratio->medians[1] / ratio->medians[0]));
    const char *leader = ratio->leader == P2P_UNKNOWN ? NULL : names[ratio->leader];
    if (!leader)
        p2p_put(table, p2p_text_cell(NULL));
    else if (ratio->overtakes == P2P_UNKNOWN)
        p2p_put_text(table, "%s is never behind", leader);
    else
        p2p_put_text(table, "%s overtakes at %s", leader, p2p_size_label(ratio->overtakes).text);
    p2p_put(table, p2p_text_cell(leader));
    p2p_put(table, p2p_integer_cell(ratio->overtakes));
}

/* clang-format off */
#define SWEEP_HEADINGS \
    {.name = "sweep"}, {"leader", .detail = true}, {"overtakes_bytes", .detail = true}
/* clang-format on */

static void add_paths(p2p_document *doc, const p2p_comparison *comparison)
{
    static const char *const names[] = {"old", "new"};
    static const p2p_heading headings[] = {
        {"leg", .key = true},
        {"test", .key = true},
        {"old_path", .key = true},
        {"new_path", .key = true},
        {.name = "unit"},
        {.name = "old"},
        {.name = "new"},
        {"ratio", .decimals = 3, .metric = "comparison_path_ratio",
         .help = "The new median over the old, of one test on one kind of path"},
        SWEEP_HEADINGS,
        {"source", .detail = true}};
    unsigned formats = P2P_FOR_PEOPLE | P2P_IN_JSON | P2P_IN_PROMETHEUS |
                       (comparison->incomparable[0] ? P2P_IN_CSV : 0);
    p2p_table *table = p2p_document_add(doc, "paths", "Medians by test and path", headings,
                                        P2P_COUNT(headings), formats);
    for (size_t i = 0; i < comparison->by_path.count; i++) {
        const p2p_path_ratio *ratio = &comparison->by_path.list[i];
        p2p_put_text(table, "%s", p2p_direction_names[ratio->direction]);
        p2p_put_text(table, "%s", ratio->test->name);
        p2p_put_text(table, "%s", p2p_path_names[ratio->paths[0]]);
        p2p_put_text(table, "%s", p2p_path_names[ratio->paths[1]]);
        put_figures(table, ratio, names);
        p2p_put_text(table, "%s", doc->source);
    }
    if (comparison->by_path.count > 0)
        p2p_put_note(table, "The ratio is new over old; of a latency, lower is better.");
}

static void put_staging(p2p_table *table, const char *run, const p2p_path_ratios *ratios)
{
    static const char *const names[] = {"staged", "direct"};
    for (size_t i = 0; i < ratios->count; i++) {
        p2p_put_text(table, "%s", run);
        p2p_put_text(table, "%s", p2p_path_names[ratios->list[i].paths[1]]);
        put_figures(table, &ratios->list[i], names);
    }
}

static void add_staging(p2p_document *doc, const p2p_comparison *comparison)
{
    static const p2p_heading headings[] = {
        {.name = "run"},    {.name = "path"},         {.name = "unit"}, {.name = "staged"},
        {.name = "direct"}, {"ratio", .decimals = 2}, SWEEP_HEADINGS};
    p2p_table *table = p2p_document_add(doc, "staging", "Direct against staged copies", headings,
                                        P2P_COUNT(headings), P2P_FOR_PEOPLE | P2P_IN_JSON);
    put_staging(table, "old", &comparison->old_staged);
    put_staging(table, "new", &comparison->new_staged);
    if (comparison->old_staged.count + comparison->new_staged.count > 0)
        p2p_put_note(table, "A staged copy goes through host memory, with peer access off.");
}

static void put_match_figures(p2p_table *table, const p2p_comparison *comparison,
                              const p2p_match *match)
{
    const p2p_machine *machine;
    const p2p_row *row = p2p_match_row(comparison, match, &machine);
    p2p_put_text(table, "%s", p2p_measurement_name(machine, row).text);
    p2p_put_text(table, "%s", p2p_unit_names[p2p_test_unit(row->test)]);
    double before = match->before, after = match->after;
    if (match->outcome == P2P_MATCH_WORSE && match->low.significant) {
        before = match->low.low_median ? match->old_median : match->old_p10;
        after = match->low.rate;
    }
    p2p_put(table, p2p_real_cell(before));
    p2p_put(table, p2p_real_cell(after));
    put_percent(table, after / before - 1, true);
    put_percent(table, match->noise, false);
}

static void add_differences(p2p_document *doc, const p2p_comparison *comparison)
{
    static const p2p_heading headings[] = {
        {.name = "outcome"}, {.name = "measurement"},   {.name = "unit"},         {.name = "old"},
        {.name = "new"},     {"change", .right = true}, {"noise", .right = true}, {.name = "why"}};
    p2p_table *table = p2p_document_add(doc, "differences", "Measurements that differ", headings,
                                        P2P_COUNT(headings), P2P_FOR_PEOPLE);
    const p2p_match *matches = comparison->matches;
    for (size_t first = 0; first < comparison->match_count;
         first += comparison->counts[matches[first].outcome]) {
        p2p_match_outcome outcome = matches[first].outcome;
        if (!p2p_match_outcomes[outcome].listed)
            continue;
        size_t count = comparison->counts[outcome], shown = P2P_MIN(count, SHOWN_OF_EACH_OUTCOME);
        for (size_t i = 0; i < shown; i++) {
            p2p_put_text(table, "%s", p2p_match_outcomes[outcome].name);
            put_match_figures(table, comparison, &matches[first + i]);
            p2p_put(table, p2p_text_cell(matches[first + i].why));
        }
        if (shown < count)
            p2p_put_note(table, "%zu more are %s; --format csv has them all.", count - shown,
                         p2p_match_outcomes[outcome].name);
    }
}

static void put_endpoint_host(p2p_table *table, const p2p_machine *machine, p2p_endpoint end)
{
    bool has_host = end.kind == P2P_END_GPU || end.kind == P2P_END_NUMA;
    p2p_put(table, p2p_text_cell(has_host ? machine->hosts[end.host].name : NULL));
}

static void put_old_endpoint(p2p_table *table, const p2p_match *match, bool src)
{
    const p2p_row *row = match->old_row;
    p2p_put_text(table, "%s",
                 row ? p2p_endpoint_full_label(match->old_machine, src ? row->src : row->dst).text
                     : "");
}

static void put_match(p2p_table *table, const p2p_comparison *comparison, const p2p_match *match)
{
    const p2p_machine *machine;
    const p2p_row *row = p2p_match_row(comparison, match, &machine);
    p2p_put_text(table, "%s", row->test->name);
    p2p_put_text(table, "%s", p2p_endpoint_label(row->src).text);
    p2p_put_text(table, "%s", p2p_endpoint_label(row->dst).text);
    p2p_put_text(table, "%s", p2p_endpoint_label(row->executor).text);
    put_endpoint_host(table, machine, row->src);
    put_endpoint_host(table, machine, row->dst);
    p2p_put_text(table, "%s", p2p_path_names[row->path]);
    p2p_put(table, p2p_integer_cell(row->bytes));
    p2p_put_text(table, "%s", p2p_series_names[row->series]);
    p2p_put(table, p2p_integer_cell(row->sms));
    p2p_put_text(table, "%s", p2p_unit_names[p2p_test_unit(row->test)]);
    p2p_put(table, p2p_real_cell(match->before));
    p2p_put(table, p2p_real_cell(match->after));
    p2p_put(table, p2p_real_cell(match->after / match->before));
    p2p_put(table, p2p_real_cell(match->loss));
    p2p_put(table, p2p_real_cell(match->noise));
    p2p_put_text(table, "%s", p2p_match_outcomes[match->outcome].name);
    p2p_put(table, p2p_text_cell(match->why));
    p2p_put(table, p2p_integer_cell(match->runs));
    put_old_endpoint(table, match, true);
    put_old_endpoint(table, match, false);
    p2p_put(table, p2p_text_cell(match->old_row ? p2p_path_names[match->old_row->path] : NULL));
    p2p_put_text(table, "%s", p2p_source_names[comparison->new_run->source]);
    p2p_put(table, p2p_real_cell(match->old_median));
    p2p_put(table, p2p_real_cell(match->new_row ? match->new_row->median : NAN));
    p2p_put(table, p2p_real_cell(match->old_p10));
    p2p_put(table, p2p_real_cell(match->new_row ? match->new_row->p10 : NAN));
}

static void add_matches(p2p_document *doc, const p2p_comparison *comparison)
{
    static const p2p_heading headings[] = {
        {.name = "test"},       {.name = "src"},      {.name = "dst"},      {.name = "executor"},
        {.name = "src_host"},   {.name = "dst_host"}, {.name = "path"},     {.name = "bytes"},
        {.name = "series"},     {.name = "sms"},      {.name = "unit"},     {.name = "old"},
        {.name = "new"},        {.name = "ratio"},    {.name = "loss"},     {.name = "noise"},
        {.name = "outcome"},    {.name = "reason"},   {.name = "old_runs"}, {.name = "old_src"},
        {.name = "old_dst"},    {.name = "old_path"}, {.name = "source"},   {.name = "old_median"},
        {.name = "new_median"}, {.name = "old_p10"},  {.name = "new_p10"}};
    p2p_table *table =
        p2p_document_add(doc, "cells", NULL, headings, P2P_COUNT(headings), P2P_FOR_PROGRAMS);
    for (size_t i = 0; i < comparison->match_count; i++)
        put_match(table, comparison, &comparison->matches[i]);
}

static p2p_case_result case_result_of(const p2p_comparison *comparison, const p2p_match *match)
{
    if (p2p_match_fails(comparison, match))
        return P2P_CASE_FAILED;
    if (match->outcome == P2P_MATCH_UNJUDGED)
        return P2P_CASE_ERROR;
    bool judged = match->outcome == P2P_MATCH_SAME || match->outcome == P2P_MATCH_BETTER;
    return judged ? P2P_CASE_PASSED : P2P_CASE_SKIPPED;
}

static void add_cases(p2p_document *doc, const p2p_comparison *comparison)
{
    static const p2p_heading headings[] = {{"cell", .key = true},     {.name = "unit"},
                                           {.name = "old"},           {.name = "new"},
                                           {"change", .right = true}, {"noise", .right = true}};
    p2p_table *table =
        p2p_document_add(doc, "baseline", NULL, headings, P2P_COUNT(headings), P2P_IN_JUNIT);
    for (size_t i = 0; i < comparison->match_count; i++) {
        const p2p_match *match = &comparison->matches[i];
        put_match_figures(table, comparison, match);
        p2p_case_result result = case_result_of(comparison, match);
        if (result != P2P_CASE_PASSED)
            p2p_put_case_result(table, result,
                                match->why ? match->why : p2p_match_outcomes[match->outcome].name);
    }
}

static void add_counts(p2p_document *doc, const p2p_comparison *comparison)
{
    static const p2p_heading headings[] = {
        {"outcome", .key = true},
        {"cells", .metric = "comparison_cells", .help = "Measurements with this outcome"}};
    p2p_table *table = p2p_document_add(doc, "outcomes", NULL, headings, P2P_COUNT(headings),
                                        P2P_IN_JSON | P2P_IN_PROMETHEUS);
    for (int outcome = 0; outcome < P2P_MATCH_OUTCOME_COUNT; outcome++) {
        p2p_put_text(table, "%s", p2p_match_outcomes[outcome].name);
        p2p_put(table, p2p_integer_cell((int64_t)comparison->counts[outcome]));
    }
}

static const char *title_of(p2p_document *doc, const p2p_comparison *comparison)
{
    if (!comparison->old_run)
        return NULL;
    const char *ignored =
        comparison->runs_ignored == 0
            ? ""
            : p2p_document_text(doc, " (%zu more did not pass or are of another kind)",
                                comparison->runs_ignored);
    return p2p_document_text(doc, "New: %s. Old: %zu %s of %s%s. Tolerance: %s%%%s.",
                             p2p_run_host(comparison->new_run), comparison->runs_used,
                             comparison->runs_used == 1 ? "run" : "runs, the last",
                             p2p_run_host(comparison->old_run), ignored,
                             p2p_real_label(100 * comparison->check.tolerance).text,
                             comparison->check.strict ? ", strict" : "");
}

p2p_status p2p_write_comparison(FILE *out, const p2p_comparison *comparison, p2p_format format,
                                bool verbose)
{
    p2p_source source = comparison->new_run->source;
    p2p_document doc = {.name = "comparison",
                        .notice = p2p_source_notice(source),
                        .verdict = p2p_verdict_names[comparison->verdict],
                        .summary = comparison->summary,
                        .host = p2p_run_host(comparison->new_run),
                        .source = p2p_source_names[source]};
    doc.title = title_of(&doc, comparison);
    /* A page is read from its top, and a terminal from its end. */
    if (format != P2P_FORMAT_TABLE) {
        p2p_add_findings(&doc, comparison->findings, comparison->finding_count, WITH_FINDINGS);
        add_differences(&doc, comparison);
        add_changes(&doc, comparison);
    }
    if (format != P2P_FORMAT_TABLE || verbose || comparison->incomparable[0]) {
        add_paths(&doc, comparison);
        add_staging(&doc, comparison);
    }
    if (format == P2P_FORMAT_TABLE) {
        add_changes(&doc, comparison);
        add_differences(&doc, comparison);
        p2p_add_findings(&doc, comparison->findings, comparison->finding_count, WITH_FINDINGS);
    }
    add_counts(&doc, comparison);
    if (format == P2P_FORMAT_JUNIT)
        add_cases(&doc, comparison);
    else if (format == P2P_FORMAT_CSV || format == P2P_FORMAT_JSON)
        add_matches(&doc, comparison);
    p2p_status status = p2p_document_write(out, &doc, format);
    p2p_document_free(&doc);
    return status;
}

static p2p_status write_csv(FILE *out, const void *comparison)
{
    return p2p_write_comparison(out, comparison, P2P_FORMAT_CSV, true);
}

p2p_status p2p_comparison_save(const p2p_comparison *comparison, const char *dir)
{
    return p2p_save_file(dir, "compare.csv", write_csv, comparison);
}
