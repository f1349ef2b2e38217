//===- SolveWeight.h - Runs a weight's algorithm ----------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef QOPT_LIB_TRANSFORMS_SOLVEWEIGHT_H
#define QOPT_LIB_TRANSFORMS_SOLVEWEIGHT_H

#include "Algorithms/WeightSolver.h"
#include "qopt/Transforms/MomentStore.h"

namespace mlir::qopt {

/// A matrix to quantize for all the layers that will read its codes.
struct WeightProblem {
  SchemeWord word;
  WeightRounding rounding = WeightRounding::Nearest;
  Arithmetic arithmetic = Arithmetic::Native;
  bool isLookedUp = false;
  /// The matmuls and convolutions, by name.
  SmallVector<std::string, 1> readers;
  /// Those of them whose bias is to be corrected.
  SmallVector<std::string, 1> corrected;
  /// As `SolveRequest::columnScales`.
  ArrayRef<float> columnFactors;
};

struct SolvedWeight {
  /// Its parameters and codes only.
  Solution solution;
  /// For each of `corrected`, how far each row's output moves on average.
  std::vector<std::vector<float>> shifts;
};

/// Solves `problem`, or finds its solution in `moments`, which may be null if
/// there are no `readers`.
FailureOr<SolvedWeight> solveWeight(const FloatTensor &matrix,
                                    const WeightProblem &problem,
                                    MomentStore *moments);

} // namespace mlir::qopt

#endif // QOPT_LIB_TRANSFORMS_SOLVEWEIGHT_H
