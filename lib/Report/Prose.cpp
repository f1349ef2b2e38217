//===- Prose.cpp - What a report says in sentences ------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Report/Prose.h"

#include "Report/Numbers.h"
#include "llvm/ADT/MapVector.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/Format.h"
#include "llvm/Support/FormatVariadic.h"

using namespace mlir;
using namespace mlir::qopt;
using llvm::formatv;
using Tone = Statement::Tone;

std::string mlir::qopt::formatPercent(double fraction) {
  return formatBriefly(fraction * 100) + "%";
}

std::string mlir::qopt::formatRatio(double ratio) {
  return formatv("{0:F2}x", ratio);
}

std::string mlir::qopt::formatScore(double score, Metric metric) {
  if (metric == Metric::RelativeError)
    return formatPercent(score);
  return formatv("{0:F2} pt", score * 100);
}

StringRef mlir::qopt::nameScore(SensitivityAttr sensitivity) {
  switch (sensitivity.getDepth()) {
  case Depth::Analytic:
    return "Noise";
  case Depth::Weights:
    return "Weight error";
  case Depth::Calibration:
    return "Layer error";
  case Depth::Measured:
    break;
  }
  if (sensitivity.getMetric() == Metric::RelativeError)
    return "Output error";
  return sensitivity.getMetric() == Metric::Accuracy ? "Accuracy drop"
                                                     : "Agreement drop";
}

std::string mlir::qopt::describeReduction(double reduction) {
  return reduction >= 1 || reduction == 0
             ? formatRatio(reduction) + " smaller"
             : formatRatio(1 / reduction) + " larger";
}

std::string mlir::qopt::countOf(int64_t count, StringRef noun) {
  return formatv("{0:N} {1}{2}", count, noun, count == 1 ? "" : "s");
}

template <typename Predicate>
static std::vector<std::string> findNames(const Report &report,
                                          Predicate predicate) {
  std::vector<std::string> names;
  for (const LayerReport &layer : report.layers)
    if (predicate(layer))
      names.push_back(layer.name);
  return names;
}

//===----------------------------------------------------------------------===//
// The verdict
//===----------------------------------------------------------------------===//

/// Returns a clause such as `3.97x smaller, an estimated 1.63x the speed`.
static std::string describeGains(const Report &report) {
  SmallVector<std::string> gains;
  if (const std::optional<Size> &size = report.total.size;
      size && size->bytes > 0) {
    std::string gain = describeReduction(size->getReduction());
    if (size->baselineBytes)
      gain += " than " +
              report.lookup(AnalysisKind::Size)->getText("baseline").str();
    gains.push_back(gain);
  }
  if (std::optional<double> speedUp = report.total.getSpeedUp())
    gains.push_back("an estimated " + formatRatio(*speedUp) + " the speed");
  return llvm::join(gains, ", ");
}

static Tone getTone(const ModelComparison &comparison) {
  if (comparison.isRecommended())
    return Tone::Good;
  return comparison.isAcceptable() ? Tone::Warning : Tone::Bad;
}

static StringRef judge(const ModelComparison &comparison) {
  if (comparison.isRecommended())
    return "Recommended";
  return comparison.isAcceptable() ? "Acceptable, but not recommended"
                                   : "Not acceptable";
}

static Statement stateHeadline(const Report &report) {
  if (report.analyses.empty())
    return {Tone::Neutral, "No analysis has results for this IR"};
  std::string gains = report.mixesSchemes ? "" : describeGains(report);
  if (const Advice *advice = report.getAdvice()) {
    const ComparedMetric &metric = advice->comparison.accuracy;
    return {getTone(advice->comparison),
            formatv("{0}: {1:P1} of the {2} kept{3}{4}",
                    judge(advice->comparison), metric.getRatioKept(),
                    metric.name, gains.empty() ? "" : ", ", gains)};
  }
  if (report.layers.empty())
    return {Tone::Neutral,
            report.total.size && report.total.size->getSavedBytes() != 0
                ? gains
                : "The module has no layers"};
  return {Tone::Neutral,
          "Quality not measured" + (gains.empty() ? "" : ": " + gains)};
}

/// Returns a clause such as `accuracy goes from 91.80% to 91.70%, ...`.
static std::string describeChange(const ModelComparison &comparison) {
  const ComparedMetric &metric = comparison.accuracy;
  std::string change =
      metric.lowerIsBetter
          ? formatv("from {0:F2} to {1:F2}", metric.before, metric.after).str()
          : formatv("from {0:P2} to {1:P2}", metric.before, metric.after).str();
  return formatv("{0} goes {1}, a relative {2} of {3:F2}% where a drop of {4}% "
                 "is allowed",
                 metric.name, change, metric.getDrop() < 0 ? "gain" : "drop",
                 std::abs(metric.getDropPercent()),
                 llvm::format("%g", comparison.maxDropPercent));
}

/// Adds `text`, completed by `layers`, unless there are none.
static void addList(std::vector<Statement> &out, Tone tone, const Twine &text,
                    std::vector<std::string> layers) {
  if (!layers.empty())
    out.push_back({tone, text.str(), std::move(layers)});
}

static void stateAdvice(const Report &report, const Advice &advice,
                        std::vector<Statement> &out) {
  out.push_back({getTone(advice.comparison),
                 formatv("Measured on the whole model, {0} ({1} thresholds).",
                         describeChange(advice.comparison), advice.preset)});
  if (const std::optional<ModelComparison> &plan = advice.planComparison)
    out.push_back({getTone(*plan),
                   formatv("The thresholds' plan is {0}: measured, its {1}.",
                           judge(*plan).lower(), describeChange(*plan))});
  auto where = [&](auto test) {
    return findNames(report, [&](const LayerReport &layer) {
      return !layer.advice->recommendation.empty() && test(*layer.advice);
    });
  };
  addList(out, Tone::Bad, "Keep in float", advice.floatLayers);
  addList(out, Tone::Warning, "Highly sensitive",
          where([](auto &a) { return a.highlySensitive && !a.keptInFloat; }));
  addList(out, Tone::Neutral, "Candidates for fewer bits",
          advice.aggressiveCandidates);
  addList(out, Tone::Warning, "Too lossy in the plan's scheme",
          where([](auto &a) { return a.planTooLossy; }));
  addList(out, Tone::Warning,
          "Unverified in the plan's scheme (verify=true measures them)",
          where([](auto &a) { return !a.planScore; }));
}

static void stateRanking(const Report &report, std::vector<Statement> &out) {
  SensitivityAttr any = report.getAnyLayerScore();
  if (!any || !report.findings || report.findings->summary.ranking.size() < 2)
    return;
  const ScoreSummary &summary = report.findings->summary;
  addList(out, Tone::Neutral,
          formatv("Most sensitive by {0}, whose mean is {1}",
                  nameScore(any).lower(),
                  formatScore(summary.meanScore, any.getMetric())),
          summary.mostSensitive);
  addList(out, Tone::Neutral, "Least sensitive", summary.leastSensitive);
}

static void stateSlowdowns(const Report &report, std::vector<Statement> &out) {
  llvm::MapVector<StringRef, std::vector<std::string>> layersByReason;
  for (const LayerReport &layer : report.layers)
    if (SpeedAttr speed = layer.figures.speed; speed && speed.getSlowdown())
      layersByReason[speed.explainSlowdown()].push_back(layer.name);
  for (auto &[reason, layers] : layersByReason)
    addList(out, Tone::Warning,
            "Estimated to be slower than float (" + reason + ")", layers);
}

/// A plan has the first word, unless the analyses describe another model.
static std::vector<Statement> openVerdict(const Report &report) {
  if (!report.plan)
    return {stateHeadline(report)};
  std::vector<Statement> out = statePlan(*report.plan);
  bool analysesPlan =
      report.plan->applied &&
      llvm::none_of(report.layers, [](auto &layer) { return layer.assumed; });
  if (report.analyses.empty() || analysesPlan)
    return out;
  out.front().text += ".";
  out.insert(out.begin(),
             {stateHeadline(report),
              {Tone::Warning, "The analyses describe another model than the "
                              "plan's."}});
  return out;
}

std::vector<Statement> mlir::qopt::stateVerdict(const Report &report) {
  std::vector<Statement> out = openVerdict(report);
  if (report.stalePlan)
    out.push_back({Tone::Warning,
                   "The IR changed after planning; the plan is left out."});
  else if (report.analyses.empty() && report.stale.empty() && !report.plan)
    out.push_back({Tone::Neutral, "Run --qopt-analyze-size, -speed or "
                                  "-sensitivity just before the report."});
  for (AnalysisKind kind : report.stale)
    out.push_back({Tone::Warning,
                   formatv("The IR changed after --qopt-analyze-{0} ran; its "
                           "results are left out.",
                           stringifyAnalysisKind(kind))});
  if (report.mixesSchemes)
    out.push_back({Tone::Warning,
                   "The analyses were given different schemes, so their "
                   "figures do not describe one model."});
  if (const Advice *advice = report.getAdvice())
    stateAdvice(report, *advice, out);
  else if (!report.analyses.empty() && !report.layers.empty() && !report.plan)
    out.push_back({Tone::Neutral,
                   "For a verdict, run --qopt-analyze-sensitivity "
                   "with data= at the measured depth."});
  stateRanking(report, out);
  stateSlowdowns(report, out);
  return out;
}

//===----------------------------------------------------------------------===//
// Notes
//===----------------------------------------------------------------------===//

using Notes = std::vector<std::string>;

/// Says what the analyses assumed of float `operands`, which the detail `key`
/// holds, naming the analyses unless all agree.
static void noteAssumption(const Report &report, StringRef key,
                           StringRef operands, Notes &out) {
  llvm::MapVector<StringRef, SmallVector<StringRef>> analysesByWord;
  for (const AnalysisRecord &record : report.analyses)
    if (StringRef word = record.getText(key); !word.empty())
      analysesByWord[word].push_back(stringifyAnalysisKind(record.kind));
  for (auto &[word, names] : analysesByWord)
    out.push_back(formatv("The model's float {0} are analysed as {1}{2}.",
                          operands, word,
                          names.size() == report.analyses.size()
                              ? ""
                              : " for " + llvm::join(names, " and ")));
}

static std::string describeInputs(const AnalysisRecord &record) {
  StringRef shapes = record.getText("shapes");
  return shapes.empty() ? "" : " with inputs of " + shapes.str();
}

static void noteSize(const Report &report, const AnalysisRecord &record,
                     Notes &out) {
  auto addIfPresent = [&](const char *format, StringRef key) {
    if (StringRef text = record.getText(key); !text.empty())
      out.push_back(formatv(format, text));
  };
  addIfPresent("Savings are stated against {0}.", "baseline");
  addIfPresent("Laying weights out for {0} adds the target's extra bytes.",
               "target");
  if (std::optional<int64_t> level = record.getInteger("zstd_level"))
    out.push_back(
        formatv("Sizes on disk are measured with zstd at level {0}.", *level));
  if (report.total.size && report.total.size->activationBytes &&
      !record.getInteger("parameters"))
    out.push_back(formatv("Peak activations are the tensors that are live at "
                          "once{0}, before any fusion.",
                          describeInputs(record)));
  addIfPresent("Float activations are counted as held in {0}.",
               "activation_storage");
  addIfPresent("Peak activations are left out: {0}.", "no_activations");
}

static void noteSpeed(const AnalysisRecord &record, Notes &out) {
  StringRef origin = record.getText("profile_origin");
  out.push_back(formatv(
      "Times are roofline estimates for {0}{1} on {2}{3}, not measurements.",
      record.getText("profile"),
      origin == "measured"     ? " (a measured profile)"
      : origin == "data_sheet" ? " (a profile from a data sheet)"
                               : "",
      countOf(record.getInteger("threads").value_or(1), "thread"),
      describeInputs(record)));
}

static std::string describeScore(SensitivityAttr score,
                                 const AnalysisRecord &record) {
  std::string samples =
      countOf(record.getInteger("samples").value_or(0), "sample");
  if (auto positions = record.getInteger("positions");
      positions && positions != record.getInteger("samples"))
    samples += " (" + countOf(*positions, "prediction") + ")";
  switch (score.getDepth()) {
  case Depth::Analytic:
    return "an analytic estimate of each weight's rounding noise; reference= "
           "and data= measure it";
  case Depth::Weights:
    return "the relative error of each weight; data= measures its effect";
  case Depth::Calibration:
    return "the relative error of each layer's own output, measured on " +
           samples;
  case Depth::Measured:
    break;
  }
  StringRef metric = "the relative error of the output";
  if (score.getMetric() == Metric::Accuracy)
    metric = "the drop in accuracy";
  else if (score.getMetric() == Metric::Agreement)
    metric = "the drop in top-1 agreement with float";
  return formatv("{0}, measured on {1} with one layer quantized at a time",
                 metric, samples);
}

static void noteSensitivity(const Report &report, const AnalysisRecord &record,
                            Notes &out) {
  if (SensitivityAttr any = report.getAnyLayerScore())
    out.push_back("Sensitivity is " + describeScore(any, record) + ".");
  for (auto [depth, name] : {std::pair("weights", "weight error"),
                             std::pair("calibration", "layer error")}) {
    SmallVector<std::string> values;
    for (auto [key, against] : {std::pair("rank", "the measured score"),
                                std::pair("divergence", "KL or output error")})
      if (std::optional<double> value = record.getNumber(
              formatv("{0}_{1}_correlation", depth, key).str()))
        values.push_back(formatv("{0:F2} with {1}", *value, against));
    if (!values.empty())
      out.push_back(formatv("The rank correlation of {0} is {1}.", name,
                            llvm::join(values, " and ")));
  }
  if (llvm::any_of(report.ops, [](const OpReport &op) {
        SensitivityAttr score = op.figures.sensitivity;
        return score && score.getDepth() == Depth::Analytic;
      }))
    out.push_back("An op's estimated sensitivity is its rounding and clipping "
                  "noise, relative to its input.");
}

std::vector<std::string> mlir::qopt::writeNotes(const Report &report) {
  Notes out = report.plan ? writePlanNotes(*report.plan) : Notes();
  noteAssumption(report, "weights", "weights", out);
  noteAssumption(report, "activation_scheme", "activations", out);
  if (const AnalysisRecord *record = report.lookup(AnalysisKind::Size))
    noteSize(report, *record, out);
  if (const AnalysisRecord *record = report.lookup(AnalysisKind::Speed))
    noteSpeed(*record, out);
  if (const AnalysisRecord *record = report.lookup(AnalysisKind::Sensitivity))
    noteSensitivity(report, *record, out);
  return out;
}
