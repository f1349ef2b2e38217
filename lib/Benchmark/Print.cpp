//===- Print.cpp - Measurements as text, JSON and CSV ---------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "qopt/Benchmark/CompareSchemes.h"

#include "Report/CSVRow.h"
#include "Report/Numbers.h"
#include "Report/Prose.h"
#include "Report/Table.h"
#include "Support/Text.h"
#include "llvm/Support/FormatVariadic.h"
#include "llvm/Support/JSON.h"

#include <cmath>

using namespace mlir;
using namespace mlir::qopt;
using llvm::formatv;

/// The float model, and then the schemes.
static SmallVector<const SchemeResult *> getRows(const SchemeComparison &all) {
  SmallVector<const SchemeResult *> rows = {&all.floatModel};
  llvm::append_range(rows, llvm::make_pointer_range(all.schemes));
  return rows;
}

static bool isFloatModel(const SchemeResult &result) { return !result.score; }

static std::string getLabel(const SchemeResult &result) {
  return isFloatModel(result) ? "float" : result.candidate.getName();
}

//===----------------------------------------------------------------------===//
// Fields, which JSON and CSV share
//===----------------------------------------------------------------------===//

/// Named values in a fixed order. One that was not measured is empty.
using Fields = std::vector<std::pair<std::string, CSVCell>>;

template <typename T>
static CSVCell toCell(const std::optional<T> &value) {
  return value ? CSVCell(*value) : CSVCell();
}

/// Appends `more` to `fields`; only their names unless they are `known`.
static void append(Fields &fields, Fields more, bool known = true) {
  for (auto &[name, cell] : more)
    fields.emplace_back(std::move(name), known ? std::move(cell) : CSVCell());
}

static Fields getFields(const Performance &performance) {
  const Timing &timing = performance.timing;
  Fields fields = {{"median_seconds", timing.median},
                   {"mean_seconds", timing.mean},
                   {"stddev_seconds", timing.deviation},
                   {"min_seconds", timing.min},
                   {"max_seconds", timing.max},
                   {"throughput", timing.getThroughput()}};
  PeakMemory memory = performance.memory.value_or(PeakMemory());
  append(fields,
         {{"peak_memory_bytes", memory.getTotal()},
          {"weight_memory_bytes", memory.model.weights},
          {"buffer_memory_bytes", memory.model.buffers},
          {"input_memory_bytes", memory.inputs},
          {"code_memory_bytes", memory.model.code}},
         performance.memory.has_value());
  return fields;
}

static Fields getFields(const SchemeResult &result) {
  const Candidate &candidate = result.candidate;
  Fields fields = {{"name", getLabel(result)}};
  append(fields,
         {{"qscheme", stringify(candidate.qscheme.value_or(QScheme())).str()}},
         candidate.qscheme.has_value());
  append(fields,
         {{"weights", stringify(candidate.weights)},
          {"activations", stringify(candidate.activations).str()},
          {"float_layers", result.floatLayers}},
         !isFloatModel(result));
  append(fields, getFields(result.performance));
  append(fields, {{"bytes", result.bytes},
                  {"compression", result.compression},
                  {"speed_up", result.speedUp},
                  {"gain_percent", result.gainPercent},
                  {"memory_saved_percent", toCell(result.memorySavedPercent)},
                  {"efficiency", toCell(result.efficiency)},
                  {"score", toCell(result.score)}});
  ModelComparison comparison = result.comparison.value_or(ModelComparison());
  append(fields,
         {{"acceptable", comparison.isAcceptable()},
          {"recommended", comparison.isRecommended()}},
         result.comparison && !isFloatModel(result));
  return fields;
}

static Fields getFields(const ComparedMetric &metric) {
  Fields fields = {{"name", metric.name},
                   {"before", metric.before},
                   {"after", metric.after},
                   {"drop", metric.getDrop()}};
  // A distance from the float model starts at 0, of which nothing is a share.
  append(fields,
         {{"drop_percent", metric.getDropPercent()},
          {"ratio_kept", metric.getRatioKept()}},
         !metric.lowerIsBetter || metric.before != 0);
  return fields;
}

//===----------------------------------------------------------------------===//
// JSON
//===----------------------------------------------------------------------===//

namespace {
/// Writes a field, unless it is empty. A number that is not finite is null.
struct FieldWriter {
  llvm::json::OStream &json;
  StringRef key;

  void operator()(std::monostate) const {}
  void operator()(bool value) const { json.attribute(key, value); }
  void operator()(int64_t value) const { json.attribute(key, value); }
  void operator()(const std::string &text) const {
    json.attribute(key, toUTF8(text));
  }
  void operator()(double value) const {
    json.attributeBegin(key);
    json.rawValue(std::isfinite(value) ? formatExactly(value) : "null");
    json.attributeEnd();
  }
};
} // namespace

static void write(const Fields &fields, llvm::json::OStream &json) {
  for (const auto &[key, cell] : fields)
    std::visit(FieldWriter{json, key}, cell);
}

static void write(const ComparedMetric &metric, llvm::json::OStream &json) {
  write(getFields(metric), json);
  json.attribute("lower_is_better", metric.lowerIsBetter);
}

static void write(const SchemeResult &result, llvm::json::OStream &json) {
  write(getFields(result), json);
  if (!result.comparison)
    return;
  json.attributeObject("accuracy",
                       [&] { write(result.comparison->accuracy, json); });
  json.attributeArray("metrics", [&] {
    for (const ComparedMetric &metric : result.comparison->further)
      json.object([&] { write(metric, json); });
  });
}

static void writeCounts(const Timing &timing, const BenchmarkOptions &options,
                        llvm::json::OStream &json) {
  json.attribute("warmup", options.warmup);
  json.attribute("iterations", options.iterations);
  json.attribute("batch", timing.itemsPerCall);
}

void qopt::printJSON(const Performance &performance,
                     const BenchmarkOptions &options, raw_ostream &os) {
  llvm::json::OStream json(os);
  json.object([&] {
    json.attribute("version", kBenchmarkVersion);
    write(getFields(performance), json);
    writeCounts(performance.timing, options, json);
  });
  os << '\n';
}

static void writeSettings(const SchemeComparison &all,
                          llvm::json::OStream &json) {
  const CompareOptions &options = all.options;
  write({{"target", options.runner.evaluator.target},
         {"threads", int64_t{options.runner.evaluator.threads}},
         {"simulate", options.runner.evaluator.simulate}},
        json);
  writeCounts(all.floatModel.performance.timing, options.benchmark, json);
  write(
      {{"samples", all.samples}, {"max_drop_percent", options.maxDropPercent}},
      json);
  json.attributeObject("criteria", [&] {
    const Criteria &criteria = options.criteria;
    write({{"name", criteria.name},
           {"latency", criteria.latency},
           {"throughput", criteria.throughput},
           {"memory", criteria.memory},
           {"accuracy", criteria.accuracy},
           {"compression", criteria.compression}},
          json);
  });
  json.attributeObject("efficiency_weights", [&] {
    const EfficiencyWeights &weights = options.efficiency;
    write({{"accuracy", weights.accuracy},
           {"size", weights.size},
           {"speed", weights.speed},
           {"size_divisor", weights.sizeDivisor},
           {"speed_divisor", weights.speedDivisor}},
          json);
  });
}

void qopt::printJSON(const SchemeComparison &comparison, raw_ostream &os) {
  llvm::json::OStream json(os, /*IndentSize=*/2);
  json.object([&] {
    json.attribute("version", kBenchmarkVersion);
    if (comparison.best)
      json.attribute("best", getLabel(comparison.schemes[*comparison.best]));
    if (std::optional<size_t> index = comparison.bestAcceptable)
      json.attribute("best_acceptable", getLabel(comparison.schemes[*index]));
    writeSettings(comparison, json);
    json.attributeObject("float", [&] { write(comparison.floatModel, json); });
    json.attributeArray("schemes", [&] {
      for (const SchemeResult &result : comparison.schemes)
        json.object([&] { write(result, json); });
    });
  });
  os << '\n';
}

//===----------------------------------------------------------------------===//
// CSV
//===----------------------------------------------------------------------===//

static Fields getColumns(const SchemeResult &result, bool isBest) {
  Fields fields = getFields(result);
  fields.emplace_back("best", isBest);
  ModelComparison comparison = result.comparison.value_or(ModelComparison());
  Fields accuracy = getFields(comparison.accuracy);
  for (auto &[name, cell] : accuracy)
    name.insert(0, "accuracy_");
  append(fields, accuracy, result.comparison.has_value());
  for (const ComparedMetric &metric : comparison.further)
    fields.emplace_back("metric_" + metric.name, metric.after);
  return fields;
}

void qopt::printCSV(const SchemeComparison &comparison, raw_ostream &os) {
  std::vector<CSVCell> cells;
  for (const auto &[name, cell] : getColumns(comparison.floatModel, false))
    cells.emplace_back(name);
  printCSVRow(cells, os);
  for (const SchemeResult *result : getRows(comparison)) {
    bool isBest =
        comparison.best && result == &comparison.schemes[*comparison.best];
    cells.clear();
    for (const auto &[name, cell] : getColumns(*result, isBest))
      cells.push_back(cell);
    printCSVRow(cells, os);
  }
}

//===----------------------------------------------------------------------===//
// Text
//===----------------------------------------------------------------------===//

static std::string formatScore(std::optional<double> score) {
  return score ? formatv("{0:F3}", *score).str() : "";
}

static std::string formatMetric(double value) {
  // Agreement and cosine differ from 1 only in their later digits.
  if (std::abs(value) >= 0.1 && std::abs(value) < 10)
    return formatv("{0:F4}", value);
  return formatBriefly(value);
}

static std::string getVerdict(const SchemeResult &result) {
  if (!result.comparison || isFloatModel(result))
    return "";
  if (result.comparison->isRecommended())
    return "recommended";
  return result.comparison->isAcceptable() ? "acceptable" : "not acceptable";
}

/// Returns a table whose first `numText` columns hold text, and the rest
/// figures.
static Table makeTable(ArrayRef<std::string> headings, size_t numText = 1) {
  std::vector<Table::Column> columns;
  for (auto [index, heading] : llvm::enumerate(headings))
    columns.push_back(
        {heading, index < numText ? Table::Align::Left : Table::Align::Right});
  return Table(std::move(columns));
}

static void printBest(const SchemeComparison &all, raw_ostream &os) {
  if (!all.best)
    return;
  auto describe = [&](const SchemeResult &result) {
    os << getLabel(result) << ", at " << formatRatio(result.speedUp)
       << " the speed of float and " << formatRatio(result.compression)
       << " compression";
    if (result.comparison)
      os << formatv(", with {0:P2} of the {1} kept",
                    result.comparison->accuracy.getRatioKept(),
                    result.comparison->accuracy.name);
    os << ".\n";
  };
  os << "Best by the " << all.options.criteria.name << " criteria: ";
  describe(all.schemes[*all.best]);
  if (all.floatModel.comparison && all.bestAcceptable != all.best) {
    os << formatv("Its drop is above the limit of {0:F2}%",
                  all.options.maxDropPercent);
    if (all.bestAcceptable) {
      os << ". Best within it: ";
      describe(all.schemes[*all.bestAcceptable]);
    } else {
      os << ", as is that of every scheme.\n";
    }
  }
  os << '\n';
}

static void printRanking(const SchemeComparison &all, raw_ostream &os) {
  Table table = makeTable({"Scheme", "QScheme", "Verdict", "Speed-up",
                           "Compression", "Kept", "Efficiency", "Score"},
                          /*numText=*/3);
  SmallVector<const SchemeResult *> rows = getRows(all);
  llvm::sort(rows, [](const SchemeResult *a, const SchemeResult *b) {
    return a->score != b->score ? a->score > b->score : a < b;
  });
  for (const SchemeResult *result : rows) {
    std::optional<QScheme> alias = result->candidate.qscheme;
    std::string kept;
    if (result->comparison)
      kept = formatv("{0:P2}", result->comparison->accuracy.getRatioKept());
    table.addRow({getLabel(*result), alias ? stringify(*alias).str() : "",
                  getVerdict(*result), formatRatio(result->speedUp),
                  formatRatio(result->compression), kept,
                  formatScore(result->efficiency), formatScore(result->score)});
  }
  table.print(os);
}

static void printCosts(const SchemeComparison &all, raw_ostream &os) {
  Table table = makeTable({"Scheme", "Median", "Mean", "Std. dev.", "Samples/s",
                           "Gain", "Peak memory", "Bytes"});
  for (const SchemeResult *result : getRows(all)) {
    const auto &[timing, memory] = result->performance;
    std::string gain = formatv("{0}{1:F1}%", result->gainPercent > 0 ? "+" : "",
                               result->gainPercent);
    double throughput = timing.getThroughput();
    table.addRow({getLabel(*result), formatSeconds(timing.median),
                  formatSeconds(timing.mean), formatSeconds(timing.deviation),
                  throughput < 100 ? formatBriefly(throughput)
                                   : formatCount(std::llround(throughput)),
                  isFloatModel(*result) ? "" : gain,
                  memory ? formatBytes(memory->getTotal()) : "",
                  formatCount(result->bytes)});
  }
  table.print(os);
}

static void printAccuracy(const SchemeComparison &all, raw_ostream &os) {
  const ModelComparison &first = *all.floatModel.comparison;
  std::vector<std::string> headings = {"Scheme", first.accuracy.name, "Drop",
                                       "Relative drop"};
  for (const ComparedMetric &metric : first.further)
    headings.push_back(escapeForTerminal(metric.name));
  Table table = makeTable(headings);
  for (const SchemeResult *result : getRows(all)) {
    const ComparedMetric &accuracy = result->comparison->accuracy;
    Table::Row row = {getLabel(*result), formatv("{0:P2}", accuracy.after),
                      formatv("{0:F2} pt", accuracy.getDrop() * 100),
                      formatv("{0:F2}%", accuracy.getDropPercent())};
    if (isFloatModel(*result))
      row[2] = row[3] = "";
    for (const ComparedMetric &metric : result->comparison->further)
      row.push_back(formatMetric(metric.after));
    table.addRow(std::move(row));
  }
  table.print(os);
}

static void printNotes(const SchemeComparison &all, raw_ostream &os) {
  const CompareOptions &options = all.options;
  const EvaluatorOptions &evaluator = options.runner.evaluator;
  std::string threads = "all cores";
  if (evaluator.threads > 0)
    threads = formatv("{0} thread{1}", evaluator.threads,
                      evaluator.threads == 1 ? "" : "s");
  os << formatv("Times are measured over {0} call(s) with a batch of {1}, "
                "after {2} to warm up, for {3} on {4}{5}.\n",
                options.benchmark.iterations,
                all.floatModel.performance.timing.itemsPerCall,
                options.benchmark.warmup, escapeForTerminal(evaluator.target),
                threads, evaluator.simulate ? ", simulated in float" : "");
  if (all.floatModel.comparison)
    os << formatv(
        "The {0} is measured on {1:N} sample(s); a relative drop of up "
        "to {2:F2}% is acceptable.\n",
        all.floatModel.comparison->accuracy.name, all.samples,
        options.maxDropPercent);
  else
    os << "Accuracy was not measured, and is left out of the scores.\n";
  if (!all.floatModel.performance.memory)
    os << "Memory was not measured, and is left out of the scores.\n";
  for (const SchemeResult &result : all.schemes)
    if (result.floatLayers > 0)
      os << formatv("{0} leaves {1} layer(s) in float.\n", getLabel(result),
                    result.floatLayers);
}

void qopt::printText(const SchemeComparison &comparison, raw_ostream &os) {
  printBest(comparison, os);
  printRanking(comparison, os);
  printCosts(comparison, os << '\n');
  if (comparison.floatModel.comparison)
    printAccuracy(comparison, os << '\n');
  printNotes(comparison, os << '\n');
}
