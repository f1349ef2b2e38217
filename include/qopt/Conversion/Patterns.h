//===- Patterns.h - The portable lowering as patterns -----------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef QOPT_CONVERSION_PATTERNS_H
#define QOPT_CONVERSION_PATTERNS_H

namespace mlir {
class Operation;
class RewritePatternSet;

namespace qopt {

/// Whether `op` is a qopt op that has a lowering. All have, except a
/// `qopt.range` whose method cannot be computed at run time.
bool canLowerToLinalg(Operation *op);

/// Adds a pattern that lowers each such op by itself, for the greedy or the
/// conversion driver. The dependent dialects of `--convert-qopt-to-linalg` must
/// be loaded. Unlike that pass, it leaves contractions in float, and the
/// attributes of other ops alone.
void populateQOptToLinalgPatterns(RewritePatternSet &patterns);

} // namespace qopt
} // namespace mlir

#endif // QOPT_CONVERSION_PATTERNS_H
