//===- Measured.cpp - Sizes measured on a quantized copy ------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Analysis/Size/Measured.h"

#include "Analysis/Size/Counts.h"
#include "Model/PrivateContext.h"
#include "Support/Errors.h"
#include "Support/Progress.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/IR/Threading.h"
#include "mlir/Pass/PassManager.h"
#include "mlir/Pass/PassRegistry.h"
#include "qopt/Dialect/Constants.h"
#include "qopt/Support/Job.h"
#include "qopt/Transforms/Passes.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/Compression.h"

using namespace mlir;
using namespace mlir::qopt;

//===----------------------------------------------------------------------===//
// The copy
//===----------------------------------------------------------------------===//

DenseSet<Attribute> mlir::qopt::getTiedWeights(ArrayRef<Layer> layers) {
  DenseSet<Attribute> tied;
  for (const Layer &layer : layers)
    if (layer.tiedTo)
      tied.insert(layer.constant);
  return tied;
}

void mlir::qopt::quantizeAssumedInput(const Layer &layer,
                                      const LayerSchemes &schemes) {
  if (!schemes.assumesInput)
    return;
  LayerConfig config{schemes.weights, schemes.mode, schemes.activations};
  LayerQuantizer quantizer;
  if (!llvm::errorToBool(quantizer.quantizeInput(layer, config)))
    return;
  config.activations = ActivationMode::Dynamic;
  if (config.activationWord)
    config.activationWord->method.reset();
  llvm::cantFail(quantizer.quantizeInput(layer, config));
}

/// Does to `copy` what `--qopt-quantize` and `--qopt-fold` would.
static LogicalResult quantize(ModuleOp copy, ArrayRef<LayerSchemes> schemes) {
  std::vector<Layer> layers = findLayers(copy).layers;
  DenseSet<Attribute> tied = getTiedWeights(layers);
  LayerQuantizer quantizer;
  ProgressBar progress("Quantizing", static_cast<int64_t>(layers.size()));
  for (auto [layer, own] : llvm::zip_equal(layers, schemes)) {
    if (failed(report(checkCancelled(), copy.getLoc())))
      return failure();
    LayerConfig config;
    config.weights = own.weights;
    config.foldBatchNorm = !tied.contains(layer.constant);
    if (own.assumesWeight)
      if (llvm::Error error = quantizer.quantizeWeight(layer, config))
        return emitError(layer.op->getLoc())
               << "cannot quantize layer '" << layer.name
               << "' to measure it: " << llvm::toString(std::move(error));
    quantizeAssumedInput(layer, own);
    progress.advance();
  }
  foldConstants(copy);
  return success();
}

//===----------------------------------------------------------------------===//
// zstd
//===----------------------------------------------------------------------===//

/// Constants are cut into frames, which bounds the memory and lets threads
/// share a large one. This is eight times the window of the default level.
static constexpr int64_t kFrameBytes = 16 << 20;

namespace {
/// `count` equal frames of a constant.
struct Frame {
  Attribute constant;
  /// The bytes of the frame, or the element that it repeats.
  ArrayRef<char> pattern;
  int64_t bytes;
  int64_t count;
  int64_t compressedBytes = 0;
};
} // namespace

static void cutIntoFrames(ElementsAttr constant, const ConstantData &data,
                          std::vector<Frame> &frames) {
  int64_t bytes = getConstantBytes(constant);
  if (data.isSplat()) {
    if (bytes >= kFrameBytes)
      frames.push_back(
          {constant, data.getBytes(), kFrameBytes, bytes / kFrameBytes});
    if (bytes % kFrameBytes != 0)
      frames.push_back({constant, data.getBytes(), bytes % kFrameBytes, 1});
    return;
  }
  for (int64_t start = 0; start < bytes; start += kFrameBytes) {
    int64_t length = std::min(kFrameBytes, bytes - start);
    frames.push_back(
        {constant, data.getBytes().slice(start, length), length, 1});
  }
}

static void compress(Frame &frame, int level) {
  StringRef input(frame.pattern.data(), frame.pattern.size());
  std::string repeated;
  if (auto bytes = static_cast<size_t>(frame.bytes); input.size() != bytes) {
    for (repeated = input; repeated.size() < bytes;)
      repeated += repeated;
    input = StringRef(repeated).take_front(bytes);
  }
  SmallVector<uint8_t, 0> output;
  llvm::compression::zstd::compress(llvm::arrayRefFromStringRef(input), output,
                                    level);
  frame.compressedBytes = static_cast<int64_t>(output.size());
}

/// `threads` is the context whose threads do the work.
static LogicalResult measureZstd(const ModelParts &copy,
                                 const ScopeSizes &scopes, int level,
                                 MLIRContext *threads, SizeResults &results) {
  Location loc = copy.getModule().getLoc();
  if (!llvm::compression::zstd::isAvailable())
    return emitError(loc) << "this build of LLVM has no zstd";
  std::vector<Frame> frames;
  for (Attribute each : scopes.total.constants) {
    auto constant = cast<ElementsAttr>(each);
    std::optional<ConstantData> data = ConstantData::get(constant);
    if (!data)
      return emitError(loc)
             << "cannot compress a constant of " << constant.getType()
             << ": zstd needs dense integers or floats, with all their data";
    cutIntoFrames(constant, *data, frames);
  }
  parallelForEach(threads, frames,
                  [&](Frame &frame) { compress(frame, level); });

  DenseMap<Attribute, int64_t> sizes;
  for (const Frame &frame : frames)
    sizes[frame.constant] =
        addCounts(sizes[frame.constant],
                  multiplyCounts(frame.count, frame.compressedBytes));
  auto sum = [&](const auto &constants) {
    int64_t bytes = 0;
    for (Attribute constant : constants)
      bytes = addCounts(bytes, sizes.lookup(constant));
    return bytes;
  };
  for (auto [layer, size] : llvm::zip_equal(copy.getLayers(), results.layers)) {
    SmallVector<Attribute> stored = {layer.constant};
    if (layer.decoder)
      for (Value operand : layer.decoder->getOperands().drop_front())
        if (ElementsAttr constant = getStoredConstant(operand))
          stored.push_back(constant);
    size.zstdBytes = size.bytes == 0 ? 0 : sum(stored);
  }
  for (auto [own, other] : llvm::zip_equal(results.functions, scopes.functions))
    own.second.zstdBytes = sum(other.second.constants);
  results.total.zstdBytes = sum(scopes.total.constants);
  return success();
}

//===----------------------------------------------------------------------===//
// The layout for a target
//===----------------------------------------------------------------------===//

/// Runs the CPU pipeline until it has packed the weights. Going through the
/// registry keeps the analyses free of the code generator.
static LogicalResult packWeights(ModuleOp module, StringRef target) {
  if (!llvm::all_of(target, [](char c) {
        return llvm::isAlnum(c) || StringRef("-_.:").contains(c);
      }))
    return emitError(module.getLoc())
           << "target= must be host, reference or [TRIPLE:]CPU, got '" << target
           << "'";
  PassManager manager(module.getContext());
  std::string message;
  llvm::raw_string_ostream os(message);
  if (failed(parsePassPipeline(
          ("qopt-cpu-pipeline{stop-after=select target=" + target + "}").str(),
          manager, os)))
    return emitError(module.getLoc())
           << "target= needs the CPU pipeline: " << StringRef(message).trim();
  return manager.run(module);
}

/// A layer adds its panels, less its stored weight if nothing else still reads
/// that. This consumes the module of `copy`.
static LogicalResult measureTarget(const ModelParts &copy,
                                   const ScopeSizes &scopes, StringRef target,
                                   SizeResults &results) {
  // Panels take the location of their contraction.
  for (auto [index, layer] : llvm::enumerate(copy.getLayers()))
    if (layer.contraction)
      layer.op->setLoc(
          OpaqueLoc::get(index, TypeID::get<size_t>(), layer.op->getLoc()));
  ModuleOp module = copy.getModule();
  if (failed(packWeights(module, target)))
    return failure();

  DenseSet<Attribute> held;
  std::vector<std::optional<int64_t>> panels(results.layers.size());
  module.walk([&](Operation *op) {
    for (StringRef name : {"value", "initial_value"}) {
      auto constant = op->getAttrOfType<ElementsAttr>(name);
      bool isNew = constant && held.insert(constant).second;
      auto mark = op->getLoc()->findInstanceOf<OpaqueLoc>();
      if (!constant || !mark)
        continue;
      std::optional<int64_t> &bytes = panels[mark.getUnderlyingLocation()];
      bytes =
          addCounts(bytes.value_or(0), isNew ? getConstantBytes(constant) : 0);
    }
  });
  std::vector<int64_t> extra;
  for (auto [layer, bytes, size] :
       llvm::zip_equal(copy.getLayers(), panels, results.layers)) {
    bool isReplaced = bytes && !held.contains(layer.constant);
    extra.push_back(bytes.value_or(0) - (isReplaced ? size.bytes : 0));
    size.targetExtraBytes = extra.back();
  }
  auto sum = [&](const ScopeSize &scope) {
    int64_t bytes = 0;
    for (size_t index : scope.layers)
      bytes = addCounts(bytes, extra[index]);
    return bytes;
  };
  for (auto [own, other] : llvm::zip_equal(results.functions, scopes.functions))
    own.second.targetExtraBytes = sum(other.second);
  results.total.targetExtraBytes = sum(scopes.total);
  return success();
}

LogicalResult mlir::qopt::measureQuantizedCopy(const ModelParts &parts,
                                               ArrayRef<LayerSchemes> schemes,
                                               const SizeOptions &options,
                                               SizeResults &results) {
  ModuleOp module = parts.getModule();
  module.getContext()->getOrLoadDialect<QOptDialect>();
  PrivateContext context(module.getLoc());
  OwningOpRef<ModuleOp> copy = context.copy(module);
  if (!copy || failed(quantize(*copy, schemes)))
    return failure();
  ModelParts quantized(*copy);
  if (quantized.getLayers().size() != schemes.size())
    return emitError(module.getLoc())
           << "folding changes the layers of this model; run --qopt-fold "
              "before measuring its size";
  ScopeSizes scopes =
      countScopes(quantized, std::vector<LayerSchemes>(schemes.size()));
  if (options.zstdLevel &&
      failed(measureZstd(quantized, scopes, *options.zstdLevel,
                         module.getContext(), results)))
    return failure();
  if (options.target.empty())
    return success();
  return measureTarget(quantized, scopes, options.target, results);
}
