//===- FloatForms.h - What float ops compute --------------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef QOPT_LIB_CONVERSION_INTEGERONLY_FLOATFORMS_H
#define QOPT_LIB_CONVERSION_INTEGERONLY_FLOATFORMS_H

#include "Conversion/IntegerOnly/ConstantValues.h"

#include <limits>

namespace mlir::qopt {

inline constexpr double kUnbounded = std::numeric_limits<double>::infinity();

bool isFloatTensor(Type type);

/// Turns the elementwise arith and math ops on float tensors into linalg.
void wrapElementwiseOps(Operation *root);

/// The bounds of a clamp.
struct ClampLimits {
  double low = -kUnbounded;
  double high = kUnbounded;

  bool isUnbounded() const { return low == -kUnbounded && high == kUnbounded; }
  /// The clamp that is this one followed by `next`.
  ClampLimits then(ClampLimits next) const;
};

struct Clamp {
  Value operand;
  ClampLimits limits;
};

enum class PoolKind : uint8_t { Max, Min, Sum };

/// The kind of a linalg op that combines the elements of its first operand over
/// a window or along axes, and does nothing else.
std::optional<PoolKind> getPoolKind(Operation *op);

/// The values of which each element of the result of `op` is a copy: those that
/// it moves, or the input and the initial value of a max or min pool.
SmallVector<Value> getSelectedValues(Operation *op);

/// The widest of the static per-tensor integer quantizers that see all of
/// `value`, perhaps padded or reshaped; null if there is none.
ScaledOpInterface findQuantizer(Value value);

/// Recognizes elementwise functions, which may be spread over several ops.
class FloatForms {
public:
  /// A tensor as one function of each element of `source`.
  struct Function {
    Value source;
    /// Whether it is more than scaling, shifting and clamping.
    bool needsTable = false;
  };

  ConstantValues &getConstants() { return constants; }

  /// A scalar that is another, limited by uniform constants.
  std::optional<Clamp> matchScalarClamp(Value value);
  /// The same for a tensor.
  std::optional<Clamp> matchClamp(Value value);
  /// The operands of an elementwise op that it reads and that are not constant.
  SmallVector<OpOperand *> getVariables(linalg::LinalgOp op);
  /// Follows `value` as far back as it is such a function.
  Function getFunction(Value value);

private:
  bool isAffineOrClamp(Value scalar);
  Function findFunction(Value value);

  ConstantValues constants;
  DenseMap<Value, Function> functions;
};

} // namespace mlir::qopt

#endif // QOPT_LIB_CONVERSION_INTEGERONLY_FLOATFORMS_H
