//===- Folder.cpp - A file, or a folder of files --------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Support/Folder.h"

#include "Support/Errors.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/FileSystem.h"
#include "llvm/Support/Path.h"

using namespace mlir;
namespace fs = llvm::sys::fs;

llvm::Expected<std::vector<std::string>>
qopt::listFiles(StringRef path, ArrayRef<StringRef> suffixes) {
  if (!fs::is_directory(path))
    return std::vector{path.str()};
  std::vector<std::string> files;
  std::error_code code;
  for (fs::directory_iterator it(path, code), end; it != end && !code;
       it.increment(code)) {
    StringRef name = llvm::sys::path::filename(it->path());
    auto endsIn = [&](StringRef end) {
      return name.ends_with_insensitive(end);
    };
    if (!name.starts_with(".") && llvm::any_of(suffixes, endsIn))
      files.push_back(it->path());
  }
  if (code)
    return makeError("cannot list '{0}': {1}", path, describe(code));
  if (files.empty())
    return makeError("folder '{0}' holds no {1} file", path,
                     llvm::join(suffixes, " or "));
  llvm::sort(files,
             [](StringRef a, StringRef b) { return a.compare_numeric(b) < 0; });
  return files;
}
