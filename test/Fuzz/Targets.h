//===- Targets.h - What each parser must do with any bytes ------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef QOPT_TEST_FUZZ_TARGETS_H
#define QOPT_TEST_FUZZ_TARGETS_H

#include "mlir/Support/LLVM.h"
#include "llvm/ADT/Twine.h"
#include "llvm/Support/Error.h"

#include <optional>

namespace mlir::qopt::fuzz {

/// Each gives `input` to a parser, and returns whether it was accepted. It
/// aborts if a refusal has no reason, or if an accepted value does not read
/// back as it is written.
bool fuzzBytecode(StringRef input);
bool fuzzIRText(StringRef input);
bool fuzzPlan(StringRef input);
bool fuzzProfile(StringRef input);
bool fuzzScheme(StringRef input);
bool fuzzShard(StringRef input);
bool fuzzTable(StringRef input);
bool fuzzTensorFile(StringRef input);

/// Aborts unless `property` holds, with or without assertions.
void require(bool holds, const Twine &property);

/// Returns the value of an input that may be refused.
template <typename T>
std::optional<T> accept(llvm::Expected<T> result) {
  if (result)
    return std::move(*result);
  require(!toString(result.takeError()).empty(), "a refusal has a reason");
  return std::nullopt;
}

/// Returns the value of an input that qopt wrote.
template <typename T>
T readBack(llvm::Expected<T> result) {
  if (!result)
    require(false,
            "what is written reads back, but " + toString(result.takeError()));
  return std::move(*result);
}

} // namespace mlir::qopt::fuzz

#endif // QOPT_TEST_FUZZ_TARGETS_H
