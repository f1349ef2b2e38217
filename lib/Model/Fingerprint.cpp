//===- Fingerprint.cpp - A hash of what a module computes -----------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Model/Fingerprint.h"

#include "mlir/IR/DialectResourceBlobManager.h"
#include "mlir/IR/Matchers.h"
#include "mlir/Interfaces/FunctionInterfaces.h"
#include "qopt/Dialect/QOpt.h"
#include "llvm/ADT/StableHashing.h"
#include "llvm/Support/xxhash.h"

using namespace mlir;
using namespace mlir::qopt;

static uint64_t hashBytes(ArrayRef<char> bytes) {
  return llvm::xxh3_64bits(StringRef(bytes.data(), bytes.size()));
}

template <typename T>
static uint64_t hashPrinted(T printable) {
  std::string text;
  llvm::raw_string_ostream(text) << printable;
  return llvm::xxh3_64bits(text);
}

namespace {
class Hasher {
public:
  uint64_t run(ModuleOp module) {
    addRegion(module.getBodyRegion());
    // Constants form a set, and unused ones count since they take space.
    llvm::sort(constants);
    constants.erase(llvm::unique(constants), constants.end());
    llvm::append_range(stream, constants);
    return llvm::stable_hash_combine(stream);
  }

private:
  uint64_t hash(Type type) {
    auto [entry, inserted] = types.try_emplace(type);
    if (inserted)
      entry->second = hashPrinted(type);
    return entry->second;
  }

  uint64_t hash(Attribute attribute) {
    auto [entry, inserted] = attributes.try_emplace(attribute);
    if (!inserted)
      return entry->second;
    // Weights are hashed as bytes: printing them is slow, and a resource's key
    // says nothing of its contents.
    auto resource = dyn_cast<DenseResourceElementsAttr>(attribute);
    if (auto dense = dyn_cast<DenseIntOrFPElementsAttr>(attribute))
      entry->second = llvm::stable_hash_combine(hash(dense.getType()),
                                                hashBytes(dense.getRawData()));
    else if (resource && resource.getRawHandle().getBlob())
      entry->second = llvm::stable_hash_combine(hash(resource.getType()),
                                                hashBytes(resource.getData()));
    else
      entry->second = hashPrinted(attribute);
    return entry->second;
  }

  /// Identifies a constant by its value, and anything else by its first
  /// appearance.
  uint64_t identify(Value value) {
    while (auto observe = value.getDefiningOp<ObserveOp>())
      value = observe->getOperand(0);
    Attribute constant;
    if (matchPattern(value, m_Constant(&constant)))
      return hash(constant);
    return numbers.try_emplace(value, numbers.size()).first->second;
  }

  void addDefinitions(ValueRange values) {
    stream.push_back(values.size());
    for (Value value : values)
      stream.append({identify(value), hash(value.getType())});
  }

  void addAttributes(Operation *op) {
    auto function = dyn_cast<FunctionOpInterface>(op);
    for (NamedAttribute attribute : op->getAttrDictionary()) {
      bool discardable = attribute.getName().strref().contains('.');
      if (discardable || (function && attribute.getName() == "res_attrs"))
        continue;
      stream.append({hash(attribute.getName()), hash(attribute.getValue())});
    }
  }

  void addOp(Operation *op) {
    if (isa<ObserveOp>(op))
      return;
    if (op->hasTrait<OpTrait::ConstantLike>()) {
      if (isa<ShapedType>(op->getResult(0).getType()))
        constants.push_back(identify(op->getResult(0)));
      return;
    }
    stream.push_back(hash(op->getName().getIdentifier()));
    for (Value operand : op->getOperands())
      stream.push_back(identify(operand));
    for (Block *successor : op->getSuccessors())
      stream.push_back(successor->computeBlockNumber());
    addDefinitions(op->getResults());
    addAttributes(op);
    for (Region &region : op->getRegions())
      addRegion(region);
  }

  void addRegion(Region &region) {
    for (Block &block : region) {
      addDefinitions(block.getArguments());
      for (Operation &op : block)
        addOp(&op);
    }
  }

  SmallVector<uint64_t> stream;
  SmallVector<uint64_t> constants;
  DenseMap<Type, uint64_t> types;
  DenseMap<Attribute, uint64_t> attributes;
  DenseMap<Value, uint64_t> numbers;
};
} // namespace

uint64_t mlir::qopt::computeFingerprint(ModuleOp module) {
  return Hasher().run(module);
}
