//===- Contraction.cpp - Matmuls and convolutions alike -------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "qopt/Model/Contraction.h"

#include "Model/LayerForms.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Linalg/Utils/Utils.h"

using namespace mlir;
using namespace mlir::qopt;

/// Looks through the widening of an operand to the accumulator's type.
static Value skipWidening(Value value) {
  auto extension = value.getDefiningOp<arith::ExtFOp>();
  return extension ? extension.getIn() : value;
}

/// Whether `body` yields `out + a * b`, in any order of operands.
static bool isMultiplyAdd(Block &body) {
  auto add = body.getTerminator()->getOperand(0).getDefiningOp<arith::AddFOp>();
  Value out = body.getArgument(2);
  if (!add || !llvm::is_contained(add.getOperands(), out))
    return false;
  Value product = add.getLhs() == out ? add.getRhs() : add.getLhs();
  auto multiply = product.getDefiningOp<arith::MulFOp>();
  if (!multiply)
    return false;
  Value a = skipWidening(multiply.getLhs());
  Value b = skipWidening(multiply.getRhs());
  return (a == body.getArgument(0) && b == body.getArgument(1)) ||
         (b == body.getArgument(0) && a == body.getArgument(1));
}

/// Whether `expr` is a sum of loops, each times a positive constant.
static bool isWindowExpr(AffineExpr expr) {
  auto binary = dyn_cast<AffineBinaryOpExpr>(expr);
  if (!binary)
    return isa<AffineDimExpr>(expr) || expr == 0;
  if (expr.getKind() == AffineExprKind::Add)
    return isWindowExpr(binary.getLHS()) && isWindowExpr(binary.getRHS());
  auto factor = dyn_cast<AffineConstantExpr>(binary.getRHS());
  return expr.getKind() == AffineExprKind::Mul && factor &&
         factor.getValue() > 0 && isa<AffineDimExpr>(binary.getLHS());
}

/// Completes `result`, whose operands are set. The loops that do not index the
/// output are the reductions.
static std::optional<Contraction> assignLoops(Contraction result,
                                              AffineMap outputMap) {
  AffineMap inputMap = result.getInputMap();
  if (!result.getWeightMap().isProjectedPermutation(
          /*allowZeroInResults=*/true) ||
      !outputMap.isProjectedPermutation() || outputMap.isPermutation() ||
      !llvm::all_of(inputMap.getResults(), isWindowExpr))
    return std::nullopt;
  result.view = WeightView::trace(result.weight->get());

  for (unsigned loop : llvm::seq(outputMap.getNumDims())) {
    SmallVector<unsigned> dim = result.getWeightDims(loop);
    bool inInput = inputMap.isFunctionOfDim(loop);
    bool reduction = !outputMap.isFunctionOfDim(loop);
    if (reduction && (!inInput || dim.empty()))
      return std::nullopt;
    if (reduction)
      result.reductions.push_back(loop);
    else if (dim.empty() || (result.view && result.view->isBroadcast(dim[0])))
      result.rows.push_back(loop);
    else
      (inInput ? result.groups : result.columns).push_back(loop);
  }
  return result;
}

std::optional<Contraction> Contraction::match(Operation *candidate,
                                              unsigned weightIndex) {
  auto op = dyn_cast<linalg::LinalgOp>(candidate);
  if (!op || !op.hasPureTensorSemantics() || op.getNumDpsInputs() != 2 ||
      op.getNumDpsInits() != 1 || op.getNumReductionLoops() == 0 ||
      !llvm::all_of(op->getOperandTypes(), llvm::IsaPred<RankedTensorType>) ||
      !isMultiplyAdd(*op.getBlock()))
    return std::nullopt;
  AffineMap outputMap = op.getIndexingMapsArray().back();
  for (auto [loop, iterator] : llvm::enumerate(op.getIteratorTypesArray()))
    if (linalg::isReductionIterator(iterator) ==
        outputMap.isFunctionOfDim(loop))
      return std::nullopt;

  Contraction result;
  result.op = op;
  result.weight = op.getDpsInputOperand(weightIndex);
  result.input = op.getDpsInputOperand(1 - weightIndex);
  return assignLoops(std::move(result), outputMap);
}

std::optional<Contraction> qopt::matchForm(const LayerForm &form) {
  Contraction result;
  result.weight = form.weight;
  result.input = form.input;
  return assignLoops(std::move(result), form.resultMap);
}

AffineMap Contraction::getInputMap() const {
  return op ? linalg::LinalgOp(op).getMatchingIndexingMap(input)
            : getLayerForm(input->getOwner())->inputMap;
}

AffineMap Contraction::getWeightMap() const {
  return op ? linalg::LinalgOp(op).getMatchingIndexingMap(weight)
            : getLayerForm(weight->getOwner())->weightMap;
}

bool Contraction::isConvolution() const {
  return llvm::any_of(getInputMap().getResults(),
                      llvm::IsaPred<AffineBinaryOpExpr>);
}

SmallVector<unsigned>
Contraction::getWeightDims(ArrayRef<unsigned> loops) const {
  AffineMap map = getWeightMap();
  SmallVector<unsigned> dims;
  for (unsigned loop : loops)
    if (auto dim =
            map.getResultPosition(getAffineDimExpr(loop, map.getContext())))
      dims.push_back(*dim);
  return dims;
}
