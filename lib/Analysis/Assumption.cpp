//===- Assumption.cpp - What if float layers were quantized ---------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "qopt/Analysis/Assumption.h"

#include "Support/Errors.h"
#include "Support/Words.h"
#include "qopt/Transforms/Plan.h"

using namespace mlir;
using namespace mlir::qopt;

static llvm::Expected<ActivationMode> parseMode(StringRef word) {
  if (auto mode = parseActivationMode(word.empty() ? "none" : word))
    return *mode;
  return makeError("activations= must be none, dynamic or static, got '{0}'{1}",
                   word, suggestNearest(word, {"none", "dynamic", "static"}));
}

llvm::Expected<Assumption> Assumption::parse(const AssumptionWords &words) {
  Assumption result;
  LayerConfig &config = result.config;
  result.hasWeights = !words.weights.empty();
  if (result.hasWeights)
    if (llvm::Error error =
            parseSchemeWord(words.weights).moveInto(config.weights))
      return withContext("in weights=", std::move(error));
  // Mixed precision is f16 wherever no plan says otherwise.
  if (config.weights.kind == SchemeWord::Kind::MixedPrecision)
    config.weights.kind = SchemeWord::Kind::F16;

  if (llvm::Error error =
          parseMode(words.activations).moveInto(config.activations))
    return error;
  if (!words.activationScheme.empty()) {
    if (config.activations == ActivationMode::None)
      return makeError(
          "activation-scheme= needs activations=dynamic or static");
    if (llvm::Error error = parseSchemeWord(words.activationScheme)
                                .moveInto(config.activationWord))
      return withContext("in activation-scheme=", std::move(error));
  }
  if (llvm::Error error = config.verify())
    return error;
  return result;
}

llvm::Error Assumption::followPlan(StringRef path, ArrayRef<Layer> layers) {
  if (!hasWeights)
    config.weights = expand(QScheme::MixedPrecision);
  hasWeights = true;
  return resolvePlanFile(path, layers, config).moveInto(planned);
}

static AssumptionWords spell(const LayerConfig &config) {
  AssumptionWords words;
  words.weights = stringify(config.weights);
  if (config.activations != ActivationMode::None) {
    words.activations = stringify(config.activations);
    words.activationScheme = stringify(config.getActivationWord());
  }
  return words;
}

AssumptionWords Assumption::getWords() const {
  if (!planned.empty())
    return {stringify(QScheme::MixedPrecision).str(), "", ""};
  AssumptionWords words = spell(config);
  if (!hasWeights)
    words.weights.clear();
  return words;
}

/// Whether the float weight of `layer` can be stored as `word`.
static bool canStore(const Layer &layer, const SchemeWord &word, bool remark) {
  llvm::Error error = checkStorable(layer.getMatrix(), word);
  if (!error)
    return true;
  std::string reason = llvm::toString(std::move(error));
  if (remark)
    emitRemark(layer.op->getLoc())
        << "layer '" << layer.name << "' would stay in float: " << reason;
  return false;
}

LayerSchemes qopt::assumeConfig(const Layer &layer, const LayerConfig &config,
                                bool remark) {
  LayerSchemes schemes = {layer.weightWord, layer.activationMode,
                          layer.activationWord};
  if (layer.hasFloatWeight() &&
      stringify(config.weights) != stringify(layer.weightWord)) {
    if (!canStore(layer, config.weights, remark))
      return schemes;
    schemes.weights = config.weights;
    schemes.assumesWeight = true;
  }
  if (layer.input && layer.activationMode == ActivationMode::None &&
      config.activations != ActivationMode::None) {
    LayerConfig own = config;
    own.weights = schemes.weights;
    schemes.mode = config.activations;
    schemes.activations = own.getActivationWord();
    schemes.assumesInput = true;
  }
  return schemes;
}

std::vector<LayerSchemes> Assumption::apply(ArrayRef<Layer> layers,
                                            bool remark) const {
  std::vector<LayerSchemes> result;
  for (auto [index, layer] : llvm::enumerate(layers)) {
    LayerConfig own = planned.empty() ? config : planned[index];
    if (!hasWeights)
      own.weights = layer.weightWord;
    result.push_back(assumeConfig(layer, own, remark));
  }
  return result;
}

//===----------------------------------------------------------------------===//
// In a record
//===----------------------------------------------------------------------===//

static constexpr StringLiteral kAssumedPlanKey = "assumed_plan";

static AssumptionWords readWords(const AnalysisRecord &record) {
  return {record.getText("weights").str(), record.getText("activations").str(),
          record.getText("activation_scheme").str()};
}

static SmallVector<NamedAttribute> writeWords(const AssumptionWords &words,
                                              Builder &builder) {
  SmallVector<NamedAttribute> details;
  auto add = [&](StringRef key, StringRef text) {
    if (!text.empty())
      details.emplace_back(key, builder.getStringAttr(text));
  };
  add("weights", words.weights);
  add("activations", words.activations);
  add("activation_scheme", words.activationScheme);
  return details;
}

SmallVector<NamedAttribute> Assumption::getDetails(ArrayRef<Layer> layers,
                                                   Builder &builder) const {
  SmallVector<NamedAttribute> details = writeWords(getWords(), builder);
  SmallVector<Attribute> entries;
  for (auto [layer, own] : llvm::zip(layers, planned)) {
    SmallVector<NamedAttribute> entry = writeWords(spell(own), builder);
    entry.emplace_back("name", builder.getStringAttr(layer.name));
    entries.push_back(builder.getDictionaryAttr(entry));
  }
  if (!entries.empty())
    details.emplace_back(kAssumedPlanKey, builder.getArrayAttr(entries));
  return details;
}

llvm::Expected<std::vector<LayerSchemes>>
qopt::getRecordedSchemes(const AnalysisRecord &record, ArrayRef<Layer> layers) {
  auto entries = record.details.getAs<ArrayAttr>(kAssumedPlanKey);
  if (entries && (entries.size() != layers.size() ||
                  !llvm::all_of(entries, llvm::IsaPred<DictionaryAttr>)))
    return makeError("'{0}' must have a dictionary for each layer",
                     kAssumedPlanKey);
  std::vector<LayerSchemes> result;
  for (auto [index, layer] : llvm::enumerate(layers)) {
    AnalysisRecord own = record;
    if (entries)
      own.details = cast<DictionaryAttr>(entries[index]);
    llvm::Expected<Assumption> assumption = Assumption::parse(readWords(own));
    if (!assumption)
      return assumption.takeError();
    result.push_back(assumption->apply(layer, /*remark=*/false).front());
  }
  return result;
}
