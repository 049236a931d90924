/* The real answers to os.h, but for those about memory. */
#include "probe/os.h"

#include <dirent.h>
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <omp.h>
#include <sched.h>
#include <stdlib.h>
#include <string.h>
#include <sys/random.h>
#include <time.h>
#include <unistd.h>

#define NS_PER_SECOND INT64_C(1000000000)

p2p_source p2p_os_source(void)
{
    return P2P_SOURCE_HARDWARE;
}

void p2p_os_system_name(char *name, size_t size)
{
    char own[256] = "";
    p2p_text(name, size, "%s", gethostname(own, sizeof own - 1) == 0 && own[0] ? own : "unknown");
}

int64_t p2p_os_now_ns(void)
{
    struct timespec now;
    (void)clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * NS_PER_SECOND + now.tv_nsec;
}

void p2p_os_pause(void)
{
    /* With a core to itself this returns at once; on a shared one it lets the driver's and the
     * other GPUs' threads run. */
    (void)sched_yield();
}

void p2p_os_sleep_ns(int64_t duration_ns)
{
    /* A signal cuts it short, so that the caller can see to it. */
    struct timespec duration = {duration_ns / NS_PER_SECOND, duration_ns % NS_PER_SECOND};
    (void)nanosleep(&duration, NULL);
}

uint64_t p2p_os_random(void)
{
    uint64_t value = (uint64_t)p2p_os_now_ns() ^ (uint64_t)getpid() << 40;
    uint64_t entropy;
    if (getrandom(&entropy, sizeof entropy, GRND_NONBLOCK) == sizeof entropy)
        value ^= entropy;
    return value;
}

int p2p_os_load_topology(hwloc_topology_t topology)
{
    return hwloc_topology_load(topology);
}

static int add_place(int place, hwloc_cpuset_t cpus)
{
    int count = omp_get_place_num_procs(place), result = 0;
    int *ids = calloc((size_t)count + 1, sizeof *ids);
    if (!ids)
        return -1;
    omp_get_place_proc_ids(place, ids);
    for (int i = 0; i < count && result == 0; i++)
        result = hwloc_bitmap_set(cpus, (unsigned)ids[i]);
    free(ids);
    return result;
}

int p2p_os_allowed_cpus(hwloc_topology_t topology, hwloc_cpuset_t cpus)
{
    if (hwloc_get_cpubind(topology, cpus, HWLOC_CPUBIND_THREAD) != 0)
        return -1;
    /* Under OMP_PROC_BIND this thread was pinned to one place before main() began. The places
     * together are what the job had before that. */
    if (omp_get_proc_bind() != omp_proc_bind_false)
        for (int place = 0; place < omp_get_num_places(); place++)
            if (add_place(place, cpus) != 0)
                return -1;
    return hwloc_bitmap_and(cpus, cpus, hwloc_topology_get_allowed_cpuset(topology));
}

int p2p_os_get_binding(hwloc_topology_t topology, hwloc_cpuset_t cpus)
{
    return hwloc_get_cpubind(topology, cpus, HWLOC_CPUBIND_THREAD);
}

int p2p_os_set_binding(hwloc_topology_t topology, hwloc_const_cpuset_t cpus)
{
    return hwloc_set_cpubind(topology, cpus, HWLOC_CPUBIND_THREAD);
}

long p2p_os_read_sysfs(const char *path, void *buffer, size_t size)
{
    int file = open(path, O_RDONLY | O_CLOEXEC);
    if (file < 0)
        return -1;
    long length = TEMP_FAILURE_RETRY(read(file, buffer, size));
    (void)close(file);
    return length;
}

p2p_status p2p_os_list_sysfs(const char *path, p2p_strings *names)
{
    DIR *folder = opendir(path);
    if (!folder)
        return P2P_OK;
    p2p_status status = P2P_OK;
    for (struct dirent *entry; status == P2P_OK && (entry = readdir(folder));)
        if (entry->d_name[0] != '.')
            status = p2p_strings_take(names, strdup(entry->d_name));
    (void)closedir(folder);
    return status;
}

static void *find_symbol(const char *file, const char *name)
{
    /* The library stays loaded, so each later dlopen() only finds it again. */
    void *library = dlopen(file, RTLD_LAZY | RTLD_LOCAL | RTLD_NODELETE);
    if (!library)
        return NULL;
    void *symbol = dlsym(library, name);
    (void)dlclose(library);
    return symbol;
}

void *p2p_os_nvml_symbol(const char *name)
{
    return find_symbol("libnvidia-ml.so.1", name);
}

void *p2p_os_nccl_symbol(const char *name)
{
    return find_symbol("libnccl.so.2", name);
}
