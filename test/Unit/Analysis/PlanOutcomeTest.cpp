//===- PlanOutcomeTest.cpp - Storing what planning chose ------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "qopt/Analysis/PlanOutcome.h"

#include "mlir/IR/OwningOpRef.h"
#include "qopt/Analysis/Record.h"

#include <gtest/gtest.h>

#include <limits>

using namespace mlir;
using namespace mlir::qopt;

static RecordedPlan readStoredPlan(ModuleOp module) {
  return llvm::cantFail(readPlanOutcome(module)).value_or(RecordedPlan());
}

TEST(PlanOutcome, ReplacesAnEarlierOneAndKeepsOtherRecords) {
  MLIRContext context(MLIRContext::Threading::DISABLED);
  OwningOpRef<ModuleOp> module = ModuleOp::create(UnknownLoc::get(&context));
  EXPECT_FALSE(llvm::cantFail(readPlanOutcome(*module)).has_value());

  recordAnalysis(*module, AnalysisKind::Size, {}, {});
  PlanOutcome outcome;
  outcome.chosen.measuredSeconds = 1;
  recordPlanOutcome(*module, outcome);
  outcome.chosen.measuredSeconds.reset();
  outcome.budgets.emplace_back().kind = BudgetOutcome::Kind::Drop;
  recordPlanOutcome(*module, outcome);

  RecordedPlan stored = readStoredPlan(*module);
  EXPECT_TRUE(stored.current);
  EXPECT_FALSE(stored.outcome.chosen.measuredSeconds.has_value());
  ASSERT_EQ(stored.outcome.budgets.size(), 1U);
  EXPECT_EQ(stored.outcome.budgets[0].kind, BudgetOutcome::Kind::Drop);
  EXPECT_EQ(readAnalysisRecords(*module).size(), 1U);
}

TEST(PlanOutcome, StoresOnlyFiniteNumbers) {
  using Limits = std::numeric_limits<double>;
  MLIRContext context(MLIRContext::Threading::DISABLED);
  OwningOpRef<ModuleOp> module = ModuleOp::create(UnknownLoc::get(&context));
  PlanOutcome outcome;
  outcome.chosen.predictedError = Limits::quiet_NaN();
  outcome.original.predictedError = Limits::infinity();
  outcome.gap = -Limits::infinity();
  recordPlanOutcome(*module, outcome);

  PlanOutcome stored = readStoredPlan(*module).outcome;
  EXPECT_EQ(stored.chosen.predictedError, Limits::max());
  EXPECT_EQ(stored.original.predictedError, Limits::max());
  EXPECT_EQ(stored.gap, Limits::lowest());
}
