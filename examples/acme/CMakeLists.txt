# A project outside qopt. Its tool quantizes the layers of its own dialect, and
# runs them on its own simulator, so it needs no JIT.

cmake_minimum_required(VERSION 3.25)
project(acme LANGUAGES C CXX)

find_package(QOpt 0.1 REQUIRED COMPONENTS Core)

list(APPEND CMAKE_MODULE_PATH ${MLIR_CMAKE_DIR} ${LLVM_CMAKE_DIR})
include(TableGen)
include(AddLLVM)
include(AddMLIR)
include_directories(SYSTEM ${QOPT_INCLUDE_DIRS} ${PROJECT_BINARY_DIR})

set(LLVM_TARGET_DEFINITIONS Acme.td)
mlir_tablegen(AcmeDialect.h.inc -gen-dialect-decls -dialect=acme)
mlir_tablegen(AcmeDialect.cpp.inc -gen-dialect-defs -dialect=acme)
mlir_tablegen(AcmeOps.h.inc -gen-op-decls)
mlir_tablegen(AcmeOps.cpp.inc -gen-op-defs)
add_public_tablegen_target(AcmeGenerated)

add_executable(acme-opt Acme.cpp Simulator.cpp acme-opt.cpp)
add_dependencies(acme-opt AcmeGenerated)
target_link_libraries(acme-opt PRIVATE QOpt::Core)
