//===- InputFiles.cpp - The files that feed one call ----------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Support/InputFiles.h"

#include "Support/Errors.h"
#include "Support/MatchArrays.h"
#include "qopt/Support/TensorFile.h"

using namespace mlir;
using namespace mlir::qopt;

/// Reads one array of `file` as the value of an argument.
static llvm::Expected<Tensor> readInput(const TensorFile &file, size_t array,
                                        const TensorSpec &spec) {
  llvm::Expected<ArrayReader> reader = file.openArray(array);
  if (!reader)
    return reader.takeError();
  // An array that cannot serve may also be too large to read.
  if (!spec.matchesShape(reader->getShape()))
    return makeError("{0}: expected shape {1}, but got {2}",
                     reader->getOrigin(), formatShape(spec.shape),
                     formatShape(reader->getShape()));
  if (llvm::Error error = checkConvertible(reader->getDType(), spec))
    return withContext(reader->getOrigin(), std::move(error));
  llvm::Expected<Tensor> tensor = reader->readAll();
  if (!tensor)
    return tensor;
  tensor = convertTensor(*tensor, spec);
  if (!tensor)
    return withContext(reader->getOrigin(), tensor.takeError());
  return tensor;
}

llvm::Error qopt::readInputs(ArrayRef<std::string> paths,
                             ArrayRef<TensorSpec> specs,
                             SmallVector<Tensor> &inputs) {
  size_t perFile = paths.size() == 1 ? specs.size() : 1;
  auto wrongCount = [&] {
    return makeError("expected {0} input file(s), one for each argument, "
                     "but got {1}",
                     specs.size(), paths.size());
  };
  if (perFile == 0 || paths.size() * perFile != specs.size())
    return wrongCount();
  for (StringRef path : paths) {
    llvm::Expected<TensorFile> file = TensorFile::open(path);
    if (!file)
      return file.takeError();
    if (perFile > 1 && !file->isArchive())
      return wrongCount();
    auto arrays = matchArrays(*file, specs.slice(inputs.size(), perFile), {});
    if (!arrays)
      return arrays.takeError();
    for (size_t array : *arrays) {
      llvm::Expected<Tensor> input =
          readInput(*file, array, specs[inputs.size()]);
      if (!input)
        return withContext("input " + Twine(inputs.size()), input.takeError());
      inputs.push_back(*input);
    }
  }
  return llvm::Error::success();
}
