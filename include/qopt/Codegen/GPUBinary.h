//===- GPUBinary.h - From GPU kernels to device code ------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef QOPT_CODEGEN_GPUBINARY_H
#define QOPT_CODEGEN_GPUBINARY_H

#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "qopt/Target/GPUTarget.h"

#include <string>

namespace mlir::qopt {

/// Compiles the kernels of `modules`, as `qopt-gpu-outline` leaves them, to one
/// file of PTX, AMD assembly or SPIR-V, with an entry point named after each
/// kernel. The modules are not changed.
FailureOr<std::string> compileKernels(ArrayRef<gpu::GPUModuleOp> modules,
                                      const GPUTarget &target);

} // namespace mlir::qopt

#endif // QOPT_CODEGEN_GPUBINARY_H
