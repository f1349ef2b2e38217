//===- LayerWork.cpp - The work of contractions and lookups ---------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Analysis/Speed/Work.h"

#include "Model/LayerForms.h"
#include "Target/Tiling.h"

#include <cmath>

using namespace mlir;
using namespace mlir::qopt;

/// Two shifts extract a field; with a conversion and a scale they make one of a
/// profile's decoded weights.
static constexpr double kExtractOps = 2;
static constexpr double kOpsPerDecodedWeight = 4;
/// The independent sums that keep two multipliers with a latency of four busy.
static constexpr double kSumsInFlight = 8;

static FailureOr<Shape> getExtents(const Contraction &contraction,
                                   const KnownShapes &shapes) {
  if (contraction.op)
    return getLoopExtents(contraction.op, shapes);
  Operation *op = contraction.input->getOwner();
  SmallVector<Shape, 3> known;
  for (Value value : {contraction.input->get(), contraction.weight->get(),
                      Value(op->getResult(0))}) {
    FailureOr<Shape> shape = shapes.require(value, op);
    if (failed(shape))
      return failure();
    known.push_back(std::move(*shape));
  }
  return Shape(
      inferLoopExtents(*getLayerForm(op), known[0], known[1], known[2]));
}

FailureOr<LayerKernel> qopt::describeContraction(const Contraction &contraction,
                                                 const KnownShapes &shapes) {
  Operation *op = contraction.input->getOwner();
  FailureOr<Shape> loops = getExtents(contraction, shapes);
  if (failed(loops))
    return failure();
  const Shape &extents = *loops;
  auto multiply = [&](ArrayRef<unsigned> some) {
    return countElements(
        llvm::map_to_vector(some, [&](unsigned i) { return extents[i]; }));
  };
  SmallVector<int64_t> declared = getStaticLoopExtents(contraction);
  auto isStatic = [&](unsigned i) { return ShapedType::isStatic(declared[i]); };

  LayerKernel kernel;
  kernel.kind =
      contraction.isConvolution() ? LayerKind::Convolution : LayerKind::Matmul;
  kernel.groups = multiply(contraction.groups);
  kernel.rows = multiply(contraction.rows);
  kernel.columns = multiply(contraction.columns);
  kernel.depth = multiply(contraction.reductions);
  kernel.hasStaticRows = llvm::all_of(contraction.rows, isStatic);
  kernel.hasStaticColumns = llvm::all_of(contraction.columns, isStatic);
  kernel.isDepthwise = contraction.columns.empty();
  kernel.inputElements =
      countElements(shapes.lookup(contraction.input->get()).value_or(Shape()));
  kernel.outputWidth =
      getElementTypeOrSelf(op->getResult(0)).getIntOrFloatBitWidth() / 8.0;

  // With the channels last, a run covers them and one row of the window.
  SmallVector<unsigned> window;
  for (AffineExpr expr : contraction.getInputMap().getResults())
    for (unsigned loop : contraction.reductions)
      if (isa<AffineBinaryOpExpr>(expr) && expr.isFunctionOfDim(loop))
        window.push_back(loop);
  if (!window.empty())
    window.pop_back();
  kernel.run = kernel.depth / std::max(multiply(window), 1.0);
  return kernel;
}

static double roundUp(double count, double unit) {
  return unit == 0 ? count : std::ceil(count / unit) * unit;
}

/// Returns the operations that turn one stored element into an f32.
static double getWideningOps(const Storage &storage) {
  if (storage.format)
    return kExtractOps + getDecodingOps(*storage.format);
  return storage.bits == 32 ? 0 : kExtractOps + 1;
}

/// Returns the block of the integer sums, or nothing if the sums are floats.
static std::optional<int64_t> getIntegerBlock(const LayerKernel &kernel,
                                              const HardwareProfile &profile) {
  const std::optional<Format> &input = kernel.input.format;
  const std::optional<Format> &weight = kernel.weight.format;
  if (!input || !weight || !input->element.isInteger() ||
      input->element.bits > 8 || (profile.vectors && !kernel.hasConstantWeight))
    return std::nullopt;
  if (profile.vectors && kernel.isDepthwise &&
      (kernel.weight.block != 0 || kernel.input.block != 0))
    return std::nullopt;
  return chooseIntegerBlock(weight->element, kernel.weight.block,
                            kernel.input.block);
}

namespace {
/// How a contraction is cut into tiles of sums that stay in registers.
struct Tiles {
  /// With their padding.
  double columns;
  double depth;
  /// How often each weight is loaded and decoded.
  double passes = 1;
  /// The rows below which a pass gets no faster.
  double fewestRows = 0;
  /// The bits of an element of the input.
  unsigned laneBits = 8;
  /// The operations that extract one integer weight.
  double extractOps = 0;
  /// The zero points, given or due to the instruction, that sums correct for.
  bool correctsWeight = false;
  bool correctsInput = false;
  /// Of the weight and its parameters, as the kernel reads them.
  double weightBytes = 0;
};
} // namespace

/// Returns what a column of panels holds for each run with its own scale.
static double getPanelParamBytes(const Format &format, const Tiles &tiles) {
  double scale = format.scaleType == ScaleType::F16 ? 2 : 4;
  double zeroPoint = tiles.laneBits == 32 ? 4 : 2;
  return scale + (format.isAffine() ? zeroPoint : 0) +
         (tiles.correctsInput ? 4 : 0);
}

static Tiles chooseTiles(const LayerKernel &kernel,
                         std::optional<int64_t> block,
                         const HardwareProfile &profile) {
  const Storage &weight = kernel.weight;
  Tiles tiles{kernel.columns, kernel.depth};
  tiles.weightBytes = weight.bytes;
  if (!profile.vectors) {
    tiles.extractOps = weight.bits < 8 ? kExtractOps / 4 : 0;
    return tiles;
  }
  const CPUTarget &target = *profile.vectors;
  PanelLayout layout{32, kernel.hasConstantWeight ? weight.bits : 32};
  if (block && weight.format && kernel.input.format) {
    Format input = *kernel.input.format;
    Element element = weight.format->element;
    IntegerForm form = chooseIntegerForm(target, element, *block != 0);
    layout = form.layout;
    tiles.correctsWeight =
        weight.format->isAffine() ||
        (element.kind == ElementKind::Unsigned) == form.signedWeights;
    tiles.correctsInput =
        layout.laneBits == 8 &&
        (input.isAffine() ||
         form.signedInput != (input.element.kind == ElementKind::Signed));
    // The field at one end of a lane takes one operation less.
    auto fields = static_cast<double>(layout.getFields());
    tiles.extractOps = fields == 1 ? 0
                                   : (kExtractOps - 1 / fields) /
                                         static_cast<double>(layout.getGroup());
  }
  tiles.laneBits = layout.laneBits;

  std::optional<int64_t> known;
  if (kernel.hasStaticColumns)
    known = static_cast<int64_t>(std::min(kernel.columns, 0x1p62));
  int64_t width = choosePanelWidth(target, known);
  int64_t registers = width / target.getLanes();
  tiles.columns = roundUp(kernel.columns, static_cast<double>(width));
  auto run = static_cast<double>(block.value_or(weight.block));
  bool isBlocked = run != 0;
  if (!isBlocked)
    run = std::max(kernel.run, 1.0);
  double runs = std::ceil(kernel.depth / run);
  tiles.depth = runs * roundUp(run, static_cast<double>(layout.getGroup()));

  // Panels are larger than the packed codes: a field never straddles two words,
  // and for integer products it is 2, 4 or 8 bits wide.
  if (weight.format && kernel.hasConstantWeight) {
    double words =
        std::ceil(run / static_cast<double>(layout.getElementsPerWord()));
    tiles.weightBytes =
        kernel.groups * kernel.columns *
        (4 * runs * words +
         (isBlocked ? runs : 1) * getPanelParamBytes(*weight.format, tiles));
  }

  // Rows that are left over take one pass, or if their number is dynamic one
  // for every two.
  auto rows = static_cast<double>(getMaxTileRows(target, layout, registers));
  double left = std::fmod(kernel.rows, rows);
  tiles.passes = std::floor(kernel.rows / rows) +
                 std::ceil(left / (kernel.hasStaticRows ? rows : 2));
  tiles.fewestRows = kSumsInFlight / static_cast<double>(registers);
  return tiles;
}

/// A pass over memory that reads and writes `bytes`.
static Work makePass(double elements, double bytes) {
  Work work;
  work.bytes = bytes;
  work.kernels = 1;
  work.parallelWork = elements;
  return work;
}

/// Returns the cost of the passes that quantize a layer's input.
static Cost estimateQuantizing(const LayerKernel &kernel,
                               const Roofline &roofline) {
  const Storage &input = kernel.input;
  if (!input.format || kernel.quantization == ActivationMode::None)
    return {};
  double count = kernel.inputElements;
  double floatBytes = count * kernel.outputWidth;
  Cost cost;
  Work work = makePass(count, floatBytes + input.bytes);
  if (kernel.quantization == ActivationMode::Dynamic) {
    Work range = getRangeWork(count, input.scales);
    range += getQParamsWork(*input.format, input.scales);
    // A row or block is still in cache once its range is known, but a range of
    // the whole tensor takes a pass of its own.
    if (input.scales > 1 || kernel.rows == 1)
      work += range;
    else
      cost = roofline.estimate(range += makePass(count, floatBytes));
  }
  work += getEncodingWork(*input.format, count, /*hasOneScale=*/true,
                          roofline.getProfile());
  return cost += roofline.estimate(work);
}

/// Returns the cost of bringing the input into the form that the tiles read.
static Cost estimateConversion(const LayerKernel &kernel, const Tiles &tiles,
                               std::optional<int64_t> block,
                               const Roofline &roofline) {
  const Storage &input = kernel.input;
  double count = kernel.inputElements;
  bool isIdeal = !roofline.getProfile().vectors;
  Work work;
  if (!block && input.format) {
    work = makePass(count, input.bytes + 4 * count);
    work.elementOps = count * getWideningOps(input);
  } else if (!isIdeal && tiles.laneBits > std::max(input.bits, 8U)) {
    // A static quantize is elementwise, so the widening joins it.
    bool joins = kernel.quantization == ActivationMode::Static;
    work = joins ? Work()
                 : makePass(count, input.bytes + count * tiles.laneBits / 8);
    work.elementOps = count;
  }
  Cost cost = roofline.estimate(work);
  if (isIdeal)
    return cost;

  double windows = kernel.groups * kernel.rows * kernel.depth;
  if (kernel.kind == LayerKind::Convolution && kernel.weight.block != 0) {
    // Blocks follow the weight's order, in which the window is innermost.
    Work copy = makePass(windows, (count + windows) * tiles.laneBits / 8);
    copy.gathers = windows;
    cost += roofline.estimate(copy);
  }
  if (tiles.correctsWeight) {
    Work sums = makePass(windows, count * tiles.laneBits / 8);
    double size = block.value_or(0) == 0 ? std::max(kernel.depth, 1.0)
                                         : static_cast<double>(*block);
    sums += getRangeWork(windows / 2, windows / size / 2);
    cost += roofline.estimate(sums);
  }
  return cost;
}

/// A weight that is not constant is copied, padded and cut into f32 panels.
static Cost estimatePacking(const LayerKernel &kernel, const Tiles &tiles,
                            const Roofline &roofline) {
  if (kernel.hasConstantWeight || !roofline.getProfile().vectors)
    return {};
  double count = kernel.groups * kernel.depth * tiles.columns;
  Work work = makePass(count, 8 * count);
  work.elementOps = count * (2 + getWideningOps(kernel.weight));
  bool pads = !kernel.hasStaticColumns || tiles.columns != kernel.columns;
  return roofline.estimate(work).repeat(pads ? 2 : 1);
}

static Work getLookupWork(const LayerKernel &kernel) {
  double outputs = kernel.getOutputs();
  Work work = makePass(outputs, outputs * kernel.outputWidth);
  work.elementOps = outputs * (1 + getWideningOps(kernel.weight));
  work.weightBytes =
      kernel.weight.bytes * kernel.rows / std::max(kernel.depth, 1.0);
  return work;
}

/// A depthwise convolution is a generic kernel, which decodes what it reads.
/// For integer sums it only widens that, and then scales each sum.
static Work getDepthwiseWork(const LayerKernel &kernel, bool isInteger) {
  double products = kernel.getOutputs() * kernel.depth;
  Work work = makePass(products, kernel.input.bytes +
                                     kernel.getOutputs() * kernel.outputWidth);
  work.ops = 2 * products;
  work.elementOps =
      isInteger ? (products + kernel.getOutputs()) * (3 + 2 * kExtractOps)
                : products * (3 + getWideningOps(kernel.input) +
                              getWideningOps(kernel.weight));
  work.weightBytes = kernel.weight.bytes;
  return work;
}

static Work getProductWork(const LayerKernel &kernel, const Tiles &tiles,
                           std::optional<int64_t> block) {
  double weights = kernel.groups * tiles.columns * tiles.depth;
  double outputs = kernel.groups * kernel.rows * tiles.columns;
  double inputWidth = block ? tiles.laneBits / 8.0 : 4;
  Work work = makePass(weights * (kernel.rows + 8) / 32,
                       kernel.inputElements * inputWidth +
                           kernel.getOutputs() * kernel.outputWidth);
  work.ops = 2 * kernel.getOutputs() * kernel.depth;
  work.outputs = outputs;
  (kernel.hasConstantWeight ? work.weightBytes : work.bytes) +=
      tiles.weightBytes;
  double products = 2 * kernel.rows * weights;
  double loads = tiles.passes * weights;
  if (!block) {
    work.floatOps = products;
    work.latencyOps = 2 * loads * tiles.fewestRows;
    double ops = kernel.hasConstantWeight ? getWideningOps(kernel.weight) : 0;
    work.decodedWeights = loads * std::min(ops / kOpsPerDecodedWeight, 1.0);
    work.elementOps = loads * std::max(ops - kOpsPerDecodedWeight, 0.0);
    return work;
  }
  (kernel.weight.bits <= 4 ? work.narrowIntegerOps : work.integerOps) =
      products;
  work.scaledSums =
      outputs *
      (*block == 0 ? 1 : std::ceil(kernel.depth / static_cast<double>(*block)));
  work.elementOps = loads * tiles.extractOps +
                    work.scaledSums * (int{tiles.correctsWeight} +
                                       2 * int{tiles.correctsInput});
  return work;
}

double qopt::getResidentWeightBytes(const LayerKernel &kernel,
                                    const HardwareProfile &profile) {
  if (kernel.isDepthwise)
    return kernel.weight.bytes;
  return chooseTiles(kernel, getIntegerBlock(kernel, profile), profile)
      .weightBytes;
}

LayerCost qopt::estimateKernel(const LayerKernel &kernel, double footprint,
                               const Roofline &roofline) {
  const HardwareProfile &profile = roofline.getProfile();
  LayerCost cost;
  cost.input = estimateQuantizing(kernel, roofline);
  std::optional<int64_t> block = getIntegerBlock(kernel, profile);
  if (block)
    cost.suspect =
        *block == 0 ? Slowdown::IntegerProducts : Slowdown::SmallBlocks;
  else if (kernel.input.format)
    cost.suspect = Slowdown::NoIntegerKernel;

  Work work;
  if (kernel.kind == LayerKind::Embedding) {
    work = getLookupWork(kernel);
    // Calls look up different entries.
    footprint += kernel.weight.bytes;
  } else if (kernel.isDepthwise && profile.vectors) {
    work = getDepthwiseWork(kernel, block.has_value());
  } else {
    Tiles tiles = chooseTiles(kernel, block, profile);
    work = getProductWork(kernel, tiles, block);
    cost.product = estimatePacking(kernel, tiles, roofline);
    (kernel.input.format ? cost.input : cost.product) +=
        estimateConversion(kernel, tiles, block, roofline);
  }
  work.footprint = footprint;
  cost.product += roofline.estimate(work);
  return cost;
}
