//===- GPUTarget.h - What a GPU can do --------------------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef QOPT_TARGET_GPUTARGET_H
#define QOPT_TARGET_GPUTARGET_H

#include "llvm/ADT/StringRef.h"
#include "llvm/Support/Error.h"

#include <string>

namespace mlir::qopt {

/// The GPU that kernels are generated for.
struct GPUTarget {
  enum class Kind : uint8_t { NVIDIA, AMD, Vulkan };

  Kind kind = Kind::Vulkan;
  /// LLVM's name, such as `sm_80` or `gfx942`; empty for Vulkan.
  std::string chip;

  /// Only a Vulkan device can lack these.
  bool hasFloat64 = true;
  bool hasInt64 = true;
  bool hasSubgroups = true;
  /// Whether SPIR-V demands that f32 subnormals be kept, which not every device
  /// can promise. Other targets always keep them.
  bool demandsSubnormals = false;
  /// The loop iterations after which the device cuts a thread short, or 0.
  int64_t maxLoopIterations = 0;

  /// Whether `text` is meant for a GPU, even if `parse` refuses it.
  static bool isGPUName(llvm::StringRef text);
  /// Parses `sm_NN`, `cuda` (which is `sm_80`), `gfxNNN` or `vulkan`. The last
  /// may list limits, as in `vulkan:-f64,-i64,-subgroups,loops=65535`,
  /// and `+subnormals`.
  static llvm::Expected<GPUTarget> parse(llvm::StringRef text);
  /// The text that parses to this target.
  std::string str() const;

  bool isVulkan() const { return kind == Kind::Vulkan; }
};

} // namespace mlir::qopt

#endif // QOPT_TARGET_GPUTARGET_H
