//===- InstructionSet.cpp - Chooses kernels for this CPU ------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Algorithms/InstructionSet.h"

using namespace mlir::qopt;
using namespace mlir::qopt::algorithms;

llvm::ArrayRef<InstructionSet> algorithms::getInstructionSets() {
  static const std::vector<InstructionSet> sets = [] {
    std::vector<InstructionSet> found = {
        {"baseline", &baseline::kLinearAlgebra, &baseline::kLaneKernels}};
#ifdef QOPT_X86_KERNELS
    if (!__builtin_cpu_supports("avx2") || !__builtin_cpu_supports("fma"))
      return found;
    found.push_back({"avx2", &avx2::kLinearAlgebra, &avx2::kLaneKernels});
    if (__builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512dq"))
      found.push_back(
          {"avx512", &avx512::kLinearAlgebra, &avx512::kLaneKernels});
#endif
    return found;
  }();
  return sets;
}

const InstructionSet &algorithms::getInstructionSet(Arithmetic arithmetic) {
  return arithmetic == Arithmetic::Portable ? getInstructionSets().front()
                                            : getInstructionSets().back();
}

llvm::StringRef mlir::qopt::getInstructionSetName(Arithmetic arithmetic) {
  return getInstructionSet(arithmetic).name;
}
