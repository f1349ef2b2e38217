//===- MomentsTest.cpp - Tests of input moments ---------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Algorithms/InstructionSet.h"
#include "Algorithms/Matrix.h"
#include "Samples.h"

#include <gtest/gtest.h>

using namespace mlir::qopt;
using namespace mlir::qopt::test;

/// Checks every figure against plain loops in double.
static void expectMomentsOf(const Moments &moments, llvm::ArrayRef<float> x) {
  int64_t n = moments.getNumColumns(), width = n * moments.getNumGroups();
  int64_t rows = static_cast<int64_t>(x.size()) / width;
  ASSERT_EQ(moments.getCount(), rows);
  auto average = [&](auto term) {
    double sum = 0;
    for (int64_t r = 0; r < rows; ++r)
      sum += term(&x[r * width]);
    return sum / static_cast<double>(rows);
  };
  std::vector<float> means = moments.getMeans(),
                     absMeans = moments.getAbsMeans(),
                     squares = moments.getMeanSquares();
  for (int64_t i = 0; i < width; ++i) {
    float largest = 0;
    for (int64_t r = 0; r < rows; ++r)
      largest = std::max(largest, std::fabs(x[r * width + i]));
    double slack = 1e-5 * largest;
    ASSERT_NEAR(moments.getAbsMaxima()[i], largest, slack);
    ASSERT_NEAR(means[i], average([&](auto *v) { return v[i]; }), slack);
    ASSERT_NEAR(absMeans[i], average([&](auto *v) { return std::fabs(v[i]); }),
                slack);
    ASSERT_NEAR(squares[i], average([&](auto *v) { return v[i] * v[i]; }),
                slack * largest);
    for (int64_t j = i / n * n; j < (i / n + 1) * n; ++j) {
      double expected = average([&](auto *v) { return v[i] * v[j]; });
      if (i != j && moments.getKind() == MomentKind::Diagonal)
        expected = means[i] * means[j];
      ASSERT_NEAR(moments.getSecondMoment(i % n, j % n, i / n), expected,
                  1e-5 * std::sqrt(squares[i] * squares[j]));
    }
  }
}

TEST(Moments, MatchPlainLoops) {
  for (MomentKind kind : {MomentKind::Diagonal, MomentKind::Full}) {
    for (Arithmetic arithmetic : {Arithmetic::Native, Arithmetic::Portable}) {
      for (auto [columns, groups] : {std::pair{1, 1}, {9, 5}, {193, 2}}) {
        size_t width = static_cast<size_t>(columns) * groups;
        std::vector<float> x = drawInputs(40, columns * groups, 1);
        Moments moments(kind, columns, groups), other = moments;
        moments.add(llvm::ArrayRef(x).take_front(width), arithmetic);
        moments.add(llvm::ArrayRef(x).slice(width, 29 * width), arithmetic);
        other.add(llvm::ArrayRef(x).take_back(10 * width), arithmetic);
        moments.merge(other);
        expectMomentsOf(moments, x);
      }
    }
  }
}

TEST(Moments, ScaleColumns) {
  std::vector<float> x = drawInputs(30, 24, 2), factors = drawNormal(24, 3);
  Moments moments = getMoments(x, 12, MomentKind::Full, 2);
  moments.scaleColumns(factors);
  for (size_t i = 0; i < x.size(); ++i)
    x[i] *= factors[i % 24];
  expectMomentsOf(moments, x);
}

TEST(Moments, SkipRowsThatCannotBeSummed) {
  Moments moments =
      getMoments({1, 2, NAN, 1, 1, -INFINITY, 3, 4, -3.4e38F, 0}, 2);
  EXPECT_EQ(moments.getNumSkipped(), 3);
  expectMomentsOf(moments, {1, 2, 3, 4});

  Moments empty = getMoments({NAN, 1}, 2);
  EXPECT_EQ(empty.getCount(), 0);
  EXPECT_EQ(empty.getMeans(), std::vector<float>(2));
  EXPECT_EQ(empty.getSecondMoment(0, 1), 0);
}

TEST(Moments, IgnoreThreadsAndAlignment) {
  std::vector<float> x = drawInputs(300, 577, 4), shifted = x;
  shifted.insert(shifted.begin(), 0);
  EXPECT_TRUE(getMoments(x, 577).serialize() == runOnOneThread([&] {
                return getMoments(llvm::ArrayRef(shifted).drop_front(), 577)
                    .serialize();
              }));
}

TEST(Moments, SerializeEveryBit) {
  for (MomentKind kind : {MomentKind::Diagonal, MomentKind::Full}) {
    std::vector<float> x = drawInputs(20, 14, 5);
    Moments moments = getMoments(x, 7, kind, 2);
    moments.add(std::vector<float>(14, NAN));
    Moments copy = llvm::cantFail(Moments::deserialize(moments.serialize()));
    expectMomentsOf(copy, x);
    EXPECT_EQ(copy.getNumSkipped(), 1);
    EXPECT_EQ(copy.serialize(), moments.serialize());
    if (kind == MomentKind::Full)
      EXPECT_EQ(copy.getProductSums(1), moments.getProductSums(1));
  }
}

TEST(Moments, RefuseDamagedBytes) {
  std::string bytes = getMoments(drawInputs(5, 3, 6), 3).serialize();
  auto isRefused = [](llvm::StringRef damaged) {
    return llvm::errorToBool(Moments::deserialize(damaged).takeError());
  };
  EXPECT_FALSE(isRefused(bytes));
  EXPECT_TRUE(isRefused(bytes + '\0'));
  for (size_t i = 0; i < bytes.size(); ++i) {
    std::string flipped = bytes;
    flipped[i] ^= 16;
    EXPECT_TRUE(isRefused(flipped)) << i;
    EXPECT_TRUE(isRefused(bytes.substr(0, i))) << i;
  }
}

TEST(LinearAlgebra, EveryInstructionSetMultipliesAndFactorizes) {
  using namespace algorithms;
  constexpr int64_t kN = 70, kDepth = 150;
  std::vector<float> x = drawNormal(kN * kDepth, 7);
  ConstView a = {x.data(), kN, kDepth, kN};
  for (const InstructionSet &set : getInstructionSets()) {
    SCOPED_TRACE(set.name.str());
    Matrix gram(kN, kN), identity(kN, kN), copy(kN, kN);
    for (int64_t i = 0; i < kN; ++i)
      identity[i][i] = 1;
    set.algebra->addTransposedProduct(a, a, gram.view());
    set.algebra->addProduct(gram.view(), identity.view(), copy.view());
    ASSERT_TRUE(set.algebra->factorize(copy.view()));
    for (int64_t i = 0; i < kN; ++i) {
      for (int64_t j = 0; j <= i; ++j) {
        double expected = 0, rebuilt = 0;
        for (int64_t k = 0; k < kDepth; ++k)
          expected += a[k][i] * a[k][j];
        for (int64_t k = 0; k <= j; ++k)
          rebuilt += copy[k][i] * copy[k][j];
        ASSERT_NEAR(gram[j][i], expected, 1e-3);
        ASSERT_NEAR(rebuilt, expected, 1e-3);
      }
    }
    identity[3][3] = -1;
    EXPECT_FALSE(set.algebra->factorize(identity.view()));
  }
}
