//===- LegalizeTypes.h - Types that a device has ----------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef QOPT_LIB_CODEGEN_GPU_LEGALIZETYPES_H
#define QOPT_LIB_CODEGEN_GPU_LEGALIZETYPES_H

#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "qopt/Target/GPUTarget.h"

namespace mlir::qopt {

/// Rewrites `kernel` to compute in the types that `target` has, with indices of
/// `indexBits`. A buffer keeps its bytes, but its argument may change type.
LogicalResult legalizeTypes(gpu::GPUFuncOp kernel, const GPUTarget &target,
                            unsigned indexBits);

} // namespace mlir::qopt

#endif // QOPT_LIB_CODEGEN_GPU_LEGALIZETYPES_H
