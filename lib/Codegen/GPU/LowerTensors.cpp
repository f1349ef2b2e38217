//===- LowerTensors.cpp - A kernel for each stored tensor -----------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "qopt/Codegen/GPUPasses.h"

#include "Codegen/Common/PassSupport.h"
#include "Codegen/GPU/Contract.h"
#include "Codegen/GPU/ElementEmitter.h"
#include "Codegen/GPU/Fusion.h"
#include "Codegen/GPU/SupportedTypes.h"
#include "Conversion/OpLowering.h"
#include "mlir/IR/Iterators.h"
#include "mlir/Interfaces/InferTypeOpInterface.h"

namespace mlir::qopt {
#define GEN_PASS_DEF_QOPTGPULOWERTENSORS
#include "qopt/Codegen/GPUPasses.h.inc"
} // namespace mlir::qopt

using namespace mlir;
using namespace mlir::qopt;

/// The largest block that every Vulkan device allows.
static constexpr int64_t kPlainThreads = 128;

static bool isTensor(Type type) { return isa<TensorType>(type); }

static bool hasTensorResult(Operation *op) {
  return llvm::any_of(op->getResultTypes(), isTensor);
}

/// Reports the first op of `function` that this pass cannot lower.
static LogicalResult verifySupported(func::FuncOp function) {
  if (failed(verifyHostFunction(function)))
    return failure();
  auto visit = [&](Operation *op) -> WalkResult {
    for (Type type : op->getResultTypes())
      if (isTensor(type) && failed(verifyBufferType(op, type)))
        return failure();
    bool isOnHost = op->getParentOp() == function;
    bool isKnown = !isa<CallOpInterface>(op);
    if (isOnHost && op->getNumRegions() != 0 && !hasTensorResult(op))
      isKnown = isa<gpu::LaunchOp>(op);
    else if (hasTensorResult(op))
      isKnown =
          isOnHost &&
          (isInMemory(op) || isComputableByElement(op) ||
           isa<linalg::LinalgOp, tensor::ConcatOp, tensor::InsertSliceOp>(op));
    else if (auto dim = dyn_cast<tensor::DimOp>(op))
      isKnown = dim.getConstantIndex().has_value();
    else if (llvm::any_of(op->getOperandTypes(), isTensor))
      isKnown =
          isa<tensor::ExtractOp, func::ReturnOp, UnrealizedConversionCastOp>(
              op);
    if (!isKnown)
      return op->emitOpError("has no lowering for a GPU");
    return WalkResult::advance();
  };
  for (Operation &op : function.front())
    if (op.walk<WalkOrder::PreOrder>(visit).wasInterrupted())
      return failure();
  return success();
}

namespace {
/// Lowers the ops of one function in order. They stay until the end, since a
/// later kernel may compute their elements.
class FunctionLowering {
public:
  FunctionLowering(func::FuncOp function, const GPUTarget &target)
      : function(function), target(target) {}

  LogicalResult run();

private:
  using Body = function_ref<void(LaunchBuilder &, ElementEmitter &, Value)>;

  void loadArguments(ExprBuilder &b);
  LogicalResult recordSizes(ExprBuilder &b, Operation *op);
  void launch(ExprBuilder &b, Operation *op, Value count, Body body);
  Value allocate(ExprBuilder &b, Value tensor);
  void copy(ExprBuilder &b, Value from, OpResult to,
            function_ref<SmallVector<Value>(ExprBuilder &, ValueRange)> move =
                nullptr);
  void store(ExprBuilder &b, Operation *op);
  void storeElements(ExprBuilder &b, Operation *op);
  void lowerExtract(ExprBuilder &b, tensor::ExtractOp op);
  void lowerReturn(ExprBuilder &b, func::ReturnOp op);
  void replaceTensorUses();

  func::FuncOp function;
  const GPUTarget &target;
  TensorTable table;
};
} // namespace

void FunctionLowering::loadArguments(ExprBuilder &b) {
  for (Value argument : function.getArguments()) {
    SmallVector<OpOperand *> uses(llvm::make_pointer_range(argument.getUses()));
    Value buffer = getBuffer(b, argument);
    if (isTensor(argument.getType())) {
      table.sizes[argument] = getSizes(b, argument);
      table.buffers[argument] = buffer;
      continue;
    }
    Value scalar = loadElement(b, buffer, argument.getType(), b.index(0));
    for (OpOperand *use : uses)
      use->set(scalar);
  }
}

LogicalResult FunctionLowering::recordSizes(ExprBuilder &b, Operation *op) {
  for (OpResult result : op->getResults()) {
    auto type = cast<RankedTensorType>(result.getType());
    SmallVector<OpFoldResult> sizes;
    ReifiedRankedShapedTypeDims reified;
    if (type.hasStaticShape())
      sizes.resize(type.getRank());
    else if (isa<UnrealizedConversionCastOp>(op))
      sizes =
          getMixedValues(type.getShape(), op->getOperands().drop_front(), b);
    else if (isa<tensor::CastOp, tensor::BitcastOp>(op))
      sizes = table.sizes.at(op->getOperand(0));
    else if (auto tied = dyn_cast<DestinationStyleOpInterface>(op))
      sizes = table.sizes.at(tied.getTiedOpOperand(result)->get());
    else if (succeeded(reifyResultShapes(b, op, reified)))
      sizes = reified.front();
    else
      return op->emitOpError("has a shape that cannot be computed for a GPU");
    for (auto [size, extent] : llvm::zip_equal(sizes, type.getShape()))
      if (ShapedType::isStatic(extent))
        size = b.getIndexAttr(extent);
    table.sizes[result] = sizes;
  }
  return success();
}

/// Launches a kernel for `op` that runs `body` on each index below `count`.
void FunctionLowering::launch(ExprBuilder &b, Operation *op, Value count,
                              Body body) {
  LaunchBuilder kernel(b, op->getName().stripDialect(),
                       b.ceilDiv(count, kPlainThreads), kPlainThreads);
  ElementEmitter emitter(kernel, table);
  kernel.forEachInGrid(count,
                       [&](Value index) { body(kernel, emitter, index); });
  if (target.maxLoopIterations == 0)
    return;
  ExprBuilder host(OpBuilder(kernel.getLaunch()), op->getLoc());
  Value total = host.mul(host.add(emitter.getIterations(), 2),
                         host.ceilDiv(count, kPlainThreads * kMaxBlocks));
  assertLoopsFit(host, target, total, op->getName().getStringRef());
}

Value FunctionLowering::allocate(ExprBuilder &b, Value tensor) {
  return table.buffers[tensor] = allocateBuffer(b, table.sizes.at(tensor),
                                                getElementTypeOrSelf(tensor));
}

/// Writes each element of `from` to `to`, at the indices that `move` gives.
void FunctionLowering::copy(
    ExprBuilder &b, Value from, OpResult to,
    function_ref<SmallVector<Value>(ExprBuilder &, ValueRange)> move) {
  launch(b, to.getOwner(), getProduct(b, table.sizes.at(from)),
         [&](LaunchBuilder &b, ElementEmitter &emitter, Value flat) {
           Position source = emitter.locate(from, flat);
           if (move)
             flat = emitter.locate(to, move(b, source.indices)).flat;
           storeElement(b, emitter.read(from, source), table.buffers.at(to),
                        flat);
         });
}

void FunctionLowering::storeElements(ExprBuilder &b, Operation *op) {
  Value first = op->getResult(0);
  launch(b, op, getProduct(b, table.sizes.at(first)),
         [&](LaunchBuilder &b, ElementEmitter &emitter, Value flat) {
           auto elements = emitter.compute(op, emitter.locate(first, flat));
           for (auto [result, element] : llvm::zip(op->getResults(), elements))
             storeElement(b, element.first, table.buffers.at(result),
                          element.second.flat);
         });
}

/// Gives each result of `op` a buffer that holds its elements.
void FunctionLowering::store(ExprBuilder &b, Operation *op) {
  OpResult first = op->getResult(0);
  if (isInMemory(op)) {
    table.buffers[first] = getBuffer(b, first);
    return;
  }
  if (Value shared =
          isReshape(op) ? table.buffers.lookup(op->getOperand(0)) : Value()) {
    table.buffers[first] = shared;
    return;
  }
  SmallVector<Value> outputs;
  for (Value result : op->getResults())
    outputs.push_back(allocate(b, result));

  if (isComputableByElement(op)) {
    storeElements(b, op);
  } else if (auto concat = dyn_cast<tensor::ConcatOp>(op)) {
    Value offset = b.index(0);
    uint64_t dim = concat.getDim();
    for (Value input : concat.getInputs()) {
      copy(b, input, first, [&](ExprBuilder &b, ValueRange source) {
        SmallVector<Value> indices = source;
        indices[dim] = b.add(indices[dim], offset);
        return indices;
      });
      offset = b.add(offset, toValue(b, table.sizes.at(input)[dim]));
    }
  } else if (auto slice = dyn_cast<tensor::InsertSliceOp>(op)) {
    if (!slice.getDest().getDefiningOp<tensor::EmptyOp>())
      copy(b, slice.getDest(), first);
    copy(b, slice.getSource(), first, [&](ExprBuilder &b, ValueRange source) {
      return getSliceIndices(b, slice, slice.getDroppedDims(), source);
    });
  } else {
    // Iterations may write the same element, so one thread runs them all.
    auto loops = cast<linalg::LinalgOp>(op);
    for (OpResult result : op->getResults())
      copy(b, loops.getTiedOpOperand(result)->get(), result);
    launch(b, op, b.index(1),
           [&](LaunchBuilder &, ElementEmitter &emitter, Value) {
             emitter.runInPlace(loops, outputs);
           });
  }
}

/// Leaves a load on the host, which outlining copies into the kernels that use
/// its value.
void FunctionLowering::lowerExtract(ExprBuilder &b, tensor::ExtractOp op) {
  Value flat = b.index(0);
  for (auto [index, size] :
       llvm::zip_equal(op.getIndices(), table.sizes.at(op.getTensor()))) {
    Value extent = toValue(b, size);
    b.make<cf::AssertOp>(
        b.fold<arith::CmpIOp>(arith::CmpIPredicate::ult, index, extent),
        "an index of 'tensor.extract' is out of range");
    flat = b.add(b.mul(flat, extent), index);
  }
  op.replaceAllUsesWith(
      loadElement(b, table.buffers.at(op.getTensor()), op.getType(), flat));
}

void FunctionLowering::lowerReturn(ExprBuilder &b, func::ReturnOp op) {
  for (OpOperand &operand : op->getOpOperands()) {
    Value value = operand.get();
    Type element = getElementTypeOrSelf(value);
    Value buffer = table.buffers.lookup(value);
    // The spare bits of an argument can hold anything, and a copy clears them.
    bool mayHaveSpareBits = buffer && element.isIntOrFloat() &&
                            element.getIntOrFloatBitWidth() < 8 &&
                            !buffer.getDefiningOp<gpu::AllocOp>();
    SmallVector<OpFoldResult> sizes = table.sizes.lookup(value);
    if (!buffer || mayHaveSpareBits) {
      Value source = std::exchange(buffer, allocateBuffer(b, sizes, element));
      launch(b, op, getProduct(b, sizes),
             [&](LaunchBuilder &b, ElementEmitter &, Value flat) {
               storeElement(
                   b, source ? loadElement(b, source, element, flat) : value,
                   buffer, flat);
             });
    }
    operand.set(wrapBuffer(b, buffer, value.getType(), sizes));
  }
}

/// Replaces what is still asked of tensors: their extents and their buffers.
void FunctionLowering::replaceTensorUses() {
  // Backwards, since an extent may be given by an earlier `tensor.dim`.
  SmallVector<tensor::DimOp> dims = collectOps<tensor::DimOp>(function);
  for (tensor::DimOp dim : llvm::reverse(dims)) {
    ExprBuilder b(OpBuilder(dim), dim.getLoc());
    int64_t position = dim.getConstantIndex().value_or(0);
    Value size = toValue(b, table.sizes.at(dim.getSource())[position]);
    if (size != dim)
      dim.replaceAllUsesWith(size);
  }
  for (auto cast : collectOps<UnrealizedConversionCastOp>(function)) {
    Value buffer = table.buffers.lookup(cast.getOperand(0));
    if (buffer && buffer != cast.getResult(0))
      cast.getResult(0).replaceAllUsesWith(buffer);
  }
}

LogicalResult FunctionLowering::run() {
  DenseSet<Operation *> stored = chooseStoredOps(function);
  SmallVector<Operation *> ops(llvm::make_pointer_range(function.front()));
  ExprBuilder entry(OpBuilder(ops.front()), function.getLoc());
  table.status = allocateBuffer(entry, {}, entry.getI32Type());
  loadArguments(entry);
  for (Operation *op : ops) {
    ExprBuilder b(OpBuilder(op), op->getLoc());
    if (hasTensorResult(op)) {
      b.setInsertionPointAfter(op);
      if (failed(recordSizes(b, op)))
        return failure();
      if (stored.contains(op))
        store(b, op);
    } else if (auto extract = dyn_cast<tensor::ExtractOp>(op)) {
      lowerExtract(b, extract);
    } else if (auto exit = dyn_cast<func::ReturnOp>(op)) {
      lowerReturn(b, exit);
    }
  }
  table.status.getDefiningOp()->setAttr(kFailuresAttr,
                                        entry.getArrayAttr(table.failures));
  replaceTensorUses();
  for (Operation &op :
       llvm::make_early_inc_range(llvm::reverse(function.front()))) {
    if (op.use_empty() && (hasTensorResult(&op) || wouldOpBeTriviallyDead(&op)))
      op.erase();
    else if (isa<gpu::LaunchOp>(op))
      op.walk<WalkOrder::PostOrder, ReverseIterator>([](Operation *inner) {
        if (inner->getNumResults() != 0 && isOpTriviallyDead(inner))
          inner->erase();
      });
  }
  return success();
}

namespace {
struct LowerTensorsPass
    : qopt::impl::QOptGPULowerTensorsBase<LowerTensorsPass> {
  using Base::Base;

  void runOnOperation() override {
    ModuleOp module = getOperation();
    FailureOr<GPUTarget> device = parseTarget<GPUTarget>(target, module);
    if (failed(device) || failed(verifyLowerable(module)))
      return signalPassFailure();
    IRRewriter rewriter(&getContext());
    for (Operation *op : collectQOptOps(module)) {
      emitShapeChecks(rewriter, op);
      lowerToLinalg(rewriter, op);
    }
    for (auto function : module.getOps<func::FuncOp>())
      if (!function.isExternal() &&
          (failed(verifySupported(function)) ||
           failed(FunctionLowering(function, *device).run())))
        return signalPassFailure();
  }
};
} // namespace
