//===- DiskStore.cpp - Keeps large results out of memory ------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Transforms/DiskStore.h"

#include "Support/Errors.h"
#include "mlir/IR/Diagnostics.h"
#include "llvm/Support/FileSystem.h"

using namespace mlir;
using namespace mlir::qopt;
namespace fs = llvm::sys::fs;

DiskStore::~DiskStore() {
  constexpr uint64_t kMaxCacheBytes = uint64_t{8} << 30;
  cache.prune(kMaxCacheBytes);
}

std::optional<std::string> DiskStore::load(StringRef key) const {
  auto place = places.find(key);
  if (place == places.end())
    return cache.load(prefix + key.str());
  auto [offset, size] = place->second;
  std::string value(size, 0);
  for (size_t done = 0; done < size;) {
    std::optional<size_t> count =
        llvm::expectedToOptional(fs::readNativeFileSlice(
            fs::convertFDToNativeFile(descriptor),
            MutableArrayRef(&value[done], size - done), offset + done));
    if (count.value_or(0) == 0)
      return std::nullopt;
    done += *count;
  }
  return value;
}

std::error_code DiskStore::spill(StringRef key, StringRef value) {
  if (!file) {
    SmallString<128> path;
    if (std::error_code code =
            fs::createTemporaryFile("qopt-moments", "", descriptor, path))
      return code;
    file.emplace(descriptor, /*shouldClose=*/true, /*unbuffered=*/true);
    if (std::error_code code = fs::remove(path))
      return code;
  }
  uint64_t offset = file->tell();
  *file << value;
  if (std::error_code code = file->error()) {
    file->clear_error();
    return code;
  }
  places[key] = {offset, value.size()};
  return {};
}

LogicalResult DiskStore::store(StringRef key, StringRef value) {
  if (cache.isEnabled() && !hasCacheFailed) {
    llvm::Error error = cache.store(prefix + key.str(), value);
    if (!error)
      return success();
    emitWarning(loc) << toString(std::move(error))
                     << "; going on without the cache";
    hasCacheFailed = true;
  }
  if (std::error_code code = spill(key, value))
    return emitError(loc) << "cannot keep measurements in a temporary file: "
                          << describe(code)
                          << "; set TMPDIR, or give 'cache=FOLDER'";
  return success();
}
