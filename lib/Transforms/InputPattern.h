//===- InputPattern.h - Where a layer's input rows are ----------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef QOPT_LIB_TRANSFORMS_INPUTPATTERN_H
#define QOPT_LIB_TRANSFORMS_INPUTPATTERN_H

#include "qopt/Model/Layers.h"
#include "qopt/Support/DataSet.h"

namespace mlir::qopt {

/// Finds, in the input of a matmul or convolution, the vectors that the rows of
/// its weight matrix are multiplied by: for a convolution, its patches. It
/// refers to no IR.
class InputPattern {
public:
  /// Fails for a weight that is broadcast by a dynamic extent inside one of its
  /// dimensions.
  static std::optional<InputPattern> get(const Layer &layer);

  /// The number of equal runs of the weight's rows that have their own vector.
  int64_t getNumGroups() const;

  /// Writes the vectors, group after group, for each position of the output
  /// that counts in `batch`. `getRow` gives the place for each position. Fails
  /// if the f32 `input` is smaller than the layer needs.
  LogicalResult gather(Tensor input, const Batch &batch,
                       function_ref<float *()> getRow) const;

  bool operator==(const InputPattern &other) const {
    return axes == other.axes && padBefore == other.padBefore &&
           padAfter == other.padAfter;
  }

private:
  /// What the positions along an axis are to the weight matrix. The elements
  /// along a `Summed` one all meet the same weight.
  enum class Role : uint8_t { Row, Group, Column, Summed };

  /// `size` positions, each further along the input's dimensions by `steps`.
  struct Axis {
    Role role;
    int64_t size;
    SmallVector<int64_t, 4> steps;
    bool operator==(const Axis &other) const {
      return role == other.role && size == other.size && steps == other.steps;
    }
  };

  FailureOr<SmallVector<int64_t>> getSizes(ArrayRef<int64_t> shape) const;

  /// Those of one role are in row-major order, and groups precede columns.
  SmallVector<Axis> axes;
  /// The zeros that the layer itself adds around each dimension, if any.
  SmallVector<int64_t> padBefore;
  SmallVector<int64_t> padAfter;
};

/// Counts how often a lookup reads each row of its weight matrix.
class LookupPattern {
public:
  /// Fails for a lookup inside a reduction.
  static std::optional<LookupPattern> get(const Layer &layer);

  /// Returns an integer tensor that tells what `layer` reads, and builds it if
  /// it must. `layer` is the one of `get`, or a copy of it.
  Value buildIndices(const Layer &layer) const;

  /// Adds 1 to `counts`, by row, for each read that counts in `batch`.
  void count(const Tensor &indices, const Batch &batch,
             MutableArrayRef<int64_t> counts) const;

private:
  /// The dimensions of the table that select an entry, and their extents.
  SmallVector<unsigned> dims;
  SmallVector<int64_t> extents;
  /// Whether an index is a coordinate for each of `dims`, or else their
  /// row-major position.
  bool hasCoordinates = false;
  std::vector<int64_t> rowOfEntry;
};

} // namespace mlir::qopt

#endif // QOPT_LIB_TRANSFORMS_INPUTPATTERN_H
