/* The CSV codec: any file is read or refused, and each cell comes back as it was written. */
#include "support.h"

#include "store/csv.h"
#include "store/text.h"

#include <stdlib.h>
#include <string.h>

static bool knows(const char *cell, const void *context)
{
    (void)context;
    return strcmp(cell, "key") == 0 || strcmp(cell, "value") == 0;
}

static void read_all(const char *path)
{
    p2p_csv csv;
    p2p_status status = p2p_csv_open(&csv, path, knows, NULL);
    while (status == P2P_OK && csv.cell_count > 0)
        status = p2p_csv_next(&csv);
    FUZZ_REQUIRE(status == P2P_OK || status == P2P_ERR_INPUT);
    p2p_csv_close(&csv);
}

static void write_and_read(const char *text)
{
    char *file, *clean;
    size_t file_size, clean_size;
    FILE *out = open_memstream(&file, &file_size), *cleaner = open_memstream(&clean, &clean_size);
    FUZZ_REQUIRE(out && cleaner);
    fputs("key,value\nk,", out);
    p2p_csv_write(out, p2p_text_cell(text), true);
    p2p_write_text(cleaner, text, NULL);
    fclose(out);
    fclose(cleaner);

    p2p_csv csv;
    FUZZ_REQUIRE(p2p_csv_open(&csv, fuzz_file("cell", file, file_size), knows, NULL) == P2P_OK);
    FUZZ_REQUIRE(p2p_csv_next(&csv) == P2P_OK && csv.cell_count == 2);
    FUZZ_REQUIRE(strcmp(csv.cells[1], clean) == 0);
    p2p_csv_close(&csv);
    free(file);
    free(clean);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    read_all(fuzz_file("any", data, size));
    char *text = fuzz_text(data, P2P_MIN(size, P2P_CSV_MAX_LINE / 4));
    write_and_read(text);
    free(text);
    return 0;
}
