/* The rules that need several runs. lib/compare, lib/fleet and lib/trend check them. */
#ifndef P2P_VERDICT_RULES_BETWEEN_RUNS_H
#define P2P_VERDICT_RULES_BETWEEN_RUNS_H

#include "verdict/finding.h"

extern const p2p_rule p2p_rule_fleet_gpu_count, p2p_rule_fleet_link_state, p2p_rule_fleet_slow,
    p2p_rule_fleet_partial, p2p_rule_fleet_driver, p2p_rule_not_retested, p2p_rule_unreadable,
    p2p_rule_no_report;

extern const p2p_rule p2p_rule_baseline_lost, p2p_rule_baseline_regression, p2p_rule_baseline_noisy,
    p2p_rule_baseline_incomparable, p2p_rule_baseline_partial, p2p_rule_baseline_failed,
    p2p_rule_baseline_changes;
extern const p2p_rule p2p_rule_trend_step, p2p_rule_trend_drift, p2p_rule_trend_short;

#endif
