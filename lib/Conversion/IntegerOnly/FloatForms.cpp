//===- FloatForms.cpp - What float ops compute ----------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Conversion/IntegerOnly/FloatForms.h"

#include "Conversion/Retype.h"
#include "Dialect/Folding.h"
#include "mlir/Dialect/Linalg/Transforms/Transforms.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Transforms/GreedyPatternRewriteDriver.h"

#include <algorithm>

using namespace mlir;
using namespace mlir::qopt;

bool qopt::isFloatTensor(Type type) {
  auto tensor = dyn_cast<RankedTensorType>(type);
  return tensor && isa<FloatType>(tensor.getElementType());
}

void qopt::wrapElementwiseOps(Operation *root) {
  SmallVector<Operation *> ops;
  root->walk([&](Operation *op) {
    if (isa_and_nonnull<arith::ArithDialect, math::MathDialect>(
            op->getDialect()) &&
        llvm::any_of(op->getOperandTypes(), isFloatTensor))
      ops.push_back(op);
  });
  if (ops.empty())
    return;
  RewritePatternSet patterns(root->getContext());
  linalg::populateElementwiseToLinalgConversionPatterns(patterns);
  (void)applyOpPatternsGreedily(
      ops, std::move(patterns),
      GreedyRewriteConfig()
          .setStrictness(GreedyRewriteStrictness::ExistingOps)
          .enableFolding(false));
}

ClampLimits ClampLimits::then(ClampLimits next) const {
  auto apply = [&](double x) {
    return std::min(std::max(x, next.low), next.high);
  };
  return {apply(low), apply(high)};
}

std::optional<PoolKind> qopt::getPoolKind(Operation *candidate) {
  auto op = dyn_cast_or_null<linalg::LinalgOp>(candidate);
  if (!op || !op.hasPureTensorSemantics() || op->getNumResults() != 1 ||
      op.getNumDpsInputs() == 0 || op.getNumReductionLoops() == 0 ||
      !isFloatTensor(op->getOperand(0).getType()) ||
      !op.getIndexingMapsArray().back().isProjectedPermutation(
          /*allowZeroInResults=*/true) ||
      isa<linalg::PoolingNhwcMaxUnsignedOp, linalg::PoolingNhwcMinUnsignedOp,
          linalg::PoolingNwcMaxUnsignedOp, linalg::PoolingNwcMinUnsignedOp>(
          candidate))
    return std::nullopt;
  Operation *combiner = getBodyResult(op).getDefiningOp();
  Block::BlockArgListType arguments = op.getBlock()->getArguments();
  if (!combiner ||
      !llvm::is_contained(combiner->getOperands(), arguments.front()) ||
      !llvm::is_contained(combiner->getOperands(), arguments.back()))
    return std::nullopt;
  if (isa<arith::MaximumFOp, arith::MaxNumFOp>(combiner))
    return PoolKind::Max;
  if (isa<arith::MinimumFOp, arith::MinNumFOp>(combiner))
    return PoolKind::Min;
  if (isa<arith::AddFOp>(combiner))
    return PoolKind::Sum;
  return std::nullopt;
}

SmallVector<Value> qopt::getSelectedValues(Operation *op) {
  if (getPoolKind(op).value_or(PoolKind::Sum) != PoolKind::Sum)
    return {op->getOperands().front(), op->getOperands().back()};
  return getMovedValues(op);
}

ScaledOpInterface qopt::findQuantizer(Value value) {
  ScaledOpInterface widest;
  double span = 0;
  for (SmallVector<Value> pending = {value}; !pending.empty();) {
    for (OpOperand &use : pending.pop_back_val().getUses()) {
      Operation *user = use.getOwner();
      if (use.getOperandNumber() != 0)
        continue;
      if (isa<ObserveOp>(user) || (getMovedValues(user).size() == 1 &&
                                   !isa<tensor::ExtractSliceOp>(user)))
        pending.push_back(user->getResult(0));
      if (!isa<QuantizeOp, FakeQuantizeOp>(user))
        continue;
      auto op = cast<ScaledOpInterface>(user);
      const Format &format = op.getScheme().getFormat();
      std::optional<std::vector<QParams>> params = getConstantParams(op);
      if (!params || !format.element.isInteger() ||
          !op.getScheme().getGranularity().isPerTensor())
        continue;
      double next =
          static_cast<double>(params->front().scale) * format.getSpan();
      if (next > span)
        std::tie(widest, span) = std::pair(op, next);
    }
  }
  return widest;
}

/// `select(x < c, c, x)` and its mirror images.
static std::optional<Clamp> matchSelect(arith::SelectOp select,
                                        ConstantValues &constants) {
  auto compare = select.getCondition().getDefiningOp<arith::CmpFOp>();
  if (!compare)
    return std::nullopt;
  bool keepsIfTrue = !constants.get(select.getTrueValue());
  Value x = select->getOperand(keepsIfTrue ? 1 : 2);
  std::optional<double> limit =
      constants.getUniform(select->getOperand(keepsIfTrue ? 2 : 1));
  bool isLeft = compare.getLhs() == x;
  if (!limit || !llvm::is_contained(compare.getOperands(), x) ||
      constants.getUniform(compare.getOperand(isLeft ? 1 : 0)) != limit)
    return std::nullopt;
  auto keeps = [&](double value) {
    APFloat lhs(isLeft ? value : *limit), rhs(isLeft ? *limit : value);
    return arith::applyCmpPredicate(compare.getPredicate(), lhs, rhs) ==
           keepsIfTrue;
  };
  if (keeps(kUnbounded) == keeps(-kUnbounded))
    return std::nullopt;
  return Clamp{x, keeps(kUnbounded) ? ClampLimits{*limit, kUnbounded}
                                    : ClampLimits{-kUnbounded, *limit}};
}

std::optional<Clamp> FloatForms::matchScalarClamp(Value value) {
  if (auto select = value.getDefiningOp<arith::SelectOp>())
    return matchSelect(select, constants);
  if (auto clamp = value.getDefiningOp<math::ClampFOp>()) {
    std::optional<double> low = constants.getUniform(clamp.getMin());
    std::optional<double> high = constants.getUniform(clamp.getMax());
    if (!low || !high)
      return std::nullopt;
    return Clamp{clamp.getValue(), {*low, *high}};
  }
  Operation *op = value.getDefiningOp();
  bool isMax = isa_and_nonnull<arith::MaximumFOp, arith::MaxNumFOp>(op);
  if (!isMax && !isa_and_nonnull<arith::MinimumFOp, arith::MinNumFOp>(op))
    return std::nullopt;
  for (unsigned index : {0, 1})
    if (std::optional<double> limit =
            constants.getUniform(op->getOperand(index)))
      return Clamp{op->getOperand(1 - index),
                   isMax ? ClampLimits{*limit, kUnbounded}
                         : ClampLimits{-kUnbounded, *limit}};
  return std::nullopt;
}

std::optional<Clamp> FloatForms::matchClamp(Value value) {
  linalg::LinalgOp op = getElementwiseOp(value.getDefiningOp());
  if (!op)
    return std::nullopt;
  Clamp result{getBodyResult(op), {}};
  while (std::optional<Clamp> inner = matchScalarClamp(result.operand))
    result = {inner->operand, inner->limits.then(result.limits)};
  auto argument = dyn_cast<BlockArgument>(result.operand);
  if (!argument || argument.getOwner() != op.getBlock())
    return std::nullopt;
  OpOperand *input = op.getMatchingOpOperand(argument);
  if (input->get().getType() != value.getType() ||
      !getMapFromResult(op, *input).isIdentity())
    return std::nullopt;
  return Clamp{input->get(), result.limits};
}

SmallVector<OpOperand *> FloatForms::getVariables(linalg::LinalgOp op) {
  SmallVector<OpOperand *> variables;
  for (BlockArgument argument : op.getBlock()->getArguments())
    if (!argument.use_empty() && !constants.get(argument))
      variables.push_back(op.getMatchingOpOperand(argument));
  return variables;
}

bool FloatForms::isAffineOrClamp(Value scalar) {
  if (isa<BlockArgument>(scalar))
    return true;
  if (std::optional<Clamp> clamp = matchScalarClamp(scalar))
    return isAffineOrClamp(clamp->operand);
  Operation *op = scalar.getDefiningOp();
  if (!isa<arith::AddFOp, arith::SubFOp, arith::MulFOp, arith::DivFOp,
           arith::NegFOp, arith::ExtFOp, arith::TruncFOp>(op))
    return false;
  if (op->getNumOperands() == 1 || constants.get(op->getOperand(1)))
    return isAffineOrClamp(op->getOperand(0));
  return !isa<arith::DivFOp>(op) && constants.get(op->getOperand(0)) &&
         isAffineOrClamp(op->getOperand(1));
}

FloatForms::Function FloatForms::findFunction(Value value) {
  linalg::LinalgOp op = getElementwiseOp(value.getDefiningOp());
  if (!op || op.hasIndexSemantics() || constants.get(value))
    return {value};
  for (BlockArgument argument : op.getBlock()->getArguments())
    if (!argument.use_empty() && constants.get(argument) &&
        !constants.getUniform(argument))
      return {value};
  Function result;
  for (OpOperand *operand : getVariables(op)) {
    if (!isFloatTensor(operand->get().getType()) ||
        !getMapFromResult(op, *operand).isIdentity())
      return {value};
    Function inner = getFunction(operand->get());
    if (result.source && result.source != inner.source)
      return {value};
    result = {inner.source, result.needsTable || inner.needsTable};
  }
  if (!result.source)
    return {value};
  result.needsTable |= !isAffineOrClamp(getBodyResult(op));
  return result;
}

FloatForms::Function FloatForms::getFunction(Value value) {
  if (auto found = functions.find(value); found != functions.end())
    return found->second;
  Function function = findFunction(value);
  functions[value] = function;
  return function;
}
