/* The listing of `nvidia-smi nvlink -s`. `nvidia-smi -L` prints the same lines for the GPUs. */
#include "import/listing.h"

#include <math.h>
#include <string.h>

typedef struct listed_links {
    char name[96], uuid[48];
    int lines, active;
    int block;      /* the latest run of rising GPU numbers that listed it */
    bool has_links; /* that block lists links, so it is not the output of -L */
    int total;      /* its links, listed or not; 0 if the lines do not tell how many are active */
    bool all_inactive;          /* NVML said so, in place of the lines */
    float gbs[P2P_MAX_NVLINKS]; /* by link number; 0 if it has no line, NAN if it is inactive */
} listed_links;

typedef struct listing {
    listed_links gpus[P2P_IMPORT_MAX_GPUS];
    int size;
    listed_links *current;
    int last_line;
    int block;
    bool block_has_links;
} listing;

/* GPU 0: NVIDIA H100 PCIe (UUID: GPU-6968dfc2-d444-d92c-c36b-6abe53445cb9) */
static p2p_status read_gpu(p2p_reader *reader, const char *line, bool *taken)
{
    listing *state = reader->state;
    const char *end = strcasestr(line, " (UUID:"), *name = p2p_text_after(line, "GPU ");
    int64_t number;
    *taken = end && name && p2p_take_integer(&name, 10, &number) && p2p_take_phrase(&name, ":") &&
             name <= end;
    if (!*taken)
        return P2P_OK;
    P2P_TRY(p2p_parsed_check_gpu_count(number + 1));
    const char *uuid = p2p_text_after(end, "UUID:");
    char said[sizeof state->current->uuid];
    P2P_TEXT(said, "%.*s", (int)strcspn(uuid, ")"), uuid);
    if (!state->current || &state->gpus[number] <= state->current) {
        state->block++;
        state->block_has_links = false;
    }
    state->current = &state->gpus[number];
    state->current->block = state->block;
    state->current->has_links |= state->block_has_links;
    if (state->current->uuid[0] && strcmp(state->current->uuid, said) != 0)
        return p2p_fail(P2P_ERR_INPUT,
                        "GPU %d is listed again as another GPU; import one node at a time",
                        (int)number);
    P2P_TEXT(state->current->uuid, "%s", said);
    P2P_TEXT(state->current->name, "%.*s", (int)(end - name), name);
    state->size = P2P_MAX(state->size, (int)number + 1);
    p2p_parsed_list_gpus(reader->parsed, state->size);
    return P2P_OK;
}

/* Link 2: 25.781 GB/s, or Link 2: <inactive>. Other options of nvidia-smi print other things. */
static bool parse_link(const char *line, int64_t *number, double *gbs)
{
    const char *at = p2p_text_after(line, "Link ");
    if (!at || !p2p_take_integer(&at, 10, number) || *number >= P2P_MAX_NVLINKS ||
        !p2p_take_phrase(&at, ":"))
        return false;
    int decimals;
    *gbs = NAN;
    return strcasestr(at, "inactive") ||
           (strcasestr(at, "GB/s") && p2p_read_number(at, strcspn(at, " "), gbs, &decimals) &&
            *gbs > 0 && *gbs < 1e4);
}

static void note_block_has_links(listing *state)
{
    for (int i = 0; i < state->size && !state->block_has_links; i++)
        state->gpus[i].has_links |= state->gpus[i].block == state->block;
    state->block_has_links = true;
}

static p2p_status read_line(p2p_reader *reader, p2p_lines *lines, bool *taken)
{
    listing *state = reader->state;
    listed_links *gpu = state->current;
    int64_t number;
    double gbs;
    *taken = true;
    if (gpu && strcasestr(lines->line, "all links are inactive")) {
        gpu->all_inactive = true;
        note_block_has_links(state);
    } else if (gpu && parse_link(lines->line, &number, &gbs)) {
        note_block_has_links(state);
        /* Of a link that is listed twice, "inactive" is kept. */
        gpu->lines += gpu->gbs[number] == 0;
        gpu->active += (gpu->gbs[number] == 0 && gbs > 0) - (gpu->gbs[number] > 0 && isnan(gbs));
        gpu->gbs[number] = isnan(gpu->gbs[number]) ? NAN : (float)gbs;
    } else {
        P2P_TRY(read_gpu(reader, lines->line, taken));
    }
    reader->seen |= *taken;
    state->last_line = *taken ? lines->number : state->last_line;
    return P2P_OK;
}

static double fastest_link(const listed_links *gpu)
{
    double gbs = 0;
    for (int link = 0; link < P2P_MAX_NVLINKS; link++)
        gbs = fmax(gbs, gpu->gbs[link]);
    return gbs;
}

/* How many lines the GPU has when none is left out. A link's rate tells the generation. */
static int full_lines(const listed_links *gpu)
{
    const double ampere = 25, volta = 25.5, hopper = 26.5, gbs = fastest_link(gpu);
    if (gbs >= hopper)
        return 18;
    if (gbs >= volta)
        return strstr(gpu->name, "GV100") ? 4 : strstr(gpu->name, "V100") ? 6 : 2;
    return gbs >= ampere && !strstr(gpu->name, "A30") ? 12 : 4;
}

/* People shorten these listings, so only a line that says "inactive" shows a lost link. A GPU with
 * fewer lines than its siblings may have lost some too, so that does not pass. */
static p2p_status settle_count(p2p_reader *reader, listed_links *gpu)
{
    const listing *state = reader->state;
    int number = (int)(gpu - state->gpus), of_siblings = 0;
    for (const listed_links *other = state->gpus; other < state->gpus + state->size; other++)
        if (strcmp(other->name, gpu->name) == 0)
            of_siblings = P2P_MAX(of_siblings, other->lines);
    int full = P2P_MAX(of_siblings, full_lines(gpu));
    if (gpu->lines >= full || (gpu->active > 0 && gpu->active < gpu->lines))
        gpu->total = full;
    if (gpu->lines >= full)
        return P2P_OK;
    bool at_end = gpu == state->current && state->last_line == reader->parsed->last_line;
    bool cut = at_end || gpu->lines < of_siblings || gpu->active < gpu->lines;
    return (cut ? p2p_parsed_gap : p2p_parsed_note)(
        reader->parsed, "the listing has only %d of the %d links of GPU %d", gpu->lines, full,
        number);
}

static p2p_status finish(p2p_reader *reader)
{
    listing *state = reader->state;
    for (listed_links *gpu = state->gpus; gpu < state->gpus + state->size; gpu++)
        if (gpu->has_links && !gpu->all_inactive)
            P2P_TRY(settle_count(reader, gpu));
    return P2P_OK;
}

static void apply(const listed_links *listed, p2p_gpu *gpu)
{
    if (gpu->info.name[0] == '\0')
        P2P_TEXT(gpu->info.name, "%s", listed->name);
    P2P_TEXT(gpu->info.uuid, "%s", listed->uuid);
    if (listed->all_inactive)
        gpu->nvlinks_active = 0;
    if (listed->total > 0) { /* a link without a line is taken to be active */
        gpu->nvlinks_total = listed->total;
        gpu->nvlinks_active = listed->total - (listed->lines - listed->active);
    }
    if (listed->active > 0)
        gpu->nvlink_gbs = fastest_link(listed);
    for (int number = 0; number < P2P_MAX_NVLINKS; number++) {
        if (listed->gbs[number] == 0)
            continue;
        p2p_nvlink *link = &gpu->nvlinks[gpu->nvlink_count++];
        *link = p2p_nvlink_unknown(number);
        link->gbs = listed->gbs[number];
        link->before.state = link->gbs > 0 ? P2P_NVLINK_UP : P2P_NVLINK_DOWN;
    }
}

static p2p_status describe(p2p_reader *reader, p2p_machine *machine)
{
    const listing *state = reader->state;
    int numbers[P2P_IMPORT_MAX_GPUS];
    /* With -i it lists one GPU, so it may be shorter than the machine. */
    if (p2p_listing_match(machine, P2P_MAX(state->size, (int)machine->gpu_count), numbers)) {
        for (size_t slot = 0; slot < machine->gpu_count; slot++)
            apply(&state->gpus[numbers[slot]], &machine->gpus[slot]);
        return P2P_OK;
    }
    P2P_TRY(p2p_listing_note_mismatch(reader, state->size));
    for (int i = 0; i < state->size; i++)
        if (state->gpus[i].lines - state->gpus[i].active !=
                state->gpus[0].lines - state->gpus[0].active ||
            state->gpus[i].all_inactive != state->gpus[0].all_inactive)
            return p2p_parsed_gap(
                reader->parsed,
                "GPUs 0 and %d differ in their active NVLinks; import the listing by itself", i);
    return P2P_OK;
}

const p2p_tool p2p_tool_nvlink_status = {.name = "nvidia-smi nvlink -s",
                                         .state_size = sizeof(listing),
                                         .read_line = read_line,
                                         .finish = finish,
                                         .describe = describe};
