//===- StatisticsTable.h - Statistics as a JSON table -----------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef QOPT_LIB_NUMERICS_STATISTICSTABLE_H
#define QOPT_LIB_NUMERICS_STATISTICSTABLE_H

#include "qopt/Numerics/Statistics.h"

#include "llvm/ADT/StringRef.h"
#include "llvm/Support/raw_ostream.h"

#include <string>
#include <vector>

namespace mlir::qopt {

struct NamedStatistics {
  std::string name;
  Statistics statistics;
};

/// The statistics of a model's observers, in program order.
using StatisticsTable = std::vector<NamedStatistics>;

/// Writes versioned JSON, from which every field reads back exactly.
void writeStatisticsTable(const StatisticsTable &table, llvm::raw_ostream &os);

/// Reads what `writeStatisticsTable` wrote, and verifies each entry.
llvm::Expected<StatisticsTable> parseStatisticsTable(llvm::StringRef text);
llvm::Expected<StatisticsTable> readStatisticsTable(llvm::StringRef path);

} // namespace mlir::qopt

#endif // QOPT_LIB_NUMERICS_STATISTICSTABLE_H
