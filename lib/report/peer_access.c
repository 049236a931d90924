/* Says in words whether P2P works, and between which GPUs. */
#include "report/run_tables.h"
#include "verdict/summary.h"

#include <stdlib.h>
#include <string.h>

#define MOST_LISTED 4 /* pairs, or groups of GPUs */
#define MOST_IN_GROUP 8

/* What is known of an unordered pair; several may hold. */
enum {
    OFFERED = 1, /* the driver offers peer access both ways */
    REFUSED = 2,
    MEASURED = 4, /* a direct transfer arrived */
    BROKEN = 8    /* one failed, hung or delivered wrong data */
};

typedef struct pair_states {
    const p2p_machine *machine;
    int slots[P2P_MAX_GPUS], count; /* the GPUs in use */
    unsigned char *states;          /* by two slots, the lower first */
} pair_states;

static unsigned char *state_of(const pair_states *pairs, int a, int b)
{
    return &pairs
                ->states[(size_t)P2P_MIN(a, b) * pairs->machine->gpu_count + (size_t)P2P_MAX(a, b)];
}

static void read_states(pair_states *pairs, const p2p_run *run)
{
    const p2p_machine *machine = pairs->machine;
    for (int i = 0; i < pairs->count && machine->links; i++)
        for (int k = 0; k < i; k++) {
            int a = pairs->slots[i], b = pairs->slots[k];
            int there = p2p_machine_link(machine, a, b)->access,
                back = p2p_machine_link(machine, b, a)->access;
            *state_of(pairs, a, b) = there == 0 || back == 0 ? REFUSED
                                     : there > 0 && back > 0 ? OFFERED
                                                             : 0;
        }
    for (const p2p_row *row = run->rows; row && row < run->rows + run->row_count; row++) {
        int src = p2p_endpoint_slot(machine, row->src), dst = p2p_endpoint_slot(machine, row->dst);
        if (src < 0 || dst < 0 || src == dst || p2p_row_scope(row) != P2P_SCOPE_PEER ||
            p2p_row_crosses_host(row))
            continue;
        if (p2p_row_status_is_broken(row->status) && row->remark != P2P_REMARK_ONE_OF_MANY)
            *state_of(pairs, src, dst) |= BROKEN;
        else if (row->status == P2P_ROW_OK)
            *state_of(pairs, src, dst) |= MEASURED;
    }
}

/* The pairs in some state. */
typedef struct pair_list {
    size_t count;
    p2p_phrase names;     /* "gpu1 and gpu6, gpu2 and gpu3", or "12 of 28 pairs" */
    const p2p_link *link; /* of the first; may be NULL */
} pair_list;

static pair_list list_pairs(const pair_states *pairs, unsigned state)
{
    const p2p_machine *machine = pairs->machine;
    pair_list found = {0};
    for (int i = 0; i < pairs->count; i++)
        for (int k = i + 1; k < pairs->count; k++) {
            int a = pairs->slots[i], b = pairs->slots[k];
            if (!(*state_of(pairs, a, b) & state) || found.count++ >= MOST_LISTED)
                continue;
            P2P_TEXT_ADD(found.names.text, ", ", "%s and %s", p2p_gpu_label(machine, a).text,
                         p2p_gpu_label(machine, b).text);
            if (!found.link && machine->links)
                found.link = p2p_machine_link(machine, a, b);
        }
    if (found.count > MOST_LISTED)
        P2P_TEXT(found.names.text, "%zu of %d pairs", found.count,
                 pairs->count * (pairs->count - 1) / 2);
    return found;
}

/* Gives each GPU the first that it has access to, or itself. False unless access holds within those
 * groups and nowhere else. */
static bool find_groups(const pair_states *pairs, int *groups)
{
    for (int i = 0; i < pairs->count; i++) {
        groups[i] = 0;
        while (groups[i] < i &&
               !(*state_of(pairs, pairs->slots[i], pairs->slots[groups[i]]) & OFFERED))
            groups[i]++;
        for (int k = 0; k < i; k++)
            if (!(*state_of(pairs, pairs->slots[i], pairs->slots[k]) & OFFERED) ==
                (groups[k] == groups[i]))
                return false;
    }
    return true;
}

/* "within {gpu0, gpu1} and {gpu2, gpu3}" or "within 9 groups of GPUs"; "" if there are no such. */
static p2p_phrase describe_groups(const pair_states *pairs)
{
    int groups[P2P_MAX_GPUS], count = 0, largest = 0;
    p2p_phrase list = {""}, text = {""};
    if (!find_groups(pairs, groups))
        return text;
    for (int first = 0; first < pairs->count; first++) {
        p2p_phrase members = {""};
        int size = 0;
        for (int i = first; i < pairs->count; i++)
            if (groups[i] == first && size++ < MOST_IN_GROUP)
                P2P_TEXT_ADD(members.text, ", ", "%s",
                             p2p_gpu_label(pairs->machine, pairs->slots[i]).text);
        largest = P2P_MAX(largest, size);
        if (size > 1 && count++ < MOST_LISTED)
            P2P_TEXT_ADD(list.text, " and ", "{%s}", members.text);
    }
    const p2p_machine *machine = pairs->machine;
    bool by_host = machine->host_count > 1 && (size_t)count == machine->host_count;
    for (int i = 0; i < pairs->count && by_host; i++)
        by_host =
            machine->gpus[pairs->slots[i]].host == machine->gpus[pairs->slots[groups[i]]].host;
    if (by_host)
        P2P_TEXT(list.text, "each of the %d hosts", count);
    else if (count > MOST_LISTED || largest > MOST_IN_GROUP || machine->host_count > 1)
        P2P_TEXT(list.text, "%d group%s of up to %d GPUs", count, p2p_plural((size_t)count),
                 largest);
    P2P_TEXT(text.text, "within %s", list.text);
    return text;
}

static const char *describe_access(p2p_document *doc, const pair_states *pairs)
{
    pair_list offered = list_pairs(pairs, OFFERED), refused = list_pairs(pairs, REFUSED),
              broken = list_pairs(pairs, BROKEN);
    size_t all = (size_t)pairs->count * (size_t)(pairs->count - 1) / 2;
    const char *gpus =
        pairs->count == 2
            ? "the two GPUs"
            : p2p_document_text(doc, "%s %d GPUs", refused.count == all ? "any of the" : "all",
                                pairs->count);
    const char *reason = refused.link && refused.link->reason[0]
                             ? p2p_document_text(doc, " (%s)", refused.link->reason)
                             : "";
    if (refused.count == all)
        return p2p_document_text(
            doc, "is not available between %s%s; copies go through host memory", gpus, reason);
    if (broken.count > 0)
        return p2p_document_text(
            doc, "is BROKEN between %s: transfers failed, hung or delivered wrong data",
            broken.names.text);
    if (offered.count + refused.count == 0)
        return "is not known for these GPUs";
    if (offered.count == 0)
        return p2p_document_text(doc,
                                 "is not available between %s%s; of the others it is not known",
                                 refused.names.text, reason);
    const char *verb =
        list_pairs(pairs, MEASURED).count > 0 ? "works" : "is offered, but was not measured,";
    p2p_label direct = p2p_machine_paths(pairs->machine), paths = {""};
    if (direct.text[0])
        P2P_TEXT(paths.text, ", over %.60s", direct.text);
    p2p_phrase groups = describe_groups(pairs);
    if (offered.count == all)
        return p2p_document_text(doc, "%s between %s%s", verb, gpus, paths.text);
    if (refused.count > 0 && groups.text[0])
        return p2p_document_text(doc, "%s %s%s; between other GPUs it is not available%s", verb,
                                 groups.text, paths.text, reason);
    if (refused.count > 0)
        return p2p_document_text(doc, "%s between %s%s; it is not available between %s%s", verb,
                                 offered.names.text, paths.text, refused.names.text, reason);
    return p2p_document_text(doc, "%s between %s%s; of the others it is not known", verb,
                             offered.names.text, paths.text);
}

static const char *describe(p2p_document *doc, const p2p_run *run)
{
    const p2p_machine *machine = &run->machine;
    pair_states pairs = {machine, .states = calloc(machine->gpu_count * machine->gpu_count + 1, 1)};
    doc->failed |= !pairs.states;
    for (int slot = 0; slot < (int)machine->gpu_count; slot++)
        if (machine->gpus[slot].state == P2P_GPU_USED)
            pairs.slots[pairs.count++] = slot;
    const char *text = run->source == P2P_SOURCE_IMPORTED
                           ? "is not known from this text"
                           : "was not tested, because only one GPU was used";
    if (pairs.count == 0 && run->source != P2P_SOURCE_IMPORTED) {
        text = "was not tested, because CUDA did not start or no GPU could be used";
    } else if (run->source == P2P_SOURCE_SPLIT) {
        text = "was not tested, because these are parts of one GPU";
    } else if (pairs.count > 1 && pairs.states) {
        read_states(&pairs, run);
        text = describe_access(doc, &pairs);
    }
    free(pairs.states);
    return p2p_document_text(doc, "Peer access (P2P) %s.", text);
}

void p2p_add_peer_access(p2p_document *doc, const p2p_run *run, unsigned formats)
{
    if (formats & P2P_FOR_PEOPLE) {
        doc->subtitle = describe(doc, run);
        return;
    }
    static const p2p_heading headings[] = {{.name = "key"}, {.name = "value"}};
    p2p_table *table = p2p_document_add(doc, "peer_access", NULL, headings, 2, formats);
    if (table)
        table->pairs = true;
    p2p_put(table, p2p_text_cell("summary"));
    p2p_put(table, p2p_text_cell(describe(doc, run)));
}
