//===- qopt-run.cpp - Runs a model on NumPy files -------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Files.h"
#include "Measure.h"
#include "ModelTool.h"
#include "Support/Errors.h"
#include "Support/InputFiles.h"
#include "qopt/Execution/GPU.h"
#include "qopt/Execution/JIT.h"

#include <cstdlib>

using namespace mlir;
using namespace mlir::qopt;
namespace cl = llvm::cl;

namespace {
class RunTool : public ModelTool {
public:
  RunTool() : ModelTool(/*defaultThreads=*/0) {
    target.setDescription(
        "host (the default), reference, [TRIPLE:]CPU, vulkan or cuda");
  }

private:
  LogicalResult run(func::FuncOp function) override {
    if (failed(report(checkFlags(), UnknownLoc::get(function.getContext()))))
      return failure();
    EvaluatorOptions options;
    options.entry = function.getName().str();
    options.target = target;
    options.threads = threads;
    options.simulate = simulate;
    if (measure.isComparison())
      return measure.runComparison(function->getParentOfType<ModuleOp>(),
                                   options, outputPaths);
    return call(function, options);
  }

  llvm::Error checkFlags() const {
    if (llvm::Error error = measure.verify())
      return error;
    if (measure.hasData() && !inputPaths.empty())
      return makeError("give either --input or --data");
    return llvm::Error::success();
  }

  /// Returns the arguments. As in a data set, the first one with an axis has
  /// the samples along it.
  FailureOr<Batch> readArguments(func::FuncOp function,
                                 const Signature &signature,
                                 const EvaluatorOptions &options) const {
    if (measure.hasData())
      return measure.readBatch(function->getParentOfType<ModuleOp>(), options);
    Batch batch;

    if (failed(report(readInputs(inputPaths, signature.arguments, batch.inputs),
                      function.getLoc())))
      return failure();
    const auto *stacked = llvm::find_if(
        batch.inputs, [](const Tensor &input) { return input.getRank() > 0; });
    batch.size = stacked == batch.inputs.end() ? 1 : stacked->getShape()[0];
    return batch;
  }

  LogicalResult call(func::FuncOp function,
                     const EvaluatorOptions &options) const {
    // Files are checked before the compilation, which is the slow part.
    Location loc = function.getLoc();
    FailureOr<Signature> signature = getSignature(function);
    if (failed(signature))
      return failure();
    if (!outputPaths.empty() && outputPaths.size() != signature->results.size())
      return emitError(loc)
             << "expected " << signature->results.size()
             << " --output file(s), one for each result, but got "
             << outputPaths.size();
    FailureOr<Batch> batch = readArguments(function, *signature, options);
    OutputFiles outputs;
    if (failed(batch) ||
        failed(report(createOutputs(outputPaths, outputs), loc)))
      return failure();

    auto executable = compileJIT(function, options);
    if (failed(executable))
      return failure();
    FailureOr<std::string> json = std::string();
    if (measure.isBenchmark())
      json =
          measure.runBenchmark(**executable, batch->inputs, batch->size, loc);
    if (failed(json))
      return failure();
    if (!measure.isBenchmark() || !outputs.empty()) {
      auto results = (*executable)->run(batch->inputs);
      if (failed(results) ||
          failed(report(writeResults(*results, outputs), loc)))
        return failure();
    }
    if (!measure.isBenchmark())
      return success();
    return report(writeFile("-", [&](raw_ostream &os) { os << *json; }), loc);
  }

  cl::list<std::string> inputPaths{
      "input", cl::value_desc("file"), cl::cat(category),
      cl::desc("A .npy file for each argument, or one .npz file for them all")};
  cl::list<std::string> outputPaths{
      "output", cl::value_desc("file"), cl::cat(category),
      cl::desc("A .npy file for each result, or with --compare a .txt, .json "
               "or .csv file; without any, results are printed")};
  // Like --version, this ends the process before a model is asked for.
  cl::opt<bool> listDevices{
      "list-devices", cl::ValueDisallowed, cl::cat(category),
      cl::desc("Print the GPUs and their limits as JSON"),
      cl::callback([](const bool &) {
        llvm::ExitOnError("error: ")(writeFile("-", printDevices));
        std::exit(EXIT_SUCCESS);
      })};
  MeasureFlags measure;
};
} // namespace

int main(int argc, char **argv) {
  return RunTool().main(argc, argv,
                        "Compiles a function of an MLIR model and calls it\n");
}
