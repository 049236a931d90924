/* The lines that a run puts in each file of its folder. */
#ifndef P2P_STORE_LINES_H
#define P2P_STORE_LINES_H

#include "model/record.h"

/* The structs that columns point into, where the model has none of that shape. */

typedef struct p2p_fact_line {
    const char *key, *value;
} p2p_fact_line;

typedef struct p2p_host_line {
    p2p_host host;
    const char *numa_nodes; /* "0 1" */
} p2p_host_line;

typedef struct p2p_device_line {
    p2p_endpoint name;
    p2p_gpu gpu;
} p2p_device_line;

typedef struct p2p_link_line {
    p2p_endpoint src, dst; /* the accessor and the peer */
    p2p_link link;
} p2p_link_line;

typedef struct p2p_result_line {
    int number; /* from 1; other files refer to it */
    int unit, source;
    p2p_row row;
} p2p_result_line;

/* A line of samples.csv, soak.csv or latency.csv: more about one row of results.csv. */
typedef struct p2p_detail_line {
    int number;
    const p2p_test *test;
    p2p_endpoint src, dst, executor;
    p2p_sample sample;
    float distribution[P2P_PERCENTILE_COUNT];
} p2p_detail_line;

typedef struct p2p_health_line {
    p2p_endpoint gpu;
    p2p_reading reading;
} p2p_health_line;

typedef struct p2p_nvlink_line {
    p2p_endpoint gpu;
    p2p_nvlink link;
} p2p_nvlink_line;

typedef struct p2p_port_line {
    p2p_endpoint host; /* any endpoint of it */
    p2p_port port;
    const char *gpu; /* the first whose port it is; for readers, as devices.csv says so too */
} p2p_port_line;

typedef struct p2p_xid_line {
    p2p_endpoint gpu;
    p2p_xid xid;
    const char *xid_class, *meaning; /* for readers that lack the table of Xids */
} p2p_xid_line;

typedef void p2p_line_visitor(const void *line, void *context);

/* Each calls `visit` for every line of one file, in order. */
typedef void p2p_line_source(const p2p_run *run, p2p_line_visitor *visit, void *context);
p2p_line_source p2p_each_host, p2p_each_device, p2p_each_nvlink, p2p_each_xid, p2p_each_port,
    p2p_each_result, p2p_each_link, p2p_each_finding, p2p_each_curve, p2p_each_distribution,
    p2p_each_sample, p2p_each_soak_sample, p2p_each_reading, p2p_each_limit, p2p_each_test;

#endif
