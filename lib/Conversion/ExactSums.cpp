//===- ExactSums.cpp - Sums of products that never wrap -------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Conversion/ExactSums.h"

#include "Conversion/ElementMath.h"
#include "Conversion/Retype.h"
#include "mlir/Dialect/Linalg/Transforms/Transforms.h"

#include <array>
#include <limits>

using namespace mlir;
using namespace mlir::qopt;

int32_t qopt::getSignShift(Element element) {
  return element == Element{ElementKind::Unsigned, 8} ? 128 : 0;
}

Value qopt::emitSignedCode(ExprBuilder &b, Value stored, Element element) {
  Value code = emitLoadCode(b, stored, element);
  if (element.kind == ElementKind::Binary)
    return b.sub(b.add(code, code), 1);
  return b.sub(code, getSignShift(element));
}

OutputLoops::OutputLoops(linalg::LinalgOp op)
    : op(op), maps(op.getIndexingMapsArray()),
      extents(op.getNumLoops(), ShapedType::kDynamic) {
  AffineMap result = maps.back();
  rank = result.getNumResults();
  SmallVector<unsigned> order;
  for (unsigned dim : llvm::seq(rank))
    order.push_back(result.getDimPosition(dim));
  for (unsigned loop : llvm::seq(size()))
    if (!result.isFunctionOfDim(loop))
      order.push_back(loop);
  AffineMap toOld =
      inversePermutation(AffineMap::getPermutationMap(order, op.getContext()));
  for (auto [map, operand] : llvm::zip_equal(maps, op->getOpOperands())) {
    map = map.compose(toOld);
    for (auto [expr, extent] :
         llvm::zip_equal(map.getResults(), op.getShape(&operand)))
      if (isa<AffineDimExpr>(expr) && ShapedType::isStatic(extent))
        extents[cast<AffineDimExpr>(expr).getPosition()] = extent;
  }
}

int64_t OutputLoops::getDepth() const {
  ArrayRef<int64_t> window = ArrayRef(extents).drop_front(rank);
  return ShapedType::isDynamicShape(window)
             ? ShapedType::kDynamic
             : ShapedType::getNumElements(window);
}

int64_t qopt::getMaxExactDepth(int64_t lhsBound, int64_t rhsBound) {
  return std::numeric_limits<int32_t>::max() / (lhsBound * rhsBound);
}

namespace {
class SumBuilder {
public:
  SumBuilder(ExprBuilder &b, const OutputLoops &loops, Value lhs, Value rhs)
      : b(b), loops(loops), codes{lhs, rhs},
        result(loops.getOp()->getResult(0)) {}

  Value buildDepth();
  Value buildWhole();
  Value buildBlocks(ArrayRef<unsigned> order, Value count, Value block);
  Value buildChunked(int64_t limit);
  MappedTensor sumOperand(unsigned index, Type type);

private:
  SmallVector<OpFoldResult> getExtents(ArrayRef<unsigned> selected);
  SmallVector<unsigned> getParallelLoops(unsigned index) const;
  MappedTensor onLoops(unsigned index, ArrayRef<unsigned> selected) const;
  AffineMap project(unsigned count, ArrayRef<unsigned> selected) const {
    return AffineMap::getMultiDimMapWithTargets(count, selected,
                                                b.getContext());
  }

  ExprBuilder &b;
  const OutputLoops &loops;
  std::array<Value, 2> codes;
  Value result;
};
} // namespace

SmallVector<OpFoldResult> SumBuilder::getExtents(ArrayRef<unsigned> selected) {
  return llvm::map_to_vector(selected, [&](unsigned loop) -> OpFoldResult {
    if (ShapedType::isStatic(loops.getExtent(loop)))
      return b.getIndexAttr(loops.getExtent(loop));
    if (loop < loops.getRank())
      return b.getExtent(getShapeSource(result), loop);
    AffineExpr expr = b.getAffineDimExpr(loop);
    unsigned index = loops.getMap(1).getResultPosition(expr) ? 1 : 0;
    return b.getExtent(codes[index],
                       *loops.getMap(index).getResultPosition(expr));
  });
}

SmallVector<unsigned> SumBuilder::getParallelLoops(unsigned index) const {
  return llvm::filter_to_vector(llvm::seq(loops.getRank()), [&](unsigned loop) {
    return loops.getMap(index).isFunctionOfDim(loop);
  });
}

/// An operand, mapped from just the `selected` loops.
MappedTensor SumBuilder::onLoops(unsigned index,
                                 ArrayRef<unsigned> selected) const {
  AffineMap all =
      inverseAndBroadcastProjectedPermutation(project(loops.size(), selected));
  return {codes[index], loops.getMap(index).compose(all)};
}

Value SumBuilder::buildDepth() {
  Value depth = b.index(1);
  for (OpFoldResult extent : getExtents(llvm::to_vector(loops.getReductions())))
    depth = b.mul(depth, toValue(b, extent));
  return depth;
}

static Value emitMultiplyAdd(ExprBuilder &b, ValueRange args) {
  Value lhs = b.resize(args[0], b.getI32Type(), /*isSigned=*/true);
  Value rhs = b.resize(args[1], b.getI32Type(), /*isSigned=*/true);
  return b.add(args[2], b.mul(lhs, rhs));
}

/// The named op for a generic contraction, if upstream has one.
static Value giveName(ExprBuilder &b, Value sums) {
  auto op = sums.getDefiningOp<linalg::GenericOp>();
  if (!op)
    return sums;
  SmallVector<AffineMap> maps = op.getIndexingMapsArray();
  DictionaryAttr attributes = op->getDiscardableAttrDictionary();
  IRRewriter rewriter(b);
  rewriter.setInsertionPoint(op);
  Operation *named = nullptr;
  auto isProjection = [](AffineMap map) {
    return map.isProjectedPermutation();
  };
  auto isRead = [&](unsigned loop) {
    return maps[0].isFunctionOfDim(loop) || maps[1].isFunctionOfDim(loop);
  };
  if (llvm::all_of(maps, isProjection) &&
      llvm::all_of(llvm::seq(op.getNumLoops()), isRead))
    named = rewriter.replaceOpWithNewOp<linalg::ContractOp>(
        op, op->getResultTypes(), op.getInputs(), op.getOutputs(),
        op.getIndexingMaps());
  else if (linalg::isaConvolutionOpInterface(op))
    named =
        linalg::specializeGenericOp(rewriter, op).value_or(linalg::LinalgOp());
  if (!named)
    return sums;
  for (NamedAttribute attribute : attributes)
    named->setDiscardableAttr(attribute.getName(), attribute.getValue());
  return named->getResult(0);
}

Value SumBuilder::buildWhole() {
  Value zeros = buildFilledLike(b, result, b.getI32Type(), 0);
  return giveName(b,
                  cloneOnIntegers(b, loops.getOp(), {codes[0], codes[1], zeros},
                                  emitMultiplyAdd));
}

Value SumBuilder::buildBlocks(ArrayRef<unsigned> order, Value count,
                              Value block) {
  // The loops become [those of the result, block, position in the block].
  unsigned rank = loops.getRank();
  SmallVector<MappedTensor> inputs;
  for (unsigned index : {0, 1}) {
    SmallVector<unsigned> kept = getParallelLoops(index);
    auto selected = llvm::to_vector_of<unsigned>(
        llvm::concat<const unsigned>(std::as_const(kept), order));
    MappedTensor source = onLoops(index, selected);
    Value rows = source.tensor;
    if (!source.map.isIdentity())
      rows = buildElementwise(
          b, getExtents(selected), getElementTypeOrSelf(rows), source,
          [](ExprBuilder &, ValueRange args) { return args[0]; });
    auto last = static_cast<int64_t>(kept.size());
    rows = buildCollapsed(b, rows, last, order.size());
    Value padded = b.mul(count, block);
    rows = buildPadded(b, rows, last, padded, 0);
    auto type = cast<RankedTensorType>(rows.getType());
    SmallVector<int64_t> shape(type.getShape());
    shape.back() = getConstantIntValue(padded).value_or(ShapedType::kDynamic);
    rows = buildCast(b, rows, type.clone(shape));
    rows = buildExpanded(b, rows, last,
                         {getAsOpFoldResult(count), getAsOpFoldResult(block)});
    kept.append({rank, rank + 1});
    inputs.push_back({rows, project(rank + 2, kept)});
  }
  SmallVector<OpFoldResult> sizes =
      getExtents(llvm::to_vector(llvm::seq(rank)));
  sizes.push_back(count);
  MappedTensor sums{
      buildFilled(b, sizes, b.getI32Type(), 0),
      b.getMultiDimIdentityMap(rank + 2).getMajorSubMap(rank + 1)};
  return giveName(
      b, buildGeneric(b, inputs, sums, [](ExprBuilder &b, ValueRange args) {
           return SmallVector<Value>{emitMultiplyAdd(b, args)};
         }).getResult(0));
}

/// Adds `term`, sign-extended, to the accumulator `sum`.
static SmallVector<Value> accumulate(ExprBuilder &b, Value sum, Value term) {
  return {b.add(sum, b.resize(term, sum.getType(), /*isSigned=*/true))};
}

/// Cuts each sum into equal chunks of at most `limit` terms.
Value SumBuilder::buildChunked(int64_t limit) {
  // A sum of unknown length may be short, and is padded to whole chunks.
  constexpr int64_t kDynamicChunk = 128;
  bool isStatic = ShapedType::isStatic(loops.getDepth());
  limit = isStatic ? limit : kDynamicChunk;
  Value depth = buildDepth();
  Value count = b.max(b.ceilDiv(depth, limit), 1);
  Value size = isStatic ? b.ceilDiv(depth, count) : b.index(limit);
  Value chunks =
      buildBlocks(llvm::to_vector(loops.getReductions()), count, size);
  MappedTensor input = identity(chunks);
  MappedTensor sums{buildFilledLike(b, result, b.getI64Type(), 0),
                    input.map.dropResult(loops.getRank())};
  return buildGeneric(b, input, sums,
                      [](ExprBuilder &b, ValueRange args) {
                        return accumulate(b, args[1], args[0]);
                      })
      .getResult(0);
}

/// The sums of one operand alone, mapped from the result.
MappedTensor SumBuilder::sumOperand(unsigned index, Type type) {
  SmallVector<unsigned> kept = getParallelLoops(index);
  SmallVector<unsigned> selected = kept;
  llvm::append_range(selected, loops.getReductions());
  MappedTensor input = onLoops(index, selected);
  AffineMap all = b.getMultiDimIdentityMap(selected.size());
  unsigned reductions = selected.size() - kept.size();
  // A sliding window does not give its own extents.
  MappedTensor window;
  if (!input.map.isProjectedPermutation(/*allowZeroInResults=*/true))
    window = {buildEmpty(b,
                         getExtents(ArrayRef(selected).take_back(reductions)),
                         b.getI8Type()),
              all.getMinorSubMap(reductions)};
  MappedTensor sums{buildFilled(b, getExtents(kept), type, 0),
                    all.getSliceMap(0, kept.size())};
  return {buildGeneric(b, {input, window}, sums,
                       [](ExprBuilder &b, ValueRange args) {
                         return accumulate(b, args[2], args[0]);
                       })
              .getResult(0),
          project(loops.getRank(), kept)};
}

Value qopt::buildBlockSums(ExprBuilder &b, const OutputLoops &loops, Value lhs,
                           Value rhs, ArrayRef<unsigned> order, int64_t block) {
  SumBuilder builder(b, loops, lhs, rhs);
  Value count = b.ceilDiv(builder.buildDepth(), block);
  return builder.buildBlocks(order, count, b.index(block));
}

Value qopt::buildExactSums(ExprBuilder &b, const OutputLoops &loops,
                           const IntegerOperand &lhs,
                           const IntegerOperand &rhs) {
  SumBuilder builder(b, loops, lhs.codes, rhs.codes);
  int64_t limit = getMaxExactDepth(lhs.bound, rhs.bound);
  bool fits =
      ShapedType::isStatic(loops.getDepth()) && loops.getDepth() <= limit;
  Value products = fits ? builder.buildWhole() : builder.buildChunked(limit);
  if (!lhs.zeroPoint.tensor && !rhs.zeroPoint.tensor)
    return products;

  // sum (x - zx)(y - zy) = (sum xy - zx sum y) - zy (sum x - K zx). Each term
  // and each bracket is within K times the product of the bounds.
  Type type = getElementTypeOrSelf(products);
  MappedTensor lhsSums, rhsSums;
  Value depth;
  if (rhs.zeroPoint.tensor)
    lhsSums = builder.sumOperand(0, type);
  if (lhs.zeroPoint.tensor)
    rhsSums = builder.sumOperand(1, type);
  if (lhsSums.tensor && rhsSums.tensor)
    depth = b.resize(builder.buildDepth(), type);
  return buildElementwiseLike(
      b, products, type,
      {identity(products), lhs.zeroPoint, rhsSums, rhs.zeroPoint, lhsSums},
      [&](ExprBuilder &b, ValueRange args) {
        Value sum = args[0];
        Value zx = args[1] ? b.resize(args[1], type, true) : Value();
        if (zx)
          sum = b.sub(sum, b.mul(zx, args[2]));
        if (!args[3])
          return sum;
        Value centered = zx ? b.sub(args[4], b.mul(depth, zx)) : args[4];
        return b.sub(sum, b.mul(b.resize(args[3], type, true), centered));
      });
}
