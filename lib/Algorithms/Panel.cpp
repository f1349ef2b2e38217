//===- Panel.cpp - Rows of a weight that are solved together --------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Algorithms/Panel.h"

#include "Numerics/TensorLoops.h"
#include "llvm/Support/MathExtras.h"

using namespace mlir::qopt;
using namespace mlir::qopt::algorithms;
using llvm::ArrayRef;
using llvm::MutableArrayRef;

static FloatGrid getFloatGrid(FloatLayout layout) {
  return {23 - layout.mantissaBits, layout.getMinPositive(),
          layout.getMinNormal(), layout.maxFinite};
}

static Grid getGrid(const Format &format) {
  assert(format.rounding == Rounding::HalfEven && "a word has no other");
  using Limits = std::numeric_limits<float>;
  Grid grid = {};
  grid.isAffine = format.isAffine();
  grid.max = format.getMaxValue();
  grid.min = grid.max - format.getSpan();
  if (format.scaleType == ScaleType::F32)
    grid.scale = {0, Limits::denorm_min(), Limits::min(), Limits::max()};
  else if (format.scaleType == ScaleType::F8E8M0FNU)
    grid.scale = {23, Limits::min(), Limits::min(), 0x1p127F};
  else
    grid.scale = getFloatGrid(getFloatLayout(format.scaleType));

  if (format.element.isInteger()) {
    grid.kind = Grid::Kind::Integer;
  } else if (format.element.isFloat()) {
    grid.kind = Grid::Kind::Float;
    grid.element = getFloatGrid(getFloatLayout(format.element));
  } else if (format.element.kind == ElementKind::NF4) {
    grid.kind = Grid::Kind::NF4;
    grid.levels = kNF4Values.data();
    grid.thresholds = getNF4Thresholds().data();
  } else {
    grid.kind = Grid::Kind::Binary;
  }
  return grid;
}

static int64_t getNumLanes(int64_t rows) {
  return llvm::divideCeilSigned(rows, kLaneMultiple) * kLaneMultiple;
}

Matrix algorithms::toLanes(const FloatTensor &matrix) {
  int64_t rows = matrix.getNumRows(), columns = matrix.getNumColumns();
  Matrix result(getNumLanes(rows), columns);
  std::vector<float> band(kLaneMultiple * columns);
  for (int64_t first = 0; first < rows; first += kLaneMultiple) {
    int64_t height = std::min(kLaneMultiple, rows - first);
    matrix.read(first, height, 0, columns, band.data());
    for (int64_t i = height; i < kLaneMultiple; ++i)
      std::copy_n(&band[(height - 1) * columns], columns, &band[i * columns]);
    for (int64_t j = 0; j < columns; ++j) {
      float *to = result[j] + first;
      for (int64_t i = 0; i < kLaneMultiple; ++i)
        to[i] = band[i * columns + j];
    }
  }
  return result;
}

Panel::Panel(const FloatTensor &matrix, const Scheme &scheme,
             ArrayRef<QParams> params, Arithmetic arithmetic)
    : scheme(scheme), kernels(getInstructionSet(arithmetic)),
      rows(matrix.getNumRows()), columns(matrix.getNumColumns()),
      lanes(getNumLanes(rows)),
      blockSize(scheme.granularity.isBlocked()
                    ? std::min(scheme.granularity.blocks.front(), columns)
                    : columns),
      blocks(llvm::divideCeilSigned(columns, blockSize)),
      weights(toLanes(matrix)), levels(lanes, columns), scales(lanes, blocks),
      zeroPoints(lanes, blocks),
      view{getGrid(scheme.format), blockSize,     weights.view(),
           levels.view(),          scales.view(), zeroPoints.view()} {
  for (int64_t block = 0; block < blocks; ++block) {
    for (int64_t i = 0; i < lanes; ++i) {
      QParams given =
          params[ownsScales() ? std::min(i, rows - 1) * blocks + block : 0];
      scales[block][i] = given.scale;
      zeroPoints[block][i] = static_cast<float>(given.zeroPoint);
    }
  }
}

void Panel::searchScales(ArrayRef<float> importance) {
  for (int64_t block = 0; ownsScales() && block < blocks; ++block) {
    int64_t first = block * blockSize;
    kernels.lanes->searchScales(
        view, block, view.weights.sliceColumns(first, getWidth(block)),
        &importance[first]);
  }
}

void Panel::roundToNearest() { kernels.lanes->roundToNearest(view); }

void Panel::getParams(MutableArrayRef<QParams> out) const {
  for (int64_t i = 0; i < rows; ++i)
    for (int64_t block = 0; block < blocks; ++block)
      out[i * blocks + block] = {scales[block][i],
                                 static_cast<int32_t>(zeroPoints[block][i])};
}

/// The first `rows` of `view`.
static FloatTensor asTensor(ConstView view, int64_t rows) {
  return {view.data,
          FloatFormat::F32,
          {rows, view.columns},
          FloatTensor::Step{rows, 1},
          FloatTensor::Step{view.columns, view.stride}};
}

void Panel::getCodes(MutableArrayRef<char> out) const {
  // Under a scale of 1, a level quantizes to its own code.
  auto getUnitParams = [&](int64_t group) {
    return QParams{
        1, static_cast<int32_t>(zeroPoints[group % blocks][group / blocks])};
  };
  quantizeTensor(asTensor(levels.view(), rows), scheme, getUnitParams, out);
}

void Panel::getValues(float *out) const {
  FloatTensor tensor = asTensor(levels.view(), rows);
  for (int64_t first = 0; first < rows; first += kLaneMultiple)
    tensor.read(first, std::min(kLaneMultiple, rows - first), 0, columns,
                out + first * columns);
  for (int64_t i = 0; i < rows; ++i) {
    for (int64_t block = 0; block < blocks; ++block) {
      float scale = scales[block][i];
      for (int64_t j = getWidth(block); j > 0; --j)
        *out++ *= scale;
    }
  }
}

void Panel::updateErrors(int64_t first, int64_t count, View errors) const {
  for (int64_t j = first; j < first + count; ++j) {
    const float *scale = scales[j / blockSize];
    const float *level = levels[j], *weight = weights[j];
    for (int64_t i = 0; i < lanes; ++i)
      errors[j][i] = level[i] * scale[i] - weight[i];
  }
}

Matrix Panel::getErrors() const {
  Matrix errors(lanes, columns);
  updateErrors(0, columns, errors.view());
  return errors;
}
