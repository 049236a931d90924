/* Sizes, durations and transfers as users write them, and the order statistics. */
#include "model/stats.h"
#include "plan/transfers.h"

#include <ctype.h>
#include <math.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

#include <cmocka.h>

#define PICK(array) ((array)[below(P2P_COUNT(array))])

static unsigned short seed[3] = {1, 2, 3};

static size_t below(size_t bound)
{
    return (size_t)nrand48(seed) % bound;
}

static int64_t size_of(const char *text)
{
    int64_t bytes;
    return p2p_parse_size(text, &bytes) == P2P_OK ? bytes : P2P_UNKNOWN;
}

static void a_size_is_read_back_from_its_label(void **state)
{
    (void)state;
    for (int i = 0; i < 2000; i++) {
        int64_t bytes = (int64_t)(1 + below(1 << 20)) << below(21);
        assert_int_equal(size_of(p2p_size_label(bytes).text), bytes);
    }
    assert_int_equal(size_of("1.5 gb"), 1500000000);
    assert_int_equal(size_of("4k"), 4096);
    assert_int_equal(size_of("4kB"), 4000);
    assert_int_equal(size_of(".5MiB"), 524288);
    const char *bad[] = {"", "0", "-1", "MiB", "1,5GB", "1.2.3", "1e6", "0x10", "1025GiB", "4 4"};
    for (size_t i = 0; i < P2P_COUNT(bad); i++)
        assert_int_equal(size_of(bad[i]), P2P_UNKNOWN);
}

static void a_duration_is_its_number_times_its_unit(void **state)
{
    (void)state;
    static const char *const units[] = {"", "ms", "s", " S", "m", "min", "h"};
    static const double factors[] = {1, 0.001, 1, 1, 60, 60, 3600};
    double seconds;
    for (int i = 0; i < 2000; i++) {
        size_t hundredths = 1 + below(70000), unit = below(P2P_COUNT(units));
        p2p_label label;
        P2P_TEXT(label.text, "%zu.%02zu%s", hundredths / 100, hundredths % 100, units[unit]);
        assert_int_equal(p2p_parse_duration(label.text, &seconds), P2P_OK);
        assert_true(fabs(seconds / ((double)hundredths / 100 * factors[unit]) - 1) < 1e-12);
    }
    const char *bad[] = {"", "0s", "-5s", "s", "5 parsecs", "1h30m", "31d", "inf", "nan"};
    for (size_t i = 0; i < P2P_COUNT(bad); i++)
        assert_int_equal(p2p_parse_duration(bad[i], &seconds), P2P_ERR_USAGE);
}

/* Appends a random transfer from the given GPU, spelled in a random way. */
static p2p_transfer append_transfer(char *text, size_t size, int src)
{
    static const char *const arrows[] = {"->", " -> ", ",", ";", "\t", ":", " "};
    static const char *const breaks[] = {"\n", "\r\n", ", ", "\n\n", " # gpu9->gpu9\n", "#\r"};
    static const char *const tests[] = {"", "copy_push", "copy_pull", "write", "read", "tma_read"};
    const char *name = PICK(tests), *arrow = PICK(arrows), *end = PICK(breaks);
    p2p_transfer transfer = {*name ? p2p_test_find(name)->op : &p2p_op_copy,
                             {P2P_END_GPU, 0, src},
                             {P2P_END_GPU, 0, 0},
                             0};
    transfer.dst.index = (int)below(72);
    if (below(2))
        transfer.bytes = (int64_t)(1 + below(999)) * (below(2) ? P2P_MIB : 1);
    size_t used = strlen(text);
    p2p_text(text + used, size - used, "gpu%d%sgpu%d %s %s%s", src, arrow, transfer.dst.index, name,
             transfer.bytes ? p2p_size_label(transfer.bytes).text : "", end);
    return transfer;
}

static void transfers_read_alike_however_they_are_spelled(void **state)
{
    (void)state;
    for (int round = 0; round < 300; round++) {
        p2p_transfer written[P2P_MAX_TRANSFERS], read[P2P_MAX_TRANSFERS];
        char text[8192] = "";
        size_t count = 1 + below(P2P_MAX_TRANSFERS), found;
        for (size_t i = 0; i < count; i++)
            written[i] = append_transfer(text, sizeof text, (int)i);
        for (char *c = text; *c && round % 2; c++)
            *c = (char)toupper((unsigned char)*c);
        assert_int_equal(p2p_parse_transfers(text, read, &found), P2P_OK);
        assert_int_equal(found, count);
        for (size_t i = 0; i < count; i++) {
            assert_true(p2p_endpoint_equal(read[i].src, written[i].src));
            assert_true(p2p_endpoint_equal(read[i].dst, written[i].dst));
            assert_ptr_equal(read[i].op, written[i].op);
            assert_int_equal(read[i].bytes, written[i].bytes);
        }
    }
}

static void a_doubtful_transfer_is_refused_with_its_cause(void **state)
{
    (void)state;
    static const char *const cases[][2] = {
        {"# none", "no transfer"},
        {"gpu0->gpu1\ngpu2\ngpu3", "line 2: gpu2 has no destination"},
        {"dst,src\ngpu0,gpu1", "must be src and dst, in that order"},
        {"My links\nsrc,dst\ngpu0,cpu1", "line 3: 'cpu1' is not an endpoint"},
        {"gup0->gup1\ngpu0->gpu1", "line 1: 'gup0' is not an endpoint"},
        {"gpu0->all", "'all' is not an endpoint"},
        {"gpu0->gpu1 pingpong", "'pingpong' is none of"},
        {"gpu0->gpu1 read write", "second test"},
        {"gpu0->gpu1 1,5GiB", "second size"},
        {"gpu0->gpu1, gpu0->gpu1 write", "run twice"},
        {"numa0->numa1", "must be a GPU"},
        {"gpu1<-gpu0", "is not an endpoint"},
        {"gpu0<->gpu1", "is not an endpoint"},
    };
    for (size_t i = 0; i < P2P_COUNT(cases); i++) {
        p2p_transfer transfers[P2P_MAX_TRANSFERS];
        size_t count;
        assert_int_equal(p2p_parse_transfers(cases[i][0], transfers, &count), P2P_ERR_USAGE);
        assert_non_null(strstr(p2p_last_error(), cases[i][1]));
    }
}

/* The standard error of a quantile of n values, uniform on 0 to 1, is sqrt(q (1 - q) / n). */
static void the_stated_error_of_a_quantile_is_its_real_scatter(void **state)
{
    (void)state;
    enum {
        REPEATS = 1000,
        VALUES = 200
    };
    static const double shares[] = {0.5, 0.95};
    for (size_t s = 0; s < P2P_COUNT(shares); s++) {
        double squares = 0, stated = 0, values[VALUES];
        for (int repeat = 0; repeat < REPEATS; repeat++) {
            for (int i = 0; i < VALUES; i++)
                values[i] = erand48(seed);
            p2p_sort(values, VALUES);
            squares += pow(p2p_quantile(values, VALUES, shares[s]) - shares[s], 2) / REPEATS;
            stated += p2p_quantile_error(values, VALUES, shares[s]) / REPEATS;
        }
        /* It takes the wider side, so it errs on the side of doubt. */
        assert_true(stated > 0.95 * sqrt(squares) && stated < 1.4 * sqrt(squares));
    }
    assert_true(isnan(p2p_quantile(NULL, 0, 0.5)) && isnan(p2p_quantile_error(shares, 1, 0.5)));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_size_is_read_back_from_its_label),
        cmocka_unit_test(a_duration_is_its_number_times_its_unit),
        cmocka_unit_test(transfers_read_alike_however_they_are_spelled),
        cmocka_unit_test(a_doubtful_transfer_is_refused_with_its_cause),
        cmocka_unit_test(the_stated_error_of_a_quantile_is_its_real_scatter),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
