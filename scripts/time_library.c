/* Prints the CPU time of each function of p2pbench.h, in microseconds a call, for timings.py. */
#include <p2pbench.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

static double cpu_us(void)
{
    struct timespec now;
    clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &now);
    return (double)now.tv_sec * 1e6 + (double)now.tv_nsec / 1e3;
}

static void require(p2p_status status)
{
    if (status == P2P_OK)
        return;
    fprintf(stderr, "%s\n", p2p_last_error());
    exit(EXIT_FAILURE);
}

#define TIME(name, calls, statement)                            \
    do {                                                        \
        double began = cpu_us();                                \
        for (int call = 0; call < (calls); call++) {            \
            statement;                                          \
        }                                                       \
        printf("%s\t%g\n", name, (cpu_us() - began) / (calls)); \
    } while (0)

enum {
    MANY = 1000
};

static void time_devices(int last)
{
    int count;
    bool can;
    p2p_device_info info;
    p2p_link_info link;
    TIME("p2p_device_count", MANY, require(p2p_device_count(&count)));
    TIME("p2p_device_get_info", MANY, require(p2p_device_get_info(last, &info)));
    TIME("p2p_device_wait", MANY, require(p2p_device_wait(last)));
    TIME("p2p_peer_can_access", MANY, require(p2p_peer_can_access(0, last, &can)));
    TIME("p2p_peer_can_access_each_other", MANY,
         require(p2p_peer_can_access_each_other(0, last, &can)));
    TIME("p2p_peer_get_link", MANY, require(p2p_peer_get_link(0, last, &link)));
    TIME("p2p_peer_enable + disable", MANY, require(p2p_peer_enable(0, last));
         require(p2p_peer_disable(0, last)));
    TIME("p2p_peer_enable_both + disable_both", MANY, require(p2p_peer_enable_both(0, last));
         require(p2p_peer_disable_both(0, last)));
}

static void time_set(p2p_set *set, int last)
{
    size_t bytes;
    p2p_figure figure;
    TIME("p2p_set_size + device + stream + why_left_out", MANY, p2p_set_size(set);
         p2p_set_device(set, last); p2p_set_stream(set, last); p2p_set_why_left_out(set, last));
    TIME("p2p_set_granularity", MANY, require(p2p_set_granularity(set, &bytes)));
    TIME("p2p_measure_pair", 10, require(p2p_measure_pair(set, "write", 0, last, &figure)));
}

int main(void)
{
    p2p_selection selection = {.filter = P2P_FILTER_P2P};
    p2p_set *set;
    TIME("p2p_set_open", 1, require(p2p_set_open(&selection, &set)));
    time_devices(p2p_set_size(set) - 1);
    time_set(set, p2p_set_size(set) - 1);
    TIME("p2p_set_close", 1, p2p_set_close(set));
    return EXIT_SUCCESS;
}
