//===- DataSet.cpp - Samples streamed in batches --------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "qopt/Support/DataSet.h"

#include "Support/Errors.h"
#include "Support/Folder.h"
#include "Support/MatchArrays.h"
#include "qopt/Support/Job.h"
#include "qopt/Support/TensorFile.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/CheckedArithmetic.h"
#include "llvm/Support/FileSystem.h"
#include "llvm/Support/MathExtras.h"

#include <algorithm>

using namespace mlir;
using namespace mlir::qopt;
namespace fs = llvm::sys::fs;

static constexpr int64_t defaultBatchSize = 32;

SmallVector<std::pair<int64_t, int64_t>>
Batch::getCountedRanges(ArrayRef<int64_t> shape) const {
  int64_t numElements = llvm::product_of(shape);
  if (numElements == 0)
    return {};
  // Exporters add leading unit axes to use batched ops.
  while (size > 1 && !shape.empty() && shape.front() == 1)
    shape = shape.drop_front();

  int64_t numPositions = mask ? mask.getNumElements() : 0;
  bool isMasked =
      mask && !shape.empty() &&
      (shape.take_front(mask.getRank()) == mask.getShape() ||
       shape.front() == numPositions ||
       (shape.size() > 1 && shape[0] == 1 && shape[1] == numPositions));
  if (!isMasked) {
    bool hasSamples = !shape.empty() && shape.front() % size == 0;
    return {{0, hasSamples ? numElements / size * numValid : numElements}};
  }

  SmallVector<std::pair<int64_t, int64_t>> ranges;
  int64_t stride = numElements / numPositions;
  for (int64_t i = 0, e = numPositions / size * numValid; i < e; ++i) {
    if (mask.getDouble(i) == 0)
      continue;
    if (ranges.empty() || ranges.back().second != i * stride)
      ranges.emplace_back(i * stride, i * stride);
    ranges.back().second += stride;
  }
  return ranges;
}

/// Extends `rows` to `size` rows by repeating the last one. Unlike zeros, that
/// is a valid input, and it moves no range that the model computes.
static llvm::Expected<Tensor> padRows(const Tensor &rows, int64_t size) {
  SmallVector<int64_t, 4> shape(rows.getShape());
  if (shape.front() == size)
    return rows;
  size_t rowBytes = rows.getNumBytes() / shape.front();
  int64_t numMissing = size - std::exchange(shape.front(), size);
  llvm::Expected<Tensor> padded = Tensor::tryAllocate(rows.getDType(), shape);
  if (!padded)
    return padded;
  char *next =
      std::copy_n(rows.getData(), rows.getNumBytes(), padded->getData());
  for (int64_t i = 0; i < numMissing; ++i)
    next = std::copy_n(next - rowBytes, rowBytes, next);
  return padded;
}

//===----------------------------------------------------------------------===//
// One file of samples
//===----------------------------------------------------------------------===//

class DataSet::Part {
public:
  llvm::Error open(const DataSet &set, StringRef path) {
    llvm::Expected<TensorFile> file = TensorFile::open(path);
    if (!file)
      return file.takeError();
    auto indices =
        matchArrays(*file, set.arguments, set.options.inputs, set.labelArray);
    if (!indices)
      return indices.takeError();
    if (llvm::Error error = chooseBatchSize(set))
      return error;
    for (auto [index, spec] : llvm::zip(*indices, set.arguments)) {
      llvm::Expected<ArrayReader> reader = file->openArray(index);
      if (!reader)
        return reader.takeError();
      Column &column =
          columns.emplace_back(Column{std::move(*reader), &spec, {}});
      if (llvm::Error error = check(column))
        return withContext(column.reader.getOrigin(), std::move(error));
      if (isStacked(spec))
        continue;
      if (llvm::Error error = read(column, column.reader.getNumRows())
                                  .moveInto(column.constant))
        return error;
    }
    return findMask(set.options.mask, *file, *indices);
  }

  /// Uses only the samples from `first` up to `last` that the file has.
  void select(int64_t first, int64_t last) {
    begin = std::clamp<int64_t>(first, 0, numSamples);
    end = std::clamp(last, begin, numSamples);
  }

  /// Whether the next batch is before the samples in use.
  bool isSkipping() const { return numRead < begin; }
  bool isDone() const { return numRead == end; }

  llvm::Expected<Batch> readBatch() {
    Batch batch;
    batch.numValid =
        std::min(batchSize, (isSkipping() ? begin : end) - numRead);
    batch.size = isPadded ? batchSize : batch.numValid;
    numRead += batch.numValid;
    for (Column &column : columns) {
      Tensor &input = batch.inputs.emplace_back(column.constant);
      if (!input)
        if (llvm::Error error = read(column, batch.numValid).moveInto(input))
          return error;
    }
    if (maskIndex)
      batch.mask = batch.inputs[*maskIndex];
    return batch;
  }

  SmallVector<SmallVector<int64_t, 4>> getFirstShapes() const {
    SmallVector<SmallVector<int64_t, 4>> shapes;
    for (const Column &column : columns) {
      shapes.emplace_back(column.reader.getShape());
      if (!column.constant)
        shapes.back().front() =
            isPadded ? batchSize : std::min(batchSize, getNumSelected());
    }
    return shapes;
  }

  int64_t getNumSamples() const { return numSamples; }
  int64_t getNumSelected() const { return end - begin; }
  int64_t getNumBatches() const {
    return llvm::divideCeilSigned(getNumSelected(), batchSize);
  }

private:
  struct Column {
    ArrayReader reader;
    const TensorSpec *spec;
    /// The value of an argument that is the same for every batch.
    Tensor constant;
  };

  /// The first argument with an axis has the batch size as its first extent.
  llvm::Error chooseBatchSize(const DataSet &set) {
    const auto *first =
        llvm::find_if(set.arguments, [](const TensorSpec &spec) {
          return !spec.shape.empty();
        });
    if (first == set.arguments.end() || first->shape.front() == 0)
      return makeError("the function has no argument with an axis of samples");
    int64_t asked = set.options.batch;
    isPadded = first->shape.front() > 0;
    batchSize = asked > 0 ? asked : defaultBatchSize;
    if (isPadded)
      batchSize = first->shape.front();
    if (asked < 0)
      return makeError("expected a positive 'batch', but got {0}", asked);
    if (asked > 0 && asked != batchSize)
      return makeError("the function takes batches of {0}, but 'batch' is {1}",
                       batchSize, asked);
    return llvm::Error::success();
  }

  /// An argument whose first extent is not the batch size holds no samples.
  bool isStacked(const TensorSpec &spec) const {
    return !spec.shape.empty() &&
           (spec.shape.front() < 0 ||
            (isPadded && spec.shape.front() == batchSize));
  }

  llvm::Error check(const Column &column) {
    ArrayRef<int64_t> shape = column.reader.getShape();
    TensorSpec spec = *column.spec;
    if (llvm::Error error = checkConvertible(column.reader.getDType(), spec))
      return error;
    if (!isStacked(spec))
      return spec.matchesShape(shape)
                 ? llvm::Error::success()
                 : makeError("expected shape {0}, but got {1}",
                             formatShape(spec.shape), formatShape(shape));
    spec.shape.front() = -1;
    if (!spec.matchesShape(shape))
      return makeError("expected samples stacked to shape {0}, but got {1}",
                       formatShape(spec.shape), formatShape(shape));
    if (llvm::is_contained(shape, 0))
      return makeError("expected samples, but shape {0} is empty",
                       formatShape(shape));
    if (numSamples != 0 && shape.front() != numSamples)
      return makeError("expected {0} samples like the arrays before it, but "
                       "got {1}",
                       numSamples, shape.front());
    numSamples = shape.front();
    return llvm::Error::success();
  }

  llvm::Expected<Tensor> read(Column &column, int64_t numRows) const {
    llvm::Expected<Tensor> rows = column.reader.read(numRows);
    if (!rows)
      return rows;
    if (isPadded && isStacked(*column.spec))
      rows = padRows(*rows, batchSize);
    llvm::Expected<Tensor> input =
        rows ? convertTensor(*rows, *column.spec) : rows.takeError();
    if (!input)
      return withContext(column.reader.getOrigin(), input.takeError());
    return input;
  }

  llvm::Error findMask(StringRef mask, const TensorFile &file,
                       ArrayRef<size_t> indices) {
    if (mask.empty())
      return llvm::Error::success();
    SmallVector<std::string> names;
    for (auto [i, column] : llvm::enumerate(columns)) {
      if (column.constant)
        continue;
      const std::string &key = file.getNames()[indices[i]];
      if (mask == column.spec->name || mask == key || mask == std::to_string(i))
        maskIndex = i;
      names.push_back(column.spec->name.empty() ? key : column.spec->name);
      if (names.back().empty())
        names.back() = std::to_string(i);
    }
    if (maskIndex)
      return llvm::Error::success();
    return makeError("mask '{0}' is not an argument with samples{1}", mask,
                     suggest(mask, names));
  }

  std::vector<Column> columns;
  std::optional<size_t> maskIndex;
  int64_t batchSize = 1;
  bool isPadded = false;
  int64_t numSamples = 0;
  int64_t begin = 0;
  int64_t end = 0;
  int64_t numRead = 0;
};

//===----------------------------------------------------------------------===//
// Labels
//===----------------------------------------------------------------------===//

/// Follows the samples through one file of labels, or one for each data file.
class DataSet::LabelStream {
public:
  explicit LabelStream(const DataSet &set) : set(set) {}

  /// Prepares to read the labels of the data file at `index`.
  llvm::Error startPart(size_t index, const Part &part) {
    if (!set.hasLabels() || index >= set.labelFiles.size())
      return llvm::Error::success();
    llvm::Expected<TensorFile> file = TensorFile::open(set.labelFiles[index]);
    if (!file)
      return file.takeError();
    size_t array = 0;
    if (!set.labelArray.empty() || file->getNames().size() > 1)
      if (llvm::Error error =
              findArray(*file, set.labelArray.empty() ? "labels"
                                                      : set.labelArray.c_str())
                  .moveInto(array))
        return error;
    if (llvm::Error error = file->openArray(array).moveInto(reader))
      return error;
    if (isFloat(reader->getDType()))
      return makeError("{0}: expected integer labels, but got {1}",
                       reader->getOrigin(), getName(reader->getDType()));
    return isShared() ? llvm::Error::success() : expect(part.getNumSamples());
  }

  /// Checks one file of labels against the samples of all the data files.
  llvm::Error checkTotal() const {
    return isShared() ? expect(set.numStored) : llvm::Error::success();
  }

  llvm::Error read(Batch &batch) {
    if (!reader)
      return llvm::Error::success();
    if (reader->getNumRowsLeft() < batch.numValid)
      return makeError("{0} changed while it was read", reader->getOrigin());
    llvm::Expected<Tensor> rows = reader->read(batch.numValid);
    if (!rows)
      return rows.takeError();
    TensorSpec spec;
    spec.dtype = DType::Int64;
    spec.bitWidth = 64;
    spec.shape.assign(rows->getShape().begin(), rows->getShape().end());
    rows = convertTensor(*rows, spec);
    spec.shape.front() = batch.size;
    if (llvm::Error error = rows ? Tensor::tryAllocate(spec.dtype, spec.shape)
                                       .moveInto(batch.labels)
                                 : rows.takeError())
      return withContext(reader->getOrigin(), std::move(error));
    MutableArrayRef<int64_t> labels = batch.labels.getValues<int64_t>();
    llvm::fill(labels, kIgnoredLabel);
    llvm::copy(rows->getValues<int64_t>(), labels.begin());
    return llvm::Error::success();
  }

private:
  bool isShared() const {
    return set.hasLabels() && set.labelFiles.size() != set.files.size();
  }

  llvm::Error expect(int64_t count) const {
    if (!reader ||
        (!reader->getShape().empty() && reader->getNumRows() == count))
      return llvm::Error::success();
    return makeError("{0}: expected labels for {1} samples, but got shape {2}",
                     reader->getOrigin(), count,
                     formatShape(reader->getShape()));
  }

  const DataSet &set;
  std::optional<ArrayReader> reader;
};

//===----------------------------------------------------------------------===//
// DataSet
//===----------------------------------------------------------------------===//

llvm::Error DataSet::findLabels() {
  StringRef labels = options.labels;
  if (labels.empty())
    return llvm::Error::success();
  if (!fs::exists(labels) && !labels.contains('/') && !labels.contains('.')) {
    labelArray = options.labels;
    labelFiles = files;
    return llvm::Error::success();
  }
  if (llvm::Error error =
          listFiles(labels, {".npy", ".npz"}).moveInto(labelFiles))
    return error;
  if (labelFiles == files)
    labelArray = "labels";
  if (labelFiles.size() == 1 || labelFiles.size() == files.size())
    return llvm::Error::success();
  return makeError("expected {0} file(s) of labels in '{1}', one for each "
                   "file of data, but got {2}",
                   files.size(), labels, labelFiles.size());
}

llvm::Error DataSet::openPart(size_t index, Part &part,
                              LabelStream &labels) const {
  if (llvm::Error error = part.open(*this, files[index]))
    return error;
  return labels.startPart(index, part);
}

void DataSet::selectSamples(Part &part, int64_t start) const {
  int64_t first = options.firstSample - start;
  part.select(first, options.numSamples == 0
                         ? part.getNumSamples()
                         : llvm::checkedAdd(first, options.numSamples)
                               .value_or(part.getNumSamples()));
}

llvm::Error DataSet::scan() {
  if (options.firstSample < 0 || options.numSamples < 0)
    return makeError("a range of samples cannot be negative");
  LabelStream labels(*this);
  for (size_t index = 0; index < files.size(); ++index) {
    Part part;
    if (llvm::Error error = openPart(index, part, labels))
      return error;
    selectSamples(part, numStored);
    if (numSamples == 0)
      firstShapes = part.getFirstShapes();
    numStored += part.getNumSamples();
    numSamples += part.getNumSelected();
    numBatches += part.getNumBatches();
  }
  if (int64_t wanted = std::max<int64_t>(options.numSamples, 1);
      numSamples < wanted)
    return makeError("expected at least {0} samples in '{1}', but got {2}",
                     static_cast<uint64_t>(options.firstSample) + wanted,
                     options.data, numStored);
  return labels.checkTotal();
}

llvm::Expected<DataSet> DataSet::open(const DataOptions &options,
                                      ArrayRef<TensorSpec> arguments) {
  DataSet set;
  set.options = options;
  set.arguments.assign(arguments.begin(), arguments.end());
  if (llvm::Error error =
          listFiles(options.data, {".npy", ".npz"}).moveInto(set.files))
    return error;
  if (llvm::Error error = set.findLabels())
    return error;
  if (llvm::Error error = set.scan())
    return error;
  return set;
}

llvm::Error
DataSet::forEachBatch(function_ref<bool(const Batch &)> visit) const {
  LabelStream labels(*this);
  int64_t start = 0;
  for (size_t index = 0; index < files.size(); ++index) {
    Part part;
    if (llvm::Error error = openPart(index, part, labels))
      return error;
    selectSamples(part, start);
    start += part.getNumSamples();
    while (!part.isDone()) {
      if (llvm::Error error = checkCancelled())
        return error;
      bool isSkipped = part.isSkipping();
      llvm::Expected<Batch> batch = part.readBatch();
      if (llvm::Error error = batch ? labels.read(*batch) : batch.takeError())
        return error;
      if (!isSkipped && !visit(*batch))
        return llvm::Error::success();
    }
  }
  return llvm::Error::success();
}
