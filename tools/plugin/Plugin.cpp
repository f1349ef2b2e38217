//===- Plugin.cpp - Loads qopt into mlir-opt ------------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "mlir/Pass/PassRegistry.h"
#include "mlir/Tools/Plugins/DialectPlugin.h"
#include "mlir/Tools/Plugins/PassPlugin.h"
#include "qopt/Dialect/QOpt.h"
#include "qopt/Execution/JIT.h"
#include "qopt/Pipelines/Registration.h"

using namespace mlir;

// MLIR aborts if a name is registered for two classes, so a host that already
// has qopt keeps its own.

static void addPasses() {
  if (!PassInfo::lookup("qopt-quantize"))
    qopt::registerPasses();
}

/// Adds the passes too, so that one flag loads all of qopt.
static void addDialects(DialectRegistry *registry) {
  if (registry->getDialectAllocator(qopt::QOptDialect::getDialectNamespace()))
    return;
  qopt::registerDialects(*registry);
  qopt::registerJITEvaluator(*registry);
  addPasses();
}

extern "C" DialectPluginLibraryInfo mlirGetDialectPluginInfo() {
  return {MLIR_PLUGIN_API_VERSION, "qopt", QOPT_VERSION, addDialects};
}

extern "C" PassPluginLibraryInfo mlirGetPassPluginInfo() {
  return {MLIR_PLUGIN_API_VERSION, "qopt", QOPT_VERSION, addPasses};
}
