//===- ExactSums.h - Sums of products that never wrap -----------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef QOPT_LIB_CONVERSION_EXACTSUMS_H
#define QOPT_LIB_CONVERSION_EXACTSUMS_H

#include "Conversion/LinalgBuilder.h"
#include "qopt/Numerics/Scheme.h"

namespace mlir::qopt {

/// Named linalg ops read integers as signed, so this is taken from each code
/// and from its zero point: 128 for `u8`, and else 0.
int32_t getSignShift(Element element);
/// The i32 value of a stored code after that shift; -1 or 1 for `binary`.
Value emitSignedCode(ExprBuilder &b, Value stored, Element element);

/// The loops of a linalg op, renumbered: first one for each dimension of its
/// result, in order, and then the reductions.
class OutputLoops {
public:
  /// The result's map must be a projected permutation.
  explicit OutputLoops(linalg::LinalgOp op);

  linalg::LinalgOp getOp() const { return op; }
  unsigned getRank() const { return rank; }
  unsigned size() const { return extents.size(); }
  auto getReductions() const { return llvm::seq<unsigned>(rank, size()); }
  /// The map from these loops to an operand.
  AffineMap getMap(unsigned operand) const { return maps[operand]; }
  /// The extent of a loop if any operand's type gives it, else dynamic.
  int64_t getExtent(unsigned loop) const { return extents[loop]; }
  /// The number of terms in each sum, or dynamic.
  int64_t getDepth() const;

private:
  linalg::LinalgOp op;
  unsigned rank;
  SmallVector<AffineMap> maps;
  SmallVector<int64_t> extents;
};

/// One operand of an integer contraction.
struct IntegerOperand {
  /// Signed integers, in the shape of the float operand.
  Value codes;
  /// The i32 to take from each, mapped from the result; null for 0.
  MappedTensor zeroPoint;
  /// No code, and no code less its zero point, has a greater magnitude.
  int64_t bound = 0;
};

/// The most products of operands with these bounds that always fit an i32.
int64_t getMaxExactDepth(int64_t lhsBound, int64_t rhsBound);

/// The sums of (lhs - zero point) * (rhs - zero point) of a contraction, in the
/// shape of its result. They are i32, from the op itself on integers, if the
/// worst case fits. Otherwise they are i64, from i32 sums of chunks.
Value buildExactSums(ExprBuilder &b, const OutputLoops &loops,
                     const IntegerOperand &lhs, const IntegerOperand &rhs);

/// The i32 sums of each `block` consecutive products, in a further last
/// dimension. The reductions run in `order`, outermost first. The operands have
/// no zero points, and a block's worst case must fit.
Value buildBlockSums(ExprBuilder &b, const OutputLoops &loops, Value lhs,
                     Value rhs, ArrayRef<unsigned> order, int64_t block);

} // namespace mlir::qopt

#endif // QOPT_LIB_CONVERSION_EXACTSUMS_H
