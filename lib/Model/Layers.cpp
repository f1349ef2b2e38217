//===- Layers.cpp - The layers of a model ---------------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "qopt/Model/Layers.h"

#include "Dialect/Folding.h"
#include "Model/LayerMatcher.h"
#include "Numerics/TensorLoops.h"
#include "Support/Errors.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/IR/DialectResourceBlobManager.h"
#include "mlir/Interfaces/CallInterfaces.h"
#include "qopt/Dialect/Constants.h"
#include "llvm/ADT/StableHashing.h"
#include "llvm/ADT/StringSet.h"
#include "llvm/Support/xxhash.h"

using namespace mlir;
using namespace mlir::qopt;

StringRef qopt::stringify(LayerKind kind) {
  static constexpr StringRef kNames[] = {"matmul", "conv", "embedding"};
  return kNames[llvm::to_underlying(kind)];
}

StringRef qopt::stringify(ActivationMode mode) {
  static constexpr StringRef kNames[] = {"none", "dynamic", "static"};
  return kNames[llvm::to_underlying(mode)];
}

ObserveOp Layer::getObserver() const {
  return floatInput ? floatInput->get().getDefiningOp<ObserveOp>() : nullptr;
}

FloatTensor Layer::getMatrix() const {
  assert(hasFloatWeight() && "the weight is quantized");
  return *viewFloats(constant, {rows, columns}, rowFactors, columnFactors);
}

IntegerAttr qopt::getTieKey(ElementsAttr weight) {
  std::optional<ConstantData> data = ConstantData::get(weight);
  if (!data)
    return nullptr;
  ArrayRef<char> bytes = data->getBytes();
  auto parts = llvm::to_vector_of<uint64_t>(data->getType().getShape());
  parts.push_back(llvm::xxh3_64bits(StringRef(bytes.data(), bytes.size())));
  return Builder(weight.getContext())
      .getI64IntegerAttr(
          static_cast<int64_t>(llvm::stable_hash_combine(parts)));
}

llvm::Error qopt::checkStorable(const FloatTensor &matrix,
                                const SchemeWord &word) {
  float largest = getLargestMagnitude(matrix);
  if (word.isQuantized() && !std::isfinite(largest))
    return makeError("its weight has a NaN or an infinity");
  if (word.isQuantized() || word.kind == SchemeWord::Kind::F32)
    return llvm::Error::success();
  bool isBF16 = word.kind == SchemeWord::Kind::BF16;
  FloatLayout layout = isBF16 ? kBF16Layout : kF16Layout;
  if (!std::isfinite(widenFloat(narrowFloat(largest, layout), layout)))
    return makeError("its weight reaches {0:e3}, and {1} holds at most {2:e3}",
                     largest, isBF16 ? "bf16" : "f16", layout.maxFinite);
  return llvm::Error::success();
}

//===----------------------------------------------------------------------===//
// Names
//===----------------------------------------------------------------------===//

static StringRef getLocationName(Location loc) {
  auto named = loc->findInstanceOf<NameLoc>();
  return named ? named.getName().strref() : "";
}

/// The name of the global or the resource that holds a float weight.
static StringRef getWeightName(const Layer &layer) {
  if (!layer.hasFloatWeight())
    return "";
  Operation *op = skipExtension(layer.view.source).getDefiningOp();
  if (auto name = op->getAttrOfType<StringAttr>(QOptDialect::kNameAttrName))
    return name;
  if (auto global = op->getAttrOfType<SymbolRefAttr>("global"))
    return global.getLeafReference();
  if (op->getNumOperands() == 1)
    if (auto load = op->getOperand(0).getDefiningOp<memref::GetGlobalOp>())
      return load.getName();
  auto resource = dyn_cast<DenseResourceElementsAttr>(layer.constant);
  return resource ? resource.getRawHandle().getKey() : "";
}

/// The name that the IR gives `layer`, or an empty one.
static StringRef getGivenName(const Layer &layer) {
  auto attr = layer.op->getAttrOfType<StringAttr>(QOptDialect::kNameAttrName);
  if (attr && !attr.empty())
    return attr;
  if (layer.decoder)
    if (auto origin = layer.decoder->getAttrOfType<OriginAttr>("origin"))
      return origin.getLayer();
  StringRef name = getLocationName(layer.op->getLoc());
  return name.empty() ? getWeightName(layer) : name;
}

void qopt::keepNamesInLocations(ArrayRef<Layer> layers) {
  for (const Layer &layer : layers) {
    auto name = layer.op->getAttrOfType<StringAttr>(QOptDialect::kNameAttrName);
    if (name && !name.empty() && getLocationName(layer.op->getLoc()) != name)
      layer.op->setLoc(NameLoc::get(name, layer.op->getLoc()));
  }
}

/// Adds a number to each name that an earlier layer has, avoiding the names of
/// later ones.
static void makeNamesUnique(MutableArrayRef<Layer> layers) {
  llvm::StringSet<> taken;
  for (const Layer &layer : layers)
    taken.insert(layer.name);
  llvm::StringMap<unsigned> lastNumber;
  for (Layer &layer : layers) {
    auto [entry, isFirst] = lastNumber.try_emplace(layer.name, 0);
    if (isFirst)
      continue;
    do
      layer.name = llvm::formatv("{0}_{1}", entry->first(), ++entry->second);
    while (!taken.insert(layer.name).second);
  }
}

//===----------------------------------------------------------------------===//
// Program order
//===----------------------------------------------------------------------===//

namespace {
/// Visits each function once, where it is first called.
class LayerFinder {
public:
  ModelLayers run(ModuleOp module) {
    DenseSet<Operation *> called;
    module.walk([&](CallOpInterface call) {
      called.insert(call.resolveCallableInTable(&symbols));
    });
    for (bool rootsOnly : {true, false})
      module.walk([&](CallableOpInterface function) {
        if (!rootsOnly || !called.contains(function))
          visitOnce(function);
      });
    visitOnce(module);
    return std::move(found);
  }

private:
  /// A number for each kind of layer.
  using Counts = std::array<uint64_t, 3>;

  void visitOnce(Operation *root) {
    if (!layersRun.try_emplace(root).second)
      return;
    Counts before = position;
    root->walk<WalkOrder::PreOrder>([&](Operation *op) {
      if (op != root && isa<CallableOpInterface>(op))
        return WalkResult::skip();
      visit(op);
      return WalkResult::advance();
    });
    for (auto [count, end, begin] :
         llvm::zip(layersRun[root], position, before))
      count = end - begin;
  }

  void visit(Operation *op) {
    if (auto call = dyn_cast<CallOpInterface>(op)) {
      Operation *callee = call.resolveCallableInTable(&symbols);
      // Positions count every call, so that inlining does not change them.
      if (auto known = layersRun.find(callee); known != layersRun.end())
        for (auto [next, count] : llvm::zip(position, known->second))
          next += count;
      else if (callee)
        visitOnce(callee);
      return;
    }
    size_t first = found.layers.size(), firstSkipped = found.skipped.size();
    matchLayers(op, found);
    for (SkippedLayer &skipped : llvm::drop_begin(found.skipped, firstSkipped))
      position[llvm::to_underlying(skipped.kind)] += skipped.function ? 1 : 0;
    for (Layer &layer : llvm::drop_begin(found.layers, first)) {
      uint64_t number = position[llvm::to_underlying(layer.kind)]++;
      layer.name = getGivenName(layer);
      if (layer.name.empty())
        layer.name = llvm::formatv("{0}_{1}", stringify(layer.kind), number);
    }
  }

  ModelLayers found;
  SymbolTableCollection symbols;
  Counts position{};
  /// The layers that a call of each visited function runs.
  DenseMap<Operation *, Counts> layersRun;
};
} // namespace

ModelLayers qopt::findLayers(ModuleOp module) {
  ModelLayers found = LayerFinder().run(module);
  makeNamesUnique(found.layers);
  DenseMap<Attribute, size_t> firstUser;
  for (auto [index, layer] : llvm::enumerate(found.layers))
    if (auto [first, isNew] = firstUser.try_emplace(layer.constant, index);
        !isNew)
      layer.tiedTo = first->second;
  return found;
}
