//===- EntryPoint.h - Calling a lowered function from C ---------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef QOPT_LIB_EXECUTION_ENTRYPOINT_H
#define QOPT_LIB_EXECUTION_ENTRYPOINT_H

#include "qopt-c/Runtime.h"
#include "qopt/Model/Evaluator.h"
#include "llvm/IR/Function.h"

#include <vector>

namespace mlir::qopt {

/// The symbol of a module's first `QOptEntry`.
inline constexpr llvm::StringLiteral kEntrySymbol = "qoptEntry";

/// Adds a `QOptEntry` that calls `function`, which takes its tensors as
/// expanded memref descriptors. `type` is its type before lowering. It is
/// called `kEntrySymbol`, with a suffix if that is taken.
llvm::Function *addEntryPoint(llvm::Function &function, FunctionType type);

/// Reports a rank that a `QOptTensor` cannot hold.
LogicalResult checkRanks(const Signature &signature, Location location);

/// Describes `specs` for C. The names point into `specs`.
std::vector<QOptTensorSpec> describeForC(ArrayRef<TensorSpec> specs);

} // namespace mlir::qopt

#endif // QOPT_LIB_EXECUTION_ENTRYPOINT_H
