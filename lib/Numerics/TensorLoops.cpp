//===- TensorLoops.cpp - Quantizes whole tensors --------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Numerics/TensorLoops.h"

#include "llvm/ADT/STLExtras.h"
#include "llvm/Support/MathExtras.h"
#include "llvm/Support/Parallel.h"

#include <cstring>

using namespace mlir::qopt;
using llvm::ArrayRef;
using llvm::MutableArrayRef;
using llvm::SmallVector;

/// A window fits the level-2 cache. Its width is a multiple of 8, so that its
/// packed codes start on a byte.
static constexpr int64_t kWindowSize = 1 << 15;
static constexpr int64_t kWindowWidth = 1024;

/// Calls `body` for each index below `count`, on several threads if `elements`
/// is enough work to pay for them.
static void runTasks(int64_t count, int64_t elements,
                     llvm::function_ref<void(size_t)> body) {
  if (count > 1 && elements >= 8 * kWindowSize) {
    llvm::parallelFor(0, count, body);
    return;
  }
  for (int64_t i = 0; i < count; ++i)
    body(i);
}

/// Calls `visit(row, column, values)` for pieces of at most `kWindowWidth`
/// values that cover the tensor. Each row is visited from left to right, and by
/// one thread.
template <typename Visitor>
static void forEachPiece(const FloatTensor &tensor, bool parallel,
                         Visitor visit) {
  if (tensor.getNumElements() == 0)
    return;
  int64_t rows = tensor.getNumRows(), columns = tensor.getNumColumns();
  int64_t maxWidth = std::min(columns, kWindowWidth);
  int64_t maxHeight = std::min(rows, kWindowSize / maxWidth);
  auto visitBand = [&](size_t band) {
    int64_t row = static_cast<int64_t>(band) * maxHeight;
    int64_t height = std::min(maxHeight, rows - row);
    SmallVector<float, 0> window;
    window.resize_for_overwrite(height * maxWidth);
    for (int64_t column = 0; column < columns; column += maxWidth) {
      int64_t width = std::min(maxWidth, columns - column);
      tensor.read(row, height, column, width, window.data());
      for (int64_t i = 0; i < height; ++i)
        visit(row + i, column, ArrayRef(window).slice(i * width, width));
    }
  };
  runTasks(llvm::divideCeilSigned(rows, maxHeight),
           parallel ? tensor.getNumElements() : 0, visitBand);
}

namespace {
/// Divides a tensor into the groups of elements that share a scale.
class Groups {
public:
  Groups(ArrayRef<int64_t> shape, const Granularity &granularity) {
    SmallVector<int64_t> tile =
        granularity.getTile(static_cast<int64_t>(shape.size()));
    for (auto [extent, size] : llvm::zip_equal(shape, tile)) {
      if (size == Granularity::kWhole)
        dims.push_back({extent, std::max<int64_t>(extent, 1), 1});
      else
        dims.push_back({extent, size, llvm::divideCeilSigned(extent, size)});
    }
    if (!dims.empty())
      last = dims.pop_back_val();
  }

  int64_t size() const {
    int64_t count = last.groups;
    for (Dim dim : dims)
      count *= dim.groups;
    return count;
  }

  /// Whether no group has elements in two rows.
  bool areWithinRows() const {
    return llvm::all_of(dims, [](Dim dim) { return dim.tile == 1; });
  }

  /// The group of the first element of `row`.
  int64_t getFirst(int64_t row) const {
    int64_t group = 0, stride = last.groups;
    for (Dim dim : llvm::reverse(dims)) {
      group += row % dim.extent / dim.tile * stride;
      row /= dim.extent;
      stride *= dim.groups;
    }
    return group;
  }

  /// Calls `visit(group, start, count)` for each run of elements that share a
  /// group, among the `width` from `column` of `row`.
  template <typename Visitor>
  void forEachRun(int64_t row, int64_t column, size_t width,
                  Visitor visit) const {
    int64_t group = getFirst(row) + column / last.tile;
    size_t left = last.tile - column % last.tile;
    for (size_t start = 0; start < width; left = last.tile) {
      size_t count = std::min(left, width - start);
      visit(group++, start, count);
      start += count;
    }
  }

  /// Calls `visit(row, column, width)` for the part of each row in `group`.
  template <typename Visitor>
  void forEachRow(int64_t group, Visitor visit) const {
    auto [column, width] = last.getIndices(group % last.groups);
    SmallVector<std::pair<int64_t, int64_t>> box(dims.size());
    int64_t rows = 1;
    group /= last.groups;
    for (auto [dim, indices] : llvm::reverse(llvm::zip_equal(dims, box))) {
      indices = dim.getIndices(group % dim.groups);
      group /= dim.groups;
      rows *= indices.second;
    }
    for (int64_t i = 0; i < rows; ++i) {
      int64_t row = 0, stride = 1, rest = i;
      for (auto [dim, indices] : llvm::reverse(llvm::zip_equal(dims, box))) {
        row += (indices.first + rest % indices.second) * stride;
        rest /= indices.second;
        stride *= dim.extent;
      }
      visit(row, column, width);
    }
  }

private:
  struct Dim {
    int64_t extent;
    int64_t tile;
    int64_t groups;

    /// The first index of a tile, and how many it has.
    std::pair<int64_t, int64_t> getIndices(int64_t position) const {
      return {position * tile, std::min(tile, extent - position * tile)};
    }
  };

  /// All dimensions but the last.
  SmallVector<Dim, 4> dims;
  Dim last = {1, 1, 1};
};
} // namespace

//===----------------------------------------------------------------------===//
// Ranges
//===----------------------------------------------------------------------===//

/// Widens `range` to hold the finite ones of `values`. x * 0 + x is NaN for an
/// infinity and else x, and every comparison with NaN is false.
static inline void extend(Range &range, ArrayRef<float> values) {
  constexpr size_t kLanes = 4;
  using Vector = float __attribute__((ext_vector_type(kLanes)));
  size_t i = 0;
  if (values.size() >= kLanes) {
    Vector min = range.min, max = range.max;
    for (; i + kLanes <= values.size(); i += kLanes) {
      Vector x;
      std::memcpy(&x, &values[i], sizeof(x));
      x = x * 0.0F + x;
      min = x < min ? x : min;
      max = x > max ? x : max;
    }
    range.min = std::min(std::min(min[0], min[1]), std::min(min[2], min[3]));
    range.max = std::max(std::max(max[0], max[1]), std::max(max[2], max[3]));
  }
  for (float x : values.drop_front(i)) {
    x = x * 0.0F + x;
    range = {x < range.min ? x : range.min, x > range.max ? x : range.max};
  }
}

static std::vector<Range> findExtremes(const FloatTensor &tensor,
                                       const Groups &groups) {
  constexpr float kInfinity = std::numeric_limits<float>::infinity();
  std::vector<Range> ranges(groups.size(), {kInfinity, -kInfinity});
  forEachPiece(tensor, groups.areWithinRows(),
               [&](int64_t row, int64_t column, ArrayRef<float> values) {
                 groups.forEachRun(
                     row, column, values.size(),
                     [&](int64_t group, size_t start, size_t count) {
                       extend(ranges[group], values.slice(start, count));
                     });
               });
  // Adding +0 turns -0 into +0.
  for (Range &range : ranges)
    range = range.min > range.max ? Range()
                                  : Range{range.min + 0.0F, range.max + 0.0F};
  return ranges;
}

/// Applies `method` to the values of one group, or to their statistics if they
/// are too many to copy.
static Range calibrateGroup(const FloatTensor &tensor, const Groups &groups,
                            int64_t group, const Method &method,
                            const Format &format) {
  constexpr size_t kMaxValues = 1 << 20;
  SmallVector<float, 256> values;
  std::optional<Statistics> stats;
  auto flush = [&] {
    if (!stats)
      stats.emplace();
    stats->addBatch({ArrayRef(values)});
    values.clear();
  };
  groups.forEachRow(group, [&](int64_t row, int64_t column, int64_t width) {
    for (int64_t done = 0; done < width; done += kWindowSize) {
      int64_t count = std::min(kWindowSize, width - done);
      if (values.size() + count > kMaxValues)
        flush();
      values.resize_for_overwrite(values.size() + count);
      tensor.read(row, 1, column + done, count, values.end() - count);
    }
  });
  if (!stats)
    return chooseRange(values, method, format);
  flush();
  return chooseRange(*stats, method, format);
}

std::vector<Range> mlir::qopt::computeRanges(const FloatTensor &tensor,
                                             const Scheme &scheme,
                                             const Method &method) {
  Groups groups(tensor.getShape(), scheme.granularity);
  if (method.kind == MethodKind::MinMax ||
      method.kind == MethodKind::MovingAverage)
    return findExtremes(tensor, groups);
  std::vector<Range> ranges(groups.size());
  runTasks(groups.size(), tensor.getNumElements(), [&](size_t group) {
    ranges[group] = calibrateGroup(tensor, groups, static_cast<int64_t>(group),
                                   method, scheme.format);
  });
  return ranges;
}

std::vector<QParams> mlir::qopt::computeQParams(ArrayRef<Range> ranges,
                                                const Format &format) {
  std::vector<QParams> params(ranges.size());
  for (auto [range, result] : llvm::zip_equal(ranges, params))
    result = computeQParams(range.min, range.max, format);
  return params;
}

float mlir::qopt::getLargestMagnitude(const FloatTensor &tensor) {
  // As integers, magnitudes keep their order and NaN is above infinity.
  int32_t largest = 0;
  forEachPiece(tensor, /*parallel=*/false,
               [&](int64_t, int64_t, ArrayRef<float> values) {
                 int32_t result = largest;
                 for (float x : values)
                   result =
                       std::max(result, llvm::bit_cast<int32_t>(std::fabs(x)));
                 largest = result;
               });
  return llvm::bit_cast<float>(largest);
}

//===----------------------------------------------------------------------===//
// Codes
//===----------------------------------------------------------------------===//

void mlir::qopt::packRow(ArrayRef<int32_t> codes, unsigned bits, char *out) {
  // Whole bytes and nibbles have loops of their own, which vectorize.
  if (bits == 8 || bits == 16) {
    for (size_t i = 0; bits == 8 && i < codes.size(); ++i)
      out[i] = static_cast<char>(codes[i]);
    for (size_t i = 0; bits == 16 && i < codes.size(); ++i) {
      auto code = static_cast<uint16_t>(codes[i]);
      std::memcpy(out + i * sizeof(code), &code, sizeof(code));
    }
    return;
  }
  if (bits == 4) {
    size_t pairs = codes.size() / 2;
    for (size_t i = 0; i < pairs; ++i)
      out[i] =
          static_cast<char>((codes[2 * i] & 15) | (codes[2 * i + 1] & 15) << 4);
    codes = codes.drop_front(2 * pairs);
    out += pairs;
  }
  uint32_t pending = 0;
  unsigned filled = 0;
  for (int32_t code : codes) {
    pending |= (code & ((1U << bits) - 1)) << filled;
    filled += bits;
    if (filled >= 8) {
      *out++ = static_cast<char>(pending);
      pending >>= 8;
      filled -= 8;
    }
  }
  if (filled != 0)
    *out = static_cast<char>(pending);
}

template <typename Quantizer>
static void quantizeWith(const FloatTensor &tensor, const Scheme &scheme,
                         ParamSource params, MutableArrayRef<char> out,
                         Quantizer quantize) {
  Groups groups(tensor.getShape(), scheme.granularity);
  unsigned bits = scheme.format.element.bits;
  int64_t rowBytes = getPackedBytes(tensor.getNumColumns(), bits);
  assert(static_cast<int64_t>(out.size()) == tensor.getNumRows() * rowBytes &&
         "the buffer does not fit the tensor");
  auto quantizePiece = [&](int64_t row, int64_t column, ArrayRef<float> piece) {
    std::array<int32_t, kWindowWidth> codes;
    const float *values = piece.data();
    groups.forEachRun(row, column, piece.size(),
                      [&](int64_t group, size_t start, size_t count) {
                        QParams shared = params(group);
                        for (size_t i = start; i < start + count; ++i)
                          codes[i] = quantize(values[i], shared);
                      });
    packRow({codes.data(), piece.size()}, bits,
            &out[row * rowBytes + getPackedBytes(column, bits)]);
  };
  forEachPiece(tensor, /*parallel=*/true, quantizePiece);
}

void mlir::qopt::quantizeTensor(const FloatTensor &tensor, const Scheme &scheme,
                                ParamSource params, MutableArrayRef<char> out) {
  const Format &format = scheme.format;
  if (!format.element.isInteger() || format.rounding != Rounding::HalfEven) {
    quantizeWith(tensor, scheme, params, out, [&](float x, QParams shared) {
      return quantizeValue(x, shared, format);
    });
    return;
  }
  quantizeWith(tensor, scheme, params, out,
               [range = format.getRange()](float x, QParams shared) {
                 return quantizeInteger<Rounding::HalfEven>(x, shared, range);
               });
}

void mlir::qopt::storeTensor(const FloatTensor &tensor, FloatFormat format,
                             MutableArrayRef<char> out) {
  FloatLayout layout = format == FloatFormat::F16 ? kF16Layout : kBF16Layout;
  auto convertPiece = [&](int64_t row, int64_t column, ArrayRef<float> values) {
    int64_t index = row * tensor.getNumColumns() + column;
    if (format == FloatFormat::F32) {
      std::memcpy(&out[index * sizeof(float)], values.data(),
                  values.size() * sizeof(float));
      return;
    }
    for (float x : values) {
      auto narrow = static_cast<uint16_t>(narrowFloat(x, layout));
      std::memcpy(&out[index++ * sizeof(narrow)], &narrow, sizeof(narrow));
    }
  };
  forEachPiece(tensor, /*parallel=*/true, convertPiece);
}
