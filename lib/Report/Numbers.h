//===- Numbers.h - Numbers as text ------------------------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef QOPT_LIB_REPORT_NUMBERS_H
#define QOPT_LIB_REPORT_NUMBERS_H

#include <cstdint>
#include <string>

namespace mlir::qopt {

/// Formats `count` with a comma between thousands.
std::string formatCount(int64_t count);
/// Formats `value` with three significant digits, or all its integer digits.
std::string formatBriefly(double value);
/// Formats a size in B, kB, MB or GB, which are powers of 1000.
std::string formatBytes(int64_t bytes);
/// Formats a time in ns, us, ms or s.
std::string formatSeconds(double seconds);
/// Returns the shortest digits that read back as the finite `value`, and always
/// as a float.
std::string formatExactly(double value);

} // namespace mlir::qopt

#endif // QOPT_LIB_REPORT_NUMBERS_H
