/* Device lists and filters, and the clique search behind them. */
#include "probe/select.h"

#include <setjmp.h>
#include <stdarg.h>

#include <cmocka.h>

/* Four usable GPUs that all reach each other, and a hidden one. */
static p2p_machine make_machine(void)
{
    p2p_machine machine = {0};
    for (int i = 0; i < 5; i++) {
        p2p_gpu *gpu = p2p_machine_add_gpu(&machine, 0, i);
        gpu->ordinal = i < 4 ? i : P2P_UNKNOWN;
        gpu->state = i < 4 ? P2P_GPU_USED : P2P_GPU_HIDDEN;
        gpu->unified_addressing = gpu->concurrent_managed = 1;
        P2P_TEXT(gpu->info.pci, "0000:%db:00.0", i);
        P2P_TEXT(gpu->info.uuid, "GPU-ab%dd0000-1111-2222-3333-444444444444", i);
    }
    assert_int_equal(p2p_machine_add_links(&machine), P2P_OK);
    for (int a = 0; a < 4; a++)
        for (int b = 0; b < 4; b++)
            p2p_machine_link(&machine, a, b)->access = a != b;
    return machine;
}

/* Frees the machine. Returns the indices that are left, as "013", or the error. */
static const char *outcome(p2p_machine machine, p2p_selection selection)
{
    static char used[8];
    p2p_status status = p2p_select(&machine, &selection);
    char *end = used;
    for (size_t slot = 0; slot < machine.gpu_count; slot++) {
        if (machine.gpus[slot].state == P2P_GPU_USED)
            *end++ = (char)('0' + slot);
        if (machine.gpus[slot].state == P2P_GPU_EXCLUDED)
            assert_string_not_equal(machine.gpus[slot].reason, "");
    }
    *end = '\0';
    p2p_machine_free(&machine);
    assert_true(status == P2P_OK || status == P2P_ERR_USAGE);
    return status == P2P_OK ? used : p2p_last_error();
}

static void lists_are_read_as_people_type_them(void **state)
{
    (void)state;
    static const char *const cases[][3] = {
        {NULL, NULL, "0123"},
        {"2,0", NULL, "02"},
        {" 1, 3 ,", "", "13"},
        {"1;1\t2\r\n", NULL, "12"},
        {"GPU1,gpu3", NULL, "13"},
        {"0-2", "gpu1", "02"},
        {"0000:2b:00.0,00000000:3B:00.0,1b:00", NULL, "123"},
        {"gpu-AB1D0000-1111-2222-3333-444444444444,GPU-ab2", NULL, "12"},
        {NULL, "0,GPU-ab3,0000:4b:00.0", "12"},
        {"1", "1", ""},
        {"4", NULL, "there is no gpu4: the last is gpu3"},
        {NULL, "2-9", "there is no gpu9: the last is gpu3"},
        {"-1", NULL, "'-1' is not a GPU's index, UUID or PCI address"},
        {"3-1", NULL, "'3-1' is not a GPU's index, UUID or PCI address"},
        {"1x", NULL, "'1x' is not a GPU's index, UUID or PCI address"},
        {"GPU-ab", NULL, "'GPU-ab' begins the UUIDs of 5 GPUs"},
        {"0001:2b:00.0", NULL, "there is no GPU '0001:2b:00.0'"},
        {"4b:00.0", NULL, "the GPU at 0000:4b:00.0 was not given to this job"},
        {" ,", NULL, "the list of devices is empty"},
    };
    for (size_t i = 0; i < P2P_COUNT(cases); i++) {
        p2p_selection selection = {.include = cases[i][0], .exclude = cases[i][1]};
        assert_string_equal(outcome(make_machine(), selection), cases[i][2]);
    }
}

static void access_one_way_is_not_enough_and_ties_go_to_low_ids(void **state)
{
    (void)state;
    for (int backward = 0; backward <= 1; backward++) {
        p2p_machine machine = make_machine();
        p2p_machine_link(&machine, backward ? 2 : 0, backward ? 0 : 2)->access = 0;
        assert_string_equal(outcome(machine, (p2p_selection){.filter = P2P_FILTER_P2P}), "013");
    }
}

static void the_filter_chooses_among_the_gpus_that_are_left(void **state)
{
    (void)state;
    p2p_machine machine = make_machine();
    p2p_machine_link(&machine, 0, 2)->access = 0;
    machine.gpus[0].state = P2P_GPU_UNAVAILABLE;
    assert_string_equal(outcome(machine, (p2p_selection){.filter = P2P_FILTER_P2P}), "123");

    machine = make_machine();
    p2p_machine_link(&machine, 0, 2)->access = 0;
    machine.gpus[0].concurrent_managed = 0;
    machine.gpus[3].unified_addressing = 0;
    assert_string_equal(outcome(machine, (p2p_selection){.filter = P2P_FILTER_UNIFIED}), "12");
}

static unsigned next_random(unsigned *seed)
{
    *seed = *seed * 1664525U + 1013904223U;
    return *seed >> 16;
}

/* Vertex 0 is the highest bit, so that the largest mask is the first in dictionary order. */
static bool holds(unsigned mask, int count, int vertex)
{
    return mask >> (count - 1 - vertex) & 1;
}

static unsigned clique_by_brute_force(int count, const bool *joined)
{
    unsigned best = 0;
    for (unsigned mask = 1; mask < 1U << count; mask++) {
        bool better = __builtin_popcount(mask) >= __builtin_popcount(best);
        for (int a = 0; a < count && better; a++)
            for (int b = 0; b < a; b++)
                better &= !holds(mask, count, a) || !holds(mask, count, b) || joined[a * count + b];
        if (better)
            best = mask;
    }
    return best;
}

static void the_clique_is_the_one_that_brute_force_finds(void **state)
{
    (void)state;
    enum {
        MOST = 11
    };
    unsigned seed = 1;
    for (int attempt = 0; attempt < 1000; attempt++) {
        int count = 1 + attempt % MOST;
        unsigned density = next_random(&seed) % 101;
        bool joined[MOST * MOST] = {0}, chosen[MOST];
        for (int a = 0; a < count; a++) {
            chosen[a] = true;
            for (int b = 0; b < a; b++)
                joined[a * count + b] = joined[b * count + a] = next_random(&seed) % 100 < density;
        }
        assert_int_equal(p2p_largest_clique(count, joined, chosen), P2P_OK);
        unsigned expected = clique_by_brute_force(count, joined);
        for (int a = 0; a < count; a++)
            assert_int_equal(chosen[a], holds(expected, count, a));
    }
}

/* Rings of five broken pairs defeat the colouring bound, unless each is searched alone. */
static void many_separate_breaks_in_a_large_machine_are_solved(void **state)
{
    (void)state;
    enum {
        COUNT = 100
    };
    bool joined[COUNT * COUNT], chosen[COUNT];
    for (int a = 0; a < COUNT; a++) {
        chosen[a] = true;
        for (int b = 0; b < COUNT; b++)
            joined[a * COUNT + b] = a / 5 != b / 5 || (a - b + 5) % 5 == 2 || (a - b + 5) % 5 == 3;
    }
    assert_int_equal(p2p_largest_clique(COUNT, joined, chosen), P2P_OK);
    for (int a = 0; a < COUNT; a++)
        assert_int_equal(chosen[a], a % 5 == 0 || a % 5 == 2);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(lists_are_read_as_people_type_them),
        cmocka_unit_test(access_one_way_is_not_enough_and_ties_go_to_low_ids),
        cmocka_unit_test(the_filter_chooses_among_the_gpus_that_are_left),
        cmocka_unit_test(the_clique_is_the_one_that_brute_force_finds),
        cmocka_unit_test(many_separate_breaks_in_a_large_machine_are_solved),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
