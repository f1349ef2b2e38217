//===- Plan.cpp - How to quantize each layer ------------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "qopt/Transforms/Plan.h"

#include "Support/Errors.h"
#include "Support/JSONFile.h"
#include "Support/Text.h"
#include "Transforms/MatchNames.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/ADT/StringMap.h"
#include "llvm/ADT/StringSet.h"
#include "llvm/Support/JSON.h"

#include <utility>

using namespace mlir;
using namespace mlir::qopt;
namespace json = llvm::json;

std::optional<ActivationMode> qopt::parseActivationMode(StringRef text) {
  for (ActivationMode mode :
       {ActivationMode::None, ActivationMode::Dynamic, ActivationMode::Static})
    if (text.trim().equals_insensitive(stringify(mode)))
      return mode;
  return std::nullopt;
}

size_t qopt::getFirstTiedLayer(ArrayRef<Layer> layers, size_t index) {
  const Layer &layer = layers[index];
  return layer.tiedTo && !layer.constant.isSplat() ? *layer.tiedTo : index;
}

PlanEntry PlanEntry::get(StringRef name, const LayerConfig &config,
                         StringRef reason) {
  PlanEntry entry = {name.str(),   config.weights, config.activations,
                     std::nullopt, reason.str(),   std::nullopt};
  if (config.weights.isQuantized() && config.algorithm != Algorithm())
    entry.algorithm = config.algorithm;
  if (config.activations != ActivationMode::None)
    entry.activationWord = config.getActivationWord();
  return entry;
}

Plan Plan::forModel(ArrayRef<Layer> layers) {
  Plan plan;
  std::vector<LayerOutline> &outlines = plan.model.emplace();
  for (const Layer &layer : layers)
    outlines.push_back({layer.name, layer.rows, layer.columns});
  return plan;
}

/// Returns `config` with what `entry` says in place of its own fields.
static LayerConfig overlay(LayerConfig config, const PlanEntry &entry) {
  config.weights = entry.weights.value_or(config.weights);
  config.algorithm = entry.algorithm.value_or(config.algorithm);
  // A word for one mode seldom suits another.
  if (entry.activations && *entry.activations != config.activations) {
    config.activations = *entry.activations;
    config.activationWord.reset();
  }
  if (entry.activationWord)
    config.activationWord = entry.activationWord;
  return config;
}

//===----------------------------------------------------------------------===//
// Reading
//===----------------------------------------------------------------------===//

static constexpr JSONFormat kPlanFormat = {kPlanVersion, /*maxBytes=*/64 << 20};

static llvm::Error readWord(const json::Object &object, StringRef key,
                            std::optional<SchemeWord> &word) {
  std::optional<StringRef> text = object.getString(key);
  if (!text)
    return llvm::Error::success();
  return withContext("invalid '" + key + "'",
                     parseSchemeWord(*text).moveInto(word));
}

static llvm::Expected<PlanEntry> readEntry(const json::Object &object) {
  if (llvm::Error error =
          checkKeys(object, {"name", "weights", "activations",
                             "activation_scheme", "algorithm", "reason"}))
    return error;
  for (StringRef key : getSortedKeys(object))
    if (!object.getString(key))
      return makeError("'{0}' must be a string", key);
  std::optional<StringRef> name = object.getString("name");
  if (!name)
    return makeError("'name' is missing");

  PlanEntry entry;
  entry.name = *name;
  entry.reason = object.getString("reason").value_or("");
  if (llvm::Error error = readWord(object, "weights", entry.weights))
    return error;
  if (entry.weights && entry.weights->kind == SchemeWord::Kind::MixedPrecision)
    return makeError("'weights' must be one scheme, got 'mixed_precision'");
  if (std::optional<StringRef> mode = object.getString("activations")) {
    entry.activations = parseActivationMode(*mode);
    if (!entry.activations)
      return makeError("unknown activation mode '{0}'{1}", *mode,
                       suggest(*mode, {"none", "dynamic", "static"}));
  }
  if (llvm::Error error =
          readWord(object, "activation_scheme", entry.activationWord))
    return error;
  if (entry.activationWord &&
      entry.activations.value_or(ActivationMode::None) == ActivationMode::None)
    return makeError(
        "'activation_scheme' needs 'activations' to be dynamic or static");
  if (std::optional<StringRef> text = object.getString("algorithm"))
    if (llvm::Error error = parseAlgorithm(*text).moveInto(entry.algorithm))
      return withContext("invalid 'algorithm'", std::move(error));
  if (llvm::Error error = overlay(LayerConfig(), entry).verify())
    return error;
  return entry;
}

static llvm::Expected<std::vector<PlanEntry>>
readEntries(const json::Array &array) {
  std::vector<PlanEntry> entries;
  llvm::StringSet<> names;
  for (auto [index, value] : llvm::enumerate(array)) {
    const json::Object *object = value.getAsObject();
    std::string place = llvm::formatv("entry {0} of 'layers'", index + 1);
    if (!object)
      return makeError("{0} must be an object", place);
    if (std::optional<StringRef> name = object->getString("name"))
      place = llvm::formatv("layer '{0}'", *name);
    llvm::Expected<PlanEntry> entry = readEntry(*object);
    if (!entry)
      return withContext(place, entry.takeError());
    if (!names.insert(entry->name).second)
      return makeError("{0} has two entries", place);
    entries.push_back(std::move(*entry));
  }
  return entries;
}

static llvm::Expected<std::vector<LayerOutline>>
readOutlines(const json::Value &value) {
  const json::Object *object = value.getAsObject();
  if (!object)
    return makeError("'model' must be an object");
  std::vector<LayerOutline> outlines;
  for (StringRef name : getSortedKeys(*object)) {
    std::vector<int64_t> shape;
    json::Path::Root root;
    if (!json::fromJSON(*object->get(name), shape, root) || shape.size() != 2)
      return makeError("'{0}' in 'model' must be [rows, columns]", name);
    outlines.push_back({name.str(), shape[0], shape[1]});
  }
  return outlines;
}

llvm::Expected<Plan> Plan::parse(StringRef text) {
  llvm::Expected<json::Object> root = kPlanFormat.parse(text);
  if (!root)
    return root.takeError();
  if (llvm::Error error = checkKeys(
          *root, {"version", "calibration_samples", "layers", "model"}))
    return error;
  const json::Array *layers = root->getArray("layers");
  if (!layers)
    return makeError("'layers' must be a list");

  Plan plan;
  if (const json::Value *count = root->get("calibration_samples")) {
    plan.calibrationSamples = count->getAsInteger().value_or(0);
    if (plan.calibrationSamples <= 0)
      return makeError("'calibration_samples' must be a positive integer");
  }
  if (llvm::Error error = readEntries(*layers).moveInto(plan.entries))
    return error;
  if (const json::Value *model = root->get("model"))
    if (llvm::Error error = readOutlines(*model).moveInto(plan.model))
      return error;
  return plan;
}

llvm::Expected<Plan> Plan::read(StringRef path) {
  llvm::Expected<std::string> text = kPlanFormat.readText(path);
  if (!text)
    return withContext("cannot read plan '" + path + "'", text.takeError());
  llvm::Expected<Plan> plan = parse(*text);
  if (!plan)
    return withContext("in plan '" + path + "'", plan.takeError());
  return plan;
}

//===----------------------------------------------------------------------===//
// Writing
//===----------------------------------------------------------------------===//

static void printEntry(raw_ostream &os, const PlanEntry &entry) {
  llvm::ListSeparator comma;
  auto print = [&](StringRef key, StringRef text) {
    os << comma << json::Value(key) << ": " << json::Value(toUTF8(text));
  };
  os << '{';
  print("name", entry.name);
  if (entry.weights)
    print("weights", stringify(*entry.weights));
  if (entry.activations)
    print("activations", stringify(*entry.activations));
  if (entry.activationWord)
    print("activation_scheme", stringify(*entry.activationWord));
  if (entry.algorithm)
    print("algorithm", stringify(*entry.algorithm));
  if (!entry.reason.empty())
    print("reason", entry.reason);
  os << '}';
}

void Plan::print(raw_ostream &os) const {
  os << "{\n  \"version\": " << kPlanVersion;
  if (calibrationSamples > 0)
    os << ",\n  \"calibration_samples\": " << calibrationSamples;
  os << ",\n  \"layers\": [";
  llvm::ListSeparator entryComma(",");
  for (const PlanEntry &entry : entries)
    printEntry(os << entryComma << "\n    ", entry);
  os << "\n  ]";
  if (model) {
    os << ",\n  \"model\": {";
    llvm::ListSeparator comma(",");
    for (const LayerOutline &layer : *model)
      os << comma << "\n    " << json::Value(toUTF8(layer.name)) << ": ["
         << layer.rows << ", " << layer.columns << ']';
    os << "\n  }";
  }
  os << "\n}\n";
}

//===----------------------------------------------------------------------===//
// Applying
//===----------------------------------------------------------------------===//

namespace {
/// Finds the layers of a model by the names that a plan gives them.
class LayerIndex {
public:
  explicit LayerIndex(ArrayRef<Layer> layers) {
    for (const Layer &layer : layers) {
      names.push_back(toUTF8(layer.name));
      positions.try_emplace(names.back(), names.size() - 1);
    }
  }

  std::optional<size_t> lookup(StringRef name) const {
    auto found = positions.find(toUTF8(name));
    return found == positions.end() ? std::nullopt
                                    : std::optional(found->second);
  }
  ArrayRef<std::string> getNames() const { return names; }

private:
  std::vector<std::string> names;
  llvm::StringMap<size_t> positions;
};
} // namespace

static std::string quote(StringRef name) { return ("'" + name + "'").str(); }

/// Joins the first few of `items`.
static std::string abridge(ArrayRef<std::string> items) {
  constexpr size_t kMaxListed = 12;
  std::string text = llvm::join(items.take_front(kMaxListed), ", ");
  if (items.size() > kMaxListed)
    text += llvm::formatv(" and {0} more", items.size() - kMaxListed);
  return text;
}

static llvm::Error checkOutlines(ArrayRef<LayerOutline> outlines,
                                 ArrayRef<Layer> layers,
                                 const LayerIndex &index) {
  SmallVector<std::string> lacking, added, reshaped;
  SmallVector<bool> isKnown(layers.size());
  bool needsSplitting = false;
  for (const LayerOutline &outline : outlines) {
    std::optional<size_t> at = index.lookup(outline.name);
    if (!at) {
      lacking.push_back(quote(outline.name));
      needsSplitting |= index.lookup(getUnsplitName(outline.name)).has_value();
      continue;
    }
    isKnown[*at] = true;
    const Layer &layer = layers[*at];
    if (layer.rows != outline.rows || layer.columns != outline.columns)
      reshaped.push_back(llvm::formatv("'{0}' ({1}x{2}, not {3}x{4})",
                                       outline.name, layer.rows, layer.columns,
                                       outline.rows, outline.columns));
  }
  for (auto [name, known] : llvm::zip_equal(index.getNames(), isKnown))
    if (!known)
      added.push_back(quote(name));

  SmallVector<std::string> clauses;
  if (!lacking.empty())
    clauses.push_back("lacks " + abridge(lacking));
  if (!added.empty())
    clauses.push_back("adds " + abridge(added));
  if (!reshaped.empty())
    clauses.push_back("has another shape for " + abridge(reshaped));
  if (clauses.empty())
    return llvm::Error::success();
  return makeError("it was made for another model: this one {0}{1}",
                   llvm::join(clauses, "; it "),
                   needsSplitting ? "; run --qopt-split-tables first" : "");
}

llvm::Expected<std::vector<LayerConfig>>
Plan::resolve(ArrayRef<Layer> layers, const LayerConfig &fallback) const {
  LayerIndex index(layers);
  if (model)
    if (llvm::Error error = checkOutlines(*model, layers, index))
      return error;

  std::vector<const PlanEntry *> byLayer(layers.size());
  SmallVector<std::string> unknown;
  for (const PlanEntry &entry : entries) {
    if (std::optional<size_t> at = index.lookup(entry.name))
      byLayer[*at] = &entry;
    else
      unknown.push_back(entry.name);
  }
  if (!unknown.empty())
    return makeError("the model has no layer {0}{1}",
                     abridge(llvm::map_to_vector(unknown, quote)),
                     suggest(unknown.front(), index.getNames()));

  // By the first layer of each weight: the first word and the first algorithm
  // that any layer gives it.
  std::vector<PlanEntry> shared(layers.size());
  for (auto [at, entry] : llvm::enumerate(byLayer)) {
    PlanEntry &first = shared[getFirstTiedLayer(layers, at)];
    if (entry && !first.weights)
      first.weights = entry->weights;
    if (entry && !first.algorithm)
      first.algorithm = entry->algorithm;
  }

  std::vector<LayerConfig> configs(layers.size(), fallback);
  for (auto [at, config, entry] : llvm::enumerate(configs, byLayer)) {
    config = overlay(config, shared[getFirstTiedLayer(layers, at)]);
    if (config.weights.kind == SchemeWord::Kind::MixedPrecision)
      config.weights.kind = SchemeWord::Kind::F16;
    if (entry)
      config = overlay(config, *entry);
    if (llvm::Error error = config.verify())
      return withContext("layer " + quote(layers[at].name), std::move(error));
  }
  return configs;
}

llvm::Expected<std::vector<LayerConfig>>
qopt::resolvePlanFile(StringRef path, ArrayRef<Layer> layers,
                      const LayerConfig &fallback,
                      int64_t *calibrationSamples) {
  llvm::Expected<Plan> plan = Plan::read(path);
  if (!plan)
    return plan.takeError();
  if (calibrationSamples)
    *calibrationSamples = plan->calibrationSamples;
  auto configs = plan->resolve(layers, fallback);
  if (!configs)
    return withContext("cannot apply plan '" + path + "'", configs.takeError());
  return configs;
}
