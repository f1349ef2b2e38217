//===- ChannelMap.h - Channels of a tensor's elements -----------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef QOPT_LIB_TRANSFORMS_CHANNELMAP_H
#define QOPT_LIB_TRANSFORMS_CHANNELMAP_H

#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "qopt/Model/WeightView.h"

namespace mlir::qopt {

/// Gives each element of a tensor a channel. Along a dimension the channels
/// repeat with a period that divides its extent, so the extent may be dynamic,
/// as when a batch and attention heads are merged.
///
/// The `before` functions take the map of an op's result, and give that of an
/// operand. They fail if an element of the operand would have several channels.
struct ChannelMap {
  /// The channel of elements that have none.
  static constexpr int32_t kNone = -1;

  SmallVector<int64_t> periods;
  /// Row-major over `periods`.
  std::vector<int32_t> channels;

  /// Numbers the positions within `periods`.
  static ChannelMap enumerate(ArrayRef<int64_t> periods);

  bool operator==(const ChannelMap &other) const {
    return periods == other.periods && channels == other.channels;
  }

  /// Whether `beforeReshape` applies to `op`, which may be null.
  static bool isReshape(Operation *op);
  std::optional<ChannelMap> beforeReshape(Operation *op) const;
  std::optional<ChannelMap> beforeLinalg(linalg::LinalgOp op,
                                         OpOperand &operand) const;
  /// Elements beside the slice, along a dimension with channels, get `kNone`.
  std::optional<ChannelMap> beforeSlice(tensor::ExtractSliceOp op) const;

  /// The channel at each source offset that `dims` of `view` reach, where this
  /// is the map of the viewed tensor.
  std::optional<DenseMap<int64_t, int32_t>>
  getChannelsByOffset(const WeightView &view, ArrayRef<unsigned> dims) const;
};

} // namespace mlir::qopt

#endif // QOPT_LIB_TRANSFORMS_CHANNELMAP_H
