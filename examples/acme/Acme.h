//===- Acme.h - A dialect and its simulator ---------------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef ACME_ACME_H
#define ACME_ACME_H

#include "mlir/Bytecode/BytecodeOpInterface.h"
#include "mlir/IR/Dialect.h"
#include "mlir/Interfaces/SideEffectInterfaces.h"
#include "qopt/Model/LayerOpInterface.h"

#include "AcmeDialect.h.inc"

#define GET_OP_CLASSES
#include "AcmeOps.h.inc"

namespace acme {

/// Makes the simulator the evaluator of qopt's passes.
void registerSimulator(mlir::DialectRegistry &registry);

} // namespace acme

#endif // ACME_ACME_H
