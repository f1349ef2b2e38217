//===- Check.h - Runs a plan on held-out samples ----------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef QOPT_LIB_PLANNER_CHECK_H
#define QOPT_LIB_PLANNER_CHECK_H

#include "Analysis/Sensitivity/Measurement.h"
#include "Planner/Search.h"
#include "qopt/Transforms/QuantizeModel.h"

namespace mlir::qopt {

struct CheckOptions {
  ModelRunnerOptions calibration;
  ModelRunnerOptions heldOut;
  /// The value of `metric=`.
  std::string metric;
  /// Whether the drop is a share of the float model's figure.
  bool isDropRelative = false;
  /// Whether to time the model, on so many threads, or else to predict it.
  bool isTimed = false;
  unsigned threads = 1;
  /// Those of the largest calibration batch.
  std::vector<std::string> argumentShapes;
};

/// Quantizes copies of a float model just as `--qopt-quantize` would, compiles
/// them and measures them. Every failure has been reported as a diagnostic.
class PlanChecker {
public:
  /// Runs the float model, which finds any fault in the samples or the labels.
  /// `module` must outlive the result.
  static FailureOr<PlanChecker> create(ModuleOp module, CheckOptions options);

  /// A model of more than `maxBytes` is only counted. `hasScores` says whether
  /// the error is the KL divergence.
  FailureOr<CheckResult> check(const Plan &plan, MomentStore &moments,
                               const Roofline &roofline, double maxBytes,
                               bool hasScores);

  /// Sets the first guess of `goal` from its limit on the drop.
  void guessLoss(SearchGoal &goal) const;

  Metric getMetricKind() const { return scorer.getMetric(); }
  int64_t getNumSamples() const { return runner.getData().getNumSamples(); }
  std::optional<double> getFloatSeconds() const { return floatSeconds; }

private:
  using Prepare = function_ref<LogicalResult(ModuleOp)>;

  PlanChecker(ModuleOp module, CheckOptions options, ModelRunner runner,
              OutputScorer scorer, bool usesPerplexity)
      : module(module), options(std::move(options)), runner(std::move(runner)),
        scorer(scorer), usesPerplexity(usesPerplexity) {}

  FailureOr<std::unique_ptr<Executable>>
  compile(const EvaluatorOptions &evaluator, Prepare prepare) const;
  LogicalResult runFloatModel();
  LogicalResult readTimedBatch();
  FailureOr<double> time(Executable &model, Prepare prepare) const;
  FailureOr<OutputMetrics> compare(Executable &model, StringRef title);
  MetricOutcome getMetric(const OutputMetrics &metrics) const;

  ModuleOp module;
  CheckOptions options;
  ModelRunner runner;
  OutputScorer scorer;
  bool usesPerplexity;

  /// The float outputs of as many leading batches as a fixed memory holds, and
  /// the model for the others, if there are any.
  std::vector<Tensor> floatOutputs;
  std::unique_ptr<Executable> floatModel;
  std::optional<double> floatSeconds;
  SmallVector<Tensor> timedInputs;
  int64_t numChecks = 0;
};

} // namespace mlir::qopt

#endif // QOPT_LIB_PLANNER_CHECK_H
