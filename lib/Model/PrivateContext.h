//===- PrivateContext.h - A context for working copies ----------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef QOPT_LIB_MODEL_PRIVATECONTEXT_H
#define QOPT_LIB_MODEL_PRIVATECONTEXT_H

#include "mlir/IR/BuiltinOps.h"
#include "mlir/IR/OwningOpRef.h"

namespace mlir::qopt {

/// Copies `module` through bytecode, lending the copy its resource blobs.
OwningOpRef<ModuleOp> copyInto(MLIRContext &context, ModuleOp module);

/// A context in which a pass can run other passes on a copy of its module, and
/// which takes the constants made there with it. It has the dialects of the
/// original context, whose handlers get its diagnostics.
class PrivateContext {
public:
  /// `origin` stands for the locations that name no file.
  explicit PrivateContext(Location origin);

  OwningOpRef<ModuleOp> copy(ModuleOp module) {
    return copyInto(context, module);
  }

private:
  Location translate(Location location) const;
  void forward(Diagnostic &diagnostic) const;

  Location origin;
  MLIRContext context;
};

} // namespace mlir::qopt

#endif // QOPT_LIB_MODEL_PRIVATECONTEXT_H
