/* What work does to memory, counts and traces. It happens when the work ends, so whoever looks
 * too early sees the old data; and work whose source changed meanwhile gets junk. */
#include "sim/model/collective.h"

#define WORD sizeof(uint64_t)
#define DAMAGED_BYTES 32
#define ACCESSES_PER_TURN 4
#define LINK_ERRORS_PER_NS 1e-6
#define CPU_GBS 10.0

static sim_place place_of(const sim_operand *operand)
{
    return sim_place_of(operand->span, operand->owner);
}

static void *results_at(const sim_work *work, void *at, size_t bytes)
{
    sim_place place = sim_place_of((p2p_span){.at = at, .bytes = bytes}, work->device);
    if (!place.real)
        sim_abort("capacity", "counts and traces must lie in a small allocation");
    return place.real;
}

static p2p_verify_counts *counts_of(const sim_work *work)
{
    return results_at(work, work->counts, sizeof *work->counts);
}

/* Link state and error counters follow the GPUs that the work involves. */
static void count_transfer(const sim_work *work, int change, double duration_ns)
{
    int to = work->to.span.at ? work->to.owner : work->device;
    int from = work->from.span.at ? work->from.owner : work->device;
    const int involved[] = {work->device, to, from};
    for (size_t i = 0; i < P2P_COUNT(involved); i++) {
        if (involved[i] == SIM_HOST)
            continue;
        sim_gpu *gpu = &sim_world->gpus[involved[i]];
        gpu->transfers += change;
        gpu->worked_ns = sim_world->now_ns;
        if ((to != from || work->kind == SIM_COLLECTIVE) &&
            sim_find_fault(SIM_LINK_ERRORS, involved[i], SIM_ANY))
            gpu->link_errors += duration_ns * LINK_ERRORS_PER_NS;
    }
}

static bool first_word_is_wrong(sim_place place, uint64_t key)
{
    p2p_verify_counts counts = {0};
    sim_compare(sim_slice(place, 0, WORD), key, 0, &counts);
    return counts.wrong;
}

/* The GPUs' copies of a multicast operand, or else the operand itself. Returns how many. */
static int copies_of(const sim_operand *operand, sim_operand copies[SIM_MAX_GPUS])
{
    int count = 0;
    if (!operand->multicast)
        copies[count++] = *operand;
    for (int gpu = 0; operand->multicast && gpu < sim_world->gpu_count; gpu++)
        count += sim_multicast_copy(operand, gpu, &copies[count]);
    return count;
}

static uint64_t digest_of(const sim_operand *operand)
{
    sim_operand copies[SIM_MAX_GPUS];
    uint64_t digest = 0;
    for (int i = copies_of(operand, copies); i-- > 0;)
        digest += sim_digest(place_of(&copies[i]));
    return digest;
}

bool sim_has_stalled(const sim_work *work)
{
    return work->counts && counts_of(work)->stalled;
}

void sim_begin_effects(const sim_work *work, sim_queue *queue)
{
    count_transfer(work, 1, 0);
    sim_wake_nvlinks(&queue->flow);
    queue->began_ns = sim_world->now_ns;
    queue->stalled = queue->exchanged = false;
    queue->mismatched = work->kind == SIM_PINGPONG &&
                        first_word_is_wrong(place_of(&work->from), work->from.span.key);
    if (work->from.span.at)
        queue->source_digest = digest_of(&work->from);
}

/* A few words somewhere inside, which only a check of every word finds. */
static size_t damaged_offset(size_t bytes, const sim_queue *queue)
{
    size_t pieces = (bytes + DAMAGED_BYTES - 1) / DAMAGED_BYTES;
    return (size_t)(sim_chance(bytes, queue->ended) * (double)pieces) * DAMAGED_BYTES;
}

static void damage_stores(const sim_work *work, const sim_queue *queue)
{
    if (work->to.owner != SIM_HOST)
        sim_damage_bad_memory(work->to.owner);
    if (!queue->flow.damages_stores)
        return;
    sim_place to = place_of(&work->to);
    to.rows = (sim_rows){0};
    size_t offset = damaged_offset(to.bytes, queue);
    sim_fill_junk(sim_slice(to, offset, P2P_MIN(DAMAGED_BYTES, to.bytes - offset)));
}

static bool source_changed(const sim_work *work, const sim_queue *queue)
{
    return digest_of(&work->from) != queue->source_digest;
}

/* Compares the first `bytes` of the source, but returns no more wrong words than `most`. */
static void check_loads(const sim_work *work, const sim_queue *queue, size_t bytes, size_t most)
{
    p2p_verify_counts seen = {0}, *counts = counts_of(work);
    sim_operand copies[SIM_MAX_GPUS];
    int count = copies_of(&work->from, copies);
    for (int i = 0; i < count; i++)
        sim_compare(sim_slice(place_of(&copies[i]), 0, bytes), work->from.span.key, work->value,
                    &seen);
    if (work->from.multicast && (unsigned)count != work->members)
        sim_count_wrong(&seen, most, 0);
    if (!seen.wrong && source_changed(work, queue))
        sim_count_wrong(&seen, most, 0);
    if (!seen.wrong && queue->flow.damages_loads)
        sim_count_wrong(&seen, 1, damaged_offset(bytes, queue));
    seen.wrong = P2P_MIN(seen.wrong, most);
    sim_add_wrong(counts, &seen);
}

static void end_read(const sim_work *work, const sim_queue *queue)
{
    size_t bytes = work->from.span.bytes;
    check_loads(work, queue, bytes, (bytes + WORD - 1) / WORD);
    counts_of(work)->checked += bytes;
}

static void end_write(const sim_work *work, const sim_queue *queue)
{
    if (!queue->flow.drops_stores)
        sim_fill_pattern(place_of(&work->to), work->to.span.key);
    damage_stores(work, queue);
}

static void end_multicast(const sim_work *work, sim_queue queue)
{
    sim_work write = *work;
    for (int gpu = 0; gpu < sim_world->gpu_count; gpu++) {
        const sim_fault *fault = sim_find_fault(SIM_CORRUPT, work->device, gpu);
        queue.flow.damages_stores = fault && !fault->reads_only;
        if (sim_multicast_copy(&work->to, gpu, &write.to))
            end_write(&write, &queue);
    }
}

static void end_loads_and_stores(const sim_work *work, const sim_queue *queue)
{
    for (unsigned pass = 0; work->from.span.at && pass < P2P_MAX(work->count, 1); pass++)
        end_read(work, queue);
    sim_heat_pages(&work->from, work->device);
    sim_heat_pages(&work->to, work->device);
    if (work->to.multicast)
        end_multicast(work, *queue);
    else if (work->to.span.at)
        end_write(work, queue);
}

static void end_copy(const sim_work *work, const sim_queue *queue)
{
    if (source_changed(work, queue))
        sim_fill_junk(place_of(&work->to));
    else if (!queue->flow.drops_stores)
        sim_copy(place_of(&work->to), place_of(&work->from));
    damage_stores(work, queue);
}

/* Single accesses spread by a few percent around their mean, and one in 64 is much slower. */
static void write_trace(const sim_work *work, const sim_queue *queue, unsigned turns)
{
    p2p_trace *trace = results_at(work, work->trace, sizeof *work->trace);
    if (trace->tickets || trace->turn)
        sim_break("arguments", cudaSuccess, "a trace was not zeroed, so its kernel would hang");
    double clock_ghz = sim_sm_clock_ghz(work->device);
    double cycles = (sim_world->now_ns - queue->flowed_ns) * clock_ghz / work->count;
    uint64_t state = (uint64_t)(sim_chance(queue->ended, work->count) * 0x1p53);
    trace->count = work->count - turns;
    for (unsigned i = 0; i < trace->count; i++) {
        state = state * UINT64_C(6364136223846793005) + 1;
        double spread = state >> 58 ? (double)(state >> 40 & 0xff) / 0xff * 0.06 - 0.03 : 0.4;
        trace->cycles[i] = (unsigned)(cycles * (1 + spread * sim_world->noisy) + 0.5);
    }
    trace->tickets = trace->turn = work->kind == SIM_PINGPONG ? 0 : turns;
    trace->span_cycles = (uint64_t)((sim_world->now_ns - queue->began_ns) * clock_ghz);
}

static void end_turns(const sim_work *work, const sim_queue *queue)
{
    unsigned sms = (unsigned)sim_sm_count(work->device);
    counts_of(work)->checked += WORD * work->count;
    write_trace(work, queue, P2P_MAX(1, P2P_MIN(sms, work->count / ACCESSES_PER_TURN)));
}

static void end_chase(const sim_work *work, const sim_queue *queue)
{
    size_t reach = (size_t)(work->count - 1) * 128 + WORD;
    check_loads(work, queue, P2P_MIN(reach, work->from.span.bytes), work->count);
    end_turns(work, queue);
}

static void end_atomic_chain(const sim_work *work, const sim_queue *queue)
{
    sim_place word = sim_slice(place_of(&work->to), 0, WORD);
    if (queue->flow.damages_stores)
        sim_fill_junk(word);
    if (first_word_is_wrong(word, work->to.span.key))
        sim_count_wrong(counts_of(work), work->count, 0);
    sim_add_to_words(word, work->count);
    end_turns(work, queue);
}

static void end_pingpong(const sim_work *work, const sim_queue *queue)
{
    p2p_verify_counts *counts = counts_of(work);
    sim_place flag = sim_slice(place_of(&work->to), 0, WORD);
    if (queue->stalled) {
        counts->stalled++;
        return;
    }
    if (queue->flow.damages_stores)
        sim_fill_junk(flag);
    else
        sim_fill_pattern(flag, work->to.span.key + work->count);
    if (queue->mismatched)
        sim_count_wrong(counts, work->count, 0);
    counts->checked += WORD * work->count;
    if (work->trace)
        write_trace(work, queue, 1);
}

void sim_end_effects(const sim_work *work, const sim_queue *queue)
{
    count_transfer(work, -1, sim_world->now_ns - queue->began_ns);
    sim_leave_nvlinks(&queue->flow);
    switch (work->kind) {
    case SIM_COPY:
    case SIM_PEER_COPY:
        end_copy(work, queue);
        break;
    case SIM_MEMSET:
        sim_fill_bytes(place_of(&work->to), (uint8_t)work->value);
        break;
    case SIM_LOAD_STORE:
        end_loads_and_stores(work, queue);
        break;
    case SIM_ATOMIC_ADD:
        sim_add_to_words(place_of(&work->to), work->count);
        damage_stores(work, queue);
        break;
    case SIM_CHASE:
        end_chase(work, queue);
        break;
    case SIM_ATOMIC_CHAIN:
        end_atomic_chain(work, queue);
        break;
    case SIM_PINGPONG:
        end_pingpong(work, queue);
        break;
    case SIM_COLLECTIVE:
        sim_mark_reserved_bytes(work, queue->stalled);
        if (queue->stalled && work->counts)
            counts_of(work)->stalled = 1;
        break;
    case SIM_GATE:
    case SIM_SEND_RECEIVE:
        break;
    }
}

static sim_place host_place(p2p_span span)
{
    const sim_region *region = sim_find_region(span.at);
    if (region && region->owner != SIM_HOST)
        sim_abort("mapping", "the CPU touches memory of gpu%d", region->owner);
    return sim_place_of(span, SIM_HOST);
}

void p2p_host_write(p2p_span to)
{
    sim_world_lock();
    sim_spend((double)to.bytes / CPU_GBS, 0);
    sim_fill_pattern(host_place(to), to.key);
    sim_unlock();
}

void p2p_host_read(p2p_span from, uint64_t added, p2p_verify_counts *counts)
{
    sim_world_lock();
    sim_spend(0, 0);
    sim_compare(host_place(from), from.key, added, counts);
    counts->checked += from.bytes;
    sim_spend((double)from.bytes / CPU_GBS, 0);
    sim_unlock();
}
