//===- Acme.cpp - A dialect with one layer op -----------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Acme.h"

#include "mlir/IR/Builders.h"
#include "mlir/IR/OpImplementation.h"

using namespace mlir;
using namespace acme;

#include "AcmeDialect.cpp.inc"

#define GET_OP_CLASSES
#include "AcmeOps.cpp.inc"

void AcmeDialect::initialize() { addOperations<DenseOp>(); }

LogicalResult DenseOp::verify() {
  ArrayRef<int64_t> input = getInput().getType().getShape();
  ArrayRef<int64_t> weight = getWeight().getType().getShape();
  if (input[1] != weight[1] ||
      !getType().getShape().equals({input[0], weight[0]}))
    return emitOpError("needs an MxK input, an NxK weight and an MxN result");
  return success();
}

/// All that qopt needs to know of the op.
std::optional<qopt::LayerForm> DenseOp::getLayerForm() {
  return qopt::LayerForm::linear(getInputMutable(), getWeightMutable());
}
