//===- GPTQ.cpp - Rounding that makes up for its own errors ---------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Algorithms/Panel.h"

using namespace mlir::qopt;
using namespace mlir::qopt::algorithms;

/// Columns that the lane kernels take between two matrix products.
static constexpr int64_t kChunkWidth = 64;

/// With H = L diag(p) L', a row's error e = w - q costs
///
///   sum over k of p[k] (w[k] + sum over j > k of e[j] L[j, k] - q[k])^2.
///
/// Going from the last column to the first, q[k] is the level that makes term k
/// least. This gives the codes of GPTQ (Frantar et al., 2022) without inverting
/// H; Chee et al. (2023) call the form LDLQ.
void Panel::roundWithFeedback(const Hessian::Factors &factors) {
  // What a column's rounding costs once the later ones have made up for it.
  std::vector<float> importance(columns);
  for (int64_t k = 0; k < columns; ++k)
    importance[factors.order[k]] = factors.pivots[k];
  searchScales(importance);

  Matrix errors(lanes, columns);
  for (int64_t end = columns; end > 0; end -= kChunkWidth) {
    int64_t width = std::min(kChunkWidth, end), first = end - width;
    int64_t done = columns - end;
    ConstView feedback = factors.lower.view().sliceColumns(first, width);
    View chunk = errors.view().sliceColumns(first, width);
    if (done > 0)
      kernels.algebra->addProduct(errors.view().sliceColumns(end, done),
                                  feedback.sliceRows(end, done), chunk);
    kernels.lanes->roundWithFeedback(view, &factors.order[first],
                                     feedback.sliceRows(first, width), chunk);
  }
}

/// One sweep of coordinate descent on D H D'. The gradient D H is computed for
/// a segment of whole blocks at a time.
void Panel::refine(const Hessian::Factors &factors) {
  const LinearAlgebra &algebra = *kernels.algebra;
  int64_t maxWidth =
      std::max<int64_t>(2 * kChunkWidth / blockSize, 1) * blockSize;
  Matrix errors = getErrors();
  Matrix gradients(lanes, maxWidth), scratch(lanes, maxWidth);
  for (int64_t first = 0; first < columns; first += maxWidth) {
    int64_t width = std::min(maxWidth, columns - first), end = first + width;
    ConstView hessian = factors.damped.view().sliceColumns(first, width);
    View gradient = gradients.getZeros(width);
    algebra.addProduct(errors.view(), hessian, gradient);

    for (int64_t j = first; ownsScales() && j < end; j += blockSize) {
      int64_t block = j / blockSize, count = getWidth(block);
      View products = scratch.getZeros(width);
      algebra.addProduct(view.levels.sliceColumns(j, count),
                         hessian.sliceRows(j, count), products);
      kernels.lanes->refitScales(view, block, j - first, products, gradient);
    }

    for (int64_t j = 0; j < width; j += kChunkWidth) {
      int64_t count = std::min(kChunkWidth, width - j), next = j + count;
      ConstView band = hessian.sliceRows(first + j, count);
      View changes = scratch.view().sliceColumns(0, count);
      kernels.lanes->descend(view, first + j, band.sliceColumns(j, count),
                             gradient.sliceColumns(j, count), changes);
      if (next < width)
        algebra.addProduct(changes, band.sliceColumns(next, width - next),
                           gradient.sliceColumns(next, width - next));
    }
    updateErrors(first, width, errors.view());
  }
}
