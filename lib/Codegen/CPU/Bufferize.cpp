//===- Bufferize.cpp - Tensors to buffers ---------------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Codegen/Common/PassSupport.h"

#include "mlir/Dialect/Bufferization/Transforms/OneShotAnalysis.h"
#include "mlir/Dialect/Bufferization/Transforms/OneShotModuleBufferize.h"
#include "mlir/Dialect/Linalg/Utils/Utils.h"
#include "mlir/Dialect/MemRef/Utils/MemRefUtils.h"

namespace mlir::qopt {
#define GEN_PASS_DEF_QOPTCPUBUFFERIZE
#include "qopt/Codegen/Passes.h.inc"
} // namespace mlir::qopt

using namespace mlir;
using namespace mlir::qopt;
using namespace mlir::bufferization;

static OneShotBufferizationOptions getOptions() {
  OneShotBufferizationOptions options;
  options.bufferizeFunctionBoundaries = true;
  options.allowReturnAllocsFromLoops = true;
  options.setFunctionBoundaryTypeConversion(LayoutMapOption::IdentityLayoutMap);
  options.unknownTypeConverterFn = [](TensorType type, Attribute memorySpace,
                                      const BufferizationOptions &) {
    return getMemRefTypeWithStaticIdentityLayout(type, memorySpace);
  };
  return options;
}

/// Names an op on tensors that cannot be bufferized, and says what to do.
static LogicalResult verifyBufferizable(ModuleOp module) {
  WalkResult result = module.walk<WalkOrder::PreOrder>([](Operation *op) {
    if (!hasTensorSemantics(op) || isa<BufferizableOpInterface>(op) ||
        isOpTriviallyDead(op))
      return WalkResult::advance();
    op->emitOpError("has no lowering to the CPU; lower it to linalg on "
                    "tensors first");
    return WalkResult::interrupt();
  });
  return failure(result.wasInterrupted());
}

/// Makes a global of each distinct constant tensor. Upstream would search all
/// globals for each, and put them first, where every later search for a
/// function has to pass them.
static void moveConstantsToGlobals(ModuleOp module, unsigned alignment) {
  SymbolTable symbols(module);
  DenseMap<Attribute, memref::GlobalOp> globals;
  for (arith::ConstantOp op : collectOps<arith::ConstantOp>(module)) {
    auto tensor = dyn_cast<RankedTensorType>(op.getType());
    if (!tensor || !MemRefType::isValidElementType(tensor.getElementType()))
      continue;
    auto type = MemRefType::get(tensor.getShape(), tensor.getElementType());
    OpBuilder b(op.getContext());
    memref::GlobalOp &global = globals[op.getValue()];
    if (!global) {
      global = memref::GlobalOp::create(
          b, op.getLoc(), "__constant_" + std::to_string(globals.size() - 1),
          b.getStringAttr("private"), type, op.getValue(), /*constant=*/true,
          b.getI64IntegerAttr(alignment));
      symbols.insert(global);
    }
    b.setInsertionPoint(op);
    Value buffer =
        memref::GetGlobalOp::create(b, op.getLoc(), type, global.getSymName());
    op->replaceAllUsesWith(ToTensorOp::create(
        b, op.getLoc(), tensor, buffer, /*restrict=*/true, /*writable=*/false));
    op.erase();
  }
}

/// Copies each result that would share a buffer with an earlier one, since the
/// caller frees them all. Deallocation copies those that are not owned.
static void separateResults(func::ReturnOp op) {
  OpBuilder builder(op);
  DenseSet<Value> seen;
  for (OpOperand &operand : op->getOpOperands()) {
    auto buffer = dyn_cast<MemrefValue>(operand.get());
    if (buffer && !seen.insert(memref::skipViewLikeOps(buffer)).second)
      operand.set(CloneOp::create(builder, op.getLoc(), buffer));
  }
}

/// Whether `type` is known to have no gaps between its elements.
static bool isDense(MemRefType type) {
  auto [strides, offset] = type.getStridesAndOffset();
  int64_t dense = 1;
  for (auto [extent, stride] :
       llvm::reverse(llvm::zip_equal(type.getShape(), strides))) {
    if (extent == 1)
      continue;
    if (ShapedType::isDynamic(dense) || stride != dense)
      return false;
    dense = ShapedType::isDynamic(extent) ? extent : dense * extent;
  }
  return true;
}

/// Copies a view that is cast to the row-major layout without having it.
/// Upstream makes such a cast if the row-major strides are dynamic, as those of
/// `memref<?x?xf32>` are, since it takes them to stand for any stride.
static void copyStridedView(memref::CastOp op) {
  auto from = dyn_cast<MemRefType>(op.getSource().getType());
  auto to = dyn_cast<MemRefType>(op.getType());
  if (!from || !to || !to.getLayout().isIdentity() ||
      from.getLayout().isIdentity() || isDense(from))
    return;
  OpBuilder b(op);
  SmallVector<Value> sizes;
  for (int64_t dim : llvm::seq(to.getRank()))
    if (to.isDynamicDim(dim))
      sizes.push_back(
          memref::DimOp::create(b, op.getLoc(), op.getSource(), dim));
  Value copy = memref::AllocOp::create(b, op.getLoc(), to, sizes);
  memref::CopyOp::create(b, op.getLoc(), op.getSource(), copy);
  op.replaceAllUsesWith(copy);
  op.erase();
}

/// A strided `memref.copy` would call into MLIR's runner library.
static void expandStridedCopy(memref::CopyOp op) {
  auto isRowMajor = [](Type type) {
    auto ranked = dyn_cast<MemRefType>(type);
    return !ranked || ranked.getLayout().isIdentity();
  };
  if (llvm::all_of(op->getOperandTypes(), isRowMajor))
    return;
  OpBuilder builder(op);
  linalg::makeMemRefCopyOp(builder, op.getLoc(), op.getSource(),
                           op.getTarget());
  op.erase();
}

namespace {
struct BufferizePass : qopt::impl::QOptCPUBufferizeBase<BufferizePass> {
  void runOnOperation() override {
    ModuleOp module = getOperation();
    if (failed(verifyBufferizable(module)))
      return signalPassFailure();
    for (auto function : module.getOps<func::FuncOp>())
      for (auto [index, type] : llvm::enumerate(function.getArgumentTypes()))
        if (isa<TensorType>(type) && !function.isExternal())
          function.setArgAttr(index, BufferizationDialect::kWritableAttrName,
                              BoolAttr::get(&getContext(), false));

    OneShotBufferizationOptions options = getOptions();
    moveConstantsToGlobals(module, options.bufferAlignment);
    BufferizationState state;
    if (failed(runOneShotModuleBufferize(module, options, state)))
      return signalPassFailure();
    module.walk(copyStridedView);
    module.walk(separateResults);
    module.walk(expandStridedCopy);
  }
};
} // namespace
