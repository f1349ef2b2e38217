//===- Measure.cpp - The flags of --benchmark and --compare ---------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Measure.h"

#include "Files.h"
#include "Support/Errors.h"
#include "Support/ModelFile.h"
#include "mlir/Parser/Parser.h"
#include "qopt/Analysis/Verdict.h"
#include "qopt/Transforms/Plan.h"
#include "llvm/ADT/StringSwitch.h"
#include "llvm/Support/Path.h"
#include "llvm/Support/SourceMgr.h"

#include <cmath>

using namespace mlir;
using namespace mlir::qopt;

/// Returns the first name, in order, of a flag of `category` that was given.
static StringRef findGiven(const llvm::cl::OptionCategory &category) {
  StringRef first;
  for (const auto &[name, option] : llvm::cl::getRegisteredOptions())
    if (option->getNumOccurrences() > 0 && name != "benchmark" &&
        llvm::is_contained(option->Categories, &category) &&
        (first.empty() || name < first))
      first = name;
  return first;
}

llvm::Error MeasureFlags::verify() const {
  if (isBenchmark() && isComparison())
    return makeError("give either --benchmark or --compare");
  if (StringRef flag = findGiven(compareOnly); !flag.empty() && !isComparison())
    return makeError("--{0} needs --compare", flag);
  if (StringRef flag = findGiven(both);
      !flag.empty() && !isBenchmark() && !isComparison())
    return makeError("--{0} needs --benchmark or --compare", flag);
  if (isComparison() && !hasData())
    return makeError("--compare needs samples; give them with --data=FILE");
  if (!hasData() && (batch.getNumOccurrences() > 0 || !arrays.empty()))
    return makeError("--{0} needs --data", arrays.empty() ? "batch" : "inputs");
  if (iterations == 0)
    return makeError("expected a positive --iterations, but got 0");
  if (batch.getNumOccurrences() > 0 && batch == 0)
    return makeError("expected a positive --batch, but got 0");
  return llvm::Error::success();
}

ModelRunnerOptions
MeasureFlags::getRunnerOptions(const EvaluatorOptions &evaluator) const {
  ModelRunnerOptions options;
  options.data.data = data;
  options.data.labels = labels;
  options.data.inputs.assign(arrays.begin(), arrays.end());
  options.data.mask = mask;
  options.data.batch = batch;
  options.evaluator = evaluator;
  options.result = result;
  return options;
}

//===----------------------------------------------------------------------===//
// --benchmark
//===----------------------------------------------------------------------===//

FailureOr<Batch>
MeasureFlags::readBatch(ModuleOp module,
                        const EvaluatorOptions &evaluator) const {
  FailureOr<ModelRunner> runner =
      ModelRunner::create(module, getRunnerOptions(evaluator));
  if (failed(runner))
    return failure();
  return readFirstBatch(*runner);
}

FailureOr<std::string> MeasureFlags::runBenchmark(Executable &model,
                                                  ArrayRef<Tensor> arguments,
                                                  int64_t samples,
                                                  Location loc) const {
  Benchmark timer({warmup, iterations});
  FailureOr<Performance> performance = measurePerformance(
      model, arguments, samples, !noMemory, timer, "model", loc);
  if (failed(performance))
    return failure();
  std::string json;
  llvm::raw_string_ostream os(json);
  printJSON(*performance, timer.getOptions(), os);
  return json;
}

//===----------------------------------------------------------------------===//
// --compare
//===----------------------------------------------------------------------===//

llvm::Error MeasureFlags::parseOptions(CompareOptions &options) const {
  std::optional<ActivationMode> mode = parseActivationMode(activations);
  if (!mode)
    return makeError("invalid --activations: unknown mode '{0}'{1}",
                     activations.getValue(),
                     suggest(activations, {"none", "dynamic", "static"}));
  options.candidates.clear();
  if (schemes.size() == 1 && schemes[0].empty())
    options.candidates = Candidate::getDefaults(*mode);
  else
    for (StringRef text : schemes)
      if (llvm::Error error = Candidate::parse(text, *mode)
                                  .moveInto(options.candidates.emplace_back()))
        return withContext("invalid --compare", std::move(error));

  if (llvm::Error error = Criteria::parse(criteria).moveInto(options.criteria))
    return withContext("invalid --criteria", std::move(error));
  if (llvm::Error error =
          EfficiencyWeights::parse(efficiency).moveInto(options.efficiency))
    return withContext("invalid --efficiency", std::move(error));
  llvm::Expected<Thresholds> thresholds = Thresholds::getPreset(preset);
  if (!thresholds)
    return withContext("invalid --preset", thresholds.takeError());
  options.maxDropPercent = maxDropPercent.getNumOccurrences() > 0
                               ? maxDropPercent
                               : thresholds->maxDropPercent;
  if (!std::isfinite(options.maxDropPercent) || options.maxDropPercent < 0)
    return makeError("expected a --max-drop-percent of 0 or more, but got {0}",
                     options.maxDropPercent);

  options.benchmark = {warmup, iterations};
  options.measureMemory = !noMemory;
  options.measureAccuracy = !noAccuracy;
  options.activationScheme = activationScheme;
  options.plan = plan;
  options.calibrationData = calibrationData;
  return llvm::Error::success();
}

/// Compiles `function`, which takes the model's result and perhaps the labels.
static FailureOr<UserMetric> compileMetric(func::FuncOp function,
                                           const ModelRunnerOptions &options) {
  unsigned numArguments = function.getNumArguments();
  if (numArguments < 1 || numArguments > 2 || function.getNumResults() != 1)
    return emitError(function.getLoc())
           << "expected a metric to take the model's result, and perhaps the "
              "labels, and to return one tensor, but its type is "
           << function.getFunctionType();
  if (numArguments == 2 && options.data.labels.empty())
    return emitError(function.getLoc())
           << "metric '" << function.getName() << "' needs --labels";
  EvaluatorOptions evaluator;
  evaluator.entry = function.getName().str();
  evaluator.threads = 1;
  auto compiled =
      compileModel(function->getParentOfType<ModuleOp>(), evaluator);
  if (failed(compiled))
    return failure();
  return UserMetric{
      evaluator.entry, function->hasAttr("lower_is_better"),
      [numArguments, metric = std::shared_ptr(std::move(*compiled))](
          const Tensor &output, const Batch &batch) -> FailureOr<Tensor> {
        Tensor arguments[] = {output, batch.labels};
        auto values = metric->run(ArrayRef(arguments).take_front(numArguments));
        if (failed(values))
          return failure();
        return values->front();
      }};
}

/// Adds a metric for each public function in the file at `path`.
static LogicalResult loadMetrics(StringRef path, Location loc,
                                 CompareOptions &options) {
  auto buffer = openModel(path);
  if (!buffer)
    return report(buffer.takeError(), loc);
  llvm::SourceMgr sources;
  sources.AddNewSourceBuffer(std::move(*buffer), llvm::SMLoc());
  OwningOpRef<ModuleOp> module =
      parseSourceFile<ModuleOp>(sources, loc.getContext());
  if (!module)
    return failure();
  size_t countBefore = options.metrics.size();
  for (auto function : module->getOps<func::FuncOp>()) {
    if (!function.isPublic())
      continue;
    FailureOr<UserMetric> metric = compileMetric(function, options.runner);
    if (failed(metric))
      return failure();
    options.metrics.push_back(std::move(*metric));
  }
  if (options.metrics.size() == countBefore)
    return emitError(loc) << "'" << path << "' has no public function";
  return success();
}

using Printer = void (*)(const SchemeComparison &, raw_ostream &);

static llvm::Expected<Printer> choosePrinter(StringRef format, StringRef path) {
  StringRef name = format;
  if (format.empty())
    name = path == "-" ? "text" : llvm::sys::path::extension(path).ltrim('.');
  if (Printer printer = llvm::StringSwitch<Printer>(name.lower())
                            .Cases({"text", "txt"}, printText)
                            .Case("json", printJSON)
                            .Case("csv", printCSV)
                            .Default(nullptr))
    return printer;
  if (!format.empty())
    return makeError("expected --format to be text, json or csv, but got '{0}'",
                     format);
  return makeError("expected --output to end in .txt, .json or .csv unless "
                   "--format is given, but got '{0}'",
                   path);
}

LogicalResult
MeasureFlags::runComparison(ModuleOp module, const EvaluatorOptions &evaluator,
                            ArrayRef<std::string> outputPaths) const {
  auto loc = UnknownLoc::get(module.getContext());
  SmallVector<std::string> paths(outputPaths);
  if (paths.empty())
    paths.emplace_back("-");
  SmallVector<Printer> printers(paths.size());
  for (auto [path, printer] : llvm::zip_equal(paths, printers))
    if (failed(report(choosePrinter(format, path).moveInto(printer), loc)))
      return failure();

  CompareOptions options;
  options.runner = getRunnerOptions(evaluator);
  OutputFiles outputs;
  if (failed(report(parseOptions(options), loc)) ||
      failed(report(createOutputs(paths, outputs), loc)))
    return failure();
  for (StringRef path : metricPaths)
    if (failed(loadMetrics(path, loc, options)))
      return failure();

  FailureOr<SchemeComparison> comparison = compareSchemes(module, options);
  if (failed(comparison))
    return failure();
  for (auto [print, output] : llvm::zip_equal(printers, outputs))
    print(*comparison, output->os());
  return report(OutputFile::commitAll(outputs), loc);
}
