#include "watch.h"

int main(int argc, char **argv)
{
    bench_options options;
    bench_parse_options(argc, argv, &options);
    return bench_run_command(&options);
}
