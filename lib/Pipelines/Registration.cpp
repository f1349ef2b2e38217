//===- Registration.cpp - Registers all of qopt ---------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "qopt/Pipelines/Registration.h"

#include "Codegen/Common/KernelOps.h"
#include "Support/Errors.h"
#include "Support/PassLookup.h"
#include "Target/Threads.h"
#include "mlir/InitAllDialects.h"
#include "mlir/InitAllExtensions.h"
#include "mlir/InitAllPasses.h"
#include "qopt/Codegen/GPUPasses.h"
#include "qopt/Codegen/Passes.h"
#include "qopt/Pipelines/CPUPipeline.h"
#include "qopt/Pipelines/GPUPipeline.h"

using namespace mlir;
using namespace mlir::qopt;

/// MLIR's parser would name no choices, and write to the standard error.
template <typename Options>
static llvm::Error parseOptions(StringRef text, Options &options) {
  auto &parser = options.stopAfter.getParser();
  SmallVector<std::string> stages;
  for (unsigned i : llvm::seq(parser.getNumOptions()))
    stages.push_back(parser.getOption(i).str());
  for (StringRef item : llvm::split(text, ' ')) {
    if (!item.consume_front("stop-after="))
      continue;
    StringRef stage = item.trim("\"'{}\t\n");
    if (!llvm::is_contained(stages, stage))
      return makeError("unknown stage '{0}'{1}", stage, suggest(stage, stages));
  }

  std::string message, printed;
  llvm::raw_string_ostream errors(message), os(printed);
  if (succeeded(options.parseFromString(text, errors)))
    return llvm::Error::success();
  StringRef name = StringRef(message).split("no such option ").second.trim();
  if (name.empty())
    return makeError("invalid options '{0}'", text);
  options.print(os);
  return makeError("unknown option '{0}'{1}", name,
                   suggest(name, llvm::map_to_vector(getOptionNames(printed),
                                                     [](StringRef each) {
                                                       return each.str();
                                                     })));
}

static llvm::Error addCPUPipeline(OpPassManager &manager, StringRef text) {
  CPUPipelineOptions options;
  if (llvm::Error error = parseOptions(text, options))
    return error;
  if (llvm::Error error = checkThreads(options.threads))
    return error;
  buildCPUPipeline(manager, options);
  return llvm::Error::success();
}

static llvm::Error addGPUPipeline(OpPassManager &manager, StringRef text) {
  GPUPipelineOptions options;
  if (llvm::Error error = parseOptions(text, options))
    return error;
  buildGPUPipeline(manager, options);
  return llvm::Error::success();
}

/// Unlike `PassPipelineRegistration`, gives the caller the cause of a failure.
template <typename Options>
static void registerPipeline(StringRef name, StringRef description,
                             llvm::Error (*add)(OpPassManager &, StringRef)) {
  registerPassPipeline(
      name, description,
      [add](OpPassManager &manager, StringRef text,
            function_ref<LogicalResult(const Twine &)> onError) {
        llvm::Error error = add(manager, text);
        return error ? onError(toString(std::move(error)) + "\n") : success();
      },
      [](function_ref<void(const mlir::detail::PassOptions &)> visit) {
        visit(Options());
      });
}

void qopt::registerDialects(DialectRegistry &registry) {
  registerCoreDialects(registry);
  registry.insert<kernel::KernelDialect>();
}

void qopt::registerPasses() {
  registerCorePasses();
  registerQOptCodegenPasses();
  registerQOptGPUPasses();
  registerPipeline<CPUPipelineOptions>(
      "qopt-cpu-pipeline", "Fold, lower to vector code, and convert to LLVM",
      addCPUPipeline);
  registerPipeline<GPUPipelineOptions>(
      "qopt-gpu-pipeline", "Fold, lower to GPU kernels, and compile those",
      addGPUPipeline);
}

void qopt::registerAllDialects(DialectRegistry &registry) {
  mlir::registerAllDialects(registry);
  mlir::registerAllExtensions(registry);
  registerDialects(registry);
}

void qopt::registerAllPasses() {
  mlir::registerAllPasses();
  registerPasses();
}
