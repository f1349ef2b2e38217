//===- MomentProbes.h - Runs a model to sum its moments ---------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef QOPT_LIB_TRANSFORMS_MOMENTPROBES_H
#define QOPT_LIB_TRANSFORMS_MOMENTPROBES_H

#include "Transforms/InputPattern.h"
#include "qopt/Algorithms/Moments.h"
#include "qopt/Model/ModelRunner.h"

namespace mlir::qopt {

Arithmetic chooseArithmetic(const EvaluatorOptions &options);

/// Measures what one layer reads, and any others that share its input.
struct MomentProbe {
  /// The position of the first of those layers, and its name and matrix.
  size_t layer = 0;
  std::string name;
  int64_t rows = 0;
  int64_t columns = 0;
  bool isLookup = false;
  /// A layer that cannot be measured has neither.
  std::optional<InputPattern> input;
  std::optional<LookupPattern> lookup;

  int64_t getNumGroups() const { return input ? input->getNumGroups() : 1; }
  /// The bytes of its `Full` moments, as a double since they may be vast.
  double getFullBytes() const;
  /// The bytes of the rows that it holds until they are summed.
  int64_t getBufferBytes() const;
};

/// Returns a probe for each distinct input of `layers`, in their order, and
/// appends the position of each layer's probe to `probeOfLayer`.
std::vector<MomentProbe> makeProbes(ArrayRef<Layer> layers,
                                    SmallVectorImpl<size_t> &probeOfLayer);

/// What a probe measured.
struct ProbeSums {
  Moments diagonal;
  /// Only if it was asked for.
  Moments full;
  /// The reads of each row of a lookup.
  std::vector<int64_t> reads;
};

/// Runs the model on all its data. The code that runs depends on `probes`, and
/// not on `wantsFull`, which has an element for each.
FailureOr<std::vector<ProbeSums>> runProbes(const ModelRunner &runner,
                                            ArrayRef<MomentProbe> probes,
                                            ArrayRef<bool> wantsFull,
                                            StringRef title);

} // namespace mlir::qopt

#endif // QOPT_LIB_TRANSFORMS_MOMENTPROBES_H
