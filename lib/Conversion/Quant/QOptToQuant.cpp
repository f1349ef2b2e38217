//===- QOptToQuant.cpp - qopt's ops as upstream's casts -------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "qopt/Conversion/Passes.h"
#include "qopt/Conversion/Quant.h"

#include "Conversion/OpLowering.h"
#include "Conversion/Quant/UniformTypes.h"
#include "Dialect/Folding.h"
#include "mlir/Dialect/Quant/IR/Quant.h"
#include "mlir/Transforms/WalkPatternRewriteDriver.h"
#include "qopt/Dialect/Annotations.h"

namespace mlir::qopt {
#define GEN_PASS_DEF_CONVERTQOPTTOQUANT
#include "qopt/Conversion/Passes.h.inc"
} // namespace mlir::qopt

using namespace mlir;
using namespace mlir::qopt;

/// Upstream has no packed form, so a packed constant gets a byte for each code.
static Value unpackConstant(OpBuilder &builder, Value codes) {
  std::optional<ConstantBits> bits =
      codes.getDefiningOp<UnpackOp>() ? ConstantBits::get(codes) : std::nullopt;
  if (!bits)
    return codes;
  TypedAttr attr = makeFilledAttr(cast<ShapedType>(codes.getType()), "codes",
                                  [&](MutableArrayRef<char> out) {
                                    for (int64_t i = 0; i < bits->size(); ++i)
                                      out[i] = static_cast<char>((*bits)[i]);
                                  });
  return arith::ConstantOp::create(builder, codes.getLoc(), attr);
}

namespace {
struct ConvertScaledOp : OpInterfaceRewritePattern<ScaledOpInterface> {
  using OpInterfaceRewritePattern::OpInterfaceRewritePattern;

  LogicalResult matchAndRewrite(ScaledOpInterface op,
                                PatternRewriter &rewriter) const override {
    llvm::Expected<quant::QuantizedType> element = getQuantType(op);
    if (!element)
      return rewriter.notifyMatchFailure(op, toString(element.takeError()));
    ExprBuilder b(rewriter, op.getLoc());
    RankedTensorType input = op.getInput().getType();
    Type type = input.clone(*element);
    Value value = isa<DequantizeOp>(op)
                      ? castStorage(b, op.getLoc(),
                                    unpackConstant(b, op.getInput()), type)
                      : b.make<quant::QuantizeCastOp>(type, op.getInput());
    if (!isa<QuantizeOp>(op))
      value = b.make<quant::DequantizeCastOp>(
          input.clone(element->getExpressedType()), value);
    copyForeignAttrs(op, value.getDefiningOp());
    if (isa<QuantizeOp>(op))
      value = castStorage(b, op.getLoc(), value, getStorageType(type));
    replaceWithCasts(rewriter, op, value);
    return success();
  }
};
} // namespace

static LogicalResult convertWiden(WidenOp op, PatternRewriter &rewriter) {
  ExprBuilder b(rewriter, op.getLoc());
  RankedTensorType type = op.getInput().getType();
  Value value = op.getInput();
  if (!type.getElementType().isF32())
    value = b.make<arith::ExtFOp>(type.clone(b.getF32Type()), value);
  if (Type element = op.getType().getElementType(); !element.isF32())
    value = b.make<arith::TruncFOp>(type.clone(element), value);
  replaceWithCasts(rewriter, op, value);
  return success();
}

static LogicalResult convertObserve(ObserveOp op, PatternRewriter &rewriter) {
  rewriter.replaceOp(op, op.getInput());
  return success();
}

void qopt::populateQOptToQuantPatterns(RewritePatternSet &patterns) {
  patterns.add<ConvertScaledOp>(patterns.getContext());
  patterns.add(convertWiden);
  patterns.add(convertObserve);
}

/// Why the qopt op `op` is left, or nothing if it only serves another that is.
static std::string explainLeftover(Operation *op) {
  if (auto scaled = dyn_cast<ScaledOpInterface>(op)) {
    std::string reason = toString(getQuantType(scaled).takeError());
    return reason.empty() ? "its block is unreachable" : reason;
  }
  if (!op->use_empty() && llvm::all_of(op->getUsers(), [](Operation *user) {
        return isa<ScaledOpInterface, QParamsOp>(user);
      }))
    return "";
  return isa<PackOp, UnpackOp>(op)
             ? "upstream has no packed form"
             : "upstream's scales are part of a type, and cannot be computed";
}

namespace {
/// Erases what only the replaced ops used: their parameters and packed codes.
class OperandSweeper : public RewriterBase::Listener {
public:
  void notifyOperationErased(Operation *op) override {
    pending.remove(op);
    for (Value operand : op->getOperands())
      if (Operation *producer = operand.getDefiningOp())
        pending.insert(producer);
  }

  void sweep() {
    while (!pending.empty()) {
      Operation *op = pending.pop_back_val();
      if (!op->use_empty() ||
          !isa<arith::ConstantOp, UnpackOp, quant::StorageCastOp,
               tensor::CastOp, tensor::CollapseShapeOp, tensor::ExpandShapeOp>(
              op))
        continue;
      notifyOperationErased(op);
      op->erase();
    }
  }

private:
  SetVector<Operation *> pending;
};

struct ConvertQOptToQuantPass
    : qopt::impl::ConvertQOptToQuantBase<ConvertQOptToQuantPass> {
  using Base::Base;

  void runOnOperation() override {
    ModuleOp module = getOperation();
    markUnsignedResults(module);
    dropAnnotations(module);
    RewritePatternSet patterns(&getContext());
    populateQOptToQuantPatterns(patterns);
    OperandSweeper sweeper;
    walkAndApplyPatterns(module, std::move(patterns), &sweeper);
    sweeper.sweep();

    for (Operation *op : collectQOptOps(module)) {
      std::string reason = explainLeftover(op);
      if (reason.empty())
        continue;
      (partial ? emitRemark(op->getLoc()) : emitError(op->getLoc()))
          << "the quant dialect cannot express '" << op->getName()
          << "': " << reason;
      if (!partial)
        signalPassFailure();
    }
  }
};
} // namespace
