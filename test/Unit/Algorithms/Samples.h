//===- Samples.h - Seeded inputs and weights --------------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef QOPT_TEST_UNIT_ALGORITHMS_SAMPLES_H
#define QOPT_TEST_UNIT_ALGORITHMS_SAMPLES_H

#include "qopt/Algorithms/Moments.h"
#include "llvm/Support/Parallel.h"

#include <cmath>
#include <random>

namespace mlir::qopt::test {

inline std::vector<float> drawNormal(int64_t count, unsigned seed,
                                     float deviation = 1) {
  std::mt19937 random(seed);
  std::normal_distribution<float> normal(0, deviation);
  std::vector<float> values(count);
  for (float &value : values)
    value = normal(random);
  return values;
}

/// Rows whose columns are correlated, of unequal size and not centered.
inline std::vector<float> drawInputs(int64_t rows, int64_t columns,
                                     unsigned seed) {
  std::vector<float> x = drawNormal(rows * columns, seed);
  for (int64_t i = 0; i < rows; ++i) {
    float *row = &x[i * columns];
    for (int64_t j = 1; j < columns; ++j)
      row[j] = 0.9F * row[j - 1] + 0.4F * row[j];
    for (int64_t j = 0; j < columns; ++j)
      row[j] = (row[j] + 0.3F) * std::exp2(static_cast<float>(j * 7 % 11) / 3);
  }
  return x;
}

inline Moments getMoments(llvm::ArrayRef<float> x, int64_t columns,
                          MomentKind kind = MomentKind::Full,
                          int64_t groups = 1) {
  Moments moments(kind, columns, groups);
  moments.add(x);
  return moments;
}

template <typename Body>
auto runOnOneThread(Body body) {
  llvm::ThreadPoolStrategy saved =
      std::exchange(llvm::parallel::strategy, llvm::hardware_concurrency(1));
  auto result = body();
  llvm::parallel::strategy = saved;
  return result;
}

} // namespace mlir::qopt::test

#endif // QOPT_TEST_UNIT_ALGORITHMS_SAMPLES_H
