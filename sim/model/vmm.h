/* What the simulator's virtual memory API and its multicast API share. */
#ifndef SIM_MODEL_VMM_H
#define SIM_MODEL_VMM_H

#include "sim/model/world.h"

#include <cuda.h>

#define SIM_POSIX_HANDLE 1u
#define SIM_FABRIC_HANDLE 8u

/* Enters a new allocation in the world, and gives this process a handle to it. */
sim_allocation *sim_new_allocation(sim_allocation first, CUmemGenericAllocationHandle *handle);
cudaError_t sim_find_allocation(CUmemGenericAllocationHandle handle, sim_allocation **allocation);
void sim_drop_reference(sim_allocation *allocation);
/* Whether this process may make handles of these kinds. */
cudaError_t sim_check_handle_kinds(unsigned long long kinds);
/* A call that blocks until a multicast object has all its GPUs is about to be made. */
void sim_require_all_members(const sim_allocation *object);

extern const sim_driver_function sim_multicast_functions[];

#endif
