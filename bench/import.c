/* p2pbench import: another tool's output becomes a judged run. */
#include "commands.h"

#include "import/import.h"
#include "store/file.h"
#include "store/folder.h"
#include "verdict/judge.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

static bool is_stdin(const char *path)
{
    return strcmp(path, "-") == 0;
}

/* The caller frees the bytes. */
static p2p_status read_input(const char *path, p2p_import_text *text)
{
    *text = (p2p_import_text){.name = is_stdin(path) ? "standard input" : path};
    FILE *file = is_stdin(path) ? stdin : fopen(path, "rb");
    if (!file)
        return p2p_fail(P2P_ERR_INPUT, "%s: %s", path, strerror(errno));
    char *bytes;
    p2p_status status = p2p_read_bytes(file, P2P_IMPORT_MAX_BYTES, &bytes, &text->size);
    text->bytes = bytes;
    if (file != stdin)
        (void)fclose(file);
    return status == P2P_OK ? P2P_OK : p2p_fail(status, "%s: %s", text->name, p2p_last_error());
}

/* A fleet's logs are usually named after their nodes, and few of them name the host inside. */
static p2p_label host_from_path(const char *path)
{
    p2p_label host;
    const char *slash = strrchr(path, '/'), *name = slash ? slash + 1 : path;
    int length = (int)strcspn(name, ".");
    if (is_stdin(path) || length == 0)
        P2P_TEXT(host.text, "imported");
    else
        P2P_TEXT(host.text, "%.*s", length, name);
    return host;
}

static p2p_status import_files(const char *path, const char *topo_path, p2p_run *run)
{
    if (topo_path && is_stdin(path) && is_stdin(topo_path))
        topo_path = NULL; /* a listing is found in the same text anyway */
    p2p_import_text text, topo = {0};
    p2p_status status = read_input(path, &text);
    if (status == P2P_OK && topo_path)
        status = read_input(topo_path, &topo);
    if (status == P2P_OK)
        status = p2p_import(&text, topo_path ? &topo : NULL, host_from_path(path).text, run);
    free((char *)text.bytes);
    free((char *)topo.bytes);
    return status;
}

static void say_notes(const p2p_run *run)
{
    for (size_t i = 0; i < run->fact_count; i++)
        if (strncmp(run->facts[i].key, P2P_FACT_IMPORT_NOTE, strlen(P2P_FACT_IMPORT_NOTE)) == 0)
            bench_say("%s", run->facts[i].value);
}

static p2p_status save(const p2p_run *run, const char *dir)
{
    P2P_TRY(p2p_folder_claim_for(run, dir));
    p2p_status status = p2p_folder_save(run, dir);
    if (status != P2P_OK)
        p2p_folder_release(dir);
    return status;
}

static p2p_status judge_and_report(const bench_options *options, p2p_run *run)
{
    P2P_TRY(bench_record_expectations(options, run));
    if (options->limits)
        P2P_TRY(p2p_limits_load(options->limits, run));
    P2P_TRY(p2p_judge(run));
    if (options->out)
        P2P_TRY(save(run, options->out));
    say_notes(run);
    return bench_write_run(options, run);
}

int bench_import(const bench_options *options)
{
    p2p_run run;
    p2p_status status = import_files(options->operands[0], options->topo, &run);
    if (status != P2P_OK)
        return bench_fail(status);
    status = judge_and_report(options, &run);
    int code = status == P2P_OK ? bench_exit_code(run.verdict) : bench_fail(status);
    p2p_run_free(&run);
    return code;
}
