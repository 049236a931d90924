/* The test table. A test names an operation and a pattern; everything else reads these fields
 * and never compares test names. */
#ifndef P2P_MODEL_TEST_H
#define P2P_MODEL_TEST_H

#include "model/op.h"

/* The one GPU that all simultaneous transfers of a fan have in common. */
typedef enum p2p_hub {
    P2P_HUB_NONE,
    P2P_HUB_SRC,
    P2P_HUB_DST
} p2p_hub;

/* Whom each GPU sends to, when all send at once. */
typedef enum p2p_partners {
    P2P_PARTNERS_ALL,
    P2P_PARTNERS_NEXT,
    P2P_PARTNERS_OPPOSITE /* its counterpart in the other half of the GPUs */
} p2p_partners;

/* How the nodes of a job are paired over the network. */
typedef enum p2p_pairing {
    P2P_PAIRING_NEXT,     /* 0-1, 2-3, ... */
    P2P_PAIRING_PREVIOUS, /* 1-2, 3-4, ..., and the last with the first */
    P2P_PAIRING_QUARTER,  /* a quarter of the job apart */
    P2P_PAIRING_HALF,     /* the lower half with the upper: the bisection */
    P2P_PAIRING_COUNT
} p2p_pairing;

/* Which transfers run at the same time. */
typedef struct p2p_pattern {
    /* One link at a time. */
    bool alone;        /* one transfer at full strength, and nothing else on its link */
    bool sweeps_sms;   /* one transfer, with 1, 2, 3, 4, 6, ... SMs */
    bool loaded;       /* one transfer, while a copy saturates the link */
    bool two_way;      /* both directions; with_host may have this too */
    bool one_executor; /* of both directions; each GPU of a pair takes a turn */

    /* Many links at once. */
    bool concurrent; /* the transfers compete for links; each has a row, and there are totals */
    p2p_hub hub;     /* each GPU in turn */
    p2p_partners partners; /* if there is no hub */
    bool with_host;        /* every GPU with its nearest host memory; a total for each NUMA node */
    bool user_defined;     /* the transfers of --transfers */
    bool multicast;        /* one row for each GPU, between it and `all` */

    bool whole_memory; /* one row for each GPU, whose free memory a peer writes and reads back */
    bool collective;   /* one row for each size, from `all` to `all` */
    unsigned pairings; /* between hosts: a bit for each p2p_pairing */
} p2p_pattern;

enum {
    P2P_SCOPE_PEER = 1,
    P2P_SCOPE_HOST = 2,
    P2P_SCOPE_LOCAL = 4,
    P2P_SCOPE_NETWORK = 8,
    P2P_SCOPE_ALL = 15
};
extern const char *const p2p_scope_names[]; /* by bit number */

typedef enum p2p_profile {
    P2P_PROFILE_QUICK,
    P2P_PROFILE_DEFAULT,
    P2P_PROFILE_FULL,
    P2P_PROFILE_NONE /* the test runs only when it is asked for */
} p2p_profile;
extern const char *const p2p_profile_names[];

typedef struct p2p_test {
    const char *name;
    const p2p_op *op;
    const p2p_pattern *pattern;
    unsigned scopes;
    p2p_profile profile; /* the shortest that includes it */
    const char *help;
    unsigned soak_scopes;   /* where a soak runs it, unless the user names the tests */
    bool soaks_only_staged; /* and there only between GPUs that lack peer access */
    bool shows_acs;         /* so even the quick profile runs it between GPUs below PCIe switches */
} p2p_test;

extern const p2p_test p2p_tests[];
extern const size_t p2p_test_count;

/* By name, in any letter case; NULL if there is none. */
const p2p_test *p2p_test_find(const char *name);
/* The default profile includes the quick one, and the full profile both. */
bool p2p_profile_includes(p2p_profile profile, const p2p_test *test);
p2p_unit p2p_test_unit(const p2p_test *test);
/* Its figure is a time, so lower is better. */
bool p2p_test_is_latency(const p2p_test *test);
/* Its rate is that of one direction, with nothing else running. */
bool p2p_test_tells_direction(const p2p_test *test);

#endif
