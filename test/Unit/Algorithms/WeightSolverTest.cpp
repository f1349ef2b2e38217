//===- WeightSolverTest.cpp - Tests of the weight algorithms --------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Algorithms/WeightSolver.h"

#include "Algorithms/Panel.h"
#include "Numerics/TensorLoops.h"
#include "Samples.h"

#include <gtest/gtest.h>

using namespace mlir::qopt;
using namespace mlir::qopt::test;
using llvm::ArrayRef;

static constexpr const char *kSolverWords[] = {
    "u4-affine-block32-f16",
    "i4-symmetric-block24-bf16",
    "i3-affine-channel",
    "u2-affine-block16-f8E4M3FN",
    "i8-symmetric-channel",
    "i6-affine-block200",
    "u16-affine-channel",
    "i4-affine-tensor",
    "i8-symmetric-tensor-percentile99",
    "ternary",
    "binary",
    "binary-symmetric-block8-f16",
    "nf4-symmetric-block64",
    "f4E2M1FN-symmetric-block32-f8E8M0FNU",
    "f8E4M3FN-symmetric-channel",
    "f8E5M2-symmetric-tensor"};
static constexpr WeightRounding kAllRoundings[] = {
    WeightRounding::Nearest, WeightRounding::ScaleSearch, WeightRounding::GPTQ};

static SchemeWord toWord(llvm::StringRef text) {
  return llvm::cantFail(parseSchemeWord(text));
}

static SolveRequest askForAll() {
  SolveRequest request;
  request.wantsValues = request.wantsError = true;
  return request;
}

namespace {
/// A weight and the input rows that it is multiplied by.
struct Problem {
  int64_t rows, columns, groups;
  std::vector<float> w, x;

  Problem(int64_t rows, int64_t columns, int64_t samples, int64_t groups = 1)
      : rows(rows), columns(columns), groups(groups),
        w(drawNormal(rows * columns, 1, 0.1F)),
        x(drawInputs(samples, groups * columns, 2)) {}

  FloatTensor getMatrix() const {
    return {w.data(), FloatFormat::F32, {rows, columns}};
  }

  Solution solve(llvm::StringRef word, WeightRounding rounding,
                 const SolveRequest &request = askForAll(),
                 MomentKind kind = MomentKind::Full) const {
    Moments moments = getMoments(x, columns, kind, groups);
    return WeightSolver(&moments).solve(getMatrix(), toWord(word), rounding,
                                        request);
  }

  /// The mean and the mean square of one output's error, by running the layer.
  std::pair<double, double> runRow(int64_t row, const float *q) const {
    double sum = 0, squares = 0, samples = 0;
    for (size_t at = row / (rows / groups) * columns; at < x.size();
         at += groups * columns, ++samples) {
      double error = 0;
      for (int64_t j = 0; j < columns; ++j)
        error += (double{q[j]} - w[row * columns + j]) * x[at + j];
      sum += error;
      squares += error * error;
    }
    return {sum / samples, squares / samples};
  }

  double run(ArrayRef<float> q) const {
    double error = 0;
    for (int64_t row = 0; row < rows; ++row)
      error += runRow(row, &q[row * columns]).second;
    return error;
  }

  /// Checks that the codes and parameters can be stored, and give the values.
  void expectStorable(const Solution &solution, llvm::StringRef text) const {
    SchemeWord word = toWord(text);
    const Format &format = word.format;
    unsigned bits = format.element.bits;
    int64_t blocks = static_cast<int64_t>(solution.params.size()) / rows;
    for (int64_t i = 0; i < rows; ++i) {
      const char *bytes = &solution.codes[i * getPackedBytes(columns, bits)];
      for (int64_t j = 0; j < columns; ++j) {
        QParams params =
            solution
                .params[i * blocks + (word.blockSize ? j / word.blockSize : 0)];
        ASSERT_TRUE(params.scale > 0 && std::isfinite(params.scale));
        ASSERT_EQ(params.scale,
                  decodeScale(encodeScale(params.scale, format.scaleType),
                              format.scaleType));
        uint32_t stored = 0;
        for (int64_t bit = 0, at = j * bits; bit < bits; ++bit, ++at)
          stored |= (bytes[at / 8] >> at % 8 & 1) << bit;
        int32_t code = extendCode(stored, format.element);
        if (format.element.isInteger()) {
          ASSERT_GE(std::min(code, params.zeroPoint), format.getRange().min);
          ASSERT_LE(std::max(code, params.zeroPoint), format.getRange().max);
        }
        ASSERT_TRUE(format.isAffine() || params.zeroPoint == 0);
        ASSERT_EQ(solution.values[i * columns + j],
                  dequantizeValue(code, params, format));
      }
    }
  }
};
} // namespace

TEST(WeightSolver, NearestGivesTheBitsOfTheQuantizer) {
  Problem problem(37, 75, 10);
  std::fill_n(&problem.w[0], 75, -0.0F);
  for (int j = 0; j < 75; ++j) {
    problem.w[75 + j] = static_cast<float>(j % 31 - 15) / 2;
    problem.w[150 + j] *= 1e-39F;
    problem.w[225 + j] *= j % 2 ? 1e30F : 1e-30F;
  }
  for (const char *text : kSolverWords) {
    SCOPED_TRACE(text);
    SchemeWord word = toWord(text);
    Scheme scheme = word.getMatrixScheme();
    std::vector<QParams> params =
        computeQParams(computeRanges(problem.getMatrix(), scheme,
                                     word.method.value_or(Method())),
                       word.format);
    std::vector<char> codes(37 * getPackedBytes(75, word.format.element.bits));
    quantizeTensor(
        problem.getMatrix(), scheme, [&](int64_t i) { return params[i]; },
        codes);

    Solution solution = problem.solve(text, WeightRounding::Nearest);
    EXPECT_TRUE(solution.codes == codes);
    ASSERT_EQ(solution.params.size(), params.size());
    for (auto [ours, theirs] : llvm::zip(solution.params, params))
      ASSERT_TRUE(ours.scale == theirs.scale &&
                  ours.zeroPoint == theirs.zeroPoint);
    problem.expectStorable(solution, text);
  }
}

TEST(WeightSolver, EachAlgorithmImprovesAndReportsItsError) {
  Problem problem(40, 210, 500);
  for (const char *text : kSolverWords) {
    SCOPED_TRACE(text);
    std::vector<double> errors;
    for (WeightRounding rounding : kAllRoundings) {
      Solution solution = problem.solve(text, rounding);
      problem.expectStorable(solution, text);
      errors.push_back(problem.run(solution.values));
      EXPECT_NEAR(solution.error, errors.back(), 1e-4 * errors.back());
      double meanError = 0;
      for (int64_t row = 0; row < 40; ++row) {
        auto [mean, square] = problem.runRow(row, &solution.values[row * 210]);
        ASSERT_NEAR(solution.meanShifts[row], mean, 1e-4 * std::sqrt(square));
        meanError += mean * mean;
      }
      EXPECT_NEAR(solution.meanError, meanError, 1e-4 * errors.back());
    }
    EXPECT_LT(errors[2], 0.7 * std::min(errors[0], errors[1]));
  }
}

/// With one input for each column, H is diagonal.
static void setDiagonalInputs(Problem &problem) {
  int64_t n = problem.columns;
  problem.x.assign(2 * n * n, 0);
  for (int64_t j = 0; j < n; ++j) {
    problem.x[j * n + j] = j % 4 ? 1 : 5;
    problem.x[(n + j) * n + j] = -problem.x[j * n + j];
  }
}

TEST(WeightSolver, ScaleSearchNeverLosesToNearest) {
  Problem problem(50, 96, 0);
  setDiagonalInputs(problem);
  for (const char *text : kSolverWords) {
    SCOPED_TRACE(text);
    Solution searched = problem.solve(text, WeightRounding::ScaleSearch,
                                      askForAll(), MomentKind::Diagonal);
    double error = problem.run(searched.values);
    EXPECT_NEAR(searched.error, error, 1e-4 * error);
    EXPECT_LE(error, problem.solve(text, WeightRounding::Nearest).error);
    // Without correlations, GPTQ has nothing more to use.
    EXPECT_TRUE(searched.codes == problem
                                      .solve(text, WeightRounding::GPTQ,
                                             askForAll(), MomentKind::Diagonal)
                                      .codes);
  }
}

TEST(WeightSolver, ScaleSearchComesCloseToBruteForce) {
  Problem problem(24, 32, 0);
  setDiagonalInputs(problem);
  for (const char *text :
       {"u4-affine-channel", "u2-affine-channel", "i3-symmetric-channel",
        "nf4-symmetric-channel", "i4-affine-tensor"}) {
    SchemeWord word = toWord(text);
    const Format &format = word.format;
    CodeRange zeroPoints = format.isAffine() ? format.getRange() : CodeRange();
    size_t size = word.grain == SchemeWord::Grain::Tensor ? 24 * 32 : 32;
    double least = 0;
    for (size_t first = 0; first < problem.w.size(); first += size) {
      double best = INFINITY;
      for (int step = 0; step < 500; ++step) {
        for (int32_t z = zeroPoints.min; z <= zeroPoints.max; ++z) {
          QParams params = {0.005F * std::pow(1.01F, static_cast<float>(step)),
                            z};
          double sum = 0;
          for (size_t i = first; i < first + size; ++i) {
            float w = problem.w[i];
            double error = dequantizeValue(quantizeValue(w, params, format),
                                           params, format) -
                           w;
            sum += error * error * (i % 4 ? 1 : 25) / 32;
          }
          best = std::min(best, sum);
        }
      }
      least += best;
    }
    EXPECT_LT(problem.solve(text, WeightRounding::ScaleSearch).error,
              1.08 * least)
        << text;
  }
}

/// Optimal Brain Quantization, as Frantar et al. state it: round one weight,
/// update the others by a row of the inverse Hessian, and eliminate that row.
TEST(WeightSolver, FeedbackGivesTheCodesOfPublishedGPTQ) {
  using namespace algorithms;
  constexpr int64_t kRows = 20, kN = 150;
  Problem problem(kRows, kN, 400);
  Moments moments = getMoments(problem.x, kN);
  Hessian hessian(&moments, 0, kN, {});
  const Hessian::Factors &factors = *hessian.getFactors();
  Scheme scheme = toWord("i4-affine-tensor").getMatrixScheme();
  QParams params = {0.04F, 1};
  Panel panel(problem.getMatrix(), scheme, params, Arithmetic::Native);
  panel.roundWithFeedback(factors);
  std::vector<float> values(kRows * kN);
  panel.getValues(values.data());

  // Gauss-Jordan elimination in place.
  std::vector<std::vector<double>> inverse;
  for (int64_t i = 0; i < kN; ++i)
    inverse.emplace_back(factors.damped[i], factors.damped[i] + kN);
  for (int64_t k = 0; k < kN; ++k) {
    double pivot = std::exchange(inverse[k][k], 1);
    for (double &entry : inverse[k])
      entry /= pivot;
    for (int64_t i = 0; i < kN; ++i) {
      double factor = i == k ? 0 : std::exchange(inverse[i][k], 0);
      for (int64_t j = 0; j < kN; ++j)
        inverse[i][j] -= factor * inverse[k][j];
    }
  }

  std::vector<double> w(problem.w.begin(), problem.w.end());
  for (int64_t k : llvm::reverse(factors.order)) {
    std::vector<double> row = inverse[k];
    for (int64_t i = 0; i < kRows; ++i) {
      // The solver's choice is followed, as a near tie may go either way.
      double target = w[i * kN + k], q = values[i * kN + k];
      ASSERT_NEAR(q, std::clamp(target, -9 * 0.04, 6 * 0.04), 0.501 * 0.04);
      for (int64_t j = 0; j < kN; ++j)
        w[i * kN + j] -= (target - q) / row[k] * row[j];
    }
    for (int64_t i = 0; i < kN; ++i)
      for (int64_t j = 0; j < kN; ++j)
        inverse[i][j] -= row[i] * row[j] / row[k];
  }
}

TEST(WeightSolver, SurvivesSingularHessians) {
  constexpr int64_t kN = 130;
  auto check = [&](const char *what, int64_t samples, auto change) {
    SCOPED_TRACE(what);
    Problem problem(20, kN, samples);
    for (int64_t i = 0; i < samples; ++i)
      for (int64_t j = 0; j < kN; ++j)
        problem.x[i * kN + j] = change(&problem.x[i * kN], j);
    const char *text = "u4-affine-block32-f16";
    Solution solution = problem.solve(text, WeightRounding::GPTQ);
    problem.expectStorable(solution, text);
    Solution nearest = problem.solve(text, WeightRounding::Nearest);
    EXPECT_LE(problem.run(solution.values), 0.5 * problem.run(nearest.values));
    // The weights stay usable for inputs that calibration never saw.
    problem.x = drawNormal(100 * kN, 3);
    EXPECT_LT(problem.run(solution.values), 10 * problem.run(nearest.values));
  };
  check("one row", 1, [](float *x, int64_t j) { return x[j]; });
  check("few rows", 20, [](float *x, int64_t j) { return x[j]; });
  check("zero", 50, [](float *, int64_t) { return 0.0F; });
  check("constant", 5000, [](float *, int64_t) { return 0.1F; });
  check("dead", 500, [](float *x, int64_t j) { return j % 3 ? x[j] : 0; });
  check("copies", 500, [](float *x, int64_t j) { return x[j % 5]; });
  check("tiny", 500, [](float *x, int64_t j) { return x[j] * 1e-15F; });
  check("huge", 500, [](float *x, int64_t j) { return x[j] * 1e12F; });
  check("outliers", 500,
        [](float *x, int64_t j) { return j % 64 ? x[j] : x[j] + 1e3F; });
}

TEST(WeightSolver, SurvivesExtremeWeights) {
  for (float factor : {0.0F, 1e-42F, 1e-25F, 1e17F, 3e38F}) {
    Problem problem(5, 70, 200);
    for (float &w : problem.w)
      w *= factor;
    for (const char *text : kSolverWords) {
      SCOPED_TRACE(testing::Message() << text << " " << factor);
      Solution solution = problem.solve(text, WeightRounding::GPTQ);
      problem.expectStorable(solution, text);
      Solution nearest = problem.solve(text, WeightRounding::Nearest);
      EXPECT_LE(solution.error, 1.5 * nearest.error);
    }
  }
}

TEST(WeightSolver, GroupsHaveTheirOwnInputs) {
  for (int64_t rows : {6, 60}) {
    Problem problem(rows, 27, 300, 6);
    Solution solution =
        problem.solve("i4-affine-channel", WeightRounding::GPTQ);
    problem.expectStorable(solution, "i4-affine-channel");
    EXPECT_NEAR(solution.error, problem.run(solution.values),
                1e-4 * solution.error);
    Moments moments = getMoments(problem.x, 27, MomentKind::Full, 6);
    double power = problem.run(std::vector<float>(problem.w.size()));
    EXPECT_NEAR(WeightSolver(&moments).getOutputPower(problem.getMatrix()),
                power, 1e-4 * power);
  }
}

TEST(WeightSolver, ColumnScalesActLikeAScaledMatrix) {
  Problem problem(12, 20, 100, 2), scaled = problem;
  std::vector<float> factors = drawNormal(40, 4);
  for (size_t i = 0; i < scaled.w.size(); ++i)
    scaled.w[i] *= factors[i / 120 * 20 + i % 20];
  SolveRequest request = askForAll();
  request.columnScales = factors;
  for (const char *text : {"u4-affine-block8", "i4-affine-tensor", "f16"})
    EXPECT_EQ(problem.solve(text, WeightRounding::GPTQ, request).values,
              scaled.solve(text, WeightRounding::GPTQ).values);
}

TEST(WeightSolver, ASpreadOfRowsEstimatesTheError) {
  Problem problem(400, 64, 200);
  std::vector<float> weights(400, 1);
  std::fill_n(weights.begin(), 100, 9);
  SolveRequest request = askForAll();
  request.rowWeights = weights;
  const char *text = "u4-affine-block32";
  Solution whole = problem.solve(text, WeightRounding::ScaleSearch, request);
  double expected = 0;
  for (int64_t row = 0; row < 400; ++row)
    expected +=
        weights[row] * problem.runRow(row, &whole.values[row * 64]).second;
  EXPECT_NEAR(whole.error, expected, 1e-4 * expected);

  request.maxRows = 100;
  Solution part = problem.solve(text, WeightRounding::ScaleSearch, request);
  EXPECT_NEAR(part.error, expected, 0.2 * expected);
  ASSERT_EQ(part.values.size(), 100U * 64);
  EXPECT_EQ(part.params.size(), 200U);
  for (size_t i = 0; i < 100; ++i)
    EXPECT_EQ(ArrayRef(part.values).slice(i * 64, 64),
              ArrayRef(whole.values).slice((4 * i + 2) * 64, 64));
}

TEST(WeightSolver, WithoutInputsAllColumnsCountAlike) {
  Problem problem(9, 40, 0);
  Moments empty(MomentKind::Full, 40);
  for (const Moments *moments : {&empty, static_cast<Moments *>(nullptr)}) {
    for (const char *text : {"i4-symmetric-channel", "bf16", "f32"}) {
      Solution solution = WeightSolver(moments).solve(
          problem.getMatrix(), toWord(text), WeightRounding::GPTQ, askForAll());
      double expected = 0;
      for (auto [q, w] : llvm::zip_equal(solution.values, problem.w))
        expected += (q - w) * (q - w);
      EXPECT_NEAR(solution.error, expected, 1e-5 * expected);
      EXPECT_EQ(expected == 0, llvm::StringRef(text) == "f32");
    }
  }
  Solution none = WeightSolver(nullptr).solve(
      Problem(3, 0, 0).getMatrix(), toWord("i8-affine-channel"),
      WeightRounding::GPTQ, askForAll());
  EXPECT_EQ(none.params.size(), 3U);
  EXPECT_TRUE(none.codes.empty());
}

TEST(WeightSolver, IgnoresThreadsAndEarlierSchemes) {
  Problem problem(500, 200, 300);
  Moments moments = getMoments(problem.x, 200);
  const char *text = "u4-affine-block64-f16";
  WeightSolver solver(&moments);
  solver.solve(problem.getMatrix(), toWord("ternary"), WeightRounding::GPTQ);
  Solution many = solver.solve(problem.getMatrix(), toWord(text),
                               WeightRounding::GPTQ, askForAll());
  Solution one =
      runOnOneThread([&] { return problem.solve(text, WeightRounding::GPTQ); });
  EXPECT_TRUE(many.values == one.values);
  EXPECT_EQ(many.error, one.error);

  SolverOptions options;
  options.arithmetic = Arithmetic::Portable;
  EXPECT_NEAR(WeightSolver(&moments, options)
                  .solve(problem.getMatrix(), toWord(text),
                         WeightRounding::GPTQ, askForAll())
                  .error,
              many.error, 0.02 * many.error);
}
