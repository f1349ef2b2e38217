//===- KnapsackTest.cpp - The solver against brute force ------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Planner/Knapsack.h"

#include "gtest/gtest.h"

#include <cmath>
#include <random>

using namespace mlir::qopt;

static Knapsack::Item sumOf(const Knapsack &problem, const Picks &picks) {
  Knapsack::Item sum;
  for (size_t g = 0; g < problem.groups.size(); ++g) {
    const Knapsack::Item &item = problem.groups[g].at(picks.at(g));
    sum.cost += item.cost;
    sum.weights[0] += item.weights[0];
    sum.weights[1] += item.weights[1];
  }
  return sum;
}

static bool fitsIn(const Knapsack &problem, const Picks &picks) {
  Knapsack::Item sum = sumOf(problem, picks);
  return sum.weights[0] <= problem.capacities[0] * (1 + 1e-12) &&
         sum.weights[1] <= problem.capacities[1] * (1 + 1e-12);
}

static std::optional<double> tryEveryChoice(const Knapsack &problem) {
  std::optional<double> least;
  Picks picks(problem.groups.size());
  while (true) {
    double cost = sumOf(problem, picks).cost;
    if (fitsIn(problem, picks) && (!least || cost < *least))
      least = cost;
    size_t g = 0;
    while (g < picks.size() && ++picks[g] == problem.groups[g].size())
      picks[g++] = 0;
    if (g == picks.size())
      return least;
  }
}

/// Small integers give ties, and the other kind spans many magnitudes. Each
/// capacity is absent, exactly that of some choice, or near that.
static Knapsack drawKnapsack(std::mt19937 &random) {
  bool hasTies = random() % 2 == 0;
  auto draw = [&](double unit) {
    return hasTies ? static_cast<double>(random() % 6)
                   : unit * std::exp2(static_cast<double>(random() % 999) / 99);
  };
  Knapsack problem;
  Picks some;
  for (size_t g = random() % 8; g > 0; --g) {
    auto &group = problem.groups.emplace_back(1 + random() % 5);
    for (Knapsack::Item &item : group)
      item = {draw(1e-6), {draw(1e5), draw(1e-9)}};
    some.push_back(random() % group.size());
  }
  for (size_t k : {0, 1})
    if (size_t kind = random() % 5; kind != 0)
      problem.capacities[k] = sumOf(problem, some).weights[k] *
                              std::array{1.0, 1.0, 0.6, 1.2}[kind - 1];
  return problem;
}

TEST(KnapsackTest, MatchesBruteForce) {
  std::mt19937 random(1);
  int solved = 0, impossible = 0;
  for (int round = 0; round < 4000; ++round) {
    SCOPED_TRACE(round);
    Knapsack problem = drawKnapsack(random);
    std::optional<double> expected = tryEveryChoice(problem);
    auto solution = solveKnapsack(problem, {0, 0, std::nullopt});
    ASSERT_EQ(solution.has_value(), expected.has_value());
    if (!solution || !expected) {
      ++impossible;
      continue;
    }
    ++solved;
    ASSERT_TRUE(fitsIn(problem, solution->picks));
    ASSERT_NEAR(sumOf(problem, solution->picks).cost, *expected,
                *expected * 1e-9);
    ASSERT_EQ(solution->gap, 0);
  }
  EXPECT_GT(solved, 2000);
  EXPECT_GT(impossible, 200);
}

TEST(KnapsackTest, GapCoversWhatACutSearchMisses) {
  std::mt19937 random(2);
  int missed = 0;
  for (int round = 0; round < 4000; ++round) {
    SCOPED_TRACE(round);
    Knapsack problem = drawKnapsack(random);
    KnapsackOptions options;
    options.maxStates = 1;
    options.tolerance = round % 2 == 0 ? 0 : 0.2;
    auto solution = solveKnapsack(problem, options);
    if (!solution)
      continue;
    double least = tryEveryChoice(problem).value_or(-1);
    ASSERT_TRUE(fitsIn(problem, solution->picks));
    ASSERT_LE(solution->cost * (1 - solution->gap), least * (1 + 1e-9));
    missed += solution->cost > least * (1 + 1e-9) ? 1 : 0;
  }
  EXPECT_GT(missed, 10);
}

TEST(KnapsackTest, ThousandsOfLayersEndWithASmallGap) {
  std::mt19937 random(3);
  for (bool areAlike : {false, true}) {
    Knapsack problem;
    for (int g = 0; g < 3000; ++g) {
      double size = areAlike ? 1000 : 1000 << (random() % 4);
      double factor =
          areAlike ? 1 : std::exp2(static_cast<double>(random() % 800) / 100);
      auto &group = problem.groups.emplace_back();
      for (double bits : {2, 3, 4, 5, 6, 8}) {
        double error = factor * std::exp2(-2 * bits);
        group.push_back({error, {size * bits, size * (10 + bits)}});
        group.push_back({error + factor / 2000, {size * bits, size * 6}});
      }
    }
    Knapsack::Weights uniform = sumOf(problem, Picks(3000, 4)).weights;
    for (double second : {Knapsack::kUnlimited, uniform[1] * 0.777}) {
      problem.capacities = {uniform[0] * 1.1234, second};
      KnapsackSolution solution =
          solveKnapsack(problem).value_or(KnapsackSolution());
      EXPECT_TRUE(fitsIn(problem, solution.picks));
      EXPECT_LT(solution.gap, 1e-3) << areAlike << " " << second;
    }
  }
}
