/* Random runs through a folder and back, and what damage to the folder does. */
#include "random_run.h"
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

static char dir[64];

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

/* If this fails, give the new field a column in schema.c and a value in random_run.h. */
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
        /* Within the last cell a cut cannot show, unless that is the verdict. */
        off_t size = info.st_size - (id == P2P_CSV_RUN ? 2 : 64);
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
    p2p_fact host = {"host", "../a b"};
    const p2p_run started = {P2P_SOURCE_SIMULATED, .facts = &host, .fact_count = 1};
    assert_int_equal(p2p_folder_claim_new_for(&started, dir, &first), P2P_OK);
    assert_int_equal(p2p_folder_claim_new_for(&started, dir, &second), P2P_OK);
    assert_string_not_equal(first, second);
    assert_int_equal(p2p_folder_claim_for(&started, first), P2P_ERR_USAGE);
    assert_int_equal(p2p_folder_load(first, &run), P2P_OK);
    assert_int_equal(run.source, P2P_SOURCE_SIMULATED);
    assert_string_equal(p2p_run_fact(&run, "host"), "../a b");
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
