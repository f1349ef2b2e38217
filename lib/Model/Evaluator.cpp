//===- Evaluator.cpp - Compiling a private copy of a model ----------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "qopt/Model/Evaluator.h"

#include "Model/PrivateContext.h"
#include "Support/Errors.h"
#include "Support/PassLookup.h"
#include "mlir/IR/BuiltinDialect.h"
#include "mlir/IR/Verifier.h"
#include "mlir/Pass/PassManager.h"
#include "mlir/Pass/PassRegistry.h"

using namespace mlir;
using namespace mlir::qopt;

MLIR_DEFINE_EXPLICIT_TYPE_ID(mlir::qopt::EvaluatorInterface)

Executable::~Executable() = default;

FailureOr<MemoryUse> Executable::measureMemory(ArrayRef<Tensor>, Location loc) {
  return emitError(loc) << "this evaluator cannot measure memory";
}

namespace {
/// An executable together with the context that it was compiled in.
class PrivateExecutable : public Executable {
public:
  PrivateExecutable(std::shared_ptr<PrivateContext> context,
                    std::unique_ptr<Executable> compiled)
      : context(std::move(context)), compiled(std::move(compiled)) {}

  const Signature &getSignature() const override {
    return compiled->getSignature();
  }
  FailureOr<SmallVector<Tensor>> run(ArrayRef<Tensor> inputs) override {
    return compiled->run(inputs);
  }
  FailureOr<MemoryUse> measureMemory(ArrayRef<Tensor> inputs,
                                     Location loc) override {
    return compiled->measureMemory(inputs, loc);
  }

private:
  std::shared_ptr<PrivateContext> context;
  std::unique_ptr<Executable> compiled;
};
} // namespace

static LogicalResult lowerForeignOps(ModuleOp module, StringRef pipeline) {
  if (pipeline.empty())
    return success();
  PassManager manager(module.getContext(), ModuleOp::getOperationName(),
                      PassManager::Nesting::Implicit);
  if (llvm::Error error = parsePipeline(pipeline, manager))
    return report(withContext("invalid 'lower' pipeline", std::move(error)),
                  module.getLoc());
  return manager.run(module);
}

FailureOr<Executables> qopt::compileFunctions(
    ModuleOp module, const EvaluatorOptions &options,
    function_ref<FailureOr<std::vector<std::string>>(ModuleOp)> prepare) {
  auto *evaluator = module.getContext()
                        ->getLoadedDialect<BuiltinDialect>()
                        ->getRegisteredInterface<EvaluatorInterface>();
  if (!evaluator)
    return emitError(module.getLoc())
           << "cannot run the model: this tool has no evaluator; add one with "
              "registerJITEvaluator";

  auto context = std::make_shared<PrivateContext>(module.getLoc());
  OwningOpRef<ModuleOp> copy = context->copy(module);
  if (!copy)
    return failure();
  FailureOr<std::vector<std::string>> names = prepare(*copy);
  if (failed(names) || failed(lowerForeignOps(*copy, options.lower)))
    return failure();
  SymbolTable symbols(*copy);
  SmallVector<func::FuncOp> entries;
  for (const std::string &name : *names) {
    FailureOr<func::FuncOp> entry = symbols.lookup<func::FuncOp>(name);
    // This also finds the default, and explains a refusal.
    if (!*entry || entry->isExternal())
      entry = findEntry(*copy, name);
    if (failed(entry))
      return failure();
    entries.push_back(*entry);
  }
  FailureOr<Executables> compiled = evaluator->compile(entries, options);
  if (succeeded(compiled))
    for (std::unique_ptr<Executable> &each : *compiled)
      each = std::make_unique<PrivateExecutable>(context, std::move(each));
  return compiled;
}

FailureOr<std::unique_ptr<Executable>>
qopt::compileModel(ModuleOp module, const EvaluatorOptions &options,
                   function_ref<LogicalResult(ModuleOp)> prepare) {
  FailureOr<Executables> compiled = compileFunctions(
      module, options,
      [&](ModuleOp copy) -> FailureOr<std::vector<std::string>> {
        if (prepare && (failed(prepare(copy)) || failed(verify(copy))))
          return failure();
        return std::vector<std::string>{options.entry};
      });
  if (failed(compiled))
    return failure();
  return std::move(compiled->front());
}
