//===- Units.cpp - Numbers with units -------------------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Support/Units.h"

#include "Support/Errors.h"
#include "llvm/ADT/StringExtras.h"

#include <cmath>

using namespace mlir;

bool qopt::parseNumber(StringRef text, double &value) {
  return !text.trim().empty() && llvm::to_float(text.trim(), value) &&
         std::isfinite(value);
}

std::optional<double>
qopt::parseQuantity(StringRef text,
                    ArrayRef<std::pair<StringRef, double>> units) {
  for (auto [unit, factor] : units) {
    StringRef digits = text.trim();
    // In hexadecimal, the B of a unit would be a digit.
    if (double count = 0; digits.consume_back(unit) &&
                          !digits.contains_insensitive('x') &&
                          parseNumber(digits, count) && count >= 0 &&
                          std::isfinite(count * factor))
      return count * factor;
  }
  return std::nullopt;
}

int64_t qopt::floorBytes(double bytes) {
  return static_cast<int64_t>(std::min(bytes * (1 + 0x1p-51), 0x1p62));
}

llvm::Expected<int64_t> qopt::parseBytes(StringRef text) {
  static constexpr std::pair<StringRef, double> kUnits[] = {
      {"", 1},         {"B", 1},        {"k", 1e3},     {"kB", 1e3},
      {"M", 1e6},      {"MB", 1e6},     {"G", 1e9},     {"GB", 1e9},
      {"KiB", 0x1p10}, {"MiB", 0x1p20}, {"GiB", 0x1p30}};
  std::optional<double> bytes = parseQuantity(text, kUnits);
  if (bytes && *bytes < 0x1p62)
    return floorBytes(*bytes);
  return makeError("expected bytes, such as 1000000, 500M or 2GiB, got '{0}'",
                   text);
}
