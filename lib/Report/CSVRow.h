//===- CSVRow.h - Rows for spreadsheets -------------------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef QOPT_LIB_REPORT_CSVROW_H
#define QOPT_LIB_REPORT_CSVROW_H

#include "llvm/ADT/ArrayRef.h"
#include "llvm/Support/raw_ostream.h"

#include <cstdint>
#include <string>
#include <variant>

namespace mlir::qopt {

/// Nothing, a truth value, a number or text.
using CSVCell =
    std::variant<std::monostate, bool, int64_t, double, std::string>;

/// Prints one line of CSV. Text is quoted and escaped as for a terminal, and
/// gets a leading `'` if a spreadsheet would take it for a formula. A number
/// that is not finite leaves its cell empty.
void printCSVRow(llvm::ArrayRef<CSVCell> cells, llvm::raw_ostream &os);

} // namespace mlir::qopt

#endif // QOPT_LIB_REPORT_CSVROW_H
