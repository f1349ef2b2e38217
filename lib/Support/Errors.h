//===- Errors.h - Helpers for error messages --------------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef QOPT_LIB_SUPPORT_ERRORS_H
#define QOPT_LIB_SUPPORT_ERRORS_H

#include "mlir/IR/Location.h"
#include "llvm/ADT/ArrayRef.h"
#include "llvm/Support/Error.h"
#include "llvm/Support/FormatVariadic.h"

#include <string>

namespace mlir::qopt {

/// Makes an error from an `llvm::formatv` pattern.
template <typename... Args>
llvm::Error makeError(const char *pattern, Args &&...args) {
  return llvm::createStringError(
      llvm::formatv(pattern, std::forward<Args>(args)...).str());
}

/// Puts "`context`: " before the message of `error`, if it is one.
llvm::Error withContext(const Twine &context, llvm::Error error);

/// Emits `error`, if it is one, as a diagnostic at `location`.
LogicalResult report(llvm::Error error, Location location);

/// Describes a system error in lower case, as diagnostics are written.
std::string describe(std::error_code code);

/// Returns "; did you mean 'x'?" for the candidate nearest to a misspelt word,
/// a list of the candidates if none is near, or nothing if there are none.
std::string suggest(StringRef word, ArrayRef<std::string> candidates);

} // namespace mlir::qopt

#endif // QOPT_LIB_SUPPORT_ERRORS_H
