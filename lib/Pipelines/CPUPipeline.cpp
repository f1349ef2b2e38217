//===- CPUPipeline.cpp - From a model to LLVM -----------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "qopt/Pipelines/CPUPipeline.h"

#include "Pipelines/Stages.h"
#include "mlir/Conversion/Passes.h"
#include "mlir/Dialect/Arith/Transforms/Passes.h"
#include "mlir/Dialect/Func/Transforms/Passes.h"
#include "mlir/Dialect/Linalg/Passes.h"
#include "mlir/Dialect/MemRef/Transforms/Passes.h"
#include "mlir/Transforms/Passes.h"
#include "qopt/Codegen/Passes.h"
#include "qopt/Conversion/Passes.h"
#include "qopt/Target/CPUTarget.h"
#include "qopt/Transforms/Passes.h"

using namespace mlir;
using namespace mlir::qopt;

void qopt::addCleanup(OpPassManager &pm) {
  pm.addPass(createCanonicalizerPass());
  pm.addPass(createCSEPass());
}

void qopt::addFoldStage(OpPassManager &pm) {
  // Once while observers still hold their statistics, and again after inlining.
  pm.addPass(createFoldPass());
  pm.addPass(createConvertElementwiseToLinalgPass());
  pm.addPass(createQOptNormalize());
  pm.addPass(createInlinerPass());
  pm.addPass(createFoldPass());
  addCleanup(pm);
  pm.addPass(createSymbolDCEPass());
}

static void addBufferizeStage(OpPassManager &pm) {
  pm.addPass(createQOptCPUBufferize());
  addCleanup(pm);
  pm.addPass(createQOptCPUDeallocate());
  pm.addPass(createConvertBufferizationToMemRefPass());
}

static void addLLVMStage(OpPassManager &pm, const CPUPipelineOptions &options) {
  pm.addPass(createConvertLinalgToLoopsPass());
  pm.addPass(createQOptCPUFinalize({options.target}));
  pm.addPass(memref::createExpandStridedMetadataPass());
  pm.addPass(createLowerAffinePass());
  pm.addPass(arith::createArithEmulateUnsupportedFloats({{"bf16"}, "f32"}));
  pm.addPass(arith::createArithExpandOpsPass({/*includeBf16=*/true}));
  pm.addPass(createConvertMathToFuncs());
  addCleanup(pm);
  if (options.threads != 1)
    pm.addPass(createConvertSCFToOpenMPPass({options.threads}));
  pm.addPass(createConvertVectorToLLVMPass());
  // Before the loops go: OpenMP's `memref.alloca_scope` holds only one block.
  pm.addPass(createFinalizeMemRefToLLVMConversionPass());
  pm.addPass(createSCFToControlFlowPass());
  pm.addPass(createConvertMathToLLVMPass());
  pm.addPass(createConvertMathToLibmPass());
  // The general conversion would search the module for the callee of each call.
  pm.addPass(createConvertFuncToLLVMPass());
  pm.addPass(createConvertToLLVMPass());
  pm.addPass(createReconcileUnrealizedCastsPass());
  pm.addPass(createQOptVerifyLowered());
}

void qopt::buildCPUPipeline(OpPassManager &pm,
                            const CPUPipelineOptions &options) {
  auto runs = [&](CPUStage stage) { return options.stopAfter >= stage; };
  // This pass reports a bad target, whichever stages run.
  if (llvm::errorToBool(CPUTarget::parse(options.target).takeError()))
    return pm.addPass(createQOptCPUSelectKernels({options.target}));
  addFoldStage(pm);
  bool isReference = options.target == "reference";
  if (runs(CPUStage::Select))
    pm.addPass(isReference ? createConvertQOptToLinalg({/*simulate=*/true})
                           : createQOptCPUSelectKernels(
                                 {options.target, options.simulate}));
  if (runs(CPUStage::Fuse)) {
    if (!isReference)
      pm.addPass(createQOptCPUFuse());
    pm.addPass(createQOptLegalizeStorage());
  }
  if (runs(CPUStage::Vectorize) && !isReference) {
    pm.addPass(createQOptCPUVectorize({options.target, options.threads}));
    addCleanup(pm);
    pm.addPass(createLoopInvariantCodeMotionPass());
  }
  if (runs(CPUStage::Bufferize))
    addBufferizeStage(pm);
  if (runs(CPUStage::LLVM))
    addLLVMStage(pm, options);
}
