//===- BuildIdentity.cpp - Tells builds of qopt apart ---------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Support/BuildIdentity.h"

#include "llvm/Support/FileSystem.h"
#include "llvm/Support/FormatVariadic.h"

#include <dlfcn.h>

std::string mlir::qopt::getBuildIdentity() {
  static char anchor;
  Dl_info info = {};
  bool isLibrary = dladdr(&anchor, &info) != 0 && info.dli_fname &&
                   llvm::StringRef(info.dli_fname).contains(".so");
  std::string path = isLibrary ? info.dli_fname
                               : llvm::sys::fs::getMainExecutable("", &anchor);
  llvm::sys::fs::file_status status;
  if (llvm::sys::fs::status(path, status))
    return "";
  return llvm::formatv(
      "{0} {1}", status.getSize(),
      status.getLastModificationTime().time_since_epoch().count());
}
