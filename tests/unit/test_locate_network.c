/* Pairing and locating together, on a cluster far larger than the simulator's. */
#include "plan/pairing.h"
#include "verdict/locate_network.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stdlib.h>

#include <cmocka.h>

enum {
    MOST_NODES = 4096,
    RAILS = 8,
    NODES_IN_A_LEAF = 16,
    RETESTS = 2,
    MOST_TRANSFERS = MOST_NODES * RAILS * (P2P_PAIRING_COUNT + 2 * RETESTS)
};

static struct {
    int nodes, bad_leaf;
    bool bad[MOST_NODES * RAILS];
    p2p_port_place places[MOST_NODES * RAILS];
    p2p_port_transfer transfers[MOST_TRANSFERS];
    size_t count;
} cluster;

static bool add_transfer(int from_node, int to_node, int rail)
{
    int from = from_node * RAILS + rail, to = to_node * RAILS + rail;
    bool crosses = (cluster.places[from].leaf == cluster.bad_leaf) !=
                   (cluster.places[to].leaf == cluster.bad_leaf);
    bool bad = cluster.bad[from] || cluster.bad[to] || crosses;
    cluster.transfers[cluster.count++] =
        (p2p_port_transfer){from, to, bad ? P2P_TRANSFER_BAD : P2P_TRANSFER_GOOD};
    return bad;
}

/* The same rounds as a run has, whatever the number of nodes. */
static void measure_rail(int rail)
{
    static p2p_port_result results[MOST_NODES * P2P_PAIRING_COUNT];
    static p2p_retest retests[MOST_NODES];
    size_t count = 0;
    for (int pairing = 0; pairing < P2P_PAIRING_COUNT; pairing++)
        for (int node = 0; node < cluster.nodes; node++) {
            int partner = p2p_partner_of(node, cluster.nodes, pairing);
            if (partner >= 0)
                results[count++] =
                    (p2p_port_result){node, partner, add_transfer(node, partner, rail)};
        }
    assert_int_equal(p2p_pair_suspects(results, count, cluster.nodes, retests), P2P_OK);
    for (int i = 0; i < RETESTS * cluster.nodes; i++) {
        int node = i / RETESTS, partner = i % RETESTS ? retests[node].far : retests[node].near;
        if (partner >= 0) {
            add_transfer(node, partner, rail);
            add_transfer(partner, node, rail);
        }
    }
}

static void build(int nodes, int bad_percent, uint64_t seed)
{
    cluster.nodes = nodes;
    cluster.bad_leaf = P2P_UNKNOWN;
    for (int port = 0; port < nodes * RAILS; port++) {
        seed = seed * 6364136223846793005U + 1442695040888963407U;
        cluster.bad[port] = (int)((seed >> 33) % 100) < bad_percent;
        cluster.places[port] =
            (p2p_port_place){port / RAILS, port % RAILS, port / RAILS / NODES_IN_A_LEAF};
    }
}

static p2p_network_causes locate(void)
{
    cluster.count = 0;
    for (int rail = 0; rail < RAILS; rail++)
        measure_rail(rail);
    p2p_network_evidence evidence = {cluster.places, cluster.nodes * RAILS, cluster.transfers,
                                     cluster.count, false};
    p2p_network_causes causes;
    assert_int_equal(p2p_locate_in_network(&evidence, &causes), P2P_OK);
    return causes;
}

/* The causes from `first` on must be exactly the bad ports. */
static void assert_bad_ports(const p2p_network_causes *causes, size_t first)
{
    for (size_t i = first; i < causes->count; i++) {
        assert_int_equal(causes->items[i].part, P2P_PART_PORT);
        assert_true(cluster.bad[causes->items[i].port]);
        cluster.bad[causes->items[i].port] = false;
    }
    for (int port = 0; port < cluster.nodes * RAILS; port++)
        assert_false(cluster.bad[port]);
}

static void every_bad_port_is_named_and_no_other(void **state)
{
    (void)state;
    static const int sizes[] = {5, 32, 33, 1000, MOST_NODES};
    for (uint64_t seed = 0; seed < 4 * P2P_COUNT(sizes); seed++) {
        int nodes = sizes[seed % P2P_COUNT(sizes)];
        build(nodes, nodes < 100 ? 3 : 1, seed);
        p2p_network_causes causes = locate();
        assert_bad_ports(&causes, 0);
        p2p_network_causes_free(&causes);
    }
}

static void a_wider_part_is_named_beside_a_port(void **state)
{
    (void)state;
    static const p2p_network_part parts[] = {P2P_PART_LEAF, P2P_PART_NODE, P2P_PART_RAIL};
    for (size_t i = 0; i < P2P_COUNT(parts); i++) {
        build(128, 0, 0);
        bool in_part[128 * RAILS];
        for (int port = 0; port < 128 * RAILS; port++) {
            const p2p_port_place *place = &cluster.places[port];
            in_part[port] = 3 == (parts[i] == P2P_PART_LEAF   ? place->leaf
                                  : parts[i] == P2P_PART_NODE ? place->node
                                                              : place->rail);
            cluster.bad[port] = in_part[port] && parts[i] != P2P_PART_LEAF;
        }
        cluster.bad_leaf = parts[i] == P2P_PART_LEAF ? 3 : P2P_UNKNOWN;
        cluster.bad[50 * RAILS] = true;
        p2p_network_causes causes = locate();
        assert_int_equal(causes.count, 2);
        size_t port = causes.items[1].part == P2P_PART_PORT, wide = 1 - port;
        assert_int_equal(causes.items[wide].part, parts[i]);
        assert_true(in_part[causes.items[wide].port]);
        assert_int_equal(causes.items[port].part, P2P_PART_PORT);
        assert_int_equal(causes.items[port].port, 50 * RAILS);
        p2p_network_causes_free(&causes);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(every_bad_port_is_named_and_no_other),
                                       cmocka_unit_test(a_wider_part_is_named_beside_a_port)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
