//===- Speed.cpp - Predicted time -----------------------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "qopt/Analysis/Speed.h"

#include "Analysis/Speed/Work.h"
#include "qopt/Analysis/Size.h"
#include "qopt/Dialect/Constants.h"

#include <cmath>
#include <limits>

using namespace mlir;
using namespace mlir::qopt;

/// A smaller loss than this is within the error of the estimate.
static constexpr double kSlowdownRatio = 1.05;

Speed &Speed::operator+=(const Speed &other) {
  cost += other.cost;
  floatCost += other.floatCost;
  quantizeSeconds += other.quantizeSeconds;
  hasLayer |= other.hasLayer;
  return *this;
}

static int64_t toInteger(double value) {
  constexpr double kLimit = 0x1p63;
  return value < kLimit ? std::llround(value)
                        : std::numeric_limits<int64_t>::max();
}

/// Rounds a time to nanoseconds, keeping zero for what does not run at all.
static int64_t toNanoseconds(double seconds) {
  return seconds > 0 ? toInteger(std::max(1.0, seconds * 1e9)) : 0;
}

SpeedAttr Speed::toAttribute(MLIRContext *context) const {
  auto keepIf = [](bool keep, double seconds) {
    return keep ? std::optional(toNanoseconds(seconds)) : std::nullopt;
  };
  return SpeedAttr::get(context, toInteger(cost.ops),
                        toInteger(cost.bytesMoved),
                        cost.isComputeBound() ? Bound::Compute : Bound::Memory,
                        toNanoseconds(cost.getSeconds()),
                        keepIf(hasLayer, floatCost.getSeconds()),
                        keepIf(quantizeSeconds > 0, quantizeSeconds), slowdown);
}

//===----------------------------------------------------------------------===//
// Operands
//===----------------------------------------------------------------------===//

static Storage storeAsFloat(double elements, int64_t width) {
  return {std::nullopt, 0, 0, elements * static_cast<double>(width),
          static_cast<unsigned>(8 * width)};
}

/// Describes a tensor that is reduced over `depth` elements.
static Storage storeAsCodes(const Scheme &scheme, ArrayRef<int64_t> shape,
                            double depth) {
  ArrayRef<int64_t> blocks = scheme.granularity.blocks;
  int64_t block = blocks.empty() ? 0 : *llvm::max_element(blocks);
  return {scheme.format, static_cast<double>(block) < depth ? block : 0,
          countElements(scheme.granularity.getParamShape(shape)),
          static_cast<double>(getQuantizedBytes(scheme, shape)),
          scheme.format.element.bits};
}

/// Describes `value` by the op that decodes it, if there is one.
static std::optional<Storage> findCodes(Value value, double depth,
                                        const KnownShapes &shapes) {
  auto decoder = value.getDefiningOp<ScaledOpInterface>();
  std::optional<Shape> shape = shapes.lookup(value);
  if (!decoder || !shape)
    return std::nullopt;
  return storeAsCodes(decoder.getScheme().getValue(), *shape, depth);
}

static Storage findStorage(Value value, double depth, const KnownShapes &shapes,
                           bool keepsCodes) {
  std::optional<Storage> codes = findCodes(value, depth, shapes);
  if (codes && keepsCodes)
    return *codes;
  return storeAsFloat(countElements(shapes.lookup(value).value_or(Shape())),
                      getElementBytes(getElementTypeOrSelf(value)));
}

//===----------------------------------------------------------------------===//
// The model
//===----------------------------------------------------------------------===//

namespace {
/// One place from which a layer runs.
struct LayerRun {
  /// With nothing quantized.
  LayerKernel kernel;
  /// What the IR quantizes.
  std::optional<Storage> weightCodes;
  std::optional<Storage> inputCodes;
  /// The rows of a matmul's input, or the samples of a convolution's.
  int64_t inputRows = 1;
  double count = 1;
  SmallVector<func::FuncOp, 1> callStack;
};

struct LayerRuns {
  int64_t rows = 0;
  int64_t columns = 0;
  /// Whether the input arrives as floats.
  bool quantizesInput = false;
  /// Whether an earlier contraction reads the same weight.
  bool isTied = false;
  /// The earlier layers with the same float input.
  SmallVector<size_t> siblings;
  SmallVector<LayerRun, 1> runs;
};
} // namespace

struct SpeedModel::Kernels {
  explicit Kernels(Roofline roofline) : roofline(std::move(roofline)) {}

  Roofline roofline;
  std::vector<LayerRuns> layers;
  /// Everything but the layers.
  SpeedResults rest;
  double floatFootprint = 0;
};

static LayerKernel applySchemes(const LayerRuns &layer, const LayerRun &run,
                                const LayerSchemes &schemes) {
  LayerKernel kernel = run.kernel;
  Shape matrix = {layer.rows, layer.columns};
  if (run.weightCodes && !schemes.assumesWeight)
    kernel.weight = *run.weightCodes;
  else if (schemes.weights.isQuantized())
    kernel.weight = storeAsCodes(schemes.weights.getMatrixScheme(), matrix,
                                 static_cast<double>(layer.columns));
  else
    kernel.weight = storeAsFloat(countElements(matrix),
                                 getWeightBytes(schemes.weights, 1, 1));

  if (kernel.kind == LayerKind::Embedding ||
      schemes.mode == ActivationMode::None || !schemes.activations)
    return kernel;
  if (run.inputCodes && !schemes.assumesInput) {
    kernel.input = *run.inputCodes;
  } else {
    SchemeWord word = *schemes.activations;
    if (kernel.kind == LayerKind::Convolution &&
        word.grain == SchemeWord::Grain::Block)
      word.grain = SchemeWord::Grain::Row;
    int64_t length =
        toInteger(kernel.inputElements) / std::max<int64_t>(run.inputRows, 1);
    kernel.input = storeAsCodes(word.getMatrixScheme(), {run.inputRows, length},
                                kernel.depth);
  }
  if (layer.quantizesInput)
    kernel.quantization = schemes.mode;
  return kernel;
}

/// The weights of the contractions, and the largest of their activations.
static double
sumFootprint(const SpeedModel::Kernels &kernels,
             function_ref<LayerKernel(size_t, const LayerRun &)> getKernel) {
  double weights = 0;
  double activations = 0;
  for (auto [index, layer] : llvm::enumerate(kernels.layers)) {
    for (auto [position, run] : llvm::enumerate(layer.runs)) {
      LayerKernel kernel = getKernel(index, run);
      if (position == 0 && !layer.isTied && kernel.kind != LayerKind::Embedding)
        weights +=
            getResidentWeightBytes(kernel, kernels.roofline.getProfile());
      activations =
          std::max(activations, kernel.outputWidth * (kernel.inputElements +
                                                      kernel.getOutputs()));
    }
  }
  return weights + activations;
}

namespace {
/// Walks a model's execution into its kernels.
class KernelCollector {
public:
  KernelCollector(const ModelParts &parts, SpeedModel::Kernels &kernels)
      : parts(parts), kernels(kernels), ops(kernels.roofline) {
    kernels.rest.bareOps.resize(parts.getBareOps().size());
    for (auto [index, op] : llvm::enumerate(parts.getBareOps()))
      bareOpIndices[op] = index;

    DenseMap<Value, SmallVector<size_t>> readers;
    DenseSet<Attribute> weights;
    for (auto [index, layer] : llvm::enumerate(parts.getLayers())) {
      LayerRuns &runs = kernels.layers.emplace_back();
      runs.rows = layer.rows;
      runs.columns = layer.columns;
      runs.isTied = layer.contraction && !weights.insert(layer.constant).second;
      runs.quantizesInput = layer.floatInput != nullptr;
      if (!layer.floatInput)
        continue;
      Value input = layer.floatInput->get();
      while (auto observe = input.getDefiningOp<ObserveOp>())
        input = observe.getInput();
      runs.siblings = readers[input];
      readers[input].push_back(index);
    }
  }

  LogicalResult visit(const ExecutedOp &step) {
    ArrayRef<size_t> layers = parts.getLayersOf(step.op);
    for (size_t index : layers)
      if (failed(addLayer(index, step)))
        return failure();
    if (!layers.empty()) {
      ops.addProduct(step.op);
      addToCallers({}, step, /*hasWork=*/true);
      return success();
    }
    if (parts.servesLayer(step.op))
      return success();

    std::optional<Contraction> product = matchProduct(step.op);
    FailureOr<Cost> cost = Cost();
    if (product)
      cost = estimateProduct(*product, step.shapes);
    else if (!isFoldedAway(step.op))
      cost = ops.estimate(step.op, step.shapes);
    if (failed(cost))
      return failure();
    Speed speed;
    speed.cost = cost->repeat(step.repetition.count);
    if (auto bare = bareOpIndices.find(step.op); bare != bareOpIndices.end())
      kernels.rest.bareOps[bare->second] += speed;
    else
      speed.floatCost = speed.cost;
    if (product)
      kernels.rest.products[step.op] += speed;
    addToCallers(speed, step, speed.cost.getSeconds() > 0);
    return success();
  }

private:
  static FailureOr<LayerKernel> describeLookup(const Layer &layer,
                                               const KnownShapes &shapes) {
    LayerKernel kernel;
    kernel.kind = LayerKind::Embedding;
    kernel.depth = static_cast<double>(layer.rows);
    kernel.columns = static_cast<double>(layer.columns);
    kernel.outputWidth = layer.elementType.getIntOrFloatBitWidth() / 8.0;
    kernel.rows = 0;
    for (Value result : layer.op->getResults().take_front()) {
      FailureOr<Shape> shape = shapes.require(result, layer.op);
      if (failed(shape))
        return failure();
      kernel.rows = countElements(*shape) / std::max(kernel.columns, 1.0);
    }
    return kernel;
  }

  LogicalResult addLayer(size_t index, const ExecutedOp &step) {
    const Layer &layer = parts.getLayers()[index];
    const KnownShapes &shapes = step.shapes;
    FailureOr<LayerKernel> kernel =
        layer.contraction ? describeContraction(*layer.contraction, shapes)
                          : describeLookup(layer, shapes);
    if (failed(kernel))
      return failure();
    LayerRun &run = kernels.layers[index].runs.emplace_back();
    run.kernel = *kernel;
    run.count = step.repetition.count;
    run.callStack.assign(step.callStack);
    run.kernel.weight = storeAsFloat(countElements({layer.rows, layer.columns}),
                                     getElementBytes(layer.elementType));
    if (layer.decoder)
      run.weightCodes = findCodes(layer.decoder->getResult(0),
                                  static_cast<double>(layer.columns), shapes);
    if (!layer.input)
      return success();

    Value input = layer.input->get();
    run.kernel.input =
        findStorage(input, kernel->depth, shapes, /*keepsCodes=*/false);
    run.inputCodes = findCodes(input, kernel->depth, shapes);
    run.inputRows =
        layer.kind == LayerKind::Matmul
            ? toInteger(kernel->inputElements / std::max(kernel->depth, 1.0))
            : shapes.lookup(input).value_or(Shape{1}).front();
    return success();
  }

  /// The qopt ops on the operands of a contraction that is no layer are bare
  /// ops, which pay for decoding. Only ideal kernels multiply their codes.
  FailureOr<Cost> estimateProduct(const Contraction &product,
                                  const KnownShapes &shapes) {
    FailureOr<LayerKernel> described = describeContraction(product, shapes);
    if (failed(described))
      return failure();
    LayerKernel kernel = *described;
    bool isIdeal = !kernels.roofline.getProfile().vectors;
    kernel.hasConstantWeight = false;
    kernel.input =
        findStorage(product.input->get(), kernel.depth, shapes, isIdeal);
    kernel.weight =
        findStorage(product.weight->get(), kernel.depth, shapes, isIdeal);
    ops.addProduct(product.op);
    return estimateKernel(kernel, /*footprint=*/0, kernels.roofline).product;
  }

  /// Whether `op` is evaluated before the model runs. Remembers its results.
  bool isFoldedAway(Operation *op) {
    bool folds = isa<RangeOp, QParamsOp, QuantizeOp, PackOp>(op) &&
                 llvm::all_of(op->getOperands(), [&](Value operand) {
                   std::optional<WeightView> view = WeightView::trace(operand);
                   Value source = view ? view->source : operand;
                   return getConstantAttr(source) || folded.contains(source);
                 });
    if (folds)
      folded.insert_range(op->getResults());
    return folds;
  }

  void addToCallers(const Speed &speed, const ExecutedOp &step, bool hasWork) {
    for (func::FuncOp function : step.callStack)
      kernels.rest.functions[function] += speed;
    kernels.rest.total += speed;
    Operation *guess = step.repetition.guessedAt;
    if (guess && hasWork && warned.insert(guess).second)
      emitWarning(guess->getLoc())
          << "how often the regions of '" << guess->getName()
          << "' run depends on the data; the estimate counts each once";
  }

  const ModelParts &parts;
  SpeedModel::Kernels &kernels;
  OpEstimator ops;
  DenseMap<Operation *, size_t> bareOpIndices;
  DenseSet<Value> folded;
  DenseSet<Operation *> warned;
};
} // namespace

FailureOr<SpeedModel> SpeedModel::create(const ModelParts &parts,
                                         ArrayRef<std::string> argumentShapes,
                                         Roofline roofline) {
  auto kernels = std::make_shared<Kernels>(std::move(roofline));
  KernelCollector collector(parts, *kernels);
  if (failed(walkExecution(
          parts.getModule(), argumentShapes,
          [&](const ExecutedOp &step) { return collector.visit(step); })))
    return failure();
  kernels->floatFootprint = sumFootprint(
      *kernels, [](size_t, const LayerRun &run) { return run.kernel; });
  return SpeedModel(std::move(kernels));
}

double SpeedModel::getFootprint(ArrayRef<LayerSchemes> schemes) const {
  return sumFootprint(*kernels, [&](size_t index, const LayerRun &run) {
    return applySchemes(kernels->layers[index], run, schemes[index]);
  });
}

/// Prices a layer, and passes the share of each of its runs to `visit`.
static Speed
priceLayer(const SpeedModel::Kernels &kernels, const LayerRuns &layer,
           const LayerSchemes &schemes, double footprint, bool sharesInput,
           function_ref<void(const LayerRun &, const Speed &)> visit) {
  Speed total;
  total.hasLayer = true;
  Slowdown suspect = Slowdown::Decoding;
  for (const LayerRun &run : layer.runs) {
    LayerKernel kernel = applySchemes(layer, run, schemes);
    LayerCost cost = estimateKernel(kernel, footprint, kernels.roofline);
    Cost input = cost.input.repeat(sharesInput ? 0 : run.count);
    Speed speed{
        cost.product.repeat(run.count),
        estimateKernel(run.kernel, kernels.floatFootprint, kernels.roofline)
            .product.repeat(run.count),
        input.getSeconds(), /*hasLayer=*/true};
    speed.cost += input;
    suspect = cost.suspect;
    total += speed;
    if (visit)
      visit(run, speed);
  }
  double seconds = total.cost.getSeconds();
  double floatSeconds = total.floatCost.getSeconds();
  bool inputIsToBlame = suspect != Slowdown::NoIntegerKernel &&
                        seconds - total.quantizeSeconds <= floatSeconds;
  if (seconds > kSlowdownRatio * floatSeconds)
    total.slowdown = inputIsToBlame ? Slowdown::Activations : suspect;
  return total;
}

Speed SpeedModel::estimateLayer(size_t layer, const LayerSchemes &schemes,
                                double footprint) const {
  return priceLayer(*kernels, kernels->layers[layer], schemes, footprint,
                    /*sharesInput=*/false, nullptr);
}

static bool quantizeInputAlike(const LayerSchemes &x, const LayerSchemes &y) {
  return x.mode == y.mode && x.activations && y.activations &&
         stringify(*x.activations) == stringify(*y.activations);
}

SpeedResults SpeedModel::estimate(ArrayRef<LayerSchemes> schemes) const {
  assert(schemes.size() == kernels->layers.size() && "one entry for a layer");
  SpeedResults results = kernels->rest;
  double footprint = getFootprint(schemes);
  for (size_t index : llvm::seq(schemes.size())) {
    const LayerRuns &layer = kernels->layers[index];
    bool sharesInput = llvm::any_of(layer.siblings, [&](size_t sibling) {
      return quantizeInputAlike(schemes[sibling], schemes[index]);
    });
    results.layers.push_back(
        priceLayer(*kernels, layer, schemes[index], footprint, sharesInput,
                   [&](const LayerRun &run, const Speed &speed) {
                     for (func::FuncOp function : run.callStack)
                       results.functions[function] += speed;
                     results.total += speed;
                   }));
  }
  return results;
}

FailureOr<SpeedResults> mlir::qopt::analyzeSpeed(
    const ModelParts &parts, ArrayRef<LayerSchemes> schemes,
    ArrayRef<std::string> argumentShapes, const Roofline &roofline) {
  FailureOr<SpeedModel> model =
      SpeedModel::create(parts, argumentShapes, roofline);
  if (failed(model))
    return failure();
  return model->estimate(schemes);
}
