//===- Fields.h - A report's rows as named values ---------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef QOPT_LIB_REPORT_FIELDS_H
#define QOPT_LIB_REPORT_FIELDS_H

#include "Report/CSVRow.h"
#include "qopt/Report/Report.h"

namespace mlir::qopt {

/// How a figure was obtained.
inline constexpr StringLiteral kExact = "exact";
inline constexpr StringLiteral kEstimated = "estimated";
inline constexpr StringLiteral kMeasured = "measured";
inline constexpr StringLiteral kSupplied = "supplied";

/// How the scores of `depth` are obtained.
StringRef getBasis(Depth depth);
/// Whether qopt measured `metric`, or the user supplied it.
StringRef getBasis(const ComparedMetric &metric);
StringRef getBasis(const BudgetOutcome &budget);

/// One value of a row. JSON nests the keys of its path, and CSV joins them.
struct Field {
  SmallVector<StringRef, 4> path;
  CSVCell value;
};
/// Fields whose paths start alike are neighbours.
using Fields = std::vector<Field>;

Fields getFields(const ComparedMetric &metric);
/// The deciding metric and the verdict on it, without the further metrics.
Fields getFields(const ModelComparison &comparison);
Fields getFields(const Figures &figures);
Fields getFields(const OpReport &op);
Fields getFields(const LayerReport &layer, const Report &report);
/// All of a plan's outcome but its lists.
Fields getFields(const PlanOutcome &plan);

/// One of the lists of a plan's outcome.
struct PlanList {
  StringRef key;
  std::vector<Fields> rows;
};
std::vector<PlanList> getLists(const PlanOutcome &plan);

} // namespace mlir::qopt

#endif // QOPT_LIB_REPORT_FIELDS_H
