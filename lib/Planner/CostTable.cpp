//===- CostTable.cpp - What each choice of a plan costs -------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Planner/CostTable.h"

#include "Analysis/Shapes.h"
#include "Analysis/Size/StoredSize.h"
#include "Planner/AllowedSchemes.h"
#include "Planner/Candidates.h"
#include "Planner/Losses.h"
#include "Support/Errors.h"
#include "Transforms/BatchNorm.h"
#include "qopt/Analysis/Size.h"
#include "qopt/Analysis/Speed.h"
#include "qopt/Analysis/Sweep.h"
#include "qopt/Transforms/QuantizeModel.h"
#include "llvm/ADT/StringMap.h"

#include <cmath>

using namespace mlir;
using namespace mlir::qopt;
using Freedom = LayerGroup::Freedom;

Price CostTable::getOriginal() const {
  Price price = rest;
  for (const LayerGroup &group : groups)
    price += group.original;
  return price;
}

Price CostTable::getPrice(ArrayRef<size_t> choice) const {
  Price price = rest;
  for (auto [group, option] : llvm::zip_equal(groups, choice))
    price += group.options[option].price;
  return price;
}

double CostTable::getError(double loss) const {
  return hasScores ? loss : std::sqrt(loss);
}

//===----------------------------------------------------------------------===//
// Groups and their options
//===----------------------------------------------------------------------===//

static std::vector<LayerGroup> findTiedGroups(ArrayRef<Layer> layers) {
  std::vector<LayerGroup> groups;
  std::vector<size_t> groupOf;
  for (size_t index : llvm::seq(layers.size())) {
    size_t first = getFirstTiedLayer(layers, index);
    groupOf.push_back(first == index ? groups.size() : groupOf[first]);
    if (first == index)
      groups.emplace_back();
    groups[groupOf.back()].layers.push_back(index);
  }
  return groups;
}

static LayerConfig leaveAsItIs(const Layer &layer) {
  LayerConfig config;
  config.weights = layer.weightWord;
  return config;
}

/// Drops from `config` what means nothing for `layer`.
static LayerConfig fitToLayer(LayerConfig config, const Layer &layer) {
  if (!layer.input) {
    config.activations = ActivationMode::None;
    config.activationWord.reset();
  }
  // A wider float type would only cost bytes.
  if (config.weights.kind == SchemeWord::Kind::F32)
    config.weights = layer.weightWord;
  return config;
}

namespace {
/// Gives one group its options.
class OptionFinder {
public:
  OptionFinder(ArrayRef<Layer> layers, LayerGroup &group,
               const AllowedSchemes &allowed)
      : layers(layers), group(group), allowed(allowed) {}

  LogicalResult run(const CostOptions &options) {
    auto isExcluded = [&](size_t i) { return options.excluded.count(i) != 0; };
    auto isPinned = [&](size_t i) { return options.pins.count(i) != 0; };
    const size_t *excluded = llvm::find_if(group.layers, isExcluded);
    const size_t *pinned = llvm::find_if(group.layers, isPinned);
    if (pinned != group.layers.end() && excluded != group.layers.end()) {
      InFlightDiagnostic error = complain(*pinned) << "is pinned, but ";
      if (isExcluded(*pinned))
        return error << "also excluded";
      return error << "shares its weight with the excluded layer '"
                   << layers[*excluded].name << "'";
    }
    if (pinned != group.layers.end())
      return addPin(options.pins, *pinned);
    if (excluded == group.layers.end())
      addCandidates(options.candidates);
    if (!group.options.empty())
      return success();
    group.freedom =
        excluded == group.layers.end() ? Freedom::Unfit : Freedom::Excluded;
    GroupOption &option = group.options.emplace_back();
    for (size_t index : group.layers)
      option.configs.push_back(leaveAsItIs(layers[index]));
    std::string obstacle = findHardwareObstacle(option);
    if (group.freedom == Freedom::Unfit && !obstacle.empty())
      return complain(group.layers.front())
             << "can take no candidate"
             << (group.layers.size() > 1 ? " that suits its tied layers" : "")
             << ", and cannot stay in float: " << obstacle
             << "; use exclude= if it runs elsewhere";
    return success();
  }

private:
  InFlightDiagnostic complain(size_t index) const {
    return emitError(layers[index].op->getLoc())
           << "layer '" << layers[index].name << "' ";
  }

  std::string findHardwareObstacle(const GroupOption &option) const {
    for (auto [index, config] : llvm::zip_equal(group.layers, option.configs))
      if (std::string obstacle = allowed.findObstacle(layers[index], config);
          !obstacle.empty())
        return obstacle;
    return "";
  }

  /// Returns why the group cannot take `option`, or nothing if it can.
  std::string findObstacle(const GroupOption &option) {
    if (std::string obstacle = findHardwareObstacle(option); !obstacle.empty())
      return obstacle;
    const SchemeWord &word = option.configs.front().weights;
    // The check reads the whole weight, and depends only on the word's kind.
    auto [known, isNew] = storageObstacles.try_emplace(word.kind);
    if (isNew)
      known->second = llvm::toString(
          checkStorable(layers[group.layers.front()].getMatrix(), word));
    if (!known->second.empty())
      return known->second;
    for (auto [index, config] : llvm::zip_equal(group.layers, option.configs)) {
      if (config.activations != ActivationMode::Static)
        continue;
      ObserveOp observer = layers[index].getObserver();
      if (!observer || !observer.getStatisticsAttr() ||
          observer.getStatisticsAttr().getCount() == 0)
        return "its input has no statistics for static activations";
    }
    return "";
  }

  void addCandidates(ArrayRef<LayerConfig> candidates) {
    for (auto [position, candidate] : llvm::enumerate(candidates)) {
      GroupOption option;
      option.candidate = position;
      for (size_t index : group.layers)
        option.configs.push_back(fitToLayer(candidate, layers[index]));
      std::string obstacle = findObstacle(option);
      if (obstacle.empty())
        group.options.push_back(std::move(option));
      else
        group.refusals[position] = std::move(obstacle);
    }
  }

  LogicalResult addPin(const std::map<size_t, LayerConfig> &pins,
                       size_t first) {
    const LayerConfig &lead = pins.at(first);
    auto describeWeights = [](LayerConfig config) {
      config.activations = ActivationMode::None;
      return stringifyCandidate(config, Algorithm());
    };
    GroupOption option;
    for (size_t index : group.layers) {
      auto own = pins.find(index);
      const LayerConfig &config = own == pins.end() ? lead : own->second;
      if (describeWeights(config) != describeWeights(lead))
        return complain(index)
               << "is pinned to " << describeWeights(config)
               << ", but shares its weight with layer '" << layers[first].name
               << "', which is pinned to " << describeWeights(lead);
      option.configs.push_back(fitToLayer(config, layers[index]));
    }
    if (std::string obstacle = findObstacle(option); !obstacle.empty())
      return complain(first) << "cannot take its pin: " << obstacle;
    group.freedom = Freedom::Pinned;
    group.options.push_back(std::move(option));
    return success();
  }

  ArrayRef<Layer> layers;
  LayerGroup &group;
  const AllowedSchemes &allowed;
  std::map<SchemeWord::Kind, std::string> storageObstacles;
};
} // namespace

//===----------------------------------------------------------------------===//
// Bytes and seconds
//===----------------------------------------------------------------------===//

static LayerSchemes getSchemesUnder(const Layer &layer,
                                    const LayerConfig &config) {
  LayerSchemes schemes = assumeFromFloat(layer, config);
  schemes.assumesWeight =
      stringify(config.weights) != stringify(layer.weightWord);
  schemes.assumesInput = schemes.mode != ActivationMode::None;
  return schemes;
}

namespace {
/// Prices options with the size and the speed analysis.
class Pricer {
public:
  Pricer(const ModelParts &parts, const SpeedModel &speed,
         ArrayRef<std::string> shapes)
      : parts(parts), layers(parts.getLayers()), speed(speed), shapes(shapes),
        weightGrowth(parts) {
    for (const Layer &layer : layers)
      floats.push_back(getSchemesUnder(layer, leaveAsItIs(layer)));
  }

  double getOps() const { return speed.estimate(floats).total.cost.ops; }

  LogicalResult run(CostTable &table) {
    FailureOr<SizeResults> sizes = analyzeSize(parts, floats, shapes);
    if (failed(sizes))
      return failure();
    SpeedResults times = speed.estimate(floats);
    floatBytes = sizes->total.bytes;
    table.rest = {floatBytes, times.total.cost.getSeconds()};
    for (LayerGroup &group : table.groups) {
      for (size_t index : group.layers)
        group.original +=
            {sizes->layers[index].bytes, times.layers[index].cost.getSeconds()};
      table.rest.bytes -= group.original.bytes;
      table.rest.seconds -= group.original.seconds;
      if (failed(setBytes(group)))
        return failure();
      for (GroupOption &option : group.options)
        option.price.seconds = getSeconds(group, option);
    }
    table.rest.seconds = std::max(table.rest.seconds, 0.0);
    return success();
  }

private:
  /// Quantizing also folds batch norms, adds the scales of static inputs, and
  /// keeps a float weight that has other uses. Those bytes are alike for many
  /// options, so they are counted once for each such class.
  LogicalResult setBytes(LayerGroup &group) const {
    std::vector<FloatTensor> matrices;
    for (size_t index : group.layers)
      if (!llvm::is_contained(matrices, layers[index].getMatrix()))
        matrices.push_back(layers[index].getMatrix());

    llvm::StringMap<int64_t> otherBytes;
    for (GroupOption &option : group.options) {
      const SchemeWord &word = option.configs.front().weights;
      int64_t bytes = 0;
      for (const FloatTensor &matrix : matrices)
        bytes +=
            getWeightBytes(word, matrix.getNumRows(), matrix.getNumColumns());

      std::string kind = word.isQuantized() ? "codes" : stringify(word);
      for (const LayerConfig &config : option.configs)
        kind += config.activations == ActivationMode::Static
                    ? " " + stringify(config.getActivationWord())
                    : " ";
      if (!otherBytes.contains(kind)) {
        FailureOr<int64_t> growth = countGrowth(group, option);
        if (failed(growth))
          return failure();
        otherBytes[kind] = group.original.bytes + *growth - bytes;
      }
      option.price.bytes =
          bytes + otherBytes[kind] + getAlgorithmBytes(group, option);
    }
    return success();
  }

  /// Returns how many bytes the model gains if only `group` changes.
  FailureOr<int64_t> countGrowth(const LayerGroup &group,
                                 const GroupOption &option) const {
    std::vector<LayerSchemes> changed;
    bool rewritesOps = false;
    for (auto [index, config] : llvm::zip_equal(group.layers, option.configs)) {
      LayerSchemes &own =
          changed.emplace_back(getSchemesUnder(layers[index], config));
      own.assumesInput = own.mode == ActivationMode::Static;
      rewritesOps |= own.assumesInput || (own.weights.isQuantized() &&
                                          BatchNorm::match(layers[index]));
    }
    if (!rewritesOps)
      return weightGrowth.count(group.layers, changed);

    std::vector<LayerSchemes> schemes = floats;
    for (auto [index, own] : llvm::zip_equal(group.layers, changed))
      schemes[index] = own;
    FailureOr<SizeResults> sizes = analyzeSize(parts, schemes, shapes);
    if (failed(sizes))
      return failure();
    return sizes->total.bytes - floatBytes;
  }

  /// Returns the most that the algorithm adds: the factors of an input, and a
  /// bias, for a layer that has nothing to fold them into.
  int64_t getAlgorithmBytes(const LayerGroup &group,
                            const GroupOption &option) const {
    int64_t bytes = 0;
    for (auto [index, config] : llvm::zip_equal(group.layers, option.configs)) {
      const Layer &layer = layers[index];
      if (config.algorithm.rescaling != Rescaling::None)
        bytes += layer.columns * getElementBytes(layer.elementType);
      if (config.algorithm.biasCorrection)
        bytes += getBiasCorrectionBytes(layer);
    }
    return bytes;
  }

  /// Whether weights stay in a cache depends on all of them. A layer is priced
  /// as if the others were stored as it is.
  double getSeconds(const LayerGroup &group, const GroupOption &option) {
    LayerConfig stored;
    stored.weights = option.configs.front().weights;
    auto [footprint, isNew] = footprints.try_emplace(stringify(stored.weights));
    if (isNew)
      footprint->second = speed.getFootprint(
          llvm::map_to_vector<0>(layers, [&](const Layer &layer) {
            return assumeFromFloat(layer, stored);
          }));
    double seconds = 0;
    for (auto [index, config] : llvm::zip_equal(group.layers, option.configs))
      seconds +=
          speed
              .estimateLayer(index, getSchemesUnder(layers[index], config),
                             footprint->second)
              .cost.getSeconds();
    return seconds;
  }

  const ModelParts &parts;
  ArrayRef<Layer> layers;
  const SpeedModel &speed;
  ArrayRef<std::string> shapes;
  WeightGrowth weightGrowth;
  std::vector<LayerSchemes> floats;
  int64_t floatBytes = 0;
  llvm::StringMap<double> footprints;
};
} // namespace

/// Returns about how many operations the model takes for one sample.
static FailureOr<double> countSampleOps(const ModelParts &parts,
                                        const Roofline &roofline,
                                        const ModelRunnerOptions &options) {
  FailureOr<ModelRunner> runner =
      ModelRunner::create(parts.getModule(), options);
  if (failed(runner))
    return failure();
  auto shapes =
      getDataShapes(parts.getModule(), options.data, options.evaluator.entry);
  if (failed(shapes))
    return failure();
  FailureOr<SpeedModel> speed = SpeedModel::create(parts, *shapes, roofline);
  if (failed(speed))
    return failure();
  const DataSet &data = runner->getData();
  return Pricer(parts, *speed, *shapes).getOps() /
         static_cast<double>(llvm::divideCeilSigned(data.getNumSamples(),
                                                    data.getNumBatches()));
}

FailureOr<CostTable> qopt::buildCostTable(const ModelParts &parts,
                                          const Roofline &roofline,
                                          const CostOptions &options) {
  ArrayRef<Layer> layers = parts.getLayers();
  if (const Layer *layer = llvm::find_if(layers, isQuantized);
      layer != layers.end())
    return emitError(layer->op->getLoc())
           << "layer '" << layer->name
           << "' is already quantized; planning needs the float model";

  auto allowed = AllowedSchemes::parse(roofline.getProfile());
  if (!allowed)
    return report(allowed.takeError(), parts.getModule().getLoc());

  CostTable table;
  table.candidates = options.candidates;
  table.groups = findTiedGroups(layers);
  for (LayerGroup &group : table.groups)
    if (failed(OptionFinder(layers, group, *allowed).run(options)))
      return failure();

  CostOptions own = options;
  own.runner.data.labels.clear();
  FailureOr<SmallVector<std::string>> shapes =
      llvm::to_vector_of<std::string>(options.argumentShapes);
  if (shapes->empty())
    shapes = getDataShapes(parts.getModule(), own.runner.data,
                           own.runner.evaluator.entry);
  if (failed(shapes))
    return failure();
  FailureOr<SpeedModel> speed = SpeedModel::create(parts, *shapes, roofline);
  if (failed(speed) || failed(Pricer(parts, *speed, *shapes).run(table)))
    return failure();
  if (!options.predictsLosses)
    return table;

  FailureOr<double> sampleOps = countSampleOps(parts, roofline, own.runner);
  if (failed(sampleOps) || failed(predictLosses(parts, own, *sampleOps, table)))
    return failure();
  return table;
}
