//===- ScalingNoise.h - The error of quantizing an input --------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef QOPT_LIB_ALGORITHMS_SCALINGNOISE_H
#define QOPT_LIB_ALGORITHMS_SCALINGNOISE_H

#include "Algorithms/Scaling.h"

namespace mlir::qopt {

/// A distribution of a layer's input, fitted to its diagonal moments.
///
/// A dynamic scale follows the largest magnitude in its row, which the moments
/// do not record. So each column gets the tail
///
///   P(|x| > t) = exp(-((t - center) / width)^shape)
///
/// that has its mean, its variance and its observed maximum, and the columns
/// are taken to be independent. This tells a column that is always large from
/// one with a rare spike, which costs only the rows that have it.
class InputDistribution {
public:
  explicit InputDistribution(const Moments &moments);

  /// As `predictInputNoise`.
  std::vector<float> getNoise(const SchemeWord &word,
                              llvm::ArrayRef<float> columnScales) const;

private:
  struct Column {
    double center, width, shape, peak, meanSquare;
    double getTail(double t) const;
  };
  static double getExpectedSquaredMax(llvm::ArrayRef<Column> run);

  std::vector<Column> columns;
  /// The width of the range over its largest magnitude: 1 if all values have
  /// one sign, and 2 if the signs balance.
  double sides = 2;
};

} // namespace mlir::qopt

#endif // QOPT_LIB_ALGORITHMS_SCALINGNOISE_H
