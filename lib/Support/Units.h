//===- Units.h - Numbers with units -----------------------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef QOPT_LIB_SUPPORT_UNITS_H
#define QOPT_LIB_SUPPORT_UNITS_H

#include "llvm/ADT/ArrayRef.h"
#include "llvm/ADT/StringRef.h"
#include "llvm/Support/Error.h"

#include <cstdint>
#include <optional>
#include <utility>

namespace mlir::qopt {

/// Reads a finite number, and returns whether there was one.
bool parseNumber(llvm::StringRef text, double &value);

/// Reads a number of 0 or more that ends in one of `units`, and multiplies it
/// by the factor of that unit.
std::optional<double>
parseQuantity(llvm::StringRef text,
              llvm::ArrayRef<std::pair<llvm::StringRef, double>> units);

/// Reads `1000`, `1.5k`, `80M`, `80MB` or `2GiB`, rounding down.
llvm::Expected<int64_t> parseBytes(llvm::StringRef text);

/// Rounds down, but not a product such as 8.2 * 1e6 that just misses its value.
int64_t floorBytes(double bytes);

} // namespace mlir::qopt

#endif // QOPT_LIB_SUPPORT_UNITS_H
