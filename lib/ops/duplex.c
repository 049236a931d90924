/* One kernel that stores to the other end and loads from it, equally much. */
#include "ops/args.h"

/* What a link holds at 2 us: PCIe 5 to the host, and twice that for PCIe 6 or a peer. More is
 * slower there: 256 KiB cost an H100 2.5%. NVLink gets twice its 1.8 MB at 900 GB/s. */
static size_t bytes_in_flight(const p2p_op_args *args)
{
    if (args->path != P2P_PATH_PCIE)
        return 4 * P2P_MIB;
    return (args->with_peer || args->gpu->pcie_max_gen > 5 ? 256 : 128) * P2P_KIB;
}

static int load_and_store(const p2p_op_args *args)
{
    return p2p_launch_duplex(args->stream, args->dst, args->reverse_src, args->passes,
                             bytes_in_flight(args), args->counts);
}

/* A busy host's memory cannot keep up with loads and stores at once. To time the link instead, the
 * passes go over a working set that stays in the CPU's cache, as nvbandwidth's do. */
const p2p_op p2p_op_duplex = {P2P_UNIT_GBS,
                              P2P_SIDE_SRC,
                              .kernel = true,
                              .in_registers = true,
                              .host_passes = 32,
                              .enqueue = load_and_store,
                              .judged = P2P_JUDGED_AS_OTHER_KERNEL};
