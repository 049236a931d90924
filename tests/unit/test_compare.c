#include "compare/compare.h"

#include <math.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

#include <cmocka.h>

enum {
    GPUS = 4,
    MAX_RUNS = 12
};

typedef struct fixture {
    p2p_run olds[MAX_RUNS], new;
    p2p_baseline baseline;
    p2p_regression_check check;
    p2p_comparison result;
} fixture;

static p2p_endpoint gpu(int index)
{
    return (p2p_endpoint){P2P_END_GPU, 0, index};
}

static const p2p_endpoint numa0 = {P2P_END_NUMA, 0, 0};

static p2p_row *add(p2p_run *run, const char *test, p2p_endpoint src, p2p_endpoint dst,
                    p2p_path path, double value)
{
    p2p_row *row = p2p_run_add_row(run, p2p_test_find(test), src, dst);
    assert_non_null(row);
    row->executor = src.kind == P2P_END_GPU ? src : dst;
    row->path = path;
    row->bytes = 64 * P2P_MIB;
    row->value = value;
    row->precision = 0.001;
    return row;
}

/* GPU i sits on bus buses[i]. Each direction has its own rate, so a wrong match shows. */
static void build(p2p_run *run, const int *buses, int gpus)
{
    p2p_run_free(run);
    run->verdict = P2P_VERDICT_PASS;
    assert_non_null(p2p_machine_add_host(&run->machine, "node"));
    for (int i = 0; i < gpus; i++) {
        p2p_gpu *added = p2p_machine_add_gpu(&run->machine, 0, i);
        P2P_TEXT(added->info.name, "NVIDIA Model");
        P2P_TEXT(added->info.pci, "0000:%02x:00.0", buses[i]);
    }
    assert_int_equal(p2p_machine_add_links(&run->machine), P2P_OK);
    for (int a = 0; a < gpus; a++) {
        add(run, "copy_push", gpu(a), gpu(a), P2P_PATH_LOCAL, 1500);
        add(run, "copy_push", gpu(a), numa0, P2P_PATH_PCIE, 52);
        for (int b = 0; b < gpus; b++) {
            int position_a = buses[a] % 16, position_b = buses[b] % 16;
            double rate = 100 * position_a + 20 * position_b;
            if (a == b)
                continue;
            p2p_machine_link(&run->machine, a, b)->path = P2P_PATH_NVLINK;
            add(run, "copy_push", gpu(a), gpu(b), P2P_PATH_NVLINK, rate);
            add(run, "copy_bidir", gpu(a), gpu(b), P2P_PATH_NVLINK, rate);
            add(run, "read_latency", gpu(a), gpu(b), P2P_PATH_NVLINK, 800);
        }
    }
}

static const int usual_buses[GPUS] = {1, 2, 3, 4};

static int set_up(void **state)
{
    fixture *f = *state = calloc(1, sizeof *f);
    for (int i = 0; i < MAX_RUNS; i++)
        build(&f->olds[i], usual_buses, GPUS);
    build(&f->new, usual_buses, GPUS);
    f->baseline = (p2p_baseline){.runs = f->olds, .run_count = 1};
    f->check.tolerance = NAN;
    return 0;
}

static int tear_down(void **state)
{
    fixture *f = *state;
    for (int i = 0; i < MAX_RUNS; i++)
        p2p_run_free(&f->olds[i]);
    p2p_run_free(&f->new);
    p2p_comparison_free(&f->result);
    p2p_comparison_free(&f->baseline.latest);
    free(f);
    return 0;
}

static p2p_row *find(p2p_run *run, const char *test, p2p_endpoint src, p2p_endpoint dst)
{
    p2p_row *row = run->rows;
    while (strcmp(row->test->name, test) != 0 || !p2p_endpoint_equal(row->src, src) ||
           !p2p_endpoint_equal(row->dst, dst))
        assert_true(++row < run->rows + run->row_count);
    return row;
}

static p2p_verdict compare(fixture *f)
{
    p2p_comparison_free(&f->result);
    assert_int_equal(p2p_compare(&f->baseline, &f->new, f->check, &f->result), P2P_OK);
    return f->result.verdict;
}

static void assert_one_failure(fixture *f, const char *kind, const char *subject)
{
    assert_int_equal(compare(f), P2P_VERDICT_FAIL);
    assert_int_equal(f->result.finding_count, 1);
    assert_string_equal(f->result.findings[0].kind, kind);
    assert_string_equal(f->result.findings[0].subject, subject);
}

static void improvements_pass_in_rate_and_latency(void **state)
{
    fixture *f = *state;
    find(&f->new, "copy_push", gpu(0), gpu(1))->value *= 2;
    find(&f->new, "read_latency", gpu(0), gpu(1))->value /= 2;
    assert_int_equal(compare(f), P2P_VERDICT_PASS);
    assert_int_equal(f->result.counts[P2P_MATCH_BETTER], 2);
    find(&f->new, "read_latency", gpu(0), gpu(1))->value *= 3;
    assert_one_failure(f, "baseline-regression", "gpu0->gpu1");
}

static void a_slow_direction_is_one_finding(void **state)
{
    fixture *f = *state;
    find(&f->new, "copy_push", gpu(2), gpu(1))->value *= 0.96;
    find(&f->new, "copy_bidir", gpu(2), gpu(1))->value *= 0.9;
    find(&f->new, "copy_bidir", gpu(1), gpu(2))->value *= 0.9;
    assert_one_failure(f, "baseline-regression", "gpu2->gpu1");
    assert_non_null(strstr(f->result.findings[0].evidence, "copy_push gpu2->gpu1"));
    f->check.tolerance = 0.11;
    assert_int_equal(compare(f), P2P_VERDICT_PASS);
}

static void slow_pairs_reduce_to_a_gpu_or_the_node(void **state)
{
    fixture *f = *state;
    for (int peer = 0; peer < 3; peer++)
        find(&f->new, "copy_push", gpu(peer), gpu(3))->value *= 0.9;
    assert_one_failure(f, "baseline-regression", "gpu3");
    for (size_t i = 0; i < f->new.row_count; i++)
        f->new.rows[i].value /= 2;
    assert_one_failure(f, "baseline-regression", "node");
}

static void gpus_match_by_position(void **state)
{
    fixture *f = *state;
    build(&f->new, (int[]){3, 1, 4, 2}, GPUS);
    assert_int_equal(compare(f), P2P_VERDICT_PASS);
    assert_int_equal(f->result.counts[P2P_MATCH_SAME], f->new.row_count);
    /* Another host, which shares some addresses but not their order. */
    build(&f->olds[0], (int[]){0x01, 0x12, 0x13, 0x14}, GPUS);
    build(&f->new, (int[]){0x24, 0x01, 0x13, 0x02}, GPUS);
    assert_int_equal(compare(f), P2P_VERDICT_PASS);
    assert_int_equal(f->result.counts[P2P_MATCH_SAME], f->new.row_count);
}

static void a_missing_gpu_is_lost_and_the_rest_still_match(void **state)
{
    fixture *f = *state;
    build(&f->new, (int[]){1, 3, 4}, 3);
    f->check.subset = true;
    assert_one_failure(f, "baseline-lost", "gpu1");
    assert_string_equal(f->result.findings[0].identity, "0000:02:00.0");
    assert_int_equal(f->result.counts[P2P_MATCH_SAME], f->new.row_count);
}

static void a_gpu_is_lost_however_the_baselines_runs_number_it(void **state)
{
    fixture *f = *state;
    build(&f->olds[1], (int[]){2, 1, 3, 4}, GPUS);
    build(&f->olds[2], (int[]){4, 3, 2, 1}, GPUS);
    f->baseline.run_count = 3;
    build(&f->new, (int[]){1, 3, 4}, 3);
    assert_one_failure(f, "baseline-lost", "gpu2");
    assert_string_equal(f->result.findings[0].identity, "0000:02:00.0");
}

static void a_job_with_other_gpus_of_the_host_compares(void **state)
{
    fixture *f = *state;
    p2p_run *runs[] = {&f->olds[0], &f->new};
    for (int i = 0; i < 2; i++) {
        build(runs[i], (int[]){1 + i}, 1);
        p2p_gpu *hidden = p2p_machine_add_gpu(&runs[i]->machine, 0, 1);
        hidden->state = P2P_GPU_HIDDEN;
        P2P_TEXT(hidden->info.pci, "0000:%02x:00.0", 2 - i);
        assert_int_equal(p2p_machine_add_links(&runs[i]->machine), P2P_OK);
    }
    assert_int_equal(compare(f), P2P_VERDICT_PASS);
    assert_int_equal(f->result.counts[P2P_MATCH_SAME], 2);
}

static void a_test_not_asked_for_is_lost_only_in_compare(void **state)
{
    fixture *f = *state;
    add(&f->olds[0], "write", gpu(0), gpu(1), P2P_PATH_NVLINK, 300);
    assert_one_failure(f, "baseline-lost", "gpu0->gpu1");
    f->check.subset = true;
    assert_int_equal(compare(f), P2P_VERDICT_PASS);
    add(&f->new, "write", gpu(0), gpu(1), P2P_PATH_STAGED, NAN)->status = P2P_ROW_SKIPPED;
    assert_one_failure(f, "baseline-lost", "gpu0->gpu1");
}

static void sizes_matter_only_when_chosen(void **state)
{
    fixture *f = *state;
    find(&f->new, "copy_push", gpu(0), gpu(1))->bytes *= 2;
    assert_int_equal(compare(f), P2P_VERDICT_PASS);
    assert_int_equal(p2p_run_set_fact(&f->new, P2P_FACT_SIZE, "134217728"), P2P_OK);
    assert_int_equal(compare(f), P2P_VERDICT_INCOMPLETE);
    assert_int_equal(f->result.counts[P2P_MATCH_UNJUDGED], 1);
}

static void noisy_cells_fail_only_when_strict(void **state)
{
    fixture *f = *state;
    find(&f->new, "copy_push", gpu(0), numa0)->value *= 0.94;
    assert_int_equal(compare(f), P2P_VERDICT_PASS);
    assert_int_equal(f->result.counts[P2P_MATCH_NOISY], 1);
    f->check.strict = true;
    assert_one_failure(f, "baseline-noisy", "node");
}

static void a_link_that_became_unsteady_is_listed(void **state)
{
    fixture *f = *state;
    p2p_row *old = find(&f->olds[0], "copy_push", gpu(0), gpu(1));
    old->p10 = old->value;
    find(&f->new, "copy_push", gpu(0), gpu(1))->p10 = old->value / 2;
    assert_int_equal(compare(f), P2P_VERDICT_PASS);
    assert_int_equal(f->result.counts[P2P_MATCH_NOISY], 1);
}

static void a_hosts_known_slow_state_is_no_regression(void **state)
{
    fixture *f = *state;
    p2p_row *row = find(&f->new, "copy_push", gpu(0), numa0);
    row->value = 46;
    assert_int_equal(compare(f), P2P_VERDICT_PASS);
    f->baseline.run_count = MAX_RUNS;
    assert_one_failure(f, "baseline-regression", "gpu0");
    find(&f->olds[0], "copy_push", gpu(0), numa0)->p10 = 40;
    assert_int_equal(compare(f), P2P_VERDICT_PASS);
    row->value = 0.85 * 52;
    f->new.machine.gpus[0].other_processes = 0;
    f->new.machine.gpus[0].utilization = 60; /* left over from the job before */
    assert_one_failure(f, "baseline-regression", "gpu0");
    row->rechecked = true; /* so the load outlasted a rest */
    assert_int_equal(compare(f), P2P_VERDICT_INCOMPLETE);
}

static void a_loaded_host_is_told_from_a_slower_link(void **state)
{
    fixture *f = *state;
    p2p_row *row = find(&f->new, "copy_push", gpu(0), numa0);
    row->value = 0.8 * 52;
    row->p10 = 0.7 * row->value;
    assert_one_failure(f, "baseline-regression", "gpu0");
    row->precision = 0.02; /* its fastest samples show no ceiling */
    assert_int_equal(compare(f), P2P_VERDICT_PASS);
    assert_int_equal(f->result.counts[P2P_MATCH_NOISY], 1);
    row->value = 0.5 * 52;
    row->p10 = 0.1 * row->value;
    assert_one_failure(f, "baseline-regression", "gpu0");
}

static void a_duplex_in_the_cache_is_held_closely(void **state)
{
    fixture *f = *state;
    p2p_row *old = add(&f->olds[0], "duplex", gpu(0), numa0, P2P_PATH_PCIE, 42);
    add(&f->new, "duplex", gpu(0), numa0, P2P_PATH_PCIE, 0.85 * 42);
    assert_int_equal(compare(f), P2P_VERDICT_PASS);
    old->working_set = 2 * P2P_MIB;
    assert_one_failure(f, "baseline-regression", "gpu0");
}

static void a_busy_host_is_excused_while_its_link_is_intact(void **state)
{
    fixture *f = *state;
    add(&f->olds[0], "duplex", gpu(0), numa0, P2P_PATH_PCIE, 42)->working_set = 2 * P2P_MIB;
    p2p_row *duplex = add(&f->new, "duplex", gpu(0), numa0, P2P_PATH_PCIE, 42);
    duplex->working_set = 2 * P2P_MIB;
    p2p_row *copy = find(&f->new, "copy_push", gpu(0), numa0);
    copy->median = copy->value *= 0.7;
    assert_one_failure(f, "baseline-regression", "gpu0");
    copy->median *= 0.95;
    assert_int_equal(compare(f), P2P_VERDICT_PASS);
    duplex->value *= 0.7;
    assert_one_failure(f, "baseline-regression", "gpu0");
}

static void one_sample_proves_only_a_large_loss(void **state)
{
    fixture *f = *state;
    p2p_row *row = find(&f->new, "copy_push", gpu(0), gpu(1));
    row->sample_count = 1;
    row->value *= 0.85;
    assert_int_equal(compare(f), P2P_VERDICT_PASS);
    row->value *= 0.85;
    assert_one_failure(f, "baseline-regression", "gpu0->gpu1");
}

static void several_runs_tell_the_noise(void **state)
{
    fixture *f = *state;
    f->baseline.run_count = MAX_RUNS;
    find(&f->new, "copy_push", gpu(0), numa0)->value *= 0.94;
    assert_one_failure(f, "baseline-regression", "gpu0");
    for (int i = 0; i < MAX_RUNS; i++)
        find(&f->olds[i], "copy_push", gpu(0), numa0)->value *= i % 2 ? 0.96 : 1.04;
    assert_int_equal(compare(f), P2P_VERDICT_PASS);
    /* Failed runs would make the baseline slower and noisier. */
    for (int i = 1; i < MAX_RUNS; i += 2)
        f->olds[i].verdict = P2P_VERDICT_FAIL;
    assert_one_failure(f, "baseline-regression", "gpu0");
    assert_int_equal(f->result.runs_ignored, MAX_RUNS / 2);
}

static void steady_runs_of_other_gpus_do_not_tighten_the_check(void **state)
{
    fixture *f = *state;
    f->baseline.run_count = MAX_RUNS;
    find(&f->new, "copy_push", gpu(0), numa0)->value *= 0.94;
    assert_int_equal(compare(f), P2P_VERDICT_FAIL);
    for (int i = 0; i < GPUS; i++)
        P2P_TEXT(f->new.machine.gpus[i].info.uuid, "GPU-%d", i);
    assert_int_equal(compare(f), P2P_VERDICT_PASS);
}

static void no_noise_excuses_a_dead_link(void **state)
{
    fixture *f = *state;
    p2p_row *row = find(&f->new, "copy_push", gpu(0), gpu(1));
    row->value /= 100;
    row->precision = 0.5;
    assert_one_failure(f, "baseline-regression", "gpu0->gpu1");
}

static void a_disturbed_new_run_is_not_judged(void **state)
{
    fixture *f = *state;
    p2p_row *row = find(&f->new, "copy_push", gpu(0), gpu(1));
    row->value /= 2;
    f->new.machine.gpus[1].other_processes = 1;
    assert_int_equal(compare(f), P2P_VERDICT_INCOMPLETE);
    f->new.machine.gpus[1].other_processes = 0;
    row->sample_count = 1;
    assert_int_equal(p2p_run_set_fact(&f->new, P2P_FACT_STOPPED, "interrupted"), P2P_OK);
    assert_int_equal(compare(f), P2P_VERDICT_INCOMPLETE);
    row->status = P2P_ROW_SKIPPED;
    row->pending = true;
    assert_int_equal(compare(f), P2P_VERDICT_INCOMPLETE);
}

static const char *const one_way_tests[] = {"copy_pull", "write", "read", "tma_read"};

/* Gives both runs four more one-way rates of one link, and returns the new run's. */
static p2p_row *add_sampled(fixture *f, p2p_endpoint src, p2p_endpoint dst, p2p_path path)
{
    p2p_run *runs[] = {&f->olds[0], &f->new};
    for (size_t i = 0; i < 2 * P2P_COUNT(one_way_tests); i++) {
        p2p_row *row = add(runs[i % 2], one_way_tests[i / 2], src, dst, path, 100);
        row->median = 99.8;
        row->p10 = 99.5;
        row->sample_count = 11;
    }
    return &f->new.rows[f->new.row_count - P2P_COUNT(one_way_tests)];
}

static void a_lower_median_fails_though_the_headline_holds(void **state)
{
    fixture *f = *state;
    p2p_row *rows = add_sampled(f, gpu(2), gpu(2), P2P_PATH_LOCAL);
    rows[0].median = rows[0].p10 = 97;
    assert_int_equal(compare(f), P2P_VERDICT_PASS);
    rows[0].median = rows[0].p10 = 90;
    assert_one_failure(f, "baseline-regression", "gpu2");
    assert_non_null(strstr(f->result.findings[0].evidence, "half of the time, 90.00 GB/s"));
    f->check.tolerance = 0.12;
    assert_int_equal(compare(f), P2P_VERDICT_PASS);
}

static void low_samples_fail_only_beyond_chance(void **state)
{
    fixture *f = *state;
    p2p_row *rows = add_sampled(f, gpu(0), gpu(1), P2P_PATH_NVLINK);
    rows[0].p10 = 85;
    assert_int_equal(compare(f), P2P_VERDICT_PASS);
    rows[1].p10 = rows[2].p10 = 85;
    assert_one_failure(f, "baseline-regression", "gpu0->gpu1");
}

static void a_flaky_link_does_not_excuse_itself(void **state)
{
    fixture *f = *state;
    p2p_row *rows = add_sampled(f, gpu(0), gpu(1), P2P_PATH_NVLINK);
    rows[0].value = 90;
    rows[0].median = rows[0].p10 = 60;
    rows[0].precision = 0.2;
    assert_one_failure(f, "baseline-regression", "gpu0->gpu1");
}

static void a_host_link_may_swing_but_not_collapse(void **state)
{
    fixture *f = *state;
    p2p_row *rows = add_sampled(f, numa0, gpu(3), P2P_PATH_PCIE);
    for (size_t i = 0; i < P2P_COUNT(one_way_tests); i++)
        rows[i].median = rows[i].p10 = 68;
    assert_int_equal(compare(f), P2P_VERDICT_PASS);
    for (size_t i = 0; i < P2P_COUNT(one_way_tests); i++)
        rows[i].median = rows[i].p10 = 50;
    assert_one_failure(f, "baseline-regression", "gpu3");
}

static void a_loss_that_the_controls_share_is_no_regression(void **state)
{
    fixture *f = *state;
    p2p_row *suspect = find(&f->new, "copy_push", gpu(0), gpu(1)),
            *control = find(&f->new, "copy_push", gpu(2), gpu(3));
    suspect->rechecked = control->rechecked = control->control = true;
    control->samples = calloc(++control->samples_kept, sizeof *control->samples);
    control->samples[0] = (p2p_sample){.value = (float)control->value, .superseded = true};
    suspect->value *= 0.95;
    assert_one_failure(f, "baseline-regression", "gpu0->gpu1");
    control->value *= 0.95;
    assert_int_equal(compare(f), P2P_VERDICT_PASS);
    suspect->value *= 0.96;
    assert_int_equal(compare(f), P2P_VERDICT_FAIL);
    assert_string_equal(f->result.findings[0].subject, "gpu0->gpu1");
}

static void what_a_stopped_baseline_lacks_is_not_passed(void **state)
{
    fixture *f = *state;
    add(&f->new, "write", gpu(0), gpu(1), P2P_PATH_NVLINK, 300);
    assert_int_equal(compare(f), P2P_VERDICT_PASS);
    assert_int_equal(p2p_run_set_fact(&f->olds[0], P2P_FACT_STOPPED, "interrupted"), P2P_OK);
    assert_int_equal(compare(f), P2P_VERDICT_INCOMPLETE);
}

static void simulated_runs_never_meet_measured_ones(void **state)
{
    fixture *f = *state;
    f->new.source = P2P_SOURCE_SIMULATED;
    assert_int_equal(p2p_baseline_admits(&f->baseline, f->new.source), P2P_ERR_UNSUPPORTED);
    assert_int_equal(compare(f), P2P_VERDICT_INCOMPLETE);
    assert_int_equal(f->result.match_count + f->result.by_path.count, 0);
    assert_string_equal(f->result.findings[0].kind, "baseline-incomparable");
}

static void unlike_machines_get_ratios_and_a_crossover(void **state)
{
    fixture *f = *state;
    for (int i = 0; i < GPUS; i++)
        P2P_TEXT(f->new.machine.gpus[i].info.name, "Other");
    for (size_t i = 0; i < f->new.row_count; i++)
        if (f->new.rows[i].path == P2P_PATH_NVLINK) {
            f->new.rows[i].path = P2P_PATH_PCIE;
            f->new.rows[i].value /= 10;
        }
    const double old_curve[] = {1, 10, 100, 300}, new_curve[] = {2, 15, 25, 26};
    for (int i = 0; i < 4; i++) {
        p2p_row *points[] = {
            add(&f->olds[0], "copy_push", gpu(0), gpu(1), P2P_PATH_NVLINK, old_curve[i]),
            add(&f->new, "copy_push", gpu(2), gpu(3), P2P_PATH_PCIE, new_curve[i])};
        for (int side = 0; side < 2; side++) {
            points[side]->series = P2P_SERIES_SIZE;
            points[side]->bytes = P2P_KIB << (4 * i);
        }
    }
    assert_int_equal(compare(f), P2P_VERDICT_INCOMPLETE);
    const p2p_path_ratio *copies = &f->result.by_path.list[0];
    assert_int_equal(copies->paths[0], P2P_PATH_NVLINK);
    assert_int_equal(copies->paths[1], P2P_PATH_PCIE);
    assert_true(fabs(copies->medians[1] / copies->medians[0] - 0.1) < 1e-9);
    assert_int_equal(copies->leader, 0);
    assert_int_equal(copies->overtakes, 256 * P2P_KIB);
}

static void a_second_look_replaces_the_first(void **state)
{
    fixture *f = *state;
    p2p_row *row = find(&f->new, "copy_push", gpu(0), gpu(1));
    row->value /= 2;
    assert_int_equal(p2p_baseline_apply(&f->baseline, &f->new, NAN, false), P2P_OK);
    p2p_baseline_mark_suspects(&f->baseline, &f->new);
    assert_int_equal(f->new.finding_count, 1);
    for (size_t i = 0; i < f->new.row_count; i++)
        assert_int_equal(f->new.rows[i].suspect, &f->new.rows[i] == row);
    row->value *= 2;
    assert_int_equal(p2p_baseline_apply(&f->baseline, &f->new, NAN, false), P2P_OK);
    assert_int_equal(f->new.finding_count, 0);
}

#define CASE(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        CASE(improvements_pass_in_rate_and_latency),
        CASE(a_slow_direction_is_one_finding),
        CASE(slow_pairs_reduce_to_a_gpu_or_the_node),
        CASE(gpus_match_by_position),
        CASE(a_missing_gpu_is_lost_and_the_rest_still_match),
        CASE(a_gpu_is_lost_however_the_baselines_runs_number_it),
        CASE(a_job_with_other_gpus_of_the_host_compares),
        CASE(a_test_not_asked_for_is_lost_only_in_compare),
        CASE(sizes_matter_only_when_chosen),
        CASE(noisy_cells_fail_only_when_strict),
        CASE(a_link_that_became_unsteady_is_listed),
        CASE(a_hosts_known_slow_state_is_no_regression),
        CASE(a_loaded_host_is_told_from_a_slower_link),
        CASE(a_duplex_in_the_cache_is_held_closely),
        CASE(several_runs_tell_the_noise),
        CASE(a_busy_host_is_excused_while_its_link_is_intact),
        CASE(one_sample_proves_only_a_large_loss),
        CASE(steady_runs_of_other_gpus_do_not_tighten_the_check),
        CASE(no_noise_excuses_a_dead_link),
        CASE(a_disturbed_new_run_is_not_judged),
        CASE(a_loss_that_the_controls_share_is_no_regression),
        CASE(a_lower_median_fails_though_the_headline_holds),
        CASE(low_samples_fail_only_beyond_chance),
        CASE(a_flaky_link_does_not_excuse_itself),
        CASE(a_host_link_may_swing_but_not_collapse),
        CASE(what_a_stopped_baseline_lacks_is_not_passed),
        CASE(simulated_runs_never_meet_measured_ones),
        CASE(unlike_machines_get_ratios_and_a_crossover),
        CASE(a_second_look_replaces_the_first),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
