//===- RescaleGroups.cpp - Layers that share scales -----------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Transforms/RescaleGroups.h"

#include "Support/Errors.h"
#include "qopt/Model/LayerOpInterface.h"
#include "llvm/ADT/IntEqClasses.h"
#include "llvm/ADT/MapVector.h"

using namespace mlir;
using namespace mlir::qopt;

/// The source offset of each column of the weight.
static std::vector<int64_t> getColumnOffsets(const Layer &layer) {
  return WeightView{{}, {}, {layer.columnFactors}}.getOffsets(0);
}

/// The extent of a dimension of a weight, or 0 if it has a broadcast.
static int64_t getStoredExtent(const WeightView::Dim &factors) {
  int64_t extent = 1;
  for (WeightView::Factor factor : factors)
    extent *= factor.stride == 0 ? 0 : factor.size;
  return extent;
}

/// A lookup has a channel for each column.
static llvm::Error describeLookup(const Layer &layer, RescaledLayer &member) {
  if (isa<LayerOpInterface>(layer.op))
    return makeError("it is a lookup of another dialect");
  std::vector<int64_t> offsets = getColumnOffsets(layer);
  for (auto [dim, factors] : llvm::enumerate(layer.view.dims)) {
    if (getStoredExtent(factors) != layer.columns ||
        layer.view.getOffsets(dim) != offsets)
      continue;
    SmallVector<int64_t> periods(layer.view.dims.size(), 1);
    periods[dim] = layer.columns;
    member.map = ChannelMap::enumerate(periods);
    member.columnChannels = member.map.channels;
    return llvm::Error::success();
  }
  return makeError("its entries have several dimensions");
}

/// The channels are the positions of the sum, apart from those in a window.
/// They are numbered as they first occur among the columns.
static llvm::Error describeSum(const Layer &layer, RescaledLayer &member) {
  const Contraction &contraction = *layer.contraction;
  for (unsigned dim : contraction.getWeightDims(contraction.groups))
    if (!layer.view.dims[dim].empty())
      return makeError("its groups of outputs have separate inputs");

  AffineMap inputMap = contraction.getInputMap();
  SmallVector<int64_t> periods(inputMap.getNumResults(), 1);
  SmallVector<unsigned> window = contraction.reductions, loops;
  for (auto [period, expr] : llvm::zip_equal(periods, inputMap.getResults())) {
    auto loop = dyn_cast<AffineDimExpr>(expr);
    if (!loop || !llvm::is_contained(window, loop.getPosition()))
      continue;
    llvm::erase(window, loop.getPosition());
    loops.push_back(loop.getPosition());
    period = getStoredExtent(
        layer.view.dims[contraction.getWeightDims(loops.back()).front()]);
  }
  llvm::append_range(loops, window);
  SmallVector<unsigned> dims = contraction.getWeightDims(loops);
  if (llvm::any_of(dims, [&](unsigned dim) {
        return getStoredExtent(layer.view.dims[dim]) == 0;
      }))
    return makeError("its weight is broadcast along the sum");

  int64_t count = llvm::product_of(periods);
  DenseMap<int64_t, int64_t> positionAtOffset;
  for (auto [i, offset] : llvm::enumerate(layer.view.getOffsets(dims)))
    positionAtOffset[offset] =
        static_cast<int64_t>(i) / (layer.columns / count);
  member.map = {periods, std::vector<int32_t>(count, ChannelMap::kNone)};
  int32_t next = 0;
  for (int64_t offset : getColumnOffsets(layer)) {
    int32_t &channel = member.map.channels[positionAtOffset.at(offset)];
    if (channel == ChannelMap::kNone)
      channel = next++;
    member.columnChannels.push_back(channel);
  }
  return llvm::Error::success();
}

static llvm::Error describeMember(const Layer &layer, RescaledLayer &member) {
  if (!layer.hasFloatWeight())
    return makeError("its weight is already quantized");
  if (!layer.contraction)
    return describeLookup(layer, member);
  if (layer.activationMode != ActivationMode::None)
    return makeError("its input is already quantized");
  if (llvm::Error error = describeSum(layer, member))
    return error;

  member.use = layer.input;
  if (ObserveOp observer = layer.getObserver();
      observer && observer->hasOneUse())
    member.use = &observer.getInputMutable();
  member.root = member.use->get();
  member.rootMap = member.map;
  while (ChannelMap::isReshape(member.root.getDefiningOp())) {
    Operation *reshape = member.root.getDefiningOp();
    std::optional<ChannelMap> before = member.rootMap.beforeReshape(reshape);
    if (!before)
      break;
    member.root = reshape->getOperand(0);
    member.rootMap = std::move(*before);
  }
  return llvm::Error::success();
}

static void remarkUnscaled(const Layer &layer, const Twine &reason) {
  emitRemark(layer.op->getLoc())
      << "layer '" << layer.name << "' is not rescaled: " << reason;
}

namespace {
class GroupFinder {
public:
  GroupFinder(ArrayRef<Layer> layers, ArrayRef<const LayerConfig *> configs)
      : layers(layers), configs(configs), members(layers.size()) {}
  std::vector<RescaleGroup> run();

private:
  /// A lookup asks for none: it has no input to divide.
  Rescaling getRescaling(size_t i) const {
    return givesCodes(configs[i]) && layers[i].contraction
               ? configs[i]->algorithm.rescaling
               : Rescaling::None;
  }
  bool shareStorage(size_t i, size_t j) const;
  bool canShareScales(size_t i, size_t j) const;
  void describeMembers();

  ArrayRef<Layer> layers;
  ArrayRef<const LayerConfig *> configs;
  std::vector<std::optional<RescaledLayer>> members;
};
} // namespace

/// Whether the model would hold one copy of the codes of two layers.
bool GroupFinder::shareStorage(size_t i, size_t j) const {
  const Layer &a = layers[i], &b = layers[j];
  return a.constant == b.constant && a.hasFloatWeight() && b.hasFloatWeight() &&
         givesCodes(configs[i]) && givesCodes(configs[j]) &&
         stringify(configs[i]->weights) == stringify(configs[j]->weights) &&
         a.getMatrix() == b.getMatrix();
}

/// Whether layer `j` can take the scales of member `i`, to which it is tied.
bool GroupFinder::canShareScales(size_t i, size_t j) const {
  return members[j] &&
         members[i]->columnChannels == members[j]->columnChannels &&
         (!layers[j].contraction || getRescaling(i) == getRescaling(j));
}

void GroupFinder::describeMembers() {
  for (auto [i, layer] : llvm::enumerate(layers)) {
    bool asks = getRescaling(i) != Rescaling::None;
    if (!asks && (!givesCodes(configs[i]) || layer.contraction))
      continue;
    RescaledLayer member;
    member.index = i;
    if (llvm::Error error = describeMember(layer, member)) {
      std::string reason = toString(std::move(error));
      if (asks)
        remarkUnscaled(layer, reason);
      continue;
    }
    members[i] = std::move(member);
  }
  // Scales are not worth a second copy of a weight.
  SmallVector<size_t> refused;
  for (size_t i : llvm::seq(layers.size())) {
    if (!members[i] || !layers[i].contraction)
      continue;
    for (size_t j : llvm::seq(layers.size())) {
      if (!shareStorage(i, j) || canShareScales(i, j))
        continue;
      remarkUnscaled(layers[i], "it shares its weight with layer '" +
                                    layers[j].name +
                                    "', which cannot take the same scales");
      refused.push_back(i);
      break;
    }
  }
  for (size_t i : refused)
    members[i].reset();
}

std::vector<RescaleGroup> GroupFinder::run() {
  describeMembers();
  llvm::IntEqClasses classes(layers.size());
  for (size_t i : llvm::seq(layers.size())) {
    for (size_t j : llvm::seq(i)) {
      const std::optional<RescaledLayer> &a = members[i], &b = members[j];
      if (a && b &&
          (shareStorage(i, j) ||
           (a->root && a->root == b->root && a->rootMap == b->rootMap &&
            getRescaling(i) == getRescaling(j))))
        classes.join(i, j);
    }
  }
  llvm::MapVector<unsigned, RescaleGroup> byLeader;
  for (auto [i, member] : llvm::enumerate(members)) {
    if (!member)
      continue;
    RescaleGroup &group = byLeader[classes.findLeader(i)];
    if (member->use)
      group.rescaling = getRescaling(i);
    group.members.push_back(std::move(*member));
  }
  std::vector<RescaleGroup> groups;
  for (RescaleGroup &group : llvm::make_second_range(byLeader))
    if (group.rescaling != Rescaling::None)
      groups.push_back(std::move(group));
  return groups;
}

std::vector<RescaleGroup>
qopt::findRescaleGroups(ArrayRef<Layer> layers,
                        ArrayRef<const LayerConfig *> configs) {
  return GroupFinder(layers, configs).run();
}
