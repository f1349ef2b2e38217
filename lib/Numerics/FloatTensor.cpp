//===- FloatTensor.cpp - Reads rearranged float data ----------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "qopt/Numerics/FloatTensor.h"

#include "qopt/Numerics/Scalar.h"
#include "llvm/ADT/STLExtras.h"

#include <cstring>

using namespace mlir::qopt;
using llvm::ArrayRef;
using Step = FloatTensor::Step;

/// Drops steps of size 1 and joins contiguous ones. At least one step remains.
static FloatTensor::Steps simplify(ArrayRef<Step> steps) {
  FloatTensor::Steps result;
  for (Step step : steps) {
    if (step.size == 1)
      continue;
    if (!result.empty() && result.back().stride == step.size * step.stride)
      result.back() = {result.back().size * step.size, step.stride};
    else
      result.push_back(step);
  }
  if (result.empty())
    result.push_back({1, 1});
  return result;
}

static int64_t getOffset(ArrayRef<Step> steps, int64_t index) {
  int64_t offset = 0;
  for (Step step : llvm::reverse(steps.drop_front())) {
    offset += index % step.size * step.stride;
    index /= step.size;
  }
  return offset + index * steps.front().stride;
}

FloatTensor::FloatTensor(const void *data, FloatFormat format,
                         ArrayRef<int64_t> shape, ArrayRef<Step> rowSteps,
                         ArrayRef<Step> columnSteps)
    : data(static_cast<const char *>(data)), format(format), shape(shape),
      rowSteps(simplify(rowSteps)), columnSteps(simplify(columnSteps)) {
  for (int64_t extent : shape.drop_back(shape.empty() ? 0 : 1))
    numRows *= extent;
}

FloatTensor::FloatTensor(const void *data, FloatFormat format,
                         ArrayRef<int64_t> shape)
    : FloatTensor(data, format, shape, {}, {}) {
  rowSteps = simplify(Step{numRows, getNumColumns()});
  columnSteps = simplify(Step{getNumColumns(), 1});
}

template <FloatFormat Format>
static float load(const char *data, int64_t offset) {
  std::conditional_t<Format == FloatFormat::F32, float, uint16_t> stored;
  std::memcpy(&stored, data + offset * sizeof(stored), sizeof(stored));
  if constexpr (Format == FloatFormat::F32)
    return stored;
  else if constexpr (Format == FloatFormat::BF16)
    return llvm::bit_cast<float>(uint32_t{stored} << 16);
  else
    return widenFloat(stored, kF16Layout);
}

template <FloatFormat Format>
void FloatTensor::readAs(int64_t row, int64_t height, int64_t column,
                         int64_t width, float *out) const {
  llvm::SmallVector<int64_t, 64> rowOffsets(height);
  for (auto [i, offset] : llvm::enumerate(rowOffsets))
    offset = getOffset(rowSteps, row + static_cast<int64_t>(i));

  if (columnSteps.size() == 1 && columnSteps.front().stride == 1) {
    for (int64_t offset : rowOffsets) {
      for (int64_t j = 0; j < width; ++j)
        out[j] = load<Format>(data, offset + column + j);
      out += width;
    }
    return;
  }
  if (height == 0)
    return;
  // Squares of a cache line each way use whole lines on both sides. Each column
  // may be on a page of its own, which the CPU does not fetch ahead by itself.
  constexpr int64_t kLine = 16;
  constexpr int64_t kBytes = Format == FloatFormat::F32 ? 4 : 2;
  std::array<int64_t, kLine> next{};
  auto locate = [&](int64_t start) {
    for (int64_t j = 0; j < std::min(kLine, width - start); ++j) {
      next[j] = getOffset(columnSteps, column + start + j);
      for (int64_t i = 0; i < height; i += kLine)
        __builtin_prefetch(data + (rowOffsets[i] + next[j]) * kBytes);
      __builtin_prefetch(data + (rowOffsets.back() + next[j]) * kBytes);
    }
  };
  locate(0);
  for (int64_t start = 0; start < width; start += kLine) {
    int64_t count = std::min(kLine, width - start);
    std::array<int64_t, kLine> columnOffsets = next;
    locate(start + kLine);
    for (int64_t i = 0; i < height; ++i)
      for (int64_t j = 0; j < count; ++j)
        out[i * width + start + j] =
            load<Format>(data, rowOffsets[i] + columnOffsets[j]);
  }
}

void FloatTensor::read(int64_t row, int64_t height, int64_t column,
                       int64_t width, float *out) const {
  assert(row + height <= numRows && column + width <= getNumColumns() &&
         "the window is out of bounds");
  if (format == FloatFormat::F32)
    readAs<FloatFormat::F32>(row, height, column, width, out);
  else if (format == FloatFormat::F16)
    readAs<FloatFormat::F16>(row, height, column, width, out);
  else
    readAs<FloatFormat::BF16>(row, height, column, width, out);
  if (rowScales.empty())
    return;
  for (float factor : ArrayRef(rowScales).slice(row, height))
    for (int64_t j = 0; j < width; ++j)
      *out++ *= factor;
}

bool FloatTensor::operator==(const FloatTensor &other) const {
  return data == other.data && format == other.format && shape == other.shape &&
         rowSteps == other.rowSteps && columnSteps == other.columnSteps &&
         rowScales == other.rowScales;
}
