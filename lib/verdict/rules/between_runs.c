#include "verdict/rules/between_runs.h"

const p2p_rule p2p_rule_fleet_gpu_count = {
    .name = "fleet-gpu-count",
    .verdict = P2P_VERDICT_FAIL,
    .priority = 290,
    .cause = "A GPU is off the bus or was taken out",
    .advice = "Compare nvidia-smi -L with lspci on this node",
};

const p2p_rule p2p_rule_fleet_link_state = {
    .name = "fleet-link-state",
    .verdict = P2P_VERDICT_FAIL,
    .priority = 295,
    .cause = "A link or a bridge is down, trained lower, or is set up differently",
    .advice = "Compare p2pbench topo with a good node's; if it differs by design, check it with "
              "its own kind",
};

const p2p_rule p2p_rule_fleet_slow = {
    .name = "fleet-slow",
    .verdict = P2P_VERDICT_FAIL,
    .priority = 300,
    .cause = "Its hardware, firmware or settings differ",
    .advice = "Run p2pbench compare with a good node's run and this one",
};

const p2p_rule p2p_rule_fleet_partial = {
    .name = "fleet-partial",
    .verdict = P2P_VERDICT_FAIL,
    .priority = 315,
    .cause = "It was measured with other options, or had less free memory",
    .advice = "Measure it again as the others were measured",
};

const p2p_rule p2p_rule_fleet_driver = {
    .name = "fleet-driver",
    .verdict = P2P_VERDICT_FAIL,
    .priority = 320,
    .cause = "It was installed or updated at another time",
    .advice = "Bring it to the fleet's driver",
};

const p2p_rule p2p_rule_not_retested = {
    .name = "not-retested",
    .verdict = P2P_VERDICT_INCOMPLETE,
    .priority = 1,
    .cause = "Its later runs were busy, or left out the GPUs or the tests that had failed",
    .advice = "Measure it again, idle, with the options of the run that failed",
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

const p2p_rule p2p_rule_baseline_lost = {
    .name = "baseline-lost",
    .verdict = P2P_VERDICT_FAIL,
    .priority = 900,
    .cause = "A GPU, a link or peer access (P2P) is gone, or the run asked for less",
    .advice = "See what else changed, and run with the baseline's options",
};

const p2p_rule p2p_rule_baseline_regression = {
    .name = "baseline-regression",
    .verdict = P2P_VERDICT_FAIL,
    .priority = 901,
    .cause = "A change of driver, firmware or settings, or a part that has degraded",
    .advice = "See what else changed; if the loss is intended, renew the baseline",
};

const p2p_rule p2p_rule_baseline_noisy = {
    .name = "baseline-noisy",
    .verdict = P2P_VERDICT_FAIL,
    .priority = 902,
    .cause = "These results vary by more than the tolerance",
    .advice = "A baseline of several runs tells the noise better",
};

const p2p_rule p2p_rule_baseline_incomparable = {
    .name = "baseline-incomparable",
    .verdict = P2P_VERDICT_INCOMPLETE,
    .priority = 903,
    .cause = "The runs did not measure the same things in the same way",
    .advice = "Use a baseline from the same kind of machine and the same options, and idle GPUs",
};

const p2p_rule p2p_rule_baseline_partial = {
    .name = "baseline-partial",
    .verdict = P2P_VERDICT_FAIL,
    .priority = 904,
    .cause = "The baseline asked for less, or is from an older version",
    .advice = "Renew the baseline with this run's options",
};

const p2p_rule p2p_rule_baseline_failed = {
    .name = "baseline-failed",
    .verdict = P2P_VERDICT_FAIL,
    .priority = 905,
    .cause = "A loss may be hidden where the baseline was slow too",
    .advice = "Renew the baseline with a run that passes",
};

const p2p_rule p2p_rule_baseline_changes = {
    .name = "baseline-changes",
    .verdict = P2P_VERDICT_FAIL,
    .priority = 906,
    .cause = "",
    .advice = "p2pbench compare lists every change",
};

const p2p_rule p2p_rule_trend_step = {
    .name = "trend-step",
    .verdict = P2P_VERDICT_FAIL,
    .priority = 910,
    .cause = "A change of driver, firmware or settings, or a part that has degraded",
    .advice = "See what changed then; if the loss is intended, leave out the runs before it",
};

const p2p_rule p2p_rule_trend_drift = {
    .name = "trend-drift",
    .verdict = P2P_VERDICT_FAIL,
    .priority = 911,
    .cause = "A part that is wearing out, or cooling that is getting worse",
    .advice = "Look at temperatures and error counters, and run --soak; compare with a good node",
};

const p2p_rule p2p_rule_trend_short = {
    .name = "trend-short",
    .verdict = P2P_VERDICT_INCOMPLETE,
    .priority = 912,
    .cause = "The host has too few runs that measured the same",
    .advice = "Measure it regularly with the same options and --out-parent",
};
