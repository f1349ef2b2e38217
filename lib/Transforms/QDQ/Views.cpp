//===- Views.cpp - Moves views between codes and floats -------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Transforms/QDQ/Views.h"

#include "Model/Rearrangement.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/IR/Matchers.h"

using namespace mlir;
using namespace mlir::qopt;

static bool hasEncoding(Type type) {
  auto tensor = dyn_cast<RankedTensorType>(type);
  return tensor && tensor.getEncoding();
}

bool qdq::isView(Operation *op) {
  if (!op || llvm::any_of(op->getResultTypes(), hasEncoding))
    return false;
  if (auto copy = dyn_cast<linalg::LinalgOp>(op))
    if (!llvm::hasSingleElement(*copy.getBlock()))
      return false;
  return isRearrangement(op) || isa<tensor::ExtractSliceOp>(op);
}

TypedAttr qdq::getPadding(Operation *op) {
  auto pad = dyn_cast_or_null<tensor::PadOp>(op);
  TypedAttr attr;
  if (pad && isMemoryEffectFree(pad) && !hasEncoding(pad.getType()))
    matchPattern(pad.getBody()->getTerminator()->getOperand(0),
                 m_Constant(&attr));
  return attr;
}

Value qdq::createEmptyLike(OpBuilder &builder, Location loc, Value tensor,
                           Type element) {
  auto empty = tensor.getDefiningOp<tensor::EmptyOp>();
  return tensor::EmptyOp::create(
      builder, loc,
      empty ? empty.getMixedSizes()
            : tensor::getMixedSizes(builder, loc, tensor),
      element);
}

static Value applyView(OpBuilder &builder, Operation *op, Value source,
                       TypedAttr padding) {
  Location loc = op->getLoc();
  Type element = getElementTypeOrSelf(source);
  Type type = cast<ShapedType>(op->getResult(0).getType()).clone(element);
  if (auto pad = dyn_cast<tensor::PadOp>(op)) {
    Value value = arith::ConstantOp::create(builder, loc, padding);
    auto result =
        tensor::PadOp::create(builder, loc, type, source, pad.getMixedLowPad(),
                              pad.getMixedHighPad(), value, pad.getNofold());
    result->setDiscardableAttrs(op->getDiscardableAttrDictionary());
    return result;
  }
  Operation *result = op->clone();
  result->setOperand(0, source);
  result->getResult(0).setType(type);
  if (auto copy = dyn_cast<linalg::LinalgOp>(result)) {
    OpOperand *init = copy.getDpsInitOperand(0);
    init->set(qdq::createEmptyLike(builder, loc, init->get(), element));
    for (BlockArgument argument : copy.getBlock()->getArguments())
      argument.setType(element);
  }
  return builder.insert(result)->getResult(0);
}

Value qdq::applyViews(OpBuilder &builder, ArrayRef<Operation *> views,
                      Value source, TypedAttr padding) {
  for (Operation *op : llvm::reverse(views))
    source = applyView(builder, op, source, padding);
  return source;
}
