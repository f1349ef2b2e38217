add_subdirectory(Runtime)

qopt_add_library(QOptExecution
  Backend.cpp
  CHeader.cpp
  Compile.cpp
  EntryPoint.cpp
  GPU/CUDADevice.cpp
  GPU/Executor.cpp
  GPU/GPU.cpp
  GPU/LaunchFiles.cpp
  GPU/LaunchProgram.cpp
  JIT.cpp
  Lowering.cpp
  Weights.cpp

  LINK QOptGPUBinary QOptModel QOptPipelines QOptRuntime QOptSupport)
target_compile_definitions(QOptExecution PRIVATE
  QOPT_LLVM_LIBRARY_DIR="${LLVM_LIBRARY_DIR}"
  QOPT_LLVM_TOOLS_DIR="${LLVM_TOOLS_BINARY_DIR}")

# Only the headers are needed: the loader is looked for at run time.
find_path(QOPT_VULKAN_INCLUDE_DIR vulkan/vulkan_core.h
  HINTS $ENV{VULKAN_SDK}/include)
if(QOPT_VULKAN_INCLUDE_DIR)
  target_sources(QOptExecution PRIVATE GPU/Vulkan.cpp GPU/VulkanDevice.cpp)
  target_include_directories(QOptExecution SYSTEM PRIVATE
    ${QOPT_VULKAN_INCLUDE_DIR})
else()
  message(STATUS "Vulkan's headers were not found; qopt-run will not use Vulkan")
  set_source_files_properties(GPU/GPU.cpp PROPERTIES
    COMPILE_DEFINITIONS QOPT_NO_VULKAN)
endif()
