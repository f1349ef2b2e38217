//===- ExtentChecks.cpp - Asserts on dynamic extents ----------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Codegen/Common/Normalize.h"

#include "Codegen/Common/PassSupport.h"
#include "Conversion/LinalgBuilder.h"
#include "llvm/ADT/TypeSwitch.h"
#include "llvm/Support/FormatVariadic.h"

using namespace mlir;
using namespace mlir::qopt;

static void assertAgreement(ExprBuilder &b, Operation *op, Value fits) {
  b.make<cf::AssertOp>(fits, ("the extents of the operands of '" +
                              op->getName().getStringRef() + "' disagree")
                                 .str());
}

/// Whether `expr` can fall as a loop advances, by a negative term or a modulus.
static bool canFall(AffineExpr expr) {
  bool found = false;
  expr.walk([&](AffineExpr part) {
    auto constant = dyn_cast<AffineConstantExpr>(part);
    found |= part.getKind() == AffineExprKind::Mod ||
             (constant && constant.getValue() < 0);
  });
  return found;
}

using Iteration = SmallVector<OpFoldResult>;

/// The iterations in which `expr` is least and greatest: the `last` one, and if
/// it can fall, those where loops are at their start or just short of a
/// modulus.
static SmallVector<Iteration> getExtremes(ExprBuilder &b, AffineExpr expr,
                                          const Iteration &last) {
  SmallVector<Iteration> iterations = {last};
  if (!canFall(expr))
    return iterations;
  for (auto [loop, end] : llvm::enumerate(last)) {
    if (!expr.isFunctionOfDim(loop))
      continue;
    SmallVector<OpFoldResult> stops = {b.getIndexAttr(0)};
    expr.walk([&, loop = loop, end = end](AffineExpr part) {
      if (part.getKind() != AffineExprKind::Mod || !part.isFunctionOfDim(loop))
        return;
      if (auto modulus = dyn_cast<AffineConstantExpr>(
              cast<AffineBinaryOpExpr>(part).getRHS()))
        stops.push_back(b.min(toValue(b, end), modulus.getValue() - 1));
    });
    for (Iteration iteration : SmallVector<Iteration>(iterations)) {
      for (OpFoldResult stop : stops) {
        iteration[loop] = stop;
        iterations.push_back(iteration);
      }
    }
  }
  return iterations;
}

/// Asserts that every operand is as large as the loops take it to be.
static void checkExtents(RewriterBase &rewriter, linalg::LinalgOp op) {
  // Of static shapes, the verifier tries the first and the last iteration.
  if (!op.hasPureTensorSemantics() ||
      (!op.hasDynamicShape() &&
       llvm::none_of(op.getLoopsToShapesMap().getResults(), canFall)))
    return;
  ExprBuilder b(rewriter, op.getLoc());
  SmallVector<OpFoldResult> lastIndices;
  Value empty = b.constant(b.getI1Type(), 0);
  SmallVector<Value> loops;
  for (Range range : op.createLoopRanges(b, op.getLoc())) {
    loops.push_back(toValue(b, range.size));
    lastIndices.push_back(b.sub(loops.back(), 1));
    empty = b.bitOr(empty, b.less(loops.back(), 1));
  }
  Value fits = b.constant(b.getI1Type(), 1);
  for (OpOperand &operand : op->getOpOperands()) {
    AffineMap map = op.getMatchingIndexingMap(&operand);
    for (auto [dim, expr] : llvm::enumerate(map.getResults())) {
      Value extent = b.getExtent(operand.get(), static_cast<int64_t>(dim));
      if (auto loop = dyn_cast<AffineDimExpr>(expr)) {
        fits = b.bitAnd(fits, b.equal(extent, loops[loop.getPosition()]));
        continue;
      }
      for (const Iteration &iteration : getExtremes(b, expr, lastIndices)) {
        Value index =
            toValue(b, affine::makeComposedFoldedAffineApply(
                           b, op.getLoc(), map.getSubMap(dim), iteration));
        Value inside =
            b.fold<arith::CmpIOp>(arith::CmpIPredicate::ult, index, extent);
        fits = b.bitAnd(fits, b.bitOr(empty, inside));
      }
    }
  }
  assertAgreement(b, op, fits);
}

void qopt::assertValidSizes(ExprBuilder &b, Operation *op,
                            ArrayRef<OpFoldResult> sizes) {
  // The extents of other tensors need no check, and they are the usual case.
  if (llvm::all_of(sizes, [](OpFoldResult size) {
        auto value = dyn_cast<Value>(size);
        return getConstantIntValue(size).value_or(-1) >= 0 ||
               (value && value.getDefiningOp<tensor::DimOp>());
      }))
    return;
  Type element = getElementTypeOrSelf(op->getResult(0));
  constexpr unsigned kWidestBits = 128;
  unsigned bits =
      element.isIntOrFloat() ? element.getIntOrFloatBitWidth() : kWidestBits;
  Value room = b.index(std::numeric_limits<int64_t>::max() /
                       llvm::bit_ceil(llvm::divideCeil(bits, 8U)));
  // Constants first, so that their share folds.
  SmallVector<OpFoldResult> ordered(sizes);
  llvm::partition(ordered, [](OpFoldResult size) {
    return getConstantIntValue(size).has_value();
  });
  Value fits = b.constant(b.getI1Type(), 1);
  for (OpFoldResult size : ordered) {
    Value extent = toValue(b, size);
    fits = b.bitAnd(
        fits, b.fold<arith::CmpIOp>(arith::CmpIPredicate::ule, extent, room));
    room = b.div(room, b.max(extent, 1));
  }
  b.make<cf::AssertOp>(fits, ("an extent of '" + op->getName().getStringRef() +
                              "' is negative or too large")
                                 .str());
}

/// Checks the extents that an op takes as operands.
static void checkGivenSizes(RewriterBase &rewriter, Operation *op,
                            ValueRange dynamic) {
  ExprBuilder b(rewriter, op->getLoc());
  auto type = cast<ShapedType>(op->getResultTypes()[0]);
  assertValidSizes(b, op, getMixedValues(type.getShape(), dynamic, b));
}

/// Asserts that each dimension expands to as many elements as it has.
static void checkExpansion(RewriterBase &rewriter, tensor::ExpandShapeOp op) {
  if (op.getType().hasStaticShape() && op.getSrcType().hasStaticShape())
    return;
  ExprBuilder b(rewriter, op.getLoc());
  SmallVector<OpFoldResult> sizes = op.getMixedOutputShape();
  assertValidSizes(b, op, sizes);
  Value fits = b.constant(b.getI1Type(), 1);
  for (auto [dim, group] : llvm::enumerate(op.getReassociationIndices())) {
    Value count = b.index(1);
    for (int64_t part : group)
      count = b.mul(count, toValue(b, sizes[part]));
    Value extent = b.getExtent(op.getSrc(), static_cast<int64_t>(dim));
    fits = b.bitAnd(fits, b.equal(count, extent));
  }
  b.make<cf::AssertOp>(fits,
                       "'tensor.expand_shape' changes the number of elements");
}

/// Asserts that the operands have the same extents, other than
/// in the dimension `except`.
static void checkSameExtents(RewriterBase &rewriter, Operation *op,
                             int64_t except = -1) {
  ExprBuilder b(rewriter, op->getLoc());
  Value first = op->getOperand(0);
  Value fits = b.constant(b.getI1Type(), 1);
  for (int64_t dim : llvm::seq(cast<ShapedType>(first.getType()).getRank()))
    if (dim != except)
      for (Value other : op->getOperands().drop_front())
        fits = b.bitAnd(
            fits, b.equal(b.getExtent(first, dim), b.getExtent(other, dim)));
  assertAgreement(b, op, fits);
}

/// Asserts that `extent` is what the type of the result claims for `dim`.
static void checkResultExtent(ExprBuilder &b, Operation *op, int64_t dim,
                              Value extent) {
  int64_t claimed = cast<ShapedType>(op->getResultTypes()[0]).getDimSize(dim);
  if (ShapedType::isStatic(claimed))
    b.make<cf::AssertOp>(
        b.equal(extent, claimed),
        llvm::formatv("'{0}' requires the extent {1} in dimension {2}",
                      op->getName().getStringRef(), claimed, dim)
            .str());
}

/// Asserts that the rank and the extents that a cast makes static are what it
/// claims.
static void checkCast(RewriterBase &rewriter, Operation *op) {
  auto to = dyn_cast<RankedTensorType>(op->getResultTypes()[0]);
  if (!to)
    return;
  Value source = op->getOperand(0);
  while (isa<UnrankedTensorType>(source.getType()) &&
         source.getDefiningOp<tensor::CastOp>())
    source = source.getDefiningOp()->getOperand(0);
  auto from = cast<TensorType>(source.getType());
  ExprBuilder b(rewriter, op->getLoc());
  if (!from.hasRank() || from.getRank() != to.getRank()) {
    b.make<cf::AssertOp>(b.equal(b.fold<tensor::RankOp>(source), to.getRank()),
                         llvm::formatv("'{0}' requires the rank {1}",
                                       op->getName().getStringRef(),
                                       to.getRank())
                             .str());
    if (from.hasRank())
      return;
  }
  for (int64_t dim : llvm::seq(to.getRank()))
    if (!to.isDynamicDim(dim) &&
        (!from.hasRank() || from.getDimSize(dim) != to.getDimSize(dim)))
      checkResultExtent(b, op, dim, b.getExtent(source, dim));
}

static void checkConcat(RewriterBase &rewriter, tensor::ConcatOp op) {
  auto joined = static_cast<int64_t>(op.getDim());
  checkSameExtents(rewriter, op, joined);
  ExprBuilder b(rewriter, op.getLoc());
  for (int64_t dim : llvm::seq(op.getRank())) {
    Value extent = b.getExtent(op.getInputs().front(), dim);
    if (dim == joined)
      for (Value input : op.getInputs().drop_front())
        extent = b.add(extent, b.getExtent(input, dim));
    checkResultExtent(b, op, dim, extent);
  }
}

static void checkPad(RewriterBase &rewriter, tensor::PadOp op) {
  ExprBuilder b(rewriter, op.getLoc());
  for (Value amount : op->getOperands().drop_front())
    b.make<cf::AssertOp>(b.greater(amount, -1),
                         "'tensor.pad' cannot pad by a negative amount");
  for (auto [dim, low, high] :
       llvm::zip_equal(llvm::seq(op.getType().getRank()), op.getMixedLowPad(),
                       op.getMixedHighPad()))
    checkResultExtent(b, op, dim,
                      b.add(b.getExtent(op.getSource(), dim),
                            b.add(toValue(b, low), toValue(b, high))));
}

/// Asserts that a slice lies within `whole`, and has the extents of `part` if
/// that is given.
static void checkSlice(RewriterBase &rewriter,
                       OffsetSizeAndStrideOpInterface op, Value whole,
                       Value part = {},
                       const llvm::SmallBitVector &dropped = {}) {
  ExprBuilder b(rewriter, op.getLoc());
  // Unsigned, so that a negative number is too large.
  auto atMost = [&](Value x, Value y) {
    return b.fold<arith::CmpIOp>(arith::CmpIPredicate::ule, x, y);
  };
  Value fits = b.constant(b.getI1Type(), 1);
  int64_t partDim = 0;
  for (auto [dim, offset, size, stride] : llvm::enumerate(
           op.getMixedOffsets(), op.getMixedSizes(), op.getMixedStrides())) {
    Value extent = b.getExtent(whole, static_cast<int64_t>(dim));
    Value first = toValue(b, offset);
    Value count = toValue(b, size);
    Value inside;
    if (isOneInteger(stride)) {
      // In this form the check of a whole dimension folds away.
      inside = atMost(count, b.sub(extent, first));
    } else {
      Value last = b.add(first, b.mul(b.sub(count, 1), toValue(b, stride)));
      inside = b.bitOr(
          b.equal(count, 0),
          b.bitAnd(b.bitAnd(b.less(first, extent), b.greater(count, 0)),
                   b.bitAnd(b.less(last, extent), b.greater(last, -1))));
    }
    if (!isZeroInteger(offset))
      inside = b.bitAnd(inside, atMost(first, extent));
    fits = b.bitAnd(fits, inside);
    if (part && !dropped[dim])
      fits = b.bitAnd(fits, b.equal(count, b.getExtent(part, partDim++)));
  }
  b.make<cf::AssertOp>(
      fits, ("the slice of '" + op->getName().getStringRef() + "' does not fit")
                .str());
}

void qopt::emitExtentChecks(RewriterBase &rewriter, Operation *op) {
  llvm::TypeSwitch<Operation *>(op)
      .Case([&](linalg::LinalgOp typed) { checkExtents(rewriter, typed); })
      .Case([&](linalg::SoftmaxOp softmax) {
        if (softmax.hasPureTensorSemantics())
          checkSameExtents(rewriter, op);
      })
      .Case([&](bufferization::MaterializeInDestinationOp) {
        if (llvm::all_of(op->getOperandTypes(),
                         llvm::IsaPred<RankedTensorType>))
          checkSameExtents(rewriter, op);
      })
      .Case([&](tensor::ConcatOp concat) { checkConcat(rewriter, concat); })
      .Case([&](tensor::PadOp pad) { checkPad(rewriter, pad); })
      .Case([&](tensor::ExtractSliceOp slice) {
        checkSlice(rewriter, slice, slice.getSource());
      })
      .Case([&](tensor::InsertSliceOp slice) {
        checkSlice(rewriter, slice, slice.getDest(), slice.getSource(),
                   slice.getDroppedDims());
      })
      .Case(
          [&](tensor::ExpandShapeOp typed) { checkExpansion(rewriter, typed); })
      .Case<tensor::CastOp, tensor::BitcastOp>(
          [&](Operation *) { checkCast(rewriter, op); })
      .Case<tensor::EmptyOp, tensor::GenerateOp>([&](Operation *) {
        checkGivenSizes(rewriter, op, op->getOperands());
      })
      .Case([&](tensor::SplatOp splat) {
        checkGivenSizes(rewriter, op, splat.getDynamicSizes());
      });
}
