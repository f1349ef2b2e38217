//===- Passes.h - Passes that plan ------------------------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef QOPT_PLANNER_PASSES_H
#define QOPT_PLANNER_PASSES_H

#include "mlir/IR/BuiltinOps.h"
#include "mlir/Pass/Pass.h"

namespace mlir::qopt {

#define GEN_PASS_DECL
#include "qopt/Planner/Passes.h.inc"

#define GEN_PASS_REGISTRATION
#include "qopt/Planner/Passes.h.inc"

} // namespace mlir::qopt

#endif // QOPT_PLANNER_PASSES_H
