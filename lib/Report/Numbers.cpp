//===- Numbers.cpp - Numbers as text --------------------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Report/Numbers.h"

#include "llvm/Support/Format.h"
#include "llvm/Support/FormatVariadic.h"

#include <array>
#include <charconv>
#include <cmath>

using namespace llvm;
using namespace mlir::qopt;

std::string mlir::qopt::formatCount(int64_t count) {
  return formatv("{0:N}", count);
}

std::string mlir::qopt::formatBriefly(double value) {
  double magnitude = std::abs(value);
  if (value == 0)
    return "0.00";
  if (!(magnitude >= 1e-3 && magnitude < 1e6))
    return formatv("{0:e1}", value);
  // From 9.995 on, three digits round up to the next power of ten.
  int exponent = static_cast<int>(std::floor(std::log10(magnitude / 0.9995)));
  std::string text;
  raw_string_ostream(text) << format("%.*f", std::max(0, 2 - exponent), value);
  return text;
}

/// Formats a whole number of the first of `units`, which are 1000 apart.
static std::string formatInUnits(double value, ArrayRef<StringRef> units) {
  if (std::abs(value) < 999.5)
    return formatv("{0:F0} {1}", value, units.front());
  for (; std::abs(value) >= 999.5 && units.size() > 1; value /= 1000)
    units = units.drop_front();
  return formatv("{0} {1}", formatBriefly(value), units.front());
}

std::string mlir::qopt::formatBytes(int64_t bytes) {
  return formatInUnits(static_cast<double>(bytes), {"B", "kB", "MB", "GB"});
}

std::string mlir::qopt::formatSeconds(double seconds) {
  return formatInUnits(seconds * 1e9, {"ns", "us", "ms", "s"});
}

std::string mlir::qopt::formatExactly(double value) {
  std::array<char, 32> buffer = {};
  char *end = std::to_chars(buffer.begin(), buffer.end(), value).ptr;
  std::string text(buffer.begin(), end);
  if (text.find_first_of(".e") == std::string::npos)
    text += ".0";
  return text;
}
