#include "values.h"

#include "plan/transfers.h"
#include "store/file.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

p2p_status bench_parse_flag(const char *text, void *field)
{
    (void)text;
    *(bool *)field = true;
    return P2P_OK;
}

p2p_status bench_parse_text(const char *text, void *field)
{
    *(const char **)field = text;
    return *text ? P2P_OK : p2p_fail(P2P_ERR_USAGE, "the value is empty");
}

static p2p_status parse_between(const char *text, int least, int most, int *number)
{
    char *end;
    long parsed = strtol(text, &end, 10);
    if (end == text || *end || parsed < least || parsed > most)
        return p2p_fail(P2P_ERR_USAGE, "'%s' is not a number from %d to %d", text, least, most);
    *number = (int)parsed;
    return P2P_OK;
}

p2p_status bench_parse_count(const char *text, void *field)
{
    return parse_between(text, 1, P2P_MAX_SAMPLES, field);
}

p2p_status bench_parse_nvlinks(const char *text, void *field)
{
    return parse_between(text, 0, P2P_MAX_NVLINKS, field);
}

p2p_status bench_parse_label(const char *text, void *field)
{
    enum {
        MAX_LABEL = 80
    };
    if (strlen(text) > MAX_LABEL)
        return p2p_fail(P2P_ERR_USAGE, "the text is longer than %d bytes", MAX_LABEL);
    return bench_parse_text(text, field);
}

p2p_status bench_parse_size(const char *text, void *field)
{
    return p2p_parse_size(text, field);
}

p2p_status bench_parse_duration(const char *text, void *field)
{
    return p2p_parse_duration(text, field);
}

/* Without the sign, 0.5 could be half of the figure or half a percent. */
p2p_status bench_parse_percentage(const char *text, void *field)
{
    char *end;
    double percent = strtod(text, &end);
    bool clear = strcmp(end, "%") == 0 || (*end == '\0' && (percent >= 1 || percent == 0));
    if (end == text || !clear || !(percent >= 0 && percent < 100))
        return p2p_fail(P2P_ERR_USAGE, "'%s' is not a percentage such as 3%% or 0.5%%", text);
    *(double *)field = percent / 100;
    return P2P_OK;
}

static p2p_status choose(const char *const *names, const char *text, int *index)
{
    *index = p2p_name_index(names, text);
    if (*index != P2P_UNKNOWN)
        return P2P_OK;
    p2p_set_error("'%s' is none of %s", text, names[0]);
    for (size_t i = 1; names[i]; i++)
        p2p_set_error("%s, %s", p2p_last_error(), names[i]);
    return P2P_ERR_USAGE;
}

p2p_status bench_parse_profile(const char *text, void *field)
{
    return choose(p2p_profile_names, text, field);
}

p2p_status bench_parse_filter(const char *text, void *field)
{
    static const char *const names[] = {"any", "p2p", "unified", NULL};
    return choose(names, text, field);
}

p2p_status bench_parse_format(const char *text, void *field)
{
    return choose(p2p_format_names, text, field);
}

p2p_status bench_parse_fail_on(const char *text, void *field)
{
    static const char *const names[] = {"warn", "fail", NULL};
    int index;
    P2P_TRY(choose(names, text, &index));
    *(const char **)field = names[index];
    return P2P_OK;
}

p2p_status bench_parse_numa(const char *text, void *field)
{
    static const char *const names[] = {"near", "all", NULL};
    int index;
    P2P_TRY(choose(names, text, &index));
    *(bool *)field = index == 1;
    return P2P_OK;
}

/* Sets a bit for each name of a comma-separated list. */
static p2p_status parse_list(const char *text, p2p_status (*bit_of)(const char *, int *),
                             uint64_t *bits)
{
    static const char separators[] = ", \t\n";
    bool any = false;
    while (*(text += strspn(text, separators))) {
        size_t length = strcspn(text, separators);
        p2p_label name;
        int bit;
        P2P_TEXT(name.text, "%.*s", (int)length, text);
        P2P_TRY(bit_of(name.text, &bit));
        *bits |= UINT64_C(1) << bit;
        text += length;
        any = true;
    }
    return any ? P2P_OK : p2p_fail(P2P_ERR_USAGE, "the list is empty");
}

static p2p_status test_bit(const char *name, int *bit)
{
    const p2p_test *test = p2p_test_find(name);
    if (!test)
        return p2p_fail(P2P_ERR_USAGE, "there is no test '%s'; 'p2pbench list' shows them", name);
    *bit = (int)(test - p2p_tests);
    return P2P_OK;
}

p2p_status bench_parse_tests(const char *text, void *field)
{
    return parse_list(text, test_bit, field);
}

static p2p_status scope_bit(const char *name, int *bit)
{
    return choose(p2p_scope_names, name, bit);
}

p2p_status bench_parse_scopes(const char *text, void *field)
{
    uint64_t bits = 0;
    P2P_TRY(parse_list(text, scope_bit, &bits));
    *(unsigned *)field = (unsigned)bits;
    return P2P_OK;
}

p2p_status bench_parse_workload(const char *text, void *field)
{
    enum {
        LARGEST = 1 << 20
    };
    static const char *const names[] = {"hidden", "layers", "batch", "bytes", NULL};
    static const char separators[] = ", \t";
    p2p_workload *workload = field;
    int *const numbers[] = {&workload->hidden, &workload->layers, &workload->batch,
                            &workload->bytes};
    while (*(text += strspn(text, separators))) {
        size_t length = strcspn(text, separators);
        p2p_label item;
        P2P_TEXT(item.text, "%.*s", (int)length, text);
        text += length;
        char *equals = strchr(item.text, '=');
        if (!equals)
            return p2p_fail(P2P_ERR_USAGE, "'%s' is not a setting such as hidden=8192", item.text);
        *equals = '\0';
        int index;
        P2P_TRY(choose(names, item.text, &index));
        P2P_TRY(parse_between(equals + 1, 1, LARGEST, numbers[index]));
    }
    return P2P_OK;
}

p2p_status bench_parse_sweep(const char *text, void *field)
{
    p2p_settings *settings = field;
    const char *colon = strchr(text, ':');
    if (!colon)
        return p2p_fail(P2P_ERR_USAGE, "'%s' is not a range such as 4KiB:1GiB", text);
    p2p_label from;
    P2P_TEXT(from.text, "%.*s", (int)(colon - text), text);
    P2P_TRY(p2p_parse_size(from.text, &settings->sweep_from));
    P2P_TRY(p2p_parse_size(colon + 1, &settings->sweep_to));
    if (settings->sweep_from > settings->sweep_to)
        return p2p_fail(P2P_ERR_USAGE, "the range '%s' ends before it begins", text);
    return P2P_OK;
}

p2p_status bench_parse_transfers(const char *text, void *field)
{
    static p2p_transfer transfers[P2P_MAX_TRANSFERS];
    p2p_settings *settings = field;
    settings->transfers = transfers;
    for (size_t i = 0; i < p2p_test_count; i++)
        settings->tests |= (uint64_t)(p2p_tests[i].pattern->user_defined) << i;
    FILE *file = fopen(text, "rb");
    if (!file && !strpbrk(text, ">:, "))
        return p2p_fail(P2P_ERR_INPUT,
                        "'%s' is neither a list such as 'gpu0->gpu1' (quote it) nor a file: %s",
                        text, strerror(errno));
    if (!file)
        return p2p_parse_transfers(text, transfers, &settings->transfer_count);
    char *contents;
    p2p_status status = p2p_read_text(file, P2P_MAX_TRANSFERS_TEXT, &contents);
    (void)fclose(file);
    if (status == P2P_OK)
        status = p2p_parse_transfers(contents, transfers, &settings->transfer_count);
    free(contents);
    return status == P2P_OK ? P2P_OK : p2p_fail(status, "%s: %s", text, p2p_last_error());
}
