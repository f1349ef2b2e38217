//===- SensitivityPass.cpp - The sensitivity analysis as a pass -----------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Analysis/Annotator.h"
#include "Analysis/MetricNames.h"
#include "Analysis/Sensitivity/Advisor.h"
#include "Analysis/Sensitivity/TrialShards.h"
#include "Support/Answer.h"
#include "Support/Errors.h"
#include "Support/ModelFile.h"
#include "Support/Units.h"
#include "Support/Words.h"
#include "mlir/Parser/Parser.h"
#include "qopt/Analysis/Passes.h"
#include "qopt/Analysis/Sensitivity.h"
#include "qopt/Support/OutputFile.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/SourceMgr.h"

#include <array>

namespace mlir::qopt {
#define GEN_PASS_DEF_ANALYZESENSITIVITYPASS
#include "qopt/Analysis/Passes.h.inc"
} // namespace mlir::qopt

using namespace mlir;
using namespace mlir::qopt;

namespace {
/// A second model in a context of its own, since a pass may not load dialects
/// into the one that it runs in.
class ReferenceModel {
public:
  ReferenceModel(Location origin, StringRef path)
      : context(origin.getContext()->getDialectRegistry(),
                MLIRContext::Threading::DISABLED) {
    context.allowUnregisteredDialects(
        origin.getContext()->allowsUnregisteredDialects());
    context.printOpOnDiagnostic(false);
    context.getDiagEngine().registerHandler([origin, path = path.str()](
                                                Diagnostic &diagnostic) {
      InFlightDiagnostic copy = origin.getContext()->getDiagEngine().emit(
          origin, diagnostic.getSeverity());
      copy << "in reference model '" << path << "'";
      if (auto at = diagnostic.getLocation()->findInstanceOf<FileLineColLoc>())
        copy << " at " << at.getLine() << ":" << at.getColumn();
      copy << ": " << diagnostic.str();
    });
    auto buffer = openModel(path);
    if (failed(report(withContext("invalid 'reference'", buffer.takeError()),
                      origin)))
      return;
    auto sources = std::make_shared<llvm::SourceMgr>();
    sources->AddNewSourceBuffer(std::move(*buffer), llvm::SMLoc());
    module = parseSourceFile<ModuleOp>(sources, &context);
  }

  /// Null if the file could not be read.
  ModuleOp get() const { return *module; }

private:
  MLIRContext context;
  OwningOpRef<ModuleOp> module;
};

class AnalyzeSensitivityPass
    : public ModelRunningPass<
          qopt::impl::AnalyzeSensitivityPassBase<AnalyzeSensitivityPass>> {
public:
  using ModelRunningPass::ModelRunningPass;

  LogicalResult initializeOptions(
      StringRef options,
      function_ref<LogicalResult(const Twine &)> onError) override {
    verify.setValueExpectedFlag(llvm::cl::ValueOptional);
    return Pass::initializeOptions(options, onError);
  }

  void runOnOperation() override {
    if (failed(run(getOperation())))
      signalPassFailure();
  }

private:
  LogicalResult run(ModuleOp module);
  llvm::Error parse(SensitivityOptions &options) const;
  llvm::Error parse(AdviceOptions &options) const;
  llvm::Error checkVerdictOptions(ModuleOp module, bool isMeasured) const;
};
} // namespace

//===----------------------------------------------------------------------===//
// Options
//===----------------------------------------------------------------------===//

static llvm::Expected<Thresholds> parseThresholds(ArrayRef<std::string> texts) {
  Thresholds result;
  std::array fields = {&result.highSensitivity, &result.keepInFloat,
                       &result.aggressive, &result.maxDropPercent};
  if (texts.size() != fields.size() ||
      !llvm::all_of_zip(texts, fields, [](StringRef text, double *field) {
        return parseNumber(text, *field);
      }))
    return makeError("expected four numbers (high sensitivity, keep in float, "
                     "aggressive, largest drop in percent), got '{0}'",
                     llvm::join(texts, ","));
  if (llvm::Error error = result.verify())
    return error;
  return result;
}

static llvm::Error addMetric(StringRef text,
                             std::vector<ComparedMetric> &metrics) {
  auto [name, figures] = text.split('=');
  SmallVector<StringRef> parts;
  figures.split(parts, ':');
  ComparedMetric &metric = metrics.emplace_back();
  metric.name = name.trim();
  metric.lowerIsBetter = parts.size() == 3 && parts.back() == "lower";
  if (metric.name.empty() || parts.size() != (metric.lowerIsBetter ? 3 : 2) ||
      !parseNumber(parts[0], metric.before) ||
      !parseNumber(parts[1], metric.after))
    return makeError("extra-metrics= takes NAME=BEFORE:AFTER or "
                     "NAME=BEFORE:AFTER:lower, got '{0}'",
                     text);
  if (getMetricTitle(metric.name))
    return makeError("extra-metrics= cannot supply '{0}', which is the name of "
                     "a measured metric; choose another name",
                     metric.name);
  if (llvm::count_if(metrics, [&](const ComparedMetric &other) {
        return other.name == metric.name;
      }) > 1)
    return makeError("extra-metrics= gives '{0}' more than once", metric.name);
  return llvm::Error::success();
}

static llvm::Error addScheme(StringRef text, std::vector<SchemeWord> &words) {
  LayerConfig config;
  if (llvm::Error error = parseSchemeWord(text).moveInto(config.weights))
    return error;
  if (config.weights.kind == SchemeWord::Kind::MixedPrecision)
    config.weights.kind = SchemeWord::Kind::F16;
  if (llvm::none_of(words, [&](const SchemeWord &word) {
        return stringify(word) == stringify(config.weights);
      }))
    words.push_back(config.weights);
  return config.verify();
}

llvm::Error AnalyzeSensitivityPass::parse(SensitivityOptions &options) const {
  options.runner = getRunnerOptions();
  options.runner.data.labels = labels;
  options.depth = symbolizeDepth(normalizeWord(depth));
  if (!depth.empty() && !options.depth)
    return makeError("depth= must be analytic, weights, calibration or "
                     "measured, got '{0}'{1}",
                     depth.getValue(),
                     suggestNearest(depth, {"analytic", "weights",
                                            "calibration", "measured"}));
  options.metric = symbolizeMetric(normalizeWord(metric));
  if (!metric.empty() && !options.metric)
    return makeError(
        "metric= must be accuracy, agreement or relative_error, got '{0}'{1}",
        metric.getValue(),
        suggestNearest(metric, {"accuracy", "agreement", "relative_error"}));
  if (maxMemory.empty())
    return llvm::Error::success();
  return withContext("in max-memory=",
                     parseBytes(maxMemory).moveInto(options.maxMemory));
}

llvm::Error AnalyzeSensitivityPass::parse(AdviceOptions &options) const {
  if (!preset.empty() && !thresholds.empty())
    return makeError("give preset= or thresholds=, not both");
  if (!preset.empty()) {
    options.preset = StringRef(preset).lower();
    if (llvm::Error error =
            Thresholds::getPreset(preset).moveInto(options.thresholds))
      return error;
  } else if (!thresholds.empty()) {
    options.preset = "custom";
    if (llvm::Error error =
            parseThresholds(thresholds).moveInto(options.thresholds))
      return withContext("in thresholds=", std::move(error));
  }

  std::optional<bool> answer;
  if (llvm::Error error = parseAnswer("verify", verify).moveInto(answer))
    return error;
  options.verify = answer.value_or(!savePlan.empty());
  options.fixesActivations = !activationScheme.empty();

  for (StringRef text : schemes)
    if (llvm::Error error = addScheme(text, options.schemes))
      return withContext("in schemes=", std::move(error));
  for (StringRef text : extraMetrics)
    if (llvm::Error error = addMetric(text, options.extraMetrics))
      return error;
  return withContext(
      "in efficiency=",
      EfficiencyWeights::parse(efficiency).moveInto(options.efficiency));
}

llvm::Error AnalyzeSensitivityPass::checkVerdictOptions(ModuleOp module,
                                                        bool isMeasured) const {
  if (!isMeasured &&
      (!preset.empty() || !thresholds.empty() || !extraMetrics.empty() ||
       !efficiency.empty() ||
       llvm::cantFail(parseAnswer("verify", verify)).value_or(false)))
    emitWarning(module.getLoc())
        << "the options for verdicts have no effect without data= and "
           "depth=measured; other scores are only ranked";
  if (savePlan.empty())
    return llvm::Error::success();
  if (!isMeasured)
    return makeError("save-plan= needs data= and depth=measured");
  // Quantizing inlines such functions, and would find a different model.
  if (llvm::any_of(findLayers(module).skipped,
                   [](const SkippedLayer &layer) { return layer.function; }))
    return makeError("save-plan= cannot name the layers whose weights pass "
                     "between functions; run --inline first");
  return llvm::Error::success();
}

//===----------------------------------------------------------------------===//
// Results
//===----------------------------------------------------------------------===//

/// A function that was not measured gets the worst score in it, as other scores
/// do not add up.
static void annotate(const SensitivityResults &results, Annotator &annotator) {
  llvm::MapVector<Operation *, SensitivityAttr> functions;
  auto add = [&](Operation *op, SensitivityAttr score) {
    annotator.annotate(op, score);
    auto function = op->getParentOfType<FunctionOpInterface>();
    if (!score || !function || results.entry)
      return;
    SensitivityAttr &worst = functions[function];
    if (!worst || score.getScore() > worst.getScore())
      worst = score;
  };
  const ModelParts &parts = annotator.getParts();
  for (auto [layer, score] : llvm::zip(parts.getLayers(), results.layers))
    add(parts.getAnchor(layer), score);
  for (auto [op, score] : llvm::zip(parts.getBareOps(), results.bareOps))
    add(op, score);
  for (auto [op, score] : results.products)
    add(op, score);
  for (auto [function, score] : functions)
    annotator.annotate(function, score);
  if (results.entry)
    annotator.annotate(results.entry, results.model);
}

static void addDetails(const SensitivityResults &results,
                       Annotator &annotator) {
  if (results.samples > 0)
    annotator.addInteger("samples", results.samples);
  if (!results.entry)
    return;
  annotator.addInteger("positions", results.positions);
  if (results.floatAccuracy)
    annotator.addNumber("float_accuracy", *results.floatAccuracy);
  auto add = [&](StringRef key, std::optional<double> value) {
    if (value)
      annotator.addNumber(key, Score(*value));
  };
  if (results.metrics.floatPerplexity)
    add("float_perplexity", results.metrics.floatPerplexity->value);
  add("weights_rank_correlation", results.weightsCorrelation.withScore);
  add("weights_divergence_correlation",
      results.weightsCorrelation.withDivergence);
  add("calibration_rank_correlation", results.calibrationCorrelation.withScore);
  add("calibration_divergence_correlation",
      results.calibrationCorrelation.withDivergence);
}

/// The thresholds judge layers one by one, and at another scheme than they
/// recommend, so their plan can be a bad one.
static void warnOfLossyPlan(const Advice &advice, Location loc) {
  const std::optional<ModelComparison> &planned = advice.planComparison;
  if (!planned || planned->isAcceptable())
    return;
  emitWarning(loc) << llvm::formatv(
                          "the recommended plan lowers {0} by {1:f1}%, above "
                          "the limit of {2:f1}%; give more bits to the layers "
                          "that its reasons show to lose most",
                          planned->accuracy.name,
                          planned->accuracy.getDropPercent(),
                          planned->maxDropPercent)
                          .str();
}

LogicalResult AnalyzeSensitivityPass::run(ModuleOp module) {
  Location loc = module.getLoc();
  SensitivityOptions options;
  AdviceOptions adviceOptions;
  ShardOptions sharding;
  if (failed(report(parse(options), loc)) ||
      failed(report(parse(adviceOptions), loc)) ||
      failed(
          report(ShardOptions::parse(shard, saveShard, llvm::to_vector(merge))
                     .moveInto(sharding),
                 loc)))
    return failure();
  bool isMeasured = !data.empty() &&
                    options.depth.value_or(Depth::Measured) == Depth::Measured;
  Annotator annotator(module);
  if (failed(report(checkVerdictOptions(module, isMeasured), loc)) ||
      failed(annotator.assume({weights, activations, activationScheme}, plan)))
    return failure();

  // A path that cannot be written is reported before minutes of measuring.
  std::unique_ptr<OutputFile> planFile;
  if (!savePlan.empty() && !sharding.isShard() &&
      failed(report(OutputFile::create(savePlan).moveInto(planFile), loc)))
    return failure();
  std::optional<ReferenceModel> floatModel;
  if (!reference.empty()) {
    options.reference = floatModel.emplace(loc, reference).get();
    if (!options.reference)
      return failure();
  }

  const ModelParts &parts = annotator.getParts();
  std::optional<SensitivityResults> results;
  if (sharding.isUsed()) {
    auto merged = analyzeInShards(parts, annotator.getSchemes(), options,
                                  adviceOptions, sharding);
    if (failed(merged) || sharding.isShard())
      return success(succeeded(merged));
    results = std::move(*merged);
  } else {
    auto whole = analyzeSensitivity(parts, annotator.getSchemes(), options);
    if (failed(whole))
      return failure();
    results = std::move(*whole);
  }
  FailureOr<Conclusions> conclusions = drawConclusions(
      parts, annotator.getSchemes(), options, *results, adviceOptions);
  if (failed(conclusions))
    return failure();
  if (!results->sweep &&
      llvm::any_of(annotator.getSchemes(),
                   [](const LayerSchemes &each) { return each.assumesInput; }))
    emitWarning(loc) << "these scores cover the weights alone; those of "
                        "quantized activations need data= and "
                        "depth=calibration or measured";
  if (planFile) {
    conclusions->plan.print(planFile->os());
    if (failed(report(planFile->commit(), loc)))
      return failure();
  }
  if (conclusions->findings.advice)
    warnOfLossyPlan(*conclusions->findings.advice, loc);

  annotate(*results, annotator);
  addDetails(*results, annotator);
  for (NamedAttribute detail : conclusions->findings.toDetails(&getContext()))
    annotator.addDetail(detail.getName(), detail.getValue());
  annotator.commit(AnalysisKind::Sensitivity);
  return success();
}
