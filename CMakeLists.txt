cmake_minimum_required(VERSION 3.20)
project(p2pbench VERSION 0.2.0 LANGUAGES C
        DESCRIPTION "Measures and judges every link between a machine's GPUs")

option(P2P_WERROR "Treat compiler warnings as errors" OFF)
option(P2P_TESTS "Build the C tests, which need cmocka" OFF)
option(P2P_FUZZ "Build the tests' libFuzzer programs, which need clang" OFF)
set(P2P_SANITIZE "" CACHE STRING "Sanitizers for the host code, as address,undefined")

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "Build type" FORCE)
endif()
set(CMAKE_C_STANDARD 11)
set(CMAKE_C_STANDARD_REQUIRED ON)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})

include(cmake/Dependencies.cmake)

# What every C file of the project is compiled with.
add_library(p2p_options INTERFACE)
target_include_directories(p2p_options INTERFACE ${PROJECT_SOURCE_DIR}/lib ${PROJECT_SOURCE_DIR})
target_compile_definitions(p2p_options INTERFACE _GNU_SOURCE P2P_VERSION="${PROJECT_VERSION}")
target_compile_options(p2p_options INTERFACE
  "$<$<COMPILE_LANGUAGE:C>:-Wall;-Wextra;-Wshadow;-Wstrict-prototypes;-Wmissing-prototypes>"
  $<$<AND:$<COMPILE_LANGUAGE:C>,$<BOOL:${P2P_WERROR}>>:-Werror>)
target_link_libraries(p2p_options INTERFACE m)
if(P2P_SANITIZE)
  target_compile_options(p2p_options INTERFACE
    "$<$<COMPILE_LANGUAGE:C>:-fsanitize=${P2P_SANITIZE};-fno-sanitize-recover=all;-g>")
  target_link_options(p2p_options INTERFACE -fsanitize=${P2P_SANITIZE})
endif()
if(P2P_FUZZ)
  target_compile_options(p2p_options INTERFACE $<$<COMPILE_LANGUAGE:C>:-fsanitize=fuzzer-no-link>)
endif()

add_subdirectory(lib)
add_subdirectory(kernels)
add_subdirectory(sim)
add_subdirectory(bench)
add_subdirectory(bench/mpi)
add_subdirectory(scripts)
add_subdirectory(packaging)
enable_testing()
add_subdirectory(tests)
