//===- ModelFile.cpp - Opens the IR that a tool is given ------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "qopt/Support/ModelFile.h"

#include "qopt/Support/Errors.h"
#include "llvm/Support/ConvertUTF.h"

using namespace mlir;

llvm::Expected<std::unique_ptr<llvm::MemoryBuffer>>
qopt::openModel(StringRef path) {
  // Bytecode aligns its blobs relative to the start of the file.
  auto buffer = llvm::MemoryBuffer::getFileOrSTDIN(
      path, /*IsText=*/false, /*RequiresNullTerminator=*/true,
      llvm::Align(4096));
  if (!buffer)
    return makeError("cannot open '{0}': {1}", path,
                     describe(buffer.getError()));
  StringRef text = (*buffer)->getBuffer();
  StringRef name = (*buffer)->getBufferIdentifier();
  if (text.consume_front("\xEF\xBB\xBF"))
    return llvm::MemoryBuffer::getMemBufferCopy(text, name);
  ArrayRef<char> bytes(text.data(), text.size());
  if (!llvm::hasUTF16ByteOrderMark(bytes))
    return std::move(*buffer);
  std::string converted;
  if (!llvm::convertUTF16ToUTF8String(bytes, converted))
    return makeError("'{0}' starts as UTF-16, but is not", path);
  return llvm::MemoryBuffer::getMemBufferCopy(converted, name);
}
