//===- LocalErrors.cpp - The error in a layer's own output ----------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Planner/LocalErrors.h"

#include "Algorithms/Scaling.h"
#include "Analysis/Sensitivity/Rounding.h"
#include "Numerics/TensorLoops.h"
#include "Planner/Candidates.h"
#include "Transforms/BatchNorm.h"
#include "llvm/ADT/StringMap.h"
#include "llvm/Support/xxhash.h"

#include <cmath>
#include <cstring>
#include <numeric>

using namespace mlir;
using namespace mlir::qopt;

/// The rows from which errors are estimated. Only the ratios between errors on
/// the same rows are used, and those vary little from row to row.
static constexpr int64_t kSampledRows = 96;

SmallVector<size_t, 1> SharedWeight::getReaders(ArrayRef<Layer> all,
                                                WeightUse use) const {
  return llvm::filter_to_vector<1>(layers, [&](size_t index) {
    return (all[index].input == nullptr) == (use == WeightUse::Lookup);
  });
}

/// Returns the sum of squares of each column of each group of rows.
static std::vector<double> getColumnEnergies(const FloatTensor &matrix,
                                             int64_t groups) {
  constexpr int64_t kWindow = 16;
  int64_t rows = matrix.getNumRows(), columns = matrix.getNumColumns();
  std::vector<double> energies(groups * columns);
  std::vector<float> window(kWindow * columns);
  for (int64_t first = 0; first < rows; first += kWindow) {
    int64_t height = std::min(kWindow, rows - first);
    matrix.read(first, height, 0, columns, window.data());
    for (int64_t i = 0; i < height; ++i) {
      double *sums = &energies[(first + i) * groups / rows * columns];
      for (auto [j, value] :
           llvm::enumerate(ArrayRef(window).slice(i * columns, columns)))
        sums[j] += static_cast<double>(value) * value;
    }
  }
  return energies;
}

/// Returns rows of `matrix`, each as often as its share of the lookups says.
static std::vector<float> drawRows(const FloatTensor &matrix,
                                   std::vector<float> shares) {
  int64_t rows = matrix.getNumRows(), columns = matrix.getNumColumns();
  if (shares.empty())
    shares.assign(rows, 1);
  double step =
      std::accumulate(shares.begin(), shares.end(), 0.0) / kSampledRows;
  std::vector<float> drawn(kSampledRows * columns);
  int64_t row = 0;
  double reached = shares.front();
  for (int64_t i = 0; i < kSampledRows; ++i) {
    while (row + 1 < rows && reached <= (static_cast<double>(i) + 0.5) * step)
      reached += shares[++row];
    matrix.read(row, 1, 0, columns, &drawn[i * columns]);
  }
  return drawn;
}

static std::vector<float> readAll(const FloatTensor &matrix) {
  std::vector<float> values(matrix.getNumElements());
  matrix.read(0, matrix.getNumRows(), 0, matrix.getNumColumns(), values.data());
  return values;
}

/// Returns noise of a sixteenth of each value, about what 4 bits make.
static std::vector<float> makeNoise(std::vector<float> values) {
  for (auto [index, value] : llvm::enumerate(values)) {
    // The top bit of a hash of the position gives the sign.
    uint64_t mixed = (index + 1) * 0x9E3779B97F4A7C15;
    value *= (mixed * (mixed >> 32)) >> 63 ? 0x1p-4F : -0x1p-4F;
  }
  return values;
}

namespace {
/// Solves one shared weight in several ways, as quantizing would.
class ErrorFinder {
public:
  ErrorFinder(ArrayRef<Layer> layers, const SharedWeight &weight)
      : layers(layers), weight(weight), first(layers[weight.layers.front()]),
        products(weight.getReaders(layers, WeightUse::Product)),
        lookups(weight.getReaders(layers, WeightUse::Lookup)),
        matrix(first.getMatrix()) {
    if (std::optional<BatchNorm> norm = BatchNorm::match(first))
      rowScales = norm->getRowScales();
    if (!rowScales.empty())
      matrix.scaleRows(rowScales);
  }

  LogicalResult load(MomentStore &store);
  LocalError getError(const LayerConfig &config);
  LocalError getProbeError(const LayerConfig &config);
  std::vector<float> getProbe(const LayerConfig &config);

private:
  const Moments *getMoments() const { return moments ? &*moments : nullptr; }
  SolveRequest sample() const {
    SolveRequest request;
    request.wantsCodes = false;
    request.maxRows = kSampledRows;
    return request;
  }
  std::vector<float> chooseScales(const LayerConfig &config) const;
  LocalError solve(const LayerConfig &config, const WeightSolver &with,
                   ArrayRef<float> scales) const;
  double getLookupError(const LayerConfig &config, const WeightSolver &with,
                        ArrayRef<float> scales) const;
  double getInputError(const LayerConfig &config, ArrayRef<float> scales);
  LocalError getPower(const FloatTensor &all, ArrayRef<float> drawn) const;
  bool isAllButExact(const LayerConfig &config);

  ArrayRef<Layer> layers;
  const SharedWeight &weight;
  const Layer &first;
  SmallVector<size_t, 1> products;
  SmallVector<size_t, 1> lookups;
  /// With the batch norm after it folded in.
  FloatTensor matrix;
  std::vector<float> rowScales;

  std::optional<Moments> moments;
  SolverOptions solverOptions;
  std::optional<WeightSolver> solver;
  std::vector<float> lookedUp;
  std::vector<double> columnEnergies;
  /// Without rescaling, by the config's text without its activations.
  llvm::StringMap<LocalError> solved;
};
} // namespace

LogicalResult ErrorFinder::load(MomentStore &store) {
  for (size_t index : products) {
    FailureOr<Moments> own = store.get(layers[index].name, weight.moments);
    if (failed(own))
      return failure();
    if (!moments)
      moments = std::move(*own);
    else if (own->getNumGroups() == moments->getNumGroups())
      moments->merge(*own);
  }
  std::vector<float> shares;
  for (size_t index : lookups) {
    FailureOr<std::vector<float>> own =
        store.getLookupShares(layers[index].name);
    if (failed(own))
      return failure();
    shares.resize(std::max(shares.size(), own->size()));
    for (auto [sum, share] : llvm::zip(shares, *own))
      sum += share;
  }
  if (!lookups.empty())
    lookedUp = drawRows(matrix, std::move(shares));
  solverOptions = {store.getArithmetic(), moments && !lookups.empty()};
  solver.emplace(getMoments(), solverOptions);
  return success();
}

/// Quantizing chooses scales for all the layers that share an input. Here each
/// weight chooses alone.
std::vector<float> ErrorFinder::chooseScales(const LayerConfig &config) const {
  if (config.algorithm.rescaling == Rescaling::None || !moments ||
      moments->getNumGroups() != 1 || moments->getCount() == 0)
    return {};
  ScaledLayer layer = {matrix, config.weights, std::nullopt, getMoments(), {}};
  if (config.activations != ActivationMode::None)
    layer.activations = config.getActivationWord();
  layer.rounding = config.algorithm.rounding;
  layer.arithmetic = solverOptions.arithmetic;
  std::vector<float> scales =
      chooseChannelScales(layer, config.algorithm.rescaling);
  return scales.empty() ? scales : getColumnScales(layer, scales);
}

double ErrorFinder::getLookupError(const LayerConfig &config,
                                   const WeightSolver &with,
                                   ArrayRef<float> scales) const {
  int64_t columns = first.columns;
  std::vector<float> rows = lookedUp;
  // One more row gives a scale for the whole tensor its true range.
  if (config.weights.isQuantized() &&
      config.weights.grain == SchemeWord::Grain::Tensor) {
    float largest = getLargestMagnitude(matrix);
    rows.resize(rows.size() + columns);
    rows[lookedUp.size()] = -largest;
    rows.back() = largest;
  }
  SolveRequest request;
  request.wantsCodes = false;
  request.wantsValues = true;
  request.columnScales = scales;
  FloatTensor drawn(rows.data(), FloatFormat::F32,
                    {static_cast<int64_t>(rows.size()) / columns, columns});
  std::vector<float> values =
      with.solve(drawn, config.weights, config.algorithm.rounding, request)
          .values;
  double sum = 0;
  for (auto [i, exact] : llvm::enumerate(lookedUp)) {
    double error =
        (scales.empty() ? values[i] : values[i] / scales[i % columns]) - exact;
    sum += error * error;
  }
  return sum / kSampledRows;
}

LocalError ErrorFinder::solve(const LayerConfig &config,
                              const WeightSolver &with,
                              ArrayRef<float> scales) const {
  LocalError error;
  if (stringify(config.weights) == stringify(first.weightWord))
    return error;
  if (!products.empty()) {
    SolveRequest request = sample();
    request.wantsError = true;
    request.columnScales = scales;
    Solution solution =
        with.solve(matrix, config.weights, config.algorithm.rounding, request);
    double corrected = config.algorithm.biasCorrection ? solution.meanError : 0;
    error[WeightUse::Product] = std::max(solution.error - corrected, 0.0);
  }
  if (!lookups.empty())
    error[WeightUse::Lookup] = getLookupError(config, with, scales);
  return error;
}

/// The errors of the input's columns are uncorrelated, so each reaches the
/// outputs through the squares of its own weights.
double ErrorFinder::getInputError(const LayerConfig &config,
                                  ArrayRef<float> scales) {
  if (config.activations == ActivationMode::None || !moments)
    return 0;
  if (columnEnergies.empty())
    columnEnergies = getColumnEnergies(matrix, moments->getNumGroups());
  SchemeWord word = config.getActivationWord();
  // The windows of a convolution overlap, so a whole sample has one scale.
  if (layers[products.front()].kind == LayerKind::Convolution)
    word.grain = SchemeWord::Grain::Tensor;
  std::vector<float> noise = predictInputNoise(*moments, word, scales);
  double sum = 0;
  for (auto [j, energy] : llvm::enumerate(columnEnergies))
    sum += energy * noise[j] * (scales.empty() ? 1 : scales[j] * scales[j]);
  return sum;
}

LocalError ErrorFinder::getError(const LayerConfig &config) {
  std::vector<float> scales = chooseScales(config);
  LocalError error;
  if (scales.empty()) {
    LayerConfig stored = config;
    stored.activations = ActivationMode::None;
    stored.algorithm.rescaling = Rescaling::None;
    auto [entry, isNew] =
        solved.try_emplace(stringifyCandidate(stored, Algorithm()));
    if (isNew)
      entry->second = solve(stored, *solver, {});
    error = entry->second;
  } else {
    Moments divided = *moments;
    divided.scaleColumns(
        llvm::map_to_vector(scales, [](float scale) { return 1 / scale; }));
    error = solve(config, WeightSolver(&divided, solverOptions), scales);
  }
  error[WeightUse::Product] += getInputError(config, scales);
  return error;
}

/// Returns the mean squared outputs of a matrix, of which the lookups read the
/// rows `drawn`.
LocalError ErrorFinder::getPower(const FloatTensor &all,
                                 ArrayRef<float> drawn) const {
  LocalError power;
  if (!products.empty())
    power[WeightUse::Product] = solver->getOutputPower(all, sample());
  for (double value : drawn)
    power[WeightUse::Lookup] += value * value / kSampledRows;
  return power;
}

bool ErrorFinder::isAllButExact(const LayerConfig &config) {
  // Far above the rounding of f32, which would otherwise be what is measured.
  constexpr double kLeastRatio = 1e-9;
  LocalError error = getError(config), power = getPower(matrix, lookedUp);
  return llvm::any_of(kWeightUses, [&](WeightUse use) {
    return error[use] < kLeastRatio * power[use];
  });
}

LocalError ErrorFinder::getProbeError(const LayerConfig &config) {
  if (!isAllButExact(config))
    return getError(config);
  std::vector<float> noise = makeNoise(readAll(matrix));
  return getPower(viewAsMatrix(first, noise), makeNoise(lookedUp));
}

std::vector<float> ErrorFinder::getProbe(const LayerConfig &config) {
  std::vector<float> values;
  if (isAllButExact(config)) {
    values = readAll(matrix);
    std::vector<float> noise = makeNoise(values);
    for (auto [value, added] : llvm::zip_equal(values, noise))
      value += added;
  } else {
    SolveRequest request;
    request.wantsCodes = false;
    request.wantsValues = true;
    values =
        solver
            ->solve(matrix, config.weights, config.algorithm.rounding, request)
            .values;
  }
  // The model that runs the probe still has its batch norm.
  for (auto [row, scale] : llvm::enumerate(rowScales))
    for (float &value :
         MutableArrayRef(values).slice(row * first.columns, first.columns))
      value = scale == 0 ? 0 : value / scale;
  return values;
}

FailureOr<std::vector<float>> qopt::makeProbe(ArrayRef<Layer> layers,
                                              const SharedWeight &weight,
                                              const LayerConfig &config,
                                              MomentStore &store) {
  ErrorFinder finder(layers, weight);
  if (failed(finder.load(store)))
    return failure();
  return finder.getProbe(config);
}

namespace {
/// One error as the store holds it.
struct StoredError {
  uint64_t config;
  LocalError error;
};
} // namespace

FailureOr<std::vector<LocalError>>
qopt::getLocalErrors(ArrayRef<Layer> layers, const SharedWeight &weight,
                     ArrayRef<LayerConfig> configs, size_t numProbes,
                     MomentStore &store) {
  std::string key = weight.moments == MomentKind::Full ? "full" : "diagonal";
  key += " errors of " + layers[weight.layers.front()].name;
  std::string bytes = store.loadDerived(key).value_or("");
  std::vector<StoredError> known(bytes.size() / sizeof(StoredError));
  if (!known.empty())
    std::memcpy(known.data(), bytes.data(), known.size() * sizeof(StoredError));

  std::optional<ErrorFinder> finder;
  std::vector<LocalError> errors;
  for (auto [position, config] : llvm::enumerate(configs)) {
    bool isProbe = position < numProbes;
    uint64_t hash = llvm::xxh3_64bits(stringifyCandidate(config, Algorithm()) +
                                      (isProbe ? " probe" : ""));
    auto found = llvm::find_if(
        known, [&](const StoredError &each) { return each.config == hash; });
    if (found != known.end()) {
      errors.push_back(found->error);
      continue;
    }
    if (!finder && failed(finder.emplace(layers, weight).load(store)))
      return failure();
    errors.push_back(isProbe ? finder->getProbeError(config)
                             : finder->getError(config));
    known.push_back({hash, errors.back()});
  }
  if (finder && failed(store.storeDerived(
                    key, {reinterpret_cast<const char *>(known.data()),
                          known.size() * sizeof(StoredError)})))
    return failure();
  return errors;
}
