//===- Groups.cpp - The elements that share a scale -----------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Codegen/GPU/Groups.h"

#include "Conversion/LinalgBuilder.h"
#include "mlir/Dialect/Utils/StaticValueUtils.h"
#include "llvm/Support/MathExtras.h"

using namespace mlir;
using namespace mlir::qopt;
using namespace mlir::qopt::chunked;

static bool isOne(Value value) { return isConstantIntValue(value, 1); }

static Groups::Dim cut(ExprBuilder &b, OpFoldResult size, int64_t tile) {
  Value extent = toValue(b, size);
  std::optional<int64_t> known = getConstantIntValue(size);
  int64_t factor = known.value_or(1);
  if (tile == Granularity::kWhole || (known > 0 && known <= tile))
    return {extent, extent, b.index(1), factor, true};
  // A tile that 32-bit indices cannot hold is cut to the extent.
  return {extent, tile < 1 << 30 ? b.index(tile) : b.min(extent, tile),
          b.ceilDiv(extent, tile), factor, factor % tile == 0};
}

Groups::Groups(ExprBuilder &host, const Granularity &granularity,
               ArrayRef<OpFoldResult> sizes)
    : count(host.index(1)) {
  dims.push_back({count, count, count, 1, true});
  for (auto [size, tile] : llvm::zip_equal(
           sizes, granularity.getTile(static_cast<int64_t>(sizes.size())))) {
    Dim next = cut(host, size, tile);
    count = host.mul(count, next.count);
    Dim &last = dims.back();
    if (isOne(next.count)) {
      Value rows = last.isEven ? last.tile : host.min(last.tile, last.extent);
      last.tile = host.mul(rows, next.extent);
    } else if (isOne(last.tile) && (next.isEven || isOne(last.extent))) {
      last.tile = next.tile;
      last.isEven = next.isEven;
    } else {
      dims.push_back(next);
      continue;
    }
    last.extent = host.mul(last.extent, next.extent);
    last.count = host.mul(last.count, next.count);
    if (int64_t product = 0;
        !llvm::MulOverflow(last.factor, next.factor, product))
      last.factor = product;
  }
}

bool Groups::areContiguous() const {
  return llvm::all_of(getDims().drop_back(),
                      [](const Dim &dim) { return isOne(dim.tile); });
}

bool Groups::areColumns() const {
  return isOne(dims.back().tile) && !isOne(dims.back().count);
}

bool Groups::areAligned(int64_t size) const {
  const Dim &dim = dims.back();
  return dim.factor % size == 0 &&
         (isOne(dim.count) || isMultipleOf(dim.tile, size));
}

/// Takes the last digit, of base `base`, off `number`. The first digit of a
/// number is all that is left of it.
static Value takeDigit(ExprBuilder &b, Value &number, Value base,
                       bool isFirst) {
  if (isOne(base))
    return b.index(0);
  if (isFirst)
    return number;
  Value rest = b.div(number, base);
  return b.sub(std::exchange(number, rest), b.mul(rest, base));
}

Value Groups::find(ExprBuilder &b, Value index) const {
  Value group = b.index(0);
  Value stride = b.index(1);
  for (const Dim &dim : llvm::reverse(dims)) {
    Value position = takeDigit(b, index, dim.extent, &dim == dims.begin());
    if (!isOne(dim.count))
      group = b.add(group, b.mul(b.div(position, dim.tile), stride));
    stride = b.mul(stride, dim.count);
  }
  return group;
}

SmallVector<Groups::Span> Groups::getSpans(ExprBuilder &b, Value group) const {
  SmallVector<Span> spans(dims.size());
  for (size_t i : llvm::reverse(llvm::seq(dims.size()))) {
    const Dim &dim = dims[i];
    Value start = b.mul(takeDigit(b, group, dim.count, i == 0), dim.tile);
    spans[i] = {start, dim.isEven ? dim.tile
                                  : b.min(b.sub(dim.extent, start), dim.tile)};
  }
  return spans;
}

Value Groups::getRunStart(ExprBuilder &b, ArrayRef<Span> spans,
                          Value run) const {
  Value index = spans.back().start;
  Value stride = dims.back().extent;
  for (size_t i : llvm::reverse(llvm::seq(dims.size() - 1))) {
    Value position =
        b.add(spans[i].start, takeDigit(b, run, spans[i].length, i == 0));
    index = b.add(index, b.mul(position, stride));
    stride = b.mul(stride, dims[i].extent);
  }
  return index;
}

//===----------------------------------------------------------------------===//
// Parameters
//===----------------------------------------------------------------------===//

Value chunked::decodeCode(ExprBuilder &b, Value field, Element element) {
  if (element.kind != ElementKind::Signed)
    return field;
  unsigned spare = 32 - element.bits;
  return b.shiftRight(b.shiftLeft(field, spare), spare, /*isSigned=*/true);
}

Value chunked::encodeCode(ExprBuilder &b, Value code, Element element) {
  return element.kind == ElementKind::Signed
             ? b.bitAnd(code, (1 << element.bits) - 1)
             : code;
}

Parameters Parameters::of(ExprBuilder &b, ScaledOpInterface op) {
  return {op.getScheme().getFormat(), Stream::of(b, op.getScale()),
          Stream::ofCodes(b, op.getZeroPoint())};
}

ParamValues Parameters::load(ExprBuilder &b, Value group) const {
  ParamValues values;
  values.scale = decodeFloat(b, loadField(b, scale, group), scale.element);
  if (zeroPoint.buffer)
    values.zeroPoint =
        decodeCode(b, loadField(b, zeroPoint, group), format.element);
  return values;
}

void Parameters::store(ExprBuilder &b, Value group, ParamValues values) const {
  storeField(b, scale, group, encodeFloat(b, values.scale, scale.element));
  if (zeroPoint.buffer)
    storeField(b, zeroPoint, group,
               encodeCode(b, values.zeroPoint, format.element));
}

/// The fields of the parameters in `stream` for the groups of `chunk`.
static Values loadConsecutive(LaunchBuilder &b, const Stream &stream,
                              const Chunk &chunk) {
  if (!stream.packedRow)
    return getFields(b, stream, loadChunk(b, stream, chunk), chunk.size);
  return llvm::map_to_vector(llvm::seq(chunk.size), [&](int64_t lane) {
    return loadField(b, stream, b.add(chunk.first, lane));
  });
}

SmallVector<ParamValues> Parameters::load(LaunchBuilder &b,
                                          const Groups &groups,
                                          const Chunk &chunk) const {
  // Between the branches, each element's scale is followed by its zero point.
  int64_t each = zeroPoint.buffer ? 2 : 1;
  auto append = [&](Values &all, ParamValues values) {
    all.push_back(values.scale);
    if (values.zeroPoint)
      all.push_back(values.zeroPoint);
  };
  const Groups::Dim &dim = groups.getDims().back();
  bool inOneRow = chunk.isAligned && dim.factor % chunk.size == 0;

  auto loadShared = [&] {
    ParamValues values = load(b, groups.find(b, chunk.first));
    Values all;
    for (int64_t lane = 0; lane < chunk.size; ++lane)
      append(all, values);
    return all;
  };
  auto loadColumns = [&] {
    Chunk columns =
        Chunk::getWhole(b, groups.find(b, chunk.first), chunk.size, inOneRow);
    Values scales = loadConsecutive(b, scale, columns);
    Values zeros =
        each == 2 ? loadConsecutive(b, zeroPoint, columns) : Values();
    Values all;
    for (int64_t lane : llvm::seq(chunk.size)) {
      all.push_back(decodeFloat(b, scales[lane], scale.element));
      if (each == 2)
        all.push_back(decodeCode(b, zeros[lane], format.element));
    }
    return all;
  };
  // Few chunks come here, so it is a loop that shifts each element's in.
  auto loadEach = [&] {
    Values all;
    for (int64_t i : llvm::seq(chunk.size * each))
      all.push_back(
          b.constant(i % each == 0 ? Type(b.getF32Type()) : b.getI32Type(), 0));
    return b.loop(0, chunk.size, 1, all, [&](Value lane, ValueRange carried) {
      Value index = b.add(chunk.first, b.min(lane, b.sub(chunk.end, 1)));
      Values next(carried.drop_front(each));
      append(next, load(b, groups.find(b, index)));
      return next;
    });
  };

  Value isSimple = b.constant(b.getI1Type(), 1);
  Value position = groups.getDims().size() == 1
                       ? chunk.first
                       : b.rem(chunk.first, dim.extent);
  if (groups.areColumns()) {
    if (!inOneRow)
      isSimple = b.less(b.add(position, chunk.size - 1), dim.extent);
  } else if (!isOne(groups.getCount()) &&
             !(inOneRow && groups.areAligned(chunk.size))) {
    Value toEdge = b.sub(dim.extent, position);
    Value room = b.min(toEdge, b.sub(dim.tile, b.rem(position, dim.tile)));
    isSimple = b.less(b.sub(chunk.end, 1), room);
  }
  Values all = choose(
      b, isSimple,
      [&] { return groups.areColumns() ? loadColumns() : loadShared(); },
      loadEach);
  return llvm::map_to_vector(llvm::seq(chunk.size), [&](int64_t lane) {
    return ParamValues{all[lane * each],
                       each == 2 ? all[lane * each + 1] : Value()};
  });
}
