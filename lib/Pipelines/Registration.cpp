//===- Registration.cpp - Registers all of qopt ---------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "qopt/Pipelines/Registration.h"

#include "Codegen/Common/KernelOps.h"
#include "mlir/InitAllDialects.h"
#include "mlir/InitAllExtensions.h"
#include "mlir/InitAllPasses.h"
#include "qopt/Codegen/GPUPasses.h"
#include "qopt/Codegen/Passes.h"
#include "qopt/Pipelines/CPUPipeline.h"
#include "qopt/Pipelines/GPUPipeline.h"

using namespace mlir;

void qopt::registerDialects(DialectRegistry &registry) {
  registerCoreDialects(registry);
  registry.insert<kernel::KernelDialect>();
}

void qopt::registerPasses() {
  registerCorePasses();
  registerQOptCodegenPasses();
  registerQOptGPUPasses();
  PassPipelineRegistration<CPUPipelineOptions>(
      "qopt-cpu-pipeline", "Fold, lower to vector code, and convert to LLVM",
      buildCPUPipeline);
  PassPipelineRegistration<GPUPipelineOptions>(
      "qopt-gpu-pipeline", "Fold, lower to GPU kernels, and compile those",
      buildGPUPipeline);
}

void qopt::registerAllDialects(DialectRegistry &registry) {
  mlir::registerAllDialects(registry);
  mlir::registerAllExtensions(registry);
  registerDialects(registry);
}

void qopt::registerAllPasses() {
  mlir::registerAllPasses();
  registerPasses();
}
