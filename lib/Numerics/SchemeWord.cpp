//===- SchemeWord.cpp - Schemes as words ----------------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "qopt/Numerics/SchemeWord.h"

#include "Support/Words.h"
#include "llvm/ADT/STLExtras.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/FormatVariadic.h"

#include <array>
#include <charconv>

using namespace mlir::qopt;
using llvm::ArrayRef;
using llvm::createStringError;
using llvm::Error;
using llvm::Expected;
using llvm::formatv;
using llvm::StringRef;

// Each table is in the order of its enumeration.
using Names = ArrayRef<StringRef>;
static constexpr StringRef kMappings[] = {"symmetric", "affine"};
static constexpr StringRef kRoundings[] = {"half_even", "half_away"};
static constexpr StringRef kScaleTypes[] = {"f32", "f16", "bf16", "f8E4M3FN",
                                            "f8E8M0FNU"};
static constexpr StringRef kMethods[] = {
    "min_max", "abs_mean", "moving_average", "percentile", "mse", "entropy"};
static constexpr StringRef kGrains[] = {"tensor", "channel", "row", "block"};
static constexpr StringRef kKinds[] = {"", "f32", "f16", "bf16",
                                       "mixed_precision"};
static constexpr StringRef kElementKinds[] = {
    "i", "u", "binary", "nf4", "f4E2M1FN", "f8E4M3FN", "f8E5M2"};
static constexpr StringRef kQSchemes[] = {"per_tensor_affine",
                                          "per_channel_affine",
                                          "per_tensor_symmetric",
                                          "per_channel_symmetric",
                                          "int4_per_tensor",
                                          "int4_per_channel",
                                          "group_wise",
                                          "ternary",
                                          "binary",
                                          "mixed_precision"};
static constexpr StringRef kQSchemeWords[] = {
    "i8-affine-tensor",
    "i8-affine-channel",
    "i8-symmetric-tensor",
    "i8-symmetric-channel",
    "i4-affine-tensor",
    "i4-affine-channel",
    "i8-affine-block32",
    "i2-symmetric-tensor-abs_mean",
    "binary-symmetric-tensor-abs_mean",
    "mixed_precision"};
static constexpr StringRef kSchemeForms =
    "ELEMENT-MAPPING-GRANULARITY[-SCALETYPE][-METHOD] such as "
    "i8-symmetric-channel, a float type or a QScheme name";

template <typename Enum>
static std::optional<Enum> lookUp(Names names, StringRef text) {
  std::string key = normalizeWord(text);
  for (auto [index, name] : llvm::enumerate(names))
    if (!name.empty() && name.equals_insensitive(key))
      return static_cast<Enum>(index);
  return std::nullopt;
}

template <typename Enum>
static StringRef nameOf(Names names, Enum value) {
  return names[static_cast<size_t>(value)];
}

/// Reports `text` as unknown, with the nearest of `names` if one is close.
static Error unknown(StringRef what, StringRef text, Names names,
                     StringRef expected) {
  return createStringError(formatv("unknown {0} '{1}'; expected {2}{3}", what,
                                   text, expected, suggestNearest(text, names))
                               .str());
}

std::optional<Element> mlir::qopt::parseElement(StringRef text) {
  constexpr std::array<unsigned, 7> fixedBits = {0, 0, 1, 4, 4, 8, 8};
  StringRef prefix = text.take_front();
  unsigned bits = 0;
  bool sized = !text.empty() && !text.drop_front().getAsInteger(10, bits);
  auto kind = lookUp<ElementKind>(kElementKinds, sized ? prefix : text);
  if (!kind)
    return std::nullopt;
  if (!sized)
    bits = fixedBits[static_cast<size_t>(*kind)];
  if (bits == 0 || (sized && bits != 16 && (bits < 2 || bits > 8)))
    return std::nullopt;
  return Element{*kind, bits};
}

std::optional<Mapping> mlir::qopt::parseMapping(StringRef text) {
  return lookUp<Mapping>(kMappings, text);
}
std::optional<Rounding> mlir::qopt::parseRounding(StringRef text) {
  return lookUp<Rounding>(kRoundings, text);
}
std::optional<ScaleType> mlir::qopt::parseScaleType(StringRef text) {
  return lookUp<ScaleType>(kScaleTypes, text);
}
std::optional<QScheme> mlir::qopt::parseQScheme(StringRef text) {
  return lookUp<QScheme>(kQSchemes, text);
}

Expected<Method> mlir::qopt::parseMethod(StringRef text) {
  StringRef name = text.take_until(llvm::isDigit);
  StringRef number = text.drop_front(name.size());
  std::string key = normalizeWord(name);
  if (key == "minmax" || key == "kl")
    key = key == "kl" ? "entropy" : "min_max";
  auto kind = lookUp<MethodKind>(kMethods, key);
  if (!kind)
    return unknown("method", text, kMethods, llvm::join(Names(kMethods), ", "));
  Method method{*kind, std::nullopt};
  if (number.empty())
    return method;
  double value = 0;
  bool valid = llvm::to_float(number, value);
  if (*kind == MethodKind::Percentile) {
    if (!valid || value <= 50 || value > 100)
      return createStringError(
          "a percentile must be above 50 and at most 100, got " + number);
  } else if (*kind == MethodKind::MovingAverage) {
    if (!valid || value <= 0 || value > 1)
      return createStringError("the weight of a moving average must be above "
                               "0 and at most 1, got " +
                               number);
  } else {
    return createStringError("method '" + name + "' takes no parameter");
  }
  method.parameter = value;
  return method;
}

static Error parseGrain(StringRef text, SchemeWord &word) {
  StringRef name = text.take_until(llvm::isDigit);
  StringRef size = text.drop_front(name.size());
  auto grain = lookUp<SchemeWord::Grain>(kGrains, name);
  bool blocked = grain == SchemeWord::Grain::Block;
  if (!grain || blocked == size.empty() ||
      (blocked && size.getAsInteger(10, word.blockSize)))
    return unknown("granularity", text, {"tensor", "channel", "row", "block32"},
                   "tensor, channel, row or blockN");
  word.grain = *grain;
  return Error::success();
}

static Expected<SchemeWord> parseOwnWord(StringRef text) {
  SchemeWord word;
  if (auto kind = lookUp<SchemeWord::Kind>(kKinds, text)) {
    word.kind = *kind;
    return word;
  }
  if (auto name = parseQScheme(text))
    return expand(*name);

  std::string key = normalizeWord(text);
  llvm::SmallVector<StringRef> parts;
  StringRef(key).split(parts, '_', /*MaxSplit=*/3);
  std::optional<Element> element = parseElement(parts[0]);
  if (parts.size() < 3 || (!element && !parseMapping(parts[1])))
    return unknown("scheme", text, kQSchemes, kSchemeForms);
  if (!element)
    return unknown("element", parts[0], Names(kElementKinds).drop_front(2),
                   "i2 to i8, u2 to u8, i16, u16, binary, nf4, f4E2M1FN, "
                   "f8E4M3FN or f8E5M2");
  word.format.element = *element;
  std::optional<Mapping> mapping = parseMapping(parts[1]);
  if (!mapping)
    return unknown("mapping", parts[1], kMappings, "symmetric or affine");
  word.format.mapping = *mapping;
  if (Error error = parseGrain(parts[2], word))
    return error;

  if (parts.size() > 3) {
    auto [first, rest] = parts[3].split('_');
    std::optional<ScaleType> scaleType = parseScaleType(first);
    word.format.scaleType = scaleType.value_or(ScaleType::F32);
    if (!scaleType && (first.starts_with("f") || first.starts_with("bf")))
      return unknown("scale type", first, kScaleTypes,
                     llvm::join(Names(kScaleTypes), ", "));
    if (!scaleType || !rest.empty()) {
      Expected<Method> method = parseMethod(scaleType ? rest : parts[3]);
      if (!method)
        return method.takeError();
      word.method = *method;
    }
  }
  if (Error error = word.getMatrixScheme().verify())
    return error;
  return word;
}

/// Returns the word that `text` would be in other quantizers' terms, such as
/// `uint4-asymmetric-group32`, or that completes it. The nearest spelling would
/// mislead: that of `asymmetric` is its opposite.
static std::optional<SchemeWord> guessWord(StringRef text) {
  static constexpr std::pair<StringRef, StringRef> kTerms[] = {
      {"int", "i"},       {"uint", "u"},
      {"fp", "f"},        {"float", "f"},
      {"bfloat", "bf"},   {"sym", "symmetric"},
      {"asym", "affine"}, {"asymmetric", "affine"},
      {"group", "block"}, {"token", "row"}};
  std::string key = normalizeWord(text), translated;
  for (StringRef part : llvm::split(key, '_')) {
    StringRef term = part.take_until(llvm::isDigit);
    StringRef number = part.drop_front(term.size());
    if (part == "per")
      continue;
    for (auto [theirs, ours] : kTerms)
      if (term == theirs)
        term = ours;
    translated += (translated.empty() || term.empty() ? "" : "-") + term.str() +
                  number.str();
  }
  for (const char *ending :
       {"", "-channel", "-symmetric-channel", "-affine-channel"})
    if (auto word = llvm::expectedToOptional(parseOwnWord(translated + ending)))
      return word;
  return std::nullopt;
}

Expected<SchemeWord> mlir::qopt::parseSchemeWord(StringRef text) {
  Expected<SchemeWord> word = parseOwnWord(text);
  if (word)
    return word;
  std::optional<SchemeWord> guess = guessWord(text);
  if (!guess)
    return word;
  llvm::consumeError(word.takeError());
  return createStringError(
      formatv("unknown scheme '{0}'; expected {1}; did you mean '{2}'?", text,
              kSchemeForms, stringify(*guess))
          .str());
}

SchemeWord mlir::qopt::expand(QScheme name) {
  return llvm::cantFail(parseSchemeWord(nameOf(kQSchemeWords, name)));
}

Scheme SchemeWord::getMatrixScheme() const {
  if (grain == Grain::Tensor)
    return {format, Granularity::perTensor()};
  if (grain == Grain::Block)
    return {format, Granularity::perBlock(1, blockSize)};
  return {format, Granularity::perAxis(0)};
}

std::string mlir::qopt::stringify(const SchemeWord &word) {
  if (!word.isQuantized())
    return nameOf(kKinds, word.kind).str();
  std::string text =
      formatv("{0}-{1}-{2}", stringify(word.format.element),
              stringify(word.format.mapping), nameOf(kGrains, word.grain));
  if (word.grain == SchemeWord::Grain::Block)
    text += std::to_string(word.blockSize);
  if (word.format.scaleType != ScaleType::F32)
    text += ("-" + stringify(word.format.scaleType)).str();
  if (word.method && word.method->kind != MethodKind::MinMax)
    text += "-" + stringify(*word.method);
  return text;
}

std::string mlir::qopt::stringify(const Method &method) {
  std::string text = nameOf(kMethods, method.kind).str();
  if (method.parameter) {
    // The shortest digits that read back the same; no double needs more room.
    std::array<char, 400> digits{};
    text.append(digits.data(),
                std::to_chars(digits.begin(), digits.end(), *method.parameter,
                              std::chars_format::fixed)
                    .ptr);
  }
  return text;
}

std::string mlir::qopt::stringify(Element element) {
  std::string name = nameOf(kElementKinds, element.kind).str();
  return element.isInteger() ? name + std::to_string(element.bits) : name;
}

StringRef mlir::qopt::stringify(Mapping mapping) {
  return nameOf(kMappings, mapping);
}
StringRef mlir::qopt::stringify(Rounding rounding) {
  return nameOf(kRoundings, rounding);
}
StringRef mlir::qopt::stringify(ScaleType type) {
  return nameOf(kScaleTypes, type);
}
StringRef mlir::qopt::stringify(QScheme name) {
  return nameOf(kQSchemes, name);
}
