//===- ContractionInput.h - Readies the other operand -----------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef QOPT_LIB_CODEGEN_CPU_CONTRACTIONINPUT_H
#define QOPT_LIB_CODEGEN_CPU_CONTRACTIONINPUT_H

#include "Conversion/CodedOperand.h"
#include "qopt/Dialect/QOpt.h"
#include "qopt/Model/Contraction.h"

namespace mlir::qopt {

/// The loops of a contraction, renumbered as [groups, rows, reductions].
struct LoopSpace {
  SmallVector<OpFoldResult> extents;
  /// How many groups and rows there are together.
  unsigned parallel = 0;

  ArrayRef<OpFoldResult> getReductions() const {
    return ArrayRef(extents).drop_front(parallel);
  }
};

/// The codes and parameters behind an input that is dequantized from bytes.
struct QuantizedInput {
  DequantizeOp op;
  /// From [groups, rows, block] to the indices of the parameters.
  AffineMap paramMap;
  /// How many consecutive positions of the reduction share them; 0 if all do.
  int64_t block = 0;

  /// `input` is mapped from the loops of `space`.
  static std::optional<QuantizedInput> match(MappedTensor input,
                                             const LoopSpace &space);
};

/// The order of the input's dimensions that puts the channels last, after the
/// dimensions that a window slides over.
SmallVector<int64_t> getChannelsLastOrder(const Contraction &contraction);

/// An input whose reduction is cut into runs, as `qopt_kernel.contract` reads
/// it.
struct RunInput {
  Value tensor;
  /// From [groups, rows, segments] to the start of a run.
  AffineMap map;
  SmallVector<Value> segments;
  Value run;
  int64_t runRank = 1;
};

/// Takes the longest contiguous tail of the reduction as the run. Each run can
/// be read to the next multiple of `group`.
RunInput cutIntoRuns(ExprBuilder &b, MappedTensor input, const LoopSpace &space,
                     int64_t group);

/// Makes the reduction one loop over the input's last dimension, copying
/// windows out if need be, and pads it with zeros to whole blocks.
void flattenToBlocks(ExprBuilder &b, MappedTensor &input, LoopSpace &space,
                     int64_t block);
/// After `flattenToBlocks`, takes each block as a run.
RunInput cutIntoBlocks(ExprBuilder &b, MappedTensor input,
                       const LoopSpace &space, int64_t block, int64_t group);

/// The i32 sums of an integer input times `factor`, as [groups, rows, block].
/// `block` is 0 for one sum over the whole reduction.
Value sumInput(ExprBuilder &b, MappedTensor input, const LoopSpace &space,
               int64_t block, bool isSigned, int32_t factor);

/// Operand `index`, if it is dequantized from at most 8 bits with one scale for
/// each sum, and the sums are sure to fit an i32.
std::optional<CodedOperand> traceWholeSums(const OutputLoops &loops,
                                           unsigned index);

} // namespace mlir::qopt

#endif // QOPT_LIB_CODEGEN_CPU_CONTRACTIONINPUT_H
