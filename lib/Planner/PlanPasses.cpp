//===- PlanPasses.cpp - The planner as passes -----------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "qopt/Planner/Passes.h"

#include "Model/PrivateContext.h"
#include "Support/Errors.h"
#include "Support/QuietScope.h"
#include "mlir/Dialect/Affine/IR/AffineOps.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Pass/PassManager.h"
#include "qopt/Analysis/Assumption.h"
#include "qopt/Analysis/Passes.h"
#include "qopt/Planner/Planner.h"
#include "qopt/Report/Report.h"
#include "qopt/Support/OutputFile.h"

namespace mlir::qopt {
#define GEN_PASS_DEF_AUTOPASS
#define GEN_PASS_DEF_PLANPASS
#include "qopt/Planner/Passes.h.inc"
} // namespace mlir::qopt

using namespace mlir;
using namespace mlir::qopt;

namespace {
template <typename GeneratedBase>
class PlanningPass : public ModelRunningPass<GeneratedBase> {
public:
  using ModelRunningPass<GeneratedBase>::ModelRunningPass;

protected:
  PlannerOptions getPlannerOptions() const {
    PlannerOptions options;
    options.runner = this->getRunnerOptions();
    options.runner.data.labels = this->labels;
    options.evalData = this->evalData;
    options.evalLabels = this->evalLabels;
    options.maxBytes = this->maxBytes;
    options.maxLatency = this->maxLatency;
    options.maxDrop = this->maxDrop;
    options.metric = this->metric;
    options.criteria = this->criteria;
    options.candidates.assign(this->candidates.begin(), this->candidates.end());
    options.algorithm = this->algorithm;
    options.pins.assign(this->pins.begin(), this->pins.end());
    options.included.assign(this->included.begin(), this->included.end());
    options.excluded.assign(this->excluded.begin(), this->excluded.end());
    options.target = this->target;
    options.profile = this->profile;
    options.threads = this->threads;
    return options;
  }

  /// Calls `makePlan`, and writes the plan if it succeeds. A path that cannot
  /// be written is reported first, and not after minutes of measuring.
  void writePlan(function_ref<FailureOr<PlannerResult>(ModuleOp)> makePlan) {
    ModuleOp module = this->getOperation();
    std::unique_ptr<OutputFile> file;
    if (!this->output.empty() &&
        failed(report(OutputFile::create(this->output).moveInto(file),
                      module.getLoc())))
      return this->signalPassFailure();
    FailureOr<PlannerResult> result = makePlan(module);
    if (failed(result))
      return this->signalPassFailure();
    if (!file)
      return;
    result->plan.print(file->os());
    if (failed(report(file->commit(), module.getLoc())))
      this->signalPassFailure();
  }
};

struct PlanPass : PlanningPass<qopt::impl::PlanPassBase<PlanPass>> {
  using PlanningPass::PlanningPass;

  void runOnOperation() override {
    writePlan([&](ModuleOp module) {
      FailureOr<PlannerResult> result = planModel(module, getPlannerOptions());
      if (succeeded(result))
        recordPlanOutcome(module, result->outcome);
      return result;
    });
  }
};

struct AutoPass : PlanningPass<qopt::impl::AutoPassBase<AutoPass>> {
  using PlanningPass::PlanningPass;

  void runOnOperation() override {
    writePlan([&](ModuleOp module) -> FailureOr<PlannerResult> {
      if (!reportFile.empty() &&
          failed(report(checkReportFile(reportFile), module.getLoc())))
        return failure();
      auto result = planAndQuantizeModel(module, getPlannerOptions());
      if (failed(result) || failed(describe(module, *result)))
        return failure();
      return result;
    });
  }

  LogicalResult describe(ModuleOp module, const PlannerResult &result);
};
} // namespace

/// Annotates the quantized model, or for the report alone a copy of it.
LogicalResult AutoPass::describe(ModuleOp module, const PlannerResult &result) {
  if (!annotate && reportFile.empty())
    return success();
  // The plan has weighed the slowdowns that the speed analysis would warn of.
  QuietScope quiet(&getContext());
  PrivateContext context(module.getLoc());
  OwningOpRef<ModuleOp> copy = annotate ? nullptr : context.copy(module);
  ModuleOp subject = annotate ? module : *copy;
  if (!subject)
    return failure();

  // A model with no quantized layer would be analysed as if it had int8 ones.
  std::vector<Layer> layers = findLayers(subject).layers;
  AnalyzeSizePassOptions size;
  if (!layers.empty() && llvm::none_of(layers, isQuantized))
    size.weights = stringify(layers.front().weightWord);
  llvm::append_range(size.shapes, result.argumentShapes);
  AnalyzeSpeedPassOptions speed;
  speed.weights = size.weights;
  speed.shapes = size.shapes;
  speed.target = getPlannerOptions().getTarget();
  speed.profile = profile;
  speed.threads = threads;
  speed.cache = cacheFolder;
  PassManager analyses(subject.getContext(), ModuleOp::getOperationName());
  analyses.addPass(createAnalyzeSizePass(size));
  analyses.addPass(createAnalyzeSpeedPass(speed));
  if (failed(annotate ? runPipeline(analyses, subject) : analyses.run(subject)))
    return failure();
  recordPlanOutcome(subject, result.outcome);
  return reportFile.empty() ? success() : writeReportFile(subject, reportFile);
}
