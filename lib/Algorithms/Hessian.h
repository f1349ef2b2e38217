//===- Hessian.h - The cost of a weight's errors ----------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef QOPT_LIB_ALGORITHMS_HESSIAN_H
#define QOPT_LIB_ALGORITHMS_HESSIAN_H

#include "Algorithms/InstructionSet.h"
#include "Algorithms/Matrix.h"
#include "Algorithms/WeightSolver.h"

#include <mutex>

namespace mlir::qopt::algorithms {

/// H = E[x x'] for one group of a layer's input, so that an error d in a row of
/// the weight costs d H d'. Several threads may use it at once.
class Hessian {
public:
  /// The damped H, up to a constant factor, and its form L diag(pivots) L'.
  struct Factors {
    Matrix damped;
    /// The columns from the least important to the most. `lower` and `pivots`
    /// are in this order.
    std::vector<int64_t> order;
    /// L, below its diagonal of ones.
    Matrix lower;
    std::vector<float> pivots;
  };

  /// `moments` has rows, or is null for the identity.
  Hessian(const Moments *moments, int64_t group, int64_t columns,
          SolverOptions options);

  /// The diagonal of the damped H: positive, and at most 1.
  llvm::ArrayRef<float> getImportance() const { return importance; }

  /// Factorizes on the first call. Null if there are no correlations to use.
  const Factors *getFactors() const;

  /// What a squared rounding error in each column costs once GPTQ has made up
  /// for it. Empty if there are no factors.
  std::vector<float> getResidualCosts() const;

  /// d E[x] for each row d of `errors`.
  std::vector<double> getMeanShifts(ConstView errors) const;
  /// d H d', without damping, for each row d of `errors`, which it overwrites.
  std::vector<double> measure(View errors) const;

private:
  bool isFull() const {
    return moments && moments->getKind() == MomentKind::Full;
  }
  bool factorize(float shrinkage) const;

  const Moments *moments;
  int64_t group;
  const LinearAlgebra &algebra;
  std::vector<double> means;
  std::vector<double> meanSquares;
  std::vector<float> importance;
  /// What H is multiplied by to match `importance`.
  double normalization = 1;

  mutable std::once_flag factorized;
  mutable std::unique_ptr<Factors> factors;
};

} // namespace mlir::qopt::algorithms

#endif // QOPT_LIB_ALGORITHMS_HESSIAN_H
