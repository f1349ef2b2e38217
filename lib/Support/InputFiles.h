//===- InputFiles.h - The files that feed one call --------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef QOPT_LIB_SUPPORT_INPUTFILES_H
#define QOPT_LIB_SUPPORT_INPUTFILES_H

#include "qopt/Support/Tensor.h"

#include <string>

namespace mlir::qopt {

/// Reads a file for each argument, or one archive for them all, and converts
/// the arrays to the arguments' types. `inputs` must be empty.
llvm::Error readInputs(ArrayRef<std::string> paths, ArrayRef<TensorSpec> specs,
                       SmallVector<Tensor> &inputs);

} // namespace mlir::qopt

#endif // QOPT_LIB_SUPPORT_INPUTFILES_H
