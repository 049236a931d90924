#include "model/record.h"

#include <math.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

const char *const p2p_source_names[] = {"hardware", "simulated", "split", "imported", NULL};
const char *const p2p_row_status_names[] = {"ok",     "skipped", "invalid", "corrupt",
                                            "failed", "timeout", NULL};
const char *const p2p_series_names[] = {"", "size", "sms", "soak", NULL};
const char *const p2p_remark_names[] = {
    "",       "cached",      "piece",   "one-window",     "no-overlap",   "in-src",
    "in-dst", "one-of-many", "refused", "fabric-manager", "no-multicast", "bad-memory",
    NULL};
const char *const p2p_severity_names[] = {"fail", "warn", "info", NULL};
const char *const p2p_verdict_names[] = {"pass", "incomplete", "fail", "corrupt", NULL};
const double p2p_percentiles[P2P_PERCENTILE_COUNT] = {1, 10, 25, 50, 75, 90, 95, 99, 100};

bool p2p_verdict_is_failure(p2p_verdict verdict)
{
    return verdict == P2P_VERDICT_FAIL || verdict == P2P_VERDICT_CORRUPT;
}

p2p_verdict p2p_verdict_worse(p2p_verdict a, p2p_verdict b)
{
    static const int rank[] = {[P2P_VERDICT_PASS] = 0,
                               [P2P_VERDICT_INCOMPLETE] = 1,
                               [P2P_VERDICT_FAIL] = 2,
                               [P2P_VERDICT_CORRUPT] = 3};
    return rank[b] > rank[a] ? b : a;
}

bool p2p_row_status_is_broken(p2p_row_status status)
{
    return status == P2P_ROW_CORRUPT || status == P2P_ROW_FAILED || status == P2P_ROW_TIMEOUT;
}

int p2p_row_status_rank(p2p_row_status status)
{
    static const int rank[] = {[P2P_ROW_OK] = 0,      [P2P_ROW_SKIPPED] = 1, [P2P_ROW_INVALID] = 2,
                               [P2P_ROW_CORRUPT] = 3, [P2P_ROW_FAILED] = 4,  [P2P_ROW_TIMEOUT] = 5};
    return rank[status];
}

void p2p_run_init(p2p_run *run, p2p_source source)
{
    *run = (p2p_run){.source = source, .verdict = P2P_VERDICT_INCOMPLETE};
}

void p2p_run_free(p2p_run *run)
{
    for (size_t i = 0; i < run->fact_count; i++) {
        free(run->facts[i].key);
        free(run->facts[i].value);
    }
    for (size_t i = 0; i < run->row_count; i++)
        free(run->rows[i].samples);
    free(run->facts);
    free(run->rows);
    free(run->findings);
    free(run->curves);
    free(run->readings);
    free(run->limits);
    p2p_machine_free(&run->machine);
    p2p_run_init(run, run->source);
}

p2p_row *p2p_run_add_row(p2p_run *run, const p2p_test *test, p2p_endpoint src, p2p_endpoint dst)
{
    p2p_row *row = P2P_APPEND(run->rows, run->row_count);
    if (!row)
        return NULL;
    row->test = test;
    row->src = src;
    row->dst = dst;
    row->bytes = row->working_set = row->sms = P2P_UNKNOWN;
    row->ranks = row->sm_mhz = row->cuda_error = P2P_UNKNOWN;
    row->expected = NAN;
    p2p_row_clear_figures(row);
    return row;
}

static p2p_fact *find_fact(const p2p_run *run, const char *key)
{
    for (size_t i = 0; i < run->fact_count; i++)
        if (strcmp(run->facts[i].key, key) == 0)
            return &run->facts[i];
    return NULL;
}

p2p_status p2p_run_set_fact(p2p_run *run, const char *key, const char *format, ...)
{
    char *value;
    va_list args;
    va_start(args, format);
    int length = vasprintf(&value, format, args);
    va_end(args);
    if (length < 0)
        return p2p_out_of_memory();
    p2p_fact *fact = find_fact(run, key);
    if (!fact) {
        char *key_copy = strdup(key);
        fact = key_copy ? P2P_APPEND(run->facts, run->fact_count) : NULL;
        if (!fact) {
            free(key_copy);
            free(value);
            return p2p_out_of_memory();
        }
        fact->key = key_copy;
    }
    free(fact->value);
    fact->value = value;
    return P2P_OK;
}

p2p_status p2p_run_set_cuda_version(p2p_run *run, const char *key, int64_t code)
{
    return p2p_run_set_fact(run, key, "%d.%d", (int)(code / 1000), (int)(code % 1000 / 10));
}

const char *p2p_run_fact(const p2p_run *run, const char *key)
{
    const p2p_fact *fact = find_fact(run, key);
    return fact ? fact->value : NULL;
}

size_t p2p_run_warning_count(const p2p_run *run)
{
    size_t count = 0;
    for (size_t i = 0; i < run->finding_count; i++)
        count += run->findings[i].severity == P2P_WARN;
    return count;
}

bool p2p_run_was_rechecked(const p2p_run *run)
{
    for (size_t i = 0; i < run->row_count; i++)
        if (run->rows[i].rechecked)
            return true;
    return false;
}

void p2p_row_clear_figures(p2p_row *row)
{
    row->value = row->median = row->p10 = row->p90 = row->p99 = row->precision = row->op_ns = NAN;
    row->sample_count = 0;
    for (int i = 0; i < P2P_PERCENTILE_COUNT; i++)
        row->distribution[i] = NAN;
}

unsigned p2p_row_scope(const p2p_row *row)
{
    if (row->path == P2P_PATH_NETWORK)
        return P2P_SCOPE_NETWORK;
    if (row->src.kind == P2P_END_NUMA || row->dst.kind == P2P_END_NUMA)
        return P2P_SCOPE_HOST;
    if (row->src.kind == P2P_END_GPU && p2p_endpoint_equal(row->src, row->dst))
        return P2P_SCOPE_LOCAL;
    return P2P_SCOPE_PEER;
}

bool p2p_row_is_total(const p2p_row *row)
{
    return row->test->pattern->concurrent &&
           (row->src.kind == P2P_END_ALL || row->dst.kind == P2P_END_ALL);
}

bool p2p_row_is_swept(const p2p_row *row)
{
    return row->series == P2P_SERIES_SIZE || row->series == P2P_SERIES_SMS;
}

bool p2p_row_crosses_host(const p2p_row *row)
{
    return p2p_row_scope(row) == P2P_SCOPE_HOST || row->path == P2P_PATH_STAGED;
}

p2p_phrase p2p_row_name(const p2p_machine *machine, const p2p_row *row)
{
    p2p_phrase name;
    P2P_TEXT(name.text, "%s %s->%s", row->test->name,
             p2p_endpoint_full_label(machine, row->src).text,
             p2p_endpoint_full_label(machine, row->dst).text);
    return name;
}

const char *const p2p_direction_names[] = {"peer",   "local",    "to host",     "from host",
                                           "to all", "from all", "all to host", "all from host",
                                           "total",  NULL};

p2p_direction p2p_direction_of(p2p_endpoint src, p2p_endpoint dst)
{
    if (src.kind == P2P_END_GPU && dst.kind == P2P_END_GPU)
        return p2p_endpoint_equal(src, dst) ? P2P_DIRECTION_LOCAL : P2P_DIRECTION_PEER;
    if (src.kind == P2P_END_GPU)
        return dst.kind == P2P_END_NUMA ? P2P_DIRECTION_TO_HOST : P2P_DIRECTION_TO_ALL;
    if (dst.kind == P2P_END_GPU)
        return src.kind == P2P_END_NUMA ? P2P_DIRECTION_FROM_HOST : P2P_DIRECTION_FROM_ALL;
    if (dst.kind == P2P_END_NUMA)
        return P2P_DIRECTION_ALL_TO_HOST;
    return src.kind == P2P_END_NUMA ? P2P_DIRECTION_ALL_FROM_HOST : P2P_DIRECTION_TOTAL;
}
