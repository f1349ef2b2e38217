//===- Retype.cpp - Moves ops from floats to integers ---------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Conversion/Retype.h"

#include "mlir/IR/IRMapping.h"
#include "mlir/IR/Matchers.h"
#include "qopt/Dialect/QOpt.h"

using namespace mlir;
using namespace mlir::qopt;

std::optional<double> qopt::getFloatPadding(Operation *op) {
  auto pad = dyn_cast_or_null<tensor::PadOp>(op);
  Value value = pad ? pad.getConstantPaddingValue() : Value();
  FloatAttr attr;
  if (!value || !matchPattern(value, m_Constant(&attr)))
    return std::nullopt;
  return attr.getValueAsDouble();
}

AffineMap qopt::getMapFromResult(linalg::LinalgOp op, OpOperand &operand) {
  AffineMap map = op.getMatchingIndexingMap(&operand);
  return map.getNumDims() == 0 ? map
                               : map.compose(inversePermutation(
                                     op.getIndexingMapsArray().back()));
}

static bool copiesItsInput(linalg::LinalgOp op) {
  Block *body = op.getBlock();
  return op.getNumDpsInputs() == 1 && op.isAllParallelLoops() &&
         op.getIndexingMapsArray().back().isPermutation() &&
         body->getTerminator()->getOperand(0) == body->getArgument(0);
}

SmallVector<Value> qopt::getMovedValues(Operation *op) {
  if (!op || op->getNumResults() != 1 ||
      !isa<RankedTensorType>(op->getResult(0).getType()))
    return {};
  auto linalgOp = dyn_cast<linalg::LinalgOp>(op);
  size_t count = 0;
  if (isa<tensor::ConcatOp>(op))
    count = op->getNumOperands();
  else if (isa<tensor::InsertSliceOp>(op))
    count = 2;
  else if (isa<tensor::CastOp, tensor::CollapseShapeOp, tensor::ExpandShapeOp,
               tensor::ExtractSliceOp, tensor::ReshapeOp>(op) ||
           getFloatPadding(op) || (linalgOp && copiesItsInput(linalgOp)))
    count = 1;
  OperandRange moved = op->getOperands().take_front(count);
  if (!llvm::all_of(moved.getTypes(), llvm::IsaPred<RankedTensorType>))
    return {};
  return moved;
}

Value qopt::cloneMovement(ExprBuilder &b, Operation *op, ValueRange sources,
                          Term padding) {
  Type element = getElementTypeOrSelf(sources.front());
  Value old = op->getResult(0);
  if (auto copy = dyn_cast<linalg::LinalgOp>(op))
    return cloneOnIntegers(
        b, copy, {sources.front(), buildEmptyLike(b, old, element)},
        [](ExprBuilder &, ValueRange args) { return args[0]; });

  Type type = cast<ShapedType>(old.getType()).clone(element);
  if (auto pad = dyn_cast<tensor::PadOp>(op)) {
    auto copy = b.make<tensor::PadOp>(
        type, sources.front(), pad.getMixedLowPad(), pad.getMixedHighPad(),
        b.as(element, padding), pad.getNofold());
    copy->setDiscardableAttrs(pad->getDiscardableAttrDictionary());
    return copy;
  }
  Operation *copy = op->clone();
  for (auto [index, source] : llvm::enumerate(sources))
    copy->setOperand(index, source);
  copy->getResult(0).setType(type);
  return b.insert(copy)->getResult(0);
}

Value qopt::cloneOnIntegers(
    ExprBuilder &b, linalg::LinalgOp op, ValueRange operands,
    function_ref<Value(ExprBuilder &, ValueRange)> body) {
  Operation *copy = op->cloneWithoutRegions();
  copy->setOperands(operands);
  copy->getResult(0).setType(operands.back().getType());
  // A cast does nothing between floats, but would make integers unsigned.
  if (copy->getInherentAttr("cast").value_or(Attribute()))
    copy->setAttr("cast", linalg::TypeFnAttr::get(b.getContext(),
                                                  linalg::TypeFn::cast_signed));
  Block &block = copy->getRegion(0).emplaceBlock();
  for (Value operand : operands.take_front(op.getBlock()->getNumArguments()))
    block.addArgument(getElementTypeOrSelf(operand), b.getLoc());
  ExprBuilder inner(OpBuilder::atBlockEnd(&block), b.getLoc());
  inner.make<linalg::YieldOp>(body(inner, block.getArguments()));
  return b.insert(copy)->getResult(0);
}

Value qopt::getShapeSource(Value tensor) {
  while (Operation *op = tensor.getDefiningOp()) {
    if (auto styled = dyn_cast<DestinationStyleOpInterface>(op))
      tensor = styled.getTiedOpOperand(cast<OpResult>(tensor))->get();
    else if (isa<ScaledOpInterface, ObserveOp, WidenOp>(op))
      tensor = op->getOperand(0);
    else
      break;
  }
  return tensor;
}

Value qopt::buildEmptyLike(ExprBuilder &b, Value tensor, Type element) {
  auto type = cast<RankedTensorType>(tensor.getType());
  Value source = type.hasStaticShape() ? tensor : getShapeSource(tensor);
  auto empty = source.getDefiningOp<tensor::EmptyOp>();
  SmallVector<Value> extents;
  for (int64_t dim : llvm::seq(type.getRank()))
    if (type.isDynamicDim(dim))
      extents.push_back(empty ? toValue(b, empty.getMixedSizes()[dim])
                              : b.getExtent(source, dim));
  return b.make<tensor::EmptyOp>(type.getShape(), element, extents,
                                 type.getEncoding());
}

Value qopt::buildFilledLike(ExprBuilder &b, Value tensor, Type element,
                            double literal) {
  Value empty = buildEmptyLike(b, tensor, element);
  return b.make<linalg::FillOp>(b.constant(element, literal), empty)
      .getResult(0);
}

Value qopt::buildElementwiseLike(
    ExprBuilder &b, Value tensor, Type element, ArrayRef<MappedTensor> inputs,
    function_ref<Value(ExprBuilder &, ValueRange)> body) {
  return buildGeneric(b, inputs, identity(buildEmptyLike(b, tensor, element)),
                      [&](ExprBuilder &inner, ValueRange args) {
                        return SmallVector<Value>{body(inner, args)};
                      })
      .getResult(0);
}
