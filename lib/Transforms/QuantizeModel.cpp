//===- QuantizeModel.cpp - Quantizes a whole model ------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "qopt/Transforms/QuantizeModel.h"

#include "Support/Errors.h"
#include "Support/Progress.h"
#include "Transforms/BiasCorrection.h"
#include "Transforms/MomentProbes.h"
#include "Transforms/Rescale.h"
#include "Transforms/RewriteUtils.h"
#include "Transforms/SolveWeight.h"
#include "qopt/Dialect/Annotations.h"
#include "qopt/Support/Job.h"
#include "qopt/Transforms/Calibrate.h"

using namespace mlir;
using namespace mlir::qopt;

namespace {
/// A layer, and how to quantize it.
struct Job {
  const Layer *layer;
  /// Its algorithm is the default unless the weight is to get codes.
  LayerConfig config;
  WeightFactors factors;
  /// The position of the first job that gets the same codes.
  size_t first = 0;
};

class ModelQuantizer {
public:
  ModelQuantizer(ModuleOp module, ArrayRef<Layer> all,
                 ArrayRef<std::optional<LayerConfig>> configs,
                 const ModelRunnerOptions &options, MomentStore *moments);
  LogicalResult run();

private:
  LogicalResult collectMoments();
  FailureOr<SmallVector<ObserveOp>> calibrateMissing();
  LogicalResult rescale();
  void findSharedCodes();
  std::optional<WeightProblem> getProblem(size_t first) const;
  /// Returns whether the rest of the layer is to be quantized.
  FailureOr<bool> quantizeWeight(Job &job);

  ModuleOp module;
  std::vector<Layer> allLayers;
  std::vector<Job> jobs;
  const ModelRunnerOptions &options;
  MomentStore *moments;
  std::optional<MomentStore> ownMoments;
  LayerQuantizer quantizer;
  /// By the position of the first job of a weight.
  std::vector<std::optional<WeightProblem>> problems;
  /// What bias correction subtracts, by the layer's name.
  llvm::StringMap<std::vector<float>> shiftsOfLayer;
  /// The jobs whose weights were replaced.
  std::vector<const Job *> quantized;
};
} // namespace

static bool needsMoments(const Job &job) {
  return job.layer->contraction &&
         job.config.algorithm.getNeededMoments() != MomentKind::None;
}

static bool hasFloatInput(const Layer &layer) {
  return layer.input && layer.activationMode == ActivationMode::None;
}

/// Returns whether the input of `layer` changed, and remarks on any difference
/// from `config`.
static bool quantizeInput(LayerQuantizer &quantizer, const Layer &layer,
                          const LayerConfig &config) {
  if (!hasFloatInput(layer)) {
    remarkOn(layer) << "keeps its activations, which are already "
                    << stringify(*layer.activationWord);
    return false;
  }
  if (llvm::Error error = quantizer.quantizeInput(layer, config)) {
    remarkOn(layer) << "keeps float activations: "
                    << toString(std::move(error));
    return false;
  }
  if (layer.kind == LayerKind::Convolution && config.activationWord &&
      config.activationWord->grain == SchemeWord::Grain::Block)
    remarkOn(layer)
        << "has one activation scale for each sample: the windows of "
           "a convolution cut across blocks";
  return true;
}

/// Finds each weight that one layer quantized, and that the module still holds
/// in float or in a second set of codes. It gets a remark, and its decoders a
/// key, so that the size analysis counts its floats once.
static void markCopies(ModuleOp module, ArrayRef<const Job *> quantized) {
  DenseSet<Attribute> held, copied, keys;
  module.walk([&](Operation *op) {
    if (Attribute key = op->getAttr(kTiedAttrName))
      keys.insert(key);
    for (StringRef name : {"value", "initial_value"})
      if (auto constant = op->getAttrOfType<ElementsAttr>(name))
        held.insert(constant);
  });
  DenseMap<Attribute, const Job *> firstUser;
  for (const Job *job : quantized) {
    const Layer &layer = *job->layer;
    auto [entry, isFirst] = firstUser.try_emplace(layer.constant, job);
    const Job &first = *entry->second;
    if (isFirst && held.contains(layer.constant) && !layer.constant.isSplat())
      remarkOn(layer)
          << "is quantized, but its float weight stays in the model, "
             "where it has other uses or is public";
    std::string word = stringify(first.config.weights);
    bool hasSameWord = stringify(job->config.weights) == word;
    if (hasSameWord && layer.getMatrix() == first.layer->getMatrix())
      continue;
    copied.insert(layer.constant);
    if (!layer.constant.isSplat())
      remarkOn(layer) << "gets its own copy of the weight of layer '"
                      << first.layer->name << "', which "
                      << (hasSameWord ? "sums along another axis"
                                      : "is " + word);
  }
  for (const Job *job : quantized) {
    const Layer &layer = *job->layer;
    bool isShared =
        held.contains(layer.constant) || copied.contains(layer.constant);
    if (!isShared && keys.empty())
      continue;
    IntegerAttr key = getTieKey(layer.constant);
    std::optional<WeightView> view = WeightView::trace(layer.weight->get());
    if (view && (isShared || keys.contains(key)))
      view->source.getDefiningOp()->setAttr(kTiedAttrName, key);
  }
}

ModelQuantizer::ModelQuantizer(ModuleOp module, ArrayRef<Layer> all,
                               ArrayRef<std::optional<LayerConfig>> configs,
                               const ModelRunnerOptions &options,
                               MomentStore *moments)
    : module(module), allLayers(all), options(options), moments(moments) {
  // Batch norm would give each user of a tied weight its own copy.
  DenseSet<Attribute> tied;
  for (const Layer &layer : allLayers)
    if (layer.tiedTo)
      tied.insert(layer.constant);
  for (auto [layer, config] : llvm::zip_equal(allLayers, configs)) {
    if (!config)
      continue;
    Job &job = jobs.emplace_back(Job{&layer, *config, {}, jobs.size()});
    job.config.foldBatchNorm &= !tied.contains(layer.constant);
    if (!layer.hasFloatWeight() || !config->weights.isQuantized())
      job.config.algorithm = {};
  }
}

LogicalResult ModelQuantizer::collectMoments() {
  auto needy = llvm::make_filter_range(jobs, needsMoments);
  if (needy.empty())
    return success();
  if (const Job &job = *needy.begin(); !moments && options.data.data.empty())
    return emitError(job.layer->op->getLoc())
           << "layer '" << job.layer->name
           << "' needs samples for the algorithm '"
           << stringify(job.config.algorithm) << "'; give 'data=FILE'";
  if (!moments) {
    ownMoments = MomentStore::open(module, options);
    if (!ownMoments)
      return failure();
    moments = &*ownMoments;
  }
  std::vector<MomentStore::Request> requests;
  for (const Job &job : needy)
    requests.push_back(
        {job.layer->name, job.config.algorithm.getNeededMoments()});
  if (failed(moments->collect(requests)))
    return failure();

  for (const Job &job : needy) {
    const Layer &layer = *job.layer;
    FailureOr<Moments> sums = moments->get(layer.name, MomentKind::Diagonal);
    if (failed(sums))
      return failure();
    if (int64_t skipped = sums->getNumSkipped())
      emitWarning(layer.op->getLoc())
          << "layer '" << layer.name << "' has a NaN, an infinity or a huge "
          << "value in " << skipped << " of its " << skipped + sums->getCount()
          << " input rows; its algorithm leaves those out";
    else if (sums->getCount() == 0)
      emitWarning(layer.op->getLoc())
          << "layer '" << layer.name << "' is quantized without samples: it is "
          << "in a loop or a branch, never called, or masked out";
  }
  return success();
}

/// Calibrates the layers that lack statistics. Returns the observers that this
/// added, which the caller removes.
FailureOr<SmallVector<ObserveOp>> ModelQuantizer::calibrateMissing() {
  std::vector<Layer> layers;
  for (const Job &job : jobs)
    if (job.config.activations == ActivationMode::Static)
      layers.push_back(*job.layer);
  if (layers.empty())
    return SmallVector<ObserveOp>();
  const std::string &data = options.data.data;
  auto missing = llvm::filter_to_vector<0>(layers, [](const Layer &layer) {
    ObserveOp observer = layer.getObserver();
    return hasFloatInput(layer) && !(observer && observer.getStatisticsAttr());
  });
  if (missing.empty()) {
    if (!data.empty() && llvm::none_of(jobs, needsMoments))
      emitRemark(module.getLoc())
          << "'data' is not read, since no layer lacks statistics";
    return SmallVector<ObserveOp>();
  }
  // An empty observer among calibrated ones is one that no run can reach.
  bool isCalibrated =
      llvm::all_of(missing, [](const Layer &l) { return l.getObserver(); }) &&
      static_cast<size_t>(llvm::count_if(layers, hasFloatInput)) >
          missing.size();
  if (data.empty() && isCalibrated)
    return SmallVector<ObserveOp>();
  if (data.empty())
    return emitError(missing.front().op->getLoc())
           << "layer '" << missing.front().name
           << "' needs statistics for static activations; give 'data=FILE', or "
              "run --qopt-calibrate first";

  SmallVector<ObserveOp> added = addObservers(module, missing);
  auto observers = llvm::map_to_vector(
      missing, [](const Layer &layer) { return layer.getObserver(); });
  if (failed(calibrate(module, observers, options)))
    return failure();
  return added;
}

LogicalResult ModelQuantizer::rescale() {
  if (llvm::all_of(jobs, [](const Job &job) {
        return job.config.algorithm.rescaling == Rescaling::None;
      }))
    return success();
  SmallVector<const LayerConfig *> configs(allLayers.size());
  for (const Job &job : jobs)
    configs[job.layer - allLayers.data()] = &job.config;
  auto getMoments = [&](size_t at) -> FailureOr<std::optional<Moments>> {
    if (!moments || !allLayers[at].contraction)
      return std::optional<Moments>();
    FailureOr<Moments> sums = moments->get(
        allLayers[at].name, configs[at]->algorithm.getNeededMoments());
    if (failed(sums))
      return failure();
    return sums->getCount() == 0 ? std::nullopt
                                 : std::optional(std::move(*sums));
  };
  FailureOr<std::vector<WeightFactors>> factors =
      rescaleLayers(module, allLayers, configs, getMoments, options);
  if (failed(factors))
    return failure();
  for (Job &job : jobs) {
    job.factors = std::move((*factors)[job.layer - allLayers.data()]);
    job.config.foldBatchNorm &= !job.factors.keepsNormApart;
  }
  return success();
}

void ModelQuantizer::findSharedCodes() {
  DenseMap<Attribute, SmallVector<size_t, 1>> firstsOfConstant;
  for (Job &job : jobs) {
    if (!job.layer->hasFloatWeight())
      continue;
    SmallVector<size_t, 1> &firsts = firstsOfConstant[job.layer->constant];
    const size_t *same = llvm::find_if(firsts, [&](size_t first) {
      const Job &other = jobs[first];
      return stringify(other.config.weights) == stringify(job.config.weights) &&
             other.layer->getMatrix() == job.layer->getMatrix() &&
             other.factors.rows == job.factors.rows &&
             other.factors.columns == job.factors.columns;
    });
    if (same == firsts.end())
      firsts.push_back(job.first);
    else
      job.first = *same;
  }
}

/// Describes the weight of the jobs that follow `first`, unless they all just
/// round it to nearest.
std::optional<WeightProblem> ModelQuantizer::getProblem(size_t first) const {
  auto sharers = llvm::make_filter_range(
      jobs, [&](const Job &job) { return job.first == first; });
  // A lookup has no input to choose codes by, so a matmul decides.
  auto product = llvm::find_if(
      sharers, [](const Job &job) { return job.layer->contraction; });
  const Job &leader = product == sharers.end() ? jobs[first] : *product;

  WeightProblem problem;
  problem.word = leader.config.weights;
  problem.rounding = leader.config.algorithm.rounding;
  problem.arithmetic = chooseArithmetic(options.evaluator);
  problem.columnFactors = leader.factors.columns;
  for (const Job &job : sharers) {
    const Layer &layer = *job.layer;
    const Algorithm &algorithm = job.config.algorithm;
    if (algorithm.rounding != problem.rounding && !layer.constant.isSplat())
      remarkOn(layer) << "shares the codes of layer '" << leader.layer->name
                      << "', whose algorithm is "
                      << stringify(leader.config.algorithm);
    if (!layer.contraction) {
      problem.isLookedUp = true;
      continue;
    }
    problem.readers.push_back(layer.name);
    if (algorithm.biasCorrection)
      problem.corrected.push_back(layer.name);
  }
  if (problem.rounding == WeightRounding::Nearest &&
      problem.columnFactors.empty() && problem.corrected.empty())
    return std::nullopt;
  return problem;
}

FailureOr<bool> ModelQuantizer::quantizeWeight(Job &job) {
  const Layer &layer = *job.layer;
  if (!layer.hasFloatWeight()) {
    if (stringify(layer.weightWord) != stringify(job.config.weights))
      remarkOn(layer) << "keeps its weight, which is already "
                      << stringify(layer.weightWord);
    job.config.weights = layer.weightWord;
    return true;
  }

  const std::optional<WeightProblem> &problem = problems[job.first];
  FailureOr<SolvedWeight> solved = SolvedWeight();
  auto solve = [&](const FloatTensor &matrix) -> const Solution * {
    solved = solveWeight(matrix, *problem, moments);
    return failed(solved) ? nullptr : &solved->solution;
  };
  Value before = layer.weight->get();
  if (llvm::Error error = quantizer.quantizeWeight(
          layer, job.config, problem ? CodeChooser(solve) : nullptr,
          job.factors.rows, job.factors.columns)) {
    std::string reason = toString(std::move(error));
    if (failed(solved))
      return failure();
    remarkOn(layer) << "is left in float: " << reason;
    return false;
  }
  if (layer.weight->get() != before)
    quantized.push_back(&job);

  for (auto [i, shifts] : llvm::enumerate(solved->shifts))
    shiftsOfLayer[problem->corrected[i]] = std::move(shifts);
  return true;
}

LogicalResult ModelQuantizer::run() {
  if (failed(collectMoments()))
    return failure();
  FailureOr<SmallVector<ObserveOp>> temporary = calibrateMissing();
  if (failed(temporary) || failed(rescale()))
    return failure();
  findSharedCodes();
  auto getWork = [&](size_t at) {
    return problems[at] ? jobs[at].layer->rows * jobs[at].layer->columns : 0;
  };
  int64_t work = 0;
  for (size_t at = 0; at < jobs.size(); ++at) {
    problems.push_back(jobs[at].first == at ? getProblem(at) : std::nullopt);
    work += getWork(at);
  }

  bool changed = false;
  ProgressBar progress(work > 0 ? "quantizing weights" : "", work);
  for (auto [at, job] : llvm::enumerate(jobs)) {
    if (failed(report(checkCancelled(), module.getLoc())))
      return failure();
    FailureOr<bool> goesOn = quantizeWeight(job);
    if (failed(goesOn))
      return failure();
    if (*goesOn && job.config.activations != ActivationMode::None &&
        job.layer->input)
      changed |= quantizeInput(quantizer, *job.layer, job.config);
    progress.advance(getWork(at));
  }
  for (const Job *job : quantized)
    if (auto own = shiftsOfLayer.find(job->layer->name);
        own != shiftsOfLayer.end())
      if (llvm::Error error = correctBias(*job->layer, own->second))
        remarkOn(*job->layer)
            << "keeps its bias: " << toString(std::move(error));

  IRRewriter rewriter(module.getContext());
  for (ObserveOp observer : *temporary)
    rewriter.replaceOp(observer, observer.getInput());
  markCopies(module, quantized);
  if (changed || !quantized.empty())
    dropAnnotations(module);
  return success();
}

LogicalResult qopt::quantizeModel(ModuleOp module, ArrayRef<Layer> layers,
                                  ArrayRef<std::optional<LayerConfig>> configs,
                                  const ModelRunnerOptions &options,
                                  MomentStore *moments) {
  for (auto [layer, config] : llvm::zip_equal(layers, configs))
    if (llvm::Error error = config ? config->verify() : llvm::Error::success())
      return report(withContext("layer '" + layer.name + "'", std::move(error)),
                    layer.op->getLoc());
  return ModelQuantizer(module, layers, configs, options, moments).run();
}

LogicalResult qopt::quantizeModel(ModuleOp module, const Plan &plan,
                                  const ModelRunnerOptions &options,
                                  MomentStore *moments) {
  std::vector<Layer> layers = exposeLayers(module).layers;
  LayerConfig fallback;
  fallback.weights = expand(QScheme::MixedPrecision);
  auto configs = plan.resolve(layers, fallback);
  if (!configs)
    return report(withContext("cannot apply the plan", configs.takeError()),
                  module.getLoc());
  ModelRunnerOptions own = options;
  if (plan.calibrationSamples > 0) {
    own.data.firstSample = 0;
    own.data.numSamples = plan.calibrationSamples;
  }
  return quantizeModel(
      module, layers,
      llvm::to_vector_of<std::optional<LayerConfig>, 0>(*configs), own,
      moments);
}
