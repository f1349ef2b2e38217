//===- KernelBuilder.h - Loops and memory inside a kernel -------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef QOPT_LIB_CODEGEN_CPU_KERNELBUILDER_H
#define QOPT_LIB_CODEGEN_CPU_KERNELBUILDER_H

#include "Conversion/ExprBuilder.h"
#include "qopt/Target/CPUTarget.h"

namespace mlir::qopt {

using Values = SmallVector<Value>;

/// A tensor as strides into a flat buffer.
struct View {
  /// A `memref<?xT>`; null if only the sizes are wanted.
  Value buffer;
  Value offset;
  Values sizes;
  Values strides;
  /// Whether the view is known to be row-major without gaps.
  bool dense = false;

  Type getElementType() const;
  int64_t getRank() const { return static_cast<int64_t>(sizes.size()); }
  /// Whether a step along `outer` is a whole row along the later dimension
  /// `inner`. Those between them must have extent 1.
  bool continues(int64_t outer, int64_t inner) const;
  /// Whether the last `rank` dimensions are one run of consecutive elements.
  bool isContiguous(int64_t rank) const;
};

/// The lanes of a vector that take part. A count of 1 means scalar code.
struct Lanes {
  int64_t count = 1;
  /// How many leading lanes are in use; null if all are.
  Value active = {};
};

/// A level of the cache; its value is the hint that LLVM takes for it.
enum class CacheLevel : uint8_t { First = 3, Second = 2 };

class KernelBuilder : public ExprBuilder {
public:
  KernelBuilder(const OpBuilder &builder, Location loc, const CPUTarget &target)
      : ExprBuilder(builder, loc), target(target) {}

  const CPUTarget &getTarget() const { return target; }

  /// A loop that carries `inits`. One of a single trip is emitted inline.
  Values loop(Term begin, Term end, int64_t step, ValueRange inits,
              function_ref<Values(Value, ValueRange)> body);
  void loop(Term begin, Term end, int64_t step, function_ref<void(Value)> body);
  /// Loops from 0 to each of `extents`. If the trips are no more than `unroll`
  /// in all, they are emitted inline.
  Values nest(ArrayRef<Value> extents, ValueRange inits, int64_t unroll,
              function_ref<Values(ArrayRef<Value>, ValueRange)> body);
  void nest(ArrayRef<Value> extents, function_ref<void(ArrayRef<Value>)> body);

  /// Steps from `begin` to `end` by whole vectors and then one partial vector.
  /// `remainder` is the only length that the partial one can have, if known.
  Values vectorLoop(Value begin, Value end, int64_t lanes,
                    std::optional<int64_t> remainder, ValueRange inits,
                    function_ref<Values(Value, Lanes, ValueRange)> body);
  void vectorLoop(Value begin, Value end, int64_t lanes,
                  std::optional<int64_t> remainder,
                  function_ref<void(Value, Lanes)> body);

  /// Runs `then` if `condition` holds, else `otherwise`; both give `types`.
  Values branch(Value condition, TypeRange types, function_ref<Values()> then,
                function_ref<Values()> otherwise);
  void branch(Value condition, function_ref<void()> then,
              function_ref<void()> otherwise = nullptr);

  Value product(ArrayRef<Value> values);
  /// The row-major indices of `linear` in a space of `extents`.
  Values delinearize(Value linear, ArrayRef<Value> extents);
  View makeDenseView(Value buffer, ArrayRef<Value> sizes);
  /// The offset of leading `indices` in the buffer of `view`.
  Value getOffset(const View &view, ArrayRef<Value> indices);

  Value getMask(Lanes lanes);
  /// Consecutive elements. Lanes not in use read as `fill`.
  Value load(Value buffer, Value offset, Lanes lanes = {}, double fill = 0);
  /// Consecutive elements; a scalar `value` goes to each lane.
  void store(Value value, Value buffer, Value offset, Lanes lanes = {});
  /// Stores a vector, at a multiple of its size, without reading its cache
  /// lines first or keeping them.
  void stream(Value vector, Value buffer, Value offset);
  /// Asks for `count` elements from `offset` on, which may lie beyond the
  /// buffer.
  void prefetch(Value buffer, Value offset, int64_t count, CacheLevel cache);
  /// A buffer that lives as long as the call of the kernel. `count` must be
  /// defined outside the kernel, or be constant.
  Value allocateScratch(Type element, Term count);

  Value callIntrinsic(const Twine &name, Type type, ValueRange arguments);
  Value shuffle(Value a, Value b, int64_t count,
                function_ref<int64_t(int64_t)> source);
  Value slice(Value vector, int64_t first, int64_t count);
  /// The same bits as a vector of `element`.
  Value reinterpret(Value vector, Type element);
  /// Halves a vector by `combine` until it has `count` lanes, or is a scalar
  /// for a count of 1.
  Value reduceLanes(Value vector, int64_t count,
                    function_ref<Value(Value, Value)> combine);

private:
  const CPUTarget &target;
};

/// The number of lanes of a vector value.
int64_t getLaneCount(Value vector);
/// `extent % lanes`, if the extent is constant.
std::optional<int64_t> getRemainder(Value extent, int64_t lanes);

} // namespace mlir::qopt

#endif // QOPT_LIB_CODEGEN_CPU_KERNELBUILDER_H
