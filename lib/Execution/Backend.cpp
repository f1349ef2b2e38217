//===- Backend.cpp - From LLVM IR to machine code -------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Execution/Backend.h"

#include "Support/Errors.h"
#include "Support/Words.h"
#include "Target/TargetNames.h"
#include "qopt/Target/GPUTarget.h"
#include "llvm/IR/LegacyPassManager.h"
#include "llvm/MC/TargetRegistry.h"
#include "llvm/Passes/PassBuilder.h"
#include "llvm/Support/TargetSelect.h"

#include <mutex>

using namespace mlir;
using namespace mlir::qopt;

static void initializeTargets() {
  static std::once_flag once;
  std::call_once(once, [] {
    LLVMInitializeX86TargetInfo();
    LLVMInitializeX86Target();
    LLVMInitializeX86TargetMC();
    LLVMInitializeX86AsmPrinter();
    LLVMInitializeAArch64TargetInfo();
    LLVMInitializeAArch64Target();
    LLVMInitializeAArch64TargetMC();
    LLVMInitializeAArch64AsmPrinter();
  });
}

/// Whatever is no GPU's name is taken for a CPU's, so the refusal names both.
static llvm::Error explainTarget(StringRef target, llvm::Error error) {
  if (GPUTarget::isGPUName(target))
    return error;
  std::string message = toString(std::move(error));
  std::vector<StringRef> names = getGPUTargetNames();
  llvm::append_range(names, getCPUTargetNames());
  return makeError("{0}, or for a GPU vulkan, cuda, sm_NN or gfxNNN{1}",
                   StringRef(message).split("; did you mean").first,
                   suggestNearest(target, names));
}

llvm::Expected<Backend> Backend::create(StringRef target) {
  initializeTargets();
  llvm::Expected<CPUTarget> cpu = CPUTarget::parse(target);
  if (!cpu)
    return explainTarget(target, cpu.takeError());
  llvm::Triple triple(cpu->triple);
  std::string message;
  const llvm::Target *family =
      llvm::TargetRegistry::lookupTarget(triple, message);
  if (!family || !triple.isOSLinux())
    return makeError("expected a target for Linux on x86-64 or AArch64, but "
                     "'{0}' is for {1}",
                     target, triple.str());

  llvm::TargetOptions options;
  // Fuses llvm.fmuladd, which asks for it, and never a multiply and an add.
  options.AllowFPOpFusion = llvm::FPOpFusion::Standard;
  options.UseInitArray = true;
  // These extensions flush subnormals when they round to bf16.
  std::string features = cpu->features;
  if (triple.isX86())
    features += ",-avx512bf16,-avxneconvert";
  Backend backend;
  backend.target = *cpu;
  backend.machine.reset(family->createTargetMachine(
      triple, cpu->cpu, StringRef(features).ltrim(','), options,
      llvm::Reloc::PIC_));
  return backend;
}

void Backend::adopt(llvm::Module &module) const {
  module.setTargetTriple(getTriple());
  module.setDataLayout(machine->createDataLayout());
  for (llvm::Function &function : module) {
    for (StringRef name : {"target-cpu", "target-features", "tune-cpu",
                           "min-legal-vector-width"})
      function.removeFnAttr(name);
    // The vector width was chosen before; some CPUs' tuning would halve it.
    if (getTriple().isX86() && !function.isDeclaration())
      function.addFnAttr("prefer-vector-width", "512");
  }
}

void Backend::optimize(llvm::Module &module) const {
  // Loops arrive vectorized and unrolled as they should be.
  llvm::PipelineTuningOptions tuning;
  tuning.LoopVectorization = false;
  tuning.LoopInterleaving = false;
  tuning.SLPVectorization = false;
  tuning.LoopUnrolling = false;
  llvm::PassBuilder builder(machine.get(), tuning);
  llvm::LoopAnalysisManager loops;
  llvm::FunctionAnalysisManager functions;
  llvm::CGSCCAnalysisManager callGraph;
  llvm::ModuleAnalysisManager modules;
  builder.registerModuleAnalyses(modules);
  builder.registerCGSCCAnalyses(callGraph);
  builder.registerFunctionAnalyses(functions);
  builder.registerLoopAnalyses(loops);
  builder.crossRegisterProxies(loops, functions, callGraph, modules);
  builder.buildPerModuleDefaultPipeline(llvm::OptimizationLevel::O2)
      .run(module, modules);
}

SmallVector<char, 0> Backend::emit(llvm::Module &module,
                                   llvm::CodeGenFileType type) const {
  SmallVector<char, 0> code;
  llvm::raw_svector_ostream os(code);
  {
    llvm::legacy::PassManager passes;
    [[maybe_unused]] bool isUnsupported =
        machine->addPassesToEmitFile(passes, os, nullptr, type);
    assert(!isUnsupported && "both targets write objects and assembly");
    passes.run(module);
  }
  return code;
}
