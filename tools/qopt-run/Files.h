//===- Files.h - The outputs of qopt-run ------------------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef QOPT_TOOLS_QOPT_RUN_FILES_H
#define QOPT_TOOLS_QOPT_RUN_FILES_H

#include "qopt/Support/OutputFile.h"
#include "qopt/Support/Tensor.h"

#include <memory>
#include <string>
#include <vector>

namespace mlir::qopt {

using OutputFiles = std::vector<std::unique_ptr<OutputFile>>;

llvm::Error createOutputs(ArrayRef<std::string> paths, OutputFiles &outputs);

/// Writes a .npy file for each result, or prints them if there are no files.
llvm::Error writeResults(ArrayRef<Tensor> results, OutputFiles &outputs);

} // namespace mlir::qopt

#endif // QOPT_TOOLS_QOPT_RUN_FILES_H
