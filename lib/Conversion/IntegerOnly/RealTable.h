//===- RealTable.h - Numbers known at compile time --------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef QOPT_LIB_CONVERSION_INTEGERONLY_REALTABLE_H
#define QOPT_LIB_CONVERSION_INTEGERONLY_REALTABLE_H

#include "mlir/IR/AffineMap.h"

#include <vector>

namespace mlir::qopt {

/// A number for each element of a tensor. Along a dimension of extent 1 it does
/// not vary, and a table that does not vary at all has no dimensions.
class RealTable {
public:
  // NOLINTNEXTLINE(google-explicit-constructor): a number is a uniform table.
  RealTable(double value = 0) : values{value} {}
  /// Takes row-major `values`.
  RealTable(ArrayRef<int64_t> shape, std::vector<double> values);

  static RealTable generate(ArrayRef<int64_t> shape,
                            function_ref<double(ArrayRef<int64_t>)> getValue);
  /// `function` of the corresponding numbers of `tables`.
  static RealTable combine(ArrayRef<RealTable> tables,
                           function_ref<double(ArrayRef<double>)> function);

  bool isUniform() const { return shape.empty(); }
  /// Whether every number is `value`.
  bool is(double value) const { return isUniform() && front() == value; }
  double front() const { return values.front(); }
  ArrayRef<int64_t> getShape() const { return shape; }
  ArrayRef<double> getValues() const { return values; }
  double at(ArrayRef<int64_t> indices) const;
  bool isFinite() const;
  /// The greatest magnitude of a finite number.
  double getMagnitude() const;

  /// The table as seen from the loops of `map`, whose results are loops or 0.
  RealTable remap(AffineMap map) const;

private:
  SmallVector<int64_t> shape;
  std::vector<double> values;
};

RealTable operator+(const RealTable &lhs, const RealTable &rhs);
RealTable operator*(const RealTable &lhs, const RealTable &rhs);

} // namespace mlir::qopt

#endif // QOPT_LIB_CONVERSION_INTEGERONLY_REALTABLE_H
