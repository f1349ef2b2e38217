//===- Lowering.cpp - From a model to LLVM IR -----------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Execution/Lowering.h"

#include "Execution/EntryPoint.h"
#include "Execution/Runtime/Runtime.h"
#include "Support/Errors.h"
#include "Target/Threads.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/Pass/PassManager.h"
#include "mlir/Target/LLVMIR/Dialect/All.h"
#include "mlir/Target/LLVMIR/Export.h"
#include "mlir/Transforms/Passes.h"
#include "qopt/Dialect/QOpt.h"
#include "qopt/Pipelines/CPUPipeline.h"
#include "llvm/ADT/SmallVectorExtras.h"

using namespace mlir;
using namespace mlir::qopt;

bool LoweredModel::usesOpenMP() const {
  return llvm::any_of(*module, [](const llvm::Function &function) {
    return function.isDeclaration() &&
           (function.getName().starts_with("__kmpc_") ||
            function.getName().starts_with("omp_"));
  });
}

/// Lowers `entries` to the LLVM dialect, and drops the functions they leave
/// unused.
static LogicalResult runPipeline(ModuleOp module,
                                 ArrayRef<func::FuncOp> entries,
                                 const EvaluatorOptions &options) {
  for (auto function : module.getOps<func::FuncOp>())
    function.setPrivate();
  for (func::FuncOp entry : entries)
    entry.setPublic();

  CPUPipelineOptions pipeline;
  pipeline.target = options.target;
  pipeline.threads = options.threads;
  pipeline.simulate = options.simulate;
  PassManager manager(module.getContext());
  manager.addPass(createSymbolDCEPass());
  buildCPUPipeline(manager, pipeline);
  return manager.run(module);
}

/// Drops the argument and result attributes that the translation would warn of.
static void dropForeignAttributes(FunctionOpInterface function) {
  auto keepLLVM = [](ArrayRef<NamedAttribute> attributes) {
    return llvm::filter_to_vector(attributes, [](NamedAttribute attribute) {
      return attribute.getName().strref().starts_with("llvm.");
    });
  };
  for (unsigned i = 0; i < function.getNumArguments(); ++i)
    function.setArgAttrs(i, keepLLVM(function.getArgAttrs(i)));
  for (unsigned i = 0; i < function.getNumResults(); ++i)
    function.setResultAttrs(i, keepLLVM(function.getResultAttrs(i)));
}

/// Makes each lowered cf.assert, which is puts and then abort, return from the
/// call of the model instead. Returns their locations.
static std::vector<Location> redirectChecks(ModuleOp module) {
  SmallVector<LLVM::CallOp> prints;
  module.walk([&](LLVM::CallOp call) {
    auto next = dyn_cast_if_present<LLVM::CallOp>(call->getNextNode());
    if (call.getCallee() == "puts" && next && next.getCallee() == "abort")
      prints.push_back(call);
  });
  if (prints.empty())
    return {};

  auto builder = OpBuilder::atBlockBegin(module.getBody());
  auto fail = LLVM::LLVMFuncOp::create(
      builder, module.getLoc(), "qoptFail",
      LLVM::LLVMFunctionType::get(
          builder.getType<LLVM::LLVMVoidType>(),
          {builder.getType<LLVM::LLVMPointerType>(), builder.getI32Type()}));
  std::vector<Location> locations;
  for (LLVM::CallOp print : prints) {
    builder.setInsertionPoint(print);
    Value site = LLVM::ConstantOp::create(
        builder, print.getLoc(), builder.getI32Type(), locations.size());
    LLVM::CallOp::create(builder, print.getLoc(), fail,
                         ValueRange{print.getOperand(0), site});
    locations.push_back(print.getLoc());
    print->getNextNode()->erase();
    print.erase();
  }
  return locations;
}

/// Binds the module to our runtime, and hides everything but `exported`.
static void bindRuntime(llvm::Module &module,
                        ArrayRef<llvm::Function *> exported) {
  for (llvm::GlobalObject &object : module.global_objects()) {
    if (object.isDeclaration() || llvm::is_contained(exported, &object) ||
        object.getName().starts_with("llvm."))
      continue;
    // The prefix keeps a function named `exp` from capturing calls to libm.
    object.setLinkage(llvm::GlobalValue::InternalLinkage);
    object.setName("model." + object.getName());
  }

  static constexpr std::pair<llvm::StringLiteral, llvm::StringLiteral>
      replacements[] = {{"malloc", "qoptAllocate"},
                        {"aligned_alloc", "qoptAllocateAligned"},
                        {"free", "qoptPoolRelease"},
                        {"memrefCopy", "qoptCopyMemRef"}};
  for (auto [from, to] : replacements) {
    llvm::Function *function = module.getFunction(from);
    if (!function)
      continue;
    function->setName(to);
    function->setDoesNotThrow();
    if (function->getReturnType()->isPointerTy()) {
      function->setReturnDoesNotAlias();
      function->setOnlyAccessesInaccessibleMemory();
      function->addRetAttr(llvm::Attribute::getWithAlignment(
          module.getContext(), llvm::Align(QOPT_POOL_ALIGNMENT)));
    }
  }
  if (llvm::Function *fail = module.getFunction("qoptFail")) {
    fail->setDoesNotReturn();
    fail->addFnAttr(llvm::Attribute::Cold);
  }
}

FailureOr<LoweredModel> qopt::lowerModel(ArrayRef<func::FuncOp> entries,
                                         const EvaluatorOptions &options,
                                         const Backend &backend) {
  auto module = entries.front()->getParentOfType<ModuleOp>();
  if (failed(report(checkThreads(options.threads), entries.front()->getLoc())))
    return failure();
  markUnsignedResults(module);
  LoweredModel model;
  SmallVector<std::pair<StringRef, FunctionType>> functions;
  for (func::FuncOp entry : entries) {
    FailureOr<Signature> signature = getSignature(entry);
    if (failed(signature) || failed(checkRanks(*signature, entry.getLoc())))
      return failure();
    model.entries.push_back({std::move(*signature), entry.getLoc(), ""});
    functions.emplace_back(entry.getName(), entry.getFunctionType());
  }
  if (failed(runPipeline(module, entries, options)))
    return failure();
  FailureOr<std::vector<Weight>> weights = detachWeights(module);
  if (failed(weights))
    return failure();

  model.weights = std::move(*weights);
  model.checks = redirectChecks(module);
  llvm::for_each(module.getOps<LLVM::LLVMFuncOp>(), dropForeignAttributes);
  model.context = std::make_unique<llvm::LLVMContext>();
  model.context->setDiscardValueNames(true);
  DialectRegistry translations;
  registerAllToLLVMIRTranslations(translations);
  module.getContext()->appendDialectRegistry(translations);
  model.module = translateModuleToLLVMIR(module, *model.context, "model");
  if (!model.module)
    return failure();
  module.getBody()->dropAllReferences();
  module.getBody()->clear();

  for (Weight &weight : model.weights) {
    llvm::GlobalVariable *global = model.module->getNamedGlobal(weight.symbol);
    global->setName("weight." + weight.symbol);
    weight.symbol = global->getName().str();
  }
  SmallVector<llvm::Function *> exported;
  for (auto [name, type] : functions)
    exported.push_back(addEntryPoint(*model.module->getFunction(name), type));
  bindRuntime(*model.module, exported);
  for (auto [entry, function] : llvm::zip_equal(model.entries, exported))
    entry.symbol = function->getName().str();
  backend.adopt(*model.module);
  backend.optimize(*model.module);
  return model;
}
