//===- PassSupport.h - What the passes here share ---------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef QOPT_LIB_CODEGEN_COMMON_PASSSUPPORT_H
#define QOPT_LIB_CODEGEN_COMMON_PASSSUPPORT_H

#include "Codegen/Common/KernelOps.h"
#include "mlir/Dialect/Affine/IR/AffineOps.h"
#include "mlir/Dialect/Bufferization/IR/Bufferization.h"
#include "mlir/Dialect/ControlFlow/IR/ControlFlowOps.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "qopt/Codegen/Passes.h"
#include "qopt/Target/CPUTarget.h"

namespace mlir::qopt {

/// Parses a pass's `target` option, or reports at `op` why it cannot.
template <typename Target>
FailureOr<Target> parseTarget(StringRef text, Operation *op) {
  llvm::Expected<Target> target = Target::parse(text);
  if (!target)
    return emitError(op->getLoc(), toString(target.takeError()));
  return *target;
}

/// The ops of type `Op` under `root`, in program order.
template <typename Op>
SmallVector<Op> collectOps(Operation *root) {
  SmallVector<Op> ops;
  root->walk([&](Op op) { ops.push_back(op); });
  return ops;
}

} // namespace mlir::qopt

#endif // QOPT_LIB_CODEGEN_COMMON_PASSSUPPORT_H
