//===- Deallocate.cpp - Frees each buffer after its last use --------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// Upstream's deallocation compares each pair of buffers in a block, so its time
// is quadratic in a model's layers. It is needed only where the owner of a
// buffer depends on the path taken, and most models have no such place.
//
//===----------------------------------------------------------------------===//

#include "Codegen/Common/PassSupport.h"

#include "mlir/Dialect/Bufferization/Pipelines/Passes.h"
#include "mlir/Dialect/Bufferization/Transforms/Passes.h"
#include "mlir/Pass/PassManager.h"
#include "llvm/ADT/MapVector.h"

namespace mlir::qopt {
#define GEN_PASS_DEF_QOPTCPUDEALLOCATE
#include "qopt/Codegen/Passes.h.inc"
} // namespace mlir::qopt

using namespace mlir;
using namespace mlir::qopt;

static bool hasBuffer(TypeRange types) {
  return llvm::any_of(types, llvm::IsaPred<BaseMemRefType>);
}

static bool makesBuffer(Operation *op) {
  return isa<memref::AllocOp, bufferization::CloneOp>(op);
}

/// Whether each buffer that `op` gives is plainly new, a view, or not from the
/// heap, and whether it is done with those it takes when it ends.
static bool hasPlainOwnership(Operation *op) {
  for (Region &region : op->getRegions())
    if (region.getBlocks().size() > 1 ||
        (!region.empty() && !isa<func::FuncOp>(op) &&
         hasBuffer(region.getArgumentTypes())))
      return false;
  if (makesBuffer(op) || isa<ViewLikeOpInterface, memref::AllocaOp,
                             memref::GetGlobalOp, func::ReturnOp>(op))
    return true;
  if (!hasBuffer(op->getOperandTypes()))
    return !hasBuffer(op->getResultTypes());
  return !op->hasTrait<OpTrait::IsTerminator>() &&
         !isa<memref::DeallocOp, bufferization::DeallocOp,
              memref::ExtractAlignedPointerAsIndexOp>(op) &&
         llvm::all_of(op->getResultTypes(), [](Type type) {
           return type.isIntOrIndexOrFloat() ||
                  isa<VectorType, ComplexType>(type);
         });
}

static void freeAfterLastUses(func::FuncOp function) {
  // For each buffer from the heap, and each view of one, that buffer.
  DenseMap<Value, Value> allocations;
  // Each is in the block of its buffer.
  llvm::MapVector<Value, Operation *> lastUsers;
  function.walk<WalkOrder::PreOrder>([&](Operation *op) {
    for (Value operand : op->getOperands())
      if (Value buffer = allocations.lookup(operand))
        lastUsers[buffer] = buffer.getParentBlock()->findAncestorOpInBlock(*op);
    if (makesBuffer(op)) {
      allocations[op->getResult(0)] = op->getResult(0);
      lastUsers[op->getResult(0)] = op;
    } else if (auto view = dyn_cast<ViewLikeOpInterface>(op)) {
      if (Value buffer = allocations.lookup(view.getViewSource()))
        allocations[view.getViewDest()] = buffer;
    }
  });

  // The caller frees each result, so each needs a buffer of its own.
  Operation *exit = function.front().getTerminator();
  OpBuilder builder(exit);
  DenseSet<Value> returned;
  for (OpOperand &result : exit->getOpOperands()) {
    Value buffer = allocations.lookup(result.get());
    if (isa<BaseMemRefType>(result.get().getType()) &&
        (!buffer || !returned.insert(buffer).second))
      result.set(bufferization::CloneOp::create(builder, exit->getLoc(),
                                                result.get()));
  }
  for (auto [buffer, user] : lastUsers) {
    if (returned.contains(buffer))
      continue;
    builder.setInsertionPointAfter(user);
    memref::DeallocOp::create(builder, buffer.getLoc(), buffer);
  }
}

namespace {
struct DeallocatePass : qopt::impl::QOptCPUDeallocateBase<DeallocatePass> {
  void runOnOperation() override {
    ModuleOp module = getOperation();
    if (llvm::all_of(collectOps<Operation *>(module), hasPlainOwnership)) {
      for (func::FuncOp function : collectOps<func::FuncOp>(module))
        if (!function.isExternal())
          freeAfterLastUses(function);
      return;
    }
    OpPassManager general(ModuleOp::getOperationName());
    bufferization::buildBufferDeallocationPipeline(general, {});
    general.addNestedPass<func::FuncOp>(
        bufferization::createOptimizeAllocationLivenessPass());
    if (failed(runPipeline(general, module)))
      signalPassFailure();
  }
};
} // namespace
