//===- Quantize.h - Quantizes single layers ---------------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef QOPT_TRANSFORMS_QUANTIZE_H
#define QOPT_TRANSFORMS_QUANTIZE_H

#include "qopt/Algorithms/Algorithm.h"
#include "qopt/Model/Layers.h"

#include <map>

namespace mlir::qopt {

/// How to quantize a layer.
struct LayerConfig {
  SchemeWord weights = expand(QScheme::PerChannelSymmetric);
  ActivationMode activations = ActivationMode::None;
  /// Absent for the default of the mode.
  std::optional<SchemeWord> activationWord;
  bool foldBatchNorm = true;
  /// It has no effect on a weight that stays float. Only `quantizeModel` runs
  /// it: the functions of this file have no data, and round to nearest.
  Algorithm algorithm = {};

  /// `activationWord`, or else `u8-affine-tensor` if activations are static and
  /// `i8-symmetric-row` if not, in the blocks of the weights if they have any.
  SchemeWord getActivationWord() const;
  /// Fails with the reason if no layer could be quantized in this way.
  llvm::Error verify() const;
};

struct Solution;

/// Chooses the codes, scales and zero points of a matrix, or returns null to
/// stop. The result must last until the next call.
using CodeChooser = function_ref<const Solution *(const FloatTensor &matrix)>;

/// Rewrites the layers of one module. Layers that read the same weight in the
/// same way share its codes. The qopt and linalg dialects must be loaded.
///
/// An error is a clause that says why the layer cannot take `config`, and then
/// the IR has not changed.
class LayerQuantizer {
public:
  /// Quantizes the float weight of `layer`, and erases it if nothing else uses
  /// it. This outdates the fields of `layer` that describe the weight.
  /// `choose` replaces rounding to nearest, unless a tied layer has the codes.
  /// Factors scale a weight that gets codes. `choose` is given the matrix with
  /// those of its rows, and must apply those of its columns itself.
  llvm::Error quantizeWeight(const Layer &layer, const LayerConfig &config,
                             CodeChooser choose = nullptr,
                             ArrayRef<float> rowFactors = {},
                             ArrayRef<float> columnFactors = {});

  /// Quantizes the float input of a matmul or convolution.
  llvm::Error quantizeInput(const Layer &layer, const LayerConfig &config);

private:
  /// A weight as it is stored. A float word has values only.
  struct Stored {
    FloatTensor matrix;
    std::vector<float> columnFactors;
    TypedAttr values;
    TypedAttr scales;
    TypedAttr zeroPoints;
  };
  const Stored *store(const Layer &layer, const FloatTensor &matrix,
                      const SchemeWord &word, CodeChooser choose,
                      ArrayRef<float> columnFactors);
  Value getConstant(const Layer &layer, TypedAttr attr);

  /// By float constant and word.
  std::multimap<std::pair<const void *, std::string>, Stored> stored;
  /// By the float constant that they stand in for, and their value.
  DenseMap<std::pair<Value, Attribute>, Value> constants;
};

/// The scheme that `word` stands for on the input of `layer`.
Scheme getInputScheme(const Layer &layer, const SchemeWord &word);

/// Quantizes whichever of the weight and the input of `layer` are still float.
/// An error says why not, and then the IR has not changed.
llvm::Error quantizeLayer(const Layer &layer, const LayerConfig &config);

} // namespace mlir::qopt

#endif // QOPT_TRANSFORMS_QUANTIZE_H
