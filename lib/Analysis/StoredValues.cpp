//===- StoredValues.cpp - Reads quantized constants -----------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Analysis/StoredValues.h"

#include "Dialect/Folding.h"
#include "Numerics/ParamIndex.h"

using namespace mlir;
using namespace mlir::qopt;

std::vector<double> mlir::qopt::getLevels(const Format &format) {
  CodeRange codes = format.element.isInteger()
                        ? format.getRange()
                        : CodeRange{0, (1 << format.element.bits) - 1};
  std::vector<double> levels;
  for (int32_t code = codes.min; code <= codes.max; ++code)
    if (float level = dequantizeValue(code, {}, format); std::isfinite(level))
      levels.push_back(level);
  llvm::sort(levels);
  levels.erase(llvm::unique(levels), levels.end());
  return levels;
}

std::optional<FloatTensor> mlir::qopt::viewConstant(Value value) {
  ElementsAttr constant = getConstantAttr(value);
  std::optional<ConstantData> data = ConstantData::get(constant);
  if (!data)
    return std::nullopt;
  ArrayRef<int64_t> shape = data->getType().getShape();
  int64_t columns = shape.empty() ? 1 : shape.back();
  int64_t rows = shape.empty() ? 1 : llvm::product_of(shape.drop_back());
  return viewFloats<FloatTensor::Steps>(constant, shape, {{rows, columns}},
                                        {{columns, 1}});
}

std::optional<std::vector<float>> mlir::qopt::readFloats(Value value) {
  std::optional<FloatTensor> tensor = viewConstant(value);
  if (!tensor)
    return std::nullopt;
  std::vector<float> values(tensor->getNumElements());
  if (!values.empty())
    tensor->read(0, tensor->getNumRows(), 0, tensor->getNumColumns(),
                 values.data());
  return values;
}

/// Returns the mean distance from the level nearest `value` to its neighbours.
static double getStep(ArrayRef<double> levels, double value) {
  const double *at = std::min(llvm::lower_bound(levels, value), &levels.back());
  const double *below = at == levels.begin() ? at : at - 1;
  const double *above = at == &levels.back() ? at : at + 1;
  return above == below
             ? 0
             : (*above - *below) / static_cast<double>(above - below);
}

static std::optional<DecodedWeight> dequantize(DequantizeOp op) {
  const Scheme &scheme = op.getScheme().getValue();
  const Format &format = scheme.format;
  std::optional<std::vector<QParams>> params = getConstantParams(op);
  std::optional<ConstantBits> codes = ConstantBits::get(op.getInput());
  if (!params || !codes)
    return std::nullopt;
  ArrayRef<int64_t> shape = op.getInput().getType().getShape();
  SmallVector<int64_t> tile =
      scheme.granularity.getTile(static_cast<int64_t>(shape.size()));
  std::vector<double> levels = getLevels(format);

  DecodedWeight weight;
  weight.values.reserve(codes->size());
  for (int64_t index = 0; index < codes->size(); ++index) {
    int32_t code = extendCode((*codes)[index], format.element);
    QParams param = (*params)[getParamIndex(index, shape, tile)];
    weight.values.push_back(dequantizeValue(code, param, format));
    double step = param.scale;
    if (!format.element.isInteger())
      step *= getStep(levels, dequantizeValue(code, {}, format));
    weight.meanSquaredStep += step * step / static_cast<double>(codes->size());
  }
  return weight;
}

static std::optional<DecodedWeight> widen(WidenOp op) {
  std::optional<std::vector<float>> values = readFloats(op.getInput());
  if (!values)
    return std::nullopt;
  const llvm::fltSemantics &stored =
      cast<FloatType>(op.getInput().getType().getElementType())
          .getFloatSemantics();
  int fractionBits = static_cast<int>(APFloat::semanticsPrecision(stored)) - 1;
  DecodedWeight weight = {std::move(*values)};
  for (float value : weight.values) {
    if (!std::isfinite(value))
      continue;
    int exponent =
        std::max<int>(std::ilogb(value), APFloat::semanticsMinExponent(stored));
    weight.meanSquaredStep += std::ldexp(1.0, 2 * (exponent - fractionBits)) /
                              static_cast<double>(weight.values.size());
  }
  return weight;
}

std::optional<DecodedWeight> mlir::qopt::decodeWeight(Operation *decoder) {
  if (auto op = dyn_cast<DequantizeOp>(decoder))
    return dequantize(op);
  if (auto op = dyn_cast<WidenOp>(decoder))
    return widen(op);
  return std::nullopt;
}
