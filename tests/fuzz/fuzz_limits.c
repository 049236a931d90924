/* A limits file. */
#include "support.h"

#include "store/folder.h"

#include <math.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    p2p_run run;
    p2p_run_init(&run, P2P_SOURCE_HARDWARE);
    p2p_status status = p2p_limits_load(fuzz_file("limits", data, size), &run);
    FUZZ_REQUIRE(status == (run.limit_count > 0 ? P2P_OK : P2P_ERR_INPUT));
    for (size_t i = 0; i < run.limit_count; i++)
        FUZZ_REQUIRE(isfinite(run.limits[i].min) || isfinite(run.limits[i].max));
    p2p_run_free(&run);
    return 0;
}
