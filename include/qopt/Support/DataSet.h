//===- DataSet.h - Samples streamed in batches ------------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef QOPT_SUPPORT_DATASET_H
#define QOPT_SUPPORT_DATASET_H

#include "qopt/Support/Tensor.h"
#include "llvm/Support/Error.h"

#include <memory>
#include <optional>
#include <string>
#include <vector>

namespace mlir::qopt {

/// The label of a position that is not counted.
inline constexpr int64_t kIgnoredLabel = -100;

struct DataOptions {
  /// A .npy file, a .npz file, or a folder of those.
  std::string data;
  /// A file or folder of labels, or the name of an array in each .npz of data.
  std::string labels;
  /// The array for each argument, if names or order do not tell.
  SmallVector<std::string> inputs;
  /// The argument, by name or position, that is zero at positions to skip.
  std::string mask;
  /// Samples per call where the function leaves that open; 0 for the default.
  int64_t batch = 0;
  /// The samples to use: `numSamples` from `firstSample` on, or with 0 all the
  /// rest. The data must have them.
  int64_t firstSample = 0;
  int64_t numSamples = 0;
};

/// The arguments of one call.
struct Batch {
  SmallVector<Tensor> inputs;
  /// The samples in `inputs`, including padding.
  int64_t size = 0;
  /// The leading samples that are real. The rest repeat the last of them.
  int64_t numValid = 0;
  /// `Int64` labels of shape [size, ...], `kIgnoredLabel` for padding; or null.
  Tensor labels;
  /// The input that `DataOptions::mask` names, or null.
  Tensor mask;

  /// Returns the half-open ranges of row-major elements that count in a value
  /// of `shape` computed from this batch. The mask applies where the leading
  /// extents are the mask's, or their product. Otherwise padding is left out
  /// where the first extent is a multiple of `size`, and else all counts.
  SmallVector<std::pair<int64_t, int64_t>>
  getCountedRanges(ArrayRef<int64_t> shape) const;
};

/// Samples stacked along the first axis of arrays on disk, which are read in
/// fixed memory and cut to a function's batch size. No batch spans two files.
class DataSet {
public:
  /// Checks the names, types and shapes of every file against `arguments`.
  static llvm::Expected<DataSet> open(const DataOptions &options,
                                      ArrayRef<TensorSpec> arguments);

  int64_t getNumSamples() const { return numSamples; }
  int64_t getNumBatches() const { return numBatches; }
  bool hasLabels() const { return !options.labels.empty(); }
  /// Returns the shape of each argument in the first batch.
  ArrayRef<SmallVector<int64_t, 4>> getFirstShapes() const {
    return firstShapes;
  }

  /// Reads the batches in order until `visit` returns false.
  llvm::Error forEachBatch(function_ref<bool(const Batch &)> visit) const;

private:
  class Part;
  class LabelStream;
  llvm::Error findLabels();
  llvm::Error openPart(size_t index, Part &part, LabelStream &labels) const;
  llvm::Error scan();
  /// Narrows `part`, whose first sample is at `start`, to the range in use.
  void selectSamples(Part &part, int64_t start) const;

  DataOptions options;
  SmallVector<TensorSpec> arguments;
  std::vector<std::string> files;
  std::vector<std::string> labelFiles;
  /// The array of each data file that holds labels, if no other file does.
  std::string labelArray;
  SmallVector<SmallVector<int64_t, 4>> firstShapes;
  /// In all the files, and in the range in use.
  int64_t numStored = 0;
  int64_t numSamples = 0;
  int64_t numBatches = 0;
};

} // namespace mlir::qopt

#endif // QOPT_SUPPORT_DATASET_H
