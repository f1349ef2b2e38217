//===- Search.cpp - Solves, checks and repairs a plan ---------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

// The solver sees only predictions, and the budgets bind what is measured. So
// each budget has a dial: the limit that the solver gets on the prediction.
// After each check, a dial moves to where its figure is expected to just meet
// the budget, between the last setting that held and the last that did not.

#include "Planner/Search.h"

#include <algorithm>
#include <cmath>

using namespace mlir;
using namespace mlir::qopt;

namespace {
class Dial {
public:
  /// The figure is taken to grow with the prediction to the power `exponent`.
  /// The dial aims at the share `aim` of `target`, and needs no setting beyond
  /// `most`.
  Dial(double target, double first, double exponent, double aim, double most)
      : target(target), setting(first), exponent(exponent), aim(aim),
        most(most) {}

  double get() const { return setting; }

  /// Under the limit `used`, a plan of `predicted` gave `figure`.
  void observe(double used, double predicted, double figure) {
    if (target == Knapsack::kUnlimited)
      return;
    if (figure <= target)
      loosen(std::max(used, predicted), predicted, figure);
    else
      tighten(predicted, figure);
  }

private:
  double extrapolate(double predicted, double figure) const {
    return predicted *
           std::clamp(std::pow(target / figure, 1 / exponent), 1.0 / 16, 8.0);
  }

  /// The middle of the bracket, or its safe end once it is narrow.
  double split() const {
    return broke * aim <= held ? held : std::sqrt(held * broke);
  }

  void loosen(double used, double predicted, double figure) {
    failures = 0;
    if (predicted >= broke)
      broke = Knapsack::kUnlimited;
    held = std::min(used, broke * (1 - 1e-9));
    // A figure of 0, as when no sample changed class, gives no slope.
    double next = figure > 0 && predicted > 0
                      ? extrapolate(predicted, figure) * aim
                      : held * 4;
    if (next >= broke * aim)
      next = split();
    setting = std::max(held, std::min(next, most));
  }

  void tighten(double predicted, double figure) {
    broke = predicted;
    if (held >= broke)
      held = 0;
    // The margin grows while checks fail, so that the dial soon reaches its
    // end if it must.
    setting = extrapolate(predicted, figure) *
              std::pow(aim, std::pow(3.0, failures++));
    if (setting <= held)
      setting = split();
  }

  double target, setting, exponent, aim, most;
  double held = 0;
  double broke = Knapsack::kUnlimited;
  int failures = 0;
};
} // namespace

static PerAxis<Dial> makeDials(const CostTable &table, const SearchGoal &goal) {
  PerAxis<double> most = getByAxis(table.rest);
  for (const LayerGroup &group : table.groups) {
    PerAxis<double> own = {};
    for (const GroupOption &option : group.options)
      for (PlanAxis axis : kPlanAxes)
        own[axis] = std::max(own[axis], getByAxis(option.price)[axis]);
    for (PlanAxis axis : kPlanAxes)
      most[axis] += own[axis];
  }
  auto [bytes, seconds, drop] = goal.limits;
  return {
      Dial(bytes, bytes, 1, 0.9999, most[ByteAxis]),
      Dial(seconds, seconds, 1, goal.isTimed ? 0.97 : 0.998, most[TimeAxis]),
      Dial(drop, drop == Knapsack::kUnlimited ? drop : goal.firstLoss,
           goal.dropExponent, 0.9, most[LossAxis])};
}

/// Returns the first axis whose limit `plan` breaks.
static std::optional<PlanAxis> findMiss(const CheckedPlan &plan,
                                        const SearchGoal &goal) {
  for (PlanAxis axis : kPlanAxes)
    if (std::optional<double> figure = plan.result.figures[axis];
        !figure || *figure > goal.limits[axis])
      return axis;
  return std::nullopt;
}

/// Returns what is to be least on `axis`. That is not the drop, which is too
/// coarse to rank plans by.
static double getMeasure(const CheckedPlan &plan, PlanAxis axis) {
  if (axis == LossAxis && plan.result.error)
    return plan.result.error->value;
  return plan.result.figures[axis].value_or(Knapsack::kUnlimited);
}

/// Raises each of `limits` that nothing meets within the earlier ones to the
/// least that something does, and solves.
KnapsackSolution PlanSearch::solve(PlanAxis objective,
                                   PerAxis<double> &limits) const {
  PerAxis<double> settled = kNoLimits;
  KnapsackOptions options;
  // The last solution fits the limits so far, so there is always another.
  auto improve = [&](PlanAxis axis) {
    KnapsackSolution solution =
        chooseBest(table, axis, settled, options).value_or(KnapsackSolution());
    options.start = solution.picks;
    return solution;
  };
  for (PlanAxis axis : kPlanAxes) {
    if (limits[axis] == Knapsack::kUnlimited)
      continue;
    double least = getByAxis(table.getPrice(improve(axis).picks))[axis];
    settled[axis] = limits[axis] = std::max(limits[axis], least);
  }
  return improve(objective);
}

FailureOr<const CheckedPlan *>
PlanSearch::getChecked(const KnapsackSolution &solution, const SearchGoal &goal,
                       bool isFallback) {
  for (const CheckedPlan &plan : checked)
    if (plan.picks == solution.picks)
      return &plan;
  FailureOr<CheckResult> result = check(solution.picks);
  if (failed(result))
    return failure();
  checked.push_back({solution.picks, getByAxis(table.getPrice(solution.picks)),
                     solution.gap, isFallback, std::move(*result)});
  repairs += findMiss(checked.back(), goal) ? 1 : 0;
  return &checked.back();
}

/// The predictions may be wrong about which plan is fastest or most accurate,
/// so the most promising uniform schemes get a chance before a refusal.
FailureOr<PlanSearch::Result>
PlanSearch::tryUniformSchemes(Result nearest, const SearchGoal &goal,
                              const PerAxis<double> &limits) {
  constexpr size_t kMaxTries = 2;
  PlanAxis axis = nearest.missed.value_or(ByteAxis);
  if (axis == ByteAxis)
    return nearest;
  std::map<double, Picks> schemes;
  for (size_t candidate = 0; candidate < table.candidates.size(); ++candidate) {
    Picks picks = chooseUniform(table, candidate);
    PerAxis<double> own = getByAxis(table.getPrice(picks));
    if (picks != nearest.plan->picks && own[ByteAxis] <= limits[ByteAxis] &&
        (axis == TimeAxis || own[TimeAxis] <= limits[TimeAxis]))
      schemes.try_emplace(own[axis], std::move(picks));
  }
  for (auto [tries, scheme] : llvm::enumerate(schemes)) {
    if (tries == kMaxTries)
      break;
    FailureOr<const CheckedPlan *> plan =
        getChecked({scheme.second, 0, 0}, goal, /*isFallback=*/true);
    if (failed(plan))
      return failure();
    std::optional<PlanAxis> missed = findMiss(**plan, goal);
    if (!missed)
      return Result{*plan, std::nullopt};
    if (missed > nearest.missed ||
        (missed == nearest.missed && (*plan)->result.figures[*missed] <
                                         nearest.plan->result.figures[*missed]))
      nearest = {*plan, missed};
  }
  return nearest;
}

FailureOr<PlanSearch::Result> PlanSearch::run(const SearchGoal &goal) {
  // Once a plan holds, another is checked only for this much gain, and only
  // until there have been so many checks.
  constexpr double kLeastGain = 0.01;
  constexpr size_t kEnoughChecks = 8;
  constexpr int kMaxRounds = 100;

  PlanAxis objective = goal.objective;
  PerAxis<Dial> dials = makeDials(table, goal);
  PerAxis<double> limits = {-1, -1, -1};
  const CheckedPlan *best = nullptr;
  Result nearest;
  for (int round = 0; round < kMaxRounds; ++round) {
    PerAxis<double> previous = limits;
    for (PlanAxis axis : kPlanAxes)
      limits[axis] = dials[axis].get();
    if (limits == previous)
      break;
    KnapsackSolution solution = solve(objective, limits);
    if (limits == previous)
      break;

    const CheckedPlan *plan = best;
    if (!best || getByAxis(table.getPrice(solution.picks))[objective] <
                     best->predicted[objective] * (1 - kLeastGain)) {
      FailureOr<const CheckedPlan *> found =
          getChecked(solution, goal, /*isFallback=*/false);
      if (failed(found))
        return failure();
      plan = *found;
    }
    for (PlanAxis axis : kPlanAxes)
      if (std::optional<double> figure = plan->result.figures[axis])
        dials[axis].observe(limits[axis], plan->predicted[axis], *figure);

    std::optional<PlanAxis> missed = findMiss(*plan, goal);
    if (!missed) {
      if (!best || getMeasure(*plan, objective) < getMeasure(*best, objective))
        best = plan;
    } else if (missed > nearest.missed ||
               (missed == nearest.missed &&
                plan->predicted[*missed] < nearest.plan->predicted[*missed])) {
      // By prediction, since that plan is where any search would end up, and
      // so its figure can be had by asking for it.
      nearest = {plan, missed};
    }
    if (best && checked.size() >= kEnoughChecks)
      break;
  }
  if (best)
    return Result{best, std::nullopt};
  return tryUniformSchemes(nearest, goal, limits);
}
