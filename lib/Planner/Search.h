//===- Search.h - Solves, checks and repairs a plan -------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef QOPT_LIB_PLANNER_SEARCH_H
#define QOPT_LIB_PLANNER_SEARCH_H

#include "Planner/Choices.h"
#include "qopt/Analysis/PlanOutcome.h"

#include <deque>

namespace mlir::qopt {

/// What quantizing the model by a plan, and running it, showed.
struct CheckResult {
  /// Bytes, seconds and the drop, in the units of the limits. A model that is
  /// too large is not run, and has only its bytes.
  PerAxis<std::optional<double>> figures;
  /// The speed analysis of the quantized model.
  double predictedSeconds = 0;
  std::optional<Estimate> error;
  MetricOutcome metric;
};

struct SearchGoal {
  PlanAxis objective = LossAxis;
  /// On `CheckResult::figures`.
  PerAxis<double> limits = kNoLimits;
  /// The loss at which the drop is expected to reach its limit, and the power
  /// of the loss with which it grows. A poor guess costs checks, nothing more.
  double firstLoss = 0;
  double dropExponent = 1;
  /// Whether the seconds of a check come from a clock, and so are noisy.
  bool isTimed = false;
};

struct CheckedPlan {
  Picks picks;
  PerAxis<double> predicted;
  /// That of the solver, under the limits on predictions that gave this plan.
  double gap = 0;
  /// Whether it is a uniform scheme, tried since no solved plan held.
  bool isFallback = false;
  CheckResult result;
};

/// Finds the best plan whose check is within every limit.
class PlanSearch {
public:
  using Check = function_ref<FailureOr<CheckResult>(const Picks &)>;

  struct Result {
    /// If a limit is `missed`, the plan that comes nearest to it while it keeps
    /// those of the earlier axes. It lives as long as the search.
    const CheckedPlan *plan = nullptr;
    std::optional<PlanAxis> missed;
  };

  PlanSearch(const CostTable &table, Check check)
      : table(table), check(check) {}

  /// Fails only if a check does. No plan is checked twice, even across calls.
  FailureOr<Result> run(const SearchGoal &goal);

  size_t getNumChecks() const { return checked.size(); }
  /// The checks that broke a limit of the goal that they were made for.
  int64_t getNumRepairs() const { return repairs; }

private:
  KnapsackSolution solve(PlanAxis objective, PerAxis<double> &limits) const;
  FailureOr<const CheckedPlan *> getChecked(const KnapsackSolution &solution,
                                            const SearchGoal &goal,
                                            bool isFallback);
  FailureOr<Result> tryUniformSchemes(Result nearest, const SearchGoal &goal,
                                      const PerAxis<double> &limits);

  const CostTable &table;
  Check check;
  std::deque<CheckedPlan> checked;
  int64_t repairs = 0;
};

} // namespace mlir::qopt

#endif // QOPT_LIB_PLANNER_SEARCH_H
