//===- Choices.cpp - Choosing from a cost table ---------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Planner/Choices.h"

#include <cmath>
#include <tuple>

using namespace mlir;
using namespace mlir::qopt;

/// Of options that are equal on `objective`, takes the most accurate that the
/// limits allow, and of those the smallest and then the fastest.
static void breakTies(const CostTable &table, PlanAxis objective,
                      const PerAxis<double> &limits, Picks &picks) {
  auto getRank = [&](const Price &price) {
    return std::tuple(getByAxis(price)[objective], price.loss, price.bytes,
                      price.seconds);
  };
  PerAxis<double> total = getByAxis(table.getPrice(picks));
  for (auto [group, pick] : llvm::zip_equal(table.groups, picks)) {
    for (auto [index, option] : llvm::enumerate(group.options)) {
      const Price &old = group.options[pick].price;
      if (getRank(option.price) >= getRank(old))
        continue;
      PerAxis<double> next = total;
      bool fits = true;
      for (PlanAxis axis : kPlanAxes) {
        next[axis] += getByAxis(option.price)[axis] - getByAxis(old)[axis];
        fits &= next[axis] <= std::max(total[axis], limits[axis]);
      }
      if (fits) {
        total = next;
        pick = index;
      }
    }
  }
}

std::optional<KnapsackSolution>
qopt::chooseBest(const CostTable &table, PlanAxis objective,
                 const PerAxis<double> &limits,
                 const KnapsackOptions &options) {
  PlanAxis first = objective == ByteAxis ? LossAxis : ByteAxis;
  PlanAxis second = objective == TimeAxis ? LossAxis : TimeAxis;
  auto getItem = [&](const Price &price) {
    PerAxis<double> own = getByAxis(price);
    return Knapsack::Item{own[objective], {own[first], own[second]}};
  };
  Knapsack problem;
  problem.capacities = {limits[first], limits[second]};
  for (const LayerGroup &group : table.groups) {
    std::vector<Knapsack::Item> &items = problem.groups.emplace_back();
    for (const GroupOption &option : group.options)
      items.push_back(getItem(option.price));
  }
  // As a group of its own, the rest is not subtracted from a limit, where its
  // rounding could exclude a choice that just fits.
  problem.groups.push_back({getItem(table.rest)});
  KnapsackOptions own = options;
  if (own.start)
    own.start->push_back(0);

  std::optional<KnapsackSolution> solution = solveKnapsack(problem, own);
  if (solution) {
    solution->picks.pop_back();
    breakTies(table, objective, limits, solution->picks);
  }
  return solution;
}

Picks qopt::chooseUniform(const CostTable &table, size_t candidate) {
  std::string weights = stringify(table.candidates[candidate].weights);
  auto getRank = [&](const GroupOption &option) {
    return std::tuple(option.candidate != candidate,
                      stringify(option.configs.front().weights) != weights,
                      option.price.loss);
  };
  Picks picks;
  for (const LayerGroup &group : table.groups) {
    auto found = llvm::find_if(group.options, [&](const GroupOption &option) {
      return option.candidate == candidate;
    });
    if (found == group.options.end())
      found = llvm::min_element(group.options, [&](auto &a, auto &b) {
        return getRank(a) < getRank(b);
      });
    picks.push_back(found - group.options.begin());
  }
  return picks;
}

std::vector<Picks> qopt::traceFrontier(const CostTable &table, PlanAxis axis) {
  constexpr int kSteps = 40;
  auto getEnd = [&](PlanAxis objective) {
    return chooseBest(table, objective, kNoLimits)
        .value_or(KnapsackSolution())
        .picks;
  };
  double low = getByAxis(table.getPrice(getEnd(axis)))[axis];
  double high = getByAxis(table.getPrice(getEnd(LossAxis)))[axis];

  std::vector<Picks> frontier;
  for (int step = 0; step <= kSteps; ++step) {
    // The steps are finest at the low end, where the loss changes most.
    PerAxis<double> limits = kNoLimits;
    limits[axis] = low + (high - low) * std::pow(1.0 * step / kSteps, 2.5);
    std::optional<KnapsackSolution> solution =
        chooseBest(table, LossAxis, limits, {1e-3, 256, std::nullopt});
    if (!solution)
      continue;
    PerAxis<double> own = getByAxis(table.getPrice(solution->picks));
    if (!frontier.empty() &&
        own[LossAxis] >= table.getPrice(frontier.back()).loss)
      continue;
    while (!frontier.empty() &&
           own[axis] <= getByAxis(table.getPrice(frontier.back()))[axis])
      frontier.pop_back();
    frontier.push_back(std::move(solution->picks));
  }
  return frontier;
}
