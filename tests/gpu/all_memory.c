/* all_memory on the first GPU: how much it covers and how fast, and whether it finds one word that
 * is changed between its two passes. */
#include "probe/os.h"
#include "run/resources.h"
#include "run/runner.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

typedef struct planter {
    p2p_runner *runner;
    bool armed;
    int64_t offset;
} planter;

static p2p_status plant(void *context, const char *doing, double share)
{
    planter *p = context;
    if (!p->armed || !doing || share < 0.5)
        return P2P_OK;
    p->armed = false;
    p->offset = p->runner->plan.buffers[0].bytes / 800 * 97 * 8;
    char *at = p2p_buffer_address(p->runner, 0) + p->offset;
    cudaError_t error = cudaMemsetAsync(
        at, 0x5a, 8, p->runner->gpus[p->runner->plan.buffers[0].gpu].streams[0].stream);
    return p2p_cuda(error, "planting a word");
}

static p2p_status measure(p2p_set *set, planter *p, p2p_row *row, double *seconds)
{
    p2p_settings settings = {.tests = UINT64_C(1) << (p2p_test_find("all_memory") - p2p_tests)};
    p2p_observer observer = {.progress = plant, .context = p};
    p2p_run run;
    p2p_run_init(&run, p2p_os_source());
    p2p_status status = p2p_machine_copy(p2p_set_machine(set), &run.machine);
    if (status == P2P_OK)
        status = p2p_runner_open(set, NULL, &settings, &observer, &run, &p->runner);
    int64_t began_ns = p2p_os_now_ns();
    if (status == P2P_OK)
        status = p2p_runner_last_steps(p->runner);
    p2p_runner_close(p->runner);
    *seconds = (double)(p2p_os_now_ns() - began_ns) / P2P_SECOND;
    if (status == P2P_OK)
        *row = run.rows[0];
    p2p_run_free(&run);
    return status;
}

int main(void)
{
    p2p_set *set;
    p2p_row clean, spoilt;
    double seconds, ignored;
    planter none = {0}, one = {.armed = true};
    if (p2p_set_open(&(p2p_selection){.include = "0"}, &set) != P2P_OK ||
        measure(set, &none, &clean, &seconds) != P2P_OK ||
        measure(set, &one, &spoilt, &ignored) != P2P_OK) {
        fprintf(stderr, "%s\n", p2p_last_error());
        return 3;
    }
    p2p_set_close(set);
    double covered = (double)clean.bytes / (double)clean.working_set;
    printf("%.2f%% of %.1f GiB in %.3f s, with allocating and freeing\n%s\n", 100 * covered,
           (double)clean.working_set / P2P_GIB, seconds, spoilt.reason);
    p2p_phrase found;
    P2P_TEXT(found.text, "1 word was wrong at offset 0x%" PRIx64 ",", one.offset);
    return clean.status != P2P_ROW_OK || covered < 0.98 || !strstr(spoilt.reason, found.text);
}
