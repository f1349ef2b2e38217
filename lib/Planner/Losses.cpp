//===- Losses.cpp - Predicts the error of each option ---------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

// A small error in a layer's output adds to the loss in proportion to its mean
// square, and the errors of different layers are nearly independent. So
//
//   loss(option) = loss(probe) * error(option) / error(probe),
//
// where the errors come from the moments of the layer's input, and the probe is
// one run of the model in which only that layer is quantized.

#include "Planner/Losses.h"

#include "Model/CacheKeys.h"
#include "Planner/Candidates.h"
#include "Planner/LocalErrors.h"
#include "Support/Errors.h"
#include "Support/Progress.h"
#include "qopt/Analysis/Sweep.h"
#include "qopt/Support/Job.h"
#include "llvm/ADT/StringExtras.h"

#include <cmath>

using namespace mlir;
using namespace mlir::qopt;

/// A probe that costs more than `kLinearLoss` is beyond the range in which
/// losses are proportional, and the next word is tried.
static constexpr StringLiteral kProbeWords[] = {"u4-affine-block128",
                                                "u6-affine-block128"};
static constexpr double kLinearLoss = 0.25;
static constexpr size_t kNumProbes = std::size(kProbeWords);

namespace {
/// A shared weight that some option changes.
struct Subject {
  LayerGroup *group;
  SharedWeight weight;
  /// The probes, and then one for each option of the group.
  std::vector<LayerConfig> configs;
  std::vector<LocalError> errors;
};

/// The layers that use a weight in one way, which are probed together.
struct Probe {
  const Subject *subject;
  WeightUse use;
  /// A position in `kProbeWords`.
  size_t word = 0;
  double loss = 0;
  /// Whether it left every value of the result as it was.
  bool isUnseen = false;
};
} // namespace

/// Returns what `option` does to the layers of `weight`. If they differ in
/// their activations, it is those of the first that quantizes them.
static LayerConfig getJointConfig(const LayerGroup &group,
                                  const GroupOption &option,
                                  const SharedWeight &weight) {
  LayerConfig joint = option.configs.front();
  joint.activations = ActivationMode::None;
  for (auto [index, config] : llvm::zip_equal(group.layers, option.configs))
    if (joint.activations == ActivationMode::None &&
        llvm::is_contained(weight.layers, index))
      joint = config;
  return joint;
}

static void addSubjects(ArrayRef<Layer> layers, LayerGroup &group,
                        std::vector<Subject> &subjects) {
  const Layer &first = layers[group.layers.front()];
  auto changes = [&](const LayerConfig &config) {
    return config.activations != ActivationMode::None ||
           stringify(config.weights) != stringify(first.weightWord);
  };
  WeightRounding rounding = WeightRounding::Nearest;
  bool isChanged = false;
  for (const GroupOption &option : group.options) {
    isChanged |= llvm::any_of(option.configs, changes);
    rounding = std::max(rounding, option.configs.front().algorithm.rounding);
  }
  // A weight that is not finite has no error to speak of.
  if (!isChanged || first.rows * first.columns == 0 ||
      llvm::errorToBool(checkStorable(first.getMatrix(), SchemeWord())))
    return;

  size_t start = subjects.size();
  for (size_t index : group.layers) {
    auto same = llvm::find_if(
        llvm::drop_begin(subjects, start), [&](const Subject &subject) {
          return layers[subject.weight.layers.front()].getMatrix() ==
                 layers[index].getMatrix();
        });
    if (same == subjects.end())
      same = subjects.insert(same, {&group, {}, {}, {}});
    same->weight.layers.push_back(index);
  }
  for (Subject &subject : llvm::drop_begin(subjects, start)) {
    if (rounding == WeightRounding::GPTQ)
      subject.weight.moments = MomentKind::Full;
    for (StringRef word : kProbeWords)
      subject.configs.push_back(
          llvm::cantFail(parseCandidate(word, {Rescaling::None, rounding})));
    for (const GroupOption &option : group.options)
      subject.configs.push_back(getJointConfig(group, option, subject.weight));
  }
}

static LogicalResult findErrors(ArrayRef<Layer> layers,
                                MutableArrayRef<Subject> subjects,
                                MomentStore &store) {
  std::vector<MomentStore::Request> requests;
  for (const Subject &subject : subjects)
    for (size_t index : subject.weight.layers)
      requests.push_back({layers[index].name, subject.weight.moments});
  if (failed(store.collect(requests)))
    return failure();

  ProgressBar progress("trying candidates",
                       static_cast<int64_t>(subjects.size()));
  for (Subject &subject : subjects) {
    if (failed(report(checkCancelled(), layers.front().op->getLoc())))
      return failure();
    auto errors = getLocalErrors(layers, subject.weight, subject.configs,
                                 kNumProbes, store);
    if (failed(errors))
      return failure();
    subject.errors = std::move(*errors);
    progress.advance();
  }
  return success();
}

/// Returns the number of samples on which to probe every layer: as many as take
/// about five minutes on a pair of cores. Leaving layers out does not change
/// it, so that the cache still serves.
static int64_t chooseProbeSamples(const DataSet &data, size_t layers,
                                  double sampleOps) {
  constexpr double kOps = 2.5e13;
  constexpr double kMostSamples = 1024;
  double affordable =
      kOps / std::max(static_cast<double>(layers) * sampleOps, 1.0);
  auto samples = static_cast<int64_t>(std::min(affordable, kMostSamples));
  return std::clamp<int64_t>(samples, 1, data.getNumSamples());
}

static double getLoss(const OutputMetrics &metrics) {
  if (metrics.kl)
    return metrics.kl->value;
  // Like a relative error, the share of changed classes grows as the noise.
  double error = metrics.relativeError ? metrics.relativeError->value
                 : metrics.agreement   ? 1 - metrics.agreement->value
                                       : 0;
  return error * error;
}

namespace {
/// Runs probes through the model.
class Prober {
public:
  Prober(ArrayRef<Layer> layers, MomentStore &store, std::string calibration)
      : layers(layers), store(store), calibration(std::move(calibration)) {}

  /// Sets the loss of each of `probes`, and returns whether it is a divergence.
  FailureOr<bool> run(Sweep &sweep, MutableArrayRef<Probe> probes) {
    SmallVector<Probe *> pending(llvm::make_pointer_range(probes));
    bool hasScores = false;
    while (!pending.empty()) {
      auto trials = llvm::map_to_vector<0>(
          pending, [&](const Probe *probe) { return makeTrial(*probe); });
      auto comparisons = sweep.measure(trials, "probing layers");
      if (failed(comparisons))
        return failure();
      for (auto [probe, comparison] : llvm::zip_equal(pending, *comparisons)) {
        OutputMetrics metrics = comparison.getMetrics();
        hasScores = metrics.kl.has_value();
        probe->loss = getLoss(metrics);
        probe->isUnseen =
            metrics.relativeError && metrics.relativeError->value == 0;
      }
      llvm::erase_if(pending, [](const Probe *probe) {
        return probe->loss <= kLinearLoss || probe->word + 1 == kNumProbes;
      });
      for (Probe *probe : pending)
        ++probe->word;
    }
    return hasScores;
  }

private:
  Trial makeTrial(const Probe &probe) const {
    const SharedWeight &weight = probe.subject->weight;
    const LayerConfig &config = probe.subject->configs[probe.word];
    GivenWeight given = {
        stringifyCandidate(config, Algorithm()) + " probe of " + calibration,
        [&] { return makeProbe(layers, weight, config, store); }};
    Trial trial;
    for (size_t index : weight.getReaders(layers, probe.use))
      trial.weights.emplace(index, given);
    return trial;
  }

  ArrayRef<Layer> layers;
  MomentStore &store;
  /// Identifies the samples that the moments come from.
  std::string calibration;
};
} // namespace

/// A layer that feeds only another result, or that no sample reaches, would
/// seem to cost nothing at any precision. It gets the median loss instead.
static void guessUnseenLosses(ArrayRef<Layer> layers, unsigned result,
                              MutableArrayRef<Probe> probes) {
  std::vector<double> seen;
  SmallVector<Probe *> unseen;
  for (Probe &probe : probes) {
    if (!probe.isUnseen)
      seen.push_back(probe.loss);
    else if (probe.subject->errors[probe.word][probe.use] > 0)
      unseen.push_back(&probe);
  }
  if (unseen.empty())
    return;
  llvm::sort(seen);
  SmallVector<StringRef> names;
  for (Probe *probe : unseen) {
    probe->loss = seen.empty() ? 0 : seen[seen.size() / 2];
    for (size_t index : probe->subject->weight.getReaders(layers, probe->use))
      names.push_back(layers[index].name);
  }
  emitWarning(
      layers[unseen.front()->subject->weight.layers.front()].op->getLoc())
      << "result " << result << " does not depend on '"
      << llvm::join(names, "', '")
      << "' in the samples, so the error there is a guess, and max-drop does "
         "not cover it; use pin= or exclude=, or measure another result=";
}

static void addLosses(ArrayRef<Probe> probes) {
  // A layer that the samples hardly exercise still prefers a smaller error.
  constexpr double kLeastShare = 1e-4;
  constexpr double kLeastLoss = 1e-15;
  constexpr double kMostLoss = 1e30;
  std::vector<double> losses;
  for (const Probe &probe : probes)
    losses.push_back(probe.loss);
  llvm::sort(losses);
  double least = std::max(kLeastShare * losses[losses.size() / 2], kLeastLoss);

  for (const Probe &probe : probes) {
    ArrayRef<LocalError> errors = probe.subject->errors;
    double unit = errors[probe.word][probe.use];
    if (!(unit > 0))
      continue;
    for (auto [option, error] : llvm::zip_equal(probe.subject->group->options,
                                                errors.drop_front(kNumProbes)))
      option.price.loss += std::fmin(
          std::max(probe.loss, least) * error[probe.use] / unit, kMostLoss);
  }
}

LogicalResult qopt::predictLosses(const ModelParts &parts,
                                  const CostOptions &options, double sampleOps,
                                  CostTable &table) {
  ArrayRef<Layer> layers = parts.getLayers();
  std::vector<Subject> subjects;
  for (LayerGroup &group : table.groups)
    addSubjects(layers, group, subjects);
  std::vector<Probe> probes;
  for (const Subject &subject : subjects)
    for (WeightUse use : kWeightUses)
      if (!subject.weight.getReaders(layers, use).empty())
        probes.push_back({&subject, use});

  FailureOr<ModelRunner> runner =
      ModelRunner::create(parts.getModule(), options.runner);
  if (failed(runner))
    return failure();
  const DataSet &data = runner->getData();
  table.probeSamples =
      options.probeSamples > 0
          ? std::min(options.probeSamples, data.getNumSamples())
          : chooseProbeSamples(data, layers.size(), sampleOps);
  SweepOptions sweepOptions;
  // Without labels, class scores are compared by their agreement.
  sweepOptions.metric =
      options.metric == Metric::Accuracy ? Metric::Agreement : options.metric;
  sweepOptions.runner = options.runner;
  sweepOptions.runner.data.numSamples = table.probeSamples;
  // Each further chunk of samples solves every probe again.
  sweepOptions.maxMemory = int64_t{2} << 30;
  auto sweep = Sweep::create(parts, sweepOptions);
  if (failed(sweep))
    return failure();
  if (probes.empty()) {
    table.hasScores = (*sweep)->getMetric() != Metric::RelativeError;
    return success();
  }

  FailureOr<MomentStore> own = failure();
  if (!options.moments &&
      failed(own = MomentStore::open(parts.getModule(), options.runner)))
    return failure();
  MomentStore &store = options.moments ? *options.moments : *own;
  FailureOr<std::string> calibration = describeRun(*runner);
  if (failed(calibration) || failed(findErrors(layers, subjects, store)))
    return failure();
  FailureOr<bool> hasScores =
      Prober(layers, store, std::move(*calibration)).run(**sweep, probes);
  if (failed(hasScores))
    return failure();
  table.hasScores = *hasScores;
  guessUnseenLosses(layers, options.runner.result, probes);
  addLosses(probes);
  return success();
}
