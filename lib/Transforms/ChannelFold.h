//===- ChannelFold.h - Divides channels by scales ---------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef QOPT_LIB_TRANSFORMS_CHANNELFOLD_H
#define QOPT_LIB_TRANSFORMS_CHANNELFOLD_H

#include "Transforms/ChannelMap.h"
#include "qopt/Model/Layers.h"

namespace mlir::qopt {

/// Whether `use` sees the elements of its tensor, and not only the shape.
bool readsElements(OpOperand &use);

/// Points `use` at `constant`, rearranged as the source of `view` was. Other
/// users keep the old one.
void replaceViewedConstant(OpOperand &use, const WeightView &view,
                           TypedAttr constant);

/// A constant of `type` that holds `values`, rounded to nearest.
TypedAttr makeFloatsAttr(ShapedType type, ArrayRef<float> values,
                         const Twine &name);

/// Whether `value` divided by `scale` loses nothing in `format` but, in f32,
/// the rounding of the last bit.
bool dividesExactly(float value, float scale, FloatFormat format);

/// The weights into whose output channels a division may go.
class FoldableWeights {
public:
  virtual ~FoldableWeights() = default;
  /// The layer that `op` is, or null.
  virtual const Layer *getLayer(Operation *op) const = 0;
  virtual bool canDivideRows(const Layer &layer,
                             ArrayRef<float> divisors) const = 0;
  virtual void divideRows(const Layer &layer, ArrayRef<float> divisors) = 0;
};

/// Divides each element of `value` by the scale of its channel, for all its
/// users, by changing constants only. It goes back through every op that
/// commutes with a positive scale and whose result nothing else reads. If that
/// does not end in constants on every path, it fails and changes nothing.
LogicalResult foldDivision(Value value, const ChannelMap &map,
                           ArrayRef<float> scales, FoldableWeights &weights);

/// The reciprocals of `scales`, in a constant with one dimension for each that
/// has channels.
Value createReciprocals(OpBuilder &builder, Location loc, Type element,
                        const ChannelMap &map, ArrayRef<float> scales);

/// Multiplies `value` by such a constant. The periods of `map` must be 1 or the
/// whole extent.
Value createChannelProduct(OpBuilder &builder, Location loc, Value value,
                           const ChannelMap &map, Value factors);

} // namespace mlir::qopt

#endif // QOPT_LIB_TRANSFORMS_CHANNELFOLD_H
