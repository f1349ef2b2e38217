//===- UniformTypes.cpp - Upstream's uniform types as schemes -------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Conversion/Quant/UniformTypes.h"

#include "Dialect/Folding.h"
#include "Support/Errors.h"
#include "mlir/Dialect/Quant/IR/Quant.h"
#include "qopt/Numerics/SchemeWord.h"

using namespace mlir;
using namespace mlir::qopt;
using quant::QuantizedType;
using PerTensorType = quant::UniformQuantizedType;
using PerAxisType = quant::UniformQuantizedPerAxisType;
using SubChannelType = quant::UniformQuantizedSubChannelType;

QuantizedType qopt::getUniformType(Type type) {
  Type element = getElementTypeOrSelf(type);
  return isa<PerTensorType, PerAxisType, SubChannelType>(element)
             ? cast<QuantizedType>(element)
             : nullptr;
}

Type qopt::getStorageType(Type type) {
  if (auto function = dyn_cast<FunctionType>(type))
    return FunctionType::get(
        type.getContext(),
        llvm::map_to_vector(function.getInputs(), getStorageType),
        llvm::map_to_vector(function.getResults(), getStorageType));
  QuantizedType uniform = getUniformType(type);
  if (!uniform)
    return type;
  Type storage = IntegerType::get(type.getContext(),
                                  uniform.getStorageTypeIntegralWidth());
  auto shaped = dyn_cast<ShapedType>(type);
  return shaped ? shaped.clone(storage) : storage;
}

Value qopt::castStorage(OpBuilder &builder, Location loc, Value value,
                        Type type) {
  Operation *op = value.getDefiningOp();
  if (isa_and_nonnull<quant::StorageCastOp>(op) &&
      op->getOperand(0).getType() == type)
    return op->getOperand(0);
  // Upstream's cast takes no storage that is spelled `si8` or `ui8`.
  Type typed = getUniformType(type) ? type : value.getType();
  QuantizedType uniform = getUniformType(typed);
  if (uniform && uniform.getStorageType().isSignlessInteger() &&
      isa<TensorType, QuantizedType>(typed))
    return quant::StorageCastOp::create(builder, loc, type, value);
  return UnrealizedConversionCastOp::create(builder, loc, type, value)
      .getResult(0);
}

void qopt::copyForeignAttrs(Operation *from, Operation *to) {
  for (NamedAttribute attr : from->getDiscardableAttrs())
    if (!attr.getName().strref().starts_with("qopt."))
      to->setDiscardableAttr(attr.getName(), attr.getValue());
}

//===----------------------------------------------------------------------===//
// From a type
//===----------------------------------------------------------------------===//

/// Sets the simplest granularity that has the groups of `type`, and the shape.
static void describeBlocks(SubChannelType type, ArrayRef<int64_t> extents,
                           UniformParams &params) {
  ArrayRef<int64_t> counts = type.getScales().getType().getShape();
  // A dimension with one scale is one block, however long it is at run time.
  constexpr int64_t kLargest = std::numeric_limits<int32_t>::max();
  auto tile = llvm::map_to_vector(extents, [](int64_t extent) {
    return ShapedType::isDynamic(extent) ? kLargest : extent;
  });
  for (auto [dim, size] : type.getBlockSizeInfo())
    if (counts[dim] != 1)
      tile[dim] = size;

  auto findAboveOne = [](ArrayRef<int64_t> sizes) {
    return llvm::filter_to_vector(llvm::seq<int64_t>(sizes.size()),
                                  [&](int64_t dim) { return sizes[dim] != 1; });
  };
  SmallVector<int64_t> varying = findAboveOne(counts);
  SmallVector<int64_t> blocked = findAboveOne(tile);
  if (varying.empty())
    return;
  if (varying.size() == 1 && tile[varying[0]] == 1) {
    params.granularity = Granularity::perAxis(varying[0]);
    params.shape = {counts[varying[0]]};
    return;
  }
  params.granularity = blocked.size() == 1
                           ? Granularity::perBlock(blocked[0], tile[blocked[0]])
                           : Granularity::perTile(tile);
  params.shape.assign(counts);
}

UniformParams UniformParams::get(Type type) {
  UniformParams params;
  params.type = getUniformType(type);
  if (auto whole = dyn_cast<PerTensorType>(params.type)) {
    params.scales = {whole.getScale()};
    params.zeroPoints = {whole.getZeroPoint()};
  } else if (auto perAxis = dyn_cast<PerAxisType>(params.type)) {
    params.granularity = Granularity::perAxis(perAxis.getQuantizedDimension());
    params.scales = perAxis.getScales();
    params.zeroPoints = perAxis.getZeroPoints();
    params.shape = {static_cast<int64_t>(params.scales.size())};
  } else {
    auto blocks = cast<SubChannelType>(params.type);
    describeBlocks(blocks, cast<ShapedType>(type).getShape(), params);
    for (const APFloat &scale : blocks.getScales().getValues<APFloat>())
      params.scales.push_back(FloatAttr::getValueAsDouble(scale));
    // Upstream prints the upper half of an unsigned type as negative numbers,
    // and parses those without clearing the bits above the width.
    for (const APInt &bits : blocks.getZeroPoints().getValues<APInt>()) {
      int64_t code = bits.getSExtValue();
      params.zeroPoints.push_back(blocks.isSigned() || code >= 0
                                      ? code
                                      : code +
                                            (int64_t{1} << bits.getBitWidth()));
    }
  }
  return params;
}

llvm::Expected<Scheme> UniformParams::getScheme(Rounding rounding) const {
  if (!getFloatFormat(type.getExpressedType()))
    return makeError("qopt's ops take f32, f16 or bf16, not {0}",
                     type.getExpressedType());
  unsigned bits = type.getStorageTypeIntegralWidth();
  Format format;
  format.element = {
      type.isSigned() ? ElementKind::Signed : ElementKind::Unsigned, bits};
  if (!parseElement(stringify(format.element)))
    return makeError("qopt has no element {0}", stringify(format.element));
  format.mapping = Mapping::Affine;
  format.rounding = rounding;

  CodeRange full = format.getDefaultRange();
  for (int64_t zeroPoint : zeroPoints)
    if (zeroPoint < full.min || zeroPoint > full.max)
      return makeError("the zero point {0} is no code of {1}", zeroPoint,
                       stringify(format.element));
  CodeRange range = {static_cast<int32_t>(type.getStorageTypeMin()),
                     static_cast<int32_t>(type.getStorageTypeMax())};
  if (type.isSigned() && range.max > 0 &&
      llvm::is_contained({0, -1}, range.min + range.max) &&
      llvm::all_of(zeroPoints, [](int64_t code) { return code == 0; }))
    format.mapping = Mapping::Symmetric;
  if (range != format.getDefaultRange())
    format.customRange = range;
  Scheme scheme = {format, granularity};
  if (llvm::Error error = scheme.verify())
    return error;
  return scheme;
}

//===----------------------------------------------------------------------===//
// To a type
//===----------------------------------------------------------------------===//

namespace {
/// The blocks of a sub-channel type.
struct BlockLayout {
  SmallVector<int64_t> counts;
  SmallVector<int32_t> dims;
  SmallVector<int64_t> sizes;
};
} // namespace

static llvm::Expected<BlockLayout> getBlockLayout(ScaledOpInterface op) {
  ShapedType data = op.getInput().getType();
  SmallVector<int64_t> tile =
      op.getScheme().getGranularity().getTile(data.getRank());
  BlockLayout layout;
  for (auto [dim, extent, size, count] : llvm::enumerate(
           data.getShape(), tile, op.getScale().getType().getShape())) {
    if (ShapedType::isDynamic(count))
      return makeError("the number of its blocks along axis {0} is dynamic",
                       dim);
    layout.counts.push_back(count);
    if (count == 1)
      continue;
    if (size != 1 && (ShapedType::isDynamic(extent) || extent % size != 0))
      return makeError("its last block along axis {0} {1} short", dim,
                       ShapedType::isDynamic(extent) ? "may be" : "is");
    layout.dims.push_back(static_cast<int32_t>(dim));
    layout.sizes.push_back(size);
  }
  return layout;
}

/// Checks that a type can hold `scale`. A sub-channel type stores it as
/// `expressed`, and the others only need it within that type's range.
static llvm::Error checkScale(float scale, FloatType expressed, bool isStored) {
  const llvm::fltSemantics &semantics = expressed.getFloatSemantics();
  if (scale < APFloat::getSmallest(semantics).convertToDouble() ||
      scale > APFloat::getLargest(semantics).convertToDouble())
    return makeError("its scale {0:e3} is outside the range of {1}", scale,
                     Type(expressed));
  if (isStored && FloatAttr::get(expressed, scale).getValueAsDouble() != scale)
    return makeError("a sub-channel type would round its scale {0:e6} to {1}",
                     scale, Type(expressed));
  return llvm::Error::success();
}

llvm::Expected<QuantizedType> qopt::getQuantType(ScaledOpInterface op) {
  const Format &format = op.getScheme().getFormat();
  const Granularity &granularity = op.getScheme().getGranularity();
  if (!format.element.isInteger())
    return makeError("its element is {0}, and upstream stores only integers",
                     stringify(format.element));
  if (format.rounding != Rounding::HalfEven && !isa<DequantizeOp>(op))
    return makeError("it rounds {0}, and upstream has no rounding modes",
                     stringify(format.rounding));
  std::optional<std::vector<QParams>> params = getConstantParams(op);
  if (!params)
    return makeError("its scales and zero points are not constants; "
                     "--qopt-fold evaluates those that follow from constants");
  if (params->empty())
    return makeError("it has no scale");

  auto expressed = cast<FloatType>(getElementTypeOrSelf(
      isa<DequantizeOp>(op) ? op->getResult(0) : Value(op.getInput())));
  std::vector<double> scales;
  std::vector<int64_t> zeroPoints;
  for (auto [scale, zeroPoint] : *params) {
    if (llvm::Error error =
            checkScale(scale, expressed, granularity.isBlocked()))
      return error;
    scales.push_back(scale);
    zeroPoints.push_back(zeroPoint);
  }

  bool isSigned = format.element.kind == ElementKind::Signed;
  unsigned flags = isSigned ? quant::QuantizationFlags::Signed : 0;
  Type storage = op.getScheme().getCodeType();
  auto [min, max] = format.getRange();
  if (granularity.isPerTensor())
    return PerTensorType::get(flags, storage, expressed, scales[0],
                              zeroPoints[0], min, max);
  if (granularity.isPerAxis())
    return PerAxisType::get(flags, storage, expressed, scales, zeroPoints,
                            static_cast<int32_t>(*granularity.axis), min, max);

  llvm::Expected<BlockLayout> layout = getBlockLayout(op);
  if (!layout)
    return layout.takeError();
  auto stored = llvm::map_to_vector<0>(scales, [&](double scale) {
    return FloatAttr::get(expressed, scale).getValue();
  });
  auto codes = llvm::map_to_vector<0>(zeroPoints, [&](int64_t zeroPoint) {
    return APInt(storage.getIntOrFloatBitWidth(), zeroPoint, isSigned);
  });
  return SubChannelType::get(
      flags, storage, expressed,
      DenseElementsAttr::get(RankedTensorType::get(layout->counts, expressed),
                             stored),
      DenseElementsAttr::get(RankedTensorType::get(layout->counts, storage),
                             codes),
      layout->dims, layout->sizes, min, max);
}
