//===- IntegerContraction.h - Layers on their codes -------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef QOPT_LIB_CONVERSION_INTEGERCONTRACTION_H
#define QOPT_LIB_CONVERSION_INTEGERCONTRACTION_H

#include "Conversion/LinalgBuilder.h"
#include "mlir/IR/PatternMatch.h"

namespace mlir::qopt {

/// Replaces a float matmul or convolution of two dequantized operands by exact
/// integer sums, which are then scaled in f32. Otherwise it changes nothing and
/// fails, calling `explain` if both operands are dequantized all the same. The
/// float operands are left for the caller to erase.
LogicalResult convertContraction(RewriterBase &rewriter, Operation *op,
                                 function_ref<void(const Twine &)> explain);

/// `init` plus each of `sums` times the product of its scales. Blocks, if there
/// are any, are the last dimension of `sums`.
Value scaleSums(ExprBuilder &b, Value sums, MappedTensor lhsScales,
                MappedTensor rhsScales, Value init);

} // namespace mlir::qopt

#endif // QOPT_LIB_CONVERSION_INTEGERCONTRACTION_H
