//===- StatisticsTest.cpp - Statistics and their tables -------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Numerics/StatisticsTable.h"
#include "qopt/Numerics/Calibrators.h"

#include "gtest/gtest.h"

#include <random>

using namespace mlir::qopt;
using llvm::ArrayRef;
using Limits = std::numeric_limits<float>;

static Statistics summarize(ArrayRef<float> values) {
  Statistics stats;
  stats.addBatch({values});
  return stats;
}

static std::string toJSON(const StatisticsTable &table) {
  std::string text;
  llvm::raw_string_ostream os(text);
  writeStatisticsTable(table, os);
  return text;
}

static std::string getParseError(llvm::StringRef text) {
  return toString(parseStatisticsTable(text).takeError());
}

TEST(Histogram, EachValueLiesInItsBin) {
  for (float magnitude : {0.0F, Limits::min(), 0.3F, 1.0F, Limits::max()}) {
    for (float value : {magnitude, -magnitude}) {
      std::vector<Histogram::Bin> bins = summarize(value).histogram.getBins();
      ASSERT_EQ(bins.size(), 1U);
      EXPECT_LE(bins[0].getLower(), value);
      EXPECT_GE(bins[0].getUpper(), value);
      EXPECT_LE(bins[0].getUpper() - bins[0].getLower(), magnitude / 128.0);
    }
  }
}

TEST(Histogram, RefusesBadRuns) {
  constexpr int64_t kHuge = std::numeric_limits<int64_t>::max();
  std::vector<std::vector<int64_t>> cases = {
      {0},           {0, 0},         {0, 2, 1},     {0, 1, -1},
      {kHuge, 1, 1}, {-kHuge, 1, 1}, {0, kHuge, 1}, {5, 1, 1, 5, 1, 1}};
  for (const std::vector<int64_t> &runs : cases)
    EXPECT_TRUE(llvm::errorToBool(Histogram::decode(runs).takeError()));
}

TEST(Statistics, ABatchWithNoFiniteValueOnlyCounts) {
  Statistics stats = summarize({Limits::quiet_NaN(), Limits::infinity()});
  stats.merge(summarize({2, 3}));
  EXPECT_EQ(stats.nonFinite, 2);
  EXPECT_EQ(stats.batches, 1);
  EXPECT_EQ(stats.min, 2);
  EXPECT_EQ(stats.movingMin, 2);
}

TEST(Calibrators, AnOutlierCostsNoResolution) {
  std::vector<float> values(10001);
  for (size_t i = 0; i < values.size(); ++i)
    values[i] = static_cast<float>(i) / 10000;
  values.back() = 1e30F;
  Range range =
      chooseRange(summarize(values), {MethodKind::Percentile, 90}, Format());
  EXPECT_NEAR(range.max, 0.9, 1e-3);
}

TEST(Calibrators, DegenerateValuesGiveFiniteRanges) {
  std::vector<std::vector<float>> cases = {{},
                                           {0},
                                           {Limits::quiet_NaN()},
                                           {-5},
                                           {3, 3, 3},
                                           {Limits::denorm_min(), 0},
                                           {Limits::lowest(), Limits::max()}};
  for (const std::vector<float> &values : cases) {
    Statistics stats = summarize(values);
    float largest = std::max(-stats.min, stats.max);
    for (int kind = 0; kind <= static_cast<int>(MethodKind::Entropy); ++kind) {
      for (Mapping mapping : {Mapping::Symmetric, Mapping::Affine}) {
        Method method{static_cast<MethodKind>(kind), std::nullopt};
        Format format;
        format.mapping = mapping;
        for (Range range : {chooseRange(values, method, format),
                            chooseRange(stats, method, format)}) {
          EXPECT_LE(-largest, range.min) << "method " << kind;
          EXPECT_LE(range.min, range.max) << "method " << kind;
          EXPECT_LE(range.max, largest) << "method " << kind;
        }
      }
    }
  }
}

TEST(Calibrators, EntropyKeepsValuesThatAreFarFromZero) {
  std::mt19937 random(1);
  std::uniform_real_distribution<float> uniform(0.9F, 1.0F);
  std::vector<float> values(100000);
  for (size_t i = 0; i < values.size(); i += 2)
    values[i] = uniform(random);
  Method entropy{MethodKind::Entropy, std::nullopt};
  EXPECT_GT(chooseRange(summarize(values), entropy, Format()).max, 0.99F);
}

TEST(StatisticsTable, ReadsBackExactly) {
  Statistics stats = summarize({0.1F, Limits::lowest(), Limits::denorm_min()});
  stats.merge(summarize({1e-3F, Limits::infinity()}));
  std::string text = toJSON({{"a \"b\"\n[", stats}, {"empty", {}}});
  for (const std::string &saved : {text, "\xEF\xBB\xBF" + text}) {
    StatisticsTable table = llvm::cantFail(parseStatisticsTable(saved));
    EXPECT_EQ(table[0].statistics.movingMin, stats.movingMin);
    EXPECT_EQ(table[0].statistics.max, 0.1F);
    EXPECT_EQ(toJSON(table), text);
  }
}

TEST(StatisticsTable, SaysWhatIsWrong) {
  EXPECT_EQ(getParseError(toJSON({{"a", {}}, {"a", {}}})),
            "observer 'a' is listed twice");
  EXPECT_EQ(getParseError(R"({"version": 1, "observers": [{"name": "a"}]})"),
            "missing value at observers[0].histogram");
  EXPECT_EQ(getParseError(std::string(100000, '[')),
            "line 1 nests more than 64 levels deep");
}
