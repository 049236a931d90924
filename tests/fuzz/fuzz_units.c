/* Sizes, durations, numbers and endpoints: what is accepted is in range, and reads back. */
#include "support.h"

#include "store/cell.h"

#include <math.h>
#include <stdlib.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    char *text = fuzz_text(data, size);
    int64_t bytes, bytes_again;
    if (p2p_parse_size(text, &bytes) == P2P_OK) {
        FUZZ_REQUIRE(bytes >= 1 && bytes <= P2P_MAX_SIZE);
        FUZZ_REQUIRE(p2p_parse_size(p2p_size_label(bytes).text, &bytes_again) == P2P_OK);
        FUZZ_REQUIRE(bytes_again == bytes);
    }
    double number, number_again;
    if (p2p_parse_duration(text, &number) == P2P_OK)
        FUZZ_REQUIRE(number > 0 && number <= P2P_MAX_SECONDS);
    if (p2p_parse_number(text, ',', &number) && fabs(number) < 1e300) {
        FUZZ_REQUIRE(p2p_parse_number(p2p_real_label(number).text, '.', &number_again));
        FUZZ_REQUIRE(fabs(number_again - number) <= 1e-8 * fabs(number) + 1e-300);
    }
    p2p_endpoint end, end_again;
    if (p2p_endpoint_parse(text, &end)) {
        FUZZ_REQUIRE(p2p_endpoint_parse(p2p_endpoint_label(end).text, &end_again));
        FUZZ_REQUIRE(p2p_endpoint_equal(end, end_again));
    }
    free(text);
    return 0;
}
