//===- BiasCorrection.h - Shifts the outputs of a layer ---------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef QOPT_LIB_TRANSFORMS_BIASCORRECTION_H
#define QOPT_LIB_TRANSFORMS_BIASCORRECTION_H

#include "qopt/Model/Layers.h"

namespace mlir::qopt {

/// Takes `shifts`, by row of the weight matrix, from the outputs of a matmul or
/// convolution, whose weight may have been rewritten. They go into the layer's
/// bias unless it starts from values that are not constant. An error is a
/// clause that says why not, and then the IR has not changed.
llvm::Error correctBias(const Layer &layer, ArrayRef<float> shifts);

} // namespace mlir::qopt

#endif // QOPT_LIB_TRANSFORMS_BIASCORRECTION_H
