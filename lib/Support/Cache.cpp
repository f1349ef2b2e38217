//===- Cache.cpp - Results kept between runs ------------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Support/Cache.h"

#include "Support/Digest.h"
#include "Support/Errors.h"
#include "qopt/Support/OutputFile.h"
#include "llvm/ADT/SmallString.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/FileSystem.h"
#include "llvm/Support/MemoryBuffer.h"
#include "llvm/Support/Path.h"

#include <utime.h>

using namespace mlir;
using namespace mlir::qopt;
namespace fs = llvm::sys::fs;

/// The first line of an entry. It has the key's digest too, so that a file
/// under another entry's name is not believed.
static std::string getHeader(StringRef key, StringRef value) {
  return "qopt-cache 1 " + getDigest(key) + " " + getDigest(value);
}

llvm::Expected<Cache> Cache::open(StringRef option, StringRef kind) {
  Cache cache;
  if (option.equals_insensitive("none"))
    return cache;
  SmallString<256> path(option);
  if (option.empty()) {
    // An empty or relative XDG_CACHE_HOME is invalid by its specification.
    if (!llvm::sys::path::cache_directory(path) ||
        !llvm::sys::path::is_absolute(path)) {
      if (!llvm::sys::path::home_directory(path) ||
          !llvm::sys::path::is_absolute(path))
        return cache;
      llvm::sys::path::append(path, ".cache");
    }
    llvm::sys::path::append(path, "qopt");
  }
  llvm::sys::path::append(path, kind);
  std::error_code code = fs::create_directories(path);
  if (!code && !fs::is_directory(path))
    code = std::make_error_code(std::errc::not_a_directory);
  if (!code)
    code = fs::access(path, fs::AccessMode::Write);
  if (!code)
    cache.folder = path.str();
  else if (!option.empty())
    return makeError("cannot use '{0}' as a cache: {1}; give another folder or "
                     "cache=none",
                     option, describe(code));
  return cache;
}

std::string Cache::getPath(StringRef key) const {
  SmallString<256> path(folder);
  llvm::sys::path::append(path, getDigest(key));
  return path.str().str();
}

std::optional<std::string> Cache::load(StringRef key) const {
  if (!isEnabled() || !fs::is_regular_file(getPath(key)))
    return std::nullopt;
  auto file = llvm::MemoryBuffer::getFile(getPath(key));
  if (!file)
    return std::nullopt;
  auto [header, value] = (*file)->getBuffer().split('\n');
  if (header != getHeader(key, value))
    return std::nullopt;
  // Marks the entry as used, for `prune`.
  utime(getPath(key).c_str(), nullptr);
  return value.str();
}

llvm::Error Cache::store(StringRef key, StringRef value) const {
  if (!isEnabled())
    return llvm::Error::success();
  return writeFile(getPath(key), [&](raw_ostream &os) {
    os << getHeader(key, value) << '\n' << value;
  });
}

void Cache::prune(uint64_t maxBytes) const {
  if (!isEnabled())
    return;
  std::vector<std::tuple<llvm::sys::TimePoint<>, uint64_t, std::string>> files;
  uint64_t total = 0;
  size_t nameLength = getDigest("").size();
  std::error_code code;
  for (fs::directory_iterator it(folder, code), end; it != end && !code;
       it.increment(code)) {
    // The folder may hold the user's files too, and entries being written.
    StringRef name = llvm::sys::path::filename(it->path());
    auto status = it->status();
    if (name.size() != nameLength || !llvm::all_of(name, llvm::isHexDigit) ||
        !status || !fs::is_regular_file(*status))
      continue;
    files.emplace_back(status->getLastModificationTime(), status->getSize(),
                       it->path());
    total += status->getSize();
  }
  llvm::sort(files);
  for (const auto &[time, size, path] : files)
    if (total > maxBytes && !fs::remove(path))
      total -= size;
}
