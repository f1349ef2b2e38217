//===- Report.h - What the analyses found -----------------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef QOPT_REPORT_REPORT_H
#define QOPT_REPORT_REPORT_H

#include "mlir/IR/BuiltinOps.h"
#include "qopt/Analysis/Findings.h"
#include "qopt/Analysis/PlanOutcome.h"
#include "qopt/Analysis/Record.h"
#include "qopt/Analysis/Size.h"
#include "qopt/Dialect/AnnotationAttrs.h"
#include "qopt/Report/Distribution.h"

#include <optional>
#include <string>
#include <vector>

namespace mlir::qopt {

/// The results for one part of a model. An analysis that did not run, or had
/// nothing to say of the part, leaves its member empty.
struct Figures {
  std::optional<Size> size;
  SpeedAttr speed;
  SensitivityAttr sensitivity;

  /// The estimated time in float over that with quantization.
  std::optional<double> getSpeedUp() const;
};

struct LayerReport {
  std::string name;
  std::string kind;
  /// Scheme words; `activations` is `none` for float activations.
  std::string weights;
  std::string activations;
  /// Whether the schemes were assumed by an analysis, the layer being float.
  bool assumed = false;
  int64_t parameters = 0;
  Figures figures;

  /// 1 for the most sensitive layer.
  std::optional<int64_t> rank;
  std::optional<LayerAdvice> advice;
  /// The layer's score in each column of `SensitivityFindings::schemes`.
  std::vector<std::optional<double>> schemeScores;
  std::optional<Distribution> weightValues;
  std::optional<Distribution> inputValues;
};

/// An op outside any layer.
struct OpReport {
  /// The op's `qopt.name`, or else its function and its position among such ops
  /// there, as `main/0` or `main/product0`.
  std::string name;
  std::string op;
  /// The op's scheme as the IR prints it; empty if it has none.
  std::string scheme;
  Figures figures;
};

/// Everything that a report shows, in any format.
struct Report {
  /// The analyses whose results are current, with their settings.
  std::vector<AnalysisRecord> analyses;
  /// The analyses that ran before the IR last changed, and are left out.
  std::vector<AnalysisKind> stale;
  /// Whether the analyses gave a layer different schemes, so that their figures
  /// describe different models.
  bool mixesSchemes = false;

  /// In program order.
  std::vector<LayerReport> layers;
  /// The qopt ops.
  std::vector<OpReport> ops;
  /// The matmuls of two activations, as in attention.
  std::vector<OpReport> products;
  Figures total;
  /// The size and speed that `total` holds beyond those of the layers.
  Figures rest;
  /// Present if the sensitivity analysis is current.
  std::optional<SensitivityFindings> findings;
  /// Present if the IR is as planning left it.
  std::optional<PlanOutcome> plan;
  /// Whether the IR has changed since planning, whose outcome is left out.
  bool stalePlan = false;

  /// Returns the record of `kind`, or null if it has no current results.
  const AnalysisRecord *lookup(AnalysisKind kind) const;
  /// Returns the verdicts, or null unless sensitivity was measured.
  const Advice *getAdvice() const;
  /// Returns the sensitivity of a layer, whose metric and depth hold for all of
  /// them, or null if none has one.
  SensitivityAttr getAnyLayerScore() const;
  /// Returns the efficiency score, if the size, the speed and the measured
  /// quality of one model are known.
  std::optional<double> getEfficiency() const;
};

struct ReportOptions {
  /// Whether to describe the values of each layer, which reads every weight.
  bool histograms = false;
};

/// Collects the annotations of `module` that are still true.
FailureOr<Report> buildReport(ModuleOp module,
                              const ReportOptions &options = {});

/// Prints aligned tables for a terminal.
void printTextReport(const Report &report, raw_ostream &os);

/// Prints versioned JSON. Later versions of qopt only add keys.
void printJSONReport(const Report &report, raw_ostream &os);

/// Prints a row for each layer and op, and the totals.
void printCSVReport(const Report &report, raw_ostream &os);

/// Prints one page that loads nothing else.
void printHTMLReport(const Report &report, raw_ostream &os);

/// Writes the report on `module` to `path`, whole or not at all, in the format
/// of its extension. For `-`, prints text to the standard output.
LogicalResult writeReportFile(ModuleOp module, StringRef path);

/// Returns an error if `writeReportFile` knows no format for `path` or cannot
/// create it, so that a long job can fail before it starts. Leaves no file.
llvm::Error checkReportFile(StringRef path);

} // namespace mlir::qopt

#endif // QOPT_REPORT_REPORT_H
