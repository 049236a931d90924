#include "saved_runs.h"

#include "commands.h"

#include "report/fleet.h"
#include "store/folder.h"

#include <pthread.h>
#include <sched.h>
#include <string.h>
#include <sys/stat.h>

#define MOST_THREADS 8 /* login nodes are shared */
#define RUNS_FOR_EACH_THREAD 16

/* Among several operands a file or a saved fleet is passed over, since a shell's * finds those
 * too. Any other folder without a run is one node's trouble, and stays in the list to be named as
 * unreadable. */
p2p_status bench_find_runs(const bench_options *options, p2p_strings *list)
{
    for (int i = 0; i < options->operand_count; i++) {
        const char *path = options->operands[i];
        p2p_status status = p2p_folder_list(path, list);
        struct stat info;
        if (status != P2P_ERR_INPUT || options->operand_count == 1 || stat(path, &info) != 0)
            P2P_TRY(status);
        else if (S_ISDIR(info.st_mode) && !p2p_fleet_is_saved_in(path))
            P2P_TRY(p2p_strings_take(list, strdup(path)));
        else
            bench_say("passed over %s", p2p_last_error());
    }
    if (list->count == 0)
        return p2p_fail(P2P_ERR_INPUT, "none of these is a run");
    p2p_strings_sort(list, NULL); /* a run that is named twice counts once */
    return P2P_OK;
}

/* Threads take the runs in turn. These wait on a condition, since OpenMP's would spin on a busy
 * host. */
typedef struct run_queue {
    const p2p_strings *dirs;
    bench_run_loader *load;
    bench_run_user *use;
    void *context;
    pthread_mutex_t lock;
    pthread_cond_t turn;
    size_t taken, used;
    p2p_status status;
    char error[P2P_ERROR_MAX]; /* each thread has its own last error */
} run_queue;

/* With the lock held. */
static void use_run(run_queue *queue, const char *dir, const p2p_run *run, p2p_status loaded)
{
    if (queue->status != P2P_OK)
        return;
    P2P_TEXT(queue->error, "%s", p2p_last_error());
    queue->status =
        loaded == P2P_ERR_MEMORY
            ? loaded
            : queue->use(queue->context, dir, loaded == P2P_OK ? run : NULL, queue->error);
    P2P_TEXT(queue->error, "%s", p2p_last_error());
}

static void *work_on(void *argument)
{
    run_queue *queue = argument;
    pthread_mutex_lock(&queue->lock);
    while (queue->taken < queue->dirs->count && queue->status == P2P_OK) {
        size_t at = queue->taken++;
        pthread_mutex_unlock(&queue->lock);
        p2p_run run;
        p2p_run_init(&run, P2P_SOURCE_HARDWARE);
        p2p_status loaded = queue->load(queue->context, queue->dirs->items[at], &run);
        pthread_mutex_lock(&queue->lock);
        while (queue->used != at)
            pthread_cond_wait(&queue->turn, &queue->lock);
        use_run(queue, queue->dirs->items[at], &run, loaded);
        p2p_run_free(&run);
        queue->used++;
        pthread_cond_broadcast(&queue->turn);
    }
    pthread_mutex_unlock(&queue->lock);
    return NULL;
}

p2p_status bench_each_run(const p2p_strings *dirs, bench_run_loader *load, bench_run_user *use,
                          void *context)
{
    run_queue queue = {dirs,
                       load,
                       use,
                       context,
                       PTHREAD_MUTEX_INITIALIZER,
                       PTHREAD_COND_INITIALIZER,
                       .status = P2P_OK};
    cpu_set_t cpus;
    size_t cores = sched_getaffinity(0, sizeof cpus, &cpus) == 0 ? (size_t)CPU_COUNT(&cpus) : 1;
    size_t wanted = P2P_MIN(P2P_MIN(dirs->count / RUNS_FOR_EACH_THREAD + 1, cores), MOST_THREADS),
           started = 0;
    pthread_t others[MOST_THREADS];
    while (started + 1 < wanted && pthread_create(&others[started], NULL, work_on, &queue) == 0)
        started++;
    work_on(&queue);
    while (started > 0)
        pthread_join(others[--started], NULL);
    return queue.status == P2P_OK ? P2P_OK : p2p_fail(queue.status, "%s", queue.error);
}
