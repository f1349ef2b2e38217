find_package(Python3 REQUIRED COMPONENTS Interpreter)
find_program(LLVM_EXTERNAL_LIT NAMES lit llvm-lit
  HINTS ${LLVM_TOOLS_BINARY_DIR} REQUIRED)

configure_lit_site_cfg(
  ${CMAKE_CURRENT_SOURCE_DIR}/lit.site.cfg.py.in
  ${CMAKE_CURRENT_BINARY_DIR}/lit.site.cfg.py
  MAIN_CONFIG ${CMAKE_CURRENT_SOURCE_DIR}/lit.cfg.py)

add_subdirectory(Fuzz)

get_property(tools GLOBAL PROPERTY QOPT_TOOLS)
add_custom_target(check-qopt-lit
  COMMAND ${LLVM_EXTERNAL_LIT} -sv ${CMAKE_CURRENT_BINARY_DIR}
  DEPENDS ${tools} QOptC QOptPlugin USES_TERMINAL)

add_custom_target(check-qopt)
add_dependencies(check-qopt check-qopt-lit)

add_subdirectory(Unit)

# The tests build the example against an installed qopt. Here it is only
# configured, which gives clang-tidy its compile commands.
add_library(QOpt::Core ALIAS QOptCore)
file(WRITE ${CMAKE_FIND_PACKAGE_REDIRECTS_DIR}/QOptConfig.cmake "")
file(COPY ${PROJECT_BINARY_DIR}/cmake/QOptConfigVersion.cmake
  DESTINATION ${CMAKE_FIND_PACKAGE_REDIRECTS_DIR})
add_subdirectory(${PROJECT_SOURCE_DIR}/examples/acme acme EXCLUDE_FROM_ALL)
