//===- JSONFile.h - Reads versioned JSON files ------------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef QOPT_LIB_SUPPORT_JSONFILE_H
#define QOPT_LIB_SUPPORT_JSONFILE_H

#include "mlir/Support/LLVM.h"
#include "llvm/Support/Error.h"
#include "llvm/Support/JSON.h"

#include <string>

namespace mlir::qopt {

/// A kind of file that holds one JSON object with a "version".
struct JSONFormat {
  /// Returns the contents of a file or a pipe, and stops at `maxBytes`.
  llvm::Expected<std::string> readText(StringRef path) const;

  /// Parses UTF-8, or UTF-16 with a byte order mark. Refuses text that is too
  /// long or nested too deeply, a repeated key, and a newer version.
  llvm::Expected<llvm::json::Object> parse(StringRef text) const;

  /// The version that is written, and the newest that is read.
  int64_t version;
  uint64_t maxBytes;
};

/// Returns the keys of `object` in an order that is the same on every run.
SmallVector<StringRef> getSortedKeys(const llvm::json::Object &object);

/// Refuses a key that is not `known`, and names the nearest that is.
llvm::Error checkKeys(const llvm::json::Object &object,
                      ArrayRef<std::string> known);

} // namespace mlir::qopt

#endif // QOPT_LIB_SUPPORT_JSONFILE_H
