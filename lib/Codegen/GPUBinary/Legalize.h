//===- Legalize.h - Arithmetic that a GPU computes exactly ------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef QOPT_LIB_CODEGEN_GPUBINARY_LEGALIZE_H
#define QOPT_LIB_CODEGEN_GPUBINARY_LEGALIZE_H

#include "Conversion/ExprBuilder.h"
#include "qopt/Target/GPUTarget.h"

namespace mlir::qopt {

/// Rewrites the arithmetic under `root` into scalar ops for which `target` has
/// instructions that give the IEEE result. See `qopt-gpu-legalize`.
LogicalResult legalizeArithmetic(Operation *root, const GPUTarget &target);

/// Adds patterns that expand the `math` ops that would need a device library.
void populateMathFunctionPatterns(RewritePatternSet &patterns);

/// Whether every target has instructions for the `math` op `op`.
bool isNativeMath(Operation *op);

} // namespace mlir::qopt

#endif // QOPT_LIB_CODEGEN_GPUBINARY_LEGALIZE_H
