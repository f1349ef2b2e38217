//===- AllowedSchemes.cpp - What the hardware can run ---------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Planner/AllowedSchemes.h"

#include "Planner/Candidates.h"
#include "Support/Errors.h"
#include "llvm/ADT/StringExtras.h"

using namespace mlir;
using namespace mlir::qopt;

/// Spells what the hardware sees of `config` on a layer of `kind`.
static std::string spellStorage(LayerConfig config, LayerKind kind) {
  if (kind == LayerKind::Embedding)
    config.activations = ActivationMode::None;
  config.weights.method.reset();
  if (config.activationWord)
    config.activationWord->method.reset();
  return stringifyCandidate(config, config.algorithm);
}

llvm::Expected<AllowedSchemes>
AllowedSchemes::parse(const HardwareProfile &profile) {
  AllowedSchemes allowed;
  allowed.profileName = profile.name;
  if (profile.allowedSchemes.empty())
    return allowed;
  for (LayerKind kind :
       {LayerKind::Matmul, LayerKind::Convolution, LayerKind::Embedding}) {
    std::vector<std::string> &texts = allowed.textsOfKind[kind];
    auto listed = profile.allowedSchemes.find(stringify(kind).str());
    if (listed == profile.allowedSchemes.end())
      continue;
    std::string context =
        llvm::formatv("in the schemes that profile '{0}' allows for {1}",
                      profile.name, stringify(kind));
    for (const std::string &text : listed->second) {
      llvm::Expected<LayerConfig> config = parseCandidate(text, Algorithm());
      if (!config)
        return withContext(context, config.takeError());
      if (kind == LayerKind::Embedding &&
          config->activations != ActivationMode::None)
        return makeError("{0}: a lookup has no activations, got '{1}'", context,
                         text);
      texts.push_back(text);
    }
  }
  return allowed;
}

bool AllowedSchemes::allows(LayerKind kind, const LayerConfig &config) const {
  return textsOfKind.empty() ||
         llvm::any_of(textsOfKind.at(kind), [&](StringRef text) {
           LayerConfig own = llvm::cantFail(parseCandidate(text, Algorithm()));
           return spellStorage(own, kind) == spellStorage(config, kind);
         });
}

std::string AllowedSchemes::findObstacle(const Layer &layer,
                                         const LayerConfig &config) const {
  if (allows(layer.kind, config))
    return "";
  const std::vector<std::string> &texts = textsOfKind.at(layer.kind);
  return llvm::formatv(
      "profile '{0}' does not allow {1} for {2}; it allows {3}", profileName,
      spellStorage(config, layer.kind), stringify(layer.kind),
      texts.empty() ? "nothing" : llvm::join(texts, ", "));
}

llvm::Expected<std::vector<LayerConfig>>
AllowedSchemes::getCandidates(ArrayRef<std::string> texts,
                              const Algorithm &algorithm) const {
  if (textsOfKind.empty())
    return parseCandidates(texts, algorithm);
  std::vector<std::string> all, expanded;
  for (const auto &[kind, own] : textsOfKind)
    llvm::append_range(all, own);
  if (all.empty())
    return makeError("profile '{0}' allows no scheme", profileName);
  for (const std::string &text : texts) {
    if (StringRef(text).equals_insensitive("default"))
      llvm::append_range(expanded, all);
    else
      expanded.push_back(text);
  }
  auto candidates = parseCandidates(texts.empty() ? all : expanded, algorithm);
  if (!candidates)
    return candidates;
  for (const LayerConfig &candidate : *candidates)
    if (llvm::none_of(llvm::make_first_range(textsOfKind),
                      [&](LayerKind kind) { return allows(kind, candidate); }))
      return makeError("profile '{0}' allows the candidate {1} for no kind of "
                       "layer",
                       profileName, stringifyCandidate(candidate, algorithm));
  return candidates;
}
