//===- Checkpoints.h - How far each trial has come --------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef QOPT_LIB_ANALYSIS_SENSITIVITY_CHECKPOINTS_H
#define QOPT_LIB_ANALYSIS_SENSITIVITY_CHECKPOINTS_H

#include "Analysis/Sensitivity/TrialRunner.h"

#include "Support/Cache.h"
#include "qopt/Analysis/OutputComparison.h"

#include <map>
#include <string>

namespace mlir::qopt {

/// The sums of one trial over the first batches of the data.
struct Tally {
  int64_t batches = 0;
  /// Of the model's output, or of the changed op's own.
  OutputComparison output;
  RelativeError local;
};

/// Holds the tallies of one model, data set and settings, and keeps them in the
/// cache.
class Checkpoints {
public:
  /// Reads all the data, if there is a cache, to know it again.
  static FailureOr<Checkpoints> open(const Subject &subject, ModuleOp reference,
                                     Metric metric);

  /// Returns the key of a trial.
  static std::string getKey(const Changes &changes, bool isLocal);

  /// Returns a tally, which lives as long as this object. It starts as the
  /// cache has it.
  Tally &get(const std::string &key);

  /// Writes a tally to the cache. If that fails, it warns and stops caching.
  void save(const std::string &key);

private:
  Checkpoints(Cache cache, Location loc) : cache(std::move(cache)), loc(loc) {}

  Cache cache;
  Location loc;
  /// What all keys in the cache start with.
  std::string prefix;
  std::map<std::string, Tally> tallies;
};

} // namespace mlir::qopt

#endif // QOPT_LIB_ANALYSIS_SENSITIVITY_CHECKPOINTS_H
