//===- BuildIdentity.h - Tells builds of qopt apart -------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef QOPT_LIB_SUPPORT_BUILDIDENTITY_H
#define QOPT_LIB_SUPPORT_BUILDIDENTITY_H

#include <string>

namespace mlir::qopt {

/// Identifies the file that holds this code, for the keys of caches: a tool, or
/// a library that another program has loaded. Another build may compute other
/// bits, run at another speed, or lay out an entry differently.
std::string getBuildIdentity();

} // namespace mlir::qopt

#endif // QOPT_LIB_SUPPORT_BUILDIDENTITY_H
