//===- Folding.cpp - Evaluates qopt's ops on constants --------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Dialect/Folding.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "llvm/Support/FormatVariadic.h"
#include "llvm/Support/Memory.h"

#include <cstddef>

using namespace mlir;
using namespace mlir::qopt;

std::optional<FloatFormat> qopt::getFloatFormat(Type type) {
  if (type.isF32())
    return FloatFormat::F32;
  if (type.isF16())
    return FloatFormat::F16;
  return type.isBF16() ? std::optional(FloatFormat::BF16) : std::nullopt;
}

//===----------------------------------------------------------------------===//
// Reading constants
//===----------------------------------------------------------------------===//

/// Looks through the ops that keep the row-major order of elements.
static Value skipReshapes(Value value) {
  while (isa_and_nonnull<tensor::CastOp, tensor::CollapseShapeOp,
                         tensor::ExpandShapeOp>(value.getDefiningOp()))
    value = value.getDefiningOp()->getOperand(0);
  return value;
}

std::optional<ConstantBits> ConstantBits::get(Value value) {
  value = skipReshapes(value);
  auto type = cast<ShapedType>(value.getType());
  auto unpack = value.getDefiningOp<UnpackOp>();
  std::optional<ConstantData> data =
      ConstantData::get(unpack ? skipReshapes(unpack.getInput()) : value);
  if (!data || !type.hasStaticShape())
    return std::nullopt;
  ConstantBits bits;
  bits.data = *data;
  bits.numElements = type.getNumElements();
  if (!unpack)
    return bits;
  if (data->getType().getNumElements() !=
      PackOp::getPackedType(unpack.getType()).getNumElements())
    return std::nullopt;
  bits.packedBits = type.getElementTypeBitWidth();
  bits.rowLength = type.getShape().back();
  return bits;
}

uint32_t ConstantBits::operator[](int64_t index) const {
  if (packedBits == 0)
    return data.getBits(index);
  int64_t bit = index % rowLength * packedBits;
  int64_t byte =
      index / rowLength * getPackedBytes(rowLength, packedBits) + bit / 8;
  uint32_t stream = data.getBits(byte);
  if (bit % 8 + packedBits > 8)
    stream |= data.getBits(byte + 1) << 8;
  return (stream >> (bit % 8)) & ((1U << packedBits) - 1);
}

namespace {
/// The scales and zero points of an op, decoded where they are stored.
struct StoredParams {
  /// Fails unless they are constant, and the scales are finite and positive.
  static std::optional<StoredParams> get(ScaledOpInterface op);

  QParams operator()(int64_t i) const {
    return {decodeScale(scales[i], format.scaleType),
            zeroPoints ? extendCode((*zeroPoints)[i], format.element) : 0};
  }

  Format format;
  ConstantBits scales;
  std::optional<ConstantBits> zeroPoints;
};
} // namespace

std::optional<StoredParams> StoredParams::get(ScaledOpInterface op) {
  std::optional<ConstantBits> scales = ConstantBits::get(op.getScale());
  if (!scales)
    return std::nullopt;
  StoredParams params{op.getScheme().getFormat(), *scales, std::nullopt};
  if (op.getZeroPoint()) {
    params.zeroPoints = ConstantBits::get(op.getZeroPoint());
    if (!params.zeroPoints || params.zeroPoints->size() != scales->size())
      return std::nullopt;
  }
  for (int64_t i = 0; i < scales->size(); ++i)
    if (float scale = params(i).scale; !(scale > 0) || std::isinf(scale))
      return std::nullopt;
  return params;
}

std::optional<std::vector<QParams>>
qopt::getConstantParams(ScaledOpInterface op) {
  std::optional<StoredParams> stored = StoredParams::get(op);
  if (!stored)
    return std::nullopt;
  std::vector<QParams> params(stored->scales.size());
  for (int64_t i = 0; i < stored->scales.size(); ++i)
    params[i] = (*stored)(i);
  return params;
}

//===----------------------------------------------------------------------===//
// Making constants
//===----------------------------------------------------------------------===//

/// Zeroed memory for `type`. A large constant gets pages of its own, which go
/// back to the system when it is freed; the heap would hold on to them.
static AsmResourceBlob allocate(ShapedType type) {
  using llvm::sys::Memory;
  constexpr size_t kMinMappedBytes = 1 << 20;
  size_t size = type.getNumElements() * getStorageBytes(type.getElementType());
  if (size < kMinMappedBytes)
    return allocateConstant(type);
  std::error_code error;
  llvm::sys::MemoryBlock pages = Memory::allocateMappedMemory(
      size, nullptr, Memory::MF_READ | Memory::MF_WRITE, error);
  if (error)
    return allocateConstant(type);
  auto unmap = [pages](void *, size_t, size_t) mutable {
    (void)Memory::releaseMappedMemory(pages);
  };
  return {ArrayRef(static_cast<char *>(pages.base()), size),
          alignof(std::max_align_t), unmap, /*dataIsMutable=*/true};
}

TypedAttr qopt::makeFilledAttr(ShapedType type, const Twine &name,
                               function_ref<void(MutableArrayRef<char>)> fill) {
  AsmResourceBlob blob = allocate(type);
  fill(blob.getMutableData());
  ArrayRef<char> bytes = blob.getData();
  size_t width = getStorageBytes(type.getElementType());
  if (bytes.size() > width && bytes.drop_front(width) == bytes.drop_back(width))
    return DenseElementsAttr::getFromRawBuffer(type, bytes.take_front(width));
  return makeConstantAttr(type, std::move(blob), name.str());
}

/// The type of the constant that holds `codes`.
static RankedTensorType getStoredType(RankedTensorType codes) {
  return codes.getElementTypeBitWidth() < 8 && codes.getRank() > 0
             ? PackOp::getPackedType(codes)
             : codes;
}

/// Stores `getCode(row, column)` as codes of `type`.
static TypedAttr storeCodes(RankedTensorType type, const Twine &name,
                            function_ref<uint32_t(int64_t, int64_t)> getCode) {
  unsigned bits = type.getElementTypeBitWidth();
  int64_t columns = type.getRank() == 0 ? 1 : type.getShape().back();
  return makeFilledAttr(getStoredType(type), name, [&](auto out) {
    std::vector<int32_t> codes(columns);
    for (int64_t row = 0; !out.empty(); ++row) {
      for (int64_t column = 0; column < columns; ++column)
        codes[column] = static_cast<int32_t>(getCode(row, column));
      packRow(codes, bits, out.data());
      out = out.drop_front(getPackedBytes(columns, bits));
    }
  });
}

/// Stores `getBits(index)` as elements of `type`, which are whole bytes.
template <typename Getter>
static TypedAttr storeBits(ShapedType type, const Twine &name, Getter getBits) {
  size_t width = getStorageBytes(type.getElementType());
  return makeFilledAttr(type, name, [&](MutableArrayRef<char> out) {
    for (size_t i = 0, count = out.size() / width; i < count; ++i) {
      uint32_t bits = getBits(i);
      for (size_t byte = 0; byte < width; ++byte)
        out[i * width + byte] = static_cast<char>(bits >> (8 * byte));
    }
  });
}

TypedAttr qopt::makeCodesAttr(const FloatTensor &tensor, SchemeAttr scheme,
                              ParamSource params, const Twine &name) {
  auto type = RankedTensorType::get(tensor.getShape(), scheme.getCodeType());
  return makeFilledAttr(getStoredType(type), name + "_codes", [&](auto out) {
    quantizeTensor(tensor, scheme.getValue(), params, out);
  });
}

std::pair<TypedAttr, TypedAttr> qopt::makeParamAttrs(ParamSource params,
                                                     ArrayRef<int64_t> shape,
                                                     SchemeAttr scheme,
                                                     const Twine &name) {
  const Format &format = scheme.getFormat();
  auto type = RankedTensorType::get(shape, scheme.getScaleType());
  TypedAttr scales = storeBits(type, name + "_scales", [&](size_t i) {
    return encodeScale(params(i).scale, format.scaleType);
  });
  if (!format.isAffine())
    return {scales, nullptr};
  int64_t columns = shape.empty() ? 1 : shape.back();
  return {scales,
          storeCodes(type.clone(scheme.getCodeType()), name + "_zero_points",
                     [&](int64_t row, int64_t column) {
                       return params(row * columns + column).zeroPoint;
                     })};
}

void qopt::warnOfClampedScales(Location loc, const Twine &subject,
                               int64_t count,
                               function_ref<Range(int64_t)> getRange,
                               SchemeAttr scheme) {
  Format exact = scheme.getFormat();
  // These two have the range of f32.
  if (exact.scaleType == ScaleType::F32 ||
      exact.scaleType == ScaleType::F8E8M0FNU)
    return;
  FloatLayout layout = getFloatLayout(exact.scaleType);
  exact.scaleType = ScaleType::F32;
  float least = layout.getMinPositive(), worst = 0;
  int64_t clamped = 0;
  for (int64_t i = 0; i < count; ++i) {
    Range range = getRange(i);
    float scale = computeQParams(range.min, range.max, exact).scale;
    if (scale >= least && scale <= layout.maxFinite)
      continue;
    // A scale that is too large does more harm than one that is too small.
    if (clamped++ == 0 ||
        (scale < least ? worst < least && scale < worst : scale > worst))
      worst = scale;
  }
  if (clamped == 0)
    return;
  emitWarning(loc) << llvm::formatv(
      "{0} of the {1} scales of {2} are clamped: one is {3:e2}, and {4} holds "
      "{5:e2} to {6:e2}; use a wider scale type",
      clamped, count, subject.str(), worst, scheme.getScaleType(), least,
      layout.maxFinite);
}

Value qopt::unpackIfPacked(OpBuilder &builder, Value stored,
                           RankedTensorType type) {
  if (stored.getType() == type)
    return stored;
  return UnpackOp::create(builder, stored.getLoc(), type, stored, Value());
}

//===----------------------------------------------------------------------===//
// Folding ops
//===----------------------------------------------------------------------===//

/// Replaces `op` by `values`, whose shapes may be more static than its own.
static void replaceWithCasts(RewriterBase &rewriter, Operation *op,
                             SmallVector<Value, 2> values) {
  for (auto [value, type] : llvm::zip_equal(values, op->getResultTypes()))
    if (value.getType() != type)
      value = tensor::CastOp::create(rewriter, op->getLoc(), type, value);
  rewriter.replaceOp(op, values);
}

static Value makeConstant(OpBuilder &builder, Operation *op, TypedAttr attr) {
  builder.setInsertionPoint(op);
  return arith::ConstantOp::create(builder, op->getLoc(), attr);
}

void qopt::foldRange(RewriterBase &rewriter, RangeOp op,
                     const FloatTensor &input) {
  const Scheme &scheme = op.getScheme().getValue();
  std::vector<Range> ranges =
      computeRanges(input, scheme, op.getMethodOrDefault());
  auto type =
      RankedTensorType::get(scheme.granularity.getParamShape(input.getShape()),
                            rewriter.getF32Type());
  auto makeBounds = [&](StringRef name, float Range::*bound) {
    return makeConstant(rewriter, op, storeBits(type, name, [&](size_t i) {
                          return llvm::bit_cast<uint32_t>(ranges[i].*bound);
                        }));
  };
  replaceWithCasts(
      rewriter, op,
      {makeBounds("min", &Range::min), makeBounds("max", &Range::max)});
}

LogicalResult qopt::foldQParams(RewriterBase &rewriter, QParamsOp op,
                                StringRef name) {
  Value bounds = op.getMin();
  while (auto cast = bounds.getDefiningOp<tensor::CastOp>())
    bounds = cast.getSource();
  auto type = dyn_cast<RankedTensorType>(bounds.getType());
  std::optional<ConstantBits> min = ConstantBits::get(op.getMin());
  std::optional<ConstantBits> max = ConstantBits::get(op.getMax());
  if (!min || !max || min->size() != max->size() || !type ||
      !type.hasStaticShape())
    return failure();

  SchemeAttr scheme = op.getScheme();
  const Format &format = scheme.getFormat();
  auto getRange = [&](int64_t i) {
    return Range{llvm::bit_cast<float>((*min)[i]),
                 llvm::bit_cast<float>((*max)[i])};
  };
  auto params = [&](int64_t i) {
    Range range = getRange(i);
    return computeQParams(range.min, range.max, format);
  };
  warnOfClampedScales(op.getLoc(), "'qopt.qparams'", min->size(), getRange,
                      scheme);
  auto [scales, zeroPoints] =
      makeParamAttrs(params, type.getShape(), scheme, name);
  SmallVector<Value, 2> results = {makeConstant(rewriter, op, scales)};
  if (zeroPoints)
    results.push_back(unpackIfPacked(rewriter,
                                     makeConstant(rewriter, op, zeroPoints),
                                     type.clone(scheme.getCodeType())));
  replaceWithCasts(rewriter, op, results);
  return success();
}

LogicalResult qopt::foldQuantize(RewriterBase &rewriter, ScaledOpInterface op,
                                 const FloatTensor &input, StringRef name) {
  SchemeAttr scheme = op.getScheme();
  auto type = RankedTensorType::get(input.getShape(), scheme.getCodeType());
  RankedTensorType paramType = scheme.getParamType(type, scheme.getScaleType());
  std::optional<StoredParams> params = StoredParams::get(op);
  // Dynamic types can hide a mismatch from the verifier.
  if (!params || params->scales.size() != paramType.getNumElements())
    return failure();

  Value stored =
      makeConstant(rewriter, op, makeCodesAttr(input, scheme, *params, name));
  if (isa<FakeQuantizeOp>(op)) {
    Value values = DequantizeOp::create(
        rewriter, op.getLoc(), op.getInput().getType().getElementType(),
        unpackIfPacked(rewriter, stored, type), op.getScale(),
        op.getZeroPoint(), scheme);
    replaceWithCasts(rewriter, op, {values});
    return success();
  }
  for (Operation *user : llvm::make_early_inc_range(op->getUsers()))
    if (isa<PackOp>(user))
      replaceWithCasts(rewriter, user, {stored});
  if (op->use_empty())
    rewriter.eraseOp(op);
  else
    replaceWithCasts(rewriter, op, {unpackIfPacked(rewriter, stored, type)});
  return success();
}

void qopt::foldPack(RewriterBase &rewriter, PackOp op, ArrayRef<int64_t> shape,
                    function_ref<uint32_t(int64_t, int64_t)> getCode,
                    StringRef name) {
  TypedAttr bytes = storeCodes(op.getInput().getType().clone(shape),
                               name + "_packed", getCode);
  replaceWithCasts(rewriter, op, {makeConstant(rewriter, op, bytes)});
}
