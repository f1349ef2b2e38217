//===- WeightSolver.cpp - Chooses codes for a weight ----------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Algorithms/WeightSolver.h"

#include "Algorithms/Panel.h"
#include "Numerics/TensorLoops.h"
#include "llvm/ADT/STLExtras.h"
#include "llvm/Support/MathExtras.h"
#include "llvm/Support/Parallel.h"

#include <deque>
#include <numeric>

using namespace mlir::qopt;
using namespace mlir::qopt::algorithms;
using llvm::ArrayRef;
using llvm::MutableArrayRef;

/// Sweeps of coordinate descent after GPTQ.
static constexpr int kRefinements = 2;

namespace {
/// Consecutive rows of a spread, all of one group, that one thread solves.
struct RowRun {
  int64_t first, count, group;
};

/// The rows of a matrix that a request asks for.
class RowSpread {
public:
  RowSpread(const FloatTensor &matrix, const SolveRequest &request,
            int64_t groups)
      : matrix(matrix), request(request), total(matrix.getNumRows()),
        columns(matrix.getNumColumns()), rowsPerGroup(total / groups),
        rows(request.maxRows > 0 ? std::min(request.maxRows, total) : total) {
    assert(total % groups == 0 && "the groups must divide the rows");
    assert((request.columnScales.empty() ||
            static_cast<int64_t>(request.columnScales.size()) ==
                groups * columns) &&
           "expected a scale for each column of each group");
    assert((request.rowWeights.empty() ||
            static_cast<int64_t>(request.rowWeights.size()) == total) &&
           "expected a weight for each row");
  }

  int64_t size() const { return rows; }
  double getWeight(int64_t i) const {
    return request.rowWeights.empty() ? 1 : request.rowWeights[getRow(i)];
  }

  /// The runs depend on the shape alone, and so the results do.
  std::vector<RowRun> getRuns() const {
    // Enough rows to pay for packing the Hessian, unless they are very long or
    // would leave a small matrix to one thread.
    int64_t vectors = std::clamp<int64_t>(
        std::min((1 << 17) / columns, (rows + 31) / 32), 1, 12);
    std::vector<RowRun> runs;
    for (int64_t i = 0; i < rows; ++i) {
      int64_t group = getRow(i) / rowsPerGroup;
      if (runs.empty() || runs.back().group != group ||
          runs.back().count == vectors * kLaneMultiple)
        runs.push_back({i, 0, group});
      ++runs.back().count;
    }
    return runs;
  }

  /// Row-major, with the column scales applied.
  std::vector<float> read(RowRun run) const {
    std::vector<float> values(run.count * columns);
    int64_t band = rows == total ? kLaneMultiple : 1;
    for (int64_t i = 0; i < run.count; i += band)
      matrix.read(getRow(run.first + i), std::min(band, run.count - i), 0,
                  columns, &values[i * columns]);
    for (int64_t i = 0; !request.columnScales.empty() && i < run.count; ++i) {
      const float *factors = &request.columnScales[run.group * columns];
      for (int64_t j = 0; j < columns; ++j)
        values[i * columns + j] *= factors[j];
    }
    return values;
  }

  FloatTensor asTensor(ArrayRef<float> values) const {
    return {values.data(),
            FloatFormat::F32,
            {static_cast<int64_t>(values.size()) / columns, columns}};
  }

  /// Calls `body(run, values)` for each run, on several threads.
  template <typename Body>
  void forEachRun(Body body) const {
    std::vector<RowRun> runs = getRuns();
    llvm::parallelFor(0, runs.size(),
                      [&](size_t i) { body(runs[i], read(runs[i])); });
  }

  /// Estimates the weighted sum over all rows from the costs of the spread.
  double sum(ArrayRef<double> costs) const {
    double weighted = 0, weight = 0;
    for (int64_t i = 0; i < rows; ++i) {
      weighted += getWeight(i) * costs[i];
      weight += getWeight(i);
    }
    if (rows == total)
      return weighted;
    double mean = weight > 0 ? weighted / weight
                             : llvm::sum_of(costs) / static_cast<double>(rows);
    ArrayRef<float> all = request.rowWeights;
    return mean * (all.empty() ? static_cast<double>(total)
                               : std::accumulate(all.begin(), all.end(), 0.0));
  }

private:
  /// The middle of each of `rows` equal parts.
  int64_t getRow(int64_t i) const {
    return rows == total ? i : (2 * i + 1) * total / (2 * rows);
  }

  const FloatTensor &matrix;
  SolveRequest request;
  int64_t total, columns, rowsPerGroup, rows;
};
} // namespace

class WeightSolver::Impl {
public:
  Impl(const Moments *moments, SolverOptions options)
      : options(options), hasMoments(moments),
        groups(moments ? moments->getNumGroups() : 1) {
    if (moments && moments->getCount() > 0 && moments->getNumColumns() > 0)
      for (int64_t group = 0; group < groups; ++group)
        hessians.emplace_back(moments, group, moments->getNumColumns(),
                              options);
  }

  /// Calls `body` with the Hessian of `group`.
  template <typename Body>
  void withHessian(int64_t group, int64_t columns, Body body) const {
    if (hessians.empty())
      return body(Hessian(nullptr, 0, columns, options));
    assert(static_cast<int64_t>(hessians[group].getImportance().size()) ==
               columns &&
           "the moments are of another input");
    body(hessians[group]);
  }

  QParams chooseTensorParams(const FloatTensor &matrix, const SchemeWord &word,
                             WeightRounding rounding,
                             SolveRequest request) const;

  SolverOptions options;
  bool hasMoments;
  int64_t groups;
  std::deque<Hessian> hessians;
};

/// The one scale of a whole tensor comes from all its rows, whatever the
/// spread. It is searched on a histogram of them that sums importance.
QParams WeightSolver::Impl::chooseTensorParams(const FloatTensor &matrix,
                                               const SchemeWord &word,
                                               WeightRounding rounding,
                                               SolveRequest request) const {
  request.maxRows = 0;
  RowSpread spread(matrix, request, groups);
  std::vector<float> scaled;
  if (!request.columnScales.empty())
    for (RowRun run : spread.getRuns())
      llvm::append_range(scaled, spread.read(run));
  FloatTensor tensor = scaled.empty() ? matrix : spread.asTensor(scaled);
  Range range = computeRanges(tensor, word.getMatrixScheme(),
                              word.method.value_or(Method()))[0];
  QParams params = computeQParams(range.min, range.max, word.format);
  // The steps of a 16-bit element are as fine as the bins.
  if (rounding == WeightRounding::Nearest || word.format.element.bits > 8)
    return params;

  constexpr int64_t kHalf = 1 << 14;
  double largest = getLargestMagnitude(tensor);
  double binsPerUnit = largest > 0 ? kHalf / largest : 0;
  int64_t columns = matrix.getNumColumns();
  std::vector<double> masses(2 * kHalf + 1), sums(masses.size());
  for (RowRun run : spread.getRuns()) {
    std::vector<float> values = spread.read(run);
    withHessian(run.group, columns, [&](const Hessian &hessian) {
      for (int64_t i = 0; i < run.count; ++i) {
        for (auto [j, importance] : llvm::enumerate(hessian.getImportance())) {
          double x = values[i * columns + j];
          auto bin = static_cast<int64_t>(x * binsPerUnit + kHalf);
          masses[bin] += importance;
          sums[bin] += importance * x;
        }
      }
    });
  }
  std::vector<float> centers, importance;
  for (auto [mass, sum] : llvm::zip_equal(masses, sums)) {
    if (mass == 0)
      continue;
    centers.push_back(static_cast<float>(sum / mass));
    importance.push_back(static_cast<float>(mass));
  }
  Panel panel(FloatTensor(centers.data(), FloatFormat::F32,
                          {1, static_cast<int64_t>(centers.size())}),
              {word.format, Granularity::perAxis(0)}, params,
              options.arithmetic);
  panel.searchScales(importance);
  panel.getParams(params);
  return params;
}

WeightSolver::WeightSolver(const Moments *moments, SolverOptions options)
    : impl(std::make_unique<Impl>(moments, options)) {}

WeightSolver::~WeightSolver() = default;

/// Whether the sums of GPTQ stay clear of overflow and underflow.
static bool hasModerateMagnitude(const FloatTensor &weights) {
  float largest = getLargestMagnitude(weights);
  return largest >= 0x1p-60F && largest <= 0x1p60F;
}

static void roundPanel(Panel &panel, const FloatTensor &weights,
                       const Hessian &hessian, WeightRounding rounding) {
  if (rounding == WeightRounding::GPTQ && hasModerateMagnitude(weights)) {
    if (const Hessian::Factors *factors = hessian.getFactors()) {
      panel.roundWithFeedback(*factors);
      for (int sweep = 0; sweep < kRefinements; ++sweep)
        panel.refine(*factors);
      return;
    }
  }
  if (rounding != WeightRounding::Nearest)
    panel.searchScales(hessian.getImportance());
  panel.roundToNearest();
}

/// What `x` becomes in the float type of `word`.
static float roundToFloatWord(float x, const SchemeWord &word) {
  if (word.kind == SchemeWord::Kind::F32)
    return x;
  FloatLayout layout =
      word.kind == SchemeWord::Kind::BF16 ? kBF16Layout : kF16Layout;
  return widenFloat(narrowFloat(x, layout), layout);
}

Solution WeightSolver::solve(const FloatTensor &matrix, const SchemeWord &word,
                             WeightRounding rounding,
                             const SolveRequest &request) const {
  RowSpread spread(matrix, request, impl->groups);
  int64_t rows = spread.size(), columns = matrix.getNumColumns();
  Scheme scheme = word.getMatrixScheme();
  bool sharesScale = scheme.granularity.isPerTensor();
  int64_t rowBytes = getPackedBytes(columns, word.format.element.bits);

  Solution solution;
  if (word.isQuantized()) {
    solution.params.resize(
        llvm::product_of(scheme.granularity.getParamShape({rows, columns})));
    solution.codes.resize(request.wantsCodes ? rows * rowBytes : 0);
  }
  solution.values.resize(request.wantsValues ? rows * columns : 0);
  solution.meanShifts.resize(impl->hasMoments ? rows : 0);
  if (rows == 0 || columns == 0)
    return solution;
  if (word.isQuantized() && sharesScale)
    solution.params[0] =
        impl->chooseTensorParams(matrix, word, rounding, request);

  // These fill in the results of one run, and return its errors.
  auto narrow = [&](RowRun run, MutableArrayRef<float> values) {
    for (auto [i, x] : llvm::enumerate(values)) {
      float stored = roundToFloatWord(x, word);
      if (request.wantsValues)
        solution.values[run.first * columns + i] = stored;
      x = stored - x;
    }
    return toLanes(spread.asTensor(values));
  };
  auto quantize = [&](RowRun run, const FloatTensor &weights,
                      const Hessian &hessian) {
    std::vector<QParams> start =
        sharesScale
            ? solution.params
            : computeQParams(computeRanges(weights, scheme,
                                           word.method.value_or(Method())),
                             word.format);
    Panel panel(weights, scheme, start, impl->options.arithmetic);
    roundPanel(panel, weights, hessian, rounding);
    if (!sharesScale)
      panel.getParams(MutableArrayRef(solution.params)
                          .drop_front(start.size() / run.count * run.first));
    if (request.wantsCodes)
      panel.getCodes(MutableArrayRef(solution.codes)
                         .slice(run.first * rowBytes, run.count * rowBytes));
    if (request.wantsValues)
      panel.getValues(&solution.values[run.first * columns]);
    return panel.getErrors();
  };

  std::vector<double> costs(rows), meanCosts(rows);
  spread.forEachRun([&](RowRun run, std::vector<float> values) {
    impl->withHessian(run.group, columns, [&](const Hessian &hessian) {
      Matrix errors = word.isQuantized()
                          ? quantize(run, spread.asTensor(values), hessian)
                          : narrow(run, values);
      std::vector<double> shifts = hessian.getMeanShifts(errors.view());
      for (int64_t i = 0; impl->hasMoments && i < run.count; ++i) {
        solution.meanShifts[run.first + i] = static_cast<float>(shifts[i]);
        meanCosts[run.first + i] = shifts[i] * shifts[i];
      }
      if (request.wantsError)
        std::copy_n(hessian.measure(errors.view()).begin(), run.count,
                    &costs[run.first]);
    });
  });
  if (request.wantsError) {
    solution.error = spread.sum(costs);
    solution.meanError = std::min(spread.sum(meanCosts), solution.error);
  }
  return solution;
}

double WeightSolver::getOutputPower(const FloatTensor &matrix,
                                    const SolveRequest &request) const {
  if (matrix.getNumElements() == 0)
    return 0;
  RowSpread spread(matrix, request, impl->groups);
  std::vector<double> powers(spread.size());
  spread.forEachRun([&](RowRun run, ArrayRef<float> values) {
    Matrix weights = toLanes(spread.asTensor(values));
    impl->withHessian(run.group, matrix.getNumColumns(),
                      [&](const Hessian &hessian) {
                        std::copy_n(hessian.measure(weights.view()).begin(),
                                    run.count, &powers[run.first]);
                      });
  });
  return spread.sum(powers);
}
