//===- Losses.h - Predicts the error of each option -------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef QOPT_LIB_PLANNER_LOSSES_H
#define QOPT_LIB_PLANNER_LOSSES_H

#include "Planner/CostTable.h"

namespace mlir::qopt {

/// Sets the loss of every option of `table`, and the fields that say how it was
/// found. One sample takes `sampleOps` operations.
LogicalResult predictLosses(const ModelParts &parts, const CostOptions &options,
                            double sampleOps, CostTable &table);

} // namespace mlir::qopt

#endif // QOPT_LIB_PLANNER_LOSSES_H
