//===- MomentStore.h - What a model's layers read ---------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef QOPT_TRANSFORMS_MOMENTSTORE_H
#define QOPT_TRANSFORMS_MOMENTSTORE_H

#include "qopt/Algorithms/Moments.h"
#include "qopt/Model/Layers.h"
#include "qopt/Model/ModelRunner.h"

#include <memory>

namespace mlir::qopt {

/// The moments of the inputs of a model's layers, on a data set. They are kept
/// on disk and loaded one at a time: in the cache, or with `cache=none` in a
/// temporary file. No bit of them depends on what else is asked for, or on the
/// state of the cache.
///
/// The store has its own copy of the module and knows layers by name, so it
/// serves the module's clones, and goes on describing the float model while
/// they are quantized. It must not outlive their context. Every failure has
/// been reported as a diagnostic.
class MomentStore {
public:
  /// Checks the data, and runs nothing. Labels are not read.
  static FailureOr<MomentStore> open(ModuleOp module,
                                     const ModelRunnerOptions &options);
  MomentStore(MomentStore &&) noexcept;
  MomentStore &operator=(MomentStore &&) noexcept;
  ~MomentStore();

  struct Request {
    std::string layer;
    /// For a lookup, anything but `None` asks for its shares.
    MomentKind kind;
  };

  /// Measures those of `requests` that the store lacks, in as few runs of the
  /// model as memory allows. Without this, each `get` makes a run of its own.
  LogicalResult collect(ArrayRef<Request> requests);

  /// The moments of the input of a matmul or convolution, with the columns of
  /// its weight matrix. They have no rows if no run reaches the layer.
  FailureOr<Moments> get(StringRef layer, MomentKind kind);

  /// The share of a lookup's reads that goes to each row of its weight matrix.
  /// They sum to 1, or are empty if they cannot be measured.
  FailureOr<std::vector<float>> getLookupShares(StringRef layer);

  /// Whether two layers read one value in the same way, and so have the same
  /// moments.
  bool shareInput(StringRef layer, StringRef other) const;

  /// `Portable` for `evaluator=reference`. Solvers should use the same.
  Arithmetic getArithmetic() const;

  /// Keep results that are derived from the moments, beside them. `key` must
  /// cover all that one depends on, other than the model, data and evaluator.
  std::optional<std::string> loadDerived(StringRef key) const;
  LogicalResult storeDerived(StringRef key, StringRef value);

private:
  class Impl;
  explicit MomentStore(std::unique_ptr<Impl> impl);

  std::unique_ptr<Impl> impl;
};

} // namespace mlir::qopt

#endif // QOPT_TRANSFORMS_MOMENTSTORE_H
