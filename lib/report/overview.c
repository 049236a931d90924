/* What a terminal shows of a run by default. It tries ever shorter layouts until one fits. */
#include "report/output.h"
#include "report/run_tables.h"

#define MOST_LINES 50

typedef struct layout {
    size_t matrices; /* of bandwidth, then of latency */
    bool gpus, links, remarks;
} layout;

static const layout layouts[] = {{2, true, true, true},   {1, true, true, true},
                                 {0, true, true, true},   {0, false, true, true},
                                 {0, false, false, true}, {0, false, false, false}};

/* Of the tests in this unit that measure one pair at a time, the one that shows the most trouble;
 * else the first, and for a latency the first by a kernel. NULL if there is none. */
static const p2p_test *choose_test(const p2p_run *run, p2p_unit unit)
{
    enum {
        PREFERRED = 1,
        HAS_PEER_RESULT = 2,
        EACH_BAD_ROW = 4
    };
    const p2p_test *chosen = NULL;
    size_t best = 0;
    for (const p2p_test *test = p2p_tests; test < p2p_tests + p2p_test_count; test++) {
        if (!test->pattern->alone || p2p_test_unit(test) != unit)
            continue;
        size_t bad = 0;
        bool present = false, peer = false;
        for (const p2p_row *row = run->rows; row && row < run->rows + run->row_count; row++) {
            if (row->test != test || row->series != P2P_SERIES_NONE)
                continue;
            present = true;
            peer |= row->status == P2P_ROW_OK && p2p_row_scope(row) == P2P_SCOPE_PEER;
            bad += p2p_row_status_is_broken(row->status);
        }
        bool preferred = unit == P2P_UNIT_NS ? test->op->kernel : !test->op->staged;
        size_t score =
            present + PREFERRED * preferred + HAS_PEER_RESULT * peer + EACH_BAD_ROW * bad;
        if (present && score > best) {
            best = score;
            chosen = test;
        }
    }
    return chosen;
}

/* Enough for the first finding with its advice, and a line for each of a few more. */
static size_t lines_for_findings(const p2p_run *run)
{
    enum {
        HEADER = 2,
        PARAGRAPH = 5,
        MORE = 3
    };
    if (run->finding_count == 0)
        return 0;
    return HEADER + (run->findings[0].severity == P2P_INFO ? 1 : PARAGRAPH) +
           P2P_MIN(run->finding_count - 1, MORE);
}

void p2p_add_overview(p2p_document *doc, const p2p_run *run)
{
    const p2p_test *tests[] = {choose_test(run, P2P_UNIT_GBS), choose_test(run, P2P_UNIT_NS)};
    size_t used = 0, lines = 0;
    for (size_t slot = 0; slot < run->machine.gpu_count; slot++)
        used += run->machine.gpus[slot].state == P2P_GPU_USED;
    p2p_add_peer_access(doc, run, P2P_IN_TABLE);
    for (const layout *tried = layouts; tried < layouts + P2P_COUNT(layouts); tried++) {
        p2p_document_clear(doc);
        if (used <= P2P_MATRIX_MAX_GPUS)
            p2p_add_matrices_of(doc, run, tests, tried->matrices, P2P_IN_TABLE);
        if (tried->links)
            p2p_add_link_summary(doc, run, P2P_IN_TABLE);
        if (tried->remarks)
            p2p_add_remarks(doc, run, P2P_IN_TABLE);
        if (tried->gpus)
            p2p_add_gpus(doc, run, false, P2P_IN_TABLE);
        lines = p2p_document_lines(doc);
        if (lines + lines_for_findings(run) <= MOST_LINES)
            break;
    }
    p2p_add_findings_within(doc, run->findings, run->finding_count, MOST_LINES - lines,
                            P2P_IN_TABLE);
}
