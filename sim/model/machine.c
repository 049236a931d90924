#include "sim/model/machine.h"

#include "sim/rules/settings.h"
#include "store/file.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#define BLANKS " \t\r"
#define LIST_SEPARATORS BLANKS ",;"

typedef enum value_type {
    TEXT,
    INTEGER,
    NUMBER,
    FLAG,
    PAIRS,
    GROUPS,
    RATES
} value_type;

typedef struct key {
    const char *name;
    value_type type;
    size_t offset;
    double low, high;
    bool required;
} key;

#define KEY(field, ...)                                                     \
    {                                                                       \
#field, .offset = offsetof(sim_machine, field), .type = __VA_ARGS__ \
    }
#define TIER(name, tier, ...)                                                               \
    {                                                                                       \
        name, RATES, offsetof(sim_machine, rates[SIM_TIER_##tier]), .required = __VA_ARGS__ \
    }

static const key keys[] = {
    KEY(gpu, TEXT, .required = true),
    KEY(cpu, TEXT),
    KEY(gpus, INTEGER, .low = 1, .high = SIM_MAX_DEVICES, .required = true),
    KEY(nodes, INTEGER, .low = 1, .high = SIM_MAX_GPUS),
    KEY(clique, FLAG),
    KEY(compute_capability, INTEGER, .low = 50, .high = 200),
    KEY(sms, INTEGER, .low = 1, .high = 1024),
    KEY(memory_mib, INTEGER, .low = 1024, .high = 512 * 1024),
    KEY(l2_mib, INTEGER, .low = 1, .high = 1024),
    KEY(memory_gbs, NUMBER, .low = 1, .high = 1e5),
    KEY(sockets, INTEGER, .low = 1, .high = SIM_MAX_SOCKETS),
    KEY(cores, INTEGER, .low = 1, .high = 128),
    KEY(gpus_per_switch, INTEGER, .low = 1, .high = 16),
    KEY(pcie_gen, INTEGER, .low = 1, .high = 6),
    KEY(nvlink_version, INTEGER, .low = 1, .high = 5),
    KEY(nvlinks, INTEGER, .low = 0, .high = SIM_MAX_NVLINKS),
    KEY(nvswitch, FLAG),
    KEY(c2c, FLAG),
    KEY(virtualized, FLAG),
    KEY(shows_topology, FLAG),
    KEY(ecc, FLAG),
    KEY(nic_gbs, NUMBER, .low = 0.1, .high = 1e3),
    KEY(nodes_per_leaf, INTEGER, .low = 1, .high = SIM_MAX_GPUS),
    KEY(leaf_uplink_gbs, NUMBER, .low = 0.1, .high = 1e6),
    KEY(bar1_mib, INTEGER, .low = 1, .high = 1024 * 1024),
    KEY(root_complex_gbs, NUMBER, .low = 0.1, .high = 1e5),
    KEY(socket_memory_gbs, NUMBER, .low = 1, .high = 1e5),
    KEY(socket_link_gbs, NUMBER, .low = 1, .high = 1e5),
    KEY(jitter, NUMBER, .low = 0, .high = 0.2),
    KEY(swing, NUMBER, .low = 0, .high = 0.9),
    {"nvlink_pairs", .type = PAIRS},
    {"peer_groups", .type = GROUPS},
    TIER("local", LOCAL, true),
    TIER("host", HOST, true),
    TIER("pageable", PAGEABLE, false),
    TIER("staged", STAGED, false),
    TIER("nvlink", NVLINK, false),
    TIER("same_switch", SAME_SWITCH, false),
    TIER("same_socket", SAME_SOCKET, false),
    TIER("cross_socket", CROSS_SOCKET, false),
};

static const sim_machine defaults = {.cpu = "Simulated CPU",
                                     .nodes = 1,
                                     .nodes_per_leaf = 8,
                                     .ecc = true,
                                     .compute_capability = 80,
                                     .sms = 108,
                                     .memory_mib = 16384,
                                     .l2_mib = 40,
                                     .sockets = 1,
                                     .cores = 16,
                                     .gpus_per_switch = 1,
                                     .pcie_gen = 4,
                                     .nvlink_version = 3,
                                     .socket_memory_gbs = 200,
                                     .socket_link_gbs = 100,
                                     .jitter = 0.002,
                                     .swing = 0.04};

static p2p_status parse_flag(const char *text, bool *flag)
{
    static const char *const words[] = {"no", "yes", "false", "true", "0", "1", NULL};
    int index = p2p_name_index(words, text);
    *flag = index % 2 == 1;
    return index != P2P_UNKNOWN ? P2P_OK
                                : p2p_fail(P2P_ERR_INPUT, "'%.40s' is neither yes nor no", text);
}

/* "3" or "3-5". */
static p2p_status parse_two_gpus(char *text, int *first, int *second)
{
    const char *start = strsep(&text, "-");
    P2P_TRY(sim_parse_integer(start, 0, SIM_MAX_DEVICES - 1, first));
    return sim_parse_integer(text ? text : start, 0, SIM_MAX_DEVICES - 1, second);
}

/* "0-1:2 0-2:1" */
static p2p_status parse_pairs(char *text, sim_machine *machine)
{
    char *item, *rest = text;
    while ((item = strtok_r(rest, LIST_SEPARATORS, &rest))) {
        int a, b, links;
        P2P_TRY(parse_two_gpus(strsep(&item, ":"), &a, &b));
        if (a == b || !item)
            return p2p_fail(P2P_ERR_INPUT, "write each pair as A-B:LINKS, such as 0-1:12");
        P2P_TRY(sim_parse_integer(item, 1, SIM_MAX_NVLINKS, &links));
        machine->pair_links[a][b] = machine->pair_links[b][a] = links;
    }
    return P2P_OK;
}

/* "1-2 3-5" */
static p2p_status parse_groups(char *text, sim_machine *machine)
{
    char *item, *rest = text;
    for (int group = 1; (item = strtok_r(rest, LIST_SEPARATORS, &rest)); group++) {
        int first, last;
        P2P_TRY(parse_two_gpus(item, &first, &last));
        if (first > last)
            return p2p_fail(P2P_ERR_INPUT, "the range %d-%d runs backwards", first, last);
        for (int gpu = first; gpu <= last; gpu++) {
            if (machine->group[gpu])
                return p2p_fail(P2P_ERR_INPUT, "GPU %d is in two groups", gpu);
            machine->group[gpu] = group;
        }
    }
    return P2P_OK;
}

/* "push 397, pull 395" */
static p2p_status parse_rates(char *text, sim_rates *rates)
{
    static const char *const names[] = {"push",         "pull",        "write",   "read",
                                        "copy_both",    "kernel_both", "atomics", "latency",
                                        "copy_latency", NULL};
    double *const fields[] = {&rates->push,    &rates->pull,      &rates->write,
                              &rates->read,    &rates->copy_both, &rates->kernel_both,
                              &rates->atomics, &rates->latency,   &rates->copy_latency};
    char *name, *rest = text;
    while ((name = strtok_r(rest, LIST_SEPARATORS "=:", &rest))) {
        const char *value = strtok_r(rest, LIST_SEPARATORS "=:", &rest);
        int index = p2p_name_index(names, name);
        if (index == P2P_UNKNOWN || !value)
            return p2p_fail(P2P_ERR_INPUT,
                            "'%.40s' does not begin a rate such as 'push 25.5' or 'latency 900'",
                            name);
        P2P_TRY(sim_parse_number(value, 0.001, 1e9, fields[index]));
    }
    return rates->push > 0 ? P2P_OK : p2p_fail(P2P_ERR_INPUT, "'push' is missing");
}

static p2p_status parse_value(const key *which, char *text, sim_machine *machine)
{
    void *field = (char *)machine + which->offset;
    switch (which->type) {
    case TEXT:
        p2p_text(field, sizeof machine->gpu, "%s", text);
        return P2P_OK;
    case INTEGER:
        return sim_parse_integer(text, (int)which->low, (int)which->high, field);
    case NUMBER:
        return sim_parse_number(text, which->low, which->high, field);
    case FLAG:
        return parse_flag(text, field);
    case PAIRS:
        return parse_pairs(text, machine);
    case GROUPS:
        return parse_groups(text, machine);
    default:
        return parse_rates(text, field);
    }
}

static char *trim(char *text)
{
    text += strspn(text, BLANKS);
    for (size_t end = strlen(text); end > 0 && strchr(BLANKS, text[end - 1]); end--)
        text[end - 1] = '\0';
    return text;
}

/* "key = value # comment"; a colon or a blank serves as well as the equals sign. */
static p2p_status parse_line(char *line, bool *seen, sim_machine *machine)
{
    char *rest = trim(strsep(&line, "#"));
    if (!*rest)
        return P2P_OK;
    const char *name = strsep(&rest, BLANKS "=:");
    size_t index = 0;
    while (index < P2P_COUNT(keys) && strcasecmp(keys[index].name, name) != 0)
        index++;
    if (index == P2P_COUNT(keys))
        return p2p_fail(P2P_ERR_INPUT, "'%.40s' is no key of a machine file", name);
    if (seen[index] && keys[index].type != PAIRS)
        return p2p_fail(P2P_ERR_INPUT, "'%s' is given twice", name);
    seen[index] = true;
    char *value = rest ? rest + strspn(rest, BLANKS "=:") : NULL;
    if (!value || !*value)
        return p2p_fail(P2P_ERR_INPUT, "'%s' has no value", name);
    if (parse_value(&keys[index], value, machine) != P2P_OK)
        return p2p_fail(P2P_ERR_INPUT, "%s: %s", name, p2p_last_error());
    return P2P_OK;
}

static void fall_back(double *value, double otherwise)
{
    if (*value == 0)
        *value = otherwise;
}

static void complete_rates(sim_rates *rates, double push, double latency, double copy_latency)
{
    fall_back(&rates->push, push);
    fall_back(&rates->pull, rates->push);
    fall_back(&rates->write, rates->push);
    fall_back(&rates->read, rates->pull);
    fall_back(&rates->copy_both, 2 * P2P_MAX(rates->push, rates->pull));
    fall_back(&rates->kernel_both, 2 * P2P_MAX(rates->write, rates->read));
    fall_back(&rates->atomics, rates->write / 12);
    fall_back(&rates->latency, latency);
    fall_back(&rates->copy_latency, copy_latency);
}

/* What a file leaves out takes the proportions that published machines show. */
static void complete(sim_machine *machine)
{
    sim_rates *rates = machine->rates;
    double host = rates[SIM_TIER_HOST].push;
    complete_rates(&rates[SIM_TIER_LOCAL], 0, 140, 2150);
    complete_rates(&rates[SIM_TIER_HOST], 0, 1200, 2500);
    complete_rates(&rates[SIM_TIER_PAGEABLE], P2P_MIN(0.5 * host, 14), 1200, 6000);
    complete_rates(&rates[SIM_TIER_STAGED], P2P_MIN(0.8 * host, 40), 1200, 13000);
    complete_rates(&rates[SIM_TIER_NVLINK], 0, 850, 2600);
    complete_rates(&rates[SIM_TIER_SAME_SWITCH], host, 1100, 1900);
    complete_rates(&rates[SIM_TIER_SAME_SOCKET], 0.85 * host, 1400, 2000);
    complete_rates(&rates[SIM_TIER_CROSS_SOCKET], 0.7 * host, 1700, 2200);
    fall_back(&machine->memory_gbs, rates[SIM_TIER_LOCAL].read / 0.93);
    fall_back(&machine->leaf_uplink_gbs,
              machine->nic_gbs * machine->gpus * machine->nodes_per_leaf);
    if (machine->bar1_mib == 0) /* the power of two that holds all of the memory */
        for (machine->bar1_mib = 1; machine->bar1_mib < machine->memory_mib;)
            machine->bar1_mib *= 2;
}

static p2p_status check_rates(const sim_machine *machine)
{
    for (const key *which = keys; which < keys + P2P_COUNT(keys); which++) {
        if (which->type != RATES)
            continue;
        const sim_rates *rates = (const void *)((const char *)machine + which->offset);
        if (rates->copy_both < P2P_MAX(rates->push, rates->pull) ||
            rates->kernel_both < P2P_MAX(rates->write, rates->read))
            return p2p_fail(P2P_ERR_INPUT, "%s: the sum of both directions is less than one alone",
                            which->name);
    }
    return P2P_OK;
}

static p2p_status check_wiring(const sim_machine *machine)
{
    bool linked = machine->nvswitch;
    if (machine->nodes * P2P_MAX(machine->gpus, machine->sockets) > SIM_MAX_GPUS)
        return p2p_fail(P2P_ERR_INPUT, "all nodes together may have %d GPUs, and as many sockets",
                        SIM_MAX_GPUS);
    if (machine->clique && !sim_machine_has_fabric(machine))
        return p2p_fail(P2P_ERR_INPUT, "a clique needs 'nvswitch', and sm_90 or later");
    for (int gpu = 0; gpu < SIM_MAX_DEVICES; gpu++) {
        int links = 0;
        for (int other = 0; other < SIM_MAX_DEVICES; other++)
            links += machine->pair_links[gpu][other];
        if (gpu >= machine->gpus && (links || machine->group[gpu]))
            return p2p_fail(P2P_ERR_INPUT, "GPU %d is named, but gpus = %d", gpu, machine->gpus);
        if (links && machine->nvswitch)
            return p2p_fail(P2P_ERR_INPUT, "nvswitch and nvlink_pairs exclude each other");
        if (links > machine->nvlinks)
            return p2p_fail(P2P_ERR_INPUT, "nvlink_pairs gives GPU %d %d links, but nvlinks = %d",
                            gpu, links, machine->nvlinks);
        linked |= links > 0;
    }
    if (linked && (!machine->nvlinks || machine->rates[SIM_TIER_NVLINK].push == 0))
        return p2p_fail(P2P_ERR_INPUT, "a machine with NVLink needs 'nvlinks' and 'nvlink'");
    return P2P_OK;
}

static p2p_status parse_lines(char *text, sim_machine *machine)
{
    bool seen[P2P_COUNT(keys)] = {false};
    text += p2p_byte_order_mark(text);
    const char *line_end = strchr(text, '\n') ? "\n" : "\r";
    for (int number = 1; text; number++)
        if (parse_line(strsep(&text, line_end), seen, machine) != P2P_OK)
            return p2p_fail(P2P_ERR_INPUT, "line %d: %s", number, p2p_last_error());
    for (size_t i = 0; i < P2P_COUNT(keys); i++)
        if (keys[i].required && !seen[i])
            return p2p_fail(P2P_ERR_INPUT, "'%s' is missing", keys[i].name);
    complete(machine);
    P2P_TRY(check_rates(machine));
    return check_wiring(machine);
}

p2p_status sim_machine_parse(const char *text, size_t bytes, sim_machine *machine)
{
    if (bytes > SIM_MAX_MACHINE_BYTES)
        return p2p_fail(P2P_ERR_INPUT, "a machine file has at most %d bytes",
                        SIM_MAX_MACHINE_BYTES);
    if (memchr(text, '\0', bytes))
        return p2p_fail(P2P_ERR_INPUT, "it holds NUL bytes; save it as UTF-8 text");
    char *copy = strndup(text, bytes);
    if (!copy)
        return p2p_out_of_memory();
    *machine = defaults;
    p2p_status status = parse_lines(copy, machine);
    free(copy);
    return status;
}

static p2p_status no_such_machine(const char *name, int error)
{
    char names[400] = "";
    for (const sim_builtin *builtin = sim_builtins; builtin->name; builtin++)
        P2P_TEXT_ADD(names, " ", "%s", builtin->name);
    return p2p_fail(P2P_ERR_INPUT, "cannot read '%.100s' (%s); the built-in machines are %s", name,
                    strerror(error), names);
}

p2p_status sim_machine_load(const char *name, sim_machine *machine)
{
    static char text[SIM_MAX_MACHINE_BYTES + 1];
    for (const sim_builtin *builtin = sim_builtins; builtin->name; builtin++)
        if (strcasecmp(builtin->name, name) == 0)
            return sim_machine_parse(builtin->text, strlen(builtin->text), machine);
    FILE *file = fopen(name, "rb");
    if (!file)
        return no_such_machine(name, errno);
    size_t bytes = fread(text, 1, sizeof text, file);
    int error = ferror(file) ? errno : 0;
    fclose(file);
    if (error)
        return no_such_machine(name, error);
    if (sim_machine_parse(text, bytes, machine) != P2P_OK)
        return p2p_fail(P2P_ERR_INPUT, "%.160s: %s", name, p2p_last_error());
    return P2P_OK;
}
