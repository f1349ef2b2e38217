//===- MatchArrays.h - Which array feeds an argument ------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef QOPT_LIB_SUPPORT_MATCHARRAYS_H
#define QOPT_LIB_SUPPORT_MATCHARRAYS_H

#include "qopt/Support/TensorFile.h"

namespace mlir::qopt {

/// Returns the position of the array called `name`.
llvm::Expected<size_t> findArray(const TensorFile &file, StringRef name);

/// Returns the array of `file` that feeds each argument: the one that `inputs`
/// or else the argument names, or otherwise the one at the same position. The
/// array named `reserved` feeds none.
llvm::Expected<SmallVector<size_t>> matchArrays(const TensorFile &file,
                                                ArrayRef<TensorSpec> arguments,
                                                ArrayRef<std::string> inputs,
                                                StringRef reserved = "");

} // namespace mlir::qopt

#endif // QOPT_LIB_SUPPORT_MATCHARRAYS_H
