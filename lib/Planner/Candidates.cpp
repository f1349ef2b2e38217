//===- Candidates.cpp - What a planner chooses among ----------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Planner/Candidates.h"

#include "Support/Errors.h"
#include "Support/Words.h"
#include "qopt/Transforms/Plan.h"
#include "llvm/ADT/StringSet.h"

using namespace mlir;
using namespace mlir::qopt;

/// Reads `field` into `config` if it starts with a mode, and says if it did.
static llvm::Expected<bool> parseActivations(StringRef field,
                                             LayerConfig &config) {
  auto [first, word] = field.split('-');
  std::optional<ActivationMode> mode = parseActivationMode(first);
  if (!mode)
    return false;
  config.activations = *mode;
  if (first.size() == field.size())
    return true;
  if (*mode == ActivationMode::None)
    return makeError("a scheme for activations needs the mode dynamic or "
                     "static, got '{0}'",
                     field);
  if (llvm::Error error = parseSchemeWord(word).moveInto(config.activationWord))
    return error;
  return true;
}

/// `error` is why `field` is no algorithm, but it may be a misspelt mode.
static llvm::Error explainSecondField(StringRef field, llvm::Error error) {
  StringRef word = field.split('-').first;
  std::string hint = suggestNearest(word, {"none", "dynamic", "static"});
  if (!hint.empty()) {
    llvm::consumeError(std::move(error));
    error = makeError("unknown word '{0}'{1}", word, hint);
  }
  return withContext(
      "after the weights comes none, dynamic, static or an algorithm",
      std::move(error));
}

static llvm::Expected<LayerConfig> parseFields(ArrayRef<StringRef> fields,
                                               const Algorithm &algorithm) {
  LayerConfig config;
  if (llvm::Error error =
          parseSchemeWord(fields.consume_front()).moveInto(config.weights))
    return error;
  if (config.weights.kind == SchemeWord::Kind::MixedPrecision)
    return makeError("mixed precision is what a plan makes; name one scheme");
  if (config.weights.isQuantized())
    config.algorithm = algorithm;

  bool hasActivations = false;
  if (!fields.empty())
    if (llvm::Error error =
            parseActivations(fields.front(), config).moveInto(hasActivations))
      return error;
  fields = fields.drop_front(hasActivations ? 1 : 0);
  if (fields.size() > 1)
    return makeError("expected WEIGHTS[:ACTIVATIONS][:ALGORITHM], where "
                     "ACTIVATIONS starts with none, dynamic or static");
  if (!fields.empty()) {
    llvm::Expected<Algorithm> own = parseAlgorithm(fields.front());
    if (!own && !hasActivations)
      return explainSecondField(fields.front(), own.takeError());
    if (!own)
      return own.takeError();
    if (!config.weights.isQuantized() && *own != Algorithm())
      return makeError("an algorithm needs quantized weights");
    config.algorithm = *own;
  }
  if (llvm::Error error = config.verify())
    return error;
  return config;
}

llvm::Expected<LayerConfig> qopt::parseCandidate(StringRef text,
                                                 const Algorithm &algorithm) {
  SmallVector<StringRef, 3> fields;
  text.split(fields, ':');
  // `qopt-run --compare` joins the mode with a plus sign.
  auto [weights, mode] = fields.front().split('+');
  if (parseActivationMode(mode)) {
    fields.front() = mode;
    fields.insert(fields.begin(), weights);
  }
  llvm::Expected<LayerConfig> config = parseFields(fields, algorithm);
  if (!config)
    return withContext("in '" + text + "'", config.takeError());
  return config;
}

llvm::Expected<std::vector<LayerConfig>>
qopt::parseCandidates(ArrayRef<std::string> texts, const Algorithm &algorithm) {
  if (texts.empty())
    return getDefaultCandidates(algorithm);
  std::vector<LayerConfig> candidates;
  llvm::StringSet<> seen;
  auto add = [&](const LayerConfig &candidate) {
    if (seen.insert(stringifyCandidate(candidate, algorithm)).second)
      candidates.push_back(candidate);
  };
  for (StringRef text : texts) {
    if (text.equals_insensitive("default")) {
      llvm::for_each(getDefaultCandidates(algorithm), add);
      continue;
    }
    if (std::string hint = suggestNearest(text, {"default"}); !hint.empty())
      return makeError("unknown candidate '{0}'{1}", text, hint);
    llvm::Expected<LayerConfig> candidate = parseCandidate(text, algorithm);
    if (!candidate)
      return candidate.takeError();
    add(*candidate);
  }
  return candidates;
}

std::vector<LayerConfig>
qopt::getDefaultCandidates(const Algorithm &algorithm) {
  // A bit more quarters the squared error. Small blocks pay for their scales
  // only at few bits or with outliers, but they also fill the gaps between
  // rungs. Integer kernels take fields of 2, 4 or 8 bits.
  static constexpr StringLiteral kLadder[] = {
      "u2-affine-channel-f16",
      "u2-affine-block128-f16",
      "u2-affine-block64-f16",
      "u2-affine-block32-f16",
      "u3-affine-channel-f16",
      "u3-affine-block128-f16",
      "u3-affine-block64-f16",
      "u3-affine-block32-f16",
      "u4-affine-channel-f16",
      "u4-affine-channel-f16:dynamic",
      "u4-affine-block128-f16",
      "u4-affine-block128-f16:dynamic",
      "u4-affine-block64-f16",
      "u4-affine-block32-f16",
      "i4-symmetric-block32-f16",
      "i4-symmetric-block32-f16:dynamic",
      "u5-affine-channel-f16",
      "u5-affine-block128-f16",
      "u5-affine-block64-f16",
      "u5-affine-block32-f16",
      "u6-affine-channel-f16",
      "u6-affine-block128-f16",
      "u6-affine-block32-f16",
      "u7-affine-channel-f16",
      "u7-affine-block128-f16",
      "i8-symmetric-channel",
      "i8-symmetric-channel:dynamic",
      "i8-symmetric-block128-f16:dynamic",
      "u8-affine-block128-f16",
      "f16",
      "f32"};
  std::vector<LayerConfig> candidates;
  for (StringRef text : kLadder)
    candidates.push_back(llvm::cantFail(parseCandidate(text, algorithm)));
  return candidates;
}

std::string qopt::stringifyCandidate(const LayerConfig &candidate,
                                     const Algorithm &algorithm) {
  std::string text = stringify(candidate.weights);
  if (candidate.activations != ActivationMode::None) {
    text += ":" + stringify(candidate.activations).str();
    LayerConfig usual = candidate;
    usual.activationWord.reset();
    std::string word = stringify(candidate.getActivationWord());
    if (word != stringify(usual.getActivationWord()))
      text += "-" + word;
  }
  if (candidate.weights.isQuantized() && candidate.algorithm != algorithm)
    text += ":" + stringify(candidate.algorithm);
  return text;
}
