//===- Comparison.cpp - Is a quantized model worth using? -----------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "qopt/Analysis/Comparison.h"

#include "Support/Errors.h"
#include "Support/Words.h"
#include "llvm/ADT/SmallVectorExtras.h"
#include "llvm/ADT/StringExtras.h"

#include <algorithm>
#include <cmath>

using namespace mlir;
using namespace mlir::qopt;

/// Absorbs the rounding of a figure that is exactly at a limit: from 0.8 to
/// 0.76 is a drop of 5%, but computes as 5.000000000000004.
static constexpr double kSlack = 1e-9;
static constexpr double kRecommendedRatio = 0.95;

//===----------------------------------------------------------------------===//
// The model comparison
//===----------------------------------------------------------------------===//

/// The drop as IEEE arithmetic gives it, except that equal infinities agree.
static double getRawDrop(const ComparedMetric &metric) {
  if (metric.before == metric.after)
    return 0;
  return metric.lowerIsBetter ? metric.after - metric.before
                              : metric.before - metric.after;
}

/// Whether the drop can be stated as a share of the value before.
static bool hasRelativeDrop(const ComparedMetric &metric) {
  return std::isfinite(metric.before) &&
         std::isfinite(getRawDrop(metric) / metric.before * 100);
}

/// True for NaN too.
static bool isWorse(const ComparedMetric &metric) {
  return !(getRawDrop(metric) <= 0);
}

double ComparedMetric::getDrop() const {
  if (double drop = getRawDrop(*this); std::isfinite(drop))
    return drop;
  return isWorse(*this) && std::isfinite(before) ? std::abs(before) : 0;
}

double ComparedMetric::getDropPercent() const {
  if (!hasRelativeDrop(*this))
    return isWorse(*this) ? 100 : 0;
  return getRawDrop(*this) / std::abs(before) * 100;
}

double ComparedMetric::getRatioKept() const {
  if (!hasRelativeDrop(*this))
    return isWorse(*this) ? 0 : 1;
  if (before > 0 && after > 0)
    return lowerIsBetter ? before / after : after / before;
  // A quotient of values that are not positive does not tell which is better.
  return std::max(0.0, 1 - getDropPercent() / 100);
}

bool ModelComparison::isAcceptable() const {
  return accuracy.getDropPercent() <= maxDropPercent + kSlack;
}

bool ModelComparison::isRecommended() const {
  bool hasEvidence = accuracy.lowerIsBetter || accuracy.before != 0;
  return hasEvidence && isAcceptable() &&
         accuracy.getRatioKept() > kRecommendedRatio + kSlack;
}

//===----------------------------------------------------------------------===//
// Lists of weights
//===----------------------------------------------------------------------===//

namespace {
struct Field {
  StringRef key;
  double *value;
};
} // namespace

static llvm::Error parseWeight(StringRef text, const Field &field) {
  // The bound keeps every sum of weights finite.
  constexpr double largest = 1e9;
  double value = 0;
  if (text.trim().empty() || !llvm::to_float(text.trim(), value) ||
      !(value >= 0 && value <= largest))
    return makeError("expected a number from 0 to 1e9 for '{0}', but got '{1}'",
                     field.key, text);
  *field.value = value;
  return llvm::Error::success();
}

/// Reads `KEY=NUMBER,...` into `fields`.
static llvm::Error parseNamedWeights(StringRef text, ArrayRef<Field> fields) {
  auto keys = llvm::map_to_vector(
      fields, [](const Field &field) { return field.key.str(); });
  SmallVector<bool> isSet(fields.size());
  for (StringRef item : llvm::split(text, ',')) {
    if (!item.contains('='))
      return makeError("expected KEY=NUMBER, but got '{0}'", item);
    auto [name, number] = item.split('=');
    std::string key = name.trim().lower();
    size_t index = llvm::find(keys, key) - keys.begin();
    if (index == keys.size())
      return makeError("unknown key '{0}'{1}", name, suggest(key, keys));
    if (std::exchange(isSet[index], true))
      return makeError("'{0}' is given more than once", key);
    if (llvm::Error error = parseWeight(number, fields[index]))
      return error;
  }
  return llvm::Error::success();
}

//===----------------------------------------------------------------------===//
// The efficiency score
//===----------------------------------------------------------------------===//

/// Holds `value` between 0 and 1, and gives 0 for NaN.
static double toFraction(double value) {
  return value > 0 ? std::min(value, 1.0) : 0;
}

llvm::Expected<EfficiencyWeights> EfficiencyWeights::parse(StringRef text) {
  EfficiencyWeights weights;
  if (text.empty())
    return weights;
  if (llvm::Error error =
          parseNamedWeights(text, {{"accuracy", &weights.accuracy},
                                   {"size", &weights.size},
                                   {"speed", &weights.speed},
                                   {"size-divisor", &weights.sizeDivisor},
                                   {"speed-divisor", &weights.speedDivisor}}))
    return error;
  if (weights.sizeDivisor == 0 || weights.speedDivisor == 0)
    return makeError("expected a positive divisor, but got 0");
  return weights;
}

double EfficiencyWeights::getScore(double ratioKept, double sizeReduction,
                                   double speedUp) const {
  return accuracy * toFraction(ratioKept) +
         size * toFraction(sizeReduction / sizeDivisor) +
         speed * toFraction(speedUp / speedDivisor);
}

//===----------------------------------------------------------------------===//
// The best candidate
//===----------------------------------------------------------------------===//

llvm::Expected<Criteria> Criteria::parse(StringRef text) {
  const Criteria presets[] = {{},
                              {"accuracy", 0.1, 0.1, 0.1, 0.7, 0},
                              {"size", 0.1, 0.1, 0.3, 0.2, 0.3}};
  for (const Criteria &preset : presets)
    if (text.trim().equals_insensitive(preset.name))
      return preset;

  Criteria own = {"custom", 0, 0, 0, 0, 0};
  const Field fields[] = {{"latency", &own.latency},
                          {"throughput", &own.throughput},
                          {"memory", &own.memory},
                          {"accuracy", &own.accuracy},
                          {"compression", &own.compression}};
  if (text.contains('=')) {
    if (llvm::Error error = parseNamedWeights(text, fields))
      return error;
  } else if (text.count(',') + 1 == std::size(fields)) {
    SmallVector<StringRef> numbers;
    text.split(numbers, ',');
    for (auto [number, field] : llvm::zip_equal(numbers, fields))
      if (llvm::Error error = parseWeight(number, field))
        return error;
  } else {
    return makeError("expected speed, accuracy, size, or weights for latency, "
                     "throughput, memory, accuracy and compression, as five "
                     "numbers or as KEY=NUMBER,...; got '{0}'{1}",
                     text, suggestNearest(text, {"speed", "accuracy", "size"}));
  }
  if (llvm::all_of(fields, [](const Field &f) { return *f.value == 0; }))
    return makeError("expected a weight above 0, but got '{0}'", text);
  return own;
}

std::vector<double>
Criteria::getScores(ArrayRef<CandidateFigures> candidates) const {
  std::vector<double> scores(candidates.size());
  double totalWeight = 0;
  auto addTerm = [&](std::optional<double> CandidateFigures::*figure,
                     double weight, bool lowerIsBetter) {
    std::optional<double> best;
    for (const CandidateFigures &candidate : candidates) {
      std::optional<double> own = candidate.*figure;
      if (own && !std::isnan(*own) &&
          (!best || (lowerIsBetter ? *own < *best : *own > *best)))
        best = own;
    }
    if (!best)
      return;
    totalWeight += weight;
    for (auto [score, candidate] : llvm::zip_equal(scores, candidates)) {
      std::optional<double> own = candidate.*figure;
      if (own == best) // Even if that is 0.
        score += weight;
      else if (own)
        score +=
            weight * toFraction(lowerIsBetter ? *best / *own : *own / *best);
    }
  };
  addTerm(&CandidateFigures::latency, latency, /*lowerIsBetter=*/true);
  addTerm(&CandidateFigures::throughput, throughput, /*lowerIsBetter=*/false);
  addTerm(&CandidateFigures::memory, memory, /*lowerIsBetter=*/true);
  addTerm(&CandidateFigures::accuracy, accuracy, /*lowerIsBetter=*/false);
  addTerm(&CandidateFigures::compression, compression, /*lowerIsBetter=*/false);
  if (totalWeight > 0)
    for (double &score : scores)
      score /= totalWeight;
  return scores;
}
