//===- CrashReport.cpp - Bounds LLVM's report of a crash ------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "CrashReport.h"

#include "llvm/Support/Signals.h"

#include <csignal>
#include <ctime>

void mlir::qopt::limitCrashReportTime() {
  // LLVM's own handlers set and cancel alarm(), so this needs its own timer.
  static timer_t timer;
  sigevent event = {};
  event.sigev_notify = SIGEV_SIGNAL;
  event.sigev_signo = SIGABRT;
  if (timer_create(CLOCK_MONOTONIC, &event, &timer) != 0)
    return;
  llvm::sys::AddSignalHandler(
      [](void *) {
        itimerspec timeout = {};
        timeout.it_value.tv_sec = 10;
        timer_settime(timer, 0, &timeout, nullptr);
      },
      nullptr);
}
