//===- ShardTarget.cpp - The results of a shard ---------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Targets.h"

#include "Model/ShardFile.h"
#include "Support/Digest.h"

#include <tuple>

using namespace mlir;
using namespace mlir::qopt;
using namespace mlir::qopt::fuzz;

static auto getContents(const ShardFile &file) {
  return std::tuple(file.index, file.count, file.round, file.words,
                    llvm::to_vector(file.header));
}

bool fuzz::fuzzShard(StringRef input) {
  // No mutation keeps a checksum, so an input without one gets the right one.
  std::string bytes = input.str();
  if (!input.starts_with("qopt"))
    bytes.insert(0, "qopt-shard 1 " + getDigest(input) + "\n");
  std::optional<ShardFile> file = accept(parseShard(bytes));
  if (!file)
    return false;
  std::string text;
  llvm::raw_string_ostream os(text);
  printShard(*file, os);
  require(getContents(readBack(parseShard(text))) == getContents(*file),
          "the shard reads back");
  return true;
}
