//===- Outline.cpp - Parts kernels from the host's code -------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "qopt/Codegen/GPUPasses.h"

#include "Codegen/Common/PassSupport.h"
#include "Codegen/GPU/Contract.h"
#include "Codegen/GPU/LaunchBuilder.h"
#include "Codegen/GPU/LegalizeTypes.h"
#include "Codegen/GPU/SupportedTypes.h"
#include "Conversion/LinalgBuilder.h"
#include "mlir/Dialect/GPU/Utils/GPUUtils.h"
#include "mlir/IR/Dominance.h"
#include "mlir/Transforms/CSE.h"
#include "mlir/Transforms/GreedyPatternRewriteDriver.h"
#include "mlir/Transforms/RegionUtils.h"
#include "llvm/ADT/StringMap.h"
#include "llvm/Support/FormatVariadic.h"

namespace mlir::qopt {
#define GEN_PASS_DEF_QOPTGPUOUTLINE
#include "qopt/Codegen/GPUPasses.h.inc"
} // namespace mlir::qopt

using namespace mlir;
using namespace mlir::qopt;

/// Up to this size, even the position of a bit in a buffer fits 32 bits.
static constexpr int64_t kMaxNarrowBytes = int64_t(1) << 28;
/// Vulkan's indices have 32 bits. This leaves room for a stride past the end.
static constexpr int64_t kMaxVulkanBytes = (int64_t(1) << 31) - (1 << 28);
/// Vulkan guarantees 128 bytes of push constants.
static constexpr size_t kMaxVulkanScalars = 32;

/// The allocation, argument or constant that `buffer` is a view of.
static Value getRoot(Value buffer) {
  while (auto view = buffer.getDefiningOp<UnrealizedConversionCastOp>())
    buffer = view.getOperand(0);
  return buffer;
}

static Value getByteSize(ExprBuilder &b, Value buffer) {
  Value root = getRoot(buffer);
  if (auto allocation = root.getDefiningOp<gpu::AllocOp>())
    return allocation.getDynamicSizes().front();
  Type element = getMemoryType(getElementTypeOrSelf(root));
  Value count = isa<TensorType>(root.getType())
                    ? getProduct(b, getSizes(b, root))
                    : b.index(1);
  return b.mul(count, element.getIntOrFloatBitWidth() / 8);
}

/// The values of the host that are computed from the elements of a tensor.
static DenseSet<Value> findLoadedValues(func::FuncOp function) {
  DenseSet<Value> loaded;
  for (Operation &op : function.front())
    if (isa<memref::LoadOp>(op) ||
        (!isa<tensor::DimOp>(op) &&
         llvm::any_of(op.getOperands(),
                      [&](Value x) { return loaded.contains(x); })))
      loaded.insert_range(op.getResults());
  return loaded;
}

/// Copies into `launch` the ops of the host whose results cannot be arguments,
/// or that the host would have to wait for. Returns the arguments, with the
/// buffers first.
static SmallVector<Value> sinkOperands(gpu::LaunchOp launch,
                                       const DenseSet<Value> &loaded) {
  Region &body = launch.getBody();
  while (true) {
    SetVector<Value> captured;
    getUsedValuesDefinedAbove(body, captured);
    IRMapping sunk;
    SmallVector<Operation *> copies;
    for (Value value : captured) {
      Operation *op = value.getDefiningOp();
      if (isa<MemRefType>(value.getType()) ||
          (value.getType().isIndex() && !isa<arith::ConstantOp>(op) &&
           !loaded.contains(value)))
        continue;
      copies.push_back(op->clone());
      sunk.map(op->getResults(), copies.back()->getResults());
    }
    if (!copies.empty()) {
      // Not by the uses of each value, which a constant has in every launch.
      body.walk([&](Operation *op) {
        for (OpOperand &operand : op->getOpOperands())
          if (Value copy = sunk.lookupOrNull(operand.get()))
            operand.set(copy);
      });
      for (Operation *copy : copies)
        body.front().push_front(copy);
      continue;
    }
    SmallVector<Value> operands;
    for (bool isScalar : {false, true})
      for (Value value : captured)
        if (value.getType().isIndex() == isScalar)
          operands.push_back(value);
    return operands;
  }
}

static void eliminateCommonOps(Operation *root) {
  IRRewriter rewriter(root->getContext());
  DominanceInfo dominance;
  eliminateCommonSubExpressions(rewriter, dominance, root);
}

namespace {
struct OutlinePass : qopt::impl::QOptGPUOutlineBase<OutlinePass> {
  using Base::Base;

  /// Asserts that indices fit where the target has only one width.
  unsigned chooseIndexBits(ExprBuilder &b, ValueRange operands) {
    bool isSmall = true;
    for (Value operand : operands) {
      if (!isa<MemRefType>(operand.getType())) {
        isSmall = false;
        continue;
      }
      Value bytes = getByteSize(b, operand);
      std::optional<int64_t> known = getConstantIntValue(bytes);
      isSmall &= known && *known <= kMaxNarrowBytes;
      if (device.isVulkan() && !(known && *known <= kMaxVulkanBytes) &&
          checked.insert(getRoot(operand)).second)
        b.make<cf::AssertOp>(
            b.less(bytes, kMaxVulkanBytes + 1),
            llvm::formatv("a tensor has more than the {0} bytes that Vulkan "
                          "kernels can index",
                          kMaxVulkanBytes)
                .str());
    }
    return isSmall || device.isVulkan() ? 32 : 64;
  }

  /// Warns, once for each type, that `kernel` will lose bits.
  void warnOfLackingTypes(gpu::GPUFuncOp kernel) {
    kernel.walk([&](Operation *op) {
      for (Type type : op->getResultTypes()) {
        bool isLacking = (type.isF64() && !device.hasFloat64) ||
                         (type.isInteger(64) && !device.hasInt64);
        if (isLacking && lacking.insert(type).second)
          emitWarning(kernel.getLoc())
              << "the device lacks " << type
              << ", so such values are computed in 32 bits";
      }
    });
  }

  /// Adds `kernel` to the module in a `gpu.module` of its own, unless an equal
  /// one is there. Returns the one to launch.
  gpu::GPUFuncOp intern(OwningOpRef<gpu::GPUFuncOp> kernel, StringRef name,
                        unsigned indexBits, SymbolTable &symbols) {
    std::string text = std::to_string(indexBits);
    llvm::raw_string_ostream stream(text);
    kernel->print(stream, OpPrintingFlags().useLocalScope().assumeVerified());
    gpu::GPUFuncOp &known = kernels[text];
    if (known)
      return known;
    OpBuilder b(&getContext());
    // The number keeps the name from being one of the target's keywords.
    auto module = gpu::GPUModuleOp::create(
        b, kernel->getLoc(),
        llvm::formatv("{0}_{1}", name, kernels.size() - 1).str());
    module->setAttr(kIndexBitsAttr,
                    b.getI32IntegerAttr(static_cast<int32_t>(indexBits)));
    known = kernel.release();
    known.setName(symbols.insert(module));
    module.getBody()->push_back(known);
    return known;
  }

  LogicalResult outline(gpu::LaunchOp launch, const DenseSet<Value> &loaded,
                        SymbolTable &symbols) {
    SmallVector<Value> operands = sinkOperands(launch, loaded);
    size_t scalars = llvm::count_if(
        operands, [](Value value) { return value.getType().isIndex(); });
    if (device.isVulkan() && scalars > kMaxVulkanScalars)
      return emitError(launch.getLoc())
             << "a kernel needs " << scalars
             << " dynamic extents, but Vulkan guarantees room for only "
             << kMaxVulkanScalars;
    ExprBuilder b(OpBuilder(launch), launch.getLoc());
    unsigned indexBits = chooseIndexBits(b, operands);
    OwningOpRef<gpu::GPUFuncOp> kernel =
        outlineKernelFunc(launch, "kernel", operands);
    kernel->removeKnownGridSizeAttr();
    warnOfLackingTypes(*kernel);
    if (failed(legalizeTypes(*kernel, device, indexBits)))
      return failure();
    (void)applyPatternsGreedily(*kernel, FrozenRewritePatternSet());
    eliminateCommonOps(*kernel);

    for (auto [index, operand] : llvm::enumerate(operands)) {
      Value argument = kernel->getArgument(index);
      if (llvm::any_of(argument.getUsers(), llvm::IsaPred<memref::StoreOp>))
        kernel->setArgAttr(index, kWrittenAttr, b.getUnitAttr());
      if (argument.getType() != operand.getType())
        operand = viewBuffer(b, operand, getElementTypeOrSelf(argument));
    }
    b.make<gpu::LaunchFuncOp>(
        intern(std::move(kernel), launch.getFunction().value_or("kernel"),
               indexBits, symbols),
        launch.getGridSizeOperandValues(), launch.getBlockSizeOperandValues(),
        /*dynamicSharedMemorySize=*/Value(), operands);
    launch.erase();
    return success();
  }

  LogicalResult outlineAll(func::FuncOp function, SymbolTable &symbols) {
    if (failed(verifyHostFunction(function)))
      return failure();
    for (gpu::LaunchOp launch : collectOps<gpu::LaunchOp>(function))
      for (auto view : collectOps<UnrealizedConversionCastOp>(launch))
        view->moveBefore(launch);
    eliminateCommonOps(function);
    checked.clear();
    DenseSet<Value> loaded = findLoadedValues(function);
    for (gpu::LaunchOp launch : collectOps<gpu::LaunchOp>(function))
      if (failed(outline(launch, loaded, symbols)))
        return failure();

    // Folding leaves an argument or a constant that is returned as it is.
    Operation *exit = function.front().getTerminator();
    ExprBuilder b(OpBuilder(exit), exit->getLoc());
    for (OpOperand &result : exit->getOpOperands())
      if (Value x = result.get(); getRoot(x) == x)
        result.set(wrapBuffer(b, getBuffer(b, x), x.getType(),
                              isa<TensorType>(x.getType())
                                  ? getSizes(b, x)
                                  : SmallVector<OpFoldResult>()));
    eliminateCommonOps(function);
    for (Operation &op :
         llvm::make_early_inc_range(llvm::reverse(function.front())))
      if (isOpTriviallyDead(&op))
        op.erase();
    return success();
  }

  void runOnOperation() override {
    ModuleOp module = getOperation();
    FailureOr<GPUTarget> parsed = parseTarget<GPUTarget>(target, module);
    if (failed(parsed))
      return signalPassFailure();
    device = *parsed;
    kernels.clear();
    lacking.clear();
    module->setAttr(gpu::GPUDialect::getContainerModuleAttrName(),
                    UnitAttr::get(&getContext()));
    SymbolTable symbols(module);
    for (func::FuncOp function : collectOps<func::FuncOp>(module))
      if (!function.isExternal() && failed(outlineAll(function, symbols)))
        return signalPassFailure();
  }

  GPUTarget device;
  /// By their text.
  llvm::StringMap<gpu::GPUFuncOp> kernels;
  DenseSet<Type> lacking;
  /// The buffers of the current function whose size has been asserted.
  DenseSet<Value> checked;
};
} // namespace
