//===- CPUPipeline.h - From a model to LLVM ---------------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef QOPT_PIPELINES_CPUPIPELINE_H
#define QOPT_PIPELINES_CPUPIPELINE_H

#include "mlir/Pass/PassManager.h"
#include "mlir/Pass/PassOptions.h"

namespace mlir::qopt {

/// The stages of the CPU pipeline, in order.
enum class CPUStage : uint8_t {
  Fold,
  Select,
  Fuse,
  Vectorize,
  Bufferize,
  LLVM
};

struct CPUPipelineOptions : PassPipelineOptions<CPUPipelineOptions> {
  Option<std::string> target{*this, "target",
                             llvm::cl::desc("host, reference or [TRIPLE:]CPU"),
                             llvm::cl::init("host")};
  Option<unsigned> threads{
      *this, "threads",
      llvm::cl::desc("Threads for large tensors: 1 needs no OpenMP, and 0 "
                     "leaves the number to OpenMP"),
      llvm::cl::init(0)};
  Option<bool> simulate{
      *this, "simulate",
      llvm::cl::desc(
          "Compute quantized layers in float, as the IR spells them"),
      llvm::cl::init(false)};
  Option<CPUStage> stopAfter{
      *this, "stop-after", llvm::cl::desc("The last stage to run"),
      llvm::cl::init(CPUStage::LLVM),
      llvm::cl::values(
          clEnumValN(CPUStage::Fold, "fold", "Inline calls, fold constants"),
          clEnumValN(CPUStage::Select, "select",
                     "Choose kernels, pack weights"),
          clEnumValN(CPUStage::Fuse, "fuse", "Choose layouts, fuse ops"),
          clEnumValN(CPUStage::Vectorize, "vectorize", "Emit vector loops"),
          clEnumValN(CPUStage::Bufferize, "bufferize",
                     "Place and free buffers"),
          clEnumValN(CPUStage::LLVM, "llvm", "Convert to the LLVM dialect"))};
};

/// Adds `--qopt-cpu-pipeline` to a pass manager on `builtin.module`.
void buildCPUPipeline(OpPassManager &pm, const CPUPipelineOptions &options);

} // namespace mlir::qopt

#endif // QOPT_PIPELINES_CPUPIPELINE_H
