/* Which nodes meet over the network, and whom a suspect meets again. */
#include "plan/pairing.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stdlib.h>

#include <cmocka.h>

enum {
    MOST_NODES = 4096
};

static void pairings_are_mutual_and_give_each_node_several_partners(void **state)
{
    (void)state;
    for (int nodes = 2; nodes <= 130; nodes++) {
        int idle[P2P_PAIRING_COUNT] = {0};
        for (int node = 0; node < nodes; node++) {
            bool met[130] = {0};
            int partners = 0;
            for (int pairing = 0; pairing < P2P_PAIRING_COUNT; pairing++) {
                int partner = p2p_partner_of(node, nodes, pairing);
                idle[pairing] += partner < 0;
                if (partner < 0)
                    continue;
                assert_true(partner < nodes && partner != node);
                assert_int_equal(p2p_partner_of(partner, nodes, pairing), node);
                partners += !met[partner];
                met[partner] = true;
            }
            assert_true(partners >= P2P_MIN(nodes - 1, nodes < 12 ? 2 : 3));
        }
        for (int pairing = 0; pairing < P2P_PAIRING_COUNT; pairing++)
            assert_int_equal(idle[pairing], nodes % 2);
    }
}

/* Even bad nodes fail only to send, and odd ones in both directions. */
static size_t measure(int nodes, const bool *bad, p2p_port_result *results)
{
    size_t count = 0;
    for (int pairing = 0; pairing < P2P_PAIRING_COUNT; pairing++)
        for (int from = 0; from < nodes; from++) {
            int to = p2p_partner_of(from, nodes, pairing);
            if (to >= 0)
                results[count++] = (p2p_port_result){from, to, bad[from] || (bad[to] && to % 2)};
        }
    return count;
}

static void every_bad_port_is_retested_against_good_ones(void **state)
{
    (void)state;
    static p2p_port_result results[MOST_NODES * P2P_PAIRING_COUNT];
    static p2p_retest retests[MOST_NODES];
    const int sizes[] = {32, 33, 501, MOST_NODES};
    for (unsigned short number = 0; number < 40; number++) {
        unsigned short seed[3] = {number, number, number};
        int nodes = sizes[number % P2P_COUNT(sizes)];
        bool bad[MOST_NODES] = {0}, near[MOST_NODES] = {0}, far[MOST_NODES] = {0};
        for (int i = 0; i <= nodes / 100; i++)
            bad[nrand48(seed) % nodes] = true;
        assert_int_equal(p2p_pair_suspects(results, measure(nodes, bad, results), nodes, retests),
                         P2P_OK);
        for (int node = 0; node < nodes; node++) {
            p2p_retest retest = retests[node];
            assert_true(!bad[node] || (retest.near >= 0 && retest.far >= 0));
            if (retest.near < 0 || retest.far < 0)
                continue;
            assert_false(bad[retest.near] || bad[retest.far] || retest.near == retest.far);
            assert_false(near[retest.near] || far[retest.far]);
            assert_true(retests[retest.near].near < 0 && retests[retest.far].far < 0);
            near[retest.near] = far[retest.far] = true;
        }
    }
}

static void retests_run_alone_in_their_blocks_and_fit_the_rounds(void **state)
{
    (void)state;
    enum {
        BLOCKS = MOST_NODES / P2P_RETEST_BLOCK_NODES,
        BAD_PORTS = MOST_NODES * 8 / 100
    };
    unsigned short seed[3] = {1, 2, 3};
    uint32_t taken[BLOCKS] = {0};
    bool busy[BLOCKS][P2P_RETEST_ROUNDS] = {{0}};
    for (int i = 0; i < BAD_PORTS; i++) {
        int node = (int)(nrand48(seed) % MOST_NODES), far = (node + MOST_NODES / 2) % MOST_NODES;
        int round = p2p_take_retest_round(taken, node, far);
        assert_in_range(round, 0, P2P_RETEST_ROUNDS - 1);
        bool *one = &busy[node / P2P_RETEST_BLOCK_NODES][round],
             *other = &busy[far / P2P_RETEST_BLOCK_NODES][round];
        assert_false(*one || *other);
        *one = *other = true;
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(pairings_are_mutual_and_give_each_node_several_partners),
        cmocka_unit_test(every_bad_port_is_retested_against_good_ones),
        cmocka_unit_test(retests_run_alone_in_their_blocks_and_fit_the_rounds),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
