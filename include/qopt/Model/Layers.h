//===- Layers.h - The layers of a model -------------------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef QOPT_MODEL_LAYERS_H
#define QOPT_MODEL_LAYERS_H

#include "qopt/Dialect/QOpt.h"
#include "qopt/Model/Contraction.h"
#include "qopt/Numerics/FloatTensor.h"
#include "qopt/Numerics/SchemeWord.h"

#include <string>
#include <vector>

namespace mlir::qopt {

enum class LayerKind : uint8_t { Matmul, Convolution, Embedding };
/// Whether activations are quantized, and when their scales are computed.
enum class ActivationMode : uint8_t { None, Dynamic, Static };

/// `matmul`, `conv` or `embedding`.
StringRef stringify(LayerKind kind);
StringRef stringify(ActivationMode mode);

/// A matmul, convolution or embedding lookup with a constant weight, which may
/// be quantized. Rewriting one layer leaves the others of a module valid.
struct Layer {
  /// The op's `qopt.name`; else the name in its weight's origin, its location,
  /// or that of its weight; else its kind and position, as in `matmul_0`. A
  /// name that an earlier layer has gets a suffix, as in `fc_1`.
  std::string name;
  LayerKind kind = LayerKind::Matmul;
  /// The contraction, the op with `LayerOpInterface`, the `tensor.gather`, or
  /// the linalg op around the `tensor.extract`.
  Operation *op = nullptr;
  /// Absent for a lookup.
  std::optional<Contraction> contraction;

  /// The operand of `op`, or of the `tensor.extract`, that is the weight.
  OpOperand *weight = nullptr;
  /// How that operand derives from the float constant, from its extension to a
  /// wider type, or from `decoder`.
  WeightView view;
  /// The weight as a matrix [output channels, reduction], or for a lookup
  /// [entries, width]: the factors of `view` that make up its rows and its
  /// columns, without broadcasts.
  WeightView::Dim rowFactors;
  WeightView::Dim columnFactors;
  int64_t rows = 0;
  int64_t columns = 0;
  /// The type in which the layer reads its weight.
  FloatType elementType;
  /// The float weight, or what is stored of a quantized one.
  ElementsAttr constant;
  /// The position of the first earlier layer that has the same constant.
  std::optional<size_t> tiedTo;
  /// The `qopt.dequantize`, `qopt.fake_quantize` or `qopt.widen` that gives the
  /// weight, or null for a float weight.
  Operation *decoder = nullptr;
  /// How the weight is stored: a scheme, or its float type.
  SchemeWord weightWord;

  /// The operand of `op` that is the activation; null for a lookup.
  OpOperand *input = nullptr;
  /// The use of the activation before it is quantized: `input`, or the operand
  /// of the op that quantizes it. Null if it arrives as codes.
  OpOperand *floatInput = nullptr;
  ActivationMode activationMode = ActivationMode::None;
  /// Present unless the mode is `None`.
  std::optional<SchemeWord> activationWord;

  bool hasFloatWeight() const { return decoder == nullptr; }
  /// The `qopt.observe` on the activation, or null.
  ObserveOp getObserver() const;
  /// A float weight as the matrix that is quantized. It copies nothing.
  FloatTensor getMatrix() const;
};

/// An op that has the form of a layer but cannot be one.
struct SkippedLayer {
  Operation *op;
  LayerKind kind;
  /// A clause such as "its weight is f64, and must be f32, f16 or bf16".
  std::string reason;
  /// The function that takes or returns the weight, if that is the reason.
  Operation *function = nullptr;
};

struct ModelLayers {
  /// In program order, which follows calls.
  std::vector<Layer> layers;
  std::vector<SkippedLayer> skipped;
};

/// Finds the layers of `module`, and changes nothing.
ModelLayers findLayers(ModuleOp module);

/// Copies each `qopt.name` of `layers` into the op's location, which outlives
/// the upstream passes that rebuild an op.
void keepNamesInLocations(ArrayRef<Layer> layers);

/// On a decoder whose float weight the model also holds in another form: the
/// `getTieKey` of that weight.
inline constexpr StringLiteral kTiedAttrName = "qopt.tied";

/// A hash of the shape and all the data of `weight`, or null if it has none.
IntegerAttr getTieKey(ElementsAttr weight);

/// Fails, with a clause such as "its weight has a NaN or an infinity", unless
/// the float weight `matrix` can be stored as `word`. This reads all of it.
llvm::Error checkStorable(const FloatTensor &matrix, const SchemeWord &word);

} // namespace mlir::qopt

#endif // QOPT_MODEL_LAYERS_H
