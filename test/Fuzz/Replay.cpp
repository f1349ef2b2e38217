//===- Replay.cpp - Stands in for libFuzzer, and runs each file once ------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "llvm/ADT/ArrayRef.h"
#include "llvm/Support/MemoryBuffer.h"
#include "llvm/Support/raw_ostream.h"

// NOLINTBEGIN(readability-identifier-naming): libFuzzer's names.
extern "C" int LLVMFuzzerInitialize(int *argc, char ***argv);
extern "C" int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);
// NOLINTEND(readability-identifier-naming)

int main(int argc, char **argv) {
  LLVMFuzzerInitialize(&argc, &argv);
  for (llvm::StringRef path : llvm::ArrayRef(argv, argc).drop_front()) {
    if (path.starts_with("-"))
      continue;
    llvm::errs() << "Running: " << path << '\n';
    auto file = llvm::MemoryBuffer::getFile(path);
    if (!file) {
      llvm::errs() << "error: " << file.getError().message() << '\n';
      return 1;
    }
    llvm::StringRef bytes = (*file)->getBuffer();
    LLVMFuzzerTestOneInput(bytes.bytes_begin(), bytes.size());
  }
  return 0;
}
