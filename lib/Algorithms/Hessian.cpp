//===- Hessian.cpp - The cost of a weight's errors ------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Algorithms/Hessian.h"

#include "llvm/ADT/STLExtras.h"

#include <cmath>
#include <numeric>

using namespace mlir::qopt;
using namespace mlir::qopt::algorithms;

/// The share of its own diagonal entry that is added to each column.
static constexpr double kOwnDamping = 0.005;
/// The share of the typical diagonal entry that is added to each column: a
/// base, and so much for each column per input row, as sampling noise grows.
static constexpr double kBaseDamping = 0.01;
static constexpr double kSamplingDamping = 0.7;
static constexpr double kLookupDamping = 0.1;
/// Keeps products of two entries in the range of f32.
static constexpr double kLeastImportance = 1e-12;

/// The median of the positive values, or 1 if there are none. The mean, by
/// which GPTQ was published, follows a few outlier columns and drowns the rest.
static double getTypicalValue(std::vector<double> values) {
  llvm::erase_if(values, [](double value) { return value <= 0; });
  if (values.empty())
    return 1;
  auto middle = values.begin() + static_cast<int64_t>(values.size() / 2);
  std::nth_element(values.begin(), middle, values.end());
  return *middle;
}

Hessian::Hessian(const Moments *moments, int64_t group, int64_t columns,
                 SolverOptions options)
    : moments(moments), group(group),
      algebra(*getInstructionSet(options.arithmetic).algebra), means(columns),
      meanSquares(columns, 1), importance(columns, 1) {
  if (!moments)
    return;
  for (int64_t j = 0; j < columns; ++j) {
    means[j] = moments->getMean(j, group);
    meanSquares[j] = moments->getSecondMoment(j, j, group);
  }
  double share = kBaseDamping + (options.isAlsoLookedUp ? kLookupDamping : 0);
  if (isFull())
    share += kSamplingDamping * static_cast<double>(columns) /
             static_cast<double>(std::max(moments->getCount(), columns));
  double damping = share * getTypicalValue(meanSquares);
  auto damp = [&](double entry) { return entry * (1 + kOwnDamping) + damping; };
  normalization = 1 / damp(*llvm::max_element(meanSquares));
  for (auto [result, entry] : llvm::zip_equal(importance, meanSquares))
    result = static_cast<float>(
        std::max(damp(entry) * normalization, kLeastImportance));
}

/// Factorizes with the entries off the diagonal multiplied by `shrinkage`.
bool Hessian::factorize(float shrinkage) const {
  auto n = static_cast<int64_t>(importance.size());
  auto &[damped, order, lower, pivots] = *factors;
  const float *sums = moments->getProductSums(group).data();
  double factor =
      shrinkage * normalization / static_cast<double>(moments->getCount());
  // Tiles keep the transposed writes in the cache.
  constexpr int64_t kTile = 16;
  for (int64_t first = 0; first < n; first += kTile)
    for (int64_t j = 0, end = std::min(n, first + kTile); j < end; ++j)
      for (int64_t i = std::max(first, j); i < end; ++i)
        damped[i][j] = damped[j][i] =
            i == j ? importance[i]
                   : static_cast<float>(sums[i * n + j] * factor);

  for (int64_t k = 0; k < n; ++k) {
    const float *from = damped[order[k]];
    float *to = lower[k];
    for (int64_t j = k; j < n; ++j)
      to[j] = from[order[j]];
  }
  if (!algebra.factorize(lower.view()))
    return false;
  for (int64_t k = 0; k < n; ++k) {
    float *column = lower[k], root = column[k];
    pivots[k] = root * root;
    // Damping keeps every true pivot above this; a NaN fails too.
    if (!(pivots[k] >= kOwnDamping / 2 * importance[order[k]]))
      return false;
    for (int64_t j = k + 1; j < n; ++j)
      column[j] /= root;
  }
  return true;
}

const Hessian::Factors *Hessian::getFactors() const {
  std::call_once(factorized, [&] {
    if (!isFull())
      return;
    auto n = static_cast<int64_t>(importance.size());
    factors =
        std::make_unique<Factors>(Factors{Matrix(n, n), std::vector<int64_t>(n),
                                          Matrix(n, n), std::vector<float>(n)});
    std::iota(factors->order.begin(), factors->order.end(), 0);
    llvm::sort(factors->order, [&](int64_t a, int64_t b) {
      return std::pair(importance[a], b) < std::pair(importance[b], a);
    });
    // Rounding in the sums can leave H indefinite by more than the damping.
    for (float shrinkage : {1.0F, 0.98F, 0.9F, 0.5F})
      if (factorize(shrinkage))
        return;
    factors.reset();
  });
  return factors.get();
}

std::vector<float> Hessian::getResidualCosts() const {
  const Factors *known = getFactors();
  if (!known)
    return {};
  std::vector<float> costs(importance.size());
  for (auto [column, pivot] : llvm::zip_equal(known->order, known->pivots))
    costs[column] = static_cast<float>(pivot / normalization);
  return costs;
}

std::vector<double> Hessian::getMeanShifts(ConstView errors) const {
  std::vector<double> shifts(errors.rows);
  for (int64_t j = 0; moments && j < errors.columns; ++j)
    for (int64_t i = 0; i < errors.rows; ++i)
      shifts[i] += errors[j][i] * means[j];
  return shifts;
}

std::vector<double> Hessian::measure(View errors) const {
  int64_t rows = errors.rows, n = errors.columns;
  if (!isFull()) {
    // H = diag(variances) + E[x] E[x]'.
    std::vector<double> costs = getMeanShifts(errors);
    for (double &cost : costs)
      cost *= cost;
    for (int64_t j = 0; j < n; ++j) {
      double variance = std::max(0.0, meanSquares[j] - means[j] * means[j]);
      for (int64_t i = 0; i < rows; ++i)
        costs[i] += variance * errors[j][i] * errors[j][i];
    }
    return costs;
  }

  // Each row is brought to magnitude 1, to keep the products in range.
  std::vector<float> units(rows, std::numeric_limits<float>::min());
  for (int64_t j = 0; j < n; ++j)
    for (int64_t i = 0; i < rows; ++i)
      units[i] = std::max(units[i], std::fabs(errors[j][i]));
  for (int64_t j = 0; j < n; ++j)
    for (int64_t i = 0; i < rows; ++i)
      errors[j][i] /= units[i];

  // With U the upper triangle of H, d H d' = 2 d U d' - d diag(H) d'.
  constexpr int64_t kWidth = 128;
  ConstView upper = {moments->getProductSums(group).data(), n, n, n};
  Matrix scratch(rows, std::min(n, kWidth));
  std::vector<double> costs(rows);
  for (int64_t first = 0; first < n; first += kWidth) {
    int64_t width = std::min(kWidth, n - first), end = first + width;
    View products = scratch.getZeros(width);
    algebra.addProduct(errors.sliceColumns(0, end),
                       upper.sliceRows(0, end).sliceColumns(first, width),
                       products);
    for (int64_t j = first; j < end; ++j) {
      double diagonal = upper[j][j];
      for (int64_t i = 0; i < rows; ++i)
        costs[i] += errors[j][i] *
                    (2.0 * products[j - first][i] - diagonal * errors[j][i]);
    }
  }
  for (auto [cost, unit] : llvm::zip_equal(costs, units))
    cost = std::max(0.0, cost) * unit * unit /
           static_cast<double>(moments->getCount());
  return costs;
}
