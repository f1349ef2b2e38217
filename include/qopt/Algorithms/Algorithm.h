//===- Algorithm.h - How weights are chosen ---------------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef QOPT_ALGORITHMS_ALGORITHM_H
#define QOPT_ALGORITHMS_ALGORITHM_H

#include "llvm/ADT/StringRef.h"
#include "llvm/Support/Error.h"

#include <cstdint>
#include <string>

namespace mlir::qopt {

/// How magnitude is moved between the columns of a weight and its input.
enum class Rescaling : uint8_t { None, AWQ, SmoothQuant };

/// How the scales, zero points and codes of a weight are chosen.
enum class WeightRounding : uint8_t { Nearest, ScaleSearch, GPTQ };

/// How much of the second moment of a layer's input is kept. Each kind serves
/// wherever an earlier one does.
enum class MomentKind : uint8_t { None, Diagonal, Full };

/// The steps that quantize a weight, in the order in which they run.
struct Algorithm {
  Rescaling rescaling = Rescaling::None;
  WeightRounding rounding = WeightRounding::Nearest;
  bool biasCorrection = false;

  /// What it must know of the layer's input; `None` if it needs no data.
  MomentKind getNeededMoments() const;

  bool operator==(const Algorithm &other) const {
    return rescaling == other.rescaling && rounding == other.rounding &&
           biasCorrection == other.biasCorrection;
  }
  bool operator!=(const Algorithm &other) const { return !(*this == other); }
};

/// Parses steps joined by `+`, in any order and letter case: `awq+gptq`.
llvm::Expected<Algorithm> parseAlgorithm(llvm::StringRef text);

/// The steps in the order in which they run. `rtn` appears only alone.
std::string stringify(const Algorithm &algorithm);

} // namespace mlir::qopt

#endif // QOPT_ALGORITHMS_ALGORITHM_H
