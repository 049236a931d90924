/* Names the port, the node or the switch behind slow or failed transfers between nodes. One check
 * finds the causes for all three rules. */
#include "verdict/locate_network.h"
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

static void add_row(survey *s, size_t row, bool bad)
{
    const p2p_graded_row *graded = &s->analysis->rows[row];
    s->transfers[s->count] = (p2p_port_transfer){graded->src, graded->dst, bad};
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

static void name_part(const survey *s, const p2p_network_cause *cause, p2p_finding *finding)
{
    const p2p_port_transfer *example = &s->transfers[cause->example];
    const char *from = host_at(s, example->from)->name, *to = host_at(s, example->to)->name;
    const p2p_host *host = host_at(s, cause->port);
    const p2p_port *port = p2p_gpu_port(s->analysis->machine, cause->port);
    switch (cause->part) {
    case P2P_PART_PORT:
        P2P_TEXT(finding->subject, "%.160s:%s", host->name, port_label(s, cause->port).text);
        P2P_TEXT(finding->identity, "%s", port ? port->pci : "");
        break;
    case P2P_PART_PORT_PAIR:
        P2P_TEXT(finding->subject, "%.64s:%s->%.64s:%s", from, port_label(s, example->from).text,
                 to, port_label(s, example->to).text);
        break;
    case P2P_PART_NODE:
        P2P_TEXT(finding->subject, "%.160s", host->name);
        break;
    case P2P_PART_NODE_PAIR:
        P2P_TEXT(finding->subject, "%.96s->%.96s", from, to);
        break;
    case P2P_PART_LEAF:
        P2P_TEXT(finding->subject, "%s", host->leaf);
        break;
    case P2P_PART_RAIL:
        P2P_TEXT(finding->subject, "rail %s", port_label(s, cause->port).text);
        break;
    default:
        P2P_TEXT(finding->subject, "network");
    }
}

static void add_extent(p2p_finding *finding, const p2p_network_cause *cause)
{
    if (cause->bad > 1)
        p2p_add_evidence(finding, "%d of %d transfers are affected", cause->bad, cause->tested);
    if (cause->part == P2P_PART_PORT_PAIR || cause->part == P2P_PART_NODE_PAIR)
        p2p_add_evidence(finding, "it takes a third node to tell which end is at fault");
}

/* Whether one of the rules on the state of ports has already failed this subject. */
static bool has_failed(const p2p_findings *findings, const char *subject)
{
    for (size_t i = 0; i + 1 < findings->count; i++)
        if (findings->items[i].severity == P2P_FAIL &&
            strncmp(findings->items[i].kind, "port-", strlen("port-")) == 0 &&
            strcmp(findings->items[i].subject, subject) == 0)
            return true;
    return false;
}

/* Slow transfers */

static const p2p_rule *rule_for(p2p_network_part part)
{
    if (part == P2P_PART_LEAF || part == P2P_PART_RAIL)
        return &p2p_rule_slow_switch;
    return part == P2P_PART_NETWORK || part == P2P_PART_UNKNOWN ? &p2p_rule_slow_network
                                                                : &p2p_rule_slow_port;
}

/* Load on the uplinks may be all that slowed a row, so only a row without it proves a fault. */
static bool proves_a_fault(const p2p_graded_row *graded)
{
    return graded->grade == P2P_GRADE_BAD && !graded->loaded;
}

static void report_slow(const survey *s, size_t index)
{
    const p2p_network_cause *cause = &s->causes.items[index];
    const p2p_graded_row *worst = &s->analysis->rows[s->rows[cause->example]];
    int proofs = 0;
    bool retested = false;
    for (size_t i = 0; i < s->count; i++) {
        const p2p_graded_row *graded = &s->analysis->rows[s->rows[i]];
        if (s->causes.of_transfer[i] != (int)index || !proves_a_fault(graded))
            continue;
        retested |= graded->row->rechecked;
        if (proofs++ == 0 || p2p_slow_row_weight(graded) > p2p_slow_row_weight(worst))
            worst = graded;
    }
    /* A few slow rows that no part accounts for may have met another job's traffic. */
    bool proven = cause->part == P2P_PART_UNKNOWN
                      ? retested || proofs >= p2p_thresholds.network_proofs
                      : proofs > 0;
    p2p_finding *finding = p2p_add_finding(s->findings, proven ? P2P_FAIL : P2P_WARN, P2P_NODE,
                                           "%s", p2p_describe_slow_row(s->analysis, worst).text);
    p2p_finding_set_rule(finding, rule_for(cause->part));
    name_part(s, cause, finding);
    add_extent(finding, cause);
    s->findings->count -=
        s->findings->status == P2P_OK && has_failed(s->findings, finding->subject);
}

/* Another rule names a GPU that is busy, or whose own PCIe link has trained down. */
static bool is_slow_by_itself(const p2p_analysis *analysis, int slot)
{
    return p2p_gpu_is_busy(analysis, slot) || analysis->gpus[slot].slot_grade == P2P_GRADE_BAD ||
           analysis->gpus[slot].hop_grade == P2P_GRADE_BAD;
}

static void report_slow_in(const p2p_analysis *analysis, p2p_findings *findings, p2p_unit unit)
{
    survey s;
    if (open_survey(&s, analysis, findings)) {
        bool any_direct = false; /* with GPUDirect RDMA */
        for (size_t i = 0; i < analysis->row_count; i++)
            any_direct |= analysis->rows[i].route_class == P2P_ROUTE_NETWORK &&
                          analysis->rows[i].slack > 0 && !analysis->rows[i].far;
        for (size_t i = 0; i < analysis->row_count; i++) {
            const p2p_graded_row *graded = &analysis->rows[i];
            bool slow = graded->grade != P2P_GRADE_FINE;
            /* A row that something else holds back, or one too short to judge, clears no part. */
            bool held_back = graded->oversubscribed || (graded->far && any_direct);
            bool tells = unit == P2P_UNIT_NS || (graded->slack > 0 && !held_back);
            if (graded->route_class == P2P_ROUTE_NETWORK &&
                p2p_test_unit(graded->row->test) == unit && (slow || tells) &&
                !findings->explained[i] && !is_slow_by_itself(analysis, graded->src) &&
                !is_slow_by_itself(analysis, graded->dst))
                add_row(&s, i, slow);
        }
        locate(&s, false);
    }
    for (size_t i = 0; i < s.causes.count && findings->status == P2P_OK; i++)
        report_slow(&s, i);
    close_survey(&s);
}

static void check(const p2p_analysis *analysis, p2p_findings *findings)
{
    report_slow_in(analysis, findings, P2P_UNIT_GBS);
    report_slow_in(analysis, findings, P2P_UNIT_NS);
}

/* Failed transfers */

static void report_failure(const survey *s, const p2p_network_cause *cause)
{
    const p2p_row *row = s->analysis->rows[s->rows[cause->example]].row;
    p2p_finding *finding = p2p_add_finding(s->findings, P2P_FAIL, P2P_NODE, "%s %s%s%s",
                                           p2p_row_name(s->analysis->machine, row).text,
                                           row->status == P2P_ROW_CORRUPT   ? "delivered wrong data"
                                           : row->status == P2P_ROW_TIMEOUT ? "timed out"
                                                                            : "failed",
                                           row->reason[0] ? ": " : "", row->reason);
    name_part(s, cause, finding);
    add_extent(finding, cause);
    P2P_TEXT(finding->cause,
             "The network: a card, its firmware or its PCIe path, a cable or a switch");
    P2P_TEXT(finding->advice, "Take it out of use; see ibstat, mlxlink and dmesg on its hosts, and "
                              "run again with NCCL_DEBUG=INFO");
}

void p2p_report_network_failures(const p2p_analysis *analysis, p2p_findings *findings,
                                 p2p_row_status status)
{
    survey s;
    if (open_survey(&s, analysis, findings)) {
        /* A GPU that fails in the same way within its node has a finding of its own. */
        bool failed[P2P_MAX_GPUS] = {false};
        const p2p_graded_row *end = analysis->rows + analysis->row_count;
        for (const p2p_graded_row *graded = analysis->rows; graded < end; graded++)
            if (graded->row->status == status && !p2p_is_between_gpus(graded) &&
                p2p_first_gpu(graded) >= 0 && graded->scope != P2P_SCOPE_PEER)
                failed[p2p_first_gpu(graded)] = true;
        for (const p2p_graded_row *graded = analysis->rows; graded < end; graded++) {
            const p2p_row *row = graded->row;
            /* A few bytes may arrive whole through a port that damages large transfers. */
            bool clears = row->status == P2P_ROW_OK && !p2p_test_is_latency(row->test);
            if (row->test->op->network && p2p_is_between_gpus(graded) &&
                (row->status == status || clears) && !failed[graded->src] && !failed[graded->dst])
                add_row(&s, (size_t)(graded - analysis->rows), row->status == status);
        }
        locate(&s, true);
    }
    for (size_t i = 0; i < s.causes.count && findings->status == P2P_OK; i++)
        report_failure(&s, &s.causes.items[i]);
    close_survey(&s);
}

const p2p_rule p2p_rule_slow_port = {
    .name = "slow-port",
    .verdict = P2P_VERDICT_FAIL,
    .priority = 145,
    .cause =
        "The network card, its cable or its switch port; or ACS or an IOMMU between it and the GPU",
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
    .advice =
        "Give Slurm's topology.conf with --switches to have a switch named, and measure again on "
        "an idle fabric",
};
