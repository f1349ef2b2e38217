//===- TensorFileTarget.cpp - NumPy's .npy and .npz files -----------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Targets.h"

#include "qopt/Support/TensorFile.h"
#include "llvm/Support/MathExtras.h"
#include "llvm/Support/raw_ostream.h"

#include <sys/mman.h>

using namespace mlir;
using namespace mlir::qopt;
using namespace mlir::qopt::fuzz;

namespace {
/// A file in memory, since the readers take paths.
class MemoryFile {
public:
  raw_ostream &getStream() { return os; }
  std::string getPath() {
    os.flush();
    return "/proc/self/fd/" + std::to_string(descriptor);
  }

private:
  int descriptor = memfd_create("qopt-fuzz", 0);
  llvm::raw_fd_ostream os{descriptor, /*shouldClose=*/true};
};
} // namespace

static StringRef getBytes(const Tensor &tensor) {
  return {tensor.getData(), tensor.getNumBytes()};
}

static void checkWrittenAgain(const Tensor &tensor) {
  MemoryFile file;
  writeNpy(tensor, file.getStream());
  Tensor again = readBack(readTensor(file.getPath()));
  require(again.getDType() == tensor.getDType() &&
              again.getShape() == tensor.getShape() &&
              getBytes(again) == getBytes(tensor),
          "the array reads back");
}

static void checkReadInPieces(ArrayReader reader, const Tensor &whole) {
  std::string bytes;
  while (int64_t left = reader.getNumRowsLeft())
    bytes += getBytes(readBack(reader.read(left - left / 2)));
  require(bytes == getBytes(whole), "pieces make up the whole array");
}

/// Only between codes of 8 bits may a conversion change the sign.
static void checkConversions(const Tensor &tensor) {
  for (DType dtype : {DType::Int8, DType::Int32, DType::Float32}) {
    TensorSpec spec;
    spec.dtype = dtype;
    spec.bitWidth = 8 * getByteWidth(dtype);
    spec.shape.assign(tensor.getShape());
    std::optional<Tensor> converted = accept(convertTensor(tensor, spec));
    if (!converted || isFloat(dtype) ||
        (dtype == DType::Int8 && tensor.getDType() == DType::UInt8))
      continue;
    for (int64_t i = 0, e = tensor.getNumElements(); i < e; ++i)
      require(converted->getDouble(i) == tensor.getDouble(i),
              "a conversion keeps integers");
  }
}

static bool checkArray(const TensorFile &file, size_t index) {
  std::optional<ArrayReader> reader = accept(file.openArray(index));
  if (!reader)
    return false;
  // A small archive may hold, or claim to hold, an array of gigabytes.
  constexpr int64_t kMaxElements = 1 << 16;
  if (llvm::product_of(reader->getShape()) > kMaxElements)
    return true;
  std::optional<Tensor> tensor = accept(reader->readAll());
  if (!tensor)
    return false;
  checkWrittenAgain(*tensor);
  checkReadInPieces(readBack(file.openArray(index)), *tensor);
  checkConversions(*tensor);
  return true;
}

bool fuzz::fuzzTensorFile(StringRef input) {
  MemoryFile memory;
  memory.getStream() << input;
  std::optional<TensorFile> file = accept(TensorFile::open(memory.getPath()));
  if (!file)
    return false;
  bool isAccepted = true;
  for (size_t index = 0; index < file->getNames().size(); ++index)
    isAccepted &= checkArray(*file, index);
  return isAccepted;
}
