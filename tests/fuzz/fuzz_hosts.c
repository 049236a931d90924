/* A file of Slurm host lists: the hosts that it names can be written as a list again. */
#include "support.h"

#include "fleet/hosts.h"

#include <stdlib.h>
#include <string.h>

static bool read_sorted(p2p_hosts *hosts, const void *data, size_t size)
{
    if (p2p_hosts_read(hosts, fuzz_file("hosts", data, size)) != P2P_OK)
        return false;
    p2p_hosts_sort(hosts);
    return true;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    p2p_hosts hosts = {0}, again = {0};
    if (read_sorted(&hosts, data, size)) {
        char *text = p2p_hosts_text(&hosts);
        FUZZ_REQUIRE(text && read_sorted(&again, text, strlen(text)));
        FUZZ_REQUIRE(again.count == hosts.count);
        for (size_t i = 0; i < hosts.count; i++)
            FUZZ_REQUIRE(p2p_hosts_contain(&again, hosts.items[i]));
        free(text);
    }
    p2p_strings_free(&hosts);
    p2p_strings_free(&again);
    return 0;
}
