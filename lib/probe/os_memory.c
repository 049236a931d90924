/* The real answers to os.h about host memory. */
#include "probe/os.h"

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

/* Huge pages make touching and pinning several times quicker, but only serve aligned ranges. */
#define HUGE_PAGE ((size_t)2 << 20)
#define TOUCH_IN_PARALLEL (8 * HUGE_PAGE)
#define TOUCHING_THREADS 4

static size_t whole_huge_pages(size_t bytes)
{
    return (bytes + HUGE_PAGE - 1) & ~(HUGE_PAGE - 1);
}

static char *map_aligned(size_t length)
{
    char *mapped =
        mmap(NULL, length + HUGE_PAGE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (mapped == MAP_FAILED)
        return NULL;
    size_t lead = whole_huge_pages((uintptr_t)mapped) - (uintptr_t)mapped;
    if (lead > 0)
        (void)munmap(mapped, lead);
    (void)munmap(mapped + lead + length, HUGE_PAGE - lead);
    return mapped + lead;
}

/* Returns whether the pages will lie on the node whichever thread touches them. A container may
 * forbid binding. */
static bool bind_to_node(hwloc_topology_t topology, void *memory, size_t bytes, int numa_node)
{
    hwloc_obj_t node = hwloc_get_numanode_obj_by_os_index(topology, (unsigned)numa_node);
    bool bound =
        node && hwloc_set_area_membind(topology, memory, bytes, node->nodeset, HWLOC_MEMBIND_BIND,
                                       HWLOC_MEMBIND_BYNODESET | HWLOC_MEMBIND_STRICT) == 0;
    return bound || hwloc_get_nbobjs_by_type(topology, HWLOC_OBJ_NUMANODE) == 1;
}

void *p2p_os_alloc(hwloc_topology_t topology, size_t bytes, int numa_node)
{
    /* Linux grants more than it has, and kills the process that touches it. */
    int64_t free_bytes = p2p_os_free_host_bytes();
    if (bytes == 0 || bytes > (size_t)(free_bytes == P2P_UNKNOWN ? P2P_MAX_SIZE : free_bytes))
        return NULL;
    size_t length = whole_huge_pages(bytes), page = (size_t)sysconf(_SC_PAGESIZE);
    char *memory = map_aligned(length);
    if (!memory)
        return NULL;
    (void)madvise(memory, length, MADV_HUGEPAGE);
    bool bound = bind_to_node(topology, memory, length, numa_node);
    /* Clearing pages is most of the time that allocating takes. */
#pragma omp parallel for num_threads(TOUCHING_THREADS) if (bound && bytes >= TOUCH_IN_PARALLEL)
    for (size_t offset = 0; offset < bytes; offset += page)
        ((volatile char *)memory)[offset] = 0;
    return memory;
}

void p2p_os_free(hwloc_topology_t topology, void *memory, size_t bytes)
{
    (void)topology;
    (void)munmap(memory, whole_huge_pages(bytes));
}

int p2p_os_locate(hwloc_topology_t topology, const void *memory, size_t bytes,
                  hwloc_nodeset_t nodes)
{
    const int flags = HWLOC_MEMBIND_BYNODESET;
    if (hwloc_get_area_memlocation(topology, memory, bytes, nodes, flags) == 0)
        return 0;
    /* Docker forbids that even where it allows binding, and bound pages can lie nowhere else. */
    hwloc_membind_policy_t policy;
    bool bound = hwloc_get_area_membind(topology, memory, bytes, nodes, &policy, flags) == 0 &&
                 policy == HWLOC_MEMBIND_BIND;
    return bound ? 0 : -1;
}

/* Copies what follows `key` on the first line of a file that holds it. */
static bool read_after_key(const char *path, const char *key, char rest[PATH_MAX])
{
    FILE *file = fopen(path, "re");
    if (!file)
        return false;
    char line[PATH_MAX];
    const char *found = NULL;
    while (!found && fgets(line, sizeof line, file))
        found = strstr(line, key);
    (void)fclose(file);
    if (found) {
        found += strlen(key);
        p2p_text(rest, PATH_MAX, "%.*s", (int)strcspn(found, "\n"), found);
    }
    return found != NULL;
}

static int64_t read_number(const char *folder, const char *name, const char *key)
{
    char path[PATH_MAX], text[PATH_MAX], *end;
    P2P_TEXT(path, "%s/%s", folder, name);
    if (!read_after_key(path, key, text))
        return P2P_UNKNOWN;
    int64_t number = strtoll(text, &end, 10);
    return end == text ? P2P_UNKNOWN : number;
}

typedef struct cgroup_layout {
    const char *key;   /* before the group's path in /proc/self/cgroup */
    const char *mount; /* of the root group */
    const char *limit; /* the file that holds it */
    const char *used;  /* the key in memory.stat for memory that cannot be reclaimed */
} cgroup_layout;

/* The least room in the job's control group and those above it. */
static int64_t room_in_cgroup(const cgroup_layout *layout)
{
    int64_t room = INT64_MAX;
    char group[PATH_MAX], folder[PATH_MAX];
    if (!read_after_key("/proc/self/cgroup", layout->key, group))
        return room;
    P2P_TEXT(folder, "%s/%s/", layout->mount, group);
    for (char *end; (end = strrchr(folder + strlen(layout->mount), '/'));) {
        *end = '\0';
        int64_t limit = read_number(folder, layout->limit, "");
        if (limit == P2P_UNKNOWN)
            continue;
        int64_t used = read_number(folder, "memory.stat", layout->used);
        room = P2P_MIN(room, P2P_MAX(limit - P2P_MAX(used, 0), 0));
    }
    return room;
}

int64_t p2p_os_free_host_bytes(void)
{
    static const cgroup_layout layouts[] = {
        {"0::/", "/sys/fs/cgroup", "memory.max", "anon "},
        {":memory:/", "/sys/fs/cgroup/memory", "memory.limit_in_bytes", "total_rss "}};
    int64_t available_kib = read_number("/proc", "meminfo", "MemAvailable:");
    if (available_kib == P2P_UNKNOWN)
        return P2P_UNKNOWN;
    int64_t bytes = available_kib * P2P_KIB;
    for (size_t i = 0; i < P2P_COUNT(layouts); i++) {
        int64_t room = room_in_cgroup(&layouts[i]);
        bytes = P2P_MIN(bytes, room);
    }
    return bytes;
}
