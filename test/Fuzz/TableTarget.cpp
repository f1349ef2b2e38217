//===- TableTarget.cpp - Tables of statistics -----------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Targets.h"

#include "Numerics/StatisticsTable.h"
#include "qopt/Numerics/Calibrators.h"
#include "llvm/ADT/STLExtras.h"

#include <cmath>
#include <tuple>

using namespace mlir;
using namespace mlir::qopt;
using namespace mlir::qopt::fuzz;

static auto getFields(const NamedStatistics &entry) {
  const Statistics &stats = entry.statistics;
  return std::tuple(entry.name, stats.count, stats.nonFinite, stats.min,
                    stats.max, stats.absSum, stats.batches, stats.firstMin,
                    stats.firstMax, stats.movingMin, stats.movingMax,
                    stats.histogram.encode());
}

/// Every calibrator must cope with whatever a table may hold. The two that
/// search are slow, so they take turns.
static void checkCalibrators(const Statistics &stats) {
  MethodKind search = stats.count % 2 ? MethodKind::MSE : MethodKind::Entropy;
  for (MethodKind kind :
       {MethodKind::MinMax, MethodKind::AbsMean, MethodKind::MovingAverage,
        MethodKind::Percentile, search}) {
    qopt::Range range = chooseRange(stats, {kind, std::nullopt}, Format());
    require(std::isfinite(range.min) && std::isfinite(range.max) &&
                range.min <= range.max,
            "a calibrator's range is finite and in order");
  }
}

bool fuzz::fuzzTable(StringRef input) {
  std::optional<StatisticsTable> table = accept(parseStatisticsTable(input));
  if (!table)
    return false;
  std::string text;
  llvm::raw_string_ostream os(text);
  writeStatisticsTable(*table, os);
  require(llvm::equal(readBack(parseStatisticsTable(text)), *table,
                      [](const NamedStatistics &a, const NamedStatistics &b) {
                        return getFields(a) == getFields(b);
                      }),
          "the table reads back from " + text);
  if (!table->empty())
    checkCalibrators(table->front().statistics);
  return true;
}
