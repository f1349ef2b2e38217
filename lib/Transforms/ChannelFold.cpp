//===- ChannelFold.cpp - Divides channels by scales -----------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Transforms/ChannelFold.h"

#include "Dialect/Folding.h"
#include "Transforms/RewriteUtils.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/Tensor/Utils/Utils.h"
#include "mlir/IR/Matchers.h"

#include <cmath>

using namespace mlir;
using namespace mlir::qopt;

bool qopt::readsElements(OpOperand &use) {
  auto op = dyn_cast<linalg::LinalgOp>(use.getOwner());
  if (op && op.isDpsInit(&use))
    return op.payloadUsesValueFromOperand(&use) ||
           !op.getMatchingIndexingMap(&use).isPermutation();
  return !isa<tensor::DimOp>(use.getOwner());
}

void qopt::replaceViewedConstant(OpOperand &use, const WeightView &view,
                                 TypedAttr constant) {
  OpBuilder builder(view.source.getDefiningOp());
  Value value =
      arith::ConstantOp::create(builder, view.source.getLoc(), constant);
  for (Operation *op : view.chain) {
    builder.setInsertionPoint(op);
    value = cloneOn(builder, op, value);
  }
  Value old = use.get();
  use.set(value);
  eraseUnused(old);
}

TypedAttr qopt::makeFloatsAttr(ShapedType type, ArrayRef<float> values,
                               const Twine &name) {
  return makeFilledAttr(type, name, [&](auto out) {
    storeTensor(FloatTensor(values.data(), FloatFormat::F32, type.getShape()),
                *getFloatFormat(type.getElementType()), out);
  });
}

bool qopt::dividesExactly(float value, float scale, FloatFormat format) {
  float quotient = value / scale;
  if (scale == 1 || value == 0 || !std::isfinite(value))
    return true;
  if (format == FloatFormat::F32)
    return std::isnormal(quotient);
  FloatLayout layout = format == FloatFormat::F16 ? kF16Layout : kBF16Layout;
  return static_cast<double>(
             widenFloat(narrowFloat(quotient, layout), layout)) *
             scale ==
         value;
}

//===----------------------------------------------------------------------===//
// Scalars
//===----------------------------------------------------------------------===//

namespace {
/// What becomes of a scalar when some operands of its linalg op are divided.
enum class Response : uint8_t {
  Unchanged,
  Divided,
  /// Both at once: it is zero or infinite.
  Either,
  Neither
};
} // namespace

/// Whether dividing any element of `value` by a positive scale gives itself.
static bool ignoresScale(Value value) {
  auto isFixed = [](const APFloat &x) { return x.isZero() || x.isInfinity(); };
  APFloat constant(0.0);
  if (matchPattern(value, m_ConstantFloat(&constant)))
    return isFixed(constant);
  Operation *op = value.getDefiningOp();
  if (isa_and_nonnull<linalg::FillOp, tensor::SplatOp, arith::ExtFOp,
                      arith::TruncFOp>(op) ||
      ChannelMap::isReshape(op))
    return ignoresScale(op->getOperand(0));
  std::optional<WeightView> view = WeightView::trace(value);
  if (view && !view->chain.empty())
    return ignoresScale(view->source);
  return isa_and_nonnull<tensor::EmptyOp>(op);
}

/// The response of a sum, a maximum or a choice of two values.
static Response joinResponses(Response a, Response b) {
  if (a == Response::Either || a == b)
    return b;
  return b == Response::Either ? a : Response::Neither;
}

static Response getResponse(Operation *op, ArrayRef<Response> operands) {
  if (op->getNumRegions() != 0)
    return Response::Neither;
  if (isa<arith::NegFOp, arith::ExtFOp, arith::TruncFOp, math::AbsFOp>(op))
    return operands[0];
  if (isa<arith::AddFOp, arith::SubFOp, arith::MaximumFOp, arith::MaxNumFOp,
          arith::MinimumFOp, arith::MinNumFOp>(op))
    return joinResponses(operands[0], operands[1]);
  if (isa<arith::SelectOp>(op))
    return joinResponses(operands[1], operands[2]);
  if (isa<arith::CmpFOp>(op))
    return joinResponses(operands[0], operands[1]) == Response::Neither
               ? Response::Neither
               : Response::Unchanged;
  ptrdiff_t divided = llvm::count(operands, Response::Divided);
  if (divided == 0)
    return Response::Unchanged;
  bool isLinear = isa<arith::MulFOp>(op) ||
                  (isa<arith::DivFOp>(op) && operands[0] == Response::Divided);
  return isLinear && divided == 1 ? Response::Divided : Response::Neither;
}

//===----------------------------------------------------------------------===//
// Tensors
//===----------------------------------------------------------------------===//

namespace {
/// Finds the constants to change, and then changes them.
class DivisionFolder {
public:
  DivisionFolder(ArrayRef<float> scales, FoldableWeights &weights)
      : scales(scales), weights(weights) {}

  /// Plans the division of `value`, whose readers the caller has checked.
  bool divideValue(Value value, const ChannelMap &map);
  void apply();

private:
  /// A constant's new elements, or with `layer` the divisors of its rows.
  struct Edit {
    OpOperand *use;
    const Layer *layer;
    std::vector<float> values;
  };

  bool divideUse(OpOperand &use, const ChannelMap &map);
  bool divideConstant(OpOperand &use, const WeightView &view,
                      const ChannelMap &map);
  bool divideRows(const Layer &layer, const ChannelMap &map);
  bool divideSlice(tensor::ExtractSliceOp op, const ChannelMap &map);
  bool divideLinalg(linalg::LinalgOp op, const ChannelMap &map);
  bool dividesYield(linalg::LinalgOp op, ArrayRef<OpOperand *> divided) const;
  bool commutesWithRounding(Type type) const;
  float getScale(int32_t channel) const {
    return channel == ChannelMap::kNone ? 1 : scales[channel];
  }

  ArrayRef<float> scales;
  FoldableWeights &weights;
  std::vector<Edit> edits;
  /// Bounds the search, which backtracks.
  int stepsLeft = 256;
};
} // namespace

/// Whether computing a divided value in `type` gives the divided result. Below
/// f32 that needs powers of two, and in f16 such as cannot overflow.
bool DivisionFolder::commutesWithRounding(Type type) const {
  if (type.isF32() || type.isF64())
    return true;
  return getFloatFormat(type) && llvm::all_of(scales, [&](float scale) {
           return scale == std::ldexp(1.0F, std::ilogb(scale)) &&
                  (scale >= 1 || type.isBF16());
         });
}

bool DivisionFolder::divideConstant(OpOperand &use, const WeightView &view,
                                    const ChannelMap &map) {
  auto type = cast<ShapedType>(view.source.getType());
  int64_t count = type.getNumElements();
  // Anything larger is a table or a splat, whose copy would cost more than a
  // multiply.
  if (count > static_cast<int64_t>(map.channels.size()))
    return false;
  std::optional<FloatTensor> data = viewFloats<FloatTensor::Steps>(
      getConstantAttr(view.source), count, {}, {{count, 1}});
  auto channels = map.getChannelsByOffset(
      view, llvm::to_vector(llvm::seq<unsigned>(view.dims.size())));
  if (!data || !channels)
    return false;
  std::vector<float> values(count);
  data->read(0, 1, 0, count, values.data());
  FloatFormat format = *getFloatFormat(type.getElementType());
  for (auto [offset, channel] : *channels) {
    if (!dividesExactly(values[offset], getScale(channel), format))
      return false;
    values[offset] /= getScale(channel);
  }
  edits.push_back({&use, nullptr, std::move(values)});
  return true;
}

bool DivisionFolder::divideRows(const Layer &layer, const ChannelMap &map) {
  const Contraction &contraction = *layer.contraction;
  SmallVector<unsigned> dims = contraction.getWeightDims(contraction.groups);
  llvm::append_range(dims, contraction.getWeightDims(contraction.columns));
  auto channels = map.getChannelsByOffset(layer.view, dims);
  if (!channels)
    return false;
  std::vector<float> divisors;
  for (int64_t offset : WeightView{{}, {}, {layer.rowFactors}}.getOffsets(0))
    divisors.push_back(getScale(channels->at(offset)));
  if (!weights.canDivideRows(layer, divisors))
    return false;
  edits.push_back({layer.weight, &layer, std::move(divisors)});
  return true;
}

bool DivisionFolder::divideUse(OpOperand &use, const ChannelMap &map) {
  Value value = use.get();
  const Layer *layer = weights.getLayer(use.getOwner());
  if (layer && &use == layer->weight)
    return divideRows(*layer, map);
  if (ignoresScale(value))
    return true;
  std::optional<WeightView> view = WeightView::trace(value);
  if (view && getConstantAttr(view->source))
    return divideConstant(use, *view, map);
  return llvm::count_if(value.getUses(), readsElements) == 1 &&
         divideValue(value, map);
}

/// A fused query, key and value is read by slices that do not overlap.
bool DivisionFolder::divideSlice(tensor::ExtractSliceOp op,
                                 const ChannelMap &map) {
  auto isApart = [&](OpOperand &use) {
    if (use.getOwner() == op || !readsElements(use))
      return true;
    auto other = dyn_cast<tensor::ExtractSliceOp>(use.getOwner());
    if (!other || !other.hasUnitStride())
      return false;
    for (auto [period, begin, size, otherBegin, otherSize] : llvm::zip_equal(
             map.periods, op.getStaticOffsets(), op.getStaticSizes(),
             other.getStaticOffsets(), other.getStaticSizes()))
      if (period != 1 && otherBegin >= 0 && otherSize >= 0 &&
          (begin + size <= otherBegin || otherBegin + otherSize <= begin))
        return true;
    return false;
  };
  std::optional<ChannelMap> whole = map.beforeSlice(op);
  return whole && llvm::all_of(op.getSource().getUses(), isApart) &&
         divideValue(op.getSource(), *whole);
}

bool DivisionFolder::dividesYield(linalg::LinalgOp op,
                                  ArrayRef<OpOperand *> divided) const {
  DenseMap<Value, Response> responses;
  for (OpOperand &operand : op->getOpOperands()) {
    Response &response = responses[op.getMatchingBlockArgument(&operand)];
    if (llvm::is_contained(divided, &operand))
      response = Response::Divided;
    else if (ignoresScale(operand.get()))
      response = Response::Either;
  }
  auto lookUp = [&](Value value) {
    if (auto known = responses.find(value); known != responses.end())
      return known->second;
    return ignoresScale(value) ? Response::Either : Response::Unchanged;
  };
  for (Operation &scalar : op.getBlock()->without_terminator()) {
    if (isa<arith::ConstantOp>(scalar))
      continue;
    Response response =
        getResponse(&scalar, llvm::map_to_vector(scalar.getOperands(), lookUp));
    if (response == Response::Neither)
      return false;
    for (Value result : scalar.getResults())
      responses[result] = response;
  }
  return lookUp(op.getBlock()->getTerminator()->getOperand(0)) ==
             Response::Divided &&
         llvm::all_of(responses, [&](const auto &entry) {
           return entry.second != Response::Divided ||
                  commutesWithRounding(entry.first.getType());
         });
}

/// Tries each set of operands whose division divides the result: one factor of
/// a product, all terms of a sum. Sets with fewer computed tensors come first.
bool DivisionFolder::divideLinalg(linalg::LinalgOp op, const ChannelMap &map) {
  constexpr unsigned kMaxOperands = 8;
  if (!op.hasPureTensorSemantics() || op->getNumResults() != 1 ||
      op->getNumOperands() > kMaxOperands)
    return false;
  const Layer *layer = weights.getLayer(op);
  SmallVector<std::pair<OpOperand *, ChannelMap>> eligible;
  unsigned computed = 0;
  for (OpOperand &operand : op->getOpOperands()) {
    // A layer's input keeps its values, which its moments describe.
    if (!readsElements(operand) || (layer && &operand == layer->input))
      continue;
    std::optional<ChannelMap> own = map.beforeLinalg(op, operand);
    if (!own)
      continue;
    std::optional<WeightView> view = WeightView::trace(operand.get());
    if (!view || !getConstantAttr(view->source))
      computed |= 1U << eligible.size();
    eligible.emplace_back(&operand, std::move(*own));
  }
  auto sets = llvm::to_vector(llvm::seq(1U, 1U << eligible.size()));
  llvm::sort(sets, [&](unsigned a, unsigned b) {
    return std::pair(llvm::popcount(a & computed), a) <
           std::pair(llvm::popcount(b & computed), b);
  });

  // An accumulator holds earlier results, so it is divided as they are.
  OpOperand *init = op.getDpsInitOperand(0);
  bool accumulates = !op.getMatchingIndexingMap(init).isPermutation();
  for (unsigned set : sets) {
    SmallVector<OpOperand *> divided;
    for (auto [i, entry] : llvm::enumerate(eligible))
      if ((set >> i & 1) != 0)
        divided.push_back(entry.first);
    if ((accumulates && divided.back() != init) || !dividesYield(op, divided))
      continue;
    size_t planned = edits.size();
    if (llvm::all_of(eligible, [&](const auto &entry) {
          return !llvm::is_contained(divided, entry.first) ||
                 divideUse(*entry.first, entry.second);
        }))
      return true;
    edits.resize(planned);
  }
  return false;
}

bool DivisionFolder::divideValue(Value value, const ChannelMap &map) {
  Operation *op = value.getDefiningOp();
  if (!op || --stepsLeft < 0)
    return false;
  if (ChannelMap::isReshape(op)) {
    std::optional<ChannelMap> before = map.beforeReshape(op);
    return before && divideUse(op->getOpOperand(0), *before);
  }
  if (auto slice = dyn_cast<tensor::ExtractSliceOp>(op))
    return divideSlice(slice, map);
  if (auto pad = dyn_cast<tensor::PadOp>(op)) {
    for (auto [period, low, high] :
         llvm::zip_equal(map.periods, pad.getStaticLow(), pad.getStaticHigh()))
      if (period != 1 && (low != 0 || high != 0))
        return false;
    Value padding = pad.getConstantPaddingValue();
    return padding && ignoresScale(padding) &&
           divideUse(pad.getSourceMutable(), map);
  }
  auto linalgOp = dyn_cast<linalg::LinalgOp>(op);
  return linalgOp && divideLinalg(linalgOp, map);
}

void DivisionFolder::apply() {
  for (const Edit &edit : edits) {
    if (edit.layer) {
      weights.divideRows(*edit.layer, edit.values);
      continue;
    }
    WeightView view = *WeightView::trace(edit.use->get());
    replaceViewedConstant(
        *edit.use, view,
        makeFloatsAttr(cast<ShapedType>(view.source.getType()), edit.values,
                       "rescaled"));
  }
}

LogicalResult qopt::foldDivision(Value value, const ChannelMap &map,
                                 ArrayRef<float> scales,
                                 FoldableWeights &weights) {
  DivisionFolder folder(scales, weights);
  if (!folder.divideValue(value, map))
    return failure();
  folder.apply();
  return success();
}

//===----------------------------------------------------------------------===//
// Explicit multiplies
//===----------------------------------------------------------------------===//

Value qopt::createReciprocals(OpBuilder &builder, Location loc, Type element,
                              const ChannelMap &map, ArrayRef<float> scales) {
  auto shape = llvm::filter_to_vector(map.periods,
                                      [](int64_t size) { return size != 1; });
  auto values = llvm::map_to_vector(
      map.channels, [&](int32_t channel) { return 1 / scales[channel]; });
  return arith::ConstantOp::create(
      builder, loc,
      makeFloatsAttr(RankedTensorType::get(shape, element), values,
                     "inverse_scales"));
}

Value qopt::createChannelProduct(OpBuilder &builder, Location loc, Value value,
                                 const ChannelMap &map, Value factors) {
  auto type = cast<RankedTensorType>(value.getType());
  AffineMap identity = builder.getMultiDimIdentityMap(type.getRank());
  SmallVector<unsigned> dims;
  for (auto [dim, period] : llvm::enumerate(map.periods))
    if (period != 1)
      dims.push_back(dim);
  Value empty = tensor::EmptyOp::create(
      builder, loc, type, tensor::createDynamicDimValues(builder, loc, value));
  return linalg::GenericOp::create(
             builder, loc, type, ValueRange{value, factors}, empty,
             {identity, identity.getSubMap(dims), identity},
             SmallVector<utils::IteratorType>(type.getRank(),
                                              utils::IteratorType::parallel),
             [](OpBuilder &body, Location at, ValueRange arguments) {
               Value product =
                   arith::MulFOp::create(body, at, arguments[0], arguments[1]);
               linalg::YieldOp::create(body, at, product);
             })
      .getResult(0);
}
