/* Joins what CUDA, NVML and hwloc each know into one machine. */
#include "probe/device.h"
#include "probe/host_memory.h"
#include "probe/os.h"
#include "probe/ports.h"
#include "probe/set_private.h"
#include "probe/sysfs.h"
#include "probe/topology.h"

#include <stdlib.h>
#include <string.h>

typedef struct thread_result {
    p2p_status status;
    char message[P2P_ERROR_MAX];
} thread_result;

/* The error message is thread-local, so it is copied out of the thread that failed. */
static void save_result(thread_result *kept, p2p_status status)
{
    kept->status = status;
    P2P_TEXT(kept->message, "%s", status == P2P_OK ? "" : p2p_last_error());
}

static p2p_status raise_result(const thread_result *kept)
{
    return kept->status == P2P_OK ? P2P_OK : p2p_fail(kept->status, "%s", kept->message);
}

/* What the operating system knows of the host. */
static p2p_status read_system(hwloc_topology_t *topology, p2p_host *host)
{
    const char *dmi = "/sys/class/dmi/id";
    p2p_label board = p2p_sysfs_line(dmi, "board_name");
    P2P_TEXT(host->kernel, "%s", p2p_sysfs_line("/proc/sys/kernel", "osrelease").text);
    P2P_TEXT(host->bios, "%s", p2p_sysfs_line(dmi, "bios_version").text);
    P2P_TEXT(host->board, "%s", p2p_sysfs_line(dmi, "board_vendor").text);
    if (board.text[0])
        P2P_TEXT_ADD(host->board, " ", "%s", board.text);
    P2P_TRY(p2p_ports_list(host));
    P2P_TRY(p2p_topology_init(topology));
    if (p2p_os_load_topology(*topology) != 0)
        return p2p_fail(P2P_ERR_UNSUPPORTED, "hwloc cannot read this machine's topology");
    return P2P_OK;
}

/* Starting CUDA takes longest; NVML, sysfs and hwloc are read meanwhile. */
static p2p_status start_sources(p2p_set *set, thread_result *cuda)
{
    thread_result monitor, topology;
#pragma omp parallel sections num_threads(3)
    {
#pragma omp section
        save_result(cuda, p2p_device_count(&set->device_count));
#pragma omp section
        save_result(&monitor, p2p_monitor_open(&set->monitor));
#pragma omp section
        save_result(&topology, read_system(&set->topology, set->machine.hosts));
    }
    P2P_TRY(raise_result(&monitor));
    p2p_monitor_reread_fabric(&set->monitor);
    return raise_result(&topology);
}

/* The two libraries number GPUs differently. A MIG instance has its own UUID, but its parent's
 * address. */
static int find_in_monitor(const p2p_machine *seen, const p2p_device_info *info)
{
    int at_same_address = P2P_UNKNOWN;
    for (size_t i = 0; i < seen->gpu_count; i++) {
        if (strcmp(seen->gpus[i].info.uuid, info->uuid) == 0)
            return (int)i;
        if (strcmp(seen->gpus[i].info.pci, info->pci) == 0)
            at_same_address = (int)i;
    }
    return at_same_address;
}

/* Appends a GPU, with what NVML knows of it if `seen_index` is known. */
static p2p_gpu *add_gpu(p2p_set *set, int seen_index)
{
    int slot = (int)set->machine.gpu_count;
    p2p_gpu *gpu = p2p_machine_add_gpu(&set->machine, 0, slot);
    if (gpu && seen_index != P2P_UNKNOWN) {
        *gpu = set->monitor.seen.gpus[seen_index];
        gpu->index = slot;
        set->slots[slot].monitored = &set->monitor.details[seen_index];
    }
    return gpu;
}

static p2p_status add_cuda_gpu(p2p_set *set, int device)
{
    p2p_device_info info;
    P2P_TRY(p2p_device_identify(device, &info));
    p2p_gpu *gpu = add_gpu(set, find_in_monitor(&set->monitor.seen, &info));
    if (!gpu)
        return P2P_ERR_MEMORY;
    if (gpu->mig == 1 && strcmp(gpu->info.uuid, info.uuid) != 0)
        memcpy(info.uuid, "MIG", strlen("MIG"));
    gpu->info = info;
    if (gpu->state == P2P_GPU_HIDDEN) {
        gpu->state = P2P_GPU_USED;
        gpu->reason[0] = '\0';
    }
    return p2p_device_describe(device, gpu);
}

static int count_slots_with(const p2p_set *set, const p2p_monitored *monitored)
{
    int count = 0;
    for (int device = 0; device < set->device_count; device++)
        count += set->slots[device].monitored == monitored;
    return count;
}

static p2p_status add_other_gpus(p2p_set *set, const thread_result *cuda)
{
    /* A GPU that NVML cannot identify may be one of CUDA's that found no match. */
    int unmatched = count_slots_with(set, NULL);
    for (size_t i = 0; i < set->monitor.seen.gpu_count; i++) {
        if (count_slots_with(set, &set->monitor.details[i]) > 0)
            continue;
        if (!set->monitor.seen.gpus[i].info.pci[0] && unmatched-- > 0)
            continue;
        p2p_gpu *gpu = add_gpu(set, (int)i);
        if (!gpu)
            return P2P_ERR_MEMORY;
        if (gpu->state == P2P_GPU_HIDDEN && cuda->status != P2P_OK) {
            gpu->state = P2P_GPU_UNAVAILABLE;
            gpu->start_error = set->machine.hosts->start_error;
            P2P_TEXT(gpu->reason, "%s", cuda->message);
        }
    }
    return P2P_OK;
}

static p2p_status place_gpus(p2p_set *set)
{
    hwloc_cpuset_t allowed = set->allowed_cpus = hwloc_bitmap_alloc();
    if (!allowed)
        return p2p_out_of_memory();
    if (p2p_os_allowed_cpus(set->topology, allowed) != 0)
        hwloc_bitmap_zero(allowed); /* then no thread is bound */
    p2p_status status = P2P_OK;
    for (size_t slot = 0; slot < set->machine.gpu_count && status == P2P_OK; slot++) {
        hwloc_cpuset_t cpus = set->slots[slot].cpus = hwloc_bitmap_alloc();
        status = cpus ? p2p_topology_place(set->topology, allowed, &set->machine.gpus[slot], cpus)
                      : p2p_out_of_memory();
        p2p_set_read_pcie_limits(set, (int)slot);
    }
    return status;
}

static void describe_host(const p2p_set *set, const thread_result *cuda, p2p_host *host)
{
    P2P_TEXT(host->driver, "%s", set->monitor.driver);
    p2p_topology_describe_host(set->topology, host);
    if (cuda->status == P2P_OK)
        return;
    host->start_error = p2p_start_error_of(cuda->message, NULL);
    /* A container that was given no GPU can get this error too. */
    if (host->start_error == P2P_START_UNKNOWN_ERROR && set->monitor.seen.gpu_count == 0)
        host->start_error = P2P_START_OTHER;
}

p2p_status p2p_set_discover(p2p_set *set)
{
    p2p_host *host = p2p_machine_add_host(&set->machine, "");
    if (!host)
        return P2P_ERR_MEMORY;
    p2p_os_host_name(host->name, sizeof host->name);

    thread_result cuda;
    P2P_TRY(start_sources(set, &cuda));
    describe_host(set, &cuda, host);

    set->slots =
        calloc((size_t)set->device_count + set->monitor.seen.gpu_count + 1, sizeof *set->slots);
    if (!set->slots)
        return p2p_out_of_memory();
    for (int device = 0; device < set->device_count; device++)
        P2P_TRY(add_cuda_gpu(set, device));
    P2P_TRY(add_other_gpus(set, &cuda));
    p2p_topology_identify_lost(set->topology, &set->machine);
    P2P_TRY(place_gpus(set));
    P2P_TRY(p2p_topology_place_ports(set->topology, &set->machine));
    p2p_keep_reachable_nodes(set);
    P2P_TRY(p2p_set_read_links(set));
    return raise_result(&cuda);
}
