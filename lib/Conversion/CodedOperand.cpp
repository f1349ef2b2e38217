//===- CodedOperand.cpp - The codes behind a float operand ----------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Conversion/CodedOperand.h"

#include "Conversion/OpLowering.h"
#include "Conversion/Retype.h"
#include "Dialect/Folding.h"
#include "Support/Errors.h"
#include "qopt/Model/WeightView.h"
#include "qopt/Numerics/SchemeWord.h"

using namespace mlir;
using namespace mlir::qopt;

std::optional<CodedOperand> CodedOperand::trace(const OutputLoops &loops,
                                                unsigned index) {
  CodedOperand result(loops, index);
  Operation *op = loops.getOp()->getOperand(index).getDefiningOp();
  while (getMovedValues(op).size() == 1 || isa_and_nonnull<ObserveOp>(op)) {
    if (!isa<ObserveOp>(op))
      result.chain.push_back(op);
    op = op->getOperand(0).getDefiningOp();
  }
  if (!isa_and_nonnull<DequantizeOp, FakeQuantizeOp>(op))
    return std::nullopt;
  result.decoder = cast<ScaledOpInterface>(op);
  return result;
}

/// The index into `dim` of the decoded tensor, in terms of the loops; null if
/// the moves in between do not give one.
AffineExpr CodedOperand::getSourceIndex(unsigned dim) const {
  AffineMap map = loops->getMap(index);
  // Casts, transposes and broadcasts can be followed at any shape.
  if (llvm::all_of(chain, llvm::IsaPred<tensor::CastOp, linalg::LinalgOp>)) {
    for (Operation *op : chain)
      if (auto copy = dyn_cast<linalg::LinalgOp>(op))
        map = getMapFromResult(copy, copy->getOpOperand(0)).compose(map);
    return map.getResult(dim);
  }
  std::optional<WeightView> view =
      WeightView::trace(loops->getOp()->getOperand(index));
  if (!view || view->source != decoder->getResult(0))
    return {};

  // An offset into the source is a number in mixed radix. `dim` holds the
  // places [low, high) of it, and each factor of the view holds some others.
  ArrayRef<int64_t> shape = cast<ShapedType>(view->source.getType()).getShape();
  int64_t low = ShapedType::getNumElements(shape.drop_front(dim + 1));
  int64_t high = low * shape[dim];
  AffineExpr sum = getAffineConstantExpr(0, map.getContext());
  for (auto [expr, factors] : llvm::zip_equal(map.getResults(), view->dims)) {
    int64_t inner = 1;
    for (const WeightView::Factor &factor : llvm::reverse(factors)) {
      if (ShapedType::isDynamic(factor.size) && &factor != &factors.front())
        return {};
      int64_t end = factor.stride == 0 ? 0 : factor.stride * factor.size;
      int64_t from = std::max(low, factor.stride);
      int64_t to = std::min(high, end);
      if (from < to) {
        if (from % factor.stride || from % low || to % from || end % to ||
            high % to)
          return {};
        AffineExpr digit = expr.floorDiv(inner * (from / factor.stride));
        if (&factor != &factors.front() || to != end)
          digit = digit % (to / from);
        sum = sum + digit * (from / low);
      }
      inner *= std::max<int64_t>(factor.size, 1);
    }
  }
  return sum;
}

/// Finds the order of the reductions in which `position` counts the terms.
bool CodedOperand::findOrder(AffineExpr position) {
  MLIRContext *context = position.getContext();
  auto getStep = [&](unsigned loop) {
    SmallVector<int64_t> point(loops->size(), 0);
    point[loop] = 1;
    return AffineMap::get(loops->size(), 0, position).compose(point).front();
  };
  order = llvm::to_vector(loops->getReductions());
  llvm::sort(order, [&](unsigned x, unsigned y) {
    return std::pair(-getStep(x), x) < std::pair(-getStep(y), y);
  });
  AffineExpr count = getAffineConstantExpr(0, context);
  for (unsigned loop : order) {
    AffineExpr next = getAffineDimExpr(loop, context);
    int64_t extent = loops->getExtent(loop);
    if (extent == 1)
      position = position.replace(next, getAffineConstantExpr(0, context));
    else if (count == 0)
      count = next;
    else if (ShapedType::isStatic(extent))
      count = count * extent + next;
    else
      return false;
  }
  return simplifyAffineExpr(position - count, loops->size(), 0) == 0;
}

llvm::Error CodedOperand::locateParams() {
  Element element = decoder.getScheme().getFormat().element;
  if (element.kind != ElementKind::Binary &&
      (!element.isInteger() || element.bits > 8))
    return makeError("its codes are {0}, not integers of at most 8 bits",
                     stringify(element));
  for (Operation *op : chain)
    if (std::optional<double> padding = getFloatPadding(op);
        padding && (*padding != 0 || !element.isInteger()))
      return makeError("it is padded with {0}, which has no code", *padding);

  RankedTensorType type = decoder.getInput().getType();
  for (auto [dim, size, extent] : llvm::enumerate(
           decoder.getScheme().getGranularity().getTile(type.getRank()),
           type.getShape())) {
    if (size == Granularity::kWhole)
      continue;
    AffineExpr expr = getSourceIndex(dim);
    if (!expr)
      return makeError("it is moved in a way that its scales cannot follow");
    if (ShapedType::isStatic(extent) && extent <= size) {
      paramIndices.push_back(getAffineConstantExpr(0, type.getContext()));
    } else if (llvm::none_of(loops->getReductions(), [&](unsigned loop) {
                 return expr.isFunctionOfDim(loop);
               })) {
      paramIndices.push_back(expr.floorDiv(size));
    } else if (size > 1 && block == 0 && findOrder(expr)) {
      paramIndices.emplace_back();
      block = size;
    } else {
      return makeError("its scales vary within a sum, and not by blocks");
    }
  }
  return llvm::Error::success();
}

int64_t CodedOperand::getCenteredBound() const {
  const Format &format = decoder.getScheme().getFormat();
  unsigned bits = format.element.bits;
  return format.isAffine() ? (1 << bits) - 1 : 1 << (bits - 1);
}

MappedTensor CodedOperand::getScales(int64_t summed) const {
  MLIRContext *context = decoder->getContext();
  unsigned rank = loops->getRank();
  auto indices = llvm::map_to_vector(paramIndices, [&](AffineExpr expr) {
    return expr ? expr
                : getAffineDimExpr(rank, context).floorDiv(block / summed);
  });
  return {decoder.getScale(),
          AffineMap::get(rank + (summed ? 1 : 0), 0, indices, context)};
}

/// Whether the signed codes of `decoder` may have a zero point other than 0.
static bool needsZeroPoint(ScaledOpInterface decoder) {
  if (!decoder.getZeroPoint())
    return false;
  int32_t shift = getSignShift(decoder.getScheme().getFormat().element);
  std::optional<std::vector<QParams>> params = getConstantParams(decoder);
  return !params || llvm::any_of(*params, [&](QParams each) {
    return each.zeroPoint != shift;
  });
}

IntegerOperand CodedOperand::buildCodes(ExprBuilder &b, bool center) const {
  SchemeAttr scheme = decoder.getScheme();
  Element element = scheme.getFormat().element;
  Value codes = decoder.getInput();
  if (isa<FakeQuantizeOp>(decoder))
    codes = b.make<QuantizeOp>(codes, decoder.getScale(),
                               decoder.getZeroPoint(), scheme);
  Value zeroPoint = needsZeroPoint(decoder) ? decoder.getZeroPoint() : Value();
  // Narrower codes still fit a byte once they are centered.
  center = zeroPoint && (center || element.bits < 8);

  Value decoded = decoder->getResult(0);
  auto type = cast<RankedTensorType>(decoded.getType());
  Type lane = b.getIntegerType(center && element.bits == 8 ? 16 : 8);
  if (center || element != Element{ElementKind::Signed, 8})
    codes = buildElementwiseLike(
        b, decoded, lane,
        {identity(codes),
         {center ? zeroPoint : Value(), getParamMap(scheme, type.getRank())}},
        [&](ExprBuilder &b, ValueRange args) {
          Value code = emitSignedCode(b, args[0], element);
          if (args[1])
            code = b.sub(code, emitSignedCode(b, args[1], element));
          return b.resize(code, lane);
        });
  codes = buildCast(b, codes, type.clone(lane));

  IntegerOperand result;
  result.bound = !zeroPoint && element.bits == 8 ? 128 : getCenteredBound();
  Value offsets;
  if (zeroPoint && !center) {
    offsets = buildMap(b, zeroPoint, b.getI32Type(),
                       [&](ExprBuilder &b, Value stored) {
                         return emitSignedCode(b, stored, element);
                       });
    result.zeroPoint = {offsets, getScales(0).map};
  }
  for (Operation *op : llvm::reverse(chain)) {
    // Padding is real zero. Only parameters for a whole tensor pass a pad.
    Term padding = 0;
    if (offsets && isa<tensor::PadOp>(op))
      padding =
          b.resize(b.make<tensor::ExtractOp>(offsets, ValueRange()), lane);
    codes = cloneMovement(b, op, codes, padding);
  }
  result.codes = codes;
  return result;
}
