//===- Decompose.cpp - Rewrites ops as simpler ones -----------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Codegen/Common/Normalize.h"

#include "Codegen/Common/PassSupport.h"
#include "Conversion/ElementMath.h"
#include "Conversion/LinalgBuilder.h"
#include "mlir/Dialect/Linalg/Transforms/Transforms.h"
#include "qopt/Model/Contraction.h"

using namespace mlir;
using namespace mlir::qopt;

/// Spells a reshape as a collapse and an expansion, which other ops see
/// through.
static LogicalResult decomposeReshape(RewriterBase &rewriter,
                                      tensor::ReshapeOp op) {
  auto from = dyn_cast<RankedTensorType>(op.getSource().getType());
  auto to = dyn_cast<RankedTensorType>(op.getType());
  if (!from || !to)
    return failure();
  ExprBuilder b(rewriter, op.getLoc());
  SmallVector<OpFoldResult> sizes;
  Value count = b.index(1);
  for (auto [dim, extent] : llvm::enumerate(to.getShape())) {
    Value position = b.index(static_cast<int64_t>(dim));
    Value size =
        ShapedType::isStatic(extent)
            ? b.index(extent)
            : b.resize(b.fold<tensor::ExtractOp>(op.getShape(), position),
                       b.getIndexType());
    sizes.push_back(getAsOpFoldResult(size));
    count = b.mul(count, size);
  }
  assertValidSizes(b, op, sizes);
  Value flat = from.getRank() == 0
                   ? Value()
                   : buildCollapsed(b, op.getSource(), 0, from.getRank());
  b.make<cf::AssertOp>(b.equal(flat ? b.getExtent(flat, 0) : b.index(1), count),
                       "'tensor.reshape' changes the number of elements");
  if (from.getRank() == 0 || to.getRank() == 0)
    return failure();
  int64_t known = getConstantIntValue(count).value_or(ShapedType::kDynamic);
  if (from.hasStaticShape() && ShapedType::isStatic(known) &&
      known != from.getNumElements())
    return failure();
  flat = buildCast(b, flat, from.clone(known));
  rewriter.replaceOp(op, buildCast(b, buildExpanded(b, flat, 0, sizes), to));
  return success();
}

/// Spells a gather as a generic that extracts each element.
static LogicalResult decomposeGather(RewriterBase &rewriter,
                                     tensor::GatherOp op) {
  ExprBuilder b(rewriter, op.getLoc());
  ArrayRef<int64_t> gathered = op.getGatherDims();
  SmallVector<OpFoldResult> extents = getSizes(b, op.getSource());
  SmallVector<OpFoldResult> sizes = getSizes(b, op.getIndices());
  sizes.pop_back();
  size_t batch = sizes.size();
  bool keepsRank = op.getType().getShape().size() == batch + extents.size();
  SmallVector<size_t> loops;
  for (auto [dim, extent] : llvm::enumerate(extents)) {
    loops.push_back(sizes.size());
    if (!llvm::is_contained(gathered, dim))
      sizes.push_back(extent);
    else if (keepsRank)
      sizes.push_back(b.getIndexAttr(1));
  }
  SmallVector<MappedTensor> coordinates;
  AffineMap batchMap =
      b.getMultiDimIdentityMap(sizes.size()).getSliceMap(0, batch);
  for (size_t i : llvm::seq(gathered.size()))
    coordinates.push_back(
        {op.getIndices(),
         batchMap.insertResult(b.getAffineConstantExpr(static_cast<int64_t>(i)),
                               batch)});

  Value result = buildElementwise(
      b, sizes, op.getType().getElementType(), coordinates,
      [&](ExprBuilder &b, ValueRange args) -> Value {
        SmallVector<Value> indices;
        for (auto [dim, loop] : llvm::enumerate(loops)) {
          size_t position = llvm::find(gathered, dim) - gathered.begin();
          indices.push_back(position == gathered.size()
                                ? b.make<linalg::IndexOp>(loop)
                                : b.resize(args[position], b.getIndexType()));
        }
        return b.make<tensor::ExtractOp>(op.getSource(), indices);
      });
  emitLookupChecks(result.getDefiningOp<linalg::GenericOp>(),
                   op.getOperationName());
  rewriter.replaceOp(op, buildCast(b, result, op.getType()));
  return success();
}

/// Makes an f16 or bf16 contraction sum in f32 and round once, as the
/// frameworks that export such ops do.
static LogicalResult widenAccumulator(RewriterBase &rewriter,
                                      linalg::LinalgOp op) {
  auto isNarrow = [](Type type) {
    return isa<Float16Type, BFloat16Type>(getElementTypeOrSelf(type));
  };
  if (!llvm::all_of(op->getOperandTypes(), isNarrow) ||
      !(Contraction::match(op, 0) || Contraction::match(op, 1)))
    return failure();
  ExprBuilder b(rewriter, op.getLoc());
  Type f32 = b.getF32Type();
  SmallVector<AffineMap> maps = op.getIndexingMapsArray();
  Value init = op->getOperand(2);
  Value sums =
      buildGeneric(b,
                   {{op->getOperand(0), maps[0]}, {op->getOperand(1), maps[1]}},
                   {{buildMap(b, init, f32, emitWiden), maps[2]}},
                   [&](ExprBuilder &b, ValueRange args) {
                     Value x = b.make<arith::ExtFOp>(f32, args[0]);
                     Value y = b.make<arith::ExtFOp>(f32, args[1]);
                     return SmallVector<Value>{b.add(args[2], b.mul(x, y))};
                   })
          .getResult(0);
  Type element = getElementTypeOrSelf(init);
  Value result = buildMap(b, sums, element, [&](ExprBuilder &b, Value sum) {
    return emitNarrow(b, sum, element);
  });
  rewriter.replaceOp(op, buildCast(b, result, init.getType()));
  return success();
}

/// Upstream makes several ops of a pack or an unpack, each of which assumes
/// something of its extents.
static LogicalResult decomposeRelayout(RewriterBase &rewriter, Operation *op) {
  Block *block = op->getBlock();
  Operation *previous = op->getPrevNode();
  Operation *next = op->getNextNode();
  auto pack = dyn_cast<linalg::PackOp>(op);
  if (pack ? failed(linalg::lowerPack(rewriter, pack))
           : failed(linalg::lowerUnPack(rewriter, cast<linalg::UnPackOp>(op))))
    return failure();
  for (Operation *made = previous ? previous->getNextNode() : &block->front();
       made != next; made = made->getNextNode()) {
    rewriter.setInsertionPoint(made);
    emitExtentChecks(rewriter, made);
  }
  return success();
}

/// Upstream's decomposition is valid only if the output has the input's type,
/// and canonicalization may have made one of them more static.
static LogicalResult decomposeSoftmax(RewriterBase &rewriter,
                                      linalg::SoftmaxOp op) {
  if (!op.hasPureTensorSemantics() || getElementTypeOrSelf(op.getInput()) !=
                                          getElementTypeOrSelf(op.getOutput()))
    return failure();
  ExprBuilder b(rewriter, op.getLoc());
  Type type = op.getOutput().getType();
  op.getOutputMutable().assign(
      buildCast(b, op.getOutput(), op.getInput().getType()));
  FailureOr<SmallVector<Value>> results = op.decomposeOperation(rewriter);
  if (succeeded(results))
    rewriter.replaceOp(op, buildCast(b, results->front(), type));
  return results;
}

LogicalResult qopt::decompose(RewriterBase &rewriter, Operation *op) {
  if (auto reshape = dyn_cast<tensor::ReshapeOp>(op))
    return decomposeReshape(rewriter, reshape);
  if (auto gather = dyn_cast<tensor::GatherOp>(op))
    return decomposeGather(rewriter, gather);
  if (auto linalgOp = dyn_cast<linalg::LinalgOp>(op))
    return widenAccumulator(rewriter, linalgOp);
  if (isa<linalg::PackOp, linalg::UnPackOp>(op))
    return decomposeRelayout(rewriter, op);
  if (auto softmax = dyn_cast<linalg::SoftmaxOp>(op))
    return decomposeSoftmax(rewriter, softmax);
  return failure();
}
