//===- JSON.cpp - The report for programs ---------------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Report/Fields.h"
#include "Report/Prose.h"
#include "Support/Text.h"

#include "Report/Numbers.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/ConvertUTF.h"
#include "llvm/Support/JSON.h"
#include "llvm/Support/Unicode.h"

#include <cmath>

using namespace mlir;
using namespace mlir::qopt;
namespace json = llvm::json;

static constexpr int kVersion = 1;

namespace {
/// Adds cells, fields and attributes to LLVM's writer.
class Writer : public json::OStream {
public:
  explicit Writer(raw_ostream &os) : OStream(os, /*IndentSize=*/2) {}

  void write(const CSVCell &cell) {
    if (const auto *truth = std::get_if<bool>(&cell))
      value(*truth);
    else if (const auto *integer = std::get_if<int64_t>(&cell))
      value(*integer);
    else if (const auto *text = std::get_if<std::string>(&cell))
      value(toUTF8(*text));
    // LLVM's writer would print 0.1 as 0.10000000000000001.
    else if (const auto *number = std::get_if<double>(&cell);
             number && std::isfinite(*number))
      rawValue(formatExactly(*number));
    else
      value(nullptr);
  }

  void member(StringRef key, const CSVCell &cell) {
    attributeBegin(toUTF8(key));
    write(cell);
    attributeEnd();
  }

  /// Writes `fields`, which agree in the first `depth` keys, as members.
  void members(ArrayRef<Field> fields, size_t depth = 0) {
    while (!fields.empty()) {
      StringRef key = fields.front().path[depth];
      ArrayRef<Field> run = fields.take_while(
          [&](const Field &field) { return field.path[depth] == key; });
      if (run.front().path.size() == depth + 1)
        member(key, run.front().value);
      else
        attributeObject(toUTF8(key), [&] { members(run, depth + 1); });
      fields = fields.drop_front(run.size());
    }
  }

  /// Writes each entry that is plain data. Typed attributes have other places.
  void members(DictionaryAttr entries) {
    for (NamedAttribute entry : entries) {
      if (!isa<StringAttr, IntegerAttr, FloatAttr, ArrayAttr, DictionaryAttr>(
              entry.getValue()))
        continue;
      attributeBegin(toUTF8(entry.getName()));
      writeAttribute(entry.getValue());
      attributeEnd();
    }
  }

  void texts(StringRef key, ArrayRef<std::string> list) {
    attributeArray(key, [&] {
      for (const std::string &text : list)
        write(text);
    });
  }

private:
  void writeAttribute(Attribute attribute) {
    if (auto entries = dyn_cast<DictionaryAttr>(attribute))
      object([&] { members(entries); });
    else if (auto list = dyn_cast<ArrayAttr>(attribute))
      array([&] {
        for (Attribute element : list)
          writeAttribute(element);
      });
    else if (auto text = dyn_cast<StringAttr>(attribute))
      write(text.str());
    else if (auto truth = dyn_cast<BoolAttr>(attribute))
      value(truth.getValue());
    else if (auto integer = dyn_cast<IntegerAttr>(attribute))
      value(integer.getValue().trySExtValue());
    else if (auto number = dyn_cast<FloatAttr>(attribute))
      write(number.getValueAsDouble());
    else
      value(nullptr);
  }
};
} // namespace

//===----------------------------------------------------------------------===//
// The verdict
//===----------------------------------------------------------------------===//

static StringRef stringifyTone(Statement::Tone tone) {
  switch (tone) {
  case Statement::Tone::Neutral:
    return "neutral";
  case Statement::Tone::Good:
    return "good";
  case Statement::Tone::Warning:
    return "warning";
  case Statement::Tone::Bad:
    return "bad";
  }
  llvm_unreachable("unknown tone");
}

static void writeComparison(Writer &out, StringRef key,
                            const ModelComparison &comparison) {
  out.attributeObject(key, [&] {
    out.members(getFields(comparison));
    out.attributeArray("further", [&] {
      for (const ComparedMetric &metric : comparison.further)
        out.object([&] { out.members(getFields(metric)); });
    });
  });
}

static void writeVerdict(Writer &out, const Report &report) {
  std::vector<Statement> statements = stateVerdict(report);
  out.member("headline", statements.front().text);
  out.attribute("tone", stringifyTone(statements.front().tone));
  out.attributeArray("statements", [&] {
    for (const Statement &statement : llvm::drop_begin(statements))
      out.object([&] {
        out.member("text", statement.text);
        out.attribute("tone", stringifyTone(statement.tone));
        out.texts("layers", statement.layers);
      });
  });
  if (const Advice *advice = report.getAdvice()) {
    writeComparison(out, "comparison", advice->comparison);
    if (advice->planComparison)
      writeComparison(out, "plan_comparison", *advice->planComparison);
  }
  if (std::optional<double> efficiency = report.getEfficiency()) {
    out.member("efficiency", *efficiency);
    out.attribute("efficiency_basis", kEstimated);
  }
}

//===----------------------------------------------------------------------===//
// Layers and ops
//===----------------------------------------------------------------------===//

static void writeClipping(Writer &out, const Distribution::Clipping &clipping) {
  auto writeRange = [&](StringRef key, ClippingRange range) {
    out.attributeObject(key, [&] {
      out.member("lower", range.lower);
      out.member("upper", range.upper);
    });
  };
  out.attribute("groups", clipping.groups);
  writeRange("outer", clipping.outer);
  writeRange("narrowest", clipping.narrowest);
  if (clipping.clipped)
    out.attribute("clipped", *clipping.clipped);
}

static void writeDistribution(Writer &out, const Distribution &values) {
  using Source = Distribution::Source;
  bool calibrated = values.source == Source::Calibration;
  out.attribute("source", calibrated                        ? "calibration"
                          : values.source == Source::Stored ? "stored"
                                                            : "decoded");
  out.attribute("basis", calibrated ? kMeasured : kExact);
  out.member("min", values.min);
  out.member("max", values.max);
  out.attributeBegin("counts");
  out.rawValue([&](raw_ostream &os) {
    os << '[';
    llvm::interleave(values.counts, os, ",");
    os << ']';
  });
  out.attributeEnd();
  if (values.clipping)
    out.attributeObject("clipping",
                        [&] { writeClipping(out, *values.clipping); });
}

static void writeLayer(Writer &out, const LayerReport &layer,
                       const Report &report) {
  out.members(getFields(layer, report));
  if (!layer.weightValues && !layer.inputValues)
    return;
  out.attributeObject("histograms", [&] {
    if (layer.weightValues)
      out.attributeObject("weights",
                          [&] { writeDistribution(out, *layer.weightValues); });
    if (layer.inputValues)
      out.attributeObject("activations",
                          [&] { writeDistribution(out, *layer.inputValues); });
  });
}

static void writeOps(Writer &out, StringRef key, ArrayRef<OpReport> ops) {
  out.attributeArray(key, [&] {
    for (const OpReport &op : ops)
      out.object([&] { out.members(getFields(op)); });
  });
}

static void writePlan(Writer &out, const PlanOutcome &plan) {
  out.members(getFields(plan));
  for (const PlanList &list : getLists(plan))
    out.attributeArray(list.key, [&] {
      for (const Fields &row : list.rows)
        out.object([&] { out.members(row); });
    });
}

static void writeReport(Writer &out, const Report &report) {
  out.attribute("version", kVersion);
  out.attributeObject("verdict", [&] { writeVerdict(out, report); });
  out.attributeObject("total", [&] { out.members(getFields(report.total)); });
  out.attributeArray("layers", [&] {
    for (const LayerReport &layer : report.layers)
      out.object([&] { writeLayer(out, layer, report); });
  });
  out.attributeObject("rest", [&] { out.members(getFields(report.rest)); });
  writeOps(out, "ops", report.ops);
  writeOps(out, "products", report.products);
  if (report.plan)
    out.attributeObject("plan", [&] { writePlan(out, *report.plan); });
  out.texts("notes", writeNotes(report));
  out.attributeObject("analyses", [&] {
    for (const AnalysisRecord &record : report.analyses)
      out.attributeObject(stringifyAnalysisKind(record.kind),
                          [&] { out.members(record.details); });
  });
  out.attributeArray("stale", [&] {
    for (AnalysisKind kind : report.stale)
      out.value(stringifyAnalysisKind(kind));
    if (report.stalePlan)
      out.value("plan");
  });
}

/// Prints the JSON `text` with an escape for each character that HTML or a
/// terminal would act on. Apart from line breaks, those occur only in strings.
static void printInert(StringRef text, raw_ostream &os) {
  while (!text.empty()) {
    StringRef character =
        text.take_front(llvm::getNumBytesForUTF8(text.bytes_begin()[0]));
    text = text.drop_front(character.size());
    if (character == "\n" ||
        (!StringRef("<>&").contains(character) &&
         llvm::sys::unicode::columnWidthUTF8(character) >= 0)) {
      os << character;
      continue;
    }
    SmallVector<llvm::UTF16> units;
    llvm::convertUTF8ToUTF16String(character, units);
    for (llvm::UTF16 unit : units)
      os << "\\u" << llvm::utohexstr(unit, /*LowerCase=*/true, /*Width=*/4);
  }
}

void mlir::qopt::printJSONReport(const Report &report, raw_ostream &os) {
  std::string text;
  llvm::raw_string_ostream buffer(text);
  Writer out(buffer);
  out.object([&] { writeReport(out, report); });
  printInert(text, os);
  os << '\n';
}
