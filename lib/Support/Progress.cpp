//===- Progress.cpp - A progress bar for terminals ------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Support/Progress.h"

#include "qopt/Support/Job.h"
#include "llvm/Support/FormatVariadic.h"
#include "llvm/Support/Process.h"
#include "llvm/Support/raw_ostream.h"

#include <algorithm>
#include <mutex>

using namespace mlir::qopt;

static constexpr llvm::StringLiteral eraseLine = "\r\x1b[K";

/// Passes on sibling modules share the line, and the stream.
static void show(llvm::StringRef text) {
  static std::mutex terminal;
  std::lock_guard<std::mutex> guard(terminal);
  llvm::errs() << text;
}

static bool canShowProgress() {
  return JobMonitor::getCurrent() ||
         (llvm::sys::Process::StandardErrIsDisplayed() &&
          llvm::sys::Process::GetEnv("TERM") != "dumb");
}

ProgressBar::ProgressBar(StringRef title, int64_t total)
    : title(title), total(total),
      isVisible(!title.empty() && total > 0 && canShowProgress()) {
  if (isVisible)
    draw();
}

ProgressBar::~ProgressBar() {
  if (!isVisible)
    return;
  if (JobMonitor *monitor = JobMonitor::getCurrent())
    monitor->endTask(this);
  else
    show(eraseLine);
}

void ProgressBar::advance(int64_t steps) {
  done = std::min(done + steps, total);
  if (isVisible && Clock::now() - lastDrawn >= std::chrono::milliseconds(100))
    draw();
}

void ProgressBar::draw() {
  constexpr int64_t width = 24;
  lastDrawn = Clock::now();
  if (JobMonitor *monitor = JobMonitor::getCurrent())
    return monitor->updateTask(this, title, done, total);
  int64_t filled = width * done / total;
  std::string line = llvm::formatv(
      "{0}{1} [{2}{3}] {4}/{5}", eraseLine, title, std::string(filled, '='),
      std::string(width - filled, ' '), done, total);
  if (done > 0) {
    auto left = std::chrono::duration_cast<std::chrono::seconds>(
        (lastDrawn - start) / done * (total - done));
    line += llvm::formatv(", {0} left", left).str();
  }
  show(line);
}
