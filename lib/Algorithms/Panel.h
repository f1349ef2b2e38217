//===- Panel.h - Rows of a weight that are solved together ------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef QOPT_LIB_ALGORITHMS_PANEL_H
#define QOPT_LIB_ALGORITHMS_PANEL_H

#include "Algorithms/Hessian.h"

namespace mlir::qopt::algorithms {

/// Rows of a weight with their scales and levels, stored by column so that each
/// row has a vector lane.
class Panel {
public:
  /// Takes `weights`, and `params` in their parameter shape under `scheme`.
  Panel(const FloatTensor &weights, const Scheme &scheme,
        llvm::ArrayRef<QParams> params, Arithmetic arithmetic);
  Panel(const Panel &) = delete;
  Panel &operator=(const Panel &) = delete;

  /// Improves the scales for rounding to nearest, given the cost of a squared
  /// error in each column. A scale for the whole tensor stays as it is.
  void searchScales(llvm::ArrayRef<float> importance);
  void roundToNearest();
  /// Chooses the scales and the levels, by GPTQ.
  void roundWithFeedback(const Hessian::Factors &factors);
  /// Lowers the error by changing one scale or level at a time.
  void refine(const Hessian::Factors &factors);

  /// These write row-major. The first does not serve a whole tensor's scale.
  void getParams(llvm::MutableArrayRef<QParams> out) const;
  void getCodes(llvm::MutableArrayRef<char> out) const;
  void getValues(float *out) const;
  /// Q - W.
  Matrix getErrors() const;

private:
  bool ownsScales() const { return !scheme.granularity.isPerTensor(); }
  /// The number of columns in `block`.
  int64_t getWidth(int64_t block) const {
    return std::min(blockSize, columns - block * blockSize);
  }
  void updateErrors(int64_t first, int64_t count, View errors) const;

  Scheme scheme;
  const InstructionSet &kernels;
  int64_t rows, columns, lanes, blockSize, blocks;
  Matrix weights, levels, scales, zeroPoints;
  PanelView view;
};

/// `matrix` by column, with its last row repeated to fill a vector.
Matrix toLanes(const FloatTensor &matrix);

} // namespace mlir::qopt::algorithms

#endif // QOPT_LIB_ALGORITHMS_PANEL_H
