/* Another tool's output; after a form feed, a listing of `nvidia-smi topo -m`. */
#include "support.h"

#include "import/import.h"

#include <string.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    const uint8_t *feed = memchr(data, '\f', size);
    size_t length = feed ? (size_t)(feed - data) : size;
    p2p_import_text text = {"text", (const char *)data, length};
    p2p_import_text topo = {"topo", (const char *)data + length, size - length};
    p2p_run run;
    if (p2p_import(&text, feed ? &topo : NULL, "host", &run) == P2P_OK) {
        fuzz_use_run(&run);
        p2p_run_free(&run);
    }
    return 0;
}
