//===- TensorFile.h - NumPy's .npy and .npz files ---------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef QOPT_SUPPORT_TENSORFILE_H
#define QOPT_SUPPORT_TENSORFILE_H

#include "qopt/Support/Tensor.h"
#include "llvm/Support/Error.h"

#include <memory>
#include <string>
#include <vector>

namespace mlir::qopt {

namespace detail {
class ByteSource;
} // namespace detail

/// Reads an array from start to end, some indices of its first axis ("rows") at
/// a time. What it returns is row-major and in the host's byte order, whatever
/// the file holds.
class ArrayReader {
public:
  ArrayReader(ArrayReader &&) noexcept;
  ArrayReader &operator=(ArrayReader &&) noexcept;
  ~ArrayReader();

  /// Names the file, and the array in it, for messages.
  StringRef getOrigin() const { return origin; }
  DType getDType() const { return dtype; }
  ArrayRef<int64_t> getShape() const { return shape; }
  /// Counts a scalar as one row.
  int64_t getNumRows() const { return shape.empty() ? 1 : shape.front(); }
  int64_t getNumRowsLeft() const { return getNumRows() - nextRow; }

  llvm::Expected<Tensor> read(int64_t numRows);
  llvm::Expected<Tensor> readAll() { return read(getNumRowsLeft()); }

private:
  friend class TensorFile;

  ArrayReader();
  /// Reads the header of the .npy data in `source`. Errors start with `origin`.
  static llvm::Expected<ArrayReader>
  open(std::unique_ptr<detail::ByteSource> source, std::string origin);
  llvm::Error readHeader();
  llvm::Error readRows(int64_t numRows, const Tensor &rows);
  llvm::Error readColumnMajor(int64_t numRows, char *destination);
  llvm::Error fillWindow();

  std::unique_ptr<detail::ByteSource> source;
  std::string origin;
  DType dtype = DType::Float32;
  SmallVector<int64_t, 4> shape;
  bool isColumnMajor = false;
  bool isByteSwapped = false;
  uint64_t dataOffset = 0;
  uint64_t rowBytes = 0;
  int64_t nextRow = 0;
  /// Rows of a column-major array that were gathered ahead, and their range.
  Tensor window;
  int64_t windowBegin = 0;
  int64_t windowEnd = 0;
};

/// A .npy file, which holds one unnamed array, or a .npz archive. The contents
/// tell which, not the extension.
class TensorFile {
public:
  static llvm::Expected<TensorFile> open(StringRef path);

  StringRef getPath() const { return path; }
  bool isArchive() const { return archive != nullptr; }
  /// Returns the names of the arrays in the order they were saved.
  ArrayRef<std::string> getNames() const { return names; }
  llvm::Expected<ArrayReader> openArray(size_t index) const;

private:
  llvm::Error openArchive();

  std::string path;
  std::shared_ptr<void> archive;
  std::vector<std::string> names;
  /// The position of each array among the members of the archive.
  std::vector<uint64_t> members;
};

/// Reads a .npy file, or a .npz file with one array.
llvm::Expected<Tensor> readTensor(StringRef path);

/// Writes `tensor` in .npy format, bf16 as its bits in a uint16.
void writeNpy(const Tensor &tensor, raw_ostream &os);

} // namespace mlir::qopt

#endif // QOPT_SUPPORT_TENSORFILE_H
