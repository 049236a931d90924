/* Tells the simulator of the ranks, through MPI's profiling interface. The real library still
 * starts them and carries all their data. */
#include "sim/model/ranks.h"
#include "sim/rules/settings.h"

#include <errno.h>
#include <fcntl.h>
#include <mpi.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

static int open_world(const char *name, int flags)
{
    int file = shm_open(name, O_RDWR | flags, 0600);
    if (file < 0)
        sim_bad_setting("mpirun", "all simulated ranks must share one real machine's /dev/shm: %s",
                        strerror(errno));
    return file;
}

int MPI_Init_thread(int *argc, char ***argv, int required, int *provided)
{
    int error = PMPI_Init_thread(argc, argv, required, provided), rank, ranks, file = -1;
    if (error != MPI_SUCCESS)
        return error;
    PMPI_Comm_rank(MPI_COMM_WORLD, &rank);
    PMPI_Comm_size(MPI_COMM_WORLD, &ranks);

    /* The name is gone before anything can go wrong, so no run leaves it behind. */
    char name[64];
    P2P_TEXT(name, "/p2psim-%ld-%lld", (long)getpid(), (long long)time(NULL));
    if (rank == 0)
        file = open_world(name, O_CREAT | O_EXCL);
    PMPI_Bcast(name, sizeof name, MPI_CHAR, 0, MPI_COMM_WORLD);
    if (rank != 0)
        file = open_world(name, 0);
    PMPI_Barrier(MPI_COMM_WORLD);
    if (rank == 0) {
        shm_unlink(name);
        sim_join_world(file, rank, ranks);
    }
    PMPI_Barrier(MPI_COMM_WORLD);
    if (rank != 0)
        sim_join_world(file, rank, ranks);
    close(file);
    sim_note_message_poll();
    sim_read_cuda_variables(); /* as an MPI does that knows of CUDA, by starting it */
    if (!sim_mpi_has_threads())
        *provided = MPI_THREAD_FUNNELED;
    return PMPI_Barrier(MPI_COMM_WORLD);
}

int MPI_Iallreduce(const void *sendbuf, void *recvbuf, int count, MPI_Datatype datatype, MPI_Op op,
                   MPI_Comm comm, MPI_Request *request)
{
    int error = PMPI_Iallreduce(sendbuf, recvbuf, count, datatype, op, comm, request);
    sim_arrive();
    return error;
}

/* Ranks far outnumber cores here, so they sleep until there is a point in polling. */
int MPI_Test(MPI_Request *request, int *flag, MPI_Status *status)
{
    *flag = 0;
    return sim_all_have_arrived() ? PMPI_Test(request, flag, status) : MPI_SUCCESS;
}

int MPI_Iprobe(int source, int tag, MPI_Comm comm, int *flag, MPI_Status *status)
{
    int error = PMPI_Iprobe(source, tag, comm, flag, status);
    sim_note_message_poll();
    return error;
}

double MPI_Wtime(void)
{
    return sim_mpi_seconds();
}
