//===- Retype.h - Moves ops from floats to integers -------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef QOPT_LIB_CONVERSION_RETYPE_H
#define QOPT_LIB_CONVERSION_RETYPE_H

#include "Conversion/LinalgBuilder.h"

namespace mlir::qopt {

/// The operands whose elements `op` copies to its result, if that is all it
/// does: it reshapes, transposes, broadcasts, slices, joins, or pads with a
/// constant. Any other op, or null, has none.
SmallVector<Value> getMovedValues(Operation *op);

/// The map from the indices of the result of `op`, whose own map must be a
/// permutation, to those of `operand`.
AffineMap getMapFromResult(linalg::LinalgOp op, OpOperand &operand);

/// The float constant that `op` pads with, if it is such a pad.
std::optional<double> getFloatPadding(Operation *op);

/// The same movement on the integer `sources`, which stand for
/// `getMovedValues(op)`. Only a pad reads `padding`.
Value cloneMovement(ExprBuilder &b, Operation *op, ValueRange sources,
                    Term padding);

/// `op` on integer `operands` of the same shapes, with its attributes. For a
/// named op, `body` must be what its definition gives for those types.
Value cloneOnIntegers(ExprBuilder &b, linalg::LinalgOp op, ValueRange operands,
                      function_ref<Value(ExprBuilder &, ValueRange)> body);

/// The earliest tensor that is known to have the shape of `tensor`.
Value getShapeSource(Value tensor);

/// An empty tensor in the shape of `tensor`. Its extents come from the shape
/// source, so that it keeps no float op alive.
Value buildEmptyLike(ExprBuilder &b, Value tensor, Type element);
Value buildFilledLike(ExprBuilder &b, Value tensor, Type element,
                      double literal);
/// A new tensor in that shape, each element of which is given by `body`.
Value buildElementwiseLike(ExprBuilder &b, Value tensor, Type element,
                           ArrayRef<MappedTensor> inputs,
                           function_ref<Value(ExprBuilder &, ValueRange)> body);

} // namespace mlir::qopt

#endif // QOPT_LIB_CONVERSION_RETYPE_H
