//===- Folder.h - A file, or a folder of files ------------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef QOPT_LIB_SUPPORT_FOLDER_H
#define QOPT_LIB_SUPPORT_FOLDER_H

#include "llvm/ADT/ArrayRef.h"
#include "llvm/ADT/StringRef.h"
#include "llvm/Support/Error.h"

#include <string>
#include <vector>

namespace mlir::qopt {

/// Returns `path` or, if it is a folder, its visible files that end in one of
/// `suffixes`, in natural order. It is an error if there is none.
llvm::Expected<std::vector<std::string>>
listFiles(llvm::StringRef path, llvm::ArrayRef<llvm::StringRef> suffixes);

} // namespace mlir::qopt

#endif // QOPT_LIB_SUPPORT_FOLDER_H
