//===- Knapsack.cpp - The multiple-choice knapsack ------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

// For prices p >= 0 on the two weights, let an item's priced cost be c + p.w,
// and its regret r be the excess of that over the least in its group. Then any
// choice with slack s = capacity - sum(w) costs exactly
//
//   L + sum(r) + p.s,  where L = sum(least priced costs) - p.capacity,
//
// so L bounds every choice that fits. The prices that maximize L are found by
// bisection. From the choice without regret, a dynamic program then varies one
// group after another, in order of least regret, and drops each state that is
// dominated or whose bound is no better than the best solution. This is the
// expanding core of Pisinger's algorithm, with a second weight.

#include "Planner/Knapsack.h"

#include "llvm/ADT/STLExtras.h"

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <map>
#include <tuple>

using namespace mlir::qopt;
using Item = Knapsack::Item;
using Weights = Knapsack::Weights;

static constexpr double kNever = Knapsack::kUnlimited;

static double getPricedCost(const Item &item, const Weights &prices) {
  return item.cost + prices[0] * item.weights[0] + prices[1] * item.weights[1];
}

static Item addItem(Item sum, const Item &item, double times = 1) {
  sum.cost += times * item.cost;
  for (size_t k : {0, 1})
    sum.weights[k] += times * item.weights[k];
  return sum;
}

namespace {
class KnapsackSolver {
public:
  KnapsackSolver(const Knapsack &problem, const KnapsackOptions &options)
      : problem(problem), options(options) {}

  std::optional<KnapsackSolution> solve();

private:
  /// Another item in place of a group's base item.
  struct Swap {
    size_t item;
    Item change;
    double regret;
  };
  /// What swaps in a group and in all later ones can do.
  struct Outlook {
    double regret = kNever;
    /// The least regret for each unit of a weight that is shed, or taken on.
    Weights shedRate = {kNever, kNever};
    Weights fillRate = {kNever, kNever};
    Weights mostShed = {};
  };
  struct Stage {
    size_t group;
    std::vector<Swap> swaps;
    Outlook outlook;
  };
  /// A whole choice: the base, but for the swaps on a trail.
  struct State {
    Item sum;
    double regret = 0;
    double bound = 0;
    int64_t trail = -1;
    /// What this stage swapped in, until that joins the trail.
    std::optional<size_t> item = std::nullopt;
  };
  struct Step {
    int64_t previous;
    size_t group;
    size_t item;
  };

  bool fits(const Item &sum) const {
    return sum.weights[0] <= capacities[0] && sum.weights[1] <= capacities[1];
  }
  Item getSum(const Picks &picks) const;
  void offer(const Picks &picks);
  bool findUsableItems();
  void findFirstSolution();
  Weights relax(const Weights &trial);
  template <typename Evaluate>
  Weights bisect(size_t k, Evaluate evaluate);
  std::vector<Stage> getStages() const;
  void improveGreedily(const std::vector<Stage> &stages);
  double getBound(const State &state, const Outlook &outlook) const;
  bool isPromising(double bound);
  void thin(std::vector<State> &states, size_t width);
  void search(const std::vector<Stage> &stages);

  const Knapsack &problem;
  const KnapsackOptions &options;
  Weights capacities = {};
  /// The items of each group that fit beside the lightest of all others.
  std::vector<std::vector<size_t>> usable;

  Picks best;
  double bestCost = kNever;
  /// The best prices, their bound L, and their choice without regret.
  Weights prices = {};
  double dual = -kNever;
  Picks base;
  /// The least bound of anything that was not explored.
  double unexplored = kNever;
};
} // namespace

Item KnapsackSolver::getSum(const Picks &picks) const {
  Item sum;
  for (auto [group, pick] : llvm::zip_equal(problem.groups, picks))
    sum = addItem(sum, group[pick]);
  return sum;
}

void KnapsackSolver::offer(const Picks &picks) {
  Item sum = getSum(picks);
  if (fits(sum) && sum.cost < bestCost) {
    best = picks;
    bestCost = sum.cost;
  }
}

bool KnapsackSolver::findUsableItems() {
  std::vector<Item> lightest;
  Item least;
  for (const std::vector<Item> &group : problem.groups) {
    Item &own = lightest.emplace_back(group.front());
    for (const Item &item : group)
      for (size_t k : {0, 1})
        own.weights[k] = std::min(own.weights[k], item.weights[k]);
    least = addItem(least, own);
  }
  for (auto [group, own] : llvm::zip_equal(problem.groups, lightest)) {
    std::vector<size_t> &items = usable.emplace_back();
    for (auto [index, item] : llvm::enumerate(group))
      if (fits(addItem(least, addItem(item, own, -1))))
        items.push_back(index);
    if (items.empty())
      return false;
  }
  return fits(least);
}

void KnapsackSolver::findFirstSolution() {
  if (options.start)
    offer(*options.start);
  for (size_t k : {0, 1}) {
    Picks lightest;
    for (auto [group, items] : llvm::zip_equal(problem.groups, usable))
      lightest.push_back(
          *llvm::min_element(items, [&, &all = group](size_t a, size_t b) {
            return all[a].weights[k] < all[b].weights[k];
          }));
    offer(lightest);
  }
  if (bestCost < kNever || capacities[0] == kNever || capacities[1] == kNever)
    return;
  Knapsack easier = problem;
  easier.capacities[1] = Knapsack::kUnlimited;
  for (std::vector<Item> &group : easier.groups)
    for (Item &item : group)
      item.cost = std::exchange(item.weights[1], 0);
  if (auto found = solveKnapsack(easier, {0, options.maxStates, std::nullopt}))
    offer(found->picks);
}

/// Takes the least priced item of each group, and returns their weights.
Weights KnapsackSolver::relax(const Weights &trial) {
  Picks picks(usable.size());
  Item sum;
  for (auto [group, items, pick] :
       llvm::zip_equal(problem.groups, usable, picks)) {
    double least = kNever;
    pick = items.front();
    for (size_t index : items)
      if (double cost = getPricedCost(group[index], trial); cost < least) {
        least = cost;
        pick = index;
      }
    sum = addItem(sum, group[pick]);
  }
  if (fits(sum) && sum.cost < bestCost)
    offer(picks);
  double bound = sum.cost;
  for (size_t k : {0, 1})
    if (trial[k] > 0)
      bound += trial[k] * (sum.weights[k] - capacities[k]);
  if (bound > dual) {
    dual = bound;
    prices = trial;
    base = std::move(picks);
  }
  return sum.weights;
}

/// Finds the price at which weight `k` crosses its capacity, and returns the
/// weights of the blend of the choices on either side that fills it exactly.
/// The other weight of that blend is the slope of L in the other price.
template <typename Evaluate>
Weights KnapsackSolver::bisect(size_t k, Evaluate evaluate) {
  Weights heavy = evaluate(0.0);
  if (heavy[k] <= capacities[k])
    return heavy;
  // Costs and weights come in any units, so this halves the exponent.
  double low = -160, high = 160;
  std::optional<Weights> light;
  while (high - low > 1e-7) {
    double middle = (low + high) / 2;
    Weights weights = evaluate(std::exp2(middle));
    if (weights[k] <= capacities[k]) {
      high = middle;
      light = weights;
    } else {
      low = middle;
      heavy = weights;
    }
  }
  if (!light)
    return heavy;
  double share = (capacities[k] - (*light)[k]) / (heavy[k] - (*light)[k]);
  for (size_t each : {0, 1})
    (*light)[each] += share * (heavy[each] - (*light)[each]);
  return *light;
}

/// Returns the groups with a swap that could lead to a better solution.
std::vector<KnapsackSolver::Stage> KnapsackSolver::getStages() const {
  std::vector<Stage> stages;
  for (auto [index, group] : llvm::enumerate(problem.groups)) {
    Stage stage = {index, {}, {}};
    Outlook &own = stage.outlook;
    for (size_t item : usable[index]) {
      Item change = addItem(group[item], group[base[index]], -1);
      double regret = std::max(0.0, getPricedCost(change, prices));
      if (item == base[index] || dual + regret >= bestCost)
        continue;
      stage.swaps.push_back({item, change, regret});
      own.regret = std::min(own.regret, regret);
      for (auto [k, weight] : llvm::enumerate(change.weights)) {
        double &rate = weight < 0 ? own.shedRate[k] : own.fillRate[k];
        if (weight != 0)
          rate = std::min(rate, regret / std::abs(weight));
        own.mostShed[k] = std::max(own.mostShed[k], -weight);
      }
    }
    if (!stage.swaps.empty())
      stages.push_back(std::move(stage));
  }
  llvm::sort(stages, [](const Stage &a, const Stage &b) {
    return std::tie(a.outlook.regret, a.group) <
           std::tie(b.outlook.regret, b.group);
  });
  for (size_t i = stages.size(); i-- > 1;) {
    Outlook &own = stages[i - 1].outlook;
    const Outlook &later = stages[i].outlook;
    for (size_t k : {0, 1}) {
      own.shedRate[k] = std::min(own.shedRate[k], later.shedRate[k]);
      own.fillRate[k] = std::min(own.fillRate[k], later.fillRate[k]);
      own.mostShed[k] += later.mostShed[k];
    }
  }
  return stages;
}

/// Spends the slack of the best solution, so that the search can prune sooner.
void KnapsackSolver::improveGreedily(const std::vector<Stage> &stages) {
  Picks picks = best;
  Item sum = getSum(picks);
  for (const Stage &stage : stages) {
    const std::vector<Item> &group = problem.groups[stage.group];
    size_t &pick = picks[stage.group];
    for (size_t item : usable[stage.group]) {
      Item next = addItem(sum, addItem(group[item], group[pick], -1));
      if (next.cost < sum.cost && fits(next)) {
        sum = next;
        pick = item;
      }
    }
  }
  offer(picks);
}

/// Bounds the cost of `state` after one or more of the swaps in `outlook`. An
/// excess must be shed; a slack is either filled or paid for at its price.
double KnapsackSolver::getBound(const State &state,
                                const Outlook &outlook) const {
  double further = outlook.regret;
  for (size_t k : {0, 1}) {
    double excess = state.sum.weights[k] - capacities[k];
    if (excess > outlook.mostShed[k])
      return kNever;
    if (excess > 0)
      further = std::max(further, excess * outlook.shedRate[k]);
    else if (prices[k] > 0)
      further =
          std::max(further, -excess * std::min(prices[k], outlook.fillRate[k]));
  }
  return dual + state.regret + further;
}

bool KnapsackSolver::isPromising(double bound) {
  if (bound < bestCost * (1 - options.tolerance))
    return true;
  unexplored = std::min(unexplored, bound);
  return false;
}

/// Drops the dominated states, and then all but the `width` most promising.
void KnapsackSolver::thin(std::vector<State> &states, size_t width) {
  llvm::sort(states, [](const State &a, const State &b) {
    return std::tie(a.sum.cost, a.sum.weights, a.trail, a.item) <
           std::tie(b.sum.cost, b.sum.weights, b.trail, b.item);
  });
  // The least second weight of a cheaper state, at each first weight.
  std::map<double, double> stairs;
  size_t kept = 0;
  for (const State &state : states) {
    double first = capacities[0] == kNever ? 0 : state.sum.weights[0];
    double second = capacities[1] == kNever ? 0 : state.sum.weights[1];
    auto above = stairs.upper_bound(first);
    if (above != stairs.begin() && std::prev(above)->second <= second)
      continue;
    while (above != stairs.end() && above->second >= second)
      above = stairs.erase(above);
    stairs[first] = second;
    states[kept++] = state;
  }
  states.resize(kept);
  if (kept <= width)
    return;

  // Equal layers give equal bounds. Of those states, the ones that are nearest
  // to the capacities lead to solutions.
  auto getRank = [&](const State &state) {
    double rank = state.bound;
    for (size_t k : {0, 1})
      if (prices[k] > 0)
        rank += prices[k] * std::abs(state.sum.weights[k] - capacities[k]) / 16;
    return std::pair(rank, state.sum.weights);
  };
  llvm::sort(states, [&](const State &a, const State &b) {
    return getRank(a) < getRank(b);
  });
  for (const State &state : llvm::drop_begin(states, width))
    unexplored = std::min(unexplored, state.bound);
  states.resize(width);
}

void KnapsackSolver::search(const std::vector<Stage> &stages) {
  // About the most states to make in all, which holds the time to a second.
  constexpr size_t kWork = 4'000'000;
  size_t swaps = 1;
  for (const Stage &stage : stages)
    swaps += stage.swaps.size() + 1;
  size_t width = options.maxStates != 0 ? options.maxStates
                                        : std::max<size_t>(kWork / swaps, 64);

  std::vector<Step> steps;
  auto offerState = [&](const State &state, size_t group) {
    Picks picks = base;
    picks[group] = state.item.value_or(base[group]);
    for (int64_t at = state.trail; at >= 0; at = steps[at].previous)
      picks[steps[at].group] = steps[at].item;
    offer(picks);
  };
  std::vector<State> states = {{getSum(base)}}, next;
  for (size_t i = 0; i < stages.size() && !states.empty(); ++i) {
    auto keep = [&](State state) {
      if (i + 1 == stages.size())
        return;
      state.bound = getBound(state, stages[i + 1].outlook);
      if (isPromising(state.bound))
        next.push_back(state);
    };
    for (const State &state : states) {
      keep(state);
      for (const Swap &swap : stages[i].swaps) {
        State changed = {addItem(state.sum, swap.change),
                         state.regret + swap.regret, 0, state.trail, swap.item};
        if (changed.sum.cost < bestCost && fits(changed.sum))
          offerState(changed, stages[i].group);
        keep(changed);
      }
    }
    thin(next, width);
    for (State &state : next)
      if (auto item = std::exchange(state.item, std::nullopt)) {
        steps.push_back({state.trail, stages[i].group, *item});
        state.trail = static_cast<int64_t>(steps.size()) - 1;
      }
    states = std::exchange(next, {});
  }
}

std::optional<KnapsackSolution> KnapsackSolver::solve() {
  for (size_t k : {0, 1})
    capacities[k] = problem.capacities[k] * (1 + 1e-12);
  if (!findUsableItems())
    return std::nullopt;
  findFirstSolution();
  if (bestCost == kNever)
    return std::nullopt;

  bisect(1, [&](double second) {
    return bisect(0, [&](double first) { return relax({first, second}); });
  });
  improveGreedily(getStages());
  if (isPromising(dual))
    search(getStages());
  double bound = std::clamp(unexplored, 0.0, bestCost);
  return KnapsackSolution{best, bestCost,
                          bestCost > 0 ? 1 - bound / bestCost : 0};
}

std::optional<KnapsackSolution>
mlir::qopt::solveKnapsack(const Knapsack &problem,
                          const KnapsackOptions &options) {
  return KnapsackSolver(problem, options).solve();
}
