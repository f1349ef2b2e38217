//===- Moments.h - Moments of a layer's input -------------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef QOPT_ALGORITHMS_MOMENTS_H
#define QOPT_ALGORITHMS_MOMENTS_H

#include "qopt/Algorithms/Algorithm.h"
#include "llvm/ADT/ArrayRef.h"

#include <vector>

namespace mlir::qopt {

/// Which instructions the linear algebra uses. Results never depend on the
/// number of threads.
enum class Arithmetic : uint8_t {
  /// The widest vectors of this CPU, whose sums differ in the last bits.
  Native,
  /// Those of the architecture's baseline: slower, and the same on every CPU.
  Portable
};

/// Names the instructions that `arithmetic` selects here, for cache keys.
llvm::StringRef getInstructionSetName(Arithmetic arithmetic);

/// Sums over the vectors x that the rows of a weight are multiplied by. Their
/// size does not depend on the number of vectors.
///
/// A grouped convolution has several groups: the weight's rows are that many
/// equal runs, each with its own x. Arrays by column hold group after group.
class Moments {
public:
  Moments() = default;
  /// `kind` is `Diagonal` or `Full`.
  Moments(MomentKind kind, int64_t columns, int64_t groups = 1);

  MomentKind getKind() const { return kind; }
  int64_t getNumColumns() const { return columns; }
  int64_t getNumGroups() const { return groups; }
  /// The number of input rows in the sums.
  int64_t getCount() const { return count; }
  /// The number of input rows left out for a NaN, an infinity, or a magnitude
  /// above 2^48, whose squares could not be summed.
  int64_t getNumSkipped() const { return skipped; }

  /// Adds input rows of `groups * columns` values each, on several threads.
  /// It is fastest with 256 rows or more. The last bits of the sums depend on
  /// how the rows are divided among calls.
  void add(llvm::ArrayRef<float> rows,
           Arithmetic arithmetic = Arithmetic::Native);

  /// Adds the sums of `other`, which has the same kind and shape.
  void merge(const Moments &other);

  /// Makes these the moments of inputs whose columns are multiplied by
  /// `factors`.
  void scaleColumns(llvm::ArrayRef<float> factors);

  /// E[x], E[|x|], E[x^2] and max |x| by column; zeros if the count is 0.
  std::vector<float> getMeans() const;
  std::vector<float> getAbsMeans() const;
  std::vector<float> getMeanSquares() const;
  llvm::ArrayRef<float> getAbsMaxima() const { return absMaxima; }

  /// E[x_i] in one group.
  double getMean(int64_t i, int64_t group = 0) const;

  /// E[x_i x_j] in one group. Off the diagonal, `Diagonal` moments take the
  /// columns to be uncorrelated, and give E[x_i] E[x_j].
  double getSecondMoment(int64_t i, int64_t j, int64_t group = 0) const;

  /// The sums of x_i x_j in one group of `Full` moments: a row-major square, of
  /// which only the part with j <= i has meaning.
  llvm::ArrayRef<float> getProductSums(int64_t group = 0) const;

  /// Bytes from which `deserialize` restores every bit.
  std::string serialize() const;
  static llvm::Expected<Moments> deserialize(llvm::StringRef bytes);

private:
  std::vector<float> average(llvm::ArrayRef<double> totals) const;

  MomentKind kind = MomentKind::None;
  int64_t columns = 0;
  int64_t groups = 1;
  int64_t count = 0;
  int64_t skipped = 0;
  std::vector<double> sums;
  std::vector<double> absSums;
  std::vector<double> squareSums;
  std::vector<float> absMaxima;
  std::vector<float> productSums;
};

} // namespace mlir::qopt

#endif // QOPT_ALGORITHMS_MOMENTS_H
