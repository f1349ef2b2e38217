//===- Quantize.cpp - Quantizes the layers of a model ---------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "qopt/Transforms/Quantize.h"

#include "Support/Errors.h"
#include "Support/Words.h"
#include "Transforms/MatchNames.h"
#include "Transforms/RewriteUtils.h"
#include "qopt/Transforms/Passes.h"
#include "qopt/Transforms/QuantizeModel.h"

namespace mlir::qopt {
#define GEN_PASS_DEF_QUANTIZEPASS
#include "qopt/Transforms/Passes.h.inc"
} // namespace mlir::qopt

using namespace mlir;
using namespace mlir::qopt;

namespace {
class QuantizePass
    : public ModelRunningPass<qopt::impl::QuantizePassBase<QuantizePass>> {
public:
  using ModelRunningPass::ModelRunningPass;

  void runOnOperation() override {
    if (failed(run(getOperation())))
      signalPassFailure();
  }

private:
  LogicalResult run(ModuleOp module);
  llvm::Expected<LayerConfig> parseConfig() const;
  llvm::Error applyMethod(MutableArrayRef<LayerConfig> configs,
                          Location loc) const;
  llvm::Expected<std::vector<LayerConfig>>
  getConfigs(ArrayRef<Layer> layers, Location loc, int64_t &samples) const;
  FailureOr<std::vector<std::optional<LayerConfig>>>
  select(ModuleOp module, ArrayRef<Layer> layers,
         ArrayRef<LayerConfig> configs) const;
};
} // namespace

llvm::Expected<LayerConfig> QuantizePass::parseConfig() const {
  LayerConfig config;
  config.foldBatchNorm = foldBatchNorm;
  if (!plan.empty())
    config.weights = expand(QScheme::MixedPrecision);
  if (!weights.empty())
    if (llvm::Error error = parseSchemeWord(weights).moveInto(config.weights))
      return withContext("invalid 'weights'", std::move(error));
  if (llvm::Error error = parseAlgorithm(algorithm).moveInto(config.algorithm))
    return withContext("invalid 'algorithm'", std::move(error));

  std::optional<ActivationMode> mode = parseActivationMode(activations);
  if (!mode)
    return makeError(
        "'activations' must be none, dynamic or static, got '{0}'{1}",
        activations.getValue(),
        suggestNearest(activations.getValue(), {"none", "dynamic", "static"}));
  config.activations = *mode;

  if (!activationScheme.empty()) {
    if (*mode == ActivationMode::None)
      return makeError("'activation-scheme' needs activations=dynamic or "
                       "activations=static");
    if (llvm::Error error =
            parseSchemeWord(activationScheme).moveInto(config.activationWord))
      return withContext("invalid 'activation-scheme'", std::move(error));
  }
  if (llvm::Error error = config.verify())
    return error;
  return config;
}

/// Gives `method` to each config that can take it.
llvm::Error QuantizePass::applyMethod(MutableArrayRef<LayerConfig> configs,
                                      Location loc) const {
  if (method.empty() || configs.empty())
    return llvm::Error::success();
  llvm::Expected<Method> parsed = parseMethod(method);
  if (!parsed)
    return withContext("invalid 'method'", parsed.takeError());
  bool isUsed = false;
  std::string unchanged;
  for (LayerConfig &config : configs) {
    SchemeWord &word =
        config.activations == ActivationMode::Static
            ? config.activationWord.emplace(config.getActivationWord())
            : config.weights;
    if (!word.isQuantized() || (word.method && !(*word.method == *parsed))) {
      unchanged = stringify(word);
      continue;
    }
    word.method = *parsed;
    isUsed = true;
    if (llvm::Error error = config.verify())
      return error;
  }
  if (!isUsed)
    emitWarning(loc) << "'method' has no effect on '" << unchanged << "'";
  return llvm::Error::success();
}

/// Returns the config of each of `layers`. A plan also sets `samples`.
llvm::Expected<std::vector<LayerConfig>>
QuantizePass::getConfigs(ArrayRef<Layer> layers, Location loc,
                         int64_t &samples) const {
  llvm::Expected<LayerConfig> common = parseConfig();
  if (!common)
    return common.takeError();
  std::vector<LayerConfig> configs = {*common};
  if (!plan.empty())
    if (llvm::Error error =
            resolvePlanFile(plan, layers, *common, &samples).moveInto(configs))
      return error;
  if (llvm::Error error = applyMethod(configs, loc))
    return error;
  auto hasAlgorithm = [](const LayerConfig &config) {
    return config.weights.isQuantized() && config.algorithm != Algorithm();
  };
  auto isStatic = [](const LayerConfig &config) {
    return config.activations == ActivationMode::Static;
  };
  if (llvm::none_of(configs, hasAlgorithm)) {
    if (common->algorithm != Algorithm())
      emitWarning(loc) << "'algorithm' has no effect on "
                       << (plan.empty() ? "'" + stringify(common->weights) + "'"
                                        : "any layer of the plan");
    // The planner's plans are replayed with their data, needed or not.
    else if (!data.empty() && samples == 0 && llvm::none_of(configs, isStatic))
      emitWarning(loc) << "'data' has no effect without activations=static or "
                          "an 'algorithm'";
  }
  if (plan.empty())
    return std::vector<LayerConfig>(layers.size(), configs.front());
  return configs;
}

FailureOr<std::vector<std::optional<LayerConfig>>>
QuantizePass::select(ModuleOp module, ArrayRef<Layer> layers,
                     ArrayRef<LayerConfig> configs) const {
  auto isIncluded = matchNames(module, layers, "include", included);
  auto isExcluded = matchNames(module, layers, "exclude", excluded);
  if (failed(isIncluded) || failed(isExcluded))
    return failure();
  std::vector<std::optional<LayerConfig>> selected;
  for (auto [layer, config, in, out] :
       llvm::zip_equal(layers, configs, *isIncluded, *isExcluded)) {
    selected.emplace_back();
    if ((in || included.empty()) && !out)
      selected.back() = config;
    else if (layer.hasFloatWeight())
      remarkOn(layer) << "is left in float: "
                      << (out ? "it is excluded" : "it is not included");
  }
  return selected;
}

LogicalResult QuantizePass::run(ModuleOp module) {
  ModelLayers found = exposeLayers(module);
  ModelRunnerOptions options = getRunnerOptions();
  auto configs =
      getConfigs(found.layers, module.getLoc(), options.data.numSamples);
  if (!configs)
    return report(configs.takeError(), module.getLoc());
  for (const SkippedLayer &skipped : found.skipped)
    emitRemark(skipped.op->getLoc())
        << "'" << skipped.op->getName()
        << "' is left in float: " << skipped.reason;
  if (found.layers.empty() && found.skipped.empty())
    emitWarning(module.getLoc())
        << "nothing to quantize: no linalg matmul, convolution or lookup has a "
           "constant weight";
  auto selected = select(module, found.layers, *configs);
  if (failed(selected))
    return failure();
  return quantizeModel(module, found.layers, *selected, options);
}
