#include "support.h"

#include "report/format.h"
#include "store/folder.h"
#include "store/schema.h"
#include "verdict/judge.h"

#include <stdlib.h>
#include <string.h>

void fuzz_fail(const char *condition)
{
    fprintf(stderr, "not true: %s\nlast error: %s\n", condition, p2p_last_error());
    abort();
}

char *fuzz_text(const uint8_t *data, size_t size)
{
    char *text = strndup((const char *)data, size);
    FUZZ_REQUIRE(text);
    return text;
}

/* In the current folder, which run.sh removes. */
const char *fuzz_folder(void)
{
    static char folder[] = "scratch-XXXXXX";
    static bool made;
    made = made || mkdtemp(folder);
    FUZZ_REQUIRE(made);
    return folder;
}

const char *fuzz_file(const char *name, const void *data, size_t size)
{
    static p2p_file_name path;
    P2P_TEXT(path.text, "%s/%s.csv", fuzz_folder(), name);
    remove(path.text); /* replacing a file makes ext4 wait for the disk */
    FILE *out = fopen(path.text, "wb");
    FUZZ_REQUIRE(out && fwrite(data, 1, size, out) == size && fclose(out) == 0);
    return path.text;
}

void fuzz_use_run(p2p_run *run)
{
    FUZZ_REQUIRE(p2p_judge(run) == P2P_OK);
    FILE *nowhere = fopen("/dev/null", "w");
    FUZZ_REQUIRE(nowhere);
    for (p2p_format format = 0; p2p_format_names[format]; format++)
        FUZZ_REQUIRE(p2p_write_run(nowhere, run, format) == P2P_OK);
    fclose(nowhere);

    p2p_run again;
    p2p_file_name path;
    for (p2p_csv_table_id id = 0; id < P2P_CSV_COUNT; id++)
        if (p2p_csv_table_path(&path, fuzz_folder(), id) == P2P_OK)
            remove(path.text); /* as in fuzz_file() */
    FUZZ_REQUIRE(p2p_folder_save(run, fuzz_folder()) == P2P_OK);
    FUZZ_REQUIRE(p2p_folder_load(fuzz_folder(), &again) == P2P_OK);
    FUZZ_REQUIRE(p2p_judge(&again) == P2P_OK);
    FUZZ_REQUIRE(again.verdict == run->verdict && again.row_count == run->row_count);
    p2p_run_free(&again);
}
