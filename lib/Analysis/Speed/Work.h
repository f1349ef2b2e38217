//===- Work.h - The work that each kind of op does --------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

// Work is counted from the kernels that the CPU pipeline emits. No figure here
// belongs to a model or to a machine.

#ifndef QOPT_LIB_ANALYSIS_SPEED_WORK_H
#define QOPT_LIB_ANALYSIS_SPEED_WORK_H

#include "Analysis/Shapes.h"
#include "qopt/Analysis/Roofline.h"
#include "qopt/Dialect/AnnotationAttrs.h"
#include "qopt/Model/Layers.h"

#include <optional>

namespace mlir::qopt {

/// Returns the product of `shape`.
double countElements(ArrayRef<int64_t> shape);

/// Returns the extent of each loop of `op`.
FailureOr<Shape> getLoopExtents(linalg::LinalgOp op, const KnownShapes &shapes);

/// Whether the CPU pipeline gives `op` to its contraction kernel, and if so
/// with which operand as the weight.
std::optional<Contraction> matchProduct(Operation *op);

/// Each returns the work on `count` elements, of which `groups` have a scale.
/// Memory traffic is left out.
Work getRangeWork(double count, double groups);
Work getQParamsWork(const Format &format, double groups);
Work getEncodingWork(const Format &format, double count, bool hasOneScale,
                     const HardwareProfile &profile);

/// Returns the operations that turn a code in a 32-bit lane into its value.
double getDecodingOps(const Format &format);

/// How an operand of a layer is stored.
struct Storage {
  /// Absent for floats.
  std::optional<Format> format;
  /// The elements along the reduction that share a scale; 0 for all.
  int64_t block = 0;
  double scales = 0;
  double bytes = 0;
  /// Of a float, or of a code.
  unsigned bits = 32;
};

/// One execution of a contraction or lookup, free of IR so that any choice of
/// schemes can be priced.
struct LayerKernel {
  LayerKind kind = LayerKind::Matmul;
  /// For each of `groups`: [rows, depth] times [depth, columns]. A lookup
  /// copies `rows` entries of `columns` elements.
  double groups = 1;
  double rows = 1;
  double columns = 1;
  double depth = 1;
  /// The part of the depth that is contiguous in the input.
  double run = 1;
  double inputElements = 0;
  /// The bytes of an element of the result.
  double outputWidth = 4;
  bool hasStaticRows = true;
  bool hasStaticColumns = true;
  bool hasConstantWeight = true;
  /// Whether each group has one column, and no loop over columns.
  bool isDepthwise = false;

  Storage weight;
  Storage input;
  /// How the layer quantizes its input; `None` also if that arrives as codes.
  ActivationMode quantization = ActivationMode::None;

  double getOutputs() const { return groups * rows * columns; }
};

/// Describes the loops of `contraction`, and leaves its storage open.
FailureOr<LayerKernel> describeContraction(const Contraction &contraction,
                                           const KnownShapes &shapes);

/// Returns the bytes of a contraction's weight once the target has rearranged
/// it.
double getResidentWeightBytes(const LayerKernel &kernel,
                              const HardwareProfile &profile);

struct LayerCost {
  /// Of the kernels that ready the input, and of the layer's own.
  Cost input;
  Cost product;
  /// What to blame if the layer's own kernel is slower than in float.
  Slowdown suspect = Slowdown::Decoding;
};

LayerCost estimateKernel(const LayerKernel &kernel, double footprint,
                         const Roofline &roofline);

/// Prices the ops that are neither layers nor contractions, in program order.
class OpEstimator {
public:
  explicit OpEstimator(const Roofline &roofline) : roofline(roofline) {}

  /// A linalg op that is fused into its consumer is charged to that. Ops that
  /// only change how memory is viewed, and those of unknown dialects, are free.
  FailureOr<Cost> estimate(Operation *op, const KnownShapes &shapes);

  /// Notes that `op` is a layer or contraction, which has been paid for, and
  /// whose consumer can run on its tiles.
  void addProduct(Operation *op);

private:
  /// A value that stays in registers, and the work that makes it.
  struct Fused {
    Work work;
    /// Whether a contraction has paid for starting the kernel and writing.
    bool isEpilogue = false;
  };
  FailureOr<Work> getLinalgWork(linalg::LinalgOp op, const KnownShapes &shapes);

  const Roofline &roofline;
  DenseMap<Value, Fused> fused;
};

} // namespace mlir::qopt

#endif // QOPT_LIB_ANALYSIS_SPEED_WORK_H
