//===- Patterns.cpp - The portable lowering as patterns -------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "qopt/Conversion/Patterns.h"

#include "Conversion/OpLowering.h"
#include "mlir/IR/PatternMatch.h"

using namespace mlir;
using namespace mlir::qopt;

namespace {
struct LowerToLinalgPattern : RewritePattern {
  explicit LowerToLinalgPattern(MLIRContext *context)
      : RewritePattern(MatchAnyOpTypeTag(), /*benefit=*/1, context) {}

  LogicalResult matchAndRewrite(Operation *op,
                                PatternRewriter &rewriter) const override {
    if (!canLowerToLinalg(op))
      return rewriter.notifyMatchFailure(op, "not a qopt op with a lowering");
    emitShapeChecks(rewriter, op);
    lowerToLinalg(rewriter, op);
    return success();
  }
};
} // namespace

void qopt::populateQOptToLinalgPatterns(RewritePatternSet &patterns) {
  patterns.add<LowerToLinalgPattern>(patterns.getContext());
}
