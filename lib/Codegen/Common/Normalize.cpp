//===- Normalize.cpp - The form that codegen expects ----------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Codegen/Common/PassSupport.h"

#include "Codegen/Common/Normalize.h"
#include "Dialect/Expansion.h"
#include "qopt/Dialect/Constants.h"

namespace mlir::qopt {
#define GEN_PASS_DEF_QOPTNORMALIZE
#include "qopt/Codegen/Passes.h.inc"
} // namespace mlir::qopt

using namespace mlir;
using namespace mlir::qopt;

/// Makes `op` an `arith.constant` if it loads a constant global. Fails for a
/// resource whose data is not in the file, and for a splat that would not fit
/// in an object file.
static LogicalResult inlineConstant(RewriterBase &rewriter, Operation *op) {
  if (op->getNumResults() != 1 || !isa<TensorType>(op->getResult(0).getType()))
    return success();
  ElementsAttr attr = getConstantAttr(op->getResult(0));
  if (isa_and_nonnull<DenseResourceElementsAttr>(attr) &&
      !ConstantData::get(attr))
    return op->emitOpError("uses a resource whose data is missing or is not "
                           "the size of ")
           << attr.getType();
  if (isa_and_nonnull<SplatElementsAttr>(attr) &&
      isTooLargeToExpand(attr.getShapedType().getShape()))
    return op->emitOpError("repeats one value more than 2^32 times");
  if (attr && !isa<arith::ConstantOp>(op))
    rewriter.replaceOpWithNewOp<arith::ConstantOp>(op, attr);
  return success();
}

namespace {
struct NormalizePass : qopt::impl::QOptNormalizeBase<NormalizePass> {
  void runOnOperation() override {
    ModuleOp module = getOperation();
    markUnsignedResults(module);
    IRRewriter rewriter(&getContext());
    for (Operation *op : collectOps<Operation *>(module)) {
      if (op == module)
        continue;
      if (isa<func::FuncOp>(op) && op->getParentOp() != module) {
        op->emitOpError("must be in the top-level module to be compiled");
        return signalPassFailure();
      }
      if (auto reshape = dyn_cast<tensor::ReshapeOp>(op);
          reshape && !(reshape.getSource().getType().hasRank() &&
                       reshape.getType().hasRank())) {
        op->emitOpError("needs ranked tensors to be compiled");
        return signalPassFailure();
      }
      rewriter.setInsertionPoint(op);
      emitExtentChecks(rewriter, op);
      emitIndexChecks(rewriter, op);
      if (auto observe = dyn_cast<ObserveOp>(op))
        rewriter.replaceOp(op, observe.getInput());
      else if (failed(removeEmptyWork(rewriter, op)) &&
               failed(decompose(rewriter, op)) &&
               failed(inlineConstant(rewriter, op)))
        return signalPassFailure();
    }
  }
};
} // namespace
