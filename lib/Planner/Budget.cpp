//===- Budget.cpp - What the user asks of a plan --------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Planner/Budget.h"

#include "Support/Errors.h"
#include "Support/Units.h"
#include "Support/Words.h"

using namespace mlir;
using namespace mlir::qopt;

StringRef qopt::getCriteriaName(PlanAxis axis) {
  return PerAxis<StringRef>{"size", "speed", "accuracy"}[axis];
}

static std::optional<Budget> parseBudget(PlanAxis axis, StringRef text) {
  std::optional<double> amount;
  bool isRelative = axis != TimeAxis && text.ends_with("%");
  if (isRelative)
    amount = parseQuantity(text, {{"%", 0.01}});
  else if (axis == ByteAxis)
    amount = llvm::expectedToOptional(parseBytes(text));
  else if (axis == TimeAxis)
    amount = parseQuantity(text, {{"s", 1}, {"ms", 1e-3}, {"us", 1e-6}});
  else
    amount = parseQuantity(text, {{"pt", 0.01}});
  if (!amount)
    return std::nullopt;
  return Budget{text.str(), *amount, isRelative};
}

llvm::Expected<Budgets> Budgets::parse(StringRef maxBytes, StringRef maxLatency,
                                       StringRef maxDrop, StringRef criteria) {
  static constexpr PerAxis<StringLiteral> kForms = {
      "max-bytes= must be bytes, such as 500000, 80M or 64MiB, or a share of "
      "the float model's, such as 25%",
      "max-latency= must be a time in s, ms or us, such as 20ms",
      "max-drop= must be points, such as 1pt, or a share of the float model's "
      "figure, such as 1%"};
  Budgets budgets;
  auto &limits = budgets.limits;
  PerAxis<StringRef> texts = {maxBytes, maxLatency, maxDrop};
  for (PlanAxis axis : kPlanAxes) {
    limits[axis] = parseBudget(axis, texts[axis].trim());
    if (!limits[axis] && !texts[axis].empty())
      return makeError("{0}, got '{1}'", kForms[axis], texts[axis]);
  }

  bool limitsResources = limits[ByteAxis] || limits[TimeAxis];
  budgets.objective = limitsResources ? LossAxis : ByteAxis;
  if (!criteria.empty()) {
    const auto *named = llvm::find_if(kPlanAxes, [&](PlanAxis axis) {
      return criteria.equals_insensitive(getCriteriaName(axis));
    });
    if (named == kPlanAxes.end())
      return makeError(
          "criteria= must be speed, accuracy or size, got '{0}'{1}", criteria,
          suggestNearest(criteria, {"speed", "accuracy", "size"}));
    budgets.objective = *named;
  }

  if (budgets.objective == LossAxis && !limitsResources) {
    budgets.implied = ByteAxis;
  } else if (budgets.objective != LossAxis && !limits[LossAxis]) {
    budgets.implied = LossAxis;
    limits[LossAxis] = parseBudget(LossAxis, "1%");
  }
  return budgets;
}
