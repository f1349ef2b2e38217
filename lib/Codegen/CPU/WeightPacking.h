//===- WeightPacking.h - Rearranges weights into panels ---------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef QOPT_LIB_CODEGEN_CPU_WEIGHTPACKING_H
#define QOPT_LIB_CODEGEN_CPU_WEIGHTPACKING_H

#include "Target/PanelLayout.h"
#include "qopt/Dialect/Constants.h"
#include "qopt/Dialect/QOpt.h"
#include "qopt/Model/Contraction.h"

namespace mlir::qopt {

/// The elements of a constant, or of `qopt.unpack` of one.
class StoredArray {
public:
  static std::optional<StoredArray> get(Value value);
  /// Bits above the element's width may hold anything.
  uint32_t operator[](int64_t index) const;

private:
  ConstantData data;
  /// 0 unless packed.
  int64_t bits = 0;
  int64_t rowLength = 0;
};

/// Where each group, column and position of the reduction starts in an array.
/// An element is at the sum of the three.
struct MatrixOffsets {
  std::vector<int64_t> groups;
  std::vector<int64_t> columns;
  std::vector<int64_t> depth;
};

/// The constant weight of a contraction, as matrices of [reduction, column].
struct ConstantWeight {
  StoredArray values;
  MatrixOffsets offsets;
  /// The element types in memory and in the contraction.
  Type storedType;
  Type valueType;

  /// This and the rest are set for a quantized weight only.
  SchemeAttr scheme = {};
  std::optional<StoredArray> scales = {};
  std::optional<StoredArray> zeroPoints = {};
  MatrixOffsets paramOffsets = {};
  /// How many consecutive positions of the reduction share their parameters; 0
  /// if all do.
  int64_t block = 0;

  /// The weight of `contraction`, with the reduction running over `loops`.
  static std::optional<ConstantWeight> get(const Contraction &contraction,
                                           ArrayRef<unsigned> loops);
};

/// The shape of the panels that a kernel wants.
struct PanelRequest {
  PanelLayout layout;
  /// The columns in a panel.
  int64_t width;
  int64_t run;
  /// Whether each run has parameters of its own.
  bool blocked;
  /// For integer products: how to store the codes, and whether to sum them.
  bool signedFields = false;
  bool needsSums = false;

  bool isInteger() const { return layout.laneBits < 32; }
};

/// The weight operands of `qopt_kernel.contract`, as new constants.
struct Panels {
  Value words;
  Value scales;
  Value offsets;
  Value sums;
  /// For integer products, stands for `offsets` if they are all the same.
  int32_t uniformOffset = 0;
};

Panels packWeight(OpBuilder &builder, Location loc,
                  const ConstantWeight &weight, const PanelRequest &request);

} // namespace mlir::qopt

#endif // QOPT_LIB_CODEGEN_CPU_WEIGHTPACKING_H
