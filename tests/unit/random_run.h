/* A seeded random run, with a value in every field that a run folder saves. */
#ifndef P2P_TESTS_RANDOM_RUN_H
#define P2P_TESTS_RANDOM_RUN_H

#include "model/record.h"

#include <math.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

#include <cmocka.h>

static unsigned short random_state[3];

static int pick(int count)
{
    return (int)(nrand48(random_state) % count);
}

static int pick_or_unknown(int count)
{
    return pick(count + 1) - 1;
}

/* Short enough in decimal to come back bit for bit. */
static double pick_real(void)
{
    return pick(5) ? pick(1000000) / 1000.0 : NAN;
}

#define PICK_TEXT(array) pick_text(array, sizeof(array))
static void pick_text(char *text, size_t size)
{
    static const char *const pieces[] = {"=",  "+",  "-", "@",   "'", "\"", ",", ";",   " ", "\n",
                                         "\t", "\r", "|", "gpu", "é", "节", "#", "1,5", "<"};
    memset(text, 0, size);
    for (int i = pick(5); i > 0; i--) {
        size_t used = strlen(text);
        p2p_text(text + used, size - used, "%s", pieces[pick(P2P_COUNT(pieces))]);
    }
}

static void pick_health(p2p_health *h)
{
    int64_t *counts[] = {&h->nvlink_errors, &h->nvlink_replays,  &h->pcie_replays,
                         &h->ecc_corrected, &h->ecc_uncorrected, &h->fabric_health};
    for (size_t i = 0; i < P2P_COUNT(counts); i++)
        *counts[i] = pick_or_unknown(900);
    h->nvlink_retries = INT64_MAX - pick(9);
    h->remap_pending = pick_or_unknown(2);
    h->remap_failed = pick_or_unknown(2);
    h->reset_required = pick_or_unknown(2);
    h->recovery = pick(P2P_RECOVERY_OTHER + 1);
    h->fabric = pick(P2P_FABRIC_FAILED + 1);
}

static void pick_nvlink_health(p2p_nvlink_health *h)
{
    h->state = pick(P2P_NVLINK_DOWN + 1);
    for (size_t i = 0; i < P2P_COUNT(h->counters); i++)
        h->counters[i] = pick_or_unknown(900);
    h->effective_ber = pick(2) ? 3e-12 : pick_real();
    h->symbol_ber = pick_real();
}

static void pick_nvlinks_and_xids(p2p_gpu *g)
{
    for (int number = pick(40); number < P2P_MAX_NVLINKS; number += 1 + pick(20)) {
        p2p_nvlink *link = &g->nvlinks[g->nvlink_count++];
        link->number = number;
        link->gbs = pick_real();
        link->remote = pick(P2P_REMOTE_CPU + 1);
        link->remote_link = pick_or_unknown(64);
        PICK_TEXT(link->remote_pci);
        pick_nvlink_health(&link->before);
        pick_nvlink_health(&link->after);
    }
    for (int i = pick(3); i > 0; i--)
        p2p_gpu_add_xid(g, pick(180), 1 + pick(5));
}

static void pick_gpu(p2p_gpu *g)
{
    int *flags[] = {&g->unified_addressing,
                    &g->concurrent_managed,
                    &g->host_atomics,
                    &g->multicast,
                    &g->mig,
                    &g->mps,
                    &g->virtualized,
                    &g->confidential,
                    &g->c2c,
                    &g->fabric_ready,
                    &g->integrated,
                    &g->nccl_gpudirect,
                    &g->memory_unrepairable,
                    &g->acs};
    int *integers[] = {&g->rank,
                       &g->numa_node,
                       &g->package,
                       &g->nvlinks_active,
                       &g->nvlinks_total,
                       &g->nvlinks_to_switch,
                       &g->nvlink_version,
                       &g->pcie_gen,
                       &g->pcie_width,
                       &g->pcie_max_gen,
                       &g->pcie_max_width,
                       &g->pcie_gpu_gen,
                       &g->hop_gen,
                       &g->hop_width,
                       &g->hop_max_gen,
                       &g->hop_max_width,
                       &g->other_processes,
                       &g->utilization,
                       &g->info.warp_size,
                       &g->info.sm_count,
                       &g->info.compute_capability,
                       &g->module_id,
                       &g->kernel_arch,
                       &g->remapped_rows_corrected,
                       &g->remapped_rows_uncorrected,
                       &g->retired_pages,
                       &g->sm_mhz_low,
                       &g->sm_mhz_high,
                       &g->sm_mhz_max};
    int64_t *wide[] = {
        &g->info.total_bytes, &g->info.free_bytes,        &g->info.l2_bytes,           &g->throttle,
        &g->bar1_bytes,       &g->ecc_corrected_lifetime, &g->ecc_uncorrected_lifetime};
    for (size_t i = 0; i < P2P_COUNT(flags); i++)
        *flags[i] = pick_or_unknown(2);
    for (size_t i = 0; i < P2P_COUNT(integers); i++)
        *integers[i] = pick_or_unknown(200);
    for (size_t i = 0; i < P2P_COUNT(wide); i++)
        *wide[i] = pick(200) * P2P_GIB - 1;
    PICK_TEXT(g->info.name);
    PICK_TEXT(g->info.uuid);
    PICK_TEXT(g->info.pci);
    PICK_TEXT(g->reason);
    PICK_TEXT(g->cpus);
    PICK_TEXT(g->pci_root);
    PICK_TEXT(g->hop_pci);
    PICK_TEXT(g->clique);
    PICK_TEXT(g->iommu);
    PICK_TEXT(g->serial);
    PICK_TEXT(g->part_number);
    PICK_TEXT(g->vbios);
    PICK_TEXT(g->port);
    PICK_TEXT(g->nccl_network);
    g->ordinal = P2P_UNKNOWN;
    g->state = pick(P2P_GPU_LOST + 1);
    g->memory_gbs = pick_real();
    g->nvlink_gbs = pick_real();
    g->filtered = pick(2);
    g->xids_watched = pick(2);
    g->start_error = pick(P2P_START_OTHER + 1);
    g->ecc = pick(P2P_ECC_ON + 1);
    pick_health(&g->before);
    pick_health(&g->after);
    pick_nvlinks_and_xids(g);
}

static void pick_port(p2p_port *port)
{
    int *integers[] = {&port->numa_node, &port->pcie_gen, &port->pcie_width, &port->pcie_max_gen,
                       &port->pcie_max_width};
    for (size_t i = 0; i < P2P_COUNT(integers); i++)
        *integers[i] = pick_or_unknown(17);
    PICK_TEXT(port->link_layer);
    PICK_TEXT(port->model);
    PICK_TEXT(port->pci);
    PICK_TEXT(port->nearest_gpu);
    port->distance = pick(P2P_DISTANCE_SYS + 1);
    for (int after = 0; after < 2; after++) {
        p2p_port_health *h = after ? &port->after : &port->before;
        memset(h, 0, sizeof *h);
        h->state = pick(P2P_PORT_DISABLED + 1);
        h->gbs = pick_real();
        h->errors = pick_or_unknown(9);
        h->link_downs = pick_or_unknown(9);
        h->bytes = (p2p_port_bytes){INT64_MAX - pick(9), pick_or_unknown(9)};
    }
}

static void pick_machine(p2p_machine *machine)
{
    for (int h = 0, hosts = 1 + pick(3); h < hosts; h++) {
        p2p_host *host = p2p_machine_add_host(machine, "");
        PICK_TEXT(host->name);
        host->name[strlen(host->name)] = (char)('a' + h);
        PICK_TEXT(host->driver);
        PICK_TEXT(host->cpu);
        PICK_TEXT(host->kernel);
        PICK_TEXT(host->bios);
        PICK_TEXT(host->leaf);
        PICK_TEXT(host->board);
        for (int i = pick(3); i > 0; i--)
            pick_port(p2p_host_add_port(host, i == 1 ? "mlx5_0" : "mlx4_0:2"));
        host->start_error = pick(P2P_START_OTHER + 1);
        for (int nodes = pick(4); host->numa_count < nodes;)
            host->numa_nodes[host->numa_count++] = pick(300);
        for (int index = 0, gpus = 2 + pick(3); index < gpus; index++) {
            p2p_gpu *gpu = p2p_machine_add_gpu(machine, h, index);
            memset(gpu, 0, sizeof *gpu); /* the padding too, for memcmp */
            gpu->host = h;
            gpu->index = index;
            pick_gpu(gpu);
        }
    }
    assert_int_equal(p2p_machine_add_links(machine), P2P_OK);
    for (size_t i = 0; i < machine->gpu_count * machine->gpu_count; i++) {
        p2p_link *link = &machine->links[i];
        link->path = P2P_PATH_LOCAL;
        if (i / machine->gpu_count == i % machine->gpu_count)
            continue;
        *link = (p2p_link){pick(P2P_PATH_STAGED + 1), pick(P2P_DISTANCE_SYS + 1),
                           pick_or_unknown(2),        pick_or_unknown(2),
                           pick_or_unknown(2),        pick_or_unknown(5),
                           pick_or_unknown(18),       ""};
        PICK_TEXT(link->reason);
    }
}

static p2p_endpoint pick_endpoint(const p2p_machine *machine)
{
    p2p_endpoint end = p2p_gpu_endpoint(&machine->gpus[pick((int)machine->gpu_count)]);
    if (pick(3) == 0)
        end.kind = pick(2) ? P2P_END_NUMA : P2P_END_ALL;
    end.index = end.kind == P2P_END_ALL ? 0 : end.index;
    return end;
}

static void pick_row(p2p_run *run)
{
    p2p_row *row = p2p_run_add_row(run, &p2p_tests[pick((int)p2p_test_count)],
                                   pick_endpoint(&run->machine), pick_endpoint(&run->machine));
    if (pick(4))
        row->executor = pick_endpoint(&run->machine);
    row->path = pick(P2P_PATH_STAGED + 1);
    row->series = pick(P2P_SERIES_SOAK + 1);
    row->bytes = pick(9) * P2P_GIB - 1;
    row->working_set = pick_or_unknown(1000);
    row->sms = pick_or_unknown(132);
    double *reals[] = {&row->value, &row->median,    &row->p10,      &row->p90,
                       &row->p99,   &row->precision, &row->expected, &row->op_ns};
    for (size_t i = 0; i < P2P_COUNT(reals); i++)
        *reals[i] = pick_real();
    row->status = isnan(row->value) ? 1 + pick(P2P_ROW_TIMEOUT) : P2P_ROW_OK;
    row->sample_count = pick(40);
    row->pending = pick(2);
    row->rechecked = pick(2);
    row->remark = pick(P2P_REMARK_BAD_MEMORY + 1);
    row->ranks = pick_or_unknown(72);
    PICK_TEXT(row->algorithm);
    PICK_TEXT(row->src_port);
    PICK_TEXT(row->dst_port);
    row->control = pick(2);
    row->sm_mhz = pick_or_unknown(2000);
    row->cuda_error = pick_or_unknown(999);
    PICK_TEXT(row->reason);
    for (int i = 0; i < P2P_PERCENTILE_COUNT && !isnan(row->p99); i++)
        row->distribution[i] = (float)erand48(random_state);
    for (int i = pick(12); i > 0; i--) {
        p2p_sample *sample = P2P_APPEND(row->samples, row->samples_kept);
        sample->seconds = (float)erand48(random_state);
        sample->value = (float)(erand48(random_state) * 3000);
        sample->superseded = pick(2);
    }
}

static void pick_extras(p2p_run *run)
{
    p2p_finding *f = P2P_APPEND(run->findings, run->finding_count);
    f->severity = pick(P2P_INFO + 1);
    P2P_TEXT(f->kind, "kind-%d", pick(9));
    PICK_TEXT(f->subject);
    PICK_TEXT(f->identity);
    PICK_TEXT(f->evidence);
    PICK_TEXT(f->cause);
    PICK_TEXT(f->advice);

    const p2p_row *row = &run->rows[pick((int)run->row_count)];
    *(p2p_curve *)P2P_APPEND(run->curves, run->curve_count) = (p2p_curve){
        row->test, row->src, row->dst, row->executor, 1 + pick(2), pick_real(), pick_real()};

    p2p_reading *reading = P2P_APPEND(run->readings, run->reading_count);
    reading->seconds = pick(1000) / 8.0;
    reading->slot = pick((int)run->machine.gpu_count);
    reading->throttle = pick_or_unknown(256);
    reading->temperature = pick_or_unknown(90);
    reading->sm_mhz = pick_or_unknown(2000);
    pick_health(&reading->health);

    *(p2p_limit *)P2P_APPEND(run->limits, run->limit_count) =
        (p2p_limit){pick(2) ? row->test : NULL,
                    {P2P_END_GPU, 0, pick(8)},
                    {P2P_END_NONE, 0, 0},
                    pick_or_unknown(7),
                    pick_or_unknown(3),
                    pick(900),
                    pick_real(),
                    "H100",
                    "a note"};

    char value[40];
    PICK_TEXT(value);
    assert_int_equal(p2p_run_set_fact(run, f->kind, "%s", value), P2P_OK);
}

static void pick_run(p2p_run *run, int seed)
{
    memcpy(random_state, (unsigned short[]){7, 7, (unsigned short)seed}, sizeof random_state);
    p2p_run_init(run, pick(P2P_SOURCE_IMPORTED + 1));
    run->verdict = pick(P2P_VERDICT_CORRUPT + 1);
    PICK_TEXT(run->summary);
    pick_machine(&run->machine);
    for (int i = 5 + pick(20); i > 0; i--)
        pick_row(run);
    for (int i = seed % 4; i > 0; i--)
        pick_extras(run);
}

#endif
