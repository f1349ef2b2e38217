//===- QuantToQOpt.cpp - Upstream's casts as qopt ops ---------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "qopt/Conversion/Passes.h"
#include "qopt/Conversion/Quant.h"

#include "Conversion/OpLowering.h"
#include "Conversion/Quant/UniformTypes.h"
#include "Dialect/Folding.h"
#include "Transforms/RewriteUtils.h"
#include "mlir/Dialect/Arith/Utils/Utils.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/Quant/IR/Quant.h"
#include "mlir/Transforms/WalkPatternRewriteDriver.h"
#include "qopt/Dialect/Annotations.h"
#include "qopt/Numerics/SchemeWord.h"

namespace mlir::qopt {
#define GEN_PASS_DEF_CONVERTQUANTTOQOPT
#include "qopt/Conversion/Passes.h.inc"
} // namespace mlir::qopt

using namespace mlir;
using namespace mlir::qopt;

namespace {
/// A `quant.qcast` or a `quant.dcast`.
struct QuantCast {
  explicit QuantCast(Operation *op)
      : op(op), quantizes(isa<quant::QuantizeCastOp>(op)),
        floatType(op->getOperand(0).getType()),
        quantType(op->getResult(0).getType()) {
    if (!quantizes)
      std::swap(floatType, quantType);
  }

  /// Why it cannot be converted, or nothing.
  StringRef findObstacle() const {
    if (!getUniformType(quantType))
      return "its type is not uniform, so it has no scale";
    if (isa<UnrankedTensorType>(floatType) ||
        isa<UnrankedTensorType>(quantType))
      return "its tensor is unranked; give it a rank with 'tensor.cast'";
    return "";
  }

  Operation *op;
  bool quantizes;
  Type floatType;
  Type quantType;
};
} // namespace

static Value buildQOptOp(OpBuilder &builder, const QuantCast &source,
                         Value input, const UniformParams &params,
                         SchemeAttr scheme) {
  Location loc = source.op->getLoc();
  auto [scaleAttr, zeroPointAttr] = makeParamAttrs(
      [&](int64_t i) {
        return QParams{static_cast<float>(params.scales[i]),
                       static_cast<int32_t>(params.zeroPoints[i])};
      },
      params.shape, scheme, "quant");
  Value scale = arith::ConstantOp::create(builder, loc, scaleAttr);
  Value zeroPoint;
  if (zeroPointAttr)
    zeroPoint = unpackIfPacked(
        builder, arith::ConstantOp::create(builder, loc, zeroPointAttr),
        RankedTensorType::get(params.shape, scheme.getCodeType()));
  if (source.quantizes)
    return QuantizeOp::create(builder, loc, getStorageType(source.quantType),
                              input, scale, zeroPoint, scheme);
  return DequantizeOp::create(builder, loc, source.floatType, input, scale,
                              zeroPoint, scheme, OriginAttr());
}

//===----------------------------------------------------------------------===//
// Scalars, and types that no scheme describes
//===----------------------------------------------------------------------===//

static Value convertNumber(ExprBuilder &b, Value value, Type type) {
  return convertScalarToDtype(b, b.getLoc(), value, type,
                              /*isUnsignedCast=*/false);
}

/// The formulas of `qopt.quantize` and `qopt.dequantize`, for any storage. The
/// zero point is an i64, and f64 holds every code exactly.
static Value emitCast(ExprBuilder &b, const QuantCast &source,
                      Rounding rounding, Value x, Value scale,
                      Value zeroPoint) {
  quant::QuantizedType type = getUniformType(source.quantType);
  if (!source.quantizes) {
    Value steps =
        b.sub(b.resize(x, b.getI64Type(), type.isSigned()), zeroPoint);
    return convertNumber(b,
                         b.mul(convertNumber(b, steps, scale.getType()), scale),
                         type.getExpressedType());
  }
  Value ratio = b.div(convertNumber(b, x, scale.getType()), scale);
  ratio = convertNumber(b, b.select(b.isNaN(ratio), 0, ratio), b.getF64Type());
  Value steps = rounding == Rounding::HalfEven
                    ? b.fold<math::RoundEvenOp>(ratio)
                    : b.fold<math::RoundOp>(ratio);
  Value code =
      b.clamp(b.add(steps, convertNumber(b, zeroPoint, b.getF64Type())),
              type.getStorageTypeMin(), type.getStorageTypeMax());
  return b.resize(convertNumber(b, code, b.getI64Type()), getStorageType(type));
}

static Value buildArithmetic(ExprBuilder &b, const QuantCast &source,
                             Value input, const UniformParams &params,
                             Rounding rounding) {
  FloatType scaleType =
      params.type.getExpressedType().getIntOrFloatBitWidth() > 32
          ? b.getF64Type()
          : b.getF32Type();
  auto type = dyn_cast<RankedTensorType>(input.getType());
  if (!type) {
    Value scale = b.constant(scaleType, params.scales[0]);
    Value zeroPoint =
        b.make<arith::ConstantOp>(b.getI64IntegerAttr(params.zeroPoints[0]));
    return emitCast(b, source, rounding, input, scale, zeroPoint);
  }

  auto stored = llvm::map_to_vector<0>(params.scales, [&](double scale) {
    return FloatAttr::get(scaleType, scale).getValue();
  });
  Value scales = b.make<arith::ConstantOp>(DenseElementsAttr::get(
      RankedTensorType::get(params.shape, scaleType), stored));
  Value zeroPoints = b.make<arith::ConstantOp>(DenseElementsAttr::get(
      RankedTensorType::get(params.shape, b.getI64Type()),
      ArrayRef(params.zeroPoints)));
  AffineMap map = getParamMap(
      SchemeAttr::get(b.getContext(), Scheme{Format(), params.granularity}),
      type.getRank());
  Type resultType = getStorageType(source.op->getResult(0).getType());
  Value result = buildElementwise(
      b, getSizes(b, input), getElementTypeOrSelf(resultType),
      {identity(input), {scales, map}, {zeroPoints, map}},
      [&](ExprBuilder &inner, ValueRange args) {
        return emitCast(inner, source, rounding, args[0], args[1], args[2]);
      });
  return buildCast(b, result, resultType);
}

//===----------------------------------------------------------------------===//
// Patterns and the pass
//===----------------------------------------------------------------------===//

static Value convertCast(ExprBuilder &b, const QuantCast &source, Value input,
                         Rounding rounding) {
  UniformParams params = UniformParams::get(source.quantType);
  if (!isa<TensorType>(input.getType()))
    return buildArithmetic(b, source, input, params, rounding);
  Value result;
  if (llvm::Expected<Scheme> scheme = params.getScheme(rounding)) {
    result = buildQOptOp(b, source, input, params,
                         SchemeAttr::get(b.getContext(), *scheme));
  } else {
    emitRemark(b.getLoc()) << "'" << source.op->getName()
                           << "' becomes a 'linalg.generic': "
                           << toString(scheme.takeError());
    result = buildArithmetic(b, source, input, params, rounding);
  }
  copyForeignAttrs(source.op, result.getDefiningOp());
  return result;
}

namespace {
template <typename CastOp>
struct ConvertQuantCast : OpRewritePattern<CastOp> {
  ConvertQuantCast(MLIRContext *context, Rounding rounding)
      : OpRewritePattern<CastOp>(context), rounding(rounding) {}

  LogicalResult matchAndRewrite(CastOp op,
                                PatternRewriter &rewriter) const override {
    QuantCast source(op);
    if (StringRef obstacle = source.findObstacle(); !obstacle.empty())
      return rewriter.notifyMatchFailure(op, obstacle);
    ExprBuilder b(rewriter, op.getLoc());
    Value input = op.getInput();
    if (!source.quantizes)
      input =
          castStorage(b, op.getLoc(), input, getStorageType(source.quantType));
    Value result = convertCast(b, source, input, rounding);
    if (source.quantizes)
      result = castStorage(b, op.getLoc(), result, source.quantType);
    rewriter.replaceOp(op, result);
    return success();
  }

  Rounding rounding;
};
} // namespace

void qopt::populateQuantToQOptPatterns(RewritePatternSet &patterns,
                                       Rounding rounding) {
  patterns.add<ConvertQuantCast<quant::QuantizeCastOp>,
               ConvertQuantCast<quant::DequantizeCastOp>>(patterns.getContext(),
                                                          rounding);
}

/// Stores the constant behind `codes` packed, if it is narrower than a byte.
static void packConstant(Value codes) {
  std::optional<WeightView> view = WeightView::trace(codes);
  if (!view)
    return;
  Value constant = view->source;
  auto type = cast<RankedTensorType>(constant.getType());
  std::optional<ConstantData> data = ConstantData::get(constant);
  if (!data || type.getRank() == 0 || type.getElementTypeBitWidth() >= 8)
    return;
  auto uses = llvm::to_vector(llvm::make_pointer_range(constant.getUses()));
  IRRewriter rewriter(constant.getContext());
  rewriter.setInsertionPointAfterValue(constant);
  auto pack = PackOp::create(rewriter, constant.getLoc(), constant);
  Value unpacked = unpackIfPacked(rewriter, pack, type);
  for (OpOperand *use : uses)
    use->set(unpacked);
  uint32_t mask = (1U << type.getElementTypeBitWidth()) - 1;
  auto getCode = [&](int64_t row, int64_t column) {
    return data->getBits(row * type.getShape().back() + column) & mask;
  };
  foldPack(rewriter, pack, type.getShape(), getCode, "quant");
  eraseUnused(constant);
}

namespace {
struct ConvertQuantToQOptPass
    : qopt::impl::ConvertQuantToQOptBase<ConvertQuantToQOptPass> {
  using Base::Base;

  void runOnOperation() override {
    if (failed(run(getOperation())))
      signalPassFailure();
  }

  LogicalResult run(ModuleOp module) {
    std::optional<Rounding> mode = parseRounding(rounding);
    if (!mode)
      return emitError(module.getLoc())
             << "'rounding' must be half_even or half_away, got '" << rounding
             << "'";
    bool hasCasts = false, isPossible = true;
    module.walk([&](Operation *op) {
      if (!isa<quant::QuantizeCastOp, quant::DequantizeCastOp>(op))
        return;
      hasCasts = true;
      if (StringRef reason = QuantCast(op).findObstacle(); !reason.empty()) {
        emitError(op->getLoc())
            << "cannot convert '" << op->getName() << "': " << reason;
        isPossible = false;
      }
    });
    if (!isPossible)
      return failure();

    RewritePatternSet patterns(&getContext());
    populateQuantToQOptPatterns(patterns, *mode);
    walkAndApplyPatterns(module, std::move(patterns));
    if (failed(convertQuantTypesToStorage(module)))
      return failure();
    if (!hasCasts)
      return success();
    for (Operation *op : collectQOptOps(module))
      if (isa<DequantizeOp>(op))
        packConstant(op->getOperand(0));
    dropAnnotations(module);
    return success();
  }
};
} // namespace
