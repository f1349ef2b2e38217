//===- Shards.h - Results of one job from many machines ---------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef QOPT_LIB_MODEL_SHARDS_H
#define QOPT_LIB_MODEL_SHARDS_H

#include "Model/ShardFile.h"
#include "qopt/Model/ModelRunner.h"
#include "qopt/Support/OutputFile.h"

#include <memory>
#include <string>
#include <vector>

namespace mlir::qopt {

/// The pass options `QOpt_ShardOptions`.
struct ShardOptions {
  /// This run is shard `index` of `count`, from 0, or no shard if `count` is 0.
  int64_t index = 0;
  int64_t count = 0;
  std::string output;
  /// Files of other shards, or folders of them.
  std::vector<std::string> merge;

  static llvm::Expected<ShardOptions> parse(StringRef shard, StringRef output,
                                            ArrayRef<std::string> merge);

  bool isShard() const { return count != 0; }
  bool isUsed() const { return isShard() || !merge.empty(); }
};

/// Writes the file of this run's shard and reads those of others, making sure
/// that all belong to one job. Every failure has been reported as a diagnostic.
class Shards {
public:
  /// The job is `pass` on the model and data of `runner`, which are read whole.
  static FailureOr<Shards> open(const ShardOptions &options, StringRef pass,
                                const ModelRunner &runner);

  /// Sets a further thing that the results depend on. A file with another
  /// `value` is refused as "made with `difference`", or else by both values.
  void require(StringRef key, StringRef value, StringRef difference = "");
  /// As `require`, for a text of any length.
  void requireDigest(StringRef key, StringRef text, StringRef difference);

  bool hasRound(int64_t round) const;
  /// Returns each shard of `round` once, in order.
  FailureOr<std::vector<const ShardFile *>> getRound(int64_t round) const;
  /// Reports that the words of `file` are not what its header promises.
  LogicalResult refuseWords(const ShardFile &file) const;

  /// Writes the results of this run's shard.
  LogicalResult save(int64_t round, ArrayRef<int64_t> words);

  const ShardOptions &getOptions() const { return options; }

private:
  struct Requirement {
    std::string key;
    std::string value;
    std::string difference;
  };

  Shards(ShardOptions options, Location loc)
      : options(std::move(options)), loc(loc) {}

  llvm::Error check(const ShardFile &file) const;

  ShardOptions options;
  Location loc;
  /// The CPU that code is generated for, if that depends on the machine.
  std::string cpu;
  std::vector<Requirement> requirements;
  std::vector<ShardFile> files;
  std::unique_ptr<OutputFile> output;
};

} // namespace mlir::qopt

#endif // QOPT_LIB_MODEL_SHARDS_H
