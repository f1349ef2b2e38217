//===- PlanProse.cpp - What a report says of a plan -----------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Report/Fields.h"
#include "Report/Prose.h"

#include "Report/Numbers.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/Format.h"
#include "llvm/Support/FormatVariadic.h"

using namespace mlir;
using namespace mlir::qopt;
using llvm::formatv;
using Tone = Statement::Tone;

StringRef mlir::qopt::nameError(const PlanOutcome &plan) {
  return plan.errorMetric == "kl" ? "KL" : "Output error";
}

/// The name of the error within a sentence.
static StringRef mentionError(const PlanOutcome &plan) {
  return plan.errorMetric == "kl" ? "KL divergence" : "relative output error";
}

/// A metric where more is better is a share, such as accuracy.
static std::string formatLevel(const MetricOutcome &metric, double value) {
  if (metric.lowerIsBetter)
    return formatv("{0}", llvm::format("%#.4g", value));
  return formatv("{0:P2}", value);
}

static std::string formatDrop(const PlanOutcome &plan, double drop) {
  return plan.metric && !plan.metric->lowerIsBetter
             ? formatScore(drop, Metric::Accuracy)
             : formatBriefly(drop);
}

static Statement statePlanHeadline(const PlanOutcome &plan) {
  SmallVector<StringRef> missed;
  for (const BudgetOutcome &budget : plan.budgets)
    if (!budget.holds)
      missed.push_back(stringifyBudgetKind(budget.kind));
  Statement headline = {Tone::Good, "The plan is within budget"};
  if (plan.budgets.empty())
    headline = {Tone::Neutral, "Planned for " + plan.criteria};
  else if (!missed.empty())
    headline = {Tone::Bad, "The plan exceeds " + llvm::join(missed, " and ")};

  SmallVector<std::string> results;
  if (plan.chosen.bytes > 0)
    results.push_back(
        describeReduction(static_cast<double>(plan.original.bytes) /
                          static_cast<double>(plan.chosen.bytes)));
  if (const std::optional<MetricOutcome> &metric = plan.metric)
    results.push_back(formatv("{0} from {1} to {2}", metric->name,
                              formatLevel(*metric, metric->before),
                              formatLevel(*metric, metric->after)));
  if (!results.empty())
    headline.text += ": " + llvm::join(results, ", ");
  return headline;
}

static Statement stateBudget(const PlanOutcome &plan,
                             const BudgetOutcome &budget) {
  auto format = [&](double value) -> std::string {
    if (budget.kind == BudgetOutcome::Kind::Latency)
      return formatSeconds(value);
    if (budget.kind == BudgetOutcome::Kind::Drop)
      return formatDrop(plan, value);
    // The bounds keep the conversion defined.
    return countOf(static_cast<int64_t>(std::clamp(value, 0.0, 9e18)), "byte");
  };
  return {budget.holds ? Tone::Good : Tone::Bad,
          formatv("{0}={1} {2}: {3} ({4}) against a limit of {5}.",
                  stringifyBudgetKind(budget.kind), budget.given,
                  budget.holds ? "holds" : "does not hold",
                  format(budget.value), getBasis(budget),
                  format(budget.limit))};
}

/// Warns if the samples cannot rule out a drop beyond a budget that holds.
static void stateDoubt(const PlanOutcome &plan, const BudgetOutcome &budget,
                       std::vector<Statement> &out) {
  if (budget.kind != BudgetOutcome::Kind::Drop || !budget.holds ||
      !plan.metric || !plan.metric->drop.interval)
    return;
  auto [low, high] = *plan.metric->drop.interval;
  if (high > budget.limit)
    out.push_back({Tone::Warning,
                   formatv("The drop's 95% interval, {0} to {1}, passes that "
                           "limit; more held-out samples would narrow it.",
                           formatDrop(plan, low), formatDrop(plan, high))});
}

static Statement stateError(const PlanOutcome &plan) {
  std::string predicted = formatBriefly(plan.chosen.predictedError);
  if (!plan.chosen.measuredError)
    return {Tone::Warning,
            formatv("The plan's {0} is an estimated {1}, and was not measured.",
                    mentionError(plan), predicted)};
  return {Tone::Neutral,
          formatv("The plan's {0} is {1} on {2}, where {3} was estimated.",
                  mentionError(plan),
                  formatBriefly(plan.chosen.measuredError->value),
                  countOf(plan.heldOutSamples, "held-out sample"), predicted)};
}

/// Compares the plan with the best uniform scheme within `max-bytes`, or else
/// of no more bytes than the plan.
static void stateRival(const PlanOutcome &plan, std::vector<Statement> &out) {
  auto limit = static_cast<double>(plan.chosen.bytes);
  StringRef within = "the plan's size";
  for (const BudgetOutcome &budget : plan.budgets)
    if (budget.kind == BudgetOutcome::Kind::Bytes) {
      limit = budget.limit;
      within = stringifyBudgetKind(budget.kind);
    }
  const PlanPoint *best = nullptr;
  for (const PlanPoint &point : plan.uniform)
    if (static_cast<double>(point.bytes) <= limit &&
        (!best || point.predictedError < best->predictedError))
      best = &point;
  if (!best)
    return;
  const std::optional<Estimate> &measured = best->measuredError;
  out.push_back(
      {Tone::Neutral,
       formatv(
           "That of the best uniform scheme within {0}, {1}, is {2} {3}.",
           within, best->name, measured ? "a measured" : "an estimated",
           formatBriefly(measured ? measured->value : best->predictedError))});
}

std::vector<Statement> mlir::qopt::statePlan(const PlanOutcome &plan) {
  std::vector<Statement> out = {statePlanHeadline(plan)};
  for (const BudgetOutcome &budget : plan.budgets) {
    out.push_back(stateBudget(plan, budget));
    stateDoubt(plan, budget, out);
  }
  out.push_back(stateError(plan));
  stateRival(plan, out);
  if (!plan.applied)
    out.push_back({Tone::Neutral, "The module is not quantized yet; "
                                  "--qopt-quantize=plan=FILE applies a plan."});
  return out;
}

std::vector<std::string> mlir::qopt::writePlanNotes(const PlanOutcome &plan) {
  std::vector<std::string> notes;
  notes.push_back(formatv(
      "The plan was chosen for {0} from {1}; by the estimates, it is {2}.",
      plan.criteria, countOf(plan.calibrationSamples, "calibration sample"),
      plan.gap > 0 ? "within " + formatPercent(plan.gap) + " of the optimum"
                   : "the optimum"));
  if (plan.repairs > 0)
    notes.push_back(formatv("Checking the plan led to {0}, so the held-out "
                            "samples may have had a part in choosing it.",
                            countOf(plan.repairs, "repair")));
  llvm::append_range(notes, plan.notes);
  return notes;
}
