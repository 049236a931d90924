#include "compare/blame.h"

#include "compare/places.h"
#include "verdict/reduce.h"

/* The witnesses of one scope are heard together. Row i of the inquiry is witness i. */
typedef struct hearing {
    p2p_witness *witnesses;
    unsigned scope;
} hearing;

static p2p_endpoint endpoint_of(int gpu)
{
    return gpu == P2P_UNKNOWN ? (p2p_endpoint){.kind = P2P_END_NUMA}
                              : (p2p_endpoint){.kind = P2P_END_GPU, .index = gpu};
}

/* The witnesses may come from many runs, and an inquiry is into one. */
static p2p_status gather_as_run(const p2p_witness *witnesses, size_t count, int gpu_count,
                                p2p_run *run)
{
    if (!p2p_machine_add_host(&run->machine, ""))
        return P2P_ERR_MEMORY;
    for (int gpu = 0; gpu < gpu_count; gpu++)
        if (!p2p_machine_add_gpu(&run->machine, 0, gpu))
            return P2P_ERR_MEMORY;
    P2P_TRY(p2p_machine_add_links(&run->machine));
    for (const p2p_witness *seen = witnesses; seen < witnesses + count; seen++) {
        if (!p2p_run_add_row(run, seen->test, endpoint_of(seen->src), endpoint_of(seen->dst)))
            return P2P_ERR_MEMORY;
        if (seen->src == P2P_UNKNOWN || seen->dst == P2P_UNKNOWN || p2p_ops[seen->test->op].staged)
            continue;
        p2p_link *link = p2p_machine_link(&run->machine, seen->src, seen->dst);
        link->path = seen->path;
        link->distance = seen->distance;
    }
    return P2P_OK;
}

/* A bad link to the host also slows whatever reaches a peer without NVLink. */
static bool can_explain(const hearing *current, const p2p_row_view *view, p2p_path path)
{
    return view->scope == current->scope ||
           (current->scope == P2P_SCOPE_HOST && view->scope == P2P_SCOPE_PEER &&
            p2p_path_takes_pcie(path));
}

/* The node comes first and covers everything, so a part that follows takes its own from it. */
static void blame_part(p2p_inquiry *inquiry, const p2p_old_cause *cause, const void *context)
{
    const hearing *current = context;
    for (size_t i = 0; i < inquiry->row_count; i++) {
        p2p_row_view *view = &inquiry->rows[i];
        p2p_witness *witness = &current->witnesses[i];
        bool taken = view->explained && !p2p_component_equal(witness->blamed, P2P_NODE);
        if (taken || !p2p_view_covered(cause->part, view) ||
            !can_explain(current, view, witness->path))
            continue;
        view->explained = true;
        witness->blamed = cause->part;
    }
}

static bool has_one_way_fault(const p2p_grid *grid, int from, int to)
{
    const p2p_row_view *example = grid->cells[from * grid->inquiry->gpu_count + to].example;
    return example && p2p_test_tells_direction(example->row->test);
}

/* Two-way tests and round trips feel a bad direction from both sides, which adds nothing. */
static bool is_echo(const p2p_grid *grid, const p2p_row_view *view)
{
    return p2p_view_is_pair(view) && !p2p_test_tells_direction(view->row->test) &&
           (has_one_way_fault(grid, view->src, view->dst) ||
            has_one_way_fault(grid, view->dst, view->src));
}

static void note_witnesses(p2p_grid *grid, const hearing *current, bool one_way)
{
    for (size_t i = 0; i < grid->inquiry->row_count; i++) {
        const p2p_row_view *view = &grid->inquiry->rows[i];
        if (view->scope == current->scope && !view->explained &&
            p2p_test_tells_direction(view->row->test) == one_way && !is_echo(grid, view))
            p2p_grid_note_row(grid, view, current->witnesses[i].loss);
    }
}

static void hear(p2p_inquiry *inquiry, hearing current)
{
    p2p_grid grid;
    if (!p2p_grid_open(&grid, inquiry))
        return;
    note_witnesses(&grid, &current, true);
    note_witnesses(&grid, &current, false);
    p2p_grid_reduce(&grid, blame_part, &current);
}

static p2p_status hear_all(p2p_run *run, p2p_witness *witnesses)
{
    static const unsigned scopes[] = {P2P_SCOPE_LOCAL, P2P_SCOPE_HOST, P2P_SCOPE_PEER};
    p2p_inquiry inquiry;
    P2P_TRY(p2p_inquiry_open(&inquiry, run));
    p2p_survey_routes(&inquiry);
    for (size_t i = 0; i < P2P_COUNT(scopes); i++)
        hear(&inquiry, (hearing){witnesses, scopes[i]});
    p2p_inquiry_close(&inquiry);
    return inquiry.status;
}

p2p_status p2p_share_out_blame(p2p_witness *witnesses, size_t count, int gpu_count)
{
    bool any_bad = false;
    for (size_t i = 0; i < count; i++) {
        witnesses[i].blamed = P2P_NODE;
        any_bad |= witnesses[i].loss > 0;
    }
    if (!any_bad)
        return P2P_OK;
    p2p_run run;
    p2p_run_init(&run, P2P_SOURCE_HARDWARE);
    p2p_status status = gather_as_run(witnesses, count, gpu_count, &run);
    if (status == P2P_OK)
        status = hear_all(&run, witnesses);
    p2p_run_free(&run);
    return status;
}
