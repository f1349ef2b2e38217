//===- Table.h - Tables for terminals ---------------------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef QOPT_LIB_REPORT_TABLE_H
#define QOPT_LIB_REPORT_TABLE_H

#include "llvm/ADT/ArrayRef.h"
#include "llvm/Support/raw_ostream.h"

#include <cstdint>
#include <string>
#include <vector>

namespace mlir::qopt {

/// Returns `text` with control characters and invalid UTF-8 written as `\XX`,
/// so that a name can neither break a line nor command a terminal.
std::string escapeForTerminal(llvm::StringRef text);

/// A table for a terminal. Columns with no text below the heading are left out.
class Table {
public:
  enum class Align : uint8_t { Left, Right };
  struct Column {
    std::string heading;
    Align align;
    /// A second line of the heading, such as `measured`.
    std::string note = {};
  };
  using Row = std::vector<std::string>;

  explicit Table(std::vector<Column> columns) : columns(std::move(columns)) {}

  /// Adds a row with one cell per column, and escapes the cells.
  void addRow(Row cells);
  /// Adds a horizontal line.
  void addRule() { rows.emplace_back(); }
  void print(llvm::raw_ostream &os) const;

private:
  void printRow(const Row &cells, llvm::ArrayRef<size_t> widths,
                llvm::raw_ostream &os) const;

  std::vector<Column> columns;
  std::vector<Row> rows;
};

} // namespace mlir::qopt

#endif // QOPT_LIB_REPORT_TABLE_H
