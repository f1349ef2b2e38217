//===- Stages.h - What the pipelines share ----------------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef QOPT_LIB_PIPELINES_STAGES_H
#define QOPT_LIB_PIPELINES_STAGES_H

#include "mlir/Pass/PassManager.h"

namespace mlir::qopt {

/// Canonicalizes, and eliminates common subexpressions.
void addCleanup(OpPassManager &pm);

/// The first stage of every pipeline: inlines, normalizes and folds.
void addFoldStage(OpPassManager &pm);

} // namespace mlir::qopt

#endif // QOPT_LIB_PIPELINES_STAGES_H
