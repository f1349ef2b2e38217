//===- ShardFile.h - The results of one shard as a file ---------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef QOPT_LIB_MODEL_SHARDFILE_H
#define QOPT_LIB_MODEL_SHARDFILE_H

#include "llvm/ADT/MapVector.h"
#include "llvm/ADT/StringMap.h"
#include "llvm/Support/Error.h"

#include <string>
#include <vector>

namespace mlir::qopt {

/// The results of one shard, which are integers with a meaning for its pass.
///
/// A file is the line `qopt-shard VERSION CHECKSUM`, lines of `KEY=VALUE`, an
/// empty line, and the words in signed LEB128. The checksum is the BLAKE3 hash
/// of all that follows its line.
struct ShardFile {
  static constexpr int64_t kMaxCount = 1'000'000;
  static constexpr int64_t kLastRound = 2;

  /// Where it was read from, for diagnostics.
  std::string path;
  /// This is shard `index` of `count`, from 0.
  int64_t index = 0;
  int64_t count = 0;
  /// Work that depends on the merged results of a round is in the next one.
  int64_t round = 0;
  /// The keys other than `shard` and `round`. No entry has a line break.
  llvm::MapVector<std::string, std::string, llvm::StringMap<unsigned>> header;
  std::vector<int64_t> words;
};

/// Reads `K/N`, where K counts from 1, and returns whether it is valid.
bool parseShardPosition(llvm::StringRef text, int64_t &index, int64_t &count);

llvm::Expected<ShardFile> parseShard(llvm::StringRef bytes);
void printShard(const ShardFile &file, llvm::raw_ostream &os);

} // namespace mlir::qopt

#endif // QOPT_LIB_MODEL_SHARDFILE_H
