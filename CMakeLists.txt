cmake_minimum_required(VERSION 3.25)

# libMLIR is built with clang, and g++ spells trait names differently, which
# makes hasTrait<> fail silently across library boundaries.
if(NOT DEFINED CMAKE_CXX_COMPILER AND NOT DEFINED ENV{CXX})
  find_program(CMAKE_C_COMPILER NAMES clang-22 clang)
  find_program(CMAKE_CXX_COMPILER NAMES clang++-22 clang++)
endif()

project(qopt VERSION 0.1.0 LANGUAGES C CXX
  DESCRIPTION "Post-training quantization for MLIR")

if(NOT CMAKE_CXX_COMPILER_ID MATCHES "Clang")
  message(FATAL_ERROR "qopt must be compiled with clang, as MLIR was; "
    "pass -DCMAKE_C_COMPILER=clang-22 -DCMAKE_CXX_COMPILER=clang++-22")
endif()

option(QOPT_ENABLE_ASSERTIONS "Keep assertions in every build type" ON)
option(QOPT_SANITIZE "Build with ASan and UBSan, and link the fuzzer" OFF)
option(QOPT_INCLUDE_TESTS "Build the tests" ${PROJECT_IS_TOP_LEVEL})

if(NOT CMAKE_BUILD_TYPE AND NOT CMAKE_CONFIGURATION_TYPES)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "Build type" FORCE)
endif()
set(CMAKE_CXX_STANDARD 17)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)
set(CMAKE_ARCHIVE_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)

find_program(QOPT_LLVM_CONFIG NAMES llvm-config-22 llvm-config)
if(QOPT_LLVM_CONFIG)
  execute_process(COMMAND ${QOPT_LLVM_CONFIG} --prefix
    OUTPUT_VARIABLE llvm_prefix OUTPUT_STRIP_TRAILING_WHITESPACE)
  list(APPEND CMAKE_PREFIX_PATH ${llvm_prefix})
endif()
find_package(MLIR REQUIRED CONFIG)
if(NOT LLVM_VERSION_MAJOR EQUAL 22)
  message(FATAL_ERROR "qopt needs MLIR 22, found ${LLVM_PACKAGE_VERSION}")
endif()
list(APPEND CMAKE_MODULE_PATH ${MLIR_CMAKE_DIR} ${LLVM_CMAKE_DIR})
include(TableGen)
include(AddLLVM)
include(AddMLIR)

include_directories(SYSTEM ${LLVM_INCLUDE_DIRS} ${MLIR_INCLUDE_DIRS}
  ${PROJECT_BINARY_DIR}/include ${PROJECT_BINARY_DIR}/lib)
include_directories(${PROJECT_SOURCE_DIR}/include)

# The numerics promise one rounding per step, so nothing may be contracted.
add_compile_options(-ffp-contract=off -Wall -Wextra -Wno-unused-parameter)
if(QOPT_ENABLE_ASSERTIONS)
  add_compile_options(-UNDEBUG)
endif()
if(QOPT_SANITIZE)
  include(cmake/Sanitize.cmake)
endif()

include(lib/AddQOpt.cmake)
add_subdirectory(include/qopt)
add_subdirectory(lib)
add_subdirectory(tools)
include(cmake/Install.cmake)
if(PROJECT_IS_TOP_LEVEL)
  include(cmake/Debian.cmake)
endif()
if(QOPT_INCLUDE_TESTS)
  add_subdirectory(test)
endif()
