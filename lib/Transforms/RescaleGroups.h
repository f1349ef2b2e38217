//===- RescaleGroups.h - Layers that share scales ---------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef QOPT_LIB_TRANSFORMS_RESCALEGROUPS_H
#define QOPT_LIB_TRANSFORMS_RESCALEGROUPS_H

#include "Transforms/ChannelMap.h"
#include "qopt/Transforms/Quantize.h"

namespace mlir::qopt {

/// A layer whose weight columns can be scaled.
struct RescaledLayer {
  /// Its position among the layers of the module.
  size_t index = 0;
  /// The channel of each column of the weight.
  std::vector<int32_t> columnChannels;
  /// The use of its input, ahead of its own observer; null for a lookup.
  OpOperand *use = nullptr;
  /// The channels of that input, or of a lookup's table.
  ChannelMap map;
  /// The input before any reshapes, and its channels.
  Value root;
  ChannelMap rootMap;
};

/// Layers that take the same scales, since they share an input or a weight.
struct RescaleGroup {
  Rescaling rescaling = Rescaling::None;
  std::vector<RescaledLayer> members;
};

/// Groups the layers whose configs ask for rescaling, with the lookups that are
/// tied to them. It remarks on those that cannot be rescaled.
std::vector<RescaleGroup>
findRescaleGroups(ArrayRef<Layer> layers,
                  ArrayRef<const LayerConfig *> configs);

/// Whether `config`, which may be null, gives a weight codes.
inline bool givesCodes(const LayerConfig *config) {
  return config && config->weights.isQuantized();
}

} // namespace mlir::qopt

#endif // QOPT_LIB_TRANSFORMS_RESCALEGROUPS_H
