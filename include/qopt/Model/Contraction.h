//===- Contraction.h - Matmuls and convolutions alike -----------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef QOPT_MODEL_CONTRACTION_H
#define QOPT_MODEL_CONTRACTION_H

#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "qopt/Model/WeightView.h"

namespace mlir::qopt {

/// A float op that computes `out += input * weight`: a matmul or convolution of
/// any layout. The roles of its loops come from the indexing maps alone. `op`
/// is null for a layer of another dialect, which has `LayerOpInterface`.
struct Contraction {
  linalg::LinalgOp op;
  OpOperand *input = nullptr;
  /// The operand whose indexing map is a projected permutation. It need not be
  /// constant.
  OpOperand *weight = nullptr;
  /// How the weight derives from a tensor of static shape, if it does.
  std::optional<WeightView> view;

  /// Parallel loops that index both operands: batches and groups.
  SmallVector<unsigned> groups;
  /// Parallel loops over which the weight does not vary, including those that
  /// it was broadcast to.
  SmallVector<unsigned> rows;
  /// Parallel loops that index the weight only.
  SmallVector<unsigned> columns;
  SmallVector<unsigned> reductions;

  /// Matches `op`, with the weight at operand `weightIndex` (0 or 1).
  static std::optional<Contraction> match(Operation *op, unsigned weightIndex);

  AffineMap getInputMap() const;
  AffineMap getWeightMap() const;
  /// Whether a window slides over the input.
  bool isConvolution() const;
  /// The dimension of the weight for each of `loops` that indexes it.
  SmallVector<unsigned> getWeightDims(ArrayRef<unsigned> loops) const;
};

} // namespace mlir::qopt

#endif // QOPT_MODEL_CONTRACTION_H
