//===- Rewrites.h - The rewrites of --qopt-raise-qdq ------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef QOPT_LIB_TRANSFORMS_QDQ_REWRITES_H
#define QOPT_LIB_TRANSFORMS_QDQ_REWRITES_H

#include "Transforms/QDQ/Arithmetic.h"
#include "mlir/IR/PatternMatch.h"
#include "qopt/Dialect/QOpt.h"

namespace mlir::qopt::qdq {

/// What a `linalg.generic` became.
enum class Raised : uint8_t { Quantize, Dequantize, Constant, IntegerLayer };

/// Replaces `op`, which appears to go in `direction`. An error is a clause that
/// says why not, and then the IR has not changed.
llvm::Expected<Raised> raiseArithmetic(RewriterBase &rewriter,
                                       linalg::GenericOp op,
                                       Direction direction);

/// Replaces `op`, which dequantizes the sums of an op such as
/// `linalg.quantized_matmul`, by the float op on dequantized operands.
llvm::Error raiseIntegerLayer(RewriterBase &rewriter, linalg::GenericOp op,
                              const Arithmetic &sums);

/// If `op` is a layer whose input is dequantized and then padded or viewed,
/// does that after the views, where qopt's analyses and kernels look for it.
LogicalResult dequantizeAtLayer(RewriterBase &rewriter, linalg::LinalgOp op);

/// The `qopt.quantize` or `qopt.dequantize` that gives a result of `type`.
Operation *createScaledOp(OpBuilder &builder, Location loc,
                          const Arithmetic &arithmetic, Type type);

/// The result of `arithmetic` between f32 and i32, if its input is constant.
TypedAttr foldWideCodes(const Arithmetic &arithmetic);

/// Whether `codes` are a constant, or quantize one.
bool areConstantCodes(Value codes);

} // namespace mlir::qopt::qdq

#endif // QOPT_LIB_TRANSFORMS_QDQ_REWRITES_H
