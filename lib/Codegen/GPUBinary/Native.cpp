//===- Native.cpp - Kernels as PTX and AMD assembly -----------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Codegen/GPU/Contract.h"
#include "Codegen/GPUBinary/KernelLowering.h"
#include "Support/Errors.h"
#include "mlir/Conversion/ArithToLLVM/ArithToLLVM.h"
#include "mlir/Conversion/ControlFlowToLLVM/ControlFlowToLLVM.h"
#include "mlir/Conversion/LLVMCommon/ConversionTarget.h"
#include "mlir/Conversion/LLVMCommon/TypeConverter.h"
#include "mlir/Conversion/MathToLLVM/MathToLLVM.h"
#include "mlir/Conversion/SCFToControlFlow/SCFToControlFlow.h"
#include "mlir/Conversion/UBToLLVM/UBToLLVM.h"
#include "mlir/Conversion/VectorToLLVM/ConvertVectorToLLVM.h"
#include "mlir/Dialect/GPU/Utils/GPUUtils.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "mlir/ExecutionEngine/OptUtils.h"
#include "mlir/Target/LLVMIR/Export.h"
#include "llvm/IR/LegacyPassManager.h"
#include "llvm/IR/Module.h"
#include "llvm/MC/MCSubtargetInfo.h"
#include "llvm/MC/TargetRegistry.h"
#include "llvm/Support/TargetSelect.h"
#include "llvm/Target/TargetMachine.h"
#include "llvm/TargetParser/TargetParser.h"

#include <mutex>

using namespace mlir;
using namespace mlir::qopt;

/// Both vendors number their address spaces alike.
static constexpr unsigned kGlobalSpace = 1;
static constexpr unsigned kSharedSpace = 3;
static constexpr unsigned kConstantSpace = 4;

static Value call(ExprBuilder &b, const Twine &name, Type result,
                  ValueRange arguments = {}) {
  return b
      .make<LLVM::CallIntrinsicOp>(result, b.getStringAttr("llvm." + name),
                                   arguments)
      .getResult(0);
}

static Value callForWord(ExprBuilder &b, const Twine &name,
                         ValueRange arguments = {}) {
  return call(b, name, b.getI32Type(), arguments);
}

static Value getWord(ExprBuilder &b, int value) {
  return b.constant(b.getI32Type(), value);
}

namespace {
/// Turns a kernel into an LLVM function of pointers and integers.
class NativeLowering : public KernelLowering {
public:
  NativeLowering(gpu::GPUFuncOp kernel, int subgroupSize)
      : KernelLowering(kernel), subgroupSize(subgroupSize) {
    auto bits =
        kernel->getParentOp()->getAttrOfType<IntegerAttr>(kIndexBitsAttr);
    indexType = IntegerType::get(kernel.getContext(),
                                 bits && bits.getValue() == 32 ? 32 : 64);
  }

  LogicalResult run(ModuleOp module) {
    ExprBuilder globals(OpBuilder::atBlockEnd(module.getBody()),
                        kernel.getLoc());
    LLVM::LLVMFuncOp function = declareFunction(globals);
    Block *body = function.addEntryBlock(globals);
    ExprBuilder b(OpBuilder::atBlockEnd(body), kernel.getLoc());
    for (auto [argument, parameter] :
         llvm::zip(kernel.front().getArguments(), body->getArguments())) {
      if (argument.getType().isIndex())
        argument.replaceAllUsesWith(b.resize(parameter, b.getIndexType()));
      else
        pointers[argument] = parameter;
    }
    for (BlockArgument buffer : kernel.getWorkgroupAttributions())
      pointers[buffer] =
          b.make<LLVM::AddressOfOp>(declareShared(globals, buffer));
    if (failed(lowerDeviceOps()))
      return failure();
    body->getOperations().splice(body->end(), kernel.front().getOperations());
    b.make<LLVM::ReturnOp>(ValueRange());
    return convertArithmetic(function);
  }

protected:
  /// Makes `function` an entry point.
  virtual void markKernel(LLVM::LLVMFuncOp function) = 0;
  /// The answer to a query of the thread, the block, the grid or the lane.
  virtual Value readRegister(ExprBuilder &b, Query what) = 0;
  virtual Value shuffleWord(ExprBuilder &b, Value word, Value operand,
                            bool isXor) = 0;

  static void setAttribute(LLVM::LLVMFuncOp function, StringRef name,
                           StringRef value) {
    Builder b(function);
    SmallVector<Attribute> all;
    if (ArrayAttr present = function.getPassthroughAttr())
      llvm::append_range(all, present);
    all.push_back(b.getStrArrayAttr({name, value}));
    function.setPassthroughAttr(b.getArrayAttr(all));
  }

  int subgroupSize;

private:
  LLVM::LLVMFuncOp declareFunction(ExprBuilder &b) {
    SmallVector<Type> parameters;
    for (Type type : kernel.getArgumentTypes())
      parameters.push_back(
          type.isIndex() ? Type(indexType)
                         : b.getType<LLVM::LLVMPointerType>(kGlobalSpace));
    auto function = b.make<LLVM::LLVMFuncOp>(
        kernel.getName(), LLVM::LLVMFunctionType::get(
                              b.getType<LLVM::LLVMVoidType>(), parameters));
    for (auto [position, type] : llvm::enumerate(kernel.getArgumentTypes())) {
      if (type.isIndex() || isWritten(kernel.getArgument(position)))
        continue;
      // These let loads pass stores, and use NVIDIA's read-only cache.
      for (StringRef name : {LLVM::LLVMDialect::getNoAliasAttrName(),
                             LLVM::LLVMDialect::getReadonlyAttrName()})
        function.setArgAttr(position, name, b.getUnitAttr());
    }
    markKernel(function);
    return function;
  }

  LLVM::GlobalOp declareShared(ExprBuilder &b, BlockArgument buffer) {
    auto type = cast<MemRefType>(buffer.getType());
    std::string name =
        (kernel.getName() + "_shared" + Twine(buffer.getArgNumber())).str();
    return b.make<LLVM::GlobalOp>(
        LLVM::LLVMArrayType::get(type.getElementType(), type.getNumElements()),
        /*isConstant=*/false, LLVM::Linkage::Internal, StringRef(name),
        /*value=*/Attribute(), kBufferAlignment, kSharedSpace);
  }

  LogicalResult convertArithmetic(LLVM::LLVMFuncOp function) {
    MLIRContext *context = function.getContext();
    LowerToLLVMOptions options(context);
    options.overrideIndexBitwidth(indexType.getWidth());
    LLVMTypeConverter converter(context, options);
    RewritePatternSet patterns(context);
    populateSCFToControlFlowConversionPatterns(patterns);
    arith::populateArithToLLVMConversionPatterns(converter, patterns);
    cf::populateControlFlowToLLVMConversionPatterns(converter, patterns);
    populateMathToLLVMConversionPatterns(converter, patterns);
    populateVectorToLLVMConversionPatterns(converter, patterns);
    ub::populateUBToLLVMConversionPatterns(converter, patterns);
    ConversionTarget target(*context);
    target.addLegalDialect<LLVM::LLVMDialect>();
    return applyFullConversion(function, target, std::move(patterns));
  }

  static Type getElementType(Value buffer) {
    return cast<MemRefType>(buffer.getType()).getElementType();
  }

  Value getElementPointer(ExprBuilder &b, Value buffer, Value index) {
    Value base = pointers.at(buffer);
    return b.make<LLVM::GEPOp>(base.getType(), getElementType(buffer), base,
                               ValueRange(b.resize(index, indexType)));
  }

  // An access has the alignment of its type, so a vector takes one instruction.
  Value load(ExprBuilder &b, Value buffer, Value index) override {
    return b.make<LLVM::LoadOp>(getElementType(buffer),
                                getElementPointer(b, buffer, index));
  }

  void store(ExprBuilder &b, Value value, Value buffer, Value index) override {
    b.make<LLVM::StoreOp>(value, getElementPointer(b, buffer, index));
  }

  Value query(ExprBuilder &b, Query what) override {
    if (what == Query::SubgroupSize)
      return getWord(b, subgroupSize);
    if (what == Query::NumSubgroups)
      return b.ceilDiv(getWord(b, getBlockSize()), subgroupSize);
    if (what == Query::SubgroupId)
      return b.div(readRegister(b, Query::ThreadId), subgroupSize);
    return readRegister(b, what);
  }

  Value shuffle(ExprBuilder &b, Value value, Value operand,
                bool isXor) override {
    Value word = b.bitcast(value, b.getI32Type());
    return b.bitcast(shuffleWord(b, word, operand, isXor), value.getType());
  }

  Value reduce(ExprBuilder &b, Value value,
               gpu::AllReduceOperation kind) override {
    for (int mask = subgroupSize / 2; mask > 0; mask /= 2)
      value = vector::makeArithReduction(
          b, b.getLoc(), gpu::convertReductionKind(kind), value,
          shuffle(b, value, getWord(b, mask), /*isXor=*/true));
    return value;
  }

  IntegerType indexType;
  DenseMap<Value, Value> pointers;
};

class NVIDIALowering final : public NativeLowering {
public:
  explicit NVIDIALowering(gpu::GPUFuncOp kernel)
      : NativeLowering(kernel, /*subgroupSize=*/32) {}

private:
  void markKernel(LLVM::LLVMFuncOp function) override {
    function.setCConv(LLVM::CConv::PTX_Kernel);
    setAttribute(function, "nvvm.reqntid", std::to_string(getBlockSize()));
    // Otherwise ptxas spills registers to fit more blocks on a multiprocessor.
    setAttribute(function, "nvvm.minctasm", "1");
  }

  Value readRegister(ExprBuilder &b, Query what) override {
    // In the order of `Query`.
    static constexpr const char *kRegisters[] = {"tid.x", "ctaid.x", "nctaid.x",
                                                 "laneid"};
    return callForWord(b, Twine("nvvm.read.ptx.sreg.") +
                              kRegisters[static_cast<size_t>(what)]);
  }

  Value shuffleWord(ExprBuilder &b, Value word, Value operand,
                    bool isXor) override {
    return callForWord(
        b, isXor ? "nvvm.shfl.sync.bfly.i32" : "nvvm.shfl.sync.idx.i32",
        {getWord(b, -1), word, operand, getWord(b, subgroupSize - 1)});
  }

  void barrier(ExprBuilder &b) override {
    b.make<LLVM::CallIntrinsicOp>(
        b.getStringAttr("llvm.nvvm.barrier.cta.sync.aligned.all"),
        ValueRange(getWord(b, 0)));
  }
};

class AMDLowering final : public NativeLowering {
public:
  /// LLVM uses waves of 32 lanes on the chips that have them.
  AMDLowering(gpu::GPUFuncOp kernel, StringRef chip)
      : NativeLowering(
            kernel, llvm::AMDGPU::getIsaVersion(chip).Major >= 10 ? 32 : 64) {}

private:
  void markKernel(LLVM::LLVMFuncOp function) override {
    function.setCConv(LLVM::CConv::AMDGPU_KERNEL);
    std::string size = std::to_string(getBlockSize());
    setAttribute(function, "amdgpu-flat-work-group-size", size + "," + size);
  }

  Value readRegister(ExprBuilder &b, Query what) override {
    if (what == Query::ThreadId)
      return callForWord(b, "amdgcn.workitem.id.x");
    if (what == Query::BlockId)
      return callForWord(b, "amdgcn.workgroup.id.x");
    if (what == Query::LaneId) {
      Value all = getWord(b, -1);
      Value low = callForWord(b, "amdgcn.mbcnt.lo", {all, getWord(b, 0)});
      return subgroupSize == 32 ? low
                                : callForWord(b, "amdgcn.mbcnt.hi", {all, low});
    }
    // The fourth word of the dispatch packet is the grid's size in threads.
    Type pointer = b.getType<LLVM::LLVMPointerType>(kConstantSpace);
    Value packet = call(b, "amdgcn.dispatch.ptr", pointer);
    Value field = b.make<LLVM::GEPOp>(pointer, b.getI32Type(), packet,
                                      ValueRange(getWord(b, 3)));
    return b.div(b.make<LLVM::LoadOp>(b.getI32Type(), field), getBlockSize());
  }

  Value shuffleWord(ExprBuilder &b, Value word, Value operand,
                    bool isXor) override {
    Value lane =
        isXor ? b.bitXor(readRegister(b, Query::LaneId), operand) : operand;
    return callForWord(b, "amdgcn.ds.bpermute", {b.shiftLeft(lane, 2), word});
  }

  void barrier(ExprBuilder &b) override {
    b.make<LLVM::FenceOp>(LLVM::AtomicOrdering::release, "workgroup");
    b.make<LLVM::CallIntrinsicOp>(b.getStringAttr("llvm.amdgcn.s.barrier"),
                                  ValueRange());
    b.make<LLVM::FenceOp>(LLVM::AtomicOrdering::acquire, "workgroup");
  }
};
} // namespace

static llvm::Expected<std::unique_ptr<llvm::TargetMachine>>
createMachine(const GPUTarget &target) {
  static std::once_flag once;
  std::call_once(once, [] {
    LLVMInitializeNVPTXTargetInfo();
    LLVMInitializeNVPTXTarget();
    LLVMInitializeNVPTXTargetMC();
    LLVMInitializeNVPTXAsmPrinter();
    LLVMInitializeAMDGPUTargetInfo();
    LLVMInitializeAMDGPUTarget();
    LLVMInitializeAMDGPUTargetMC();
    LLVMInitializeAMDGPUAsmPrinter();
  });
  bool isAMD = target.kind == GPUTarget::Kind::AMD;
  llvm::Triple triple(isAMD ? "amdgcn-amd-amdhsa" : "nvptx64-nvidia-cuda");
  std::string message;
  const llvm::Target *family =
      llvm::TargetRegistry::lookupTarget(triple, message);
  if (!family)
    return makeError("{0}", message);
  std::unique_ptr<llvm::MCSubtargetInfo> chips(
      family->createMCSubtargetInfo(triple, "", ""));
  // Older chips lack the shuffles that the kernels use.
  unsigned generation = 0;
  if (isAMD)
    generation = llvm::AMDGPU::getIsaVersion(target.chip).Major;
  else
    (void)StringRef(target.chip).drop_front(3).getAsInteger(10, generation);
  if (!chips->isCPUStringValid(target.chip) || generation < (isAMD ? 9 : 70))
    return makeError("expected a GPU that LLVM knows, from {0} on, but got "
                     "'{1}'",
                     isAMD ? "gfx900" : "sm_70", target.chip);

  llvm::TargetOptions options;
  options.AllowFPOpFusion = llvm::FPOpFusion::Strict;
  return std::unique_ptr<llvm::TargetMachine>(family->createTargetMachine(
      triple, target.chip, /*Features=*/"", options, llvm::Reloc::PIC_,
      std::nullopt, llvm::CodeGenOptLevel::Aggressive));
}

FailureOr<std::string> qopt::emitNative(ModuleOp module,
                                        const GPUTarget &target) {
  std::unique_ptr<llvm::TargetMachine> machine;
  if (failed(report(createMachine(target).moveInto(machine), module.getLoc())))
    return failure();
  for (auto kernels : llvm::to_vector(module.getOps<gpu::GPUModuleOp>())) {
    for (auto kernel : kernels.getOps<gpu::GPUFuncOp>())
      if (failed(target.kind == GPUTarget::Kind::AMD
                     ? AMDLowering(kernel, target.chip).run(module)
                     : NVIDIALowering(kernel).run(module)))
        return failure();
    kernels.erase();
  }

  // The translation takes the alignment of each access from the layout.
  module->setAttr(
      LLVM::LLVMDialect::getDataLayoutAttrName(),
      StringAttr::get(module.getContext(),
                      machine->createDataLayout().getStringRepresentation()));
  llvm::LLVMContext context;
  std::unique_ptr<llvm::Module> code =
      translateModuleToLLVMIR(module, context, "kernels");
  if (!code)
    return failure();
  code->setTargetTriple(machine->getTargetTriple());
  if (failed(report(makeOptimizingTransformer(/*optLevel=*/3, /*sizeLevel=*/0,
                                              machine.get())(code.get()),
                    module.getLoc())))
    return failure();

  SmallString<0> text;
  llvm::raw_svector_ostream os(text);
  {
    llvm::legacy::PassManager passes;
    machine->addPassesToEmitFile(passes, os, nullptr,
                                 llvm::CodeGenFileType::AssemblyFile);
    passes.run(*code);
  }
  return text.str().str();
}
