#include "compare/attribution.h"

#include "compare/positions.h"

#include <stdlib.h>

typedef struct workspace {
    p2p_compared *results, *end;
    p2p_wiring wiring;
    bool *slow_one_way;            /* for each pair of GPUs, in either direction */
    p2p_observation *observations; /* room for one of each result */
} workspace;

static unsigned scope_of(const p2p_observation *seen)
{
    if (seen->src == P2P_UNKNOWN || seen->dst == P2P_UNKNOWN)
        return P2P_SCOPE_HOST;
    return seen->src == seen->dst ? P2P_SCOPE_LOCAL : P2P_SCOPE_PEER;
}

/* Two-way tests and round trips show one bad direction from both sides, so they are left out for a
 * pair that has a bad one-way result. Returns the number of observations. */
static size_t observe(const workspace *work, unsigned scope)
{
    size_t count = 0;
    int gpus = work->wiring.gpu_count;
    for (int one_way = 1; one_way >= 0; one_way--)
        for (const p2p_compared *result = work->results; result < work->end; result++) {
            p2p_observation seen = result->seen;
            seen.one_way = p2p_test_tells_direction(result->test);
            if (scope_of(&seen) != scope || result->explained || seen.one_way != one_way)
                continue;
            if (scope == P2P_SCOPE_PEER) {
                bool *slow = &work->slow_one_way[P2P_MIN(seen.src, seen.dst) * gpus +
                                                 P2P_MAX(seen.src, seen.dst)];
                *slow |= one_way && seen.weight > 0;
                if (*slow && !one_way)
                    continue;
            }
            work->observations[count++] = seen;
        }
    return count;
}

/* The node comes first and covers everything, so a later component takes its own results from it.
 * A bad link to the host also slows whatever reaches a peer without NVLink. */
static void explain(const workspace *work, unsigned scope, p2p_component component)
{
    for (p2p_compared *result = work->results; result < work->end; result++) {
        unsigned own = scope_of(&result->seen);
        bool affected = own == scope || (scope == P2P_SCOPE_HOST && own == P2P_SCOPE_PEER &&
                                         p2p_path_takes_pcie(result->path));
        if (affected && p2p_component_equal(result->component, P2P_NODE) &&
            p2p_component_covers(component, result->seen.src, result->seen.dst)) {
            result->explained = true;
            result->component = component;
        }
    }
}

static p2p_status attribute_all(const workspace *work)
{
    static const unsigned scopes[] = {P2P_SCOPE_LOCAL, P2P_SCOPE_HOST, P2P_SCOPE_PEER};
    for (p2p_compared *result = work->results; result < work->end; result++) {
        result->component = P2P_NODE;
        if (scope_of(&result->seen) == P2P_SCOPE_PEER && !result->test->op->staged)
            work->wiring.link_types[result->seen.src * work->wiring.gpu_count + result->seen.dst] =
                p2p_link_type(result->path, result->distance);
    }
    for (size_t i = 0; i < P2P_COUNT(scopes); i++) {
        p2p_causes causes;
        P2P_TRY(p2p_locate(work->observations, observe(work, scopes[i]), work->wiring, &causes));
        for (size_t k = 0; k < causes.count; k++)
            explain(work, scopes[i], causes.items[k].component);
        free(causes.items);
    }
    return P2P_OK;
}

p2p_status p2p_attribute(p2p_compared *results, size_t count, int gpu_count,
                         const p2p_machine *machine)
{
    size_t pairs = (size_t)gpu_count * (size_t)gpu_count + 1;
    workspace work = {.results = results,
                      .end = results + count,
                      .wiring = {gpu_count, calloc(pairs, 1), machine},
                      .slow_one_way = calloc(pairs, sizeof(bool)),
                      .observations = calloc(count + 1, sizeof(p2p_observation))};
    bool ready = work.wiring.link_types && work.slow_one_way && work.observations;
    p2p_status status = ready ? attribute_all(&work) : p2p_out_of_memory();
    free(work.wiring.link_types);
    free(work.slow_one_way);
    free(work.observations);
    return status;
}
