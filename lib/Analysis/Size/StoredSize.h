//===- StoredSize.h - The constants of layers and functions -----*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef QOPT_LIB_ANALYSIS_SIZE_STOREDSIZE_H
#define QOPT_LIB_ANALYSIS_SIZE_STOREDSIZE_H

#include "qopt/Analysis/Size.h"
#include "llvm/ADT/SetVector.h"

namespace mlir::qopt {

/// A function with its callees, or the module.
struct ScopeSize {
  Size size;
  /// The constant tensors that the IR holds there.
  DenseSet<Attribute> constants;
  /// The positions of its layers.
  SmallVector<size_t> layers;
};

struct ScopeSizes {
  llvm::MapVector<Operation *, ScopeSize> functions;
  ScopeSize total;
};

/// Counts the weight of each layer, charging a tied one to its first.
std::vector<Size> countLayers(const ModelParts &parts,
                              ArrayRef<LayerSchemes> schemes);

/// Counts each constant of each function, and of the module, once. With
/// `restated`, the weights that the IR stores quantized count as that word.
ScopeSizes countScopes(const ModelParts &parts, ArrayRef<LayerSchemes> schemes,
                       const std::optional<SchemeWord> &restated = {});

/// Tells how the total of `countScopes` changes when a few float weights are
/// stored otherwise, in a time that does not depend on the rest of the model.
class WeightGrowth {
public:
  explicit WeightGrowth(const ModelParts &parts);

  /// Returns the bytes gained if the layers at `positions` take `schemes`.
  int64_t count(ArrayRef<size_t> positions,
                ArrayRef<LayerSchemes> schemes) const;

private:
  const ModelParts &parts;
  /// The values that are each constant.
  DenseMap<Attribute, SmallVector<Value, 1>> holders;
};

/// Returns the constant that `value` is or unpacks, or null.
ElementsAttr getStoredConstant(Value value);

/// Returns the functions that `function` calls, directly or not.
SetVector<Operation *> getCallees(Operation *function,
                                  SymbolTableCollection &symbols);

} // namespace mlir::qopt

#endif // QOPT_LIB_ANALYSIS_SIZE_STOREDSIZE_H
