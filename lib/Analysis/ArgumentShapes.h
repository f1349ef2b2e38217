//===- ArgumentShapes.h - The shapes= option --------------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef QOPT_LIB_ANALYSIS_ARGUMENTSHAPES_H
#define QOPT_LIB_ANALYSIS_ARGUMENTSHAPES_H

#include "Analysis/Shapes.h"

namespace mlir::qopt {

/// Records in `known` the shapes that `entries` give to the arguments of
/// `functions`. Reports an entry that is malformed or fits no argument.
LogicalResult bindArgumentShapes(ModuleOp module,
                                 ArrayRef<func::FuncOp> functions,
                                 ArrayRef<std::string> entries,
                                 KnownShapes &known);

} // namespace mlir::qopt

#endif // QOPT_LIB_ANALYSIS_ARGUMENTSHAPES_H
