//===- Select.h - Chooses kernels -------------------------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef QOPT_LIB_CODEGEN_CPU_SELECT_H
#define QOPT_LIB_CODEGEN_CPU_SELECT_H

#include "mlir/IR/PatternMatch.h"
#include "qopt/Model/Contraction.h"
#include "qopt/Target/CPUTarget.h"

namespace mlir::qopt {

/// Replaces `op` by `qopt_kernel.contract` if it is a matmul or convolution
/// that has columns to share its input, or else calls `selectDepthwise`.
/// With `simulate` no sums are integers.
void selectContraction(RewriterBase &rewriter, Operation *op,
                       const CPUTarget &target, bool simulate);

/// Replaces a convolution without columns by a generic with i32 sums, if it has
/// a constant weight and both operands have codes of at most 8 bits.
void selectDepthwise(RewriterBase &rewriter, const Contraction &contraction);

} // namespace mlir::qopt

#endif // QOPT_LIB_CODEGEN_CPU_SELECT_H
