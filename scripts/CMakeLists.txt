# For timings.py.
add_executable(time-library time_library.c)
p2p_link_runtime(time-library sim)
set_target_properties(time-library PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})

# For docs/thresholds.md.
add_executable(manual-tables manual_tables.c)
target_link_libraries(manual-tables PRIVATE p2p_data)
set_target_properties(manual-tables PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
