//===- ModelFile.cpp - Opens the IR that a tool is given ------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Support/ModelFile.h"

#include "Support/Errors.h"
#include "Support/ModelNesting.h"
#include "Support/Text.h"
#include "mlir/Bytecode/BytecodeReader.h"

using namespace mlir;

llvm::Expected<std::unique_ptr<llvm::MemoryBuffer>>
qopt::prepareModel(std::unique_ptr<llvm::MemoryBuffer> buffer) {
  if (isBytecode(*buffer))
    return buffer;
  StringRef name = buffer->getBufferIdentifier();
  std::string converted;
  StringRef text = decodeText(buffer->getBuffer(), converted);
  if (text.starts_with("\x93NUMPY") || text.starts_with("PK\3\4"))
    return makeError(
        "expected MLIR in '{0}', but it is a NumPy file or a ZIP archive",
        name);
  if (llvm::hasUTF16ByteOrderMark({text.data(), text.size()}))
    return makeError("'{0}' starts as UTF-16, but is not", name);
  if (llvm::Error error = checkNesting(text))
    return withContext("in '" + name + "'", std::move(error));
  if (text.data() == buffer->getBufferStart())
    return buffer;
  return llvm::MemoryBuffer::getMemBufferCopy(text, name);
}

llvm::Expected<std::unique_ptr<llvm::MemoryBuffer>>
qopt::openModel(StringRef path) {
  // Bytecode aligns its blobs relative to the start of the file.
  auto buffer = llvm::MemoryBuffer::getFileOrSTDIN(
      path, /*IsText=*/false, /*RequiresNullTerminator=*/true,
      llvm::Align(4096));
  if (!buffer)
    return makeError("cannot open '{0}': {1}", path,
                     describe(buffer.getError()));
  return prepareModel(std::move(*buffer));
}
