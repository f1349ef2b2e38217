qopt_add_tool(qopt-opt qopt-opt.cpp LINK QOptModelTool QOptPipelines)
set_source_files_properties(qopt-opt.cpp PROPERTIES
  COMPILE_DEFINITIONS QOPT_VERSION="${PROJECT_VERSION}")
