/* What an imported text says, between reading it and making a run of it. Each tool's reader adds
 * to it; nothing here knows any one tool. */
#ifndef P2P_IMPORT_PARSED_H
#define P2P_IMPORT_PARSED_H

#include "import/lines.h"
#include "import/quirks.h"

/* Which way the data of a cell moved. A matrix between GPUs is square; the others have one row. */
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
    return layout == P2P_ROW_TO_COLUMN || layout == P2P_COLUMN_TO_ROW;
}

typedef struct p2p_meaning {
    const char *test; /* NULL if p2pbench has none like it */
    p2p_layout layout;
    double scale;          /* from a cell to a result */
    const char *remark;    /* for the row's reason, or NULL */
    const char *fallback;  /* the test of pairs without peer access, if that is another */
    const char *diagonal;  /* the test of the diagonal, or NULL to leave it out */
    double diagonal_scale; /* as `scale` */
    bool upper_only;       /* cells below the diagonal are copies of those above */
    int preference; /* of several cells for one result, that with the lowest number is kept */
    int64_t bytes;
} p2p_meaning;

#define P2P_REMARK_HALVED "half of the sum of both directions"
#define P2P_ABSENT (-1.0) /* the text lacks it; a cell that says N/A is NAN */

typedef struct p2p_reader p2p_reader;

typedef struct p2p_matrix {
    p2p_reader *reader;
    char name[96];
    int kind; /* the tool's reader tells its matrices apart by name and kind */
    int line;
    int columns; /* 0 until the header has been read */
    int rows;    /* one more than the last row that was read */
    bool whole_numbers;
    double *cells;
    p2p_meaning meaning;
    bool used; /* it gave results or peer access, or a note says why it did not */
} p2p_matrix;

typedef struct p2p_listed_gpu {
    char name[96], pci[20], host[96]; /* "" if the text does not say */
    int index;                        /* within its host */
} p2p_listed_gpu;

typedef struct p2p_parsed {
    p2p_run *run; /* takes the facts and the notes as they are found */
    int note_count;
    p2p_reader *readers; /* one for each tool */
    char host[96], driver[32];

    p2p_listed_gpu gpus[P2P_IMPORT_MAX_GPUS]; /* by their numbers in the matrices */
    int gpu_count;
    signed char access[P2P_IMPORT_MAX_GPUS][P2P_IMPORT_MAX_GPUS]; /* [accessor][peer] */

    p2p_matrix matrices[P2P_IMPORT_MAX_MATRICES];
    int matrix_count;
    p2p_matrix *open; /* the one whose lines are being read, or NULL */
    bool ragged_end;  /* its latest cell has fewer decimals than the others */
} p2p_parsed;

/* One tool whose output can be imported. To add one, write its file and list it in tools.c. The
 * hooks are called in the order in which they stand here; all but the first may be NULL. */
typedef struct p2p_tool {
    const char *name;
    const p2p_quirks *quirks; /* NULL if it has none */
    size_t state_size;        /* of what its reader keeps from line to line */
    /* Is offered each line that no earlier tool took. Sets *taken if the line is its own. */
    p2p_status (*read_line)(p2p_reader *reader, p2p_lines *lines, bool *taken);
    /* Sets the meaning of a matrix that it opened, and what that shows of peer access. */
    p2p_status (*interpret)(p2p_reader *reader, p2p_matrix *matrix);
    /* Adds what it knows to the run's machine, which has its GPUs by then. */
    p2p_status (*describe)(p2p_reader *reader, p2p_machine *machine);
    /* Adds results that no matrix holds, and its last notes. */
    p2p_status (*finish)(p2p_reader *reader);
} p2p_tool;

/* A tool's state during one import. */
struct p2p_reader {
    const p2p_tool *tool;
    p2p_parsed *parsed;
    void *state;   /* state_size bytes, zero at first */
    bool seen;     /* the text holds this tool's output */
    int64_t bytes; /* of a transfer, from a command line in the text; 0 if there is none */
};

/* Present if a tool said that its buffer was smaller than its default. */
#define P2P_FACT_TOOL_BUFFER_SMALL "small_buffer"

p2p_reader *p2p_parsed_reader(const p2p_parsed *parsed, const p2p_tool *tool);
/* Records what was left out or not understood. Past a few dozen, notes are only counted. */
p2p_status p2p_parsed_note(p2p_parsed *parsed, const char *format, ...) P2P_PRINTF(2, 3);
p2p_status p2p_parsed_finish_notes(p2p_parsed *parsed);
/* Records that the tool ended early, with its message. */
p2p_status p2p_parsed_failure(p2p_parsed *parsed, const char *message);
/* For a text that ends at the heading of a direct peer test. Where peer access is broken, the tools
 * may hang in the first of those, and what they printed before it looks healthy. */
p2p_status p2p_parsed_ends_at_peer_test(p2p_parsed *parsed);
p2p_status p2p_parsed_check_gpu_count(int64_t count);
/* P2P_ERR_INPUT if that number was already given to another GPU. */
p2p_status p2p_parsed_add_gpu(p2p_parsed *parsed, int64_t number, const p2p_listed_gpu *gpu);
void p2p_listed_gpu_set_pci(p2p_listed_gpu *gpu, int64_t domain, int64_t bus, int64_t device);
void p2p_link_set_no_access(p2p_link *link);

#endif
