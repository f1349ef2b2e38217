//===- Counts.cpp - Sizes that follow from counts alone -------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Analysis/Size/Counts.h"

#include "Support/Errors.h"
#include "mlir/IR/TypeUtilities.h"
#include "qopt/Dialect/Constants.h"
#include "qopt/Numerics/Scalar.h"
#include "llvm/Support/CheckedArithmetic.h"

using namespace mlir;
using namespace mlir::qopt;

//===----------------------------------------------------------------------===//
// One tensor
//===----------------------------------------------------------------------===//

static constexpr int64_t kMaxCount = std::numeric_limits<int64_t>::max();

int64_t mlir::qopt::addCounts(int64_t a, int64_t b) {
  return llvm::checkedAdd(a, b).value_or(kMaxCount);
}

int64_t mlir::qopt::multiplyCounts(ArrayRef<int64_t> shape, int64_t product) {
  for (int64_t extent : shape)
    product = llvm::checkedMul(product, extent).value_or(kMaxCount);
  return product;
}

int64_t mlir::qopt::getPayloadBytes(ArrayRef<int64_t> shape, unsigned bits) {
  int64_t count = multiplyCounts(shape);
  return addCounts(multiplyCounts(count / 8, bits),
                   llvm::divideCeilSigned(count % 8 * bits, 8));
}

unsigned mlir::qopt::getValueBits(const SchemeWord &word) {
  if (word.isQuantized())
    return word.format.element.bits;
  return word.kind == SchemeWord::Kind::F32 ? 32 : 16;
}

int64_t mlir::qopt::getElementBytes(Type type) {
  if (auto complex = dyn_cast<ComplexType>(type))
    return 2 * getElementBytes(complex.getElementType());
  return type.isIntOrIndexOrFloat() ? getStorageBytes(type) : 0;
}

int64_t mlir::qopt::getTensorBytes(ArrayRef<int64_t> shape, Type type) {
  return multiplyCounts(shape, getElementBytes(getElementTypeOrSelf(type)));
}

int64_t mlir::qopt::getConstantBytes(ElementsAttr constant) {
  return getTensorBytes(constant.getShapedType().getShape(),
                        constant.getType());
}

int64_t mlir::qopt::getCodeBytes(ArrayRef<int64_t> shape, unsigned bits) {
  if (bits >= 8 || shape.empty())
    return multiplyCounts(shape, llvm::divideCeil(bits, 8));
  return multiplyCounts(shape.drop_back(), getPayloadBytes(shape.back(), bits));
}

int64_t mlir::qopt::getParamBytes(const Format &format,
                                  ArrayRef<int64_t> shape) {
  int64_t width = 1;
  if (format.scaleType == ScaleType::F32)
    width = 4;
  else if (format.scaleType != ScaleType::F8E8M0FNU)
    width = getFloatLayout(format.scaleType).getBits() / 8;
  return addCounts(multiplyCounts(shape, width),
                   format.isAffine() ? getCodeBytes(shape, format.element.bits)
                                     : 0);
}

int64_t mlir::qopt::getQuantizedBytes(const Scheme &scheme,
                                      ArrayRef<int64_t> shape) {
  return addCounts(
      getCodeBytes(shape, scheme.format.element.bits),
      getParamBytes(scheme.format, scheme.granularity.getParamShape(shape)));
}

int64_t mlir::qopt::getWeightBytes(const SchemeWord &word, int64_t rows,
                                   int64_t columns) {
  if (word.isQuantized())
    return getQuantizedBytes(word.getMatrixScheme(), {rows, columns});
  return multiplyCounts({rows, columns}, getValueBits(word) / 8);
}

//===----------------------------------------------------------------------===//
// Size
//===----------------------------------------------------------------------===//

Size &Size::operator+=(const Size &other) {
  bytes = addCounts(bytes, other.bytes);
  floatBytes = addCounts(floatBytes, other.floatBytes);
  parameters = addCounts(parameters, other.parameters);
  payloadBytes = addCounts(payloadBytes, other.payloadBytes);
  return *this;
}

SizeAttr Size::toAttribute(MLIRContext *context) const {
  return SizeAttr::get(context, bytes, floatBytes, parameters, payloadBytes,
                       activationBytes, floatActivationBytes, baselineBytes,
                       targetExtraBytes, zstdBytes);
}

Size Size::fromAttribute(SizeAttr attribute) {
  return {attribute.getBytes(),
          attribute.getFloatBytes(),
          attribute.getParameters().value_or(0),
          attribute.getPayloadBytes().value_or(0),
          attribute.getActivationBytes(),
          attribute.getFloatActivationBytes(),
          attribute.getBaselineBytes(),
          attribute.getTargetExtraBytes(),
          attribute.getZstdBytes()};
}

static double divide(int64_t a, int64_t b) {
  return static_cast<double>(a) / static_cast<double>(b);
}

static double getPercentSaved(int64_t after, int64_t before) {
  return before == 0 ? 0 : 100 * (1 - divide(after, before));
}

std::optional<double> Size::getBitsPerWeight() const {
  if (parameters == 0)
    return std::nullopt;
  return 8 * divide(bytes, parameters);
}

double Size::getReduction() const {
  return bytes == 0 ? 1 : divide(getReferenceBytes(), bytes);
}

double Size::getSavedPercent() const {
  return getPercentSaved(bytes, getReferenceBytes());
}

std::optional<double> Size::getZstdSavedPercent() const {
  if (!zstdBytes)
    return std::nullopt;
  return getPercentSaved(*zstdBytes, floatBytes);
}

std::optional<int64_t> Size::getFootprint() const {
  if (!activationBytes)
    return std::nullopt;
  return addCounts(bytes, *activationBytes);
}

std::optional<int64_t> Size::getFloatFootprint() const {
  if (!floatActivationBytes)
    return std::nullopt;
  return addCounts(floatBytes, *floatActivationBytes);
}

//===----------------------------------------------------------------------===//
// A bare count
//===----------------------------------------------------------------------===//

static bool hasScaleForEachRow(const SchemeWord &word) {
  return word.isQuantized() && (word.grain == SchemeWord::Grain::Channel ||
                                word.grain == SchemeWord::Grain::Row);
}

/// Returns the bytes of `count` values in rows of `length`, of which the last
/// may be short.
static int64_t getRowsBytes(const SchemeWord &word, int64_t count,
                            int64_t length) {
  if (count == 0)
    return 0;
  if (length == 0 || !word.isQuantized())
    return getWeightBytes(word, 1, count);
  int64_t rows = count / length;
  int64_t rest = count % length;
  if (word.grain == SchemeWord::Grain::Block)
    return addCounts(getWeightBytes(word, rows, length),
                     getWeightBytes(word, 1, rest));
  unsigned bits = getValueBits(word);
  int64_t scales =
      hasScaleForEachRow(word) ? llvm::divideCeilSigned(count, length) : 1;
  return addCounts(
      addCounts(getCodeBytes({rows, length}, bits), getCodeBytes(rest, bits)),
      getParamBytes(word.format, scales));
}

llvm::Expected<Size> mlir::qopt::analyzeSize(const BareModel &model,
                                             const SchemeWord &weights,
                                             const SizeOptions &options) {
  if (std::min({model.parameters, model.rowLength,
                model.activations.value_or(0)}) < 0)
    return makeError("the counts and the row length must be 0 or more");
  if (options.zstdLevel || !options.target.empty())
    return makeError("zstd and target= measure the weights of a model, and a "
                     "parameter count has none");
  if (options.activationStorage && !model.activations)
    return makeError("activation-storage= needs activation-count= to go with "
                     "a parameter count");
  for (const std::optional<SchemeWord> &word :
       {std::optional(weights), options.baseline, options.activationStorage})
    if (word && hasScaleForEachRow(*word) && model.rowLength == 0)
      return makeError("'{0}' has a scale for each row; give the values in a "
                       "row with row-length=, as in row-length=4096",
                       stringify(*word));

  Size size{getRowsBytes(weights, model.parameters, model.rowLength),
            multiplyCounts(model.parameters, sizeof(float)), model.parameters,
            getPayloadBytes(model.parameters, getValueBits(weights))};
  if (options.baseline)
    size.baselineBytes =
        getRowsBytes(*options.baseline, model.parameters, model.rowLength);
  if (model.activations)
    size.activationBytes = size.floatActivationBytes =
        multiplyCounts(*model.activations, sizeof(float));
  if (model.activations && options.activationStorage)
    size.activationBytes = getRowsBytes(*options.activationStorage,
                                        *model.activations, model.rowLength);
  return size;
}
