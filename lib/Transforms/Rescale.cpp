//===- Rescale.cpp - Applies AWQ and SmoothQuant --------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Transforms/Rescale.h"

#include "Algorithms/Scaling.h"
#include "Dialect/Folding.h"
#include "Support/Errors.h"
#include "Support/Progress.h"
#include "Transforms/BatchNorm.h"
#include "Transforms/ChannelFold.h"
#include "Transforms/MomentProbes.h"
#include "Transforms/RescaleGroups.h"
#include "Transforms/RewriteUtils.h"
#include "qopt/Support/Job.h"
#include "qopt/Transforms/Calibrate.h"
#include "llvm/ADT/ScopeExit.h"
#include "llvm/ADT/StringSet.h"

#include <deque>

using namespace mlir;
using namespace mlir::qopt;

namespace {
/// A group, and the scale of each of its channels.
struct ScaledGroup {
  std::vector<RescaledLayer> members;
  std::vector<float> scales;
};

class Rescaler final : public FoldableWeights {
public:
  Rescaler(ModuleOp module, MutableArrayRef<Layer> layers,
           ArrayRef<const LayerConfig *> configs);

  LogicalResult chooseScales(MomentSource getMoments, Arithmetic arithmetic);
  LogicalResult measureDividedInputs(const ModelRunnerOptions &options);
  std::vector<WeightFactors> apply();

  const Layer *getLayer(Operation *op) const override {
    return layerByOp.lookup(op);
  }
  bool canDivideRows(const Layer &layer,
                     ArrayRef<float> divisors) const override;
  void divideRows(const Layer &layer, ArrayRef<float> divisors) override;

private:
  void divideInputs(const ScaledGroup &group);
  void divideLookup(const RescaledLayer &member, ArrayRef<float> scales);
  void updateObserver(const RescaledLayer &member);
  void scaleFloatWeights();
  std::vector<float> getRigidNormScales(size_t i) const;

  ModuleOp module;
  MutableArrayRef<Layer> layers;
  /// Null also for a weight that is not finite, and so gets no codes.
  SmallVector<const LayerConfig *> configs;
  DenseMap<Operation *, const Layer *> layerByOp;
  std::vector<ScaledGroup> groups;
  std::vector<WeightFactors> factors;
  /// By layer, a name for an observer of its divided input, and what it saw.
  DenseMap<size_t, std::pair<std::string, StatisticsAttr>> measured;
};
} // namespace

Rescaler::Rescaler(ModuleOp module, MutableArrayRef<Layer> layers,
                   ArrayRef<const LayerConfig *> wanted)
    : module(module), layers(layers), configs(wanted), factors(layers.size()) {
  for (auto [layer, config] : llvm::zip_equal(layers, configs)) {
    layerByOp[layer.op] = &layer;
    if (givesCodes(config) && layer.hasFloatWeight() &&
        errorToBool(checkStorable(layer.getMatrix(), config->weights)))
      config = nullptr;
  }
}

//===----------------------------------------------------------------------===//
// Choosing and measuring
//===----------------------------------------------------------------------===//

static ScaledLayer getScaledLayer(const Layer &layer, const LayerConfig &config,
                                  const RescaledLayer &member,
                                  const Moments *moments) {
  ScaledLayer scaled{layer.getMatrix(), config.weights, std::nullopt, moments,
                     member.columnChannels};
  scaled.rounding = config.algorithm.rounding;
  scaled.format = *getFloatFormat(layer.elementType);
  if (!layer.input)
    return scaled;
  FloatFormat input = *getFloatFormat(getElementTypeOrSelf(layer.input->get()));
  if (input == FloatFormat::F16 || scaled.format == FloatFormat::F32)
    scaled.format = input;
  if (config.activations != ActivationMode::None) {
    scaled.activations = config.getActivationWord();
    // A convolution has one scale for a whole sample.
    if (layer.kind == LayerKind::Convolution)
      scaled.activations->grain = SchemeWord::Grain::Tensor;
  }
  return scaled;
}

LogicalResult Rescaler::chooseScales(MomentSource getMoments,
                                     Arithmetic arithmetic) {
  std::vector<RescaleGroup> found = findRescaleGroups(layers, configs);
  ProgressBar progress("choosing column scales",
                       static_cast<int64_t>(found.size()));
  for (RescaleGroup &group : found) {
    if (failed(report(checkCancelled(), module.getLoc())))
      return failure();
    llvm::scope_exit advance([&] { progress.advance(1); });
    std::deque<Moments> moments;
    std::vector<ScaledLayer> scaled;
    for (const RescaledLayer &member : group.members) {
      const Moments *own = nullptr;
      if (member.use) {
        FailureOr<std::optional<Moments>> loaded = getMoments(member.index);
        if (failed(loaded))
          return failure();
        std::optional<Moments> &known = *loaded;
        if (!known || known->getCount() == 0)
          break;
        own = &moments.emplace_back(std::move(*known));
      }
      scaled.push_back(getScaledLayer(layers[member.index],
                                      *configs[member.index], member, own));
      scaled.back().arithmetic = arithmetic;
    }
    // The data never reaches some member.
    if (scaled.size() != group.members.size())
      continue;
    std::vector<float> scales = chooseChannelScales(scaled, group.rescaling);
    if (scales.empty())
      continue;
    for (auto [member, layer] : llvm::zip_equal(group.members, scaled))
      factors[member.index].columns = getColumnScales(layer, scales);
    groups.push_back({std::move(group.members), std::move(scales)});
  }
  return success();
}

/// Divides the value that `member` reads, just after its definition.
static Value createDividedInput(const RescaledLayer &member,
                                ArrayRef<float> scales) {
  Value input = member.use->get();
  Location loc = member.use->getOwner()->getLoc();
  OpBuilder builder(input.getContext());
  builder.setInsertionPointAfterValue(input);
  return createChannelProduct(builder, loc, input, member.map,
                              createReciprocals(builder, loc,
                                                getElementTypeOrSelf(input),
                                                member.map, scales));
}

/// The model is not whole again until the caller has scaled its weights, so the
/// inputs are measured beforehand, on branches that lead nowhere.
LogicalResult
Rescaler::measureDividedInputs(const ModelRunnerOptions &options) {
  llvm::StringSet<> taken;
  module.walk([&](ObserveOp observer) { taken.insert(observer.getName()); });
  SmallVector<ObserveOp> probes;
  SmallVector<size_t> probed;
  for (const auto &[members, scales] : groups) {
    DenseMap<Value, Value> divided;
    for (const RescaledLayer &member : members) {
      if (!member.use ||
          configs[member.index]->activations != ActivationMode::Static)
        continue;
      Value &input = divided[member.use->get()];
      if (!input)
        input = createDividedInput(member, scales);
      std::string name = layers[member.index].name + "_rescaled";
      while (!taken.insert(name).second)
        name += '_';
      OpBuilder builder(member.use->getOwner());
      probes.push_back(ObserveOp::create(builder, input.getLoc(), input, name,
                                         StatisticsAttr()));
      probed.push_back(member.index);
    }
  }
  if (probes.empty())
    return success();
  LogicalResult result = calibrate(module, probes, options);
  for (auto [i, probe] : llvm::zip_equal(probed, probes)) {
    measured[i] = {probe.getName().str(), probe.getStatisticsAttr()};
    Value input = probe.getInput();
    probe.erase();
    eraseUnused(input);
  }
  return result;
}

//===----------------------------------------------------------------------===//
// Rewriting
//===----------------------------------------------------------------------===//

/// Whether `use` is the only one of the constant that `view` rearranges.
static bool ownsConstant(OpOperand &use, const WeightView &view) {
  auto isReadOnce = [](Value value) {
    return llvm::count_if(value.getUses(), readsElements) == 1;
  };
  return isReadOnce(use.get()) && llvm::all_of(view.chain, [&](Operation *op) {
           return isReadOnce(op->getOperand(0));
         });
}

/// Whether each row has scales of its own, in a type of wide range.
static bool absorbsRowFactors(const SchemeWord &word) {
  return word.grain != SchemeWord::Grain::Tensor &&
         word.format.scaleType != ScaleType::F8E4M3FN;
}

bool Rescaler::canDivideRows(const Layer &layer,
                             ArrayRef<float> divisors) const {
  constexpr float kLargestWeight = 0x1p100F;
  size_t index = &layer - layers.data();
  if (!layer.hasFloatWeight() || !ownsConstant(*layer.weight, layer.view) ||
      llvm::any_of(layers, [&](const Layer &other) {
        return &other != &layer && other.constant == layer.constant;
      }))
    return false;
  FloatTensor matrix = layer.getMatrix();
  const LayerConfig *config = configs[index];
  if (givesCodes(config))
    return absorbsRowFactors(config->weights) &&
           getLargestMagnitude(matrix) <= kLargestWeight;
  // A conversion to f16 could overflow, and an extended constant would grow.
  if ((config && config->weights.kind != layer.weightWord.kind) ||
      layer.constant.getElementType() != layer.elementType)
    return false;
  FloatFormat format = *getFloatFormat(layer.elementType);
  std::vector<float> row(layer.columns);
  for (int64_t i = 0; i < layer.rows; ++i) {
    matrix.read(i, 1, 0, layer.columns, row.data());
    if (!llvm::all_of(row, [&](float weight) {
          return dividesExactly(weight, divisors[i], format);
        }))
      return false;
  }
  return true;
}

void Rescaler::divideRows(const Layer &layer, ArrayRef<float> divisors) {
  std::vector<float> &rows = factors[&layer - layers.data()].rows;
  rows.resize(divisors.size(), 1);
  for (auto [factor, divisor] : llvm::zip_equal(rows, divisors))
    factor /= divisor;
}

/// Whether all that reads `value`, or a reshape of it, is among `uses`.
static bool isReadOnlyBy(Value value, const DenseSet<OpOperand *> &uses) {
  return llvm::all_of(value.getUses(), [&](OpOperand &use) {
    Operation *user = use.getOwner();
    return !readsElements(use) || uses.contains(&use) ||
           (ChannelMap::isReshape(user) &&
            isReadOnlyBy(user->getResult(0), uses));
  });
}

void Rescaler::divideInputs(const ScaledGroup &group) {
  DenseSet<OpOperand *> done;
  for (const RescaledLayer &first : group.members) {
    if (!first.use || done.contains(first.use))
      continue;
    SmallVector<const RescaledLayer *> readers;
    DenseSet<OpOperand *> uses;
    for (const RescaledLayer &member : group.members) {
      if (member.root == first.root && member.rootMap == first.rootMap) {
        readers.push_back(&member);
        uses.insert(member.use);
      }
    }
    done.insert_range(uses);
    if (isReadOnlyBy(first.root, uses) &&
        succeeded(foldDivision(first.root, first.rootMap, group.scales, *this)))
      continue;
    DenseMap<Value, Value> divided;
    for (const RescaledLayer *member : readers) {
      Value &input = divided[member->use->get()];
      if (!input)
        input = createDividedInput(*member, group.scales);
      member->use->set(input);
    }
  }
}

/// The table is scaled for the matmul that shares it, so each entry that is
/// looked up is divided again.
void Rescaler::divideLookup(const RescaledLayer &member,
                            ArrayRef<float> scales) {
  const Layer &layer = layers[member.index];
  Operation *reader = layer.weight->getOwner();
  Value result = reader->getResult(0);
  auto uses = llvm::to_vector(llvm::make_pointer_range(result.getUses()));
  int64_t dim =
      llvm::max_element(member.map.periods) - member.map.periods.begin();
  Location loc = reader->getLoc();
  OpBuilder builder(layer.op);
  Value reciprocals =
      createReciprocals(builder, loc, layer.elementType, member.map, scales);
  builder.setInsertionPointAfter(reader);
  Value product;
  if (auto extract = dyn_cast<tensor::ExtractOp>(reader)) {
    Value factor = tensor::ExtractOp::create(builder, loc, reciprocals,
                                             extract.getIndices()[dim]);
    product = arith::MulFOp::create(builder, loc, result, factor);
  } else {
    // The table's dimensions come last, with or without those of the entries.
    auto gather = cast<tensor::GatherOp>(reader);
    int64_t rank = gather.getResultType().getRank();
    int64_t first = gather.getIndicesType().getRank() - 1;
    if (rank < first + gather.getSourceType().getRank())
      dim -= llvm::count_if(gather.getGatherDims(),
                            [&](int64_t entry) { return entry < dim; });
    SmallVector<int64_t> periods(rank, 1);
    periods[first + dim] = layer.columns;
    product = createChannelProduct(builder, loc, result,
                                   ChannelMap::enumerate(periods), reciprocals);
  }
  for (OpOperand *use : uses)
    use->set(product);
}

/// Gives the observer of `member` the new statistics, or drops the old.
void Rescaler::updateObserver(const RescaledLayer &member) {
  const Layer &layer = layers[member.index];
  auto [name, statistics] = measured.lookup(member.index);
  if (ObserveOp observer = layer.getObserver()) {
    observer.setStatisticsAttr(statistics);
  } else if (statistics) {
    OpBuilder builder(layer.op);
    layer.input->set(ObserveOp::create(builder, layer.op->getLoc(),
                                       layer.input->get(), name, statistics));
  }
}

static TypedAttr makeScaledWeight(const Layer &layer,
                                  const std::vector<float> &rowFactors) {
  FloatTensor matrix = layer.getMatrix();
  matrix.scaleRows(rowFactors);
  WeightView view{{}, {}, {layer.rowFactors, layer.columnFactors}};
  std::vector<int64_t> columnOffsets = view.getOffsets(1);
  std::vector<float> values(layer.rows * layer.columns), row(layer.columns);
  int64_t i = 0;
  for (int64_t rowOffset : view.getOffsets(0)) {
    matrix.read(i++, 1, 0, layer.columns, row.data());
    for (auto [weight, offset] : llvm::zip_equal(row, columnOffsets))
      values[rowOffset + offset] = weight;
  }
  return makeFloatsAttr(cast<ShapedType>(layer.view.source.getType()), values,
                        layer.name + "_rescaled");
}

void Rescaler::scaleFloatWeights() {
  for (auto [i, layer, own] : llvm::enumerate(layers, factors)) {
    if (givesCodes(configs[i]) || own.rows.empty())
      continue;
    TypedAttr constant = makeScaledWeight(layer, own.rows);
    replaceViewedConstant(*layer.weight, layer.view, constant);
    layer.view = *WeightView::trace(layer.weight->get());
    layer.constant = cast<ElementsAttr>(constant);
    layer.contraction->view = layer.view;
    // The name may have come from the old constant.
    layer.op->setAttr(QOptDialect::kNameAttrName,
                      StringAttr::get(module.getContext(), layer.name));
    own = {};
  }
}

/// What batch norm would multiply the rows of a layer by, if their scales could
/// not follow.
std::vector<float> Rescaler::getRigidNormScales(size_t i) const {
  if (!givesCodes(configs[i]) || absorbsRowFactors(configs[i]->weights))
    return {};
  std::optional<BatchNorm> norm = BatchNorm::match(layers[i]);
  return norm ? norm->getRowScales() : std::vector<float>();
}

std::vector<WeightFactors> Rescaler::apply() {
  auto normScales =
      llvm::map_to_vector(llvm::seq(layers.size()),
                          [&](size_t i) { return getRigidNormScales(i); });
  for (const ScaledGroup &group : groups) {
    divideInputs(group);
    for (const RescaledLayer &member : group.members) {
      if (member.use)
        updateObserver(member);
      else
        divideLookup(member, group.scales);
    }
  }
  scaleFloatWeights();
  for (auto [i, own] : llvm::enumerate(factors))
    own.keepsNormApart = getRigidNormScales(i) != normScales[i];
  return std::move(factors);
}

FailureOr<std::vector<WeightFactors>>
qopt::rescaleLayers(ModuleOp module, MutableArrayRef<Layer> layers,
                    ArrayRef<const LayerConfig *> configs,
                    MomentSource getMoments,
                    const ModelRunnerOptions &options) {
  if (llvm::none_of(configs, [](const LayerConfig *config) {
        return config && config->algorithm.rescaling != Rescaling::None;
      }))
    return std::vector<WeightFactors>(layers.size());
  Rescaler rescaler(module, layers, configs);
  if (failed(rescaler.chooseScales(getMoments,
                                   chooseArithmetic(options.evaluator))) ||
      failed(rescaler.measureDividedInputs(options)))
    return failure();
  return rescaler.apply();
}
