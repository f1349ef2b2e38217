//===- PlanOutcome.h - What planning chose, and how it did ------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef QOPT_ANALYSIS_PLANOUTCOME_H
#define QOPT_ANALYSIS_PLANOUTCOME_H

#include "mlir/IR/BuiltinOps.h"
#include "qopt/Analysis/OutputComparison.h"
#include "llvm/Support/Error.h"

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace mlir::qopt {

/// A whole model under one choice of schemes. Bytes are exact; the error is
/// against the float model, in `PlanOutcome::errorMetric`.
struct PlanPoint {
  /// A uniform scheme's words; empty for any other point.
  std::string name;
  int64_t bytes = 0;
  double predictedSeconds = 0;
  double predictedError = 0;
  /// Present if the model was timed, or run on the held-out samples.
  std::optional<double> measuredSeconds;
  std::optional<Estimate> measuredError;
};

/// One limit that the user set, and where the chosen plan stands.
struct BudgetOutcome {
  enum class Kind : uint8_t { Bytes, Latency, Drop };
  Kind kind = Kind::Bytes;
  /// The option's value as it was written, such as `25%` or `1pt`.
  std::string given;
  /// In bytes, in seconds, or in the units of `PlanOutcome::metric` (so 0.01
  /// for a point of accuracy), even if the limit was given as a percentage.
  double limit = 0;
  double value = 0;
  /// Whether `value` comes from running the model.
  bool measured = false;
  bool holds = false;
};

/// Returns the option that sets the budget, such as `max-bytes`.
StringRef stringifyBudgetKind(BudgetOutcome::Kind kind);

/// The metric of `max-drop`, on the held-out samples.
struct MetricOutcome {
  /// Such as `accuracy`, `perplexity` or `agreement`.
  std::string name;
  bool lowerIsBetter = false;
  /// Of the float model, and under the plan.
  double before = 0;
  double after = 0;
  /// How much worse `after` is, in the same units; negative for a gain.
  Estimate drop;
};

/// What the plan does with one layer.
struct LayerOutcome {
  std::string name;
  /// Scheme words; `activations` is `none` for a float input.
  std::string weights;
  std::string activations;
  /// `none`, `dynamic` or `static`.
  std::string activationMode;
  /// Empty for a weight that is not quantized.
  std::string algorithm;
  /// A clause in lower case, without a full stop.
  std::string reason;
  /// The layer's part of the chosen point. Tied layers may leave theirs to the
  /// first of them.
  std::optional<int64_t> bytes;
  std::optional<double> predictedSeconds;
  std::optional<double> predictedError;
};

/// What `--qopt-plan` and `--qopt-auto` leave for reports. It must hold no
/// path, date or host name.
struct PlanOutcome {
  /// `speed`, `accuracy` or `size`.
  std::string criteria;
  std::vector<BudgetOutcome> budgets;
  /// Whether the module is the quantized model, and not still the float one.
  bool applied = false;

  /// `kl`, or `relative_error` for a model whose output is not scores.
  std::string errorMetric = "kl";
  /// The model before planning, and under the plan.
  PlanPoint original;
  PlanPoint chosen;
  std::optional<MetricOutcome> metric;

  int64_t calibrationSamples = 0;
  int64_t heldOutSamples = 0;
  /// The fraction by which the objective may exceed its optimum.
  double gap = 0;
  /// How often the plan was changed because a check failed.
  int64_t repairs = 0;

  /// The least predicted error at each size, and at each predicted time, in
  /// ascending order of that. A few dozen points each are enough.
  std::vector<PlanPoint> bytesFrontier;
  std::vector<PlanPoint> latencyFrontier;
  /// Each candidate on every layer that can take it.
  std::vector<PlanPoint> uniform;
  /// In program order.
  std::vector<LayerOutcome> layers;
  /// Further sentences for the reader, such as which target the times are for.
  std::vector<std::string> notes;
};

/// Stores `outcome` beside the records of the analyses, replacing an earlier
/// one. Call this after the last change to `module`, which would outdate it.
/// An infinite number is stored as the largest finite one, and so is NaN.
void recordPlanOutcome(ModuleOp module, const PlanOutcome &outcome);

struct RecordedPlan {
  PlanOutcome outcome;
  /// Whether the module is as it was when the outcome was stored.
  bool current = false;
};

/// Returns the outcome stored on `module`, if there is one, or an error if the
/// record is malformed.
llvm::Expected<std::optional<RecordedPlan>> readPlanOutcome(ModuleOp module);

} // namespace mlir::qopt

#endif // QOPT_ANALYSIS_PLANOUTCOME_H
