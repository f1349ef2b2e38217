//===- CrashReport.h - Bounds LLVM's report of a crash ----------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef QOPT_TOOLS_COMMON_CRASHREPORT_H
#define QOPT_TOOLS_COMMON_CRASHREPORT_H

namespace mlir::qopt {

/// Ends the process if LLVM's report of a crash takes too long. The report
/// allocates, so it hangs when a faulty model has corrupted the heap. A tool
/// calls this before `llvm::InitLLVM`, since handlers run in order.
void limitCrashReportTime();

} // namespace mlir::qopt

#endif // QOPT_TOOLS_COMMON_CRASHREPORT_H
