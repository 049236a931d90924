/* A pitched copy, as of a block of columns of a matrix. Only the rows count as moved. */
#include "ops/args.h"

enum {
    WIDTH = 4096,
    PITCH = 8192
};

static cudaError_t copy_rows(const p2p_op_args *args, size_t offset, size_t width, size_t rows)
{
    if (width == 0 || rows == 0)
        return cudaSuccess;
    return cudaMemcpy2DAsync((char *)args->dst.at + offset, PITCH, (char *)args->src.at + offset,
                             PITCH, width, rows, cudaMemcpyDefault, args->stream);
}

/* A --size that is no whole number of rows ends in a short one. */
static int copy(const p2p_op_args *args)
{
    size_t rows = args->dst.bytes / PITCH, rest = args->dst.bytes % PITCH;
    cudaError_t error = copy_rows(args, 0, WIDTH, rows);
    return error ? error : copy_rows(args, rows * PITCH, P2P_MIN(rest, WIDTH), 1);
}

const p2p_op p2p_op_copy_2d = {P2P_UNIT_GBS,    P2P_SIDE_GPU,
                               .width = WIDTH,  .pitch = PITCH,
                               .enqueue = copy, .judged = P2P_JUDGED_AGAINST_SIMILAR};
