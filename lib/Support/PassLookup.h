//===- PassLookup.h - Passes and options by name ----------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef QOPT_LIB_SUPPORT_PASSLOOKUP_H
#define QOPT_LIB_SUPPORT_PASSLOOKUP_H

#include "mlir/Pass/PassRegistry.h"
#include "llvm/Support/Error.h"

#include <string>

namespace mlir::qopt {

/// Returns the registered pipeline or pass of that name, or null.
const PassRegistryEntry *lookupPass(StringRef name);

/// Returns "; did you mean 'x'?" for a registered name that is one slip from
/// `name`, or nothing.
std::string suggestPass(StringRef name);

/// Returns the names in options as MLIR prints them: `{a=1 b= c={2,3}}`.
SmallVector<StringRef> getOptionNames(StringRef printed);

/// Returns "; did you mean 'x'?" for the option of a pass that is nearest to
/// `name`, or nothing if none is near or the pass has that one.
std::string suggestOption(const PassRegistryEntry &entry, StringRef name);

/// Returns such a hint for the pass or option that MLIR's `message` refuses in
/// `pipeline`, which may also be a command line.
std::string suggestForPipeline(StringRef pipeline, StringRef message);

/// Adds the passes of `pipeline` to `manager`. As for --pass-pipeline, an outer
/// anchor names the module itself.
llvm::Error parsePipeline(StringRef pipeline, OpPassManager &manager);

} // namespace mlir::qopt

#endif // QOPT_LIB_SUPPORT_PASSLOOKUP_H
