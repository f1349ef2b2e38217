//===- Check.cpp - Runs a plan on held-out samples ------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Planner/Check.h"

#include "Support/Errors.h"
#include "Support/Progress.h"
#include "Support/QuietScope.h"
#include "Support/Words.h"
#include "qopt/Analysis/Findings.h"
#include "qopt/Analysis/Size.h"
#include "qopt/Analysis/Speed.h"
#include "qopt/Support/Timing.h"

#include <cmath>

using namespace mlir;
using namespace mlir::qopt;

namespace {
/// Counts the NaNs in the float model's result. Any plan agrees with those.
class NaNCounter {
public:
  void add(const Batch &batch, const Tensor &output) {
    if (!isFloat(output.getDType()))
      return;
    Tensor floats = output.toFloat();
    ArrayRef<float> values = floats.getValues<float>();
    for (auto [begin, end] : batch.getCountedRanges(output.getShape())) {
      total += end - begin;
      nans += llvm::count_if(values.slice(begin, end - begin),
                             [](float value) { return std::isnan(value); });
    }
  }

  LogicalResult diagnose(Location loc) const {
    if (nans == 0)
      return success();
    if (nans == total)
      return emitError(loc) << "the float model gives only NaN on the held-out "
                               "samples, so they cannot check a plan";
    emitWarning(loc) << "the float model gives NaN in " << nans << " of "
                     << total
                     << " values on the held-out samples; no plan shows an "
                        "error there, so the check understates the drop";
    return success();
  }

private:
  int64_t nans = 0;
  int64_t total = 0;
};
} // namespace

FailureOr<PlanChecker> PlanChecker::create(ModuleOp module,
                                           CheckOptions options) {
  std::string name = normalizeWord(options.metric);
  bool usesPerplexity = name == "perplexity";
  std::optional<Metric> metric =
      usesPerplexity ? Metric::Accuracy : symbolizeMetric(name);
  if (!metric && !name.empty())
    return emitError(module.getLoc())
           << "metric= must be accuracy, agreement, relative_error or "
              "perplexity, got '"
           << options.metric << "'"
           << suggestNearest(name, {"accuracy", "agreement", "relative_error",
                                    "perplexity"});
  if (usesPerplexity && options.heldOut.data.labels.empty())
    return emitError(module.getLoc()) << "metric=perplexity needs labels=";
  if (options.isTimed)
    options.heldOut.evaluator.threads = options.threads;

  FailureOr<ModelRunner> runner = ModelRunner::create(module, options.heldOut);
  if (failed(runner))
    return failure();
  FailureOr<OutputScorer> scorer = OutputScorer::create(*runner, metric);
  if (failed(scorer))
    return failure();
  PlanChecker checker(module, std::move(options), std::move(*runner), *scorer,
                      usesPerplexity);
  if (failed(checker.readTimedBatch()) || failed(checker.runFloatModel()))
    return failure();
  return checker;
}

/// Reads the batch that has the shapes which times are predicted for.
LogicalResult PlanChecker::readTimedBatch() {
  if (!options.isTimed)
    return success();
  auto calibration = ModelRunner::create(module, options.calibration);
  if (failed(calibration))
    return failure();
  int64_t most = -1;
  return calibration->forEachBatch("", [&](const Batch &batch) {
    int64_t elements = 0;
    for (const Tensor &input : batch.inputs)
      elements += input.getNumElements();
    if (elements > most) {
      most = elements;
      timedInputs = batch.inputs;
    }
    return success();
  });
}

FailureOr<std::unique_ptr<Executable>>
PlanChecker::compile(const EvaluatorOptions &evaluator, Prepare prepare) const {
  // Preparing shows its own progress.
  std::optional<ProgressBar> progress;
  return compileModel(module, evaluator, [&](ModuleOp copy) {
    if (prepare && failed(prepare(copy)))
      return failure();
    progress.emplace("compiling", 1);
    return success();
  });
}

LogicalResult PlanChecker::runFloatModel() {
  constexpr size_t kMaxKeptBytes = size_t{1} << 29;
  FailureOr<std::unique_ptr<Executable>> model =
      compile(runner.getOptions().evaluator, nullptr);
  if (failed(model))
    return failure();
  size_t bytes = 0;
  OutputComparison comparison;
  NaNCounter nans;
  auto keep = [&](const Batch &batch) -> LogicalResult {
    if (bytes > kMaxKeptBytes)
      return success();
    FailureOr<Tensor> output = getOutput(runner, **model, batch);
    if (failed(output))
      return failure();
    bytes += output->getNumBytes();
    floatOutputs.push_back(*output);
    nans.add(batch, *output);
    // The first positions that count show whether the labels suit the result.
    if (comparison.getNumPositions() > 0)
      return success();
    return scorer.add(batch, *output, *output, comparison);
  };
  if (failed(runner.forEachBatch("float model", keep)) ||
      failed(nans.diagnose(module.getLoc())))
    return failure();
  bool keepsAll = static_cast<int64_t>(floatOutputs.size()) ==
                  runner.getData().getNumBatches();
  if (keepsAll && failed(scorer.checkCounted(comparison)))
    return failure();
  if (usesPerplexity && comparison.getNumPositions() > 0 &&
      !comparison.getMetrics().perplexity)
    return emitError(runner.getEntry().getLoc())
           << "metric=perplexity needs a result with a score for each class";
  if (options.isTimed) {
    floatSeconds = time(**model, nullptr);
    if (!floatSeconds)
      return failure();
  }
  if (!keepsAll)
    floatModel = std::move(*model);
  return success();
}

/// Returns the median time of a call. If `model` is not code for the host, it
/// is compiled again with `prepare`.
FailureOr<double> PlanChecker::time(Executable &model, Prepare prepare) const {
  constexpr double kSeconds = 0.3;
  EvaluatorOptions host = options.heldOut.evaluator;
  FailureOr<std::unique_ptr<Executable>> native = std::unique_ptr<Executable>();
  if (std::exchange(host.target, "host") != "host")
    native = compile(host, prepare);
  if (failed(native))
    return failure();
  Executable &timed = *native ? **native : model;
  auto call = [&] { return timed.run(timedInputs); };

  FailureOr<Timing> timing = Benchmark({1, 1}).run("", call);
  if (failed(timing))
    return failure();
  auto calls =
      static_cast<unsigned>(std::clamp(kSeconds / timing->median, 5.0, 1e4));
  timing = Benchmark({calls / 10, calls}).run("", call);
  if (failed(timing))
    return failure();
  return timing->median;
}

FailureOr<OutputMetrics> PlanChecker::compare(Executable &model,
                                              StringRef title) {
  OutputComparison comparison;
  size_t next = 0;
  auto visit = [&](const Batch &batch) -> LogicalResult {
    bool isKept = next < floatOutputs.size();
    if (!isKept && !floatModel)
      return emitError(module.getLoc())
             << "the data changed while it was being read";
    FailureOr<Tensor> expected = isKept
                                     ? FailureOr<Tensor>(floatOutputs[next++])
                                     : getOutput(runner, *floatModel, batch);
    FailureOr<Tensor> actual = getOutput(runner, model, batch);
    if (failed(expected) || failed(actual))
      return failure();
    return scorer.add(batch, *expected, *actual, comparison);
  };
  if (failed(runner.forEachBatch(title, visit)) ||
      failed(scorer.checkCounted(comparison)))
    return failure();
  return comparison.getMetrics();
}

MetricOutcome PlanChecker::getMetric(const OutputMetrics &metrics) const {
  ModelComparison comparison = compareModels(metrics, scorer.getMetric());
  ComparedMetric figure = comparison.accuracy;
  std::optional<Estimate> drop = scorer.getMetric() == Metric::Accuracy
                                     ? metrics.accuracyDrop
                                     : metrics.relativeError;
  if (scorer.getMetric() == Metric::Agreement) {
    drop = metrics.agreement;
    if (drop && drop->interval)
      drop->interval = {1 - drop->interval->high, 1 - drop->interval->low};
  }
  for (const ComparedMetric &other : comparison.further)
    if (usesPerplexity && other.name == "perplexity") {
      figure = other;
      drop = metrics.perplexityIncrease;
      if (drop && drop->interval)
        drop->interval = {drop->interval->low * other.before,
                          drop->interval->high * other.before};
    }
  return {figure.name, figure.lowerIsBetter, figure.before, figure.after,
          Estimate{figure.getDrop(), drop.value_or(Estimate()).interval}};
}

FailureOr<CheckResult> PlanChecker::check(const Plan &plan,
                                          MomentStore &moments,
                                          const Roofline &roofline,
                                          double maxBytes, bool hasScores) {
  // Remarks would come again with each plan, and are for the one that is used.
  QuietScope quiet(module.getContext());
  std::string title = llvm::formatv("checking plan {0}", ++numChecks);
  CheckResult result;
  bool isTooLarge = false;
  auto prepare = [&](ModuleOp copy) -> LogicalResult {
    if (failed(quantizeModel(copy, plan, options.calibration, &moments)))
      return failure();
    ModelParts parts(copy);
    std::vector<LayerSchemes> schemes =
        Assumption().apply(parts.getLayers(), /*remark=*/false);
    auto size = analyzeSize(parts, schemes, options.argumentShapes);
    auto speed = analyzeSpeed(parts, schemes, options.argumentShapes, roofline);
    if (failed(size) || failed(speed))
      return failure();
    result.figures[ByteAxis] = size->total.bytes;
    result.predictedSeconds = speed->total.cost.getSeconds();
    isTooLarge = static_cast<double>(size->total.bytes) > maxBytes;
    return failure(isTooLarge);
  };
  auto model = compile(options.heldOut.evaluator, prepare);
  if (isTooLarge)
    return result;
  if (failed(model))
    return failure();

  FailureOr<OutputMetrics> metrics = compare(**model, title);
  if (failed(metrics))
    return failure();
  result.error = hasScores ? metrics->kl : metrics->relativeError;
  const MetricOutcome &metric = result.metric = getMetric(*metrics);
  ComparedMetric figure = {metric.name, metric.before, metric.after,
                           metric.lowerIsBetter};
  result.figures[LossAxis] =
      options.isDropRelative ? figure.getDropPercent() / 100 : figure.getDrop();

  FailureOr<double> seconds = result.predictedSeconds;
  if (options.isTimed)
    seconds = time(**model, prepare);
  if (failed(seconds))
    return failure();
  result.figures[TimeAxis] = *seconds;
  return result;
}

void PlanChecker::guessLoss(SearchGoal &goal) const {
  // Even a drop of 0 leaves room for some error.
  double drop = std::max(goal.limits[LossAxis], 1e-4);
  if (scorer.getMetric() == Metric::Accuracy) {
    // The log of perplexity rises by about the KL divergence. Accuracy falls
    // more slowly, as some predictions change for the better.
    goal.firstLoss = usesPerplexity ? std::log1p(drop) : 2 * drop;
    goal.dropExponent = 1;
    return;
  }
  // Predictions change in proportion to the noise, and the loss is its square.
  double noise = scorer.getMetric() == Metric::Agreement ? 3 * drop : drop;
  goal.firstLoss = noise * noise;
  goal.dropExponent = 0.5;
}
