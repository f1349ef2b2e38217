# AddressSanitizer and UndefinedBehaviorSanitizer, beside a libMLIR that has
# neither. The first report ends the process.

add_compile_options(-fsanitize=address,undefined -fno-sanitize-recover=all
  -fno-omit-frame-pointer
  # This check reads the bytes before a callee, which JIT code does not have.
  -fno-sanitize=function
  # Messages for these would be nine tenths of the data that a tool relocates.
  -fsanitize-trap=alignment,null,pointer-overflow)
add_compile_definitions(_GLIBCXX_ASSERTIONS
  # LLVM's inline allocators poison their slabs here, and libMLIR's copies of
  # them then hand that memory out without lifting the poison.
  __asan_poison_memory_region=__asan_unpoison_memory_region)

execute_process(COMMAND ${CMAKE_CXX_COMPILER} --print-runtime-dir
  OUTPUT_VARIABLE runtime_dir OUTPUT_STRIP_TRAILING_WHITESPACE)
set(runtime_dirs ${runtime_dir} ${runtime_dir}/../linux)
find_library(QOPT_ASAN_RUNTIME REQUIRED NO_DEFAULT_PATH PATHS ${runtime_dirs}
  NAMES clang_rt.asan clang_rt.asan-${CMAKE_SYSTEM_PROCESSOR})
find_library(QOPT_FUZZER_RUNTIME REQUIRED NO_DEFAULT_PATH PATHS ${runtime_dirs}
  NAMES clang_rt.fuzzer clang_rt.fuzzer-${CMAKE_SYSTEM_PROCESSOR})

# The run-time library is shared, so that the plugin and the C API can link it.
cmake_path(GET QOPT_ASAN_RUNTIME PARENT_PATH runtime_dir)
set(link_flags -fsanitize=address,undefined -shared-libsan
  -Wl,-rpath,${runtime_dir})
add_link_options(${link_flags})
list(JOIN link_flags " " QOPT_SANITIZER_LINK_FLAGS)

# ASan must be loaded first, so stock mlir-opt needs help to take the plugin.
file(GENERATE OUTPUT ${CMAKE_RUNTIME_OUTPUT_DIRECTORY}/mlir-opt
  CONTENT "#!/bin/sh
LD_PRELOAD='${QOPT_ASAN_RUNTIME}' exec '${LLVM_TOOLS_BINARY_DIR}/mlir-opt' \"$@\"
" FILE_PERMISSIONS OWNER_READ OWNER_WRITE OWNER_EXECUTE)

# Unoptimized code compiles in half the time, but loops over tensors need -O1.
function(qopt_optimize_sanitized_loops)
  foreach(library QOptAlgorithms QOptNumerics QOptRuntime QOptSupport)
    target_compile_options(${library} PRIVATE -O1)
    set_target_properties(${library} PROPERTIES DISABLE_PRECOMPILE_HEADERS ON)
  endforeach()
  # This file only instantiates Eigen, three times, and UBSan makes that slow.
  set_property(SOURCE lib/Algorithms/Kernels/LinearAlgebra.cpp
    TARGET_DIRECTORY QOptAlgorithms
    APPEND PROPERTY COMPILE_OPTIONS -fno-sanitize=undefined)
endfunction()
cmake_language(DEFER CALL qopt_optimize_sanitized_loops)

function(qopt_keep_libraries_loaded)
  add_library(QOptKeepLoaded OBJECT cmake/KeepLoaded.c)
  get_property(tools GLOBAL PROPERTY QOPT_TOOLS)
  foreach(tool IN LISTS tools)
    target_sources(${tool} PRIVATE $<TARGET_OBJECTS:QOptKeepLoaded>)
  endforeach()
  target_link_options(QOptPlugin PRIVATE LINKER:-z,nodelete)
endfunction()
cmake_language(DEFER CALL qopt_keep_libraries_loaded)
