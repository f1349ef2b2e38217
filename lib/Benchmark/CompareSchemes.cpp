//===- CompareSchemes.cpp - Measures a model under schemes ----------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "qopt/Benchmark/CompareSchemes.h"

#include "Benchmark/Accuracy.h"
#include "Support/Errors.h"
#include "Support/Progress.h"
#include "Support/Words.h"
#include "mlir/Pass/PassManager.h"
#include "mlir/Transforms/Passes.h"
#include "qopt/Analysis/Size.h"
#include "qopt/Transforms/Passes.h"
#include "qopt/Transforms/Plan.h"
#include "llvm/ADT/StringSet.h"

using namespace mlir;
using namespace mlir::qopt;

//===----------------------------------------------------------------------===//
// One compiled model
//===----------------------------------------------------------------------===//

static FailureOr<PeakMemory>
measurePeakMemory(Executable &model, ArrayRef<Tensor> inputs, Location loc) {
  FailureOr<MemoryUse> use = model.measureMemory(inputs, loc);
  if (failed(use))
    return failure();
  PeakMemory memory = {*use};
  for (const Tensor &input : inputs)
    memory.inputs += static_cast<int64_t>(input.getNumBytes());
  return memory;
}

FailureOr<Performance>
qopt::measurePerformance(Executable &model, ArrayRef<Tensor> inputs,
                         int64_t batch, bool measureMemory,
                         Benchmark &benchmark, StringRef name, Location loc) {
  if (benchmark.getOptions().iterations == 0)
    return emitError(loc) << "expected one or more iterations, but got 0";
  FailureOr<Timing> timing =
      benchmark.run(name, [&] { return model.run(inputs); }, batch);
  if (failed(timing))
    return failure();
  Performance performance = {std::move(*timing), std::nullopt};
  if (measureMemory) {
    performance.memory = measurePeakMemory(model, inputs, loc);
    if (!performance.memory)
      return failure();
  }
  return performance;
}

FailureOr<Batch> qopt::readFirstBatch(const ModelRunner &runner) {
  std::optional<Batch> first;
  Location loc = runner.getEntry().getLoc();
  auto keep = [&](const Batch &batch) {
    first = batch;
    return false;
  };
  if (failed(report(runner.getData().forEachBatch(keep), loc)))
    return failure();
  if (!first)
    return emitError(loc) << "the data has no samples";
  return std::move(*first);
}

//===----------------------------------------------------------------------===//
// Candidates
//===----------------------------------------------------------------------===//

llvm::Expected<Candidate> Candidate::parse(StringRef text,
                                           ActivationMode mode) {
  auto [word, suffix] = text.split('+');
  Candidate candidate;
  if (llvm::Error error =
          parseSchemeWord(word.trim()).moveInto(candidate.weights))
    return error;
  candidate.qscheme = parseQScheme(word);
  if (!text.contains('+')) {
    if (candidate.weights.isQuantized())
      candidate.activations = mode;
    return candidate;
  }
  if (std::optional<ActivationMode> own = parseActivationMode(suffix)) {
    candidate.activations = *own;
    return candidate;
  }
  return makeError(
      "expected none, dynamic or static after '+', but got '{0}'{1}", suffix,
      suggestNearest(suffix, {"none", "dynamic", "static"}));
}

std::vector<Candidate> Candidate::getDefaults(ActivationMode mode) {
  std::vector<Candidate> candidates;
  for (int i = 0; i <= static_cast<int>(QScheme::MixedPrecision); ++i)
    candidates.push_back(
        llvm::cantFail(parse(stringify(static_cast<QScheme>(i)), mode)));
  return candidates;
}

std::string Candidate::getName() const {
  std::string name = stringify(weights);
  if (activations != ActivationMode::None)
    name += ("+" + stringify(activations)).str();
  return name;
}

static bool usesPlan(const Candidate &candidate) {
  return candidate.weights.kind == SchemeWord::Kind::MixedPrecision;
}

static bool needsCalibration(const Candidate &candidate, const Plan &plan) {
  auto isStatic = [](const auto &choice) {
    return choice.activations == ActivationMode::Static;
  };
  return isStatic(candidate) ||
         (usesPlan(candidate) && llvm::any_of(plan.entries, isStatic));
}

/// Finds what would fail or be ignored later, before anything slow has run, and
/// reads the plan.
static llvm::Error verifyOptions(const CompareOptions &options, Plan &plan) {
  if (!options.plan.empty())
    if (llvm::Error error = Plan::read(options.plan).moveInto(plan))
      return error;
  if (options.candidates.empty())
    return makeError("there is no scheme to compare");
  if (options.benchmark.iterations == 0)
    return makeError("expected one or more iterations, but got 0");
  llvm::StringSet<> names;
  bool anyActivations = false, anyStatic = false;
  for (const Candidate &candidate : options.candidates) {
    std::string name = candidate.getName();
    if (!names.insert(name).second)
      return makeError("scheme '{0}' is given more than once", name);
    LayerConfig config = {candidate.weights, candidate.activations, {}};
    anyActivations |= candidate.activations != ActivationMode::None;
    anyStatic |= needsCalibration(candidate, plan);
    if (!options.activationScheme.empty())
      if (llvm::Error error = parseSchemeWord(options.activationScheme)
                                  .moveInto(config.activationWord))
        return withContext("invalid activation scheme", std::move(error));
    if (llvm::Error error = config.verify())
      return withContext("scheme '" + name + "'", std::move(error));
  }
  if (!options.activationScheme.empty() && !anyActivations)
    return makeError(
        "an activation scheme needs dynamic or static activations");
  if (!options.calibrationData.empty() && !anyStatic)
    return makeError("calibration data needs static activations");
  if (!options.plan.empty() && llvm::none_of(options.candidates, usesPlan))
    return makeError("a plan needs mixed_precision among the schemes");
  if (!options.measureAccuracy &&
      (!options.metrics.empty() || !options.runner.data.labels.empty()))
    return makeError("labels and metrics need accuracy to be measured");

  const Criteria &criteria = options.criteria;
  double weight = criteria.latency + criteria.throughput +
                  criteria.compression +
                  (options.measureMemory ? criteria.memory : 0) +
                  (options.measureAccuracy ? criteria.accuracy : 0);
  if (weight <= 0)
    return makeError("the criteria weigh nothing that is measured");
  return llvm::Error::success();
}

//===----------------------------------------------------------------------===//
// Measuring
//===----------------------------------------------------------------------===//

namespace {
/// Builds and measures variants of a model, and keeps them to be timed
/// together.
class Comparer {
public:
  Comparer(const ModelRunner &runner, const CompareOptions &options,
           const Plan &plan, Batch batch)
      : runner(runner), options(options), plan(plan), batch(std::move(batch)) {}

  /// Measures the model under `candidate`, or as it is if that is null, which
  /// must come first. `result` may get its times as late as `timeWaiting`.
  LogicalResult measure(const Candidate *candidate, SchemeResult &result);

  /// Times the models that wait for it, and frees them.
  LogicalResult timeWaiting();

private:
  LogicalResult quantize(ModuleOp copy, const Candidate &candidate) const;
  LogicalResult count(func::FuncOp entry, SchemeResult &result) const;

  const ModelRunner &runner;
  const CompareOptions &options;
  const Plan &plan;
  Batch batch;
  std::optional<AccuracyMeter> accuracy;

  struct Waiting {
    std::unique_ptr<Executable> model;
    SchemeResult *result;
    std::string name;
    std::vector<double> seconds = {};
  };
  std::vector<Waiting> waiting;
  int64_t waitingBytes = 0;
};
} // namespace

LogicalResult Comparer::quantize(ModuleOp copy,
                                 const Candidate &candidate) const {
  QuantizePassOptions pass;
  pass.weights = stringify(candidate.weights);
  pass.activations = stringify(candidate.activations).str();
  if (candidate.activations != ActivationMode::None)
    pass.activationScheme = options.activationScheme;
  if (usesPlan(candidate))
    pass.plan = options.plan;
  const DataOptions &data = runner.getOptions().data;
  const EvaluatorOptions &evaluator = runner.getOptions().evaluator;
  if (needsCalibration(candidate, plan))
    pass.data =
        options.calibrationData.empty() ? data.data : options.calibrationData;
  pass.entry = evaluator.entry;
  pass.lower = evaluator.lower;
  pass.cacheFolder = runner.getOptions().cache;
  pass.batch = data.batch;
  pass.mask = data.mask;
  pass.inputs.assign(data.inputs.begin(), data.inputs.end());
  PassManager manager(copy.getContext());
  manager.addPass(createQuantizePass(pass));
  return manager.run(copy);
}

/// Counts the constants and the float layers of what `entry` reaches.
LogicalResult Comparer::count(func::FuncOp entry, SchemeResult &result) const {
  auto copy = entry->getParentOfType<ModuleOp>();
  for (auto function : copy.getOps<func::FuncOp>())
    function.setPrivate();
  entry.setPublic();
  PassManager manager(copy.getContext());
  manager.addPass(createSymbolDCEPass());
  if (failed(manager.run(copy)))
    return failure();

  SmallVector<std::string> shapes;
  for (auto [index, input] : llvm::enumerate(batch.inputs))
    if (input.getRank() > 0)
      shapes.push_back(llvm::formatv("arg{0}={1:$[x]}", index,
                                     llvm::iterator_range(input.getShape())));
  ModelParts parts(copy);
  FailureOr<SizeResults> size = analyzeSize(
      parts, Assumption().apply(parts.getLayers(), /*remark=*/false), shapes);
  if (failed(size))
    return failure();
  result.bytes = size->total.bytes;
  for (const Layer &layer : parts.getLayers())
    if (layer.hasFloatWeight() &&
        layer.weightWord.kind != result.candidate.weights.kind)
      ++result.floatLayers;
  return success();
}

LogicalResult Comparer::measure(const Candidate *candidate,
                                SchemeResult &result) {
  constexpr int64_t kMaxWaitingBytes = int64_t{1} << 30;
  if (candidate)
    result.candidate = *candidate;
  else
    result.candidate.weights.kind = SchemeWord::Kind::F32;
  auto model = runner.compile([&](func::FuncOp entry) {
    if (candidate &&
        failed(quantize(entry->getParentOfType<ModuleOp>(), *candidate)))
      return failure();
    return count(entry, result);
  });
  if (failed(model))
    return failure();

  // Accuracy comes first, since it is what finds faults in the data.
  if (options.measureAccuracy && !candidate)
    accuracy = AccuracyMeter::create(runner, options.metrics, **model);
  if (accuracy && candidate)
    result.comparison = accuracy->compare(**model, /*title=*/"");
  if (options.measureAccuracy && (candidate ? !result.comparison : !accuracy))
    return failure();

  if (options.measureMemory) {
    result.performance.memory =
        measurePeakMemory(**model, batch.inputs, runner.getEntry().getLoc());
    if (!result.performance.memory)
      return failure();
  }
  waiting.push_back(
      {std::move(*model), &result, candidate ? candidate->getName() : "float"});
  waitingBytes += result.bytes;
  return waitingBytes > kMaxWaitingBytes ? timeWaiting() : success();
}

/// The models take turns, so that a change in the machine's load or clock rate
/// slows them alike.
LogicalResult Comparer::timeWaiting() {
  unsigned left = options.benchmark.iterations;
  BenchmarkOptions turn = options.benchmark;
  for (unsigned rounds = std::min(left, 10U); rounds > 0; --rounds) {
    turn.iterations = left / rounds;
    left -= turn.iterations;
    for (Waiting &each : waiting) {
      FailureOr<Timing> timing = Benchmark(turn).run(
          each.name, [&] { return each.model->run(batch.inputs); });
      if (failed(timing))
        return failure();
      llvm::append_range(each.seconds, timing->seconds);
    }
    // From now on, one call refills the caches that the others have used.
    turn.warmup = waiting.size() > 1 ? std::min(turn.warmup, 1U) : 0;
  }
  for (Waiting &each : waiting)
    each.result->performance.timing =
        Timing::summarize(each.name, std::move(each.seconds), batch.size);
  waiting.clear();
  waitingBytes = 0;
  return success();
}

/// Returns the comparison of the float model with itself, given any other.
static ModelComparison compareWithItself(ModelComparison comparison) {
  comparison.accuracy.after = comparison.accuracy.before;
  for (ComparedMetric &metric : comparison.further)
    metric.after = metric.before;
  return comparison;
}

FailureOr<SchemeComparison>
qopt::compareSchemes(ModuleOp module, const CompareOptions &options) {
  Plan plan;
  if (failed(report(verifyOptions(options, plan), module.getLoc())))
    return failure();
  for (const Layer &layer : findLayers(module).layers)
    if (isQuantized(layer))
      return emitError(layer.op->getLoc())
             << "comparing schemes needs the float model, but layer '"
             << layer.name << "' is already quantized";
  FailureOr<ModelRunner> runner = ModelRunner::create(module, options.runner);
  if (failed(runner))
    return failure();
  FailureOr<Batch> batch = readFirstBatch(*runner);
  if (failed(batch))
    return failure();

  // Most remarks would come again with every scheme.
  llvm::StringSet<> seen;
  const Candidate *current = nullptr;
  ScopedDiagnosticHandler handler(module.getContext(), [&](Diagnostic &diag) {
    std::string key = llvm::formatv("{0} {1}", diag.getLocation(), diag.str());
    if (!seen.insert(key).second &&
        diag.getSeverity() != DiagnosticSeverity::Error)
      return success();
    if (current)
      diag.attachNote() << "first seen with scheme '" << current->getName()
                        << "'";
    return failure();
  });

  SchemeComparison comparison;
  comparison.options = options;
  Comparer comparer(*runner, options, plan, std::move(*batch));
  if (failed(comparer.measure(nullptr, comparison.floatModel)))
    return failure();
  comparison.schemes.resize(options.candidates.size());
  {
    // The last step is the timing.
    ProgressBar progress("schemes",
                         static_cast<int64_t>(options.candidates.size()) + 1);
    for (auto [candidate, result] :
         llvm::zip_equal(options.candidates, comparison.schemes)) {
      current = &candidate;
      if (failed(comparer.measure(current, result)))
        return failure();
      progress.advance();
    }
    current = nullptr;
    if (failed(comparer.timeWaiting()))
      return failure();
  }

  if (const auto &first = comparison.schemes.front().comparison) {
    comparison.samples = runner->getData().getNumSamples();
    comparison.floatModel.comparison = compareWithItself(*first);
    if (first->accuracy.before == 0)
      emitWarning(runner->getEntry().getLoc())
          << "the float model gets no label right, so accuracy cannot tell "
             "the schemes apart";
  }
  comparison.rank();
  return comparison;
}

//===----------------------------------------------------------------------===//
// Ranking
//===----------------------------------------------------------------------===//

/// Sets the ratios of `result`, and returns what the criteria weigh.
static CandidateFigures derive(SchemeResult &result, const SchemeResult &base,
                               const CompareOptions &options) {
  auto divide = [](int64_t a, int64_t b) {
    return b > 0 ? static_cast<double>(a) / static_cast<double>(b) : 1;
  };
  const auto &[timing, memory] = result.performance;
  result.compression = divide(base.bytes, result.bytes);
  result.speedUp = timing.getSpeedUp(base.performance.timing);
  result.gainPercent = timing.getGainPercent(base.performance.timing);

  CandidateFigures figures;
  figures.latency = timing.median;
  figures.throughput = timing.getThroughput();
  figures.compression = result.compression;
  if (memory && base.performance.memory) {
    figures.memory = static_cast<double>(memory->getTotal());
    result.memorySavedPercent =
        100 -
        100 * divide(memory->getTotal(), base.performance.memory->getTotal());
  }
  if (result.comparison) {
    result.comparison->maxDropPercent = options.maxDropPercent;
    figures.accuracy = result.comparison->accuracy.getRatioKept();
    result.efficiency = options.efficiency.getScore(
        *figures.accuracy, result.compression, result.speedUp);
  }
  return figures;
}

void SchemeComparison::rank() {
  derive(floatModel, floatModel, options);
  std::vector<CandidateFigures> figures;
  for (SchemeResult &result : schemes)
    figures.push_back(derive(result, floatModel, options));
  std::vector<double> scores = options.criteria.getScores(figures);
  best = bestAcceptable = std::nullopt;
  for (auto [index, result] : llvm::enumerate(schemes)) {
    result.score = scores[index];
    if (!best || scores[index] > scores[*best])
      best = index;
    if (result.comparison && result.comparison->isAcceptable() &&
        (!bestAcceptable || scores[index] > scores[*bestAcceptable]))
      bestAcceptable = index;
  }
}
