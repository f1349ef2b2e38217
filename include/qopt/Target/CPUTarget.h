//===- CPUTarget.h - What a CPU can do --------------------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef QOPT_TARGET_CPUTARGET_H
#define QOPT_TARGET_CPUTARGET_H

#include "llvm/ADT/StringRef.h"
#include "llvm/Support/Error.h"

#include <string>

namespace mlir::qopt {

/// The CPU that code is generated for.
struct CPUTarget {
  /// The instruction that sums products of narrow integers into 32-bit lanes.
  enum class DotProduct : uint8_t {
    /// Two signed 16-bit products, which every target can do.
    Words,
    /// AVX2's unsigned-by-signed bytes, through a 16-bit sum that saturates.
    SaturatingBytes,
    /// VNNI's four unsigned-by-signed bytes.
    MixedBytes,
    /// NEON's four signed bytes.
    SignedBytes
  };

  std::string triple;
  std::string cpu;
  /// In LLVM's form, `+avx2,-avx512f`, beyond what `cpu` implies.
  std::string features;
  /// Whether to use the portable lowering and plain loops.
  bool isReference = false;

  unsigned vectorBits = 128;
  unsigned vectorRegisters = 16;
  bool hasFMA = false;
  DotProduct dotProduct = DotProduct::Words;

  /// Parses `host`, `cpu`, `reference` or `[TRIPLE:]CPU`.
  static llvm::Expected<CPUTarget> parse(llvm::StringRef text);

  /// The f32 or i32 elements in one vector register.
  int64_t getLanes() const { return vectorBits / 32; }
  /// Fails with the reason unless this machine can run the target's code.
  llvm::Error verifyRunsOnHost() const;
};

} // namespace mlir::qopt

#endif // QOPT_TARGET_CPUTARGET_H
