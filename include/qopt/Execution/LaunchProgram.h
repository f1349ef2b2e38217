//===- LaunchProgram.h - The host's side of a GPU model ---------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef QOPT_EXECUTION_LAUNCHPROGRAM_H
#define QOPT_EXECUTION_LAUNCHPROGRAM_H

#include "qopt/Model/Evaluator.h"

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace mlir::qopt {

/// All that the host does in a call of a function compiled for a GPU. Its parts
/// refer to one another by position. docs/deployment.md describes the JSON
/// form, which has the same structure.
///
/// A call has one phase more than it has reads. Each phase makes its checks,
/// then its launches, and then the read of its own position.
struct LaunchProgram {
  /// The `version` of the JSON. Keys may be added without a change to it.
  static constexpr int kVersion = 1;
  /// Every buffer is aligned to this, and padded to a positive multiple of it.
  static constexpr int64_t kAlignment = 16;

  /// A 64-bit integer that the host computes.
  struct Scalar {
    /// "constant", "extent", "read", an arith op or a cmpi predicate.
    std::string op;
    /// The number; the argument and the axis; the read; or earlier scalars.
    SmallVector<int64_t, 3> operands;
  };

  /// An integer in a buffer, on which a later size or check depends.
  struct Read {
    unsigned buffer;
    /// The scalar that gives its position, in elements of `bytes`.
    unsigned index;
    unsigned bytes;
    Location location;
  };

  struct Check {
    unsigned phase;
    /// A scalar that must not be 0.
    unsigned condition;
    std::string message;
    Location location;
  };

  struct Buffer {
    enum class Kind : uint8_t { Argument, Constant, Temporary };
    Kind kind;
    /// The scalar that gives the size before padding.
    unsigned bytes;
    Location location;
    /// The position of an argument.
    unsigned argument = 0;
    /// The bytes of a constant, repeated as often as it takes to fill it.
    ArrayRef<char> data = {};
  };

  /// PTX, AMD assembly or SPIR-V that holds one or more kernels.
  struct Module {
    /// The name that the JSON gives for its file.
    std::string file;
    std::string code;
  };

  /// A kernel takes its buffers first, and then integers of `indexBits`.
  struct Kernel {
    std::string name;
    unsigned module = 0;
    unsigned threads = 1;
    unsigned indexBits = 32;
    /// Whether it stores to each buffer.
    SmallVector<bool> written;
    unsigned numScalars = 0;
  };

  struct Launch {
    unsigned phase;
    unsigned kernel;
    /// The scalar that gives the number of blocks. Any positive number of them
    /// computes the same result.
    unsigned blocks;
    SmallVector<unsigned> buffers;
    SmallVector<unsigned> scalars;
    Location location;
    /// The temporary buffers that nothing needs after this launch.
    SmallVector<unsigned> released = {};
  };

  struct Result {
    unsigned buffer;
    /// A scalar for each axis.
    SmallVector<unsigned> shape;
  };

  std::string target;
  Signature signature;
  std::vector<Scalar> scalars;
  std::vector<Read> reads;
  std::vector<Check> checks;
  std::vector<Buffer> buffers;
  std::vector<Module> modules;
  std::vector<Kernel> kernels;
  std::vector<Launch> launches;
  std::vector<Result> results;
  /// A buffer of one i32 that is zeroed before the first launch. If it holds
  /// k > 0 after the last, the call has failed with `failures[k - 1]`.
  std::optional<unsigned> status;
  std::vector<std::string> failures;

  /// Computes the scalars from the shapes of the arguments and the numbers read
  /// so far. One that overflows, divides by zero or needs a later read has no
  /// value, and nor have those that depend on it.
  std::vector<std::optional<int64_t>>
  evaluate(ArrayRef<ArrayRef<int64_t>> shapes,
           ArrayRef<int64_t> numbersRead = {}) const;

  /// Writes the constants one after another, each padded.
  void writeConstants(raw_ostream &os) const;
  /// Prints the program, naming `constantsFile` as the home of the constants.
  void printJSON(StringRef constantsFile, raw_ostream &os) const;
};

/// Describes a host function as the `outline` stage of the GPU pipeline leaves
/// it. The result refers to constants of the context. The caller fills in
/// `target`, `modules` and each kernel's `module`.
FailureOr<LaunchProgram> buildLaunchProgram(func::FuncOp host);

} // namespace mlir::qopt

#endif // QOPT_EXECUTION_LAUNCHPROGRAM_H
