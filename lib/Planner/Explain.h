//===- Explain.h - Puts a plan into words -----------------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef QOPT_LIB_PLANNER_EXPLAIN_H
#define QOPT_LIB_PLANNER_EXPLAIN_H

#include "Planner/Search.h"
#include "qopt/Transforms/Plan.h"

namespace mlir::qopt {

/// Describes choices from the cost table of `layers`.
class PlanExplainer {
public:
  /// `algorithm` is the one that names of candidates leave out.
  PlanExplainer(const CostTable &table, ArrayRef<Layer> layers,
                Algorithm algorithm)
      : table(table), layers(layers), algorithm(algorithm) {}

  /// Returns the plan for `picks`. Its reasons weigh error against `resource`.
  Plan getPlan(const Picks &picks, PlanAxis resource) const;

  /// Returns the layers, points and frontiers of an outcome.
  PlanOutcome getOutcome(const Picks &picks, PlanAxis resource) const;

private:
  PlanPoint getPoint(const Price &price) const;
  std::string getReason(const LayerGroup &group, size_t pick, PlanAxis resource,
                        double totalLoss) const;

  const CostTable &table;
  ArrayRef<Layer> layers;
  Algorithm algorithm;
};

/// Says that the budget on `missed` cannot be met, and which one could, given
/// the `nearest` plan.
std::string explainMiss(const Budgets &budgets, PlanAxis missed,
                        const CheckResult &nearest, int64_t floatBytes,
                        bool isTimed);

} // namespace mlir::qopt

#endif // QOPT_LIB_PLANNER_EXPLAIN_H
