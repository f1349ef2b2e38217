//===- BiasCorrection.cpp - Shifts the outputs of a layer -----------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Transforms/BiasCorrection.h"

#include "Dialect/Folding.h"
#include "Model/LayerForms.h"
#include "Support/Errors.h"
#include "Transforms/BatchNorm.h"
#include "Transforms/ChannelFold.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/Dialect/Tensor/Utils/Utils.h"
#include "qopt/Transforms/QuantizeModel.h"

using namespace mlir;
using namespace mlir::qopt;

/// Whether the result of `layer` may be more than its sums and a bias.
static bool hasEpilogue(const Layer &layer) {
  std::optional<LayerForm> form = getLayerForm(layer.op);
  return form && !form->onlyAddsBias;
}

int64_t qopt::getBiasCorrectionBytes(const Layer &layer) {
  if (!layer.contraction || hasEpilogue(layer))
    return 0;
  std::optional<BatchNorm> bias = BatchNorm::match(layer);
  if (!bias)
    bias = BatchNorm::matchBias(layer);
  if (bias && bias->hasChannelBias())
    return 0;
  return layer.rows * static_cast<int64_t>(getStorageBytes(
                          getElementTypeOrSelf(layer.op->getResult(0))));
}

/// Subtracts a constant from `result`, with an element for each index of
/// `dims`.
static void subtractAlong(Value result, ArrayRef<unsigned> dims,
                          ArrayRef<float> values, const Twine &name) {
  auto type = cast<RankedTensorType>(result.getType());
  OpBuilder builder(type.getContext());
  builder.setInsertionPointAfterValue(result);
  Location loc = result.getLoc();
  auto uses = llvm::to_vector(llvm::make_pointer_range(result.getUses()));

  auto shape = llvm::map_to_vector(
      dims, [&](unsigned dim) { return type.getDimSize(dim); });
  TypedAttr attr = makeFloatsAttr(type.clone(shape), values, name);
  Value constant = arith::ConstantOp::create(builder, loc, attr);
  Value empty = tensor::EmptyOp::create(
      builder, loc, type, tensor::createDynamicDimValues(builder, loc, result));
  AffineMap identity = builder.getMultiDimIdentityMap(type.getRank());
  auto subtract = linalg::GenericOp::create(
      builder, loc, type, ValueRange{result, constant}, empty,
      ArrayRef{identity, identity.getSubMap(dims), identity},
      SmallVector<utils::IteratorType>(type.getRank(),
                                       utils::IteratorType::parallel),
      [](OpBuilder &body, Location at, ValueRange args) {
        Value difference = arith::SubFOp::create(body, at, args[0], args[1]);
        linalg::YieldOp::create(body, at, difference);
      });
  for (OpOperand *use : uses)
    use->set(subtract.getResult(0));
}

llvm::Error qopt::correctBias(const Layer &layer, ArrayRef<float> shifts) {
  if (hasEpilogue(layer))
    return makeError("'{0}' may do more to its sums than add a bias",
                     layer.op->getName());
  Value result = layer.op->getResult(0);
  Type element = getElementTypeOrSelf(result);
  if (!getFloatFormat(element))
    return makeError("its result is {0}, and must be f32, f16 or bf16",
                     element);
  float limit = element.isF16() ? kF16Layout.maxFinite : kBF16Layout.maxFinite;
  if (!llvm::all_of(shifts, [&](float x) { return std::fabs(x) <= limit; }))
    return makeError("the correction is too large for {0}", element);
  SmallVector<unsigned> dims;
  std::vector<int64_t> rows;
  if (failed(findChannels(layer, dims, rows)))
    return makeError("its output channels are not the rows of its weight");
  if (llvm::all_of(shifts, [](float x) { return x == 0; }))
    return llvm::Error::success();

  if (std::optional<BatchNorm> bias = BatchNorm::matchBias(layer)) {
    bias->subtractFromBias(shifts);
    bias->foldIntoBias();
  } else {
    subtractAlong(
        result, dims,
        llvm::map_to_vector(rows, [&](int64_t row) { return shifts[row]; }),
        layer.name + "_correction");
  }
  return llvm::Error::success();
}
