//===- Job.cpp - Watching and cancelling long work ------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "qopt/Support/Job.h"

#include <utility>

using namespace mlir;
using namespace mlir::qopt;

static thread_local JobMonitor *currentMonitor = nullptr;

JobMonitor::JobMonitor() : previous(std::exchange(currentMonitor, this)) {}

JobMonitor::~JobMonitor() { currentMonitor = previous; }

JobMonitor *JobMonitor::getCurrent() { return currentMonitor; }

llvm::Error qopt::checkCancelled() {
  if (currentMonitor && currentMonitor->isCancelled())
    return llvm::createStringError("the work was cancelled");
  return llvm::Error::success();
}
