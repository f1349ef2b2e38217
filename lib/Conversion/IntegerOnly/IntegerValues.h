//===- IntegerValues.h - Integer twins of floats ----------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef QOPT_LIB_CONVERSION_INTEGERONLY_INTEGERVALUES_H
#define QOPT_LIB_CONVERSION_INTEGERONLY_INTEGERVALUES_H

#include "Conversion/IntegerOnly/FixedPoint.h"

namespace mlir::qopt {

/// Integers, and what they mean.
struct GridTensor {
  Value codes;
  CodeGrid grid;
};

/// Builds, on demand, integer ops beside the float ops of one function, which
/// it leaves as they are. Each failure is reported once, at the op at fault.
class IntegerValues {
public:
  /// The signed codes that a `qopt.quantize` or `qopt.fake_quantize` computes.
  FailureOr<GridTensor> getQuantized(ScaledOpInterface op);
  /// A float tensor on the grid that it is on already, or else on a wide one.
  FailureOr<GridTensor> getUnrounded(Value value);

  /// The codes of an argument, from the one float op that reads it, if any.
  std::optional<GridTensor> getArgument(BlockArgument argument) const;
  /// Some integer tensor that was built for `value`, or null.
  Value getTwin(Value value) const;

  /// Starts the error that `op` cannot be computed in integers.
  static InFlightDiagnostic refuse(Operation *op);
  /// The error for an op of a kind that never can.
  static InFlightDiagnostic refuseKind(Operation *op);

private:
  /// Inserts before the op that defines `value`, which is not an argument.
  static ExprBuilder getBuilder(Value value);

  FailureOr<Value> getCodes(Value value, const CodeGrid &grid);
  FailureOr<Value> buildCodes(Value value, const CodeGrid &grid);
  FailureOr<Value> buildSelection(Value value, const CodeGrid &grid);
  /// An i8 tensor that `user` needs, which is then named `role`.
  FailureOr<GridTensor> getBytes(Value value, Operation *user, StringRef role);

  FailureOr<FixedPoint> getFixed(Value value);
  FailureOr<FixedPoint> convert(Value value);
  FailureOr<FixedPoint> convertArgument(BlockArgument argument);
  FailureOr<FixedPoint> convertDecoder(ScaledOpInterface op);
  FailureOr<FixedPoint> convertSelection(Value value);

  // In IntegerSums.cpp.
  FailureOr<FixedPoint> convertProducts(linalg::LinalgOp op);
  FailureOr<FixedPoint> convertSum(linalg::LinalgOp op);
  FailureOr<FixedPoint> addInitialValue(linalg::LinalgOp op, Addend sums);

  // In IntegerElementwise.cpp.
  FailureOr<RealTable> tabulate(Value value, const CodeGrid &input);
  FailureOr<GridTensor> buildLookup(Value value, std::optional<CodeGrid> grid);
  FailureOr<FixedPoint> convertScalar(linalg::LinalgOp op, Value scalar);
  static FixedPoint settle(FixedPoint value, Value like);
  static FixedPoint addValues(FixedPoint lhs, FixedPoint rhs, Value like);
  static FailureOr<FixedPoint> multiplyValues(FixedPoint lhs, FixedPoint rhs,
                                              Value like);

  FloatForms forms;
  /// Failures are kept too: as no value, and as a null tensor.
  DenseMap<Value, std::optional<FixedPoint>> fixed;
  DenseMap<Value, SmallVector<GridTensor, 1>> twins;
  DenseMap<Value, GridTensor> arguments;
  DenseMap<Operation *, std::optional<GridTensor>> quantized;
};

/// What to tell a user whose value needs a range.
inline constexpr StringLiteral kRangeAdvice =
    "; run --qopt-quantize-intermediates first";

} // namespace mlir::qopt

#endif // QOPT_LIB_CONVERSION_INTEGERONLY_INTEGERVALUES_H
