//===- Statistics.cpp - Streaming statistics of values --------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "qopt/Numerics/Statistics.h"

#include "Support/Errors.h"
#include "llvm/ADT/STLExtras.h"
#include "llvm/ADT/bit.h"
#include "llvm/Support/MathExtras.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <tuple>

using namespace mlir::qopt;
using llvm::ArrayRef;

static constexpr uint32_t kBinsPerOctave = 128;
static constexpr uint32_t kSignBit = 0x8000;
static constexpr uint32_t kNumOctaves = 2 * kSignBit / kBinsPerOctave;

//===----------------------------------------------------------------------===//
// Histogram
//===----------------------------------------------------------------------===//

/// The smallest magnitude whose top 16 bits are `topBits`.
static double getEdge(int32_t topBits) {
  if (topBits > Histogram::kMaxIndex)
    return std::numeric_limits<float>::max();
  return llvm::bit_cast<float>(static_cast<uint32_t>(topBits) << 16);
}

double Histogram::Bin::getLower() const {
  return index >= 0 ? getEdge(index) : -getEdge(1 - index);
}

double Histogram::Bin::getUpper() const {
  return index > 0 ? getEdge(index + 1) : 0.0 - getEdge(-index);
}

int32_t Histogram::getIndex(float value) {
  auto magnitude =
      static_cast<int32_t>(llvm::bit_cast<uint32_t>(std::fabs(value)) >> 16);
  return value < 0 ? -magnitude : magnitude;
}

inline uint64_t &Histogram::getCounter(uint32_t topBits) {
  std::vector<uint64_t> &octave = octaves[topBits / kBinsPerOctave];
  if (LLVM_UNLIKELY(octave.empty()))
    octave.resize(kBinsPerOctave);
  return octave[topBits % kBinsPerOctave];
}

void Histogram::add(ArrayRef<float> values) {
  octaves.resize(kNumOctaves);
  for (float value : values) {
    uint32_t topBits = llvm::bit_cast<uint32_t>(value) >> 16;
    if (LLVM_LIKELY(topBits % kSignBit <= kMaxIndex))
      ++getCounter(topBits);
  }
}

void Histogram::add(Bin bin) {
  assert(std::abs(bin.index) <= kMaxIndex && "not the bin of a finite value");
  octaves.resize(kNumOctaves);
  getCounter(bin.index < 0 ? kSignBit - bin.index : bin.index) += bin.count;
}

void Histogram::merge(const Histogram &other) {
  for (Bin bin : other.getBins())
    add(bin);
}

std::vector<Histogram::Bin> Histogram::getBins() const {
  std::vector<Bin> bins;
  if (octaves.empty())
    return bins;
  auto getCount = [&](uint32_t topBits) -> uint64_t {
    const std::vector<uint64_t> &octave = octaves[topBits / kBinsPerOctave];
    return octave.empty() ? 0 : octave[topBits % kBinsPerOctave];
  };
  auto appendSide = [&](uint32_t signBit) {
    for (uint32_t first = 0; first <= kMaxIndex; first += kBinsPerOctave)
      for (auto [offset, count] :
           llvm::enumerate(octaves[(signBit + first) / kBinsPerOctave]))
        if (auto index = static_cast<int32_t>(first + offset);
            index != 0 && count != 0)
          bins.push_back({signBit ? -index : index, count});
  };
  appendSide(kSignBit);
  std::reverse(bins.begin(), bins.end());
  if (uint64_t zeros = getCount(0) + getCount(kSignBit))
    bins.push_back({0, zeros});
  appendSide(0);
  return bins;
}

std::vector<int64_t> Histogram::encode() const {
  // A new run costs two numbers, so shorter gaps are written as zeros.
  constexpr int64_t kLongestGap = 3;
  std::vector<int64_t> runs;
  size_t run = 0;
  for (Bin bin : getBins()) {
    if (runs.empty() || bin.index - runs[run] - runs[run + 1] > kLongestGap) {
      run = runs.size();
      runs.insert(runs.end(), {bin.index, 0});
    }
    runs[run + 1] = bin.index - runs[run] + 1;
    runs.resize(run + 2 + runs[run + 1]);
    runs.back() = static_cast<int64_t>(bin.count);
  }
  return runs;
}

llvm::Expected<Histogram> Histogram::decode(ArrayRef<int64_t> runs) {
  Histogram histogram;
  int64_t next = -kMaxIndex;
  while (!runs.empty()) {
    if (runs.size() < 2)
      return makeError("histogram ends before the length of its last run");
    int64_t first = runs[0], length = runs[1];
    runs = runs.drop_front(2);
    if (length < 1 || static_cast<uint64_t>(length) > runs.size())
      return makeError("histogram run must have 1 to {0} counts, got {1}",
                       runs.size(), length);
    if (first < next || first > kMaxIndex + 1 - length)
      return makeError("histogram run must start at a bin from {0} to {1}, "
                       "got {2}",
                       next, kMaxIndex + 1 - length, first);
    next = first;
    for (int64_t count : runs.take_front(length)) {
      if (count < 0)
        return makeError("histogram count must not be negative, got {0}",
                         count);
      histogram.add(
          Bin{static_cast<int32_t>(next++), static_cast<uint64_t>(count)});
    }
    runs = runs.drop_front(length);
  }
  return histogram;
}

//===----------------------------------------------------------------------===//
// Statistics
//===----------------------------------------------------------------------===//

/// Merges all but the histogram.
///
/// After n batches the average is d^n * first + (terms in the batches), with
/// d = 1 - kAveragingConstant. Starting from the earlier average instead of
/// `first` therefore adds d^n * (earlier - first).
static void mergeSummary(Statistics &stats, const Statistics &later) {
  stats.nonFinite += later.nonFinite;
  if (later.count == 0)
    return;
  if (stats.count == 0) {
    stats.min = later.min;
    stats.max = later.max;
    stats.movingMin = stats.firstMin = later.firstMin;
    stats.movingMax = stats.firstMax = later.firstMax;
  }
  double decay = std::pow(1 - Statistics::kAveragingConstant,
                          static_cast<double>(later.batches));
  stats.movingMin =
      later.movingMin + decay * (stats.movingMin - later.firstMin);
  stats.movingMax =
      later.movingMax + decay * (stats.movingMax - later.firstMax);
  // Rounding may swap averages that are almost equal.
  stats.movingMax = std::max(stats.movingMin, stats.movingMax);
  stats.min = std::min(stats.min, later.min);
  stats.max = std::max(stats.max, later.max);
  stats.absSum += later.absSum;
  stats.count += later.count;
  stats.batches += later.batches;
}

void Statistics::addBatch(ArrayRef<ArrayRef<float>> pieces) {
  Statistics batch;
  float lo = std::numeric_limits<float>::max(), hi = -lo;
  for (ArrayRef<float> piece : pieces) {
    histogram.add(piece);
    for (float value : piece) {
      if (LLVM_UNLIKELY(!std::isfinite(value))) {
        ++batch.nonFinite;
        continue;
      }
      ++batch.count;
      lo = std::min(lo, value);
      hi = std::max(hi, value);
      batch.absSum += std::fabs(value);
    }
  }
  batch.batches = 1;
  // Adding +0 turns -0 into +0.
  batch.movingMin = batch.firstMin = batch.min = lo + 0.0F;
  batch.movingMax = batch.firstMax = batch.max = hi + 0.0F;
  mergeSummary(*this, batch);
}

void Statistics::merge(const Statistics &later) {
  histogram.merge(later.histogram);
  mergeSummary(*this, later);
}

llvm::Error Statistics::verify() const {
  // Leaves room to merge without overflow.
  constexpr int64_t kMaxCount = int64_t{1} << 60;
  for (int64_t number : {count, nonFinite})
    if (number < 0 || number > kMaxCount)
      return makeError("a count must be from 0 to 2^60, got {0}", number);
  if (batches > count || batches < (count != 0 ? 1 : 0))
    return makeError("{0} values cannot come from {1} batches", count, batches);
  for (double value : {double{min}, double{max}, double{firstMin},
                       double{firstMax}, movingMin, movingMax})
    if (!std::isfinite(static_cast<float>(value)))
      return makeError("an extreme must be finite in f32, got {0:e}", value);
  if (!std::isfinite(absSum) || absSum < 0)
    return makeError("abs_sum must be finite and not negative, got {0:e}",
                     absSum);
  if (count != 0 &&
      std::isinf(static_cast<float>(absSum / static_cast<double>(count))))
    return makeError("{0} values in f32 cannot have an abs_sum of {1:e}", count,
                     absSum);
  using Extremes = std::tuple<const char *, double, double>;
  for (auto [prefix, lo, hi] :
       {Extremes("", min, max), Extremes("first_", firstMin, firstMax),
        Extremes("moving_", movingMin, movingMax)})
    if (lo > hi)
      return makeError("{0}min must not exceed {0}max, got [{1:e}, {2:e}]",
                       prefix, lo, hi);

  std::vector<Histogram::Bin> bins = histogram.getBins();
  uint64_t total = 0;
  for (Histogram::Bin bin : bins)
    total = llvm::SaturatingAdd(total, bin.count);
  if (total != static_cast<uint64_t>(count))
    return makeError("histogram must hold the {0} counted values, got {1}",
                     count, total);
  return llvm::Error::success();
}
