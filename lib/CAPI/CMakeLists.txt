add_library(QOptC SHARED
  Compare.cpp
  Executable.cpp
  Job.cpp
  Module.cpp
  Passes.cpp)
add_dependencies(QOptC qopt-generated)
target_precompile_headers(QOptC REUSE_FROM QOptPrecompiled)
# No QOptC_EXPORTS, which the precompiled header was built without.
set_target_properties(QOptC PROPERTIES
  DEFINE_SYMBOL ""
  LINK_DEPENDS ${CMAKE_CURRENT_SOURCE_DIR}/Exports.map)
set_source_files_properties(Job.cpp PROPERTIES
  COMPILE_DEFINITIONS QOPT_VERSION="${PROJECT_VERSION}")
target_include_directories(QOptC PRIVATE ${PROJECT_SOURCE_DIR}/lib)
target_link_libraries(QOptC PRIVATE QOptBenchmark QOptExecution MLIR LLVM)
# MLIR's registries and the handler of fork point into the library, so it is
# never unloaded.
target_link_options(QOptC PRIVATE
  "LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/Exports.map"
  LINKER:-z,defs LINKER:-z,nodelete)
