/* The importer on damaged text. tests/test_import.py checks what it makes of sound text. */
#include "import/import.h"

#include <math.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <cmocka.h>

enum {
    MAX_SAMPLE = 16384
};

static const char *const samples[] = {"nvbandwidth.txt", "cuda-sample.txt", "nvbandwidth.json"};

static size_t read_sample(const char *name, char *bytes)
{
    char path[96];
    P2P_TEXT(path, "tests/data/import/%s", name);
    FILE *file = fopen(path, "rb");
    assert_non_null(file);
    size_t size = fread(bytes, 1, MAX_SAMPLE / 2, file);
    fclose(file);
    return size;
}

/* From a buffer of exactly that size, so that a sanitizer sees any read past its end. */
static bool import(const char *bytes, size_t size, p2p_run *run)
{
    char *exact = malloc(size + (size == 0));
    assert_non_null(exact);
    memcpy(exact, bytes, size);
    p2p_status status = p2p_import(&(p2p_import_text){"text", exact, size}, NULL, "host", run);
    free(exact);
    assert_true(status == P2P_OK || status == P2P_ERR_INPUT);
    return status == P2P_OK;
}

/* Whole text may take a row's figure from a later, better matrix, which differs by under 2%. */
static void assert_known(const p2p_run *whole, const p2p_row *row)
{
    for (size_t i = 0; i < whole->row_count; i++) {
        const p2p_row *other = &whole->rows[i];
        if (other->test == row->test && p2p_endpoint_equal(other->src, row->src) &&
            p2p_endpoint_equal(other->dst, row->dst)) {
            assert_int_equal(other->status, row->status);
            assert_false(fabs(row->value / other->value - 1) > 0.02);
            return;
        }
    }
    fail_msg("a row of %s that the whole text lacks", row->test->name);
}

static void text_cut_anywhere_gives_no_wrong_figure(void **state)
{
    (void)state;
    char bytes[MAX_SAMPLE];
    for (size_t s = 0; s < 2; s++) {
        size_t size = read_sample(samples[s], bytes);
        p2p_run whole, part;
        assert_true(import(bytes, size, &whole));
        for (size_t cut = 0; cut < size; cut++) {
            if (!import(bytes, cut, &part))
                continue;
            for (size_t i = 0; i < part.row_count; i++)
                assert_known(&whole, &part.rows[i]);
            p2p_run_free(&part);
        }
        p2p_run_free(&whole);
    }
}

static size_t random_below(uint64_t *seed, size_t limit)
{
    *seed = *seed * 6364136223846793005U + 1442695040888963407U;
    return (size_t)(*seed >> 33) % limit;
}

static void damage(char *bytes, size_t size, uint64_t *seed)
{
    static const char alphabet[] = "0123456789 \n.:,()[]\"X\033\xff";
    size_t at = random_below(seed, size), from = random_below(seed, size);
    size_t length = random_below(seed, 80);
    if (random_below(seed, 2))
        bytes[at] = alphabet[random_below(seed, sizeof alphabet)];
    else
        memmove(bytes + at, bytes + from, P2P_MIN(length, size - P2P_MAX(at, from)));
}

static void damaged_text_gives_a_sound_run_or_a_refusal(void **state)
{
    (void)state;
    char bytes[MAX_SAMPLE];
    int accepted = 0;
    for (uint64_t round = 0; round < 3000; round++) {
        size_t size = read_sample(samples[round % P2P_COUNT(samples)], bytes);
        size += read_sample("topo.txt", bytes + size);
        uint64_t seed = round;
        for (uint64_t i = 0; i <= round % 8; i++)
            damage(bytes, size, &seed);
        p2p_run run;
        if (!import(bytes, size, &run))
            continue;
        accepted++;
        for (size_t i = 0; i < run.row_count; i++) {
            const p2p_row *row = &run.rows[i];
            assert_true(row->status != P2P_ROW_OK || (isfinite(row->value) && row->value >= 0));
            assert_true(row->src.kind != P2P_END_GPU ||
                        p2p_endpoint_slot(&run.machine, row->src) != P2P_UNKNOWN);
        }
        p2p_run_free(&run);
    }
    assert_in_range(accepted, 1000, 2999);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(text_cut_anywhere_gives_no_wrong_figure),
        cmocka_unit_test(damaged_text_gives_a_sound_run_or_a_refusal),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
