/* p2p_locate(): planted faults are named, and nothing else is. */
#include "verdict/locate.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stdlib.h>

#include <cmocka.h>

enum {
    HOSTS = 6,
    GPUS_IN_A_HOST = 4,
    GPUS = HOSTS * GPUS_IN_A_HOST
};

/* Every direction is observed once, and is bad if any of the components covers it. */
static p2p_causes locate(const p2p_component *faulty, size_t count)
{
    static p2p_observation seen[GPUS * GPUS];
    static unsigned char link_types[GPUS * GPUS];
    p2p_machine machine = {0};
    for (int slot = 0; slot < GPUS; slot++) {
        if (slot % GPUS_IN_A_HOST == 0)
            assert_non_null(p2p_machine_add_host(&machine, "node"));
        assert_non_null(
            p2p_machine_add_gpu(&machine, slot / GPUS_IN_A_HOST, slot % GPUS_IN_A_HOST));
    }
    for (int at = 0; at < GPUS * GPUS; at++) {
        int src = at / GPUS, dst = at % GPUS;
        seen[at] = (p2p_observation){src, dst, .one_way = true, .origin = (size_t)at};
        for (size_t i = 0; i < count && src != dst; i++)
            seen[at].weight += p2p_component_covers(faulty[i], src, dst) * (src < dst ? 2 : 1);
    }
    p2p_causes causes;
    assert_int_equal(
        p2p_locate(seen, P2P_COUNT(seen), (p2p_wiring){GPUS, link_types, &machine}, &causes),
        P2P_OK);
    p2p_machine_free(&machine);
    return causes;
}

static void assert_found(const p2p_component *faulty, size_t count)
{
    p2p_causes causes = locate(faulty, count);
    assert_int_equal(causes.count, count);
    for (size_t i = 0; i < count; i++) {
        int matches = 0;
        for (size_t k = 0; k < causes.count; k++)
            matches += p2p_component_equal(faulty[i], causes.items[k].component);
        assert_int_equal(matches, 1);
    }
    free(causes.items);
}

static p2p_component host(int number)
{
    return P2P_HOST(number * GPUS_IN_A_HOST, (number + 1) * GPUS_IN_A_HOST - 1);
}

static void each_kind_of_component_is_named(void **state)
{
    (void)state;
    assert_found(NULL, 0);
    assert_found(&P2P_NODE, 1);
    for (int first = 0; first < HOSTS; first++) {
        int second = (first + 2) % HOSTS, third = (first + 5) % HOSTS * GPUS_IN_A_HOST;
        p2p_component mixed[] = {host(first),
                                 P2P_GPU(second * GPUS_IN_A_HOST + first % GPUS_IN_A_HOST),
                                 {third, third + 2}};
        for (size_t i = 0; i < P2P_COUNT(mixed); i++)
            assert_found(&mixed[i], 1);
        assert_found(mixed, P2P_COUNT(mixed));
        assert_found((p2p_component[]){host(first), host(second)}, 2);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(each_kind_of_component_is_named)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
