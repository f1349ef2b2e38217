//===- StoredSize.cpp - The constants of layers and functions -------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Analysis/Size/StoredSize.h"

#include "Analysis/Size/Counts.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/IR/TypeUtilities.h"
#include "qopt/Dialect/Constants.h"

using namespace mlir;
using namespace mlir::qopt;

//===----------------------------------------------------------------------===//
// Layers
//===----------------------------------------------------------------------===//

ElementsAttr mlir::qopt::getStoredConstant(Value value) {
  if (auto unpack = value.getDefiningOp<UnpackOp>())
    value = unpack.getInput();
  return getConstantAttr(value);
}

/// Returns the bytes that `decoder` reads. An operand that is yet to be folded
/// counts as it will be stored.
static int64_t getDecodedBytes(Operation *decoder) {
  if (auto fake = dyn_cast<FakeQuantizeOp>(decoder))
    return getQuantizedBytes(fake.getScheme().getValue(),
                             fake.getType().getShape());
  int64_t bytes = 0;
  for (Value operand : decoder->getOperands()) {
    auto type = cast<ShapedType>(operand.getType());
    if (ElementsAttr stored = getStoredConstant(operand))
      bytes = addCounts(bytes, getConstantBytes(stored));
    else if (type.hasStaticShape())
      bytes = addCounts(
          bytes, getCodeBytes(type.getShape(), type.getElementTypeBitWidth()));
  }
  return bytes;
}

/// Returns the bytes of the codes or narrow floats that `decoder` reads.
static int64_t getDecodedPayload(Operation *decoder) {
  auto type = cast<ShapedType>(decoder->getOperand(0).getType());
  auto scaled = dyn_cast<ScaledOpInterface>(decoder);
  if (!type.hasStaticShape())
    return 0;
  return getPayloadBytes(type.getShape(),
                         scaled ? scaled.getScheme().getFormat().element.bits
                                : type.getElementTypeBitWidth());
}

/// A size that has only the figures of what is stored.
static Size makeStored(int64_t bytes, int64_t payloadBytes) {
  return {bytes, /*floatBytes=*/0, /*parameters=*/0, payloadBytes};
}

/// Returns the float bytes and the parameters of the tensor that `decoder`
/// stands for, or of `constant` if there is no decoder.
static Size getOriginal(ElementsAttr constant, Operation *decoder) {
  ShapedType type = constant.getShapedType();
  if (decoder) {
    type = cast<ShapedType>(decoder->getResult(0).getType());
    if (auto origin = decoder->getAttrOfType<OriginAttr>("origin"))
      type = type.clone(getElementTypeOrSelf(origin.getOriginalType()));
  }
  if (!type.hasStaticShape())
    return {};
  bool isFloat = isa<FloatType>(type.getElementType());
  return {/*bytes=*/0, getTensorBytes(type.getShape(), type),
          isFloat ? multiplyCounts(type.getShape()) : 0};
}

/// Identifies a stored tensor: a constant, and its scales
/// if it holds codes, since equal codes can stand for different weights.
using Identity = std::pair<Attribute, Attribute>;

static Identity getIdentity(ElementsAttr constant, Operation *decoder) {
  auto dequantize = dyn_cast_if_present<DequantizeOp>(decoder);
  return {constant,
          dequantize ? getStoredConstant(dequantize.getScale()) : nullptr};
}

namespace {
/// The float tensors of the original model that have been counted.
class Originals {
public:
  Originals() = default;
  explicit Originals(ModuleOp module) {
    module.walk([&](Operation *op) {
      if (auto origin = op->getAttrOfType<OriginAttr>("origin"))
        if (op->hasAttr(kTiedAttrName))
          tiedTypes.insert(origin.getOriginalType());
    });
  }

  /// Returns whether the tensor that `constant` stands for is new.
  bool insert(ElementsAttr constant, Operation *decoder) {
    Attribute key = decoder ? decoder->getAttr(kTiedAttrName) : nullptr;
    if (!decoder && tiedTypes.contains(constant.getType()))
      key = getTieKey(constant);
    return seen
        .insert(key ? Identity(key, nullptr) : getIdentity(constant, decoder))
        .second;
  }

private:
  DenseSet<Type> tiedTypes;
  DenseSet<Identity> seen;
};

/// Adds up layers, charging a tied weight to the first.
class LayerCounter {
public:
  explicit LayerCounter(Originals originals)
      : originals(std::move(originals)) {}

  Size charge(const Layer &layer, const LayerSchemes &schemes) {
    Size size;
    if (originals.insert(layer.constant, layer.decoder))
      size = getOriginal(layer.constant, layer.decoder);
    if (schemes.assumesWeight) {
      // Layers that read a weight as different matrices each get a copy.
      FloatTensor matrix = layer.getMatrix();
      if (!llvm::is_contained(matrices[layer.constant], matrix)) {
        matrices[layer.constant].push_back(matrix);
        size.bytes = getWeightBytes(schemes.weights, layer.rows, layer.columns);
        size.payloadBytes = getPayloadBytes({layer.rows, layer.columns},
                                            getValueBits(schemes.weights));
      }
    } else if (stored.insert(getIdentity(layer.constant, layer.decoder))
                   .second) {
      size.bytes = layer.decoder ? getDecodedBytes(layer.decoder)
                                 : getConstantBytes(layer.constant);
      size.payloadBytes =
          layer.decoder ? getDecodedPayload(layer.decoder) : size.bytes;
    }
    return size;
  }

private:
  Originals originals;
  DenseSet<Identity> stored;
  DenseMap<Attribute, std::vector<FloatTensor>> matrices;
};
} // namespace

std::vector<Size> mlir::qopt::countLayers(const ModelParts &parts,
                                          ArrayRef<LayerSchemes> schemes) {
  std::vector<Size> sizes;
  LayerCounter counter{Originals(parts.getModule())};
  for (auto [layer, layerSchemes] : llvm::zip_equal(parts.getLayers(), schemes))
    sizes.push_back(counter.charge(layer, layerSchemes));
  return sizes;
}

//===----------------------------------------------------------------------===//
// Totals
//===----------------------------------------------------------------------===//

/// Whether `use` takes a range, a scale or a zero point.
static bool takesParameter(OpOperand &use) {
  return isa<QParamsOp>(use.getOwner()) ||
         (isa<ScaledOpInterface>(use.getOwner()) && use.getOperandNumber() > 0);
}

/// Returns the bytes of the constant `value` without padding, and none for a
/// range, scales or zero points.
static int64_t getConstantPayload(Value value) {
  auto use = llvm::find_if_not(value.getUses(), takesParameter);
  if (use == value.use_end() && !value.use_empty())
    return 0;
  Operation *user = value.use_empty() ? nullptr : use->getOwner();
  if (isa_and_present<UnpackOp>(user))
    return getConstantPayload(user->getResult(0));
  auto type = cast<ShapedType>(value.getType());
  if (!type.hasStaticShape())
    return 0;
  if (value.getDefiningOp<UnpackOp>() || isa_and_present<DequantizeOp>(user))
    return getPayloadBytes(type.getShape(), type.getElementTypeBitWidth());
  return getTensorBytes(type.getShape(), type);
}

/// Whether all uses of `value` end in the weights that are `replaced`.
static bool isReplaced(Value value, const ModelParts &parts,
                       const DenseSet<OpOperand *> &replaced) {
  return !value.use_empty() &&
         llvm::all_of(value.getUses(), [&](OpOperand &use) {
           Operation *user = use.getOwner();
           return replaced.contains(&use) ||
                  (parts.servesLayer(user) &&
                   isReplaced(user->getResult(0), parts, replaced));
         });
}

/// Returns the constant tensor that `value` is, or null.
static ElementsAttr getConstantTensor(Value value) {
  return isa<TensorType>(value.getType()) ? getConstantAttr(value) : nullptr;
}

namespace {
/// Adds up the constants of some functions.
class ConstantCounter {
public:
  ConstantCounter(const ModelParts &parts, ArrayRef<LayerSchemes> schemes,
                  const DenseSet<OpOperand *> &replaced,
                  const Originals &originals,
                  const std::optional<SchemeWord> &restated)
      : parts(parts), schemes(schemes), replaced(replaced), restated(restated),
        layers(originals), originals(originals) {}

  void addScope(Operation *scope) {
    scope->walk([&](Operation *op) {
      for (Value result : op->getResults())
        if (ElementsAttr constant = getConstantTensor(result))
          addConstant(constant, result);
      for (size_t index : parts.getLayersOf(op))
        addLayer(index);
    });
  }

  /// Adds the globals that no constant load has reached.
  void addGlobals(ModuleOp module) {
    module.walk([&](SymbolOpInterface global) {
      for (StringRef name : {"value", "initial_value"}) {
        auto constant = global->getAttrOfType<ElementsAttr>(name);
        if (!constant || !seen.insert(constant).second)
          continue;
        size +=
            makeStored(getConstantBytes(constant), getConstantBytes(constant));
        if (originals.insert(constant, nullptr))
          size += getOriginal(constant, nullptr);
      }
    });
  }

  ScopeSize take() { return {size, std::move(seen), std::move(positions)}; }

private:
  void addLayer(size_t index) {
    const Layer &layer = parts.getLayers()[index];
    positions.push_back(index);
    if (schemes[index].assumesWeight) {
      Size own = layers.charge(layer, schemes[index]);
      size += makeStored(own.bytes, own.payloadBytes);
    } else if (restated && layer.decoder &&
               getStoredConstant(layer.decoder->getOperand(0)) &&
               !isa<FakeQuantizeOp>(layer.decoder)) {
      if (int64_t held = layers.charge(layer, schemes[index]).bytes)
        size.bytes =
            addCounts(size.bytes - held,
                      getWeightBytes(*restated, layer.rows, layer.columns));
    }
  }

  void addConstant(ElementsAttr constant, Value value) {
    seen.insert(constant);
    if (!isReplaced(value, parts, replaced) && stored.insert(constant).second)
      size += makeStored(getConstantBytes(constant), getConstantPayload(value));
    addOriginals(constant, value);
  }

  /// Adds what the float model holds in place of `constant`: nothing for
  /// ranges, scales and zero points, and floats for codes.
  void addOriginals(ElementsAttr constant, Value value) {
    auto addOnce = [&](Operation *decoder) {
      if (originals.insert(constant, decoder))
        size += getOriginal(constant, decoder);
    };
    if (value.use_empty())
      addOnce(nullptr);
    for (OpOperand &use : value.getUses()) {
      Operation *user = use.getOwner();
      if (takesParameter(use))
        continue;
      if (isa<UnpackOp>(user))
        addOriginals(constant, user->getResult(0));
      else
        addOnce(isa<DequantizeOp, WidenOp>(user) ? user : nullptr);
    }
  }

  const ModelParts &parts;
  ArrayRef<LayerSchemes> schemes;
  const DenseSet<OpOperand *> &replaced;
  const std::optional<SchemeWord> &restated;
  LayerCounter layers;
  SmallVector<size_t> positions;
  DenseSet<Attribute> seen;
  DenseSet<Attribute> stored;
  Originals originals;
  Size size;
};
} // namespace

SetVector<Operation *> mlir::qopt::getCallees(Operation *function,
                                              SymbolTableCollection &symbols) {
  SetVector<Operation *> callees;
  auto addCall = [&](CallOpInterface call) {
    if (Operation *callee = call.resolveCallableInTable(&symbols))
      callees.insert(callee);
  };
  function->walk(addCall);
  for (size_t next = 0; next < callees.size();)
    callees[next++]->walk(addCall);
  return callees;
}

ScopeSizes mlir::qopt::countScopes(const ModelParts &parts,
                                   ArrayRef<LayerSchemes> schemes,
                                   const std::optional<SchemeWord> &restated) {
  DenseSet<OpOperand *> replaced;
  for (auto [layer, layerSchemes] : llvm::zip_equal(parts.getLayers(), schemes))
    if (layerSchemes.assumesWeight)
      replaced.insert(layer.weight);

  ScopeSizes sizes;
  SymbolTableCollection symbols;
  Originals none(parts.getModule());
  parts.getModule().walk([&](func::FuncOp function) {
    if (function.isExternal())
      return;
    ConstantCounter counter(parts, schemes, replaced, none, restated);
    counter.addScope(function);
    for (Operation *callee : getCallees(function, symbols))
      if (callee != function)
        counter.addScope(callee);
    sizes.functions[function] = counter.take();
  });
  ConstantCounter counter(parts, schemes, replaced, none, restated);
  counter.addScope(parts.getModule());
  counter.addGlobals(parts.getModule());
  sizes.total = counter.take();
  return sizes;
}

WeightGrowth::WeightGrowth(const ModelParts &parts) : parts(parts) {
  parts.getModule().walk([&](Operation *op) {
    for (Value result : op->getResults())
      if (ElementsAttr constant = getConstantTensor(result))
        holders[constant].push_back(result);
  });
}

int64_t WeightGrowth::count(ArrayRef<size_t> positions,
                            ArrayRef<LayerSchemes> schemes) const {
  int64_t growth = 0;
  LayerCounter counter{Originals()};
  DenseSet<OpOperand *> replaced;
  SetVector<Value> sources;
  for (auto [index, own] : llvm::zip_equal(positions, schemes)) {
    if (!own.assumesWeight)
      continue;
    const Layer &layer = parts.getLayers()[index];
    growth = addCounts(growth, counter.charge(layer, own).bytes);
    replaced.insert(layer.weight);
    sources.insert(layer.weight->get());
  }

  // Only a constant that leads to one of these weights can go.
  DenseSet<Attribute> seen;
  for (size_t next = 0; next < sources.size(); ++next) {
    Value value = sources[next];
    if (Operation *op = value.getDefiningOp(); op && parts.servesLayer(op))
      sources.insert_range(op->getOperands());
    ElementsAttr constant = getConstantTensor(value);
    if (constant && seen.insert(constant).second &&
        llvm::all_of(holders.at(constant), [&](Value holder) {
          return isReplaced(holder, parts, replaced);
        }))
      growth -= getConstantBytes(constant);
  }
  return growth;
}
