//===- IntegerElementwise.cpp - Activations and adds ----------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Conversion/IntegerOnly/IntegerValues.h"

#include "Conversion/Retype.h"
#include "Dialect/Folding.h"

#include <numeric>

using namespace mlir;
using namespace mlir::qopt;

//===----------------------------------------------------------------------===//
// Lookup tables
//===----------------------------------------------------------------------===//

static constexpr int64_t kTableSize = 256;

/// The function that gives `value`, at each i8 code of its source.
FailureOr<RealTable> IntegerValues::tabulate(Value value,
                                             const CodeGrid &input) {
  ConstantValues evaluator;
  evaluator.bind(forms.getFunction(value).source,
                 RealTable::generate(kTableSize, [&](ArrayRef<int64_t> index) {
                   auto code = static_cast<int32_t>(index[0] - kTableSize / 2);
                   return input.getReal(
                       std::clamp(code, input.range.min, input.range.max));
                 }));
  if (const RealTable *table = evaluator.get(value))
    return RealTable(*table);
  if (Operation *unknown = evaluator.getUnknownOp())
    return refuse(unknown) << "it cannot be put in a lookup table";
  return refuse(value.getDefiningOp())
         << "it reads a scalar that is not a constant";
}

/// Without a `grid`, the result is on a wide one.
FailureOr<GridTensor> IntegerValues::buildLookup(Value value,
                                                 std::optional<CodeGrid> grid) {
  FailureOr<GridTensor> input =
      getBytes(forms.getFunction(value).source, value.getDefiningOp(),
               "it needs a lookup table, and its input");
  if (failed(input))
    return failure();
  FailureOr<RealTable> reals = tabulate(value, input->grid);
  if (failed(reals))
    return failure();
  if (!grid)
    grid = CodeGrid::getWide(reals->getMagnitude());
  RealTable codes = RealTable::combine(
      *reals, [&](ArrayRef<double> x) { return grid->getCode(x[0]); });

  ExprBuilder b = getBuilder(value);
  Type element = b.getIntegerType(grid->bits);
  if (codes.isUniform())
    return GridTensor{buildFilledLike(b, value, element, codes.front()), *grid};
  Value table = buildTable(b, codes, element, 1).tensor;
  Value result = buildElementwiseLike(
      b, value, element, identity(input->codes),
      [&](ExprBuilder &b, ValueRange args) -> Value {
        Value code = b.resize(args[0], b.getI32Type(), /*isSigned=*/true);
        Value index = b.resize(b.add(code, kTableSize / 2), b.getIndexType());
        return b.make<tensor::ExtractOp>(table, index);
      });
  return GridTensor{result, *grid};
}

//===----------------------------------------------------------------------===//
// Arithmetic
//===----------------------------------------------------------------------===//

/// Computes `value`, which then has one addend and no pending clamp.
FixedPoint IntegerValues::settle(FixedPoint value, Value like) {
  ExprBuilder b = getBuilder(like);
  CodeGrid grid = value.getFullGrid();
  return FixedPoint::get(buildRescale(b, value, grid, like), grid);
}

FixedPoint IntegerValues::addValues(FixedPoint lhs, FixedPoint rhs,
                                    Value like) {
  bool bothVary = !lhs.addends.empty() && !rhs.addends.empty();
  for (FixedPoint *side : {&lhs, &rhs})
    if (!side->limits.isUnbounded() || (bothVary && side->addends.size() > 1))
      *side = settle(std::move(*side), like);
  lhs.add(rhs);
  return lhs;
}

/// Fails, silently, for two variables unless both are bytes.
FailureOr<FixedPoint>
IntegerValues::multiplyValues(FixedPoint lhs, FixedPoint rhs, Value like) {
  for (FixedPoint *side : {&lhs, &rhs})
    if (!side->limits.isUnbounded())
      *side = settle(std::move(*side), like);
  if (lhs.addends.empty())
    std::swap(lhs, rhs);
  if (rhs.addends.empty()) {
    lhs.multiply(rhs.offset);
    return lhs;
  }
  if (!lhs.grid || !rhs.grid || lhs.grid->bits != 8 || rhs.grid->bits != 8)
    return failure();
  ExprBuilder b = getBuilder(like);
  Type i32 = b.getI32Type();
  Value products = buildElementwiseLike(
      b, like, i32, {lhs.addends[0].integers, rhs.addends[0].integers},
      [&](ExprBuilder &b, ValueRange args) {
        Value x = b.sub(b.resize(args[0], i32, true), lhs.grid->zeroPoint);
        Value y = b.sub(b.resize(args[1], i32, true), rhs.grid->zeroPoint);
        return b.mul(x, y);
      });
  return FixedPoint::get(b, {identity(products), 0,
                             lhs.grid->scale * rhs.grid->scale,
                             lhs.grid->getBound() * rhs.grid->getBound()});
}

/// A `scalar` of the body of the elementwise `op`, over all of its result.
FailureOr<FixedPoint> IntegerValues::convertScalar(linalg::LinalgOp op,
                                                   Value scalar) {
  if (const RealTable *constant = forms.getConstants().get(scalar))
    return FixedPoint::get(*constant);
  if (scalar.getParentBlock() != op.getBlock())
    return refuse(op) << "it reads a scalar that is not a constant";
  if (auto argument = dyn_cast<BlockArgument>(scalar)) {
    OpOperand &operand = *op.getMatchingOpOperand(argument);
    if (!isFloatTensor(operand.get().getType()))
      return refuse(op) << "it reads a scalar that is not a constant";
    FailureOr<FixedPoint> input = getFixed(operand.get());
    if (failed(input))
      return failure();
    return input->remap(getMapFromResult(op, operand));
  }
  if (std::optional<Clamp> clamp = forms.matchScalarClamp(scalar)) {
    FailureOr<FixedPoint> input = convertScalar(op, clamp->operand);
    if (succeeded(input))
      input->clamp(clamp->limits);
    return input;
  }

  Operation *inner = scalar.getDefiningOp();
  if (!isa<arith::AddFOp, arith::SubFOp, arith::MulFOp, arith::DivFOp,
           arith::NegFOp, arith::ExtFOp, arith::TruncFOp>(inner))
    return refuse(inner) << "it has no integer form, unless as a function of "
                            "one tensor and of uniform constants";
  SmallVector<FixedPoint, 2> x;
  for (Value operand : inner->getOperands()) {
    FailureOr<FixedPoint> input = convertScalar(op, operand);
    if (failed(input))
      return failure();
    if (!input->isFinite())
      return refuse(inner) << "it applies a constant that is not finite";
    x.push_back(std::move(*input));
  }
  Value like = op->getResult(0);
  if (isa<arith::SubFOp, arith::NegFOp>(inner))
    x.back() = *multiplyValues(x.back(), FixedPoint::get(-1), like);
  if (x.size() == 1)
    return std::move(x.front());
  if (isa<arith::AddFOp, arith::SubFOp>(inner))
    return addValues(x[0], x[1], like);
  if (isa<arith::DivFOp>(inner)) {
    if (!x[1].addends.empty())
      return refuse(inner) << "its divisor is not a constant";
    x[1].offset = RealTable::combine(
        x[1].offset, [](ArrayRef<double> y) { return 1 / y[0]; });
  }
  FailureOr<FixedPoint> product = multiplyValues(x[0], x[1], like);
  if (failed(product))
    return refuse(inner) << "its factors are not quantized to at most 8 bits"
                         << kRangeAdvice;
  return product;
}
