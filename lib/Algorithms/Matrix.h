//===- Matrix.h - Aligned column-major floats -------------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef QOPT_LIB_ALGORITHMS_MATRIX_H
#define QOPT_LIB_ALGORITHMS_MATRIX_H

#include "Algorithms/Kernels/Kernels.h"

#include <algorithm>
#include <vector>

namespace mlir::qopt::algorithms {

/// Starts as zeros. Each column starts on a cache line: where Eigen's scalar
/// loops give way to its vector loops, and so the order of its sums, depends on
/// the address.
class Matrix {
public:
  Matrix() = default;
  Matrix(int64_t rows, int64_t columns)
      : rows(rows), columns(columns),
        linesPerColumn((rows + kLaneMultiple - 1) / kLaneMultiple),
        lines(linesPerColumn * columns) {}

  View view() {
    return {reinterpret_cast<float *>(lines.data()), rows, columns,
            linesPerColumn * kLaneMultiple};
  }
  ConstView view() const { return const_cast<Matrix *>(this)->view(); }
  float *operator[](int64_t column) { return view()[column]; }
  const float *operator[](int64_t column) const { return view()[column]; }

  /// Clears the first `count` columns, and returns them.
  View getZeros(int64_t count) {
    std::fill_n(lines.begin(), linesPerColumn * count, Line());
    return view().sliceColumns(0, count);
  }

private:
  struct alignas(sizeof(float) * kLaneMultiple) Line {
    float values[kLaneMultiple];
  };

  int64_t rows = 0;
  int64_t columns = 0;
  int64_t linesPerColumn = 0;
  std::vector<Line> lines;
};

} // namespace mlir::qopt::algorithms

#endif // QOPT_LIB_ALGORITHMS_MATRIX_H
