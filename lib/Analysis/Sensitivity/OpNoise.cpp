//===- OpNoise.cpp - The noise of one quantize op -------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "qopt/Analysis/Sensitivity.h"

#include "Analysis/StoredValues.h"
#include "Dialect/Folding.h"

#include "Numerics/TensorLoops.h"

using namespace mlir;
using namespace mlir::qopt;

/// Bounds the work on an op with very many scales, of which an even sample is
/// taken.
static constexpr size_t kMaxLevelsVisited = 1 << 22;

/// Returns the constant ranges that the scales of `op` are computed from.
static std::optional<std::vector<qopt::Range>>
readRanges(ScaledOpInterface op) {
  auto qparams = op.getScale().getDefiningOp<QParamsOp>();
  if (!qparams)
    return std::nullopt;
  std::optional<std::vector<float>> minima = readFloats(qparams.getMin());
  std::optional<std::vector<float>> maxima = readFloats(qparams.getMax());
  if (!minima || !maxima)
    return std::nullopt;
  std::vector<qopt::Range> ranges;
  for (auto [min, max] : llvm::zip(*minima, *maxima))
    ranges.push_back({min, max});
  return ranges;
}

/// Returns the range of each group of the input of `op`, if the IR shows it.
static std::optional<std::vector<qopt::Range>>
findInputRanges(ScaledOpInterface op) {
  const Scheme &scheme = op.getScheme().getValue();
  if (auto observe = op.getInput().getDefiningOp<ObserveOp>())
    if (StatisticsAttr statistics = observe.getStatisticsAttr();
        statistics && scheme.granularity.isPerTensor())
      return {{{statistics.getMin().convertToFloat(),
                statistics.getMax().convertToFloat()}}};
  if (std::optional<FloatTensor> tensor = viewConstant(op.getInput()))
    return computeRanges(*tensor, scheme, Method());
  return readRanges(op);
}

/// Returns the noise when the scale is known only at run time. Only the ratio
/// of noise to signal is then meaningful.
static Noise estimateForAnyScale(ScaledOpInterface op,
                                 std::vector<double> levels) {
  double middle = (levels.front() + levels.back()) / 2;
  for (double &level : levels)
    level -= middle;
  auto qparams = op.getScale().getDefiningOp<QParamsOp>();
  auto range = qparams ? qparams.getMin().getDefiningOp<RangeOp>() : nullptr;
  double limit = levels.back();
  // The mean magnitude of a normal value is sqrt(2 / pi) deviations.
  if (range && range.getMethodOrDefault().kind == MethodKind::AbsMean)
    limit *= kRangeInDeviations * std::sqrt(llvm::numbers::pi / 2);
  Noise noise = estimateNoise(levels, -limit, limit);
  if (range && range.getMethodOrDefault().kind == MethodKind::MinMax)
    noise.clipping = 0;
  return noise;
}

Noise mlir::qopt::estimateOpNoise(ScaledOpInterface op) {
  const Format &format = op.getScheme().getFormat();
  std::vector<double> levels = getLevels(format);
  std::optional<std::vector<QParams>> params = getConstantParams(op);
  if (std::optional<std::vector<qopt::Range>> ranges = readRanges(op))
    params = computeQParams(*ranges, format);
  if (!params)
    return estimateForAnyScale(op, std::move(levels));

  std::optional<std::vector<qopt::Range>> inputs = findInputRanges(op);
  if (inputs && inputs->size() != params->size())
    inputs.reset();
  size_t stride = 1 + params->size() * levels.size() / kMaxLevelsVisited;
  std::vector<double> values(levels.size());
  Noise total;
  for (size_t group = 0; group < params->size(); group += stride) {
    QParams param = (*params)[group];
    for (auto [value, level] : llvm::zip_equal(values, levels))
      value = (level - param.zeroPoint) * param.scale;
    // Without more to go by, the scale is taken to fit the input.
    double min = inputs ? (*inputs)[group].min : values.front();
    double max = inputs ? (*inputs)[group].max : values.back();
    if (!std::isfinite(max - min) || !std::isfinite(values.back()))
      continue;
    Noise noise = estimateNoise(values, min, max);
    total.signal += noise.signal;
    total.rounding += noise.rounding;
    total.clipping += noise.clipping;
  }
  return total;
}
