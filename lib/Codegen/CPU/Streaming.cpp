//===- Streaming.cpp - Passes over runs of memory -------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Codegen/CPU/Streaming.h"

#include "Conversion/ElementMath.h"

#include <limits>

using namespace mlir;
using namespace mlir::qopt;
using Limits = std::numeric_limits<double>;

Pieces::Pieces(KernelBuilder &b, Value extent, int64_t size)
    : extent(extent), size(size) {
  if (getConstantIntValue(extent).value_or(size + 1) <= size)
    this->size = 0;
  count = this->size == 0 ? b.index(1) : b.ceilDiv(extent, size);
}

Pieces Pieces::forThreads(const KernelEmitter &emitter, KernelBuilder &b,
                          Value extent) {
  return {b, extent, emitter.isThreaded() ? 1 << 14 : 0};
}

std::pair<Value, Value> Pieces::getBounds(KernelBuilder &b, Value piece) const {
  if (size == 0)
    return {b.index(0), extent};
  Value begin = b.mul(piece, size);
  return {begin, b.min(b.add(begin, size), extent)};
}

Value qopt::widenStored(KernelBuilder &b, Value stored) {
  if (getElementTypeOrSelf(stored).isInteger(16))
    stored = b.bitcast(stored, b.getBF16Type());
  return emitWiden(b, stored);
}

int64_t qopt::chooseStreamLanes(const CPUTarget &target, Value length) {
  int64_t most = 4 * target.getLanes();
  std::optional<int64_t> known = getConstantIntValue(length);
  if (!known)
    return most;
  int64_t lanes =
      std::clamp<int64_t>(llvm::bit_ceil<uint64_t>(*known), 8, most);
  while (lanes > std::max<int64_t>(8, target.getLanes()) &&
         *known % lanes != 0 && *known < 8 * lanes)
    lanes /= 2;
  return lanes;
}

Bounds Bounds::none(KernelBuilder &b, int64_t lanes) {
  auto type = VectorType::get(lanes, b.getF32Type());
  return {b.constant(type, Limits::infinity()),
          b.constant(type, -Limits::infinity())};
}

Value qopt::skipNonFinite(KernelBuilder &b, Value x) {
  return b.getTarget().hasFMA ? b.fma(x, 0, x) : emitInfinityToNaN(b, x);
}

Bounds Bounds::including(KernelBuilder &b, Value x) const {
  x = skipNonFinite(b, x);
  return {b.min(x, min), b.max(x, max)};
}

Bounds Bounds::including(KernelBuilder &b, Value buffer, Value begin, Value end,
                         std::optional<int64_t> remainder) const {
  Values found =
      b.vectorLoop(begin, end, getLaneCount(min), remainder, {min, max},
                   [&](Value offset, Lanes lanes, ValueRange carried) {
                     if (!lanes.active)
                       b.prefetch(buffer, b.add(offset, kReadAheadElements),
                                  lanes.count, CacheLevel::First);
                     Value x = widenStored(b, b.load(buffer, offset, lanes));
                     if (lanes.active)
                       x = b.select(b.getMask(lanes), x, Limits::quiet_NaN());
                     Bounds next =
                         Bounds{carried[0], carried[1]}.including(b, x);
                     return Values{next.min, next.max};
                   });
  return {found[0], found[1]};
}

Bounds Bounds::reduce(KernelBuilder &b, int64_t count) const {
  return {
      b.reduceLanes(min, count, [&](Value x, Value y) { return b.min(x, y); }),
      b.reduceLanes(max, count, [&](Value x, Value y) { return b.max(x, y); })};
}
