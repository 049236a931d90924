find_package(MPI 3.0 QUIET COMPONENTS C)
if(NOT MPI_C_FOUND)
  message(STATUS "MPI not found: p2pbench-mpi will not be built")
  return()
endif()

add_library(p2p_mpi OBJECT main.c world.c liveness.c)
target_link_libraries(p2p_mpi PUBLIC p2p_cli MPI::MPI_C)

add_executable(p2pbench-mpi)
p2p_link_runtime(p2pbench-mpi real p2p_mpi p2p_cli)

add_executable(p2pbench-mpi-sim ${PROJECT_SOURCE_DIR}/sim/mpi/profile.c)
p2p_link_runtime(p2pbench-mpi-sim sim p2p_mpi p2p_cli)
target_link_libraries(p2pbench-mpi-sim PRIVATE rt) # shm_open, before glibc 2.34
