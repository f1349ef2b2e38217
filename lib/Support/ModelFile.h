//===- ModelFile.h - Opens the IR that a tool is given ----------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef QOPT_LIB_SUPPORT_MODELFILE_H
#define QOPT_LIB_SUPPORT_MODELFILE_H

#include "llvm/Support/Error.h"
#include "llvm/Support/MemoryBuffer.h"

namespace mlir::qopt {

/// Makes IR ready for MLIR's parser. Text with a byte order mark becomes plain
/// UTF-8, and text that is nested too deeply is refused. Bytecode is unchanged.
llvm::Expected<std::unique_ptr<llvm::MemoryBuffer>>
prepareModel(std::unique_ptr<llvm::MemoryBuffer> buffer);

/// Maps and prepares a file, so that the weights in bytecode are never copied;
/// "-" is the standard input.
llvm::Expected<std::unique_ptr<llvm::MemoryBuffer>>
openModel(llvm::StringRef path);

} // namespace mlir::qopt

#endif // QOPT_LIB_SUPPORT_MODELFILE_H
