//===- Prose.h - What a report says in sentences ----------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef QOPT_LIB_REPORT_PROSE_H
#define QOPT_LIB_REPORT_PROSE_H

#include "qopt/Report/Report.h"

namespace mlir::qopt {

/// A sentence of the verdict. Its text is not escaped for any format.
struct Statement {
  enum class Tone : uint8_t { Neutral, Good, Warning, Bad };
  Tone tone = Tone::Neutral;
  std::string text;
  /// The names that complete the text, which then has no full stop.
  std::vector<std::string> layers = {};
};

/// Returns the verdict in one line, and then what supports or qualifies it.
std::vector<Statement> stateVerdict(const Report &report);

/// Says how the figures were obtained.
std::vector<std::string> writeNotes(const Report &report);

/// The parts of `stateVerdict` and of `writeNotes` that concern a plan.
std::vector<Statement> statePlan(const PlanOutcome &plan);
std::vector<std::string> writePlanNotes(const PlanOutcome &plan);

/// Returns a heading for the errors of a plan, such as `KL`.
StringRef nameError(const PlanOutcome &plan);
/// Returns a heading for the scores of the layers, such as `Accuracy drop`.
StringRef nameScore(SensitivityAttr sensitivity);
/// Formats a score as a relative error, or as a drop in percentage points.
std::string formatScore(double score, Metric metric);
std::string formatPercent(double fraction);
std::string formatRatio(double ratio);
/// Returns `4.00x smaller`, or `2.00x larger` for a `reduction` of 0.5.
std::string describeReduction(double reduction);
/// Returns `1 sample` or `2 samples`.
std::string countOf(int64_t count, StringRef noun);

} // namespace mlir::qopt

#endif // QOPT_LIB_REPORT_PROSE_H
