# The parts that need no GPU. The operations refer to kernels, so link a runtime after it.
file(GLOB_RECURSE data_sources CONFIGURE_DEPENDS model/*.c ops/*.c plan/*.c store/*.c import/*.c
     verdict/*.c compare/*.c fleet/*.c trend/*.c report/*.c)

# The list of the verdict's rules follows from their definitions, so a new rule is one new file.
file(GLOB rule_sources CONFIGURE_DEPENDS verdict/rules/*.c)
foreach(source ${rule_sources})
  file(STRINGS ${source} definitions REGEX "^const p2p_rule p2p_rule_")
  string(REGEX MATCHALL "p2p_rule_[a-z0-9_]+" names "${definitions}")
  list(APPEND rules ${names})
endforeach()
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${rule_sources})
list(JOIN rules ", " declared)
list(JOIN rules ", &" listed)
file(CONFIGURE OUTPUT rule_list.c CONTENT "#include \"verdict/ranking.h\"

extern const p2p_rule ${declared};
const p2p_rule *const p2p_rules[] = {&${listed}, NULL};
")

add_library(p2p_data STATIC ${data_sources} ${CMAKE_CURRENT_BINARY_DIR}/rule_list.c)
target_link_libraries(p2p_data PUBLIC p2p_options p2p_jansson p2p_cuda_headers)

# The parts that call CUDA. A program links them to the real runtime or to a simulated one.
file(GLOB gpu_sources CONFIGURE_DEPENDS probe/*.c dist/*.c run/*.c)
list(FILTER gpu_sources EXCLUDE REGEX "probe/os[^/]*\\.c$")
add_library(p2p_gpu STATIC ${gpu_sources})
target_link_libraries(p2p_gpu PUBLIC p2p_data p2p_cuda_headers p2p_hwloc OpenMP::OpenMP_C)

# The real operating system, which goes with the real runtime. Link it after p2p_gpu.
file(GLOB os_sources CONFIGURE_DEPENDS probe/os*.c)
add_library(p2p_os STATIC ${os_sources})
target_link_libraries(p2p_os PUBLIC p2p_data p2p_hwloc OpenMP::OpenMP_C ${CMAKE_DL_LIBS})
