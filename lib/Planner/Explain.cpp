//===- Explain.cpp - Puts a plan into words -------------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Planner/Explain.h"

#include "Planner/Candidates.h"
#include "Report/Numbers.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/Format.h"
#include "llvm/Support/FormatVariadic.h"

#include <cmath>

using namespace mlir;
using namespace mlir::qopt;

static std::string describeShare(double share) {
  if (share < 1e-4)
    return "under 0.01%";
  return formatBriefly(100 * share) + "%";
}

/// A free group's reason is the two trades that the solver turned down: the
/// saving that costs least error, and the gain that costs least of `resource`.
std::string PlanExplainer::getReason(const LayerGroup &group, size_t pick,
                                     PlanAxis resource,
                                     double totalLoss) const {
  if (group.freedom == LayerGroup::Freedom::Pinned)
    return "it is pinned";
  if (group.freedom == LayerGroup::Freedom::Excluded)
    return "it is excluded";
  if (group.freedom == LayerGroup::Freedom::Unfit)
    return "it can take no candidate" +
           (group.refusals.empty() ? ""
                                   : ": " + group.refusals.begin()->second);

  struct Trade {
    const GroupOption *option = nullptr;
    double amount = 0, loss = 0;
  } saving, gain;
  const Price &own = group.options[pick].price;
  for (const GroupOption &option : group.options) {
    double more = getByAxis(option.price)[resource] - getByAxis(own)[resource];
    double worse = option.price.loss - own.loss;
    if (more < 0 &&
        (!saving.option || worse / -more < saving.loss / saving.amount))
      saving = {&option, -more, worse};
    if (more > 0 && worse < 0 &&
        (!gain.option || -worse / more > gain.loss / gain.amount))
      gain = {&option, more, -worse};
  }

  auto describe = [&](const Trade &trade, StringRef verb) {
    const GroupOption &option = *trade.option;
    return llvm::formatv(
               "{0} would {1} {2}",
               stringifyCandidate(option.candidate
                                      ? table.candidates[*option.candidate]
                                      : option.configs.front(),
                                  algorithm),
               verb,
               resource == ByteAxis ? formatBytes(std::llround(trade.amount))
                                    : formatSeconds(trade.amount))
        .str();
  };
  auto getChange = [&](double loss) {
    return table.getError(std::max(0.0, totalLoss + loss)) /
               table.getError(totalLoss) -
           1;
  };
  std::string reason =
      resource == ByteAxis ? "no choice is smaller" : "no choice is faster";
  if (saving.option) {
    reason = describe(saving, "save");
    if (saving.loss <= 0)
      reason += " but cost more on another budget";
    else if (totalLoss == 0)
      reason += " but add error";
    else if (double change = getChange(saving.loss); change < 9)
      reason += " but add " + describeShare(change) + " to the model's error";
    else
      reason += " but multiply the model's error by over 10";
  }
  if (gain.option)
    reason += "; " + describe(gain, "cost") + " to remove " +
              describeShare(-getChange(-gain.loss)) + " of the error";
  else
    reason += "; no choice that costs more is more accurate";
  return reason;
}

Plan PlanExplainer::getPlan(const Picks &picks, PlanAxis resource) const {
  Plan plan = Plan::forModel(layers);
  plan.entries.resize(layers.size());
  double totalLoss = table.getPrice(picks).loss;
  for (auto [group, pick] : llvm::zip_equal(table.groups, picks)) {
    std::string reason = getReason(group, pick, resource, totalLoss);
    for (auto [position, config] :
         llvm::zip_equal(group.layers, group.options[pick].configs)) {
      const std::string &name = layers[position].name;
      plan.entries[position] = PlanEntry::get(name, config, reason);
      if (position == group.layers.front())
        reason = "it shares the weight of '" + name + "'";
    }
  }
  return plan;
}

PlanPoint PlanExplainer::getPoint(const Price &price) const {
  PlanPoint point;
  point.bytes = price.bytes;
  point.predictedSeconds = price.seconds;
  point.predictedError = table.getError(price.loss);
  return point;
}

PlanOutcome PlanExplainer::getOutcome(const Picks &picks,
                                      PlanAxis resource) const {
  PlanOutcome outcome;
  outcome.errorMetric = table.hasScores ? "kl" : "relative_error";
  outcome.original = getPoint(table.getOriginal());
  outcome.chosen = getPoint(table.getPrice(picks));
  for (const Picks &each : traceFrontier(table, ByteAxis))
    outcome.bytesFrontier.push_back(getPoint(table.getPrice(each)));
  for (const Picks &each : traceFrontier(table, TimeAxis))
    outcome.latencyFrontier.push_back(getPoint(table.getPrice(each)));
  for (auto [index, candidate] : llvm::enumerate(table.candidates))
    outcome.uniform
        .emplace_back(getPoint(table.getPrice(chooseUniform(table, index))))
        .name = stringifyCandidate(candidate, algorithm);

  Plan plan = getPlan(picks, resource);
  outcome.layers.resize(layers.size());
  for (auto [group, pick] : llvm::zip_equal(table.groups, picks)) {
    const GroupOption &option = group.options[pick];
    for (auto [position, config] :
         llvm::zip_equal(group.layers, option.configs)) {
      LayerOutcome &layer = outcome.layers[position];
      layer.name = layers[position].name;
      layer.weights = stringify(config.weights);
      layer.activationMode = stringify(config.activations);
      layer.activations = config.activations == ActivationMode::None
                              ? "none"
                              : stringify(config.getActivationWord());
      if (config.weights.isQuantized())
        layer.algorithm = stringify(config.algorithm);
      layer.reason = plan.entries[position].reason;
    }
    LayerOutcome &first = outcome.layers[group.layers.front()];
    first.bytes = option.price.bytes;
    first.predictedSeconds = option.price.seconds;
    first.predictedError = table.getError(option.price.loss);
  }
  return outcome;
}

/// Spells `value` rounded up to four significant digits.
static std::string spellRoundedUp(double value) {
  double unit = std::pow(10, std::floor(std::log10(value)) - 3);
  return llvm::formatv(
      "{0}", llvm::format("%g", std::ceil(value / unit - 1e-7) * unit));
}

std::string qopt::explainMiss(const Budgets &budgets, PlanAxis missed,
                              const CheckResult &nearest, int64_t floatBytes,
                              bool isTimed) {
  auto spell = [](PlanAxis axis, StringRef value) {
    auto kind = static_cast<BudgetOutcome::Kind>(axis);
    return (stringifyBudgetKind(kind) + "=" + value).str();
  };
  Budget budget = budgets.limits[missed].value_or(Budget());
  SmallVector<std::string> others;
  for (PlanAxis axis : kPlanAxes)
    if (const auto &other = budgets.limits[axis]; other && axis < missed)
      others.push_back(spell(axis, other->given));

  double figure = nearest.figures[missed].value_or(0);
  std::string finding, value;
  if (missed == ByteAxis) {
    value = std::to_string(std::llround(figure));
    finding = llvm::formatv(
        "the smallest plan takes {0}, which is {1} of the float model",
        formatBytes(std::llround(figure)),
        describeShare(figure /
                      static_cast<double>(std::max<int64_t>(floatBytes, 1))));
  } else if (missed == TimeAxis) {
    // Half of all further timings would miss the very figure.
    double offer = isTimed ? figure * 1.1 : figure;
    value = offer < 1e-3 ? spellRoundedUp(offer * 1e6) + "us"
                         : spellRoundedUp(offer * 1e3) + "ms";
    finding = (isTimed ? "the fastest plan was timed at "
                       : "the fastest plan is predicted to take ") +
              formatSeconds(figure) +
              (isTimed ? ", and needs 10% more for noise" : "");
  } else {
    value = spellRoundedUp(figure * 100) + (budget.isRelative ? "%" : "pt");
    const MetricOutcome &metric = nearest.metric;
    finding = llvm::formatv("the most accurate plan takes {0} from {1:f4} to "
                            "{2:f4} on the held-out samples",
                            metric.name, metric.before, metric.after);
  }
  return llvm::formatv(
      "{0} cannot be met{1}{2}: {3}; the nearest budget that "
      "can is {4}",
      spell(missed, budget.given), others.empty() ? "" : " within ",
      llvm::join(others, " and "), finding, spell(missed, value));
}
