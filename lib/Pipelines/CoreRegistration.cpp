//===- CoreRegistration.cpp - Registers all but the code generators -------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "qopt/Pipelines/Registration.h"

#include "qopt/Analysis/Passes.h"
#include "qopt/Conversion/Passes.h"
#include "qopt/Dialect/QOpt.h"
#include "qopt/Planner/Passes.h"
#include "qopt/Report/Passes.h"
#include "qopt/Transforms/Passes.h"

using namespace mlir;

void qopt::registerCoreDialects(DialectRegistry &registry) {
  registry.insert<QOptDialect>();
}

void qopt::registerCorePasses() {
  registerQOptAnalysisPasses();
  registerQOptConversionPasses();
  registerQOptPlannerPasses();
  registerQOptReportPasses();
  registerQOptTransformsPasses();
}
