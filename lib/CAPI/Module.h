//===- Module.h - A module with a context of its own ------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef QOPT_LIB_CAPI_MODULE_H
#define QOPT_LIB_CAPI_MODULE_H

#include "mlir/IR/AsmState.h"
#include "mlir/IR/BuiltinOps.h"
#include "mlir/IR/OwningOpRef.h"
#include "qopt-c/Compiler.h"
#include "qopt/Model/Evaluator.h"

#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <vector>

namespace mlir::qopt::capi {

/// A `QOptModel` with the memory that it points to.
class Description {
public:
  Description(StringRef name, Signature signature);
  Description(const Description &) = delete;
  Description &operator=(const Description &) = delete;

  const QOptModel *get() const { return &model; }

private:
  std::string name;
  Signature signature;
  std::vector<QOptTensorSpec> inputs;
  std::vector<QOptTensorSpec> results;
  QOptModel model;
};

EvaluatorOptions readOptions(const QOptCompileOptions *options);

} // namespace mlir::qopt::capi

/// A context frees no attribute until it is destroyed, so each module has its
/// own.
struct QOptModule {
  QOptModule();

  /// Returns a copy that shares the weights and that holds nothing else of this
  /// context. Null if that fails.
  std::unique_ptr<QOptModule> clone(QOptJob *job);

  /// The memory of the resource blobs that are shared, by its address.
  llvm::DenseMap<const char *, std::shared_ptr<mlir::AsmResourceBlob>> weights;
  mlir::MLIRContext context;
  mlir::OwningOpRef<mlir::ModuleOp> op;

  /// Held by every call on a module that the caller can see.
  std::mutex mutex;
  std::map<std::string, mlir::qopt::capi::Description> descriptions;
  std::vector<std::string> layerNames;
  std::vector<const char *> layerList;
};

#endif // QOPT_LIB_CAPI_MODULE_H
