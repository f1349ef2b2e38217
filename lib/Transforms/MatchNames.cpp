//===- MatchNames.cpp - Selects layers by name ----------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Transforms/MatchNames.h"

#include "Support/Errors.h"
#include "llvm/Support/GlobPattern.h"
#include "llvm/Support/Regex.h"

using namespace mlir;
using namespace mlir::qopt;

StringRef qopt::getUnsplitName(StringRef name) {
  static const llvm::Regex kSuffix("^rows[0-9]+-[0-9]+$");
  auto [whole, suffix] = name.rsplit('.');
  return suffix.starts_with("rows") && kSuffix.match(suffix) ? whole : name;
}

FailureOr<SmallVector<bool>> qopt::matchNames(ModuleOp module,
                                              ArrayRef<Layer> layers,
                                              StringRef option,
                                              ArrayRef<std::string> patterns) {
  auto names = llvm::map_to_vector(layers, [](auto &l) { return l.name; });
  SmallVector<bool> matches(layers.size());
  for (const std::string &pattern : patterns) {
    bool isUsed = false;
    for (auto [name, isMatch] : llvm::zip_equal(names, matches))
      if (name == pattern || getUnsplitName(name) == pattern)
        isUsed = isMatch = true;
    if (isUsed)
      continue;
    llvm::Expected<llvm::GlobPattern> glob = llvm::GlobPattern::create(pattern);
    if (!glob)
      return emitError(module.getLoc())
             << "invalid pattern '" << pattern << "' in '" << option
             << "': " << toString(glob.takeError());
    for (auto [name, isMatch] : llvm::zip_equal(names, matches))
      if (glob->match(name) || glob->match(getUnsplitName(name)))
        isUsed = isMatch = true;
    if (!isUsed)
      emitWarning(module.getLoc())
          << "pattern '" << pattern << "' in '" << option
          << "' matches no layer" << suggest(pattern, names);
  }
  return matches;
}
