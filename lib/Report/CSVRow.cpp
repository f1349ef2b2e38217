//===- CSVRow.cpp - Rows for spreadsheets ---------------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Report/CSVRow.h"

#include "Report/Numbers.h"
#include "Report/Table.h"
#include "llvm/ADT/StringExtras.h"

#include <cmath>

using namespace llvm;
using namespace mlir::qopt;

/// Whether `text` starts with a sign that opens a formula, in its ASCII or its
/// full-width form. Some spreadsheets trim spaces first.
static bool looksLikeFormula(StringRef text) {
  return any_of(ArrayRef<StringRef>{"=", "+", "-", "@", "\uFF1D", "\uFF0B",
                                    "\uFF0D", "\uFF20"},
                [&](StringRef sign) { return text.ltrim().starts_with(sign); });
}

static void printCSVText(StringRef raw, raw_ostream &os) {
  std::string text = escapeForTerminal(raw);
  os << (looksLikeFormula(text) ? "\"'" : "\"");
  for (char character : text)
    os << (character == '"' ? "\"" : "") << character;
  os << '"';
}

void mlir::qopt::printCSVRow(ArrayRef<CSVCell> cells, raw_ostream &os) {
  ListSeparator comma(",");
  for (const CSVCell &cell : cells) {
    os << comma;
    if (const auto *truth = std::get_if<bool>(&cell))
      os << (*truth ? "true" : "false");
    else if (const auto *integer = std::get_if<int64_t>(&cell))
      os << *integer;
    else if (const auto *number = std::get_if<double>(&cell))
      os << (std::isfinite(*number) ? formatExactly(*number) : "");
    else if (const auto *text = std::get_if<std::string>(&cell))
      printCSVText(*text, os);
  }
  os << '\n';
}
