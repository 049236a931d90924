# For timings.py.
add_executable(time-library time_library.c)
p2p_link_runtime(time-library sim)
set_target_properties(time-library PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
