//===- Rounding.h - Fake quantization on the host ---------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef QOPT_LIB_ANALYSIS_SENSITIVITY_ROUNDING_H
#define QOPT_LIB_ANALYSIS_SENSITIVITY_ROUNDING_H

#include "qopt/Model/Layers.h"
#include "qopt/Numerics/Calibrators.h"
#include "qopt/Support/Tensor.h"

namespace mlir::qopt {

/// Returns the relative error of storing the float `matrix` as `word`.
double getStorageError(const FloatTensor &matrix, const SchemeWord &word);

/// Views row-major `values` as a weight matrix of `layer`.
inline FloatTensor viewAsMatrix(const Layer &layer, ArrayRef<float> values) {
  assert(values.size() == static_cast<size_t>(layer.rows * layer.columns) &&
         "one value for each weight");
  return {values.data(), FloatFormat::F32, {layer.rows, layer.columns}};
}

/// Returns `matrix`, which is a weight of `layer`, in the shape and type of the
/// tensor that the layer reads.
Tensor layOutWeight(const Layer &layer, const FloatTensor &matrix);

/// The same after storing `matrix` as `word`. Quantizing folds a batch norm
/// into the weight, so its scales are applied first and divided out after.
Tensor roundWeight(const Layer &layer, FloatTensor matrix,
                   const SchemeWord &word);

/// Quantizes and dequantizes `input`, in the given range or else in those that
/// `method` finds in it.
Tensor roundActivation(const Tensor &input, const Scheme &scheme,
                       const Method &method, std::optional<Range> range);

} // namespace mlir::qopt

#endif // QOPT_LIB_ANALYSIS_SENSITIVITY_ROUNDING_H
