# The shared library, what `cmake --install` installs, and the CPack packages. No installed file
# holds an absolute path, so an installation may be moved.
include(CMakePackageConfigHelpers)
include(GNUInstallDirs)
set(CMAKE_INSTALL_DEFAULT_COMPONENT_NAME main)

# libp2pbench is what the functions of the public header need, with its own copy of the CUDA
# runtime. It exports nothing else, so it cannot clash with the caller's runtime.
set(header ${PROJECT_SOURCE_DIR}/lib/p2pbench.h)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${header})
file(STRINGS ${header} declarations REGEX "^[a-z].*p2p_[a-z0-9_]+\\(")
string(REGEX MATCHALL "p2p_[a-z0-9_]+\\(" functions "${declarations}")
list(TRANSFORM functions REPLACE "\\(" "")
file(CONFIGURE OUTPUT exports.map CONTENT "{ global: @functions@; local: *; };\n" @ONLY)
list(TRANSFORM functions PREPEND "LINKER:--undefined=" OUTPUT_VARIABLE wanted)

add_library(p2p_library SHARED ${PROJECT_SOURCE_DIR}/lib/model/status.c)
set_target_properties(p2p_library PROPERTIES
  OUTPUT_NAME p2pbench EXPORT_NAME p2pbench LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}
  VERSION ${PROJECT_VERSION}
  SOVERSION 0.1 # changes only when p2pbench.h breaks programs
  LINK_DEPENDS ${CMAKE_CURRENT_BINARY_DIR}/exports.map)
p2p_link_runtime(p2p_library real)
target_link_options(p2p_library PRIVATE ${wanted} LINKER:--as-needed
  LINKER:--version-script=${CMAKE_CURRENT_BINARY_DIR}/exports.map)
target_include_directories(p2p_library INTERFACE $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)

install(TARGETS p2p_library EXPORT p2pbench)
install(FILES ${header} TYPE INCLUDE)

set(cmake_files ${CMAKE_INSTALL_LIBDIR}/cmake/p2pbench)
install(EXPORT p2pbench NAMESPACE p2pbench:: FILE p2pbenchConfig.cmake DESTINATION ${cmake_files})
write_basic_package_version_file(p2pbenchConfigVersion.cmake COMPATIBILITY SameMajorVersion)
install(FILES ${CMAKE_CURRENT_BINARY_DIR}/p2pbenchConfigVersion.cmake DESTINATION ${cmake_files})

file(RELATIVE_PATH include_from_pc ${CMAKE_INSTALL_FULL_LIBDIR}/pkgconfig
     ${CMAKE_INSTALL_FULL_INCLUDEDIR})
configure_file(p2pbench.pc.in p2pbench.pc @ONLY)
install(FILES ${CMAKE_CURRENT_BINARY_DIR}/p2pbench.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)

# Programs. Those that need MPI make a package of their own.
foreach(program p2pbench p2pbench-sim p2pbench-split p2pbench-mpi p2pbench-mpi-sim)
  if(TARGET ${program} AND program MATCHES "mpi")
    install(TARGETS ${program} COMPONENT mpi)
  elseif(TARGET ${program})
    install(TARGETS ${program})
  endif()
endforeach()

# p2pbench-plot is a link to plot.py, which finds its modules beside its real self.
set(data ${CMAKE_INSTALL_DATADIR}/p2pbench)
install(DIRECTORY ${PROJECT_SOURCE_DIR}/plots/p2pplot DESTINATION ${data}/plots
        PATTERN __pycache__ EXCLUDE)
install(PROGRAMS ${PROJECT_SOURCE_DIR}/plots/plot.py DESTINATION ${data}/plots)
file(RELATIVE_PATH plot_from_bin ${CMAKE_INSTALL_FULL_BINDIR}
     ${CMAKE_INSTALL_FULL_DATADIR}/p2pbench/plots/plot.py)
file(CREATE_LINK ${plot_from_bin} ${CMAKE_CURRENT_BINARY_DIR}/p2pbench-plot SYMBOLIC)
install(PROGRAMS ${CMAKE_CURRENT_BINARY_DIR}/p2pbench-plot TYPE BIN)

install(DIRECTORY ${PROJECT_SOURCE_DIR}/sim/machines DESTINATION ${data})
install(DIRECTORY ${PROJECT_SOURCE_DIR}/docs ${PROJECT_SOURCE_DIR}/examples TYPE DOC
        USE_SOURCE_PERMISSIONS)
install(FILES ${PROJECT_SOURCE_DIR}/README.md ${PROJECT_SOURCE_DIR}/LICENSE TYPE DOC OPTIONAL)

include(Options.cmake)
configure_file(completion.bash completion/p2pbench @ONLY)
configure_file(p2pbench.1.in p2pbench.1 @ONLY)
install(FILES ${CMAKE_CURRENT_BINARY_DIR}/p2pbench.1 DESTINATION ${CMAKE_INSTALL_MANDIR}/man1)
# Bash loads a completion by the name of the command.
file(CREATE_LINK p2pbench ${CMAKE_CURRENT_BINARY_DIR}/completion/p2pbench-sim SYMBOLIC)
install(DIRECTORY ${CMAKE_CURRENT_BINARY_DIR}/completion/
        DESTINATION ${CMAKE_INSTALL_DATADIR}/bash-completion/completions)

set(CPACK_GENERATOR TGZ)
find_program(DPKG_SHLIBDEPS dpkg-shlibdeps)
if(DPKG_SHLIBDEPS)
  list(APPEND CPACK_GENERATOR DEB)
endif()
set(CPACK_PACKAGE_FILE_NAME
    p2pbench-${PROJECT_VERSION}-cuda${CUDAToolkit_VERSION_MAJOR}-${CMAKE_SYSTEM_PROCESSOR})
set(CPACK_PACKAGE_CONTACT "The p2pbench contributors")
set(CPACK_STRIP_FILES ON)
set(CPACK_DEB_COMPONENT_INSTALL ON)
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SECTION utils)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
set(CPACK_DEBIAN_MAIN_PACKAGE_NAME p2pbench)
set(CPACK_DEBIAN_MAIN_DESCRIPTION
    "Bandwidth and latency between GPUs, with verified data and a verdict.")
set(CPACK_DEBIAN_MAIN_PACKAGE_RECOMMENDS python3-matplotlib)
set(CPACK_DEBIAN_MPI_DESCRIPTION "The programs that measure across processes and nodes.")
set(CPACK_DEBIAN_MPI_PACKAGE_DEPENDS "p2pbench (= ${PROJECT_VERSION})")
include(CPack)
