//===- Progress.h - A progress bar for terminals ----------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef QOPT_LIB_SUPPORT_PROGRESS_H
#define QOPT_LIB_SUPPORT_PROGRESS_H

#include "mlir/Support/LLVM.h"
#include "llvm/ADT/StringRef.h"

#include <chrono>
#include <cstdint>
#include <string>

namespace mlir::qopt {

/// Shows how far a long job has come, on the standard error stream and only if
/// that is a terminal. The bar is erased when the job ends. A bar with an empty
/// title shows nothing.
class ProgressBar {
public:
  ProgressBar(StringRef title, int64_t total);
  ProgressBar(const ProgressBar &) = delete;
  ProgressBar &operator=(const ProgressBar &) = delete;
  ~ProgressBar();

  void advance(int64_t steps = 1);

private:
  using Clock = std::chrono::steady_clock;
  void draw();

  std::string title;
  int64_t total;
  int64_t done = 0;
  bool isVisible;
  Clock::time_point start = Clock::now();
  Clock::time_point lastDrawn = start;
};

} // namespace mlir::qopt

#endif // QOPT_LIB_SUPPORT_PROGRESS_H
