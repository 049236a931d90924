/* A user's set of transfers. */
#include "support.h"

#include "plan/transfers.h"

#include <stdlib.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    char *text = fuzz_text(data, size);
    p2p_transfer transfers[P2P_MAX_TRANSFERS];
    size_t count;
    if (p2p_parse_transfers(text, transfers, &count) == P2P_OK) {
        FUZZ_REQUIRE(count >= 1 && count <= P2P_MAX_TRANSFERS);
        for (size_t i = 0; i < count; i++) {
            FUZZ_REQUIRE(transfers[i].op && transfers[i].bytes <= P2P_MAX_SIZE);
            FUZZ_REQUIRE(transfers[i].src.kind == P2P_END_GPU ||
                         transfers[i].dst.kind == P2P_END_GPU);
        }
    }
    free(text);
    return 0;
}
