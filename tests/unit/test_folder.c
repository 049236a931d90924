/* Random runs through a folder and back, and what damage to the folder does. */
#include "report/document.h"
#include "report/format.h"
#include "store/folder.h"

#include <ftw.h>
#include <locale.h>
#include <math.h>
#include <setjmp.h>
#include <signal.h>
#include <spawn.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cmocka.h>

static unsigned short random_state[3];
static char dir[64];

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
                    "H100"};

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

/* A reader leaves what a longer text put behind the end of a shorter one. */
#define TRIM(array) memset((array) + strlen(array), 0, sizeof(array) - strlen(array))

static void trim_machine(p2p_machine *m)
{
    for (p2p_host *h = m->hosts; h < m->hosts + m->host_count; h++) {
        TRIM(h->name), TRIM(h->driver), TRIM(h->cpu), TRIM(h->kernel), TRIM(h->bios), TRIM(h->leaf),
            TRIM(h->board);
        for (p2p_port *p = h->ports; p < h->ports + h->port_count; p++)
            TRIM(p->name), TRIM(p->link_layer), TRIM(p->model), TRIM(p->pci), TRIM(p->nearest_gpu);
    }
    for (p2p_gpu *g = m->gpus; g < m->gpus + m->gpu_count; g++) {
        TRIM(g->info.name), TRIM(g->info.uuid), TRIM(g->info.pci), TRIM(g->reason), TRIM(g->cpus);
        TRIM(g->pci_root), TRIM(g->hop_pci), TRIM(g->clique), TRIM(g->iommu);
        TRIM(g->serial), TRIM(g->part_number), TRIM(g->vbios), TRIM(g->port), TRIM(g->nccl_network);
        for (int i = 0; i < g->nvlink_count; i++)
            TRIM(g->nvlinks[i].remote_pci);
    }
    for (size_t i = 0; i < m->gpu_count * m->gpu_count; i++)
        TRIM(m->links[i].reason);
}

#define ASSERT_SAME(a, b, array, count)                                               \
    do {                                                                              \
        assert_int_equal((a)->count, (b)->count);                                     \
        assert_memory_equal((a)->array, (b)->array, (a)->count * sizeof *(a)->array); \
    } while (0)

static void assert_same_run(const p2p_run *saved, p2p_run *loaded)
{
    assert_int_equal(saved->source, loaded->source);
    assert_int_equal(saved->verdict, loaded->verdict);
    assert_string_equal(saved->summary, loaded->summary);
    assert_int_equal(saved->fact_count, loaded->fact_count);
    for (size_t i = 0; i < saved->fact_count; i++)
        assert_string_equal(saved->facts[i].value, p2p_run_fact(loaded, saved->facts[i].key));
    trim_machine(&loaded->machine);
    ASSERT_SAME(saved, loaded, machine.hosts, machine.host_count);
    ASSERT_SAME(saved, loaded, machine.gpus, machine.gpu_count);
    size_t gpus = saved->machine.gpu_count;
    assert_memory_equal(saved->machine.links, loaded->machine.links,
                        gpus * gpus * sizeof(p2p_link));
    assert_int_equal(saved->row_count, loaded->row_count);
    for (size_t i = 0; i < saved->row_count; i++) {
        TRIM(loaded->rows[i].reason), TRIM(loaded->rows[i].algorithm);
        TRIM(loaded->rows[i].src_port), TRIM(loaded->rows[i].dst_port);
        assert_memory_equal(&saved->rows[i], &loaded->rows[i], offsetof(p2p_row, samples));
        ASSERT_SAME(&saved->rows[i], &loaded->rows[i], samples, samples_kept);
    }
    for (size_t i = 0; i < loaded->finding_count; i++) {
        p2p_finding *f = &loaded->findings[i];
        TRIM(f->subject), TRIM(f->identity), TRIM(f->evidence), TRIM(f->cause), TRIM(f->advice);
    }
    ASSERT_SAME(saved, loaded, findings, finding_count);
    ASSERT_SAME(saved, loaded, curves, curve_count);
    ASSERT_SAME(saved, loaded, readings, reading_count);
    ASSERT_SAME(saved, loaded, limits, limit_count);
}

static void assert_loads_as(const p2p_run *saved)
{
    p2p_run loaded;
    if (p2p_folder_load(dir, &loaded) != P2P_OK)
        fail_msg("%s", p2p_last_error());
    assert_same_run(saved, &loaded);
    p2p_run_free(&loaded);
}

/* Each save replaces a different run, so files that are no longer needed must go. */
static void every_field_survives(void **state)
{
    (void)state;
    for (int seed = 0; seed < 100; seed++) {
        p2p_run run;
        pick_run(&run, seed);
        assert_int_equal(p2p_folder_save(&run, dir), P2P_OK);
        assert_loads_as(&run);
        p2p_run_free(&run);
    }
}

/* If this fails, give the new field a column in schema.c and a value above. */
static void the_model_has_no_new_field(void **state)
{
    (void)state;
    assert_int_equal(sizeof(p2p_gpu), 11712);
    assert_int_equal(sizeof(p2p_link), 92);
    assert_int_equal(sizeof(p2p_row), 520);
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

/* Few machines have it installed, so it is compiled into the test's folder. */
static bool use_german_locale(void)
{
    char output[sizeof dir + 16];
    P2P_TEXT(output, "%s/comma", dir);
    char *command[] = {"localedef", "-i", "de_DE", "-f", "ISO-8859-1", output, NULL};
    pid_t child;
    if (posix_spawnp(&child, command[0], NULL, NULL, command, environ) == 0)
        waitpid(child, NULL, 0);
    setenv("LOCPATH", dir, 1);
    return setlocale(LC_NUMERIC, "comma") && *localeconv()->decimal_point == ',';
}

static void the_callers_locale_changes_nothing(void **state)
{
    (void)state;
    if (!use_german_locale())
        skip();
    p2p_run run;
    pick_run(&run, 3);
    assert_int_equal(p2p_folder_save(&run, dir), P2P_OK);
    assert_loads_as(&run);
    for (p2p_format format = 0; p2p_format_names[format]; format++) {
        setlocale(LC_NUMERIC, "comma");
        char *german = written(&run, format);
        setlocale(LC_NUMERIC, "C");
        char *plain = written(&run, format);
        assert_string_equal(german, plain);
        free(german);
        free(plain);
    }
    assert_loads_as(&run);
    p2p_run_free(&run);
}

static void a_file_cut_anywhere_never_passes(void **state)
{
    (void)state;
    p2p_run run, loaded;
    pick_run(&run, 3);
    run.verdict = P2P_VERDICT_PASS;
    for (p2p_csv_table_id id = 0; id < P2P_CSV_COUNT; id++) {
        if (id != P2P_CSV_RUN && (p2p_csv_tables[id].dispensable || id == P2P_CSV_TESTS ||
                                  p2p_csv_table_line_count(&p2p_csv_tables[id], &run) == 0))
            continue;
        p2p_file_name path;
        struct stat info;
        assert_int_equal(p2p_folder_save(&run, dir), P2P_OK);
        assert_int_equal(p2p_csv_table_path(&path, dir, id), P2P_OK);
        assert_int_equal(stat(path.text, &info), 0);
        /* Within the last cell a cut cannot show, unless that is a verdict or a source. */
        off_t size = info.st_size - (id == P2P_CSV_RUN || id == P2P_CSV_RESULTS ? 2 : 64);
        for (; size >= 0; size -= 1 + pick(20)) {
            assert_int_equal(truncate(path.text, size), 0);
            if (p2p_folder_load(dir, &loaded) == P2P_OK && loaded.verdict == P2P_VERDICT_PASS)
                fail_msg("%s passes at %ld bytes", path.text, (long)size);
            p2p_run_free(&loaded);
        }
    }
    p2p_run_free(&run);
}

/* Hosts 0 and 2 are one clique, and each other host is an island of its own. */
static void links_between_islands_take_no_room(void **state)
{
    (void)state;
    enum {
        HOSTS = 128,
        GPUS = 8
    };
    p2p_run run, loaded;
    p2p_run_init(&run, P2P_SOURCE_HARDWARE);
    for (int host = 0; host < HOSTS; host++) {
        P2P_TEXT(p2p_machine_add_host(&run.machine, "")->name, "node%d", host);
        for (int index = 0; index < GPUS; index++)
            P2P_TEXT(p2p_machine_add_gpu(&run.machine, host, index)->clique, "%s",
                     host == 0 || host == 2 ? "rack" : "");
    }
    assert_int_equal(p2p_machine_add_links_by_island(&run.machine), P2P_OK);
    for (int a = 0; a < HOSTS * GPUS; a++)
        for (int b = 0; b < HOSTS * GPUS; b++)
            p2p_machine_link(&run.machine, a, b)->nvlinks = a * 2000 + b;
    assert_int_equal(p2p_csv_table_line_count(&p2p_csv_tables[P2P_CSV_LINKS], &run),
                     (HOSTS - 2) * 8 * 7 + 16 * 15);
    assert_int_equal(p2p_folder_save(&run, dir), P2P_OK);
    assert_int_equal(p2p_folder_load(dir, &loaded), P2P_OK);
    p2p_machine copy;
    assert_int_equal(p2p_machine_copy(&loaded.machine, &copy), P2P_OK);
    assert_int_equal(p2p_machine_link(&copy, 17, 3)->nvlinks, 17 * 2000 + 3);
    assert_int_equal(p2p_machine_link(&copy, 1022, 1023)->nvlinks, 1022 * 2000 + 1023);
    assert_int_equal(p2p_machine_link(&copy, 9, 3)->nvlinks, 0);
    assert_int_equal(p2p_machine_link(&copy, 9, 1023)->access, 0);
    assert_int_equal(p2p_machine_hold_all_links(&copy), P2P_OK);
    p2p_machine_link(&copy, 9, 3)->nvlinks = 7;
    assert_int_equal(p2p_machine_link(&copy, 9, 3)->nvlinks, 7);
    assert_int_equal(p2p_machine_link(&copy, 17, 3)->nvlinks, 17 * 2000 + 3);
    p2p_machine_free(&copy);
    p2p_run_free(&loaded);
    p2p_run_free(&run);
}

static void a_full_disk_keeps_the_earlier_save(void **state)
{
    (void)state;
    p2p_run earlier, later;
    pick_run(&earlier, 1);
    pick_run(&later, 2);
    assert_int_equal(p2p_folder_save(&earlier, dir), P2P_OK);
    struct rlimit usual;
    getrlimit(RLIMIT_FSIZE, &usual);
    signal(SIGXFSZ, SIG_IGN);
    setrlimit(RLIMIT_FSIZE, &(struct rlimit){1000, usual.rlim_max});
    p2p_status status = p2p_folder_save(&later, dir);
    setrlimit(RLIMIT_FSIZE, &usual);
    assert_int_equal(status, P2P_ERR_OUTPUT);
    assert_loads_as(&earlier);
    p2p_run_free(&earlier);
    p2p_run_free(&later);
}

static void a_claim_is_exclusive_and_reads_as_an_unfinished_run(void **state)
{
    (void)state;
    char *first, *second;
    p2p_run run;
    assert_int_equal(p2p_folder_claim_new(dir, "../a b", &first), P2P_OK);
    assert_int_equal(p2p_folder_claim_new(dir, "../a b", &second), P2P_OK);
    assert_string_not_equal(first, second);
    assert_int_equal(p2p_folder_claim(first), P2P_ERR_USAGE);
    assert_int_equal(p2p_folder_load(first, &run), P2P_OK);
    assert_int_equal(run.verdict, P2P_VERDICT_INCOMPLETE);
    p2p_run_free(&run);

    p2p_folder_release(first);
    assert_int_equal(access(first, F_OK), -1);
    p2p_strings found = {0};
    assert_int_equal(p2p_folder_list(dir, &found), P2P_OK);
    assert_int_equal(found.count, 1);
    assert_string_equal(found.items[0], second);
    p2p_strings_free(&found);
    free(first);
    free(second);
}

static int make_dir(void **state)
{
    (void)state;
    strcpy(dir, "/tmp/p2pbench-test-XXXXXX");
    return mkdtemp(dir) ? 0 : -1;
}

static int remove_entry(const char *path, const struct stat *info, int kind, struct FTW *walk)
{
    (void)info, (void)kind, (void)walk;
    return remove(path);
}

static int remove_dir(void **state)
{
    (void)state;
    return nftw(dir, remove_entry, 4, FTW_DEPTH | FTW_PHYS);
}

#define IN_FOLDER(test) cmocka_unit_test_setup_teardown(test, make_dir, remove_dir)

int main(void)
{
    const struct CMUnitTest tests[] = {
        IN_FOLDER(every_field_survives),
        cmocka_unit_test(the_model_has_no_new_field),
        IN_FOLDER(the_callers_locale_changes_nothing),
        IN_FOLDER(a_file_cut_anywhere_never_passes),
        IN_FOLDER(links_between_islands_take_no_room),
        IN_FOLDER(a_full_disk_keeps_the_earlier_save),
        IN_FOLDER(a_claim_is_exclusive_and_reads_as_an_unfinished_run),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
