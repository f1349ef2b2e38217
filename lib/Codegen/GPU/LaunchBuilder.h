//===- LaunchBuilder.h - Builds kernels among tensor ops --------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef QOPT_LIB_CODEGEN_GPU_LAUNCHBUILDER_H
#define QOPT_LIB_CODEGEN_GPU_LAUNCHBUILDER_H

#include "Conversion/ExprBuilder.h"
#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "qopt/Target/GPUTarget.h"

/// An op on tensors becomes a kernel by a local rewrite: take the buffers of
/// its operands, allocate those of its results, build a launch, and replace the
/// op by the wrapped buffers. A buffer is a `memref<?xi8>` of row-major
/// elements, and is not written again once it is wrapped.
///
/// A kernel may use any value of the host, and may itself call `getBuffer`,
/// `viewBuffer` and `getExtent`. Outlining makes arguments of those, so an
/// `index` that is computed before the launch costs the kernel nothing.
namespace mlir::qopt {

/// The type that holds a tensor's `element` in memory: i8 for anything of a
/// byte or less, i16 for bf16 and i64 for `index`.
Type getMemoryType(Type element);

/// The product of `sizes`.
Value getProduct(ExprBuilder &b, ArrayRef<OpFoldResult> sizes);

/// The buffer that holds `tensor`.
Value getBuffer(ExprBuilder &b, Value tensor);
/// A new buffer for `sizes` of `element`, with undefined contents.
Value allocateBuffer(ExprBuilder &b, ArrayRef<OpFoldResult> sizes,
                     Type element);
/// The tensor of `type` and `sizes` that `buffer` holds.
Value wrapBuffer(ExprBuilder &b, Value buffer, Type type,
                 ArrayRef<OpFoldResult> sizes);
/// `buffer` as a `memref<?xT>`, for a memory type or a vector `T`.
Value viewBuffer(ExprBuilder &b, Value buffer, Type element);

/// The `element` at `index` of `buffer`, counted in such elements. It may be a
/// vector of 32-bit lanes, which makes one wide load.
Value loadElement(ExprBuilder &b, Value buffer, Type element, Value index);
void storeElement(ExprBuilder &b, Value value, Value buffer, Value index);

/// Fails the call unless `target`, which limits the loop iterations of a
/// thread, allows `count` of them to the kernel or op called `name`.
void assertLoopsFit(ExprBuilder &host, const GPUTarget &target, Value count,
                    StringRef name);

/// Builds the body of a kernel on a one-dimensional grid.
class LaunchBuilder : public ExprBuilder {
public:
  /// Inserts a launch at `host`'s insertion point and builds inside it. The
  /// count of `blocks` is clamped to [1, kMaxBlocks], so the body must stride.
  /// `name` goes into the kernel's name.
  LaunchBuilder(ExprBuilder &host, StringRef name, Value blocks,
                int64_t threads);

  gpu::LaunchOp getLaunch() const { return launch; }
  Value getThreadId() { return launch.getThreadIds().x; }
  Value getBlockId() { return launch.getBlockIds().x; }
  Value getNumBlocks() { return launch.getGridSize().x; }
  int64_t getNumThreads() const { return threads; }

  /// A `memref` of `count` elements that the threads of a block share.
  Value allocateShared(int64_t count, Type element);

  using Body = function_ref<void(Value index)>;
  /// Shares out [0, count) among all threads, neighbours taking neighbours.
  void forEachInGrid(Value count, Body body);
  /// Shares out [0, count) among the blocks.
  void forEachBlock(Value count, Body body);

  /// An `scf.for`, whose carried values start as `initial`.
  SmallVector<Value>
  loop(Term begin, Term end, Term step, ValueRange initial,
       function_ref<SmallVector<Value>(Value index, ValueRange carried)> body);
  /// An `scf.if` with no results.
  void when(Value condition, function_ref<void()> then,
            function_ref<void()> otherwise = nullptr);

private:
  gpu::LaunchOp launch;
  int64_t threads;
};

} // namespace mlir::qopt

#endif // QOPT_LIB_CODEGEN_GPU_LAUNCHBUILDER_H
