//===- OpLowering.h - Lowers one qopt op to linalg --------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef QOPT_LIB_CONVERSION_OPLOWERING_H
#define QOPT_LIB_CONVERSION_OPLOWERING_H

#include "Conversion/ElementMath.h"
#include "Conversion/LinalgBuilder.h"
#include "qopt/Dialect/QOpt.h"

namespace mlir::qopt {

/// Emits the code of `x`; `emitQuantize` is one such function.
using QuantizeEmitter =
    function_ref<Value(ExprBuilder &, Value x, ParamValues, const Format &)>;

/// The map from the indices of a tensor of `rank` to those of its parameters.
AffineMap getParamMap(SchemeAttr scheme, int64_t rank);
/// The sizes of the parameters of `data`.
SmallVector<OpFoldResult> getParamSizes(ExprBuilder &b, SchemeAttr scheme,
                                        Value data);
/// The sizes of the bytes that `codes` take when packed at `bits` each.
SmallVector<OpFoldResult> getPackedSizes(ExprBuilder &b, Value codes,
                                         unsigned bits);
/// The sizes of each result of the qopt op `op`, from its operands.
SmallVector<OpFoldResult> getResultSizes(ExprBuilder &b, Operation *op);

/// Reports each qopt op under `root` that no lowering can serve.
LogicalResult verifyLowerable(Operation *root);

/// Inserts before `op` the assertions on its dynamic extents, which stand for
/// the rules that the verifier could not check.
void emitShapeChecks(RewriterBase &rewriter, Operation *op);

/// Emits the checks of each qopt op under `root`, and answers each `tensor.dim`
/// of its results from its operands, so that a result can be fused away.
void checkAndResolveExtents(RewriterBase &rewriter, Operation *root);

/// Replaces the qopt op `op` by linalg ops.
void lowerToLinalg(RewriterBase &rewriter, Operation *op,
                   QuantizeEmitter quantize = emitQuantize);

SmallVector<Value> lowerRange(ExprBuilder &b, RangeOp op);

/// Replaces `op` by `values`, cast to its result types.
void replaceWithCasts(RewriterBase &rewriter, Operation *op, ValueRange values);

/// The qopt ops under `root`, in program order.
SmallVector<Operation *> collectQOptOps(Operation *root);

} // namespace mlir::qopt

#endif // QOPT_LIB_CONVERSION_OPLOWERING_H
