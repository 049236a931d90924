/* Transfers to or from host memory are slow. */
#include "verdict/slow_causes.h"

const p2p_rule p2p_rule_slow_host_link = {
    .name = "slow-host-link",
    .verdict = P2P_VERDICT_FAIL,
    .priority = 170,
    .cause = "A narrow or slow PCIe link, remote or slow host memory, or other traffic on the host",
    .advice =
        "Check the link under load with lspci -vv, then the NUMA placement and the memory modules",
    .check = p2p_check_speed,
};
