//===- Kernels.h - Loops built for each instruction set ---------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef QOPT_LIB_ALGORITHMS_KERNELS_KERNELS_H
#define QOPT_LIB_ALGORITHMS_KERNELS_KERNELS_H

// The sources of this folder are compiled once for each instruction set, into
// the namespace `QOPT_ISA`. They must not share inline code with the rest of
// qopt, or the linker might keep a copy that this CPU cannot run.

#include <cstdint>

namespace mlir::qopt::algorithms {

/// A column-major window of floats.
template <typename T>
struct BasicView {
  T *data;
  int64_t rows;
  int64_t columns;
  int64_t stride;

  [[gnu::always_inline]] T *operator[](int64_t column) const {
    return data + column * stride;
  }
  BasicView sliceRows(int64_t first, int64_t count) const {
    return {data + first, count, columns, stride};
  }
  BasicView sliceColumns(int64_t first, int64_t count) const {
    return {data + first * stride, rows, count, stride};
  }
  operator BasicView<const T>() const { return {data, rows, columns, stride}; }
};
using View = BasicView<float>;
using ConstView = BasicView<const float>;

/// Each runs on the calling thread, with blocking that ignores the CPU's
/// caches.
struct LinearAlgebra {
  /// c += a b.
  void (*addProduct)(ConstView a, ConstView b, View c);
  /// c += a b'.
  void (*addTransposedProduct)(ConstView a, ConstView b, View c);
  /// Replaces the lower triangle of a symmetric matrix with its Cholesky
  /// factor. Returns false if the matrix is not positive definite.
  bool (*factorize)(View matrix);
};

/// The non-negative values of a float type.
struct FloatGrid {
  /// How many mantissa bits of an f32 it lacks.
  unsigned droppedBits;
  float minPositive;
  float minNormal;
  float max;
};

/// The values that a format can store: a scale times a level. The level of an
/// integer is its code less the zero point.
struct Grid {
  enum class Kind : uint8_t { Integer, Float, NF4, Binary };
  Kind kind;
  bool isAffine;
  /// qmin and qmax.
  float min;
  float max;
  FloatGrid scale;
  /// For `Float`.
  FloatGrid element;
  /// For `NF4`: 16 levels, and the 15 thresholds between them.
  const float *levels;
  const float *thresholds;
};

/// The rows of a panel are a multiple of this, the widest vector.
inline constexpr int64_t kLaneMultiple = 16;

/// Rows of a weight that are solved side by side, one in each vector lane.
struct PanelView {
  Grid grid;
  int64_t blockSize;
  View weights;
  View levels;
  /// A column for each block.
  View scales;
  View zeroPoints;
};

/// Below, W is a panel's weights, Q what it stores, D = Q - W, and H a Hessian.
struct LaneKernels {
  /// Sets the levels to those of `qopt.quantize`.
  void (*roundToNearest)(const PanelView &panel);

  /// Moves the scales and zero points of `block` so that rounding `values`
  /// gives a lower sum of `importance[j]` x error^2, if it finds a way.
  void (*searchScales)(const PanelView &panel, int64_t block, ConstView values,
                       const float *importance);

  /// Rounds the panel's columns `order[k]`, last to first. Each is first moved
  /// by `errors[k]`, which is then replaced with its W - Q; that times
  /// `feedback[j][k]` is added to `errors[j]` for all j < k.
  void (*roundWithFeedback)(const PanelView &panel, const int64_t *order,
                            ConstView feedback, View errors);

  /// Gives `block` the storable scale of least D H D'. Over some columns that
  /// include the block's from `offset` on, `gradient` is D H and is kept so,
  /// and `products` is the block's levels times their rows of H.
  void (*refitScales)(const PanelView &panel, int64_t block, int64_t offset,
                      ConstView products, View gradient);

  /// Gives each column from `first` on, in turn, the levels of least D H D'.
  /// Over these columns, `hessian` is H and `gradient` is D H, which is spent.
  /// `changes` receives the change of Q.
  void (*descend)(const PanelView &panel, int64_t first, ConstView hessian,
                  View gradient, View changes);
};

namespace baseline {
extern const LinearAlgebra kLinearAlgebra;
extern const LaneKernels kLaneKernels;
} // namespace baseline
namespace avx2 {
extern const LinearAlgebra kLinearAlgebra;
extern const LaneKernels kLaneKernels;
} // namespace avx2
namespace avx512 {
extern const LinearAlgebra kLinearAlgebra;
extern const LaneKernels kLaneKernels;
} // namespace avx512

} // namespace mlir::qopt::algorithms

#endif // QOPT_LIB_ALGORITHMS_KERNELS_KERNELS_H
