//===- Sweep.cpp - Measures variants of a model ---------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "qopt/Analysis/Sweep.h"

#include "Analysis/Sensitivity/ChunkedSweep.h"
#include "Analysis/Sensitivity/Variants.h"

#include "Support/Errors.h"
#include "Support/Progress.h"
#include "llvm/ADT/StringSet.h"
#include "llvm/Support/FormatVariadic.h"

using namespace mlir;
using namespace mlir::qopt;
using Form = Change::Form;

LayerSchemes qopt::assumeFromFloat(const Layer &layer,
                                   const LayerConfig &config) {
  LayerSchemes schemes;
  schemes.weights = config.weights;
  schemes.assumesWeight = true;
  if (layer.input && config.activations != ActivationMode::None) {
    schemes.mode = config.activations;
    schemes.activations = config.getActivationWord();
  }
  schemes.assumesInput = layer.input != nullptr;
  return schemes;
}

void Trial::add(size_t position, const Layer &layer,
                const LayerConfig &config) {
  layers.insert_or_assign(position, assumeFromFloat(layer, config));
}

Sweep::~Sweep() = default;

//===----------------------------------------------------------------------===//
// From trials to changes
//===----------------------------------------------------------------------===//

static llvm::Expected<Change> resolveLayer(const Subject &subject, size_t index,
                                           const LayerSchemes &schemes) {
  const Layer &layer = subject.parts.getLayers()[index];
  Change change;
  change.config = {schemes.weights, schemes.mode, schemes.activations};
  if (!schemes.assumesWeight) {
    change.weight = layer.hasFloatWeight() ? Form::Float : Form::Stored;
  } else if (schemes.weights.kind != SchemeWord::Kind::F32) {
    change.weight = Form::Assumed;
    if (llvm::Error error =
            checkStorable(subject.getFloatMatrix(index), schemes.weights))
      return error;
  }
  if (!schemes.assumesInput) {
    change.config.activations = ActivationMode::None;
    if (layer.activationMode != ActivationMode::None)
      change.input = Form::Stored;
  } else if (layer.input && schemes.mode != ActivationMode::None) {
    change.input = Form::Assumed;
  }
  if (change.weight == Form::Assumed || change.input == Form::Assumed)
    if (llvm::Error error = change.config.verify())
      return error;
  if (change.input != Form::Assumed || schemes.mode != ActivationMode::Static)
    return change;

  ObserveOp observer = layer.getObserver();
  StatisticsAttr statistics = observer ? observer.getStatisticsAttr() : nullptr;
  if (!statistics || statistics.getCount() == 0)
    return makeError("its input has no statistics; activations=static needs "
                     "--qopt-calibrate to run first");
  SchemeWord word = change.config.getActivationWord();
  change.range = chooseRange(statistics.getValue(),
                             word.method.value_or(Method()), word.format);
  return change;
}

static FailureOr<Changes> resolve(const Subject &subject, const Trial &trial) {
  Changes changes;
  for (const auto &[index, schemes] : trial.layers) {
    assert(index < subject.sites.numLayers && "the model has no such layer");
    const Layer &layer = subject.parts.getLayers()[index];
    llvm::Expected<Change> change = resolveLayer(subject, index, schemes);
    if (!change)
      return emitError(layer.op->getLoc())
             << "cannot quantize layer '" << layer.name
             << "': " << llvm::toString(change.takeError());
    if (change->weight != Form::Float || change->input != Form::Float)
      changes[index] = *change;
  }
  for (const auto &[index, given] : trial.weights) {
    assert(index < subject.sites.numLayers && "the model has no such layer");
    changes[index].weight = Form::Given;
    changes[index].given = &given;
  }
  for (Operation *op : trial.roundTrips) {
    if (!subject.sites.roundTrips.contains(op))
      return op->emitOpError("is not a round trip that can be measured");
    changes[*subject.sites.find(op)].input = Form::Stored;
  }
  for (const auto &[op, word] : trial.products) {
    if (!subject.sites.products.contains(op))
      return op->emitOpError("is not a product that can be measured");
    Change &change = changes[*subject.sites.find(op)];
    if (word.kind == SchemeWord::Kind::F32)
      continue;
    change.input = Form::Assumed;
    change.config.activations = ActivationMode::Dynamic;
    change.config.activationWord = word;
    if (failed(report(change.config.verify(), op->getLoc())))
      return failure();
  }
  return changes;
}

//===----------------------------------------------------------------------===//
// Running them
//===----------------------------------------------------------------------===//

LogicalResult ChunkedSweep::compile() {
  if (runner)
    return success();
  ProgressBar progress("compiling", 1);
  if (!canSplit()) {
    auto created = createRecompilingRunner(subject);
    if (succeeded(created))
      runner = std::move(*created);
  } else if (auto created = StepRunner::create(subject); succeeded(created)) {
    stepRunner = created->get();
    runner = std::move(*created);
  }
  return success(runner != nullptr);
}

/// Checks on the first batch that the model with every layer restored is the
/// reference model. Otherwise its float weights belong to another model.
LogicalResult ChunkedSweep::checkReference() {
  constexpr double kTolerance = 1e-3;
  if (!reference)
    return success();
  auto model = compileModel(reference, subject.runner.getOptions().evaluator);
  if (failed(model))
    return failure();
  Batch batch = runner->getBatches().front();
  batch.labels = Tensor();
  FailureOr<Tensor> output = getOutput(subject.runner, **model, batch);
  OutputComparison comparison;
  if (failed(output) ||
      failed(scorer.add(batch, *output, runner->getExpected(0), comparison)))
    return failure();
  OutputMetrics metrics = comparison.getMetrics();
  double distance = metrics.agreement ? 1 - metrics.agreement->value : 0;
  if (metrics.relativeError)
    distance = metrics.relativeError->value;
  if (distance > kTolerance)
    return emitError(getLoc())
           << "the reference model must differ from this one only in how its "
              "layers are quantized, but with the same weights their outputs "
              "differ by "
           << llvm::formatv("{0:P1}", distance).str();
  reference = nullptr;
  return success();
}

/// Adds the runner's batches from `first` on to `tally`.
LogicalResult ChunkedSweep::runJob(const TrialJob &job, size_t first,
                                   Tally &tally) {
  ArrayRef<Batch> batches = runner->getBatches();
  auto addOutput = [&](size_t i, const Tensor &expected, const Tensor &actual) {
    return scorer.add(batches[i], expected, actual, tally.output);
  };
  auto addLocal = [&](size_t i, const Tensor &expected, const Tensor &actual) {
    if (expected.getShape() != actual.getShape())
      return LogicalResult(emitError(getLoc())
                           << "a shape in the model depends on its values");
    Tensor before = expected.toFloat(), after = actual.toFloat();
    for (auto [begin, end] : batches[i].getCountedRanges(before.getShape()))
      tally.local.add(before.getValues<float>().slice(begin, end - begin),
                      after.getValues<float>().slice(begin, end - begin));
    return success();
  };
  if (!job.changes.empty())
    return job.isLocal ? stepRunner->runLocally(job.changes, first, addLocal)
                       : runner->run(job.changes, first, addOutput);
  for (size_t i = first; !job.isLocal && i < batches.size(); ++i)
    if (failed(addOutput(i, runner->getExpected(i), runner->getExpected(i))))
      return failure();
  return success();
}

LogicalResult ChunkedSweep::runJobs(MutableArrayRef<TrialJob> jobs,
                                    StringRef title) {
  if (failed(compile()))
    return failure();
  int64_t total = subject.runner.getData().getNumBatches();
  int64_t leastDone = total, left = 0;
  for (TrialJob &job : jobs) {
    job.start = runner->getStart(job.changes);
    int64_t done = checkpoints.get(job.key).batches;
    leastDone = std::min(leastDone, done);
    left += total - done;
  }
  llvm::sort(jobs, [](const TrialJob &a, const TrialJob &b) {
    return a.start < b.start;
  });

  ProgressBar progress(title, left);
  int64_t read = 0, bytes = 0;
  auto runChunk = [&]() -> LogicalResult {
    auto begin = read - static_cast<int64_t>(runner->getBatches().size());
    for (const TrialJob &job : jobs) {
      // A copy, so that a failure leaves no partial sums.
      Tally tally = checkpoints.get(job.key);
      if (tally.batches >= read)
        continue;
      if (failed(runJob(job, tally.batches - begin, tally)))
        return failure();
      progress.advance(read - std::exchange(tally.batches, read));
      checkpoints.get(job.key) = tally;
      checkpoints.save(job.key);
    }
    runner->clear();
    bytes = 0;
    return success();
  };
  runner->clear();
  auto visit = [&](const Batch &batch) -> LogicalResult {
    if (++read <= leastDone)
      return success();
    FailureOr<int64_t> added = runner->add(batch);
    if (failed(added) || failed(checkReference()))
      return failure();
    bytes += *added;
    // The next batch is taken to be as large as this one.
    return read == total || bytes + *added > maxMemory ? runChunk() : success();
  };
  if (failed(subject.runner.forEachBatch("", visit)))
    return failure();
  if (read != total)
    return emitError(getLoc()) << "the data changed while it was being read";
  return success();
}

FailureOr<std::vector<TrialJob>> ChunkedSweep::getJobs(ArrayRef<Trial> trials,
                                                       bool isLocal) const {
  if (isLocal && !canSplit())
    return emitError(subject.sites.obstacle->getLoc())
           << "cannot compare the outputs of single layers, as '"
           << subject.sites.obstacle->getName() << "' " << subject.sites.reason
           << "; use depth=weights or depth=measured";
  std::vector<TrialJob> jobs;
  for (const Trial &trial : trials) {
    FailureOr<Changes> changes = resolve(subject, trial);
    if (failed(changes))
      return failure();
    std::string key = Checkpoints::getKey(*changes, isLocal);
    jobs.push_back({std::move(*changes), isLocal, std::move(key)});
  }
  return jobs;
}

LogicalResult ChunkedSweep::finish(ArrayRef<TrialJob> jobs, StringRef title) {
  std::vector<TrialJob> left;
  llvm::StringSet<> seen;
  for (const TrialJob &job : jobs)
    if (!isFinished(job) && seen.insert(job.key).second)
      left.push_back(job);
  return left.empty() ? success() : runJobs(left, title);
}

FailureOr<std::vector<OutputComparison>>
ChunkedSweep::measure(ArrayRef<Trial> trials, StringRef title) {
  FailureOr<std::vector<TrialJob>> jobs = getJobs(trials, /*isLocal=*/false);
  if (failed(jobs) || failed(finish(*jobs, title)))
    return failure();
  std::vector<OutputComparison> comparisons;
  for (const TrialJob &job : *jobs) {
    comparisons.push_back(getTally(job).output);
    if (failed(scorer.checkCounted(comparisons.back())))
      return failure();
  }
  return comparisons;
}

FailureOr<std::vector<double>>
ChunkedSweep::measureLocally(ArrayRef<Trial> trials, StringRef title) {
  FailureOr<std::vector<TrialJob>> jobs = getJobs(trials, /*isLocal=*/true);
  if (failed(jobs) || failed(finish(*jobs, title)))
    return failure();
  std::vector<double> errors;
  for (const TrialJob &job : *jobs)
    errors.push_back(getTally(job).local.get());
  return errors;
}

/// Checks that each layer can be put back in float.
static LogicalResult checkRestorable(const ModelParts &parts,
                                     ModuleOp reference) {
  for (const Layer &layer : parts.getLayers()) {
    if (!layer.hasFloatWeight() && !reference)
      return refuseWithoutReference(layer);
    if (layer.input &&
        (!layer.floatInput ||
         layer.floatInput->get().getType() != layer.input->get().getType()))
      return emitError(layer.op->getLoc())
             << "cannot measure layer '" << layer.name
             << "' apart from the others: its input does not exist in float";
  }
  return success();
}

FailureOr<std::unique_ptr<ChunkedSweep>>
ChunkedSweep::create(const ModelParts &parts, const SweepOptions &options) {
  FailureOr<std::vector<FloatTensor>> originals = std::vector<FloatTensor>();
  if (options.reference)
    originals = matchReference(parts.getLayers(), options.reference);
  if (failed(originals) || failed(checkRestorable(parts, options.reference)))
    return failure();
  FailureOr<ModelRunner> runner =
      ModelRunner::create(parts.getModule(), options.runner);
  if (failed(runner))
    return failure();
  FailureOr<OutputScorer> scorer =
      OutputScorer::create(*runner, options.metric);
  if (failed(scorer))
    return failure();

  Subject subject = {parts, *runner, Sites(parts, runner->getEntry()),
                     std::move(*originals)};
  if (Operation *obstacle = subject.sites.obstacle)
    emitRemark(obstacle->getLoc())
        << "the model is compiled again for each measurement, as '"
        << obstacle->getName() << "' " << subject.sites.reason;
  FailureOr<Checkpoints> checkpoints =
      Checkpoints::open(subject, options.reference, scorer->getMetric());
  if (failed(checkpoints))
    return failure();
  return std::make_unique<ChunkedSweep>(std::move(subject), *scorer,
                                        std::move(*checkpoints), options);
}

FailureOr<std::unique_ptr<Sweep>> Sweep::create(const ModelParts &parts,
                                                const SweepOptions &options) {
  auto sweep = ChunkedSweep::create(parts, options);
  if (failed(sweep))
    return failure();
  return std::unique_ptr<Sweep>(std::move(*sweep));
}
