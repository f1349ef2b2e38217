//===- RaiseQDQ.cpp - Adopts models quantized elsewhere -------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Transforms/QDQ/Rewrites.h"
#include "Transforms/RewriteUtils.h"
#include "qopt/Dialect/Annotations.h"
#include "qopt/Transforms/Passes.h"
#include "qopt/Transforms/Patterns.h"
#include "llvm/Support/FormatVariadic.h"

namespace mlir::qopt {
#define GEN_PASS_DEF_RAISEQDQPASS
#include "qopt/Transforms/Passes.h.inc"
} // namespace mlir::qopt

using namespace mlir;
using namespace mlir::qopt;
using namespace mlir::qopt::qdq;

namespace {
struct RaiseArithmetic : OpRewritePattern<linalg::GenericOp> {
  using OpRewritePattern::OpRewritePattern;

  LogicalResult matchAndRewrite(linalg::GenericOp op,
                                PatternRewriter &rewriter) const override {
    std::optional<Direction> direction = getDirection(op);
    if (!direction)
      return rewriter.notifyMatchFailure(op, "no conversion with a scale");
    if (llvm::Error error =
            raiseArithmetic(rewriter, op, *direction).takeError())
      return rewriter.notifyMatchFailure(op, toString(std::move(error)));
    return success();
  }
};

struct DequantizeAtLayer : OpInterfaceRewritePattern<linalg::LinalgOp> {
  using OpInterfaceRewritePattern::OpInterfaceRewritePattern;

  LogicalResult matchAndRewrite(linalg::LinalgOp op,
                                PatternRewriter &rewriter) const override {
    return dequantizeAtLayer(rewriter, op);
  }
};

/// Remembers which ops the rewrites made or took a use from. Only those may be
/// erased: a greedy driver would also fold and merge ops that are not ours.
struct Leftovers : RewriterBase::Listener {
  void addProducersOf(Operation *op) {
    for (Value operand : op->getOperands())
      if (Operation *producer = operand.getDefiningOp())
        ops.insert(producer);
  }
  void notifyOperationErased(Operation *op) override {
    ops.erase(op);
    addProducersOf(op);
  }
  void notifyOperationInserted(Operation *op, OpBuilder::InsertPoint) override {
    ops.insert(op);
  }
  void eraseIfUnused(ModuleOp module) const {
    SmallVector<Value> values;
    module.walk([&](Operation *op) {
      if (ops.contains(op))
        llvm::append_range(values, op->getResults());
    });
    eraseUnused(values);
  }

  DenseSet<Operation *> ops;
};

struct RaiseQDQPass : qopt::impl::RaiseQDQPassBase<RaiseQDQPass> {
  void runOnOperation() override;
};
} // namespace

void qopt::populateRaiseQDQPatterns(RewritePatternSet &patterns) {
  patterns.add<RaiseArithmetic, DequantizeAtLayer>(patterns.getContext());
}

/// Says which layers are not quantized on both sides, and counts the others.
static std::string describeLayers(ModuleOp module) {
  ModelLayers found = findLayers(module);
  for (const SkippedLayer &skipped : found.skipped)
    emitRemark(skipped.op->getLoc())
        << "'" << skipped.op->getName().getStringRef()
        << "' is not a quantized layer: " << skipped.reason;
  size_t quantized = 0;
  for (const Layer &layer : found.layers) {
    if (!layer.weightWord.isQuantized())
      remarkOn(layer) << "has a float weight";
    else if (layer.input && layer.activationMode == ActivationMode::None)
      remarkOn(layer) << "has a quantized weight and a float input";
    else
      ++quantized;
  }
  return llvm::formatv("layers fully quantized: {0} of {1}", quantized,
                       found.layers.size() + found.skipped.size());
}

void RaiseQDQPass::runOnOperation() {
  ModuleOp module = getOperation();
  Leftovers leftovers;
  IRRewriter rewriter(&getContext(), &leftovers);

  // Producers come first. A rewrite erases only the op and what leads to it.
  std::map<Raised, size_t> counts;
  size_t left = 0;
  module.walk([&](linalg::GenericOp op) {
    std::optional<Direction> direction = getDirection(op);
    if (!direction)
      return;
    llvm::Expected<Raised> raised = raiseArithmetic(rewriter, op, *direction);
    if (raised) {
      ++counts[*raised];
      return;
    }
    ++left;
    emitRemark(op.getLoc())
        << "not raised to 'qopt."
        << (direction == Direction::Quantize ? "quantize" : "dequantize")
        << "': " << toString(raised.takeError());
  });
  if (counts.empty()) {
    emitRemark(module.getLoc(), "raised no quantize or dequantize arithmetic");
    return markAllAnalysesPreserved();
  }

  module.walk([&](linalg::LinalgOp op) {
    SmallVector<Value> inputs = op.getDpsInputs();
    if (succeeded(dequantizeAtLayer(rewriter, op)))
      for (Value input : inputs)
        leftovers.ops.insert(input.getDefiningOp());
  });
  leftovers.eraseIfUnused(module);
  dropAnnotations(module);
  std::string layers = describeLayers(module);
  emitRemark(module.getLoc(),
             llvm::formatv("raised {0} quantize, {1} dequantize, {2} bias and "
                           "{3} quantized linalg ops, and left {4}; {5}",
                           counts[Raised::Quantize], counts[Raised::Dequantize],
                           counts[Raised::Constant],
                           counts[Raised::IntegerLayer], left, layers));
}
