# Machine code for every major architecture of the toolkit, which also runs on its minor ones,
# and PTX for later GPUs.
if(NOT DEFINED CMAKE_CUDA_ARCHITECTURES)
  set(CMAKE_CUDA_ARCHITECTURES OFF)
  set(every_architecture -arch=all-major --threads=0 -Wno-deprecated-gpu-targets)
endif()
if(NOT CMAKE_CUDA_COMPILER)
  set(CMAKE_CUDA_COMPILER ${CUDAToolkit_NVCC_EXECUTABLE})
endif()
enable_language(CUDA)

file(GLOB kernel_sources CONFIGURE_DEPENDS *.cu *.c)
add_library(p2p_kernels STATIC ${kernel_sources})
set_target_properties(p2p_kernels PROPERTIES CUDA_RUNTIME_LIBRARY None CUDA_STANDARD 17)
# Without exceptions and guarded statics, the launchers need no C++ runtime.
target_compile_options(p2p_kernels PRIVATE
  "$<$<COMPILE_LANGUAGE:CUDA>:${every_architecture};-Xcompiler=-fno-exceptions,-fno-threadsafe-statics>"
  $<$<AND:$<COMPILE_LANGUAGE:CUDA>,$<BOOL:${P2P_WERROR}>>:-Werror=all-warnings>)
target_link_libraries(p2p_kernels PUBLIC p2p_options p2p_cuda_headers OpenMP::OpenMP_C)
