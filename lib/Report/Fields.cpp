//===- Fields.cpp - A report's rows as named values -----------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Report/Fields.h"

#include "Analysis/MetricNames.h"

using namespace mlir;
using namespace mlir::qopt;

StringRef mlir::qopt::getBasis(Depth depth) {
  if (depth == Depth::Analytic)
    return kEstimated;
  return depth == Depth::Weights ? kExact : kMeasured;
}

StringRef mlir::qopt::getBasis(const ComparedMetric &metric) {
  return getMetricTitle(metric.name) ? kMeasured : kSupplied;
}

StringRef mlir::qopt::getBasis(const BudgetOutcome &budget) {
  if (budget.kind == BudgetOutcome::Kind::Bytes)
    return kExact;
  return budget.measured ? kMeasured : kEstimated;
}

namespace {
/// Appends fields below one path. An absent value adds none.
class Group {
public:
  explicit Group(Fields &fields) : fields(fields) {}

  Group operator[](StringRef key) const {
    Group inner = *this;
    inner.path.push_back(key);
    return inner;
  }

  void add(StringRef key, bool value) const { append(key, value); }
  void add(StringRef key, int64_t value) const { append(key, value); }
  void add(StringRef key, double value) const { append(key, value); }
  void add(StringRef key, StringRef text) const { append(key, text.str()); }
  template <typename T>
  void add(StringRef key, const std::optional<T> &value) const {
    if (value)
      add(key, *value);
  }
  void addSeconds(StringRef key, std::optional<int64_t> nanoseconds) const {
    if (nanoseconds)
      add(key, static_cast<double>(*nanoseconds) / 1e9);
  }

private:
  void append(StringRef key, CSVCell value) const {
    fields.push_back({(*this)[key].path, std::move(value)});
  }

  Fields &fields;
  SmallVector<StringRef, 4> path;
};
} // namespace

// Each analysis has a `basis`. A figure with another one has its own key for
// that, which ends in `_basis`.

static void addSize(const Group &out, const Size &size) {
  out.add("bytes", size.bytes);
  out.add("float_bytes", size.floatBytes);
  out.add("basis", kExact);
  out.add("parameters", size.parameters);
  out.add("payload_bytes", size.payloadBytes);
  out.add("bits_per_weight", size.getBitsPerWeight());
  out.add("baseline_bytes", size.baselineBytes);
  out.add("reduction", size.getReduction());
  out.add("saved_bytes", size.getSavedBytes());
  out.add("saved_percent", size.getSavedPercent());
  out.add("target_extra_bytes", size.targetExtraBytes);
  out.add("zstd_bytes", size.zstdBytes);
  out.add("zstd_saved_percent", size.getZstdSavedPercent());
  if (size.zstdBytes)
    out.add("zstd_basis", kMeasured);
  out.add("activation_bytes", size.activationBytes);
  out.add("float_activation_bytes", size.floatActivationBytes);
  out.add("footprint_bytes", size.getFootprint());
  out.add("float_footprint_bytes", size.getFloatFootprint());
  // The liveness is that of the IR's tensors, before fusion and bufferization.
  if (size.activationBytes) {
    out.add("activation_basis", kEstimated);
    out.add("footprint_basis", kEstimated);
  }
}

static void addSpeed(const Group &out, const Figures &figures) {
  SpeedAttr speed = figures.speed;
  out.addSeconds("seconds", speed.getNanoseconds());
  out.addSeconds("float_seconds", speed.getFloatNanoseconds());
  out.add("basis", kEstimated);
  out.add("speed_up", figures.getSpeedUp());
  out.addSeconds("quantize_seconds", speed.getQuantizeNanoseconds());
  out.add("ops", speed.getOps());
  out.add("ops_basis", kExact);
  out.add("bytes_moved", speed.getBytesMoved());
  out.add("bound", stringifyBound(speed.getBound()));
  if (std::optional<Slowdown> slowdown = speed.getSlowdown()) {
    out.add("slowdown", stringifySlowdown(*slowdown));
    out.add("slowdown_reason", speed.explainSlowdown());
  }
}

static void addMetrics(const Group &out, MetricsAttr metrics) {
  auto add = [&](StringRef key, EstimateAttr estimate) {
    if (!estimate)
      return;
    out[key].add("value", estimate.getValue());
    out[key].add("low", estimate.getLow());
    out[key].add("high", estimate.getHigh());
  };
  add("accuracy", metrics.getAccuracy());
  add("accuracy_drop", metrics.getAccuracyDrop());
  add("perplexity", metrics.getPerplexity());
  add("perplexity_increase", metrics.getPerplexityIncrease());
  add("agreement", metrics.getAgreement());
  add("kl", metrics.getKl());
  add("relative_error", metrics.getRelativeError());
  add("sqnr", metrics.getSqnr());
  add("cosine_distance", metrics.getCosineDistance());
}

static void addSensitivity(const Group &out, SensitivityAttr sensitivity,
                           std::optional<int64_t> rank) {
  out.add("score", sensitivity.getScore());
  out.add("low", sensitivity.getLow());
  out.add("high", sensitivity.getHigh());
  out.add("metric", stringifyMetric(sensitivity.getMetric()));
  out.add("depth", stringifyDepth(sensitivity.getDepth()));
  out.add("basis", getBasis(sensitivity.getDepth()));
  out.add("rank", rank);
  out.add("output_error", sensitivity.getOutputError());
  out.add("weight_error", sensitivity.getWeightError());
  if (sensitivity.getWeightError())
    out.add("weight_error_basis", getBasis(Depth::Weights));
  out.add("layer_error", sensitivity.getLayerError());
  out.add("rounding", sensitivity.getRounding());
  out.add("clipping", sensitivity.getClipping());
  if (MetricsAttr metrics = sensitivity.getMetrics())
    addMetrics(out["metrics"], metrics);
}

static void addFigures(const Group &out, const Figures &figures,
                       std::optional<int64_t> rank = std::nullopt) {
  if (figures.size)
    addSize(out["size"], *figures.size);
  if (figures.speed)
    addSpeed(out["speed"], figures);
  if (figures.sensitivity)
    addSensitivity(out["sensitivity"], figures.sensitivity, rank);
}

static void addAdvice(const Group &out, const LayerAdvice &advice) {
  if (!advice.recommendation.empty()) {
    out.add("highly_sensitive", advice.highlySensitive);
    out.add("kept_in_float", advice.keptInFloat);
    out.add("aggressive_candidate", advice.aggressiveCandidate);
    out.add("recommendation", advice.recommendation);
  }
  out.add("plan_weights", advice.planWeights);
  out.add("plan_activations", advice.planActivations);
  out.add("plan_verified", advice.planScore.has_value());
  out.add("plan_score", advice.planScore);
  out.add("plan_too_lossy", advice.planTooLossy);
  out.add("reason", advice.reason);
}

Fields mlir::qopt::getFields(const ComparedMetric &metric) {
  Fields fields;
  Group out(fields);
  out.add("name", metric.name);
  out.add("before", metric.before);
  out.add("after", metric.after);
  out.add("basis", getBasis(metric));
  out.add("lower_is_better", metric.lowerIsBetter);
  out.add("drop", metric.getDrop());
  // A distance from the float model starts at 0, of which nothing is a share.
  if (!metric.lowerIsBetter || metric.before != 0) {
    out.add("drop_percent", metric.getDropPercent());
    out.add("ratio_kept", metric.getRatioKept());
  }
  return fields;
}

Fields mlir::qopt::getFields(const ModelComparison &comparison) {
  Fields fields = getFields(comparison.accuracy);
  Group out(fields);
  out.add("max_drop_percent", comparison.maxDropPercent);
  out.add("acceptable", comparison.isAcceptable());
  out.add("recommended", comparison.isRecommended());
  return fields;
}

Fields mlir::qopt::getFields(const Figures &figures) {
  Fields fields;
  addFigures(Group(fields), figures);
  return fields;
}

Fields mlir::qopt::getFields(const OpReport &op) {
  Fields fields;
  Group out(fields);
  out.add("name", op.name);
  out.add("op", op.op);
  if (!op.scheme.empty())
    out.add("scheme", op.scheme);
  addFigures(out, op.figures);
  return fields;
}

Fields mlir::qopt::getFields(const LayerReport &layer, const Report &report) {
  Fields fields;
  Group out(fields);
  out.add("name", layer.name);
  out.add("kind", layer.kind);
  out.add("weights", layer.weights);
  out.add("activations", layer.activations);
  out.add("assumed", layer.assumed);
  out.add("parameters", layer.parameters);
  addFigures(out, layer.figures, layer.rank);
  if (layer.advice)
    addAdvice(out["verdict"], *layer.advice);
  for (auto [index, score] : llvm::enumerate(layer.schemeScores))
    out["scheme_scores"].add(report.findings->schemes[index].weights, score);
  return fields;
}

//===----------------------------------------------------------------------===//
// The outcome of a plan
//===----------------------------------------------------------------------===//

static void addEstimate(const Group &out, const Estimate &estimate) {
  out.add("value", estimate.value);
  if (estimate.interval) {
    out.add("low", estimate.interval->low);
    out.add("high", estimate.interval->high);
  }
}

static void addPoint(const Group &out, const PlanPoint &point) {
  if (!point.name.empty())
    out.add("name", point.name);
  out.add("bytes", point.bytes);
  out.add("predicted_seconds", point.predictedSeconds);
  out.add("predicted_error", point.predictedError);
  out.add("measured_seconds", point.measuredSeconds);
  if (point.measuredError)
    addEstimate(out["measured_error"], *point.measuredError);
}

static void addBudget(const Group &out, const BudgetOutcome &budget) {
  out.add("name", stringifyBudgetKind(budget.kind));
  out.add("given", budget.given);
  out.add("limit", budget.limit);
  out.add("value", budget.value);
  out.add("basis", getBasis(budget));
  out.add("holds", budget.holds);
}

static void addChoice(const Group &out, const LayerOutcome &layer) {
  out.add("name", layer.name);
  out.add("weights", layer.weights);
  out.add("activations", layer.activations);
  out.add("activation_mode", layer.activationMode);
  if (!layer.algorithm.empty())
    out.add("algorithm", layer.algorithm);
  out.add("reason", layer.reason);
  out.add("bytes", layer.bytes);
  out.add("predicted_seconds", layer.predictedSeconds);
  out.add("predicted_error", layer.predictedError);
}

Fields mlir::qopt::getFields(const PlanOutcome &plan) {
  Fields fields;
  Group out(fields);
  out.add("criteria", plan.criteria);
  out.add("applied", plan.applied);
  out.add("holds", llvm::all_of(plan.budgets, [](const BudgetOutcome &budget) {
            return budget.holds;
          }));
  out.add("error_metric", plan.errorMetric);
  out.add("calibration_samples", plan.calibrationSamples);
  out.add("held_out_samples", plan.heldOutSamples);
  out.add("gap", plan.gap);
  out.add("repairs", plan.repairs);
  addPoint(out["original"], plan.original);
  addPoint(out["chosen"], plan.chosen);
  if (const std::optional<MetricOutcome> &metric = plan.metric) {
    Group inner = out["metric"];
    inner.add("name", metric->name);
    inner.add("before", metric->before);
    inner.add("after", metric->after);
    inner.add("basis", kMeasured);
    inner.add("lower_is_better", metric->lowerIsBetter);
    addEstimate(inner["drop"], metric->drop);
  }
  return fields;
}

template <typename T>
static PlanList makeList(StringRef key, const std::vector<T> &entries,
                         void (*add)(const Group &, const T &)) {
  PlanList list = {key, {}};
  for (const T &entry : entries)
    add(Group(list.rows.emplace_back()), entry);
  return list;
}

std::vector<PlanList> mlir::qopt::getLists(const PlanOutcome &plan) {
  return {makeList("budgets", plan.budgets, addBudget),
          makeList("layers", plan.layers, addChoice),
          makeList("uniform", plan.uniform, addPoint),
          makeList("bytes_frontier", plan.bytesFrontier, addPoint),
          makeList("latency_frontier", plan.latencyFrontier, addPoint)};
}
