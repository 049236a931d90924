/* What a collective does to memory.
 *
 * The simulator adds no floats. A rank's terms, and the sum of all ranks' terms, are patterns whose
 * keys lie at known distances from the span's own; see sim_term_key(). So a sum is right wherever
 * every input holds its own rank's terms of one key, and junk elsewhere. */
#include "sim/model/collective.h"

#define WORD sizeof(uint64_t)
#define DAMAGED_BYTES 32

static sim_place place_of(const sim_operand *operand)
{
    return sim_place_of(operand->span, operand->owner);
}

void sim_identify_all_reduce(sim_work *work)
{
    const p2p_all_reduce *operation = work->collective.operation;
    sim_collective *collective = &work->collective;
    for (int rank = 0; rank < operation->ranks; rank++) {
        sim_operand buffer = {.span.at = operation->buffers[rank]};
        sim_resolve_mapping(&buffer);
        collective->group = sim_hash(collective->group, (uintptr_t)buffer.span.at);
        if (rank == operation->rank)
            collective->reserved = buffer.span.at;
    }
    const uint64_t common[] = {operation->algorithm, operation->input_offset,
                               operation->output_offset, operation->bytes,
                               (uint64_t)operation->sms};
    for (size_t i = 0; i < P2P_COUNT(common); i++)
        collective->shape = sim_hash(collective->shape, common[i]);
    sim_operand from = work->from, to = work->to;
    if (from.multicast && !(sim_multicast_copy(&from, work->device, &work->from) &&
                            sim_multicast_copy(&to, work->device, &work->to)))
        sim_abort("multicast", "the GPU is not in the group");
    collective->operation = NULL;
}

static sim_place reserved_bytes(const sim_work *work)
{
    p2p_span span = {.at = work->collective.reserved, .bytes = P2P_ALL_REDUCE_RESERVED_BYTES};
    return sim_place_of(span, work->device);
}

/* After an operation they hold the pattern of its sequence number. */
void sim_check_reserved_bytes(const sim_work *work)
{
    if (!work->collective.reserved)
        return;
    p2p_verify_counts seen = {0};
    sim_compare(reserved_bytes(work), work->collective.sequence - 1, 0, &seen);
    if (seen.wrong && !sim_is_zero(reserved_bytes(work)))
        sim_break(
            "collective", cudaSuccess,
            "the reserved bytes of rank %d are neither zeroed nor as operation %llu left them",
            work->collective.rank, (unsigned long long)work->collective.sequence - 1);
}

void sim_mark_reserved_bytes(const sim_work *work, bool stalled)
{
    if (work->collective.reserved && !stalled)
        sim_fill_pattern(reserved_bytes(work), work->collective.sequence);
}

static void put_sums(sim_place to, const sim_work *const *members, int count, size_t offset)
{
    sim_place first = sim_slice(place_of(&members[0]->from), offset, to.bytes);
    uint64_t key = sim_key_at(first) - sim_term_key(0, 0, count);
    p2p_verify_counts seen = {0};
    for (int rank = 0; rank < count; rank++)
        sim_compare(sim_slice(place_of(&members[rank]->from), offset, to.bytes),
                    sim_term_key(key, rank, count), 0, &seen);
    sim_fill_pattern(to, sim_sum_key(key, count));
    if (seen.wrong)
        sim_fill_junk(sim_slice(to, ~seen.first_wrong,
                                P2P_MIN(seen.last_wrong + WORD, to.bytes) - ~seen.first_wrong));
}

static void put_output(const sim_work *const *members, int count, int rank)
{
    sim_exchange exchange = members[rank]->collective.exchange;
    sim_place to = place_of(&members[rank]->to);
    size_t share = to.bytes / (size_t)count;
    if (exchange == SIM_SUM && rank > 0)
        sim_copy(to, place_of(&members[0]->to));
    else if (exchange == SIM_SUM || exchange == SIM_SUM_AND_SCATTER)
        put_sums(to, members, count, (size_t)rank * to.bytes);
    for (int from = 0; from < count && (exchange == SIM_GATHER || exchange == SIM_ALL_TO_ALL);
         from++)
        sim_copy(sim_slice(to, (size_t)from * share, share),
                 sim_slice(place_of(&members[from]->from),
                           exchange == SIM_GATHER ? 0 : (size_t)rank * share, share));
}

static void damage(sim_place to)
{
    size_t offset = to.bytes / 2 / DAMAGED_BYTES * DAMAGED_BYTES;
    sim_fill_junk(sim_slice(to, offset, P2P_MIN(DAMAGED_BYTES, to.bytes - offset)));
}

void sim_deliver(const sim_operand *to, const sim_operand *from, bool damaged)
{
    sim_copy(place_of(to), place_of(from));
    if (damaged)
        damage(place_of(to));
    sim_damage_bad_memory(to->owner);
}

void sim_exchange_data(const sim_work *const *members, int count, const bool *damaged)
{
    bool any_damaged = false;
    for (int rank = 0; rank < count; rank++) {
        put_output(members, count, rank);
        any_damaged |= damaged[rank];
    }
    /* A rank passes a wrong sum on to all, unless each makes its own. */
    const sim_collective *first = &members[0]->collective;
    bool spreads = first->exchange == SIM_SUM && first->algorithm != P2P_ALL_REDUCE_ONE_SHOT;
    for (int rank = 0; rank < count; rank++) {
        if (spreads ? any_damaged : damaged[rank])
            damage(place_of(&members[rank]->to));
        sim_damage_bad_memory(members[rank]->device);
    }
}
