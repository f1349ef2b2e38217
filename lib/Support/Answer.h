//===- Answer.h - Options that are true, false or auto ----------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef QOPT_LIB_SUPPORT_ANSWER_H
#define QOPT_LIB_SUPPORT_ANSWER_H

#include "Support/Errors.h"

#include <optional>

namespace mlir::qopt {

/// Parses a flag whose default depends on other options; `auto` gives nothing.
/// A pass must not ask whether a flag was given instead, since a printed
/// pipeline gives them all.
inline llvm::Expected<std::optional<bool>> parseAnswer(llvm::StringRef option,
                                                       llvm::StringRef text) {
  if (text.empty() || text == "1" || text.equals_insensitive("true"))
    return std::optional(true);
  if (text == "0" || text.equals_insensitive("false"))
    return std::optional(false);
  if (text.equals_insensitive("auto"))
    return std::optional<bool>();
  return makeError("{0}= must be true, false or auto, got '{1}'", option, text);
}

} // namespace mlir::qopt

#endif // QOPT_LIB_SUPPORT_ANSWER_H
