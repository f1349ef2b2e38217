//===- TargetNames.h - The names of targets, for hints ----------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef QOPT_LIB_TARGET_TARGETNAMES_H
#define QOPT_LIB_TARGET_TARGETNAMES_H

#include "llvm/ADT/StringRef.h"

#include <vector>

namespace mlir::qopt {

/// The CPU targets that need no triple.
std::vector<llvm::StringRef> getCPUTargetNames();
/// The usual GPU targets.
std::vector<llvm::StringRef> getGPUTargetNames();

} // namespace mlir::qopt

#endif // QOPT_LIB_TARGET_TARGETNAMES_H
