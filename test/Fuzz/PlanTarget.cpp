//===- PlanTarget.cpp - Plans ---------------------------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Targets.h"

#include "qopt/Transforms/Plan.h"

using namespace mlir;
using namespace mlir::qopt;
using namespace mlir::qopt::fuzz;

template <typename T>
static std::string spell(const std::optional<T> &value) {
  return value ? std::string(stringify(*value)) : "";
}

static bool isSameEntry(const PlanEntry &a, const PlanEntry &b) {
  return a.name == b.name && spell(a.weights) == spell(b.weights) &&
         a.activations == b.activations &&
         spell(a.activationWord) == spell(b.activationWord) &&
         a.reason == b.reason && a.algorithm == b.algorithm;
}

static bool isSameOutline(const LayerOutline &a, const LayerOutline &b) {
  return a.name == b.name && a.rows == b.rows && a.columns == b.columns;
}

/// Applies `plan` to a model of two layers, which it may or may not fit.
static void checkResolves(const Plan &plan) {
  std::vector<Layer> layers(2);
  for (auto [index, layer] : llvm::enumerate(layers)) {
    layer.name = "fc" + std::to_string(index + 1);
    layer.rows = layer.columns = 32;
  }
  LayerConfig fallback;
  fallback.weights = expand(QScheme::PerChannelSymmetric);
  if (auto configs = accept(plan.resolve(layers, fallback)))
    for (const LayerConfig &config : *configs)
      require(!errorToBool(config.verify()), "each layer's config is valid");
}

bool fuzz::fuzzPlan(StringRef input) {
  std::optional<Plan> plan = accept(Plan::parse(input));
  if (!plan)
    return false;
  std::string text;
  llvm::raw_string_ostream os(text);
  plan->print(os);
  Plan again = readBack(Plan::parse(text));
  require(again.calibrationSamples == plan->calibrationSamples &&
              llvm::equal(again.entries, plan->entries, isSameEntry) &&
              again.model.has_value() == plan->model.has_value() &&
              (!again.model ||
               llvm::equal(*again.model, *plan->model, isSameOutline)),
          "the plan reads back from " + text);
  checkResolves(*plan);
  return true;
}
