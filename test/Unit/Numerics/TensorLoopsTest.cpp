//===- TensorLoopsTest.cpp - Loops over large tensors ---------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

// These tensors span several windows and threads, which the small cases of the
// value tests do not.

#include "Numerics/TensorLoops.h"

#include "gtest/gtest.h"

#include <random>

using namespace mlir::qopt;

static std::vector<float> getNormalValues(size_t count) {
  std::mt19937 random(5);
  std::normal_distribution<float> normal;
  std::vector<float> values(count);
  for (float &value : values)
    value = normal(random);
  return values;
}

TEST(TensorLoops, ATransposedTensorMatchesScalarCode) {
  constexpr int64_t kRows = 131, kColumns = 2051, kBits = 3;
  std::vector<float> values = getNormalValues(kRows * kColumns);
  FloatTensor tensor(values.data(), FloatFormat::F32, {kRows, kColumns},
                     FloatTensor::Step{kRows, 1},
                     FloatTensor::Step{kColumns, kRows});
  for (auto [height, width] : {std::pair<int64_t, int64_t>{1, 100},
                               {50, 1},
                               {kRows, kColumns},
                               {7, 1500}}) {
    Scheme scheme;
    scheme.format.element = {ElementKind::Unsigned, kBits};
    scheme.format.mapping = Mapping::Affine;
    scheme.granularity = Granularity::perTile({height, width});
    auto getGroup = [height = height, width = width](size_t index) {
      return index % kRows / height * ((kColumns + width - 1) / width) +
             index / kRows / width;
    };

    std::vector<Range> ranges = computeRanges(tensor, scheme, {});
    std::vector<Range> sorted =
        computeRanges(tensor, scheme, {MethodKind::Percentile, 100});
    std::vector<Range> expected(getGroup(values.size() - 1) + 1, {99, -99});
    for (size_t i = 0; i < values.size(); ++i) {
      Range &range = expected[getGroup(i)];
      range = {std::min(range.min, values[i]), std::max(range.max, values[i])};
    }
    for (const std::vector<Range> &found : {ranges, sorted}) {
      ASSERT_EQ(found.size(), expected.size());
      for (size_t i = 0; i < found.size(); ++i)
        ASSERT_TRUE(found[i].min == expected[i].min &&
                    found[i].max == expected[i].max)
            << "group " << i;
    }

    std::vector<QParams> params = computeQParams(ranges, scheme.format);
    int64_t rowBytes = getPackedBytes(kColumns, kBits);
    std::vector<char> bytes(kRows * rowBytes), stream(bytes.size());
    quantizeTensor(tensor, scheme, [&](int64_t i) { return params[i]; }, bytes);
    for (size_t i = 0; i < values.size(); ++i) {
      int32_t code =
          quantizeValue(values[i], params[getGroup(i)], scheme.format);
      for (size_t bit = 0; bit < kBits; ++bit) {
        size_t position = i % kRows * rowBytes * 8 + i / kRows * kBits + bit;
        stream[position / 8] |= ((code >> bit) & 1) << (position % 8);
      }
    }
    EXPECT_TRUE(bytes == stream) << "tiles of " << height << " by " << width;
  }
}

TEST(TensorLoops, AHugeGroupIsCalibratedFromItsHistogram) {
  constexpr int64_t kSize = 1200000;
  std::vector<float> values = getNormalValues(kSize);
  FloatTensor tensor(values.data(), FloatFormat::F32, kSize);
  // The 99th percentile and the mean of the magnitude of a normal variable.
  EXPECT_NEAR(computeRanges(tensor, {}, {MethodKind::Percentile, 99})[0].max,
              2.576, 0.01);
  EXPECT_NEAR(computeRanges(tensor, {}, {MethodKind::AbsMean, {}})[0].max,
              0.7979, 0.002);
}
