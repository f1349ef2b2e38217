//===- QuantizeModel.h - Quantizes a whole model ----------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef QOPT_TRANSFORMS_QUANTIZEMODEL_H
#define QOPT_TRANSFORMS_QUANTIZEMODEL_H

#include "qopt/Transforms/MomentStore.h"
#include "qopt/Transforms/Plan.h"

namespace mlir::qopt {

/// Quantizes `layers`, which are all those of `module`, each by its config. One
/// without a config is left alone, and one that cannot take its config gets a
/// remark. The model runs on the data of `options` if an algorithm needs
/// moments, or if static activations lack statistics. The qopt and linalg
/// dialects must be loaded. After a failure the module may be partly quantized.
///
/// `moments` saves time when clones of a model are quantized in several ways,
/// and changes no result. It must be of that model, with the same `options`.
LogicalResult quantizeModel(ModuleOp module, ArrayRef<Layer> layers,
                            ArrayRef<std::optional<LayerConfig>> configs,
                            const ModelRunnerOptions &options,
                            MomentStore *moments = nullptr);

/// Does what `--qopt-quantize="plan=FILE"` does. The plan's
/// `calibrationSamples`, if it has any, replace the range of `options`.
LogicalResult quantizeModel(ModuleOp module, const Plan &plan,
                            const ModelRunnerOptions &options,
                            MomentStore *moments = nullptr);

/// The bytes that bias correction adds to the model for `layer`: none if it is
/// a lookup, or has a bias of its own to correct.
int64_t getBiasCorrectionBytes(const Layer &layer);

} // namespace mlir::qopt

#endif // QOPT_TRANSFORMS_QUANTIZEMODEL_H
