//===- ScalingTest.cpp - Tests of column scales ---------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Algorithms/Scaling.h"

#include "Algorithms/WeightSolver.h"
#include "Samples.h"
#include "qopt/Numerics/Scalar.h"
#include "gtest/gtest.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <random>

using namespace mlir::qopt;

namespace {
constexpr int64_t kScaledColumns = 64, kScaledRows = 2048;

/// Normal values. Column 1 is `gain` times larger, in one row of `period`.
std::vector<float> makeSpikyRows(float gain, int64_t period) {
  std::mt19937 random(1);
  std::normal_distribution<float> normal;
  std::vector<float> rows(kScaledRows * kScaledColumns);
  for (float &value : rows)
    value = normal(random);
  for (int64_t i = 0; i < kScaledRows; i += period)
    rows[i * kScaledColumns + 1] *= gain;
  return rows;
}

Moments getDiagonalOf(llvm::ArrayRef<float> rows,
                      MomentKind kind = MomentKind::Diagonal) {
  Moments moments(kind, kScaledColumns);
  moments.add(rows);
  return moments;
}

/// The squared error for one row of quantizing runs of `length` values.
double measureInputNoise(llvm::ArrayRef<float> rows, const Format &format,
                         size_t length) {
  double total = 0;
  for (; !rows.empty(); rows = rows.drop_front(length)) {
    llvm::ArrayRef<float> run = rows.take_front(length);
    auto [min, max] = std::minmax_element(run.begin(), run.end());
    QParams params = computeQParams(*min, *max, format);
    for (float x : run)
      total += std::pow(
          dequantizeValue(quantizeValue(x, params, format), params, format) - x,
          2);
  }
  return total / kScaledRows;
}

TEST(Scaling, PredictsInputNoiseWithinAFactorOfTwo) {
  const std::pair<const char *, size_t> words[] = {
      {"i8-symmetric-row", kScaledColumns},
      {"i8-symmetric-block16", 16},
      {"u8-affine-row", kScaledColumns},
      {"i8-symmetric-tensor", kScaledColumns * kScaledRows},
      {"f8E4M3FN-symmetric-row", kScaledColumns}};
  for (auto [gain, period] : {std::pair{1.0F, 1}, {8.0F, 1}, {50.0F, 128}}) {
    std::vector<float> rows = makeSpikyRows(gain, period);
    for (auto [text, length] : words) {
      SchemeWord word = llvm::cantFail(parseSchemeWord(text));
      std::vector<float> noise = predictInputNoise(getDiagonalOf(rows), word);
      double ratio = std::accumulate(noise.begin(), noise.end(), 0.0) /
                     measureInputNoise(rows, word.format, length);
      EXPECT_LT(std::fabs(std::log2(ratio)), 1)
          << text << ", gain " << gain << ": " << ratio;
    }
  }
}

TEST(Scaling, ChannelsShareAScaleWhateverTheMomentsHold) {
  std::vector<float> rows = makeSpikyRows(50, 1), weights = makeSpikyRows(1, 1);
  Moments diagonal = getDiagonalOf(rows);
  Moments full = getDiagonalOf(rows, MomentKind::Full);
  ScaledLayer layer{
      FloatTensor(weights.data(), FloatFormat::F32, {300, kScaledColumns}),
      llvm::cantFail(parseSchemeWord("i4-symmetric-channel")),
      std::nullopt,
      &diagonal,
      {}};
  for (int32_t column = 0; column < kScaledColumns; ++column)
    layer.channels.push_back(column / 2);
  std::vector<float> scales = chooseChannelScales(layer, Rescaling::AWQ);
  ASSERT_EQ(scales.size(), kScaledColumns / 2);
  EXPECT_GT(scales[0], 2 * *std::max_element(scales.begin() + 1, scales.end()));
  EXPECT_EQ(getColumnScales(layer, scales)[1], scales[0]);
  layer.moments = &full;
  EXPECT_EQ(chooseChannelScales(layer, Rescaling::AWQ), scales);
}

/// Columns 0 to 7 are large, but GPTQ can make up for any of them in the
/// others. Column 20 is smaller and has no such twin.
TEST(Scaling, FollowsWhatGPTQCannotMakeUpFor) {
  constexpr int64_t kRows = 256;
  std::vector<float> x = test::drawNormal(kScaledRows * kScaledColumns, 5);
  for (int64_t i = 0; i < kScaledRows; ++i) {
    float *row = &x[i * kScaledColumns], common = 12 * row[0];
    for (int64_t j = 0; j < 8; ++j)
      row[j] += common;
    row[20] *= 10;
  }
  std::vector<float> w = test::drawNormal(kRows * kScaledColumns, 6);
  Moments moments = getDiagonalOf(x, MomentKind::Full);
  ScaledLayer layer{
      FloatTensor(w.data(), FloatFormat::F32, {kRows, kScaledColumns}),
      llvm::cantFail(parseSchemeWord("u4-affine-channel")),
      std::nullopt,
      &moments,
      {}};

  // Solves by GPTQ under `scales`, and runs the layer.
  auto getError = [&](const std::vector<float> &scales) {
    std::vector<float> divided = x;
    for (size_t i = 0; i < x.size(); ++i)
      divided[i] /= scales[i % kScaledColumns];
    Moments own = getDiagonalOf(divided, MomentKind::Full);
    SolveRequest request;
    request.wantsValues = true;
    request.columnScales = scales;
    std::vector<float> q =
        WeightSolver(&own)
            .solve(layer.matrix, layer.weights, WeightRounding::GPTQ, request)
            .values;
    double total = 0;
    for (size_t at = 0; at < x.size(); at += kScaledColumns) {
      for (size_t row = 0; row < w.size(); row += kScaledColumns) {
        double error = 0;
        for (int64_t j = 0; j < kScaledColumns; ++j)
          error += q[row + j] * divided[at + j] - w[row + j] * x[at + j];
        total += error * error;
      }
    }
    return total;
  };
  std::vector<float> forNearest = chooseChannelScales(layer, Rescaling::AWQ);
  layer.rounding = WeightRounding::GPTQ;
  std::vector<float> forGPTQ = chooseChannelScales(layer, Rescaling::AWQ);
  ASSERT_FALSE(forNearest.empty() || forGPTQ.empty());
  EXPECT_GT(forNearest[4], forNearest[20]);
  EXPECT_LT(forGPTQ[4], forGPTQ[20]);
  EXPECT_LT(getError(forGPTQ), 0.9 * getError(forNearest));
  EXPECT_LT(getError(forGPTQ),
            0.9 * getError(std::vector<float>(kScaledColumns, 1)));
}

TEST(Scaling, EvenChannelsGetNoScales) {
  std::vector<float> rows = makeSpikyRows(1, 1);
  Moments moments = getDiagonalOf(rows);
  ScaledLayer layer{
      FloatTensor(rows.data(), FloatFormat::F32, {300, kScaledColumns}),
      expand(QScheme::PerChannelSymmetric),
      llvm::cantFail(parseSchemeWord("i8-symmetric-row")),
      &moments,
      {}};
  EXPECT_TRUE(chooseChannelScales(layer, Rescaling::SmoothQuant).empty());
}
} // namespace
