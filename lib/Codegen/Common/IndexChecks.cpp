//===- IndexChecks.cpp - Asserts on the indices of lookups ----------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// An assertion in the body of a `linalg.generic` keeps the op on one thread and
// out of fusion. So each index that the body looks up gets the first of these
// that applies:
//
//   1. no check, if its range is known to fit;
//   2. one comparison before the op, if it is a loop's counter or is invariant;
//   3. a smaller op before this one, if it depends on only some of the loops,
//      as the row of an embedding does;
//   4. an assertion in the body.
//
//===----------------------------------------------------------------------===//

#include "Codegen/Common/Normalize.h"

#include "Codegen/Common/PassSupport.h"
#include "Conversion/LinalgBuilder.h"
#include "mlir/IR/IRMapping.h"
#include "mlir/Interfaces/InferIntRangeInterface.h"
#include "llvm/ADT/SmallBitVector.h"

using namespace mlir;
using namespace mlir::qopt;

static Value isBelow(ExprBuilder &b, Value index, Value extent) {
  // Unsigned, so that a negative index is too large.
  return b.fold<arith::CmpIOp>(arith::CmpIPredicate::ult, index, extent);
}

static void assertInRange(ExprBuilder &b, Value holds, StringRef name) {
  if (getConstantIntValue(holds).value_or(0) == 0)
    b.make<cf::AssertOp>(holds,
                         ("an index of '" + name + "' is out of range").str());
}

/// The extent of `tensor`, taken outside the regions that `user` is nested in.
static Value getOuterExtent(Value tensor, size_t dim, Operation *user) {
  Operation *outermost =
      tensor.getParentRegion()->findAncestorOpInRegion(*user);
  ExprBuilder b(OpBuilder(outermost), user->getLoc());
  return b.getExtent(tensor, static_cast<int64_t>(dim));
}

namespace {
/// The part of a body that computes one value.
struct BodySlice {
  /// In the order of the body.
  SmallVector<Operation *> ops;
  SmallVector<OpOperand *> inputs;
  llvm::SmallBitVector loops;
};

/// Checks the indices of each `tensor.extract` in the body of a generic.
class LookupChecker {
public:
  LookupChecker(linalg::GenericOp op, StringRef name)
      : op(op), name(name), before(OpBuilder(op), op.getLoc()),
        staticExtents(op.getStaticLoopRanges()) {}
  void run();

private:
  ConstantIntRanges getRange(Value value) const;
  void inferRanges(Operation &inner);
  void check(tensor::ExtractOp extract, size_t dim);
  /// Builds `loopExtents` and `isEmpty`, once.
  void measureLoops();
  /// Fails unless the slice can run alone, and in fewer loops than the op.
  std::optional<BodySlice> getSmallerSlice(Value index);
  void checkApart(const BodySlice &slice, Value index, Value extent);

  linalg::GenericOp op;
  StringRef name;
  ExprBuilder before;
  SmallVector<int64_t> staticExtents;
  SmallVector<Value> loopExtents;
  Value isEmpty;
  DenseMap<Value, ConstantIntRanges> ranges;
  DenseSet<std::tuple<Value, Value, size_t>> checked;
};
} // namespace

ConstantIntRanges LookupChecker::getRange(Value value) const {
  if (auto known = ranges.find(value); known != ranges.end())
    return known->second;
  APInt constant;
  if (matchPattern(value, m_ConstantInt(&constant)))
    return ConstantIntRanges::constant(constant);
  return ConstantIntRanges::maxRange(
      ConstantIntRanges::getStorageBitwidth(value.getType()));
}

/// Upstream's analysis knows nothing of `linalg.index`, so this applies its
/// rules to one op at a time.
void LookupChecker::inferRanges(Operation &inner) {
  if (auto counter = dyn_cast<linalg::IndexOp>(inner)) {
    int64_t extent = staticExtents[counter.getDim()];
    constexpr unsigned bits = IndexType::kInternalStorageBitWidth;
    ranges.try_emplace(
        counter.getResult(),
        ConstantIntRanges::fromSigned(
            APInt(bits, 0), extent > 0 ? APInt(bits, extent - 1)
                                       : APInt::getSignedMaxValue(bits)));
    return;
  }
  auto isInteger = [](Type type) { return type.isIntOrIndex(); };
  auto rule = dyn_cast<InferIntRangeInterface>(inner);
  if (!rule || !isa<arith::ArithDialect>(inner.getDialect()) ||
      !llvm::all_of(inner.getOperandTypes(), isInteger) ||
      !llvm::all_of(inner.getResultTypes(), isInteger))
    return;
  SmallVector<IntegerValueRange> operands;
  for (Value operand : inner.getOperands())
    operands.emplace_back(getRange(operand));
  rule.inferResultRangesFromOptional(
      operands, [&](Value result, const IntegerValueRange &range) {
        if (!range.isUninitialized())
          ranges.try_emplace(result, range.getValue());
      });
}

void LookupChecker::measureLoops() {
  if (isEmpty)
    return;
  isEmpty = before.constant(before.getI1Type(), 0);
  auto loops = cast<linalg::LinalgOp>(op.getOperation());
  for (Range range : loops.createLoopRanges(before, op.getLoc())) {
    loopExtents.push_back(toValue(before, range.size));
    isEmpty = before.bitOr(isEmpty, before.less(loopExtents.back(), 1));
  }
}

std::optional<BodySlice> LookupChecker::getSmallerSlice(Value index) {
  // An assertion that is in the body already may guard an op of the slice.
  if (!op.hasPureTensorSemantics() || !isMemoryEffectFree(op))
    return std::nullopt;
  BodySlice slice{{}, {}, llvm::SmallBitVector(op.getNumLoops())};
  DenseSet<Value> needed = {index};
  auto isNeeded = [&](Value value) { return needed.contains(value); };
  for (Operation &inner : llvm::reverse(*op.getBody())) {
    if (llvm::none_of(inner.getResults(), isNeeded))
      continue;
    if (inner.getNumRegions() != 0)
      return std::nullopt;
    if (auto counter = dyn_cast<linalg::IndexOp>(inner))
      slice.loops.set(counter.getDim());
    needed.insert_range(inner.getOperands());
    slice.ops.push_back(&inner);
  }
  std::reverse(slice.ops.begin(), slice.ops.end());
  if (llvm::any_of(op.getRegionOutputArgs(), isNeeded))
    return std::nullopt;
  for (OpOperand *input : op.getDpsInputOperands()) {
    if (!isNeeded(op.getMatchingBlockArgument(input)))
      continue;
    slice.inputs.push_back(input);
    for (unsigned loop : llvm::seq(op.getNumLoops()))
      if (op.getMatchingIndexingMap(input).isFunctionOfDim(loop))
        slice.loops.set(loop);
  }
  for (auto [loop, extent] : llvm::enumerate(staticExtents))
    if (extent != 1 && !slice.loops[loop])
      return slice;
  return std::nullopt;
}

/// Builds a generic over the loops of `slice` that does nothing but assert. It
/// looks its inputs up, so that its unused result alone gives it its loops and
/// is never dropped.
void LookupChecker::checkApart(const BodySlice &slice, Value index,
                               Value extent) {
  SmallVector<OpFoldResult> sizes;
  for (unsigned loop : slice.loops.set_bits())
    sizes.push_back(getAsOpFoldResult(loopExtents[loop]));
  if (sizes.empty())
    sizes.push_back(before.getIndexAttr(1));
  sizes.front() = getAsOpFoldResult(
      before.select(isEmpty, 0, toValue(before, sizes.front())));

  buildElementwise(
      before, sizes, before.getI8Type(), {}, [&](ExprBuilder &b, ValueRange) {
        SmallVector<OpFoldResult> counters(op.getNumLoops(), b.getIndexAttr(0));
        unsigned next = 0;
        for (unsigned loop : slice.loops.set_bits())
          counters[loop] = b.make<linalg::IndexOp>(next++).getResult();
        IRMapping values;
        for (OpOperand *input : slice.inputs) {
          SmallVector<Value> position;
          for (OpFoldResult part :
               affine::makeComposedFoldedMultiResultAffineApply(
                   b, b.getLoc(), op.getMatchingIndexingMap(input), counters))
            position.push_back(toValue(b, part));
          values.map(op.getMatchingBlockArgument(input),
                     op.isScalar(input)
                         ? input->get()
                         : b.make<tensor::ExtractOp>(input->get(), position));
        }
        for (Operation *inner : slice.ops) {
          if (auto counter = dyn_cast<linalg::IndexOp>(inner))
            values.map(counter.getResult(),
                       toValue(b, counters[counter.getDim()]));
          else
            b.clone(*inner, values);
        }
        assertInRange(b, isBelow(b, values.lookup(index), extent), name);
        return b.constant(b.getI8Type(), 0);
      });
}

void LookupChecker::check(tensor::ExtractOp extract, size_t dim) {
  Value table = extract.getTensor();
  Value index = extract.getIndices()[dim];
  int64_t known = extract.getTensor().getType().getDimSize(dim);
  if ((ShapedType::isStatic(known) && getRange(index).umax().ult(known)) ||
      !checked.insert({table, index, dim}).second)
    return;

  Value extent = getOuterExtent(table, dim, extract);
  if (table.getParentBlock() != op.getBody()) {
    measureLoops();
    Value fits;
    if (index.getParentBlock() != op.getBody())
      fits = isBelow(before, index, extent);
    else if (auto counter = index.getDefiningOp<linalg::IndexOp>())
      fits = before.fold<arith::CmpIOp>(arith::CmpIPredicate::ule,
                                        loopExtents[counter.getDim()], extent);
    if (fits)
      return assertInRange(before, before.bitOr(isEmpty, fits), name);
    if (std::optional<BodySlice> slice = getSmallerSlice(index))
      return checkApart(*slice, index, extent);
  }
  ExprBuilder inside(OpBuilder(extract), extract.getLoc());
  assertInRange(inside, isBelow(inside, index, extent), name);
}

void LookupChecker::run() {
  for (Operation &inner : *op.getBody()) {
    inferRanges(inner);
    if (auto extract = dyn_cast<tensor::ExtractOp>(inner))
      for (size_t dim : llvm::seq(extract.getIndices().size()))
        check(extract, dim);
  }
}

void qopt::emitLookupChecks(linalg::GenericOp op, StringRef name) {
  if (!op.getBody()->getOps<tensor::ExtractOp>().empty())
    LookupChecker(op, name).run();
}

static void checkElement(ExprBuilder &b, Operation *op, Value tensor,
                         MutableOperandRange indices) {
  for (auto [dim, index] : llvm::enumerate(indices)) {
    Value inside = isBelow(b, index.get(), getOuterExtent(tensor, dim, op));
    assertInRange(b, inside, op->getName().getStringRef());
    // The op has no side effect, so a pass may move it ahead of its assertion.
    index.set(b.select(inside, index.get(), 0));
  }
}

void qopt::emitIndexChecks(RewriterBase &rewriter, Operation *op) {
  ExprBuilder b(rewriter, op->getLoc());
  if (auto generic = dyn_cast<linalg::GenericOp>(op)) {
    emitLookupChecks(generic, tensor::ExtractOp::getOperationName());
  } else if (auto extract = dyn_cast<tensor::ExtractOp>(op)) {
    if (!isa<linalg::GenericOp>(op->getParentOp()))
      checkElement(b, op, extract.getTensor(), extract.getIndicesMutable());
  } else if (auto insert = dyn_cast<tensor::InsertOp>(op)) {
    checkElement(b, op, insert.getDest(), insert.getIndicesMutable());
  } else if (auto dim = dyn_cast<tensor::DimOp>(op)) {
    auto type = dyn_cast<RankedTensorType>(dim.getSource().getType());
    int64_t known = dim.getConstantIndex().value_or(-1);
    if (type && (known < 0 || known >= type.getRank()))
      assertInRange(b, isBelow(b, dim.getIndex(), b.index(type.getRank())),
                    op->getName().getStringRef());
  }
}
