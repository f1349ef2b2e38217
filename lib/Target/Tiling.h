//===- Tiling.h - The shape of a contraction's kernel -----------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

// The code generator and the speed analysis both make their choices here, so
// that the analysis prices the kernel that is emitted.

#ifndef QOPT_LIB_TARGET_TILING_H
#define QOPT_LIB_TARGET_TILING_H

#include "Target/PanelLayout.h"
#include "qopt/Numerics/Scheme.h"
#include "qopt/Target/CPUTarget.h"
#include "llvm/ADT/STLExtras.h"
#include "llvm/ADT/Sequence.h"

#include <algorithm>
#include <numeric>
#include <optional>

namespace mlir::qopt {

/// The most products of two differences of bytes that an i32 is sure to hold.
inline constexpr int64_t kMaxExactDepth = 1 << 15;

/// The columns in a panel: enough that each element of the input is used
/// several times, unless that would mostly add padding.
inline int64_t choosePanelWidth(const CPUTarget &target,
                                std::optional<int64_t> columns) {
  static constexpr double kCostPerColumn[] = {1.4, 1.1, 1.02, 1};
  int64_t most = target.vectorRegisters / 8;
  if (!columns)
    return 2 * target.getLanes();
  auto cost = [&](int64_t registers) {
    return kCostPerColumn[registers - 1] *
           static_cast<double>(
               llvm::alignTo(*columns, registers * target.getLanes()));
  };
  auto options = llvm::to_vector(llvm::seq_inclusive<int64_t>(1, most));
  return target.getLanes() *
         *llvm::min_element(
             options, [&](int64_t x, int64_t y) { return cost(x) < cost(y); });
}

/// Whether a tile of several rows passes over a run once for each field of its
/// words. With few registers that leaves room for more rows, which share the
/// cost of widening the weights.
inline bool takesFieldsInTurn(const CPUTarget &target, PanelLayout layout) {
  return target.vectorRegisters <= 16 && layout.laneBits == 16 &&
         layout.getFields() == 2;
}

/// The most rows whose sums fit in the registers, if a panel is `registers`
/// wide.
inline int64_t getMaxTileRows(const CPUTarget &target, PanelLayout layout,
                              int64_t registers) {
  // Beside the sums: the weights, the input, and what unpacking or a product
  // that takes two instructions needs.
  int64_t reserved = registers + 1;
  if (layout.getFields() > 1 && !takesFieldsInTurn(target, layout))
    reserved += registers + 1;
  bool isFused =
      layout.laneBits == 32
          ? target.hasFMA
          : layout.laneBits == 8 &&
                target.dotProduct != CPUTarget::DotProduct::SaturatingBytes;
  reserved += isFused ? 0 : 1;
  // Each row also takes a general register for its address.
  return std::clamp<int64_t>((target.vectorRegisters - reserved) / registers, 1,
                             8);
}

/// The size of the blocks in which integer codes can be summed, or nothing if
/// the sums must be floats. A block of 0 is the whole reduction.
inline std::optional<int64_t>
chooseIntegerBlock(Element weight, int64_t weightBlock, int64_t inputBlock) {
  // With smaller blocks, scaling the sums would cost more than it saves.
  constexpr int64_t kMinBlock = 4;
  if (weight.kind != ElementKind::Binary &&
      (!weight.isInteger() || weight.bits > 8))
    return std::nullopt;
  int64_t block = std::gcd(weightBlock, inputBlock);
  if ((inputBlock != 0 && inputBlock != block) ||
      (block != 0 && (block < kMinBlock || block > kMaxExactDepth)))
    return std::nullopt;
  return block;
}

/// How both operands are held for the target's dot product.
struct IntegerForm {
  PanelLayout layout;
  bool signedInput;
  bool signedWeights;
};

inline IntegerForm chooseIntegerForm(const CPUTarget &target, Element weight,
                                     bool blocked) {
  using Dot = CPUTarget::DotProduct;
  auto bits = static_cast<unsigned>(llvm::bit_ceil(std::max(weight.bits, 2U)));
  // A pair of 8-bit products can saturate 16 bits, so widen instead.
  if (target.dotProduct == Dot::Words ||
      (target.dotProduct == Dot::SaturatingBytes && bits == 8))
    return {{16, bits}, true, true};
  // Narrow fields are unsigned, since then a mask extracts them.
  if (target.dotProduct == Dot::SignedBytes)
    return {{8, bits}, true, bits == 8};
  // One operand must be unsigned, and the sums of the other undo its bias. The
  // weight's are free, but for blocks they would add much to its size.
  bool signedInput = bits < 8 || blocked;
  return {{8, bits}, signedInput, !signedInput};
}

} // namespace mlir::qopt

#endif // QOPT_LIB_TARGET_TILING_H
