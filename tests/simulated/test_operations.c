/* What the runner makes of descriptors that are not in the test table. */
#include "ops/args.h"
#include "probe/os.h"
#include "run/runner.h"
#include "sim/sim.h"

#include <setjmp.h>
#include <stdarg.h>

#include <cmocka.h>

static p2p_row measure(const p2p_op *op)
{
    sim_restart();
    p2p_set *set;
    assert_int_equal(p2p_set_open(&(p2p_selection){.include = "0,1"}, &set), P2P_OK);
    p2p_transfer transfer = {op, {P2P_END_GPU, 0, 0}, {P2P_END_GPU, 0, 1}, 64 * P2P_KIB};
    p2p_settings settings = {.tests = UINT64_C(1) << (p2p_test_find("custom") - p2p_tests),
                             .samples = 1,
                             .transfers = &transfer,
                             .transfer_count = 1};
    p2p_run run;
    p2p_runner *runner;
    p2p_run_init(&run, p2p_os_source());
    assert_int_equal(p2p_machine_copy(p2p_set_machine(set), &run.machine), P2P_OK);
    assert_int_equal(p2p_runner_open(set, NULL, &settings, NULL, &run, &runner), P2P_OK);
    assert_int_equal(p2p_runner_measure(runner), P2P_OK);
    p2p_row row = run.rows[run.row_count - 1];
    p2p_runner_close(runner);
    p2p_run_free(&run);
    p2p_set_close(set);
    return row;
}

static int store_rows(const p2p_op_args *args)
{
    return p2p_launch_write(args->stream, args->dst, args->sms);
}

static int copy_gaps_too(const p2p_op_args *args)
{
    return cudaMemcpyAsync(args->dst.at, args->src.at, args->dst.bytes, cudaMemcpyDefault,
                           args->stream);
}

static int do_nothing(const p2p_op_args *args)
{
    return args ? cudaSuccess : cudaErrorInvalidValue;
}

static void a_strided_store_is_verified_and_counted_by_its_rows(void **state)
{
    (void)state;
    p2p_row row = measure(&(p2p_op){
        .kernel = true, .in_registers = true, .width = 512, .pitch = 4096, .enqueue = store_rows});
    assert_int_equal(row.status, P2P_ROW_OK);
    assert_int_equal(row.bytes, 64 * P2P_KIB);
    assert_int_equal(row.working_set, 512 * P2P_KIB);
}

static void touched_gaps_and_missing_rows_are_corrupt(void **state)
{
    (void)state;
    p2p_op op = *p2p_test_find("copy_2d")->op;
    assert_int_equal(measure(&op).status, P2P_ROW_OK);
    op.enqueue = copy_gaps_too;
    assert_int_equal(measure(&op).status, P2P_ROW_CORRUPT);
    op.enqueue = do_nothing;
    assert_int_equal(measure(&op).status, P2P_ROW_CORRUPT);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_strided_store_is_verified_and_counted_by_its_rows),
        cmocka_unit_test(touched_gaps_and_missing_rows_are_corrupt),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
