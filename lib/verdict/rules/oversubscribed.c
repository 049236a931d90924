/* Transfers between nodes were slower while all nodes sent at once, and no fault accounts for it.
 * Many fabrics are built so. */
#include "store/cell.h"
#include "verdict/network.h"
#include "verdict/network_causes.h"

#include <math.h>
#include <string.h>

typedef struct uplink_load {
    const p2p_graded_row *slowest;
    bool faulty, retested, neighbours_slowed;
} uplink_load;

static uplink_load survey_load(const p2p_analysis *analysis)
{
    uplink_load load = {NULL};
    for (size_t i = 0; i < analysis->row_count; i++) {
        const p2p_graded_row *graded = &analysis->rows[i];
        if (graded->route_class != P2P_ROUTE_NETWORK || graded->slack == 0)
            continue;
        load.faulty |= graded->grade == P2P_GRADE_BAD &&
                       !p2p_may_share_uplinks(analysis->machine, graded->row);
        load.retested |= graded->row->rechecked;
        load.neighbours_slowed |=
            graded->loaded && p2p_are_neighbours(analysis->machine, graded->row);
        if (graded->loaded &&
            (!load.slowest || graded->measured / graded->reference <
                                  load.slowest->measured / load.slowest->reference))
            load.slowest = graded;
    }
    return load;
}

/* What the leaf of a host carries at best for one port while distant pairs all send. */
typedef struct leaf_rate {
    double gbs;
    double bisection_gbs; /* in the one round that loads all leaves alike */
    int hosts;
} leaf_rate;

static leaf_rate rate_of_leaf(const p2p_analysis *analysis, const char *leaf)
{
    const p2p_host *hosts = analysis->machine->hosts;
    leaf_rate rate = {NAN, NAN, 0};
    for (size_t host = 0; host < analysis->machine->host_count; host++)
        rate.hosts += strcmp(hosts[host].leaf, leaf) == 0;
    for (size_t i = 0; i < analysis->row_count; i++) {
        const p2p_row *row = analysis->rows[i].row;
        if (analysis->rows[i].route_class == P2P_ROUTE_NETWORK && analysis->rows[i].slack > 0 &&
            strcmp(hosts[row->src.host].leaf, leaf) == 0 &&
            p2p_may_share_uplinks(analysis->machine, row) &&
            !p2p_are_neighbours(analysis->machine, row)) {
            rate.gbs = fmax(rate.gbs, row->value);
            if (row->test->pattern->pairings == 1U << P2P_PAIRING_HALF)
                rate.bisection_gbs = fmax(rate.bisection_gbs, row->value);
        }
    }
    return rate;
}

/* A leaf that has lost some uplinks still serves one transfer at full speed. */
static void check_leaves(const p2p_analysis *analysis, p2p_findings *findings)
{
    const p2p_host *hosts = analysis->machine->hosts;
    leaf_rate rates[P2P_MAX_GPUS] = {{0}}; /* under each leaf's first host */
    size_t count = analysis->machine->host_count;
    for (size_t host = 0; host < count; host++) {
        size_t first = 0;
        while (strcmp(hosts[first].leaf, hosts[host].leaf) != 0)
            first++;
        if (first == host && hosts[host].leaf[0])
            rates[host] = rate_of_leaf(analysis, hosts[host].leaf);
    }
    for (size_t host = 0; host < count; host++) {
        size_t alike = 0, faster = 0;
        for (size_t other = 0; other < count && rates[host].hosts > 0; other++) {
            alike += rates[other].hosts == rates[host].hosts;
            faster += rates[other].hosts == rates[host].hosts &&
                      rates[host].gbs < p2p_thresholds.network_similar * rates[other].bisection_gbs;
        }
        if (faster == 0)
            continue;
        p2p_finding *finding =
            p2p_add_finding(findings, P2P_WARN, P2P_NODE,
                            "when all nodes send at once, its ports get %s GB/s at best, less than "
                            "under %zu of %zu similar leaves",
                            p2p_figure_label(rates[host].gbs).text, faster, alike - 1);
        P2P_TEXT(finding->subject, "%s", hosts[host].leaf);
        P2P_TEXT(finding->cause,
                 "The leaf has fewer uplinks at work than the others, or other jobs fill them");
    }
}

static void check(const p2p_analysis *analysis, p2p_findings *findings)
{
    uplink_load load = survey_load(analysis);
    size_t before = findings->count;
    if (!load.slowest || load.faulty)
        return;
    check_leaves(analysis, findings);
    if (findings->count > before)
        return;
    double gbs = load.slowest->measured, ratio = load.slowest->reference / gbs;
    bool untested = load.neighbours_slowed && !load.retested;
    p2p_finding *finding = p2p_add_finding(
        findings, untested || ratio > p2p_thresholds.most_oversubscription ? P2P_WARN : P2P_INFO,
        P2P_NODE,
        "when all nodes send at once, a port gets as little as %s of %s GB/s: about %.1f to 1",
        p2p_figure_label(gbs).text, p2p_figure_label(load.slowest->reference).text, ratio);
    P2P_TEXT(finding->subject, P2P_SUBJECT_NETWORK);
    if (untested)
        p2p_add_evidence(finding,
                         "no port was measured again alone, so a slow node would look the same");
}

const p2p_rule p2p_rule_oversubscribed = {
    .name = "oversubscribed",
    .verdict = P2P_VERDICT_PASS,
    .priority = 275,
    .cause = "The leaf switches have less bandwidth to the spine than to their nodes",
    .advice = "Compare the ratio with the fabric's design, and the uplinks with ibdiagnet",
    .check = check,
};
