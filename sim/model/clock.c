/* The host's side of virtual time. It passes only when the program calls, waits or sleeps.
 *
 * Inside an OpenMP region the clock stands still, and each cost is booked to the device that the
 * thread has current. The first call after the region adds the largest of those sums, so the
 * result does not depend on how the threads were interleaved. */
#include "sim/model/world.h"

#include "model/units.h"
#include "probe/os.h"

#include <math.h>
#include <omp.h>
#include <signal.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#define LONGEST_PAUSE_NS SIM_MS
#define SHORTEST_PAUSE_NS 100

static void read_signal(const char *name)
{
    static const char *const names[] = {"INT", "TERM", "KILL", "HUP", NULL};
    static const int numbers[] = {SIGINT, SIGTERM, SIGKILL, SIGHUP};
    char copy[64], *time = copy;
    double seconds;
    P2P_TEXT(copy, "%s", sim_setting(name));
    int index = p2p_name_index(names, strsep(&time, "@"));
    if (index == P2P_UNKNOWN || !time || p2p_parse_duration(time, &seconds) != P2P_OK)
        sim_bad_setting(name, "write INT, TERM, KILL or HUP and a time, such as INT@2.5s");
    sim_process->signal_number = numbers[index];
    sim_process->signal_ns = seconds * 1e9;
}

void sim_read_clock_settings(void)
{
    sim_process->pace = sim_number_setting("P2PSIM_PACE", 0, 1000, 0);
    if (sim_setting("P2PSIM_SIGNAL"))
        read_signal("P2PSIM_SIGNAL");
}

double sim_own_time(void)
{
    return fmax(sim_world->now_ns, sim_process->own_ns);
}

void sim_hang(void)
{
    sim_leave_world();
    sim_unlock();
    for (;;)
        pause();
}

static void act_in_real_time(void)
{
    double owed_ns = (sim_own_time() - sim_process->paced_ns) * sim_process->pace;
    if (owed_ns >= SIM_MS) {
        sim_process->paced_ns = sim_own_time();
        sim_release_world();
        nanosleep(&(struct timespec){(time_t)(owed_ns / 1e9), (long)fmod(owed_ns, 1e9)}, NULL);
        sim_take_world();
    }
    int number = sim_process->signal_number;
    if (number && sim_own_time() >= sim_process->signal_ns) {
        sim_process->signal_number = 0;
        raise(number);
    }
}

static void run(double until_ns, bool stop_when_noticed)
{
    sim_check_gates();
    while (sim_world->next_due_ns <= until_ns && !(stop_when_noticed && sim_process->noticed))
        sim_step();
    if (!(stop_when_noticed && sim_process->noticed))
        sim_world->now_ns = until_ns;
    act_in_real_time();
}

static double *own_device_ns(void)
{
    return &sim_process->device_ns[sim_context() + 1];
}

static double join_threads(void)
{
    double longest_ns = 0, serial_ns = sim_process->serial_ns;
    for (size_t i = 0; i < P2P_COUNT(sim_process->device_ns); i++)
        longest_ns = fmax(longest_ns, sim_process->device_ns[i]);
    memset(sim_process->device_ns, 0, sizeof sim_process->device_ns);
    sim_process->serial_ns = 0;
    sim_process->in_parallel = false;
    return longest_ns + serial_ns;
}

void sim_spend(double duration_ns, double serial)
{
    if (omp_in_parallel()) {
        /* Whole numbers add up alike in any order. */
        sim_process->serial_ns += round(duration_ns * serial);
        *own_device_ns() += round(duration_ns * (1 - serial));
        sim_process->in_parallel = true;
        return;
    }
    if (sim_process->in_parallel)
        duration_ns += join_threads();
    if (sim_world->ranks == 1) {
        run(sim_world->now_ns + duration_ns, false);
        return;
    }
    sim_process->own_ns = sim_own_time() + duration_ns;
    act_in_real_time();
}

static void idle_until(double limit_ns, sim_activity how)
{
    if (sim_world->ranks == 1)
        run(limit_ns, true);
    else
        sim_idle_with_others(fmax(limit_ns, sim_own_time()), how);
    sim_process->noticed = false;
}

cudaError_t sim_wait_for(sim_mark mark)
{
    while (!sim_process->poison && !sim_poll(mark)) {
        sim_check_gates();
        if (sim_world->next_due_ns == INFINITY)
            sim_abort("endless-wait", "the call blocks on work of gpu%d that will never end",
                      mark.queue / SIM_QUEUES_PER_GPU);
        idle_until(sim_world->next_due_ns, SIM_BLOCKED);
    }
    return sim_process->poison;
}

cudaError_t sim_wait_for_all(void)
{
    for (int queue; (queue = sim_own_active_queue()) != P2P_UNKNOWN;)
        SIM_TRY(sim_wait_for((sim_mark){queue, sim_world->queues[queue].submitted}));
    return cudaSuccess;
}

int64_t p2p_os_now_ns(void)
{
    sim_world_lock();
    sim_spend(25, 0);
    int64_t now_ns = (int64_t)(sim_own_time() + *own_device_ns());
    sim_unlock();
    return now_ns;
}

void p2p_os_pause(void)
{
    sim_world_lock();
    sim_spend(SHORTEST_PAUSE_NS, 0);
    idle_until(sim_own_time() + LONGEST_PAUSE_NS, SIM_POLLING);
    sim_unlock();
}

void p2p_os_sleep_ns(int64_t duration_ns)
{
    sim_world_lock();
    sim_spend((double)P2P_MAX(duration_ns, 0), 0);
    sim_unlock();
}
