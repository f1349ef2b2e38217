//===- Quant.h - To and from upstream's quant dialect -----------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef QOPT_CONVERSION_QUANT_H
#define QOPT_CONVERSION_QUANT_H

#include "mlir/IR/PatternMatch.h"
#include "qopt/Numerics/Scheme.h"

namespace mlir::qopt {

/// Rewrites `quant.qcast` and `quant.dcast` of uniform types. The codes meet
/// the remaining quant types through `quant.scast`. The qopt, quant and linalg
/// dialects must be loaded.
///
/// Apply these with a driver that does not fold, such as
/// `walkAndApplyPatterns`: upstream folds `dcast(qcast(x))` to `x`.
void populateQuantToQOptPatterns(RewritePatternSet &patterns,
                                 Rounding rounding = Rounding::HalfEven);

/// Replaces each uniform quantized type under `root` by its signless storage
/// type, in place, on the ops of upstream's func, scf, cf, affine, arith,
/// tensor, linalg, memref, bufferization and ml_program dialects. Other ops
/// keep their types, behind casts. If that is impossible, this reports why and
/// changes nothing.
LogicalResult convertQuantTypesToStorage(Operation *root);

/// Rewrites the `qopt.quantize`, `qopt.dequantize` and `qopt.fake_quantize`
/// that a quant type can express, and `qopt.widen` and `qopt.observe`. The
/// quant dialect must be loaded.
void populateQOptToQuantPatterns(RewritePatternSet &patterns);

} // namespace mlir::qopt

#endif // QOPT_CONVERSION_QUANT_H
