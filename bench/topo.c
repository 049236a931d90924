/* p2pbench topo: all that the probe can read without measuring or opening a context. */
#include "commands.h"

#include "probe/os.h"
#include "probe/set.h"
#include "report/topo.h"

int bench_topo(const bench_options *options)
{
    p2p_set *set = NULL;
    p2p_status probed = p2p_set_probe(&options->selection, &set);
    int code = probed == P2P_OK ? BENCH_EXIT_PASS : bench_fail(probed);
    /* Even if none can be used, what is known of the GPUs helps to see why. */
    p2p_machine *machine = set && probed != P2P_ERR_USAGE ? p2p_set_machine(set) : NULL;
    if (machine && machine->gpu_count > 0) {
        for (size_t slot = 0; slot < machine->gpu_count; slot++)
            if (machine->gpus[slot].ordinal >= 0)
                p2p_set_read_under_load(set, machine->gpus[slot].ordinal);
        p2p_status status = p2p_write_topo(stdout, machine, p2p_os_source(), options->format);
        code = status == P2P_OK ? code : bench_fail(status);
    }
    if (set)
        p2p_set_close(set);
    return code;
}
