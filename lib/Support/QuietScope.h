//===- QuietScope.h - Drops remarks and warnings ----------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef QOPT_LIB_SUPPORT_QUIETSCOPE_H
#define QOPT_LIB_SUPPORT_QUIETSCOPE_H

#include "mlir/IR/Diagnostics.h"
#include "llvm/Support/Threading.h"

namespace mlir::qopt {

/// While it lives, drops the remarks and warnings of this thread. Handlers
/// belong to the context, where other threads may be running passes.
class QuietScope {
public:
  explicit QuietScope(MLIRContext *context)
      : handler(context, [thread = llvm::get_threadid()](Diagnostic &message) {
          return success(llvm::get_threadid() == thread &&
                         message.getSeverity() != DiagnosticSeverity::Error);
        }) {}

private:
  ScopedDiagnosticHandler handler;
};

} // namespace mlir::qopt

#endif // QOPT_LIB_SUPPORT_QUIETSCOPE_H
