//===- Stages.h - The stages of analyzeSensitivity --------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef QOPT_LIB_ANALYSIS_SENSITIVITY_STAGES_H
#define QOPT_LIB_ANALYSIS_SENSITIVITY_STAGES_H

#include "qopt/Analysis/Sensitivity.h"

#include <memory>
#include <vector>

namespace mlir::qopt {

/// Returns the depth that `options` ask for, if they allow it.
FailureOr<Depth> chooseDepth(const ModelParts &parts,
                             const SensitivityOptions &options);

/// Returns the options of the sweep for a `depth` that runs the model.
SweepOptions getSweepOptions(const SensitivityOptions &options, Depth depth);

/// Trials for `Sweep::measure`, and for `Sweep::measureLocally`.
struct TrialLists {
  std::vector<Trial> output;
  std::vector<Trial> local;
};

/// Returns all that `scoreParts` measures.
TrialLists listTrials(const Sweep &sweep, ArrayRef<LayerSchemes> schemes,
                      Depth depth);

/// Does the rest of `analyzeSensitivity`. `sweep` is null at the depths that do
/// not run the model; with one, `addsWeightErrors` may be false to save time.
FailureOr<SensitivityResults> scoreParts(const ModelParts &parts,
                                         ArrayRef<LayerSchemes> schemes,
                                         ModuleOp reference, Depth depth,
                                         std::unique_ptr<Sweep> sweep,
                                         bool addsWeightErrors = true);

} // namespace mlir::qopt

#endif // QOPT_LIB_ANALYSIS_SENSITIVITY_STAGES_H
