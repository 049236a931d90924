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

void p2p_parsed_failure(p2p_parsed *parsed, const char *message)
{
    if (parsed->failure[0] == '\0')
        P2P_TEXT(parsed->failure, "%.160s", message);
}

p2p_status p2p_parsed_gap(p2p_parsed *parsed, const char *format, ...)
{
    char gap[sizeof parsed->gap];
    va_list args;
    va_start(args, format);
    (void)vsnprintf(gap, sizeof gap, format, args);
    va_end(args);
    if (parsed->gap[0] == '\0')
        P2P_TEXT(parsed->gap, "%s", gap);
    return p2p_parsed_note(parsed, "%s", gap);
}

static void count_gpu(p2p_parsed *parsed, int number)
{
    if (number >= P2P_IMPORT_MAX_GPUS)
        return;
    parsed->gpus[number].listed = true;
    parsed->gpu_count = P2P_MAX(parsed->gpu_count, number + 1);
}

p2p_status p2p_reader_add_result(p2p_reader *reader, p2p_result result)
{
    p2p_parsed *parsed = reader->parsed;
    p2p_result *kept = P2P_APPEND(parsed->results, parsed->result_count);
    if (!kept)
        return P2P_ERR_MEMORY;
    *kept = result;
    kept->reader = reader;
    reader->seen = true;
    count_gpu(parsed, result.src);
    count_gpu(parsed, result.dst);
    return P2P_OK;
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
    count_gpu(parsed, (int)number);
    return P2P_OK;
}

void p2p_parsed_list_gpus(p2p_parsed *parsed, int count)
{
    parsed->listing_size = P2P_MAX(parsed->listing_size, count);
}

void p2p_parse_gpu_name(const char *text, p2p_listed_gpu *gpu)
{
    const char *open = strstr(text, " (");
    size_t length = P2P_MIN(strcspn(text, "\",^"), open ? (size_t)(open - text) : SIZE_MAX);
    P2P_TEXT(gpu->name, "%.*s", (int)length, text);
    const char *at = open ? open + 2 : "";
    if (p2p_take_pci(&at, gpu->pci) && *at != ')')
        gpu->pci[0] = '\0';
}

bool p2p_parse_device_line(const char *line, int64_t *number, p2p_listed_gpu *gpu)
{
    const char *at = p2p_text_after(line, "Device ");
    int64_t said;
    /* deviceQuery prints the like, with the name in quotes. */
    if (!at || !p2p_take_integer(&at, 10, &said) || !p2p_take_phrase(&at, ":") || *at == '"')
        return false;
    *number = said;
    *gpu = (p2p_listed_gpu){.index = (int)said};
    p2p_parse_gpu_name(at, gpu);
    return true;
}

void p2p_link_set_no_access(p2p_link *link)
{
    link->access = 0;
    link->path = P2P_PATH_STAGED;
    P2P_TEXT(link->reason, "the imported text shows no peer access");
}
