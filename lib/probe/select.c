#include "probe/select.h"

#include "probe/pci.h"

#include <stdlib.h>
#include <string.h>
#include <strings.h>

#define SEPARATORS ",; \t\r\n"

/* "3" or "gpu3". Returns what follows it, or NULL. */
static const char *parse_index(const char *text, long *index)
{
    if (strncasecmp(text, "gpu", strlen("gpu")) == 0)
        text += strlen("gpu");
    char *end = NULL;
    if (*text >= '0' && *text <= '9')
        *index = strtol(text, &end, 10);
    return end;
}

static bool parse_range(const char *text, long *first, long *last)
{
    text = parse_index(text, first);
    if (!text)
        return false;
    *last = *first;
    if (*text == '-')
        text = parse_index(text + 1, last);
    return text && !*text && *first <= *last;
}

static p2p_status mark_range(const p2p_machine *machine, long first, long last, bool *named)
{
    int highest = P2P_UNKNOWN;
    for (size_t slot = 0; slot < machine->gpu_count; slot++) {
        int ordinal = machine->gpus[slot].ordinal;
        highest = P2P_MAX(highest, ordinal);
        named[slot] |= ordinal >= first && ordinal <= last;
    }
    if (last > highest)
        return p2p_fail(P2P_ERR_USAGE, "there is no gpu%ld: the last is gpu%d", last, highest);
    return P2P_OK;
}

/* A PCI address, or a UUID or as much of its beginning as tells it from the others. */
static p2p_status mark_identity(const p2p_machine *machine, const char *item, bool *named)
{
    p2p_pci pci;
    char address[P2P_PCI_TEXT] = "";
    if (p2p_pci_parse(item, &pci))
        p2p_pci_format(pci, address);
    else if (strncasecmp(item, "GPU-", 4) != 0 && strncasecmp(item, "MIG-", 4) != 0)
        return p2p_fail(P2P_ERR_USAGE, "'%s' is not a GPU's index, UUID or PCI address", item);

    int matches = 0;
    for (size_t slot = 0; slot < machine->gpu_count; slot++) {
        const p2p_device_info *info = &machine->gpus[slot].info;
        bool match = address[0] ? strcmp(info->pci, address) == 0
                                : strncasecmp(info->uuid, item, strlen(item)) == 0;
        named[slot] |= match;
        matches += match;
    }
    if (matches == 0)
        return p2p_fail(P2P_ERR_USAGE, "there is no GPU '%s'", item);
    if (matches > 1 && !address[0])
        return p2p_fail(P2P_ERR_USAGE, "'%s' begins the UUIDs of %d GPUs", item, matches);
    return P2P_OK;
}

static p2p_status mark_list(const p2p_machine *machine, const char *list, bool *named)
{
    for (list += strspn(list, SEPARATORS); *list; list += strspn(list, SEPARATORS)) {
        char item[64];
        size_t length = strcspn(list, SEPARATORS);
        P2P_TEXT(item, "%.*s", (int)P2P_MIN(length, sizeof item), list);
        list += length;
        long first, last;
        P2P_TRY(parse_range(item, &first, &last) ? mark_range(machine, first, last, named)
                                                 : mark_identity(machine, item, named));
    }
    return P2P_OK;
}

/* An unavailable GPU that the user left out counts as excluded, so that no finding reports it. */
static void exclude(p2p_gpu *gpu, const char *reason)
{
    if (gpu->state != P2P_GPU_USED && gpu->state != P2P_GPU_UNAVAILABLE)
        return;
    gpu->state = P2P_GPU_EXCLUDED;
    P2P_TEXT(gpu->reason, "%s", reason);
}

static p2p_status apply_lists(p2p_machine *machine, const p2p_selection *selection)
{
    bool included[P2P_MAX_GPUS] = {0}, excluded[P2P_MAX_GPUS] = {0};
    const char *include = selection->include;
    if (include && !include[strspn(include, SEPARATORS)])
        return p2p_fail(P2P_ERR_USAGE, "the list of devices is empty");
    P2P_TRY(mark_list(machine, include ? include : "", included));
    P2P_TRY(mark_list(machine, selection->exclude ? selection->exclude : "", excluded));
    for (size_t slot = 0; slot < machine->gpu_count; slot++) {
        p2p_gpu *gpu = &machine->gpus[slot];
        if (excluded[slot])
            exclude(gpu, "in the list of excluded devices");
        else if (include && !included[slot])
            exclude(gpu, "not in the list of devices");
        else if (included[slot] && gpu->state == P2P_GPU_HIDDEN)
            return p2p_fail(P2P_ERR_USAGE, "the GPU at %s was not given to this job",
                            gpu->info.pci);
    }
    return P2P_OK;
}

static void filter_out(p2p_gpu *gpu, const char *reason)
{
    exclude(gpu, reason);
    gpu->filtered = true;
}

static void keep_unified(p2p_machine *machine)
{
    for (size_t slot = 0; slot < machine->gpu_count; slot++) {
        p2p_gpu *gpu = &machine->gpus[slot];
        if (gpu->state == P2P_GPU_USED && gpu->unified_addressing != 1)
            filter_out(gpu, "it has no unified addressing");
        if (gpu->state == P2P_GPU_USED && gpu->concurrent_managed != 1)
            filter_out(gpu, "it has no concurrent managed access");
    }
}

static bool reach_each_other(const p2p_machine *machine, int a, int b)
{
    return p2p_machine_link(machine, a, b)->access == 1 &&
           p2p_machine_link(machine, b, a)->access == 1;
}

/* Names a member that the GPU cannot reach: there is one, or the clique would be larger. */
static void exclude_unreachable(p2p_machine *machine, int slot, const bool *chosen)
{
    int member = 0;
    while (!chosen[member] || reach_each_other(machine, slot, member))
        member++;
    p2p_label reason;
    P2P_TEXT(reason.text, "it has no two-way peer access with gpu%d", machine->gpus[member].index);
    filter_out(&machine->gpus[slot], reason.text);
}

static p2p_status keep_peers(p2p_machine *machine)
{
    int count = (int)machine->gpu_count;
    bool chosen[P2P_MAX_GPUS] = {0};
    bool *joined = calloc(machine->gpu_count * machine->gpu_count + 1, sizeof *joined);
    if (!joined)
        return p2p_out_of_memory();
    for (int a = 0; a < count; a++) {
        chosen[a] = machine->gpus[a].state == P2P_GPU_USED;
        for (int b = 0; b < count; b++)
            joined[a * count + b] = a != b && reach_each_other(machine, a, b);
    }
    p2p_status status = p2p_largest_clique(count, joined, chosen);
    free(joined);
    for (int slot = 0; slot < count && status == P2P_OK; slot++)
        if (machine->gpus[slot].state == P2P_GPU_USED && !chosen[slot])
            exclude_unreachable(machine, slot, chosen);
    return status;
}

p2p_status p2p_select(p2p_machine *machine, const p2p_selection *selection)
{
    if ((unsigned)selection->filter > P2P_FILTER_UNIFIED)
        return p2p_fail(P2P_ERR_USAGE, "there is no device filter %d", (int)selection->filter);
    P2P_TRY(apply_lists(machine, selection));
    if (selection->filter == P2P_FILTER_UNIFIED)
        keep_unified(machine);
    return selection->filter == P2P_FILTER_ANY ? P2P_OK : keep_peers(machine);
}
