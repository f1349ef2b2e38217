//===- EmptyTensors.cpp - Removes work on tensors of no elements ----------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

// These ops would lower to slices. Upstream's verifier wants a slice's offset
// to be less than a static extent, even if the slice is empty.

#include "Codegen/Common/Normalize.h"

#include "Codegen/Common/PassSupport.h"
#include "Conversion/LinalgBuilder.h"

using namespace mlir;
using namespace mlir::qopt;

static bool hasNoElements(Value value) {
  auto type = dyn_cast<RankedTensorType>(value.getType());
  return type && llvm::is_contained(type.getShape(), 0);
}

/// Drops the operands that add nothing to the length of `op`.
static void dropEmptyParts(RewriterBase &rewriter, tensor::ConcatOp op) {
  auto kept = llvm::filter_to_vector(op.getInputs(), [&](Value part) {
    return cast<ShapedType>(part.getType()).getShape()[op.getDim()] != 0;
  });
  if (!kept.empty())
    rewriter.modifyOpInPlace(op, [&] { op.getInputsMutable().assign(kept); });
}

LogicalResult qopt::removeEmptyWork(RewriterBase &rewriter, Operation *op) {
  if (auto loops = dyn_cast<linalg::LinalgOp>(op)) {
    if (!loops.hasPureTensorSemantics() ||
        !llvm::is_contained(loops.getStaticLoopRanges(), 0))
      return failure();
    rewriter.replaceOp(op, loops.getDpsInits());
    return success();
  }
  if (!isa<tensor::PadOp, tensor::ConcatOp>(op))
    return failure();
  Value old = op->getResult(0);
  auto pad = dyn_cast<tensor::PadOp>(op);
  if (!hasNoElements(old) && !(pad && hasNoElements(pad.getSource()))) {
    if (!pad)
      dropEmptyParts(rewriter, cast<tensor::ConcatOp>(op));
    return failure();
  }

  ReifiedRankedShapedTypeDims shapes;
  if (failed(reifyResultShapes(rewriter, op, shapes)))
    return failure();
  ExprBuilder b(rewriter, op->getLoc());
  auto room = b.make<tensor::EmptyOp>(shapes[0], getElementTypeOrSelf(old));
  Value result = room;
  if (!hasNoElements(old)) {
    auto padding =
        b.make<tensor::GenerateOp>(room.getType(), room.getDynamicSizes());
    padding.getBody().takeBody(pad.getRegion());
    result = padding;
  }
  rewriter.replaceOp(op, buildCast(b, result, old.getType()));
  return success();
}
