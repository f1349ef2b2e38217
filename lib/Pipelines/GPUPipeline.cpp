//===- GPUPipeline.cpp - From a model to GPU kernels ----------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "qopt/Pipelines/GPUPipeline.h"

#include "Pipelines/Stages.h"
#include "mlir/Conversion/AffineToStandard/AffineToStandard.h"
#include "mlir/Transforms/Passes.h"
#include "qopt/Codegen/GPUPasses.h"
#include "qopt/Target/GPUTarget.h"

using namespace mlir;
using namespace mlir::qopt;

void qopt::buildGPUPipeline(OpPassManager &pm,
                            const GPUPipelineOptions &options) {
  auto runs = [&](GPUStage stage) { return options.stopAfter >= stage; };
  // This pass reports a bad target, whichever stages run.
  if (llvm::errorToBool(GPUTarget::parse(options.target).takeError()))
    return pm.addPass(createQOptGPUSelectKernels({options.target}));
  addFoldStage(pm);
  if (runs(GPUStage::Select))
    pm.addPass(createQOptGPUSelectKernels({options.target}));
  if (runs(GPUStage::Kernels)) {
    pm.addPass(createQOptGPULowerTensors({options.target}));
    pm.addPass(createLowerAffinePass());
    addCleanup(pm);
    pm.addPass(createLoopInvariantCodeMotionPass());
  }
  if (runs(GPUStage::Outline))
    pm.addPass(createQOptGPUOutline({options.target}));
  if (runs(GPUStage::Binary))
    pm.addPass(createQOptGPUBinary({options.target}));
}
