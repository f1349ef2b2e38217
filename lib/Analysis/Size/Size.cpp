//===- Size.cpp - The size analysis ---------------------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "qopt/Analysis/Size.h"

#include "Analysis/Shapes.h"
#include "Analysis/Size/Counts.h"
#include "Analysis/Size/Liveness.h"
#include "Analysis/Size/Measured.h"
#include "Analysis/Size/StoredSize.h"
#include "Transforms/BatchNorm.h"
#include "mlir/IR/IRMapping.h"

using namespace mlir;
using namespace mlir::qopt;

//===----------------------------------------------------------------------===//
// Bare ops
//===----------------------------------------------------------------------===//

static FailureOr<Size> getBareOpSize(Operation *op, const KnownShapes &shapes) {
  // The tensor that has one element for each value that the op stands for.
  Value data = isa<PackOp>(op) ? op->getOperand(0) : op->getResult(0);
  FailureOr<Shape> shape = shapes.require(data, op);
  if (failed(shape))
    return failure();
  int64_t count = multiplyCounts(*shape);
  int64_t asF32 = multiplyCounts(count, sizeof(float));

  if (auto scaled = dyn_cast<ScaledOpInterface>(op)) {
    Value floats = isa<QuantizeOp>(op) ? op->getOperand(0) : data;
    return Size{
        getQuantizedBytes(scaled.getScheme().getValue(), *shape),
        getTensorBytes(*shape, floats.getType()), count,
        getPayloadBytes(*shape, scaled.getScheme().getFormat().element.bits)};
  }
  if (isa<RangeOp>(op))
    return Size{addCounts(asF32, asF32), addCounts(asF32, asF32)};
  if (auto qparams = dyn_cast<QParamsOp>(op))
    return Size{getParamBytes(qparams.getScheme().getFormat(), *shape),
                addCounts(asF32, asF32)};
  if (isa<WidenOp>(op)) {
    int64_t bytes = getTensorBytes(*shape, op->getOperand(0).getType());
    return Size{bytes, getTensorBytes(*shape, data.getType()), count, bytes};
  }
  unsigned bits = cast<ShapedType>(data.getType()).getElementTypeBitWidth();
  return Size{getCodeBytes(*shape, bits), asF32, count,
              getPayloadBytes(*shape, bits)};
}

static LogicalResult countBareOps(const ModelParts &parts,
                                  ArrayRef<std::string> argumentShapes,
                                  SizeResults &results) {
  // An op that runs with several shapes counts with the largest.
  DenseMap<Operation *, std::optional<Size>> sizes;
  for (Operation *op : parts.getBareOps())
    sizes[op] = std::nullopt;
  auto visit = [&](Operation *op, const KnownShapes &shapes) {
    auto entry = sizes.find(op);
    if (entry == sizes.end())
      return success();
    FailureOr<Size> size = getBareOpSize(op, shapes);
    if (succeeded(size) &&
        (!entry->second || size->bytes > entry->second->bytes))
      entry->second = *size;
    return success(succeeded(size));
  };
  if ((!sizes.empty() || !argumentShapes.empty()) &&
      failed(walkExecution(
          parts.getModule(), argumentShapes,
          [&](const ExecutedOp &step) { return visit(step.op, step.shapes); })))
    return failure();

  for (Operation *op : parts.getBareOps()) {
    if (!sizes[op] && failed(visit(op, KnownShapes())))
      return failure();
    results.bareOps.push_back(sizes[op].value_or(Size()));
  }
  return success();
}

//===----------------------------------------------------------------------===//
// The model under its schemes
//===----------------------------------------------------------------------===//

namespace {
/// A model with all that quantizing does to it except storing new weights: its
/// batch norms are folded, and its inputs quantized. That takes a copy, unless
/// nothing changes.
class PreparedModel {
public:
  PreparedModel(const ModelParts &parts, ArrayRef<LayerSchemes> schemes)
      : original(parts) {
    DenseSet<Attribute> tied = getTiedWeights(parts.getLayers());
    auto match = [&](const Layer &layer, const LayerSchemes &own) {
      return own.assumesWeight && own.weights.isQuantized() &&
                     !tied.contains(layer.constant)
                 ? BatchNorm::match(layer)
                 : std::nullopt;
    };
    if (llvm::none_of(llvm::zip_equal(parts.getLayers(), schemes),
                      [&](auto entry) {
                        auto [layer, own] = entry;
                        return own.assumesInput || match(layer, own);
                      }))
      return;
    copy = cast<ModuleOp>(parts.getModule()->clone(mapping));
    copy->getContext()->getOrLoadDialect<QOptDialect>();
    std::vector<Layer> layers = findLayers(*copy).layers;
    for (auto [layer, own] : llvm::zip_equal(layers, schemes)) {
      if (std::optional<BatchNorm> norm = match(layer, own))
        norm->foldIntoBias();
      quantizeAssumedInput(layer, own);
    }
    copied.emplace(*copy);
  }

  bool isCopy() const { return copied.has_value(); }
  const ModelParts &getParts() const { return copied ? *copied : original; }
  /// Returns the counterpart of a layer, product, qopt op or function.
  Operation *translate(Operation *op) const {
    return mapping.lookupOrDefault(op);
  }

private:
  const ModelParts &original;
  IRMapping mapping;
  OwningOpRef<ModuleOp> copy;
  std::optional<ModelParts> copied;
};
} // namespace

/// Calls `update` on each function and on the total with its entry in `scopes`.
static void updateTotals(SizeResults &results, const ScopeSizes &scopes,
                         function_ref<void(Size &, const Size &)> update) {
  for (auto [own, other] : llvm::zip_equal(results.functions, scopes.functions))
    update(own.second, other.second.size);
  update(results.total, scopes.total.size);
}

static void countBaseline(const ModelParts &parts, const SchemeWord &baseline,
                          SizeResults &results) {
  std::vector<LayerSchemes> schemes;
  for (const Layer &layer : parts.getLayers()) {
    LayerSchemes &own = schemes.emplace_back();
    own.weights = baseline;
    own.assumesWeight = layer.hasFloatWeight() &&
                        stringify(baseline) != stringify(layer.weightWord);
  }
  std::vector<Size> layers = countLayers(parts, schemes);
  for (auto [layer, counted, size] :
       llvm::zip_equal(parts.getLayers(), layers, results.layers))
    size.baselineBytes =
        counted.bytes == 0
            ? 0
            : getWeightBytes(baseline, layer.rows, layer.columns);
  PreparedModel model(parts, schemes);
  updateTotals(
      results, countScopes(model.getParts(), schemes, baseline),
      [](Size &size, const Size &other) { size.baselineBytes = other.bytes; });
}

static LogicalResult addActivations(const ModelParts &parts,
                                    const PreparedModel &model,
                                    ArrayRef<std::string> argumentShapes,
                                    const SizeOptions &options,
                                    SizeResults &results) {
  FailureOr<ActivationSizes> counted = countActivations(
      model.getParts(), argumentShapes, options.activationStorage);
  if (failed(counted))
    return failure();
  ActivationSizes sizes = std::move(*counted);
  results.whyNoActivations = sizes.whyUnknown;
  parts.getModule().walk([&](linalg::LinalgOp op) {
    auto product = sizes.products.find(model.translate(op));
    if (product != sizes.products.end() && parts.getLayersOf(op).empty())
      results.products[op] = product->second;
  });

  auto raise = [&](Size &size, Operation *op) {
    auto live = sizes.live.find(model.translate(op));
    if (live == sizes.live.end())
      return;
    size.activationBytes =
        std::max(size.activationBytes.value_or(0), live->second.bytes);
    size.floatActivationBytes = std::max(size.floatActivationBytes.value_or(0),
                                         live->second.floatBytes);
  };
  for (auto [layer, size] : llvm::zip_equal(parts.getLayers(), results.layers))
    raise(size, layer.op);
  for (auto [op, size] : llvm::zip_equal(parts.getBareOps(), results.bareOps))
    raise(size, op);
  for (auto &[op, size] : results.products)
    raise(size, op);
  for (auto &[function, size] : results.functions) {
    raise(size, function);
    raise(results.total, function);
  }
  return success();
}

FailureOr<SizeResults>
mlir::qopt::analyzeSize(const ModelParts &parts, ArrayRef<LayerSchemes> schemes,
                        ArrayRef<std::string> argumentShapes,
                        const SizeOptions &options) {
  SizeResults results;
  if (failed(countBareOps(parts, argumentShapes, results)))
    return failure();
  results.layers = countLayers(parts, schemes);
  ScopeSizes scopes = countScopes(parts, schemes);
  for (const auto &[function, scope] : scopes.functions)
    results.functions[function] = scope.size;
  results.total = scopes.total.size;

  PreparedModel model(parts, schemes);
  if (model.isCopy())
    updateTotals(results, countScopes(model.getParts(), schemes),
                 [](Size &size, const Size &other) {
                   size.bytes = other.bytes;
                   size.payloadBytes = other.payloadBytes;
                 });
  if (options.baseline)
    countBaseline(parts, *options.baseline, results);
  if ((options.activations || options.activationStorage) &&
      failed(addActivations(parts, model, argumentShapes, options, results)))
    return failure();
  if ((options.zstdLevel || !options.target.empty()) &&
      failed(measureQuantizedCopy(parts, schemes, options, results)))
    return failure();
  return results;
}
