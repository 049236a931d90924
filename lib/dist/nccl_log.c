#include "dist/nccl_log.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <sys/mman.h>
#include <unistd.h>

/* NCCL reads its variables once, and keeps the file open until the process ends. */
static FILE *log_file;

static p2p_status record_settings(p2p_run *run)
{
    p2p_strings settings = {0};
    p2p_status status = P2P_OK;
    for (char **entry = environ; *entry && status == P2P_OK; entry++)
        if (strncmp(*entry, "NCCL_", strlen("NCCL_")) == 0)
            status = p2p_strings_take(&settings, strdup(*entry));
    p2p_strings_sort(&settings, NULL);
    char text[4096] = "";
    for (size_t i = 0; i < settings.count; i++)
        P2P_TEXT_ADD(text, " ", "%s", settings.items[i]);
    p2p_strings_free(&settings);
    return status == P2P_OK ? p2p_run_set_fact(run, P2P_FACT_NCCL_SETTINGS, "%s", text) : status;
}

p2p_status p2p_nccl_log_open(p2p_run *run)
{
    P2P_TRY(record_settings(run));
    const char *level = getenv("NCCL_DEBUG");
    if (getenv("NCCL_DEBUG_FILE"))
        return P2P_OK;
    bool verbose = level && (strcasecmp(level, "INFO") == 0 || strcasecmp(level, "TRACE") == 0);
    int file = verbose ? -1 : memfd_create("nccl-log", MFD_CLOEXEC);
    log_file = file < 0 ? NULL : fdopen(file, "r");
    p2p_label path;
    P2P_TEXT(path.text, "/proc/self/fd/%d", log_file ? file : STDERR_FILENO);
    setenv("NCCL_DEBUG_FILE", path.text, 1);
    if (log_file) {
        setenv("NCCL_DEBUG", "INFO", 1);
        setenv("NCCL_DEBUG_SUBSYS", "INIT", 1);
    }
    return P2P_OK;
}

/* "node05:123:124 [3] NCCL INFO Channel 00/1 : 0[3] -> 1[3] [send] via NET/IB/3/GDRDMA", where the
 * first 3 is the CUDA ordinal. One connection without GPUDirect is enough to slow a transfer. */
static void parse_line(const char *line, p2p_machine *machine)
{
    static const char route[] = " via NET/";
    const char *ordinal = strstr(line, "] NCCL INFO "), *network = strstr(line, route);
    if (!ordinal || !network)
        return;
    while (ordinal > line && ordinal[-1] != '[')
        ordinal--;
    char *end;
    unsigned long device = strtoul(ordinal, &end, 10);
    if (end == ordinal || device >= machine->gpu_count)
        return;
    p2p_gpu *gpu = &machine->gpus[device];
    network += strlen(route);
    P2P_TEXT(gpu->nccl_network, "%.*s", (int)strcspn(network, "/\n"), network);
    gpu->nccl_gpudirect = gpu->nccl_gpudirect != 0 && strstr(network, "/GDRDMA");
}

void p2p_nccl_log_read(p2p_machine *machine)
{
    if (!log_file)
        return;
    clearerr(log_file);
    for (char line[1024]; fgets(line, sizeof line, log_file);)
        parse_line(line, machine);
}
