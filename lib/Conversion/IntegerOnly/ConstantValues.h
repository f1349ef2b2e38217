//===- ConstantValues.h - Evaluates ops in f64 ------------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef QOPT_LIB_CONVERSION_INTEGERONLY_CONSTANTVALUES_H
#define QOPT_LIB_CONVERSION_INTEGERONLY_CONSTANTVALUES_H

#include "Conversion/IntegerOnly/RealTable.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "qopt/Dialect/QOpt.h"

#include <memory>

namespace mlir::qopt {

/// `op` if each element of its one result comes from one element of each
/// operand, which may be transposed or broadcast; else null.
linalg::LinalgOp getElementwiseOp(Operation *op);
/// The value that the body of `op` yields.
Value getBodyResult(linalg::LinalgOp op);

/// Which of the parameters of `op` serve the element of its static input that
/// is at a row-major `offset`.
int64_t getParamIndex(ScaledOpInterface op, int64_t offset);

/// Finds the values that depend on constants only, in f64 whatever their type.
class ConstantValues {
public:
  /// The numbers of a tensor, or null. A scalar in the body of an elementwise
  /// op has one for each element of that op's result.
  const RealTable *get(Value value);
  /// The number of a value that has only one.
  std::optional<double> getUniform(Value value);
  /// Takes `value` to be `table`.
  void bind(Value value, RealTable table);
  /// The first op that had constant operands but could not be evaluated.
  Operation *getUnknownOp() const { return unknown; }

private:
  std::optional<RealTable> evaluateTensor(Value value);
  std::optional<RealTable> evaluateScalar(Value value);

  DenseMap<Value, std::unique_ptr<RealTable>> known;
  Operation *unknown = nullptr;
};

} // namespace mlir::qopt

#endif // QOPT_LIB_CONVERSION_INTEGERONLY_CONSTANTVALUES_H
