/* What a user asks to have measured. Zero leaves a choice to the profile. */
#ifndef P2P_PLAN_SETTINGS_H
#define P2P_PLAN_SETTINGS_H

#include "model/machine.h"
#include "model/test.h"

#define P2P_MAX_SAMPLES 10000

typedef struct p2p_transfer {
    const p2p_op *op;
    p2p_endpoint src, dst;
    int64_t bytes;
} p2p_transfer;

typedef struct p2p_settings {
    p2p_profile profile;
    uint64_t tests; /* bit i is p2p_tests[i] */
    unsigned scopes;
    int64_t size;
    int64_t sweep_from, sweep_to;
    int samples;
    double budget_seconds;
    double soak_seconds;
    bool serial;
    bool all_numa;                 /* host tests use every NUMA node, not only the nearest */
    const p2p_transfer *transfers; /* of the `custom` test */
    size_t transfer_count;
    const p2p_transfer *only; /* if set, just the rows with these endpoints */
} p2p_settings;

#endif
