//===- InstructionSet.h - Chooses kernels for this CPU ----------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef QOPT_LIB_ALGORITHMS_INSTRUCTIONSET_H
#define QOPT_LIB_ALGORITHMS_INSTRUCTIONSET_H

#include "Algorithms/Kernels/Kernels.h"
#include "qopt/Algorithms/Moments.h"

namespace mlir::qopt::algorithms {

struct InstructionSet {
  llvm::StringRef name;
  const LinearAlgebra *algebra;
  const LaneKernels *lanes;
};

/// Those that this CPU runs, from the baseline to the widest.
llvm::ArrayRef<InstructionSet> getInstructionSets();

const InstructionSet &getInstructionSet(Arithmetic arithmetic);

} // namespace mlir::qopt::algorithms

#endif // QOPT_LIB_ALGORITHMS_INSTRUCTIONSET_H
