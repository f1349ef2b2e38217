//===- Scaling.h - AWQ and SmoothQuant --------------------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef QOPT_LIB_ALGORITHMS_SCALING_H
#define QOPT_LIB_ALGORITHMS_SCALING_H

#include "qopt/Algorithms/Moments.h"
#include "qopt/Numerics/FloatTensor.h"
#include "qopt/Numerics/SchemeWord.h"

#include <optional>
#include <vector>

namespace mlir::qopt {

/// Predicts, for each column of each group, the mean squared error of
/// quantizing the input as `word`. If there are `columnScales`, that is the
/// input divided by them, and so is the error. The errors are uncorrelated, so
/// the outputs get the sum of each times its column's sum of squared weights.
std::vector<float> predictInputNoise(const Moments &moments,
                                     const SchemeWord &word,
                                     llvm::ArrayRef<float> columnScales = {});

/// A layer whose weight columns are to be multiplied by scales, and whose input
/// is to be divided by them.
struct ScaledLayer {
  /// It must be finite.
  FloatTensor matrix;
  SchemeWord weights;
  /// Absent if the input stays float.
  std::optional<SchemeWord> activations;
  /// Of one group, and `Full` for GPTQ; otherwise only the diagonal is read.
  /// Null for a lookup, whose result is divided instead.
  const Moments *moments = nullptr;
  /// The scale that each column takes, where several share one, as in a
  /// convolution. If empty, each column has its own.
  std::vector<int32_t> channels;
  /// The type in which the layer computes. Below f32, scales are powers of two.
  FloatFormat format = FloatFormat::F32;
  WeightRounding rounding = WeightRounding::Nearest;
  Arithmetic arithmetic = Arithmetic::Native;
};

/// Chooses one scale for each channel of `layers`, which share an input or a
/// weight and so have the same number of channels. It minimizes the sum of
/// their predicted relative output errors. The result is empty unless the
/// scales are clearly better than none under each layer's own rounding.
std::vector<float> chooseChannelScales(llvm::ArrayRef<ScaledLayer> layers,
                                       Rescaling rescaling);

/// `channelScales` by column of `layer`.
std::vector<float> getColumnScales(const ScaledLayer &layer,
                                   llvm::ArrayRef<float> channelScales);

} // namespace mlir::qopt

#endif // QOPT_LIB_ALGORITHMS_SCALING_H
