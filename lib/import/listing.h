/* What the listings of nvidia-smi have in common. It numbers all GPUs of one host in PCI order,
 * whereas a CUDA program may see fewer, in another order. */
#ifndef P2P_IMPORT_LISTING_H
#define P2P_IMPORT_LISTING_H

#include "import/parsed.h"

/* GPU0 GPU1 NIC0 CPU Affinity: the number of GPUs, or 0 if `at` is no such header. */
int64_t p2p_listing_header_size(const char *at);
/* Where "GPU" next stands in a line, at `from` or after it. A host name in front of the line may
 * hold those letters too, so a reader tries each place in turn. */
const char *p2p_listing_next_start(const char *line, const char *from);
/* Gives each slot its number in a listing of `size` GPUs; false if that cannot be told. */
bool p2p_listing_match(const p2p_machine *machine, int size, int numbers[P2P_IMPORT_MAX_GPUS]);
p2p_status p2p_listing_note_mismatch(p2p_reader *reader, int size);

#endif
