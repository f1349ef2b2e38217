//===- Text.cpp - The report for a terminal -------------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Analysis/MetricNames.h"
#include "Report/Fields.h"
#include "Report/Prose.h"

#include "Report/Numbers.h"
#include "Report/Table.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/Format.h"
#include "llvm/Support/FormatVariadic.h"

using namespace mlir;
using namespace mlir::qopt;
using llvm::formatv;

static constexpr Table::Align kLeft = Table::Align::Left;
static constexpr Table::Align kRight = Table::Align::Right;

/// Formats `value`, or gives an empty cell.
template <typename T, typename Formatter>
static std::string show(const std::optional<T> &value, Formatter format) {
  return value ? format(*value) : "";
}

static std::string formatTime(int64_t nanoseconds) {
  return formatSeconds(static_cast<double>(nanoseconds) / 1e9);
}

static std::string formatBits(double bits) { return formatv("{0:F2}", bits); }

static std::string formatSaving(double percent) {
  return formatv("{0:F1}% saved", percent);
}

static std::string formatReduction(const Size &size) {
  return size.bytes > 0 ? formatRatio(size.getReduction()) : "";
}

static void printAfterGap(const Table &table, raw_ostream &os) {
  os << '\n';
  table.print(os);
}

//===----------------------------------------------------------------------===//
// The verdict and the totals
//===----------------------------------------------------------------------===//

static void printVerdict(const Report &report, raw_ostream &os) {
  constexpr size_t kMaxNames = 4;
  std::vector<Statement> statements = stateVerdict(report);
  os << escapeForTerminal(statements.front().text) << '\n';
  for (const Statement &statement : llvm::drop_begin(statements)) {
    ArrayRef<std::string> names = statement.layers;
    std::string line = statement.text;
    if (!names.empty())
      line += ": " + llvm::join(names.take_front(kMaxNames), ", ");
    if (names.size() > kMaxNames)
      line += formatv(" and {0} more", names.size() - kMaxNames);
    os << "- " << escapeForTerminal(line) << '\n';
  }
}

/// Adds a row to the table of totals unless it has no figure `after`.
static void addTotal(Table &table, StringRef title, std::string before,
                     std::string after, std::string change, StringRef basis) {
  if (!after.empty())
    table.addRow({title.str(), std::move(before), std::move(after),
                  std::move(change), basis.str()});
}

static void addSizeTotals(Table &table, const Size &size) {
  std::string parameters = formatCount(size.parameters);
  addTotal(table, "Parameters", parameters, parameters, "", kExact);
  addTotal(table, "Baseline bytes", "", show(size.baselineBytes, formatCount),
           "", kExact);
  addTotal(table, "Bytes", formatCount(size.floatBytes),
           formatCount(size.bytes), formatSaving(size.getSavedPercent()),
           kExact);
  addTotal(table, "Payload bytes", "", formatCount(size.payloadBytes), "",
           kExact);
  addTotal(table, "Bits per weight", "",
           show(size.getBitsPerWeight(), formatBits), "", kExact);
  addTotal(table, "Target's extra bytes", "",
           show(size.targetExtraBytes, formatCount), "", kExact);
  addTotal(table, "Bytes under zstd", "", show(size.zstdBytes, formatCount),
           show(size.getZstdSavedPercent(), formatSaving), kMeasured);
  addTotal(table, "Peak activation bytes",
           show(size.floatActivationBytes, formatCount),
           show(size.activationBytes, formatCount), "", kEstimated);
  addTotal(table, "Footprint bytes",
           show(size.getFloatFootprint(), formatCount),
           show(size.getFootprint(), formatCount), "", kEstimated);
}

static void addSpeedTotals(Table &table, const Figures &total) {
  SpeedAttr speed = total.speed;
  addTotal(table, "Operations", "", formatCount(speed.getOps()), "", kExact);
  addTotal(table, "Bytes moved", "", formatCount(speed.getBytesMoved()), "",
           kEstimated);
  addTotal(table, "Time", show(speed.getFloatNanoseconds(), formatTime),
           formatTime(speed.getNanoseconds()),
           show(total.getSpeedUp(),
                [](double ratio) { return formatRatio(ratio) + " the speed"; }),
           kEstimated);
  addTotal(table, "Time to quantize inputs", "",
           show(speed.getQuantizeNanoseconds(), formatTime), "", kEstimated);
}

static void addMetricTotal(Table &table, const ComparedMetric &metric) {
  auto format = [](double value) {
    std::string text;
    llvm::raw_string_ostream(text) << llvm::format("%#.4g", value);
    return text;
  };
  StringRef title = getMetricTitle(metric.name).value_or(metric.name);
  addTotal(table, title, format(metric.before), format(metric.after),
           metric.before == 0
               ? ""
               : formatv("{0:P1} kept", metric.getRatioKept()).str(),
           getBasis(metric));
}

static void printTotals(const Report &report, raw_ostream &os) {
  const Advice *advice = report.getAdvice();
  if (!report.total.size && !report.total.speed && !advice)
    return;
  Table table({{"Model", kLeft},
               {"Float", kRight},
               {"Quantized", kRight},
               {"Change", kLeft},
               {"Basis", kLeft}});
  if (report.total.size)
    addSizeTotals(table, *report.total.size);
  if (report.total.speed)
    addSpeedTotals(table, report.total);
  if (advice) {
    addMetricTotal(table, advice->comparison.accuracy);
    for (const ComparedMetric &metric : advice->comparison.further)
      addMetricTotal(table, metric);
  }
  addTotal(table, "Efficiency score", "",
           show(report.getEfficiency(), formatBriefly), "", kEstimated);
  printAfterGap(table, os);
}

//===----------------------------------------------------------------------===//
// Size and speed
//===----------------------------------------------------------------------===//

/// Returns `columns` and then those of `addCosts`.
static std::vector<Table::Column>
withCostColumns(std::vector<Table::Column> columns) {
  for (const char *heading : {"Float bytes", "Bytes", "Bits", "Smaller"})
    columns.push_back({heading, kRight, kExact.str()});
  columns.push_back({"zstd", kRight, kMeasured.str()});
  for (const char *heading : {"Time", "Speed-up", "Bound"})
    columns.push_back({heading, kRight, kEstimated.str()});
  return columns;
}

static Table::Row addCosts(Table::Row row, const Figures &figures) {
  if (const std::optional<Size> &size = figures.size)
    row.insert(row.end(),
               {formatCount(size->floatBytes), formatCount(size->bytes),
                show(size->getBitsPerWeight(), formatBits),
                formatReduction(*size), show(size->zstdBytes, formatCount)});
  else
    row.resize(row.size() + 5);
  if (SpeedAttr speed = figures.speed)
    row.insert(row.end(), {formatTime(speed.getNanoseconds()),
                           show(figures.getSpeedUp(), formatRatio),
                           speed.getNanoseconds() == 0
                               ? ""
                               : stringifyBound(speed.getBound()).str()});
  else
    row.resize(row.size() + 3);
  return row;
}

static void printLayers(const Report &report, raw_ostream &os) {
  Table table(withCostColumns(
      {{"Layer", kLeft}, {"Weights", kLeft}, {"Activations", kLeft}}));
  bool anyActivations = llvm::any_of(report.layers, [](const LayerReport &l) {
    return l.activations != "none";
  });
  for (const LayerReport &layer : report.layers)
    table.addRow(addCosts(
        {layer.name, layer.weights, anyActivations ? layer.activations : ""},
        layer.figures));
  if (report.rest.size || report.rest.speed)
    table.addRow(addCosts({"(the rest)", "", ""}, report.rest));
  if (report.total.size || report.total.speed) {
    table.addRule();
    table.addRow(addCosts({"Total", "", ""}, report.total));
  }
  printAfterGap(table, os);
}

static void printOps(const Report &report, raw_ostream &os) {
  std::vector<Table::Column> columns =
      withCostColumns({{"Op", kLeft}, {"Kind", kLeft}, {"Scheme", kLeft}});
  columns.insert(columns.end(), {{"Sensitivity", kRight}, {"Basis", kLeft}});
  Table table(std::move(columns));
  for (const OpReport &op :
       llvm::concat<const OpReport>(report.ops, report.products)) {
    Table::Row row = addCosts({op.name, op.op, op.scheme}, op.figures);
    SensitivityAttr score = op.figures.sensitivity;
    row.push_back(score ? formatScore(score.getScore(), score.getMetric())
                        : "");
    row.push_back(score ? getBasis(score.getDepth()).str() : "");
    table.addRow(std::move(row));
  }
  printAfterGap(table, os);
}

//===----------------------------------------------------------------------===//
// Sensitivity
//===----------------------------------------------------------------------===//

static std::string formatEstimate(EstimateAttr estimate, StringRef unit = "") {
  return estimate ? formatBriefly(estimate.getValue()) + unit.str() : "";
}

/// Returns the cells from the score to the signal-to-noise ratio.
static Table::Row getScoreCells(SensitivityAttr score) {
  Metric metric = score.getMetric();
  std::string interval;
  if (score.getLow() && score.getHigh())
    interval = formatScore(*score.getLow(), metric) + " to " +
               formatScore(*score.getHigh(), metric);
  MetricsAttr metrics = score.getMetrics();
  return {formatScore(score.getScore(), metric), interval,
          metrics ? formatEstimate(metrics.getKl()) : "",
          metrics ? formatEstimate(metrics.getSqnr(), " dB") : ""};
}

/// Returns the cells from the verdict to the score under the plan.
static Table::Row getAdviceCells(const LayerAdvice &advice, Metric metric) {
  const char *verdict = advice.keptInFloat           ? "keep in float"
                        : advice.highlySensitive     ? "highly sensitive"
                        : advice.aggressiveCandidate ? "fewer bits"
                                                     : "";
  return {verdict, advice.planWeights,
          advice.planScore ? formatScore(*advice.planScore, metric)
                           : "unverified"};
}

static void printSensitivity(const Report &report, SensitivityAttr any,
                             raw_ostream &os) {
  std::string basis = getBasis(any.getDepth()).str();
  Table table({{"Layer", kLeft},
               {"Rank", kRight},
               {nameScore(any).str(), kRight, basis},
               {"95% interval", kRight, basis},
               {"KL", kRight, basis},
               {"SQNR", kRight, basis},
               {"Verdict", kLeft},
               {"Plan", kLeft},
               {"Plan's score", kRight, basis}});
  auto add = [&](Table::Row row, SensitivityAttr score, Table::Row advice) {
    llvm::append_range(row, getScoreCells(score));
    advice.resize(3);
    llvm::append_range(row, advice);
    table.addRow(std::move(row));
  };
  for (const LayerReport &layer : report.layers)
    if (layer.figures.sensitivity)
      add({layer.name, show(layer.rank, formatCount)},
          layer.figures.sensitivity,
          layer.advice ? getAdviceCells(*layer.advice, any.getMetric())
                       : Table::Row());
  if (report.total.sensitivity && any.getDepth() == Depth::Measured) {
    table.addRule();
    add({"All together", ""}, report.total.sensitivity, {});
  }
  printAfterGap(table, os);
}

static void printSchemes(const Report &report, SensitivityAttr any,
                         raw_ostream &os) {
  auto format = [&](double x) { return formatScore(x, any.getMetric()); };
  std::vector<Table::Column> columns = {{nameScore(any).str(), kLeft}};
  Table::Row totals = {"All together"};
  for (const SchemeColumn &column : report.findings->schemes) {
    columns.push_back({column.weights, kRight, getBasis(any.getDepth()).str()});
    totals.push_back(show(column.total, format));
  }
  Table table(std::move(columns));
  for (const LayerReport &layer : report.layers) {
    Table::Row row = {layer.name};
    for (std::optional<double> score : layer.schemeScores)
      row.push_back(show(score, format));
    table.addRow(std::move(row));
  }
  if (any.getDepth() == Depth::Measured) {
    table.addRule();
    table.addRow(std::move(totals));
  }
  printAfterGap(table, os);
}

//===----------------------------------------------------------------------===//
// The outcome of a plan
//===----------------------------------------------------------------------===//

static Table::Row getPointCells(StringRef name, const PlanPoint &point) {
  Table::Row row = {name.str(), formatCount(point.bytes),
                    formatSeconds(point.predictedSeconds),
                    show(point.measuredSeconds, formatSeconds),
                    formatBriefly(point.predictedError)};
  if (const std::optional<Estimate> &error = point.measuredError) {
    row.push_back(formatBriefly(error->value));
    if (error->interval)
      row.push_back(formatBriefly(error->interval->low) + " to " +
                    formatBriefly(error->interval->high));
  }
  row.resize(7);
  return row;
}

/// Prints the uniform schemes, the smallest first, above the plan.
static void printPoints(const PlanOutcome &plan, raw_ostream &os) {
  std::string error = nameError(plan).str();
  Table table({{"Whole model", kLeft},
               {"Bytes", kRight, kExact.str()},
               {"Time", kRight, kEstimated.str()},
               {"Time", kRight, kMeasured.str()},
               {error, kRight, kEstimated.str()},
               {error, kRight, kMeasured.str()},
               {"95% interval", kRight, kMeasured.str()}});
  std::vector<PlanPoint> uniform = plan.uniform;
  llvm::sort(uniform, [](const PlanPoint &a, const PlanPoint &b) {
    return std::tie(a.bytes, a.predictedError, a.name) <
           std::tie(b.bytes, b.predictedError, b.name);
  });
  for (const PlanPoint &point : uniform)
    table.addRow(getPointCells(point.name, point));
  if (!uniform.empty())
    table.addRule();
  table.addRow(getPointCells("Float", plan.original));
  table.addRow(getPointCells("The plan", plan.chosen));
  printAfterGap(table, os);
}

static void printChoices(const PlanOutcome &plan, raw_ostream &os) {
  Table table({{"Layer", kLeft},
               {"Planned weights", kLeft},
               {"Input", kLeft},
               {"Algorithm", kLeft},
               {"Bytes", kRight, kExact.str()},
               {nameError(plan).str(), kRight, kEstimated.str()},
               {"Reason", kLeft}});
  for (const LayerOutcome &layer : plan.layers)
    table.addRow({layer.name, layer.weights,
                  layer.activations == "none"
                      ? ""
                      : layer.activationMode + " " + layer.activations,
                  layer.algorithm, show(layer.bytes, formatCount),
                  show(layer.predictedError, formatBriefly), layer.reason});
  printAfterGap(table, os);
}

void mlir::qopt::printTextReport(const Report &report, raw_ostream &os) {
  printVerdict(report, os);
  if (report.plan)
    printPoints(*report.plan, os);
  if (report.plan && !report.plan->layers.empty())
    printChoices(*report.plan, os);
  printTotals(report, os);
  // With no analysis, this table would only list the layers again.
  if (!report.layers.empty() && !(report.plan && report.analyses.empty()))
    printLayers(report, os);
  if (SensitivityAttr any = report.getAnyLayerScore()) {
    printSensitivity(report, any, os);
    if (!report.findings->schemes.empty())
      printSchemes(report, any, os);
  }
  if (!report.ops.empty() || !report.products.empty())
    printOps(report, os);

  std::vector<std::string> notes = writeNotes(report);
  if (!notes.empty())
    os << '\n';
  for (const std::string &note : notes)
    os << escapeForTerminal(note) << '\n';
}
