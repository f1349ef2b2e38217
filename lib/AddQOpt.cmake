# Helpers that declare qopt's libraries, tools and generated files.

# Every generated header; all code is compiled after it.
add_custom_target(qopt-generated)

# Holds the precompiled upstream headers that most targets share.
add_library(QOptPrecompiled OBJECT ${CMAKE_CURRENT_LIST_DIR}/Precompiled.cpp)
target_precompile_headers(QOptPrecompiled PRIVATE
  ${CMAKE_CURRENT_LIST_DIR}/Precompiled.h)
add_compile_options("SHELL:-Xclang -fno-pch-timestamp")
target_compile_options(QOptPrecompiled PRIVATE
  "SHELL:-Xclang -fno-pch-timestamp")

# Makes the preceding mlir_tablegen() calls part of qopt-generated.
function(qopt_add_generated name)
  add_public_tablegen_target(${name})
  add_dependencies(qopt-generated ${name})
endfunction()

# Lets a target include MLIR's headers and ours, and compile them quickly.
function(qopt_use_mlir name)
  add_dependencies(${name} qopt-generated)
  target_precompile_headers(${name} REUSE_FROM QOptPrecompiled)
  # Only the shared libraries: component archives beside them abort at start-up.
  target_link_libraries(${name} PUBLIC MLIR LLVM)
endfunction()

# qopt_add_library(NAME source... [LINK library...])
function(qopt_add_library name)
  cmake_parse_arguments(ARG "" "" "LINK" ${ARGN})
  add_library(${name} STATIC ${ARG_UNPARSED_ARGUMENTS})
  set_property(GLOBAL APPEND PROPERTY QOPT_LIBRARIES ${name})
  target_link_libraries(${name} PUBLIC ${ARG_LINK})
  target_include_directories(${name} PRIVATE ${PROJECT_SOURCE_DIR}/lib)
  qopt_use_mlir(${name})
endfunction()

# qopt_add_tool(NAME source... [LINK library...])
function(qopt_add_tool name)
  cmake_parse_arguments(ARG "" "" "LINK" ${ARGN})
  add_executable(${name} ${ARG_UNPARSED_ARGUMENTS})
  set_property(GLOBAL APPEND PROPERTY QOPT_TOOLS ${name})
  target_link_libraries(${name} PRIVATE ${ARG_LINK})
  target_include_directories(${name} PRIVATE ${PROJECT_SOURCE_DIR}/lib)
  qopt_use_mlir(${name})
  # The precompiled header was built as position-independent code.
  set_target_properties(${name} PROPERTIES POSITION_INDEPENDENT_CODE OFF)
  target_compile_options(${name} PRIVATE -fPIC)
endfunction()
