//===- Job.h - Watching and cancelling long work ----------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef QOPT_SUPPORT_JOB_H
#define QOPT_SUPPORT_JOB_H

#include "mlir/Support/LLVM.h"
#include "llvm/ADT/StringRef.h"
#include "llvm/Support/Error.h"

#include <cstdint>

namespace mlir::qopt {

/// Lets a program that embeds qopt follow and cancel the work of one thread.
/// While it exists, that thread draws no progress bar on the terminal and
/// installs no signal handler.
class JobMonitor {
public:
  JobMonitor();
  JobMonitor(const JobMonitor &) = delete;
  JobMonitor &operator=(const JobMonitor &) = delete;
  virtual ~JobMonitor();

  /// Returns this thread's newest monitor, or null.
  static JobMonitor *getCurrent();

  /// Tasks nest, and an update or an end concerns the one that `task` names.
  virtual void updateTask(const void *task, StringRef title, int64_t done,
                          int64_t total) = 0;
  virtual void endTask(const void *task) = 0;
  virtual bool isCancelled() const = 0;

private:
  JobMonitor *previous;
};

/// Fails if this thread's work was cancelled. A long loop calls it each time
/// round.
llvm::Error checkCancelled();

} // namespace mlir::qopt

#endif // QOPT_SUPPORT_JOB_H
