//===- Moments.cpp - Moments of a layer's input ---------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "qopt/Algorithms/Moments.h"

#include "Algorithms/InstructionSet.h"
#include "Support/Errors.h"
#include "llvm/ADT/STLExtras.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/ADT/bit.h"
#include "llvm/Support/MathExtras.h"
#include "llvm/Support/Parallel.h"
#include "llvm/Support/xxhash.h"

#include <cmath>
#include <cstring>

using namespace mlir::qopt;
using namespace mlir::qopt::algorithms;
using llvm::ArrayRef;
using llvm::StringRef;

/// One task sums this many columns. It is fixed, so that the order of the sums
/// does not depend on the threads.
static constexpr int64_t kStripWidth = 192;
static constexpr float kLargestInput = 0x1p48F;

Moments::Moments(MomentKind kind, int64_t columns, int64_t groups)
    : kind(kind), columns(columns), groups(groups), sums(groups * columns),
      absSums(sums.size()), squareSums(sums.size()), absMaxima(sums.size()),
      productSums(kind == MomentKind::Full ? sums.size() * columns : 0) {
  assert(kind != MomentKind::None && groups > 0 && "nothing to sum");
}

static bool isSummable(ArrayRef<float> row) {
  // As integers, magnitudes keep their order and NaN is above infinity.
  int32_t tooLarge = 0;
  for (float x : row)
    tooLarge |= llvm::bit_cast<int32_t>(std::fabs(x)) >
                llvm::bit_cast<int32_t>(kLargestInput);
  return !tooLarge;
}

void Moments::add(ArrayRef<float> rows, Arithmetic arithmetic) {
  int64_t width = groups * columns;
  if (rows.empty())
    return;
  assert(width > 0 && rows.size() % width == 0 && "expected whole rows");
  std::vector<float> kept;
  if (!isSummable(rows)) {
    for (; !rows.empty(); rows = rows.drop_front(width)) {
      if (isSummable(rows.take_front(width)))
        llvm::append_range(kept, rows.take_front(width));
      else
        ++skipped;
    }
    rows = kept;
  }
  int64_t height = static_cast<int64_t>(rows.size()) / width;
  if (height == 0)
    return;
  count += height;

  const LinearAlgebra &algebra = *getInstructionSet(arithmetic).algebra;
  int64_t strips = llvm::divideCeilSigned(columns, kStripWidth);
  auto addStrip = [&](int64_t task) {
    // The last strips have the most products, and go first.
    int64_t base = task / strips * columns;
    int64_t first = (strips - 1 - task % strips) * kStripWidth;
    int64_t size = std::min(kStripWidth, columns - first), end = first + size;
    ConstView x = {rows.data() + base, columns, height, width};
    for (int64_t row = 0; row < height; ++row) {
      const float *values = x[row];
      for (int64_t j = first; j < end; ++j) {
        double value = values[j];
        sums[base + j] += value;
        absSums[base + j] += std::fabs(value);
        squareSums[base + j] += value * value;
      }
      for (int64_t j = first; j < end; ++j)
        absMaxima[base + j] =
            std::max(absMaxima[base + j], std::fabs(values[j]));
    }
    if (kind != MomentKind::Full)
      return;
    View strip = {&productSums[(base + first) * columns], end, size, columns};
    algebra.addTransposedProduct(x.sliceRows(0, end), x.sliceRows(first, size),
                                 strip);
    // The solver relies on zeros beyond the diagonal.
    for (int64_t j = 0; j < size; ++j)
      std::fill(strip[j] + first + j + 1, strip[j] + end, 0.0F);
  };
  if (height * width >= 1 << 16) {
    llvm::parallelFor(0, groups * strips, addStrip);
    return;
  }
  for (int64_t task = 0; task < groups * strips; ++task)
    addStrip(task);
}

void Moments::merge(const Moments &other) {
  assert(kind == other.kind && columns == other.columns &&
         groups == other.groups && "the moments differ in kind or shape");
  count += other.count;
  skipped += other.skipped;
  for (size_t j = 0; j < sums.size(); ++j) {
    sums[j] += other.sums[j];
    absSums[j] += other.absSums[j];
    squareSums[j] += other.squareSums[j];
    absMaxima[j] = std::max(absMaxima[j], other.absMaxima[j]);
  }
  for (size_t i = 0; i < productSums.size(); ++i)
    productSums[i] += other.productSums[i];
}

void Moments::scaleColumns(ArrayRef<float> factors) {
  assert(factors.size() == sums.size() && "expected a factor for each column");
  for (size_t i = 0; i < sums.size(); ++i) {
    double factor = factors[i];
    sums[i] *= factor;
    absSums[i] *= std::fabs(factor);
    squareSums[i] *= factor * factor;
    absMaxima[i] *= std::fabs(factors[i]);
    if (kind != MomentKind::Full)
      continue;
    size_t column = i % columns;
    float *products = &productSums[i * columns];
    for (size_t j = 0; j <= column; ++j)
      products[j] =
          static_cast<float>(products[j] * factor * factors[i - column + j]);
  }
}

std::vector<float> Moments::average(ArrayRef<double> totals) const {
  std::vector<float> means(totals.size());
  for (size_t j = 0; count > 0 && j < totals.size(); ++j)
    means[j] = static_cast<float>(totals[j] / static_cast<double>(count));
  return means;
}

std::vector<float> Moments::getMeans() const { return average(sums); }
std::vector<float> Moments::getAbsMeans() const { return average(absSums); }
std::vector<float> Moments::getMeanSquares() const {
  return average(squareSums);
}

double Moments::getMean(int64_t i, int64_t group) const {
  return count ? sums[group * columns + i] / static_cast<double>(count) : 0;
}

double Moments::getSecondMoment(int64_t i, int64_t j, int64_t group) const {
  if (count == 0)
    return 0;
  auto rows = static_cast<double>(count);
  int64_t base = group * columns;
  if (i == j)
    return squareSums[base + i] / rows;
  if (kind == MomentKind::Full)
    return productSums[(base + std::max(i, j)) * columns + std::min(i, j)] /
           rows;
  return getMean(i, group) * getMean(j, group);
}

ArrayRef<float> Moments::getProductSums(int64_t group) const {
  assert(kind == MomentKind::Full && "only full moments have products");
  return ArrayRef(productSums)
      .slice(group * columns * columns, columns * columns);
}

//===----------------------------------------------------------------------===//
// Serialization: a header, the arrays by column, the triangles of products, and
// a hash of all that, in the host's byte order.
//===----------------------------------------------------------------------===//

namespace {
struct MomentsHeader {
  int64_t version, kind, columns, groups, count, skipped;
};
} // namespace

/// "qoptmom1".
static constexpr int64_t kMomentsVersion = 0x316D6F6D74706F71;

static uint64_t hashBytes(StringRef bytes) {
  return llvm::xxh3_64bits(llvm::arrayRefFromStringRef(bytes));
}

/// Saturates where a header's shape is absurd.
static uint64_t getSerializedSize(const MomentsHeader &header) {
  uint64_t columnBytes = 3 * sizeof(double) + sizeof(float);
  auto columns = static_cast<uint64_t>(header.columns);
  if (header.kind == static_cast<int64_t>(MomentKind::Full))
    columnBytes = llvm::SaturatingMultiplyAdd<uint64_t>(
        columns + 1, sizeof(float) / 2, columnBytes);
  return llvm::SaturatingMultiplyAdd<uint64_t>(
      llvm::SaturatingMultiply<uint64_t>(columns, header.groups), columnBytes,
      sizeof(header) + sizeof(uint64_t));
}

std::string Moments::serialize() const {
  MomentsHeader header = {kMomentsVersion, static_cast<int64_t>(kind),
                          columns,         groups,
                          count,           skipped};
  std::string bytes;
  bytes.reserve(getSerializedSize(header));
  auto write = [&](const auto *data, size_t size) {
    bytes.append(reinterpret_cast<const char *>(data), size * sizeof(*data));
  };
  write(&header, 1);
  for (const std::vector<double> *totals : {&sums, &absSums, &squareSums})
    write(totals->data(), totals->size());
  write(absMaxima.data(), absMaxima.size());
  for (size_t i = 0; kind == MomentKind::Full && i < sums.size(); ++i)
    write(&productSums[i * columns], i % columns + 1);
  uint64_t hash = hashBytes(bytes);
  write(&hash, 1);
  return bytes;
}

llvm::Expected<Moments> Moments::deserialize(StringRef bytes) {
  MomentsHeader header;
  uint64_t hash = 0;
  if (bytes.size() < sizeof(header) + sizeof(hash))
    return makeError("the moments are cut short");
  StringRef rest = bytes;
  auto read = [&](auto *data, size_t size) {
    std::copy_n(rest.data(), size * sizeof(*data),
                reinterpret_cast<char *>(data));
    rest = rest.drop_front(size * sizeof(*data));
  };
  read(&header, 1);
  if (header.version != kMomentsVersion)
    return makeError("the bytes are not moments of this version");
  std::memcpy(&hash, bytes.end() - sizeof(hash), sizeof(hash));
  if (hash != hashBytes(bytes.drop_back(sizeof(hash))) || header.kind < 0 ||
      header.kind > static_cast<int64_t>(MomentKind::Full) ||
      header.columns < 0 || header.groups < 1 || header.count < 0 ||
      header.skipped < 0 || getSerializedSize(header) != bytes.size())
    return makeError("the moments are damaged");

  auto kind = static_cast<MomentKind>(header.kind);
  if (kind == MomentKind::None)
    return Moments();
  Moments moments(kind, header.columns, header.groups);
  moments.count = header.count;
  moments.skipped = header.skipped;
  size_t width = moments.sums.size();
  for (auto *totals : {&moments.sums, &moments.absSums, &moments.squareSums})
    read(totals->data(), width);
  read(moments.absMaxima.data(), width);
  for (size_t i = 0; kind == MomentKind::Full && i < width; ++i)
    read(&moments.productSums[i * header.columns], i % header.columns + 1);
  return moments;
}
