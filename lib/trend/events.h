/* From the shifts of single measurements to events of components. */
#ifndef P2P_TREND_EVENTS_H
#define P2P_TREND_EVENTS_H

#include "trend/trend.h"

/* Fills in the trend's events, but for their `changes` and the evidence of their findings. */
p2p_status p2p_trend_find_events(p2p_trend *trend);

#endif
