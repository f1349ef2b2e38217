//===- Words.h - Words as people type them ----------------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef QOPT_LIB_SUPPORT_WORDS_H
#define QOPT_LIB_SUPPORT_WORDS_H

#include "llvm/ADT/ArrayRef.h"
#include "llvm/ADT/StringRef.h"

#include <optional>
#include <string>

namespace mlir::qopt {

/// Returns `text` trimmed and in lower case, with hyphens as underscores.
std::string normalizeWord(llvm::StringRef text);

/// Returns the position of the first candidate that is nearest to `word`, if it
/// is near enough to be what was meant.
std::optional<size_t> findNearest(llvm::StringRef word,
                                  llvm::ArrayRef<llvm::StringRef> candidates);

/// Returns "; did you mean 'x'?" for that candidate, or nothing. It is for a
/// message that lists the choices itself; `suggest` is for any other.
std::string suggestNearest(llvm::StringRef word,
                           llvm::ArrayRef<llvm::StringRef> candidates);

} // namespace mlir::qopt

#endif // QOPT_LIB_SUPPORT_WORDS_H
