find_package(Python3 REQUIRED COMPONENTS Interpreter)
find_program(LLVM_EXTERNAL_LIT NAMES lit llvm-lit
  HINTS ${LLVM_TOOLS_BINARY_DIR} REQUIRED)

configure_lit_site_cfg(
  ${CMAKE_CURRENT_SOURCE_DIR}/lit.site.cfg.py.in
  ${CMAKE_CURRENT_BINARY_DIR}/lit.site.cfg.py
  MAIN_CONFIG ${CMAKE_CURRENT_SOURCE_DIR}/lit.cfg.py)

get_property(tools GLOBAL PROPERTY QOPT_TOOLS)
add_custom_target(check-qopt-lit
  COMMAND ${LLVM_EXTERNAL_LIT} -sv ${CMAKE_CURRENT_BINARY_DIR}
  DEPENDS ${tools} QOptC QOptPlugin USES_TERMINAL)

add_custom_target(check-qopt)
add_dependencies(check-qopt check-qopt-lit)

add_subdirectory(Unit)
