//===- ConstantValues.cpp - Evaluates ops in f64 --------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Conversion/IntegerOnly/ConstantValues.h"

#include "Conversion/Retype.h"
#include "Dialect/Folding.h"
#include "Numerics/ParamIndex.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/Dialect/Utils/IndexingUtils.h"
#include "mlir/IR/Matchers.h"
#include "llvm/ADT/StringSwitch.h"

#include <cmath>

using namespace mlir;
using namespace mlir::qopt;

linalg::LinalgOp qopt::getElementwiseOp(Operation *candidate) {
  auto op = dyn_cast_or_null<linalg::LinalgOp>(candidate);
  if (!op || !op.hasPureTensorSemantics() || op->getNumResults() != 1 ||
      !op.isAllParallelLoops())
    return {};
  SmallVector<AffineMap> maps = op.getIndexingMapsArray();
  auto isProjection = [](AffineMap map) {
    return map.isProjectedPermutation(/*allowZeroInResults=*/true);
  };
  return maps.back().isPermutation() && llvm::all_of(maps, isProjection)
             ? op
             : linalg::LinalgOp();
}

Value qopt::getBodyResult(linalg::LinalgOp op) {
  return op.getBlock()->getTerminator()->getOperand(0);
}

int64_t qopt::getParamIndex(ScaledOpInterface op, int64_t offset) {
  ArrayRef<int64_t> shape = op.getInput().getType().getShape();
  SmallVector<int64_t> tile = op.getScheme().getGranularity().getTile(
      static_cast<int64_t>(shape.size()));
  return getParamIndex(offset, shape, tile);
}

static double toDouble(const APInt &bits, Type type) {
  if (auto floatType = dyn_cast<FloatType>(type)) {
    APFloat value(floatType.getFloatSemantics(), bits);
    return FloatAttr::getValueAsDouble(value);
  }
  return bits.roundToDouble(/*isSigned=*/bits.getBitWidth() > 1);
}

static std::optional<RealTable> readConstant(const ConstantData &data) {
  Type element = data.getType().getElementType();
  if (!element.isIntOrFloat() || element.getIntOrFloatBitWidth() > 64 ||
      element.getIntOrFloatBitWidth() < 8)
    return std::nullopt;
  unsigned width = getStorageBytes(element);
  std::vector<double> values(data.getNumStored());
  for (auto [index, value] : llvm::enumerate(values)) {
    uint64_t bits = 0;
    std::memcpy(&bits, data.getBytes().data() + index * width, width);
    value = toDouble(APInt(64, bits).trunc(element.getIntOrFloatBitWidth()),
                     element);
  }
  if (data.isSplat())
    return RealTable(values.front());
  return RealTable(data.getType().getShape(), std::move(values));
}

static std::optional<RealTable> dequantizeConstant(DequantizeOp op) {
  std::optional<ConstantBits> bits = ConstantBits::get(op.getInput());
  std::optional<std::vector<QParams>> params = getConstantParams(op);
  if (!bits || !params || !op.getInput().getType().hasStaticShape())
    return std::nullopt;
  const Format &format = op.getScheme().getFormat();
  std::vector<double> values(bits->size());
  for (int64_t i : llvm::seq(bits->size()))
    values[i] = dequantizeValue(extendCode((*bits)[i], format.element),
                                (*params)[getParamIndex(op, i)], format);
  return RealTable(op.getInput().getType().getShape(), std::move(values));
}

std::optional<RealTable> ConstantValues::evaluateTensor(Value value) {
  if (std::optional<ConstantData> data = ConstantData::get(value))
    return readConstant(*data);
  Operation *op = value.getDefiningOp();
  if (auto dequantize = dyn_cast_or_null<DequantizeOp>(op))
    return dequantizeConstant(dequantize);
  linalg::LinalgOp elementwise = getElementwiseOp(op);
  if (!elementwise && !isa_and_nonnull<tensor::CastOp, tensor::CollapseShapeOp,
                                       tensor::ExpandShapeOp, tensor::ReshapeOp,
                                       tensor::SplatOp, WidenOp>(op))
    return std::nullopt;
  const RealTable *source =
      get(elementwise ? getBodyResult(elementwise) : op->getOperand(0));
  if (!source)
    return std::nullopt;
  if (elementwise || source->isUniform() || isa<tensor::CastOp, WidenOp>(op))
    return *source;

  auto from = cast<ShapedType>(op->getOperand(0).getType());
  auto to = cast<ShapedType>(value.getType());
  if (!from.hasStaticShape() || !to.hasStaticShape())
    return std::nullopt;
  RealTable whole =
      RealTable::generate(from.getShape(), [&](ArrayRef<int64_t> indices) {
        return source->at(indices);
      });
  return RealTable(to.getShape(), whole.getValues().vec());
}

using Numbers = ArrayRef<double>;
using ScalarFunction = double (*)(Numbers);

/// What a scalar op computes, or null. Upstream's folders round to the op's
/// type, and serve few ops at f16.
static ScalarFunction getScalarFunction(Operation *op) {
  return llvm::StringSwitch<ScalarFunction>(op->getName().getStringRef())
      .Cases({"arith.extf", "arith.truncf", "arith.extsi", "arith.sitofp",
              "arith.index_cast"},
             [](Numbers x) { return x[0]; })
      .Cases({"arith.addf", "arith.addi"},
             [](Numbers x) { return x[0] + x[1]; })
      .Cases({"arith.subf", "arith.subi"},
             [](Numbers x) { return x[0] - x[1]; })
      .Cases({"arith.mulf", "arith.muli"},
             [](Numbers x) { return x[0] * x[1]; })
      .Cases({"arith.maximumf", "arith.maxnumf", "arith.maxsi"},
             [](Numbers x) { return std::fmax(x[0], x[1]); })
      .Cases({"arith.minimumf", "arith.minnumf", "arith.minsi"},
             [](Numbers x) { return std::fmin(x[0], x[1]); })
      .Cases({"math.powf", "math.fpowi"},
             [](Numbers x) { return std::pow(x[0], x[1]); })
      .Case("arith.divf", [](Numbers x) { return x[0] / x[1]; })
      .Case("arith.negf", [](Numbers x) { return -x[0]; })
      .Case("arith.select", [](Numbers x) { return x[0] != 0 ? x[1] : x[2]; })
      .Case("math.absf", [](Numbers x) { return std::abs(x[0]); })
      .Case("math.atan", [](Numbers x) { return std::atan(x[0]); })
      .Case("math.ceil", [](Numbers x) { return std::ceil(x[0]); })
      .Case("math.clampf",
            [](Numbers x) { return std::fmin(std::fmax(x[0], x[1]), x[2]); })
      .Case("math.copysign",
            [](Numbers x) { return std::copysign(x[0], x[1]); })
      .Case("math.cos", [](Numbers x) { return std::cos(x[0]); })
      .Case("math.erf", [](Numbers x) { return std::erf(x[0]); })
      .Case("math.erfc", [](Numbers x) { return std::erfc(x[0]); })
      .Case("math.exp", [](Numbers x) { return std::exp(x[0]); })
      .Case("math.exp2", [](Numbers x) { return std::exp2(x[0]); })
      .Case("math.expm1", [](Numbers x) { return std::expm1(x[0]); })
      .Case("math.floor", [](Numbers x) { return std::floor(x[0]); })
      .Case("math.fma", [](Numbers x) { return std::fma(x[0], x[1], x[2]); })
      .Case("math.log", [](Numbers x) { return std::log(x[0]); })
      .Case("math.log1p", [](Numbers x) { return std::log1p(x[0]); })
      .Case("math.log2", [](Numbers x) { return std::log2(x[0]); })
      .Case("math.round", [](Numbers x) { return std::round(x[0]); })
      .Case("math.roundeven", [](Numbers x) { return std::rint(x[0]); })
      .Case("math.rsqrt", [](Numbers x) { return 1 / std::sqrt(x[0]); })
      .Case("math.sin", [](Numbers x) { return std::sin(x[0]); })
      .Case("math.sqrt", [](Numbers x) { return std::sqrt(x[0]); })
      .Case("math.tanh", [](Numbers x) { return std::tanh(x[0]); })
      .Default(nullptr);
}

/// The result of an op whose operands are all known.
static std::optional<RealTable> applyScalarOp(Operation *op,
                                              ArrayRef<RealTable> operands) {
  if (auto compare = dyn_cast<arith::CmpFOp>(op))
    return RealTable::combine(operands, [&](Numbers x) {
      return arith::applyCmpPredicate(compare.getPredicate(), APFloat(x[0]),
                                      APFloat(x[1]));
    });
  if (auto compare = dyn_cast<arith::CmpIOp>(op))
    return RealTable::combine(operands, [&](Numbers x) {
      return arith::applyCmpPredicate(
          compare.getPredicate(), llvm::APIntOps::RoundDoubleToAPInt(x[0], 64),
          llvm::APIntOps::RoundDoubleToAPInt(x[1], 64));
    });
  // An i1 is held as 0 or 1.
  if (isa<arith::UIToFPOp>(op) && op->getOperand(0).getType().isInteger(1))
    return operands.front();
  if (isa<arith::AndIOp, arith::OrIOp>(op) &&
      op->getResult(0).getType().isInteger(1))
    return RealTable::combine(operands, [&](Numbers x) {
      return isa<arith::AndIOp>(op) ? x[0] * x[1] : std::max(x[0], x[1]);
    });
  if (ScalarFunction function = getScalarFunction(op))
    return RealTable::combine(operands, function);
  return std::nullopt;
}

/// The positions that `index` takes, if its loop has a static extent.
static std::optional<RealTable> getPositions(linalg::IndexOp index) {
  linalg::LinalgOp parent = getElementwiseOp(index->getParentOp());
  if (!parent)
    return std::nullopt;
  auto type = cast<ShapedType>(parent->getResult(0).getType());
  unsigned dim = *parent.getIndexingMapsArray().back().getResultPosition(
      getAffineDimExpr(index.getDim(), index.getContext()));
  if (type.isDynamicDim(dim))
    return std::nullopt;
  SmallVector<int64_t> shape(type.getRank(), 1);
  shape[dim] = type.getDimSize(dim);
  return RealTable::generate(shape, [&](ArrayRef<int64_t> indices) {
    return static_cast<double>(indices[dim]);
  });
}

std::optional<RealTable> ConstantValues::evaluateScalar(Value value) {
  if (auto argument = dyn_cast<BlockArgument>(value)) {
    linalg::LinalgOp op = getElementwiseOp(argument.getOwner()->getParentOp());
    OpOperand *operand = op ? op.getMatchingOpOperand(argument) : nullptr;
    const RealTable *table = operand ? get(operand->get()) : nullptr;
    if (!table)
      return std::nullopt;
    return table->remap(getMapFromResult(op, *operand));
  }
  if (FloatAttr number; matchPattern(value, m_Constant(&number)))
    return RealTable(number.getValueAsDouble());
  if (APInt number; matchPattern(value, m_ConstantInt(&number)))
    return RealTable(toDouble(number, value.getType()));
  Operation *op = value.getDefiningOp();
  if (auto index = dyn_cast<linalg::IndexOp>(op))
    return getPositions(index);
  if (auto dim = dyn_cast<tensor::DimOp>(op)) {
    auto type = dyn_cast<RankedTensorType>(dim.getSource().getType());
    std::optional<int64_t> index = dim.getConstantIndex();
    if (!type || !index || *index < 0 || *index >= type.getRank() ||
        type.isDynamicDim(*index))
      return std::nullopt;
    return RealTable(static_cast<double>(type.getDimSize(*index)));
  }

  SmallVector<RealTable> operands;
  for (Value operand : op->getOperands()) {
    const RealTable *table =
        operand.getType().isIntOrIndexOrFloat() ? get(operand) : nullptr;
    if (!table)
      return std::nullopt;
    operands.push_back(*table);
  }
  std::optional<RealTable> result = applyScalarOp(op, operands);
  if (!result && !unknown)
    unknown = op;
  return result;
}

const RealTable *ConstantValues::get(Value value) {
  if (auto found = known.find(value); found != known.end())
    return found->second.get();
  std::optional<RealTable> table;
  if (isa<RankedTensorType>(value.getType()))
    table = evaluateTensor(value);
  else if (value.getType().isIntOrIndexOrFloat())
    table = evaluateScalar(value);
  if (table)
    bind(value, std::move(*table));
  return known[value].get();
}

std::optional<double> ConstantValues::getUniform(Value value) {
  const RealTable *table = get(value);
  if (!table || !table->isUniform())
    return std::nullopt;
  return table->front();
}

void ConstantValues::bind(Value value, RealTable table) {
  known[value] = std::make_unique<RealTable>(std::move(table));
}
