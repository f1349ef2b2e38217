//===- Attributes.h - Checks on the dialect's attributes --------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef QOPT_TEST_FUZZ_ATTRIBUTES_H
#define QOPT_TEST_FUZZ_ATTRIBUTES_H

#include "mlir/IR/Attributes.h"

namespace mlir::qopt::fuzz {

/// Returns the attribute `fuzz.value` of a module in text or bytecode, or null
/// if the module is refused.
Attribute readValue(StringRef source, MLIRContext *context);

/// Calls `read` in a context that has the dialect, and returns whether it gave
/// an attribute. That must read back from its text and from its bytecode, and a
/// refusal must come with a diagnostic.
bool checkAttribute(function_ref<Attribute(MLIRContext *)> read);

} // namespace mlir::qopt::fuzz

#endif // QOPT_TEST_FUZZ_ATTRIBUTES_H
