//===- CacheKeys.h - What a measurement depends on --------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef QOPT_LIB_MODEL_CACHEKEYS_H
#define QOPT_LIB_MODEL_CACHEKEYS_H

#include "qopt/Model/ModelRunner.h"

namespace mlir::qopt {

/// Writes what `module` computes, and the names of its layers.
void describeModel(ModuleOp module, raw_ostream &os);

/// Writes what the `lower` pipeline of `runner`, if it has one, may read and
/// `describeModel` skips: properties, and attributes that upstream's passes are
/// free to drop.
void describeForLowering(const ModelRunner &runner, raw_ostream &os);

/// Hashes the batches as the model and the scorer see them.
FailureOr<uint64_t> hashData(const ModelRunner &runner);

/// Returns the start of a cache key for what is measured with `runner`. It
/// covers this build of qopt, the model, the batches with their labels, and the
/// evaluator, but not `result`. It reads all the data.
FailureOr<std::string> describeRun(const ModelRunner &runner);

} // namespace mlir::qopt

#endif // QOPT_LIB_MODEL_CACHEKEYS_H
