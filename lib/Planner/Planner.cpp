//===- Planner.cpp - The best model within budgets ------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "qopt/Planner/Planner.h"

#include "Analysis/Shapes.h"
#include "Model/PrivateContext.h"
#include "Planner/AllowedSchemes.h"
#include "Planner/Candidates.h"
#include "Planner/Check.h"
#include "Planner/Explain.h"
#include "Planner/SplitTables.h"
#include "Support/Errors.h"
#include "Support/Units.h"
#include "Transforms/MatchNames.h"
#include "Transforms/RewriteUtils.h"
#include "qopt/Analysis/Assumption.h"
#include "qopt/Transforms/Calibrate.h"
#include "llvm/Support/FileSystem.h"

#include <cmath>

using namespace mlir;
using namespace mlir::qopt;

std::string PlannerOptions::getTarget() const {
  return target.empty() && profile.empty() && !maxLatency.empty() ? "host"
                                                                  : target;
}

namespace {
/// One run of the planner. The steps that can only refuse the options come
/// before those that measure.
class PlannerRun {
public:
  PlannerRun(ModuleOp module, const PlannerOptions &options)
      : module(module), loc(module.getLoc()), options(options), context(loc) {}

  /// Plans, and quantizes the model if `apply` is set.
  FailureOr<PlannerResult> run(bool apply);

private:
  llvm::Error parseOptions();
  LogicalResult selectLayers(ArrayRef<Layer> layers);
  LogicalResult splitData();
  llvm::Error restrictCandidates(const HardwareProfile &profile);
  LogicalResult calibrateIfStatic(ArrayRef<Layer> layers);
  SearchGoal getGoal(const CostTable &table);
  LogicalResult checkSmallest(const ModelParts &parts, PlanChecker &checker,
                              const Roofline &roofline);
  FailureOr<PlannerResult> search(const CostTable &table,
                                  ArrayRef<Layer> layers, PlanChecker &checker,
                                  const Roofline &roofline);
  void addFindings(const CheckedPlan &chosen, const SearchGoal &goal,
                   PlanOutcome &outcome) const;

  ModuleOp module;
  Location loc;
  const PlannerOptions &options;
  /// The model with its layers exposed, and calibrated if need be.
  PrivateContext context;
  OwningOpRef<ModuleOp> working;

  Budgets budgets;
  Algorithm algorithm = kDefaultPlanAlgorithm;
  std::vector<std::pair<std::string, LayerConfig>> pins;
  CostOptions costs;
  CheckOptions checks;
  int64_t calibrationSamples = 0;
};
} // namespace

llvm::Error PlannerRun::parseOptions() {
  if (llvm::Error error = Budgets::parse(options.maxBytes, options.maxLatency,
                                         options.maxDrop, options.criteria)
                              .moveInto(budgets))
    return error;
  if (options.threads < 0)
    return makeError("threads= must be 0 or more, got {0}", options.threads);
  if (!options.algorithm.empty())
    if (llvm::Error error =
            parseAlgorithm(options.algorithm).moveInto(algorithm))
      return withContext("in algorithm=", std::move(error));
  if (llvm::Error error = parseCandidates(options.candidates, algorithm)
                              .moveInto(costs.candidates))
    return withContext("in candidates=", std::move(error));
  for (StringRef pin : options.pins) {
    auto [glob, candidate] = pin.rsplit('=');
    if (glob.empty() || candidate.empty())
      return makeError("pin= takes GLOB=CANDIDATE, such as 'head*=f16', got "
                       "'{0}'",
                       pin);
    llvm::Expected<LayerConfig> config = parseCandidate(candidate, algorithm);
    if (!config)
      return withContext("in pin=", config.takeError());
    pins.emplace_back(glob, *config);
  }
  if (options.evalData.empty() && !options.evalLabels.empty())
    return makeError("eval-labels= needs eval-data=");
  if (options.runner.data.data.empty())
    return makeError("planning needs samples; give data=FILE");

  std::string target = options.getTarget();
  checks.isTimed = target == "host" || target == "cpu";
  checks.metric = options.metric;
  checks.isDropRelative =
      budgets.limits[LossAxis].value_or(Budget()).isRelative;
  return llvm::Error::success();
}

LogicalResult PlannerRun::selectLayers(ArrayRef<Layer> layers) {
  if (layers.empty())
    return emitError(loc) << "nothing to plan: no linalg matmul, convolution "
                             "or lookup has a constant weight";
  for (const Layer &layer : layers)
    if (isQuantized(layer))
      return emitError(layer.op->getLoc())
             << "planning needs the float model, but layer '" << layer.name
             << "' is already quantized";
  auto isIncluded = matchNames(*working, layers, "include", options.included);
  auto isExcluded = matchNames(*working, layers, "exclude", options.excluded);
  if (failed(isIncluded) || failed(isExcluded))
    return failure();
  for (const auto &[glob, config] : pins) {
    auto isPinned = matchNames(*working, layers, "pin", glob);
    if (failed(isPinned))
      return failure();
    for (size_t i = 0; i < layers.size(); ++i)
      if ((*isPinned)[i])
        costs.pins.insert_or_assign(i, config);
  }
  // A pin names a layer and those tied to it as well as `include` does, and
  // `exclude` beats both.
  std::set<size_t> pinnedWeights;
  for (size_t i : llvm::make_first_range(costs.pins))
    pinnedWeights.insert(getFirstTiedLayer(layers, i));
  std::map<size_t, size_t> leftOut;
  for (size_t i = 0; i < layers.size(); ++i) {
    size_t weight = getFirstTiedLayer(layers, i);
    if ((*isExcluded)[i] || !(options.included.empty() || (*isIncluded)[i] ||
                              pinnedWeights.count(weight) != 0)) {
      costs.excluded.insert(i);
      costs.pins.erase(i);
      if (!(*isExcluded)[i])
        leftOut.try_emplace(weight, i);
    }
  }
  for (size_t i = 0; i < layers.size(); ++i)
    if (auto other = leftOut.find(getFirstTiedLayer(layers, i));
        other != leftOut.end() && costs.excluded.count(i) == 0)
      emitWarning(layers[i].op->getLoc())
          << "layer '" << layers[i].name
          << "' stays in float, as it shares its weight with '"
          << layers[other->second].name << "', which include= leaves out";
  return success();
}

LogicalResult PlannerRun::splitData() {
  checks.calibration = checks.heldOut = options.runner;
  DataOptions &calibration = checks.calibration.data;
  DataOptions &heldOut = checks.heldOut.data;
  calibration.labels.clear();
  if (calibration.firstSample != 0)
    return emitError(loc) << "a plan is calibrated from the first sample on";
  FailureOr<ModelRunner> all = ModelRunner::create(module, checks.calibration);
  if (failed(all))
    return failure();
  calibrationSamples = all->getData().getNumSamples();

  if (options.evalData.empty()) {
    if (calibrationSamples < 2)
      return emitError(loc) << "data= needs two samples or more, so that some "
                               "can check the plan; or give eval-data=";
    heldOut.numSamples = llvm::divideCeilSigned(calibrationSamples, 8);
    calibrationSamples -= heldOut.numSamples;
    calibration.numSamples = heldOut.firstSample = calibrationSamples;
  } else {
    if (llvm::sys::fs::equivalent(options.evalData, calibration.data))
      emitWarning(loc) << "eval-data= is the calibration data, so the check "
                          "will understate the error";
    heldOut.data = options.evalData;
    heldOut.numSamples = 0;
    if (!options.evalLabels.empty())
      heldOut.labels = options.evalLabels;
  }

  FailureOr<SmallVector<std::string>> shapes =
      getDataShapes(module, calibration, options.runner.evaluator.entry);
  if (failed(shapes))
    return failure();
  llvm::append_range(checks.argumentShapes, *shapes);
  costs.argumentShapes = checks.argumentShapes;
  costs.runner = checks.calibration;
  return success();
}

llvm::Error PlannerRun::restrictCandidates(const HardwareProfile &profile) {
  llvm::Expected<AllowedSchemes> allowed = AllowedSchemes::parse(profile);
  if (!allowed)
    return allowed.takeError();
  return allowed->getCandidates(options.candidates, algorithm)
      .moveInto(costs.candidates);
}

LogicalResult PlannerRun::calibrateIfStatic(ArrayRef<Layer> layers) {
  auto isStatic = [](const LayerConfig &config) {
    return config.activations == ActivationMode::Static;
  };
  if (llvm::none_of(costs.candidates, isStatic) &&
      llvm::none_of(llvm::make_second_range(costs.pins), isStatic))
    return success();
  addObservers(*working, layers);
  SmallVector<ObserveOp> empty;
  working->walk([&](ObserveOp observer) {
    if (!observer.getStatisticsAttr())
      empty.push_back(observer);
  });
  return empty.empty() ? success() : calibrate(*working, empty, costs.runner);
}

SearchGoal PlannerRun::getGoal(const CostTable &table) {
  if (budgets.implied == ByteAxis) {
    int64_t most = 0;
    for (auto [index, candidate] : llvm::enumerate(table.candidates))
      if (candidate.weights.isQuantized())
        most =
            std::max(most, table.getPrice(chooseUniform(table, index)).bytes);
    if (most == 0)
      most = table.getOriginal().bytes;
    budgets.limits[ByteAxis] = {std::to_string(most), static_cast<double>(most),
                                false};
  }
  SearchGoal goal;
  goal.objective = budgets.objective;
  goal.isTimed = checks.isTimed;
  for (PlanAxis axis : kPlanAxes)
    if (const std::optional<Budget> &budget = budgets.limits[axis])
      goal.limits[axis] = budget->amount;
  if (const auto &bytes = budgets.limits[ByteAxis]; bytes && bytes->isRelative)
    goal.limits[ByteAxis] = static_cast<double>(floorBytes(
        bytes->amount * static_cast<double>(table.getOriginal().bytes)));
  // One sample in a hundred is a drop of 1pt, whatever its last bits.
  goal.limits[LossAxis] *= 1 + 1e-9;
  return goal;
}

/// Refuses an impossible `max-bytes` before any layer is measured.
LogicalResult PlannerRun::checkSmallest(const ModelParts &parts,
                                        PlanChecker &checker,
                                        const Roofline &roofline) {
  if (options.maxBytes.empty())
    return success();
  CostOptions unmeasured = costs;
  unmeasured.predictsLosses = false;
  FailureOr<CostTable> table = buildCostTable(parts, roofline, unmeasured);
  if (failed(table))
    return failure();
  double limit = getGoal(*table).limits[ByteAxis];
  KnapsackSolution smallest =
      chooseBest(*table, ByteAxis, kNoLimits).value_or(KnapsackSolution());
  if (smallest.cost <= limit)
    return success();

  // The true size may be less, as when a batch norm folds away. It does not
  // depend on the rounding, so the quickest serves.
  Plan plan = PlanExplainer(*table, parts.getLayers(), algorithm)
                  .getPlan(smallest.picks, ByteAxis);
  for (PlanEntry &entry : plan.entries)
    if (entry.algorithm)
      entry.algorithm->rounding = WeightRounding::Nearest;
  FailureOr<CheckResult> result = checker.check(
      plan, *costs.moments, roofline, /*maxBytes=*/-1, table->hasScores);
  if (failed(result))
    return failure();
  if (result->figures[ByteAxis] <= limit)
    return success();
  return emitError(loc,
                   explainMiss(budgets, ByteAxis, *result,
                               table->getOriginal().bytes, checks.isTimed));
}

/// Adds what the check of `chosen` found to `outcome`.
void PlannerRun::addFindings(const CheckedPlan &chosen, const SearchGoal &goal,
                             PlanOutcome &outcome) const {
  const CheckResult &result = chosen.result;
  outcome.criteria = getCriteriaName(goal.objective);
  outcome.chosen.bytes = std::llround(result.figures[ByteAxis].value_or(0));
  outcome.chosen.predictedSeconds = result.predictedSeconds;
  if (checks.isTimed)
    outcome.chosen.measuredSeconds = result.figures[TimeAxis];
  outcome.chosen.measuredError = result.error;
  outcome.metric = result.metric;
  outcome.calibrationSamples = calibrationSamples;
  outcome.gap = chosen.gap;
  for (PlanAxis axis : kPlanAxes) {
    const std::optional<Budget> &budget = budgets.limits[axis];
    if (!budget)
      continue;
    BudgetOutcome &own = outcome.budgets.emplace_back();
    own.kind = static_cast<BudgetOutcome::Kind>(axis);
    own.given = budget->given;
    own.limit = goal.limits[axis];
    own.value = result.figures[axis].value_or(Knapsack::kUnlimited);
    own.holds = own.value <= own.limit;
    own.measured = axis == LossAxis || (axis == TimeAxis && checks.isTimed);
    if (axis == LossAxis) {
      own.limit =
          budget->amount * (budget->isRelative ? result.metric.before : 1);
      own.value = result.metric.drop.value;
    }
    if (axis == budgets.implied)
      outcome.notes.push_back(llvm::formatv(
          "{0}={1} is the default for criteria={2}.",
          stringifyBudgetKind(own.kind), own.given, outcome.criteria));
  }
  if (chosen.isFallback)
    outcome.notes.emplace_back(
        "No mixed plan kept the budgets when it was run, so this is a uniform "
        "scheme, to which the solver's gap does not apply.");
}

/// Warns if `max-drop` may hold only because so few samples checked it.
static void warnOfFewSamples(const PlanOutcome &outcome, Location loc) {
  if (!outcome.metric || outcome.chosen.predictedError == 0)
    return;
  const std::optional<Estimate::Interval> &interval =
      outcome.metric->drop.interval;
  for (const BudgetOutcome &budget : outcome.budgets) {
    if (budget.kind != BudgetOutcome::Kind::Drop ||
        (interval && interval->high <= 2 * budget.limit))
      continue;
    emitWarning(loc) << llvm::formatv(
                            "max-drop={0} holds on {1} held-out sample{2}, too "
                            "few to rule out twice that drop; give more in "
                            "data= or eval-data=",
                            budget.given, outcome.heldOutSamples,
                            outcome.heldOutSamples == 1 ? "" : "s")
                            .str();
  }
}

/// Points to `--qopt-split-tables` if one table takes much of the plan's bytes.
static void suggestSplitting(const CostTable &table, ArrayRef<Layer> layers,
                             const Picks &picks) {
  constexpr int64_t kLeastPercent = 15;
  int64_t total = table.getPrice(picks).bytes;
  for (auto [group, pick] : llvm::zip_equal(table.groups, picks)) {
    int64_t percent =
        100 * group.options[pick].price.bytes / std::max<int64_t>(total, 1);
    if (group.freedom == LayerGroup::Freedom::Free &&
        percent >= kLeastPercent && canSplitTable(layers, group.layers.front()))
      remarkOn(layers[group.layers.front()])
          << "takes " << percent
          << "% of the bytes with one scheme; if its common entries come "
             "first, run --qopt-split-tables before planning";
  }
}

FailureOr<PlannerResult> PlannerRun::search(const CostTable &table,
                                            ArrayRef<Layer> layers,
                                            PlanChecker &checker,
                                            const Roofline &roofline) {
  SearchGoal goal = getGoal(table);
  checker.guessLoss(goal);
  PlanExplainer explainer(table, layers, algorithm);
  bool weighsTime = goal.objective == TimeAxis ||
                    (goal.objective == LossAxis && !budgets.limits[ByteAxis]);
  PlanAxis resource = weighsTime ? TimeAxis : ByteAxis;
  auto getPlan = [&](const Picks &picks) {
    Plan plan = explainer.getPlan(picks, resource);
    plan.calibrationSamples = checks.calibration.data.numSamples;
    return plan;
  };
  auto check = [&](const Picks &picks) {
    // A default limit on bytes may be given up, so it spares no plan its run.
    return checker.check(getPlan(picks), *costs.moments, roofline,
                         options.maxBytes.empty() ? Knapsack::kUnlimited
                                                  : goal.limits[ByteAxis],
                         table.hasScores);
  };
  PlanSearch plans(table, check);
  FailureOr<PlanSearch::Result> found = plans.run(goal);

  std::string concession;
  if (succeeded(found) && found->missed && budgets.implied &&
      found->missed >= budgets.implied) {
    PlanAxis axis = *std::exchange(budgets.implied, std::nullopt);
    if (axis == LossAxis)
      concession = "no plan keeps the default max-drop=1%, so this is the most "
                   "accurate one within the budgets; give max-drop= to trade "
                   "accuracy for " +
                   getCriteriaName(goal.objective).str();
    budgets.limits[axis].reset();
    goal.limits[axis] = Knapsack::kUnlimited;
    goal.objective = LossAxis;
    found = plans.run(goal);
  }
  if (failed(found))
    return failure();
  const CheckedPlan &chosen = *found->plan;
  if (found->missed)
    return emitError(loc, explainMiss(budgets, *found->missed, chosen.result,
                                      table.getOriginal().bytes, goal.isTimed));

  PlanOutcome outcome = explainer.getOutcome(chosen.picks, resource);
  addFindings(chosen, goal, outcome);
  outcome.original.measuredSeconds = checker.getFloatSeconds();
  outcome.heldOutSamples = checker.getNumSamples();
  outcome.repairs = plans.getNumRepairs();
  warnOfFewSamples(outcome, loc);
  if (resource == ByteAxis)
    suggestSplitting(table, layers, chosen.picks);
  if (!concession.empty()) {
    emitWarning(loc, concession);
    concession.front() = 'N';
    outcome.notes.push_back(concession + ".");
  }
  if (!roofline.getProfile().allowedSchemes.empty())
    outcome.notes.push_back(llvm::formatv(
        "Only the schemes that {0} allows were candidates.{1}",
        roofline.getProfile().name,
        goal.isTimed ? ""
                     : " Times are predicted from its profile, not measured."));
  outcome.notes.push_back(llvm::formatv(
      "Times are for one call with the largest calibration batch, on {0} "
      "thread{1} of {2}.",
      roofline.getThreads(), roofline.getThreads() == 1 ? "" : "s",
      goal.isTimed ? "the host" : roofline.getProfile().name));
  return PlannerResult{getPlan(chosen.picks), std::move(outcome),
                       checks.argumentShapes};
}

FailureOr<PlannerResult> PlannerRun::run(bool apply) {
  if (failed(report(parseOptions(), loc)))
    return failure();
  working = context.copy(module);
  if (!working)
    return failure();
  std::vector<Layer> layers = exposeLayers(*working).layers;
  if (failed(selectLayers(layers)) || failed(splitData()))
    return failure();
  FailureOr<HardwareProfile> profile = getHardwareProfile(
      {options.getTarget(), options.profile, options.runner.cache}, loc);
  if (failed(profile) || failed(report(restrictCandidates(*profile), loc)))
    return failure();
  Roofline roofline(*profile, options.threads);
  checks.threads = roofline.getThreads();

  FailureOr<PlanChecker> checker = PlanChecker::create(module, checks);
  if (failed(checker))
    return failure();
  costs.metric = checker->getMetricKind();
  FailureOr<MomentStore> moments = MomentStore::open(*working, costs.runner);
  if (failed(moments) || failed(calibrateIfStatic(layers)))
    return failure();
  costs.moments = &*moments;
  ModelParts parts(*working);
  if (failed(checkSmallest(parts, *checker, roofline)))
    return failure();
  FailureOr<CostTable> table = buildCostTable(parts, roofline, costs);
  if (failed(table))
    return failure();

  FailureOr<PlannerResult> result =
      search(*table, parts.getLayers(), *checker, roofline);
  if (failed(result) || !apply)
    return result;
  if (failed(quantizeModel(module, result->plan, costs.runner, &*moments)))
    return failure();
  result->outcome.applied = true;
  return result;
}

FailureOr<PlannerResult> qopt::planModel(ModuleOp module,
                                         const PlannerOptions &options) {
  return PlannerRun(module, options).run(/*apply=*/false);
}

FailureOr<PlannerResult>
qopt::planAndQuantizeModel(ModuleOp module, const PlannerOptions &options) {
  return PlannerRun(module, options).run(/*apply=*/true);
}
