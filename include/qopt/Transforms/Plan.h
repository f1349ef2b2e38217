//===- Plan.h - How to quantize each layer ----------------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef QOPT_TRANSFORMS_PLAN_H
#define QOPT_TRANSFORMS_PLAN_H

#include "qopt/Transforms/Quantize.h"

#include <optional>
#include <string>
#include <vector>

namespace mlir::qopt {

/// The newest version of the plan file that this library reads.
inline constexpr int64_t kPlanVersion = 1;

/// What a plan says of one layer. It is silent on a field that is absent.
struct PlanEntry {
  /// Makes an entry that is silent only on the default algorithm.
  static PlanEntry get(StringRef name, const LayerConfig &config,
                       StringRef reason = "");

  std::string name;
  std::optional<SchemeWord> weights;
  std::optional<ActivationMode> activations;
  std::optional<SchemeWord> activationWord;
  /// For people; it has no effect.
  std::string reason;
  std::optional<Algorithm> algorithm;
};

/// The name of a layer and the shape of its weight matrix.
struct LayerOutline {
  std::string name;
  int64_t rows = 0;
  int64_t columns = 0;
};

/// How to quantize each layer of a model. docs/quantizing.md has the format.
struct Plan {
  /// Makes a plan with no entries that applies only to a model of `layers`.
  static Plan forModel(ArrayRef<Layer> layers);

  static llvm::Expected<Plan> parse(StringRef text);
  static llvm::Expected<Plan> read(StringRef path);
  /// Prints JSON, with one line for each layer.
  void print(raw_ostream &os) const;

  /// Returns the config of each layer. Where the plan is silent, a weight
  /// follows one that it is tied to, and everything else follows `fallback`.
  /// Fails with the names that differ if the plan is for another model.
  llvm::Expected<std::vector<LayerConfig>>
  resolve(ArrayRef<Layer> layers, const LayerConfig &fallback) const;

  std::vector<PlanEntry> entries;
  /// Every layer of the model that the plan was made for, if that is known.
  std::optional<std::vector<LayerOutline>> model;
  /// How many samples at the start of the data calibrate, or 0 for all. The
  /// planner holds the rest out.
  int64_t calibrationSamples = 0;
};

/// Reads the plan at `path` and resolves it. `calibrationSamples`, if given,
/// receives that field of the plan.
llvm::Expected<std::vector<LayerConfig>>
resolvePlanFile(StringRef path, ArrayRef<Layer> layers,
                const LayerConfig &fallback,
                int64_t *calibrationSamples = nullptr);

/// Returns the position of the first layer that shares the weight of
/// `layers[index]`, which may be `index`. Splats are equal by chance, and take
/// no space, so they share nothing.
size_t getFirstTiedLayer(ArrayRef<Layer> layers, size_t index);

/// Parses `none`, `dynamic` or `static`, in any letter case.
std::optional<ActivationMode> parseActivationMode(StringRef text);

} // namespace mlir::qopt

#endif // QOPT_TRANSFORMS_PLAN_H
