/* The P2PSIM_* variables that both simulated programs obey, and how to read any of them. */
#ifndef SIM_RULES_SETTINGS_H
#define SIM_RULES_SETTINGS_H

#include "model/util.h"

/* Where NVIDIA's documents leave a behaviour open, each of these picks the less usual reading. */
typedef enum sim_reading {
    SIM_INVALID_PEER,     /* enabling an incapable pair gives error 101, not 217 */
    SIM_MUTUAL_ACCESS,    /* a peer copy is staged unless access is on in both directions */
    SIM_SOURCE_COPIES,    /* the source's engine makes a peer copy, in whichever stream */
    SIM_SHALLOW_QUEUE,    /* a stream holds 256 operations, not 1,020 */
    SIM_COARSE_EVENTS,    /* events tick every 500 ns, not every 32 */
    SIM_NO_SWITCH_IDS,    /* NVML has no PCI address for the switch at a link's far end */
    SIM_FOREIGN_PIDS,     /* NVML lists this process under another id, as in a container */
    SIM_LAZY_IOMMU_FLUSH, /* a translating IOMMU is called DMA-FQ, not DMA */
    SIM_LATE_FABRIC,      /* a GPU is still registering with the fabric while CUDA starts */
    SIM_ONE_ENGINE        /* a GPU's peer copies share an engine, which runs one stream dry first */
} sim_reading;

typedef struct sim_settings {
    bool strict;       /* a broken rule ends the process */
    unsigned readings; /* a bit for each sim_reading */
    int64_t fail_call; /* the call that is made to fail, counted from 1; 0 for none */
} sim_settings;

/* Reads them on first use. */
const sim_settings *sim_get_settings(void);
void sim_forget_settings(void);
bool sim_reads(sim_reading reading);
int sim_queue_depth(void);
/* P2PSIM_SPLIT. */
int sim_split_devices(void);
/* The SMs that each of them gets for a collective, all of whose ranks must run at once. */
int sim_split_sms(void);

/* A variable's value; NULL if it is unset or empty. */
const char *sim_setting(const char *name);
/* Ends the process if the value is not a number in the range. */
double sim_number_setting(const char *name, double low, double high, double unset);
int64_t sim_integer_setting(const char *name, int64_t low, int64_t high, int64_t unset);
/* Prints "p2psim: NAME: <why>" and exits with SIM_EXIT_BAD_SETTING. */
_Noreturn void sim_bad_setting(const char *name, const char *why, ...) P2P_PRINTF(2, 3);

/* The whole text as a number in the range, with a decimal point in every locale. */
p2p_status sim_parse_number(const char *text, double low, double high, double *number);
p2p_status sim_parse_integer(const char *text, int low, int high, int *integer);

#endif
