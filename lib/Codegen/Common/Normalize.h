//===- Normalize.h - The form that codegen expects --------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef QOPT_LIB_CODEGEN_COMMON_NORMALIZE_H
#define QOPT_LIB_CODEGEN_COMMON_NORMALIZE_H

#include "Conversion/ExprBuilder.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/IR/PatternMatch.h"

/// The functions that take a rewriter and an `op` build at the rewriter's
/// insertion point, which is before `op`.
namespace mlir::qopt {

/// Asserts what an upstream op assumes of its dynamic extents.
void emitExtentChecks(RewriterBase &rewriter, Operation *op);

/// Asserts that none of the `sizes` of the result of `op` is negative, and that
/// its bytes can be counted.
void assertValidSizes(ExprBuilder &b, Operation *op,
                      ArrayRef<OpFoldResult> sizes);

/// Asserts that the indices by which `op` reads or writes single elements lie
/// within their tensors. A generic answers for the lookups in its body.
void emitIndexChecks(RewriterBase &rewriter, Operation *op);

/// The same for the lookups of a generic that stands for the op called `name`.
void emitLookupChecks(linalg::GenericOp op, StringRef name);

/// Replaces an op that runs no iteration or moves no element, by its static
/// extents. Fails if `op` stays.
LogicalResult removeEmptyWork(RewriterBase &rewriter, Operation *op);

/// Replaces an op that has no lowering of its own by simpler ones. Fails if it
/// leaves `op` as it is.
LogicalResult decompose(RewriterBase &rewriter, Operation *op);

} // namespace mlir::qopt

#endif // QOPT_LIB_CODEGEN_COMMON_NORMALIZE_H
