//===- Rounding.cpp - Fake quantization on the host -----------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Analysis/Sensitivity/Rounding.h"

#include "Transforms/BatchNorm.h"

#include "Numerics/TensorLoops.h"
#include "qopt/Analysis/OutputComparison.h"
#include "llvm/Support/Parallel.h"

using namespace mlir;
using namespace mlir::qopt;

/// Rows that are read at once: a cache line of a transposed tensor.
static constexpr int64_t kWindow = 16;

namespace {
/// Rounds the rows of a tensor to what a scheme or a float type can hold.
class Rounder {
public:
  Rounder(const FloatTensor &tensor, const Scheme &scheme,
          ArrayRef<qopt::Range> ranges)
      : shape(tensor.getShape()),
        tile(scheme.granularity.getTile(static_cast<int64_t>(shape.size()))),
        params(computeQParams(ranges, scheme.format)), format(scheme.format) {}

  static Rounder forWeight(const FloatTensor &matrix, const SchemeWord &word) {
    if (word.isQuantized())
      return Rounder(matrix, word.getMatrixScheme(),
                     computeRanges(matrix, word.getMatrixScheme(),
                                   word.method.value_or(Method())));
    Rounder rounder;
    if (word.kind != SchemeWord::Kind::F32)
      rounder.layout =
          word.kind == SchemeWord::Kind::BF16 ? kBF16Layout : kF16Layout;
    return rounder;
  }

  void round(int64_t row, MutableArrayRef<float> values) const {
    if (layout)
      for (float &value : values)
        value = widenFloat(narrowFloat(value, *layout), *layout);
    if (params.empty())
      return;
    size_t block =
        tile.back() == Granularity::kWhole ? values.size() : tile.back();
    size_t group = getRowGroup(row) * llvm::divideCeil(values.size(), block);
    for (; !values.empty(); ++group) {
      MutableArrayRef<float> piece = values.take_front(block);
      roundGroup(piece, params[group]);
      values = values.drop_front(piece.size());
    }
  }

private:
  Rounder() = default;

  /// Returns the position of `row` among the groups of all axes but the last.
  int64_t getRowGroup(int64_t row) const {
    int64_t group = 0, stride = 1;
    for (size_t axis = shape.size() - 1; axis-- > 0; row /= shape[axis]) {
      if (tile[axis] == Granularity::kWhole)
        continue;
      group += row % shape[axis] / tile[axis] * stride;
      stride *= llvm::divideCeilSigned(shape[axis], tile[axis]);
    }
    return group;
  }

  void roundGroup(MutableArrayRef<float> values, QParams group) const {
    if (!format.element.isInteger() || format.rounding != Rounding::HalfEven) {
      for (float &value : values)
        value =
            dequantizeValue(quantizeValue(value, group, format), group, format);
      return;
    }
    // The same for the usual schemes, in a loop that vectorizes.
    CodeRange codes = format.getRange();
    for (float &value : values) {
      int32_t code = quantizeInteger<Rounding::HalfEven>(value, group, codes);
      value = static_cast<float>(code - group.zeroPoint) * group.scale;
    }
  }

  SmallVector<int64_t> shape;
  SmallVector<int64_t> tile;
  std::vector<QParams> params;
  Format format;
  std::optional<FloatLayout> layout;
};
} // namespace

/// Visits a copy of each window of rows, on several threads.
static void forEachWindow(
    const FloatTensor &tensor,
    function_ref<void(int64_t row, int64_t height, MutableArrayRef<float>)>
        visit) {
  int64_t rows = tensor.getNumRows(), columns = tensor.getNumColumns();
  llvm::parallelFor(0, llvm::divideCeilSigned(rows, kWindow), [&](size_t at) {
    int64_t row = static_cast<int64_t>(at) * kWindow;
    int64_t height = std::min(kWindow, rows - row);
    std::vector<float> values(height * columns);
    tensor.read(row, height, 0, columns, values.data());
    visit(row, height, values);
  });
}

double mlir::qopt::getStorageError(const FloatTensor &matrix,
                                   const SchemeWord &word) {
  Rounder rounder = Rounder::forWeight(matrix, word);
  int64_t columns = matrix.getNumColumns();
  std::vector<RelativeError> errors(matrix.getNumRows());
  forEachWindow(
      matrix, [&](int64_t row, int64_t height, MutableArrayRef<float> values) {
        std::vector<float> rounded;
        for (int64_t i = 0; i < height; ++i) {
          ArrayRef<float> exact = values.slice(i * columns, columns);
          rounded.assign(exact.begin(), exact.end());
          rounder.round(row + i, rounded);
          errors[row + i].add(exact, rounded);
        }
      });
  RelativeError total;
  for (const RelativeError &error : errors)
    total.merge(error);
  return total.get();
}

/// `change` may first rewrite each row.
static Tensor
layOut(const Layer &layer, const FloatTensor &matrix,
       function_ref<void(int64_t, MutableArrayRef<float>)> change) {
  WeightView matrixView = {
      layer.view.source, {}, {layer.rowFactors, layer.columnFactors}};
  std::vector<int64_t> rowOffsets = matrixView.getOffsets({0});
  std::vector<int64_t> columnOffsets = matrixView.getOffsets({1});
  Tensor result = Tensor::allocate(
      DType::Float32, cast<ShapedType>(layer.view.source.getType()).getShape());
  MutableArrayRef<float> out = result.getValues<float>();
  int64_t columns = layer.columns;
  forEachWindow(matrix, [&](int64_t row, int64_t height,
                            MutableArrayRef<float> values) {
    for (int64_t i = 0; change && i < height; ++i)
      change(row + i, values.slice(i * columns, columns));
    // Square tiles write whole cache lines, transposed or not.
    for (int64_t first = 0; first < columns; first += kWindow)
      for (int64_t i = 0; i < height; ++i)
        for (int64_t j = first; j < std::min(first + kWindow, columns); ++j)
          out[rowOffsets[row + i] + columnOffsets[j]] = values[i * columns + j];
  });
  FloatType type = layer.elementType;
  if (type.isF32())
    return result;
  return result.toFloat(type.isF16() ? DType::Float16 : DType::BFloat16);
}

Tensor mlir::qopt::layOutWeight(const Layer &layer, const FloatTensor &matrix) {
  return layOut(layer, matrix, nullptr);
}

Tensor mlir::qopt::roundWeight(const Layer &layer, FloatTensor matrix,
                               const SchemeWord &word) {
  std::optional<BatchNorm> norm;
  if (word.isQuantized())
    norm = BatchNorm::match(layer);
  if (norm)
    matrix.scaleRows(norm->getRowScales());
  Rounder rounder = Rounder::forWeight(matrix, word);
  return layOut(layer, matrix, [&](int64_t row, MutableArrayRef<float> values) {
    rounder.round(row, values);
    if (norm && norm->getRowScales()[row] != 0)
      for (float &value : values)
        value /= norm->getRowScales()[row];
  });
}

Tensor mlir::qopt::roundActivation(const Tensor &input, const Scheme &scheme,
                                   const Method &method,
                                   std::optional<Range> range) {
  if (input.getNumElements() == 0)
    return input;
  Tensor floats = input.toFloat();
  FloatTensor tensor(floats.getData(), FloatFormat::F32, input.getShape());
  Rounder rounder(tensor, scheme,
                  range ? std::vector<Range>{*range}
                        : computeRanges(tensor, scheme, method));
  Tensor result =
      Tensor::copy(DType::Float32, input.getShape(), floats.getData());
  int64_t columns = tensor.getNumColumns();
  for (int64_t row = 0; row < tensor.getNumRows(); ++row)
    rounder.round(row, result.getValues<float>().slice(row * columns, columns));
  return result.toFloat(input.getDType());
}
