//===- CSV.cpp - The report for spreadsheets ------------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Report/Fields.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/ADT/StringMap.h"

using namespace mlir;
using namespace mlir::qopt;

namespace {
/// Rows that need not all have the same fields.
class Sheet {
public:
  void addRow(StringRef part, const Fields &fields) {
    llvm::StringMap<CSVCell> &row = rows.emplace_back();
    row["part"] = part.str();
    // A new column goes after that of the field before it.
    auto next = llvm::find(columns, "part") + 1;
    for (const Field &field : fields) {
      std::string key = llvm::join(field.path, ".");
      row[key] = field.value;
      auto column = llvm::find(columns, key);
      if (column == columns.end())
        column = columns.insert(next, key);
      next = std::max(column, llvm::find(columns, "part")) + 1;
    }
  }

  void print(raw_ostream &os) const {
    printCSVRow(std::vector<CSVCell>(columns.begin(), columns.end()), os);
    for (const llvm::StringMap<CSVCell> &row : rows)
      printCSVRow(llvm::map_to_vector(
                      columns, [&](StringRef key) { return row.lookup(key); }),
                  os);
  }

private:
  std::vector<std::string> columns = {"name", "part"};
  std::vector<llvm::StringMap<CSVCell>> rows;
};
} // namespace

/// Appends `more` to `fields`, below `path`.
static void nest(Fields &fields, ArrayRef<StringRef> path, Fields more) {
  for (Field &field : more) {
    field.path.insert(field.path.begin(), path.begin(), path.end());
    fields.push_back(std::move(field));
  }
}

static void addComparison(Fields &fields, StringRef key,
                          const ModelComparison &comparison) {
  nest(fields, {"verdict", key}, getFields(comparison));
  for (const ComparedMetric &metric : comparison.further)
    nest(fields, {"verdict", key, "further", metric.name}, getFields(metric));
}

/// The totals, and the verdict on the model as a whole.
static Fields getTotalFields(const Report &report) {
  Fields fields = getFields(report.total);
  if (const Advice *advice = report.getAdvice()) {
    addComparison(fields, "comparison", advice->comparison);
    if (advice->planComparison)
      addComparison(fields, "plan_comparison", *advice->planComparison);
  }
  if (std::optional<double> efficiency = report.getEfficiency())
    nest(fields, {"verdict"},
         {{{"efficiency"}, *efficiency},
          {{"efficiency_basis"}, kEstimated.str()}});
  return fields;
}

void mlir::qopt::printCSVReport(const Report &report, raw_ostream &os) {
  Sheet sheet;
  for (const LayerReport &layer : report.layers)
    sheet.addRow("layer", getFields(layer, report));
  for (const OpReport &op : report.ops)
    sheet.addRow("op", getFields(op));
  for (const OpReport &op : report.products)
    sheet.addRow("product", getFields(op));
  if (Fields rest = getFields(report.rest); !rest.empty())
    sheet.addRow("rest", rest);
  if (Fields total = getTotalFields(report); !total.empty())
    sheet.addRow("total", total);
  if (report.plan) {
    sheet.addRow("plan", getFields(*report.plan));
    for (const PlanList &list : getLists(*report.plan))
      for (const Fields &row : list.rows)
        sheet.addRow(("plan." + list.key).str(), row);
  }
  sheet.print(os);
}
