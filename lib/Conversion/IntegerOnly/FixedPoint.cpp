//===- FixedPoint.cpp - Real values as integers ---------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Conversion/IntegerOnly/FixedPoint.h"

#include "Conversion/ExactSums.h"
#include "Conversion/Retype.h"
#include "Dialect/Folding.h"

#include <algorithm>
#include <cmath>

using namespace mlir;
using namespace mlir::qopt;

/// The least e for which `magnitude` is below 2^e.
static int getExponent(double magnitude) { return std::ilogb(magnitude) + 1; }

CodeGrid CodeGrid::get(const Format &format, QParams params) {
  int32_t shift = getSignShift(format.element);
  CodeRange range = format.getRange();
  return {params.scale,
          params.zeroPoint - shift,
          {range.min - shift, range.max - shift},
          format.element.bits <= 8 ? 8U : 32U};
}

CodeGrid CodeGrid::getWide(double magnitude) {
  int exponent = magnitude == 0 ? 0 : getExponent(magnitude) - 30;
  double scale = std::ldexp(1, std::clamp(exponent, -126, 127));
  auto last = static_cast<int32_t>(
      std::min(std::ceil(magnitude / scale), kMaxMagnitude));
  return {scale, 0, {-last, last}, 32};
}

int32_t CodeGrid::getCode(double real) const {
  double code = (std::isnan(real) ? 0 : std::rint(real / scale)) + zeroPoint;
  return static_cast<int32_t>(std::clamp<double>(code, range.min, range.max));
}

double CodeGrid::getBound() const {
  if (bits == 8)
    return 128 + std::abs(zeroPoint);
  return std::max(std::abs(range.min - zeroPoint),
                  std::abs(range.max - zeroPoint));
}

CodeGrid CodeGrid::clamp(ClampLimits limits) const {
  return {scale, zeroPoint, {getCode(limits.low), getCode(limits.high)}, bits};
}

FixedPoint FixedPoint::get(Value codes, const CodeGrid &grid) {
  FixedPoint result;
  result.addends.push_back(
      {identity(codes), -grid.zeroPoint, grid.scale, grid.getBound()});
  result.grid = grid;
  return result;
}

FixedPoint FixedPoint::get(RealTable constant) {
  FixedPoint result;
  result.offset = std::move(constant);
  return result;
}

MappedTensor qopt::buildTable(ExprBuilder &b, const RealTable &table,
                              Type element, unsigned rank) {
  SmallVector<int64_t> shape;
  SmallVector<AffineExpr> indices;
  for (auto [dim, extent] : llvm::enumerate(table.getShape())) {
    if (extent == 1)
      continue;
    shape.push_back(extent);
    indices.push_back(b.getAffineDimExpr(dim));
  }
  unsigned width = getStorageBytes(element);
  TypedAttr attr = makeFilledAttr(
      RankedTensorType::get(shape, element), "table",
      [&](MutableArrayRef<char> bytes) {
        for (auto [index, value] : llvm::enumerate(table.getValues())) {
          auto integer = static_cast<int64_t>(value);
          std::memcpy(&bytes[index * width], &integer, width);
        }
      });
  return {b.make<arith::ConstantOp>(attr),
          AffineMap::get(rank, 0, indices, b.getContext())};
}

namespace {
/// The operands of an elementwise op. A uniform table becomes a literal.
class Operands {
public:
  Operands(ExprBuilder &b, Value like) : b(b), like(like) {}

  /// Each returns the operand's position among the arguments of the body.
  size_t add(MappedTensor tensor) {
    tensors.push_back(tensor);
    literals.emplace_back();
    return tensors.size() - 1;
  }
  size_t add(const RealTable &table, Type element) {
    unsigned rank = cast<ShapedType>(like.getType()).getRank();
    size_t position =
        add(table.isUniform() ? MappedTensor()
                              : buildTable(b, table, element, rank));
    literals.back() = {element, table.front()};
    return position;
  }

  Value build(Type element,
              function_ref<Value(ExprBuilder &, ArrayRef<Value>)> body) {
    return buildElementwiseLike(
        b, like, element, tensors, [&](ExprBuilder &inner, ValueRange args) {
          SmallVector<Value> values(args);
          for (auto [value, literal] : llvm::zip(values, literals))
            if (!value)
              value = inner.constant(literal.first, literal.second);
          return body(inner, values);
        });
  }

private:
  ExprBuilder &b;
  Value like;
  SmallVector<MappedTensor> tensors;
  SmallVector<std::pair<Type, double>> literals;
};
} // namespace

static Value extendTo(ExprBuilder &b, Value value, unsigned bits) {
  return b.resize(value, b.getIntegerType(bits), /*isSigned=*/true);
}

FixedPoint FixedPoint::get(ExprBuilder &b, Addend sums) {
  Value tensor = sums.integers.tensor;
  if (sums.bound > kMaxMagnitude ||
      getElementTypeOrSelf(tensor).isInteger(64)) {
    int dropped = sums.bound > kMaxMagnitude ? getExponent(sums.bound) - 30 : 0;
    double step = std::ldexp(1, dropped);
    Operands operands(b, tensor);
    operands.add(sums.integers);
    operands.add(sums.correction + std::floor(step / 2), b.getI64Type());
    tensor = operands.build(
        b.getI32Type(), [&](ExprBuilder &b, ArrayRef<Value> args) {
          Value sum = b.add(extendTo(b, args[0], 64), args[1]);
          return extendTo(b, b.shiftRight(sum, dropped, /*isSigned=*/true), 32);
        });
    sums = {identity(tensor), 0, sums.scale * step,
            std::ceil(sums.bound / step)};
  }
  FixedPoint result;
  result.addends.push_back(std::move(sums));
  return result;
}

FixedPoint FixedPoint::remap(AffineMap map) const {
  FixedPoint result = *this;
  result.offset = offset.remap(map);
  for (Addend &addend : result.addends) {
    addend.integers.map = addend.integers.map.compose(map);
    addend.correction = addend.correction.remap(map);
    addend.scale = addend.scale.remap(map);
  }
  return result;
}

void FixedPoint::clamp(ClampLimits next) {
  limits = limits.then(next);
  if (grid &&
      !((next.low <= grid->getReal(grid->range.min) || grid->holds(next.low)) &&
        (next.high >= grid->getReal(grid->range.max) ||
         grid->holds(next.high))))
    grid.reset();
}

void FixedPoint::multiply(const RealTable &factor) {
  assert(limits.isUnbounded() && "the clamp must be applied first");
  if (factor.is(1))
    return;
  grid.reset();
  offset = offset * factor;
  for (Addend &addend : addends)
    addend.scale = addend.scale * factor;
}

void FixedPoint::add(const FixedPoint &other) {
  assert(limits.isUnbounded() && other.limits.isUnbounded() &&
         "clamps must be applied first");
  if (other.addends.empty() && other.offset.is(0))
    return;
  grid.reset();
  offset = offset + other.offset;
  llvm::append_range(addends, other.addends);
}

bool FixedPoint::isFinite() const {
  return offset.isFinite() && llvm::all_of(addends, [](const Addend &addend) {
           return addend.scale.isFinite();
         });
}

double FixedPoint::getMagnitude() const {
  double magnitude = offset.getMagnitude();
  for (const Addend &addend : addends)
    magnitude += addend.bound * addend.scale.getMagnitude();
  ClampLimits reached = ClampLimits{-magnitude, magnitude}.then(limits);
  return std::max(std::abs(reached.low), std::abs(reached.high));
}

CodeGrid FixedPoint::getFullGrid() const {
  return grid ? *grid : CodeGrid::getWide(getMagnitude());
}

namespace {
/// The constants of a rescale.
struct Multipliers {
  SmallVector<RealTable, 2> biases;
  SmallVector<RealTable, 2> multipliers;
  RealTable rounding;
  RealTable shift;
};
} // namespace

static Multipliers chooseMultipliers(const FixedPoint &value, double scale) {
  using Numbers = ArrayRef<double>;
  Multipliers result;
  // As much of the offset as fits joins the first addend as its bias. The rest,
  // unless it is negligible, joins the rounding constant.
  const RealTable &unit = value.addends.front().scale;
  RealTable bias = RealTable::combine({value.offset, unit}, [](Numbers x) {
    return x[1] == 0 ? 0
                     : std::clamp(std::rint(x[0] / x[1]), 1 - kMaxMagnitude,
                                  kMaxMagnitude - 1);
  });
  SmallVector<RealTable> ratios = {
      RealTable::combine({value.offset, bias * unit}, [&](Numbers x) {
        double rest = (x[0] - x[1]) / scale;
        return std::abs(rest) <= 1.0 / 64 ? 0 : rest;
      })};
  for (const Addend &addend : value.addends) {
    ratios.push_back(RealTable::combine(
        addend.scale, [&](Numbers x) { return x[0] / scale; }));
    result.biases.push_back(addend.correction + std::exchange(bias, 0));
  }

  // The greatest power of two that keeps multipliers below 2^31, and the rest
  // below 2^60. A shift is at least 1; only values that saturate need less.
  RealTable power = RealTable::combine(ratios, [](Numbers x) {
    int exponent = 61;
    for (auto [index, ratio] : llvm::enumerate(x))
      if (ratio != 0)
        exponent = std::min(exponent, (index == 0 ? 60 : 31) -
                                          getExponent(std::abs(ratio)));
    return exponent;
  });
  auto raise = [](Numbers x) {
    return std::rint(std::ldexp(x[0], static_cast<int>(x[1])));
  };
  result.shift =
      RealTable::combine(power, [](Numbers x) { return std::max(x[0], 1.0); });
  for (const RealTable &ratio : llvm::drop_begin(ratios))
    result.multipliers.push_back(
        RealTable::combine({ratio, power}, [&](Numbers x) {
          return std::clamp(raise(x), 1 - 0x1p31, 0x1p31 - 1);
        }));
  result.rounding =
      RealTable::combine({ratios.front(), power, result.shift}, [&](Numbers x) {
        return raise(x) + std::ldexp(0.5, static_cast<int>(x[2]));
      });
  return result;
}

Value qopt::buildRescale(ExprBuilder &b, const FixedPoint &value,
                         const CodeGrid &grid, Value like) {
  assert(value.addends.size() <= 2 && "the sum could overflow");
  Type element = b.getIntegerType(grid.bits);
  CodeGrid target = grid.clamp(value.limits);
  CodeRange range = target.range;
  Operands operands(b, like);
  if (value.addends.empty()) {
    RealTable codes = RealTable::combine(
        value.offset, [&](ArrayRef<double> x) { return target.getCode(x[0]); });
    if (codes.isUniform())
      return buildFilledLike(b, like, element, codes.front());
    operands.add(codes, element);
    return operands.build(
        element, [](ExprBuilder &, ArrayRef<Value> args) { return args[0]; });
  }

  if (value.grid && value.grid->isAlignedWith(grid)) {
    MappedTensor codes = value.addends.front().integers;
    if (codes.map.isIdentity() && range.min <= value.grid->range.min &&
        value.grid->range.max <= range.max)
      return buildCast(b, codes.tensor,
                       cast<ShapedType>(like.getType()).clone(element));
    operands.add(codes);
    return operands.build(element, [&](ExprBuilder &b, ArrayRef<Value> args) {
      return b.clamp(args[0], range.min, range.max);
    });
  }

  // Two addends share a shift, so both are first raised to 30 bits. Else the
  // multiplier of a wide one would keep few bits beside that of a narrow one.
  FixedPoint aligned = value;
  SmallVector<int, 2> raised;
  for (Addend &addend : aligned.addends) {
    int bits = getExponent(std::max(addend.bound, 1.0));
    raised.push_back(aligned.addends.size() == 2 ? std::max(30 - bits, 0) : 0);
    addend.correction = addend.correction * std::ldexp(1, raised.back());
    addend.scale = addend.scale * std::ldexp(1, -raised.back());
  }
  Multipliers constants = chooseMultipliers(aligned, grid.scale);
  for (auto [addend, bias, multiplier] : llvm::zip_equal(
           value.addends, constants.biases, constants.multipliers)) {
    operands.add(addend.integers);
    operands.add(bias, b.getI32Type());
    operands.add(multiplier, b.getI32Type());
  }
  size_t shift = operands.add(constants.shift, b.getI8Type());
  bool roundsOnly =
      RealTable::combine({constants.rounding, constants.shift}, [](auto x) {
        return x[0] - std::ldexp(0.5, static_cast<int>(x[1]));
      }).is(0);
  if (!roundsOnly)
    operands.add(constants.rounding, b.getI64Type());
  return operands.build(element, [&](ExprBuilder &b, ArrayRef<Value> args) {
    Value places = extendTo(b, args[shift], 64);
    Value sum = roundsOnly ? b.shiftLeft(1, b.sub(places, 1)) : args[shift + 1];
    for (size_t first = 0; first < shift; first += 3) {
      Value n = b.shiftLeft(extendTo(b, args[first], 32), raised[first / 3]);
      Value biased = b.add(n, args[first + 1]);
      Value lhs = extendTo(b, biased, 64);
      sum = b.add(b.mul(lhs, extendTo(b, args[first + 2], 64)), sum);
    }
    Value code =
        b.add(b.shiftRight(sum, places, /*isSigned=*/true), grid.zeroPoint);
    return b.resize(b.clamp(code, range.min, range.max), element);
  });
}
