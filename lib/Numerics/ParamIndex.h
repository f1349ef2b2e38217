//===- ParamIndex.h - Which scale serves an element -------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef QOPT_LIB_NUMERICS_PARAMINDEX_H
#define QOPT_LIB_NUMERICS_PARAMINDEX_H

#include "qopt/Numerics/Scheme.h"
#include "llvm/ADT/STLExtras.h"
#include "llvm/Support/MathExtras.h"

namespace mlir::qopt {

/// Returns the position among the parameters of those that serve the element at
/// a row-major `offset`. `tile` is from `Granularity::getTile`.
inline int64_t getParamIndex(int64_t offset, llvm::ArrayRef<int64_t> shape,
                             llvm::ArrayRef<int64_t> tile) {
  int64_t index = 0;
  int64_t stride = 1;
  for (auto [extent, size] : llvm::reverse(llvm::zip_equal(shape, tile))) {
    if (size != Granularity::kWhole) {
      index += offset % extent / size * stride;
      stride *= llvm::divideCeilSigned(extent, size);
    }
    offset /= extent;
  }
  return index;
}

} // namespace mlir::qopt

#endif // QOPT_LIB_NUMERICS_PARAMINDEX_H
