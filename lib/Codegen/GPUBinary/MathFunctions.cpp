//===- MathFunctions.cpp - Math without a device library ------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Codegen/GPUBinary/Legalize.h"

#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/Math/Transforms/Passes.h"
#include "mlir/IR/PatternMatch.h"
#include "llvm/ADT/TypeSwitch.h"
#include "llvm/Support/MathExtras.h"

#include <array>
#include <cmath>
#include <limits>

using namespace mlir;
using namespace mlir::qopt;
using Limits = std::numeric_limits<double>;

static Value copySign(ExprBuilder &b, Value magnitude, Value sign) {
  return b.make<math::CopySignOp>(magnitude, sign);
}

static Value floorOf(ExprBuilder &b, Value x) {
  return b.make<math::FloorOp>(x);
}

/// The polynomial in `x` with `coefficients`, the highest first.
static Value evaluate(ExprBuilder &b, Value x, ArrayRef<double> coefficients) {
  Value sum = b.constant(x.getType(), coefficients.front());
  for (double coefficient : coefficients.drop_front())
    sum = b.fma(sum, x, coefficient);
  return sum;
}

namespace {
/// An angle of `quadrant` * pi/2 + `rest`, where |rest| <= pi/4.
struct ReducedAngle {
  Value quadrant;
  Value rest;
};
} // namespace

/// Payne and Hanek's reduction of an f32 that is not negative. With x = m * 2^e
/// for an integer m, the bits of 1/(2 pi) down to 2^-e only add whole turns, so
/// m times the next 96 bits, modulo 2^96, is the fraction of a turn.
static ReducedAngle reduceAngle(ExprBuilder &b, Value x) {
  static constexpr std::array<uint32_t, 8> kTurnsPerRadian = {
      0,          0x28BE60DB, 0x9391054A, 0x7F09D5F4,
      0x7D4D3770, 0x36D8A566, 0x4F10E410, 0x7F9458EA};
  Type i32 = b.getI32Type();
  Value bits = b.bitcast(x, i32);
  Value mantissa = b.bitOr(b.bitAnd(bits, 0x7FFFFF), 0x800000);
  Value position = b.sub(b.shiftRight(bits, 23), 150 - 32);
  std::array<Value, 4> words;
  for (auto [offset, word] : llvm::enumerate(words)) {
    word = b.constant(i32, kTurnsPerRadian[offset]);
    for (unsigned first = 1; first <= 4; ++first)
      word = b.select(b.less(position, 32 * first), word,
                      kTurnsPerRadian[first + offset]);
  }
  Value shift = b.bitAnd(position, 31);
  auto window = [&](unsigned i) {
    return b.bitOr(
        b.shiftLeft(words[i], shift),
        b.shiftRight(b.shiftRight(words[i + 1], 1), b.sub(31, shift)));
  };
  auto middle = b.make<arith::MulUIExtendedOp>(mantissa, window(1));
  auto last = b.make<arith::MulUIExtendedOp>(mantissa, window(2));
  Value low = b.add(middle.getLow(), last.getHigh());
  Value carry = b.resize(
      b.make<arith::CmpIOp>(arith::CmpIPredicate::ult, low, last.getHigh()),
      i32);
  Value high =
      b.add(b.add(b.mul(mantissa, window(0)), middle.getHigh()), carry);

  // Both words are read as signed from here, so that their sum cannot cancel.
  high = b.add(high, b.shiftRight(low, 31));
  Value quadrant = b.shiftRight(b.add(high, 1 << 29), 30);
  high = b.sub(high, b.shiftLeft(quadrant, 30));
  Value rest = b.mul(b.fma(b.toFloat(low), 0x1p-32, b.toFloat(high)),
                     llvm::numbers::pi * 0x1p-31);
  Value isSmall = b.less(x, 0.75);
  return {b.select(isSmall, 0, quadrant), b.select(isSmall, x, rest)};
}

/// sin x or cos x, by Taylor's series on the reduced angle.
static Value emitSineOrCosine(ExprBuilder &b, Value x, bool isCosine) {
  auto [quadrant, rest] = reduceAngle(b, b.abs(x));
  Value square = b.mul(rest, rest);
  Value sine = b.fma(
      b.mul(rest, square),
      evaluate(b, square, {1.0 / 362880, -1.0 / 5040, 1.0 / 120, -1.0 / 6}),
      rest);
  Value cosine = evaluate(
      b, square,
      {-1.0 / 3628800, 1.0 / 40320, -1.0 / 720, 1.0 / 24, -1.0 / 2, 1});
  if (isCosine)
    quadrant = b.add(quadrant, 1);
  Value value = b.select(b.equal(b.bitAnd(quadrant, 1), 0), sine, cosine);
  value = b.select(b.equal(b.bitAnd(quadrant, 2), 0), value,
                   b.make<arith::NegFOp>(value));
  if (!isCosine)
    value = b.mul(value, copySign(b, b.constant(x.getType(), 1), x));
  return b.select(b.less(b.abs(x), Limits::infinity()), value,
                  Limits::quiet_NaN());
}

/// exp(y log |x|), with the signs and the special cases of C's `pow`.
static Value emitPower(ExprBuilder &b, Value x, Value y) {
  auto isWhole = [&](Value value) { return b.equal(floorOf(b, value), value); };
  Value base = b.abs(x);
  Value power = b.make<math::ExpOp>(b.mul(y, b.make<math::LogOp>(base)));
  Value isOne = b.bitOr(b.bitOr(b.equal(y, 0), b.equal(x, 1)),
                        b.bitAnd(b.equal(base, 1), isWhole(y)));
  power = b.select(isOne, 1, power);
  // A product, because Mesa 22's lavapipe miscompiles a choice between a value
  // and its `copySign` for AVX-512.
  Value sign = copySign(b, b.constant(x.getType(), 1), x);
  Value ofWhole = b.mul(power, b.select(isWhole(b.mul(y, 0.5)), 1, sign));
  Value isComplex = b.bitAnd(b.less(x, 0), b.less(base, Limits::infinity()));
  return b.select(isWhole(y), ofWhole,
                  b.select(isComplex, Limits::quiet_NaN(), power));
}

/// log(1 + `excess`), which is asinh or acosh of `x`; or log 2x, to which they
/// tend, where `excess` might have overflowed.
static Value emitArea(ExprBuilder &b, Value x, Value excess) {
  Value limit = b.add(b.make<math::LogOp>(x), llvm::numbers::ln2);
  return b.select(b.greater(x, 0x1p12), limit, b.make<math::Log1pOp>(excess));
}

static Value emitAsinh(ExprBuilder &b, Value x) {
  Value size = b.abs(x);
  Value square = b.mul(x, x);
  Value root = b.make<math::SqrtOp>(b.add(square, 1));
  Value excess = b.add(size, b.div(square, b.add(root, 1)));
  return copySign(b, emitArea(b, size, excess), x);
}

static Value emitAcosh(ExprBuilder &b, Value x) {
  Value above = b.sub(x, 1);
  Value root = b.make<math::SqrtOp>(b.mul(above, b.add(x, 1)));
  return b.select(b.less(x, 1), Limits::quiet_NaN(),
                  emitArea(b, x, b.add(above, root)));
}

static Value emitAtanh(ExprBuilder &b, Value x) {
  Value size = b.abs(x);
  Value twice = b.mul(size, 2);
  Value log = b.make<math::Log1pOp>(b.div(twice, b.sub(1, size)));
  return copySign(b, b.mul(log, 0.5), x);
}

/// One step of Newton's method from exp(log |x| / 3).
static Value emitCubeRoot(ExprBuilder &b, Value x) {
  Value size = b.abs(x);
  Value root = b.make<math::ExpOp>(b.mul(b.make<math::LogOp>(size), 1.0 / 3));
  root = b.fma(b.sub(b.div(size, b.mul(root, root)), root), 1.0 / 3, root);
  // The step gives NaN for 0 and infinity, which are their own roots.
  return b.select(b.isNaN(root), x, copySign(b, root, x));
}

/// The value of `op` on a float `x` of any width, or null if that takes an
/// approximation.
static Value expandExactly(ExprBuilder &b, Operation *op, Value x) {
  const llvm::fltSemantics &semantics =
      cast<FloatType>(x.getType()).getFloatSemantics();
  auto isFinite = [&] { return b.less(b.abs(x), Limits::infinity()); };
  return TypeSwitch<Operation *, Value>(op)
      .Case([&](math::RsqrtOp) { return b.div(1, b.make<math::SqrtOp>(x)); })
      .Case([&](math::TruncOp) { return copySign(b, floorOf(b, b.abs(x)), x); })
      .Case([&](math::RoundOp) {
        Value whole = floorOf(b, b.abs(x));
        Value isBelowHalf = b.less(b.sub(b.abs(x), whole), 0.5);
        return copySign(b, b.select(isBelowHalf, whole, b.add(whole, 1)), x);
      })
      .Case([&](math::IsNaNOp) { return b.isNaN(x); })
      .Case(
          [&](math::IsInfOp) { return b.equal(b.abs(x), Limits::infinity()); })
      .Case([&](math::IsFiniteOp) { return isFinite(); })
      .Case([&](math::IsNormalOp) {
        double least =
            APFloat::getSmallestNormalized(semantics).convertToDouble();
        return b.select(b.less(b.abs(x), least), 0, isFinite());
      })
      .Default(Value());
}

/// The value of `op` on an f32 `x`, where upstream has no approximation or one
/// that only holds for some arguments; else null.
static Value approximate(ExprBuilder &b, Operation *op, Value x) {
  return TypeSwitch<Operation *, Value>(op)
      .Case<math::SinOp, math::CosOp>([&](Operation *) {
        return emitSineOrCosine(b, x, isa<math::CosOp>(op));
      })
      .Case([&](math::TanOp) {
        Value sine = emitSineOrCosine(b, x, /*isCosine=*/false);
        return b.div(sine, emitSineOrCosine(b, x, /*isCosine=*/true));
      })
      .Case([&](math::PowFOp power) { return emitPower(b, x, power.getRhs()); })
      .Case([&](math::FPowIOp power) {
        return emitPower(b, x, b.toFloat(power.getRhs()));
      })
      .Case([&](math::SinhOp) {
        Value up = b.make<math::ExpM1Op>(x);
        Value down = b.make<math::ExpM1Op>(b.make<arith::NegFOp>(x));
        return b.mul(b.sub(up, down), 0.5);
      })
      .Case([&](math::AsinhOp) { return emitAsinh(b, x); })
      .Case([&](math::AcoshOp) { return emitAcosh(b, x); })
      .Case([&](math::AtanhOp) { return emitAtanh(b, x); })
      .Case([&](math::CbrtOp) { return emitCubeRoot(b, x); })
      .Case([&](math::Log10Op) {
        return b.mul(b.make<math::LogOp>(x), llvm::numbers::log10e);
      })
      .Default(Value());
}

namespace {
/// Has no benefit, so that products for constant powers come first.
struct ExpandMath : RewritePattern {
  explicit ExpandMath(MLIRContext *context)
      : RewritePattern(MatchAnyOpTypeTag(), /*benefit=*/0, context) {}

  LogicalResult matchAndRewrite(Operation *op,
                                PatternRewriter &rewriter) const override {
    if (!isa_and_nonnull<math::MathDialect>(op->getDialect()) ||
        !isa<FloatType>(op->getOperand(0).getType()))
      return failure();
    ExprBuilder b(rewriter, op->getLoc());
    Value x = op->getOperand(0);
    Value value = expandExactly(b, op, x);
    if (!value && x.getType().isF32())
      value = approximate(b, op, x);
    if (!value)
      return failure();
    rewriter.replaceOp(op, value);
    return success();
  }
};
} // namespace

void qopt::populateMathFunctionPatterns(RewritePatternSet &patterns) {
  patterns.add<ExpandMath>(patterns.getContext());
  populateMathAlgebraicSimplificationPatterns(patterns);
  populateMathPolynomialApproximationPatterns(patterns, [](StringRef name) {
    return name != "math.sin" && name != "math.cos" && name != "math.cbrt";
  });
  math::populateExpansionPatterns(patterns, {"cosh", "exp2", "ctlz", "clampf"});
}

bool qopt::isNativeMath(Operation *op) {
  return isa<math::AbsFOp, math::AbsIOp, math::CeilOp, math::CopySignOp,
             math::CtPopOp, math::FloorOp, math::FmaOp, math::RoundEvenOp,
             math::SqrtOp>(op);
}
