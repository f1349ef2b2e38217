//===- Advisor.h - Draws conclusions from scores ----------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef QOPT_LIB_ANALYSIS_SENSITIVITY_ADVISOR_H
#define QOPT_LIB_ANALYSIS_SENSITIVITY_ADVISOR_H

#include "qopt/Analysis/Findings.h"
#include "qopt/Analysis/Sensitivity.h"
#include "qopt/Transforms/Plan.h"

#include <string>
#include <vector>

namespace mlir::qopt {

struct AdviceOptions {
  std::string preset = "default";
  Thresholds thresholds;
  /// Whether to measure the recommendations that no other score covers.
  bool verify = false;
  /// Further weight schemes to score every layer under.
  std::vector<SchemeWord> schemes;
  /// Whether the user chose the scheme of activations, which then does not
  /// follow the blocks of other weight schemes.
  bool fixesActivations = false;
  std::vector<ComparedMetric> extraMetrics;
  EfficiencyWeights efficiency;
};

struct Conclusions {
  SensitivityFindings findings;
  /// The recommendations; empty unless the scores were measured.
  Plan plan;
};

/// Ranks and judges `results`, which `analyzeSensitivity` gave for the same
/// `parts`, `schemes` and `analysis`. This may run the model again.
FailureOr<Conclusions> drawConclusions(const ModelParts &parts,
                                       ArrayRef<LayerSchemes> schemes,
                                       const SensitivityOptions &analysis,
                                       const SensitivityResults &results,
                                       const AdviceOptions &options);

/// Returns the trials that `drawConclusions` needs for `options.schemes`, at a
/// `depth` that runs the model.
std::vector<Trial> listSchemeTrials(const ModelParts &parts,
                                    ArrayRef<LayerSchemes> schemes,
                                    const Sweep &sweep, Depth depth,
                                    const AdviceOptions &options);

/// Returns those that it needs for `options.verify`, given measured `results`.
std::vector<Trial> listVerifications(const ModelParts &parts,
                                     ArrayRef<LayerSchemes> schemes,
                                     const SensitivityOptions &analysis,
                                     const SensitivityResults &results,
                                     const AdviceOptions &options);

} // namespace mlir::qopt

#endif // QOPT_LIB_ANALYSIS_SENSITIVITY_ADVISOR_H
