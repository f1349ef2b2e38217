//===- StatisticsTable.cpp - Statistics as a JSON table -------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Numerics/StatisticsTable.h"

#include "Support/Errors.h"
#include "Support/JSONFile.h"
#include "llvm/ADT/StringSet.h"
#include "llvm/Support/FormatVariadic.h"
#include "llvm/Support/JSON.h"

using namespace mlir::qopt;
namespace json = llvm::json;

static constexpr JSONFormat kTableFormat = {/*version=*/1,
                                            /*maxBytes=*/1 << 30};

/// Calls `visit` with the key and member of each scalar field.
template <typename StatisticsT, typename Visitor>
static void forEachField(StatisticsT &stats, Visitor visit) {
  visit("count", stats.count);
  visit("non_finite", stats.nonFinite);
  visit("min", stats.min);
  visit("max", stats.max);
  visit("abs_sum", stats.absSum);
  visit("batches", stats.batches);
  visit("first_min", stats.firstMin);
  visit("first_max", stats.firstMax);
  visit("moving_min", stats.movingMin);
  visit("moving_max", stats.movingMax);
}

void mlir::qopt::writeStatisticsTable(const StatisticsTable &table,
                                      llvm::raw_ostream &os) {
  json::OStream out(os, /*IndentSize=*/2);
  auto writeEntry = [&](const NamedStatistics &entry) {
    out.attribute("name", json::fixUTF8(entry.name));
    forEachField(entry.statistics, [&](llvm::StringRef key, auto value) {
      out.attribute(key, value);
    });
    // On one line, since there are thousands of numbers.
    out.attributeBegin("histogram");
    out.rawValue([&](llvm::raw_ostream &raw) {
      raw << json::Value(entry.statistics.histogram.encode());
    });
    out.attributeEnd();
  };
  out.object([&] {
    out.attribute("version", kTableFormat.version);
    out.attributeArray("observers", [&] {
      for (const NamedStatistics &entry : table)
        out.object([&] { writeEntry(entry); });
    });
  });
  os << '\n';
}

static bool readField(json::ObjectMapper &mapper, llvm::StringLiteral key,
                      float &field) {
  double wide = 0;
  bool found = mapper.map(key, wide);
  field = static_cast<float>(wide);
  return found;
}

template <typename T>
static bool readField(json::ObjectMapper &mapper, llvm::StringLiteral key,
                      T &field) {
  return mapper.map(key, field);
}

static llvm::Expected<NamedStatistics> readEntry(const json::Value &value,
                                                 size_t position) {
  std::string rootName = llvm::formatv("observers[{0}]", position);
  json::Path::Root root(rootName);
  json::ObjectMapper mapper(value, root);
  NamedStatistics entry;
  llvm::SmallVector<std::string> keys = {"name", "histogram"};
  forEachField(entry.statistics,
               [&](llvm::StringRef key, auto) { keys.push_back(key.str()); });
  if (const json::Object *object = value.getAsObject())
    if (llvm::Error error = checkKeys(*object, keys))
      return withContext(rootName, std::move(error));

  std::vector<int64_t> runs;
  bool complete =
      mapper && mapper.map("name", entry.name) && mapper.map("histogram", runs);
  forEachField(entry.statistics, [&](llvm::StringLiteral key, auto &field) {
    complete = complete && readField(mapper, key, field);
  });
  if (!complete)
    return root.getError();

  llvm::Error error =
      Histogram::decode(runs).moveInto(entry.statistics.histogram);
  if (!error)
    error = entry.statistics.verify();
  if (error)
    return llvm::createStringError("observer '" + entry.name +
                                   "': " + toString(std::move(error)));
  return entry;
}

llvm::Expected<StatisticsTable>
mlir::qopt::parseStatisticsTable(llvm::StringRef text) {
  llvm::Expected<json::Object> root = kTableFormat.parse(text);
  if (!root)
    return root.takeError();
  if (llvm::Error error = checkKeys(*root, {"version", "observers"}))
    return error;
  const json::Array *entries = root->getArray("observers");
  if (!entries)
    return makeError("'observers' must be a list");

  StatisticsTable table;
  llvm::StringSet<> names;
  for (const json::Value &value : *entries) {
    llvm::Expected<NamedStatistics> entry = readEntry(value, table.size());
    if (!entry)
      return entry.takeError();
    if (!names.insert(entry->name).second)
      return llvm::createStringError("observer '" + entry->name +
                                     "' is listed twice");
    table.push_back(std::move(*entry));
  }
  return table;
}

llvm::Expected<StatisticsTable>
mlir::qopt::readStatisticsTable(llvm::StringRef path) {
  llvm::Expected<std::string> text = kTableFormat.readText(path);
  if (!text)
    return text.takeError();
  return parseStatisticsTable(*text);
}
