file(GLOB rule_sources CONFIGURE_DEPENDS rules/*.c)
file(GLOB model_sources CONFIGURE_DEPENDS model/*.c)

# The machine files as C strings, so that an installed program needs no files.
file(GLOB machine_files CONFIGURE_DEPENDS machines/*.txt)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${machine_files} ${rule_sources})
foreach(path ${machine_files})
  get_filename_component(name ${path} NAME_WE)
  file(READ ${path} hex HEX)
  string(REGEX REPLACE "(..)" "\\\\x\\1" escaped "${hex}")
  string(APPEND builtins "    {\"${name}\", \"${escaped}\"},\n")
endforeach()
file(CONFIGURE OUTPUT builtins.c CONTENT "#include \"sim/model/machine.h\"

const sim_builtin sim_builtins[] = {
${builtins}    {NULL, NULL}};
")

# Stands in for libcudart, NVML, NCCL, p2p_os and p2p_kernels.
add_library(p2p_sim STATIC ${rule_sources} ${model_sources} ${CMAKE_CURRENT_BINARY_DIR}/builtins.c)
target_link_libraries(p2p_sim PUBLIC p2p_data p2p_cuda_headers p2p_hwloc OpenMP::OpenMP_C)

# p2pbench-split puts the same rules in front of the real runtime. Each function that they define
# is wrapped by the linker: they are compiled to define __wrap_NAME, and the backend to call
# __real_NAME.
set(wrapped p2p_os_source p2p_os_nvml_symbol p2p_os_nccl_symbol)
foreach(source ${rule_sources})
  file(STRINGS ${source} definitions REGEX "^(cudaError_t |KERNEL\\()(cuda[A-Z]|p2p_)")
  string(REGEX MATCHALL "(cuda[A-Z]|p2p_launch_|p2p_kernels_)[A-Za-z0-9_]+[(,]" names "${definitions}")
  string(REGEX REPLACE "[(,]" "" names "${names}")
  list(APPEND wrapped ${names})
endforeach()
if(CUDAToolkit_VERSION_MAJOR EQUAL 12) # whose header renames this one
  list(TRANSFORM wrapped APPEND _v2 REGEX "^cudaGetDeviceProperties$")
endif()
if(CUDAToolkit_VERSION VERSION_GREATER_EQUAL 12.5) # rules/driver.c defines only its successor
  list(REMOVE_ITEM wrapped cudaGetDriverEntryPoint)
endif()
list(TRANSFORM wrapped REPLACE "(.+)" "\\1=__wrap_\\1" OUTPUT_VARIABLE as_wrappers)
list(TRANSFORM wrapped REPLACE "(.+)" "\\1=__real_\\1" OUTPUT_VARIABLE as_real)
list(TRANSFORM wrapped PREPEND "LINKER:--wrap=" OUTPUT_VARIABLE wrap_options)

add_library(p2p_split_rules OBJECT ${rule_sources} split/os.c split/nccl.c)
target_compile_definitions(p2p_split_rules PRIVATE SIM_SPLIT ${as_wrappers})
target_link_libraries(p2p_split_rules PRIVATE p2p_data p2p_cuda_headers p2p_hwloc)

add_library(p2p_split_backend OBJECT split/backend.c)
target_compile_definitions(p2p_split_backend PRIVATE ${as_real})
target_link_libraries(p2p_split_backend PRIVATE p2p_data p2p_cuda_headers)

set_property(GLOBAL PROPERTY P2P_WRAP_OPTIONS ${wrap_options})

# Links a program to the real, the split or the sim runtime.
function(p2p_link_runtime program runtime)
  set(real_runtime p2p_gpu p2p_data p2p_kernels p2p_os CUDA::cudart_static)
  set(split_runtime p2p_split_rules p2p_split_backend ${real_runtime})
  set(sim_runtime p2p_gpu p2p_data p2p_sim)
  target_link_libraries(${program} PRIVATE ${ARGN} ${${runtime}_runtime})
  set_target_properties(${program} PROPERTIES LINKER_LANGUAGE C CUDA_RUNTIME_LIBRARY None)
  if(runtime STREQUAL split)
    get_property(wrap_options GLOBAL PROPERTY P2P_WRAP_OPTIONS)
    target_link_options(${program} PRIVATE ${wrap_options})
  endif()
endfunction()
