//===- TrialRunner.h - Runs variants of a model -----------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef QOPT_LIB_ANALYSIS_SENSITIVITY_TRIALRUNNER_H
#define QOPT_LIB_ANALYSIS_SENSITIVITY_TRIALRUNNER_H

#include "Analysis/Sensitivity/Sites.h"

#include "qopt/Analysis/Sweep.h"
#include "qopt/Model/ModelRunner.h"
#include "qopt/Numerics/Calibrators.h"
#include "qopt/Transforms/Quantize.h"

#include <map>

namespace mlir::qopt {

/// What a trial does to one site. A round trip has only an input.
struct Change {
  enum class Form : uint8_t { Float, Stored, Assumed, Given };
  Form weight = Form::Float;
  Form input = Form::Float;
  /// The schemes of what is assumed.
  LayerConfig config;
  /// The range of an assumed static input.
  std::optional<Range> range;
  /// For a weight that is given; it belongs to the trial.
  const GivenWeight *given = nullptr;
};

/// By the number of the site.
using Changes = std::map<size_t, Change>;

/// A model, its data, and what `matchReference` found for it if anything.
struct Subject {
  const ModelParts &parts;
  ModelRunner runner;
  Sites sites;
  std::vector<FloatTensor> originals;

  FloatTensor getFloatMatrix(size_t layer) const {
    const Layer &own = parts.getLayers()[layer];
    return own.hasFloatWeight() ? own.getMatrix() : originals[layer];
  }
};

/// Runs trials on a few batches at a time.
class TrialRunner {
public:
  /// Gets the position of a batch, a float value and the same in the trial.
  using Visitor =
      function_ref<LogicalResult(size_t, const Tensor &, const Tensor &)>;

  virtual ~TrialRunner() = default;

  /// Runs the float model on `batch` and keeps both. Returns about how many
  /// bytes they need while trials run.
  virtual FailureOr<int64_t> add(const Batch &batch) = 0;
  /// Returns the float output of a batch.
  const Tensor &getExpected(size_t batch) const { return expected[batch]; }
  ArrayRef<Batch> getBatches() const { return batches; }
  virtual void clear() {
    batches.clear();
    expected.clear();
  }

  /// Between two calls of `clear`, trials must run in ascending order of this.
  virtual size_t getStart(const Changes &) const { return 0; }

  /// Visits the model's output for each batch from `first` on.
  virtual LogicalResult run(const Changes &changes, size_t first,
                            Visitor visit) = 0;

protected:
  std::vector<Batch> batches;
  std::vector<Tensor> expected;
};

/// Compiles the model once, as steps, and starts each trial at its first
/// change. It needs `Sites::canSplit`.
class StepRunner : public TrialRunner {
public:
  static FailureOr<std::unique_ptr<StepRunner>> create(const Subject &subject);

  /// As `run`, but visits each result of the last site of `changes`.
  virtual LogicalResult runLocally(const Changes &changes, size_t first,
                                   Visitor visit) = 0;
};

/// Compiles the whole model for each trial, which may change only layers.
FailureOr<std::unique_ptr<TrialRunner>>
createRecompilingRunner(const Subject &subject);

} // namespace mlir::qopt

#endif // QOPT_LIB_ANALYSIS_SENSITIVITY_TRIALRUNNER_H
