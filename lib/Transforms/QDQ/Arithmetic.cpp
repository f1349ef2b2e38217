//===- Arithmetic.cpp - Reads spelled-out quantization --------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Transforms/QDQ/Arithmetic.h"

#include "Dialect/Folding.h"
#include "Support/Errors.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/IR/Matchers.h"
#include "qopt/Numerics/SchemeWord.h"

#include <cmath>

using namespace mlir;
using namespace mlir::qopt;
using namespace mlir::qopt::qdq;
using llvm::Error;
using llvm::Expected;

namespace {
/// A scalar of the body that is constant for each index of one axis, or for the
/// whole tensor. Integers are held as signed numbers.
struct Parameter {
  std::optional<int64_t> axis;
  std::vector<double> values = {0};

  double operator[](size_t index) const { return values[axis ? index : 0]; }
};

class BodyReader {
public:
  explicit BodyReader(linalg::GenericOp op) : op(op) {}

  Expected<Arithmetic> readQuantize();
  Expected<Arithmetic> readDequantize();

private:
  Expected<Parameter> evaluate(Value value, StringRef role);
  Expected<Parameter> readTensor(OpOperand &operand, StringRef role);
  /// The tensor that has `element` at each position of the result, or null.
  Value getTensorOf(Value element);
  Error readParams(Value scale, Value zeroPoint, Element element,
                   Arithmetic &result);
  Expected<CodeRange> readClamp(Value &value, Element element);

  linalg::GenericOp op;
};
} // namespace

static unsigned getWidth(Value value) {
  return value.getType().getIntOrFloatBitWidth();
}

/// The operand of the op that defines `value` if that is a `Cast`, or null.
template <typename... Cast>
static Value getCastOperand(Value value) {
  Operation *op = value.getDefiningOp();
  return isa_and_nonnull<Cast...>(op) && !op->hasAttr("roundingmode")
             ? op->getOperand(0)
             : Value();
}

template <typename... Cast>
static Value skipCast(Value value) {
  Value operand = getCastOperand<Cast...>(value);
  return operand ? operand : value;
}

static Value getYielded(linalg::GenericOp op) {
  return op.getBody()->getTerminator()->getOperand(0);
}

static CodeRange getAllCodes(Element element) {
  if (element.bits == 32)
    return {INT32_MIN, INT32_MAX};
  Format format;
  format.element = element;
  format.mapping = Mapping::Affine;
  return format.getDefaultRange();
}

static bool isCode(double value, CodeRange range) {
  return value == std::trunc(value) && range.min <= value && value <= range.max;
}

static Expected<Element> getElement(Value code, bool isSigned) {
  Element element{isSigned ? ElementKind::Signed : ElementKind::Unsigned,
                  getWidth(code)};
  if (element.bits == 8 || element.bits == 16 ||
      (element.bits == 32 && isSigned))
    return element;
  return makeError("its codes are {0}, and must have 8 or 16 bits",
                   stringify(element));
}

Format qdq::chooseFormat(Element element, ArrayRef<QParams> params,
                         std::optional<CodeRange> range) {
  Format format;
  format.element = element;
  format.customRange = range;
  if (llvm::any_of(params, [](QParams p) { return p.zeroPoint != 0; }) ||
      llvm::errorToBool(format.verify()))
    format.mapping = Mapping::Affine;
  if (element.bits < 32 && range == format.getDefaultRange())
    format.customRange.reset();
  return format;
}

//===----------------------------------------------------------------------===//
// Parameters
//===----------------------------------------------------------------------===//

static bool isReadable(Type type) {
  return type.isIntOrFloat() && type.getIntOrFloatBitWidth() <= 64;
}

static double toNumber(const APInt &bits, Type type) {
  if (auto floatType = dyn_cast<FloatType>(type))
    return APFloat(floatType.getFloatSemantics(), bits).convertToDouble();
  return static_cast<double>(bits.getSExtValue());
}

Expected<Parameter> BodyReader::readTensor(OpOperand &operand, StringRef role) {
  std::optional<ConstantData> data = ConstantData::get(operand.get());
  if (!data || data->getType().getNumElements() == 0)
    return makeError("its {0} is not constant", role);
  Parameter result;
  AffineMap map = op.getMatchingIndexingMap(&operand);
  AffineMap resultMap = op.getIndexingMapsArray().back();
  for (auto [expr, extent] :
       llvm::zip_equal(map.getResults(), data->getType().getShape())) {
    if (extent == 1)
      continue;
    std::optional<unsigned> axis = resultMap.getResultPosition(expr);
    if (!axis || result.axis)
      return makeError("its {0} is neither per tensor nor per axis", role);
    result.axis = *axis;
  }
  Type type = data->getType().getElementType();
  unsigned width = getStorageBytes(type);
  result.values.resize(data->getType().getNumElements());
  for (auto [index, value] : llvm::enumerate(result.values)) {
    APInt bits(8 * width, 0);
    const char *address =
        data->getBytes().data() + (data->isSplat() ? 0 : index * width);
    llvm::LoadIntFromMemory(bits, reinterpret_cast<const uint8_t *>(address),
                            width);
    value = toNumber(bits.trunc(type.getIntOrFloatBitWidth()), type);
  }
  return result;
}

Expected<Parameter> BodyReader::evaluate(Value value, StringRef role) {
  Type type = value.getType();
  if (!isReadable(type))
    return makeError("its {0} is {1}", role, type);
  if (IntegerAttr attr; matchPattern(value, m_Constant(&attr)))
    return Parameter{{}, {toNumber(attr.getValue(), type)}};
  if (FloatAttr attr; matchPattern(value, m_Constant(&attr)))
    return Parameter{{}, {attr.getValueAsDouble()}};
  if (auto argument = dyn_cast<BlockArgument>(value);
      argument && argument.getOwner() == op.getBody()) {
    OpOperand *operand = op.getMatchingOpOperand(argument);
    return op.isScalar(operand) ? evaluate(operand->get(), role)
                                : readTensor(*operand, role);
  }

  Value source =
      getCastOperand<arith::ExtFOp, arith::ExtSIOp, arith::ExtUIOp,
                     arith::SIToFPOp, arith::TruncFOp, arith::UIToFPOp>(value);
  if (!source || (isa<FloatType>(type) && getWidth(value) < 32))
    return makeError("its {0} is not constant", role);
  Expected<Parameter> result = evaluate(source, role);
  if (!result)
    return result;
  bool isUnsigned = isa<arith::ExtUIOp, arith::UIToFPOp>(value.getDefiningOp());
  for (double &number : result->values) {
    if (isUnsigned && number < 0)
      number += std::ldexp(1.0, static_cast<int>(getWidth(source)));
    if (type.isF32())
      number = static_cast<float>(number);
  }
  return result;
}

Error BodyReader::readParams(Value scale, Value zeroPoint, Element element,
                             Arithmetic &result) {
  Expected<Parameter> scales = evaluate(scale, "scale");
  if (!scales)
    return scales.takeError();
  Expected<Parameter> zeroPoints =
      zeroPoint ? evaluate(zeroPoint, "zero point") : Parameter();
  if (!zeroPoints)
    return zeroPoints.takeError();
  if (scales->axis && zeroPoints->axis &&
      (scales->axis != zeroPoints->axis ||
       scales->values.size() != zeroPoints->values.size()))
    return makeError("its scale and its zero point vary along different axes");
  const Parameter &varying = scales->axis ? *scales : *zeroPoints;
  result.scheme.granularity.axis = varying.axis;

  for (size_t i = 0; i < varying.values.size(); ++i) {
    double step = (*scales)[i], zero = (*zeroPoints)[i];
    if (!(step > 0) || std::isinf(step))
      return makeError("its scale must be finite and positive, got {0}",
                       llvm::format("%g", step));
    if (static_cast<float>(step) != step)
      return makeError("its scale has more digits than f32");
    if (!isCode(zero, getAllCodes(element)))
      return makeError("its zero point must be a code of {0}, got {1}",
                       stringify(element), llvm::format("%g", zero));
    result.params.push_back(
        {static_cast<float>(step), static_cast<int32_t>(zero)});
  }
  return Error::success();
}

Value BodyReader::getTensorOf(Value element) {
  auto argument = dyn_cast<BlockArgument>(element);
  if (!argument || argument.getOwner() != op.getBody())
    return {};
  OpOperand *operand = op.getMatchingOpOperand(argument);
  auto type = dyn_cast<RankedTensorType>(operand->get().getType());
  auto resultType = cast<RankedTensorType>(op.getType(0));
  if (!type || type.getEncoding() || type.getRank() != resultType.getRank())
    return {};
  AffineMap map = op.getMatchingIndexingMap(operand);
  AffineMap resultMap = op.getIndexingMapsArray().back();
  // An extent of 1 may be read at the constant 0.
  for (auto [read, written, extent, resultExtent] :
       llvm::zip_equal(map.getResults(), resultMap.getResults(),
                       type.getShape(), resultType.getShape()))
    if (read != written && (read != 0 || extent != 1 || resultExtent != 1))
      return {};
  return operand->get();
}

//===----------------------------------------------------------------------===//
// Quantize: fptosi(min(max(round(x / scale) + zp, qmin), qmax))
//===----------------------------------------------------------------------===//

/// Reads the two bounds off `value`, and leaves there what they clamp.
///
/// `maximumf` and `minimumf` keep a NaN, whose conversion is poison, so qopt's
/// zero point is as right as any code. Clamps that drop a NaN give it a bound.
Expected<CodeRange> BodyReader::readClamp(Value &value, Element element) {
  std::optional<double> low, high;
  while (!low || !high) {
    Operation *clamp = value.getDefiningOp();
    std::optional<double> &bound =
        isa_and_nonnull<arith::MaximumFOp>(clamp) ? low : high;
    if (!isa_and_nonnull<arith::MaximumFOp, arith::MinimumFOp>(clamp) || bound)
      return makeError("it must end in a clamp by 'arith.maximumf' and "
                       "'arith.minimumf'");
    unsigned side = matchPattern(clamp->getOperand(0), m_Constant()) ? 0 : 1;
    Expected<Parameter> limit = evaluate(clamp->getOperand(side), "clamp");
    if (!limit)
      return limit.takeError();
    if (limit->axis)
      return makeError("its clamp varies along an axis");
    bound = (*limit)[0];
    value = clamp->getOperand(1 - side);
  }
  CodeRange all = getAllCodes(element);
  // The largest i32 is no f32, and is written as the next number up.
  if (*high == static_cast<float>(all.max))
    high = all.max;
  if (!isCode(*low, all) || !isCode(*high, all) || *low >= *high)
    return makeError("its clamp must be to codes of {0}, got [{1}, {2}]",
                     stringify(element), llvm::format("%g", *low),
                     llvm::format("%g", *high));
  return CodeRange{static_cast<int32_t>(*low), static_cast<int32_t>(*high)};
}

static Value getRounded(Value value) {
  return getCastOperand<math::RoundEvenOp, math::RoundOp>(value);
}

/// The sum with the zero point is exact in f32 wherever the clamp keeps it.
Expected<Arithmetic> BodyReader::readQuantize() {
  Value code = getYielded(op);
  Value value = code.getDefiningOp()->getOperand(0);
  Expected<Element> element =
      getElement(code, isa<arith::FPToSIOp>(code.getDefiningOp()));
  if (!element)
    return element.takeError();
  if (!value.getType().isF32())
    return makeError("it computes in {0}, and must use f32", value.getType());
  Expected<CodeRange> range = readClamp(value, *element);
  if (!range)
    return range.takeError();

  Value zeroPoint;
  if (auto add = value.getDefiningOp<arith::AddFOp>()) {
    value = add.getLhs();
    zeroPoint = add.getRhs();
    if (getRounded(zeroPoint))
      std::swap(value, zeroPoint);
  }
  Value quotient = getRounded(value);
  if (!quotient)
    return makeError("it must round by 'math.roundeven' or 'math.round'");
  auto divide = quotient.getDefiningOp<arith::DivFOp>();
  if (!divide)
    return makeError("it must round the result of a division by the scale");

  Arithmetic result;
  result.input = getTensorOf(skipCast<arith::ExtFOp>(divide.getLhs()));
  if (!result.input || !getFloatFormat(getElementTypeOrSelf(result.input)))
    return makeError("it must divide an f32, f16 or bf16 operand that is laid "
                     "out as its result is");
  if (Error error = readParams(divide.getRhs(), zeroPoint, *element, result))
    return std::move(error);
  for (QParams params : result.params)
    if (!isCode(params.zeroPoint, *range))
      return makeError("its zero point {0} is outside its clamp [{1}, {2}]",
                       params.zeroPoint, range->min, range->max);
  Format &format = result.scheme.format;
  format = chooseFormat(*element, result.params, *range);
  if (value.getDefiningOp<math::RoundOp>())
    format.rounding = Rounding::HalfAway;
  if (!result.hasWideCodes())
    if (Error error = format.verify())
      return makeError("its {0}", toString(std::move(error)));
  return result;
}

//===----------------------------------------------------------------------===//
// Dequantize: sitofp(ext(q) - zp) * scale, or (sitofp(q) - zp) * scale
//===----------------------------------------------------------------------===//

/// The integer that `factor` converts, perhaps to subtract from it, or null.
static Value getConverted(Value factor) {
  if (auto subtract = factor.getDefiningOp<arith::SubFOp>())
    factor = subtract.getLhs();
  return getCastOperand<arith::SIToFPOp, arith::UIToFPOp>(factor);
}

/// The factors of what `op` yields: first the one from integers, then the
/// scale. Both are null if it yields no such product.
static std::pair<Value, Value> getFactors(linalg::GenericOp op) {
  Value product = getYielded(op);
  if (auto narrow = product.getDefiningOp<arith::TruncFOp>())
    product = narrow.getIn();
  auto multiply = product.getDefiningOp<arith::MulFOp>();
  if (multiply && getConverted(multiply.getLhs()))
    return {multiply.getLhs(), multiply.getRhs()};
  if (multiply && getConverted(multiply.getRhs()))
    return {multiply.getRhs(), multiply.getLhs()};
  return {};
}

static Value getCodeIn(Value integer) {
  if (auto subtract = integer.getDefiningOp<arith::SubIOp>())
    integer = subtract.getLhs();
  return skipCast<arith::ExtSIOp, arith::ExtUIOp>(integer);
}

Expected<Arithmetic> BodyReader::readDequantize() {
  auto [factor, scale] = getFactors(op);
  Value integer = getConverted(factor), code = getCodeIn(integer), zeroPoint;
  if (auto subtract = factor.getDefiningOp<arith::SubFOp>()) {
    factor = subtract.getLhs();
    zeroPoint = subtract.getRhs();
  }
  bool isSigned = isa<arith::SIToFPOp>(factor.getDefiningOp());
  if (auto subtract = integer.getDefiningOp<arith::SubIOp>()) {
    if (zeroPoint || !isSigned || getWidth(integer) == getWidth(code))
      return makeError("it must subtract one zero point, in a signed type that "
                       "is wider than its codes");
    integer = subtract.getLhs();
    zeroPoint = subtract.getRhs();
  } else if (zeroPoint && getWidth(code) > 16) {
    return makeError("it rounds its codes before it subtracts the zero point");
  }
  if (!isSigned && integer.getDefiningOp<arith::ExtSIOp>())
    return makeError("it reads its codes both as signed and as unsigned");
  Expected<Element> element =
      getElement(code, isSigned && !integer.getDefiningOp<arith::ExtUIOp>());
  if (!element)
    return element.takeError();

  // 17 bits times the 24 of an f32 scale are exact in f64, so narrowing that
  // product to f32 is the one rounding of an f32 product.
  Value yielded = getYielded(op);
  Type type = yielded.getType(), product = factor.getType();
  bool isExact = product.isF32() ||
                 (product.isF64() && type.isF32() && element->bits <= 16);
  if (!isExact || !getFloatFormat(type))
    return makeError("it computes in {0}, and must use f32",
                     isExact ? type : product);
  if (type != product && !getCastOperand<arith::TruncFOp>(yielded))
    return makeError("it narrows its result with a rounding mode");

  Arithmetic result;
  result.direction = Direction::Dequantize;
  result.input = getTensorOf(code);
  if (!result.input)
    return makeError("its codes must be an operand that is laid out as its "
                     "result is");
  if (Error error = readParams(scale, zeroPoint, *element, result))
    return std::move(error);
  result.scheme.format = chooseFormat(*element, result.params);
  return result;
}

std::optional<Direction> qdq::getDirection(linalg::GenericOp op) {
  if (!op.hasPureTensorSemantics() || op.getNumResults() != 1 ||
      !op.isAllParallelLoops() ||
      !op.getIndexingMapsArray().back().isPermutation() ||
      !getYielded(op).getType().isIntOrFloat())
    return std::nullopt;
  // Masks and indices are scaled and converted too.
  auto mayBeCode = [](Value value) {
    return getWidth(value) > 1 && getWidth(value) <= 32;
  };
  if (Value factor = getFactors(op).first)
    if (mayBeCode(getCodeIn(getConverted(factor))))
      return Direction::Dequantize;
  if (getCastOperand<arith::FPToSIOp, arith::FPToUIOp>(getYielded(op)) &&
      mayBeCode(getYielded(op)) &&
      llvm::any_of(*op.getBody(), llvm::IsaPred<arith::DivFOp, arith::MulFOp>))
    return Direction::Quantize;
  return std::nullopt;
}

Expected<Arithmetic> qdq::readArithmetic(linalg::GenericOp op,
                                         Direction direction) {
  if (!isMemoryEffectFree(op))
    return makeError("it has side effects");
  if (cast<RankedTensorType>(op.getType(0)).getEncoding())
    return makeError("its result has an encoding");
  BodyReader reader(op);
  return direction == Direction::Quantize ? reader.readQuantize()
                                          : reader.readDequantize();
}
