//===- Rewrites.cpp - From arithmetic to qopt's ops -----------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Transforms/QDQ/Rewrites.h"

#include "Dialect/Folding.h"
#include "Support/Errors.h"
#include "Transforms/QDQ/Views.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "qopt/Model/Contraction.h"

#include <cmath>

using namespace mlir;
using namespace mlir::qopt;
using namespace mlir::qopt::qdq;

/// The op that made `codes` with these very scales and zero points, or null.
static QuantizeOp getMatchingQuantize(Value codes, const Scheme &scheme,
                                      ArrayRef<QParams> params) {
  auto op = codes.getDefiningOp<QuantizeOp>();
  if (!op || op.getScheme().getFormat().element != scheme.format.element ||
      !(op.getScheme().getGranularity() == scheme.granularity))
    return {};
  std::optional<std::vector<QParams>> own = getConstantParams(op);
  auto isSame = [](QParams a, QParams b) {
    return a.scale == b.scale && a.zeroPoint == b.zeroPoint;
  };
  return own && llvm::equal(*own, params, isSame) ? op : QuantizeOp();
}

Operation *qdq::createScaledOp(OpBuilder &builder, Location loc,
                               const Arithmetic &arithmetic, Type type) {
  Value input = arithmetic.input;
  if (QuantizeOp source =
          getMatchingQuantize(input, arithmetic.scheme, arithmetic.params))
    return DequantizeOp::create(builder, loc, type, input, source.getScale(),
                                source.getZeroPoint(), source.getScheme(),
                                OriginAttr());

  auto scheme = SchemeAttr::get(builder.getContext(), arithmetic.scheme);
  SmallVector<int64_t> shape;
  if (arithmetic.scheme.granularity.isPerAxis())
    shape.push_back(static_cast<int64_t>(arithmetic.params.size()));
  auto [scales, zeroPoints] = makeParamAttrs(
      [&](int64_t i) { return arithmetic.params[i]; }, shape, scheme, "raised");
  Value scale = arith::ConstantOp::create(builder, loc, scales), zeroPoint;
  if (zeroPoints)
    zeroPoint = arith::ConstantOp::create(builder, loc, zeroPoints);
  if (arithmetic.direction == Direction::Quantize)
    return QuantizeOp::create(builder, loc, type, input, scale, zeroPoint,
                              scheme);
  return DequantizeOp::create(builder, loc, type, input, scale, zeroPoint,
                              scheme, OriginAttr());
}

static int32_t quantizeWide(float value, QParams params, const Format &format) {
  float quotient = value / params.scale;
  float code =
      (format.rounding == Rounding::HalfAway ? std::round(quotient)
                                             : std::nearbyint(quotient)) +
      static_cast<float>(params.zeroPoint);
  if (std::isnan(code))
    return params.zeroPoint;
  return static_cast<int32_t>(std::clamp<double>(code, format.customRange->min,
                                                 format.customRange->max));
}

static float dequantizeWide(int64_t code, QParams params) {
  return static_cast<float>(code - params.zeroPoint) * params.scale;
}

TypedAttr qdq::foldWideCodes(const Arithmetic &arithmetic) {
  std::optional<ConstantData> data = ConstantData::get(arithmetic.input);
  if (!data || data->getType().getElementTypeBitWidth() != 32)
    return {};
  ShapedType type = data->getType();
  std::optional<int64_t> axis = arithmetic.scheme.granularity.axis;
  int64_t stride =
      axis ? llvm::product_of(type.getShape().drop_front(*axis + 1)) : 1;
  bool toCodes = arithmetic.direction == Direction::Quantize;
  Builder builder(type.getContext());
  Type element = toCodes ? Type(builder.getI32Type()) : builder.getF32Type();
  return makeFilledAttr(type.clone(element), "bias", [&](auto out) {
    for (int64_t i = 0, count = type.getNumElements(); i < count; ++i) {
      QParams params = arithmetic.params[i / stride % arithmetic.params.size()];
      uint32_t bits = data->getBits(i);
      bits = toCodes ? quantizeWide(llvm::bit_cast<float>(bits), params,
                                    arithmetic.scheme.format)
                     : llvm::bit_cast<uint32_t>(
                           dequantizeWide(static_cast<int32_t>(bits), params));
      std::memcpy(&out[i * sizeof(bits)], &bits, sizeof(bits));
    }
  });
}

llvm::Expected<Raised> qdq::raiseArithmetic(RewriterBase &rewriter,
                                            linalg::GenericOp op,
                                            Direction direction) {
  llvm::Expected<Arithmetic> arithmetic = readArithmetic(op, direction);
  if (!arithmetic)
    return arithmetic.takeError();
  rewriter.setInsertionPoint(op);
  auto replaceBy = [&](Operation *replacement) {
    replacement->setDiscardableAttrs(op->getDiscardableAttrDictionary());
    rewriter.replaceOp(op, replacement);
  };
  if (!arithmetic->hasWideCodes()) {
    // An op that later moves to a layer must not stay just for its extents.
    for (Operation *user : llvm::make_early_inc_range(op->getUsers()))
      if (isa<tensor::DimOp>(user))
        rewriter.modifyOpInPlace(
            user, [&] { user->setOperand(0, arithmetic->input); });
    replaceBy(
        createScaledOp(rewriter, op.getLoc(), *arithmetic, op.getType(0)));
    return direction == Direction::Quantize ? Raised::Quantize
                                            : Raised::Dequantize;
  }
  // A bias takes as many bytes in f32, which is how qopt's layers have it.
  TypedAttr folded = foldWideCodes(*arithmetic);
  if (folded && folded.getType() == op.getType(0)) {
    replaceBy(arith::ConstantOp::create(rewriter, op.getLoc(), folded));
    return Raised::Constant;
  }
  if (llvm::Error error = raiseIntegerLayer(rewriter, op, *arithmetic))
    return std::move(error);
  return Raised::IntegerLayer;
}

bool qdq::areConstantCodes(Value codes) {
  while (isView(codes.getDefiningOp()) || codes.getDefiningOp<QuantizeOp>())
    codes = codes.getDefiningOp()->getOperand(0);
  return getConstantAttr(codes) != nullptr;
}

/// The input of `op`, if that is a layer with a dequantized weight, or else the
/// first factor of a product of two activations.
static OpOperand *getLayerInput(linalg::LinalgOp op) {
  for (unsigned weightIndex : {1, 0}) {
    std::optional<Contraction> layer = Contraction::match(op, weightIndex);
    if (!layer || !layer->view)
      continue;
    auto weight = layer->view->source.getDefiningOp<DequantizeOp>();
    if (weight && areConstantCodes(weight.getInput()))
      return layer->input;
  }
  std::optional<Contraction> product = Contraction::match(op, 1);
  if (!product)
    return nullptr;
  Operation *second = product->weight->get().getDefiningOp();
  while (isView(second))
    second = second->getOperand(0).getDefiningOp();
  return isa_and_nonnull<DequantizeOp>(second) ? product->input : nullptr;
}

static bool padsWithZero(Operation *op) {
  auto padding = dyn_cast_or_null<FloatAttr>(getPadding(op));
  return padding && padding.getValue().isPosZero();
}

/// With one scale and zero point z, a view commutes with either op, and
/// pad(dequantize(q), 0) = dequantize(pad(q, z)). If z is within the clamp,
/// pad(quantize(x), z) = quantize(pad(x, 0)) too. All of this is exact.
LogicalResult qdq::dequantizeAtLayer(RewriterBase &rewriter,
                                     linalg::LinalgOp op) {
  OpOperand *input = getLayerInput(op);
  if (!input)
    return rewriter.notifyMatchFailure(op, "not a quantized layer");
  SmallVector<Operation *> views;
  Operation *producer = input->get().getDefiningOp();
  for (; isView(producer) || padsWithZero(producer);
       producer = producer->getOperand(0).getDefiningOp())
    views.push_back(producer);
  auto source = dyn_cast_or_null<DequantizeOp>(producer);
  // The views state the type of their operand, which the codes must have too.
  auto keepsShape = [](ScaledOpInterface scaled) {
    return scaled.getInput().getType().getShape() ==
           cast<ShapedType>(scaled->getResult(0).getType()).getShape();
  };
  if (!source || views.empty() || !keepsShape(source))
    return rewriter.notifyMatchFailure(op, "no views of a dequantize");
  SchemeAttr scheme = source.getScheme();
  std::optional<std::vector<QParams>> params = getConstantParams(source);
  if (!params || !scheme.getGranularity().isPerTensor() ||
      !scheme.getFormat().element.isInteger())
    return rewriter.notifyMatchFailure(op, "no single constant zero point");

  rewriter.setInsertionPoint(op);
  int32_t zeroPoint = params->front().zeroPoint;
  QuantizeOp quantize =
      getMatchingQuantize(source.getInput(), scheme.getValue(), *params);
  CodeRange clamp =
      quantize ? quantize.getScheme().getFormat().getRange() : CodeRange();
  auto cloneOnto = [&](Operation *scaled, Value operand) -> Value {
    Operation *clone = scaled->clone();
    clone->setOperand(0, operand);
    Value result = clone->getResult(0);
    result.setType(cast<ShapedType>(operand.getType())
                       .clone(getElementTypeOrSelf(result)));
    rewriter.insert(clone);
    return result;
  };
  Value codes;
  if (quantize && keepsShape(quantize) && clamp.min <= zeroPoint &&
      zeroPoint <= clamp.max) {
    Value floats = quantize.getInput();
    TypedAttr zero = rewriter.getZeroAttr(getElementTypeOrSelf(floats));
    codes = cloneOnto(quantize, applyViews(rewriter, views, floats, zero));
  } else {
    Type type = scheme.getCodeType();
    APInt bits = APInt(32, zeroPoint, /*isSigned=*/true)
                     .trunc(type.getIntOrFloatBitWidth());
    codes = applyViews(rewriter, views, source.getInput(),
                       rewriter.getIntegerAttr(type, bits));
  }
  Value result = cloneOnto(source, codes);
  rewriter.modifyOpInPlace(op, [&] { input->set(result); });
  return success();
}
