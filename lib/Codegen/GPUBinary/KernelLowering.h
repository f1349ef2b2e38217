//===- KernelLowering.h - One kernel for every kind of GPU ------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef QOPT_LIB_CODEGEN_GPUBINARY_KERNELLOWERING_H
#define QOPT_LIB_CODEGEN_GPUBINARY_KERNELLOWERING_H

#include "Conversion/ExprBuilder.h"
#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "mlir/IR/BuiltinOps.h"
#include "qopt/Target/GPUTarget.h"

#include <string>

namespace mlir::qopt {

/// Replaces the ops of a kernel that depend on the device or on how arguments
/// are passed. Upstream's patterns then convert its arithmetic and its control
/// flow. Upstream's own GPU conversions would pass a dynamic memref as a
/// descriptor, number Vulkan's bindings by first use, and call device
/// libraries.
class KernelLowering {
public:
  virtual ~KernelLowering() = default;

protected:
  /// What a thread can ask of the device; launches have one dimension.
  enum class Query : uint8_t {
    ThreadId,
    BlockId,
    GridSize,
    LaneId,
    SubgroupId,
    SubgroupSize,
    NumSubgroups
  };

  explicit KernelLowering(gpu::GPUFuncOp kernel) : kernel(kernel) {}

  /// Replaces all `gpu` and `memref` ops, and removes the final `gpu.return`.
  /// After this, the kernel's buffers have no uses.
  LogicalResult lowerDeviceOps();

  int32_t getBlockSize() { return kernel.getKnownBlockSize()->front(); }
  bool isWritten(BlockArgument buffer);

  /// The answer to `what`, as an i32.
  virtual Value query(ExprBuilder &b, Query what) = 0;
  virtual Value load(ExprBuilder &b, Value buffer, Value index) = 0;
  virtual void store(ExprBuilder &b, Value value, Value buffer,
                     Value index) = 0;
  /// Waits for the block, and orders its accesses to memory.
  virtual void barrier(ExprBuilder &b) = 0;
  /// The `value` of lane `operand`, or of this lane's number xor `operand`.
  virtual Value shuffle(ExprBuilder &b, Value value, Value operand,
                        bool isXor) = 0;
  /// The reduction of `value` over the subgroup, in all its lanes.
  virtual Value reduce(ExprBuilder &b, Value value,
                       gpu::AllReduceOperation kind) = 0;

  gpu::GPUFuncOp kernel;

private:
  LogicalResult lower(Operation *op);
};

/// These consume the `gpu.module`s in `module`, whose arithmetic is legal.
FailureOr<std::string> emitSPIRV(ModuleOp module, const GPUTarget &target);
FailureOr<std::string> emitNative(ModuleOp module, const GPUTarget &target);

} // namespace mlir::qopt

#endif // QOPT_LIB_CODEGEN_GPUBINARY_KERNELLOWERING_H
