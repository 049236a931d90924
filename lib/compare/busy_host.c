/* Other guests' load on host memory lowers copies for a whole run, but spares a transfer
 * that stays in the CPU's cache. A slower link lowers both. */
#include "compare/steps.h"

#include "verdict/thresholds.h"

static bool host_samples_scatter(const p2p_run *run)
{
    for (size_t i = 0; i < run->row_count; i++) {
        const p2p_row *row = &run->rows[i];
        if (p2p_row_has_figure(row) && p2p_row_scope(row) == P2P_SCOPE_HOST &&
            p2p_test_unit(row->test) == P2P_UNIT_GBS &&
            row->median < (1 - p2p_thresholds.host_scatter) * row->value)
            return true;
    }
    return false;
}

/* What the transfers that stay in the cache say of each GPU's host link. */
typedef struct host_links {
    bool intact[P2P_MAX_GPUS], slower[P2P_MAX_GPUS];
    bool any_intact, any_slower;
} host_links;

static void read_links(const p2p_comparison *comparison, host_links *links)
{
    for (size_t i = 0; i < comparison->match_count; i++) {
        const p2p_match *match = &comparison->matches[i];
        int gpu = P2P_MAX(match->src, match->dst);
        if (!match->new_row || !match->old_row || gpu < 0 ||
            p2p_row_scope(match->new_row) != P2P_SCOPE_HOST ||
            p2p_test_unit(match->new_row->test) != P2P_UNIT_GBS ||
            !p2p_row_stays_in_cache(match->new_row))
            continue;
        bool intact = match->outcome == P2P_MATCH_SAME || match->outcome == P2P_MATCH_BETTER;
        (intact ? links->intact : links->slower)[gpu] = true;
        links->any_intact |= intact;
        links->any_slower |= !intact;
    }
}

static bool is_intact(const host_links *links, const p2p_match *match)
{
    const int ends[] = {match->src, match->dst};
    for (size_t i = 0; i < P2P_COUNT(ends); i++)
        if (ends[i] >= 0 && (!links->intact[ends[i]] || links->slower[ends[i]]))
            return false;
    return p2p_row_involves_all(match->new_row) ? links->any_intact && !links->any_slower : true;
}

void p2p_allow_for_busy_host(p2p_comparison *comparison)
{
    if (!host_samples_scatter(comparison->new_run))
        return;
    host_links links = {0};
    read_links(comparison, &links);
    for (size_t i = 0; i < comparison->match_count; i++) {
        p2p_match *match = &comparison->matches[i];
        if (match->outcome != P2P_MATCH_WORSE || !p2p_row_crosses_host(match->new_row) ||
            p2p_test_is_latency(match->new_row->test) ||
            p2p_match_loss(match) > p2p_thresholds.host_busy || !is_intact(&links, match))
            continue;
        match->outcome = P2P_MATCH_NOISY;
        match->low.significant = false;
        match->why = "the host's memory was busy, and the link itself is as fast as before";
    }
}
