//===- Advisor.cpp - Draws conclusions from scores ------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Analysis/Sensitivity/Advisor.h"

#include "llvm/Support/Format.h"
#include "llvm/Support/FormatVariadic.h"

#include <map>
#include <tuple>

using namespace mlir;
using namespace mlir::qopt;

static std::optional<double> getDivergence(SensitivityAttr score) {
  if (MetricsAttr metrics = score.getMetrics(); metrics && metrics.getKl())
    return metrics.getKl().getValue();
  return std::nullopt;
}

static std::string spellActivations(const LayerSchemes &schemes) {
  return schemes.activations ? stringify(*schemes.activations) : "none";
}

/// The word that leaves the weight of `layer` as the float model has it.
static SchemeWord getFloatWord(const Layer &layer) {
  if (layer.hasFloatWeight())
    return layer.weightWord;
  Type type = layer.elementType;
  if (auto origin = layer.decoder->getAttrOfType<OriginAttr>("origin"))
    type = getElementTypeOrSelf(origin.getOriginalType());
  SchemeWord word;
  word.kind = type.isBF16() ? SchemeWord::Kind::BF16 : SchemeWord::Kind::F32;
  if (type.isF16())
    word.kind = SchemeWord::Kind::F16;
  return word;
}

/// Counts are the same on every machine, but the last bits of sums are not, so
/// the IR gets six digits of those.
static ModelComparison compareForRecord(const OutputMetrics &metrics,
                                        Metric metric, double maxDropPercent) {
  auto round = [](ComparedMetric &figure) {
    if (figure.name == "accuracy" || figure.name == "agreement")
      return;
    for (double *value : {&figure.before, &figure.after})
      StringRef(llvm::formatv("{0:e5}", *value).str()).getAsDouble(*value);
  };
  ModelComparison comparison = compareModels(metrics, metric);
  comparison.maxDropPercent = maxDropPercent;
  round(comparison.accuracy);
  llvm::for_each(comparison.further, round);
  return comparison;
}

/// The schemes of each layer; absent for one that stays in float.
using Assignment = std::vector<std::optional<LayerSchemes>>;

/// Returns the `analysed` schemes of `layer` with another word for its weight,
/// if the weight can take that.
static std::optional<LayerSchemes> withWeights(const Layer &layer,
                                               const LayerSchemes &analysed,
                                               const SchemeWord &word,
                                               const AdviceOptions &options) {
  if (layer.hasFloatWeight() &&
      llvm::errorToBool(checkStorable(layer.getMatrix(), word)))
    return std::nullopt;
  auto getDefaultInput = [](const LayerSchemes &each) {
    return LayerConfig{each.weights, each.mode, std::nullopt}
        .getActivationWord();
  };
  LayerSchemes result = analysed;
  result.weights = word;
  result.assumesWeight = stringify(word) != stringify(layer.weightWord);
  if (result.assumesInput && !options.fixesActivations &&
      spellActivations(result) == stringify(getDefaultInput(analysed)))
    result.activations = getDefaultInput(result);
  return result;
}

/// Returns an assignment for each of `options.schemes`.
static std::vector<Assignment> assignSchemes(ArrayRef<Layer> layers,
                                             ArrayRef<LayerSchemes> schemes,
                                             const AdviceOptions &options) {
  std::vector<Assignment> assignments(options.schemes.size());
  for (auto [word, assignment] : llvm::zip_equal(options.schemes, assignments))
    for (auto [layer, analysed] : llvm::zip_equal(layers, schemes))
      assignment.push_back(withWeights(layer, analysed, word, options));
  return assignments;
}

/// Returns a trial for each layer of each assignment alone, and then at the
/// measured `depth` one for each assignment as a whole.
static std::vector<Trial> getTrials(ArrayRef<Assignment> assignments,
                                    const Sweep &sweep, Depth depth) {
  std::vector<Trial> trials, wholes;
  for (const Assignment &assignment : assignments) {
    Trial &whole = wholes.emplace_back();
    llvm::append_range(whole.roundTrips, sweep.getRoundTrips());
    for (auto [index, own] : llvm::enumerate(assignment))
      if (own)
        whole.layers[index] = trials.emplace_back().layers[index] = *own;
  }
  if (depth == Depth::Measured)
    llvm::append_range(trials, wholes);
  return trials;
}

namespace {
class Advisor {
public:
  Advisor(const ModelParts &parts, ArrayRef<LayerSchemes> schemes,
          const SensitivityOptions &analysis, const SensitivityResults &results,
          const AdviceOptions &options);

  FailureOr<Conclusions> run();

  /// These need measured results.
  Verdict judge() const;
  Assignment follow(const Verdict &verdict) const;

private:
  using Key = std::tuple<size_t, std::string, std::string>;
  static Key getKey(size_t index, const LayerSchemes &schemes) {
    return {index, stringify(schemes.weights), spellActivations(schemes)};
  }

  bool isMeasured() const { return results.entry != nullptr; }
  std::vector<std::string> getNames(ArrayRef<size_t> positions) const;

  LogicalResult scoreWithoutData(const Assignment &assignment);
  FailureOr<std::vector<OutputComparison>>
  score(ArrayRef<Assignment> assignments, StringRef title);
  SensitivityAttr lookup(size_t index, const Assignment &assignment) const;

  FailureOr<std::vector<SchemeColumn>> scoreSchemes();
  FailureOr<Advice> advise(Plan &plan);
  LayerAdvice adviseOn(size_t index, const Verdict &verdict,
                       const Assignment &planned) const;
  std::string explain(size_t index, const Verdict &verdict) const;

  const ModelParts &parts;
  ArrayRef<Layer> layers;
  ArrayRef<LayerSchemes> schemes;
  const SensitivityOptions &analysis;
  const SensitivityResults &results;
  const AdviceOptions &options;

  std::vector<LayerScore> scores;
  /// Every score of one layer alone that has been found so far.
  std::map<Key, SensitivityAttr> known;
};
} // namespace

Advisor::Advisor(const ModelParts &parts, ArrayRef<LayerSchemes> schemes,
                 const SensitivityOptions &analysis,
                 const SensitivityResults &results,
                 const AdviceOptions &options)
    : parts(parts), layers(parts.getLayers()), schemes(schemes),
      analysis(analysis), results(results), options(options) {
  for (auto [index, score] : llvm::enumerate(results.layers)) {
    LayerScore &own = scores.emplace_back();
    if (size_t first = getFirstTiedLayer(layers, index); first != index)
      own.tiedTo = first;
    // The zero of a layer that was left in float says nothing about it.
    if (!score || (!schemes[index].isAssumed() && !isQuantized(layers[index])))
      continue;
    own.score = score.getScore();
    own.tieBreaker =
        getDivergence(score).value_or(score.getOutputError().value_or(Score()));
    known[getKey(index, schemes[index])] = score;
  }
}

std::vector<std::string> Advisor::getNames(ArrayRef<size_t> positions) const {
  std::vector<std::string> names;
  for (size_t position : positions)
    names.push_back(layers[position].name);
  return names;
}

//===----------------------------------------------------------------------===//
// Scores under other schemes
//===----------------------------------------------------------------------===//

/// Only a float weight can be scored under another scheme without running.
LogicalResult Advisor::scoreWithoutData(const Assignment &assignment) {
  std::vector<LayerSchemes> assumed = Assumption().apply(layers, false);
  SmallVector<size_t> wanted;
  for (auto [index, own] : llvm::enumerate(assignment)) {
    if (!own || !layers[index].hasFloatWeight() || lookup(index, assignment))
      continue;
    assumed[index] = *own;
    wanted.push_back(index);
  }
  if (wanted.empty())
    return success();
  FailureOr<SensitivityResults> other =
      analyzeSensitivity(parts, assumed, analysis);
  if (failed(other))
    return failure();
  for (size_t index : wanted)
    known[getKey(index, assumed[index])] = other->layers[index];
  return success();
}

/// Scores each layer of each assignment alone, at the depth of the analysis. If
/// that is measured, this returns the effect of each assignment as a whole.
FailureOr<std::vector<OutputComparison>>
Advisor::score(ArrayRef<Assignment> assignments, StringRef title) {
  std::vector<OutputComparison> wholes;
  if (!results.sweep) {
    for (const Assignment &assignment : assignments)
      if (failed(scoreWithoutData(assignment)))
        return failure();
    return wholes;
  }

  Sweep &sweep = *results.sweep;
  std::vector<Trial> all = getTrials(
      assignments, sweep, isMeasured() ? Depth::Measured : Depth::Calibration);
  size_t numWholes = isMeasured() ? assignments.size() : 0;
  std::vector<Trial> trials;
  std::vector<Key> keys;
  for (const Trial &single : ArrayRef(all).drop_back(numWholes)) {
    const auto &[index, own] = *single.layers.begin();
    if (!known.try_emplace(getKey(index, own)).second)
      continue;
    trials.push_back(single);
    keys.push_back(getKey(index, own));
  }

  if (!isMeasured()) {
    FailureOr<std::vector<double>> errors = sweep.measureLocally(trials, title);
    if (failed(errors))
      return failure();
    for (auto [key, error] : llvm::zip_equal(keys, *errors))
      known[key] =
          SensitivityAttr::get(parts.getModule().getContext(), error,
                               Metric::RelativeError, Depth::Calibration);
    return wholes;
  }
  llvm::append_range(trials, ArrayRef(all).take_back(numWholes));
  auto comparisons = sweep.measure(trials, title);
  if (failed(comparisons))
    return failure();
  for (auto [key, comparison] : llvm::zip_first(keys, *comparisons))
    known[key] = sweep.score(comparison);
  return ArrayRef(*comparisons).drop_front(keys.size()).vec();
}

SensitivityAttr Advisor::lookup(size_t index,
                                const Assignment &assignment) const {
  const std::optional<LayerSchemes> &own = assignment[index];
  auto found = own ? known.find(getKey(index, *own)) : known.end();
  return found == known.end() ? nullptr : found->second;
}

FailureOr<std::vector<SchemeColumn>> Advisor::scoreSchemes() {
  std::vector<SchemeColumn> columns;
  if (options.schemes.empty())
    return columns;
  if (!results.sweep && !llvm::all_of(layers, [](const Layer &layer) {
        return layer.hasFloatWeight();
      }))
    emitWarning(parts.getModule().getLoc())
        << "without data=, schemes= leaves out the weights that are already "
           "quantized; analyse the float model";
  std::vector<Assignment> assignments = assignSchemes(layers, schemes, options);
  auto wholes = score(assignments, "schemes");
  if (failed(wholes))
    return failure();

  for (auto [at, assignment] : llvm::enumerate(assignments)) {
    SchemeColumn &column = columns.emplace_back();
    column.weights = stringify(options.schemes[at]);
    if (isMeasured())
      column.total = results.sweep->score((*wholes)[at]).getScore();
    for (auto [index, layer] : llvm::enumerate(layers)) {
      SchemeCell &cell = column.layers.emplace_back();
      cell.name = layer.name;
      if (SensitivityAttr score = lookup(index, assignment)) {
        cell.score = score.getScore();
        cell.kl = getDivergence(score);
        cell.outputError = score.getOutputError();
      }
    }
  }
  return columns;
}

//===----------------------------------------------------------------------===//
// Verdicts and the plan
//===----------------------------------------------------------------------===//

static std::string formatScore(double value) {
  std::string text;
  llvm::raw_string_ostream(text) << llvm::format("%.4g", value);
  return text;
}

/// Says which score and which threshold decided the choice for a layer.
std::string Advisor::explain(size_t index, const Verdict &verdict) const {
  const Verdict::Choice &choice = verdict.choices[index];
  if (choice.decidedBy != index)
    return "shares its weight with '" + layers[choice.decidedBy].name + "'";
  std::optional<double> score = scores[index].score;
  if (!score)
    return "was analysed in float";
  const Thresholds &limits = options.thresholds;
  std::string bound = "at most " + formatScore(limits.aggressive / 2);
  if (!choice.scheme)
    bound = "above " + formatScore(limits.keepInFloat);
  else if (choice.scheme == QScheme::PerChannelAffine)
    bound = "above " + formatScore(limits.aggressive);
  else if (choice.scheme == QScheme::Int4PerTensor)
    bound = "above " + formatScore(limits.aggressive / 2);
  return llvm::formatv("scores {0} as {1}, {2}", formatScore(*score),
                       stringify(schemes[index].weights), bound);
}

LayerAdvice Advisor::adviseOn(size_t index, const Verdict &verdict,
                              const Assignment &planned) const {
  LayerAdvice advice;
  advice.name = layers[index].name;
  if (const std::optional<LayerVerdict> &own = verdict.layers[index]) {
    advice.highlySensitive = own->highlySensitive;
    advice.keptInFloat = own->keptInFloat;
    advice.aggressiveCandidate = own->aggressiveCandidate;
    advice.recommendation = stringify(expand(own->recommendation));
  }
  advice.reason = explain(index, verdict);
  const std::optional<LayerSchemes> &chosen = planned[index];
  advice.planWeights =
      stringify(chosen ? chosen->weights : getFloatWord(layers[index]));
  advice.planActivations = chosen ? spellActivations(*chosen) : "none";

  if (!chosen) {
    advice.planScore = 0;
    if (verdict.choices[index].scheme)
      advice.reason += ", but its weight cannot be quantized";
  } else if (SensitivityAttr measured = lookup(index, planned)) {
    double score = measured.getScore();
    advice.planScore = score;
    advice.planTooLossy = judgeScore(score, 1, options.thresholds).keptInFloat;
    advice.reason += "; measured " + formatScore(score) + " as planned";
    if (advice.planTooLossy)
      advice.reason += ", above " + formatScore(options.thresholds.keepInFloat);
  } else {
    advice.reason += "; unverified";
  }
  return advice;
}

/// The config that gives a float layer `schemes`.
static LayerConfig getConfig(const LayerSchemes &schemes) {
  LayerConfig config = {schemes.weights, schemes.mode, schemes.activations};
  // Other tools write inputs that `--qopt-quantize` has no word for.
  if (llvm::errorToBool(config.verify()))
    config.activationWord.reset();
  return config;
}

Verdict Advisor::judge() const {
  ModelComparison comparison =
      compareForRecord(results.metrics, results.sweep->getMetric(),
                       options.thresholds.maxDropPercent);
  return judgeLayers(scores, comparison.accuracy.before, options.thresholds);
}

Assignment Advisor::follow(const Verdict &verdict) const {
  Assignment planned;
  for (auto [layer, analysed, choice] :
       llvm::zip_equal(layers, schemes, verdict.choices))
    planned.push_back(
        choice.scheme
            ? withWeights(layer, analysed, expand(*choice.scheme), options)
            : std::nullopt);
  return planned;
}

FailureOr<Advice> Advisor::advise(Plan &plan) {
  Metric metric = results.sweep->getMetric();
  double limit = options.thresholds.maxDropPercent;
  Advice advice;
  advice.preset = options.preset;
  advice.thresholds = options.thresholds;
  advice.efficiency = options.efficiency;
  advice.comparison = compareForRecord(results.metrics, metric, limit);
  llvm::append_range(advice.comparison.further, options.extraMetrics);

  Verdict verdict = judge();
  advice.floatLayers = getNames(verdict.floatLayers);
  advice.aggressiveCandidates = getNames(verdict.aggressiveCandidates);
  Assignment planned = follow(verdict);
  if (options.verify) {
    auto wholes = score(planned, "verifying");
    if (failed(wholes))
      return failure();
    advice.planComparison =
        compareForRecord(wholes->front().getMetrics(), metric, limit);
  }

  plan = Plan::forModel(layers);
  for (auto [index, layer, chosen] : llvm::enumerate(layers, planned)) {
    advice.layers.push_back(adviseOn(index, verdict, planned));
    LayerConfig inFloat;
    inFloat.weights = getFloatWord(layer);
    plan.entries.push_back(PlanEntry::get(layer.name,
                                          chosen ? getConfig(*chosen) : inFloat,
                                          advice.layers.back().reason));
  }
  return advice;
}

FailureOr<Conclusions> Advisor::run() {
  Conclusions conclusions;
  SensitivityFindings &findings = conclusions.findings;
  Ranking ranking = rankLayers(scores);
  findings.summary = {Score(ranking.meanScore), getNames(ranking.order),
                      getNames(ranking.mostSensitive),
                      getNames(ranking.leastSensitive)};

  // These come first, since they may verify recommendations.
  FailureOr<std::vector<SchemeColumn>> columns = scoreSchemes();
  if (failed(columns))
    return failure();
  findings.schemes = std::move(*columns);
  if (!isMeasured())
    return conclusions;
  FailureOr<Advice> advice = advise(conclusions.plan);
  if (failed(advice))
    return failure();
  findings.advice = std::move(*advice);
  return conclusions;
}

FailureOr<Conclusions> qopt::drawConclusions(const ModelParts &parts,
                                             ArrayRef<LayerSchemes> schemes,
                                             const SensitivityOptions &analysis,
                                             const SensitivityResults &results,
                                             const AdviceOptions &options) {
  return Advisor(parts, schemes, analysis, results, options).run();
}

std::vector<Trial> qopt::listSchemeTrials(const ModelParts &parts,
                                          ArrayRef<LayerSchemes> schemes,
                                          const Sweep &sweep, Depth depth,
                                          const AdviceOptions &options) {
  return getTrials(assignSchemes(parts.getLayers(), schemes, options), sweep,
                   depth);
}

std::vector<Trial> qopt::listVerifications(const ModelParts &parts,
                                           ArrayRef<LayerSchemes> schemes,
                                           const SensitivityOptions &analysis,
                                           const SensitivityResults &results,
                                           const AdviceOptions &options) {
  Advisor advisor(parts, schemes, analysis, results, options);
  return getTrials(advisor.follow(advisor.judge()), *results.sweep,
                   Depth::Measured);
}
