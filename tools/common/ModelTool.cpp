//===- ModelTool.cpp - What qopt-run and qopt-compile share ---------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "ModelTool.h"

#include "CrashReport.h"
#include "Support/Errors.h"
#include "Support/ModelFile.h"
#include "mlir/Parser/Parser.h"
#include "qopt/Execution/JIT.h"
#include "qopt/Pipelines/Registration.h"
#include "llvm/Support/InitLLVM.h"
#include "llvm/Support/SourceMgr.h"

using namespace mlir;
using namespace mlir::qopt;

ModelTool::FreshFlags::FreshFlags() {
  llvm::SmallPtrSet<llvm::cl::Option *, 8> foreign;
  for (const auto &[name, option] : llvm::cl::getRegisteredOptions())
    if (name != "help" && name != "h" && name != "version")
      foreign.insert(option);
  for (llvm::cl::Option *option : foreign)
    option->removeArgument();
}

ModelTool::ModelTool(unsigned defaultThreads) {
  threads.setInitialValue(defaultThreads);
}

int ModelTool::main(int argc, char **argv, StringRef overview) {
  limitCrashReportTime();
  llvm::InitLLVM init(argc, argv);
  llvm::cl::SetVersionPrinter(
      [](raw_ostream &os) { os << "qopt " QOPT_VERSION "\n"; });
  llvm::cl::ParseCommandLineOptions(argc, argv, overview);

  DialectRegistry registry;
  qopt::registerAllDialects(registry);
  registerJITEvaluator(registry);
  MLIRContext context(registry);
  context.printOpOnDiagnostic(false);
  auto sources = std::make_shared<llvm::SourceMgr>();
  SourceMgrDiagnosticHandler handler(*sources, &context);
  auto buffer = openModel(model);
  if (failed(report(buffer.takeError(), UnknownLoc::get(&context))))
    return EXIT_FAILURE;
  sources->AddNewSourceBuffer(std::move(*buffer), llvm::SMLoc());
  OwningOpRef<ModuleOp> module = parseSourceFile<ModuleOp>(sources, &context);
  if (!module)
    return EXIT_FAILURE;
  FailureOr<func::FuncOp> function = findEntry(*module, entry);
  return failed(function) || failed(run(*function)) ? EXIT_FAILURE
                                                    : EXIT_SUCCESS;
}
