//===- LinearAlgebra.cpp - Products and factors by Eigen ------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Algorithms/Kernels/Kernels.h"

// The build renames the namespace `Eigen` for each instruction set.
#include <Eigen/Cholesky>
#include <Eigen/Core>

using namespace mlir::qopt::algorithms;

template <typename T>
static auto toEigen(BasicView<T> view) {
  using Dense = std::conditional_t<std::is_const_v<T>, const Eigen::MatrixXf,
                                   Eigen::MatrixXf>;
  return Eigen::Map<Dense, Eigen::Unaligned, Eigen::OuterStride<>>(
      view.data, view.rows, view.columns, Eigen::OuterStride<>(view.stride));
}

/// The order of Eigen's sums follows the cache sizes that it is told of.
static void fixBlocking() {
  [[maybe_unused]] static const bool done = [] {
    Eigen::setCpuCacheSizes(64 << 10, 512 << 10, 4 << 20);
    return true;
  }();
}

static void addProduct(ConstView a, ConstView b, View c) {
  fixBlocking();
  toEigen(c).noalias() += toEigen(a) * toEigen(b);
}

static void addTransposedProduct(ConstView a, ConstView b, View c) {
  fixBlocking();
  toEigen(c).noalias() += toEigen(a) * toEigen(b).transpose();
}

static bool factorize(View matrix) {
  fixBlocking();
  auto map = toEigen(matrix);
  Eigen::LLT<Eigen::Ref<Eigen::MatrixXf>> factors(map);
  return factors.info() == Eigen::Success;
}

const LinearAlgebra mlir::qopt::algorithms::QOPT_ISA::kLinearAlgebra = {
    addProduct, addTransposedProduct, factorize};
