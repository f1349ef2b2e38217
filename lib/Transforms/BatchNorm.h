//===- BatchNorm.h - Folds batch norm into a layer --------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef QOPT_LIB_TRANSFORMS_BATCHNORM_H
#define QOPT_LIB_TRANSFORMS_BATCHNORM_H

#include "qopt/Model/Layers.h"

namespace mlir::qopt {

/// Elementwise ops after a layer that scale and shift each output channel by
/// constants, as batch normalization does at inference. By
///
///   a * (bias + sum(x * w)) + b = (a * bias + b) + sum(x * (a * w))
///
/// they become part of the weight and the bias, up to float rounding.
class BatchNorm {
public:
  /// Fails unless the ops follow `layer`, nothing else sees the values between
  /// them, and nothing else uses the weight.
  static std::optional<BatchNorm> match(const Layer &layer);

  /// Matches what only shifts the channels of `layer`, which may be nothing.
  /// Fails unless the layer starts from constants.
  static std::optional<BatchNorm> matchBias(const Layer &layer);

  /// Whether the bias differs between channels, and so takes space already.
  bool hasChannelBias() const { return !llvm::all_equal(bias); }
  /// Takes `shifts`, by row of the weight matrix, from the bias.
  void subtractFromBias(ArrayRef<float> shifts);

  /// `a` for each row of the weight matrix.
  const std::vector<float> &getRowScales() const { return rowScales; }

  /// Erases the ops and gives the layer its new bias. The caller scales the
  /// weight.
  void foldIntoBias() const;

private:
  static std::optional<BatchNorm> follow(const Layer &layer, bool onlyShifts);

  linalg::LinalgOp layerOp;
  /// The ops from the layer's result to the normalized value.
  SmallVector<Operation *> chain;
  /// What the layer starts from, its dimensions that are channels, and the
  /// reshapes from there to the layer, in reverse.
  Value init;
  SmallVector<unsigned> biasDims;
  SmallVector<Operation *> biasReshapes;
  std::vector<float> rowScales;
  /// By channel: its row of the weight matrix, and its bias.
  std::vector<int64_t> rows;
  std::vector<float> bias;
};

/// Finds the dimensions of the layer's result that number its channels, and the
/// matrix row of each channel. Fails if some channels share a row.
LogicalResult findChannels(const Layer &layer, SmallVector<unsigned> &dims,
                           std::vector<int64_t> &rows);

} // namespace mlir::qopt

#endif // QOPT_LIB_TRANSFORMS_BATCHNORM_H
