//===- SolveWeight.cpp - Runs a weight's algorithm ------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Transforms/SolveWeight.h"

#include "llvm/Support/xxhash.h"

#include <type_traits>

using namespace mlir;
using namespace mlir::qopt;

/// Visits `matrix` in blocks of whole rows, giving the first row of each.
static void
forEachRowBlock(const FloatTensor &matrix,
                function_ref<void(int64_t, ArrayRef<float>)> visit) {
  constexpr int64_t kHeight = 32;
  int64_t columns = matrix.getNumColumns();
  std::vector<float> block;
  for (int64_t row = 0; row < matrix.getNumRows(); row += kHeight) {
    int64_t height = std::min(kHeight, matrix.getNumRows() - row);
    block.resize(height * columns);
    matrix.read(row, height, 0, columns, block.data());
    visit(row, block);
  }
}

//===----------------------------------------------------------------------===//
// The cache
//===----------------------------------------------------------------------===//

template <typename T>
static StringRef viewAsBytes(ArrayRef<T> values) {
  static_assert(std::is_trivially_copyable_v<T>);
  return {reinterpret_cast<const char *>(values.data()),
          values.size() * sizeof(T)};
}

/// The matrix is hashed, since batch norm and rescaling may have changed it.
static std::string getSolutionKey(const FloatTensor &matrix,
                                  const WeightProblem &problem) {
  std::string key;
  llvm::raw_string_ostream os(key);
  os << "weight " << stringify(problem.word) << ' '
     << stringify(Algorithm{Rescaling::None, problem.rounding, false}) << ' '
     << problem.isLookedUp << ' ' << matrix.getNumColumns() << '\n';
  for (ArrayRef<std::string> names :
       {ArrayRef(problem.readers), ArrayRef(problem.corrected)}) {
    for (const std::string &name : names)
      os << name.size() << ':' << name;
    os << '\n';
  }
  os << llvm::xxh3_64bits(viewAsBytes(problem.columnFactors));
  forEachRowBlock(matrix, [&](int64_t, ArrayRef<float> block) {
    os << ' ' << llvm::xxh3_64bits(viewAsBytes(block));
  });
  return key;
}

/// Visits the vectors of `weight` that are cached.
template <typename Visitor>
static void forEachField(SolvedWeight &weight, Visitor visit) {
  visit(weight.solution.params);
  visit(weight.solution.codes);
  llvm::for_each(weight.shifts, visit);
}

static std::string encodeSolution(SolvedWeight &weight) {
  std::string bytes;
  forEachField(weight, [&](const auto &field) {
    bytes += std::to_string(field.size()) + ':';
    bytes += viewAsBytes(ArrayRef(field));
  });
  return bytes;
}

static LogicalResult decodeSolution(StringRef bytes, SolvedWeight &weight) {
  bool isValid = true;
  forEachField(weight, [&](auto &field) {
    size_t count = 0, width = sizeof(field.front());
    isValid &= !bytes.consumeInteger(10, count) && bytes.consume_front(":") &&
               count <= bytes.size() / width;
    if (!isValid)
      return;
    field.resize(count);
    std::copy_n(bytes.data(), count * width,
                reinterpret_cast<char *>(field.data()));
    bytes = bytes.drop_front(count * width);
  });
  return success(isValid && bytes.empty());
}

//===----------------------------------------------------------------------===//
// Solving
//===----------------------------------------------------------------------===//

/// The sums over the inputs of all the readers, after rescaling. The kind is
/// `None` if the solver needs none.
static FailureOr<Moments> getJointMoments(const WeightProblem &problem,
                                          MomentStore *store) {
  MomentKind kind =
      Algorithm{Rescaling::None, problem.rounding, false}.getNeededMoments();
  // The moments also tell the solver which group a factor belongs to.
  if (!problem.columnFactors.empty())
    kind = std::max(kind, MomentKind::Diagonal);
  Moments joint;
  if (kind == MomentKind::None)
    return joint;
  for (const std::string &reader : problem.readers) {
    FailureOr<Moments> own = store->get(reader, kind);
    if (failed(own))
      return failure();
    if (joint.getCount() == 0)
      joint = std::move(*own);
    else if (own->getKind() == joint.getKind() &&
             own->getNumGroups() == joint.getNumGroups())
      joint.merge(*own);
  }
  if (joint.getKind() != MomentKind::None && !problem.columnFactors.empty())
    joint.scaleColumns(llvm::map_to_vector(
        problem.columnFactors, [](float factor) { return 1 / factor; }));
  return joint;
}

/// How far the output of each row moves, on average over `moments`, when
/// `values` replace `matrix`. The solver's own shifts are those of the joint
/// moments, and each layer of a tied weight needs its own.
static std::vector<float> getOwnShifts(const FloatTensor &matrix,
                                       ArrayRef<float> values,
                                       ArrayRef<float> factors,
                                       const Moments &moments) {
  std::vector<float> means = moments.getMeans(), shifts(matrix.getNumRows());
  int64_t columns = matrix.getNumColumns();
  int64_t rowsPerGroup = matrix.getNumRows() / moments.getNumGroups();
  forEachRowBlock(matrix, [&](int64_t row, ArrayRef<float> block) {
    for (; !block.empty(); block = block.drop_front(columns), ++row) {
      int64_t first = row / rowsPerGroup * columns;
      double shift = 0;
      for (int64_t j = 0; j < columns; ++j) {
        double value = values[row * columns + j];
        if (!factors.empty())
          value /= factors[(first + j) % factors.size()];
        shift += (value - block[j]) * means[first + j];
      }
      shifts[row] = static_cast<float>(shift);
    }
  });
  return shifts;
}

FailureOr<SolvedWeight> qopt::solveWeight(const FloatTensor &matrix,
                                          const WeightProblem &problem,
                                          MomentStore *moments) {
  SolvedWeight weight;
  weight.shifts.resize(problem.corrected.size());
  std::string key = moments ? getSolutionKey(matrix, problem) : "";
  if (auto bytes = moments ? moments->loadDerived(key) : std::nullopt)
    if (succeeded(decodeSolution(*bytes, weight)))
      return weight;

  FailureOr<Moments> joint = getJointMoments(problem, moments);
  if (failed(joint))
    return failure();
  WeightSolver solver(joint->getKind() == MomentKind::None ? nullptr : &*joint,
                      {problem.arithmetic, problem.isLookedUp});
  SolveRequest request;
  request.wantsValues = !problem.corrected.empty();
  request.columnScales = problem.columnFactors;
  Solution solution =
      solver.solve(matrix, problem.word, problem.rounding, request);
  for (auto [name, shifts] : llvm::zip(problem.corrected, weight.shifts)) {
    FailureOr<Moments> own = moments->get(name, MomentKind::Diagonal);
    if (failed(own))
      return failure();
    shifts = getOwnShifts(matrix, solution.values, problem.columnFactors, *own);
  }
  weight.solution.params = std::move(solution.params);
  weight.solution.codes = std::move(solution.codes);
  if (moments && failed(moments->storeDerived(key, encodeSolution(weight))))
    return failure();
  return weight;
}
