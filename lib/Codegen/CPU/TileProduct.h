//===- TileProduct.h - The inner loop of a contraction ----------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef QOPT_LIB_CODEGEN_CPU_TILEPRODUCT_H
#define QOPT_LIB_CODEGEN_CPU_TILEPRODUCT_H

#include "Codegen/CPU/KernelBuilder.h"
#include "Codegen/Common/KernelOps.h"
#include "Conversion/ElementMath.h"
#include "Target/PanelLayout.h"
#include "llvm/ADT/Sequence.h"

namespace mlir::qopt {

/// One run of the reduction, for a few rows of the input and one panel. The
/// sums stay in registers: `accumulators[row * registers + column register]`.
class TileProduct {
public:
  TileProduct(kernel::ContractOp op, const CPUTarget &target);

  bool isInteger() const { return layout.laneBits < 32; }
  /// The registers across a panel.
  int64_t getRegisters() const { return registers; }
  int64_t getWidth() const { return registers * target.getLanes(); }
  /// The most rows whose sums fit in the registers.
  int64_t getMaxRows() const;
  VectorType getAccumulatorType() const;
  /// The words that a run takes in a panel.
  Value getWords(KernelBuilder &b) const;

  struct Run {
    Value input;
    /// Where the run starts in `input`, for each row.
    Values rows;
    Value panels;
    /// Where it starts in `panels`.
    Value start;
    /// For each register, what dequantizes the weights to meet a float input.
    SmallVector<ParamValues> params;
    /// Called with each word of the run, to prefetch for a later one.
    function_ref<void(Value)> prefetch;
  };
  Values accumulate(KernelBuilder &b, const Run &run,
                    Values accumulators) const;

private:
  Values accumulateWord(KernelBuilder &b, const Run &run, Value word,
                        llvm::iota_range<int64_t> fields,
                        Values accumulators) const;
  Value extractIntegers(KernelBuilder &b, Value words, int64_t field) const;
  Value extractFloats(KernelBuilder &b, Value words, int64_t field,
                      ParamValues params) const;
  Value loadInput(KernelBuilder &b, Value input, Value offset) const;
  Value multiplyAdd(KernelBuilder &b, Value input, Value weights,
                    Value accumulator) const;
  Value sumWordProducts(KernelBuilder &b, Value x, Value y) const;

  mutable kernel::ContractOp op;
  const CPUTarget &target;
  PanelLayout layout;
  int64_t registers;
};

} // namespace mlir::qopt

#endif // QOPT_LIB_CODEGEN_CPU_TILEPRODUCT_H
