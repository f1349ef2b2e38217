//===- Canonicalize.cpp - Exact simplifications of qopt ops ---------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

// Every rewrite here keeps each result bit for bit. None removes a round trip
// through codes that can lose something, and none turns codes back into floats.

#include "Dialect/Expansion.h"
#include "Dialect/Folding.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/Interfaces/FunctionInterfaces.h"

using namespace mlir;
using namespace mlir::qopt;

//===----------------------------------------------------------------------===//
// Small constants
//===----------------------------------------------------------------------===//

/// Larger constants are left to `--qopt-fold`: a context never frees a
/// constant, and a weight must stay float until its scheme is chosen.
static constexpr uint64_t kMaxFoldedElements = 1024;

static bool isSmall(Value value) {
  auto type = cast<ShapedType>(value.getType());
  return type.hasStaticShape() &&
         countPositions(type.getShape()) <= kMaxFoldedElements;
}

static std::optional<FloatTensor> getSmallTensor(Value value) {
  if (!isSmall(value))
    return std::nullopt;
  ArrayRef<int64_t> shape = cast<ShapedType>(value.getType()).getShape();
  int64_t columns = shape.empty() ? 1 : shape.back();
  int64_t rows = shape.empty() ? 1 : llvm::product_of(shape.drop_back());
  return viewFloats<FloatTensor::Steps>(getConstantAttr(value), shape,
                                        {{rows, columns}}, {{columns, 1}});
}

/// Runs `fold`, which replaces `codes` by a signless constant, if the sign can
/// be kept: by the scheme of each user, or on the function that returns them.
static LogicalResult foldKeepingSign(PatternRewriter &rewriter, Value codes,
                                     SchemeAttr scheme,
                                     function_ref<LogicalResult()> fold) {
  Element element = scheme.getFormat().element;
  if (!codes || element.kind == ElementKind::Signed || element.isFloat())
    return fold();
  auto function =
      dyn_cast<FunctionOpInterface>(codes.getDefiningOp()->getParentOp());
  SmallVector<unsigned> results;
  for (OpOperand &use : codes.getUses()) {
    Operation *user = use.getOwner();
    if (function && user->hasTrait<OpTrait::ReturnLike>() &&
        user->getParentOp() == function)
      results.push_back(use.getOperandNumber());
    else if (!isa<ScaledOpInterface, PackOp>(user))
      return rewriter.notifyMatchFailure(user, "would lose the sign");
  }
  if (failed(fold()))
    return failure();
  for (unsigned index : results)
    rewriter.modifyOpInPlace(function, [&] {
      function.setResultAttr(index, QOptDialect::kUnsignedAttrName,
                             rewriter.getUnitAttr());
    });
  return success();
}

static LogicalResult foldSmallRange(RangeOp op, PatternRewriter &rewriter) {
  std::optional<FloatTensor> input = getSmallTensor(op.getInput());
  if (!input)
    return rewriter.notifyMatchFailure(op, "not a small constant");
  foldRange(rewriter, op, *input);
  return success();
}

static LogicalResult foldSmallQParams(QParamsOp op, PatternRewriter &rewriter) {
  if (!isSmall(op.getMin()))
    return rewriter.notifyMatchFailure(op, "not small");
  return foldKeepingSign(rewriter, op.getZeroPoint(), op.getScheme(),
                         [&] { return foldQParams(rewriter, op, "qparams"); });
}

static LogicalResult foldSmallQuantize(QuantizeOp op,
                                       PatternRewriter &rewriter) {
  std::optional<FloatTensor> input = getSmallTensor(op.getInput());
  if (!input)
    return rewriter.notifyMatchFailure(op, "not a small constant");
  return foldKeepingSign(rewriter, op, op.getScheme(), [&] {
    return foldQuantize(rewriter, op, *input, "quantized");
  });
}

static LogicalResult foldSmallPack(PackOp op, PatternRewriter &rewriter) {
  std::optional<ConstantBits> codes = ConstantBits::get(op.getInput());
  if (!codes || !isSmall(op.getInput()))
    return rewriter.notifyMatchFailure(op, "not a small constant");
  ArrayRef<int64_t> shape = op.getInput().getType().getShape();
  auto getCode = [&](int64_t row, int64_t column) {
    return (*codes)[row * shape.back() + column];
  };
  foldPack(rewriter, op, shape, getCode, "codes");
  return success();
}

//===----------------------------------------------------------------------===//
// Offsets
//===----------------------------------------------------------------------===//

/// The zero point of `op`, if it is affine and has only one.
static std::optional<int32_t> getUniformZeroPoint(ScaledOpInterface op) {
  std::optional<ConstantBits> bits =
      op.getZeroPoint() ? ConstantBits::get(op.getZeroPoint()) : std::nullopt;
  if (!bits || bits->size() == 0)
    return std::nullopt;
  for (int64_t i = 1; i < bits->size(); ++i)
    if ((*bits)[i] != (*bits)[0])
      return std::nullopt;
  return extendCode((*bits)[0], op.getScheme().getFormat().element);
}

/// The symmetric scheme whose codes are those of `op` less its zero point z.
///
/// clamp(r + z, qmin, qmax) - z = clamp(r, qmin - z, qmax - z), so there is one
/// exactly when that range is symmetric: for i8 with z = 0, or u8 with z = 128.
static SchemeAttr getCentredScheme(ScaledOpInterface op) {
  std::optional<int32_t> zeroPoint = getUniformZeroPoint(op);
  if (!zeroPoint)
    return {};
  Scheme scheme = op.getScheme().getValue();
  Format &format = scheme.format;
  CodeRange range = format.getRange();
  range = {range.min - *zeroPoint, range.max - *zeroPoint};
  format.element.kind = ElementKind::Signed;
  format.mapping = Mapping::Symmetric;
  format.customRange = range;
  if (llvm::errorToBool(scheme.verify()))
    return {};
  return SchemeAttr::get(op.getContext(), scheme);
}

static void makeSymmetric(PatternRewriter &rewriter, Operation *op,
                          SchemeAttr scheme) {
  rewriter.modifyOpInPlace(op, [&] {
    op->eraseOperand(op->getNumOperands() - 1);
    op->setAttr("scheme", scheme);
  });
}

/// Whether `a` and `b` give each code the same meaning.
static bool haveSameGrid(ScaledOpInterface a, ScaledOpInterface b) {
  auto isSame = [](Value x, Value y) {
    return x == y || (x && y && getConstantAttr(x) &&
                      getConstantAttr(x) == getConstantAttr(y));
  };
  return a.getScheme().getFormat().element ==
             b.getScheme().getFormat().element &&
         a.getScheme().getGranularity() == b.getScheme().getGranularity() &&
         isSame(a.getScale(), b.getScale()) &&
         isSame(a.getZeroPoint(), b.getZeroPoint());
}

namespace {
/// Makes an affine op symmetric where nobody can tell: if its zero point is 0,
/// or if its codes go nowhere but back to floats.
struct DropOffset : OpInterfaceRewritePattern<ScaledOpInterface> {
  using OpInterfaceRewritePattern::OpInterfaceRewritePattern;

  LogicalResult matchAndRewrite(ScaledOpInterface op,
                                PatternRewriter &rewriter) const override {
    // The origin of a weight promises the scheme that it has.
    if (op->getAttr("origin"))
      return rewriter.notifyMatchFailure(op, "a layer's weight");
    SchemeAttr centred = getCentredScheme(op);
    if (!centred)
      return rewriter.notifyMatchFailure(op, "the offset is needed");
    if (isa<FakeQuantizeOp>(op) || getUniformZeroPoint(op) == 0) {
      makeSymmetric(rewriter, op, centred);
      return success();
    }
    auto undoesOp = [&](Operation *user) {
      auto dequantize = dyn_cast<DequantizeOp>(user);
      return dequantize && dequantize.getInput() == op->getResult(0) &&
             !dequantize.getOrigin() && haveSameGrid(op, dequantize);
    };
    if (!isa<QuantizeOp>(op) || !llvm::all_of(op->getUsers(), undoesOp))
      return rewriter.notifyMatchFailure(op, "the codes are visible");
    for (Operation *user : llvm::to_vector(op->getUsers()))
      makeSymmetric(rewriter, user, centred);
    makeSymmetric(rewriter, op, centred);
    return success();
  }
};
} // namespace

//===----------------------------------------------------------------------===//
// Requantization
//===----------------------------------------------------------------------===//

/// The codes that the `qopt.dequantize` or `qopt.fake_quantize` can see.
static CodeRange getPossibleCodes(ScaledOpInterface op) {
  Format format = op.getScheme().getFormat();
  if (isa<FakeQuantizeOp>(op))
    return format.getRange();
  auto quantize = op.getInput().getDefiningOp<QuantizeOp>();
  if (quantize && quantize.getScheme().getFormat().element == format.element)
    return quantize.getScheme().getFormat().getRange();
  format.mapping = Mapping::Affine;
  return format.getDefaultRange();
}

/// The op whose values `op` quantizes to the very codes that they came from,
/// overflow aside; or null.
///
/// Such a value is k * s in f32, with k = code - zero point and |k| < 2^16. Its
/// quotient by s is k * (1 + e), where the two roundings give |e| < 2^-22; a
/// subnormal product is exact. That is within 1/64 of k, so either rounding
/// mode gives k, and the clamp keeps it if the range holds every such code. An
/// f16 or bf16 value is rounded too coarsely for this argument.
static ScaledOpInterface getExactSource(ScaledOpInterface op) {
  auto source = op.getInput().getDefiningOp<ScaledOpInterface>();
  const Format &format = op.getScheme().getFormat();
  if (!source || !format.element.isInteger() || !haveSameGrid(op, source) ||
      !op.getInput().getType().getElementType().isF32())
    return nullptr;
  CodeRange possible = getPossibleCodes(source), range = format.getRange();
  return range.min <= possible.min && possible.max <= range.max ? source
                                                                : nullptr;
}

/// Whether k * s is finite for every k that two codes can differ by.
static bool cannotOverflow(ScaledOpInterface op) {
  const Format &format = op.getScheme().getFormat();
  if (format.scaleType == ScaleType::F16 ||
      format.scaleType == ScaleType::F8E4M3FN)
    return true;
  std::optional<ConstantBits> scales = ConstantBits::get(op.getScale());
  for (int64_t i = 0; scales && i < scales->size(); ++i)
    if (!std::isfinite(std::ldexp(decodeScale((*scales)[i], format.scaleType),
                                  static_cast<int>(format.element.bits))))
      return false;
  return scales.has_value();
}

/// quantize(dequantize(q)) = q, and quantize(fake_quantize(x)) = quantize(x).
static LogicalResult mergeIntoQuantize(QuantizeOp op,
                                       PatternRewriter &rewriter) {
  ScaledOpInterface source = getExactSource(op);
  if (!source || !cannotOverflow(op))
    return rewriter.notifyMatchFailure(op, "not an exact requantization");
  if (isa<FakeQuantizeOp>(source)) {
    rewriter.replaceOpWithNewOp<QuantizeOp>(op, op.getType(), source.getInput(),
                                            op.getScale(), op.getZeroPoint(),
                                            source.getScheme());
    return success();
  }
  if (source.getInput().getType() != op.getType())
    return rewriter.notifyMatchFailure(op, "the shapes differ");
  return foldKeepingSign(rewriter, op, op.getScheme(), [&] {
    rewriter.replaceOp(op, source.getInput());
    return success();
  });
}

/// fake_quantize(y) = y if y is on its grid. This holds even where k * s has
/// overflowed: the infinity saturates to a code that is at least as far from
/// the zero point, whose value overflows too.
static LogicalResult dropFakeQuantize(FakeQuantizeOp op,
                                      PatternRewriter &rewriter) {
  if (!getExactSource(op) || op.getInput().getType() != op.getType())
    return rewriter.notifyMatchFailure(op, "not an exact requantization");
  rewriter.replaceOp(op, op.getInput());
  return success();
}

//===----------------------------------------------------------------------===//
// Packing
//===----------------------------------------------------------------------===//

/// unpack(pack(q)) = q, if as many codes of the same type are read.
static LogicalResult cancelPack(UnpackOp op, PatternRewriter &rewriter) {
  auto pack = op.getInput().getDefiningOp<PackOp>();
  if (!pack || pack.getInput().getType() != op.getType())
    return rewriter.notifyMatchFailure(op, "not the inverse of a pack");
  if (Value extent = op.getExtent()) {
    auto dim = extent.getDefiningOp<tensor::DimOp>();
    if (!dim || dim.getSource() != pack.getInput() ||
        dim.getConstantIndex() != op.getType().getRank() - 1)
      return rewriter.notifyMatchFailure(op, "the extent may differ");
  }
  rewriter.replaceOp(op, pack.getInput());
  return success();
}

/// pack(unpack(b)) = b, if the rows have no padding bits for it to clear.
static LogicalResult cancelUnpack(PackOp op, PatternRewriter &rewriter) {
  auto unpack = op.getInput().getDefiningOp<UnpackOp>();
  if (!unpack || unpack.getExtent() ||
      unpack.getInput().getType() != op.getType())
    return rewriter.notifyMatchFailure(op, "not the inverse of an unpack");
  RankedTensorType codes = unpack.getType();
  if (codes.getShape().back() % 8 * codes.getElementTypeBitWidth() % 8 != 0)
    return rewriter.notifyMatchFailure(op, "the rows are padded");
  rewriter.replaceOp(op, unpack.getInput());
  return success();
}

void QOptDialect::getCanonicalizationPatterns(
    RewritePatternSet &patterns) const {
  patterns.add(cancelPack);
  patterns.add(cancelUnpack);
  patterns.add(mergeIntoQuantize);
  patterns.add(dropFakeQuantize);
  patterns.add(foldSmallRange);
  patterns.add(foldSmallQParams);
  patterns.add(foldSmallQuantize);
  patterns.add(foldSmallPack);
  patterns.add<DropOffset>(getContext());
}
