# The tests that need a GPU need no cmocka, which such a machine may lack.
add_executable(check-kernels gpu/kernels.c)
p2p_link_runtime(check-kernels real)
add_executable(check-all-reduce gpu/all_reduce.c)
p2p_link_runtime(check-all-reduce real)
add_executable(nccl-loop ../scripts/nccl_loop.c)
p2p_link_runtime(nccl-loop real ${CMAKE_DL_LIBS})
foreach(runtime real sim split)
  add_executable(outcomes-${runtime} conformance/outcomes.c)
  p2p_link_runtime(outcomes-${runtime} ${runtime})
endforeach()
set_target_properties(check-kernels check-all-reduce nccl-loop outcomes-real outcomes-sim
  outcomes-split PROPERTIES  RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})

add_executable(check-all-memory gpu/all_memory.c)
p2p_link_runtime(check-all-memory real)
add_executable(check-all-memory-sim gpu/all_memory.c)
p2p_link_runtime(check-all-memory-sim sim)
set_target_properties(check-all-memory check-all-memory-sim PROPERTIES
  RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
add_test(NAME check-all-memory-sim COMMAND check-all-memory-sim)

# The library's example, on the simulator.
add_executable(example-sim ../examples/library/pair.c)
p2p_link_runtime(example-sim sim)
set_target_properties(example-sim PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})

if(NOT P2P_TESTS)
  return()
endif()

if(NOT NVML_INCLUDE_DIR)
  message(WARNING "Without nvml.h, the tests that read the simulator's NVML will fail")
endif()

# p2pbench-sim, with host allocations that fail on request.
add_executable(p2pbench-failing ../bench/main.c failing/allocations.c)
p2p_link_runtime(p2pbench-failing sim p2p_cli)
set_target_properties(p2pbench-failing PROPERTIES
  RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
foreach(name malloc calloc realloc reallocarray strdup asprintf vasprintf fopen open_memstream
        hwloc_bitmap_alloc p2p_os_alloc)
  target_link_options(p2pbench-failing PRIVATE LINKER:--wrap=${name})
endforeach()

find_path(CMOCKA_INCLUDE_DIR cmocka.h REQUIRED)
find_library(CMOCKA_LIBRARY cmocka REQUIRED)

# Makes one cmocka program of each test_*.c in `folder`, linked with the given libraries.
function(p2p_add_tests folder)
  file(GLOB sources CONFIGURE_DEPENDS ${folder}/test_*.c)
  foreach(source ${sources})
    get_filename_component(name ${source} NAME_WE)
    add_executable(${name} ${source})
    set_target_properties(${name} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
    target_include_directories(${name} SYSTEM PRIVATE ${CMOCKA_INCLUDE_DIR})
    target_link_libraries(${name} PRIVATE ${ARGN} ${CMOCKA_LIBRARY})
    add_test(NAME ${name} COMMAND ${name} WORKING_DIRECTORY ${PROJECT_SOURCE_DIR})
  endforeach()
endfunction()

p2p_add_tests(unit p2p_data p2p_sim)
p2p_add_tests(simulated p2p_gpu p2p_data p2p_sim)
target_link_options(test_real_binding PRIVATE
  LINKER:--wrap=p2p_os_set_binding LINKER:--wrap=cudaMemcpyPeerAsync)

# Each of these brings its own stand-in for the part of probe/os.h that it needs to control.
p2p_add_tests(probe p2p_gpu p2p_os)
add_test(NAME test_os_under_omp_proc_bind COMMAND test_os)
set_tests_properties(test_os_under_omp_proc_bind PROPERTIES ENVIRONMENT OMP_PROC_BIND=true)

# The real launchers, on a runtime that the test plays itself.
p2p_add_tests(gpu p2p_kernels CUDA::cudart_static)
set_target_properties(test_launchers PROPERTIES LINKER_LANGUAGE C CUDA_RUNTIME_LIBRARY None)
foreach(name GetDevice GetLastError DeviceGetAttribute FuncGetAttributes LaunchKernelExC)
  target_link_options(test_launchers PRIVATE LINKER:--wrap=cuda${name})
endforeach()

add_subdirectory(fuzz)
