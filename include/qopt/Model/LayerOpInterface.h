//===- LayerOpInterface.h - Layers of other dialects ------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef QOPT_MODEL_LAYEROPINTERFACE_H
#define QOPT_MODEL_LAYEROPINTERFACE_H

#include "mlir/IR/AffineMap.h"
#include "mlir/IR/OpDefinition.h"

#include <optional>

namespace mlir::qopt {

/// How the first result of an op follows from two of its operands. All three
/// are ranked tensors; the op may have other operands, such as a bias.
struct LayerForm {
  /// The order of the two dimensions of a linear layer's weight.
  enum class WeightLayout : uint8_t { OutputsFirst, InputsFirst };

  /// `result[..., n] = sum over k of input[..., k] * weight[n, k]`, or
  /// `weight[k, n]` with the inputs first.
  static LayerForm linear(OpOperand &input, OpOperand &weight,
                          WeightLayout layout = WeightLayout::OutputsFirst);

  /// `result[resultMap] = sum of input[inputMap] * weight[weightMap]`, over the
  /// loops that `resultMap` lacks. The maps are those of a `linalg.generic`:
  /// the weight's and the result's select loops, and a dimension of the input
  /// may also be a window such as `2 * d1 + d4`.
  static LayerForm contraction(OpOperand &input, OpOperand &weight,
                               AffineMap inputMap, AffineMap weightMap,
                               AffineMap resultMap);

  /// `result[i..., j...] = table[indices[i...], j...]`.
  static LayerForm lookup(OpOperand &indices, OpOperand &table);

  bool isLookup = false;
  /// For a lookup, the indices and the table.
  OpOperand *input = nullptr;
  OpOperand *weight = nullptr;
  /// Null for a lookup.
  AffineMap inputMap;
  AffineMap weightMap;
  AffineMap resultMap;
  /// The zeros that the op puts before and after each dimension of the input,
  /// which `inputMap` counts. Either is empty for none.
  SmallVector<int64_t> padBefore;
  SmallVector<int64_t> padAfter;
  /// Whether the op adds at most a bias to its sums, and applies no activation
  /// function or scale. Only then can qopt correct its bias.
  bool onlyAddsBias = false;
};

} // namespace mlir::qopt

#include "qopt/Model/LayerOpInterface.h.inc"

#endif // QOPT_MODEL_LAYEROPINTERFACE_H
