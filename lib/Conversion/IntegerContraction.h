//===- IntegerContraction.h - Layers on their codes -------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef QOPT_LIB_CONVERSION_INTEGERCONTRACTION_H
#define QOPT_LIB_CONVERSION_INTEGERCONTRACTION_H

#include "mlir/IR/PatternMatch.h"

namespace mlir::qopt {

/// Replaces a float matmul or convolution of two dequantized operands by exact
/// integer sums, which are then scaled in f32. Otherwise it changes nothing and
/// fails, calling `explain` if both operands are dequantized all the same. The
/// float operands are left for the caller to erase.
LogicalResult convertContraction(RewriterBase &rewriter, Operation *op,
                                 function_ref<void(const Twine &)> explain);

} // namespace mlir::qopt

#endif // QOPT_LIB_CONVERSION_INTEGERCONTRACTION_H
