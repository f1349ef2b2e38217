//===- Report.cpp - What the analyses found -------------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "qopt/Report/Report.h"

#include "Analysis/Shapes.h"
#include "Support/Errors.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "qopt/Analysis/Assumption.h"
#include "qopt/Analysis/ModelParts.h"
#include "llvm/ADT/StringMap.h"
#include "llvm/Support/CheckedArithmetic.h"

using namespace mlir;
using namespace mlir::qopt;

const AnalysisRecord *Report::lookup(AnalysisKind kind) const {
  for (const AnalysisRecord &record : analyses)
    if (record.kind == kind)
      return &record;
  return nullptr;
}

const Advice *Report::getAdvice() const {
  return findings && findings->advice ? &*findings->advice : nullptr;
}

SensitivityAttr Report::getAnyLayerScore() const {
  // A float layer among estimated ones has an exact score, and must not speak
  // for them.
  SensitivityAttr shallowest;
  for (const LayerReport &layer : layers)
    if (SensitivityAttr score = layer.figures.sensitivity;
        score && (!shallowest || score.getDepth() < shallowest.getDepth()))
      shallowest = score;
  return shallowest;
}

static double divide(int64_t before, int64_t after) {
  return static_cast<double>(before) / static_cast<double>(after);
}

std::optional<double> Figures::getSpeedUp() const {
  if (!speed || speed.getFloatNanoseconds().value_or(0) <= 0 ||
      speed.getNanoseconds() <= 0)
    return std::nullopt;
  return divide(*speed.getFloatNanoseconds(), speed.getNanoseconds());
}

std::optional<double> Report::getEfficiency() const {
  const Advice *advice = getAdvice();
  std::optional<double> speedUp = total.getSpeedUp();
  if (!advice || !speedUp || !total.size || total.size->bytes <= 0 ||
      mixesSchemes)
    return std::nullopt;
  return advice->efficiency.getScore(
      advice->comparison.accuracy.getRatioKept(),
      divide(total.size->floatBytes, total.size->bytes), *speedUp);
}

template <typename Annotation>
static Annotation read(const Report &report, Operation *op, AnalysisKind kind) {
  if (!report.lookup(kind))
    return nullptr;
  return op->getAttrOfType<Annotation>(getAnnotationName(kind));
}

static Figures readFigures(const Report &report, Operation *op) {
  auto size = read<SizeAttr>(report, op, AnalysisKind::Size);
  return {size ? std::optional(Size::fromAttribute(size)) : std::nullopt,
          read<SpeedAttr>(report, op, AnalysisKind::Speed),
          read<SensitivityAttr>(report, op, AnalysisKind::Sensitivity)};
}

/// Returns `a + sign * b`, and never less than 0.
static int64_t addCounts(int64_t a, int64_t b, int64_t sign) {
  return std::max<int64_t>(0, llvm::checkedMulAdd(sign, b, a).value_or(a));
}

/// Returns `a + sign * b`, whose bound is that of the slower operand.
static SpeedAttr combine(SpeedAttr a, SpeedAttr b, int64_t sign) {
  auto add = [&](int64_t x, int64_t y) { return addCounts(x, y, sign); };
  std::optional<int64_t> floatTime;
  if (a.getFloatNanoseconds() && b.getFloatNanoseconds())
    floatTime = add(*a.getFloatNanoseconds(), *b.getFloatNanoseconds());
  int64_t quantizing = add(a.getQuantizeNanoseconds().value_or(0),
                           b.getQuantizeNanoseconds().value_or(0));
  return SpeedAttr::get(
      a.getContext(), add(a.getOps(), b.getOps()),
      add(a.getBytesMoved(), b.getBytesMoved()),
      (a.getNanoseconds() >= b.getNanoseconds() ? a : b).getBound(),
      add(a.getNanoseconds(), b.getNanoseconds()), floatTime,
      quantizing ? std::optional(quantizing) : std::nullopt,
      /*slowdown=*/std::nullopt);
}

/// The module's time is one call of each function that no other calls, and its
/// sensitivity that of the function that was run, or else the worst.
static Figures getTotal(const Report &report, ModuleOp module) {
  Figures total;
  if (const AnalysisRecord *record = report.lookup(AnalysisKind::Size))
    if (auto size = record->details.getAs<SizeAttr>("total"))
      total.size = Size::fromAttribute(size);
  for (func::FuncOp function : getRootFunctions(module)) {
    SpeedAttr speed = readFigures(report, function).speed;
    if (speed)
      total.speed = total.speed ? combine(total.speed, speed, 1) : speed;
  }
  auto rank = [](SensitivityAttr score) {
    return std::pair(score.getDepth(), static_cast<double>(score.getScore()));
  };
  for (func::FuncOp function : module.getOps<func::FuncOp>()) {
    SensitivityAttr score = readFigures(report, function).sensitivity;
    if (score && (!total.sensitivity || rank(score) > rank(total.sensitivity)))
      total.sensitivity = score;
  }
  return total;
}

static Figures getRest(const Report &report) {
  Size size;
  size += report.total.size.value_or(Size());
  SpeedAttr speed = report.total.speed;
  for (const LayerReport &layer : report.layers) {
    if (const std::optional<Size> &own = layer.figures.size)
      for (int64_t Size::*count : {&Size::bytes, &Size::floatBytes,
                                   &Size::parameters, &Size::payloadBytes})
        size.*count = addCounts(size.*count, *own.*count, -1);
    if (layer.figures.speed && speed)
      speed = combine(speed, layer.figures.speed, -1);
  }
  Figures rest;
  if (size.bytes > 0 && !report.layers.empty())
    rest.size = size;
  if (speed && speed.getBytesMoved() > 0 && !report.layers.empty())
    rest.speed = speed;
  return rest;
}

static std::string getActivationWord(const LayerSchemes &schemes) {
  return schemes.activations ? stringify(*schemes.activations) : "none";
}

/// Returns the schemes to show: the weights of the first analysis, and the
/// activations of the first that quantizes them. Notes whether others differ.
static llvm::Expected<std::vector<LayerSchemes>>
getShownSchemes(Report &report, ArrayRef<Layer> layers) {
  std::vector<LayerSchemes> shown =
      Assumption().apply(layers, /*remark=*/false);
  std::vector<LayerSchemes> timed;
  for (auto [index, record] : llvm::enumerate(report.analyses)) {
    std::vector<LayerSchemes> used;
    if (llvm::Error error = getRecordedSchemes(record, layers).moveInto(used))
      return error;
    if (index == 0)
      shown = used;
    for (auto [layer, own] : llvm::zip_equal(shown, used)) {
      report.mixesSchemes |= stringify(layer.weights) != stringify(own.weights);
      if (!layer.activations && own.activations)
        layer = {layer.weights, own.mode, own.activations, layer.assumesWeight,
                 own.assumesInput};
    }
    // Only times and scores from data depend on the activations.
    if (!record.getInteger("samples"))
      timed.clear();
    for (auto [before, own] : llvm::zip(timed, used))
      report.mixesSchemes |=
          before.mode != own.mode ||
          getActivationWord(before) != getActivationWord(own);
    if (record.kind == AnalysisKind::Speed)
      timed = std::move(used);
  }
  return shown;
}

static llvm::Error addLayers(Report &report, const ModelParts &parts,
                             const ReportOptions &options) {
  std::vector<LayerSchemes> schemes;
  if (llvm::Error error =
          getShownSchemes(report, parts.getLayers()).moveInto(schemes))
    return error;
  for (auto [layer, shown] : llvm::zip_equal(parts.getLayers(), schemes)) {
    LayerReport &row = report.layers.emplace_back();
    row.name = layer.name;
    row.kind = stringify(layer.kind);
    row.weights = stringify(shown.weights);
    row.activations = getActivationWord(shown);
    row.assumed = shown.isAssumed();
    row.parameters = layer.rows * layer.columns;
    row.figures = readFigures(report, parts.getAnchor(layer));
    if (options.histograms) {
      row.weightValues = getWeightDistribution(layer, shown);
      row.inputValues = getInputDistribution(layer, shown);
    }
  }
  return llvm::Error::success();
}

/// Gives each layer its share of the sensitivity analysis's findings.
static llvm::Error addFindings(Report &report) {
  const AnalysisRecord *record = report.lookup(AnalysisKind::Sensitivity);
  if (!record)
    return llvm::Error::success();
  if (llvm::Error error =
          SensitivityFindings::fromRecord(*record).moveInto(report.findings))
    return error;

  size_t count = report.layers.size();
  const Advice *advice = report.getAdvice();
  ArrayRef<SchemeColumn> columns = report.findings->schemes;
  if ((advice && advice->layers.size() != count) ||
      llvm::any_of(columns, [&](auto &c) { return c.layers.size() != count; }))
    return makeError("the findings must have an entry for each layer");

  llvm::StringMap<int64_t> ranks;
  for (auto [index, name] : llvm::enumerate(report.findings->summary.ranking))
    ranks[name] = static_cast<int64_t>(index) + 1;
  for (auto [index, layer] : llvm::enumerate(report.layers)) {
    if (int64_t rank = ranks.lookup(layer.name))
      layer.rank = rank;
    if (advice)
      layer.advice = advice->layers[index];
    for (const SchemeColumn &column : columns)
      layer.schemeScores.push_back(column.layers[index].score);
  }
  return llvm::Error::success();
}

static llvm::Error addPlan(Report &report, ModuleOp module) {
  std::optional<RecordedPlan> recorded;
  if (llvm::Error error = readPlanOutcome(module).moveInto(recorded))
    return error;
  if (recorded && recorded->current)
    report.plan = std::move(recorded->outcome);
  report.stalePlan = recorded && !report.plan;
  return llvm::Error::success();
}

static std::string printScheme(Operation *op) {
  std::string text;
  if (auto scheme = op->getAttrOfType<SchemeAttr>("scheme"))
    llvm::raw_string_ostream(text) << scheme;
  return StringRef(text).split('<').second.rsplit('>').first.str();
}

/// An op without a name of its own gets `label` and its position.
static std::vector<OpReport>
describeOps(const Report &report, ArrayRef<Operation *> ops, StringRef label) {
  std::vector<OpReport> result;
  llvm::StringMap<unsigned> positions;
  for (Operation *op : ops) {
    auto function = op->getParentOfType<FunctionOpInterface>();
    StringRef scope = function ? function.getName() : "";
    auto name = op->getAttrOfType<StringAttr>(QOptDialect::kNameAttrName);
    std::string position =
        (scope + "/" + label + Twine(positions[scope]++)).str();
    result.push_back({name ? name.str() : position,
                      op->getName().getStringRef().str(), printScheme(op),
                      readFigures(report, op)});
  }
  return result;
}

/// The analyses annotate no other linalg ops than layers and these.
static SmallVector<Operation *> findProducts(const Report &report,
                                             const ModelParts &parts) {
  SmallVector<Operation *> products;
  parts.getModule().walk([&](linalg::LinalgOp op) {
    Figures figures = readFigures(report, op);
    if (parts.getLayersOf(op).empty() &&
        (figures.size || figures.speed || figures.sensitivity))
      products.push_back(op);
  });
  return products;
}

FailureOr<Report> mlir::qopt::buildReport(ModuleOp module,
                                          const ReportOptions &options) {
  Report report;
  for (const AnalysisRecord &record : readAnalysisRecords(module)) {
    if (record.current)
      report.analyses.push_back(record);
    else
      report.stale.push_back(record.kind);
  }

  ModelParts parts(module);
  llvm::Error error = addLayers(report, parts, options);
  if (!error)
    error = addFindings(report);
  if (!error)
    error = addPlan(report, module);
  if (error)
    return emitError(module.getLoc())
           << "invalid 'qopt.analyses': " << llvm::toString(std::move(error));
  report.ops = describeOps(report, parts.getBareOps(), "");
  report.products = describeOps(report, findProducts(report, parts), "product");
  report.total = getTotal(report, module);
  report.rest = getRest(report);
  return report;
}
