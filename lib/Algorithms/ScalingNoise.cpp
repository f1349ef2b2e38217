//===- ScalingNoise.cpp - The error of quantizing an input ----------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Algorithms/ScalingNoise.h"

#include "qopt/Numerics/Scalar.h"
#include "llvm/ADT/STLExtras.h"

#include <algorithm>
#include <cmath>

using namespace llvm;
using namespace mlir::qopt;

namespace {
/// A tail exp(-(t / width)^shape) with a mean square of 1.
struct UnitTail {
  double shape;
  double width;
  /// The value that one sample of all exceeds.
  double peak;
};
} // namespace

/// Tails from light to heavy, for `count` samples.
static std::vector<UnitTail> listUnitTails(int64_t count) {
  constexpr double kLightest = 4, kHeaviest = 0.25, kRatio = 1.05;
  double depth = std::log(static_cast<double>(std::max<int64_t>(count, 3)));
  std::vector<UnitTail> tails;
  for (int step = 0;; ++step) {
    double shape = kLightest / std::pow(kRatio, step);
    double width = 1 / std::sqrt(std::tgamma(1 + 2 / shape));
    double peak = width * std::pow(depth, 1 / shape);
    if (shape < kHeaviest || (!tails.empty() && peak <= tails.back().peak))
      return tails;
    tails.push_back({shape, width, peak});
  }
}

InputDistribution::InputDistribution(const Moments &moments) {
  std::vector<UnitTail> tails = listUnitTails(moments.getCount());
  std::vector<float> means = moments.getMeans();
  std::vector<float> meanSquares = moments.getMeanSquares();
  double sum = 0, absSum = 0;
  for (auto [mean, meanSquare, peak] :
       zip_equal(means, meanSquares, moments.getAbsMaxima())) {
    double center = std::fabs(mean);
    double deviation = std::sqrt(std::max(0.0, meanSquare - center * center));
    double excess = peak - center;
    auto tail = std::partition_point(
        tails.begin(), tails.end() - 1,
        [&](const UnitTail &unit) { return unit.peak * deviation < excess; });
    columns.push_back(
        {center, tail->width * deviation, tail->shape, peak, meanSquare});
    sum += mean;
  }
  for (float absMean : moments.getAbsMeans())
    absSum += absMean;
  if (absSum > 0)
    sides = 2 - std::min(1.0, std::fabs(sum) / absSum);
}

double InputDistribution::Column::getTail(double t) const {
  if (t <= center)
    return 1;
  if (t >= peak || width == 0)
    return 0;
  return std::exp(-std::pow((t - center) / width, shape));
}

/// Integrates E[M^2] = ∫ P(M > t) d(t^2) on a geometric grid.
double InputDistribution::getExpectedSquaredMax(ArrayRef<Column> run) {
  constexpr int kSteps = 20;
  double top = 0, largest = 0, total = 0;
  for (const Column &column : run) {
    top = std::max(top, column.peak);
    largest = std::max(largest, column.meanSquare);
    total += column.meanSquare;
  }
  if (largest == 0)
    return 0;
  double t = std::sqrt(largest) / 4;
  double ratio = std::pow(top / t, 1.0 / kSteps);
  double expected = t * t;
  for (int step = 0; step < kSteps; ++step, t *= ratio) {
    double middle = t * std::sqrt(ratio), noneAbove = 1;
    for (const Column &column : run) {
      noneAbove *= 1 - column.getTail(middle);
      if (noneAbove < 1e-3)
        break;
    }
    expected += (1 - noneAbove) * t * t * (ratio * ratio - 1);
  }
  return std::clamp(expected, largest, total);
}

std::vector<float>
InputDistribution::getNoise(const SchemeWord &word,
                            ArrayRef<float> columnScales) const {
  if (!word.isQuantized())
    return std::vector<float>(columns.size());
  std::vector<Column> scaled = columns;
  for (auto [column, scale] : zip(scaled, columnScales)) {
    column.center /= scale;
    column.width /= scale;
    column.peak /= scale;
    column.meanSquare /= static_cast<double>(scale) * scale;
  }

  // The finest step over the width of the range, and for a float element the
  // squared step over the squared value, averaged over a binade.
  const Format &format = word.format;
  double step =
      1 / (format.element.isInteger()
               ? format.getSpan()
               : static_cast<double>((1U << format.element.bits) - 1));
  double relativeSquare = 0;
  if (format.element.isFloat()) {
    constexpr double kBinadeAverage = 0.54;
    FloatLayout layout = getFloatLayout(format.element);
    step = layout.getMinPositive() / layout.maxFinite / 2;
    relativeSquare =
        std::ldexp(kBinadeAverage, -2 * static_cast<int>(layout.mantissaBits));
  }

  size_t length = word.grain == SchemeWord::Grain::Block
                      ? static_cast<size_t>(word.blockSize)
                      : scaled.size();
  std::vector<float> noise;
  noise.reserve(scaled.size());
  for (size_t begin = 0; begin < scaled.size(); begin += length) {
    ArrayRef<Column> run =
        ArrayRef(scaled).drop_front(begin).take_front(length);
    // A dynamic range that ends at an outlier has an ordinary value at its
    // other end, and a float element holds the outlier itself exactly.
    const Column *outlier = max_element(
        run, [](auto &a, auto &b) { return a.meanSquare < b.meanSquare; });
    double squaredMax = 0;
    if (word.grain != SchemeWord::Grain::Tensor)
      squaredMax = getExpectedSquaredMax(run);
    else
      for (const Column &column : run)
        squaredMax = std::max(squaredMax, column.peak * column.peak);
    double restShare = 1;
    if (word.grain != SchemeWord::Grain::Tensor && squaredMax > 0 &&
        (format.isAffine() || format.element.isFloat())) {
      std::vector<Column> rest(run.begin(), outlier);
      rest.insert(rest.end(), outlier + 1, run.end());
      restShare = std::min(getExpectedSquaredMax(rest) / squaredMax, 1.0);
    }
    double span =
        format.isAffine() ? 1 + (sides - 1) * std::sqrt(restShare) : 2;
    double squaredStep = step * step * span * span * squaredMax;
    for (const Column &column : run) {
      double relative = relativeSquare * column.meanSquare *
                        (&column == outlier ? restShare : 1);
      // A value that rounds to zero is its own error.
      noise.push_back(static_cast<float>(
          std::min(column.meanSquare, std::max(squaredStep, relative) / 12)));
    }
  }
  return noise;
}

std::vector<float> mlir::qopt::predictInputNoise(const Moments &moments,
                                                 const SchemeWord &word,
                                                 ArrayRef<float> columnScales) {
  return InputDistribution(moments).getNoise(word, columnScales);
}
