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
    int preference;        /* as a result's */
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

/* The ends of a result that are no GPU's number. */
enum {
    P2P_IMPORT_HOST = P2P_IMPORT_MAX_GPUS,
    P2P_IMPORT_ALL
};

#define P2P_PREFER_LAST 100

/* A candidate for a row of the run. Of several for one row, wrong data is kept first, then the
 * lowest `preference`, then the lowest rate. */
typedef struct p2p_result {
    const p2p_test *test;
    int src, dst;
    double value;  /* NAN if the pair has no peer access */
    double op_ns;  /* of a collective; else 0 */
    int ranks;     /* the same */
    int64_t bytes; /* 0 if unknown */
    bool swept;    /* it is one point of a sweep over sizes */
    bool corrupt;
    const char *reason; /* or NULL; it must last until the import ends */
    int preference;
    p2p_reader *reader;
    p2p_matrix *matrix; /* or NULL */
} p2p_result;

typedef struct p2p_listed_gpu {
    char name[96], pci[20], host[96]; /* "" if the text does not say */
    int index;                        /* within its host */
    bool listed;                      /* some line or column is about it */
} p2p_listed_gpu;

typedef struct p2p_parsed {
    p2p_run *run; /* takes the facts and the notes as they are found */
    int note_count;
    p2p_reader *readers; /* one for each tool */
    char host[96], driver[32];
    int last_line;               /* the last so far that is not empty */
    char failure[200], gap[200]; /* the first of each; see p2p_parsed_failure() and _gap() */

    p2p_listed_gpu gpus[P2P_IMPORT_MAX_GPUS]; /* by their numbers in the matrices */
    int gpu_count;
    int listing_size;   /* the most GPUs in any listing of nvidia-smi */
    bool gpus_selected; /* gpu_count is all that CUDA showed, so a longer listing does not fit */
    signed char access[P2P_IMPORT_MAX_GPUS][P2P_IMPORT_MAX_GPUS]; /* [accessor][peer] */

    p2p_result *results;
    size_t result_count;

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
    /* After the last line: adds what it has held back, and says whether its output was cut. */
    p2p_status (*finish)(p2p_reader *reader);
    /* If its output was seen, adds what it knows to the run's machine, which has its GPUs. */
    p2p_status (*describe)(p2p_reader *reader, p2p_machine *machine);
} p2p_tool;

/* A tool's state during one import. */
struct p2p_reader {
    const p2p_tool *tool;
    p2p_parsed *parsed;
    void *state; /* state_size bytes, zero at first */
    bool seen;   /* the text holds this tool's output */
    bool gave_rows;
    int64_t bytes; /* of a transfer, from a command line in the text; 0 if there is none */
};

/* Present if a tool said that its buffer was smaller than its default. */
#define P2P_FACT_TOOL_BUFFER_SMALL "small_buffer"

p2p_reader *p2p_parsed_reader(const p2p_parsed *parsed, const p2p_tool *tool);
/* Records what was left out or not understood. Past a few dozen, notes are only counted. */
p2p_status p2p_parsed_note(p2p_parsed *parsed, const char *format, ...) P2P_PRINTF(2, 3);
p2p_status p2p_parsed_finish_notes(p2p_parsed *parsed);
/* Records that a program failed or was killed, with the message. The run is then incomplete. */
void p2p_parsed_failure(p2p_parsed *parsed, const char *message);
/* A note that results which the tool printed, or would have, are missing from the text. The run is
 * then incomplete too. */
p2p_status p2p_parsed_gap(p2p_parsed *parsed, const char *format, ...) P2P_PRINTF(2, 3);
p2p_status p2p_reader_add_result(p2p_reader *reader, p2p_result result);

p2p_status p2p_parsed_check_gpu_count(int64_t count);
/* P2P_ERR_INPUT if that number was already given to another GPU. */
p2p_status p2p_parsed_add_gpu(p2p_parsed *parsed, int64_t number, const p2p_listed_gpu *gpu);
/* Records that a listing of nvidia-smi has this many GPUs. */
void p2p_parsed_list_gpus(p2p_parsed *parsed, int count);
/* Reads "Device 0: NVIDIA H800 (00000000:10:00)", with or without the address. */
bool p2p_parse_device_line(const char *line, int64_t *number, p2p_listed_gpu *gpu);
/* Reads what follows the colon there. */
void p2p_parse_gpu_name(const char *text, p2p_listed_gpu *gpu);
void p2p_link_set_no_access(p2p_link *link);

#endif
