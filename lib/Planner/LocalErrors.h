//===- LocalErrors.h - The error in a layer's own output --------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef QOPT_LIB_PLANNER_LOCALERRORS_H
#define QOPT_LIB_PLANNER_LOCALERRORS_H

#include "Algorithms/WeightSolver.h"
#include "qopt/Transforms/MomentStore.h"
#include "qopt/Transforms/Quantize.h"

#include <array>

namespace mlir::qopt {

/// How a layer reads its weight. The two see different parts of an error, and
/// pass it on differently.
enum class WeightUse : uint8_t { Product, Lookup };
inline constexpr WeightUse kWeightUses[] = {WeightUse::Product,
                                            WeightUse::Lookup};

/// The layers that read one weight as the same matrix, and so share its codes.
struct SharedWeight {
  /// Positions of layers, ascending.
  SmallVector<size_t, 1> layers;
  MomentKind moments = MomentKind::Diagonal;

  SmallVector<size_t, 1> getReaders(ArrayRef<Layer> all, WeightUse use) const;
};

/// The mean squared error in the outputs of the layers that share a weight, for
/// one input row or one lookup.
class LocalError {
public:
  double &operator[](WeightUse use) { return byUse[static_cast<size_t>(use)]; }
  double operator[](WeightUse use) const {
    return byUse[static_cast<size_t>(use)];
  }

private:
  std::array<double, 2> byUse = {};
};

/// Returns the error of `weight` under each of `configs`, which is estimated
/// from a sample of its rows, or read from `store`. The first `numProbes`
/// configs stand for what `makeProbe` makes of them.
FailureOr<std::vector<LocalError>> getLocalErrors(ArrayRef<Layer> layers,
                                                  const SharedWeight &weight,
                                                  ArrayRef<LayerConfig> configs,
                                                  size_t numProbes,
                                                  MomentStore &store);

/// Returns a probe: the row-major matrix that `config` makes of `weight`. If
/// that is all but exact, it would show nothing, and the probe is the weight
/// with some noise instead. `config` may neither rescale nor correct the bias.
FailureOr<std::vector<float>> makeProbe(ArrayRef<Layer> layers,
                                        const SharedWeight &weight,
                                        const LayerConfig &config,
                                        MomentStore &store);

} // namespace mlir::qopt

#endif // QOPT_LIB_PLANNER_LOCALERRORS_H
