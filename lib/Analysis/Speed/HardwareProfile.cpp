//===- HardwareProfile.cpp - Profiles as JSON -----------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "qopt/Analysis/HardwareProfile.h"

#include "Support/Errors.h"
#include "Support/JSONFile.h"
#include "Support/Words.h"
#include "llvm/ADT/STLExtras.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/FormatVariadic.h"
#include "llvm/Support/JSON.h"

#include <array>
#include <charconv>
#include <cmath>
#include <type_traits>

using namespace llvm;
using namespace mlir::qopt;

namespace {
/// A key that holds a rate. An optional one defaults to a share of another.
struct Rate {
  StringLiteral key;
  double Steps::*member;
  double Steps::*fallback = nullptr;
  double share = 1;
};
} // namespace

static constexpr JSONFormat kProfileFormat = {/*version=*/1,
                                              /*maxBytes=*/16 << 10};
static constexpr int64_t kMaxCores = 1 << 20;
static constexpr StringLiteral kAllowedKey = "allowed_schemes";
static constexpr StringLiteral kMemoryKey = "memory_bytes_per_second";
static constexpr StringLiteral kTotalMemoryKey =
    "total_memory_bytes_per_second";
static constexpr std::array<Rate, 9> kRates = {{
    {"float_ops_per_second", &Steps::floatOps},
    {"integer_ops_per_second", &Steps::integerOps},
    {"narrow_integer_ops_per_second", &Steps::narrowIntegerOps,
     &Steps::integerOps},
    {"element_ops_per_second", &Steps::elementOps},
    {"divisions_per_second", &Steps::divisions},
    {"decoded_weights_per_second", &Steps::decodedWeights, &Steps::elementOps,
     0.25},
    {"scaled_sums_per_second", &Steps::scaledSums, &Steps::elementOps, 0.25},
    {"outputs_per_second", &Steps::outputs, &Steps::elementOps, 0.5},
    {"gathers_per_second", &Steps::gathers, &Steps::elementOps, 0.0625},
}};
/// In the order of their enums.
static constexpr std::array<StringLiteral, 3> kOrigins = {
    "unstated", "measured", "data_sheet"};
static constexpr std::array<StringLiteral, 4> kDotProducts = {
    "words", "saturating_bytes", "mixed_bytes", "signed_bytes"};

StringRef mlir::qopt::stringify(HardwareProfile::Origin origin) {
  return kOrigins[static_cast<size_t>(origin)];
}

//===----------------------------------------------------------------------===//
// Reading
//===----------------------------------------------------------------------===//

namespace {
/// Reads the members of an object, and keeps the first complaint.
class Reader {
public:
  explicit Reader(const json::Object &object) : object(object) {}

  const json::Value *find(StringRef key, bool isRequired) {
    known.push_back(key.str());
    const json::Value *value = object.get(key);
    if (!value && isRequired)
      fail(formatv("missing key '{0}'", key));
    return value;
  }

  void refuse(StringRef key, const Twine &expected, StringRef hint = "") {
    fail(formatv("'{0}' must be {1}, got {2}{3}", key, expected.str(),
                 *object.get(key), hint));
  }

  /// The key is required unless it has a `fallback`.
  double getRate(StringRef key, std::optional<double> fallback = {}) {
    const json::Value *value = find(key, !fallback);
    if (!value)
      return std::max(fallback.value_or(1), 1.0);
    double rate = value->getAsNumber().value_or(0);
    if (!std::isfinite(rate) || rate < 1)
      refuse(key, "a number of at least 1");
    return rate;
  }

  double getSeconds(StringRef key) {
    const json::Value *value = find(key, /*isRequired=*/false);
    double seconds = value ? value->getAsNumber().value_or(-1) : 0;
    if (seconds < 0 || seconds > 1)
      refuse(key, "a number from 0 to 1");
    return seconds;
  }

  std::string getText(StringRef key) {
    const json::Value *value = find(key, /*isRequired=*/false);
    if (value && !value->getAsString())
      refuse(key, "a string");
    return object.getString(key).value_or("").str();
  }

  /// Returns the position of the value among `choices`, or 0 without one.
  template <typename Choices>
  size_t getChoice(StringRef key, const Choices &choices, bool isRequired) {
    const json::Value *value = find(key, isRequired);
    if (!value)
      return 0;
    std::optional<StringRef> word = value->getAsString();
    json::Value given = word ? json::Value(normalizeWord(*word)) : *value;
    SmallVector<std::string> names;
    SmallVector<StringRef> words;
    for (auto [index, choice] : enumerate(choices)) {
      if (given == json::Value(choice))
        return index;
      names.push_back(formatv("{0}", json::Value(choice)));
      if constexpr (std::is_convertible_v<decltype(choice), StringRef>)
        words.push_back(choice);
    }
    refuse(key, join(names, " or "), suggestNearest(word.value_or(""), words));
    return 0;
  }

  /// Reads an object that is nested under `key`.
  void nest(StringRef key, const json::Value &value,
            function_ref<void(Reader &)> read) {
    if (!value.getAsObject())
      return fail(formatv("in '{0}': expected an object, got {1}", key, value));
    Reader inner(*value.getAsObject());
    read(inner);
    if (Error error = inner.finish())
      fail(formatv("in '{0}': {1}", key, toString(std::move(error))));
  }

  void fail(const std::string &message) {
    if (complaint.empty())
      complaint = message;
  }

  /// An unknown key comes first, since it is often why another is missing.
  Error finish() const {
    if (Error error = checkKeys(object, known))
      return error;
    return complaint.empty() ? Error::success() : createStringError(complaint);
  }

private:
  const json::Object &object;
  SmallVector<std::string> known;
  std::string complaint;
};
} // namespace

static CPUTarget readVectors(Reader &reader) {
  constexpr std::array<unsigned, 3> kBits = {128, 256, 512};
  constexpr std::array<unsigned, 2> kRegisters = {16, 32};
  CPUTarget target;
  target.vectorBits = kBits[reader.getChoice("bits", kBits, true)];
  target.vectorRegisters =
      kRegisters[reader.getChoice("registers", kRegisters, true)];
  target.hasFMA = reader.getChoice("fma", std::array{false, true}, true) != 0;
  target.dotProduct = static_cast<CPUTarget::DotProduct>(
      reader.getChoice("dot_product", kDotProducts, true));
  return target;
}

static void readCaches(Reader &reader,
                       std::vector<HardwareProfile::Cache> &caches) {
  const json::Value *value = reader.find("caches", /*isRequired=*/false);
  if (!value)
    return;
  if (!value->getAsArray())
    return reader.refuse("caches", "a list");
  for (const json::Value &entry : *value->getAsArray())
    reader.nest("caches", entry, [&](Reader &cache) {
      double bytes = cache.getRate("bytes");
      if (!caches.empty() && bytes <= caches.back().bytes)
        cache.fail("each cache must be larger than the one before");
      caches.push_back({bytes, cache.getRate("bytes_per_second")});
    });
}

static void readAllowedSchemes(Reader &reader, HardwareProfile &profile) {
  for (StringRef kind : {"matmul", "conv", "embedding"}) {
    const json::Value *value = reader.find(kind, /*isRequired=*/false);
    json::Path::Root root;
    std::vector<std::string> &schemes = profile.allowedSchemes[kind.str()];
    if (value && !fromJSON(*value, schemes, root))
      reader.refuse(kind, "a list of strings");
  }
}

static Expected<HardwareProfile> readProfile(const json::Object &object) {
  Reader reader(object);
  reader.find("version", /*isRequired=*/true);

  HardwareProfile profile;
  profile.name = reader.getText("name");
  if (profile.name.empty())
    profile.name = "custom";
  profile.origin = static_cast<HardwareProfile::Origin>(
      reader.getChoice("origin", kOrigins, /*isRequired=*/false));
  profile.source = reader.getText("source");
  if (const json::Value *cores = reader.find("cores", /*isRequired=*/false)) {
    profile.cores = cores->getAsInteger().value_or(0);
    if (profile.cores < 1 || profile.cores > kMaxCores)
      reader.refuse("cores", "an integer from 1 to " + Twine(kMaxCores));
  }
  if (const json::Value *value = reader.find("vectors", /*isRequired=*/false))
    reader.nest("vectors", *value,
                [&](Reader &inner) { profile.vectors = readVectors(inner); });
  for (const Rate &rate : kRates)
    profile.rates.*rate.member =
        rate.fallback ? reader.getRate(rate.key, profile.rates.*rate.fallback *
                                                     rate.share)
                      : reader.getRate(rate.key);
  readCaches(reader, profile.caches);
  profile.memoryBytes = reader.getRate(kMemoryKey);
  profile.totalMemoryBytes =
      reader.getRate(kTotalMemoryKey, profile.memoryBytes);
  profile.kernelSeconds = reader.getSeconds("kernel_seconds");
  profile.forkSeconds = reader.getSeconds("fork_seconds");
  if (const json::Value *value = reader.find(kAllowedKey, /*isRequired=*/false))
    reader.nest(kAllowedKey, *value,
                [&](Reader &inner) { readAllowedSchemes(inner, profile); });
  if (Error error = reader.finish())
    return error;
  return profile;
}

Expected<HardwareProfile> mlir::qopt::parseHardwareProfile(StringRef json) {
  Expected<json::Object> root = kProfileFormat.parse(json);
  if (!root)
    return root.takeError();
  return readProfile(*root);
}

Expected<HardwareProfile> mlir::qopt::readHardwareProfile(StringRef path) {
  Expected<std::string> text = kProfileFormat.readText(path);
  if (!text)
    return withContext("cannot read profile '" + path + "'", text.takeError());
  Expected<HardwareProfile> profile = parseHardwareProfile(*text);
  if (!profile)
    return makeError("in profile '{0}': {1}", path,
                     toString(profile.takeError()));
  return profile;
}

//===----------------------------------------------------------------------===//
// Writing
//===----------------------------------------------------------------------===//

/// Writes the fewest digits that read back as `number`.
static void writeNumber(json::OStream &out, StringRef key, double number) {
  std::array<char, 32> digits{};
  char *end = std::to_chars(digits.begin(), digits.end(), number).ptr;
  out.attributeBegin(key);
  out.rawValue(StringRef(digits.data(), end - digits.data()));
  out.attributeEnd();
}

std::string mlir::qopt::printHardwareProfile(const HardwareProfile &profile) {
  std::string text;
  raw_string_ostream os(text);
  json::OStream out(os, /*IndentSize=*/2);
  out.object([&] {
    out.attribute("version", kProfileFormat.version);
    out.attribute("name", profile.name);
    out.attribute("origin", stringify(profile.origin));
    out.attribute("source", profile.source);
    out.attribute("cores", profile.cores);
    if (const std::optional<CPUTarget> &vectors = profile.vectors)
      out.attributeObject("vectors", [&] {
        out.attribute("bits", vectors->vectorBits);
        out.attribute("registers", vectors->vectorRegisters);
        out.attribute("fma", vectors->hasFMA);
        out.attribute("dot_product",
                      kDotProducts[static_cast<size_t>(vectors->dotProduct)]);
      });
    for (const Rate &rate : kRates)
      writeNumber(out, rate.key, profile.rates.*rate.member);
    out.attributeArray("caches", [&] {
      for (const HardwareProfile::Cache &cache : profile.caches)
        out.object([&] {
          writeNumber(out, "bytes", cache.bytes);
          writeNumber(out, "bytes_per_second", cache.bytesPerSecond);
        });
    });
    writeNumber(out, kMemoryKey, profile.memoryBytes);
    writeNumber(out, kTotalMemoryKey, profile.totalMemoryBytes);
    writeNumber(out, "kernel_seconds", profile.kernelSeconds);
    writeNumber(out, "fork_seconds", profile.forkSeconds);
    if (!profile.allowedSchemes.empty())
      out.attributeObject(kAllowedKey, [&] {
        for (const auto &[kind, schemes] : profile.allowedSchemes)
          out.attribute(kind, schemes);
      });
  });
  os << '\n';
  return text;
}
