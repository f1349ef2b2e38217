//===- Sensitivity.cpp - What quantization costs in quality ---------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "qopt/Analysis/Sensitivity.h"

#include "Analysis/Sensitivity/Rounding.h"
#include "Analysis/Sensitivity/Sites.h"
#include "Analysis/Sensitivity/Stages.h"
#include "Analysis/Sensitivity/Variants.h"
#include "Analysis/StoredValues.h"

#include "mlir/Dialect/Tensor/IR/Tensor.h"

using namespace mlir;
using namespace mlir::qopt;

//===----------------------------------------------------------------------===//
// Without data
//===----------------------------------------------------------------------===//

static SensitivityAttr scoreNoise(MLIRContext *context, const Noise &noise) {
  auto relate = [&](double error) {
    if (noise.signal == 0)
      return Score(error == 0 ? 0 : 1);
    return Score(std::sqrt(error / noise.signal));
  };
  return SensitivityAttr::get(context, relate(noise.rounding + noise.clipping),
                              Metric::RelativeError, Depth::Analytic,
                              /*output_error=*/std::nullopt,
                              relate(noise.rounding), relate(noise.clipping),
                              /*low=*/std::nullopt, /*high=*/std::nullopt,
                              /*weight_error=*/std::nullopt,
                              /*layer_error=*/std::nullopt,
                              /*metrics=*/nullptr);
}

static SensitivityAttr scoreOp(Operation *op) {
  if (!isa_and_present<QuantizeOp, FakeQuantizeOp>(op))
    return nullptr;
  return scoreNoise(op->getContext(),
                    estimateOpNoise(cast<ScaledOpInterface>(op)));
}

/// Returns the relative error of the weight of `layer`, unless it is decoded at
/// run time. `original` is needed if the IR quantizes it.
static std::optional<double> getWeightError(const Layer &layer,
                                            const LayerSchemes &schemes,
                                            const FloatTensor *original) {
  if (schemes.assumesWeight)
    return getStorageError(schemes.weights.isQuantized()
                               ? getFoldedMatrix(layer)
                               : layer.getMatrix(),
                           schemes.weights);
  if (layer.hasFloatWeight())
    return 0;
  std::optional<DecodedWeight> weight = decodeWeight(layer.decoder);
  if (!weight)
    return std::nullopt;
  RelativeError error;
  Tensor exact = layOutWeight(layer, *original).toFloat();
  error.add(exact.getValues<float>(), weight->values);
  return error.get();
}

static FailureOr<SensitivityAttr> scoreWeight(const Layer &layer,
                                              std::optional<double> error) {
  if (!error)
    return emitError(layer.op->getLoc())
           << "the weight of layer '" << layer.name
           << "' is not stored as codes with constant scales; run --qopt-fold "
              "first, or use depth=analytic";
  return SensitivityAttr::get(layer.op->getContext(), *error,
                              Metric::RelativeError, Depth::Weights);
}

/// Estimates what a weight has lost from its steps alone: an error that is
/// uniform over a step has a mean square of step² / 12.
static FailureOr<SensitivityAttr> scoreSteps(const Layer &layer,
                                             const LayerSchemes &schemes) {
  // For a float weight the exact error costs no more than an estimate.
  if (layer.hasFloatWeight())
    return scoreWeight(layer,
                       getWeightError(layer, schemes, /*original=*/nullptr));
  std::optional<DecodedWeight> weight = decodeWeight(layer.decoder);
  if (!weight) {
    SensitivityAttr score = scoreOp(layer.decoder);
    if (!score)
      score = scoreOp(layer.decoder->getOperand(0).getDefiningOp());
    return score;
  }
  Noise noise;
  for (float value : weight->values)
    if (std::isfinite(value))
      noise.signal += static_cast<double>(value) * value /
                      static_cast<double>(weight->values.size());
  noise.rounding = weight->meanSquaredStep / 12;
  return scoreNoise(layer.op->getContext(), noise);
}

//===----------------------------------------------------------------------===//
// With data
//===----------------------------------------------------------------------===//

/// Returns `score` with the scores of the cheaper depths.
static SensitivityAttr addCheaper(SensitivityAttr score,
                                  std::optional<double> weightError,
                                  std::optional<double> layerError) {
  auto round = [](std::optional<double> error) {
    return error ? std::optional(Score(*error)) : std::nullopt;
  };
  return SensitivityAttr::get(
      score.getContext(), score.getScore(), score.getMetric(), score.getDepth(),
      score.getOutputError(), score.getRounding(), score.getClipping(),
      score.getLow(), score.getHigh(), round(weightError), round(layerError),
      score.getMetrics());
}

/// Returns the trial that quantizes the operands of `product`: by the round
/// trips that give them, or else as `assumed` if there is such a scheme.
static std::optional<Trial> quantizeProduct(Operation *product,
                                            const Sweep &sweep,
                                            std::optional<SchemeWord> assumed) {
  Trial trial;
  for (Value operand : product->getOperands().take_front(2)) {
    Operation *op = operand.getDefiningOp();
    while (isa_and_present<tensor::CastOp, tensor::CollapseShapeOp,
                           tensor::ExpandShapeOp, linalg::TransposeOp>(op))
      op = op->getOperand(0).getDefiningOp();
    Operation *start = op ? getRoundTripStart(op) : nullptr;
    if (llvm::is_contained(sweep.getRoundTrips(), start))
      trial.roundTrips.push_back(start);
  }
  if (!trial.roundTrips.empty())
    assumed.emplace().kind = SchemeWord::Kind::F32;
  if (!assumed)
    return std::nullopt;
  trial.products.emplace_back(product, *assumed);
  return trial;
}

/// Returns a trial for each layer, each round trip, and each product that is
/// quantized.
static std::vector<Trial> listSingleTrials(const Sweep &sweep,
                                           ArrayRef<LayerSchemes> schemes) {
  std::vector<Trial> trials;
  std::optional<SchemeWord> dynamic;
  for (auto [index, own] : llvm::enumerate(schemes)) {
    trials.emplace_back().layers.emplace(index, own);
    if (own.assumesInput && own.mode == ActivationMode::Dynamic)
      dynamic = own.activations;
  }
  for (Operation *op : sweep.getRoundTrips())
    trials.emplace_back().roundTrips.push_back(op);
  for (Operation *op : sweep.getProducts())
    if (std::optional<Trial> trial = quantizeProduct(op, sweep, dynamic))
      trials.push_back(std::move(*trial));
  return trials;
}

TrialLists qopt::listTrials(const Sweep &sweep, ArrayRef<LayerSchemes> schemes,
                            Depth depth) {
  TrialLists trials;
  std::vector<Trial> singles = listSingleTrials(sweep, schemes);
  if (depth == Depth::Calibration || sweep.canSplit())
    trials.local = singles;
  if (depth != Depth::Measured)
    return trials;
  trials.output = std::move(singles);
  Trial &whole = trials.output.emplace_back();
  for (auto [index, own] : llvm::enumerate(schemes))
    whole.layers.emplace(index, own);
  llvm::append_range(whole.roundTrips, sweep.getRoundTrips());
  return trials;
}

/// Correlates the cheaper score that `getCheap` reads with the measured ones.
static SensitivityResults::Correlation
correlate(ArrayRef<SensitivityAttr> layers,
          std::optional<Score> (SensitivityAttr::*getCheap)() const) {
  std::vector<double> cheap, ranks, divergences;
  for (SensitivityAttr layer : layers) {
    std::optional<Score> score = (layer.*getCheap)();
    if (!score)
      return {};
    cheap.push_back(*score);
    ranks.push_back(
        static_cast<double>(llvm::count_if(layers, [&](SensitivityAttr other) {
          return other.getRank() < layer.getRank();
        })));
    MetricsAttr metrics = layer.getMetrics();
    EstimateAttr divergence =
        metrics.getKl() ? metrics.getKl() : metrics.getRelativeError();
    divergences.push_back(divergence ? divergence.getValue() : Score());
  }
  return {getRankCorrelation(cheap, ranks),
          getRankCorrelation(cheap, divergences)};
}

/// Runs `trials`, the last of which is the whole model, and returns the scores
/// of the others.
static FailureOr<std::vector<SensitivityAttr>>
measure(ArrayRef<Trial> trials, SensitivityResults &results) {
  Sweep &sweep = *results.sweep;
  FailureOr<std::vector<OutputComparison>> comparisons = sweep.measure(trials);
  if (failed(comparisons))
    return failure();

  std::vector<SensitivityAttr> scores;
  for (const OutputComparison &comparison : ArrayRef(*comparisons).drop_back())
    scores.push_back(sweep.score(comparison));
  results.entry = sweep.getRunner().getEntry();
  results.model = sweep.score(comparisons->back());
  results.metrics = comparisons->back().getMetrics();
  results.positions = comparisons->back().getNumPositions();
  if (results.metrics.floatAccuracy)
    results.floatAccuracy = results.metrics.floatAccuracy->value;
  return scores;
}

static LogicalResult scoreWithData(const ModelParts &parts,
                                   ArrayRef<LayerSchemes> schemes,
                                   ArrayRef<std::optional<double>> weightErrors,
                                   Depth depth, SensitivityResults &results) {
  Sweep &sweep = *results.sweep;
  results.samples = sweep.getRunner().getData().getNumSamples();
  TrialLists trials = listTrials(sweep, schemes, depth);
  for (const Trial &trial :
       depth == Depth::Measured ? trials.output : trials.local)
    if (!trial.products.empty())
      results.products.emplace_back(trial.products.front().first, nullptr);
  FailureOr<std::vector<SensitivityAttr>> scores =
      std::vector<SensitivityAttr>();
  if (depth == Depth::Measured)
    scores = measure(trials.output, results);
  FailureOr<std::vector<double>> local = std::vector<double>();
  if (succeeded(scores) && (depth == Depth::Calibration || sweep.canSplit()))
    local = sweep.measureLocally(trials.local);
  if (failed(scores) || failed(local))
    return failure();

  size_t next = 0;
  auto takeScore = [&](std::optional<double> weightError) {
    size_t at = next++;
    if (depth == Depth::Measured)
      return addCheaper((*scores)[at], weightError,
                        local->empty() ? std::nullopt
                                       : std::optional((*local)[at]));
    return addCheaper(SensitivityAttr::get(parts.getModule().getContext(),
                                           (*local)[at], Metric::RelativeError,
                                           Depth::Calibration),
                      weightError, std::nullopt);
  };
  std::vector<SensitivityAttr> quantized;
  for (auto [layer, own, error] :
       llvm::zip_equal(parts.getLayers(), schemes, weightErrors)) {
    results.layers.push_back(takeScore(error));
    if (own.isAssumed() || isQuantized(layer))
      quantized.push_back(results.layers.back());
  }
  ArrayRef<Operation *> bareOps = parts.getBareOps();
  for (Operation *op : sweep.getRoundTrips())
    results.bareOps[llvm::find(bareOps, op) - bareOps.begin()] =
        takeScore(std::nullopt);
  for (auto &product : results.products)
    product.second = takeScore(std::nullopt);

  if (depth == Depth::Measured) {
    results.weightsCorrelation =
        correlate(quantized, &SensitivityAttr::getWeightError);
    results.calibrationCorrelation =
        correlate(quantized, &SensitivityAttr::getLayerError);
  }
  return success();
}

//===----------------------------------------------------------------------===//
// Choosing the depth
//===----------------------------------------------------------------------===//

FailureOr<Depth> qopt::chooseDepth(const ModelParts &parts,
                                   const SensitivityOptions &options) {
  auto complain = [&] { return emitError(parts.getModule().getLoc()); };
  bool hasData = !options.runner.data.data.empty();
  const Layer *quantized = llvm::find_if(parts.getLayers(), isQuantized);
  bool lacksFloat = quantized != parts.getLayers().end() && !options.reference;
  Depth deepest = lacksFloat ? Depth::Analytic : Depth::Weights;
  Depth depth = options.depth.value_or(hasData ? Depth::Measured : deepest);

  if (depth >= Depth::Calibration && !hasData)
    return complain() << "depth=" << stringifyDepth(depth) << " needs data=";
  if (!options.runner.data.labels.empty() && !hasData)
    return complain() << "labels= needs data=";
  if (options.metric.value_or(Metric::RelativeError) != Metric::RelativeError &&
      depth != Depth::Measured)
    return complain() << "metric=" << stringifyMetric(*options.metric)
                      << " needs data= and depth=measured";
  if (depth != Depth::Analytic && lacksFloat)
    return refuseWithoutReference(*quantized);
  return depth;
}

SweepOptions qopt::getSweepOptions(const SensitivityOptions &options,
                                   Depth depth) {
  SweepOptions settings = options;
  // No output is scored at this depth, so any result will do.
  if (depth == Depth::Calibration)
    settings.metric = Metric::RelativeError;
  return settings;
}

FailureOr<SensitivityResults> qopt::scoreParts(const ModelParts &parts,
                                               ArrayRef<LayerSchemes> schemes,
                                               ModuleOp reference, Depth depth,
                                               std::unique_ptr<Sweep> sweep,
                                               bool addsWeightErrors) {
  FailureOr<std::vector<FloatTensor>> originals = std::vector<FloatTensor>();
  if (reference)
    originals = matchReference(parts.getLayers(), reference);
  if (failed(originals))
    return failure();

  SensitivityResults results;
  results.sweep = std::move(sweep);
  for (Operation *op : parts.getBareOps())
    results.bareOps.push_back(scoreOp(op));

  std::vector<std::optional<double>> weightErrors(schemes.size());
  for (auto [index, layer] : llvm::enumerate(parts.getLayers())) {
    if (depth != Depth::Analytic && addsWeightErrors)
      weightErrors[index] = getWeightError(
          layer, schemes[index], reference ? &(*originals)[index] : nullptr);
    if (results.sweep)
      continue;
    FailureOr<SensitivityAttr> score =
        depth == Depth::Analytic ? scoreSteps(layer, schemes[index])
                                 : scoreWeight(layer, weightErrors[index]);
    if (failed(score))
      return failure();
    results.layers.push_back(*score);
  }
  if (results.sweep &&
      failed(scoreWithData(parts, schemes, weightErrors, depth, results)))
    return failure();
  return results;
}

FailureOr<SensitivityResults>
mlir::qopt::analyzeSensitivity(const ModelParts &parts,
                               ArrayRef<LayerSchemes> schemes,
                               const SensitivityOptions &options) {
  FailureOr<Depth> depth = chooseDepth(parts, options);
  if (failed(depth))
    return failure();
  FailureOr<std::unique_ptr<Sweep>> sweep = std::unique_ptr<Sweep>();
  if (*depth >= Depth::Calibration)
    sweep = Sweep::create(parts, getSweepOptions(options, *depth));
  if (failed(sweep))
    return failure();
  return scoreParts(parts, schemes, options.reference, *depth,
                    std::move(*sweep));
}
