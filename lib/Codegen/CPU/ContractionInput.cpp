//===- ContractionInput.cpp - Readies the other operand -------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Codegen/CPU/ContractionInput.h"

#include "Target/Tiling.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"

using namespace mlir;
using namespace mlir::qopt;

/// The reduction loops that `expr` depends on.
static SmallVector<unsigned> getReductions(AffineExpr expr,
                                           const LoopSpace &space) {
  return llvm::filter_to_vector(
      llvm::seq<unsigned>(space.parallel, space.extents.size()),
      [&](unsigned loop) { return expr.isFunctionOfDim(loop); });
}

/// `map` on `kept` of its loops and `extra` new ones, with `replacements` for
/// the loops from `kept` on.
static AffineMap substitute(AffineMap map, unsigned kept, unsigned extra,
                            ArrayRef<AffineExpr> replacements) {
  SmallVector<AffineExpr> dims(kept);
  bindDimsList(map.getContext(), MutableArrayRef(dims));
  llvm::append_range(dims, replacements);
  dims.resize(map.getNumDims(), getAffineConstantExpr(0, map.getContext()));
  return map.replaceDimsAndSymbols(dims, {}, kept + extra, 0);
}

std::optional<QuantizedInput> QuantizedInput::match(MappedTensor input,
                                                    const LoopSpace &space) {
  auto op = input.tensor.getDefiningOp<DequantizeOp>();
  if (!op)
    return std::nullopt;
  Element element = op.getScheme().getFormat().element;
  if (!element.isInteger() || element.bits > 8)
    return std::nullopt;

  QuantizedInput result{op, {}, 0};
  MLIRContext *context = op.getContext();
  SmallVector<AffineExpr> indices;
  for (auto [expr, size, extent] : llvm::zip_equal(
           input.map.getResults(),
           op.getScheme().getGranularity().getTile(op.getType().getRank()),
           op.getType().getShape())) {
    if (size == Granularity::kWhole)
      continue;
    if (ShapedType::isStatic(extent) && extent <= size) {
      indices.push_back(getAffineConstantExpr(0, context));
    } else if (getReductions(expr, space).empty()) {
      indices.push_back(expr.floorDiv(size));
    } else if (space.getReductions().size() == 1 && isa<AffineDimExpr>(expr)) {
      // The first reduction loop has the position that the block will have.
      indices.push_back(expr);
      result.block = size;
    } else {
      return std::nullopt;
    }
  }
  result.paramMap = AffineMap::get(space.parallel + 1, 0, indices, context);
  return result;
}

std::optional<CodedOperand> qopt::traceWholeSums(const OutputLoops &loops,
                                                 unsigned index) {
  std::optional<CodedOperand> operand = CodedOperand::trace(loops, index);
  if (!operand || !isa<DequantizeOp>(operand->getDecoder()) ||
      ShapedType::isDynamic(loops.getDepth()) ||
      loops.getDepth() > kMaxExactDepth ||
      llvm::errorToBool(operand->locateParams()) || operand->getBlock() != 0)
    return std::nullopt;
  return operand;
}

SmallVector<int64_t>
qopt::getChannelsLastOrder(const Contraction &contraction) {
  ArrayRef<AffineExpr> exprs = contraction.getInputMap().getResults();
  auto getClass = [&](int64_t dim) {
    if (llvm::none_of(contraction.reductions, [&](unsigned loop) {
          return exprs[dim].isFunctionOfDim(loop);
        }))
      return 0;
    return isa<AffineDimExpr>(exprs[dim]) ? 2 : 1;
  };
  auto order = llvm::to_vector(llvm::seq<int64_t>(exprs.size()));
  llvm::sort(order, [&](int64_t x, int64_t y) {
    return std::pair(getClass(x), x) < std::pair(getClass(y), y);
  });
  return order;
}

/// Pads `input` so that whole groups can be read from its last run. What they
/// hold beyond the run meets weights of 0.
static void addSlack(ExprBuilder &b, RunInput &input, int64_t group) {
  int64_t slack = -getConstantIntValue(input.run).value_or(0) & (group - 1);
  if (slack == 0)
    return;
  auto type = cast<RankedTensorType>(input.tensor.getType());
  int64_t dim = type.getRank() - input.runRank;
  int64_t step =
      ShapedType::getNumElements(type.getShape().drop_front(dim + 1));
  Value extent = b.add(b.getExtent(input.tensor, dim),
                       llvm::divideCeilSigned(slack, step));
  // With the value of a pad just before it, the two pads will merge.
  Value source = input.tensor;
  if (auto transpose = source.getDefiningOp<linalg::TransposeOp>())
    source = transpose.getInput();
  auto earlier = source.getDefiningOp<tensor::PadOp>();
  Value value = earlier ? getPaddingValue(earlier) : Value();
  input.tensor =
      buildPadded(b, input.tensor, dim, extent, value ? Term(value) : 0);
}

RunInput qopt::cutIntoRuns(ExprBuilder &b, MappedTensor input,
                           const LoopSpace &space, int64_t group) {
  RunInput result{input.tensor, {}, {}, b.index(1), 0};
  ArrayRef<int64_t> shape = cast<ShapedType>(input.tensor.getType()).getShape();
  unsigned first = space.extents.size();
  for (auto [expr, extent] :
       llvm::reverse(llvm::zip_equal(input.map.getResults(), shape))) {
    // The run goes on if the next loop out steps by one along this dimension
    // ...
    AffineExpr loop = b.getAffineDimExpr(first - 1);
    if (getReductions(expr, space) != SmallVector<unsigned>{first - 1} ||
        simplifyAffineExpr(expr - loop, space.extents.size(), 0)
            .isFunctionOfDim(first - 1))
      break;
    --first;
    ++result.runRank;
    result.run = b.mul(result.run, toValue(b, space.extents[first]));
    // ... and can go further if that loop covers the dimension.
    if (expr != loop || ShapedType::isDynamic(extent))
      break;
  }
  result.runRank = std::max<int64_t>(result.runRank, 1);
  for (unsigned loop : llvm::seq(space.parallel, first))
    result.segments.push_back(toValue(b, space.extents[loop]));
  result.map = substitute(input.map, first, 0, {});
  addSlack(b, result, group);
  return result;
}

void qopt::flattenToBlocks(ExprBuilder &b, MappedTensor &input,
                           LoopSpace &space, int64_t block) {
  if (space.getReductions().size() > 1 ||
      input.map.getResults().back() != b.getAffineDimExpr(space.parallel)) {
    Value windows = buildElementwise(
        b, space.extents, getElementTypeOrSelf(input.tensor), input,
        [](ExprBuilder &, ValueRange args) { return args[0]; });
    input = identity(buildCollapsed(b, windows, space.parallel,
                                    space.getReductions().size()));
  }
  int64_t last = input.map.getNumResults() - 1;
  Value depth = b.mul(b.ceilDiv(b.getExtent(input.tensor, last), block), block);
  input.tensor = buildPadded(b, input.tensor, last, depth, 0);
  space.extents.resize(space.parallel);
  space.extents.push_back(getAsOpFoldResult(depth));
}

RunInput qopt::cutIntoBlocks(ExprBuilder &b, MappedTensor input,
                             const LoopSpace &space, int64_t block,
                             int64_t group) {
  AffineExpr start = b.getAffineDimExpr(space.parallel) * block;
  RunInput result{input.tensor,
                  substitute(input.map, space.parallel, 1, start),
                  {b.div(toValue(b, space.extents.back()), block)},
                  b.index(block)};
  addSlack(b, result, group);
  return result;
}

Value qopt::sumInput(ExprBuilder &b, MappedTensor input, const LoopSpace &space,
                     int64_t block, bool isSigned, int32_t factor) {
  // The loops are [groups, rows, block, the reduction within a block].
  SmallVector<OpFoldResult> window(space.getReductions());
  SmallVector<OpFoldResult> sizes(
      ArrayRef(space.extents).drop_back(window.size()));
  sizes.push_back(b.getIndexAttr(1));
  unsigned loops = space.extents.size() + 1;
  AffineMap windowMap =
      AffineMap::getMinorIdentityMap(loops, window.size(), b.getContext());
  SmallVector<AffineExpr> reductions(windowMap.getResults());
  if (block != 0) {
    sizes.back() = getAsOpFoldResult(b.div(toValue(b, window[0]), block));
    window[0] = b.getIndexAttr(block);
    reductions[0] = b.getAffineDimExpr(space.parallel) * block + reductions[0];
  }
  Type i32 = b.getI32Type();
  MappedTensor shape{buildEmpty(b, window, i32), windowMap};
  MappedTensor sums{
      buildFilled(b, sizes, i32, 0),
      b.getMultiDimIdentityMap(loops).getMajorSubMap(sizes.size())};
  input.map =
      substitute(input.map, space.parallel, window.size() + 1, reductions);
  return buildGeneric(b, {input, shape}, sums,
                      [&](ExprBuilder &b, ValueRange args) {
                        Value term =
                            b.mul(b.resize(args[0], i32, isSigned), factor);
                        return SmallVector<Value>{b.add(args[2], term)};
                      })
      .getResult(0);
}
