//===- Sweep.h - Measures variants of a model -------------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef QOPT_ANALYSIS_SWEEP_H
#define QOPT_ANALYSIS_SWEEP_H

#include "qopt/Analysis/Assumption.h"
#include "qopt/Analysis/ModelParts.h"
#include "qopt/Analysis/OutputComparison.h"
#include "qopt/Dialect/AnnotationAttrs.h"
#include "qopt/Model/ModelRunner.h"

#include <functional>
#include <map>
#include <memory>
#include <vector>

namespace mlir::qopt {

struct SweepOptions {
  /// By default the first of accuracy, agreement and error that applies.
  std::optional<Metric> metric;
  /// The samples to measure on, the evaluator and the cache.
  ModelRunnerOptions runner;
  /// The float model that quantized layers came from, or null. It may belong to
  /// another context.
  ModuleOp reference;
  /// About the most bytes of activations and outputs to hold at once. One batch
  /// is held whatever its size.
  int64_t maxMemory = int64_t{1} << 30;
};

/// Returns the schemes of `layer` once `config` has quantized it from float.
LayerSchemes assumeFromFloat(const Layer &layer, const LayerConfig &config);

/// Values that stand in for the weight of a layer.
struct GivenWeight {
  /// Tells them from any others for the same layer, model and samples.
  std::string key;
  /// Returns the matrix, row-major, or reports why it cannot. It is called only
  /// if the trial is not in the cache, and may be called more than once.
  std::function<FailureOr<std::vector<float>>()> getValues;
};

/// What to quantize in one run of the model. All else is in float.
struct Trial {
  /// By position in `ModelParts`. What the schemes assume is applied to the
  /// float weight or input; the rest of the layer is as the IR holds it.
  std::map<size_t, LayerSchemes> layers;
  /// By position as well. These replace whatever `layers` says of a weight.
  std::map<size_t, GivenWeight> weights;
  /// Those of `Sweep::getRoundTrips` that take effect.
  SmallVector<Operation *> roundTrips;
  /// Some of `Sweep::getProducts`, with the dynamic scheme of both operands,
  /// or `f32` to leave them as they come.
  SmallVector<std::pair<Operation *, SchemeWord>, 0> products;

  /// Quantizes `layer`, which is at `position`, from float as `config` says.
  void add(size_t position, const Layer &layer, const LayerConfig &config);
};

/// Measures trials against the float model. The model is compiled once, when
/// the first trial is not in the cache. Every failure has been reported as a
/// diagnostic.
class Sweep {
public:
  /// `parts`, its module and the reference must outlive the result, and may
  /// gain annotations but not change otherwise.
  static FailureOr<std::unique_ptr<Sweep>> create(const ModelParts &parts,
                                                  const SweepOptions &options);
  virtual ~Sweep();

  /// Compares the model's output under each of `trials` with its float output.
  /// Trials of one call share their float runs, so pass as many as are known.
  /// `title` is for the progress bar.
  virtual FailureOr<std::vector<OutputComparison>>
  measure(ArrayRef<Trial> trials, StringRef title = "measuring") = 0;

  /// Returns the relative error that each of `trials`, which has one layer,
  /// round trip or product, makes in that op's own result. It takes one run of
  /// the model for all trials, and needs `canSplit`.
  virtual FailureOr<std::vector<double>>
  measureLocally(ArrayRef<Trial> trials, StringRef title = "calibrating") = 0;

  /// Returns the annotation for a result of `measure`.
  virtual SensitivityAttr score(const OutputComparison &comparison) const = 0;
  virtual Metric getMetric() const = 0;
  virtual const ModelRunner &getRunner() const = 0;

  /// Whether the model can be cut at its layers. If not, as when a layer is in
  /// a loop, each trial is compiled and run whole, and can hold only layers.
  virtual bool canSplit() const = 0;
  /// The bare ops that can be switched off: each `qopt.fake_quantize`, and each
  /// `qopt.quantize` that is dequantized again.
  virtual ArrayRef<Operation *> getRoundTrips() const = 0;
  /// The matmuls of two activations.
  virtual ArrayRef<Operation *> getProducts() const = 0;
};

} // namespace mlir::qopt

#endif // QOPT_ANALYSIS_SWEEP_H
