/* A run as plain data: everything that its folder holds. Measuring and importing fill it in;
 * judging, comparing and printing read it. */
#ifndef P2P_MODEL_RECORD_H
#define P2P_MODEL_RECORD_H

#include "model/machine.h"
#include "model/test.h"

typedef enum p2p_source {
    P2P_SOURCE_HARDWARE,
    P2P_SOURCE_SIMULATED,
    P2P_SOURCE_SPLIT, /* one real GPU shown as several: real kernels, no links */
    P2P_SOURCE_IMPORTED
} p2p_source;
extern const char *const p2p_source_names[];

typedef enum p2p_row_status {
    P2P_ROW_OK,
    P2P_ROW_SKIPPED, /* this hardware does not offer it; or, if `pending`, it was not reached */
    P2P_ROW_INVALID, /* it ran, but the timing cannot be trusted */
    P2P_ROW_CORRUPT,
    P2P_ROW_FAILED,
    P2P_ROW_TIMEOUT
} p2p_row_status;
extern const char *const p2p_row_status_names[];
/* Corrupt, failed or timed out. */
bool p2p_row_status_is_broken(p2p_row_status status);
/* Higher is worse: ok, skipped, invalid, corrupt, failed, timeout. */
int p2p_row_status_rank(p2p_row_status status);

/* Why a test has several rows for the same endpoints. */
typedef enum p2p_series {
    P2P_SERIES_NONE,
    P2P_SERIES_SIZE, /* one point of a size sweep */
    P2P_SERIES_SMS,  /* one point of a sweep over the number of SMs */
    P2P_SERIES_SOAK  /* each sample is the mean of an interval of the soak */
} p2p_series;
extern const char *const p2p_series_names[];

typedef struct p2p_sample {
    float seconds; /* since measuring began */
    float value;
    bool superseded; /* taken before the row was measured again; not in its statistics */
} p2p_sample;

/* The percentiles at which a latency distribution is kept. */
#define P2P_PERCENTILE_COUNT 9
extern const double p2p_percentiles[P2P_PERCENTILE_COUNT];

/* The machine-readable form of a row's `reason`. */
typedef enum p2p_remark {
    P2P_REMARK_NONE,
    P2P_REMARK_CACHED,     /* ok, but the working set fits in cache */
    P2P_REMARK_PIECE,      /* ok, but only a piece of each transfer was timed */
    P2P_REMARK_ONE_WINDOW, /* ok, but the figure is only its even share of a total */
    P2P_REMARK_NO_OVERLAP, /* invalid, but the data was verified all the same */
    P2P_REMARK_IN_SRC,     /* corrupt or timed out, but the GPU at that end failed by itself */
    P2P_REMARK_IN_DST,
    P2P_REMARK_ONE_OF_MANY,    /* failed, or only ran beside the transfer that did */
    P2P_REMARK_REFUSED,        /* CUDA offered peer access, but refused to enable it */
    P2P_REMARK_FABRIC_MANAGER, /* multicast failed with an error of a broken fabric manager */
    P2P_REMARK_NO_MULTICAST,   /* multicast failed with any other error */
    P2P_REMARK_BAD_MEMORY      /* corrupt, and the dst GPU's own write and read fail there too */
} p2p_remark;
extern const char *const p2p_remark_names[];

/* One line of results.csv. Figures that were not measured are NAN. */
typedef struct p2p_row {
    const p2p_test *test;
    p2p_endpoint src, dst, executor;
    p2p_path path;
    p2p_series series;
    int64_t bytes;       /* of one operation */
    int64_t working_set; /* the memory that the operations range over */
    int sms;             /* the SMs a kernel was limited to, or P2P_UNKNOWN */
    int sm_mhz;          /* the executor's SM clock while it was measured, or P2P_UNKNOWN */
    int ranks;           /* the GPUs of a collective, or P2P_UNKNOWN */
    /* Of a network transfer: the ports whose byte counters show that they carried it, or "". */
    char src_port[P2P_PORT_NAME], dst_port[P2P_PORT_NAME];
    char algorithm[16]; /* of a collective: the kernel that was fastest */

    double value; /* the reported result */
    double op_ns; /* of a collective: the time of one operation */
    double median, p10, p90;
    double precision; /* how far `value` may be off by sampling alone, as a share of it */
    int sample_count; /* behind these statistics */
    /* Latency tests only: the spread of single operations, and its 99th percentile. */
    double p99;
    float distribution[P2P_PERCENTILE_COUNT];

    p2p_row_status status;
    bool pending;     /* wanted and possible, but not measured: such a run never passes */
    bool rechecked;   /* it was a suspect, and these figures are from measuring it again alone */
    char reason[200]; /* why it is not ok, or what to know about an ok figure */
    p2p_remark remark;
    int cuda_error; /* with which it failed, or P2P_UNKNOWN */
    bool control;   /* a healthy transfer, measured again beside the suspects */

    double expected; /* set by the judge */
    bool suspect;    /* set by the judge or a comparison: worth measuring again; not saved */

    p2p_sample *samples; /* in order of time; absent from imports */
    size_t samples_kept;
} p2p_row;

typedef enum p2p_severity {
    P2P_FAIL,
    P2P_WARN,
    P2P_INFO
} p2p_severity;
extern const char *const p2p_severity_names[];

typedef struct p2p_finding {
    p2p_severity severity;
    char kind[32];
    char subject[200];  /* gpu3, gpu2->gpu5, node */
    char identity[200]; /* PCI addresses and UUIDs of the subject's GPUs */
    char evidence[400];
    char cause[200];
    char advice[300];
} p2p_finding;

/* The summary of a sweep: the size that gives half of the peak, or the SMs that saturate. */
typedef struct p2p_curve {
    const p2p_test *test;
    p2p_endpoint src, dst, executor;
    p2p_series series;
    double peak;
    double knee; /* bytes or SMs; NAN if the sweep does not span it */
} p2p_curve;

/* One GPU's health at one moment of a soak. */
typedef struct p2p_reading {
    double seconds;
    int slot;
    int64_t throttle;
    int temperature; /* degrees Celsius */
    int sm_mhz;
    p2p_health health;
} p2p_reading;

/* A site's own floor, or ceiling for a latency. What is NULL, NONE or UNKNOWN matches all. */
typedef struct p2p_limit {
    const p2p_test *test;
    p2p_endpoint src, dst;
    int path;  /* a p2p_path */
    int scope; /* the bit number of a scope */
    double min, max;
    char model[64]; /* part of a GPU's name; "" matches all */
    char note[96];  /* the user's own; it is saved, and nothing reads it */
} p2p_limit;

typedef struct p2p_fact {
    char *key, *value;
} p2p_fact;

typedef enum p2p_verdict {
    P2P_VERDICT_PASS,
    P2P_VERDICT_INCOMPLETE, /* could not measure, or could not judge */
    P2P_VERDICT_FAIL,
    P2P_VERDICT_CORRUPT
} p2p_verdict;
extern const char *const p2p_verdict_names[];
/* FAIL or CORRUPT. */
bool p2p_verdict_is_failure(p2p_verdict verdict);
/* CORRUPT is worse than FAIL, FAIL than INCOMPLETE, and INCOMPLETE than PASS. */
p2p_verdict p2p_verdict_worse(p2p_verdict a, p2p_verdict b);

/* Facts that one part of the program writes and another reads. */
#define P2P_FACT_COMPLETE "complete"       /* "yes" once measuring has ended as planned */
#define P2P_FACT_STOPPED "stopped"         /* why it has not */
#define P2P_FACT_START_ERROR "start_error" /* "fabric" or "no-gpu": nothing could be measured */
#define P2P_FACT_CUDA_ERROR "cuda_error"   /* the number of the one that stopped the run */
#define P2P_FACT_CUDA_RUNTIME "cuda_runtime"
#define P2P_FACT_CUDA_DRIVER "cuda_driver"
#define P2P_FACT_EXPECT_GPUS "expect_gpus"
#define P2P_FACT_EXPECT_NVLINKS "expect_nvlinks"
#define P2P_FACT_FAIL_ON "fail_on" /* "warn" if a warning fails the run */
#define P2P_FACT_LABEL "label"
#define P2P_FACT_SIZE "size" /* bytes, if the user chose; else sizes follow from each path */
#define P2P_FACT_MEASURE_SECONDS "measure_seconds"
#define P2P_FACT_FINISHED "finished_unix"
#define P2P_FACT_SHRUNK "buffers_shrunk" /* present if little free memory made buffers smaller */
#define P2P_FACT_UNGATED "ungated"       /* present, with the reason, if gates could not be used */
#define P2P_FACT_BUDGET "budget_outcome" /* the precision that --budget reached, as a sentence */
#define P2P_FACT_IMPORT_TOOL "import_tool" /* present in an import: whose output it was */
/* Followed by 1, 2, ...: each says what an import left out or did not understand. */
#define P2P_FACT_IMPORT_NOTE "import_note_"

typedef struct p2p_run {
    p2p_source source;
    p2p_verdict verdict;
    char summary[400]; /* the verdict as one sentence, fit for a drain reason */
    p2p_machine machine;
    p2p_fact *facts; /* the rest of run.csv */
    size_t fact_count;
    p2p_row *rows;
    size_t row_count;
    p2p_finding *findings; /* the likeliest root cause first */
    size_t finding_count;
    p2p_curve *curves;
    size_t curve_count;
    p2p_reading *readings;
    size_t reading_count;
    p2p_limit *limits;
    size_t limit_count;
} p2p_run;

/* An empty run, which is incomplete until it is judged otherwise. */
void p2p_run_init(p2p_run *run, p2p_source source);
void p2p_run_free(p2p_run *run);

/* Appends an ok row with no figures, or returns NULL with the error set. Earlier rows may move. */
p2p_row *p2p_run_add_row(p2p_run *run, const p2p_test *test, p2p_endpoint src, p2p_endpoint dst);
/* Sets or replaces a fact. */
p2p_status p2p_run_set_fact(p2p_run *run, const char *key, const char *format, ...)
    P2P_PRINTF(3, 4);
/* Sets a fact to "13.0" from CUDA's 13000. */
p2p_status p2p_run_set_cuda_version(p2p_run *run, const char *key, int64_t code);
/* NULL if the run has no such fact. */
const char *p2p_run_fact(const p2p_run *run, const char *key);
size_t p2p_run_warning_count(const p2p_run *run);
/* Whether any of its rows was measured again. */
bool p2p_run_was_rechecked(const p2p_run *run);

/* Empties the row's figures; its samples stay. */
void p2p_row_clear_figures(p2p_row *row);
/* P2P_SCOPE_PEER, _HOST or _LOCAL, by its endpoints. */
unsigned p2p_row_scope(const p2p_row *row);
bool p2p_row_is_total(const p2p_row *row);
/* It is one point of a sweep over sizes or SMs. */
bool p2p_row_is_swept(const p2p_row *row);
/* Its data passes through host memory, whose speed swings with the host's other work. */
bool p2p_row_crosses_host(const p2p_row *row);
/* "copy_push gpu2->gpu5" */
p2p_phrase p2p_row_name(const p2p_machine *machine, const p2p_row *row);

/* The kinds of endpoint between which a row's data flows. */
typedef enum p2p_direction {
    P2P_DIRECTION_PEER,
    P2P_DIRECTION_LOCAL,
    P2P_DIRECTION_TO_HOST,
    P2P_DIRECTION_FROM_HOST,
    P2P_DIRECTION_TO_ALL,
    P2P_DIRECTION_FROM_ALL,
    P2P_DIRECTION_ALL_TO_HOST,
    P2P_DIRECTION_ALL_FROM_HOST,
    P2P_DIRECTION_TOTAL
} p2p_direction;
extern const char *const p2p_direction_names[];
p2p_direction p2p_direction_of(p2p_endpoint src, p2p_endpoint dst);

#endif
