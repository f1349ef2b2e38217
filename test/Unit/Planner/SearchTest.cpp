//===- SearchTest.cpp - Budgets, and repairing a plan ---------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Planner/Search.h"

#include "gtest/gtest.h"

#include <cmath>
#include <random>

using namespace mlir;
using namespace mlir::qopt;

static Budgets getBudgets(StringRef bytes, StringRef latency, StringRef drop,
                          StringRef criteria = "") {
  return llvm::cantFail(Budgets::parse(bytes, latency, drop, criteria));
}

TEST(BudgetTest, ReadsUnits) {
  auto read = [](PlanAxis axis, StringRef text) {
    PerAxis<StringRef> texts;
    texts[axis] = text;
    auto budgets = llvm::expectedToOptional(
        Budgets::parse(texts[0], texts[1], texts[2], ""));
    return budgets ? budgets->limits[axis].value_or(Budget()).amount : -1;
  };
  EXPECT_EQ(read(ByteAxis, "123"), 123);
  EXPECT_EQ(read(ByteAxis, "8.2M"), 8200000);
  EXPECT_EQ(read(ByteAxis, "1.5KiB"), 1536);
  EXPECT_EQ(read(ByteAxis, "2GB"), 2e9);
  EXPECT_EQ(read(ByteAxis, "25%"), 0.25);
  EXPECT_DOUBLE_EQ(read(TimeAxis, "2s"), 2);
  EXPECT_DOUBLE_EQ(read(TimeAxis, "2.5ms"), 0.0025);
  EXPECT_DOUBLE_EQ(read(TimeAxis, "30us"), 0.00003);
  EXPECT_DOUBLE_EQ(read(LossAxis, "0.5pt"), 0.005);
  EXPECT_EQ(read(LossAxis, "0%"), 0);
  for (StringRef text : {"-1", "M", "80m", "nan", "inf%", "1e30", "0x1B", " "})
    EXPECT_EQ(read(ByteAxis, text), -1) << text.str();
  for (StringRef text : {"5", "50%", "-1ms", "ms"})
    EXPECT_EQ(read(TimeAxis, text), -1) << text.str();
  for (StringRef text : {"1", "0.01", "-1pt", "1pt%"})
    EXPECT_EQ(read(LossAxis, text), -1) << text.str();
}

TEST(BudgetTest, SomethingOpposesEveryObjective) {
  auto describe = [](const Budgets &budgets) {
    return std::pair(budgets.objective, budgets.implied);
  };
  using Goal = std::pair<PlanAxis, std::optional<PlanAxis>>;
  EXPECT_EQ(describe(getBudgets("", "", "")), Goal(ByteAxis, LossAxis));
  EXPECT_EQ(describe(getBudgets("", "", "1pt")), Goal(ByteAxis, {}));
  EXPECT_EQ(describe(getBudgets("1M", "", "1pt")), Goal(LossAxis, {}));
  EXPECT_EQ(describe(getBudgets("", "1s", "")), Goal(LossAxis, {}));
  EXPECT_EQ(describe(getBudgets("1M", "", "", "speed")),
            Goal(TimeAxis, LossAxis));
  EXPECT_EQ(describe(getBudgets("", "", "1pt", "Accuracy")),
            Goal(LossAxis, ByteAxis));
}

/// Layers with a ladder of widths, each also in a faster and noisier form.
static CostTable drawTable(std::mt19937 &random, int layers) {
  CostTable table;
  table.rest = {5000, 1e-5, 0};
  table.candidates.resize(12);
  for (int g = 0; g < layers; ++g) {
    auto size = static_cast<int64_t>(1000 + random() % 9000);
    double factor = std::exp2(static_cast<double>(random() % 600) / 100 - 6);
    LayerGroup &group = table.groups.emplace_back();
    for (int bits : {2, 3, 4, 5, 6, 8})
      for (int fast : {0, 1})
        group.options.push_back(
            {group.options.size(),
             {LayerConfig()},
             {size * bits / 8,
              1e-9 * static_cast<double>(size * (bits + 12 - 8 * fast)),
              factor * (std::exp2(-2 * bits) + 2e-4 * fast)}});
  }
  return table;
}

namespace {
/// A model that is larger and slower than predicted, and whose drop follows
/// another law than the search assumes.
struct Reality {
  FailureOr<CheckResult> operator()(const Picks &picks) const {
    Price price = table.getPrice(picks);
    CheckResult result;
    result.figures = {price.bytes + 700, price.seconds * slowdown + 1e-4,
                      harm * std::pow(price.loss, 0.8)};
    result.error = Estimate{price.loss, std::nullopt};
    return result;
  }
  const CostTable &table;
  double slowdown, harm;
};
} // namespace

TEST(PlanSearchTest, MeetsEveryCombinationOfLimitsWithLittleSlack) {
  std::mt19937 random(1);
  size_t checks = 0, searches = 0;
  int64_t repairs = 0;
  for (int round = 0; round < 84; ++round) {
    SCOPED_TRACE(round);
    CostTable table = drawTable(random, 24);
    Reality reality = {table, round % 2 == 0 ? 0.6 : 1.9,
                       std::exp2(static_cast<double>(random() % 7) - 3)};
    // The limits are those of a uniform scheme, so they can be met.
    Picks uniform = chooseUniform(table, 4 + random() % 4);
    CheckResult known = reality(uniform).value_or(CheckResult());
    SearchGoal goal;
    goal.objective = kPlanAxes[round % 3];
    PerAxis<double> exact = kNoLimits;
    for (PlanAxis axis : kPlanAxes)
      if (((1 + round % 7) >> axis & 1) != 0) {
        goal.limits[axis] = known.figures[axis].value_or(0);
        exact[axis] = getByAxis(table.getPrice(uniform))[axis];
      }
    goal.firstLoss = goal.limits[LossAxis];

    PlanSearch search(table, reality);
    auto result = search.run(goal).value_or(PlanSearch::Result());
    ASSERT_TRUE(result.plan && !result.missed);
    for (PlanAxis axis : kPlanAxes)
      EXPECT_LE(result.plan->result.figures[axis], goal.limits[axis]);
    // This is what the solver would find if it knew the truth.
    double ideal = chooseBest(table, goal.objective, exact)
                       .value_or(KnapsackSolution())
                       .cost;
    EXPECT_LE(result.plan->predicted[goal.objective], ideal * 1.04);
    checks += search.getNumChecks();
    repairs += search.getNumRepairs();
    ++searches;
  }
  EXPECT_GT(repairs, 30);
  EXPECT_LT(checks, 4 * searches);
}

TEST(PlanSearchTest, TheNearestFigureCanBeMet) {
  std::mt19937 random(2);
  CostTable table = drawTable(random, 12);
  Reality reality = {table, 1.5, 2};
  for (PlanAxis objective : kPlanAxes)
    for (PlanAxis axis : kPlanAxes) {
      SearchGoal goal;
      goal.objective = objective;
      goal.firstLoss = 0.1;
      goal.limits[ByteAxis] = 40000;
      goal.limits[axis] = 1e-9;
      PlanSearch search(table, reality);
      auto result = search.run(goal).value_or(PlanSearch::Result());
      ASSERT_EQ(result.missed, axis);
      EXPECT_LE(search.getNumChecks(), 10U);

      double nearest = result.plan->result.figures[axis].value_or(0);
      for (double share : {1.0, 0.99}) {
        goal.limits[axis] = nearest * share;
        PlanSearch again(table, reality);
        result = again.run(goal).value_or(PlanSearch::Result());
        EXPECT_EQ(result.missed.has_value(), share < 1);
      }
    }
}

TEST(PlanSearchTest, FallsBackOnAUniformScheme) {
  std::mt19937 random(3);
  CostTable table = drawTable(random, 8);
  // Mixing is harmful, which no sum of losses can tell.
  auto check = [&](const Picks &picks) -> FailureOr<CheckResult> {
    CheckResult result;
    result.figures = {table.getPrice(picks).bytes, 0,
                      llvm::all_equal(picks) ? 0 : 1};
    return result;
  };
  SearchGoal goal;
  goal.limits[ByteAxis] =
      static_cast<double>(table.getPrice(chooseUniform(table, 4)).bytes);
  goal.limits[LossAxis] = goal.firstLoss = 0.5;
  PlanSearch search(table, check);
  auto result = search.run(goal).value_or(PlanSearch::Result());
  ASSERT_TRUE(result.plan && !result.missed);
  EXPECT_EQ(result.plan->picks, chooseUniform(table, 4));
}

TEST(FrontierTest, FallsAndLiesBelowEveryUniformScheme) {
  std::mt19937 random(4);
  CostTable table = drawTable(random, 20);
  for (PlanAxis axis : {ByteAxis, TimeAxis}) {
    std::vector<PerAxis<double>> points;
    for (const Picks &picks : traceFrontier(table, axis))
      points.push_back(getByAxis(table.getPrice(picks)));
    ASSERT_GT(points.size(), 20U);
    for (size_t i = 1; i < points.size(); ++i) {
      EXPECT_GT(points[i][axis], points[i - 1][axis]);
      EXPECT_LT(points[i][LossAxis], points[i - 1][LossAxis]);
    }
    for (size_t candidate = 0; candidate < 12; ++candidate) {
      auto own = getByAxis(table.getPrice(chooseUniform(table, candidate)));
      EXPECT_LE(points.front()[axis], own[axis]);
      EXPECT_LE(points.back()[LossAxis], own[LossAxis]);
      for (const PerAxis<double> &point : points)
        EXPECT_TRUE(point[axis] < own[axis] ||
                    point[LossAxis] <= own[LossAxis] * 1.001);
    }
  }
}
