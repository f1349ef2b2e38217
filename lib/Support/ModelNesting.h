//===- ModelNesting.h - Limits on the text of IR ----------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef QOPT_LIB_SUPPORT_MODELNESTING_H
#define QOPT_LIB_SUPPORT_MODELNESTING_H

#include "llvm/ADT/StringRef.h"
#include "llvm/Support/Error.h"

namespace mlir::qopt {

/// Refuses text that would overflow the stack of MLIR's parser or printer, or a
/// shape so long that parsing it would take quadratic time. Every other fault
/// is left for the parser to report.
llvm::Error checkNesting(llvm::StringRef text);

} // namespace mlir::qopt

#endif // QOPT_LIB_SUPPORT_MODELNESTING_H
