//===- Views.h - Moves views between codes and floats -----------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef QOPT_LIB_TRANSFORMS_QDQ_VIEWS_H
#define QOPT_LIB_TRANSFORMS_QDQ_VIEWS_H

#include "mlir/IR/Builders.h"

namespace mlir::qopt::qdq {

/// Whether each element of the result of `op` is one of its first operand, so
/// that `op` commutes with a per-tensor quantize or dequantize.
bool isView(Operation *op);

/// The value that `op` pads with, if it is a `tensor.pad` with a constant.
TypedAttr getPadding(Operation *op);

/// Applies `views`, last first, to `source`, whose element type they take on.
/// The pads among them fill with `padding`.
Value applyViews(OpBuilder &builder, ArrayRef<Operation *> views, Value source,
                 TypedAttr padding = {});

/// An empty tensor with the shape of `tensor`.
Value createEmptyLike(OpBuilder &builder, Location loc, Value tensor,
                      Type element);

} // namespace mlir::qopt::qdq

#endif // QOPT_LIB_TRANSFORMS_QDQ_VIEWS_H
