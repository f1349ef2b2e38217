//===- Table.cpp - Tables for terminals -----------------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Report/Table.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/ConvertUTF.h"
#include "llvm/Support/Unicode.h"

using namespace llvm;
using namespace mlir::qopt;

std::string mlir::qopt::escapeForTerminal(StringRef text) {
  std::string escaped;
  while (!text.empty()) {
    StringRef character =
        text.take_front(getNumBytesForUTF8(text.bytes_begin()[0]));
    if (sys::unicode::columnWidthUTF8(character) < 0) {
      character = character.take_front();
      escaped += "\\" + toHex(character);
    } else {
      escaped += character;
    }
    text = text.drop_front(character.size());
  }
  return escaped;
}

static size_t getWidth(StringRef text) {
  return std::max(0, sys::unicode::columnWidthUTF8(text));
}

void Table::addRow(Row cells) {
  assert(cells.size() == columns.size() && "one cell per column");
  for (std::string &cell : cells)
    cell = escapeForTerminal(cell);
  rows.push_back(std::move(cells));
}

void Table::printRow(const Row &cells, ArrayRef<size_t> widths,
                     raw_ostream &os) const {
  std::string line;
  for (auto [index, width] : enumerate(widths)) {
    if (width == 0)
      continue;
    std::string cell = cells.empty() ? std::string(width, '-') : cells[index];
    std::string padding(width - getWidth(cell), ' ');
    line +=
        columns[index].align == Align::Left ? cell + padding : padding + cell;
    line += "  ";
  }
  os << StringRef(line).rtrim() << '\n';
}

void Table::print(raw_ostream &os) const {
  std::vector<size_t> widths(columns.size());
  for (const Row &row : rows)
    for (auto [width, cell] : zip(widths, row))
      width = std::max(width, getWidth(cell));
  Row headings, notes;
  for (auto [width, column] : zip_equal(widths, columns)) {
    headings.push_back(escapeForTerminal(column.heading));
    notes.push_back(width == 0 ? "" : escapeForTerminal(column.note));
    if (width != 0)
      width =
          std::max({width, getWidth(headings.back()), getWidth(notes.back())});
  }
  printRow(headings, widths, os);
  if (any_of(notes, [](StringRef note) { return !note.empty(); }))
    printRow(notes, widths, os);
  printRow({}, widths, os);
  for (const Row &row : rows)
    printRow(row, widths, os);
}
