# Required: the CUDA Toolkit, hwloc and OpenMP. Optional: NVML's header and Jansson.

find_package(CUDAToolkit 12.0 REQUIRED)
find_package(OpenMP REQUIRED COMPONENTS C)

find_path(HWLOC_INCLUDE_DIR hwloc.h REQUIRED)
find_library(HWLOC_LIBRARY hwloc REQUIRED)
add_library(p2p_hwloc INTERFACE)
target_include_directories(p2p_hwloc SYSTEM INTERFACE ${HWLOC_INCLUDE_DIR})
target_link_libraries(p2p_hwloc INTERFACE ${HWLOC_LIBRARY})

# CUDA's headers without its runtime, which each program chooses for itself.
add_library(p2p_cuda_headers INTERFACE)
target_include_directories(p2p_cuda_headers SYSTEM INTERFACE ${CUDAToolkit_INCLUDE_DIRS})

# Only the simulator and the tests use nvml.h. Some toolkits lack it; the scripts then put
# NVIDIA's wheel of it in .venv.
file(GLOB wheel_includes ${PROJECT_SOURCE_DIR}/.venv/lib/python*/site-packages/nvidia/cu13/include)
find_path(NVML_INCLUDE_DIR nvml.h
          HINTS ENV NVML_INCLUDE_DIR ${CUDAToolkit_INCLUDE_DIRS} PATHS ${wheel_includes})
if(NVML_INCLUDE_DIR)
  target_include_directories(p2p_cuda_headers SYSTEM INTERFACE ${NVML_INCLUDE_DIR})
  target_compile_definitions(p2p_cuda_headers INTERFACE P2P_HAVE_NVML)
else()
  message(STATUS "nvml.h not found: the simulator will have no NVML; real runs do not need it")
endif()

add_library(p2p_jansson INTERFACE)
find_path(JANSSON_INCLUDE_DIR jansson.h)
find_library(JANSSON_LIBRARY jansson)
if(JANSSON_INCLUDE_DIR AND JANSSON_LIBRARY)
  target_include_directories(p2p_jansson SYSTEM INTERFACE ${JANSSON_INCLUDE_DIR})
  target_link_libraries(p2p_jansson INTERFACE ${JANSSON_LIBRARY})
  target_compile_definitions(p2p_jansson INTERFACE P2P_HAVE_JANSSON)
else()
  message(STATUS "Jansson not found: nvbandwidth's JSON cannot be imported")
endif()
