//===- Variants.cpp - Models with only some layers quantized --------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Analysis/Sensitivity/Variants.h"

#include "Analysis/Sensitivity/Measurement.h"
#include "Analysis/Sensitivity/Rounding.h"
#include "Analysis/Sensitivity/TrialRunner.h"
#include "Transforms/BatchNorm.h"

#include "Support/Errors.h"
#include "mlir/IR/IRMapping.h"
#include "qopt/Dialect/Constants.h"
#include "llvm/ADT/StringMap.h"

using namespace mlir;
using namespace mlir::qopt;

FloatTensor mlir::qopt::getFoldedMatrix(const Layer &layer) {
  FloatTensor matrix = layer.getMatrix();
  if (std::optional<BatchNorm> norm = BatchNorm::match(layer))
    matrix.scaleRows(norm->getRowScales());
  return matrix;
}

FailureOr<std::vector<FloatTensor>>
mlir::qopt::matchReference(ArrayRef<Layer> layers, ModuleOp reference) {
  std::vector<Layer> candidates = findLayers(reference).layers;
  llvm::StringMap<const Layer *> byName;
  for (const Layer &candidate : candidates)
    byName[candidate.name] = &candidate;

  std::vector<FloatTensor> originals;
  for (const Layer &layer : layers) {
    auto complain = [&] {
      return emitError(layer.op->getLoc())
             << "layer '" << layer.name << "' of the reference model ";
    };
    const Layer *original = byName.lookup(layer.name);
    if (!original)
      return emitError(layer.op->getLoc())
             << "the reference model has no layer '" << layer.name << "'";
    if (!original->hasFloatWeight())
      return complain() << "must be float, got "
                        << stringify(original->weightWord);
    if (original->rows != layer.rows || original->columns != layer.columns)
      return complain() << "must have a " << layer.rows << "x" << layer.columns
                        << " weight, got " << original->rows << "x"
                        << original->columns;
    // A batch norm that only the reference has was folded into the weight.
    originals.push_back(BatchNorm::match(layer) ? original->getMatrix()
                                                : getFoldedMatrix(*original));
  }
  return originals;
}

InFlightDiagnostic mlir::qopt::refuseWithoutReference(const Layer &layer) {
  return emitError(layer.op->getLoc())
         << "layer '" << layer.name
         << "' is already quantized; give the float model to compare it with "
            "as reference=FILE";
}

Value mlir::qopt::createFloatWeight(OpBuilder &builder, const Layer &layer,
                                    const FloatTensor &original) {
  auto type = cast<ShapedType>(layer.view.source.getType());
  Tensor weight = layOutWeight(layer, original);
  AsmResourceBlob blob = allocateConstant(type);
  std::copy_n(weight.getData(), weight.getNumBytes(),
              blob.getMutableData().data());
  return createConstant(builder, layer.op->getLoc(), type, std::move(blob),
                        "float");
}

/// Makes `layer` read the float weight of `original` in place of its own.
static void restoreWeight(const Layer &layer, const FloatTensor &original) {
  // A tied layer may share the reshapes, so this one gets its own.
  OpBuilder builder(layer.op);
  IRMapping mapping;
  mapping.map(layer.view.source, createFloatWeight(builder, layer, original));
  for (Operation *op : layer.view.chain)
    builder.clone(*op, mapping);
  layer.weight->set(mapping.lookup(layer.weight->get()));
}

/// Rewrites `copy`, a copy of the model, so that only `changes` are quantized.
static LogicalResult makeVariant(ModuleOp copy, const Changes &changes,
                                 ArrayRef<FloatTensor> originals) {
  using Form = Change::Form;
  std::vector<Layer> layers = findLayers(copy).layers;
  for (auto [index, layer] : llvm::enumerate(layers)) {
    auto found = changes.find(index);
    Change change = found == changes.end() ? Change() : found->second;
    if (change.given) {
      FailureOr<std::vector<float>> values = change.given->getValues();
      if (failed(values))
        return failure();
      restoreWeight(layer, viewAsMatrix(layer, *values));
    } else if (!layer.hasFloatWeight() && change.weight != Form::Stored) {
      restoreWeight(layer, originals[index]);
    }
    if (layer.input && change.input != Form::Stored)
      layer.input->set(layer.floatInput->get());
  }

  layers = findLayers(copy).layers;
  LayerQuantizer quantizer;
  for (const auto &[index, change] : changes) {
    const Layer &layer = layers[index];
    Location loc = layer.op->getLoc();
    if ((change.weight == Form::Assumed &&
         failed(report(quantizer.quantizeWeight(layer, change.config), loc))) ||
        (change.input == Form::Assumed &&
         failed(report(quantizer.quantizeInput(layer, change.config), loc))))
      return failure();
  }
  return success();
}

namespace {
class RecompilingRunner : public TrialRunner {
public:
  explicit RecompilingRunner(const Subject &subject) : subject(subject) {}

  FailureOr<std::unique_ptr<Executable>> compile(const Changes &changes) const {
    return subject.runner.compile([&](func::FuncOp copy) {
      return makeVariant(copy->getParentOfType<ModuleOp>(), changes,
                         subject.originals);
    });
  }

  FailureOr<int64_t> add(const Batch &batch) override {
    FailureOr<Tensor> output = getOutput(subject.runner, *floatModel, batch);
    if (failed(output))
      return failure();
    batches.push_back(batch);
    expected.push_back(*output);
    size_t bytes = output->getNumBytes();
    for (const Tensor &input : batch.inputs)
      bytes += input.getNumBytes();
    return static_cast<int64_t>(bytes);
  }

  LogicalResult run(const Changes &changes, size_t first,
                    Visitor visit) override {
    FailureOr<std::unique_ptr<Executable>> variant = compile(changes);
    if (failed(variant))
      return failure();
    for (size_t i = first; i < batches.size(); ++i) {
      FailureOr<Tensor> actual =
          getOutput(subject.runner, **variant, batches[i]);
      if (failed(actual) || failed(visit(i, expected[i], *actual)))
        return failure();
    }
    return success();
  }

  std::unique_ptr<Executable> floatModel;

private:
  const Subject &subject;
};
} // namespace

FailureOr<std::unique_ptr<TrialRunner>>
mlir::qopt::createRecompilingRunner(const Subject &subject) {
  auto runner = std::make_unique<RecompilingRunner>(subject);
  FailureOr<std::unique_ptr<Executable>> model = runner->compile({});
  if (failed(model))
    return failure();
  runner->floatModel = std::move(*model);
  return std::unique_ptr<TrialRunner>(std::move(runner));
}
