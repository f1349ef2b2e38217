//===- ModelRunner.cpp - Running a model on a data set --------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "qopt/Model/ModelRunner.h"

#include "Support/Errors.h"
#include "Support/Progress.h"

using namespace mlir;
using namespace mlir::qopt;

FailureOr<ModelRunner> ModelRunner::create(ModuleOp module,
                                           const ModelRunnerOptions &options) {
  FailureOr<func::FuncOp> entry = findEntry(module, options.evaluator.entry);
  if (failed(entry))
    return failure();
  FailureOr<Signature> signature = getSignature(*entry);
  if (failed(signature))
    return failure();
  if (options.data.data.empty())
    return emitError(entry->getLoc())
           << "running the model needs samples; give them with 'data=FILE'";
  if (options.result > 0 && options.result >= entry->getNumResults())
    return emitError(entry->getLoc())
           << "expected 'result' below " << entry->getNumResults()
           << ", the number of results, but got " << options.result;
  llvm::Expected<DataSet> data =
      DataSet::open(options.data, signature->arguments);
  if (!data)
    return report(data.takeError(), entry->getLoc());
  ModelRunner runner(*entry, std::move(*data), options);
  runner.options.evaluator.entry = entry->getName().str();
  return runner;
}

FailureOr<std::unique_ptr<Executable>>
ModelRunner::compile(function_ref<LogicalResult(func::FuncOp)> prepare) const {
  auto prepareCopy = [&](ModuleOp copy) {
    return prepare ? prepare(copy.lookupSymbol<func::FuncOp>(
                         options.evaluator.entry))
                   : success();
  };
  return compileModel(entry->getParentOfType<ModuleOp>(), options.evaluator,
                      prepareCopy);
}

LogicalResult ModelRunner::forEachBatch(
    StringRef title, function_ref<LogicalResult(const Batch &)> visit) const {
  LogicalResult result = success();
  auto readAll = [&] {
    ProgressBar progress(title, data.getNumSamples());
    return data.forEachBatch([&](const Batch &batch) {
      result = visit(batch);
      progress.advance(batch.numValid);
      return succeeded(result);
    });
  };
  if (failed(report(readAll(), entry->getLoc())))
    return failure();
  return result;
}
