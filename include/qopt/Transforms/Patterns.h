//===- Patterns.h - Folding as rewrite patterns -----------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef QOPT_TRANSFORMS_PATTERNS_H
#define QOPT_TRANSFORMS_PATTERNS_H

namespace mlir {
class RewritePatternSet;

namespace qopt {

/// Adds the folds of `--qopt-fold`, which evaluate qopt ops on constants of any
/// size. Unlike the pass, they leave `qopt.unsigned` on results and outdated
/// annotations to the caller, and intermediate constants stay in the context.
void populateFoldPatterns(RewritePatternSet &patterns);

/// Adds the rewrites of `--qopt-raise-qdq`, without its remarks. They create
/// ops of the qopt and linalg dialects, which must be loaded.
void populateRaiseQDQPatterns(RewritePatternSet &patterns);

} // namespace qopt
} // namespace mlir

#endif // QOPT_TRANSFORMS_PATTERNS_H
