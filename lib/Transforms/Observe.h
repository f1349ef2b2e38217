//===- Observe.h - Gathers statistics by running ----------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef QOPT_LIB_TRANSFORMS_OBSERVE_H
#define QOPT_LIB_TRANSFORMS_OBSERVE_H

#include "Model/Shards.h"
#include "qopt/Model/ModelRunner.h"
#include "qopt/Numerics/Statistics.h"
#include "llvm/ADT/StringMap.h"

namespace mlir::qopt {

/// Statistics by the name of their observer. One that the run cannot reach has
/// no entry.
using Observations = llvm::StringMap<Statistics>;

/// Runs the model on all its data, for the observers called `names`.
FailureOr<Observations> observe(const ModelRunner &runner,
                                ArrayRef<StringRef> names);

/// Runs the model on this shard's share of the batches, and saves what it saw.
LogicalResult observeShard(const ModelRunner &runner, ArrayRef<StringRef> names,
                           Shards &shards);

/// Returns the very bits that `observe` would, without running the model.
FailureOr<Observations> mergeObservations(const ModelRunner &runner,
                                          ArrayRef<StringRef> names,
                                          const Shards &shards);

} // namespace mlir::qopt

#endif // QOPT_LIB_TRANSFORMS_OBSERVE_H
