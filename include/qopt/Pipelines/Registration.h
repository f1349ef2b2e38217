//===- Registration.h - Registers all of qopt -------------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef QOPT_PIPELINES_REGISTRATION_H
#define QOPT_PIPELINES_REGISTRATION_H

namespace mlir {
class DialectRegistry;

namespace qopt {

/// Adds the `qopt` dialect and its extensions to `registry`. This and the next
/// need only the component `QOpt::Core`.
void registerCoreDialects(DialectRegistry &registry);
/// Registers the passes that calibrate, analyse, plan, quantize and convert.
void registerCorePasses();

/// As above, and what generates code for CPUs and GPUs too.
void registerDialects(DialectRegistry &registry);
void registerPasses();

/// As above, and all of upstream's too.
void registerAllDialects(DialectRegistry &registry);
void registerAllPasses();

} // namespace qopt
} // namespace mlir

#endif // QOPT_PIPELINES_REGISTRATION_H
