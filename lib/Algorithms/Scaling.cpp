//===- Scaling.cpp - AWQ and SmoothQuant ----------------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

// W x = (W diag(s)) (x / s) for any positive s, but the two sides quantize
// differently. AWQ (Lin et al., 2023) takes s = E|x|^a, and SmoothQuant (Xiao
// et al., 2022) takes s = max|x|^a / max|w|^(1 - a). Both are cases of
//
//   s = size(x)^a * sqrt(cost)^b / size(w)^c
//
// whose exponents are searched here, starting from the published forms. The
// cost is that of a squared rounding error in the column: E[x^2], or with GPTQ
// the part of it that the other columns cannot make up for.

#include "Algorithms/Scaling.h"

#include "Algorithms/Hessian.h"
#include "Algorithms/ScalingNoise.h"
#include "Algorithms/WeightSolver.h"
#include "llvm/ADT/STLExtras.h"
#include "llvm/ADT/SmallVectorExtras.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <map>

using namespace llvm;
using namespace mlir::qopt;

namespace {
/// Predicts the error of one layer for any scales.
class ScaledErrorModel {
public:
  explicit ScaledErrorModel(const ScaledLayer &layer);

  /// The squared error of the outputs, over their variance. The first is quick
  /// enough to search with, and the second runs the layer's own rounding.
  double predictError(ArrayRef<float> channelScales) const;
  double solveForError(ArrayRef<float> channelScales) const;

  /// By column: the smallest and the largest weight, and the mean square.
  std::vector<float> minima, maxima;
  std::vector<double> weightSquares;
  /// By column, what a squared rounding error adds to that of an output.
  std::vector<float> costs;

private:
  std::vector<double> getRoundingErrors(ArrayRef<float> scales) const;
  double getInputError(ArrayRef<float> scales) const;

  const ScaledLayer &layer;
  /// An even spread of `sampledRows` rows. If the matrix has one range, the
  /// extremes of the columns follow, so that the sample has the same.
  std::vector<float> sample;
  int64_t sampledRows;
  std::optional<InputDistribution> distribution;
  double outputVariance = 0;
};

/// The exponents a, b and c, in sixteenths.
using Exponents = std::array<int, 3>;

/// Searches the exponents for a set of layers.
class ExponentSearch {
public:
  ExponentSearch(ArrayRef<ScaledLayer> layers, Rescaling rescaling);
  std::vector<float> run();

private:
  std::vector<float> getScales(Exponents exponents) const;
  /// Makes `exponents` the best so far if they are, and returns whether so.
  bool consider(Exponents exponents);

  Rescaling rescaling;
  std::vector<ScaledErrorModel> models;
  /// By channel, log2 of what each exponent applies to.
  std::array<std::vector<double>, 3> logs;
  /// By channel, the largest scale that leaves the weights finite.
  std::vector<double> ceilings;
  double lowest = 1.0 / 16;
  /// The significant bits of a scale. Few, so that the last bit of `exp2` on
  /// another CPU changes nothing.
  int precision = 6;

  std::map<Exponents, double> errors;
  Exponents best = {};
};
} // namespace

static constexpr int kWholeExponent = 16;

static size_t getChannelOf(const ScaledLayer &layer, size_t column) {
  return layer.channels.empty() ? column : layer.channels[column];
}

std::vector<float> mlir::qopt::getColumnScales(const ScaledLayer &layer,
                                               ArrayRef<float> channelScales) {
  if (channelScales.empty())
    return {};
  std::vector<float> scales(layer.matrix.getNumColumns());
  for (auto [column, scale] : enumerate(scales))
    scale = channelScales[getChannelOf(layer, column)];
  return scales;
}

ScaledErrorModel::ScaledErrorModel(const ScaledLayer &layer) : layer(layer) {
  constexpr int64_t kSampledRows = 128, kRowsPerRead = 32;
  int64_t rows = layer.matrix.getNumRows();
  int64_t columns = layer.matrix.getNumColumns();
  sampledRows = std::min(rows, kSampledRows);
  minima.resize(columns);
  maxima.resize(columns);
  weightSquares.resize(columns);
  std::vector<float> window(kRowsPerRead * columns);
  int64_t taken = 0;
  for (int64_t first = 0; first < rows; first += kRowsPerRead) {
    int64_t height = std::min(kRowsPerRead, rows - first);
    layer.matrix.read(first, height, 0, columns, window.data());
    for (int64_t i = 0; i < height; ++i) {
      ArrayRef<float> row = ArrayRef(window).slice(i * columns, columns);
      for (int64_t j = 0; j < columns; ++j) {
        minima[j] = std::min(minima[j], row[j]);
        maxima[j] = std::max(maxima[j], row[j]);
        weightSquares[j] += static_cast<double>(row[j]) * row[j];
      }
      if (first + i == taken * rows / sampledRows) {
        append_range(sample, row);
        ++taken;
      }
    }
  }
  for (double &square : weightSquares)
    square /= static_cast<double>(rows);
  if (layer.weights.grain == SchemeWord::Grain::Tensor && sampledRows < rows) {
    append_range(sample, minima);
    append_range(sample, maxima);
  }

  // A lookup sees each column's error alone, as if the input were white.
  std::vector<float> inputSquares(columns, 1), means(columns);
  if (layer.moments) {
    inputSquares = layer.moments->getMeanSquares();
    means = layer.moments->getMeans();
    if (layer.activations)
      distribution.emplace(*layer.moments);
  }
  // The floor is for an input that never varies.
  for (auto [weight, square, mean] :
       zip_equal(weightSquares, inputSquares, means))
    outputVariance +=
        weight *
        std::max(square - static_cast<double>(mean) * mean, square * 1e-4);

  if (layer.moments && layer.rounding == WeightRounding::GPTQ)
    costs = algorithms::Hessian(layer.moments, 0, columns, {layer.arithmetic})
                .getResidualCosts();
  if (costs.empty())
    costs = std::move(inputSquares);
}

/// The mean squared error of each scaled column, rounded to nearest.
std::vector<double>
ScaledErrorModel::getRoundingErrors(ArrayRef<float> scales) const {
  auto columns = static_cast<int64_t>(scales.size());
  FloatTensor rows(sample.data(), FloatFormat::F32,
                   {static_cast<int64_t>(sample.size()) / columns, columns});
  SolveRequest request;
  request.wantsCodes = false;
  request.wantsValues = true;
  request.columnScales = scales;
  Solution solution = WeightSolver(nullptr).solve(
      rows, layer.weights, WeightRounding::Nearest, request);
  std::vector<double> errors(columns);
  for (int64_t i = 0; i < sampledRows; ++i) {
    for (int64_t j = 0; j < columns; ++j) {
      double error = solution.values[i * columns + j] -
                     sample[i * columns + j] * scales[j];
      errors[j] += error * error;
    }
  }
  for (double &error : errors)
    error /= static_cast<double>(sampledRows);
  return errors;
}

double ScaledErrorModel::getInputError(ArrayRef<float> scales) const {
  double error = 0;
  if (distribution)
    for (auto [noise, square, scale] :
         zip_equal(distribution->getNoise(*layer.activations, scales),
                   weightSquares, scales))
      error += noise * square * scale * scale;
  return error;
}

double ScaledErrorModel::predictError(ArrayRef<float> channelScales) const {
  if (outputVariance == 0)
    return 0;
  std::vector<float> scales = getColumnScales(layer, channelScales);
  // Rounding errors are uncorrelated, so their costs add.
  double error = getInputError(scales);
  for (auto [rounding, cost, scale] :
       zip_equal(getRoundingErrors(scales), costs, scales))
    error += rounding * cost / (scale * scale);
  return error / outputVariance;
}

double ScaledErrorModel::solveForError(ArrayRef<float> channelScales) const {
  if (outputVariance == 0 || !layer.moments ||
      layer.rounding == WeightRounding::Nearest)
    return predictError(channelScales);
  std::vector<float> scales = getColumnScales(layer, channelScales);
  Moments divided = *layer.moments;
  divided.scaleColumns(
      map_to_vector(scales, [](float scale) { return 1 / scale; }));
  SolveRequest request;
  request.wantsCodes = false;
  request.wantsError = true;
  request.maxRows = sampledRows;
  request.columnScales = scales;
  double error =
      WeightSolver(&divided, {layer.arithmetic})
          .solve(layer.matrix, layer.weights, layer.rounding, request)
          .error /
      static_cast<double>(layer.matrix.getNumRows());
  return (error + getInputError(scales)) / outputVariance;
}

/// Replaces `sizes` by log2 of their ratios to the median. A channel that
/// calibration never saw active may be active later, so it counts as typical,
/// and no other counts as less than an eighth of that.
static void takeRelativeLogs(std::vector<double> &sizes) {
  std::vector<double> active;
  copy_if(sizes, std::back_inserter(active), [](double x) { return x > 0; });
  if (active.empty())
    return;
  auto median = active.begin() + static_cast<ptrdiff_t>(active.size() / 2);
  std::nth_element(active.begin(), median, active.end());
  for (double &size : sizes)
    size = size > 0 ? std::max(std::log2(size / *median), -3.0) : 0;
}

ExponentSearch::ExponentSearch(ArrayRef<ScaledLayer> layers,
                               Rescaling rescaling)
    : rescaling(rescaling) {
  constexpr double kLargestScale = 256, kLargestWeight = 0x1p100;
  const ScaledLayer &first = layers.front();
  size_t channels = first.channels.empty() ? first.matrix.getNumColumns()
                                           : *max_element(first.channels) + 1;
  logs.fill(std::vector<double>(channels));
  ceilings.assign(channels, kLargestScale);
  bool usesPeaks = rescaling == Rescaling::SmoothQuant;
  models.reserve(layers.size());
  for (const ScaledLayer &layer : layers) {
    const ScaledErrorModel &model = models.emplace_back(layer);
    auto raise = [&](size_t which, size_t column, double size) {
      double &known = logs[which][getChannelOf(layer, column)];
      known = std::max(known, size);
    };
    if (layer.format != FloatFormat::F32)
      precision = 1;
    // An f16 input could overflow if it grew.
    if (layer.format == FloatFormat::F16)
      lowest = 1;
    bool isHalf = layer.format == FloatFormat::F16 ||
                  layer.weights.kind == SchemeWord::Kind::F16;
    double limit = isHalf ? kF16Layout.maxFinite / 2 : kLargestWeight;
    for (auto [column, square] : enumerate(model.weightSquares)) {
      double peak = std::max(-model.minima[column], model.maxima[column]);
      raise(2, column, usesPeaks ? peak : std::sqrt(square));
      double &ceiling = ceilings[getChannelOf(layer, column)];
      if (peak * ceiling > limit)
        ceiling = std::max(1.0, std::exp2(std::ilogb(limit / peak)));
    }
    if (!layer.moments)
      continue;
    for (auto [column, peak, mean, cost] :
         enumerate(layer.moments->getAbsMaxima(), layer.moments->getAbsMeans(),
                   model.costs)) {
      raise(0, column, usesPeaks ? peak : mean);
      raise(1, column, std::sqrt(cost));
    }
  }
  for (std::vector<double> &sizes : logs)
    takeRelativeLogs(sizes);
}

std::vector<float> ExponentSearch::getScales(Exponents exponents) const {
  std::vector<float> scales(ceilings.size());
  for (auto [channel, scale] : enumerate(scales)) {
    double power =
        (exponents[0] * logs[0][channel] + exponents[1] * logs[1][channel] -
         exponents[2] * logs[2][channel]) /
        kWholeExponent;
    double value = std::clamp(std::exp2(power), lowest, ceilings[channel]);
    int shift = precision - 1 - std::ilogb(value);
    scale = static_cast<float>(
        std::ldexp(std::round(std::ldexp(value, shift)), -shift));
  }
  return scales;
}

bool ExponentSearch::consider(Exponents exponents) {
  if (errors.count(exponents) != 0 || any_of(exponents, [](int exponent) {
        return exponent < 0 || exponent > kWholeExponent;
      }))
    return false;
  std::vector<float> scales = getScales(exponents);
  double &error = errors[exponents];
  for (const ScaledErrorModel &model : models)
    error += model.predictError(scales);
  if (!(error < errors[best]))
    return false;
  best = exponents;
  return true;
}

std::vector<float> ExponentSearch::run() {
  // A smaller gain is within the error of the prediction.
  constexpr double kLeastGain = 0.03;
  constexpr Exponents kNone = {};
  constexpr std::array<Exponents, 5> kMoves = {
      {{1, 0, 0}, {0, 1, 0}, {0, 0, 1}, {1, -1, 0}, {1, 0, 1}}};
  consider(kNone);
  for (int a = 4; a < kWholeExponent; a += 4)
    consider({a, 0, rescaling == Rescaling::AWQ ? 0 : kWholeExponent - a});
  for (int step : {4, 2, 1}) {
    for (bool moved = true; moved;) {
      moved = false;
      for (const Exponents &move : kMoves)
        for (int by : {step, -step})
          moved |= consider({best[0] + by * move[0], best[1] + by * move[1],
                             best[2] + by * move[2]});
    }
  }
  if (!(errors[best] < (1 - kLeastGain) * errors[kNone]))
    return {};

  // A search for the weight's own scales protects large columns too, and then
  // rescaling may only widen the blocks.
  auto solveAll = [&](Exponents exponents) {
    double error = 0;
    for (const ScaledErrorModel &model : models)
      error += model.solveForError(getScales(exponents));
    return error;
  };
  if (solveAll(best) < (1 - kLeastGain) * solveAll(kNone))
    return getScales(best);
  return {};
}

std::vector<float> mlir::qopt::chooseChannelScales(ArrayRef<ScaledLayer> layers,
                                                   Rescaling rescaling) {
  bool hasError = any_of(layers, [](const ScaledLayer &layer) {
    return layer.weights.isQuantized() || layer.activations;
  });
  if (rescaling == Rescaling::None || !hasError)
    return {};
  return ExponentSearch(layers, rescaling).run();
}
