//===- QOptToLinalg.cpp - The portable lowering ---------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "qopt/Conversion/Passes.h"

#include "Conversion/IntegerContraction.h"
#include "Conversion/OpLowering.h"
#include "Transforms/RewriteUtils.h"
#include "mlir/Dialect/Affine/IR/AffineOps.h"
#include "mlir/Dialect/ControlFlow/IR/ControlFlow.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/Transforms/RegionUtils.h"
#include "qopt/Conversion/Integers.h"

namespace mlir::qopt {
#define GEN_PASS_DEF_CONVERTQOPTTOLINALG
#include "qopt/Conversion/Passes.h.inc"
} // namespace mlir::qopt

using namespace mlir;
using namespace mlir::qopt;

/// Drops the discardable attributes that are qopt's by name or by value.
static void dropAttributes(Operation *op) {
  for (NamedAttribute attr : llvm::to_vector(op->getDiscardableAttrs()))
    if (attr.getName().getValue().starts_with("qopt.") ||
        isa<QOptDialect>(attr.getValue().getDialect()))
      op->removeDiscardableAttr(attr.getName());
}

/// Erases the pure ops that a lowering built and then did not need.
static void eraseUnusedSince(Operation *before, Operation *op) {
  for (Operation *next = op->getPrevNode(); next != before;) {
    Operation *candidate = std::exchange(next, next->getPrevNode());
    if (isOpTriviallyDead(candidate))
      candidate->erase();
  }
}

static void convertContractions(RewriterBase &rewriter, ModuleOp module) {
  SmallVector<Value> floats;
  module.walk([&](linalg::LinalgOp op) {
    SmallVector<Value> inputs = op.getDpsInputs();
    auto explain = [&](const Twine &reason) {
      emitRemark(op.getLoc())
          << "'" << op->getName() << "' is computed in float: " << reason;
    };
    Operation *before = op->getPrevNode();
    Operation *after = op->getNextNode();
    if (failed(convertContraction(rewriter, op, explain)))
      return;
    llvm::append_range(floats, inputs);
    if (after)
      eraseUnusedSince(before, after);
  });
  eraseUnused(floats);
}

namespace {
struct ConvertQOptToLinalgPass
    : qopt::impl::ConvertQOptToLinalgBase<ConvertQOptToLinalgPass> {
  using Base::Base;

  LogicalResult verifyOptions(Location loc) const {
    if (integerSignatures && !integerOnly)
      return emitError(loc, "'integer-signatures' needs 'integer-only'");
    if (simulate && integerOnly)
      return emitError(loc, "'simulate' and 'integer-only' exclude each other");
    return success();
  }

  void runOnOperation() override {
    ModuleOp module = getOperation();
    if (failed(verifyOptions(module.getLoc())))
      return signalPassFailure();
    markUnsignedResults(module);
    if ((integerOnly &&
         failed(convertToIntegerOnly(module, integerSignatures))) ||
        failed(verifyLowerable(module)))
      return signalPassFailure();
    IRRewriter rewriter(&getContext());
    if (!simulate)
      convertContractions(rewriter, module);
    for (Operation *op : collectQOptOps(module)) {
      Operation *before = op->getPrevNode();
      Operation *after = op->getNextNode();
      emitShapeChecks(rewriter, op);
      lowerToLinalg(rewriter, op);
      if (after)
        eraseUnusedSince(before, after);
    }
    module.walk(dropAttributes);
  }
};
} // namespace
