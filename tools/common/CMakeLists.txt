add_library(QOptModelTool STATIC CrashReport.cpp ModelTool.cpp)
qopt_use_mlir(QOptModelTool)
target_link_libraries(QOptModelTool PUBLIC QOptExecution)
target_include_directories(QOptModelTool
  INTERFACE . PRIVATE ${PROJECT_SOURCE_DIR}/lib)
set_source_files_properties(ModelTool.cpp PROPERTIES
  COMPILE_DEFINITIONS QOPT_VERSION="${PROJECT_VERSION}")
