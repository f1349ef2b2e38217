//===- Job.h - One call of the C API ----------------------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef QOPT_LIB_CAPI_JOB_H
#define QOPT_LIB_CAPI_JOB_H

#include "mlir/IR/Diagnostics.h"
#include "qopt-c/Compiler.h"
#include "qopt/Support/Job.h"

#include <atomic>
#include <mutex>

struct QOptJob {
  QOptCallbacks callbacks = {};
  std::atomic<bool> isCancelled = false;
};

namespace mlir::qopt::capi {

/// Connects a job to this thread and to `context` for the length of a call. The
/// context has threads only meanwhile, so that an idle module holds none.
class JobScope : public JobMonitor {
public:
  JobScope(QOptJob *job, MLIRContext &context);
  ~JobScope() override;

  /// Reports `error`, if it is one, and returns whether there was none.
  bool check(llvm::Error error);
  /// Returns whether the work may go on, and otherwise reports why not.
  bool goesOn() { return check(checkCancelled()); }

private:
  void updateTask(const void *task, StringRef title, int64_t done,
                  int64_t total) override;
  void endTask(const void *task) override;
  bool isCancelled() const override { return job.isCancelled; }
  void forward(Diagnostic &diagnostic);

  QOptJob &job;
  MLIRContext &context;
  ScopedDiagnosticHandler handler;
  /// Keeps callbacks apart, since a diagnostic may come from another thread.
  std::mutex mutex;
  SmallVector<const void *> tasks;
};

/// Reads an optional string.
inline std::string orEmpty(const char *text) { return text ? text : ""; }

/// Reads an optional list of strings that ends with null.
SmallVector<StringRef> readList(const char *const *list);

} // namespace mlir::qopt::capi

#endif // QOPT_LIB_CAPI_JOB_H
