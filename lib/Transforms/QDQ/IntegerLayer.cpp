//===- IntegerLayer.cpp - Raises linalg's quantized ops -------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

// Where both operands of a layer have one scale each, torch-mlir may write
//
//   y = (bias + sum (a - za) * (w - zw)) * s
//
// with an op such as `linalg.quantized_matmul`. For any sa * sw = s that is
//
//   y = bias * s + sum ((a - za) * sa) * ((w - zw) * sw),
//
// a layer on dequantized operands. The two differ by the roundings of f32.

#include "Dialect/Folding.h"
#include "Support/Errors.h"
#include "Transforms/QDQ/Rewrites.h"
#include "Transforms/QDQ/Views.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/IR/Matchers.h"
#include "llvm/ADT/TypeSwitch.h"

#include <cmath>

using namespace mlir;
using namespace mlir::qopt;
using namespace mlir::qopt::qdq;

namespace {
/// A tensor as `views`, last first, of a `source`.
struct Viewed {
  explicit Viewed(Value value) : source(value) {
    while (isView(source.getDefiningOp()))
      step();
  }
  void step() {
    views.push_back(source.getDefiningOp());
    source = views.back()->getOperand(0);
  }

  Value source;
  SmallVector<Operation *> views;
};

using LayerFactory = Operation *(*)(OpBuilder &, Location, ValueRange inputs,
                                    Value init, ArrayRef<NamedAttribute>);
} // namespace

template <typename FloatOp>
static Operation *createLayer(OpBuilder &builder, Location loc,
                              ValueRange inputs, Value init,
                              ArrayRef<NamedAttribute> attributes) {
  return FloatOp::create(builder, loc, TypeRange(ValueRange(init)), inputs,
                         ValueRange(init), attributes);
}

/// Makes the float op that has the loops of the quantized `op`; or null.
static LayerFactory getFloatTwin(Operation *op) {
  using namespace linalg;
  if (!op)
    return nullptr;
  return TypeSwitch<Operation *, LayerFactory>(op)
      .Case([](QuantizedMatmulOp) { return &createLayer<MatmulOp>; })
      .Case([](QuantizedBatchMatmulOp) { return &createLayer<BatchMatmulOp>; })
      .Case([](Conv2DNchwFchwQOp) { return &createLayer<Conv2DNchwFchwOp>; })
      .Case([](Conv2DNhwcFhwcQOp) { return &createLayer<Conv2DNhwcFhwcOp>; })
      .Case([](Conv2DNhwcHwcfQOp) { return &createLayer<Conv2DNhwcHwcfOp>; })
      .Case(
          [](Conv2DNgchwGfchwQOp) { return &createLayer<Conv2DNgchwGfchwOp>; })
      .Case(
          [](Conv2DNhwgcGfhwcQOp) { return &createLayer<Conv2DNhwgcGfhwcOp>; })
      .Case(
          [](Conv3DNdhwcDhwcfQOp) { return &createLayer<Conv3DNdhwcDhwcfOp>; })
      .Case([](DepthwiseConv2DNhwcHwcQOp) {
        return &createLayer<DepthwiseConv2DNhwcHwcOp>;
      })
      .Case([](DepthwiseConv2DNhwcHwcmQOp) {
        return &createLayer<DepthwiseConv2DNhwcHwcmOp>;
      })
      .Default([](Operation *) { return nullptr; });
}

/// Whether `op` takes 128 from each byte, which makes unsigned codes signed.
static bool flipsSign(Operation *op) {
  auto generic = dyn_cast_or_null<linalg::GenericOp>(op);
  if (!generic || generic.getNumDpsInputs() != 1 ||
      generic.getNumResults() != 1 || !isMemoryEffectFree(op) ||
      generic.getType(0) != op->getOperand(0).getType() ||
      !llvm::all_of(generic.getIndexingMapsArray(),
                    [](AffineMap map) { return map.isIdentity(); }))
    return false;
  Block *body = generic.getBody();
  auto add =
      body->getTerminator()->getOperand(0).getDefiningOp<arith::AddIOp>();
  APInt addend;
  return add && add.getLhs() == body->getArgument(0) &&
         matchPattern(add.getRhs(), m_ConstantInt(&addend)) &&
         addend.isMinSignedValue();
}

namespace {
/// An operand of a quantized op, traced back to the codes that it started as.
struct Codes : Viewed {
  /// `value` holds signed bytes that stand for zero at `zero`.
  Codes(Value value, int8_t zero) : Viewed(value), zero(zero) {
    while (Operation *op = source.getDefiningOp()) {
      auto padding = dyn_cast_or_null<IntegerAttr>(getPadding(op));
      if (isView(op) || (padding && padding.getInt() == this->zero)) {
        step();
      } else if (flipsSign(op)) {
        source = op->getOperand(0);
        isSigned = !isSigned;
        this->zero = static_cast<int8_t>(this->zero ^ INT8_MIN);
      } else {
        break;
      }
    }
  }

  /// The scale that the codes were made with, or else 1.
  float getScale() const {
    Operation *op = source.getDefiningOp();
    while (isView(op) || isa_and_nonnull<tensor::PadOp>(op) || flipsSign(op))
      op = op->getOperand(0).getDefiningOp();
    auto quantize = dyn_cast_or_null<QuantizeOp>(op);
    auto params = quantize ? getConstantParams(quantize) : std::nullopt;
    return params && params->size() == 1 ? params->front().scale : 1;
  }

  Value dequantize(OpBuilder &builder, Location loc, float scale) const {
    Element element{isSigned ? ElementKind::Signed : ElementKind::Unsigned, 8};
    QParams params{scale, extendCode(static_cast<uint8_t>(zero), element)};
    Arithmetic arithmetic{Direction::Dequantize,
                          source,
                          {chooseFormat(element, params), {}},
                          {params}};
    Type type = cast<ShapedType>(source.getType()).clone(builder.getF32Type());
    return applyViews(
        builder, views,
        createScaledOp(builder, loc, arithmetic, type)->getResult(0),
        builder.getF32FloatAttr(0));
  }

  /// The bits of the zero point in `source`.
  int8_t zero;
  bool isSigned = true;
};
} // namespace

static std::optional<Codes> traceCodes(Operation *layer, unsigned index) {
  Value codes = layer->getOperand(index);
  APInt zero;
  if (!getElementTypeOrSelf(codes).isSignlessInteger(8) ||
      !matchPattern(layer->getOperand(index + 2), m_ConstantInt(&zero)) ||
      !zero.isSignedIntN(8))
    return std::nullopt;
  return Codes(codes, static_cast<int8_t>(zero.getSExtValue()));
}

/// What the sums start from, times the scale of `sums`; or null, with nothing
/// created, unless that is a constant.
static Value createFloatInit(OpBuilder &builder, Location loc, Value init,
                             Arithmetic sums) {
  Viewed start(init);
  if (auto fill = start.source.getDefiningOp<linalg::FillOp>()) {
    if (!matchPattern(fill.value(), m_Zero()))
      return {};
    Value zero =
        arith::ConstantOp::create(builder, loc, builder.getF32FloatAttr(0));
    Value empty = createEmptyLike(builder, loc, fill.output(), zero.getType());
    return applyViews(
        builder, start.views,
        linalg::FillOp::create(builder, loc, zero, empty).getResult(0));
  }
  sums.input = start.source;
  TypedAttr bias = foldWideCodes(sums);
  return bias ? applyViews(builder, start.views,
                           arith::ConstantOp::create(builder, loc, bias))
              : Value();
}

/// Takes the extents that `pad` keeps from its source, so that the pad does not
/// stay just to give them.
static void bypassForExtents(RewriterBase &rewriter, tensor::PadOp pad) {
  Value source = pad.getSource();
  if (auto quantize = source.getDefiningOp<QuantizeOp>())
    source = quantize.getInput();
  llvm::SmallBitVector padded = pad.getPaddedDims();
  for (Operation *user : llvm::make_early_inc_range(pad->getUsers())) {
    auto dim = dyn_cast<tensor::DimOp>(user);
    std::optional<uint64_t> index = dim ? dim.getConstantIndex() : std::nullopt;
    if (index && *index < padded.size() && !padded[*index])
      rewriter.modifyOpInPlace(dim, [&] { dim->setOperand(0, source); });
  }
}

/// The CPU pipeline would compute such sums of two activations in f32.
static bool hasDynamicSums(linalg::LinalgOp op) {
  SmallVector<unsigned> reductions;
  op.getReductionDims(reductions);
  SmallVector<int64_t> extents = op.getStaticLoopRanges();
  return llvm::any_of(reductions, [&](unsigned loop) {
    return ShapedType::isDynamic(extents[loop]);
  });
}

llvm::Error qdq::raiseIntegerLayer(RewriterBase &rewriter, linalg::GenericOp op,
                                   const Arithmetic &sums) {
  Viewed result(sums.input);
  Operation *layer = result.source.getDefiningOp();
  LayerFactory createTwin = getFloatTwin(layer);
  if (!createTwin || !getElementTypeOrSelf(op.getType(0)).isF32())
    return makeError("its codes are i32, which only a constant bias or the "
                     "sums of a quantized linalg op may be, with f32 values");
  if (sums.params.size() != 1 || sums.params.front().zeroPoint != 0)
    return makeError("the sums of '{0}' must have one scale and no zero point",
                     layer->getName());
  result.views.push_back(layer);
  if (!llvm::all_of(result.views, std::mem_fn(&Operation::hasOneUse)))
    return makeError("the sums of '{0}' have other uses", layer->getName());
  result.views.pop_back();

  std::optional<Codes> operands[] = {traceCodes(layer, 0),
                                     traceCodes(layer, 1)};
  if (!operands[0] || !operands[1])
    return makeError("'{0}' must have i8 operands, with constant zero points "
                     "that are codes",
                     layer->getName());
  // Of two activations, the second stands for the weight.
  unsigned weight = areConstantCodes(operands[1]->source) ||
                            !areConstantCodes(operands[0]->source)
                        ? 1
                        : 0;
  if (!areConstantCodes(operands[weight]->source) &&
      hasDynamicSums(cast<linalg::LinalgOp>(layer)))
    return makeError("'{0}' sums a dynamic number of products of activations, "
                     "and is in integers already",
                     layer->getName());
  std::array<float, 2> scales{};
  scales[1 - weight] = operands[1 - weight]->getScale();
  scales[weight] = sums.params.front().scale / scales[1 - weight];
  if (!std::isnormal(scales[weight]))
    return makeError("the weight of '{0}' has a scale beyond the range of f32",
                     layer->getName());

  Location loc = layer->getLoc();
  Value init = createFloatInit(rewriter, loc, layer->getOperand(4), sums);
  if (!init)
    return makeError("the sums of '{0}' must start from zero or a constant",
                     layer->getName());
  SmallVector<Value> inputs;
  for (auto [codes, scale] : llvm::zip_equal(operands, scales))
    inputs.push_back(codes->dequantize(rewriter, loc, scale));
  NamedAttrList attributes(layer->getAttrDictionary());
  attributes.erase("operandSegmentSizes");
  attributes.erase(linalg::LinalgDialect::kMemoizedIndexingMapsAttrName);
  Value floats = applyViews(
      rewriter, result.views,
      createTwin(rewriter, loc, inputs, init, attributes)->getResult(0));
  if (floats.getType() != op.getType(0))
    floats = tensor::CastOp::create(rewriter, loc, op.getType(0), floats);
  rewriter.replaceOp(op, floats);
  for (Operation *view : result.views)
    rewriter.eraseOp(view);
  rewriter.eraseOp(layer);
  for (const std::optional<Codes> &codes : operands)
    for (Operation *view : codes->views)
      if (auto pad = dyn_cast<tensor::PadOp>(view))
        bypassForExtents(rewriter, pad);
  return llvm::Error::success();
}
