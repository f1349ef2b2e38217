//===- Errors.cpp - Helpers for error messages ----------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Support/Errors.h"

#include "Support/Words.h"
#include "mlir/IR/Diagnostics.h"
#include "llvm/ADT/StringExtras.h"

using namespace mlir;

llvm::Error qopt::withContext(const Twine &context, llvm::Error error) {
  if (!error)
    return error;
  return llvm::createStringError(context + ": " +
                                 llvm::toString(std::move(error)));
}

LogicalResult qopt::report(llvm::Error error, Location location) {
  if (!error)
    return success();
  return emitError(location, llvm::toString(std::move(error)));
}

std::string qopt::describe(std::error_code code) {
  return StringRef(code.message()).lower();
}

std::string qopt::suggest(StringRef word, ArrayRef<std::string> candidates) {
  if (candidates.empty())
    return "";
  std::string nearest =
      suggestNearest(word, llvm::to_vector_of<StringRef>(candidates));
  if (!nearest.empty())
    return nearest;
  constexpr size_t maxListed = 8;
  return "; the choices are '" +
         llvm::join(candidates.take_front(maxListed), "', '") +
         (candidates.size() > maxListed ? "' and more" : "'");
}
