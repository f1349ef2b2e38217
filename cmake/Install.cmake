# What `cmake --install` copies: a package that works from any prefix.

include(CMakePackageConfigHelpers)
include(GNUInstallDirs)
set(package_dir ${CMAKE_INSTALL_LIBDIR}/cmake/qopt)

# What all libraries ask of their users. QOptConfig.cmake adds MLIR's headers.
add_library(QOptHeaders INTERFACE)
target_include_directories(QOptHeaders INTERFACE
  $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)
target_compile_features(QOptHeaders INTERFACE cxx_std_17)
# The linker may prefer a user's copy of our inline numerics to our own.
target_compile_options(QOptHeaders INTERFACE
  $<INSTALL_INTERFACE:-ffp-contract=off>)

get_property(libraries GLOBAL PROPERTY QOPT_LIBRARIES)
foreach(library IN LISTS libraries)
  target_link_libraries(${library} INTERFACE QOptHeaders)
endforeach()

get_property(binaries GLOBAL PROPERTY QOPT_TOOLS)
list(APPEND binaries QOptC QOptPlugin)
# libMLIR is not on the loader's own path.
set_target_properties(${binaries} PROPERTIES INSTALL_RPATH_USE_LINK_PATH ON)

set(exported ${libraries} ${binaries} QOptHeaders QOptRuntime)
foreach(target IN LISTS exported)
  string(REGEX REPLACE "^QOpt" "" name ${target})
  set_target_properties(${target} PROPERTIES EXPORT_NAME ${name})
endforeach()
install(TARGETS ${exported} EXPORT QOptTargets
  LIBRARY DESTINATION ${CMAKE_INSTALL_LIBDIR})
install(EXPORT QOptTargets NAMESPACE QOpt:: DESTINATION ${package_dir})

install(DIRECTORY include/ ${PROJECT_BINARY_DIR}/include/ TYPE INCLUDE
  FILES_MATCHING PATTERN *.h PATTERN *.h.inc PATTERN *.td
  PATTERN CMakeFiles EXCLUDE)
install(FILES LICENSE TYPE DOC RENAME copyright)
install(DIRECTORY examples DESTINATION ${CMAKE_INSTALL_DATADIR}/qopt)

set(config ${PROJECT_BINARY_DIR}/cmake/QOptConfig)
configure_package_config_file(cmake/QOptConfig.cmake.in ${config}.cmake
  INSTALL_DESTINATION ${package_dir}
  PATH_VARS CMAKE_INSTALL_BINDIR CMAKE_INSTALL_INCLUDEDIR)
write_basic_package_version_file(${config}Version.cmake
  COMPATIBILITY SameMinorVersion)
install(FILES ${config}.cmake ${config}Version.cmake DESTINATION ${package_dir})

# The wheel holds only this, inside the Python package.
install(TARGETS QOptC LIBRARY DESTINATION qopt/lib
  COMPONENT Python EXCLUDE_FROM_ALL)
