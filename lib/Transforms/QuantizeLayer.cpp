//===- QuantizeLayer.cpp - Quantizes single layers ------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Algorithms/WeightSolver.h"
#include "Dialect/Folding.h"
#include "Support/Errors.h"
#include "Transforms/BatchNorm.h"
#include "Transforms/RewriteUtils.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/Dialect/Utils/IndexingUtils.h"
#include "qopt/Transforms/Quantize.h"

using namespace mlir;
using namespace mlir::qopt;
using Grain = SchemeWord::Grain;

SchemeWord LayerConfig::getActivationWord() const {
  if (activationWord)
    return *activationWord;
  if (activations == ActivationMode::Static)
    return llvm::cantFail(parseSchemeWord("u8-affine-tensor"));
  SchemeWord word = llvm::cantFail(parseSchemeWord("i8-symmetric-row"));
  if (weights.isQuantized() && weights.grain == Grain::Block) {
    word.grain = Grain::Block;
    word.blockSize = weights.blockSize;
  }
  return word;
}

llvm::Error LayerConfig::verify() const {
  if (weights.isQuantized() && weights.grain == Grain::Row)
    return makeError("weights take the granularity tensor, channel or blockN, "
                     "got '{0}'",
                     stringify(weights));
  if (activations == ActivationMode::None)
    return llvm::Error::success();
  SchemeWord word = getActivationWord();
  if (!word.isQuantized() || word.grain == Grain::Channel)
    return makeError("activations take a scheme with the granularity tensor, "
                     "row or blockN, got '{0}'",
                     stringify(word));
  Method method = word.method.value_or(Method());
  if (activations == ActivationMode::Dynamic) {
    if (method.kind == MethodKind::MinMax || method.kind == MethodKind::AbsMean)
      return llvm::Error::success();
    return makeError("dynamic activations take the method min_max or abs_mean, "
                     "got '{0}'; use activations=static",
                     stringify(method));
  }
  if (word.grain != Grain::Tensor)
    return makeError("static activations take the granularity tensor, got "
                     "'{0}'; use activations=dynamic",
                     stringify(word));
  if (method.kind == MethodKind::MovingAverage &&
      method.getParameter() != Statistics::kAveragingConstant)
    return makeError("statistics hold the moving average of weight {0}, got "
                     "'{1}'",
                     Statistics::kAveragingConstant, stringify(method));
  return llvm::Error::success();
}

//===----------------------------------------------------------------------===//
// Weights
//===----------------------------------------------------------------------===//

/// The type in which a word that is not quantized stores a weight. With no plan
/// to follow, mixed precision is f16.
static FloatType getStorageType(MLIRContext *context, const SchemeWord &word) {
  if (word.kind == SchemeWord::Kind::F32)
    return Float32Type::get(context);
  if (word.kind == SchemeWord::Kind::BF16)
    return BFloat16Type::get(context);
  return Float16Type::get(context);
}

/// Gives `value` a static `shape` with as many elements.
static Value reshape(OpBuilder &builder, Location loc, Value value,
                     ArrayRef<int64_t> shape) {
  auto from = cast<RankedTensorType>(value.getType());
  RankedTensorType to = from.clone(shape);
  if (from == to)
    return value;
  auto groups = getReassociationIndicesForReshape(from, to);
  if (!groups)
    return reshape(builder, loc,
                   reshape(builder, loc, value, from.getNumElements()), shape);
  if (from.getRank() < to.getRank())
    return tensor::ExpandShapeOp::create(builder, loc, to, value, *groups);
  return tensor::CollapseShapeOp::create(builder, loc, to, value, *groups);
}

/// Rearranges `matrix` into the constant that the weight of `layer` was, and
/// that into the operand.
static Value restoreLayout(OpBuilder &builder, const Layer &layer,
                           Value matrix) {
  Location loc = matrix.getLoc();
  // Neighbours that are contiguous in the constant move as one.
  WeightView::Dim factors;
  for (const WeightView::Dim &side : {layer.rowFactors, layer.columnFactors}) {
    size_t first = factors.size();
    for (WeightView::Factor next : side) {
      if (factors.size() > first &&
          factors.back().stride == next.size * next.stride)
        factors.back() = {factors.back().size * next.size, next.stride};
      else
        factors.push_back(next);
    }
  }
  auto order = llvm::to_vector(llvm::seq<int64_t>(factors.size()));
  llvm::sort(order, [&](int64_t a, int64_t b) {
    return factors[a].stride > factors[b].stride;
  });

  Value value = matrix;
  if (!llvm::is_sorted(order)) {
    auto sizes = llvm::map_to_vector(
        factors, [](WeightView::Factor factor) { return factor.size; });
    value = reshape(builder, loc, value, sizes);
    Value empty = tensor::EmptyOp::create(
        builder, loc, applyPermutation(sizes, order), layer.elementType);
    value = linalg::TransposeOp::create(builder, loc, value, empty, order)
                ->getResult(0);
  }
  value = reshape(builder, loc, value,
                  cast<ShapedType>(layer.view.source.getType()).getShape());
  for (Operation *op : layer.view.chain)
    value = cloneOn(builder, op, value);
  return value;
}

/// A constant of the packed `codes` of a matrix.
static TypedAttr copyCodes(ArrayRef<int64_t> shape, SchemeAttr scheme,
                           ArrayRef<char> codes, const Twine &name) {
  auto type = RankedTensorType::get(shape, scheme.getCodeType());
  if (type.getElementTypeBitWidth() < 8)
    type = PackOp::getPackedType(type);
  return makeFilledAttr(type, name + "_codes", [&](MutableArrayRef<char> out) {
    assert(out.size() == codes.size() && "the codes are of another matrix");
    llvm::copy(codes, out.begin());
  });
}

const LayerQuantizer::Stored *
LayerQuantizer::store(const Layer &layer, const FloatTensor &matrix,
                      const SchemeWord &word, CodeChooser choose,
                      ArrayRef<float> columnFactors) {
  std::pair key(layer.constant.getAsOpaquePointer(), stringify(word));
  for (auto &[unused, known] : llvm::make_range(stored.equal_range(key)))
    if (known.matrix == matrix && columnFactors.equals(known.columnFactors))
      return &known;

  MLIRContext *context = layer.op->getContext();
  Stored result{matrix, columnFactors.vec(), {}, {}, {}};
  if (word.isQuantized()) {
    Scheme scheme = word.getMatrixScheme();
    auto attr = SchemeAttr::get(context, scheme);
    std::vector<QParams> chosen;
    {
      // A chooser makes its own search, and these only serve the warning.
      std::vector<Range> ranges = computeRanges(
          matrix, scheme, choose ? Method() : word.method.value_or(Method()));
      warnOfClampedScales(
          layer.op->getLoc(), "the weight of layer '" + layer.name + "'",
          static_cast<int64_t>(ranges.size()),
          [&](int64_t group) { return ranges[group]; }, attr);
      chosen = computeQParams(ranges, scheme.format);
    }
    auto params = [&](int64_t group) { return chosen[group]; };
    if (choose) {
      const Solution *solution = choose(matrix);
      if (!solution)
        return nullptr;
      chosen = solution->params;
      result.values =
          copyCodes(matrix.getShape(), attr, solution->codes, layer.name);
    } else {
      result.values = makeCodesAttr(matrix, attr, params, layer.name);
    }
    std::tie(result.scales, result.zeroPoints) = makeParamAttrs(
        params, scheme.granularity.getParamShape(matrix.getShape()), attr,
        layer.name);
  } else {
    FloatType type = getStorageType(context, word);
    result.values = makeFilledAttr(
        RankedTensorType::get(matrix.getShape(), type), layer.name + "_weights",
        [&](auto out) { storeTensor(matrix, *getFloatFormat(type), out); });
  }
  return &stored.emplace(key, std::move(result))->second;
}

/// A constant beside the float one, where it dominates every layer tied to it.
Value LayerQuantizer::getConstant(const Layer &layer, TypedAttr attr) {
  Value source = layer.view.source;
  Value &constant = constants[{source, attr}];
  if (!constant) {
    OpBuilder builder(source.getDefiningOp());
    constant = arith::ConstantOp::create(builder, source.getLoc(), attr);
  }
  return constant;
}

llvm::Error LayerQuantizer::quantizeWeight(const Layer &layer,
                                           const LayerConfig &config,
                                           CodeChooser choose,
                                           ArrayRef<float> rowFactors,
                                           ArrayRef<float> columnFactors) {
  assert((choose || columnFactors.empty()) && "nothing scales the columns");
  MLIRContext *context = layer.op->getContext();
  SchemeWord word = config.weights;
  if (word.kind == SchemeWord::Kind::MixedPrecision)
    word.kind = SchemeWord::Kind::F16;
  if (!word.isQuantized() &&
      getStorageType(context, word) == layer.constant.getElementType())
    return llvm::Error::success();

  FloatTensor matrix = layer.getMatrix();
  std::optional<BatchNorm> norm;
  if (config.foldBatchNorm && word.isQuantized())
    norm = BatchNorm::match(layer);
  std::vector<float> rowScales = norm ? norm->getRowScales() : rowFactors.vec();
  if (norm)
    for (auto [scale, factor] : llvm::zip(rowScales, rowFactors))
      scale *= factor;
  matrix.scaleRows(std::move(rowScales));
  if (llvm::Error error = checkStorable(matrix, word))
    return error;
  // The scaled weight is dequantized to the type of the original.
  if (norm && layer.elementType.isF16() &&
      getLargestMagnitude(matrix) > kF16Layout.maxFinite) {
    norm.reset();
    matrix.scaleRows(rowFactors.vec());
  }

  const Stored *weight = store(layer, matrix, word, choose, columnFactors);
  if (!weight)
    return makeError("no codes were chosen for its weight");
  OpBuilder builder(layer.op);
  Location loc = layer.op->getLoc();
  auto type = RankedTensorType::get(matrix.getShape(), layer.elementType);
  auto origin = OriginAttr::get(context, layer.name, stringify(word),
                                layer.constant.getType());
  Value values = getConstant(layer, weight->values);
  if (word.isQuantized()) {
    auto scheme = SchemeAttr::get(context, word.getMatrixScheme());
    Type code = scheme.getCodeType();
    Value codes = unpackIfPacked(builder, values, type.clone(code));
    Value scales = getConstant(layer, weight->scales);
    Value zeroPoints;
    if (weight->zeroPoints)
      zeroPoints =
          unpackIfPacked(builder, getConstant(layer, weight->zeroPoints),
                         scheme.getParamType(type, code));
    values = DequantizeOp::create(builder, loc, type, codes, scales, zeroPoints,
                                  scheme, origin);
  } else {
    values = WidenOp::create(builder, loc, type, values, origin);
  }

  Value old = layer.weight->get();
  layer.weight->set(restoreLayout(builder, layer, values));
  eraseUnused(old);
  if (norm)
    norm->foldIntoBias();
  return llvm::Error::success();
}

//===----------------------------------------------------------------------===//
// Activations
//===----------------------------------------------------------------------===//

/// The groups of the input of `layer` that `word` asks for. Each sum of the
/// layer, or each block of a sum, must see one scale.
static Granularity getInputGranularity(const Layer &layer,
                                       const SchemeWord &word) {
  if (word.grain == Grain::Tensor)
    return Granularity::perTensor();
  const Contraction &contraction = *layer.contraction;
  AffineMap map = contraction.getInputMap();
  auto isAmong = [&](unsigned dim, ArrayRef<unsigned> loops) {
    auto loop = dyn_cast<AffineDimExpr>(map.getResult(dim));
    return loop && llvm::is_contained(loops, loop.getPosition());
  };
  // Windows overlap, so the rows of a convolution are whole samples.
  if (layer.kind == LayerKind::Convolution)
    return isAmong(0, contraction.rows) ? Granularity::perAxis(0)
                                        : Granularity::perTensor();

  SmallVector<int64_t> tile(map.getNumResults(), 1), summed;
  for (unsigned dim = 0; dim < tile.size(); ++dim) {
    if (!isAmong(dim, contraction.reductions))
      continue;
    summed.push_back(dim);
    unsigned weightDim = contraction.getWeightDims(map.getDimPosition(dim))[0];
    for (WeightView::Factor factor : layer.view.dims[weightDim])
      tile[dim] *= ShapedType::isDynamic(factor.size) ? 1 : factor.size;
  }
  if (word.grain == Grain::Block)
    return Granularity::perBlock(summed.back(), word.blockSize);
  if (tile.size() == 2 && summed.size() == 1)
    return Granularity::perAxis(1 - summed.front());
  return Granularity::perTile(tile);
}

Scheme qopt::getInputScheme(const Layer &layer, const SchemeWord &word) {
  return {word.format, getInputGranularity(layer, word)};
}

static llvm::Error checkInput(const Layer &layer, const LayerConfig &config) {
  if (config.activations != ActivationMode::Static)
    return llvm::Error::success();
  ObserveOp observer = layer.getObserver();
  if (!observer || !observer.getStatisticsAttr())
    return makeError("its input has no statistics");
  if (observer.getStatisticsAttr().getCount() == 0)
    return makeError("calibration saw no finite value of its input");
  return llvm::Error::success();
}

llvm::Error LayerQuantizer::quantizeInput(const Layer &layer,
                                          const LayerConfig &config) {
  assert(layer.input && config.activations != ActivationMode::None &&
         "nothing to quantize");
  if (llvm::Error error = checkInput(layer, config))
    return error;
  OpBuilder builder(layer.op);
  Location loc = layer.op->getLoc();
  Value input = layer.input->get();
  SchemeWord word = config.getActivationWord();
  Method method = word.method.value_or(Method());
  auto scheme =
      SchemeAttr::get(builder.getContext(), getInputScheme(layer, word));

  Value scale, zeroPoint;
  if (config.activations == ActivationMode::Dynamic) {
    // The range of an observer would fold to that of its statistics.
    Value unobserved = input;
    while (auto observer = unobserved.getDefiningOp<ObserveOp>())
      unobserved = observer.getInput();
    auto range = RangeOp::create(builder, loc, unobserved, scheme, method);
    auto params =
        QParamsOp::create(builder, loc, range.getMin(), range.getMax(), scheme);
    scale = params.getScale();
    zeroPoint = params.getZeroPoint();
  } else {
    Range range =
        chooseRange(layer.getObserver().getStatisticsAttr().getValue(), method,
                    word.format);
    warnOfClampedScales(
        loc, "the input of layer '" + layer.name + "'", 1,
        [&](int64_t) { return range; }, scheme);
    QParams params = computeQParams(range.min, range.max, word.format);
    auto [scaleAttr, zeroPointAttr] =
        makeParamAttrs([&](int64_t) { return params; }, {}, scheme, layer.name);
    scale = arith::ConstantOp::create(builder, loc, scaleAttr);
    if (zeroPointAttr)
      zeroPoint = arith::ConstantOp::create(builder, loc, zeroPointAttr);
  }
  Value codes =
      QuantizeOp::create(builder, loc, input, scale, zeroPoint, scheme);
  layer.input->set(DequantizeOp::create(builder, loc,
                                        getElementTypeOrSelf(input), codes,
                                        scale, zeroPoint, scheme));
  return llvm::Error::success();
}

llvm::Error qopt::quantizeLayer(const Layer &layer, const LayerConfig &config) {
  if (llvm::Error error = config.verify())
    return error;
  bool wantsInput = layer.input &&
                    layer.activationMode == ActivationMode::None &&
                    config.activations != ActivationMode::None;
  if (wantsInput)
    if (llvm::Error error = checkInput(layer, config))
      return error;
  LayerQuantizer quantizer;
  if (layer.hasFloatWeight())
    if (llvm::Error error = quantizer.quantizeWeight(layer, config))
      return error;
  return wantsInput ? quantizer.quantizeInput(layer, config)
                    : llvm::Error::success();
}
