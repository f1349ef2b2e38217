//===- WeightSolver.h - Chooses codes for a weight --------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef QOPT_LIB_ALGORITHMS_WEIGHTSOLVER_H
#define QOPT_LIB_ALGORITHMS_WEIGHTSOLVER_H

#include "qopt/Algorithms/Moments.h"
#include "qopt/Numerics/FloatTensor.h"
#include "qopt/Numerics/Scalar.h"
#include "qopt/Numerics/SchemeWord.h"

#include <memory>
#include <vector>

namespace mlir::qopt {

struct SolverOptions {
  Arithmetic arithmetic = Arithmetic::Native;
  /// Whether a lookup reads the same codes, as with a tied embedding. It sees
  /// every direction of the error, so GPTQ then moves less of it around.
  bool isAlsoLookedUp = false;
};

/// What `WeightSolver::solve` is to do besides choosing scales.
struct SolveRequest {
  bool wantsCodes = true;
  bool wantsValues = false;
  /// With `Full` moments this costs about as much as GPTQ itself.
  bool wantsError = false;
  /// If not 0, solves only an even spread of at most so many rows, and scales
  /// the error up to all of them. The results by row are those of that spread.
  int64_t maxRows = 0;
  /// If not empty, the matrix is taken with its columns multiplied by these:
  /// one for each column of each group of the moments. The moments must be
  /// those of the input that was divided by them.
  llvm::ArrayRef<float> columnScales;
  /// If not empty, what each row's error counts for, such as the share of the
  /// lookups that read it.
  llvm::ArrayRef<float> rowWeights;
};

/// A quantized matrix Q in place of W. Below, D is Q - W.
struct Solution {
  /// Row-major in the parameter shape of the word's matrix scheme.
  std::vector<QParams> params;
  /// Packed rows, as `quantizeTensor` writes them.
  std::vector<char> codes;
  /// Q, dequantized and row-major.
  std::vector<float> values;
  /// D E[x] by row: what bias correction subtracts. Empty without moments.
  std::vector<float> meanShifts;
  /// E[|D x|^2], the squared error of the outputs for one input row.
  double error = 0;
  /// |D E[x]|^2, the part of `error` that bias correction removes.
  double meanError = 0;
};

/// Quantizes weights [output channels, reduction] so that the outputs for
/// inputs with given moments change little. The Hessian is factorized once, on
/// first use, so keep one solver for all the schemes tried on a layer.
class WeightSolver {
public:
  /// `moments` must outlive the solver, unchanged. If it is null or has no
  /// rows, as for a lookup, all columns count alike: E[x x'] is the identity.
  explicit WeightSolver(const Moments *moments, SolverOptions options = {});
  ~WeightSolver();

  /// `matrix` must be finite. GPTQ without `Full` moments is the scale search.
  /// Both start from the range that the word's method gives. A word that is a
  /// float type has no parameters or codes, only values and an error.
  Solution solve(const FloatTensor &matrix, const SchemeWord &word,
                 WeightRounding rounding,
                 const SolveRequest &request = {}) const;

  /// E[|W x|^2], to which errors are relative. Of `request`, only the rows,
  /// scales and weights apply.
  double getOutputPower(const FloatTensor &matrix,
                        const SolveRequest &request = {}) const;

private:
  class Impl;
  std::unique_ptr<Impl> impl;
};

} // namespace mlir::qopt

#endif // QOPT_LIB_ALGORITHMS_WEIGHTSOLVER_H
