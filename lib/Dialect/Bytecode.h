//===- Bytecode.h - The dialect's versioned encoding ------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef QOPT_LIB_DIALECT_BYTECODE_H
#define QOPT_LIB_DIALECT_BYTECODE_H

#include "mlir/IR/Dialect.h"

namespace mlir::qopt {

/// Makes `dialect` write its version and its attributes to bytecode.
void addBytecodeInterface(Dialect &dialect);

} // namespace mlir::qopt

#endif // QOPT_LIB_DIALECT_BYTECODE_H
