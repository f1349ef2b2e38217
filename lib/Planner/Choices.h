//===- Choices.h - Choosing from a cost table -------------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef QOPT_LIB_PLANNER_CHOICES_H
#define QOPT_LIB_PLANNER_CHOICES_H

#include "Planner/Budget.h"
#include "Planner/CostTable.h"
#include "Planner/Knapsack.h"

namespace mlir::qopt {

inline constexpr PerAxis<double> kNoLimits = {
    Knapsack::kUnlimited, Knapsack::kUnlimited, Knapsack::kUnlimited};

inline PerAxis<double> getByAxis(const Price &price) {
  return {static_cast<double>(price.bytes), price.seconds, price.loss};
}

/// Returns the choice that is predicted to be least on `objective` within the
/// `limits` of the other two axes, if any fits.
std::optional<KnapsackSolution> chooseBest(const CostTable &table,
                                           PlanAxis objective,
                                           const PerAxis<double> &limits,
                                           const KnapsackOptions &options = {});

/// Returns the choice of one candidate for every free group. A group that
/// cannot take it has its most accurate option.
Picks chooseUniform(const CostTable &table, size_t candidate);

/// Returns the choices of least loss at a few dozen limits on `axis`, from the
/// least possible to that of the most accurate choice.
std::vector<Picks> traceFrontier(const CostTable &table, PlanAxis axis);

} // namespace mlir::qopt

#endif // QOPT_LIB_PLANNER_CHOICES_H
