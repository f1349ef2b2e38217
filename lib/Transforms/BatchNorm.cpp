//===- BatchNorm.cpp - Folds batch norm into a layer ----------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Transforms/BatchNorm.h"

#include "Dialect/Folding.h"
#include "Model/LayerForms.h"
#include "Transforms/RewriteUtils.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/IR/Matchers.h"

#include <valarray>

using namespace mlir;
using namespace mlir::qopt;

/// The dimensions of a tensor that number its channels, in row-major order.
/// None has extent 1.
using ChannelDims = SmallVector<unsigned>;

namespace {
/// A value `a * x + b` in each channel, where x is the result of the layer.
struct Affine {
  std::valarray<double> a, b;
  bool usesLayer = false;
  /// Whether a constant with an element for each channel went into `b`, or if
  /// `usesLayer`, into `a`.
  bool isPerChannel = false;
};

/// Evaluates elementwise ops symbolically, for all channels at once.
class ChannelEvaluator {
public:
  explicit ChannelEvaluator(size_t channels) : channels(channels) {}

  Affine getLayerResult() const {
    return {std::valarray(1.0, channels), std::valarray(0.0, channels), true};
  }

  /// The result of `op`, whose channels are along `dims`. Its operand `x`, if
  /// any, has the value `known`, and the others must be constant.
  std::optional<Affine> evaluate(linalg::LinalgOp op, const ChannelDims &dims,
                                 Value x = nullptr,
                                 const Affine &known = {}) const;
  /// A constant tensor that varies only along `dims`, its channels.
  std::optional<Affine> evaluateConstant(Value value,
                                         const ChannelDims &dims) const;

private:
  Affine makeConstant(std::valarray<double> values, bool isPerChannel) const {
    return {std::valarray(0.0, channels), std::move(values), false,
            isPerChannel};
  }
  std::optional<Affine> evaluateScalar(Value value) const;
  std::optional<Affine> evaluateSplat(Value value) const;
  std::optional<Affine> evaluateTensor(Value value) const;

  size_t channels;
};
} // namespace

static ArrayRef<int64_t> getShape(Value value) {
  auto type = dyn_cast<RankedTensorType>(value.getType());
  return type ? type.getShape() : ArrayRef<int64_t>();
}

static ChannelDims getNonUnitDims(Value value) {
  ChannelDims dims;
  for (auto [dim, extent] : llvm::enumerate(getShape(value)))
    if (extent != 1)
      dims.push_back(dim);
  return dims;
}

static std::optional<Affine> applyUnary(Operation *op, Affine x) {
  if (isa<arith::ExtFOp, arith::TruncFOp>(op))
    return x;
  if (isa<arith::NegFOp>(op))
    return Affine{-x.a, -x.b, x.usesLayer, x.isPerChannel};
  if (x.usesLayer || !isa<math::SqrtOp, math::RsqrtOp>(op))
    return std::nullopt;
  x.b = std::sqrt(x.b);
  if (isa<math::RsqrtOp>(op))
    x.b = 1.0 / x.b;
  return x;
}

static std::optional<Affine> applyBinary(Operation *op, const Affine &x,
                                         const Affine &y) {
  bool usesLayer = x.usesLayer || y.usesLayer;
  bool isPerChannel = x.isPerChannel || y.isPerChannel;
  if (isa<arith::AddFOp, arith::SubFOp>(op)) {
    double sign = isa<arith::AddFOp>(op) ? 1 : -1;
    if (x.usesLayer != y.usesLayer)
      isPerChannel = x.usesLayer ? x.isPerChannel : y.isPerChannel;
    return Affine{x.a + sign * y.a, x.b + sign * y.b, usesLayer, isPerChannel};
  }
  if (isa<arith::MulFOp>(op) && !(x.usesLayer && y.usesLayer))
    return Affine{x.a * y.b + y.a * x.b, x.b * y.b, usesLayer, isPerChannel};
  if (isa<arith::DivFOp>(op) && !y.usesLayer)
    return Affine{x.a / y.b, x.b / y.b, usesLayer, isPerChannel};
  return std::nullopt;
}

std::optional<Affine> ChannelEvaluator::evaluateScalar(Value value) const {
  FloatAttr attr;
  if (matchPattern(value, m_Constant(&attr)))
    return makeConstant(std::valarray(attr.getValueAsDouble(), channels),
                        false);
  Operation *op = value.getDefiningOp();
  return isa_and_nonnull<arith::ExtFOp, arith::TruncFOp>(op)
             ? evaluateScalar(op->getOperand(0))
             : std::nullopt;
}

/// Evaluates a tensor that has one element, or one for each channel.
std::optional<Affine> ChannelEvaluator::evaluateTensor(Value value) const {
  while (isa_and_nonnull<tensor::CastOp, tensor::CollapseShapeOp,
                         tensor::ExpandShapeOp>(value.getDefiningOp()))
    value = value.getDefiningOp()->getOperand(0);
  auto type = cast<ShapedType>(value.getType());
  int64_t size = type.hasStaticShape() ? type.getNumElements() : 0;
  if (size != 1 && size != static_cast<int64_t>(channels))
    return std::nullopt;
  if (auto op = value.getDefiningOp<linalg::LinalgOp>())
    return evaluate(op, getNonUnitDims(value));

  auto count = static_cast<int64_t>(channels);
  std::optional<FloatTensor> data = viewFloats<FloatTensor::Steps>(
      getConstantAttr(value), count, {}, {{count, size == 1 ? 0 : 1}});
  if (!data)
    return std::nullopt;
  std::vector<float> floats(channels);
  data->read(0, 1, 0, count, floats.data());
  std::valarray<double> values(channels);
  llvm::copy(floats, std::begin(values));
  return makeConstant(std::move(values), size == count && type.getRank() > 0);
}

std::optional<Affine>
ChannelEvaluator::evaluateConstant(Value value, const ChannelDims &dims) const {
  ChannelDims own = getNonUnitDims(value);
  std::optional<Affine> result =
      own.empty() || own == dims ? evaluateTensor(value) : std::nullopt;
  return result ? result : evaluateSplat(value);
}

std::optional<Affine> ChannelEvaluator::evaluateSplat(Value value) const {
  if (auto splat = value.getDefiningOp<tensor::SplatOp>())
    return evaluateScalar(splat.getInput());
  auto splat = dyn_cast_or_null<DenseFPElementsAttr>(getConstantAttr(value));
  if (!splat || !splat.isSplat())
    return std::nullopt;
  double element = splat.getSplatValue<FloatAttr>().getValueAsDouble();
  return makeConstant(std::valarray(element, channels), false);
}

std::optional<Affine> ChannelEvaluator::evaluate(linalg::LinalgOp op,
                                                 const ChannelDims &dims,
                                                 Value x,
                                                 const Affine &known) const {
  if (!op.hasPureTensorSemantics() || op->getNumResults() != 1 ||
      !op.isAllParallelLoops() ||
      !op.getIndexingMapsArray().back().isIdentity())
    return std::nullopt;

  auto evaluateOperand = [&](OpOperand &operand) -> std::optional<Affine> {
    AffineMap map = op.getMatchingIndexingMap(&operand);
    Value value = operand.get();
    if (!isa<ShapedType>(value.getType()))
      return evaluateScalar(value);
    // The loops that index the operand; any index reads an extent of 1 alike.
    ChannelDims loops;
    for (unsigned dim : getNonUnitDims(value)) {
      auto loop = dyn_cast<AffineDimExpr>(map.getResult(dim));
      if (!loop)
        return std::nullopt;
      loops.push_back(loop.getPosition());
    }
    if (value != x && (loops.empty() || loops == dims))
      return evaluateTensor(value);
    // A constant may have been broadcast to the shape of the result.
    if (auto producer = value.getDefiningOp<linalg::LinalgOp>();
        value != x && producer && producer.getNumDpsInputs() == 1 &&
        map.isIdentity())
      return evaluate(producer, dims);
    if (value != x)
      return evaluateSplat(value);
    if (loops != getNonUnitDims(x) ||
        failed(verifyCompatibleShape(x.getType(), op->getResultTypes()[0])))
      return std::nullopt;
    return known;
  };

  DenseMap<Value, std::optional<Affine>> values;
  auto lookUp = [&](Value value) {
    auto entry = values.find(value);
    return entry != values.end() ? entry->second : evaluateScalar(value);
  };
  for (OpOperand &operand : op->getOpOperands())
    if (op.payloadUsesValueFromOperand(&operand))
      values[op.getMatchingBlockArgument(&operand)] = evaluateOperand(operand);
  for (Operation &scalar : op.getBlock()->without_terminator()) {
    if (isa<arith::ConstantOp>(scalar))
      continue;
    if (scalar.getNumResults() != 1 || scalar.getNumOperands() == 0)
      return std::nullopt;
    std::optional<Affine> lhs = lookUp(scalar.getOperands().front());
    std::optional<Affine> rhs = lookUp(scalar.getOperands().back());
    if (!lhs || !rhs)
      return std::nullopt;
    values[scalar.getResult(0)] = scalar.getNumOperands() == 1
                                      ? applyUnary(&scalar, *lhs)
                                      : applyBinary(&scalar, *lhs, *rhs);
  }
  return lookUp(op.getBlock()->getTerminator()->getOperand(0));
}

/// Where the channels of `expanded` are once `groups` of its dimensions are
/// merged. Fails if that would mix them with other dimensions.
static std::optional<ChannelDims>
collapseChannels(const ChannelDims &dims, Value expanded,
                 ArrayRef<ReassociationIndices> groups) {
  ChannelDims result;
  for (auto [position, group] : llvm::enumerate(groups)) {
    bool hasChannels = false, hasOthers = false;
    for (int64_t dim : group)
      if (getShape(expanded)[dim] != 1)
        (llvm::is_contained(dims, dim) ? hasChannels : hasOthers) = true;
    if (hasChannels && hasOthers)
      return std::nullopt;
    if (hasChannels)
      result.push_back(position);
  }
  return result;
}

/// Where the channels are once `op` has split dimensions.
static ChannelDims expandChannels(const ChannelDims &dims,
                                  tensor::ExpandShapeOp op) {
  ChannelDims result;
  SmallVector<ReassociationIndices> groups = op.getReassociationIndices();
  for (unsigned dim : dims)
    for (int64_t part : groups[dim])
      if (getShape(op)[part] != 1)
        result.push_back(part);
  return result;
}

/// The one op that reads the elements of `value`, or null.
static Operation *getOnlyReader(Value value) {
  Operation *reader = nullptr;
  for (Operation *user : value.getUsers()) {
    if (isa<tensor::DimOp>(user))
      continue;
    if (reader && reader != user)
      return nullptr;
    reader = user;
  }
  return reader;
}

LogicalResult qopt::findChannels(const Layer &layer, ChannelDims &dims,
                                 std::vector<int64_t> &rows) {
  const Contraction &contraction = *layer.contraction;
  Operation *op = layer.op;
  AffineMap map = getResultMap(contraction);
  SmallVector<unsigned> loops;
  for (unsigned dim : getNonUnitDims(op->getResult(0))) {
    unsigned loop = map.getDimPosition(dim);
    if (llvm::is_contained(contraction.rows, loop))
      continue;
    if (ShapedType::isDynamic(getShape(op->getResult(0))[dim]))
      return failure();
    dims.push_back(dim);
    loops.push_back(loop);
  }
  SmallVector<unsigned> weightDims = contraction.getWeightDims(loops);
  for (unsigned dim : weightDims)
    for (WeightView::Factor factor : layer.view.dims[dim])
      if (factor.stride == 0)
        return failure();

  WeightView matrix{layer.view.source, {}, {layer.rowFactors}};
  DenseMap<int64_t, int64_t> rowAtOffset;
  for (int64_t offset : matrix.getOffsets(0))
    rowAtOffset.try_emplace(offset, rowAtOffset.size());
  for (int64_t offset : layer.view.getOffsets(weightDims))
    rows.push_back(rowAtOffset.lookup(offset));
  return success(static_cast<int64_t>(rows.size()) == layer.rows);
}

std::optional<BatchNorm> BatchNorm::match(const Layer &layer) {
  auto isUnshared = [](Operation *op) {
    return getOnlyReader(op->getResult(0));
  };
  if (!layer.contraction || !getOnlyReader(layer.view.source) ||
      !llvm::all_of(layer.view.chain, isUnshared))
    return std::nullopt;
  return follow(layer, /*onlyShifts=*/false);
}

std::optional<BatchNorm> BatchNorm::matchBias(const Layer &layer) {
  return follow(layer, /*onlyShifts=*/true);
}

void BatchNorm::subtractFromBias(ArrayRef<float> shifts) {
  for (auto [value, row] : llvm::zip_equal(bias, rows))
    value -= shifts[row];
}

std::optional<BatchNorm> BatchNorm::follow(const Layer &layer,
                                           bool onlyShifts) {
  BatchNorm result;
  ChannelDims dims;
  std::vector<int64_t> &rows = result.rows;
  // An op of another dialect has no accumulator that could take a bias.
  if (!layer.contraction->op || failed(findChannels(layer, dims, rows)))
    return std::nullopt;
  result.layerOp = layer.contraction->op;
  result.biasDims = dims;
  ChannelEvaluator evaluator(rows.size());

  // Follows the result for as long as it stays affine.
  Value x = layer.op->getResult(0);
  Type element = getElementTypeOrSelf(x);
  Affine norm = evaluator.getLayerResult();
  for (Operation *op = getOnlyReader(x); op; op = getOnlyReader(x)) {
    if (auto collapse = dyn_cast<tensor::CollapseShapeOp>(op)) {
      std::optional<ChannelDims> collapsed =
          collapseChannels(dims, x, collapse.getReassociationIndices());
      if (!collapsed)
        break;
      dims = *collapsed;
    } else if (onlyShifts && isa<tensor::ExpandShapeOp>(op)) {
      dims = expandChannels(dims, cast<tensor::ExpandShapeOp>(op));
    } else if (!isa<tensor::CastOp>(op)) {
      auto elementwise = dyn_cast<linalg::LinalgOp>(op);
      std::optional<Affine> next =
          elementwise ? evaluator.evaluate(elementwise, dims, x, norm)
                      : std::nullopt;
      if (!next || !next->usesLayer ||
          getElementTypeOrSelf(op->getResult(0)) != element ||
          (onlyShifts && (next->a != 1.0).max()))
        break;
      norm = *next;
    }
    result.chain.push_back(op);
    x = op->getResult(0);
  }
  if (!(onlyShifts || norm.isPerChannel) || !getFloatFormat(element))
    return std::nullopt;

  Value init = result.layerOp.getDpsInits()[0];
  while (isa_and_nonnull<tensor::CastOp, tensor::ExpandShapeOp>(
      init.getDefiningOp())) {
    if (auto expand = init.getDefiningOp<tensor::ExpandShapeOp>()) {
      std::optional<ChannelDims> collapsed = collapseChannels(
          result.biasDims, init, expand.getReassociationIndices());
      if (!collapsed)
        return std::nullopt;
      result.biasDims = *collapsed;
    }
    result.biasReshapes.push_back(init.getDefiningOp());
    init = init.getDefiningOp()->getOperand(0);
  }
  result.init = init;
  auto biasOp = init.getDefiningOp<linalg::LinalgOp>();
  std::optional<Affine> oldBias =
      biasOp ? evaluator.evaluate(biasOp, result.biasDims)
             : evaluator.evaluateConstant(init, result.biasDims);
  if (!oldBias || llvm::any_of(result.biasDims, [&](unsigned dim) {
        return ShapedType::isDynamic(getShape(init)[dim]);
      }))
    return std::nullopt;

  float limit = element.isF16() ? kF16Layout.maxFinite : kBF16Layout.maxFinite;
  result.rowScales.resize(rows.size());
  for (auto [channel, row] : llvm::enumerate(rows)) {
    double bias = norm.a[channel] * oldBias->b[channel] + norm.b[channel];
    if (!(std::fabs(bias) <= limit && std::fabs(norm.a[channel]) <= limit))
      return std::nullopt;
    result.rowScales[row] = static_cast<float>(norm.a[channel]);
    result.bias.push_back(static_cast<float>(bias));
  }
  return result;
}

void BatchNorm::foldIntoBias() const {
  linalg::LinalgOp layer = layerOp;
  IRRewriter rewriter(layer);
  Location loc = layer.getLoc();
  Value dest;
  if (auto biasOp = init.getDefiningOp<linalg::LinalgOp>())
    dest = biasOp.getDpsInits()[0];
  else if (auto splat = init.getDefiningOp<tensor::SplatOp>())
    dest = tensor::EmptyOp::create(rewriter, loc, init.getType(),
                                   splat.getDynamicSizes());
  else
    dest = tensor::EmptyOp::create(rewriter, loc, init.getType(), ValueRange());
  Type element = getElementTypeOrSelf(dest);
  SmallVector<int64_t> shape, added;
  for (auto [dim, extent] : llvm::enumerate(getShape(dest))) {
    if (llvm::is_contained(biasDims, dim))
      shape.push_back(extent);
    else
      added.push_back(static_cast<int64_t>(dim));
  }
  TypedAttr attr = makeFilledAttr(
      RankedTensorType::get(shape, element), "bias", [&](auto out) {
        storeTensor(FloatTensor(bias.data(), FloatFormat::F32, shape),
                    *getFloatFormat(element), out);
      });
  Value constant = arith::ConstantOp::create(rewriter, loc, attr);
  Value start =
      linalg::BroadcastOp::create(rewriter, loc, constant, dest, added)
          ->getResult(0);
  for (Operation *reshape : llvm::reverse(biasReshapes))
    start = cloneOn(rewriter, reshape, start);
  SetVector<Value> unused;
  unused.insert(layer.getDpsInits()[0]);
  layer.getDpsInitOperand(0)->set(start);

  for (Operation *op : chain)
    if (isa<linalg::LinalgOp>(op))
      unused.insert_range(op->getOperands());
  Value x = layer->getResult(0);
  for (Operation *op : chain) {
    Value result = op->getResult(0);
    if (!isa<linalg::LinalgOp>(op)) {
      x = result;
      continue;
    }
    rewriter.setInsertionPoint(op);
    if (x.getType() != result.getType())
      x = tensor::CastOp::create(rewriter, op->getLoc(), result.getType(), x);
    unused.remove(result);
    rewriter.replaceOp(op, x);
  }
  eraseUnused(unused.getArrayRef());
}
