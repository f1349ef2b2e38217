//===- Folding.h - Evaluates qopt's ops on constants ------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef QOPT_LIB_DIALECT_FOLDING_H
#define QOPT_LIB_DIALECT_FOLDING_H

#include "Numerics/TensorLoops.h"
#include "mlir/IR/PatternMatch.h"
#include "qopt/Dialect/Constants.h"
#include "qopt/Dialect/QOpt.h"

namespace mlir::qopt {

/// The elements of a constant that may be packed, cast or reshaped.
class ConstantBits {
public:
  static std::optional<ConstantBits> get(Value value);

  int64_t size() const { return numElements; }
  /// The bits of the element at a row-major position.
  uint32_t operator[](int64_t index) const;

private:
  ConstantData data;
  int64_t numElements = 0;
  /// The width of packed codes and their number in a row; 0 if not packed.
  unsigned packedBits = 0;
  int64_t rowLength = 0;
};

/// The scales and zero points of `op`, if they are constant and the scales are
/// finite and positive.
std::optional<std::vector<QParams>> getConstantParams(ScaledOpInterface op);

/// A constant that `fill` writes, as one element if all are equal. `name` is
/// for its resource.
TypedAttr makeFilledAttr(ShapedType type, const Twine &name,
                         function_ref<void(MutableArrayRef<char>)> fill);

/// The codes of `tensor`, packed if they are narrow and have a dimension.
TypedAttr makeCodesAttr(const FloatTensor &tensor, SchemeAttr scheme,
                        ParamSource params, const Twine &name);

/// Scales, and zero points packed as codes are or null, of the given shape.
std::pair<TypedAttr, TypedAttr> makeParamAttrs(ParamSource params,
                                               ArrayRef<int64_t> shape,
                                               SchemeAttr scheme,
                                               const Twine &name);

/// Warns if the scale type of `scheme` cannot hold the scales of some of the
/// `count` ranges. `subject` says whose they are.
void warnOfClampedScales(Location loc, const Twine &subject, int64_t count,
                         function_ref<Range(int64_t)> getRange,
                         SchemeAttr scheme);

/// `stored` as codes of `type`: unpacked if it is packed, else itself.
Value unpackIfPacked(OpBuilder &builder, Value stored, RankedTensorType type);

// Each of these replaces an op by constants. `input` is the value of its first
// operand, and `name` is for the resources.

void foldRange(RewriterBase &rewriter, RangeOp op, const FloatTensor &input);
LogicalResult foldQParams(RewriterBase &rewriter, QParamsOp op, StringRef name);
/// For `qopt.quantize`, and for `qopt.fake_quantize`, which becomes a
/// `qopt.dequantize` of codes.
LogicalResult foldQuantize(RewriterBase &rewriter, ScaledOpInterface op,
                           const FloatTensor &input, StringRef name);
/// `getCode` gives the bits at a row and a column of an input of `shape`.
void foldPack(RewriterBase &rewriter, PackOp op, ArrayRef<int64_t> shape,
              function_ref<uint32_t(int64_t, int64_t)> getCode, StringRef name);

/// The format of an f32, f16 or bf16 type.
std::optional<FloatFormat> getFloatFormat(Type type);

/// Views an f32, f16 or bf16 constant in `shape`. The `size` and `stride` of
/// each of the factors enumerate the offsets of the rows and of the columns.
template <typename Factors>
std::optional<FloatTensor>
viewFloats(ElementsAttr constant, ArrayRef<int64_t> shape, const Factors &rows,
           const Factors &columns) {
  std::optional<ConstantData> data = ConstantData::get(constant);
  std::optional<FloatFormat> format =
      data ? getFloatFormat(constant.getElementType()) : std::nullopt;
  if (!format)
    return std::nullopt;
  auto getSteps = [&](const Factors &factors) {
    FloatTensor::Steps steps;
    for (auto factor : factors)
      steps.push_back({factor.size, data->isSplat() ? 0 : factor.stride});
    return steps;
  };
  return FloatTensor(data->getBytes().data(), *format, shape, getSteps(rows),
                     getSteps(columns));
}

} // namespace mlir::qopt

#endif // QOPT_LIB_DIALECT_FOLDING_H
