#include "import/listing.h"

#include <string.h>

int64_t p2p_listing_header_size(const char *at)
{
    int64_t size = 0, number;
    for (const char *next = at;
         p2p_take_phrase(&next, "GPU") && p2p_take_integer(&next, 10, &number) && number == size;
         at = next)
        size++;
    return size > 1 || strcasestr(at, "CPU Affinity") ? size : 0;
}

const char *p2p_listing_next_start(const char *line, const char *from)
{
    enum {
        LONGEST_PREFIX = 200
    };
    const char *at = strcasestr(from, "GPU");
    return at && at - line <= LONGEST_PREFIX ? at : NULL;
}

static int place_on_bus(const p2p_machine *machine, int slot)
{
    const char *pci = machine->gpus[slot].info.pci;
    int number = 0;
    for (int other = 0; other < (int)machine->gpu_count; other++) {
        const char *other_pci = machine->gpus[other].info.pci;
        if (*other_pci == '\0')
            return slot;
        int order = strcmp(other_pci, pci);
        number += order < 0 || (order == 0 && other < slot);
    }
    return number;
}

bool p2p_listing_match(const p2p_machine *machine, int size, int numbers[P2P_IMPORT_MAX_GPUS])
{
    for (int slot = 0; slot < (int)machine->gpu_count; slot++)
        numbers[slot] = place_on_bus(machine, slot);
    return (size_t)size == machine->gpu_count && machine->host_count == 1;
}

p2p_status p2p_listing_note_mismatch(p2p_reader *reader, int size)
{
    return p2p_parsed_note(reader->parsed,
                           "the listing of %s is left out: it has %d GPUs of one host and the "
                           "figures are of %zu, so which is which cannot be told",
                           reader->tool->name, size, reader->parsed->run->machine.gpu_count);
}
