//===- acme-opt.cpp - A tool with acme's dialect and qopt's passes --------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Acme.h"

#include "mlir/InitAllDialects.h"
#include "mlir/Tools/mlir-opt/MlirOptMain.h"
#include "qopt/Pipelines/Registration.h"

int main(int argc, char **argv) {
  mlir::DialectRegistry registry;
  mlir::registerAllDialects(registry);
  registry.insert<acme::AcmeDialect>();
  mlir::qopt::registerCoreDialects(registry);
  mlir::qopt::registerCorePasses();
  acme::registerSimulator(registry);
  return mlir::asMainReturnCode(
      mlir::MlirOptMain(argc, argv, "acme-opt\n", registry));
}
