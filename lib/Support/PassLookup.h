//===- PassLookup.h - Passes and options by name ----------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef QOPT_LIB_SUPPORT_PASSLOOKUP_H
#define QOPT_LIB_SUPPORT_PASSLOOKUP_H

#include "mlir/Pass/PassRegistry.h"

#include <string>

namespace mlir::qopt {

/// Returns the registered pipeline or pass of that name, or null.
const PassRegistryEntry *lookupPass(StringRef name);

/// Returns "; did you mean 'x'?" for the option of a pass that is nearest to
/// `name`, or nothing if none is near or the pass has that one.
std::string suggestOption(const PassRegistryEntry &entry, StringRef name);

} // namespace mlir::qopt

#endif // QOPT_LIB_SUPPORT_PASSLOOKUP_H
