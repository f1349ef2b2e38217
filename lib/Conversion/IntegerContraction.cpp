//===- IntegerContraction.cpp - Layers on their codes ---------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Conversion/IntegerContraction.h"

#include "Conversion/CodedOperand.h"
#include "Conversion/OpLowering.h"
#include "Conversion/Retype.h"
#include "Dialect/Folding.h"
#include "Support/Errors.h"
#include "qopt/Conversion/Integers.h"
#include "qopt/Model/Contraction.h"

#include <numeric>

using namespace mlir;
using namespace mlir::qopt;

/// How many terms to sum between scalings: 0 for all, or else the greatest
/// number that divides the blocks of both operands and whose sum fits an i32.
static llvm::Expected<int64_t> chooseBlock(CodedOperand &lhs,
                                           CodedOperand &rhs) {
  if (llvm::Error error = lhs.locateParams())
    return withContext("first operand", std::move(error));
  if (llvm::Error error = rhs.locateParams())
    return withContext("second operand", std::move(error));
  int64_t common = std::gcd(lhs.getBlock(), rhs.getBlock());
  if (common == 0)
    return 0;
  int64_t block = std::min(
      common, getMaxExactDepth(lhs.getCenteredBound(), rhs.getCenteredBound()));
  while (common % block != 0)
    --block;
  if (block == 1 ||
      (lhs.getBlock() && rhs.getBlock() && lhs.getOrder() != rhs.getOrder()))
    return makeError("the blocks of its operands do not line up");
  return block;
}

Value qopt::scaleSums(ExprBuilder &b, Value sums, MappedTensor lhsScales,
                      MappedTensor rhsScales, Value init) {
  auto addScaled = [](ExprBuilder &b, ValueRange args) {
    Value lhs = emitWiden(b, args[1]);
    Value scale = b.mul(lhs, emitWiden(b, args[2]));
    Value term = b.mul(b.toFloat(args[0]), scale);
    return b.add(emitWiden(b, args[3]), term);
  };
  auto type = cast<RankedTensorType>(init.getType());
  Type element = type.getElementType();
  MappedTensor input = identity(sums);
  // As an input, a bias can be fused, and need not be stored for each element.
  if (input.map.getNumDims() == type.getRank())
    return buildElementwiseLike(
        b, init, element, {input, lhsScales, rhsScales, identity(init)},
        [&](ExprBuilder &b, ValueRange args) {
          return emitNarrow(b, addScaled(b, args), element);
        });

  if (!element.isF32())
    init = buildMap(b, init, b.getF32Type(), emitWiden);
  Value result =
      buildGeneric(b, {input, lhsScales, rhsScales},
                   {{init, input.map.getSliceMap(0, type.getRank())}},
                   [&](ExprBuilder &b, ValueRange args) {
                     return SmallVector<Value>{addScaled(b, args)};
                   })
          .getResult(0);
  if (element.isF32())
    return result;
  return buildMap(b, result, element, [&](ExprBuilder &b, Value sum) {
    return emitNarrow(b, sum, element);
  });
}

LogicalResult
qopt::convertContraction(RewriterBase &rewriter, Operation *op,
                         function_ref<void(const Twine &)> explain) {
  if (!Contraction::match(op, 1) && !Contraction::match(op, 0))
    return failure();
  if (llvm::any_of(op->getOperandTypes(), [](Type type) {
        return llvm::is_contained(cast<ShapedType>(type).getShape(), 0);
      }))
    return failure();
  OutputLoops loops(cast<linalg::LinalgOp>(op));
  std::optional<CodedOperand> lhs = CodedOperand::trace(loops, 0);
  std::optional<CodedOperand> rhs = CodedOperand::trace(loops, 1);
  if (!lhs || !rhs)
    return failure();
  Value init = op->getOperand(2);
  if (!getFloatFormat(getElementTypeOrSelf(init))) {
    explain("its result is not f32, f16 or bf16");
    return failure();
  }
  llvm::Expected<int64_t> block = chooseBlock(*lhs, *rhs);
  if (!block) {
    explain(toString(block.takeError()));
    return failure();
  }

  // The decoders may go, but what they require of dynamic extents stays.
  emitShapeChecks(rewriter, lhs->getDecoder());
  emitShapeChecks(rewriter, rhs->getDecoder());
  rewriter.setInsertionPoint(op);
  ExprBuilder b(rewriter, op->getLoc());
  IntegerOperand x = lhs->buildCodes(b, /*center=*/*block != 0);
  IntegerOperand y = rhs->buildCodes(b, /*center=*/*block != 0);
  Value sums =
      *block == 0
          ? buildExactSums(b, loops, x, y)
          : buildBlockSums(b, loops, x.codes, y.codes,
                           (lhs->getBlock() ? lhs : rhs)->getOrder(), *block);
  replaceWithCasts(
      rewriter, op,
      scaleSums(b, sums, lhs->getScales(*block), rhs->getScales(*block), init));
  return success();
}

namespace {
struct IntegerContractionPattern : OpInterfaceRewritePattern<linalg::LinalgOp> {
  using OpInterfaceRewritePattern::OpInterfaceRewritePattern;

  LogicalResult matchAndRewrite(linalg::LinalgOp op,
                                PatternRewriter &rewriter) const override {
    return convertContraction(rewriter, op, [&](const Twine &reason) {
      (void)rewriter.notifyMatchFailure(op, reason);
    });
  }
};
} // namespace

void qopt::populateIntegerContractionPatterns(RewritePatternSet &patterns,
                                              PatternBenefit benefit) {
  patterns.add<IntegerContractionPattern>(patterns.getContext(), benefit);
}
