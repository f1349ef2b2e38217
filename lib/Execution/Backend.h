//===- Backend.h - From LLVM IR to machine code -----------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef QOPT_LIB_EXECUTION_BACKEND_H
#define QOPT_LIB_EXECUTION_BACKEND_H

#include "mlir/Support/LLVM.h"
#include "qopt/Target/CPUTarget.h"
#include "llvm/IR/Module.h"
#include "llvm/Target/TargetMachine.h"

#include <memory>

namespace mlir::qopt {

/// LLVM's optimizer and code generator for one target.
class Backend {
public:
  /// Takes `host`, `reference` or `[TRIPLE:]CPU`.
  static llvm::Expected<Backend> create(StringRef target);

  const llvm::Triple &getTriple() const { return machine->getTargetTriple(); }
  const CPUTarget &getTarget() const { return target; }

  /// Makes `module` one for this target, whatever it was made for.
  void adopt(llvm::Module &module) const;
  void optimize(llvm::Module &module) const;
  SmallVector<char, 0> emit(llvm::Module &module,
                            llvm::CodeGenFileType type) const;

private:
  CPUTarget target;
  std::unique_ptr<llvm::TargetMachine> machine;
};

} // namespace mlir::qopt

#endif // QOPT_LIB_EXECUTION_BACKEND_H
