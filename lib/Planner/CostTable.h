//===- CostTable.h - What each choice of a plan costs -----------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef QOPT_LIB_PLANNER_COSTTABLE_H
#define QOPT_LIB_PLANNER_COSTTABLE_H

#include "qopt/Analysis/ModelParts.h"
#include "qopt/Analysis/Roofline.h"
#include "qopt/Dialect/AnnotationAttrs.h"
#include "qopt/Model/ModelRunner.h"
#include "qopt/Transforms/MomentStore.h"
#include "qopt/Transforms/Quantize.h"

#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

namespace mlir::qopt {

/// The predicted price of some layers. Each field adds up over layers.
struct Price {
  /// As the quantized IR holds them. A sum is a little too large if constants
  /// turn out equal, or if rescaling folds its factors into another constant.
  int64_t bytes = 0;
  /// In one call of the model.
  double seconds = 0;
  /// The KL divergence from the float model, or the square of the relative
  /// error. It is finite and not negative.
  double loss = 0;

  Price &operator+=(const Price &other) {
    bytes += other.bytes;
    seconds += other.seconds;
    loss += other.loss;
    return *this;
  }
};

/// One way to treat the layers of a group.
struct GroupOption {
  /// A position in `CostTable::candidates`. It is absent for a pin, and for
  /// leaving the group as it is.
  std::optional<size_t> candidate;
  /// For each layer of the group. A lookup has no activations, and a layer
  /// that is left as it is has its own float type.
  SmallVector<LayerConfig, 1> configs;
  Price price;
};

/// Layers that share a weight, and so have one scheme for it.
struct LayerGroup {
  enum class Freedom : uint8_t {
    /// It has an option for each candidate that it can take.
    Free,
    /// These three have one option.
    Pinned,
    Excluded,
    /// It can take no candidate, and is left as it is.
    Unfit
  };

  /// Positions in `ModelParts`, ascending.
  SmallVector<size_t, 1> layers;
  Freedom freedom = Freedom::Free;
  /// Never empty, and in the order of the candidates.
  std::vector<GroupOption> options;
  /// Why it cannot take a candidate, as a clause, by the candidate's position.
  std::map<size_t, std::string> refusals;
  /// The group as it is in the float model.
  Price original;
};

/// The price of every option of every group. A model's price is `rest` plus
/// that of one option from each group.
struct CostTable {
  std::vector<LayerConfig> candidates;
  /// In the order of their first layers.
  std::vector<LayerGroup> groups;
  /// The constants and ops outside the layers.
  Price rest;
  /// Whether the model's output is scores, so that a loss is a KL divergence.
  bool hasScores = true;
  /// How many samples measured the effect of each layer on the output.
  int64_t probeSamples = 0;

  /// Returns the price of the float model.
  Price getOriginal() const;
  /// Returns the price of a model with option `choice[i]` for group i.
  Price getPrice(ArrayRef<size_t> choice) const;
  /// Returns the KL divergence or the relative error that `loss` stands for.
  double getError(double loss) const;
};

struct CostOptions {
  std::vector<LayerConfig> candidates;
  /// By position in `ModelParts`. Layers tied to one of these follow it.
  std::map<size_t, LayerConfig> pins;
  std::set<size_t> excluded;
  /// The calibration samples, the evaluator and the cache. Labels are not read.
  ModelRunnerOptions runner;
  /// Losses are relative errors if this is, and else those of class scores. By
  /// default the result's shape decides.
  std::optional<Metric> metric;
  /// The shapes of the call to time, as `walkExecution` takes them. If empty,
  /// those of the largest batch.
  std::vector<std::string> argumentShapes;
  /// How many samples measure the effect of each layer on the output; 0 for as
  /// many as a fixed amount of arithmetic allows.
  int64_t probeSamples = 0;
  /// Optional; it saves measuring them again to quantize the model. It must
  /// have been opened with `runner`.
  MomentStore *moments = nullptr;
  /// If not, the model is not run, and every loss is 0.
  bool predictsLosses = true;
};

/// Measures a float model, and leaves it alone. Static activations need the
/// statistics of `--qopt-calibrate`. It is an error if a layer is quantized, if
/// it cannot take its pin, or if pins and exclusions of tied layers disagree.
FailureOr<CostTable> buildCostTable(const ModelParts &parts,
                                    const Roofline &roofline,
                                    const CostOptions &options);

} // namespace mlir::qopt

#endif // QOPT_LIB_PLANNER_COSTTABLE_H
