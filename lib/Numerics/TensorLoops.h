//===- TensorLoops.h - Quantizes whole tensors ------------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef QOPT_LIB_NUMERICS_TENSORLOOPS_H
#define QOPT_LIB_NUMERICS_TENSORLOOPS_H

#include "qopt/Numerics/Calibrators.h"
#include "qopt/Numerics/FloatTensor.h"
#include "qopt/Numerics/Scalar.h"

namespace mlir::qopt {

// These loops work through a tensor in windows of fixed size, on several
// threads if it is large. Their results do not depend on the threads. Ranges
// and parameters are row-major in the scheme's parameter shape.

/// Gives the parameters at a position, so that they need no array of their own.
/// Several threads may call it at once.
using ParamSource = llvm::function_ref<QParams(int64_t)>;

/// `qopt.range`.
std::vector<Range> computeRanges(const FloatTensor &tensor,
                                 const Scheme &scheme, const Method &method);

/// `qopt.qparams`.
std::vector<QParams> computeQParams(llvm::ArrayRef<Range> ranges,
                                    const Format &format);

/// `qopt.quantize`, and then `qopt.pack` if the element is narrower than a
/// byte. `out` has room for `getPackedBytes` of each row.
void quantizeTensor(const FloatTensor &tensor, const Scheme &scheme,
                    ParamSource params, llvm::MutableArrayRef<char> out);

/// Rounds each value to `format`, to nearest even, and stores it in `out`.
void storeTensor(const FloatTensor &tensor, FloatFormat format,
                 llvm::MutableArrayRef<char> out);

/// The largest magnitude in `tensor`, which is NaN if any value is.
float getLargestMagnitude(const FloatTensor &tensor);

/// Stores the low `bits` of each code, up to 8 or else 16, as a little-endian
/// bit stream of `getPackedBytes` bytes.
void packRow(llvm::ArrayRef<int32_t> codes, unsigned bits, char *out);

} // namespace mlir::qopt

#endif // QOPT_LIB_NUMERICS_TENSORLOOPS_H
