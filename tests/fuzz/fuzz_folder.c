/* A run folder. The input is its files in the order of p2p_csv_tables, each ended by a form feed.
 */
#include "support.h"

#include "store/folder.h"
#include "store/schema.h"

#include <string.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    for (p2p_csv_table_id id = 0; id < P2P_CSV_COUNT; id++) {
        const uint8_t *end = memchr(data, '\f', size);
        size_t length = end ? (size_t)(end - data) : size, taken = length + (end != NULL);
        const char *path = fuzz_file(p2p_csv_tables[id].name, data, length);
        if (length == 0)
            remove(path);
        data += taken;
        size -= taken;
    }
    p2p_run run;
    p2p_status status = p2p_folder_load(fuzz_folder(), &run);
    FUZZ_REQUIRE(status == P2P_OK || status == P2P_ERR_INPUT);
    if (status == P2P_OK)
        fuzz_use_run(&run);
    p2p_run_free(&run);
    return 0;
}
