//===- FixedPoint.h - Real values as integers -------------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef QOPT_LIB_CONVERSION_INTEGERONLY_FIXEDPOINT_H
#define QOPT_LIB_CONVERSION_INTEGERONLY_FIXEDPOINT_H

#include "Conversion/IntegerOnly/FloatForms.h"
#include "Conversion/LinalgBuilder.h"
#include "qopt/Numerics/Scalar.h"

/// The arithmetic that docs/integer-only.md specifies.
namespace mlir::qopt {

/// No integer that enters a rescale, and no bias, has a greater magnitude. So
/// their sum fits an i32, and two such products and a constant fit an i64.
inline constexpr double kMaxMagnitude = 0x1p30;

/// The reals `(n - zeroPoint) * scale` for the signed integers n of a range.
struct CodeGrid {
  double scale = 1;
  int32_t zeroPoint = 0;
  CodeRange range;
  /// 8 or 32.
  unsigned bits = 8;

  /// The grid of the codes of an integer `format`, made signed.
  static CodeGrid get(const Format &format, QParams params);
  /// The finest grid of i32, with a power of two as its scale, that reaches
  /// `magnitude` within `kMaxMagnitude` steps.
  static CodeGrid getWide(double magnitude);

  double getReal(int32_t code) const { return scale * (code - zeroPoint); }
  /// The nearest code, ties to even. NaN gives the code of 0.
  int32_t getCode(double real) const;
  bool holds(double real) const { return getReal(getCode(real)) == real; }
  /// The greatest magnitude of a stored integer less the zero point.
  double getBound() const;
  /// The grid with just the codes that a clamp leaves.
  CodeGrid clamp(ClampLimits limits) const;
  /// Whether each code means the same in both.
  bool isAlignedWith(const CodeGrid &other) const {
    return scale == other.scale && zeroPoint == other.zeroPoint &&
           bits == other.bits;
  }
  bool operator==(const CodeGrid &other) const {
    return isAlignedWith(other) && range == other.range;
  }
};

/// `(integers + correction) * scale`.
struct Addend {
  MappedTensor integers;
  RealTable correction;
  RealTable scale;
  /// The greatest magnitude of the bracket.
  double bound = 0;
};

/// A float tensor as `clamp(addends + offset)`. Scaling it, shifting it and
/// clamping it cost nothing until its codes on some grid are needed.
struct FixedPoint {
  SmallVector<Addend, 2> addends;
  RealTable offset;
  ClampLimits limits;
  /// Present if the one addend is just codes of this grid, and the limits are
  /// on it too.
  std::optional<CodeGrid> grid;

  static FixedPoint get(Value codes, const CodeGrid &grid);
  static FixedPoint get(RealTable constant);
  /// Takes i32 or i64 sums, and drops low bits if their bound is too great.
  static FixedPoint get(ExprBuilder &b, Addend sums);

  /// The value as seen from the loops of `map`.
  FixedPoint remap(AffineMap map) const;
  void clamp(ClampLimits next);
  /// These two require that no clamp is pending.
  void multiply(const RealTable &factor);
  void add(const FixedPoint &other);

  bool isFinite() const;
  /// No value has a greater magnitude, whatever the inputs.
  double getMagnitude() const;
  /// A grid that loses nothing, or next to nothing.
  CodeGrid getFullGrid() const;
};

/// The integers of `table` as an operand for a tensor of the table's rank.
MappedTensor buildTable(ExprBuilder &b, const RealTable &table, Type element,
                        unsigned rank);

/// The codes of `value` on `grid`, in the shape of `like`.
Value buildRescale(ExprBuilder &b, const FixedPoint &value,
                   const CodeGrid &grid, Value like);

} // namespace mlir::qopt

#endif // QOPT_LIB_CONVERSION_INTEGERONLY_FIXEDPOINT_H
