//===- qopt-opt.cpp - Runs qopt's and upstream's passes -------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "CrashReport.h"
#include "Support/Errors.h"
#include "Support/ModelFile.h"
#include "Support/PassLookup.h"
#include "mlir/IR/DialectRegistry.h"
#include "mlir/Pass/PassManager.h"
#include "mlir/Tools/mlir-opt/MlirOptMain.h"
#include "qopt/Execution/JIT.h"
#include "qopt/Pipelines/Registration.h"
#include "qopt/Support/OutputFile.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/CommandLine.h"
#include "llvm/Support/InitLLVM.h"
#include "llvm/Support/Process.h"
#include "llvm/Support/WithColor.h"

using namespace mlir;
using namespace mlir::qopt;

static LogicalResult check(llvm::Error error) {
  if (!error)
    return success();
  llvm::WithColor::error() << toString(std::move(error)) << '\n';
  return failure();
}

/// An unknown name is a misspelt one, or what follows a space in a path.
static void explainUnknownNames(MlirOptMainConfig &config,
                                const std::string &command) {
  config.setPassPipelineSetupFn([plain = config,
                                 command](PassManager &manager) {
    ScopedDiagnosticHandler handler(
        manager.getContext(), [&](Diagnostic &error) {
          std::string message = error.str();
          std::string hint = suggestForPipeline(command, message);
          if (!hint.empty())
            error.attachNote() << "--help lists the names" << Twine(hint);
          else if (StringRef(message).contains("no such option "))
            error.attachNote() << "--help lists the options; a value with "
                                  "spaces needs quotes of its own, as in "
                                  "--qopt-calibrate=\"data='my samples.npz'\"";
          return failure();
        });
    return plain.setupPassPipeline(manager);
  });
}

/// Upstream's driver empties the output before it reads the input, and removes
/// it on failure, which loses a model that is rewritten in place.
static LogicalResult rewrite(StringRef inputPath, StringRef outputPath,
                             DialectRegistry &registry,
                             const MlirOptMainConfig &config) {
  if (inputPath == "-" && llvm::sys::Process::StandardInIsUserInput())
    llvm::errs() << "(reading the standard input; end it with ctrl-d)\n";
  std::unique_ptr<llvm::MemoryBuffer> input;
  std::unique_ptr<OutputFile> output;
  return success(
      succeeded(check(openModel(inputPath).moveInto(input))) &&
      succeeded(check(OutputFile::create(outputPath).moveInto(output))) &&
      succeeded(
          MlirOptMain(output->os(), std::move(input), registry, config)) &&
      succeeded(check(output->commit())));
}

int main(int argc, char **argv) {
  limitCrashReportTime();
  DialectRegistry registry;
  qopt::registerAllDialects(registry);
  registerJITEvaluator(registry);
  qopt::registerAllPasses();
  llvm::cl::AddExtraVersionPrinter(
      [](raw_ostream &os) { os << "qopt " QOPT_VERSION "\n"; });
  auto [input, output] = registerAndParseCLIOptions(
      argc, argv, "qopt: post-training quantization for MLIR\n", registry);
  auto config = MlirOptMainConfig::createFromCLOptions();
  if (config.shouldShowDialects() || config.shouldListPasses())
    return asMainReturnCode(MlirOptMain(argc, argv, input, output, registry));
  llvm::InitLLVM init(argc, argv);
  explainUnknownNames(
      config, llvm::join(SmallVector<StringRef>(argv, argv + argc), " "));
  return asMainReturnCode(rewrite(input, output, registry, config));
}
