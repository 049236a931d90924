#include "import/parsed.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

enum {
    MAX_NOTES = 40
};

p2p_reader *p2p_parsed_reader(const p2p_parsed *parsed, const p2p_tool *tool)
{
    p2p_reader *reader = parsed->readers;
    while (reader->tool != tool)
        reader++;
    return reader;
}

static p2p_label note_key(int number)
{
    p2p_label key;
    P2P_TEXT(key.text, P2P_FACT_IMPORT_NOTE "%d", number);
    return key;
}

p2p_status p2p_parsed_note(p2p_parsed *parsed, const char *format, ...)
{
    if (++parsed->note_count > MAX_NOTES)
        return P2P_OK;
    char note[1024];
    va_list args;
    va_start(args, format);
    (void)vsnprintf(note, sizeof note, format, args);
    va_end(args);
    return p2p_run_set_fact(parsed->run, note_key(parsed->note_count).text, "%s", note);
}

p2p_status p2p_parsed_finish_notes(p2p_parsed *parsed)
{
    if (parsed->note_count <= MAX_NOTES)
        return P2P_OK;
    return p2p_run_set_fact(parsed->run, note_key(MAX_NOTES + 1).text, "and %d more such notes",
                            parsed->note_count - MAX_NOTES);
}

p2p_status p2p_parsed_failure(p2p_parsed *parsed, const char *message)
{
    if (strcasestr(message, "system not yet initialized"))
        P2P_TRY(p2p_run_set_fact(parsed->run, P2P_FACT_START_ERROR, "fabric"));
    if (p2p_run_fact(parsed->run, P2P_FACT_STOPPED))
        return P2P_OK;
    return p2p_run_set_fact(parsed->run, P2P_FACT_STOPPED, "the imported tool failed: %.160s",
                            message);
}

p2p_status p2p_parsed_ends_at_peer_test(p2p_parsed *parsed)
{
    const p2p_run *run = parsed->run;
    for (size_t i = 0; i < run->row_count; i++)
        if (p2p_row_scope(&run->rows[i]) == P2P_SCOPE_PEER && !run->rows[i].test->op->staged)
            return P2P_OK;
    if (run->row_count == 0)
        return P2P_OK;
    return p2p_parsed_failure(parsed, "the text ends where its first peer figures should be, so "
                                      "it hung or was cut off");
}

p2p_status p2p_parsed_check_gpu_count(int64_t count)
{
    if (count > P2P_IMPORT_MAX_GPUS)
        return p2p_fail(P2P_ERR_INPUT, "more than the limit of %d GPUs", P2P_IMPORT_MAX_GPUS);
    return P2P_OK;
}

/* Fills in `known` from `said`; false if both say something and it differs. */
static bool merge(char *known, size_t size, const char *said)
{
    if (*known == '\0')
        p2p_text(known, size, "%s", said);
    return *said == '\0' || strcmp(known, said) == 0;
}

p2p_status p2p_parsed_add_gpu(p2p_parsed *parsed, int64_t number, const p2p_listed_gpu *gpu)
{
    P2P_TRY(p2p_parsed_check_gpu_count(number + 1));
    p2p_listed_gpu *known = &parsed->gpus[number];
    if (!merge(known->name, sizeof known->name, gpu->name) ||
        !merge(known->pci, sizeof known->pci, gpu->pci) ||
        !merge(known->host, sizeof known->host, gpu->host))
        return p2p_fail(P2P_ERR_INPUT,
                        "GPU %" PRId64 " is listed again as another GPU; import one run at a time",
                        number);
    known->index = gpu->index;
    parsed->gpu_count = P2P_MAX(parsed->gpu_count, (int)number + 1);
    return P2P_OK;
}

void p2p_listed_gpu_set_pci(p2p_listed_gpu *gpu, int64_t domain, int64_t bus, int64_t device)
{
    P2P_TEXT(gpu->pci, "%04" PRIx64 ":%02" PRIx64 ":%02" PRIx64 ".0", domain, bus, device);
}

void p2p_link_set_no_access(p2p_link *link)
{
    link->access = 0;
    link->path = P2P_PATH_STAGED;
    P2P_TEXT(link->reason, "the imported text shows no peer access");
}
