//===- PlanOutcome.cpp - What planning chose, and how it did --------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "qopt/Analysis/PlanOutcome.h"

#include "Analysis/StructAttr.h"
#include "Model/Fingerprint.h"

#include "Support/Errors.h"
#include "qopt/Dialect/Annotations.h"
#include "llvm/ADT/StringExtras.h"

#include <array>

using namespace mlir;
using namespace mlir::qopt;

static constexpr StringLiteral kPlanKey = "plan";
static constexpr StringLiteral kPlanFingerprintKey = "fingerprint";

namespace {
struct OutcomeFields {
  static std::array<StringRef, 3> getWords(BudgetOutcome::Kind) {
    return {"max-bytes", "max-latency", "max-drop"};
  }
  template <typename Visitor>
  static void visit(Estimate::Interval &interval, Visitor field) {
    field("low", interval.low);
    field("high", interval.high);
  }
  template <typename Visitor>
  static void visit(Estimate &estimate, Visitor field) {
    field("value", estimate.value);
    field("interval", estimate.interval);
  }
  template <typename Visitor>
  static void visit(PlanPoint &point, Visitor field) {
    field("name", point.name);
    field("bytes", point.bytes);
    field("predicted_seconds", point.predictedSeconds);
    field("predicted_error", point.predictedError);
    field("measured_seconds", point.measuredSeconds);
    field("measured_error", point.measuredError);
  }
  template <typename Visitor>
  static void visit(BudgetOutcome &budget, Visitor field) {
    field("kind", budget.kind);
    field("given", budget.given);
    field("limit", budget.limit);
    field("value", budget.value);
    field("measured", budget.measured);
    field("holds", budget.holds);
  }
  template <typename Visitor>
  static void visit(MetricOutcome &metric, Visitor field) {
    field("name", metric.name);
    field("lower_is_better", metric.lowerIsBetter);
    field("before", metric.before);
    field("after", metric.after);
    field("drop", metric.drop);
  }
  template <typename Visitor>
  static void visit(LayerOutcome &layer, Visitor field) {
    field("name", layer.name);
    field("weights", layer.weights);
    field("activations", layer.activations);
    field("activation_mode", layer.activationMode);
    field("algorithm", layer.algorithm);
    field("reason", layer.reason);
    field("bytes", layer.bytes);
    field("predicted_seconds", layer.predictedSeconds);
    field("predicted_error", layer.predictedError);
  }
  template <typename Visitor>
  static void visit(PlanOutcome &outcome, Visitor field) {
    field("criteria", outcome.criteria);
    field("budgets", outcome.budgets);
    field("applied", outcome.applied);
    field("error_metric", outcome.errorMetric);
    field("original", outcome.original);
    field("chosen", outcome.chosen);
    field("metric", outcome.metric);
    field("calibration_samples", outcome.calibrationSamples);
    field("held_out_samples", outcome.heldOutSamples);
    field("gap", outcome.gap);
    field("repairs", outcome.repairs);
    field("bytes_frontier", outcome.bytesFrontier);
    field("latency_frontier", outcome.latencyFrontier);
    field("uniform", outcome.uniform);
    field("layers", outcome.layers);
    field("notes", outcome.notes);
  }
};
} // namespace

StringRef mlir::qopt::stringifyBudgetKind(BudgetOutcome::Kind kind) {
  return OutcomeFields::getWords(kind)[static_cast<size_t>(kind)];
}

static StringAttr getPlanFingerprint(ModuleOp module) {
  return StringAttr::get(module.getContext(),
                         llvm::utohexstr(computeFingerprint(module),
                                         /*LowerCase=*/true, /*Width=*/16));
}

void mlir::qopt::recordPlanOutcome(ModuleOp module,
                                   const PlanOutcome &outcome) {
  MLIRContext *context = module.getContext();
  NamedAttrList record(StructWriter<OutcomeFields>::run(outcome, context));
  record.set(kPlanFingerprintKey, getPlanFingerprint(module));
  NamedAttrList records;
  if (auto earlier = module->getAttrOfType<DictionaryAttr>(kAnalysesAttrName))
    records.append(earlier.getValue());
  records.set(kPlanKey, record.getDictionary(context));
  module->setAttr(kAnalysesAttrName, records.getDictionary(context));
}

llvm::Expected<std::optional<RecordedPlan>>
mlir::qopt::readPlanOutcome(ModuleOp module) {
  auto records = module->getAttrOfType<DictionaryAttr>(kAnalysesAttrName);
  if (!records || !records.contains(kPlanKey))
    return std::nullopt;
  auto record = records.getAs<DictionaryAttr>(kPlanKey);
  if (!record)
    return makeError("'{0}' has the wrong type", kPlanKey);
  RecordedPlan plan;
  if (llvm::Error error =
          StructReader<OutcomeFields>::run<PlanOutcome>(record).moveInto(
              plan.outcome))
    return error;
  plan.current = record.get(kPlanFingerprintKey) == getPlanFingerprint(module);
  return plan;
}
