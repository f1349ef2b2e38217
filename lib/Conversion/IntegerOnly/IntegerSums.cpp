//===- IntegerSums.cpp - Contractions and sums ----------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Conversion/IntegerOnly/IntegerValues.h"

#include "Conversion/ExactSums.h"
#include "Conversion/Retype.h"
#include "Dialect/Folding.h"
#include "Support/Errors.h"
#include "qopt/Model/WeightView.h"
#include "qopt/Numerics/SchemeWord.h"

#include <cmath>

using namespace mlir;
using namespace mlir::qopt;

namespace {
/// An operand of a contraction. Its tables are over the result.
struct ScaledOperand {
  IntegerOperand integers;
  RealTable scale;
  RealTable zeroPoint;
  /// Of a weight: the sum of its codes less the zero point.
  std::optional<RealTable> sums;
};
} // namespace

/// The view of `operand`, if that is a weight in any form.
static std::optional<WeightView> viewWeight(Value operand) {
  std::optional<WeightView> view = WeightView::trace(operand);
  if (!view)
    return std::nullopt;
  Value stored = view->source;
  if (isa_and_nonnull<DequantizeOp, WidenOp>(stored.getDefiningOp()))
    stored = stored.getDefiningOp()->getOperand(0);
  return ConstantBits::get(stored) ? view : std::nullopt;
}

/// Stores the codes of a weight as signed bytes, laid out as the op reads them.
static llvm::Expected<ScaledOperand> readWeight(ExprBuilder &b,
                                                const OutputLoops &loops,
                                                unsigned index,
                                                const WeightView &view) {
  auto decoder = view.source.getDefiningOp<DequantizeOp>();
  if (!decoder)
    return makeError("its weight is not quantized");
  Element element = decoder.getScheme().getFormat().element;
  bool isBinary = element.kind == ElementKind::Binary;
  if (!isBinary && (!element.isInteger() || element.bits > 8))
    return makeError(
        "its weight is {0}, and must be integers of at most 8 bits",
        stringify(element));
  std::optional<std::vector<QParams>> params = getConstantParams(decoder);
  AffineMap map = loops.getMap(index);
  if (!params || !map.isProjectedPermutation(/*allowZeroInResults=*/true))
    return makeError("its weight has scales that are not constant, or a window "
                     "slides over it");

  // Dimensions that only repeat the weight for each row are not stored.
  SmallVector<unsigned> stored, channels, summed;
  SmallVector<int64_t> storedShape, channelShape;
  SmallVector<AffineExpr> channelLoops;
  for (auto [dim, expr, factors] :
       llvm::enumerate(map.getResults(), view.dims)) {
    auto loop = dyn_cast<AffineDimExpr>(expr);
    bool isSummed = loop && loop.getPosition() >= loops.getRank();
    if (!isSummed && view.isBroadcast(dim))
      continue;
    int64_t extent = 1;
    for (WeightView::Factor factor : factors) {
      if (ShapedType::isDynamic(factor.size))
        return makeError("its weight has a dynamic extent");
      extent *= factor.size;
    }
    stored.push_back(dim);
    storedShape.push_back(extent);
    (isSummed ? summed : channels).push_back(dim);
    if (!isSummed) {
      channelShape.push_back(extent);
      channelLoops.push_back(expr);
    }
  }

  ConstantBits bits = *ConstantBits::get(decoder.getInput());
  int32_t shift = getSignShift(element);
  auto getCode = [&](int64_t offset) {
    int32_t code = extendCode(bits[offset], element);
    return isBinary ? 2 * code - 1 : code - shift;
  };
  std::vector<double> scales, zeroPoints, sums;
  std::vector<int64_t> terms = view.getOffsets(summed);
  for (int64_t first : view.getOffsets(channels)) {
    int64_t group = getParamIndex(decoder, first);
    int32_t zeroPoint = (*params)[group].zeroPoint - shift;
    int64_t sum = 0;
    for (int64_t term : terms) {
      if (getParamIndex(decoder, first + term) != group)
        return makeError("the scales of its weight vary within a sum; quantize "
                         "it by tensor or by channel");
      sum += getCode(first + term) - zeroPoint;
    }
    scales.push_back((*params)[group].scale);
    zeroPoints.push_back(zeroPoint);
    sums.push_back(static_cast<double>(sum));
  }

  StringRef layer = decoder.getOrigin() ? decoder.getOrigin()->getLayer() : "w";
  Value codes = b.make<arith::ConstantOp>(makeFilledAttr(
      RankedTensorType::get(storedShape, b.getI8Type()), layer + "_i8",
      [&](MutableArrayRef<char> bytes) {
        for (auto [byte, offset] : llvm::zip(bytes, view.getOffsets(stored)))
          byte = static_cast<char>(getCode(offset));
      }));
  Value operand = loops.getOp()->getOperand(index);
  if (stored.size() != view.dims.size())
    codes = buildElementwiseLike(
        b, operand, b.getI8Type(),
        {{codes, AffineMap::getMultiDimMapWithTargets(view.dims.size(), stored,
                                                      b.getContext())}},
        [](ExprBuilder &, ValueRange args) { return args[0]; });

  AffineMap toChannels =
      AffineMap::get(loops.getRank(), 0, channelLoops, b.getContext());
  auto overResult = [&](std::vector<double> &values) {
    return RealTable(channelShape, std::move(values)).remap(toChannels);
  };
  return ScaledOperand{{codes, {}, 0},
                       overResult(scales),
                       overResult(zeroPoints),
                       overResult(sums)};
}

static bool hasNoElements(Operation *op) {
  return llvm::any_of(op->getOperandTypes(), [](Type type) {
    return llvm::is_contained(cast<ShapedType>(type).getShape(), 0);
  });
}

FailureOr<FixedPoint> IntegerValues::addInitialValue(linalg::LinalgOp op,
                                                     Addend sums) {
  FailureOr<FixedPoint> initial = getFixed(op.getDpsInits().front());
  if (failed(initial))
    return failure();
  ExprBuilder b = getBuilder(op->getResult(0));
  return addValues(FixedPoint::get(b, std::move(sums)), std::move(*initial),
                   op->getResult(0));
}

FailureOr<FixedPoint> IntegerValues::convertProducts(linalg::LinalgOp op) {
  OutputLoops loops(op);
  if (ShapedType::isDynamic(loops.getDepth()) || hasNoElements(op))
    return refuse(op) << "its sums must have a static length, and its operands "
                         "some elements";
  ExprBuilder b = getBuilder(op->getResult(0));
  std::array<ScaledOperand, 2> operands;
  for (auto [index, operand] : llvm::enumerate(operands))
    if (std::optional<WeightView> view = viewWeight(op->getOperand(index)))
      if (llvm::Error error =
              readWeight(b, loops, index, *view).moveInto(operand))
        return refuse(op) << toString(std::move(error));
  for (auto [index, operand] : llvm::enumerate(operands)) {
    if (operand.sums)
      continue;
    FailureOr<GridTensor> bytes =
        getBytes(op->getOperand(index), op, "its input");
    if (failed(bytes))
      return failure();
    operand = {{bytes->codes, {}, 0},
               bytes->grid.scale,
               bytes->grid.zeroPoint,
               std::nullopt};
  }

  // Against a weight, a zero point costs nothing at run time:
  // sum (x - zx)(w - zw) = sum x (w - zw) - zx sum (w - zw).
  auto &[lhs, rhs] = operands;
  const ScaledOperand *folded = rhs.sums ? &lhs : lhs.sums ? &rhs : nullptr;
  Addend sums;
  if (folded)
    sums.correction =
        folded->zeroPoint * *(folded == &lhs ? rhs : lhs).sums * -1;
  sums.scale = lhs.scale * rhs.scale;
  sums.bound = static_cast<double>(loops.getDepth());
  for (ScaledOperand &operand : operands) {
    double bound = 128 + operand.zeroPoint.getMagnitude();
    operand.integers.bound = static_cast<int64_t>(bound);
    sums.bound *= bound;
    if (&operand != folded && !operand.zeroPoint.is(0))
      operand.integers.zeroPoint =
          buildTable(b, operand.zeroPoint, b.getI32Type(), loops.getRank());
  }
  sums.integers =
      identity(buildExactSums(b, loops, lhs.integers, rhs.integers));
  return addInitialValue(op, std::move(sums));
}

FailureOr<FixedPoint> IntegerValues::convertSum(linalg::LinalgOp op) {
  SmallVector<unsigned> reductions;
  op.getReductionDims(reductions);
  SmallVector<int64_t> extents = op.getStaticLoopRanges();
  double count = 1;
  for (unsigned loop : reductions) {
    if (ShapedType::isDynamic(extents[loop]))
      return refuse(op) << "its sums must have a static length";
    count *= static_cast<double>(extents[loop]);
  }
  FailureOr<GridTensor> input = getUnrounded(op->getOperand(0));
  if (failed(input))
    return failure();
  Addend sums{{},
              -count * input->grid.zeroPoint,
              input->grid.scale,
              count * input->grid.getBound()};

  Value result = op->getResult(0);
  ExprBuilder b = getBuilder(result);
  // The codes of a 16-bit scheme can exceed their distance from the zero point.
  double largest = sums.bound + sums.correction.getMagnitude();
  Type element = b.getIntegerType(largest <= kMaxMagnitude ? 32 : 64);
  SmallVector<Value> operands = {input->codes};
  for (Value window : op->getOperands().drop_front().drop_back())
    operands.push_back(buildEmptyLike(b, window, b.getI8Type()));
  operands.push_back(buildFilledLike(b, result, element, 0));
  sums.integers = identity(
      cloneOnIntegers(b, op, operands, [&](ExprBuilder &b, ValueRange args) {
        return b.add(args.back(),
                     b.resize(args.front(), element, /*isSigned=*/true));
      }));
  return addInitialValue(op, std::move(sums));
}
