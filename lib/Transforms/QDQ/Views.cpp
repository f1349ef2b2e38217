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

#include <cmath>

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

/// The one element of `value`, if that follows from constants within `depth`
/// ops. torch-mlir clamps a padding in a tensor of rank 0.
static Attribute evaluateScalar(Value value, unsigned depth = 16) {
  if (Attribute attr; matchPattern(value, m_Constant(&attr))) {
    auto splat = dyn_cast<SplatElementsAttr>(attr);
    return splat ? splat.getSplatValue<Attribute>() : attr;
  }
  if (depth-- == 0)
    return {};
  auto argument = dyn_cast<BlockArgument>(value);
  Operation *op =
      argument ? argument.getOwner()->getParentOp() : value.getDefiningOp();
  if (auto generic = dyn_cast<linalg::GenericOp>(op);
      generic && generic.getNumLoops() == 0 && generic.getNumResults() == 1)
    return evaluateScalar(
        argument ? op->getOperand(argument.getArgNumber())
                 : generic.getBody()->getTerminator()->getOperand(0),
        depth);
  if (isa<tensor::ExtractOp>(op) && op->getNumOperands() == 1)
    return evaluateScalar(op->getOperand(0), depth);
  if (auto select = dyn_cast<arith::SelectOp>(op)) {
    auto condition = dyn_cast_or_null<BoolAttr>(
        evaluateScalar(select.getCondition(), depth));
    return condition ? evaluateScalar(
                           op->getOperand(condition.getValue() ? 1 : 2), depth)
                     : Attribute();
  }
  auto getFloat = [&](unsigned index) {
    return dyn_cast_or_null<FloatAttr>(
        evaluateScalar(op->getOperand(index), depth));
  };
  if (auto compare = dyn_cast<arith::CmpFOp>(op)) {
    FloatAttr lhs = getFloat(0), rhs = getFloat(1);
    if (lhs && rhs)
      return BoolAttr::get(op->getContext(),
                           arith::applyCmpPredicate(compare.getPredicate(),
                                                    lhs.getValue(),
                                                    rhs.getValue()));
  }
  // torch-mlir converts an unsigned code as if it were signed, which from 128
  // on is poison. The code that was meant is as right as any.
  if (isa<arith::FPToSIOp, arith::FPToUIOp>(op) &&
      value.getType().isSignlessInteger(8))
    if (FloatAttr code = getFloat(0);
        code && std::abs(code.getValueAsDouble()) < 256)
      return IntegerAttr::get(
          value.getType(),
          static_cast<int8_t>(static_cast<int>(code.getValueAsDouble())));
  return {};
}

TypedAttr qdq::getPadding(Operation *op) {
  auto pad = dyn_cast_or_null<tensor::PadOp>(op);
  if (!pad || !isMemoryEffectFree(pad) || hasEncoding(pad.getType()))
    return {};
  return dyn_cast_or_null<TypedAttr>(
      evaluateScalar(pad.getBody()->getTerminator()->getOperand(0)));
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
