/* p2pbench contrast: saved runs of different machines or settings, side by side. */
#include "commands.h"

#include "report/contrast.h"
#include "store/folder.h"

#include <string.h>

/* The runs stay in the order of the operands, since the first is the one that the others are set
 * against. */
static p2p_status list_runs(const bench_options *options, p2p_strings *dirs)
{
    p2p_status status = P2P_OK;
    for (int i = 0; i < options->operand_count && status == P2P_OK; i++) {
        p2p_strings found = {0};
        status = p2p_folder_list(options->operands[i], &found);
        for (size_t k = 0; k < found.count && status == P2P_OK; k++)
            status = p2p_strings_take(dirs, strdup(found.items[k]));
        p2p_strings_free(&found);
    }
    return status;
}

int bench_contrast(const bench_options *options)
{
    p2p_strings dirs = {0};
    p2p_contrast contrast = {0};
    p2p_status status = list_runs(options, &dirs);
    if (status == P2P_OK)
        status = p2p_contrast_load(&dirs, options->workload, &contrast);
    if (status == P2P_OK)
        status = p2p_write_contrast(stdout, &contrast, options->format);
    p2p_contrast_free(&contrast);
    p2p_strings_free(&dirs);
    return status == P2P_OK ? BENCH_EXIT_PASS : bench_fail(status);
}
