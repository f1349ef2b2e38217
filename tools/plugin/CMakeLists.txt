add_library(QOptPlugin MODULE Plugin.cpp)
qopt_use_mlir(QOptPlugin)
target_link_libraries(QOptPlugin PRIVATE QOptExecution QOptPipelines)
# A missing symbol fails this link, and not the user's mlir-opt.
target_link_options(QOptPlugin PRIVATE LINKER:-z,defs)
set_target_properties(QOptPlugin PROPERTIES PREFIX "" DEFINE_SYMBOL "")
set_source_files_properties(Plugin.cpp PROPERTIES
  COMPILE_DEFINITIONS QOPT_VERSION="${PROJECT_VERSION}")
