qopt_add_tool(qopt-opt qopt-opt.cpp LINK QOptModelTool QOptPipelines)
target_include_directories(qopt-opt PRIVATE ${PROJECT_SOURCE_DIR}/lib)
set_source_files_properties(qopt-opt.cpp PROPERTIES
  COMPILE_DEFINITIONS QOPT_VERSION="${PROJECT_VERSION}")
