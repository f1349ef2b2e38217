//===- LayerForms.h - Reads the forms of foreign layers ---------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef QOPT_LIB_MODEL_LAYERFORMS_H
#define QOPT_LIB_MODEL_LAYERFORMS_H

#include "qopt/Model/Contraction.h"
#include "qopt/Model/LayerOpInterface.h"
#include "llvm/Support/Error.h"

namespace mlir::qopt {

/// What `op` says that it computes, unchecked, if it has `LayerOpInterface`.
std::optional<LayerForm> getLayerForm(Operation *op);

/// Fails, with a clause such as "its input map has 2 results, and its input
/// rank 3", unless `form` fits the operands and the result of `op`.
llvm::Error verifyForm(Operation *op, const LayerForm &form);

/// The roles of the loops of a verified form that is no lookup. Fails unless it
/// is a sum of products. The contraction has no linalg `op`.
std::optional<Contraction> matchForm(const LayerForm &form);

/// The extents of the loops of a verified contraction, for these shapes.
/// Those that do not follow from the static extents are dynamic.
SmallVector<int64_t> inferLoopExtents(const LayerForm &form,
                                      ArrayRef<int64_t> input,
                                      ArrayRef<int64_t> weight,
                                      ArrayRef<int64_t> result);

/// The shape of the result of a verified form, for operands of these shapes.
SmallVector<int64_t> inferResultShape(const LayerForm &form,
                                      ArrayRef<int64_t> input,
                                      ArrayRef<int64_t> weight);

// These serve the contractions of linalg and of other dialects alike.

AffineMap getResultMap(const Contraction &contraction);
SmallVector<int64_t> getStaticLoopExtents(const Contraction &contraction);

} // namespace mlir::qopt

#endif // QOPT_LIB_MODEL_LAYERFORMS_H
