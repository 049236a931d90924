/* What each run measured, and whether a later run could have shown its failure again. */
#include "fleet/steps.h"

#include "compare/positions.h"

#include <stdlib.h>
#include <string.h>

#define HOST_MEMORY (-1)
#define ALL_GPUS (-2)

static int16_t end_of(const p2p_machine *machine, p2p_endpoint end, const int *places)
{
    int slot = p2p_endpoint_slot(machine, end);
    if (slot < 0)
        return end.kind == P2P_END_ALL ? ALL_GPUS : HOST_MEMORY;
    return (int16_t)(places ? places[slot] : 0);
}

p2p_fleet_measurement p2p_fleet_measurement_of(const p2p_machine *machine, const p2p_row *row,
                                               const int *places)
{
    return (p2p_fleet_measurement){
        (int16_t)p2p_test_key(row->test), end_of(machine, row->src, places),
        end_of(machine, row->dst, places), row->series == P2P_SERIES_SOAK, p2p_row_is_small(row)};
}

static int by_measurement(const void *a, const void *b)
{
    _Static_assert(sizeof(p2p_fleet_measurement) == 8, "it has no padding");
    return memcmp(a, b, sizeof(p2p_fleet_measurement));
}

static p2p_status append(p2p_fleet_measurement **list, size_t *count, p2p_fleet_measurement added)
{
    p2p_fleet_measurement *kept = P2P_APPEND(*list, *count);
    if (kept)
        *kept = added;
    return kept ? P2P_OK : P2P_ERR_MEMORY;
}

p2p_status p2p_fleet_keep_measurements(p2p_fleet_node *node, const p2p_run *run)
{
    const p2p_machine *machine = &run->machine;
    int slots[P2P_MAX_GPUS], places[P2P_MAX_GPUS];
    p2p_slots_by_position(machine, slots);
    for (int i = 0; i < (int)machine->gpu_count; i++) {
        places[slots[i]] = i;
        node->gpus_wanted += p2p_gpu_is_wanted(&machine->gpus[i]);
    }
    for (size_t i = 0; i < run->row_count; i++) {
        const p2p_row *row = &run->rows[i];
        p2p_fleet_measurement measurement = p2p_fleet_measurement_of(machine, row, places);
        bool broken = p2p_row_status_is_broken(row->status);
        if (broken || row->status == P2P_ROW_OK)
            P2P_TRY(append(&node->measured, &node->measured_count, measurement));
        if (broken || row->suspect)
            P2P_TRY(append(&node->faulty, &node->faulty_count, measurement));
    }
    if (node->measured_count > 0)
        qsort(node->measured, node->measured_count, sizeof *node->measured, by_measurement);
    return P2P_OK;
}

p2p_status p2p_fleet_note_faulty(p2p_fleet_node *node, const p2p_fleet_column *column)
{
    p2p_fleet_measurement measurement = column->measurement;
    if (column->src >= 0)
        measurement.src = (int16_t)node->gpus[column->src].place;
    if (column->dst >= 0)
        measurement.dst = (int16_t)node->gpus[column->dst].place;
    return append(&node->faulty, &node->faulty_count, measurement);
}

static bool involves_all(p2p_fleet_measurement measurement)
{
    return p2p_tests[measurement.test].pattern->concurrent || measurement.src == ALL_GPUS ||
           measurement.dst == ALL_GPUS;
}

static bool share_a_link(p2p_fleet_measurement a, p2p_fleet_measurement b)
{
    return (a.src == b.src && a.dst == b.dst) || (a.src == b.dst && a.dst == b.src);
}

/* Whether the later run repeats one of the failed run's bad measurements of this link. */
static bool repeats_link(const p2p_fleet_node *failed, const p2p_fleet_node *later,
                         p2p_fleet_measurement link)
{
    for (size_t i = 0; i < failed->faulty_count && later->measured_count > 0; i++)
        if (share_a_link(failed->faulty[i], link) &&
            bsearch(&failed->faulty[i], later->measured, later->measured_count, sizeof link,
                    by_measurement))
            return true;
    return false;
}

/* A bad link also slows the tests that involve all GPUs, so those count only if nothing else
 * failed. */
bool p2p_fleet_retests(const p2p_fleet_node *failed, const p2p_fleet_node *later)
{
    if (later->verdict == P2P_VERDICT_INCOMPLETE || later->gpu_count < failed->gpus_wanted)
        return false;
    bool any_link = false;
    for (size_t i = 0; i < failed->faulty_count; i++)
        any_link |= !involves_all(failed->faulty[i]);
    for (size_t i = 0; i < failed->faulty_count; i++)
        if (involves_all(failed->faulty[i]) != any_link &&
            !repeats_link(failed, later, failed->faulty[i]))
            return false;
    return true;
}
