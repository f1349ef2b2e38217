//===- Threads.h - The limit on threads -------------------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef QOPT_LIB_TARGET_THREADS_H
#define QOPT_LIB_TARGET_THREADS_H

#include "Support/Errors.h"

namespace mlir::qopt {

/// OpenMP ends the process when it cannot start a thread.
inline llvm::Error checkThreads(unsigned threads) {
  constexpr unsigned kMaxThreads = 1024;
  if (threads <= kMaxThreads)
    return llvm::Error::success();
  return makeError("expected {0} threads at most, but got {1}", kMaxThreads,
                   threads);
}

} // namespace mlir::qopt

#endif // QOPT_LIB_TARGET_THREADS_H
