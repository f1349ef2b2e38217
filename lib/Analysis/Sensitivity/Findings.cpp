//===- Findings.cpp - Sensitivity findings in a record --------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "qopt/Analysis/Findings.h"

#include "Analysis/StructAttr.h"

#include <algorithm>

using namespace mlir;
using namespace mlir::qopt;

ModelComparison qopt::compareModels(const OutputMetrics &outputs,
                                    Metric metric) {
  ModelComparison comparison;
  auto add = [&](const ComparedMetric &figure, bool decides = false) {
    (decides ? comparison.accuracy : comparison.further.emplace_back()) =
        figure;
  };
  if (outputs.floatAccuracy && outputs.accuracy)
    add({"accuracy", outputs.floatAccuracy->value, outputs.accuracy->value},
        metric == Metric::Accuracy);
  if (outputs.floatPerplexity && outputs.perplexity)
    add({"perplexity", outputs.floatPerplexity->value,
         outputs.perplexity->value, /*lowerIsBetter=*/true});
  if (outputs.agreement)
    add({"agreement", 1, outputs.agreement->value},
        metric == Metric::Agreement);
  if (outputs.kl)
    add({"kl", 0, outputs.kl->value, /*lowerIsBetter=*/true});
  if (outputs.relativeError) {
    double error = outputs.relativeError->value;
    add({"relative_error", 0, error, /*lowerIsBetter=*/true});
    if (metric == Metric::RelativeError)
      add({"fidelity", 1, std::max(0.0, 1 - error)}, /*decides=*/true);
  }
  if (outputs.cosineDistance)
    add({"cosine", 1, 1 - outputs.cosineDistance->value});
  return comparison;
}

namespace {
struct FindingFields {
  template <typename Visitor>
  static void visit(ScoreSummary &summary, Visitor field) {
    field("mean_score", summary.meanScore);
    field("ranking", summary.ranking);
    field("most_sensitive", summary.mostSensitive);
    field("least_sensitive", summary.leastSensitive);
  }
  template <typename Visitor>
  static void visit(Thresholds &thresholds, Visitor field) {
    field("high_sensitivity", thresholds.highSensitivity);
    field("keep_in_float", thresholds.keepInFloat);
    field("aggressive", thresholds.aggressive);
    field("max_drop_percent", thresholds.maxDropPercent);
  }
  template <typename Visitor>
  static void visit(LayerAdvice &layer, Visitor field) {
    field("name", layer.name);
    field("highly_sensitive", layer.highlySensitive);
    field("kept_in_float", layer.keptInFloat);
    field("aggressive_candidate", layer.aggressiveCandidate);
    field("recommendation", layer.recommendation);
    field("plan_weights", layer.planWeights);
    field("plan_activations", layer.planActivations);
    field("plan_score", layer.planScore);
    field("plan_too_lossy", layer.planTooLossy);
    field("reason", layer.reason);
  }
  template <typename Visitor>
  static void visit(ComparedMetric &metric, Visitor field) {
    field("name", metric.name);
    field("before", metric.before);
    field("after", metric.after);
    field("lower_is_better", metric.lowerIsBetter);
  }
  template <typename Visitor>
  static void visit(ModelComparison &comparison, Visitor field) {
    field("accuracy", comparison.accuracy);
    field("max_drop_percent", comparison.maxDropPercent);
    field("further", comparison.further);
  }
  template <typename Visitor>
  static void visit(EfficiencyWeights &weights, Visitor field) {
    field("accuracy", weights.accuracy);
    field("size", weights.size);
    field("speed", weights.speed);
    field("size_divisor", weights.sizeDivisor);
    field("speed_divisor", weights.speedDivisor);
  }
  template <typename Visitor>
  static void visit(Advice &advice, Visitor field) {
    field("preset", advice.preset);
    field("thresholds", advice.thresholds);
    field("layers", advice.layers);
    field("float_layers", advice.floatLayers);
    field("aggressive_candidates", advice.aggressiveCandidates);
    field("comparison", advice.comparison);
    field("plan_comparison", advice.planComparison);
    field("efficiency_weights", advice.efficiency);
  }
  template <typename Visitor>
  static void visit(SchemeCell &cell, Visitor field) {
    field("name", cell.name);
    field("score", cell.score);
    field("kl", cell.kl);
    field("output_error", cell.outputError);
  }
  template <typename Visitor>
  static void visit(SchemeColumn &column, Visitor field) {
    field("weights", column.weights);
    field("layers", column.layers);
    field("total", column.total);
  }
  template <typename Visitor>
  static void visit(SensitivityFindings &findings, Visitor field) {
    field("summary", findings.summary);
    field("verdict", findings.advice);
    field("schemes", findings.schemes);
  }
};
} // namespace

llvm::Expected<SensitivityFindings>
SensitivityFindings::fromRecord(const AnalysisRecord &record) {
  return StructReader<FindingFields>::run<SensitivityFindings>(record.details);
}

SmallVector<NamedAttribute>
SensitivityFindings::toDetails(MLIRContext *context) const {
  return llvm::to_vector(
      StructWriter<FindingFields>::run(*this, context).getValue());
}
