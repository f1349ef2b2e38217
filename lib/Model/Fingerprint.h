//===- Fingerprint.h - A hash of what a module computes ---------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef QOPT_LIB_MODEL_FINGERPRINT_H
#define QOPT_LIB_MODEL_FINGERPRINT_H

#include "mlir/IR/BuiltinOps.h"

#include <cstdint>

namespace mlir::qopt {

/// Hashes the ops, types and constants of `module`. The hash is the same on
/// every machine and after printing and parsing. It ignores what cannot change
/// the result of an analysis: locations, discardable attributes, observers, and
/// where and how often a constant is defined.
///
/// Upstream's OperationFingerPrint hashes addresses, so it cannot be saved.
uint64_t computeFingerprint(ModuleOp module);

} // namespace mlir::qopt

#endif // QOPT_LIB_MODEL_FINGERPRINT_H
