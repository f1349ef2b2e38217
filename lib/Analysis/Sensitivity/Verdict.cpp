//===- Verdict.cpp - What sensitivity scores suggest ----------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "qopt/Analysis/Verdict.h"

#include "Support/Errors.h"
#include "llvm/ADT/STLExtras.h"
#include "llvm/Support/MathExtras.h"

#include <cmath>
#include <tuple>

using namespace mlir;
using namespace mlir::qopt;

llvm::Expected<Thresholds> Thresholds::getPreset(StringRef name) {
  if (name.equals_insensitive("default"))
    return Thresholds();
  if (name.equals_insensitive("conservative"))
    return Thresholds{0.02, 0.02, 0.005, 2};
  if (name.equals_insensitive("aggressive"))
    return Thresholds{0.1, 0.1, 0.05, 10};
  return makeError("unknown preset '{0}'{1}", name,
                   suggest(name, {"default", "conservative", "aggressive"}));
}

llvm::Error Thresholds::verify() const {
  for (double limit :
       {highSensitivity, keepInFloat, aggressive, maxDropPercent})
    if (!std::isfinite(limit) || limit < 0)
      return makeError("a threshold must be a finite number, 0 or more");
  // Otherwise one layer could be both kept in float and a candidate for int4.
  if (aggressive > keepInFloat)
    return makeError("the aggressive threshold must not be above the one for "
                     "keeping a layer in float");
  return llvm::Error::success();
}

/// Scores are differences of ratios and limits are decimals, so 0.55 - 0.5 must
/// not count as above 0.05.
static bool exceeds(double value, double limit) {
  constexpr double kRoundingError = 1e-9;
  return value - limit > kRoundingError * std::abs(limit);
}

Ranking qopt::rankLayers(ArrayRef<LayerScore> layers) {
  Ranking ranking;
  std::vector<size_t> &order = ranking.order;
  double sum = 0;
  for (auto [index, layer] : llvm::enumerate(layers)) {
    if (layer.score)
      order.push_back(index);
    sum += layer.score.value_or(0);
  }
  if (order.empty())
    return ranking;
  llvm::sort(order, [&](size_t a, size_t b) {
    return std::tuple(layers[a].score, layers[a].tieBreaker, b) >
           std::tuple(layers[b].score, layers[b].tieBreaker, a);
  });
  auto tenth = static_cast<ptrdiff_t>(llvm::divideCeil(order.size(), 10));
  ranking.mostSensitive.assign(order.begin(), order.begin() + tenth);
  ranking.leastSensitive.assign(order.rbegin(), order.rbegin() + tenth);
  ranking.meanScore = sum / static_cast<double>(order.size());
  return ranking;
}

LayerVerdict qopt::judgeScore(double score, double baseline,
                              const Thresholds &thresholds) {
  double percent = baseline > 0 ? 100 * score / baseline : 0;
  LayerVerdict verdict;
  verdict.highlySensitive = exceeds(score, thresholds.highSensitivity) ||
                            exceeds(percent, thresholds.maxDropPercent);
  verdict.keptInFloat = exceeds(score, thresholds.keepInFloat);
  verdict.aggressiveCandidate = exceeds(thresholds.aggressive, score);
  if (verdict.keptInFloat)
    verdict.recommendation = QScheme::PerTensorAffine;
  else if (exceeds(score, thresholds.aggressive))
    verdict.recommendation = QScheme::PerChannelAffine;
  else if (exceeds(score, thresholds.aggressive / 2))
    verdict.recommendation = QScheme::Int4PerTensor;
  return verdict;
}

Verdict qopt::judgeLayers(ArrayRef<LayerScore> layers, double baseline,
                          const Thresholds &thresholds) {
  Verdict verdict;
  auto getRisk = [&](size_t index) {
    return layers[index].score.value_or(HUGE_VAL);
  };
  // By the first layer of each weight: its layer with the highest risk.
  std::vector<size_t> riskiest;
  for (auto [index, layer] : llvm::enumerate(layers)) {
    riskiest.push_back(index);
    if (layer.tiedTo && getRisk(index) > getRisk(riskiest[*layer.tiedTo]))
      riskiest[*layer.tiedTo] = index;

    std::optional<LayerVerdict> &own = verdict.layers.emplace_back();
    if (!layer.score)
      continue;
    own = judgeScore(*layer.score, baseline, thresholds);
    if (own->keptInFloat)
      verdict.floatLayers.push_back(index);
    if (own->aggressiveCandidate)
      verdict.aggressiveCandidates.push_back(index);
  }

  for (auto [index, layer] : llvm::enumerate(layers)) {
    Verdict::Choice &choice = verdict.choices.emplace_back();
    size_t leader = riskiest[layer.tiedTo.value_or(index)];
    choice.decidedBy = getRisk(leader) > getRisk(index) ? leader : index;
    const std::optional<LayerVerdict> &decisive = verdict.layers[leader];
    if (decisive && !decisive->keptInFloat)
      choice.scheme = decisive->recommendation;
  }
  return verdict;
}
