//===- Cache.h - Results kept between runs ----------------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef QOPT_LIB_SUPPORT_CACHE_H
#define QOPT_LIB_SUPPORT_CACHE_H

#include "mlir/Support/LLVM.h"
#include "llvm/ADT/StringRef.h"
#include "llvm/Support/Error.h"

#include <optional>
#include <string>

namespace mlir::qopt {

/// A folder of entries that can be computed again. Each is written whole or not
/// at all, so several processes may share the folder, and it may be deleted at
/// any time.
class Cache {
public:
  /// Makes a cache that keeps nothing.
  Cache() = default;

  /// Opens the entries of one `kind`, which names a subfolder. `option` is the
  /// value of `cache=`: a folder, `none`, or empty for `qopt` in the user's
  /// cache folder. Only a folder that was asked for must be writable; without
  /// the default one, nothing is kept.
  static llvm::Expected<Cache> open(StringRef option, StringRef kind);

  bool isEnabled() const { return !folder.empty(); }

  /// Returns what was stored under `key`, unless it is missing or damaged. The
  /// key may be any bytes, and must cover all that the value depends on.
  std::optional<std::string> load(StringRef key) const;
  llvm::Error store(StringRef key, StringRef value) const;

  /// Deletes the entries that were used longest ago, until the rest take at
  /// most `maxBytes`.
  void prune(uint64_t maxBytes) const;

private:
  std::string getPath(StringRef key) const;

  std::string folder;
};

} // namespace mlir::qopt

#endif // QOPT_LIB_SUPPORT_CACHE_H
