//===- PanelLayout.h - How a weight lies in memory --------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef QOPT_LIB_TARGET_PANELLAYOUT_H
#define QOPT_LIB_TARGET_PANELLAYOUT_H

#include "llvm/Support/MathExtras.h"

namespace mlir::qopt {

/// A weight is cut into panels of a few registers' worth of columns. A panel is
/// a sequence of rows of 32-bit words, one word for each column, and a word
/// holds consecutive elements of the reduction.
///
/// A word is `getGroup()` lanes as wide as an element of the other operand,
/// which one dot-product instruction sums. Each lane holds `getFields()`
/// fields, so one shift and mask of the word gives the weights for one
/// instruction.
struct PanelLayout {
  unsigned laneBits;
  unsigned fieldBits;

  int64_t getGroup() const { return 32 / laneBits; }
  int64_t getFields() const { return laneBits / fieldBits; }
  int64_t getElementsPerWord() const { return getGroup() * getFields(); }
  /// Each run of the reduction starts a new word.
  int64_t getWords(int64_t run) const {
    return llvm::divideCeilSigned(run, getElementsPerWord());
  }
  /// The lowest bit of element `index` of a word.
  unsigned getShift(int64_t index) const {
    return index % getGroup() * laneBits + index / getGroup() * fieldBits;
  }
};

} // namespace mlir::qopt

#endif // QOPT_LIB_TARGET_PANELLAYOUT_H
