//===- SchemeTarget.cpp - Scheme words, and the text of attributes --------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Attributes.h"
#include "Targets.h"

#include "Support/Units.h"
#include "qopt/Algorithms/Algorithm.h"
#include "qopt/Numerics/SchemeWord.h"

using namespace mlir;
using namespace mlir::qopt;
using namespace mlir::qopt::fuzz;

static bool checkSchemeWord(StringRef input) {
  std::optional<SchemeWord> word = accept(parseSchemeWord(input));
  if (!word)
    return false;
  std::string text = stringify(*word);
  std::string shouted = StringRef(text).upper();
  llvm::replace(shouted, '-', '_');
  for (StringRef spelling : {text, shouted}) {
    SchemeWord again = readBack(parseSchemeWord(spelling));
    require(again.kind == word->kind && again.grain == word->grain &&
                again.getMatrixScheme() == word->getMatrixScheme() &&
                again.method.value_or(Method()) ==
                    word->method.value_or(Method()),
            spelling + " is the same scheme");
  }
  return true;
}

template <typename T>
static bool checkWord(StringRef input, llvm::Expected<T> (*parse)(StringRef)) {
  std::optional<T> value = accept(parse(input));
  if (value)
    require(readBack(parse(stringify(*value))) == *value,
            stringify(*value) + " has the same value");
  return value.has_value();
}

static bool checkByteCount(StringRef input) {
  std::optional<int64_t> bytes = accept(parseBytes(input));
  require(bytes.value_or(0) >= 0, "a size is not negative");
  return bytes.has_value();
}

bool fuzz::fuzzScheme(StringRef input) {
  // `parseAttribute` prints its diagnostics, so the text goes into a module.
  if (input.starts_with("#qopt."))
    return checkAttribute([&](MLIRContext *context) {
      return readValue(
          ("module attributes {fuzz.value = " + input + "} {}").str(), context);
    });
  // The other words of options are parsed from the same input.
  bool verdicts[] = {checkSchemeWord(input), checkWord(input, parseMethod),
                     checkWord(input, parseAlgorithm), checkByteCount(input)};
  return llvm::is_contained(verdicts, true);
}
