//===- SplitTables.h - Cuts large tables into pieces ------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef QOPT_LIB_PLANNER_SPLITTABLES_H
#define QOPT_LIB_PLANNER_SPLITTABLES_H

#include "qopt/Model/Layers.h"

namespace mlir::qopt {

/// Whether `--qopt-split-tables` would by default cut the weight of
/// `layers[index]`.
bool canSplitTable(ArrayRef<Layer> layers, size_t index);

} // namespace mlir::qopt

#endif // QOPT_LIB_PLANNER_SPLITTABLES_H
