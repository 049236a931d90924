/* Names the port, the node or the switch behind slow or failed transfers between nodes. One check
 * finds the causes for all three rules. */
#include "verdict/locate_network.h"
#include "verdict/network.h"
#include "verdict/network_causes.h"

#include <stdlib.h>
#include <string.h>

extern const p2p_rule p2p_rule_slow_network, p2p_rule_slow_port, p2p_rule_slow_switch;

/* Network rows as evidence for p2p_locate_in_network(). A GPU's slot stands for its port. */
typedef struct survey {
    const p2p_analysis *analysis;
    p2p_findings *findings;
    p2p_port_place *ports;
    p2p_port_transfer *transfers;
    size_t *rows; /* by transfer */
    size_t count;
    bool named[P2P_MAX_GPUS]; /* by slot: another finding accounts for its transfers */
    p2p_network_causes causes;
} survey;

static void place_ports(survey *s)
{
    const p2p_machine *machine = s->analysis->machine;
    for (int slot = 0; slot < s->analysis->gpu_count; slot++) {
        const p2p_gpu *gpu = &machine->gpus[slot];
        const char *leaf = machine->hosts[gpu->host].leaf;
        p2p_port_place *place = &s->ports[slot];
        *place = (p2p_port_place){slot, 0, leaf[0] ? slot : P2P_UNKNOWN};
        for (int other = slot - 1; other >= 0; other--) {
            const p2p_gpu *earlier = &machine->gpus[other];
            if (earlier->host == gpu->host) {
                place->node = other;
                place->rail += earlier->state == P2P_GPU_USED;
            }
            if (leaf[0] && strcmp(leaf, machine->hosts[earlier->host].leaf) == 0)
                place->leaf = other;
        }
    }
}

static bool open_survey(survey *s, const p2p_analysis *analysis, p2p_findings *findings)
{
    *s = (survey){analysis, findings, .count = 0};
    if (analysis->machine->host_count < 2)
        return false;
    s->ports = calloc((size_t)analysis->gpu_count + 1, sizeof *s->ports);
    s->transfers = calloc(analysis->row_count + 1, sizeof *s->transfers);
    s->rows = calloc(analysis->row_count + 1, sizeof *s->rows);
    if (!s->ports || !s->transfers || !s->rows) {
        findings->status = p2p_out_of_memory();
        return false;
    }
    place_ports(s);
    return true;
}

static void close_survey(survey *s)
{
    p2p_network_causes_free(&s->causes);
    free(s->ports);
    free(s->transfers);
    free(s->rows);
}

static void add_row(survey *s, size_t row, p2p_transfer_outcome outcome)
{
    const p2p_graded_row *graded = &s->analysis->rows[row];
    if (s->named[graded->src] || s->named[graded->dst])
        return;
    s->transfers[s->count] = (p2p_port_transfer){graded->src, graded->dst, outcome};
    s->rows[s->count++] = row;
}

static void locate(survey *s, bool intermittent)
{
    p2p_network_evidence evidence = {s->ports, s->analysis->gpu_count, s->transfers, s->count,
                                     intermittent};
    if (p2p_locate_in_network(&evidence, &s->causes) != P2P_OK)
        s->findings->status = P2P_ERR_MEMORY;
}

static const p2p_host *host_at(const survey *s, int slot)
{
    return &s->analysis->machine->hosts[s->analysis->machine->gpus[slot].host];
}

/* The port's name, or its GPU's if the ports could not be read. */
static p2p_label port_label(const survey *s, int slot)
{
    const p2p_port *port = p2p_gpu_port(s->analysis->machine, slot);
    p2p_label label = p2p_endpoint_label(p2p_gpu_endpoint(&s->analysis->machine->gpus[slot]));
    if (port)
        P2P_TEXT(label.text, "%s", port->name);
    return label;
}

static p2p_phrase port_name(const survey *s, int slot)
{
    p2p_phrase name;
    P2P_TEXT(name.text, "%.160s:%s", host_at(s, slot)->name, port_label(s, slot).text);
    return name;
}

/* Sets `named` for the ports that a rule on their state has failed, and says if there are any. */
static bool find_failed_ports(survey *s)
{
    bool any = false;
    for (size_t i = 0; i < s->findings->count; i++) {
        const p2p_finding *finding = &s->findings->items[i];
        if (finding->severity != P2P_FAIL || strncmp(finding->kind, "port-", strlen("port-")) != 0)
            continue;
        any = true;
        for (int slot = 0; slot < s->analysis->gpu_count; slot++)
            s->named[slot] |= strcmp(finding->subject, port_name(s, slot).text) == 0;
    }
    return any;
}

/* All traffic of such a node crosses the same uplinks, so it cannot be told from them. */
static bool is_alone_on_one_of_two_leaves(const survey *s, int slot)
{
    int own = s->ports[slot].leaf, other = P2P_UNKNOWN;
    for (const p2p_port_place *port = s->ports; port < s->ports + s->analysis->gpu_count; port++) {
        if (port->node == s->ports[slot].node)
            continue;
        if (own < 0 || port->leaf == own || (other >= 0 && port->leaf != other))
            return false;
        other = port->leaf;
    }
    return true;
}

static void name_part(const survey *s, const p2p_network_cause *cause, p2p_finding *finding)
{
    const p2p_port_transfer *example = &s->transfers[cause->example];
    const p2p_host *host = host_at(s, cause->port);
    const p2p_port *port = p2p_gpu_port(s->analysis->machine, cause->port);
    if (cause->bad > 1)
        p2p_add_evidence(finding, "%d of %d transfers are affected", cause->bad, cause->tested);
    switch (cause->part) {
    case P2P_PART_PORT:
        P2P_TEXT(finding->subject, "%s", port_name(s, cause->port).text);
        P2P_TEXT(finding->identity, "%s", port ? port->pci : "");
        break;
    case P2P_PART_NODE:
        P2P_TEXT(finding->subject, "%.160s", host->name);
        break;
    case P2P_PART_LEAF:
        P2P_TEXT(finding->subject, "%s", host->leaf);
        break;
    case P2P_PART_RAIL:
        P2P_TEXT(finding->subject, "rail %s", port_label(s, cause->port).text);
        break;
    case P2P_PART_UNKNOWN:
        P2P_TEXT(finding->subject, P2P_SUBJECT_NETWORK);
        p2p_add_evidence(finding, "they do not single out one part; the first is between %s and %s",
                         port_name(s, example->from).text, port_name(s, example->to).text);
    }
}

/* Slow transfers */

static const p2p_rule *rule_for(p2p_network_part part)
{
    if (part == P2P_PART_LEAF || part == P2P_PART_RAIL)
        return &p2p_rule_slow_switch;
    return part == P2P_PART_UNKNOWN ? &p2p_rule_slow_network : &p2p_rule_slow_port;
}

/* Distant pairs can collide on one uplink, which slows some of their ports and not others. And a
 * sample or two may be low by chance. */
static bool proves_a_fault(const survey *s, const p2p_network_cause *cause,
                           const p2p_graded_row *graded)
{
    const p2p_machine *machine = s->analysis->machine;
    return graded->grade == P2P_GRADE_BAD &&
           graded->row->sample_count >= p2p_thresholds.fewest_for_median &&
           (!p2p_may_share_uplinks(machine, graded->row) ||
            (cause->part != P2P_PART_UNKNOWN && p2p_are_neighbours(machine, graded->row)));
}

static void report_slow(const survey *s, size_t index)
{
    p2p_network_cause cause = s->causes.items[index];
    const p2p_graded_row *worst = &s->analysis->rows[s->rows[cause.example]];
    bool proven = false;
    for (size_t i = 0; i < s->count; i++) {
        const p2p_graded_row *graded = &s->analysis->rows[s->rows[i]];
        if (s->causes.of_transfer[i] != (int)index || !proves_a_fault(s, &cause, graded))
            continue;
        if (!proven || p2p_slow_row_weight(graded) > p2p_slow_row_weight(worst))
            worst = graded;
        proven = true;
    }
    if (cause.part == P2P_PART_NODE && is_alone_on_one_of_two_leaves(s, cause.port))
        cause.part = P2P_PART_UNKNOWN;
    p2p_finding *finding = p2p_add_finding(s->findings, proven ? P2P_FAIL : P2P_WARN, P2P_NODE,
                                           "%s", p2p_describe_slow_row(s->analysis, worst).text);
    p2p_finding_set_rule(finding, rule_for(cause.part));
    name_part(s, &cause, finding);
    if (host_at(s, cause.port)->leaf[0])
        return;
    if (cause.part == P2P_PART_NODE)
        P2P_TEXT_ADD(finding->cause, "; ",
                     "or the uplinks, if no other node of the job shares its leaf");
    if (cause.part == P2P_PART_NODE || cause.part == P2P_PART_UNKNOWN)
        P2P_TEXT_ADD(finding->advice, ". ",
                     "With Slurm's topology.conf, --switches can name a switch");
}

/* A port may have failed after its first, good transfers. That is assumed only where no other part
 * accounts for its bad ones: it was slower than the rest of its node, and slow in all its retests.
 */
static bool drop_early_transfers(survey *s)
{
    enum {
        STOOD_OUT = 1,
        RETESTED = 2,
        CLEARED = 4
    };
    int seen[P2P_MAX_GPUS] = {0};
    for (size_t i = 0; i < s->count; i++) {
        int cause = s->causes.of_transfer[i], mark = 0;
        bool retest = s->analysis->rows[s->rows[i]].row->rechecked;
        if (cause >= 0 && s->causes.items[cause].part == P2P_PART_UNKNOWN)
            mark = retest ? RETESTED : STOOD_OUT;
        else if (retest && s->transfers[i].outcome == P2P_TRANSFER_GOOD)
            mark = CLEARED;
        seen[s->transfers[i].from] |= mark;
        seen[s->transfers[i].to] |= mark;
    }
    size_t kept = 0, before = s->count;
    for (size_t i = 0; i < before; i++) {
        p2p_port_transfer transfer = s->transfers[i];
        bool late = seen[transfer.from] == (STOOD_OUT | RETESTED) ||
                    seen[transfer.to] == (STOOD_OUT | RETESTED);
        if (late && transfer.outcome == P2P_TRANSFER_GOOD)
            continue;
        s->transfers[kept] = transfer;
        s->rows[kept++] = s->rows[i];
    }
    s->count = kept;
    return kept < before;
}

static void add_rates(survey *s)
{
    for (size_t i = 0; i < s->analysis->row_count; i++) {
        const p2p_graded_row *graded = &s->analysis->rows[i];
        if (graded->route_class != P2P_ROUTE_NETWORK || graded->slack == 0)
            continue;
        if (graded->grade != P2P_GRADE_FINE)
            add_row(s, i, P2P_TRANSFER_BAD);
        else if (graded->loaded)
            add_row(s, i, P2P_TRANSFER_SLOWED);
        else if (!graded->held_back)
            add_row(s, i, P2P_TRANSFER_GOOD);
    }
}

static void add_latencies(survey *s)
{
    for (size_t i = 0; i < s->analysis->row_count; i++) {
        const p2p_graded_row *graded = &s->analysis->rows[i];
        if (graded->route_class == P2P_ROUTE_NETWORK && p2p_test_is_latency(graded->row->test))
            add_row(s, i, graded->grade == P2P_GRADE_FINE ? P2P_TRANSFER_GOOD : P2P_TRANSFER_BAD);
    }
}

static void report_slow_in(const p2p_analysis *analysis, p2p_findings *findings,
                           void (*add_rows)(survey *))
{
    survey s;
    if (open_survey(&s, analysis, findings)) {
        /* Other rules name a GPU that is busy, or whose own PCIe link has trained down. */
        for (int slot = 0; slot < analysis->gpu_count; slot++)
            s.named[slot] = p2p_gpu_is_busy(analysis, slot) ||
                            analysis->gpus[slot].slot_grade == P2P_GRADE_BAD ||
                            analysis->gpus[slot].hop_grade == P2P_GRADE_BAD;
        find_failed_ports(&s);
        add_rows(&s);
        locate(&s, false);
        if (findings->status == P2P_OK && drop_early_transfers(&s)) {
            p2p_network_causes_free(&s.causes);
            locate(&s, false);
        }
    }
    for (size_t i = 0; i < s.causes.count && findings->status == P2P_OK; i++)
        report_slow(&s, i);
    close_survey(&s);
}

static void check(const p2p_analysis *analysis, p2p_findings *findings)
{
    report_slow_in(analysis, findings, add_rates);
    report_slow_in(analysis, findings, add_latencies);
}

/* Failed transfers */

static p2p_finding *report_failure(const survey *s, const p2p_row *row)
{
    p2p_finding *finding = p2p_add_finding(s->findings, P2P_FAIL, P2P_NODE, "%s %s%s%s",
                                           p2p_row_name(s->analysis->machine, row).text,
                                           row->status == P2P_ROW_CORRUPT   ? "delivered wrong data"
                                           : row->status == P2P_ROW_TIMEOUT ? "timed out"
                                                                            : "failed",
                                           row->reason[0] ? ": " : "", row->reason);
    P2P_TEXT(finding->subject, P2P_SUBJECT_NETWORK);
    P2P_TEXT(finding->cause,
             "The network: a card, its firmware or its PCIe path, a cable or a switch");
    P2P_TEXT(finding->advice, "See ibstat, mlxlink and dmesg on the hosts, and run --scope network "
                              "again with NCCL_DEBUG=INFO");
    return finding;
}

/* Returns a collective of the whole job with this status, or NULL. */
static const p2p_row *add_failures(survey *s, p2p_row_status status)
{
    const p2p_row *collective = NULL;
    /* A GPU that fails in the same way within its node has a finding of its own. */
    for (size_t i = 0; i < s->analysis->row_count; i++) {
        const p2p_graded_row *graded = &s->analysis->rows[i];
        if (graded->row->status == status && p2p_first_gpu(graded) >= 0 &&
            (graded->scope == P2P_SCOPE_HOST || graded->scope == P2P_SCOPE_LOCAL))
            s->named[p2p_first_gpu(graded)] = true;
    }
    for (size_t i = 0; i < s->analysis->row_count; i++) {
        const p2p_row *row = s->analysis->rows[i].row;
        /* A few bytes may arrive whole through a port that damages large transfers. */
        bool clears = row->status == P2P_ROW_OK && !p2p_test_is_latency(row->test);
        if (row->path != P2P_PATH_NETWORK || (row->status != status && !clears))
            continue;
        if (p2p_is_between_gpus(&s->analysis->rows[i]))
            add_row(s, i, clears ? P2P_TRANSFER_GOOD : P2P_TRANSFER_BAD);
        else if (!clears)
            collective = row;
    }
    return collective;
}

void p2p_report_network_failures(const p2p_analysis *analysis, p2p_findings *findings,
                                 p2p_row_status status)
{
    survey s;
    if (open_survey(&s, analysis, findings)) {
        /* A port that is down stops transfers, but does not account for wrong data. */
        bool port_failed = status != P2P_ROW_CORRUPT && find_failed_ports(&s);
        const p2p_row *collective = add_failures(&s, status);
        locate(&s, true);
        for (size_t i = 0; i < s.causes.count && findings->status == P2P_OK; i++)
            name_part(&s, &s.causes.items[i],
                      report_failure(&s, analysis->rows[s.rows[s.causes.items[i].example]].row));
        /* It fails with any one port, and names none. */
        if (collective && !port_failed && !p2p_rule_has_findings(findings))
            report_failure(&s, collective);
    }
    close_survey(&s);
}

const p2p_rule p2p_rule_slow_port = {
    .name = "slow-port",
    .verdict = P2P_VERDICT_FAIL,
    .priority = 145,
    .cause = "The network card, its cable or switch port, or the PCIe path between it and the GPU",
    .advice = "See mlxlink and perfquery for the port, and try ib_write_bw --use_cuda; then swap "
              "its cable",
    .check = check,
};

const p2p_rule p2p_rule_slow_switch = {
    .name = "slow-switch",
    .verdict = P2P_VERDICT_FAIL,
    .priority = 144,
    .cause = "The switch has uplinks that are down or slow, or other jobs fill them",
    .advice = "See ibdiagnet or the switch's own counters, and measure again on an idle fabric",
};

const p2p_rule p2p_rule_slow_network = {
    .name = "slow-network",
    .verdict = P2P_VERDICT_FAIL,
    .priority = 146,
    .cause =
        "No single port or node: a switch, the routing, other jobs' traffic or NCCL's settings",
    .advice = "Measure again on an idle fabric, with more nodes if there were few",
};
