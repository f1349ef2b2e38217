//===- UniformTypes.h - Upstream's uniform types as schemes -----*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef QOPT_LIB_CONVERSION_QUANT_UNIFORMTYPES_H
#define QOPT_LIB_CONVERSION_QUANT_UNIFORMTYPES_H

#include "mlir/Dialect/Quant/IR/QuantTypes.h"
#include "qopt/Dialect/QOpt.h"

#include <vector>

namespace mlir::qopt {

/// The per-tensor, per-axis or sub-channel type that `type` is or holds as its
/// elements, or null.
quant::QuantizedType getUniformType(Type type);

/// `type` with each uniform type in it replaced by a signless integer.
Type getStorageType(Type type);

/// `value` as `type`, where one has the quant types and the other their
/// storage. A cast the other way is looked through.
Value castStorage(OpBuilder &builder, Location loc, Value value, Type type);

/// The parameters of a uniform type, laid out as qopt's ops take them.
struct UniformParams {
  /// `type` is a uniform type, or a ranked tensor of one that a cast verified.
  static UniformParams get(Type type);

  /// The scheme with these codes, or a clause that says why there is none.
  llvm::Expected<Scheme> getScheme(Rounding rounding) const;

  quant::QuantizedType type;
  Granularity granularity;
  SmallVector<int64_t> shape;
  std::vector<double> scales;
  std::vector<int64_t> zeroPoints;
};

/// The type of the codes of `op`, or a clause that says why there is none.
llvm::Expected<quant::QuantizedType> getQuantType(ScaledOpInterface op);

/// Gives `to` the discardable attributes of `from` that are not qopt's.
void copyForeignAttrs(Operation *from, Operation *to);

} // namespace mlir::qopt

#endif // QOPT_LIB_CONVERSION_QUANT_UNIFORMTYPES_H
