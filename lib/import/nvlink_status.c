/* The listing of `nvidia-smi nvlink -s`. `nvidia-smi -L` prints the same lines for the GPUs. */
#include "import/listing.h"

#include <math.h>
#include <string.h>

typedef struct listed_links {
    char name[96], uuid[48];
    int lines, active;
    bool all_inactive;          /* NVML said so, in place of the lines */
    float gbs[P2P_MAX_NVLINKS]; /* by link number; 0 if it has no line, NAN if it is inactive */
} listed_links;

typedef struct listing {
    listed_links gpus[P2P_IMPORT_MAX_GPUS];
    int size;
    listed_links *current;
    int last_line;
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
    state->current = &state->gpus[number];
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

static p2p_status read_line(p2p_reader *reader, p2p_lines *lines, bool *taken)
{
    listing *state = reader->state;
    listed_links *gpu = state->current;
    int64_t number;
    double gbs;
    *taken = true;
    if (gpu && strcasestr(lines->line, "all links are inactive")) {
        gpu->all_inactive = true;
    } else if (gpu && parse_link(lines->line, &number, &gbs)) {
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

/* How many lines the largest GPU of a generation has; a link's rate tells the generation. */
static int most_lines(double gbs)
{
    const double ampere = 25, volta = 25.781, hopper = 26.5;
    return gbs >= hopper || gbs == 0 ? 18 : gbs > (ampere + volta) / 2 ? 6 : gbs >= ampere ? 12 : 4;
}

/* A text that stops among a GPU's lines must not read as a GPU that lacks links. */
static p2p_status finish(p2p_reader *reader)
{
    listing *state = reader->state;
    listed_links *last = state->current;
    if (!last || state->last_line < reader->parsed->last_line || last->all_inactive)
        return P2P_OK;
    int usual = last > state->gpus ? last[-1].lines
                : last->lines      ? most_lines(fastest_link(last))
                                   : 0;
    if (last->lines >= usual)
        return P2P_OK;
    int lines = last->lines;
    last->lines = 0;
    return p2p_parsed_gap(reader->parsed, "the text ends after %d links of GPU %d", lines,
                          (int)(last - state->gpus));
}

static void apply(const listed_links *listed, p2p_gpu *gpu)
{
    if (gpu->info.name[0] == '\0')
        P2P_TEXT(gpu->info.name, "%s", listed->name);
    P2P_TEXT(gpu->info.uuid, "%s", listed->uuid);
    if (listed->all_inactive)
        gpu->nvlinks_active = 0;
    if (listed->lines == 0)
        return;
    gpu->nvlinks_active = listed->active;
    gpu->nvlinks_total = listed->lines;
    if (gpu->nvlinks_to_switch > 0)
        gpu->nvlinks_to_switch = listed->active;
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
        if (state->gpus[i].active != state->gpus[0].active)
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
