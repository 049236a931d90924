/* The limits file. People type it, so a line that could never match a row is refused. */
#include "store/folder.h"

#include "store/schema.h"

#include <math.h>
#include <string.h>

static p2p_status check_bounds(const p2p_limit *limit)
{
    if (isnan(limit->min) && isnan(limit->max))
        return p2p_fail(P2P_ERR_INPUT, "there is neither a min nor a max");
    if (limit->min < 0 || limit->max <= 0)
        return p2p_fail(P2P_ERR_INPUT, "a limit must be above 0");
    if (limit->min > limit->max)
        return p2p_fail(P2P_ERR_INPUT, "min is above max");
    return P2P_OK;
}

/* The scopes in which a row can have this path. */
static unsigned path_scopes(int path)
{
    switch (path) {
    case P2P_PATH_LOCAL:
        return P2P_SCOPE_LOCAL;
    case P2P_PATH_NETWORK:
        return P2P_SCOPE_NETWORK;
    case P2P_PATH_C2C:
        return P2P_SCOPE_HOST;
    case P2P_PATH_PCIE:
        return P2P_SCOPE_PEER | P2P_SCOPE_HOST;
    case P2P_PATH_NVLINK:
    case P2P_PATH_NVSWITCH:
    case P2P_PATH_STAGED:
        return P2P_SCOPE_PEER;
    default:
        return P2P_SCOPE_ALL;
    }
}

static unsigned endpoint_scopes(p2p_endpoint src, p2p_endpoint dst)
{
    if (src.kind == P2P_END_NUMA || dst.kind == P2P_END_NUMA)
        return src.kind == dst.kind ? 0 : P2P_SCOPE_HOST;
    if (src.kind != P2P_END_GPU || dst.kind != P2P_END_GPU)
        return P2P_SCOPE_ALL;
    /* The same index is a peer only on another host. */
    return src.index == dst.index ? P2P_SCOPE_LOCAL | P2P_SCOPE_PEER | P2P_SCOPE_NETWORK
                                  : P2P_SCOPE_PEER | P2P_SCOPE_NETWORK;
}

static p2p_status check_can_match(const p2p_limit *limit)
{
    const p2p_test *test = limit->test;
    bool total = limit->src.kind == P2P_END_ALL || limit->dst.kind == P2P_END_ALL;
    if (test && total && !test->pattern->concurrent && !test->pattern->multicast &&
        !test->pattern->collective)
        return p2p_fail(P2P_ERR_INPUT,
                        "'all' names a total, and %s has none; an empty cell matches every GPU",
                        test->name);
    unsigned scopes = path_scopes(limit->path) & endpoint_scopes(limit->src, limit->dst);
    if (limit->scope >= 0)
        scopes &= 1U << limit->scope;
    if (!scopes)
        return p2p_fail(P2P_ERR_INPUT, "src, dst, path and scope contradict each other");
    if (test && !(scopes & test->scopes))
        return p2p_fail(P2P_ERR_INPUT, "%s has no such rows; `p2pbench list` gives its scopes",
                        test->name);
    return P2P_OK;
}

/* A model's name that is pasted from a web page or a contract often has no-break spaces. */
static void make_spaces_plain(char *text)
{
    for (char *space; (space = strstr(text, "\xC2\xA0"));) {
        *space = ' ';
        memmove(space + 1, space + 2, strlen(space + 2) + 1);
    }
}

static p2p_status take_limit(void *line, void *context)
{
    p2p_run *run = context;
    P2P_TRY(check_bounds(line));
    P2P_TRY(check_can_match(line));
    p2p_limit *limit = P2P_APPEND(run->limits, run->limit_count);
    if (!limit)
        return P2P_ERR_MEMORY;
    *limit = *(const p2p_limit *)line;
    make_spaces_plain(limit->model);
    return P2P_OK;
}

p2p_status p2p_limits_load(const char *path, p2p_run *run)
{
    const p2p_csv_table *table = &p2p_csv_tables[P2P_CSV_LIMITS];
    size_t before = run->limit_count;
    p2p_status status = p2p_read_lines(path, &(p2p_reader){.columns = table->columns,
                                                           .column_count = table->column_count,
                                                           .max_lines = table->max_lines,
                                                           .typed = true,
                                                           .machine = &run->machine,
                                                           .line = &(p2p_limit){0},
                                                           .take = take_limit,
                                                           .context = run});
    if (status == P2P_OK && run->limit_count == before)
        return p2p_fail(P2P_ERR_INPUT, "%s has a header but no limits", path);
    if (status != P2P_OK)
        run->limit_count = before;
    return status;
}
