//===- IntegerValues.cpp - Integer twins of floats ------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Conversion/IntegerOnly/IntegerValues.h"

#include "Conversion/ElementMath.h"
#include "Conversion/ExactSums.h"
#include "Conversion/Retype.h"
#include "Dialect/Folding.h"
#include "mlir/Interfaces/CallInterfaces.h"
#include "mlir/Interfaces/FunctionInterfaces.h"
#include "qopt/Model/Contraction.h"
#include "qopt/Numerics/SchemeWord.h"

#include <cmath>

using namespace mlir;
using namespace mlir::qopt;

InFlightDiagnostic IntegerValues::refuse(Operation *op) {
  InFlightDiagnostic error = emitError(op->getLoc());
  error << "'" << op->getName() << "' ";
  if (auto name = op->getAttrOfType<StringAttr>(QOptDialect::kNameAttrName))
    error << "of layer '" << name.getValue() << "' ";
  error << "would stay in float: ";
  return error;
}

InFlightDiagnostic IntegerValues::refuseKind(Operation *op) {
  return refuse(op) << (isa<CallOpInterface>(op)
                            ? "it passes floats; run --inline first"
                            : "it has no integer form");
}

ExprBuilder IntegerValues::getBuilder(Value value) {
  return {OpBuilder(value.getDefiningOp()), value.getLoc()};
}

std::optional<GridTensor>
IntegerValues::getArgument(BlockArgument argument) const {
  auto found = arguments.find(argument);
  return found == arguments.end() ? std::nullopt : std::optional(found->second);
}

Value IntegerValues::getTwin(Value value) const {
  auto found = twins.find(value);
  return found == twins.end() ? Value() : found->second.front().codes;
}

/// The grid of the codes of `op`; or nothing, with the reason in `why`.
static std::optional<CodeGrid> getGrid(ScaledOpInterface op, std::string &why) {
  const Format &format = op.getScheme().getFormat();
  std::optional<std::vector<QParams>> params = getConstantParams(op);
  if (!format.element.isInteger())
    why = "its codes are " + stringify(format.element) + ", not integers";
  else if (!params)
    why = "its scale is not a constant; quantize with activations=static";
  else if (params->size() != 1)
    why = "it has several scales, and is not the weight of a matmul or a "
          "convolution";
  else
    return CodeGrid::get(format, params->front());
  return std::nullopt;
}

FailureOr<GridTensor> IntegerValues::getQuantized(ScaledOpInterface op) {
  if (!quantized.contains(op)) {
    std::string why;
    std::optional<GridTensor> result;
    if (std::optional<CodeGrid> grid = getGrid(op, why); !grid)
      refuse(op) << why;
    else if (auto codes = getCodes(op.getInput(), *grid); succeeded(codes))
      result = {*codes, *grid};
    quantized[op] = result;
  }
  if (std::optional<GridTensor> result = quantized[op])
    return *result;
  return failure();
}

FailureOr<GridTensor> IntegerValues::getUnrounded(Value value) {
  FailureOr<FixedPoint> point = getFixed(value);
  if (failed(point))
    return failure();
  CodeGrid grid = point->getFullGrid();
  FailureOr<Value> codes = getCodes(value, grid);
  if (failed(codes))
    return failure();
  return GridTensor{*codes, grid};
}

FailureOr<GridTensor> IntegerValues::getBytes(Value value, Operation *user,
                                              StringRef role) {
  FailureOr<GridTensor> result = getUnrounded(value);
  if (succeeded(result) && result->grid.bits != 8)
    return refuse(user) << role << " is not quantized to at most 8 bits"
                        << kRangeAdvice;
  return result;
}

//===----------------------------------------------------------------------===//
// Codes on a given grid
//===----------------------------------------------------------------------===//

FailureOr<Value> IntegerValues::getCodes(Value value, const CodeGrid &grid) {
  for (const GridTensor &twin : twins.lookup(value)) {
    if (!twin.codes)
      return failure();
    if (twin.grid == grid)
      return twin.codes;
  }
  FailureOr<Value> codes = buildCodes(value, grid);
  twins[value].push_back({codes.value_or(Value()), grid});
  return codes;
}

/// Rounding keeps order, so it commutes with clamps and with ops that select
/// elements. Doing it first makes those work on narrow integers.
FailureOr<Value> IntegerValues::buildCodes(Value value, const CodeGrid &grid) {
  if (value.getDefiningOp<tensor::EmptyOp>()) {
    ExprBuilder b = getBuilder(value);
    return buildEmptyLike(b, value, b.getIntegerType(grid.bits));
  }
  if (!forms.getConstants().get(value)) {
    if (!getSelectedValues(value.getDefiningOp()).empty())
      return buildSelection(value, grid);
    if (std::optional<Clamp> clamp = forms.matchClamp(value))
      return getCodes(clamp->operand, grid.clamp(clamp->limits));
    if (forms.getFunction(value).needsTable) {
      FailureOr<GridTensor> result = buildLookup(value, grid);
      return failed(result) ? FailureOr<Value>() : result->codes;
    }
  }
  FailureOr<FixedPoint> point = getFixed(value);
  if (failed(point))
    return failure();
  ExprBuilder b(OpBuilder(value.getContext()), value.getLoc());
  if (Operation *op = value.getDefiningOp())
    b.setInsertionPoint(op);
  else
    b.setInsertionPointAfterValue(arguments[value].codes);
  return buildRescale(b, *point, grid, value);
}

FailureOr<Value> IntegerValues::buildSelection(Value value,
                                               const CodeGrid &grid) {
  Operation *op = value.getDefiningOp();
  SmallVector<Value> sources;
  for (Value source : getSelectedValues(op))
    sources.push_back(getCodes(source, grid).value_or(Value()));
  if (llvm::is_contained(sources, Value()))
    return failure();
  ExprBuilder b = getBuilder(value);
  std::optional<PoolKind> kind = getPoolKind(op);
  if (!kind)
    return cloneMovement(b, op, sources,
                         grid.getCode(getFloatPadding(op).value_or(0)));

  SmallVector<Value> operands = {sources.front()};
  for (Value window : op->getOperands().drop_front().drop_back())
    operands.push_back(buildEmptyLike(b, window, b.getIntegerType(grid.bits)));
  operands.push_back(sources.back());
  return cloneOnIntegers(b, cast<linalg::LinalgOp>(op), operands,
                         [&](ExprBuilder &b, ValueRange args) {
                           return kind == PoolKind::Max
                                      ? b.max(args.back(), args.front())
                                      : b.min(args.back(), args.front());
                         });
}

//===----------------------------------------------------------------------===//
// Values that are not rounded yet
//===----------------------------------------------------------------------===//

FailureOr<FixedPoint> IntegerValues::getFixed(Value value) {
  if (!fixed.contains(value)) {
    FailureOr<FixedPoint> result = convert(value);
    if (succeeded(result) && !result->addends.empty() && !result->isFinite())
      result = refuse(value.getDefiningOp())
               << "it applies a constant that is not finite";
    fixed[value] = static_cast<std::optional<FixedPoint> &&>(result);
  }
  if (const std::optional<FixedPoint> &result = fixed[value])
    return FixedPoint(*result);
  return failure();
}

FailureOr<FixedPoint> IntegerValues::convert(Value value) {
  if (const RealTable *constant = forms.getConstants().get(value))
    return FixedPoint::get(*constant);
  if (auto argument = dyn_cast<BlockArgument>(value))
    return convertArgument(argument);
  Operation *op = value.getDefiningOp();
  if (isa<DequantizeOp, FakeQuantizeOp>(op))
    return convertDecoder(cast<ScaledOpInterface>(op));
  if (!getSelectedValues(op).empty())
    return convertSelection(value);
  if (getPoolKind(op))
    return convertSum(cast<linalg::LinalgOp>(op));
  if (Contraction::match(op, 1) || Contraction::match(op, 0))
    return convertProducts(cast<linalg::LinalgOp>(op));
  linalg::LinalgOp elementwise = getElementwiseOp(op);
  if (!elementwise)
    return refuseKind(op);
  if (!forms.getFunction(value).needsTable)
    return convertScalar(elementwise, getBodyResult(elementwise));
  FailureOr<GridTensor> result = buildLookup(value, std::nullopt);
  if (failed(result))
    return failure();
  twins[value].push_back(*result);
  return FixedPoint::get(result->codes, result->grid);
}

FailureOr<FixedPoint> IntegerValues::convertArgument(BlockArgument argument) {
  Block *block = argument.getOwner();
  if (!isa<FunctionOpInterface>(block->getParentOp()) || !block->isEntryBlock())
    return refuse(block->getParentOp()) << "it passes floats between blocks";
  ScaledOpInterface quantizer = findQuantizer(argument);
  if (!quantizer)
    return emitError(argument.getLoc())
           << "argument " << argument.getArgNumber()
           << " would stay in float: nothing gives it a static scale"
           << kRangeAdvice;
  const Format &format = quantizer.getScheme().getFormat();
  QParams params = getConstantParams(quantizer)->front();
  CodeGrid grid = CodeGrid::get(format, params);

  ExprBuilder b(OpBuilder::atBlockBegin(block), quantizer.getLoc());
  Type element = b.getIntegerType(grid.bits);
  Value codes = buildElementwiseLike(
      b, argument, element, identity(argument),
      [&](ExprBuilder &b, ValueRange args) {
        ParamValues values{b.constant(b.getF32Type(), params.scale),
                           b.constant(b.getI32Type(), params.zeroPoint)};
        Value code = emitQuantize(b, emitWiden(b, args[0]), values, format);
        return b.resize(b.sub(code, getSignShift(format.element)), element);
      });
  arguments[argument] = {codes, grid};
  return FixedPoint::get(codes, grid);
}

FailureOr<FixedPoint> IntegerValues::convertDecoder(ScaledOpInterface op) {
  Format format = op.getScheme().getFormat();
  auto quantizer = isa<FakeQuantizeOp>(op)
                       ? op
                       : op.getInput().getDefiningOp<ScaledOpInterface>();
  std::optional<GridTensor> source;
  if (quantizer &&
      quantizer.getScheme().getFormat().element == format.element) {
    FailureOr<GridTensor> codes = getQuantized(quantizer);
    if (failed(codes))
      return failure();
    source = *codes;
  }
  std::string why;
  std::optional<CodeGrid> grid = getGrid(op, why);
  if (!grid)
    return refuse(op) << why;

  ExprBuilder b = getBuilder(op->getResult(0));
  Type element = b.getIntegerType(grid->bits);
  Value codes = source ? source->codes : op.getInput();
  // Codes from elsewhere may lie outside the scheme's range.
  format.customRange.reset();
  format.mapping = Mapping::Affine;
  grid->range = source ? source->grid.range : CodeGrid::get(format, {}).range;
  if (!source && format.element != Element{ElementKind::Signed, 8})
    codes = buildMap(b, codes, element, [&](ExprBuilder &b, Value stored) {
      return b.resize(emitSignedCode(b, stored, format.element), element);
    });
  Type type = cast<ShapedType>(op->getResult(0).getType()).clone(element);
  return FixedPoint::get(buildCast(b, codes, type), *grid);
}

/// Whether `real` is what a max or min pool pads with or starts from.
static bool isExtreme(double real, Value tensor) {
  auto type = cast<FloatType>(getElementTypeOrSelf(tensor));
  return std::abs(real) >= FloatAttr::getValueAsDouble(
                               APFloat::getLargest(type.getFloatSemantics()));
}

/// Keeps the grid of the sources if they share one that holds the constants.
FailureOr<FixedPoint> IntegerValues::convertSelection(Value value) {
  Operation *op = value.getDefiningOp();
  SmallVector<double> literals;
  if (std::optional<double> padding = getFloatPadding(op))
    literals.push_back(*padding);
  SmallVector<std::optional<CodeGrid>> grids;
  double magnitude = 0;
  for (Value source : getSelectedValues(op)) {
    if (source.getDefiningOp<tensor::EmptyOp>())
      continue;
    if (std::optional<double> real = forms.getConstants().getUniform(source)) {
      literals.push_back(*real);
      continue;
    }
    FailureOr<FixedPoint> point = getFixed(source);
    if (failed(point))
      return failure();
    grids.push_back(point->grid);
    magnitude = std::max(magnitude, point->getMagnitude());
  }
  std::optional<CodeGrid> grid;
  if (!grids.empty() && llvm::all_equal(grids))
    grid = grids.front();
  for (double real : literals) {
    if (isExtreme(real, value))
      continue;
    magnitude = std::max(magnitude, std::abs(real));
    if (grid && !grid->holds(real))
      grid.reset();
  }
  if (!grid)
    grid = CodeGrid::getWide(magnitude);
  FailureOr<Value> codes = getCodes(value, *grid);
  if (failed(codes))
    return failure();
  return FixedPoint::get(*codes, *grid);
}
