/* p2p_measure_pair(): the whole runner, on a plan of one link. */
#include "run/runner.h"

#include "probe/cuda.h"
#include "probe/os.h"

static p2p_status read_figure(const p2p_run *run, p2p_figure *figure)
{
    const p2p_row *row = run->rows;
    if (run->row_count == 0)
        return p2p_fail(P2P_ERR_UNSUPPORTED, "the test has no meaning for these devices");
    static const p2p_status statuses[] = {[P2P_ROW_SKIPPED] = P2P_ERR_UNSUPPORTED,
                                          [P2P_ROW_INVALID] = P2P_ERR_CUDA,
                                          [P2P_ROW_CORRUPT] = P2P_ERR_CORRUPT,
                                          [P2P_ROW_FAILED] = P2P_ERR_CUDA,
                                          [P2P_ROW_TIMEOUT] = P2P_ERR_TIMEOUT};
    for (const p2p_row *any = row; any < run->rows + run->row_count; any++)
        if (any->status != P2P_ROW_OK)
            return p2p_fail(statuses[any->status], "%s gpu%d->gpu%d: %s", any->test->name,
                            any->src.index, any->dst.index, any->reason);
    *figure = (p2p_figure){row->value,
                           row->median,
                           row->p10,
                           row->p90,
                           p2p_unit_names[p2p_test_unit(row->test)],
                           p2p_path_names[row->path]};
    return P2P_OK;
}

p2p_status p2p_measure_pair(p2p_set *set, const char *test_name, int src, int dst,
                            p2p_figure *figure)
{
    if (!set || !test_name || !figure)
        return p2p_fail(P2P_ERR_USAGE, "the set, the test's name and the figure must not be NULL");
    P2P_TRY(p2p_cuda_usable());
    const p2p_test *test = p2p_test_find(test_name);
    if (!test)
        return p2p_fail(P2P_ERR_USAGE, "there is no test '%s'", test_name);
    if (test->pattern->concurrent ||
        !(test->pattern->alone || test->pattern->loaded || test->pattern->two_way))
        return p2p_fail(P2P_ERR_USAGE, "'%s' does not give one figure for a pair", test_name);
    int ends[] = {src, dst};
    for (size_t i = 0; i < P2P_COUNT(ends); i++)
        if (p2p_set_why_left_out(set, ends[i]))
            return p2p_fail(P2P_ERR_USAGE, "gpu%d is not in the set: %s", ends[i],
                            p2p_set_why_left_out(set, ends[i]));

    p2p_transfer only = {.src = {P2P_END_GPU, 0, src}, .dst = {P2P_END_GPU, 0, dst}};
    p2p_settings settings = {
        .profile = P2P_PROFILE_QUICK, .tests = UINT64_C(1) << (test - p2p_tests), .only = &only};
    p2p_run run;
    p2p_runner *runner = NULL;
    p2p_run_init(&run, p2p_os_source());
    p2p_status status = p2p_machine_copy(p2p_set_machine(set), &run.machine);
    if (status == P2P_OK)
        status = p2p_runner_open(set, NULL, &settings, NULL, &run, &runner);
    if (status == P2P_OK)
        status = p2p_runner_measure(runner);
    if (status == P2P_OK)
        status = read_figure(&run, figure);
    if (status == P2P_ERR_TIMEOUT)
        p2p_cuda_mark_hung();
    p2p_runner_close(runner);
    p2p_run_free(&run);
    return status;
}
