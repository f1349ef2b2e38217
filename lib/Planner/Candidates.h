//===- Candidates.h - What a planner chooses among --------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef QOPT_LIB_PLANNER_CANDIDATES_H
#define QOPT_LIB_PLANNER_CANDIDATES_H

#include "qopt/Algorithms/Algorithm.h"
#include "qopt/Transforms/Quantize.h"

#include <string>
#include <vector>

namespace mlir::qopt {

/// The algorithm of a candidate, if neither it nor `algorithm=` names one.
inline constexpr Algorithm kDefaultPlanAlgorithm = {Rescaling::None,
                                                    WeightRounding::GPTQ};

/// Parses `WEIGHTS[:ACTIVATIONS][:ALGORITHM]`. ACTIVATIONS is a mode, which a
/// scheme may follow: `dynamic`, `static-i8-symmetric-tensor`. Quantized
/// weights take `algorithm` unless the text names another.
llvm::Expected<LayerConfig> parseCandidate(StringRef text,
                                           const Algorithm &algorithm);

/// Parses each of `texts`, and drops repeats. The word `default`, like an empty
/// list, stands for `getDefaultCandidates`.
llvm::Expected<std::vector<LayerConfig>>
parseCandidates(ArrayRef<std::string> texts, const Algorithm &algorithm);

/// A ladder from 2 to 8 bits in several block sizes, some of its rungs with
/// dynamic int8 activations as well, and `f16` and `f32`.
std::vector<LayerConfig> getDefaultCandidates(const Algorithm &algorithm);

/// Returns the shortest text that `parseCandidate` reads back as `candidate`,
/// given `algorithm`.
std::string stringifyCandidate(const LayerConfig &candidate,
                               const Algorithm &algorithm);

} // namespace mlir::qopt

#endif // QOPT_LIB_PLANNER_CANDIDATES_H
