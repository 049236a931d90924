/* What people read stays short for a rack of 72 GPUs in which everything is wrong. */
#include "report/format.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

#include <cmocka.h>

static void add_pair(p2p_run *run, const p2p_gpu *src, const p2p_gpu *dst)
{
    p2p_row *row = p2p_run_add_row(run, p2p_tests, p2p_gpu_endpoint(src), p2p_gpu_endpoint(dst));
    row->value = 800 - (double)run->row_count / 100;
    if (run->row_count % 2) {
        p2p_row_clear_figures(row);
        row->status = P2P_ROW_CORRUPT;
        P2P_TEXT(row->reason, "wrong at offset %zu", run->row_count);
    }
}

static int make_rack(void **state)
{
    static p2p_run run;
    p2p_run_init(&run, P2P_SOURCE_SPLIT);
    for (int slot = 0; slot < 72; slot++) {
        if (slot % 4 == 0) {
            p2p_host *host = p2p_machine_add_host(&run.machine, "");
            P2P_TEXT(host->name, "node%02d", slot / 4);
        }
        p2p_machine_add_gpu(&run.machine, slot / 4, slot % 4);
    }
    for (int pair = 0; pair < 72 * 72; pair++)
        if (pair / 72 != pair % 72)
            add_pair(&run, &run.machine.gpus[pair / 72], &run.machine.gpus[pair % 72]);
    run.verdict = P2P_VERDICT_CORRUPT;
    P2P_TEXT(run.summary, "The summary.");
    *state = &run;
    return 0;
}

static int free_rack(void **state)
{
    p2p_run_free(*state);
    return 0;
}

static char *written(const p2p_run *run, p2p_format format)
{
    char *text;
    size_t length;
    FILE *out = open_memstream(&text, &length);
    assert_int_equal(p2p_write_run(out, run, format), P2P_OK);
    fclose(out);
    return text;
}

static void the_table_names_the_worst_pair_on_one_screen(void **state)
{
    char *text = written(*state, P2P_FORMAT_TABLE);
    assert_in_range(strlen(text), 1, 2000);
    assert_non_null(strstr(text, "748.9  node17:gpu3->node17:gpu2  2556 corrupt\n"));
    assert_non_null(strstr(text, "\nSPLIT: "));
    free(text);
}

static void markdown_fits_a_comment_and_says_what_it_left_out(void **state)
{
    p2p_run *run = *state;
    for (int i = 0; i < 1000; i++) {
        p2p_finding *finding = P2P_APPEND(run->findings, run->finding_count);
        memset(finding->evidence, '&', sizeof finding->evidence - 1);
        memset(finding->advice, '&', sizeof finding->advice - 1);
    }
    char *text = written(run, P2P_FORMAT_MARKDOWN);
    assert_in_range(strlen(text), 1, 65536);
    assert_non_null(strstr(text, "more rows are left out"));
    free(text);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_table_names_the_worst_pair_on_one_screen),
        cmocka_unit_test(markdown_fits_a_comment_and_says_what_it_left_out),
    };
    return cmocka_run_group_tests(tests, make_rack, free_rack);
}
