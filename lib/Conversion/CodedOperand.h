//===- CodedOperand.h - The codes behind a float operand --------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef QOPT_LIB_CONVERSION_CODEDOPERAND_H
#define QOPT_LIB_CONVERSION_CODEDOPERAND_H

#include "Conversion/ExactSums.h"
#include "qopt/Dialect/QOpt.h"

namespace mlir::qopt {

/// An input of a contraction that is dequantized, and then perhaps moved.
class CodedOperand {
public:
  /// Finds the `qopt.dequantize` or `qopt.fake_quantize` of input `index`.
  static std::optional<CodedOperand> trace(const OutputLoops &loops,
                                           unsigned index);

  /// Works out which parameters each product reads. Fails with a clause that
  /// says why the operand cannot take part in integer sums.
  llvm::Error locateParams();

  ScaledOpInterface getDecoder() const { return decoder; }
  /// How many consecutive terms of a sum share parameters; 0 if all do.
  int64_t getBlock() const { return block; }
  /// For a blocked operand, the order in which its terms are consecutive.
  ArrayRef<unsigned> getOrder() const { return order; }
  /// The greatest magnitude of a code less its zero point.
  int64_t getCenteredBound() const;

  /// Builds the operand on integers. With `center`, the zero point is taken
  /// from the codes, which may then need 16 bits.
  IntegerOperand buildCodes(ExprBuilder &b, bool center) const;
  /// The scales, mapped from the result. Unless `summed` is 0, the map has a
  /// further loop, over blocks of that size.
  MappedTensor getScales(int64_t summed) const;

private:
  CodedOperand(const OutputLoops &loops, unsigned index)
      : loops(&loops), index(index) {}
  AffineExpr getSourceIndex(unsigned dim) const;
  bool findOrder(AffineExpr position);

  const OutputLoops *loops;
  unsigned index;
  mutable ScaledOpInterface decoder;
  /// The ops that move the decoded values, last first.
  SmallVector<Operation *> chain;
  /// For each dimension of the parameters its index, or null for the block's.
  SmallVector<AffineExpr> paramIndices;
  int64_t block = 0;
  SmallVector<unsigned> order;
};

} // namespace mlir::qopt

#endif // QOPT_LIB_CONVERSION_CODEDOPERAND_H
