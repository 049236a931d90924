/* The listing of `nvidia-smi topo -m`. */
#include "import/listing.h"
#include "import/matrix.h"

#include <ctype.h>
#include <string.h>

enum {
    MAX_NVLINKS = 18 /* on any GPU so far */
};

typedef struct listed_row {
    bool read;
    char cpus[96];
    int numa_node;
    unsigned char nvlinks[P2P_IMPORT_MAX_GPUS], distance[P2P_IMPORT_MAX_GPUS]; /* to each peer */
} listed_row;

/* A listing of `nvidia-smi topo -m`, by its own GPU numbers. */
typedef struct listing {
    int size;        /* 0 until a row has been read */
    int header_size; /* of the latest header */
    listed_row gpus[P2P_IMPORT_MAX_GPUS];
} listing;

static bool at_word_start(const char *text)
{
    return *text == '\0' || text[-1] == ' ';
}

/* Takes X, NV12, PIX and the like. */
static bool take_link(const char **text, unsigned char *nvlinks, unsigned char *distance)
{
    const char *at = *text;
    int64_t count = 0;
    int found = P2P_DISTANCE_UNKNOWN;
    for (int i = P2P_DISTANCE_PIX; p2p_distance_names[i] && !found; i++)
        if (p2p_take_phrase(&at, p2p_distance_names[i]))
            found = i;
    if (!found && p2p_take_phrase(&at, "SOC")) /* older drivers' name for SYS */
        found = P2P_DISTANCE_SYS;
    if (!found && !p2p_take_phrase(&at, "X") &&
        !(p2p_take_phrase(&at, "NV") && p2p_take_integer(&at, 10, &count) && count < UINT8_MAX))
        return false;
    if (!at_word_start(at))
        return false;
    *nvlinks = (unsigned char)count;
    *distance = (unsigned char)found;
    *text = at;
    return true;
}

/* After the links to network cards come the CPUs, as 0-15,32-47, and the NUMA node. */
static void read_affinity(const char *at, listed_row *gpu)
{
    unsigned char nvlinks, distance;
    while (take_link(&at, &nvlinks, &distance))
        continue;
    if (isdigit((unsigned char)*at))
        P2P_TEXT(gpu->cpus, "%.*s", (int)strspn(at, "0123456789,-"), at);
    at = p2p_skip_words(at, 1);
    int64_t node;
    if (p2p_take_integer(&at, 10, &node) && at_word_start(at) && node < 1024)
        gpu->numa_node = (int)node;
}

/* GPU1 NV18 X SYS 0-47 0 N/A. The matrices of `topo -p2p` look alike but hold other words. */
static bool parse_row(const char *at, int size, int64_t *number, listed_row *gpu)
{
    *gpu = (listed_row){.read = true, .numa_node = P2P_UNKNOWN};
    if (!p2p_take_phrase(&at, "GPU") || !p2p_take_integer(&at, 10, number) || *number >= size)
        return false;
    for (int peer = 0; peer < size; peer++)
        if (!take_link(&at, &gpu->nvlinks[peer], &gpu->distance[peer]) ||
            (peer == *number) != (gpu->nvlinks[peer] == 0 && gpu->distance[peer] == 0))
            return false;
    read_affinity(at, gpu);
    return true;
}

static p2p_status keep_row(listing *topo, int64_t number, const listed_row *gpu)
{
    listed_row *kept = &topo->gpus[number];
    if ((topo->size > 0 && topo->size != topo->header_size) ||
        (kept->read && memcmp(kept->nvlinks, gpu->nvlinks, sizeof gpu->nvlinks) != 0))
        return p2p_fail(P2P_ERR_INPUT, "a second, different topology listing; give just one");
    topo->size = topo->header_size;
    *kept = *gpu;
    return P2P_OK;
}

static p2p_status read_line(p2p_reader *reader, p2p_lines *lines, bool *taken)
{
    listing *topo = reader->state;
    const char *line = lines->line;
    *taken = true;
    for (const char *at = p2p_listing_next_start(line, line); at;
         at = p2p_listing_next_start(line, at + 1)) {
        listed_row gpu;
        int64_t number, size = p2p_listing_header_size(at);
        if (parse_row(at, topo->header_size, &number, &gpu)) {
            reader->seen = true;
            p2p_parsed_list_gpus(reader->parsed, topo->header_size);
            return keep_row(topo, number, &gpu);
        }
        if (size > 0) {
            P2P_TRY(p2p_parsed_check_gpu_count(size));
            topo->header_size = (int)size;
            return p2p_matrix_close(reader->parsed);
        }
    }
    *taken = false;
    return P2P_OK;
}

/* Through a switch every peer is shown with all of a GPU's links, which adds up to too many. */
static bool is_switched(const listing *topo)
{
    for (int gpu = 0; gpu < topo->size; gpu++) {
        int sum = 0;
        for (int peer = 0; peer < topo->size; peer++)
            sum += topo->gpus[gpu].nvlinks[peer];
        if (sum > MAX_NVLINKS)
            return true;
    }
    return false;
}

static void apply_row(p2p_machine *machine, int slot, const listed_row *listed, const int *numbers,
                      bool switched)
{
    p2p_gpu *gpu = &machine->gpus[slot];
    P2P_TEXT(gpu->cpus, "%s", listed->cpus);
    gpu->numa_node = listed->numa_node;
    int most = 0;
    for (int peer = 0; peer < (int)machine->gpu_count; peer++) {
        if (peer == slot)
            continue;
        p2p_link *link = p2p_machine_link(machine, slot, peer);
        link->nvlinks = listed->nvlinks[numbers[peer]];
        link->distance = (p2p_distance)listed->distance[numbers[peer]];
        if (link->access != 0)
            link->path = link->nvlinks == 0 ? P2P_PATH_PCIE
                         : switched         ? P2P_PATH_NVSWITCH
                                            : P2P_PATH_NVLINK;
        most = P2P_MAX(most, link->nvlinks);
    }
    /* Direct links may also lead to GPUs that are not listed, so only these give a count. */
    if (switched && gpu->nvlinks_active < 0)
        gpu->nvlinks_active = most;
    if (switched)
        gpu->nvlinks_to_switch = gpu->nvlinks_active;
}

/* A tool that measured some GPUs names only those. NVLink joins GPUs of one model, and a board with
 * a switch holds no other. */
static void name_the_rest(p2p_machine *machine, bool switched)
{
    for (int slot = 0; slot < (int)machine->gpu_count; slot++) {
        p2p_device_info *info = &machine->gpus[slot].info;
        for (int peer = 0; peer < (int)machine->gpu_count && info->name[0] == '\0'; peer++)
            if (peer != slot && (switched || p2p_machine_link(machine, slot, peer)->nvlinks > 0))
                P2P_TEXT(info->name, "%s", machine->gpus[peer].info.name);
    }
}

static p2p_status describe(p2p_reader *reader, p2p_machine *machine)
{
    const listing *topo = reader->state;
    int numbers[P2P_IMPORT_MAX_GPUS];
    if (!p2p_listing_match(machine, topo->size, numbers))
        return p2p_listing_note_mismatch(reader, topo->size);
    bool switched = is_switched(topo);
    for (int slot = 0; slot < topo->size; slot++) {
        const listed_row *listed = &topo->gpus[numbers[slot]];
        if (listed->read)
            apply_row(machine, slot, listed, numbers, switched);
        else
            P2P_TRY(p2p_parsed_gap(
                reader->parsed, "the topology listing has no whole row for GPU%d", numbers[slot]));
    }
    name_the_rest(machine, switched);
    return P2P_OK;
}

const p2p_tool p2p_tool_topo = {.name = "nvidia-smi topo -m",
                                .state_size = sizeof(listing),
                                .read_line = read_line,
                                .describe = describe};
