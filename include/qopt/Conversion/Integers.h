//===- Integers.h - Integer linalg from qopt ops ----------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef QOPT_CONVERSION_INTEGERS_H
#define QOPT_CONVERSION_INTEGERS_H

#include "mlir/IR/BuiltinOps.h"
#include "mlir/IR/PatternMatch.h"

namespace mlir::qopt {

/// Adds a pattern that turns each float matmul or convolution of dequantized
/// integers into exact integer sums, scaled in f32. Apply it before the qopt
/// ops are lowered. It creates affine, arith, cf, linalg and tensor ops.
void populateIntegerContractionPatterns(RewritePatternSet &patterns,
                                        PatternBenefit benefit = 1);

/// On an argument or a result that `convertToIntegerOnly` made integer: the f32
/// and the i32 for which `real = (integer - zero_point) * scale`.
inline constexpr StringLiteral kScaleAttrName = "qopt.scale";
inline constexpr StringLiteral kZeroPointAttrName = "qopt.zero_point";

/// Rewrites the functions of `module` to compute in integers, as
/// docs/integer-only.md specifies. Without `integerSignatures`, one op
/// quantizes each float argument and one dequantizes each float result. Every
/// other float op that would remain is reported, and `module` is then left
/// partly converted.
LogicalResult convertToIntegerOnly(ModuleOp module, bool integerSignatures);

} // namespace mlir::qopt

#endif // QOPT_CONVERSION_INTEGERS_H
