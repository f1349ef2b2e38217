//===- Mutator.h - Changes to JSON that leave it JSON -----------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef QOPT_TEST_FUZZ_MUTATOR_H
#define QOPT_TEST_FUZZ_MUTATOR_H

#include "mlir/Support/LLVM.h"

#include <optional>
#include <string>

namespace mlir::qopt::fuzz {

/// Changes one value of `text`, unless it is not JSON. Few changes to bytes
/// would get past LLVM's parser and reach ours. `mutateBytes` changes a string.
std::optional<std::string>
mutateJSON(StringRef text, unsigned seed,
           function_ref<std::string(StringRef)> mutateBytes);

} // namespace mlir::qopt::fuzz

#endif // QOPT_TEST_FUZZ_MUTATOR_H
