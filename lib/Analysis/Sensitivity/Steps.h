//===- Steps.h - A model cut at its layers ----------------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef QOPT_LIB_ANALYSIS_SENSITIVITY_STEPS_H
#define QOPT_LIB_ANALYSIS_SENSITIVITY_STEPS_H

#include "mlir/IR/BuiltinOps.h"
#include "qopt/Numerics/FloatTensor.h"

#include <optional>
#include <string>
#include <vector>

namespace mlir::qopt {

/// A part of a model. Steps pass values to each other in numbered slots, the
/// first of which are the model's arguments.
struct Step {
  enum class Kind : uint8_t {
    /// Ops that no trial changes.
    Glue,
    /// The op of some layers, or a product.
    Op,
    /// Passes on an operand of the next `Op`, which a trial may quantize.
    Operand,
    /// Passes on the value that a round trip takes, or the one that it gives.
    RoundTrip
  };
  struct Call {
    /// A position in `StepProgram::functions`.
    size_t function = 0;
    SmallVector<unsigned> inputs;
  };

  Kind kind = Kind::Glue;
  /// What the step belongs to, as `Sites` numbers it. Only an op with several
  /// lookups has more than one.
  SmallVector<size_t, 1> sites;
  /// Runs the step in float. One that passes a value on has no function, and
  /// its inputs are that value and, if the IR quantizes it, the quantized one.
  Call call;
  /// For layers: the same with the weight of each as a leading argument.
  Call swapped;
  /// For each layer whose weight the IR quantizes: returns that weight.
  SmallVector<std::optional<Call>, 1> decoders;
  /// For an operand of a product: its position.
  unsigned operand = 0;
  SmallVector<unsigned> outputs;
  /// The slots that no later step reads.
  SmallVector<unsigned> lastUses;
};

struct StepProgram {
  std::vector<Step> steps;
  std::vector<std::string> functions;
  /// The slot of the model's result.
  unsigned result = 0;
};

/// Adds functions to `module` that compute one `result` of `entry` in steps,
/// for which `Sites::canSplit` must hold. A quantized layer computes with its
/// float weight from `originals`.
StepProgram splitIntoSteps(ModuleOp module, StringRef entry, unsigned result,
                           ArrayRef<FloatTensor> originals);

} // namespace mlir::qopt

#endif // QOPT_LIB_ANALYSIS_SENSITIVITY_STEPS_H
