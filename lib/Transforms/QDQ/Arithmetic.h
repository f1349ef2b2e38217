//===- Arithmetic.h - Reads spelled-out quantization ------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef QOPT_LIB_TRANSFORMS_QDQ_ARITHMETIC_H
#define QOPT_LIB_TRANSFORMS_QDQ_ARITHMETIC_H

#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "qopt/Numerics/Scalar.h"

#include <vector>

namespace mlir::qopt::qdq {

enum class Direction : uint8_t { Quantize, Dequantize };

/// A `linalg.generic` in the terms of `qopt.quantize` or `qopt.dequantize`.
struct Arithmetic {
  Direction direction = Direction::Quantize;
  Value input;
  /// Per tensor or per axis. Unlike the dialect's schemes, it may have signed
  /// 32-bit codes, which biases and sums have.
  Scheme scheme;
  std::vector<QParams> params;

  bool hasWideCodes() const { return scheme.format.element.bits == 32; }
};

/// What `op` appears to do, if it scales floats and converts them to integers,
/// or the reverse.
std::optional<Direction> getDirection(linalg::GenericOp op);

/// Reads `op`, which appears to go in `direction`. Fails with a clause such as
/// "its scale is not constant" unless the result has the same bits as `op`
/// wherever those are defined.
llvm::Expected<Arithmetic> readArithmetic(linalg::GenericOp op,
                                          Direction direction);

/// The simplest format that has `range`, or by default all the codes of
/// `element`, and can hold the zero points of `params`.
Format chooseFormat(Element element, ArrayRef<QParams> params,
                    std::optional<CodeRange> range = std::nullopt);

} // namespace mlir::qopt::qdq

#endif // QOPT_LIB_TRANSFORMS_QDQ_ARITHMETIC_H
