/* What an imported text says, between reading it and making a run of it. Each tool's reader fills
 * in a report and says what its matrices mean; p2p_parsed_to_run() knows no tool. */
#ifndef P2P_IMPORT_PARSED_H
#define P2P_IMPORT_PARSED_H

#include "import/lines.h"

/* Which way the data of a cell moved. From HOST_TO_COLUMN on, a matrix has a single row. */
typedef enum p2p_layout {
    P2P_ROW_TO_COLUMN,
    P2P_COLUMN_TO_ROW,
    P2P_HOST_TO_COLUMN,
    P2P_COLUMN_TO_HOST,
    P2P_ALL_TO_COLUMN,
    P2P_COLUMN_TO_ALL,
    P2P_WITHIN_COLUMN
} p2p_layout;

static inline bool p2p_layout_is_square(p2p_layout layout)
{
    return layout < P2P_HOST_TO_COLUMN;
}

typedef struct p2p_meaning {
    const char *test; /* NULL if p2pbench has none like it */
    p2p_layout layout;
    double scale;          /* from a cell to a figure */
    const char *remark;    /* for the row's reason, or NULL */
    const char *fallback;  /* the test of pairs without peer access, if that is another */
    const char *diagonal;  /* the test of the diagonal, or NULL to leave it out */
    double diagonal_scale; /* as `scale` */
    bool upper_only;       /* cells below the diagonal are copies of those above */
    int rank;              /* of several figures for one row, the lowest rank is kept */
    int64_t bytes;
} p2p_meaning;

#define P2P_REMARK_HALVED "half of the sum of both directions"
#define P2P_ABSENT (-1.0) /* the text lacks it; a cell that says N/A is NAN */

typedef enum p2p_tool {
    P2P_TOOL_NVBANDWIDTH,
    P2P_TOOL_CUDA_SAMPLE,
    P2P_TOOL_COUNT
} p2p_tool;

typedef struct p2p_matrix {
    p2p_tool tool;
    char name[96];
    int kind; /* the tool's reader tells its matrices apart by name and kind */
    int line;
    int columns; /* 0 until the header has been read */
    int rows;    /* one more than the last row that was read */
    bool whole_numbers;
    double *cells;
    p2p_meaning meaning;
    bool used; /* it served without giving rows, or a note says why it could not */
} p2p_matrix;

typedef struct p2p_listed_gpu {
    char name[96], pci[20], host[96]; /* "" if the text does not say */
    int index;                        /* within its host */
} p2p_listed_gpu;

typedef struct p2p_topo_gpu {
    bool read;
    char cpus[96];
    int numa_node;
    unsigned char nvlinks[P2P_IMPORT_MAX_GPUS], distance[P2P_IMPORT_MAX_GPUS]; /* to each peer */
} p2p_topo_gpu;

/* A listing of `nvidia-smi topo -m`, by its own GPU numbers. */
typedef struct p2p_topo {
    int size;        /* 0 until a row has been read */
    int header_size; /* of the latest header */
    p2p_topo_gpu gpus[P2P_IMPORT_MAX_GPUS];
} p2p_topo;

typedef struct p2p_parsed {
    p2p_run *run; /* takes the facts and the notes as they are found */
    int note_count;
    bool tools[P2P_TOOL_COUNT];
    char host[96], driver[32];

    p2p_listed_gpu gpus[P2P_IMPORT_MAX_GPUS]; /* by their numbers in the matrices */
    int gpu_count;
    signed char access[P2P_IMPORT_MAX_GPUS][P2P_IMPORT_MAX_GPUS]; /* [accessor][peer] */
    p2p_topo topo;

    p2p_matrix matrices[P2P_IMPORT_MAX_MATRICES];
    int matrix_count;
    p2p_matrix *open;              /* the one whose lines are being read, or NULL */
    bool ragged_end;               /* its latest cell has fewer decimals than the others */
    int64_t bytes[P2P_TOOL_COUNT]; /* from a command line in the text; 0 if there is none */

    int sums_alone; /* totals that came without their matrix */

    struct {
        int64_t version;       /* 8 for v0.8; 0 if unknown */
        char testcase[96];     /* the one that is running */
        bool testcase_printed; /* its first matrix has begun */
        p2p_matrix *unsummed;  /* the matrix that the next SUM belongs to */
        bool peers_waived;     /* it skipped a test that any pair with peer access would allow */
        char corrupt[96];      /* the test case whose data arrived wrong */
    } nvbandwidth;
    bool sample_uses_kernels;
} p2p_parsed;

/* report.c */

/* Records what was left out or not understood. Past a few dozen, notes are only counted. */
p2p_status p2p_parsed_note(p2p_parsed *report, const char *format, ...) P2P_PRINTF(2, 3);
p2p_status p2p_parsed_finish_notes(p2p_parsed *report);
/* Records that the tool ended early, with its message. */
p2p_status p2p_parsed_failure(p2p_parsed *report, const char *message);
p2p_status p2p_parsed_check_gpu_count(int64_t count);
/* P2P_ERR_INPUT if that number was already given to another GPU. */
p2p_status p2p_parsed_add_gpu(p2p_parsed *report, int64_t number, const p2p_listed_gpu *gpu);
void p2p_listed_gpu_set_pci(p2p_listed_gpu *gpu, int64_t domain, int64_t bus, int64_t device);

/* matrix.c */

/* Closes the open matrix and opens another. */
p2p_status p2p_matrix_open(p2p_parsed *report, p2p_tool tool, const char *name, int kind, int line);
p2p_status p2p_matrix_close(p2p_parsed *report);
p2p_status p2p_matrix_set_columns(p2p_matrix *matrix, size_t columns);
/* Makes room for a later row than any so far; returns its cells, or NULL with the error set. */
double *p2p_matrix_add_row(p2p_matrix *matrix, int row);
double p2p_matrix_cell(const p2p_matrix *matrix, int row, int column);
/* Takes a line that is no heading: the header or a row of the open matrix, or neither. */
p2p_status p2p_matrix_read_line(p2p_parsed *report, const p2p_lines *lines);

/* The readers. Each sets *taken if the line is one of its own. */
p2p_status p2p_nvbandwidth_read_line(p2p_parsed *report, p2p_lines *lines, bool *taken);
p2p_status p2p_nvbandwidth_read_json(p2p_parsed *report, p2p_lines *lines, bool *taken);
p2p_status p2p_cuda_sample_read_line(p2p_parsed *report, p2p_lines *lines, bool *taken);
p2p_status p2p_topo_read_line(p2p_parsed *report, p2p_lines *lines, bool *taken);

/* Once all has been read, these set a matrix's meaning and what it shows of peer access. */
p2p_status p2p_nvbandwidth_interpret(p2p_parsed *report, p2p_matrix *matrix);
p2p_status p2p_cuda_sample_interpret(p2p_parsed *report, p2p_matrix *matrix);
/* Draws the conclusion from tests between GPUs that were waived. */
p2p_status p2p_nvbandwidth_interpret_waivers(p2p_parsed *report);
/* Adds a corrupt row if nvbandwidth's check of the data failed. */
p2p_status p2p_nvbandwidth_add_corruption(p2p_parsed *report);
/* Puts the listing, if there is one that fits, into the run's machine. */
p2p_status p2p_topo_apply(p2p_parsed *report);

/* Gives the run its machine and its rows. */
p2p_status p2p_parsed_to_run(p2p_parsed *report);

#endif
