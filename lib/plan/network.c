/* Transfers between nodes. A GPU exchanges data with the one in the same place of another node, and
 * so through its own port. A round is one direction of one pairing, on all nodes at once. */
#include "plan/builder.h"
#include "plan/pairing.h"

#include <stdlib.h>
#include <string.h>

/* Over a millisecond at 400 Gb/s. */
#define SEND_BYTES (64 * P2P_MIB)

/* The hosts that have GPUs in use. */
typedef struct cluster {
    int nodes, most_ports;
    int first[P2P_MAX_GPUS + 1]; /* by node: where its GPUs begin in `slots` */
    int slots[P2P_MAX_GPUS];
    int node_of[P2P_MAX_GPUS], port_of[P2P_MAX_GPUS]; /* by slot */
    int islands[P2P_MAX_GPUS];
} cluster;

/* A GPU's place in its node, which losing another does not change: its module, or else its order
 * on the PCI bus among the GPUs that are listed, in use or not. */
static int place_of(const p2p_machine *machine, int slot)
{
    const p2p_gpu *gpu = &machine->gpus[slot];
    if (gpu->module_id > 0)
        return gpu->module_id;
    int place = 1;
    for (int other = 0; other < (int)machine->gpu_count; other++)
        place += machine->gpus[other].host == gpu->host &&
                 strcmp(machine->gpus[other].info.pci, gpu->info.pci) < 0 &&
                 p2p_machine_original(machine, other) == other;
    return place;
}

/* Numbers the ports by place, if the fullest node has every place and no node has one twice. If
 * not, as when a scheduler gave out different GPUs on each node, they stay numbered in order. */
static void number_ports_by_place(const p2p_machine *machine, cluster *c)
{
    int places[P2P_MAX_GPUS], last_node[P2P_MAX_GPUS], ports[P2P_MAX_GPUS], count = 0;
    for (int i = 0; i < c->first[c->nodes]; i++) {
        int place = place_of(machine, c->slots[i]), node = c->node_of[c->slots[i]], port = 0;
        while (port < count && places[port] != place)
            port++;
        if (port == c->most_ports || (port < count && last_node[port] == node))
            return;
        count += port == count;
        places[port] = place;
        last_node[port] = node;
        ports[i] = port;
    }
    for (int i = 0; i < c->first[c->nodes]; i++)
        c->port_of[c->slots[i]] = ports[i];
}

static void find_nodes(const p2p_builder *builder, cluster *c)
{
    const p2p_machine *machine = builder->machine;
    int count = c->nodes = c->most_ports = c->first[0] = 0;
    for (int host = 0; host < (int)machine->host_count; host++) {
        for (int i = 0; i < builder->member_count; i++) {
            int slot = builder->members[i];
            if (machine->gpus[slot].host != host)
                continue;
            c->node_of[slot] = c->nodes;
            c->port_of[slot] = count - c->first[c->nodes];
            c->slots[count++] = slot;
        }
        c->most_ports = P2P_MAX(c->most_ports, count - c->first[c->nodes]);
        if (count > c->first[c->nodes])
            c->first[++c->nodes] = count;
    }
    number_ports_by_place(machine, c);
    p2p_machine_islands(machine, c->islands);
}

static int slot_at(const cluster *c, int node, int port)
{
    if (node < 0)
        return P2P_NONE;
    for (int i = c->first[node]; i < c->first[node + 1]; i++)
        if (c->port_of[c->slots[i]] == port)
            return c->slots[i];
    return P2P_NONE;
}

static int64_t bytes_of(const p2p_builder *builder, const p2p_ranks *pair)
{
    const p2p_batch *batch = &builder->batch;
    if (batch->test->op->fixed_bytes)
        return batch->test->op->fixed_bytes;
    return batch->size ? (int64_t)p2p_round_up(batch->size, sizeof(float))
                       : P2P_MIN(SEND_BYTES, p2p_ranks_cap(builder, pair));
}

static p2p_row *find_row(const p2p_builder *builder, p2p_endpoint src, p2p_endpoint dst)
{
    const p2p_run *run = builder->run;
    for (p2p_row *row = run->rows; row < run->rows + run->row_count; row++)
        if (row->test == builder->batch.test && row->series == P2P_SERIES_NONE &&
            p2p_endpoint_equal(row->src, src) && p2p_endpoint_equal(row->dst, dst))
            return row;
    return NULL;
}

/* Adds nothing if a node lacks the port, or if NVLink joins the two, which NCCL would then use. */
static p2p_status add_transfer(p2p_builder *builder, const cluster *c, int from, int to, int port,
                               int stage)
{
    const p2p_gpu *gpus = builder->machine->gpus;
    int slots[] = {slot_at(c, from, port), slot_at(c, to, port)};
    if (slots[0] == P2P_NONE || slots[1] == P2P_NONE ||
        c->islands[gpus[slots[0]].host] == c->islands[gpus[slots[1]].host])
        return P2P_OK;
    p2p_ranks pair = {slots, 2};
    p2p_endpoint src = p2p_gpu_endpoint(&gpus[slots[0]]), dst = p2p_gpu_endpoint(&gpus[slots[1]]);
    p2p_row *row = builder->batch.retests ? find_row(builder, src, dst) : NULL;
    if (row && row->status != P2P_ROW_OK)
        return P2P_OK;
    if (!row) {
        row = p2p_add_pending_row(builder, src, dst, P2P_PATH_NETWORK);
        if (!row)
            return P2P_ERR_MEMORY;
        row->executor = src;
        row->bytes = row->working_set = bytes_of(builder, &pair);
    }
    return p2p_add_ranks_job(builder, &pair, (int)(row - builder->run->rows), stage);
}

/* On a few nodes, several pairings give the same pair. */
static int new_partner(const cluster *c, unsigned pairings, int node, int pairing)
{
    int partner = p2p_partner_of(node, c->nodes, pairing);
    for (int earlier = 0; earlier < pairing; earlier++)
        if ((pairings >> earlier & 1) && p2p_partner_of(node, c->nodes, earlier) == partner)
            return P2P_NONE;
    return partner;
}

static p2p_status add_round(p2p_builder *builder, const cluster *c, int pairing, bool upwards)
{
    builder->batch_number++;
    for (int node = 0; node < c->nodes; node++) {
        int partner = new_partner(c, builder->batch.test->pattern->pairings, node, pairing);
        for (int port = 0; port < c->most_ports && (partner > node) == upwards; port++)
            P2P_TRY(add_transfer(builder, c, node, partner, port, P2P_STAGE_NETWORK + pairing));
    }
    return P2P_OK;
}

p2p_status p2p_plan_network(p2p_builder *builder)
{
    const p2p_batch *batch = &builder->batch;
    if (batch->series == P2P_SERIES_SIZE && batch->size < (int64_t)sizeof(float))
        return P2P_OK;
    cluster c;
    find_nodes(builder, &c);
    size_t rows_before = builder->run->row_count;
    for (int pairing = 0; pairing < P2P_PAIRING_COUNT; pairing++)
        if (batch->test->pattern->pairings >> pairing & 1) {
            P2P_TRY(add_round(builder, &c, pairing, true));
            P2P_TRY(add_round(builder, &c, pairing, false));
        }
    bool asked_for = builder->settings->tests || builder->settings->scopes;
    if (builder->run->row_count > rows_before || !asked_for)
        return P2P_OK;
    p2p_endpoint all = {.kind = P2P_END_ALL};
    p2p_row *row = p2p_add_pending_row(builder, all, all, P2P_PATH_NETWORK);
    if (!row)
        return P2P_ERR_MEMORY;
    row->bytes = batch->size ? batch->size : P2P_UNKNOWN;
    row->pending = false;
    P2P_TEXT(row->reason, "needs p2pbench-mpi on two or more nodes that NVLink does not join");
    return P2P_OK;
}

/* Retesting suspects */

static bool was_tried(const p2p_row *row)
{
    return row->test->op->network && row->status != P2P_ROW_SKIPPED;
}

bool p2p_is_network_suspect(const p2p_row *row)
{
    return was_tried(row) && (row->suspect || row->status != P2P_ROW_OK);
}

typedef struct retesting {
    cluster cluster;
    p2p_port_result *results;
    p2p_retest *retests; /* by port, then node */
} retesting;

static p2p_status choose_partners(const p2p_run *run, retesting *r)
{
    const cluster *c = &r->cluster;
    for (int port = 0; port < c->most_ports; port++) {
        size_t count = 0;
        for (const p2p_row *row = run->rows; row < run->rows + run->row_count; row++) {
            int src = was_tried(row) ? p2p_endpoint_slot(&run->machine, row->src) : P2P_NONE;
            if (src != P2P_NONE && c->port_of[src] == port)
                r->results[count++] = (p2p_port_result){
                    c->node_of[src], c->node_of[p2p_endpoint_slot(&run->machine, row->dst)],
                    p2p_is_network_suspect(row)};
        }
        P2P_TRY(p2p_pair_suspects(r->results, count, c->nodes,
                                  &r->retests[(size_t)port * (size_t)c->nodes]));
    }
    return P2P_OK;
}

/* Where there are more suspects than the rounds hold, the cause is no single port. Those of the
 * first ports of every node then stand for the rest. */
static p2p_status add_retest_stage(p2p_builder *builder, const retesting *r, bool far)
{
    const cluster *c = &r->cluster;
    uint32_t taken[P2P_MAX_GPUS / P2P_RETEST_BLOCK_NODES + 1] = {0};
    for (int i = 0; i < c->most_ports * c->nodes; i++) {
        int node = i % c->nodes, port = i / c->nodes, stage = P2P_STAGE_NETWORK + far;
        int partner = far ? r->retests[i].far : r->retests[i].near;
        int round = partner >= 0 ? p2p_take_retest_round(taken, node, partner) : P2P_UNKNOWN;
        if (round < 0)
            continue;
        builder->batch_number = 2 * round;
        P2P_TRY(add_transfer(builder, c, node, partner, port, stage));
        builder->batch_number++;
        P2P_TRY(add_transfer(builder, c, partner, node, port, stage));
    }
    return P2P_OK;
}

static p2p_status add_retests(p2p_builder *builder, retesting *r)
{
    P2P_TRY(choose_partners(builder->run, r));
    P2P_TRY(add_retest_stage(builder, r, false));
    P2P_TRY(add_retest_stage(builder, r, true));
    return p2p_plan_rounds(builder->plan, builder->machine, false);
}

p2p_status p2p_plan_port_retests(const p2p_settings *settings, p2p_run *run, p2p_plan *plan)
{
    p2p_builder builder = {settings, run, &run->machine, plan,
                           .batch = {.test = p2p_test_find("net_send"), .retests = true}};
    /* The size of its other rows fits in memory, and is the one to compare with. */
    for (const p2p_row *row = run->rows; row < run->rows + run->row_count; row++)
        if (was_tried(row) && !row->test->op->fixed_bytes)
            builder.batch.size = P2P_MAX(builder.batch.size, row->bytes);
    if (builder.batch.size == 0)
        return P2P_OK;
    p2p_find_members(&builder);
    retesting r;
    find_nodes(&builder, &r.cluster);
    r.results = calloc(run->row_count, sizeof *r.results);
    r.retests =
        calloc((size_t)r.cluster.most_ports * (size_t)r.cluster.nodes + 1, sizeof *r.retests);
    p2p_status status = r.results && r.retests ? add_retests(&builder, &r) : p2p_out_of_memory();
    free(r.results);
    free(r.retests);
    free(builder.taken);
    return status;
}
