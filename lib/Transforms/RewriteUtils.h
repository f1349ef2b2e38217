//===- RewriteUtils.h - What the rewrites share -----------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef QOPT_LIB_TRANSFORMS_REWRITEUTILS_H
#define QOPT_LIB_TRANSFORMS_REWRITEUTILS_H

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "qopt/Model/Layers.h"

#include <map>

namespace mlir::qopt {

/// Starts a remark with "layer 'NAME' ".
InFlightDiagnostic remarkOn(const Layer &layer);

/// Erases the ops that define `values` if nothing uses them, then likewise the
/// producers of their operands, and the private globals that they last loaded.
/// It spares observers, and ops that may be layers.
void eraseUnused(ArrayRef<Value> values);

/// Clones `op` with `source` as its first operand, and returns its result.
Value cloneOn(OpBuilder &builder, Operation *op, Value source);

/// Replaces `call` by the body of its callee, if that is a single block.
LogicalResult inlineCall(func::CallOp call);

/// Inlines the functions that take or return the weights of layers, since each
/// call may need its own codes. Then finds the layers, and keeps their names.
ModelLayers exposeLayers(ModuleOp module);

/// Makes `entry` return the values that the observers called `names` see, and
/// nothing else. Returns, for each list of results, the names that it serves.
std::map<SmallVector<unsigned>, SmallVector<StringRef>>
returnObservedValues(func::FuncOp entry, ArrayRef<StringRef> names);

} // namespace mlir::qopt

#endif // QOPT_LIB_TRANSFORMS_REWRITEUTILS_H
