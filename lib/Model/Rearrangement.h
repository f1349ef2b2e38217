//===- Rearrangement.h - Ops that only move elements ------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef QOPT_LIB_MODEL_REARRANGEMENT_H
#define QOPT_LIB_MODEL_REARRANGEMENT_H

#include "mlir/IR/Operation.h"

namespace mlir::qopt {

/// Whether `op` copies, transposes, broadcasts or reshapes its first operand.
bool isRearrangement(Operation *op);

} // namespace mlir::qopt

#endif // QOPT_LIB_MODEL_REARRANGEMENT_H
