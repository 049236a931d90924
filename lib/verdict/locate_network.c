/* A part is faulty if nearly all transfers that it sends, or all that it receives, are bad. It is
 * named only if one of its partners in those is good with others; else either could be the cause.
 */
#include "verdict/locate_network.h"

#include "verdict/thresholds.h"

#include <stdlib.h>

#define SEVERAL (-2)

enum {
    SENDS,
    RECEIVES,
    ENDS
};

/* The transfers that have one part at either end. */
typedef struct candidate {
    int id;
    int tested[ENDS], bad[ENDS];
    int open;            /* bad, and without a cause so far */
    int member, partner; /* of the open ones: a number if they all have the same, else SEVERAL */
    double share;        /* bad, at its worse end */
    size_t first, end;   /* its open transfers, in search.listed */
} candidate;

typedef struct search {
    const p2p_network_evidence *evidence;
    p2p_network_causes *causes;
    p2p_network_part part;
    candidate *candidates, *ranked; /* by number; and the faulty ones, the likeliest first */
    size_t *listed;
    bool all_bad; /* nearly all transfers of the network are */
} search;

static int part_of(const search *s, p2p_network_part part, int port)
{
    const p2p_port_place *place = &s->evidence->ports[port];
    switch (part) {
    case P2P_PART_UNKNOWN:
        return 0;
    case P2P_PART_RAIL:
        return place->rail;
    case P2P_PART_LEAF:
        return place->leaf;
    case P2P_PART_NODE:
        return place->node;
    default:
        return port;
    }
}

static int port_at(const p2p_port_transfer *transfer, int end)
{
    return end == SENDS ? transfer->from : transfer->to;
}

/* Both ends of a transfer are on one rail, and in the network as a whole. */
static bool holds_both_ends(p2p_network_part part)
{
    return part == P2P_PART_UNKNOWN || part == P2P_PART_RAIL;
}

/* The candidate at one end of a transfer, or NULL. Traffic within a leaf spares its uplinks. */
static candidate *candidate_at(const search *s, size_t transfer, int end)
{
    const p2p_port_transfer *t = &s->evidence->transfers[transfer];
    int own = part_of(s, s->part, port_at(t, end)), other = part_of(s, s->part, port_at(t, !end));
    return own < 0 || (own == other && !holds_both_ends(s->part)) ? NULL : &s->candidates[own];
}

static bool is_open(const search *s, size_t transfer)
{
    return s->evidence->transfers[transfer].outcome == P2P_TRANSFER_BAD &&
           s->causes->of_transfer[transfer] < 0;
}

static int merge(int so_far, int next)
{
    return so_far == P2P_UNKNOWN || so_far == next ? next : SEVERAL;
}

static void add_transfer(const search *s, candidate *c, size_t transfer, int end)
{
    const p2p_port_transfer *t = &s->evidence->transfers[transfer];
    int own = port_at(t, end), other = port_at(t, !end);
    if (t->outcome == P2P_TRANSFER_SLOWED) {
        if (s->part == P2P_PART_NODE)
            c->member = merge(c->member, own);
        return;
    }
    if (s->causes->of_transfer[transfer] >= 0)
        return;
    c->tested[end]++;
    c->bad[end] += t->outcome == P2P_TRANSFER_BAD;
    if (t->outcome == P2P_TRANSFER_GOOD)
        return;
    c->open++;
    c->member = merge(c->member, own);
    c->partner = merge(c->partner, part_of(s, s->part, other));
}

static void count_transfers(search *s)
{
    const p2p_network_evidence *evidence = s->evidence;
    for (int id = 0; id < evidence->port_count; id++)
        s->candidates[id] = (candidate){id, .member = P2P_UNKNOWN, .partner = P2P_UNKNOWN};
    for (size_t i = 0; i < ENDS * evidence->transfer_count; i++) {
        candidate *c = candidate_at(s, i / ENDS, (int)(i % ENDS));
        if (c)
            add_transfer(s, c, i / ENDS, (int)(i % ENDS));
    }
    size_t listed = 0;
    for (candidate *c = s->candidates; c < s->candidates + evidence->port_count; c++) {
        c->first = c->end = listed;
        listed += (size_t)c->open;
        for (int end = 0; end < ENDS; end++)
            if (c->tested[end] > 0)
                c->share = P2P_MAX(c->share, (double)c->bad[end] / c->tested[end]);
    }
    for (size_t i = 0; i < ENDS * evidence->transfer_count; i++) {
        candidate *c = candidate_at(s, i / ENDS, (int)(i % ENDS));
        if (c && is_open(s, i / ENDS))
            s->listed[c->end++] = i;
    }
}

static bool is_mostly_bad(const candidate *c)
{
    return c->share >= p2p_thresholds.shared_cause;
}

static bool has_good_partner(const search *s, const candidate *c)
{
    for (size_t i = c->first; i < c->end; i++) {
        const candidate *partner = candidate_at(s, s->listed[i] / ENDS, !(s->listed[i] % ENDS));
        if (partner && !is_mostly_bad(partner))
            return true;
    }
    return false;
}

static bool spans_three_nodes(const search *s, const candidate *c)
{
    int first = P2P_UNKNOWN, others = P2P_UNKNOWN;
    for (size_t i = c->first; i < c->end; i++) {
        int port =
            port_at(&s->evidence->transfers[s->listed[i] / ENDS], (int)(s->listed[i] % ENDS));
        first = first == P2P_UNKNOWN ? port : first;
        others = port == first ? others : merge(others, port);
    }
    return others == SEVERAL;
}

static bool is_faulty(const search *s, const candidate *c)
{
    if (c->open == 0 || (s->part != P2P_PART_PORT && c->member != SEVERAL))
        return false;
    /* Other rails vouch for the nodes, but two nodes share no switch that could be named. */
    if (s->part == P2P_PART_RAIL)
        return is_mostly_bad(c) && spans_three_nodes(s, c) && !s->all_bad;
    bool suspect = is_mostly_bad(c) ||
                   (s->evidence->intermittent && s->part == P2P_PART_PORT && c->partner == SEVERAL);
    return suspect && has_good_partner(s, c);
}

/* Bad transfers at both ends weigh more than the same share at one. */
static int by_likelihood(const void *left, const void *right)
{
    const candidate *a = left, *b = right;
    int64_t of_a =
        (int64_t)(a->bad[SENDS] + a->bad[RECEIVES]) * (b->tested[SENDS] + b->tested[RECEIVES]);
    int64_t of_b =
        (int64_t)(b->bad[SENDS] + b->bad[RECEIVES]) * (a->tested[SENDS] + a->tested[RECEIVES]);
    if (of_a != of_b)
        return of_a > of_b ? -1 : 1;
    return a->open != b->open ? b->open - a->open : a->id - b->id;
}

/* Makes the candidate a cause, unless likelier ones have taken its transfers. */
static p2p_status take(search *s, const candidate *c)
{
    p2p_network_cause cause = {s->part, .tested = c->tested[SENDS] + c->tested[RECEIVES]};
    for (size_t i = c->first; i < c->end; i++) {
        size_t transfer = s->listed[i] / ENDS;
        if (!is_open(s, transfer))
            continue;
        s->causes->of_transfer[transfer] = (int)s->causes->count;
        if (cause.bad++ == 0) {
            cause.example = transfer;
            cause.port = port_at(&s->evidence->transfers[transfer], (int)(s->listed[i] % ENDS));
        }
    }
    cause.tested /= holds_both_ends(s->part) ? ENDS : 1;
    if (cause.bad > 0 && !P2P_APPEND(s->causes->items, s->causes->count))
        return P2P_ERR_MEMORY;
    if (cause.bad > 0)
        s->causes->items[s->causes->count - 1] = cause;
    return P2P_OK;
}

static p2p_status take_parts(search *s)
{
    count_transfers(s);
    size_t count = 0;
    for (int id = 0; id < s->evidence->port_count; id++)
        if (is_faulty(s, &s->candidates[id]))
            s->ranked[count++] = s->candidates[id];
    qsort(s->ranked, count, sizeof *s->ranked, by_likelihood);
    for (size_t i = 0; i < count; i++)
        P2P_TRY(take(s, &s->ranked[i]));
    return P2P_OK;
}

static p2p_status take_all(search *s)
{
    static const p2p_network_part parts[] = {P2P_PART_NODE, P2P_PART_PORT, P2P_PART_LEAF,
                                             P2P_PART_RAIL};
    for (size_t i = 0; i < s->evidence->transfer_count; i++)
        s->causes->of_transfer[i] = P2P_UNKNOWN;
    s->part = P2P_PART_UNKNOWN;
    count_transfers(s);
    s->all_bad = is_mostly_bad(&s->candidates[0]);
    for (size_t i = 0; i < P2P_COUNT(parts); i++) {
        s->part = parts[i];
        P2P_TRY(take_parts(s));
    }
    s->part = P2P_PART_UNKNOWN;
    count_transfers(s);
    return take(s, &s->candidates[0]);
}

p2p_status p2p_locate_in_network(const p2p_network_evidence *evidence, p2p_network_causes *causes)
{
    size_t ports = (size_t)evidence->port_count + 1, transfers = evidence->transfer_count + 1;
    *causes = (p2p_network_causes){.of_transfer = calloc(transfers, sizeof *causes->of_transfer)};
    search s = {evidence, causes, .candidates = calloc(ports, sizeof *s.candidates),
                .ranked = calloc(ports, sizeof *s.ranked),
                .listed = calloc(ENDS * transfers, sizeof *s.listed)};
    p2p_status status = causes->of_transfer && s.candidates && s.ranked && s.listed
                            ? take_all(&s)
                            : p2p_out_of_memory();
    free(s.candidates);
    free(s.ranked);
    free(s.listed);
    return status;
}

void p2p_network_causes_free(p2p_network_causes *causes)
{
    free(causes->items);
    free(causes->of_transfer);
}
