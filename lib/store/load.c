/* Reading a run folder. */
#include "store/folder.h"

#include "store/loader.h"

#include <errno.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <sys/stat.h>

static p2p_status parse_count(const p2p_fact_line *line, size_t *count)
{
    double number;
    if (!p2p_parse_number(line->value, 0, &number) || number < 0 || number > INT_MAX ||
        number != floor(number))
        return p2p_fail(P2P_ERR_INPUT, "%s '%.60s' is not a whole number", line->key, line->value);
    *count = (size_t)number;
    return P2P_OK;
}

static p2p_status take_format(p2p_loader *l, const p2p_fact_line *line)
{
    size_t format;
    P2P_TRY(parse_count(line, &format));
    if (format > P2P_FORMAT_VERSION)
        return p2p_fail(P2P_ERR_INPUT,
                        "the run is of format %zu, and p2pbench %s reads up to format %d; "
                        "use a newer p2pbench",
                        format, p2p_version(), P2P_FORMAT_VERSION);
    l->has_format = format > 0;
    return P2P_OK;
}

static p2p_status parse_choice(const p2p_fact_line *line, const char *const *names, int *choice)
{
    *choice = p2p_name_index(names, line->value);
    if (*choice < 0)
        return p2p_fail(P2P_ERR_INPUT, "'%.60s' is not a %s", line->value, line->key);
    return P2P_OK;
}

/* Facts are text, but a spreadsheet reformats numbers and "yes". Those that we read are restored.
 */
static p2p_status take_plain_fact(p2p_run *run, const p2p_fact_line *line)
{
    static const char *const numeric[] = {P2P_FACT_MEASURE_SECONDS, P2P_FACT_EXPECT_GPUS,
                                          P2P_FACT_EXPECT_NVLINKS,  P2P_FACT_SIZE,
                                          P2P_FACT_FINISHED,        NULL};
    double number;
    if (strcmp(line->key, P2P_FACT_COMPLETE) == 0 && strcasecmp(line->value, "yes") == 0)
        return p2p_run_set_fact(run, line->key, "yes");
    if (p2p_name_index(numeric, line->key) >= 0 && strpbrk(line->value, ",E") &&
        p2p_parse_number(line->value, ',', &number))
        return p2p_run_set_fact(run, line->key, "%s", p2p_real_label(number).text);
    return p2p_run_set_fact(run, line->key, "%s", line->value);
}

static p2p_status take_fact(p2p_loader *l, void *data)
{
    p2p_fact_line *line = data;
    p2p_label key;
    if (strlen(line->key) >= sizeof key.text)
        return take_plain_fact(l->run, line);
    P2P_TEXT(key.text, "%s", line->key);
    for (char *c = key.text; *c; c++)
        if (*c >= 'A' && *c <= 'Z')
            *c += 'a' - 'A';
    line->key = key.text;

    int choice;
    if (strcmp(key.text, P2P_KEY_FORMAT) == 0)
        return take_format(l, line);
    if (strcmp(key.text, P2P_KEY_SOURCE) == 0) {
        P2P_TRY(parse_choice(line, p2p_source_names, &choice));
        l->run->source = (p2p_source)choice;
        l->has_source = true;
        return P2P_OK;
    }
    if (strcmp(key.text, P2P_KEY_VERDICT) == 0) {
        P2P_TRY(parse_choice(line, p2p_verdict_names, &choice));
        l->run->verdict = (p2p_verdict)choice;
        l->has_verdict = true;
        return P2P_OK;
    }
    if (strcmp(key.text, P2P_KEY_SUMMARY) == 0) {
        P2P_TEXT(l->run->summary, "%s", line->value);
        return P2P_OK;
    }
    if (strcmp(key.text, P2P_KEY_WARNINGS) == 0) {
        l->has_warnings = true;
        return parse_count(line, &l->warnings);
    }
    size_t prefix = strlen(P2P_KEY_ROWS);
    for (int id = 0; id < P2P_CSV_COUNT && strncmp(key.text, P2P_KEY_ROWS, prefix) == 0; id++)
        if (strcmp(key.text + prefix, p2p_csv_tables[id].name) == 0)
            return parse_count(line, &l->expected[id]);
    return take_plain_fact(l->run, line);
}

static p2p_status check_result(p2p_loader *l, p2p_result_line *line)
{
    p2p_row *row = &line->row;
    p2p_unit unit = p2p_test_unit(row->test);
    if (line->unit >= 0 && line->unit != (int)unit)
        return p2p_fail(P2P_ERR_INPUT, "%s is measured in %s, not %s", row->test->name,
                        p2p_unit_names[unit], p2p_unit_names[line->unit]);
    /* During the first save, run.csv is still the placeholder that reserved the folder. */
    if (l->run->row_count == 0 && l->expected[P2P_CSV_RESULTS] == 0)
        l->run->source = (p2p_source)line->source;
    if (line->source != (int)l->run->source)
        return p2p_fail(P2P_ERR_INPUT, "source is %s here, but %s in run.csv",
                        p2p_source_names[line->source], p2p_source_names[l->run->source]);
    if (row->status != P2P_ROW_OK || row->value >= 0)
        return P2P_OK;
    if (row->value < 0)
        return p2p_fail(P2P_ERR_INPUT, "value is negative");
    P2P_NOTE_DAMAGE(l, "a row of %s in results.csv is ok but has no value", row->test->name);
    row->status = P2P_ROW_SKIPPED;
    row->pending = true;
    P2P_TEXT(row->reason, "its value is missing from results.csv");
    return P2P_OK;
}

static p2p_status take_result(p2p_loader *l, void *data)
{
    p2p_result_line *line = data;
    P2P_TRY(check_result(l, line));
    P2P_TRY(p2p_load_ensure_gpu(l, line->row.src));
    P2P_TRY(p2p_load_ensure_gpu(l, line->row.dst));
    P2P_TRY(p2p_load_ensure_gpu(l, line->row.executor));
    p2p_row_position *where = P2P_APPEND(l->positions, l->position_count);
    p2p_row *row = where ? P2P_APPEND(l->run->rows, l->run->row_count) : NULL;
    if (!row)
        return P2P_ERR_MEMORY;
    size_t index = l->run->row_count - 1;
    *where = (p2p_row_position){line->number < 0 ? (int)index + 1 : line->number, index};
    *row = line->row;
    for (int i = 0; i < P2P_PERCENTILE_COUNT; i++)
        row->distribution[i] = NAN;
    return P2P_OK;
}

static int by_row_number(const void *a, const void *b)
{
    const p2p_row_position *first = a, *second = b;
    return (first->number > second->number) - (first->number < second->number);
}

/* Undoes any sorting in a spreadsheet. */
static p2p_status restore_order(p2p_loader *l)
{
    p2p_run *run = l->run;
    size_t sorted = 1;
    while (sorted < l->position_count &&
           l->positions[sorted - 1].number < l->positions[sorted].number)
        sorted++;
    if (sorted >= l->position_count)
        return P2P_OK;
    p2p_row *rows = malloc(run->row_count * sizeof *rows);
    if (!rows)
        return p2p_out_of_memory();
    memcpy(rows, run->rows, run->row_count * sizeof *rows);
    qsort(l->positions, l->position_count, sizeof *l->positions, by_row_number);
    for (size_t i = 0; i < l->position_count; i++) {
        run->rows[i] = rows[l->positions[i].index];
        l->positions[i].index = i;
        if (i > 0 && l->positions[i].number == l->positions[i - 1].number)
            P2P_NOTE_DAMAGE(l, "results.csv has row %d twice", l->positions[i].number);
    }
    free(rows);
    return P2P_OK;
}

/* Once every GPU and row is known. links.csv leaves out the diagonal. */
static p2p_status finish_results(p2p_loader *l)
{
    p2p_machine *machine = &l->run->machine;
    P2P_TRY(restore_order(l));
    if (machine->host_count == 0 && !p2p_machine_add_host(machine, ""))
        return P2P_ERR_MEMORY;
    size_t lines = l->expected[P2P_CSV_LINKS], count = machine->gpu_count;
    bool by_island = lines < count * (count - 1) && l->run->source != P2P_SOURCE_IMPORTED;
    P2P_TRY(by_island ? p2p_machine_add_links_by_island(machine) : p2p_machine_add_links(machine));
    for (int slot = 0; slot < (int)machine->gpu_count; slot++)
        p2p_machine_link(machine, slot, slot)->path = P2P_PATH_LOCAL;
    return P2P_OK;
}

/* Completes a P2P_APPEND. */
static p2p_status fill(void *element, const void *line, size_t bytes)
{
    if (!element)
        return P2P_ERR_MEMORY;
    memcpy(element, line, bytes);
    return P2P_OK;
}

static p2p_status take_finding(p2p_loader *l, void *line)
{
    return fill(P2P_APPEND(l->run->findings, l->run->finding_count), line, sizeof(p2p_finding));
}

static p2p_status take_curve(p2p_loader *l, void *line)
{
    return fill(P2P_APPEND(l->run->curves, l->run->curve_count), line, sizeof(p2p_curve));
}

static p2p_status take_limit(p2p_loader *l, void *line)
{
    return fill(P2P_APPEND(l->run->limits, l->run->limit_count), line, sizeof(p2p_limit));
}

static p2p_status take_reading(p2p_loader *l, void *data)
{
    p2p_health_line *line = data;
    line->reading.slot = p2p_load_slot_of(l, line->gpu);
    if (line->reading.slot < 0)
        return P2P_OK;
    return fill(P2P_APPEND(l->run->readings, l->run->reading_count), &line->reading,
                sizeof line->reading);
}

/* NULL if its row has been deleted, or a kill left files from two saves. */
static p2p_row *row_of(const p2p_loader *l, const p2p_detail_line *line)
{
    const p2p_row_position key = {.number = line->number};
    const p2p_row_position *where =
        l->positions ? bsearch(&key, l->positions, l->position_count, sizeof key, by_row_number)
                     : NULL;
    p2p_row *row = where ? &l->run->rows[where->index] : NULL;
    bool same = row && row->test == line->test && p2p_endpoint_equal(row->src, line->src) &&
                p2p_endpoint_equal(row->dst, line->dst);
    return same ? row : NULL;
}

static p2p_status take_distribution(p2p_loader *l, void *data)
{
    const p2p_detail_line *line = data;
    p2p_row *row = row_of(l, line);
    if (row)
        memcpy(row->distribution, line->distribution, sizeof row->distribution);
    return P2P_OK;
}

static p2p_status take_sample(p2p_loader *l, void *data)
{
    const p2p_detail_line *line = data;
    p2p_row *row = row_of(l, line);
    if (!row)
        return P2P_OK;
    l->superseded += line->sample.superseded;
    return fill(P2P_APPEND(row->samples, row->samples_kept), &line->sample, sizeof line->sample);
}

static p2p_status take_soak_sample(p2p_loader *l, void *line)
{
    if (!row_of(l, line))
        P2P_NOTE_DAMAGE(l, "soak.csv has samples of a row that results.csv lacks");
    return take_sample(l, line);
}

static p2p_line_loader *const line_handlers[P2P_CSV_COUNT] = {
    [P2P_CSV_RUN] = take_fact,           [P2P_CSV_HOSTS] = p2p_load_host,
    [P2P_CSV_DEVICES] = p2p_load_device, [P2P_CSV_RESULTS] = take_result,
    [P2P_CSV_LINKS] = p2p_load_link,     [P2P_CSV_FINDINGS] = take_finding,
    [P2P_CSV_CURVES] = take_curve,       [P2P_CSV_LATENCY] = take_distribution,
    [P2P_CSV_SAMPLES] = take_sample,     [P2P_CSV_SOAK] = take_soak_sample,
    [P2P_CSV_HEALTH] = take_reading,     [P2P_CSV_LIMITS] = take_limit,
    [P2P_CSV_NVLINKS] = p2p_load_nvlink, [P2P_CSV_XIDS] = p2p_load_xid,
    [P2P_CSV_PORTS] = p2p_load_port,
};

/* A run of version 0.1.0 has no count of warnings, which only findings.csv then shows. */
static bool passed_cleanly(const p2p_loader *l)
{
    return l->run->verdict == P2P_VERDICT_PASS && l->warnings == 0 &&
           p2p_run_warning_count(l->run) == 0;
}

static bool may_lose(const p2p_loader *l, p2p_csv_table_id id)
{
    return p2p_csv_tables[id].dispensable && passed_cleanly(l);
}

static bool only_counts(const p2p_loader *l, p2p_csv_table_id id)
{
    if (id == P2P_CSV_LATENCY || id == P2P_CSV_NVLINKS)
        return !l->with_details && passed_cleanly(l);
    return id == P2P_CSV_SAMPLES && !l->with_samples;
}

static p2p_status take_line(void *line, void *context)
{
    p2p_loader *l = context;
    l->found[l->current]++;
    return line_handlers[l->current](l, line);
}

static p2p_status load_table(p2p_loader *l, p2p_csv_table_id id)
{
    p2p_file_name path;
    struct stat info;
    P2P_TRY(p2p_csv_table_path(&path, l->dir, id));
    if (stat(path.text, &info) != 0) {
        bool needed = id == P2P_CSV_RUN || (id == P2P_CSV_RESULTS && l->expected[id] > 0);
        if (errno == ENOENT && !needed)
            return P2P_OK;
        return p2p_fail(P2P_ERR_INPUT, "%s: %s", path.text, strerror(errno));
    }
    if (!S_ISREG(info.st_mode)) /* opening a pipe would wait for ever */
        return p2p_fail(P2P_ERR_INPUT, "%s is not a regular file", path.text);
    if (only_counts(l, id)) {
        size_t lines = may_lose(l, id) ? 0 : p2p_count_lines(path.text);
        l->found[id] = lines - (lines > 0); /* less the header */
        return P2P_OK;
    }
    union {
        p2p_fact_line fact;
        p2p_host_line host;
        p2p_device_line device;
        p2p_result_line result;
        p2p_link_line link;
        p2p_nvlink_line nvlink;
        p2p_xid_line xid;
        p2p_port_line port;
        p2p_finding finding;
        p2p_curve curve;
        p2p_detail_line detail;
        p2p_health_line health;
        p2p_limit limit;
    } line;
    memset(&line, 0, sizeof line);
    if (id == P2P_CSV_PORTS) /* which has no endpoint column to say that its lines have a host */
        line.port.host.kind = P2P_END_NUMA;
    const p2p_csv_table *table = &p2p_csv_tables[id];
    l->current = id;
    return p2p_read_lines(path.text, &(p2p_reader){.columns = table->columns,
                                                   .column_count = table->column_count,
                                                   .max_lines = table->max_lines,
                                                   .machine = &l->run->machine,
                                                   .line = &line,
                                                   .take = take_line,
                                                   .context = l});
}

static p2p_status check_facts(p2p_loader *l)
{
    if (!l->has_format || !l->has_source)
        return p2p_fail(P2P_ERR_INPUT, "%s: run.csv has no key '%s'", l->dir,
                        l->has_format ? P2P_KEY_SOURCE : P2P_KEY_FORMAT);
    if (!l->has_verdict)
        P2P_NOTE_DAMAGE(l, "run.csv is cut short");
    return P2P_OK;
}

/* Version 0.1.0 saved no count of its findings and samples, but the other files imply one. */
static void infer_counts(p2p_loader *l)
{
    const p2p_run *run = l->run;
    l->expected[P2P_CSV_SAMPLES] = l->superseded;
    l->expected[P2P_CSV_FINDINGS] = p2p_verdict_is_failure(run->verdict);
    for (size_t i = 0; i < run->row_count && run->source != P2P_SOURCE_IMPORTED; i++)
        if (run->rows[i].series != P2P_SERIES_SOAK)
            l->expected[P2P_CSV_SAMPLES] += (size_t)run->rows[i].sample_count;
}

/* A run that has lost anything is one that did not complete. */
static p2p_status mark_damage(p2p_loader *l)
{
    p2p_run *run = l->run;
    if (!l->has_warnings)
        infer_counts(l);
    for (p2p_csv_table_id id = 0; id < P2P_CSV_COUNT; id++)
        if (l->found[id] < l->expected[id] && !may_lose(l, id))
            P2P_NOTE_DAMAGE(l, "%s.csv has %zu of its %zu rows", p2p_csv_tables[id].name,
                            l->found[id], l->expected[id]);
    if (!l->damage[0])
        return P2P_OK;
    if (!p2p_verdict_is_failure(run->verdict)) {
        run->verdict = P2P_VERDICT_INCOMPLETE;
        P2P_TEXT(run->summary, "INCOMPLETE: the saved run is damaged: %s", l->damage);
    }
    P2P_TRY(p2p_run_set_fact(run, P2P_FACT_COMPLETE, "no"));
    return p2p_run_set_fact(run, P2P_FACT_STOPPED, "the saved run is damaged: %s", l->damage);
}

static p2p_status load_tables(p2p_loader *l)
{
    for (p2p_csv_table_id id = 0; id < P2P_CSV_COUNT; id++) {
        if (line_handlers[id])
            P2P_TRY(load_table(l, id));
        if (id == P2P_CSV_RUN)
            P2P_TRY(check_facts(l));
        if (id == P2P_CSV_RESULTS)
            P2P_TRY(finish_results(l));
    }
    return mark_damage(l);
}

static p2p_status load(p2p_loader l)
{
    p2p_run_init(l.run, P2P_SOURCE_HARDWARE);
    p2p_status status = load_tables(&l);
    free(l.positions);
    if (status != P2P_OK)
        p2p_run_free(l.run);
    return status;
}

p2p_status p2p_folder_load(const char *dir, p2p_run *run)
{
    return load((p2p_loader){run, dir, .with_samples = true, .with_details = true});
}

p2p_status p2p_folder_load_without_samples(const char *dir, p2p_run *run)
{
    return load((p2p_loader){run, dir, .with_details = true});
}

p2p_status p2p_folder_load_results(const char *dir, p2p_run *run)
{
    return load((p2p_loader){.run = run, .dir = dir});
}
