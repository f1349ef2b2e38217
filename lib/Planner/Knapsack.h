//===- Knapsack.h - The multiple-choice knapsack ----------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef QOPT_LIB_PLANNER_KNAPSACK_H
#define QOPT_LIB_PLANNER_KNAPSACK_H

#include <array>
#include <cstddef>
#include <limits>
#include <optional>
#include <vector>

namespace mlir::qopt {

/// Take one item of each group, so that the weights stay within two capacities
/// and the cost is least. Costs and weights are finite and not negative.
struct Knapsack {
  static constexpr double kUnlimited = std::numeric_limits<double>::infinity();
  using Weights = std::array<double, 2>;
  struct Item {
    double cost = 0;
    Weights weights = {};
  };

  /// No group is empty.
  std::vector<std::vector<Item>> groups;
  /// A sum may exceed its capacity by one part in 10^12, for rounding.
  Weights capacities = {kUnlimited, kUnlimited};
};

/// The position of one item in each group.
using Picks = std::vector<size_t>;

struct KnapsackOptions {
  /// The search ends once the gap is no more than this.
  double tolerance = 1e-6;
  /// The most partial solutions to keep at once; 0 to suit the problem's size.
  /// Those that are dropped widen the gap.
  size_t maxStates = 0;
  /// A solution to start from, if it fits.
  std::optional<Picks> start;
};

struct KnapsackSolution {
  Picks picks;
  double cost = 0;
  /// No solution costs less than `cost * (1 - gap)`.
  double gap = 0;
};

/// Returns nothing if no choice fits. With two capacities, that is known only
/// to within the gap of finding the least second weight for the first capacity.
std::optional<KnapsackSolution>
solveKnapsack(const Knapsack &problem, const KnapsackOptions &options = {});

} // namespace mlir::qopt

#endif // QOPT_LIB_PLANNER_KNAPSACK_H
