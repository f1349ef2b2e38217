//===- Distribution.cpp - Histograms of a layer's operands ----------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "qopt/Report/Distribution.h"

#include "Analysis/Sensitivity/Variants.h"
#include "Analysis/StoredValues.h"
#include "Dialect/Folding.h"

#include <cmath>

using namespace mlir;
using namespace mlir::qopt;
using Source = Distribution::Source;

namespace {
/// The ranges that scales give the codes of one format.
class Clipper {
public:
  explicit Clipper(const Format &format) : levels(getLevels(format)) {}

  /// Returns the range of the codes, extended by `steps` of its outermost step.
  ClippingRange getRange(QParams params, double steps = 0) const {
    auto extend = [&](double end, double next) {
      return (end + steps * (end - next) - params.zeroPoint) * params.scale;
    };
    return {extend(levels[0], levels[1]),
            extend(levels.back(), levels[levels.size() - 2])};
  }

  /// Returns the values that round to a code without saturating.
  ClippingRange getUnclipped(QParams params) const {
    return getRange(params, /*steps=*/0.5);
  }

  Distribution::Clipping describe(ArrayRef<QParams> params) const {
    ClippingRange outer = getRange(params.front());
    for (QParams group : params) {
      ClippingRange own = getRange(group);
      outer = {std::min(outer.lower, own.lower),
               std::max(outer.upper, own.upper)};
    }
    const QParams *smallest = llvm::min_element(
        params, [](QParams a, QParams b) { return a.scale < b.scale; });
    return {static_cast<int64_t>(params.size()), outer, getRange(*smallest),
            std::nullopt};
  }

private:
  std::vector<double> levels;
};

/// Maps the values of a distribution to its bins.
class Binning {
public:
  explicit Binning(Distribution &distribution)
      : min(distribution.min), span(distribution.max - min),
        last(span > 0 ? Distribution::kNumBins - 1 : 0),
        density(span > 0 ? Distribution::kNumBins / span : 0) {
    distribution.counts.assign(last + 1, 0);
  }

  size_t getBin(double value) const {
    return std::min(last, static_cast<size_t>((value - min) * density));
  }
  double getLowerEdge(size_t bin) const {
    return min + span * static_cast<double>(bin) / Distribution::kNumBins;
  }

private:
  double min;
  double span;
  size_t last;
  double density;
};
} // namespace

/// The clipping of a `qopt.dequantize` or `qopt.fake_quantize` with constant
/// scales; `op` may be any other op, or null.
static std::optional<Distribution::Clipping> getStoredClipping(Operation *op) {
  auto scaled = dyn_cast_if_present<ScaledOpInterface>(op);
  std::optional<std::vector<QParams>> params =
      scaled ? getConstantParams(scaled) : std::nullopt;
  if (!params || params->empty())
    return std::nullopt;
  return Clipper(scaled.getScheme().getFormat()).describe(*params);
}

//===----------------------------------------------------------------------===//
// Weights
//===----------------------------------------------------------------------===//

/// Calls `visit(row, column, value)` for each finite value of `tensor`.
template <typename Visitor>
static void forEachFinite(const FloatTensor &tensor, Visitor visit) {
  constexpr int64_t kHeight = 64, kWidth = 512;
  std::vector<float> window(kHeight * kWidth);
  int64_t rows = tensor.getNumRows(), columns = tensor.getNumColumns();
  for (int64_t top = 0; top < rows; top += kHeight) {
    for (int64_t left = 0; left < columns; left += kWidth) {
      int64_t height = std::min(kHeight, rows - top);
      int64_t width = std::min(kWidth, columns - left);
      tensor.read(top, height, left, width, window.data());
      for (int64_t row = 0; row < height; ++row)
        for (int64_t column = 0; column < width; ++column)
          if (float value = window[row * width + column]; std::isfinite(value))
            visit(top + row, left + column, value);
    }
  }
}

static std::optional<Distribution> countValues(const FloatTensor &tensor,
                                               Source source) {
  float min = INFINITY, max = -INFINITY;
  forEachFinite(tensor, [&](int64_t, int64_t, float value) {
    min = std::min(min, value);
    max = std::max(max, value);
  });
  if (min > max)
    return std::nullopt;
  Distribution result = {source, min, max, {}, std::nullopt};
  Binning binning(result);
  forEachFinite(tensor, [&](int64_t, int64_t, float value) {
    ++result.counts[binning.getBin(value)];
  });
  return result;
}

/// The clipping that `matrix` would suffer if it were quantized as `word`.
static Distribution::Clipping predictClipping(const FloatTensor &matrix,
                                              const SchemeWord &word) {
  std::vector<QParams> params =
      computeQParams(computeRanges(matrix, word.getMatrixScheme(),
                                   word.method.value_or(Method())),
                     word.format);
  Clipper clipper(word.format);
  int64_t width = word.grain == SchemeWord::Grain::Block
                      ? word.blockSize
                      : matrix.getNumColumns();
  int64_t groupsPerRow =
      word.grain == SchemeWord::Grain::Tensor
          ? 0
          : llvm::divideCeilSigned(matrix.getNumColumns(), width);
  std::vector<int64_t> blockOf(matrix.getNumColumns());
  for (auto [column, block] : llvm::enumerate(blockOf))
    block = static_cast<int64_t>(column) / width;

  int64_t clipped = 0, current = -1;
  ClippingRange range;
  forEachFinite(matrix, [&](int64_t row, int64_t column, float value) {
    if (int64_t group = row * groupsPerRow + blockOf[column]; group != current)
      range = clipper.getUnclipped(params[current = group]);
    clipped += value < range.lower || value > range.upper;
  });
  Distribution::Clipping result = clipper.describe(params);
  result.clipped = clipped;
  return result;
}

static std::optional<Distribution> describeQuantized(Operation *decoder) {
  std::optional<Distribution> result;
  if (std::optional<DecodedWeight> weight = decodeWeight(decoder)) {
    auto size = static_cast<int64_t>(weight->values.size());
    result = countValues({weight->values.data(), FloatFormat::F32, size},
                         Source::Decoded);
  } else if (isa<FakeQuantizeOp>(decoder)) {
    if (std::optional<FloatTensor> input = viewConstant(decoder->getOperand(0)))
      result = countValues(*input, Source::Stored);
  }
  if (result)
    result->clipping = getStoredClipping(decoder);
  return result;
}

std::optional<Distribution>
mlir::qopt::getWeightDistribution(const Layer &layer,
                                  const LayerSchemes &schemes) {
  if (!layer.hasFloatWeight())
    return describeQuantized(layer.decoder);
  FloatTensor matrix = schemes.weights.isQuantized() ? getFoldedMatrix(layer)
                                                     : layer.getMatrix();
  std::optional<Distribution> result = countValues(matrix, Source::Stored);
  if (result && schemes.weights.isQuantized())
    result->clipping = predictClipping(matrix, schemes.weights);
  return result;
}

//===----------------------------------------------------------------------===//
// Activations
//===----------------------------------------------------------------------===//

/// Estimates how many values are below `limit`, taking them to be spread evenly
/// over the part of their bin that lies between the extremes.
static int64_t countBelow(const Statistics &stats,
                          ArrayRef<Histogram::Bin> bins, double limit) {
  double below = 0;
  for (const Histogram::Bin &bin : bins) {
    double lower = std::max<double>(bin.getLower(), stats.min);
    double upper = std::min<double>(bin.getUpper(), stats.max);
    if (lower >= limit)
      break;
    double share = upper > limit ? (limit - lower) / (upper - lower) : 1;
    below += share * static_cast<double>(bin.count);
  }
  return below < static_cast<double>(stats.count) ? std::llround(below)
                                                  : stats.count;
}

/// Returns the format and the one scale of an input that is quantized
/// statically.
static std::optional<std::pair<Format, QParams>>
getStaticParams(const Layer &layer, const LayerSchemes &schemes,
                const Statistics &stats) {
  if (schemes.mode != ActivationMode::Static)
    return std::nullopt;
  if (schemes.assumesInput) {
    const SchemeWord &word = *schemes.activations;
    qopt::Range range =
        chooseRange(stats, word.method.value_or(Method()), word.format);
    return {{word.format, computeQParams(range.min, range.max, word.format)}};
  }
  auto scaled = dyn_cast<ScaledOpInterface>(layer.floatInput->getOwner());
  std::optional<std::vector<QParams>> params =
      scaled ? getConstantParams(scaled) : std::nullopt;
  if (!params || params->size() != 1)
    return std::nullopt;
  return {{scaled.getScheme().getFormat(), params->front()}};
}

std::optional<Distribution>
mlir::qopt::getInputDistribution(const Layer &layer,
                                 const LayerSchemes &schemes) {
  ObserveOp observer = layer.getObserver();
  StatisticsAttr attr = observer ? observer.getStatisticsAttr() : nullptr;
  if (!attr || attr.getCount() == 0)
    return std::nullopt;
  Statistics stats = attr.getValue();
  std::vector<Histogram::Bin> bins = stats.histogram.getBins();

  Distribution result = {
      Source::Calibration, stats.min, stats.max, {}, std::nullopt};
  Binning binning(result);
  int64_t counted = 0;
  for (auto [bin, count] : llvm::enumerate(result.counts)) {
    int64_t below =
        bin + 1 == result.counts.size()
            ? stats.count
            : countBelow(stats, bins, binning.getLowerEdge(bin + 1));
    count = below - std::exchange(counted, below);
  }

  if (auto chosen = getStaticParams(layer, schemes, stats)) {
    auto &[format, params] = *chosen;
    Clipper clipper(format);
    ClippingRange range = clipper.getUnclipped(params);
    result.clipping = clipper.describe(params);
    result.clipping->clipped = countBelow(stats, bins, range.lower) +
                               stats.count -
                               countBelow(stats, bins, range.upper);
  }
  return result;
}
