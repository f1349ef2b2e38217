//===- ScoreLimit.h - Which numbers a file may give as scores ---*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef QOPT_LIB_DIALECT_SCORELIMIT_H
#define QOPT_LIB_DIALECT_SCORELIMIT_H

#include <cmath>

namespace mlir::qopt {

/// Whether `value` is finite, with room to be rounded to four digits.
inline bool isValidScore(double value) { return std::abs(value) <= 1e300; }

} // namespace mlir::qopt

#endif // QOPT_LIB_DIALECT_SCORELIMIT_H
