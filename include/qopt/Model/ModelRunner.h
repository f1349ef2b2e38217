//===- ModelRunner.h - Running a model on a data set ------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef QOPT_MODEL_MODELRUNNER_H
#define QOPT_MODEL_MODELRUNNER_H

#include "qopt/Model/Evaluator.h"
#include "qopt/Support/DataSet.h"

namespace mlir::qopt {

struct ModelRunnerOptions {
  DataOptions data;
  EvaluatorOptions evaluator;
  /// The position of the result to measure.
  unsigned result = 0;
  /// The folder that keeps measurements, `none`, or empty for the user's.
  std::string cache = "none";
};

/// The entry function of a model and the samples to run it on. Every failure
/// has been reported as a diagnostic.
class ModelRunner {
public:
  /// Finds the function, and checks the data against its arguments.
  static FailureOr<ModelRunner> create(ModuleOp module,
                                       const ModelRunnerOptions &options);

  func::FuncOp getEntry() const { return entry; }
  const DataSet &getData() const { return data; }
  const ModelRunnerOptions &getOptions() const { return options; }

  /// Calls `compileModel`, giving `prepare` the entry function of the copy.
  FailureOr<std::unique_ptr<Executable>>
  compile(function_ref<LogicalResult(func::FuncOp)> prepare = nullptr) const;

  /// Visits each batch, under a progress bar unless `title` is empty.
  LogicalResult
  forEachBatch(StringRef title,
               function_ref<LogicalResult(const Batch &)> visit) const;

private:
  ModelRunner(func::FuncOp entry, DataSet data, ModelRunnerOptions options)
      : entry(entry), data(std::move(data)), options(std::move(options)) {}

  func::FuncOp entry;
  DataSet data;
  ModelRunnerOptions options;
};

/// Reads the options `QOpt_ModelRunnerOptions` of a generated pass base:
///
///   struct MyPass : ModelRunningPass<impl::MyPassBase<MyPass>> {
///     using ModelRunningPass::ModelRunningPass;
template <typename GeneratedBase>
class ModelRunningPass : public GeneratedBase {
public:
  using GeneratedBase::GeneratedBase;

protected:
  /// A pass that takes labels sets `data.labels` in the result.
  ModelRunnerOptions getRunnerOptions() const {
    ModelRunnerOptions options;
    options.data.data = this->data;
    options.data.inputs.assign(this->inputs.begin(), this->inputs.end());
    options.data.mask = this->mask;
    options.data.batch = this->batch;
    options.evaluator.entry = this->entry;
    options.evaluator.target = this->evaluator;
    options.evaluator.lower = this->lower;
    options.result = this->resultIndex;
    options.cache = this->cacheFolder;
    return options;
  }
};

} // namespace mlir::qopt

#endif // QOPT_MODEL_MODELRUNNER_H
