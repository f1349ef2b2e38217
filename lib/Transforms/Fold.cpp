//===- Fold.cpp - Evaluates qopt ops on constants -------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Dialect/Expansion.h"
#include "Dialect/Folding.h"
#include "Transforms/RewriteUtils.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/IR/DialectResourceBlobManager.h"
#include "qopt/Dialect/Annotations.h"
#include "qopt/Transforms/Passes.h"
#include "qopt/Transforms/Patterns.h"

namespace mlir::qopt {
#define GEN_PASS_DEF_FOLDPASS
#include "qopt/Transforms/Passes.h.inc"
} // namespace mlir::qopt

using namespace mlir;
using namespace mlir::qopt;

/// What to call the resources that are made from the constant behind `view`.
static StringRef getResourceName(const WeightView &view) {
  auto resource =
      dyn_cast_or_null<DenseResourceElementsAttr>(getConstantAttr(view.source));
  return resource ? resource.getRawHandle().getKey() : "folded";
}

/// Whether `view` repeats the elements of a constant that is not a splat.
static bool repeatsElements(const WeightView &view) {
  std::optional<ConstantData> data = ConstantData::get(view.source);
  return !(data && data->isSplat()) &&
         llvm::any_of(view.dims, [](const WeightView::Dim &dim) {
           return llvm::any_of(
               dim, [](WeightView::Factor f) { return f.stride == 0; });
         });
}

/// The shape of `view`, if it is static and not too large to fold.
static std::optional<SmallVector<int64_t>>
getStaticShape(const WeightView &view) {
  SmallVector<int64_t> shape;
  for (const WeightView::Dim &dim : view.dims) {
    shape.push_back(1);
    for (WeightView::Factor factor : dim) {
      if (ShapedType::isDynamic(factor.size))
        return std::nullopt;
      shape.back() *= factor.size;
    }
  }
  auto source = cast<ShapedType>(view.source.getType());
  if (isTooLargeToExpand(shape) &&
      countPositions(shape) > countPositions(source.getShape()))
    return std::nullopt;
  return shape;
}

/// The float constant that `view` rearranges, or nothing if it is another
/// value.
static std::optional<FloatTensor> getFloatTensor(const WeightView &view) {
  std::optional<SmallVector<int64_t>> shape = getStaticShape(view);
  if (!shape)
    return std::nullopt;
  WeightView::Dim rows, columns;
  for (const WeightView::Dim &dim : view.dims)
    llvm::append_range(&dim == &view.dims.back() ? columns : rows, dim);
  return viewFloats(getConstantAttr(view.source), *shape, rows, columns);
}

static LogicalResult foldPackOf(RewriterBase &rewriter, PackOp op,
                                const WeightView &view) {
  std::optional<ConstantBits> codes = ConstantBits::get(view.source);
  std::optional<SmallVector<int64_t>> shape = getStaticShape(view);
  if (!codes || !shape || repeatsElements(view))
    return failure();
  auto dims = llvm::to_vector(llvm::seq<unsigned>(shape->size()));
  std::vector<int64_t> rows = view.getOffsets(ArrayRef(dims).drop_back());
  std::vector<int64_t> columns = view.getOffsets(dims.back());
  auto getCode = [&](int64_t row, int64_t column) {
    return (*codes)[rows[row] + columns[column]];
  };
  foldPack(rewriter, op, *shape, getCode, getResourceName(view));
  return success();
}

/// Folds the range of a whole tensor that calibration has seen.
static LogicalResult foldObservedRange(RewriterBase &rewriter, RangeOp op) {
  auto observer = op.getInput().getDefiningOp<ObserveOp>();
  StatisticsAttr statistics = observer ? observer.getStatisticsAttr() : nullptr;
  const Granularity &granularity = op.getScheme().getGranularity();
  Method method = op.getMethodOrDefault();
  if (!statistics || statistics.getCount() == 0 || granularity.isPerAxis() ||
      granularity.isBlocked() ||
      (method.kind == MethodKind::MovingAverage &&
       method.getParameter() != Statistics::kAveragingConstant))
    return failure();
  qopt::Range range =
      chooseRange(statistics.getValue(), method, op.getScheme().getFormat());
  rewriter.setInsertionPoint(op);
  auto makeBound = [&](float bound) -> Value {
    return arith::ConstantOp::create(
        rewriter, op.getLoc(),
        DenseElementsAttr::get(cast<ShapedType>(op.getMin().getType()), bound));
  };
  rewriter.replaceOp(op, {makeBound(range.min), makeBound(range.max)});
  return success();
}

static LogicalResult fold(RewriterBase &rewriter, Operation *op) {
  if (auto qparams = dyn_cast<QParamsOp>(op))
    return foldQParams(rewriter, qparams, "folded");
  if (auto range = dyn_cast<RangeOp>(op))
    if (succeeded(foldObservedRange(rewriter, range)))
      return success();
  std::optional<WeightView> view = WeightView::trace(op->getOperand(0));
  if (!view)
    return failure();
  if (auto pack = dyn_cast<PackOp>(op))
    return foldPackOf(rewriter, pack, *view);
  std::optional<FloatTensor> input = getFloatTensor(*view);
  if (!input)
    return failure();
  if (auto range = dyn_cast<RangeOp>(op)) {
    foldRange(rewriter, range, *input);
    return success();
  }
  if (repeatsElements(*view))
    return failure();
  return foldQuantize(rewriter, cast<ScaledOpInterface>(op), *input,
                      getResourceName(*view));
}

template <typename... Ops>
static void addFolds(RewritePatternSet &patterns) {
  (patterns.add(
       +[](Ops op, PatternRewriter &rewriter) { return fold(rewriter, op); }),
   ...);
}

void qopt::populateFoldPatterns(RewritePatternSet &patterns) {
  addFolds<RangeOp, QParamsOp, QuantizeOp, FakeQuantizeOp, PackOp>(patterns);
}

namespace {
/// Tracks the ops that are left to fold, since folding one can erase others,
/// and the constants that folding made.
struct FoldListener : RewriterBase::Listener {
  void notifyOperationErased(Operation *op) override { pending.erase(op); }
  void notifyOperationInserted(Operation *op, OpBuilder::InsertPoint) override {
    if (isa<arith::ConstantOp>(op))
      made.insert(op->getResult(0));
  }

  /// Frees the data of `value` if it is an intermediate result, such as the
  /// ranges of a weight, that is no longer used. The context would keep it.
  void release(Value value) const {
    if (!made.contains(value) || !value.use_empty())
      return;
    if (auto data = dyn_cast<DenseResourceElementsAttr>(getConstantAttr(value)))
      data.getRawHandle().getResource()->setBlob(AsmResourceBlob());
  }

  DenseSet<Operation *> pending;
  SetVector<Value> made;
};
} // namespace

void qopt::foldConstants(ModuleOp module) {
  markUnsignedResults(module);
  SmallVector<Operation *> ops;
  module.walk([&](Operation *op) {
    if (isa<RangeOp, QParamsOp, QuantizeOp, FakeQuantizeOp, PackOp>(op))
      ops.push_back(op);
  });
  FoldListener listener;
  listener.pending.insert_range(ops);
  IRRewriter rewriter(module.getContext(), &listener);

  // Producers come first, so one sweep folds whole chains.
  SetVector<Value> operands;
  for (Operation *op : ops) {
    if (!listener.pending.contains(op))
      continue;
    SmallVector<Value> used = op->getOperands();
    if (failed(fold(rewriter, op)))
      continue;
    operands.insert_range(used);
    for (Value value : used)
      listener.release(value);
  }
  if (operands.empty())
    return;
  operands.insert_range(listener.made);
  eraseUnused(operands.getArrayRef());
  dropAnnotationsOutdatedByFolding(module);
}

namespace {
struct FoldPass : qopt::impl::FoldPassBase<FoldPass> {
  void runOnOperation() override { foldConstants(getOperation()); }
};
} // namespace
