/* What must hold of every plan, on seeded random machines. */
#include "plan/plan.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stdlib.h>

#include <cmocka.h>

enum {
    MACHINES = 60,
    MOST_GPUS = 19
};

typedef struct planned {
    p2p_settings settings;
    p2p_run run;
    p2p_plan plan;
} planned;

static unsigned short seed[3];

static int below(int bound)
{
    return (int)(nrand48(seed) % bound);
}

static void add_gpus(p2p_machine *machine)
{
    p2p_host *host = p2p_machine_add_host(machine, "random");
    host->numa_count = 1 + below(3);
    for (int node = 0; node < host->numa_count; node++)
        host->numa_nodes[node] = 2 * node;
    for (int index = 0, count = 1 + below(MOST_GPUS); index < count; index++) {
        p2p_gpu *gpu = p2p_machine_add_gpu(machine, 0, index);
        gpu->state = index > 0 && below(8) == 0 ? P2P_GPU_EXCLUDED : P2P_GPU_USED;
        gpu->package = below(3);
        gpu->numa_node = below(6) == 0 ? P2P_UNKNOWN : 2 * gpu->package;
        gpu->info.compute_capability = 70 + 10 * below(3);
        gpu->info.sm_count = 80;
        gpu->info.free_bytes = below(10) == 0 ? (64 + below(2000)) * P2P_MIB : 40 * P2P_GIB;
    }
}

static void add_links(p2p_machine *machine)
{
    int wiring = below(3), denied_percent = below(2) ? 0 : below(60);
    assert_int_equal(p2p_machine_add_links(machine), P2P_OK);
    for (int a = 0; a < (int)machine->gpu_count; a++)
        for (int b = 0; b < (int)machine->gpu_count; b++) {
            p2p_link *link = p2p_machine_link(machine, a, b);
            link->access = a != b && below(100) >= denied_percent;
            link->path = !link->access                     ? P2P_PATH_STAGED
                         : wiring == 0                     ? P2P_PATH_NVSWITCH
                         : wiring == 1 && (a + b) % 3 == 0 ? P2P_PATH_NVLINK
                                                           : P2P_PATH_PCIE;
            link->atomics = link->access && link->path != P2P_PATH_PCIE;
        }
}

static bool has_access(const planned *p, int accessor, int peer)
{
    return p2p_machine_link(&p->run.machine, accessor, peer)->access == 1;
}

static bool is_wanted(const planned *p, const p2p_test *test, int src, int dst)
{
    const p2p_gpu *gpus = p->run.machine.gpus;
    return src != dst && gpus[src].state == P2P_GPU_USED && gpus[dst].state == P2P_GPU_USED &&
           (!test->pattern->concurrent || (has_access(p, src, dst) && has_access(p, dst, src)));
}

static void check_pairs_of(const planned *p, const p2p_test *test)
{
    int rows[MOST_GPUS][MOST_GPUS] = {{0}}, count = (int)p->run.machine.gpu_count;
    for (const p2p_row *row = p->run.rows; row < p->run.rows + p->run.row_count; row++)
        if (row->test == test && row->series == P2P_SERIES_NONE && !p2p_row_is_total(row) &&
            p2p_row_scope(row) == P2P_SCOPE_PEER)
            rows[row->src.index][row->dst.index]++;
    int each = test->pattern->one_executor ? 2 : 1;
    for (int src = 0; src < count; src++)
        for (int dst = 0; dst < count; dst++)
            assert_int_equal(rows[src][dst], is_wanted(p, test, src, dst) ? each : 0);
}

static void every_pair_has_its_rows(const planned *p)
{
    for (const p2p_test *test = p2p_tests; test < p2p_tests + p2p_test_count; test++)
        if (p2p_profile_includes(p->settings.profile, test) && (test->scopes & P2P_SCOPE_PEER) &&
            test->pattern->partners == P2P_PARTNERS_ALL && !test->pattern->sweeps_sms &&
            !test->pattern->multicast && !test->pattern->whole_memory && !test->pattern->collective)
            check_pairs_of(p, test);
}

static void each_pending_row_is_measured_by_one_flow(const planned *p)
{
    int *flows = calloc(p->run.row_count, sizeof *flows);
    assert_non_null(flows);
    size_t next_job = 0;
    for (const p2p_round *r = p->plan.rounds; r < p->plan.rounds + p->plan.round_count; r++) {
        assert_int_equal(r->first_job, next_job);
        next_job += (size_t)r->job_count;
    }
    assert_int_equal(next_job, p->plan.job_count);
    for (const p2p_job *job = p->plan.jobs; job < p->plan.jobs + p->plan.job_count; job++)
        for (int i = 0; i < job->flow_count; i++) {
            const p2p_flow *flow = &p->plan.flows[job->first_flow + i];
            flows[flow->row] += p2p_flow_has_figure(flow);
            if (flow->total_row != P2P_NONE)
                flows[flow->total_row] = 1;
        }
    for (size_t i = 0; i < p->run.row_count; i++) {
        assert_int_equal(flows[i] + p2p_awaits_all_memory(&p->run.rows[i]), p->run.rows[i].pending);
        assert_true(p->run.rows[i].reason[0]);
    }
    free(flows);
}

/* As bits: the GPUs of a job, and above them the sockets that its PCIe traffic crosses. */
static uint64_t hardware_of(const planned *p, const p2p_job *job)
{
    uint64_t used = 0;
    for (int i = 0; i < job->flow_count; i++) {
        const p2p_flow *flow = &p->plan.flows[job->first_flow + i];
        int ends[] = {flow->executor, flow->peer == P2P_NONE ? flow->executor : flow->peer};
        for (int end = 0; end < 2; end++) {
            used |= UINT64_C(1) << ends[end];
            if (flow->path == P2P_PATH_PCIE || flow->path == P2P_PATH_STAGED)
                used |= UINT64_C(1) << (MOST_GPUS + p->run.machine.gpus[ends[end]].package);
        }
    }
    return used;
}

static void the_jobs_of_a_round_share_nothing(const planned *p)
{
    for (const p2p_round *r = p->plan.rounds; r < p->plan.rounds + p->plan.round_count; r++) {
        const p2p_job *jobs = &p->plan.jobs[r->first_job];
        uint64_t used = 0;
        for (const p2p_job *job = jobs; job < jobs + r->job_count; job++) {
            assert_false(used & hardware_of(p, job));
            assert_true(job->stage == jobs->stage && job->ungated == jobs->ungated);
            used |= hardware_of(p, job);
        }
    }
}

static bool overlap(p2p_region a, int64_t a_bytes, p2p_region b, int64_t b_bytes)
{
    return a.buffer != P2P_NONE && a.buffer == b.buffer && a.offset < b.offset + b_bytes &&
           b.offset < a.offset + a_bytes;
}

static void check_inside(const planned *p, p2p_region region, int64_t bytes)
{
    if (region.buffer == P2P_NONE)
        return;
    assert_int_equal(region.offset % 256, 0);
    assert_in_range(region.offset + bytes, 1, p->plan.buffers[region.buffer].bytes);
}

static void check_apart(const planned *p, const p2p_flow *a, const p2p_flow *b)
{
    assert_false(overlap(a->dst, a->bytes, b->src, b->bytes));
    if (a == b)
        return;
    assert_false(overlap(a->dst, a->bytes, b->dst, b->bytes));
    if (overlap(a->src, a->bytes, b->src, b->bytes))
        assert_int_equal(p->plan.buffers[a->src.buffer].kind, P2P_BUFFER_HOST_SOURCE);
    if (a->executor == b->executor && a->role != P2P_ROLE_FUSED && b->role != P2P_ROLE_FUSED)
        assert_int_not_equal(a->stream_slot, b->stream_slot);
}

static void the_flows_of_a_job_have_their_own_memory_and_streams(const planned *p)
{
    for (const p2p_job *job = p->plan.jobs; job < p->plan.jobs + p->plan.job_count; job++) {
        const p2p_flow *flows = &p->plan.flows[job->first_flow], *end = flows + job->flow_count;
        for (const p2p_flow *flow = flows; flow < end; flow++) {
            check_inside(p, flow->src, flow->bytes);
            check_inside(p, flow->dst, flow->bytes);
            assert_in_range(flow->stream_slot, 0, P2P_MAX_STREAMS - 1);
            for (const p2p_flow *other = flows; other < end; other++)
                check_apart(p, flow, other);
        }
    }
}

static void the_buffers_fit_in_free_memory(const planned *p)
{
    int64_t needed[MOST_GPUS] = {0};
    for (const p2p_buffer *b = p->plan.buffers; b < p->plan.buffers + p->plan.buffer_count; b++) {
        const p2p_gpu *gpu = &p->run.machine.gpus[b->gpu];
        needed[b->gpu] += p2p_buffer_is_host(b) ? 0 : b->bytes;
        assert_int_equal(gpu->state, P2P_GPU_USED);
        assert_true(needed[b->gpu] < gpu->info.free_bytes);
    }
}

/* The peers of each GPU in one stage, as bits. */
typedef struct stage_peers {
    unsigned direct[MOST_GPUS], limited[MOST_GPUS], staged[MOST_GPUS];
} stage_peers;

static void join(unsigned *peers, const p2p_flow *flow)
{
    peers[flow->executor] |= 1U << flow->peer;
    peers[flow->peer] |= 1U << flow->executor;
}

static void check_access_of(const planned *p, const p2p_flow *flow, stage_peers *peers)
{
    bool staged = flow->path == P2P_PATH_STAGED;
    assert_true(staged ? !flow->op->kernel : has_access(p, flow->executor, flow->peer));
    join(staged ? peers->staged : peers->direct, flow);
    if (!staged && flow->path != P2P_PATH_NVSWITCH)
        join(peers->limited, flow);
    assert_in_range(__builtin_popcount(peers->limited[flow->executor]), 0, P2P_MAX_PEERS);
    assert_in_range(__builtin_popcount(peers->limited[flow->peer]), 0, P2P_MAX_PEERS);
    assert_false(peers->staged[flow->executor] & peers->direct[flow->executor]);
}

static void a_stage_can_have_all_the_access_that_it_needs(const planned *p)
{
    stage_peers peers = {0};
    for (const p2p_job *job = p->plan.jobs; job < p->plan.jobs + p->plan.job_count; job++) {
        if (job > p->plan.jobs && (job[-1].stage != job->stage || job[-1].soak != job->soak))
            peers = (stage_peers){0};
        for (int i = job->first_flow; i < job->first_flow + job->flow_count; i++)
            if (p->plan.flows[i].peer != P2P_NONE)
                check_access_of(p, &p->plan.flows[i], &peers);
    }
}

static void random_machines_get_sound_plans(void **state)
{
    (void)state;
    for (int number = 0; number < MACHINES; number++) {
        seed[0] = seed[1] = seed[2] = (unsigned short)number;
        planned p = {.settings.profile = below(2) ? P2P_PROFILE_FULL : P2P_PROFILE_DEFAULT};
        p.settings.soak_seconds = below(2);
        p2p_run_init(&p.run, P2P_SOURCE_SIMULATED);
        add_gpus(&p.run.machine);
        add_links(&p.run.machine);
        assert_int_equal(p2p_plan_build(&p.settings, 64 * P2P_GIB, &p.run, &p.plan), P2P_OK);
        every_pair_has_its_rows(&p);
        each_pending_row_is_measured_by_one_flow(&p);
        the_jobs_of_a_round_share_nothing(&p);
        the_flows_of_a_job_have_their_own_memory_and_streams(&p);
        the_buffers_fit_in_free_memory(&p);
        a_stage_can_have_all_the_access_that_it_needs(&p);
        p2p_plan_free(&p.plan);
        p2p_run_free(&p.run);
    }
}

static void little_host_memory_shrinks_only_the_host_buffers(void **state)
{
    (void)state;
    p2p_run run;
    p2p_plan plan;
    p2p_run_init(&run, P2P_SOURCE_SIMULATED);
    assert_non_null(p2p_machine_add_host(&run.machine, "small"));
    p2p_gpu *gpu = p2p_machine_add_gpu(&run.machine, 0, 0);
    gpu->state = P2P_GPU_USED;
    gpu->info.compute_capability = 90;
    assert_int_equal(p2p_machine_add_links(&run.machine), P2P_OK);
    p2p_settings quick = {.profile = P2P_PROFILE_QUICK};
    assert_int_equal(p2p_plan_build(&quick, P2P_MIB, &run, &plan), P2P_ERR_MEMORY);
    assert_int_equal(p2p_plan_build(&quick, 40 * P2P_MIB, &run, &plan), P2P_OK);
    assert_string_equal(p2p_run_fact(&run, P2P_FACT_SHRUNK), "to at most 16 MiB on the host");
    for (const p2p_row *row = run.rows; row < run.rows + run.row_count; row++)
        assert_int_equal(row->bytes, row->path == P2P_PATH_LOCAL ? P2P_GIB : 16 * P2P_MIB);
    p2p_plan_free(&plan);
    p2p_run_free(&run);
}

static void a_gpu_with_little_memory_shrinks_each_job_only_as_far_as_it_must(void **state)
{
    (void)state;
    p2p_run run;
    p2p_plan plan;
    p2p_run_init(&run, P2P_SOURCE_SIMULATED);
    assert_non_null(p2p_machine_add_host(&run.machine, "small"));
    for (int index = 0; index < 8; index++) {
        p2p_gpu *gpu = p2p_machine_add_gpu(&run.machine, 0, index);
        gpu->state = P2P_GPU_USED;
        gpu->info.compute_capability = 90;
        gpu->info.free_bytes = index == 2 ? 100 * P2P_MIB : 80 * P2P_GIB;
    }
    assert_int_equal(p2p_machine_add_links(&run.machine), P2P_OK);
    for (int pair = 0; pair < 8 * 8; pair++)
        run.machine.links[pair] = (p2p_link){P2P_PATH_NVSWITCH, .access = 1};
    p2p_settings settings = {.profile = P2P_PROFILE_DEFAULT, .scopes = P2P_SCOPE_PEER};
    assert_int_equal(p2p_plan_build(&settings, 64 * P2P_GIB, &run, &plan), P2P_OK);
    assert_string_equal(p2p_run_fact(&run, P2P_FACT_SHRUNK), "to at most 64 MiB on gpu2");
    for (const p2p_row *row = run.rows; row < run.rows + run.row_count; row++) {
        bool short_of_memory = row->src.index == 2 || row->dst.index == 2;
        if (row->test == p2p_test_find("copy_push"))
            assert_int_equal(row->bytes, (short_of_memory ? 64 : 512) * P2P_MIB);
        if (row->test == p2p_test_find("all_to_all_kernel"))
            assert_int_equal(row->bytes, 8 * P2P_MIB);
    }
    p2p_plan_free(&plan);
    p2p_run_free(&run);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(random_machines_get_sound_plans),
        cmocka_unit_test(little_host_memory_shrinks_only_the_host_buffers),
        cmocka_unit_test(a_gpu_with_little_memory_shrinks_each_job_only_as_far_as_it_must),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
