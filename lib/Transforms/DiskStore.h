//===- DiskStore.h - Keeps large results out of memory ----------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef QOPT_LIB_TRANSFORMS_DISKSTORE_H
#define QOPT_LIB_TRANSFORMS_DISKSTORE_H

#include "Support/Cache.h"
#include "mlir/IR/Location.h"
#include "llvm/ADT/StringMap.h"
#include "llvm/Support/raw_ostream.h"

namespace mlir::qopt {

/// Keeps entries in a cache. Where that is off or fails, they go to a temporary
/// file, which has no name and so cannot outlast the process.
class DiskStore {
public:
  /// `prefix` starts every key of the cache. Failures are reported at `loc`.
  DiskStore(Cache cache, std::string prefix, Location loc)
      : cache(std::move(cache)), prefix(std::move(prefix)), loc(loc) {}
  DiskStore(const DiskStore &) = delete;
  DiskStore &operator=(const DiskStore &) = delete;
  /// Prunes the cache.
  ~DiskStore();

  std::optional<std::string> load(StringRef key) const;
  LogicalResult store(StringRef key, StringRef value);

private:
  std::error_code spill(StringRef key, StringRef value);

  Cache cache;
  std::string prefix;
  Location loc;
  bool hasCacheFailed = false;
  int descriptor = -1;
  std::optional<llvm::raw_fd_ostream> file;
  /// The offset and size of each entry of the file.
  llvm::StringMap<std::pair<uint64_t, size_t>> places;
};

} // namespace mlir::qopt

#endif // QOPT_LIB_TRANSFORMS_DISKSTORE_H
