//===- SpeedPass.cpp - The speed analysis as a pass -----------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Analysis/Annotator.h"
#include "Analysis/Shapes.h"
#include "Support/Errors.h"
#include "mlir/Dialect/Affine/IR/AffineOps.h"
#include "qopt/Analysis/Passes.h"
#include "qopt/Analysis/Speed.h"
#include "qopt/Support/DataSet.h"
#include "qopt/Support/OutputFile.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/FormatVariadic.h"

namespace mlir::qopt {
#define GEN_PASS_DEF_ANALYZESPEEDPASS
#include "qopt/Analysis/Passes.h.inc"
} // namespace mlir::qopt

using namespace mlir;
using namespace mlir::qopt;

/// Warns of each of the first few layers that quantizing slows down, and counts
/// the others: in a large model they are all alike.
static void warnOfSlowdowns(const ModelParts &parts,
                            const SpeedResults &results) {
  constexpr size_t kMaxWarnings = 5;
  size_t count = 0;
  for (auto [layer, speed] :
       llvm::zip_equal(parts.getLayers(), results.layers)) {
    if (!speed.slowdown || ++count > kMaxWarnings)
      continue;
    double ratio = speed.cost.getSeconds() / speed.floatCost.getSeconds();
    emitWarning(layer.op->getLoc())
        << "quantized layer '" << layer.name << "' is predicted to take "
        << llvm::formatv("{0:f2}", ratio).str() << " times its float time: "
        << speed.toAttribute(layer.op->getContext()).explainSlowdown();
  }
  if (count > kMaxWarnings)
    emitWarning(parts.getModule().getLoc())
        << "quantizing is predicted to slow down " << count
        << " layers in all; each has the reason in its qopt.speed";
}

/// The estimate starts from the module's own functions, and follows their
/// calls.
static void warnOfUnreachedLayers(const ModelParts &parts) {
  for (const Layer &layer : parts.getLayers())
    if (!isa<func::FuncOp>(
            parts.getModule().getBody()->findAncestorOpInBlock(*layer.op)))
      emitWarning(layer.op->getLoc())
          << "layer '" << layer.name
          << "' is not timed: it is in no 'func.func' of this module";
}

/// The attribute's counts saturate, and would then pass for exact ones.
static LogicalResult checkCounts(const SpeedResults &results,
                                 MLIRContext *context) {
  for (const auto &[function, speed] : results.functions) {
    SpeedAttr counts = speed.toAttribute(context);
    if (std::max({counts.getOps(), counts.getBytesMoved(),
                  counts.getNanoseconds()}) == INT64_MAX)
      return emitError(function->getLoc())
             << "the operations, bytes or nanoseconds of this function do not "
                "fit in 64 bits; check the shapes and the profile";
  }
  return success();
}

namespace {
struct AnalyzeSpeedPass : qopt::impl::AnalyzeSpeedPassBase<AnalyzeSpeedPass> {
  using Base::Base;

  void runOnOperation() override {
    if (failed(run()))
      signalPassFailure();
  }

  LogicalResult run() {
    Annotator annotator(getOperation());
    Location location = getOperation().getLoc();
    if (threads < 0)
      return annotator.emitError()
             << "threads= must be 0 or more, got " << threads.getValue();
    if (failed(
            annotator.assume({weights, activations, activationScheme}, plan)))
      return failure();
    FailureOr<SmallVector<std::string>> given = getShapes();
    if (failed(given))
      return failure();
    FailureOr<HardwareProfile> machine =
        getHardwareProfile({target, profile, cache}, location);
    if (failed(machine))
      return failure();
    Roofline roofline(*machine, threads);
    FailureOr<SpeedResults> results = analyzeSpeed(
        annotator.getParts(), annotator.getSchemes(), *given, roofline);
    if (failed(results) || failed(checkCounts(*results, &getContext())))
      return failure();
    auto print = [&](raw_ostream &os) { os << printHardwareProfile(*machine); };
    if (!saveProfile.empty() &&
        failed(report(writeFile(saveProfile, print), location)))
      return failure();

    warnOfUnreachedLayers(annotator.getParts());
    warnOfSlowdowns(annotator.getParts(), *results);
    annotator.annotateAll(*results);
    annotateProducts(annotator, *results);
    annotator.addText("shapes", llvm::join(*given, ","));
    annotator.addText("profile", machine->name);
    annotator.addText("profile_origin", stringify(machine->origin));
    annotator.addText("profile_source", machine->source);
    annotator.addInteger("threads", roofline.getThreads());
    annotator.commit(AnalysisKind::Speed);
    return success();
  }

  FailureOr<SmallVector<std::string>> getShapes() {
    ModuleOp module = getOperation();
    if (!data.empty() && !shapes.empty())
      return emitError(module.getLoc())
             << "give either shapes= or data=, not both";
    if (!data.empty()) {
      DataOptions samples;
      samples.data = data;
      samples.inputs.assign(inputs.begin(), inputs.end());
      samples.batch = batch;
      return getDataShapes(module, samples, entry);
    }
    if (batch != 0 || !entry.empty() || !inputs.empty())
      return emitError(module.getLoc())
             << "batch=, entry= and inputs= need data=";
    return SmallVector<std::string>(shapes.begin(), shapes.end());
  }

  void annotateProducts(Annotator &annotator, const SpeedResults &results) {
    Speed all;
    for (const auto &[op, speed] : results.products) {
      annotator.annotate(op, speed.toAttribute(&getContext()));
      all += speed;
    }
    if (!results.products.empty())
      annotator.addInteger("attention_nanoseconds",
                           all.toAttribute(&getContext()).getNanoseconds());
  }
};
} // namespace
