#include "trend/shifts.h"

#include <math.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdint.h>
#include <stdlib.h>

#include <cmocka.h>

enum {
    RUNS = 30,
    SEEDS = 1000
};
#define NOISE 0.003
#define LEAST 0.02

typedef double shape(int run);

/* The lasting shifts of a shape with normal noise, of which `first` gets the earliest. */
static int count_lasting(shape *level, unsigned short seed, p2p_shift *first)
{
    unsigned short state[3] = {seed, (unsigned short)(seed * 31), 7};
    double series[RUNS], scratch[2 * (RUNS + 1)];
    for (int run = 0; run < RUNS; run++) {
        double radius = sqrt(-2 * log(1 - erand48(state)));
        series[run] = level(run) + NOISE * radius * cos(2 * M_PI * erand48(state));
    }
    p2p_shift shifts[P2P_MAX_SHIFTS];
    int lasting = 0;
    for (size_t i = p2p_find_shifts(series, RUNS, NOISE, LEAST, scratch, shifts); i-- > 0;)
        if (shifts[i].lasting) {
            *first = shifts[i];
            lasting++;
        }
    return lasting;
}

static double flat(int run)
{
    return run * 0.0;
}
static double one_bad_run(int run)
{
    return run == 12 ? -0.2 : 0;
}
static double one_lucky_run(int run)
{
    return run == 12 ? 0.05 : 0;
}
static double repaired_drift(int run)
{
    return run < RUNS - 1 ? -0.0025 * run : 0;
}
static double step(int run)
{
    return run >= 20 ? -0.04 : 0;
}
static double drift(int run)
{
    return -0.0025 * run;
}
static double small_steps(int run)
{
    return run < 10 ? 0 : run < 20 ? -0.015 : -0.03;
}
static double levelled_drift(int run)
{
    return -0.005 * fmin(run, 10);
}

static void what_has_not_lasted_is_no_loss(void **state)
{
    (void)state;
    shape *const shapes[] = {flat, one_bad_run, one_lucky_run, repaired_drift};
    for (size_t i = 0; i < sizeof shapes / sizeof *shapes; i++) {
        int alarms = 0;
        p2p_shift shift;
        for (int seed = 0; seed < SEEDS; seed++)
            alarms += count_lasting(shapes[i], (unsigned short)seed, &shift) > 0;
        assert_in_range(alarms, 0, i == 0 ? 0 : SEEDS / 100);
    }
}

static void a_loss_is_found_whatever_its_shape(void **state)
{
    (void)state;
    shape *const shapes[] = {step, drift, small_steps, levelled_drift};
    for (size_t i = 0; i < sizeof shapes / sizeof *shapes; i++) {
        int found = 0;
        p2p_shift shift;
        for (int seed = 0; seed < SEEDS; seed++)
            found += count_lasting(shapes[i], (unsigned short)seed, &shift) > 0;
        assert_in_range(found, SEEDS * 99 / 100, SEEDS);
    }
}

static void a_step_is_told_from_a_drift(void **state)
{
    (void)state;
    int steps = 0, drifts = 0;
    for (int seed = 0; seed < SEEDS; seed++) {
        p2p_shift shift;
        steps += count_lasting(step, (unsigned short)seed, &shift) == 1 && !shift.drift &&
                 shift.first == 20 && fabs(shift.change + 0.04) < 0.005;
        drifts += count_lasting(drift, (unsigned short)seed, &shift) == 1 && shift.drift &&
                  shift.first < 6;
    }
    assert_in_range(steps, SEEDS * 99 / 100, SEEDS);
    assert_in_range(drifts, SEEDS * 99 / 100, SEEDS);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(what_has_not_lasted_is_no_loss),
        cmocka_unit_test(a_loss_is_found_whatever_its_shape),
        cmocka_unit_test(a_step_is_told_from_a_drift),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
