/* A few suspects get enough samples, over long enough, to tell a slow link from a passing
 * disturbance. When hundreds of rows are slow there is little doubt, and little time for each.
 *
 * Clocks and temperatures change during a run, so late samples of a suspect must not be compared
 * with early samples of the other links. A control is a healthy job on a similar link that is
 * measured again in the same passes. */
#include "run/recheck.h"

#include "run/rows.h"
#include "run/schedule.h"

#include <stdlib.h>

#define USUAL_NS (2 * P2P_SECOND)
#define LONGEST_NS (6 * P2P_SECOND)
#define WINDOW_NS P2P_SECOND
/* Healthy links have a sample that is a little low now and then, and that alone gets a short look.
 */
#define BRIEF_NS (180 * P2P_MS)
#define FAR_BELOW 0.75
enum {
    FEWEST_SAMPLES = 3,
    /* A link that is slow a tenth of the time shows it in all but 0.6% of so many. */
    MOST_SAMPLES = 48
};

typedef enum choice {
    NOT_CHOSEN,
    SUSPECT,
    CONTROL
} choice;

static bool can_repeat(const p2p_runner *runner, size_t index)
{
    const p2p_job *job = &runner->plan.jobs[index];
    /* A suspect port needs another partner, not the same one again. */
    return !job->soak && !runner->plan.flows[job->first_flow].op->network &&
           !runner->jobs[index].ended && runner->jobs[index].samples > 0;
}

static bool has_suspect(const p2p_runner *runner, const p2p_job *job)
{
    for (int i = 0; i < job->flow_count; i++) {
        const p2p_flow *flow = &runner->plan.flows[job->first_flow + i];
        if (runner->run->rows[flow->row].suspect ||
            (flow->total_row != P2P_NONE && runner->run->rows[flow->total_row].suspect))
            return true;
    }
    return false;
}

static bool use_similar_links(const p2p_runner *runner, const p2p_flow *a, const p2p_flow *b)
{
    const p2p_row *rows = runner->run->rows;
    if (a->path != b->path || rows[a->row].src.kind != rows[b->row].src.kind ||
        (a->peer == P2P_NONE) != (b->peer == P2P_NONE))
        return false;
    if (a->peer == P2P_NONE)
        return true;
    const p2p_link *of_a = p2p_machine_link(&runner->run->machine, a->executor, a->peer);
    const p2p_link *of_b = p2p_machine_link(&runner->run->machine, b->executor, b->peer);
    return p2p_path_is_nvlink(a->path) ? of_a->nvlinks == of_b->nvlinks
                                       : of_a->distance == of_b->distance;
}

static bool share_a_gpu(const p2p_flow *a, const p2p_flow *b)
{
    return a->executor == b->executor || a->executor == b->peer ||
           (a->peer != P2P_NONE && (a->peer == b->executor || a->peer == b->peer));
}

/* How well a job would serve as a suspect's control; 0 for not at all. */
static int rank_control(const p2p_runner *runner, const choice *choices, size_t suspect,
                        size_t index)
{
    const p2p_job *jobs = runner->plan.jobs;
    const p2p_flow *own = &runner->plan.flows[jobs[suspect].first_flow];
    const p2p_flow *other = &runner->plan.flows[jobs[index].first_flow];
    if (choices[index] == SUSPECT || !can_repeat(runner, index) ||
        jobs[index].flow_count != jobs[suspect].flow_count ||
        !use_similar_links(runner, own, other))
        return 0;
    return choices[index] == CONTROL ? 3 : share_a_gpu(own, other) ? 1 : 2;
}

/* The jobs of one test at one size, within a stage, lie together in the plan. */
static bool same_batch(const p2p_job *a, const p2p_job *b)
{
    return p2p_same_stage(a, b) && a->batch == b->batch;
}

static void choose_control(const p2p_runner *runner, choice *choices, size_t suspect)
{
    const p2p_job *jobs = runner->plan.jobs;
    size_t first = suspect, best = suspect;
    while (first > 0 && same_batch(&jobs[first - 1], &jobs[suspect]))
        first--;
    int best_rank = 0;
    for (size_t i = first; i < runner->plan.job_count && same_batch(&jobs[i], &jobs[suspect]);
         i++) {
        int rank = rank_control(runner, choices, suspect, i);
        if (rank > best_rank) {
            best_rank = rank;
            best = i;
        }
    }
    if (best_rank > 0)
        choices[best] = CONTROL;
}

static bool has_sample_far_below(const p2p_run *run)
{
    for (const p2p_row *row = run->rows; row < run->rows + run->row_count; row++)
        for (size_t i = 0; i < row->samples_kept && !p2p_test_is_latency(row->test); i++)
            if (row->samples[i].value < FAR_BELOW * row->value)
                return true;
    return false;
}

static void choose_jobs(const p2p_runner *runner, bool brief, choice *choices)
{
    for (size_t i = 0; i < runner->plan.job_count; i++)
        if (can_repeat(runner, i) && has_suspect(runner, &runner->plan.jobs[i]))
            choices[i] = SUSPECT;
    for (size_t i = 0; i < runner->plan.job_count; i++)
        if (choices[i] == SUSPECT && !brief)
            choose_control(runner, choices, i);
}

/* A recheck that was cut short must not put one sample in the place of many. */
static void supersede_samples(p2p_runner *runner, int index, choice chosen)
{
    p2p_row *row = &runner->run->rows[index];
    size_t earlier = runner->rows[index].earlier_samples, fresh = row->samples_kept - earlier;
    if (fresh == 0 || fresh < P2P_MIN(earlier, (size_t)FEWEST_SAMPLES))
        return;
    for (size_t i = 0; i < earlier; i++)
        row->samples[i].superseded = true;
    row->rechecked = true;
    row->control = chosen == CONTROL;
}

static void supersede_all(p2p_runner *runner, const choice *choices)
{
    for (size_t index = 0; index < runner->plan.job_count; index++) {
        const p2p_job *job = &runner->plan.jobs[index];
        for (int i = 0; i < job->flow_count && choices[index] != NOT_CHOSEN; i++) {
            const p2p_flow *flow = &runner->plan.flows[job->first_flow + i];
            supersede_samples(runner, flow->row, choices[index]);
            if (flow->total_row != P2P_NONE)
                supersede_samples(runner, flow->total_row, choices[index]);
        }
    }
}

/* `alone` has room for a round for each job. */
static p2p_status measure_again(p2p_runner *runner, bool brief, const choice *choices,
                                p2p_round *alone)
{
    size_t count = 0;
    int64_t pass_ns = 1;
    for (size_t i = 0; i < runner->plan.job_count; i++)
        if (choices[i] != NOT_CHOSEN) {
            alone[count++] = (p2p_round){(int)i, 1};
            runner->jobs[i].samples = 0;
            pass_ns += runner->jobs[i].cost_ns;
        }
    for (size_t i = 0; i < runner->run->row_count; i++) {
        runner->rows[i].earlier_samples = runner->run->rows[i].samples_kept;
        runner->rows[i].traces = 0;
    }
    int samples = (int)P2P_MAX(FEWEST_SAMPLES,
                               P2P_MIN((brief ? BRIEF_NS : USUAL_NS) / pass_ns, MOST_SAMPLES));
    p2p_policy policy = {samples, samples, brief ? BRIEF_NS : WINDOW_NS, .spreads_all = true};
    int64_t deadline_ns = runner->deadline_ns;
    bool out_of_time = runner->out_of_time;
    runner->deadline_ns = P2P_MIN(deadline_ns, runner->now_ns + LONGEST_NS);
    runner->rechecking = true;
    p2p_status status = p2p_run_stages(runner, alone, count, policy, "measuring suspects again");
    runner->rechecking = false;
    runner->deadline_ns = deadline_ns;
    runner->out_of_time = out_of_time;
    supersede_all(runner, choices);
    return status;
}

p2p_status p2p_recheck_suspects(p2p_runner *runner)
{
    if (runner->set && p2p_time_left_ns(runner) > 2 * P2P_UTILIZATION_WAIT_NS)
        p2p_set_confirm_load(runner->set); /* or it would excuse the suspects */
    choice *choices = calloc(runner->plan.job_count + 1, sizeof *choices);
    p2p_round *alone = calloc(runner->plan.job_count + 1, sizeof *alone);
    p2p_status status = p2p_agree(runner, choices && alone ? P2P_OK : p2p_out_of_memory());
    if (choices && alone && status == P2P_OK) {
        bool brief = !runner->has_findings && !has_sample_far_below(runner->run);
        choose_jobs(runner, brief, choices);
        status = measure_again(runner, brief, choices, alone);
    }
    free(choices);
    free(alone);
    return status;
}
