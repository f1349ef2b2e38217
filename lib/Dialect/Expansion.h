//===- Expansion.h - Bounds the work that a shape implies -------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

// A splat, a broadcast or an empty tensor takes a few bytes of IR whatever its
// shape, but codes and scales are computed for each of its positions.

#ifndef QOPT_LIB_DIALECT_EXPANSION_H
#define QOPT_LIB_DIALECT_EXPANSION_H

#include "llvm/ADT/ArrayRef.h"
#include "llvm/Support/MathExtras.h"

#include <algorithm>

namespace mlir::qopt {

/// The product of the extents, where 0 counts as 1: an empty tensor still has a
/// scale for each index of its other axes. Saturates.
inline uint64_t countPositions(llvm::ArrayRef<int64_t> shape) {
  uint64_t count = 1;
  for (int64_t extent : shape)
    count =
        llvm::SaturatingMultiply<uint64_t>(count, std::max<int64_t>(extent, 1));
  return count;
}

/// Whether a tensor that does not store its elements has too many to evaluate.
inline bool isTooLargeToExpand(llvm::ArrayRef<int64_t> shape) {
  return countPositions(shape) > uint64_t{1} << 32;
}

} // namespace mlir::qopt

#endif // QOPT_LIB_DIALECT_EXPANSION_H
