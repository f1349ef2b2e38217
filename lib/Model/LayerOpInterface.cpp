//===- LayerOpInterface.cpp - Layers of other dialects --------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "qopt/Model/LayerOpInterface.h"

#include "mlir/IR/BuiltinTypes.h"

using namespace mlir;
using namespace mlir::qopt;

#include "qopt/Model/LayerOpInterface.cpp.inc"

LayerForm LayerForm::contraction(OpOperand &input, OpOperand &weight,
                                 AffineMap inputMap, AffineMap weightMap,
                                 AffineMap resultMap) {
  LayerForm form;
  form.input = &input;
  form.weight = &weight;
  form.inputMap = inputMap;
  form.weightMap = weightMap;
  form.resultMap = resultMap;
  return form;
}

LayerForm LayerForm::linear(OpOperand &input, OpOperand &weight,
                            WeightLayout layout) {
  // An input of another type gets maps that the verifier of forms refuses.
  auto type = dyn_cast<RankedTensorType>(input.get().getType());
  unsigned n = type && type.getRank() > 0 ? type.getRank() - 1 : 0;
  unsigned k = n + 1;
  AffineMap loops =
      AffineMap::getMultiDimIdentityMap(k + 1, input.get().getContext());
  return contraction(input, weight, loops.dropResult(n),
                     layout == WeightLayout::OutputsFirst
                         ? loops.getSubMap({n, k})
                         : loops.getSubMap({k, n}),
                     loops.dropResult(k));
}

LayerForm LayerForm::lookup(OpOperand &indices, OpOperand &table) {
  LayerForm form;
  form.isLookup = true;
  form.input = &indices;
  form.weight = &table;
  return form;
}
