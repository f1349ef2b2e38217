//===- AllowedSchemes.h - What the hardware can run -------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef QOPT_LIB_PLANNER_ALLOWEDSCHEMES_H
#define QOPT_LIB_PLANNER_ALLOWEDSCHEMES_H

#include "qopt/Analysis/HardwareProfile.h"
#include "qopt/Transforms/Quantize.h"

namespace mlir::qopt {

/// The `allowedSchemes` of a profile. Methods and algorithms only choose codes,
/// so they play no part.
class AllowedSchemes {
public:
  static llvm::Expected<AllowedSchemes> parse(const HardwareProfile &profile);

  /// Returns, as a clause, why `layer` cannot run as `config`, or else nothing.
  std::string findObstacle(const Layer &layer, const LayerConfig &config) const;

  /// Parses `texts` as `parseCandidates` does. If the profile has a list, that
  /// is the default, and a candidate that no kind of layer allows is an error.
  llvm::Expected<std::vector<LayerConfig>>
  getCandidates(ArrayRef<std::string> texts, const Algorithm &algorithm) const;

private:
  bool allows(LayerKind kind, const LayerConfig &config) const;

  std::string profileName;
  /// Empty if all is allowed.
  std::map<LayerKind, std::vector<std::string>> textsOfKind;
};

} // namespace mlir::qopt

#endif // QOPT_LIB_PLANNER_ALLOWEDSCHEMES_H
