//===- Words.cpp - Words as people type them ------------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Support/Words.h"

#include "llvm/ADT/STLExtras.h"
#include "llvm/ADT/Twine.h"

#include <algorithm>

using namespace mlir;
using llvm::ArrayRef;
using llvm::StringRef;

std::string qopt::normalizeWord(StringRef text) {
  std::string result = text.trim().lower();
  std::replace(result.begin(), result.end(), '-', '_');
  return result;
}

std::optional<size_t> qopt::findNearest(StringRef word,
                                        ArrayRef<StringRef> candidates) {
  constexpr unsigned maxDistance = 3;
  std::string key = normalizeWord(word);
  // Something of a short word must be left.
  size_t bound = std::min<size_t>(maxDistance + 1, key.size());
  std::optional<size_t> nearest;
  for (auto [index, candidate] : llvm::enumerate(candidates)) {
    unsigned distance = StringRef(key).edit_distance(
        normalizeWord(candidate), /*AllowReplacements=*/true, maxDistance);
    if (distance < bound) {
      bound = distance;
      nearest = index;
    }
  }
  return nearest;
}

std::string qopt::suggestNearest(StringRef word,
                                 ArrayRef<StringRef> candidates) {
  std::optional<size_t> nearest = findNearest(word, candidates);
  return nearest ? ("; did you mean '" + candidates[*nearest] + "'?").str()
                 : "";
}
