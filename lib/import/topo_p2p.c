/* The matrix of `nvidia-smi topo -p2p`. Only a pasted command line tells which capability it shows:
 * reads (r), writes (w), NVLink (n), atomics (a) or PCIe (p). */
#include "import/listing.h"

#include <ctype.h>
#include <string.h>

static const struct {
    const char *word, *reason;
} statuses[] = {
    {"X", NULL},
    {"U", NULL},
    {"OK", NULL},
    {"NS", "nvidia-smi says that P2P is not supported"},
    {"CNS", "nvidia-smi says that the chipset does not support P2P"},
    {"GNS", "nvidia-smi says that the GPU does not support P2P"},
    {"TNS", "nvidia-smi says that the topology does not support P2P"},
    {"DR", "nvidia-smi says that a registry key disables P2P"},
};

/* What the matrices say of one ordered pair. */
typedef struct pair_status {
    const char *denied;  /* the reason, from a matrix of reads or writes */
    const char *doubted; /* the same, from a matrix that does not say what it shows */
    bool works;          /* some capability is OK */
    bool atomics, no_atomics;
} pair_status;

typedef struct listing {
    int size, header_size;
    int rows;         /* of the latest matrix */
    int asked, shown; /* the capability's letter: in the last command, and of this matrix; or 0 */
    pair_status pairs[P2P_IMPORT_MAX_GPUS][P2P_IMPORT_MAX_GPUS];
} listing;

static int take_status(const char **text)
{
    size_t length = strspn(*text, "ABCDEFGHIJKLMNOPQRSTUVWXYZ");
    for (size_t i = 0; i < P2P_COUNT(statuses); i++)
        if (strlen(statuses[i].word) == length && p2p_take_phrase(text, statuses[i].word))
            return (int)i;
    return P2P_UNKNOWN;
}

/* GPU1 OK X CNS */
static bool parse_row(const char *at, int size, int64_t *number, int *cells)
{
    if (size < 2 || !p2p_take_phrase(&at, "GPU") || !p2p_take_integer(&at, 10, number) ||
        *number >= size)
        return false;
    for (int peer = 0; peer < size; peer++)
        if ((cells[peer] = take_status(&at)) == P2P_UNKNOWN)
            return false;
    return true;
}

static void keep_cell(pair_status *pair, int capability, int status)
{
    const char *reason = statuses[status].reason;
    bool ok = strcmp(statuses[status].word, "OK") == 0;
    pair->works |= ok;
    if (capability == 'a') {
        pair->atomics = ok;
        pair->no_atomics = reason != NULL;
    } else if (reason && (capability == 'r' || capability == 'w')) {
        pair->denied = reason;
    } else if (reason && capability == 0) {
        pair->doubted = reason;
    }
}

static p2p_status keep_row(p2p_reader *reader, int64_t number, const int *cells)
{
    listing *state = reader->state;
    if (state->size > 0 && state->size != state->header_size)
        return p2p_fail(P2P_ERR_INPUT,
                        "a second P2P matrix, of other GPUs; import one node at a time");
    state->size = state->header_size;
    state->rows++;
    reader->seen = true;
    p2p_parsed_list_gpus(reader->parsed, state->size);
    for (int peer = 0; peer < state->size; peer++)
        keep_cell(&state->pairs[number][peer], state->shown, cells[peer]);
    return P2P_OK;
}

static p2p_status finish(p2p_reader *reader)
{
    const listing *state = reader->state;
    if (state->rows == 0 || state->rows >= state->size)
        return P2P_OK;
    return p2p_parsed_gap(reader->parsed, "the P2P matrix has %d of its %d rows", state->rows,
                          state->size);
}

static p2p_status read_line(p2p_reader *reader, p2p_lines *lines, bool *taken)
{
    listing *state = reader->state;
    const char *line = lines->line, *at = p2p_text_after(line, "topo -p2p ");
    if (at)
        state->asked = isalpha((unsigned char)at[0]) && !isalpha((unsigned char)at[1]) ? at[0] : 0;
    for (at = p2p_listing_next_start(line, line); at; at = p2p_listing_next_start(line, at + 1)) {
        int cells[P2P_IMPORT_MAX_GPUS];
        int64_t number, size = p2p_listing_header_size(at);
        *taken = parse_row(at, state->header_size, &number, cells);
        if (*taken)
            return keep_row(reader, number, cells);
        if (size > 0) { /* the header is left for `topo -m` too, since it starts alike */
            P2P_TRY(p2p_parsed_check_gpu_count(size));
            P2P_TRY(finish(reader));
            state->header_size = (int)size;
            state->rows = 0;
            state->shown = state->asked;
            state->asked = 0;
            return P2P_OK;
        }
    }
    return P2P_OK;
}

/* What a tool found by asking CUDA counts for more than the listing. */
static void apply(const pair_status *pair, p2p_link *link)
{
    const char *reason = pair->denied ? pair->denied : pair->works ? NULL : pair->doubted;
    if (pair->atomics || pair->no_atomics)
        link->atomics = pair->atomics;
    if (reason && link->access != 1) {
        p2p_link_set_no_access(link);
        P2P_TEXT(link->reason, "%s", reason);
    } else if (pair->works && link->access == P2P_UNKNOWN) {
        link->access = 1;
    }
}

static p2p_status describe(p2p_reader *reader, p2p_machine *machine)
{
    const listing *state = reader->state;
    int numbers[P2P_IMPORT_MAX_GPUS];
    if (!p2p_listing_match(machine, state->size, numbers))
        return p2p_listing_note_mismatch(reader, state->size);
    for (int slot = 0; slot < state->size; slot++)
        for (int peer = 0; peer < state->size; peer++)
            if (peer != slot)
                apply(&state->pairs[numbers[slot]][numbers[peer]],
                      p2p_machine_link(machine, slot, peer));
    return P2P_OK;
}

const p2p_tool p2p_tool_topo_p2p = {.name = "nvidia-smi topo -p2p",
                                    .state_size = sizeof(listing),
                                    .read_line = read_line,
                                    .finish = finish,
                                    .describe = describe};
