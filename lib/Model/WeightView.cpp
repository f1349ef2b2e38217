//===- WeightView.cpp - Looks through rearrangements ----------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "qopt/Model/WeightView.h"

#include "Model/Rearrangement.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "llvm/Support/MathExtras.h"

using namespace mlir;
using namespace mlir::qopt;

using Dims = SmallVector<WeightView::Dim>;

/// Whether `op` copies its one input to its result, through indexing maps.
static bool isCopy(linalg::LinalgOp op) {
  if (!op.hasPureTensorSemantics() || op.getNumDpsInputs() != 1 ||
      op.getNumDpsInits() != 1 || !op.isAllParallelLoops())
    return false;
  SmallVector<AffineMap> maps = op.getIndexingMapsArray();
  Block *body = op.getBlock();
  return isa<RankedTensorType>(op->getOperand(0).getType()) &&
         maps[0].isProjectedPermutation(/*allowZeroInResults=*/true) &&
         maps[1].isPermutation() &&
         body->getTerminator()->getOperand(0) == body->getArgument(0);
}

bool qopt::isRearrangement(Operation *op) {
  if (auto linalgOp = dyn_cast<linalg::LinalgOp>(op))
    return isCopy(linalgOp);
  return isa<tensor::CollapseShapeOp, tensor::ExpandShapeOp, tensor::ReshapeOp,
             tensor::CastOp>(op) &&
         isa<RankedTensorType>(op->getOperand(0).getType()) &&
         isa<RankedTensorType>(op->getResult(0).getType());
}

/// Joins the factors of `dims`, merging neighbours that are contiguous.
static WeightView::Dim concatenate(ArrayRef<WeightView::Dim> dims) {
  WeightView::Dim result;
  for (const WeightView::Dim &dim : dims) {
    for (WeightView::Factor next : dim) {
      bool dynamic = ShapedType::isDynamic(next.size);
      if (result.empty() ||
          result.back().stride != (next.stride ? next.stride * next.size : 0)) {
        result.push_back(next);
        continue;
      }
      WeightView::Factor &last = result.back();
      dynamic |= ShapedType::isDynamic(last.size);
      last = {dynamic ? ShapedType::kDynamic : last.size * next.size,
              next.stride};
    }
  }
  return result;
}

/// Deals `factors` out to dimensions of `shape`, innermost first.
static LogicalResult split(WeightView::Dim factors, ArrayRef<int64_t> shape,
                           Dims &result) {
  Dims dims(shape.size());
  for (auto [dim, extent] : llvm::reverse(llvm::zip_equal(dims, shape))) {
    for (int64_t left = extent; left != 1;) {
      if (factors.empty())
        return failure();
      WeightView::Factor &inner = factors.back();
      // All that is left is one broadcast, whatever its extent.
      if (factors.size() == 1 && inner.stride == 0) {
        dim.insert(dim.begin(), {left, 0});
        break;
      }
      int64_t taken = std::min(left, inner.size);
      if (taken <= 0 || left % taken != 0 || inner.size % taken != 0)
        return failure();
      dim.insert(dim.begin(), {taken, inner.stride});
      left /= taken;
      inner = {inner.size / taken, inner.stride * taken};
      if (inner.size == 1)
        factors.pop_back();
    }
  }
  llvm::append_range(result, dims);
  return success();
}

static Dims applyCopy(linalg::LinalgOp op, const Dims &dims,
                      ArrayRef<int64_t> shape) {
  SmallVector<AffineMap> maps = op.getIndexingMapsArray();
  Dims result(shape.size());
  for (auto [position, loop] : llvm::enumerate(maps[1].getResults())) {
    if (std::optional<unsigned> from = maps[0].getResultPosition(loop))
      result[position] = dims[*from];
    else if (shape[position] != 1)
      result[position] = {{shape[position], 0}};
  }
  return result;
}

/// The dimensions of the result of `op`, given those of its operand.
static FailureOr<Dims> apply(Operation *op, const Dims &dims) {
  ArrayRef<int64_t> shape =
      cast<ShapedType>(op->getResult(0).getType()).getShape();
  if (auto copy = dyn_cast<linalg::LinalgOp>(op))
    return applyCopy(copy, dims, shape);
  if (isa<tensor::CastOp>(op))
    return dims;
  Dims result;
  if (auto collapse = dyn_cast<tensor::CollapseShapeOp>(op)) {
    for (const auto &group : collapse.getReassociationIndices())
      result.push_back(
          concatenate(ArrayRef(dims).slice(group.front(), group.size())));
    return result;
  }
  if (failed(split(concatenate(dims), shape, result)))
    return failure();
  return result;
}

/// The view of `source` as itself.
static std::optional<WeightView> getIdentity(Value source) {
  auto type = dyn_cast<RankedTensorType>(source.getType());
  if (!type || !type.hasStaticShape())
    return std::nullopt;
  WeightView view{source, {}, Dims(type.getRank())};
  int64_t stride = 1;
  for (auto [dim, extent] :
       llvm::reverse(llvm::zip_equal(view.dims, type.getShape()))) {
    if (extent != 1)
      dim.push_back({extent, stride});
    if (llvm::MulOverflow(stride, std::max<int64_t>(extent, 1), stride))
      return std::nullopt;
  }
  return view;
}

std::optional<WeightView> WeightView::trace(Value value) {
  SmallVector<Operation *> ops;
  for (Operation *op = value.getDefiningOp(); op && isRearrangement(op);
       op = value.getDefiningOp()) {
    ops.push_back(op);
    value = op->getOperand(0);
  }
  std::optional<WeightView> view = getIdentity(value);
  for (Operation *op : llvm::reverse(ops)) {
    FailureOr<Dims> dims = view ? apply(op, view->dims) : FailureOr<Dims>();
    if (failed(dims)) {
      view = getIdentity(op->getResult(0));
      continue;
    }
    view->dims = std::move(*dims);
    view->chain.push_back(op);
  }
  return view;
}

bool WeightView::isBroadcast(unsigned dim) const {
  return !dims[dim].empty() && llvm::all_of(dims[dim], [](Factor factor) {
    return factor.stride == 0;
  });
}

std::vector<int64_t> WeightView::getOffsets(ArrayRef<unsigned> selected) const {
  std::vector<int64_t> offsets = {0};
  for (unsigned dim : selected) {
    for (Factor factor : dims[dim]) {
      assert(ShapedType::isStatic(factor.size) && "expected a static extent");
      std::vector<int64_t> next;
      next.reserve(offsets.size() * factor.size);
      for (int64_t outer : offsets)
        for (int64_t i = 0; i < factor.size; ++i)
          next.push_back(outer + i * factor.stride);
      offsets = std::move(next);
    }
  }
  return offsets;
}
