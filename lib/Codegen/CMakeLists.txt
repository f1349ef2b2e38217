set(LLVM_TARGET_DEFINITIONS Common/KernelOps.td)
mlir_tablegen(KernelDialect.h.inc -gen-dialect-decls -dialect=qopt_kernel)
mlir_tablegen(KernelDialect.cpp.inc -gen-dialect-defs -dialect=qopt_kernel)
mlir_tablegen(KernelOps.h.inc -gen-op-decls)
mlir_tablegen(KernelOps.cpp.inc -gen-op-defs)
qopt_add_generated(QOptKernelGenerated)

qopt_add_library(QOptCodegen
  Common/Decompose.cpp
  Common/EmptyTensors.cpp
  Common/ExtentChecks.cpp
  Common/IndexChecks.cpp
  Common/KernelOps.cpp
  Common/LegalizeStorage.cpp
  Common/Normalize.cpp
  CPU/Bufferize.cpp
  CPU/ContractionInput.cpp
  CPU/ContractionKernel.cpp
  CPU/Deallocate.cpp
  CPU/Finalize.cpp
  CPU/Fuse.cpp
  CPU/GenericKernel.cpp
  CPU/KernelBuilder.cpp
  CPU/KernelEmitter.cpp
  CPU/LaneAccess.cpp
  CPU/Layout.cpp
  CPU/PackKernel.cpp
  CPU/QuantizeRowsKernel.cpp
  CPU/RangeKernel.cpp
  CPU/SelectContraction.cpp
  CPU/SelectDepthwise.cpp
  CPU/SelectKernels.cpp
  CPU/Streaming.cpp
  CPU/TileProduct.cpp
  CPU/VectorBody.cpp
  CPU/VectorQuantize.cpp
  CPU/Vectorize.cpp
  CPU/WeightPacking.cpp

  LINK QOptConversion QOptCPUTarget
)

add_subdirectory(GPU)
add_subdirectory(GPUBinary)
