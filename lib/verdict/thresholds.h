/* Every threshold of the verdict, as p2p_thresholds.NAME. The .def files hold each one's value,
 * meaning and source, and docs/thresholds.md is generated from them. Expected rates are in
 * rate_table.c and products in product.c. */
#ifndef P2P_VERDICT_THRESHOLDS_H
#define P2P_VERDICT_THRESHOLDS_H

typedef struct p2p_threshold_values {
#define SECTION(title)
#define THRESHOLD(name, value, meaning, source) double name;
#include "verdict/thresholds.def"
#undef THRESHOLD
} p2p_threshold_values;

static const p2p_threshold_values p2p_thresholds = {
#define THRESHOLD(name, value, meaning, source) .name = (value),
#include "verdict/thresholds.def"
#undef THRESHOLD
#undef SECTION
};

#endif
