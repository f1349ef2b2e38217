//===- Binary.cpp - From GPU kernels to device code -----------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Codegen/GPU/Contract.h"
#include "Codegen/GPUBinary/KernelLowering.h"
#include "Codegen/GPUBinary/Legalize.h"
#include "Support/Errors.h"
#include "mlir/Dialect/Affine/IR/AffineOps.h"
#include "mlir/Dialect/ControlFlow/IR/ControlFlow.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/Dialect/LLVMIR/NVVMDialect.h"
#include "mlir/Dialect/LLVMIR/ROCDLDialect.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/SPIRV/IR/SPIRVDialect.h"
#include "mlir/Dialect/SPIRV/IR/TargetAndABI.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "mlir/Target/LLVMIR/Dialect/Builtin/BuiltinToLLVMIRTranslation.h"
#include "mlir/Target/LLVMIR/Dialect/LLVMIR/LLVMToLLVMIRTranslation.h"
#include "mlir/Target/LLVMIR/LLVMTranslationInterface.h"
#include "qopt/Codegen/GPUBinary.h"
#include "qopt/Codegen/GPUPasses.h"
#include "llvm/ADT/TypeSwitch.h"

namespace mlir::qopt {
#define GEN_PASS_DEF_QOPTGPUBINARY
#define GEN_PASS_DEF_QOPTGPULEGALIZE
#include "qopt/Codegen/GPUPasses.h.inc"
} // namespace mlir::qopt

using namespace mlir;
using namespace mlir::qopt;

bool KernelLowering::isWritten(BlockArgument buffer) {
  return kernel.getArgAttr(buffer.getArgNumber(), kWrittenAttr) != nullptr;
}

LogicalResult KernelLowering::lower(Operation *op) {
  ExprBuilder b(OpBuilder(op), op->getLoc());
  Value result;
  auto ask = [&](Query what) {
    result = b.fold<arith::IndexCastUIOp>(b.getIndexType(), query(b, what));
    return true;
  };
  auto isX = [](auto op) { return op.getDimension() == gpu::Dimension::x; };
  auto isWord = [](Type type) { return type.isF32() || type.isInteger(32); };
  bool isLowered =
      TypeSwitch<Operation *, bool>(op)
          .Case([&](gpu::ThreadIdOp id) {
            return isX(id) && ask(Query::ThreadId);
          })
          .Case(
              [&](gpu::BlockIdOp id) { return isX(id) && ask(Query::BlockId); })
          .Case([&](gpu::GridDimOp size) {
            return isX(size) && ask(Query::GridSize);
          })
          .Case([&](gpu::BlockDimOp size) {
            result = b.index(getBlockSize());
            return isX(size);
          })
          .Case([&](gpu::LaneIdOp) { return ask(Query::LaneId); })
          .Case([&](gpu::SubgroupIdOp) { return ask(Query::SubgroupId); })
          .Case([&](gpu::SubgroupSizeOp) { return ask(Query::SubgroupSize); })
          .Case([&](gpu::NumSubgroupsOp) { return ask(Query::NumSubgroups); })
          .Case([&](gpu::BarrierOp) {
            barrier(b);
            return true;
          })
          .Case([&](gpu::ShuffleOp exchange) {
            bool isXor = exchange.getMode() == gpu::ShuffleMode::XOR;
            if ((!isXor && exchange.getMode() != gpu::ShuffleMode::IDX) ||
                !exchange.getValid().use_empty() ||
                !isWord(exchange.getValue().getType()))
              return false;
            result =
                shuffle(b, exchange.getValue(), exchange.getOffset(), isXor);
            return true;
          })
          .Case([&](gpu::SubgroupReduceOp reduction) {
            if (!reduction.getClusterSize() && isWord(reduction.getType()))
              result = reduce(b, reduction.getValue(), reduction.getOp());
            return result != nullptr;
          })
          .Case([&](memref::LoadOp access) {
            result = load(b, access.getMemRef(), access.getIndices().front());
            return true;
          })
          .Case([&](memref::StoreOp access) {
            store(b, access.getValue(), access.getMemRef(),
                  access.getIndices().front());
            return true;
          })
          .Case([](gpu::ReturnOp) { return true; })
          .Default(false);
  if (!isLowered)
    return op->emitOpError("in this form has no lowering to the GPU");
  if (result)
    op->getResult(0).replaceAllUsesWith(result);
  op->erase();
  return success();
}

LogicalResult KernelLowering::lowerDeviceOps() {
  WalkResult result = kernel.getBody().walk([&](Operation *op) -> WalkResult {
    if (!isa<gpu::GPUDialect, memref::MemRefDialect>(op->getDialect()))
      return WalkResult::advance();
    return lower(op);
  });
  return failure(result.wasInterrupted());
}

/// Checks what `KernelLowering` takes for granted.
static LogicalResult checkKernel(gpu::GPUFuncOp kernel) {
  std::optional<ArrayRef<int32_t>> block = kernel.getKnownBlockSize();
  if (!kernel.isKernel() || !block || (*block)[0] < 1 || (*block)[0] > 1024 ||
      (*block)[1] != 1 || (*block)[2] != 1 || !kernel.getBody().hasOneBlock() ||
      kernel.getNumPrivateAttributions() != 0)
    return kernel.emitOpError(
        "must be a kernel of one block, without private buffers, and with a "
        "known_block_size of N, 1, 1 for N up to 1024");
  for (BlockArgument argument : kernel.getBody().getArguments()) {
    auto buffer = dyn_cast<MemRefType>(argument.getType());
    bool isShared = argument.getArgNumber() >= kernel.getNumArguments();
    if (buffer ? buffer.getRank() != 1 || !buffer.getLayout().isIdentity() ||
                     getElementTypeOrSelf(buffer.getElementType()).isIndex() ||
                     (isShared && !buffer.hasStaticShape())
               : !argument.getType().isIndex())
      return kernel.emitOpError(
                 "must take flat buffers of numbers and indices, but takes ")
             << argument.getType();
    for (Operation *user : argument.getUsers())
      if (buffer && !isa<memref::LoadOp, memref::StoreOp>(user))
        return user->emitOpError("uses a buffer, which a kernel may only load "
                                 "from and store to");
  }
  WalkResult result = kernel.walk([&](Operation *op) -> WalkResult {
    if (!op->isRegistered())
      return op->emitOpError("has no lowering to the GPU");
    auto store = dyn_cast<memref::StoreOp>(op);
    auto buffer = store ? dyn_cast<BlockArgument>(store.getMemRef()) : nullptr;
    if (buffer && buffer.getArgNumber() < kernel.getNumArguments() &&
        !kernel.getArgAttr(buffer.getArgNumber(), kWrittenAttr))
      return op->emitOpError("writes a buffer that is not marked ")
             << kWrittenAttr;
    if (llvm::any_of(op->getResultTypes(), llvm::IsaPred<BaseMemRefType>))
      return op->emitOpError("makes a buffer, which a kernel cannot do");
    return WalkResult::advance();
  });
  return failure(result.wasInterrupted());
}

static void registerTranslations(DialectRegistry &registry) {
  registerBuiltinDialectTranslation(registry);
  registerLLVMDialectTranslation(registry);
}

FailureOr<std::string> qopt::compileKernels(ArrayRef<gpu::GPUModuleOp> modules,
                                            const GPUTarget &target) {
  if (modules.empty())
    return std::string();
  Location location = modules.front()->getLoc();
  MLIRContext *context = location.getContext();
  context->loadDialect<arith::ArithDialect, math::MathDialect,
                       vector::VectorDialect, cf::ControlFlowDialect,
                       LLVM::LLVMDialect, spirv::SPIRVDialect>();
  if (!context->getLoadedDialect<LLVM::LLVMDialect>()
           ->getRegisteredInterface<LLVMTranslationDialectInterface>()) {
    DialectRegistry registry;
    registerTranslations(registry);
    context->appendDialectRegistry(registry);
  }

  OwningOpRef<ModuleOp> scratch = ModuleOp::create(location);
  for (gpu::GPUModuleOp module : modules) {
    for (auto kernel : module.getOps<gpu::GPUFuncOp>())
      if (failed(checkKernel(kernel)))
        return failure();
    Operation *copy = module->clone();
    scratch->push_back(copy);
    if (failed(legalizeArithmetic(copy, target)))
      return failure();
  }
  return target.isVulkan() ? emitSPIRV(*scratch, target)
                           : emitNative(*scratch, target);
}

static Attribute getTargetAttr(MLIRContext *context, const GPUTarget &target) {
  if (target.isVulkan())
    return spirv::TargetEnvAttr::get(
        spirv::VerCapExtAttr::get(spirv::Version::V_1_5,
                                  {spirv::Capability::Shader}, {}, context),
        spirv::getDefaultResourceLimits(context), spirv::ClientAPI::Vulkan);
  if (target.kind == GPUTarget::Kind::AMD)
    return ROCDL::ROCDLTargetAttr::get(context, /*optLevel=*/3,
                                       "amdgcn-amd-amdhsa", target.chip);
  return NVVM::NVVMTargetAttr::get(context, /*optLevel=*/3,
                                   "nvptx64-nvidia-cuda", target.chip,
                                   /*features=*/"");
}

namespace {
struct LegalizePass : qopt::impl::QOptGPULegalizeBase<LegalizePass> {
  using Base::Base;
  void runOnOperation() override {
    llvm::Expected<GPUTarget> gpu = GPUTarget::parse(target);
    if (failed(report(gpu.takeError(), getOperation()->getLoc())) ||
        failed(legalizeArithmetic(getOperation(), *gpu)))
      signalPassFailure();
  }
};

struct BinaryPass : qopt::impl::QOptGPUBinaryBase<BinaryPass> {
  using Base::Base;
  void getDependentDialects(DialectRegistry &registry) const override {
    Base::getDependentDialects(registry);
    registerTranslations(registry);
  }

  void runOnOperation() override {
    llvm::Expected<GPUTarget> gpu = GPUTarget::parse(target);
    if (failed(report(gpu.takeError(), getOperation().getLoc())))
      return signalPassFailure();
    for (auto module : llvm::make_early_inc_range(
             getOperation().getOps<gpu::GPUModuleOp>())) {
      FailureOr<std::string> code = compileKernels(module, *gpu);
      if (failed(code))
        return signalPassFailure();
      OpBuilder b(module);
      Attribute object = gpu::ObjectAttr::get(
          getTargetAttr(&getContext(), *gpu),
          gpu->isVulkan() ? gpu::CompilationTarget::Binary
                          : gpu::CompilationTarget::Assembly,
          b.getStringAttr(*code), /*properties=*/nullptr, /*kernels=*/nullptr);
      gpu::BinaryOp::create(b, module.getLoc(), module.getName(),
                            /*offloadingHandler=*/nullptr,
                            b.getArrayAttr(object));
      module.erase();
    }
  }
};
} // namespace
