/* The rules that need several runs. lib/compare and lib/fleet check them. */
#include "verdict/finding.h"

const p2p_rule p2p_rule_fleet_gpu_count = {
    .name = "fleet-gpu-count",
    .verdict = P2P_VERDICT_FAIL,
    .priority = 290,
    .cause = "A GPU is off the bus or was taken out",
    .advice = "Compare nvidia-smi -L with lspci on this node",
};

const p2p_rule p2p_rule_fleet_slow = {
    .name = "fleet-slow",
    .verdict = P2P_VERDICT_FAIL,
    .priority = 300,
    .cause = "Its hardware, firmware or settings differ",
    .advice = "Run p2pbench compare with a good node's run and this one",
};

const p2p_rule p2p_rule_fleet_link_state = {
    .name = "fleet-link-state",
    .verdict = P2P_VERDICT_FAIL,
    .priority = 310,
    .cause = "Its links trained, or are set up, differently",
    .advice = "Compare p2pbench topo and the firmware's settings with a good node's",
};

const p2p_rule p2p_rule_fleet_driver = {
    .name = "fleet-driver",
    .verdict = P2P_VERDICT_FAIL,
    .priority = 320,
    .cause = "It was installed or updated at another time",
    .advice = "Bring it to the fleet's driver",
};

const p2p_rule p2p_rule_unreadable = {
    .name = "unreadable",
    .verdict = P2P_VERDICT_INCOMPLETE,
    .priority = 400,
    .cause = "The run is damaged, or is still being written",
    .advice = "Measure this node again",
};

const p2p_rule p2p_rule_no_report = {
    .name = "no-report",
    .verdict = P2P_VERDICT_INCOMPLETE,
    .priority = 410,
    .cause = "The node is down, or its job did not start or save",
    .advice = "See the job's output for this node",
};

const p2p_rule p2p_rule_baseline_incomparable = {
    .name = "baseline-incomparable",
    .verdict = P2P_VERDICT_INCOMPLETE,
    .priority = 900,
    .cause = "The baseline and this run have too little in common",
    .advice = "Measure both with the same options",
};
