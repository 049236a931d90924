/* Claiming, saving and finding run folders. load.c reads them. */
#include "store/folder.h"

#include "store/schema.h"

#include <dirent.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#define MAX_NAME_TRIES 10000
#define MAX_RUNS 200000

static bool has_file(const char *dir, p2p_csv_table_id id)
{
    p2p_file_name path;
    struct stat info;
    return p2p_csv_table_path(&path, dir, id) == P2P_OK && lstat(path.text, &info) == 0;
}

/* Writes and closes `out`. False, with errno set, if any of it was lost. */
static bool write_and_close(FILE *out, const p2p_run *run, p2p_csv_table_id id)
{
    char buffer[64 * P2P_KIB];
    setvbuf(out, buffer, _IOFBF, sizeof buffer);
    p2p_csv_table_write(out, &p2p_csv_tables[id], run);
    bool written = !ferror(out);
    return fclose(out) == 0 && written;
}

/* A folder is claimed by creating the run.csv of an empty run, so that even a process that is
 * killed at once leaves a readable run. */
static p2p_status claim(const p2p_run *run, const char *dir, bool *taken)
{
    p2p_file_name path;
    *taken = false;
    P2P_TRY(p2p_csv_table_path(&path, dir, P2P_CSV_RUN));
    for (p2p_csv_table_id id = 0; id < P2P_CSV_COUNT; id++) {
        *taken = has_file(dir, id);
        if (*taken)
            return p2p_fail(P2P_ERR_USAGE, "%s already holds %s (%s.csv); choose another folder",
                            dir, id == P2P_CSV_RUN ? "a run" : "a file that a run would replace",
                            p2p_csv_tables[id].name);
    }
    P2P_TRY(p2p_make_parents(path.text));
    FILE *out = fopen(path.text, "wxe");
    if (!out) {
        *taken = errno == EEXIST;
        return p2p_fail(P2P_ERR_USAGE, "cannot write to %s: %s", dir,
                        *taken ? "another run has just taken it" : strerror(errno));
    }
    p2p_fact facts[4] = {{P2P_FACT_COMPLETE, "no"}, {P2P_FACT_STOPPED, "nothing was saved"}};
    p2p_run empty = {run->source, P2P_VERDICT_INCOMPLETE, .facts = facts, .fact_count = 2};
    for (const p2p_fact *fact = run->facts; fact < run->facts + run->fact_count; fact++)
        if (strcmp(fact->key, "host") == 0 || strcmp(fact->key, "started_utc") == 0)
            facts[empty.fact_count++] = *fact;
    if (write_and_close(out, &empty, P2P_CSV_RUN))
        return P2P_OK;
    p2p_set_error("cannot write to %s: %s", dir, strerror(errno));
    p2p_folder_release(dir);
    return P2P_ERR_USAGE;
}

p2p_status p2p_folder_claim_for(const p2p_run *run, const char *dir)
{
    bool taken;
    return claim(run, dir, &taken);
}

/* <host>-<UTC time>, in characters that need no quoting in a shell. */
static p2p_label folder_name(const char *host)
{
    char stamp[32];
    struct tm utc;
    time_t now = time(NULL);
    strftime(stamp, sizeof stamp, "%Y%m%dT%H%M%SZ", gmtime_r(&now, &utc));
    p2p_label name;
    P2P_TEXT(name.text, "%.64s-%s", host && *host ? host : "host", stamp);
    for (char *c = name.text; *c; c++) {
        bool plain = (*c >= 'a' && *c <= 'z') || (*c >= 'A' && *c <= 'Z') ||
                     (*c >= '0' && *c <= '9') || (c > name.text && (*c == '-' || *c == '.'));
        if (!plain)
            *c = '_';
    }
    return name;
}

p2p_status p2p_folder_claim_new_for(const p2p_run *run, const char *parent, char **dir)
{
    const char *host = p2p_run_fact(run, "host");
    p2p_label name = folder_name(host), suffix = {""};
    p2p_status status = P2P_OK;
    bool taken = true;
    for (int attempt = 1; taken && attempt <= MAX_NAME_TRIES; attempt++) {
        if (asprintf(dir, "%s/%s%s", parent, name.text, suffix.text) < 0) {
            status = p2p_out_of_memory();
            break;
        }
        status = claim(run, *dir, &taken);
        if (status == P2P_OK)
            return P2P_OK;
        free(*dir);
        P2P_TEXT(suffix.text, "-%d", attempt + 1);
    }
    *dir = NULL;
    return status;
}

void p2p_folder_release(const char *dir)
{
    p2p_file_name path;
    char error[P2P_ERROR_MAX];
    P2P_TEXT(error, "%s", p2p_last_error());
    if (!has_file(dir, P2P_CSV_RESULTS) && p2p_csv_table_path(&path, dir, P2P_CSV_RUN) == P2P_OK) {
        unlink(path.text);
        rmdir(dir);
    }
    p2p_set_error("%s", error);
}

typedef struct temp_file {
    p2p_file_name path;
    char temporary[sizeof(p2p_file_name) + sizeof ".part"];
} temp_file;

static p2p_status name_temp_file(temp_file *d, const char *dir, p2p_csv_table_id id)
{
    P2P_TRY(p2p_csv_table_path(&d->path, dir, id));
    P2P_TEXT(d->temporary, "%s.part", d->path.text);
    return P2P_OK;
}

static p2p_status cannot_save(const temp_file *d)
{
    return p2p_fail(P2P_ERR_OUTPUT, "cannot write %s: %s", d->path.text, strerror(errno));
}

static p2p_status write_temp_file(const p2p_run *run, const char *dir, p2p_csv_table_id id)
{
    temp_file d;
    P2P_TRY(name_temp_file(&d, dir, id));
    FILE *out = fopen(d.temporary, "we");
    return out && write_and_close(out, run, id) ? P2P_OK : cannot_save(&d);
}

/* Renames the temporary file into place, or deletes a file that is no longer `wanted`. */
static p2p_status replace_file(const char *dir, p2p_csv_table_id id, bool wanted)
{
    temp_file d;
    P2P_TRY(name_temp_file(&d, dir, id));
    if (wanted ? rename(d.temporary, d.path.text) != 0 : unlink(d.path.text) && errno != ENOENT)
        return cannot_save(&d);
    return P2P_OK;
}

p2p_status p2p_folder_save(const p2p_run *run, const char *dir)
{
    /* Nothing is replaced until everything is written, so a full disk changes nothing. */
    bool wanted[P2P_CSV_COUNT];
    p2p_status status = P2P_OK;
    for (p2p_csv_table_id id = 0; id < P2P_CSV_COUNT && status == P2P_OK; id++) {
        wanted[id] =
            p2p_csv_tables[id].always || p2p_csv_table_line_count(&p2p_csv_tables[id], run) > 0;
        if (wanted[id])
            status = write_temp_file(run, dir, id);
    }
    /* In the order of reading, so that no file refers to what is not there yet; run.csv last. */
    for (int i = 1; i <= P2P_CSV_COUNT && status == P2P_OK; i++)
        status = replace_file(dir, i % P2P_CSV_COUNT, wanted[i % P2P_CSV_COUNT]);
    temp_file d;
    for (p2p_csv_table_id id = 0; id < P2P_CSV_COUNT && status != P2P_OK; id++)
        if (name_temp_file(&d, dir, id) == P2P_OK)
            unlink(d.temporary);
    return status;
}

/* One that has lost either file still counts, so that loading it says what is wrong. */
static bool is_run(const char *dir)
{
    return has_file(dir, P2P_CSV_RUN) || has_file(dir, P2P_CSV_RESULTS);
}

static p2p_status add_runs_in(DIR *folder, const char *path, p2p_strings *dirs)
{
    size_t before = dirs->count;
    const char *slash = path[strlen(path) - 1] == '/' ? "" : "/";
    for (struct dirent *entry; (entry = readdir(folder));) {
        char *dir;
        if (entry->d_name[0] == '.')
            continue;
        if (dirs->count - before == MAX_RUNS)
            return p2p_fail(P2P_ERR_INPUT, "%s: more than the limit of %d runs", path, MAX_RUNS);
        if (asprintf(&dir, "%s%s%s", path, slash, entry->d_name) < 0)
            return p2p_out_of_memory();
        /* An unreadable folder may hold a run. It is listed, so that loading reports it. */
        if (is_run(dir) || (errno == EACCES && strcmp(entry->d_name, "lost+found") != 0))
            P2P_TRY(p2p_strings_take(dirs, dir));
        else
            free(dir);
    }
    return dirs->count > before
               ? P2P_OK
               : p2p_fail(P2P_ERR_INPUT, "%s is not a run (no run.csv), and holds none", path);
}

p2p_status p2p_folder_list(const char *path, p2p_strings *dirs)
{
    if (is_run(path))
        return p2p_strings_take(dirs, strdup(path));
    DIR *folder = opendir(path);
    if (!folder)
        return p2p_fail(P2P_ERR_INPUT, "%s: %s", path,
                        errno == ENOTDIR ? "a run is a folder, not a file" : strerror(errno));
    p2p_status status = add_runs_in(folder, path, dirs);
    closedir(folder);
    p2p_strings_sort(dirs, NULL);
    return status;
}
