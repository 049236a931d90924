/* From the settings to batches of jobs that fit in memory. */
#include "plan/builder.h"

#include <inttypes.h>
#include <stdlib.h>

#define LARGEST_DEFAULT_SIZE P2P_GIB
#define UNCAPPED (1024 * P2P_GIB)
/* Left to the driver, for page tables, peer mappings and staging. */
#define DEVICE_RESERVE (32 * P2P_MIB)
#define FULL_SWEEP_FROM (4 * P2P_KIB)

static p2p_status add_batch(p2p_builder *builder, p2p_batch batch)
{
    builder->batch = batch;
    builder->batch_number++;
    if (batch.scopes == 0)
        return P2P_OK;
    if (batch.test->pattern->whole_memory)
        return p2p_add_all_memory_rows(builder);
    if (batch.test->pattern->collective)
        return p2p_plan_collective(builder);
    if (batch.test->pattern->pairings)
        return p2p_plan_network(builder);
    if (batch.test->pattern->multicast)
        return p2p_plan_multicast(builder);
    return batch.test->pattern->concurrent ? p2p_plan_concurrent(builder) : p2p_plan_pairs(builder);
}

/* Doubles from `from`, and ends exactly at `to`. */
static int64_t next_step(int64_t step, int64_t to)
{
    return step == to ? 0 : P2P_MIN(2 * step, to);
}

static p2p_status add_size_sweep(p2p_builder *builder, p2p_batch batch, int64_t from, int64_t to)
{
    batch.series = P2P_SERIES_SIZE;
    for (batch.size = from; batch.size; batch.size = next_step(batch.size, to))
        P2P_TRY(add_batch(builder, batch));
    return P2P_OK;
}

static p2p_status add_sm_sweep(p2p_builder *builder, p2p_batch batch)
{
    int most = INT32_MAX;
    for (int i = 0; i < builder->member_count; i++)
        most = P2P_MIN(most, builder->machine->gpus[builder->members[i]].info.sm_count);
    batch.series = P2P_SERIES_SMS;
    batch.one_of_each = builder->settings->tests == 0;
    /* 1, 2, 3, 4, 6, 8, 12, 16, ... */
    for (int sms = 1, power = 1;; sms += P2P_MAX(power / 2, 1)) {
        power = sms >= 2 * power ? sms : power;
        batch.sms = P2P_MIN(sms, most);
        P2P_TRY(add_batch(builder, batch));
        if (sms >= most)
            return P2P_OK;
    }
}

static bool transfers_have_sizes(const p2p_settings *settings)
{
    for (size_t i = 0; i < settings->transfer_count; i++)
        if (settings->transfers[i].bytes)
            return true;
    return false;
}

static bool can_sweep(const p2p_settings *settings, const p2p_test *test)
{
    const p2p_pattern *pattern = test->pattern;
    return p2p_test_unit(test) == P2P_UNIT_GBS && !pattern->sweeps_sms && !pattern->whole_memory &&
           !(pattern->user_defined && transfers_have_sizes(settings));
}

static unsigned wanted_scopes(const p2p_settings *settings)
{
    return settings->scopes ? settings->scopes : P2P_SCOPE_ALL;
}

/* The scopes in which the settings ask for a test; 0 if they do not. */
static unsigned scopes_of(const p2p_settings *settings, const p2p_test *test)
{
    unsigned scopes = test->scopes & wanted_scopes(settings);
    if (settings->tests)
        return settings->tests >> (test - p2p_tests) & 1 ? scopes : 0;
    /* A sweep of a pattern takes many times the size in memory, so it must be named. */
    if (settings->sweep_to &&
        (!can_sweep(settings, test) || test->pattern->concurrent || test->pattern->multicast))
        return 0;
    /* To name the network is to ask for its tests, whatever the profile. */
    return p2p_profile_includes(settings->profile, test)
               ? scopes
               : scopes & settings->scopes & P2P_SCOPE_NETWORK;
}

static p2p_batch batch_of(const p2p_settings *settings, const p2p_test *test)
{
    return (p2p_batch){test, scopes_of(settings, test), .size = settings->size};
}

p2p_status p2p_plan_check(const p2p_settings *settings)
{
    bool in_scope = false, swept = false;
    for (const p2p_test *test = p2p_tests; test < p2p_tests + p2p_test_count; test++) {
        bool runs = scopes_of(settings, test) != 0;
        in_scope |= runs;
        swept |= runs && can_sweep(settings, test);
    }
    if (!in_scope)
        return p2p_fail(P2P_ERR_USAGE,
                        "none of the tests has that --scope; 'p2pbench list' shows their scopes");
    if (settings->sweep_to && !swept)
        return p2p_fail(P2P_ERR_USAGE,
                        "--sweep needs a test of bandwidth, such as copy_push, ring or all_reduce");
    return P2P_OK;
}

static p2p_status add_test(p2p_builder *builder, const p2p_test *test)
{
    const p2p_settings *settings = builder->settings;
    p2p_batch batch = batch_of(settings, test);
    if (test->shows_acs && !p2p_profile_includes(settings->profile, test) && !settings->tests &&
        !settings->sweep_to) {
        batch.scopes = P2P_SCOPE_PEER & wanted_scopes(settings);
        batch.below_switches = true;
        return add_batch(builder, batch);
    }
    if (test->pattern->sweeps_sms)
        return add_sm_sweep(builder, batch);
    if (settings->sweep_to && can_sweep(settings, test) && !test->pattern->collective)
        return add_size_sweep(builder, batch, settings->sweep_from, settings->sweep_to);
    P2P_TRY(add_batch(builder, batch));
    if (settings->profile != P2P_PROFILE_FULL || test->profile != P2P_PROFILE_QUICK)
        return P2P_OK;
    batch.one_of_each = true;
    return add_size_sweep(builder, batch, FULL_SWEEP_FROM, LARGEST_DEFAULT_SIZE);
}

/* The tests that were named, or else the table's choice: patterns that load all links at once, and
 * one test of each link alone, since a link that has lost half its rate still carries its share. */
static p2p_status add_soak(p2p_builder *builder, const p2p_test *test)
{
    const p2p_settings *settings = builder->settings;
    p2p_batch batch = batch_of(settings, test);
    batch.series = P2P_SERIES_SOAK;
    if (!settings->tests) {
        batch.scopes = test->soak_scopes & wanted_scopes(settings);
        batch.only_staged = test->soaks_only_staged;
    }
    return add_batch(builder, batch);
}

static p2p_status add_jobs(const p2p_settings *settings, const p2p_size_caps *caps, p2p_run *run,
                           p2p_plan *plan)
{
    p2p_builder builder = {settings, run, &run->machine, plan, .caps = caps};
    p2p_find_members(&builder);
    p2p_status status = P2P_OK;
    for (size_t i = 0; i < p2p_test_count && status == P2P_OK; i++)
        status = add_test(&builder, &p2p_tests[i]);
    for (size_t i = 0; i < p2p_test_count && status == P2P_OK && settings->soak_seconds > 0; i++)
        status = add_soak(&builder, &p2p_tests[i]);
    free(builder.taken);
    return status;
}

/* Lowers the cap of a memory that is too small; it fails if that cap is already the smallest. */
static p2p_status lower_cap(const char *memory, int64_t needed, int64_t free_bytes, int64_t *cap,
                            bool *fits)
{
    if (free_bytes < 0 || needed <= free_bytes)
        return P2P_OK;
    if (*cap == P2P_SMALLEST_DEFAULT_SIZE)
        return p2p_fail(P2P_ERR_MEMORY,
                        "the buffers need %" PRId64 " MiB of %s memory, but %" PRId64
                        " MiB are free",
                        needed / P2P_MIB, memory, free_bytes / P2P_MIB);
    do
        *cap /= 2;
    while (*cap > free_bytes && *cap > P2P_SMALLEST_DEFAULT_SIZE);
    *fits = false;
    return P2P_OK;
}

static p2p_status shrink_to_fit(const p2p_plan *plan, const p2p_machine *machine,
                                int64_t host_bytes, p2p_size_caps *caps, bool *fits)
{
    int64_t on_gpu[P2P_MAX_GPUS] = {0}, on_host[P2P_MAX_GPUS] = {0}, most_on_host = 0;
    for (const p2p_buffer *buffer = plan->buffers; buffer < plan->buffers + plan->buffer_count;
         buffer++) {
        int host = machine->gpus[buffer->gpu].host;
        int slot = p2p_machine_original(machine, buffer->gpu);
        *(p2p_buffer_is_host(buffer) ? &on_host[host] : &on_gpu[slot]) += buffer->bytes;
        most_on_host = P2P_MAX(most_on_host, on_host[host]);
    }
    *fits = true;
    for (size_t slot = 0; slot < machine->gpu_count; slot++) {
        const p2p_gpu *gpu = &machine->gpus[slot];
        if (on_gpu[slot] > 0)
            P2P_TRY(lower_cap(p2p_endpoint_label(p2p_gpu_endpoint(gpu)).text,
                              on_gpu[slot] + DEVICE_RESERVE, gpu->info.free_bytes,
                              &caps->gpus[slot], fits));
    }
    return lower_cap("host", most_on_host, host_bytes, &caps->host, fits);
}

static p2p_status record_cap(p2p_run *run, const char *memory, int64_t cap)
{
    const char *others = p2p_run_fact(run, P2P_FACT_SHRUNK);
    if (cap > 2 * LARGEST_DEFAULT_SIZE) /* a local copy's two regions */
        return P2P_OK;
    return p2p_run_set_fact(run, P2P_FACT_SHRUNK, "%s%sto at most %s on %s", others ? others : "",
                            others ? ", " : "",
                            p2p_size_label(P2P_MIN(cap, LARGEST_DEFAULT_SIZE)).text, memory);
}

static p2p_status record_caps(p2p_run *run, const p2p_size_caps *caps)
{
    const p2p_machine *machine = &run->machine;
    for (size_t slot = 0; slot < machine->gpu_count; slot++) {
        p2p_label gpu = p2p_endpoint_full_label(machine, p2p_gpu_endpoint(&machine->gpus[slot]));
        P2P_TRY(record_cap(run, gpu.text, caps->gpus[slot]));
    }
    return record_cap(run, "the host", caps->host);
}

static bool user_chose_sizes(const p2p_settings *settings)
{
    return settings->size || settings->sweep_to || transfers_have_sizes(settings);
}

static void discard(p2p_plan *plan, p2p_run *run)
{
    p2p_plan_free(plan);
    free(run->rows);
    run->rows = NULL;
    run->row_count = 0;
}

p2p_status p2p_plan_build(const p2p_settings *settings, int64_t host_bytes, p2p_run *run,
                          p2p_plan *plan)
{
    p2p_size_caps caps = {.host = UNCAPPED};
    for (size_t slot = 0; slot < run->machine.gpu_count; slot++)
        caps.gpus[slot] = UNCAPPED;
    p2p_status status = P2P_OK;
    *plan = (p2p_plan){0};
    for (bool fits = false; status == P2P_OK && !fits;) {
        discard(plan, run);
        status = add_jobs(settings, &caps, run, plan);
        if (status == P2P_OK &&
            shrink_to_fit(plan, &run->machine, host_bytes, &caps, &fits) != P2P_OK)
            status = user_chose_sizes(settings) ? P2P_ERR_USAGE : P2P_ERR_MEMORY;
    }
    if (status == P2P_OK)
        status = record_caps(run, &caps);
    if (status == P2P_OK)
        status = p2p_plan_rounds(plan, &run->machine, settings->serial);
    if (status != P2P_OK)
        discard(plan, run);
    return status;
}

void p2p_plan_free(p2p_plan *plan)
{
    /* NOLINTBEGIN(clang-analyzer-unix.Malloc): it misses the zeroing, and sees a second free */
    free(plan->buffers);
    free(plan->flows);
    free(plan->jobs);
    free(plan->rounds);
    /* NOLINTEND(clang-analyzer-unix.Malloc) */
    *plan = (p2p_plan){0};
}
