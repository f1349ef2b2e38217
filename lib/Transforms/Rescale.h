//===- Rescale.h - Applies AWQ and SmoothQuant ------------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef QOPT_LIB_TRANSFORMS_RESCALE_H
#define QOPT_LIB_TRANSFORMS_RESCALE_H

#include "qopt/Algorithms/Moments.h"
#include "qopt/Model/ModelRunner.h"
#include "qopt/Transforms/Quantize.h"

namespace mlir::qopt {

/// What the rows and the columns of a weight matrix are to be multiplied by.
/// An empty list stands for ones.
struct WeightFactors {
  std::vector<float> rows;
  /// The layer's input has been divided by these.
  std::vector<float> columns;
  /// Whether the ops after the layer must not be folded into it as batch norm:
  /// they now hold a division that its scales could not follow.
  bool keepsNormApart = false;
};

/// The moments of a layer's input in the model as it was, by position, or none
/// if it has none. They are of the kind that its algorithm needs.
using MomentSource = function_ref<FailureOr<std::optional<Moments>>(size_t)>;

/// Divides the inputs of layers by the scales that their algorithms choose, and
/// measures again the statistics that this outdates. `layers` are all those of
/// `module`, and stay valid. `configs` has null for those that stay as they
/// are.
///
/// Returns the factors of each layer. They are empty unless the layer is to get
/// a quantized word that it can store, and the caller must then apply them: no
/// float copy of such a weight is made. Other weights are scaled here. Tied
/// layers that can share codes get equal factors. On failure the IR has not
/// changed.
FailureOr<std::vector<WeightFactors>>
rescaleLayers(ModuleOp module, MutableArrayRef<Layer> layers,
              ArrayRef<const LayerConfig *> configs, MomentSource getMoments,
              const ModelRunnerOptions &options);

} // namespace mlir::qopt

#endif // QOPT_LIB_TRANSFORMS_RESCALE_H
