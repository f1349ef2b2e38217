//===- RealTable.cpp - Numbers known at compile time ----------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Conversion/IntegerOnly/RealTable.h"

#include "mlir/IR/BuiltinTypes.h"

#include <cmath>

using namespace mlir;
using namespace mlir::qopt;

RealTable::RealTable(ArrayRef<int64_t> shape, std::vector<double> values)
    : shape(shape), values(std::move(values)) {
  if (!llvm::all_equal(this->values))
    return;
  this->shape.clear();
  this->values.resize(1);
}

RealTable
RealTable::generate(ArrayRef<int64_t> shape,
                    function_ref<double(ArrayRef<int64_t>)> getValue) {
  std::vector<double> values(ShapedType::getNumElements(shape));
  SmallVector<int64_t> indices(shape.size(), 0);
  for (double &value : values) {
    value = getValue(indices);
    for (size_t dim = shape.size(); dim-- > 0 && ++indices[dim] == shape[dim];)
      indices[dim] = 0;
  }
  return {shape, std::move(values)};
}

RealTable RealTable::combine(ArrayRef<RealTable> tables,
                             function_ref<double(ArrayRef<double>)> function) {
  SmallVector<int64_t> shape;
  for (const RealTable &table : tables) {
    shape.resize(std::max(shape.size(), table.shape.size()), 1);
    for (auto [extent, other] : llvm::zip(shape, table.shape))
      extent = std::max(extent, other);
  }
  SmallVector<double> operands(tables.size());
  return generate(shape, [&](ArrayRef<int64_t> indices) {
    for (auto [operand, table] : llvm::zip_equal(operands, tables))
      operand = table.at(indices);
    return function(operands);
  });
}

double RealTable::at(ArrayRef<int64_t> indices) const {
  int64_t offset = 0;
  for (auto [extent, index] : llvm::zip_first(shape, indices))
    offset = offset * extent + (extent == 1 ? 0 : index);
  return values[offset];
}

bool RealTable::isFinite() const {
  return llvm::all_of(values, [](double x) { return std::isfinite(x); });
}

double RealTable::getMagnitude() const {
  double magnitude = 0;
  for (double value : values)
    if (std::isfinite(value))
      magnitude = std::max(magnitude, std::abs(value));
  return magnitude;
}

RealTable RealTable::remap(AffineMap map) const {
  if (isUniform() || map.isIdentity())
    return *this;
  SmallVector<int64_t> extents(map.getNumDims(), 1);
  for (auto [expr, extent] : llvm::zip_equal(map.getResults(), shape))
    if (auto loop = dyn_cast<AffineDimExpr>(expr))
      extents[loop.getPosition()] = extent;
  SmallVector<int64_t> own(shape.size(), 0);
  return generate(extents, [&](ArrayRef<int64_t> indices) {
    for (auto [index, expr] : llvm::zip_equal(own, map.getResults()))
      if (auto loop = dyn_cast<AffineDimExpr>(expr))
        index = indices[loop.getPosition()];
    return at(own);
  });
}

RealTable qopt::operator+(const RealTable &lhs, const RealTable &rhs) {
  return RealTable::combine({lhs, rhs},
                            [](ArrayRef<double> x) { return x[0] + x[1]; });
}

RealTable qopt::operator*(const RealTable &lhs, const RealTable &rhs) {
  return RealTable::combine({lhs, rhs},
                            [](ArrayRef<double> x) { return x[0] * x[1]; });
}
