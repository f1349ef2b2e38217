//===- Files.cpp - The outputs of qopt-run --------------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Files.h"

#include "Support/Errors.h"
#include "qopt/Support/TensorFile.h"

#include <charconv>

using namespace mlir;
using namespace mlir::qopt;

/// Prints the shortest digits that read back as the same value.
static void printElement(const Tensor &tensor, int64_t index, raw_ostream &os) {
  char text[32];
  auto print = [&](auto value) {
    os.write(text, std::to_chars(text, std::end(text), value).ptr - text);
  };
  if (tensor.getDType() == DType::Float64)
    print(tensor.getDouble(index));
  else if (isFloat(tensor.getDType()))
    print(static_cast<float>(tensor.getDouble(index)));
  else if (isSignedInteger(tensor.getDType()))
    print(tensor.getInteger(index));
  else
    print(static_cast<uint64_t>(tensor.getInteger(index)));
}

/// Prints the axes from `axis` on as nested lists, one innermost list a line.
static void printAxis(const Tensor &tensor, int64_t axis, int64_t &index,
                      raw_ostream &os) {
  if (axis == tensor.getRank())
    return printElement(tensor, index++, os);
  os << '[';
  for (int64_t i = 0; i < tensor.getShape()[axis]; ++i) {
    if (i > 0 && axis + 1 == tensor.getRank())
      os << ", ";
    else if (i > 0)
      (os << ",\n").indent(axis + 1);
    printAxis(tensor, axis + 1, index, os);
  }
  os << ']';
}

static void printResults(ArrayRef<Tensor> results, raw_ostream &os) {
  for (auto [i, result] : llvm::enumerate(results)) {
    os << "result " << i << ": " << getName(result.getDType()) << ' '
       << formatShape(result.getShape()) << '\n';
    int64_t index = 0;
    printAxis(result, 0, index, os);
    os << '\n';
  }
}

llvm::Error qopt::createOutputs(ArrayRef<std::string> paths,
                                OutputFiles &outputs) {
  for (StringRef path : paths) {
    if (path != "-" && path != "/dev/null" && llvm::count(paths, path) > 1)
      return makeError("'{0}' is given for more than one result", path);
    if (path.ends_with_insensitive(".npz"))
      return makeError(
          "'{0}' names an archive, but each result is written as a .npy file",
          path);
    if (llvm::Error error =
            OutputFile::create(path).moveInto(outputs.emplace_back()))
      return error;
  }
  return llvm::Error::success();
}

llvm::Error qopt::writeResults(ArrayRef<Tensor> results, OutputFiles &outputs) {
  if (outputs.empty())
    return writeFile("-", [&](raw_ostream &os) { printResults(results, os); });
  for (auto [result, output] : llvm::zip(results, outputs))
    writeNpy(result, output->os());
  return OutputFile::commitAll(outputs);
}
