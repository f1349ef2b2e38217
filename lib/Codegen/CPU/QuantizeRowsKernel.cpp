//===- QuantizeRowsKernel.cpp - Range and codes in one pass ---------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Codegen/CPU/Kernels.h"

#include "Codegen/CPU/Streaming.h"
#include "Codegen/CPU/VectorBody.h"
#include "Codegen/CPU/VectorQuantize.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"

using namespace mlir;
using namespace mlir::qopt;

/// Blocks up to this size are taken a register of scales at a time.
static constexpr int64_t kMaxGroupedBlock = 256;

namespace {
/// Where a row starts in each buffer.
struct Row {
  Value data;
  Value dataOffset;
  Value codeOffset;
  Value paramOffset;
};

/// What quantizing a block needs: scalars, or one lane for each block of a
/// group.
struct BlockParams {
  ParamValues params;
  Reciprocals reciprocals;
};

/// `ExprBuilder::min` or `max`.
using Reduction = Value (ExprBuilder::*)(Term, Term);

/// Each block is read twice, for its range and for its codes, and the second
/// time it is in the cache.
class QuantizeRowsKernel {
public:
  QuantizeRowsKernel(KernelEmitter &emitter, kernel::QuantizeRowsOp op,
                     linalg::GenericOp producer);
  void launch();

private:
  void emitPiece(KernelBuilder &b, ArrayRef<Value> ivs, const Pieces &pieces);
  void produce(KernelBuilder &b, Row &row, ArrayRef<Value> ivs,
               const Pieces &pieces) const;
  void emitBlock(KernelBuilder &b, const Row &row, Value position, Value begin,
                 Value end, std::optional<int64_t> count);
  void emitSmallBlocks(KernelBuilder &b, const Row &row, Value first,
                       Value count, int64_t capacity);
  Values reduceGroup(KernelBuilder &b, const Row &row, Value position,
                     Lanes blocks, ArrayRef<Reduction> reductions,
                     function_ref<Value(Value)> prepare);
  Bounds findGroupBounds(KernelBuilder &b, const Row &row, Value position,
                         Lanes blocks);
  BlockParams computeParams(KernelBuilder &b, Bounds bounds, Value offset,
                            Lanes blocks);
  void emitCodes(KernelBuilder &b, const Row &row, Value column, Lanes used,
                 const BlockParams &block);

  KernelEmitter &emitter;
  KernelBuilder &outside;
  kernel::QuantizeRowsOp op;
  const Format &format;
  std::optional<VectorBody> producer;
  View input;
  SmallVector<View> outputs;
  Values rows;
  Value length;
  /// 0 if a row has one scale.
  int64_t block;
  int64_t lanes;
};
} // namespace

QuantizeRowsKernel::QuantizeRowsKernel(KernelEmitter &emitter,
                                       kernel::QuantizeRowsOp op,
                                       linalg::GenericOp fused)
    : emitter(emitter), outside(emitter.begin(op)), op(op),
      format(op.getScheme().getFormat()),
      block(static_cast<int64_t>(op.getBlock().value_or(0))) {
  auto rowRank = static_cast<int64_t>(op.getRowRank());
  if (fused)
    producer.emplace(emitter, outside, fused);
  else
    input = emitter.readContiguous(op.getInput(), rowRank);
  for (auto [result, init] : llvm::zip_equal(op.getResults(), op.getInits()))
    outputs.push_back(emitter.writeDense(result, emitter.getShape(init).sizes));

  ArrayRef<Value> sizes = producer ? producer->getExtents() : input.sizes;
  rows = Values(sizes.drop_back(rowRank));
  length = outside.product(sizes.take_back(rowRank));
  // Rows of whole blocks follow each other like the blocks of one long row.
  if (block != 0 && input.dense && getRemainder(length, block) == 0)
    length = outside.mul(length, outside.product(std::exchange(rows, {})));
  lanes = chooseStreamLanes(outside.getTarget(),
                            block != 0 ? outside.index(block) : length);
}

void QuantizeRowsKernel::launch() {
  // A piece is whole groups of blocks, and small enough to stay in the cache.
  int64_t group = block * outside.getTarget().getLanes();
  Pieces pieces(outside, length,
                block == 0 ? 0 : std::max<int64_t>(1, 4096 / group) * group);
  Values grid = rows;
  grid.push_back(pieces.count);
  Value work = outside.mul(outside.mul(outside.product(rows), length), 2);
  emitter.launch("quantize_rows", grid,
                 !producer || producer->allowsThreads() ? work : Value(),
                 [&](KernelBuilder &b, ArrayRef<Value> ivs) {
                   emitPiece(b, ivs, pieces);
                 });
  emitter.commit();
}

/// Computes a piece of the input into scratch memory, and points `row` at it.
void QuantizeRowsKernel::produce(KernelBuilder &b, Row &row,
                                 ArrayRef<Value> ivs,
                                 const Pieces &pieces) const {
  auto [begin, end] = pieces.getBounds(b, ivs.back());
  bool isBounded = pieces.size != 0 && block <= kMaxGroupedBlock;
  row.data =
      b.allocateScratch(getElementTypeOrSelf(producer->getOp().getResult(0)),
                        isBounded ? Term(pieces.size) : Term(length));
  row.dataOffset = b.sub(0, begin);
  unsigned last = ivs.size() - 1;
  // Vectors must start at multiples of their size, in every piece.
  int64_t count = producer->chooseLanes(last, length);
  while (pieces.size % count != 0)
    count /= 2;
  Values given = producer->loadInvariants(b, ivs, last);
  b.vectorLoop(begin, end, count, getRemainder(length, count),
               [&](Value column, Lanes used) {
                 Point point{Values(ivs), last, used};
                 point.ivs.back() = column;
                 Value x = producer->evaluate(b, point, given).front();
                 b.store(x, row.data, b.add(row.dataOffset, column), used);
               });
}

void QuantizeRowsKernel::emitPiece(KernelBuilder &b, ArrayRef<Value> ivs,
                                   const Pieces &pieces) {
  ArrayRef<Value> indices = ivs.drop_back();
  Row row{input.buffer, Value(), b.getOffset(outputs[0], indices),
          b.getOffset(outputs[1], indices)};
  if (producer)
    produce(b, row, ivs, pieces);
  else
    row.dataOffset = b.getOffset(input, indices);
  if (block == 0)
    return emitBlock(b, row, b.index(0), b.index(0), length,
                     getConstantIntValue(length));

  auto [begin, end] = pieces.getBounds(b, ivs.back());
  Value first = b.div(begin, block);
  Value last = b.div(end, block);
  if (block <= kMaxGroupedBlock && block % lanes == 0) {
    int64_t most = pieces.size ? pieces.size : *getConstantIntValue(length);
    emitSmallBlocks(b, row, first, b.sub(last, first), most / block);
  } else {
    b.loop(first, last, 1, [&](Value position) {
      Value start = b.mul(position, block);
      emitBlock(b, row, position, start, b.add(start, block), block);
    });
  }
  std::optional<int64_t> shortBlock = getRemainder(length, block);
  if (shortBlock == 0)
    return;
  Value start = b.mul(last, block);
  Value stop = end;
  b.branch(b.less(start, stop),
           [&] { emitBlock(b, row, last, start, stop, shortBlock); });
}

/// Quantizes one block, which has `count` elements if that is known.
void QuantizeRowsKernel::emitBlock(KernelBuilder &b, const Row &row,
                                   Value position, Value begin, Value end,
                                   std::optional<int64_t> count) {
  std::optional<int64_t> remainder;
  if (count)
    remainder = *count % lanes;
  Value first = b.add(row.dataOffset, begin);
  Value last = b.add(row.dataOffset, end);
  Bounds bounds = Bounds::none(b, lanes)
                      .including(b, row.data, first, last, remainder)
                      .reduce(b, 1);
  BlockParams params = computeParams(
      b, {emitFinalBound(b, bounds.min), emitFinalBound(b, bounds.max)},
      b.add(row.paramOffset, position), {});
  b.vectorLoop(begin, end, lanes, remainder, [&](Value column, Lanes used) {
    emitCodes(b, row, column, used, params);
  });
}

/// Reduces each of `vectors` to one lane of the result, in order. Each step
/// joins two vectors and halves the lanes that a block has, so that a block
/// costs three instructions rather than two for each halving.
static Value reduceTransposed(KernelBuilder &b, Values vectors,
                              Reduction combine) {
  int64_t width = getLaneCount(vectors.front());
  for (int64_t level = 0; vectors.size() > 1; ++level) {
    Values joined;
    for (size_t i = 0; i < vectors.size(); i += 2) {
      auto pick = [&](int64_t side) {
        return b.shuffle(vectors[i], vectors[i + 1], width, [&](int64_t lane) {
          // Shuffles within 128 bits are the cheap ones, so they come first.
          if (level < 2)
            return lane / 4 * 4 + lane % 2 * 2 + side + lane / 2 % 2 * width;
          return lane / 4 * 8 + side * 4 + lane % 4;
        });
      };
      Value low = pick(0);
      joined.push_back((b.*combine)(low, pick(1)));
    }
    vectors = joined;
  }
  return vectors.front();
}

/// Applies each of `reductions` to 0 and the prepared elements of each of a
/// group of blocks. A result has one lane for each block.
Values QuantizeRowsKernel::reduceGroup(KernelBuilder &b, const Row &row,
                                       Value position, Lanes blocks,
                                       ArrayRef<Reduction> reductions,
                                       function_ref<Value(Value)> prepare) {
  int64_t step = std::min(lanes, blocks.count);
  SmallVector<Values, 2> partial(reductions.size());
  for (int64_t i : llvm::seq(blocks.count)) {
    // A lane that is not in use repeats the last block.
    Term chosen = blocks.active ? Term(b.min(b.sub(blocks.active, 1), i)) : i;
    Value start = b.add(row.dataOffset, b.mul(b.add(position, chosen), block));
    auto read = [&](Term index) {
      return prepare(widenStored(
          b,
          b.load(row.data, b.add(start, b.mul(index, b.index(step))), {step})));
    };
    Value first = read(0);
    Values inits;
    for (Reduction combine : reductions)
      inits.push_back((b.*combine)(first, 0));
    Values found =
        b.nest(b.index(block / step - 1), inits, /*unroll=*/3,
               [&](ArrayRef<Value> ivs, ValueRange seen) {
                 Value x = read(b.add(ivs[0], 1));
                 Values next;
                 for (auto [combine, old] : llvm::zip(reductions, seen))
                   next.push_back((b.*combine)(x, old));
                 return next;
               });
    for (auto [list, vector] : llvm::zip(partial, found))
      list.push_back(b.shuffle(vector, vector, blocks.count,
                               [&](int64_t lane) { return lane % step; }));
  }
  Values results;
  for (auto [list, combine] : llvm::zip(partial, reductions))
    results.push_back(reduceTransposed(b, list, combine));
  return results;
}

/// The bounds of each of a group of blocks. They include 0, as `qopt.qparams`
/// makes them do anyway; a symmetric scheme needs only the largest magnitude.
Bounds QuantizeRowsKernel::findGroupBounds(KernelBuilder &b, const Row &row,
                                           Value position, Lanes blocks) {
  auto reduce = [&](ArrayRef<Reduction> reductions,
                    function_ref<Value(Value)> prepare) {
    return reduceGroup(b, row, position, blocks, reductions, prepare);
  };
  if (format.isAffine()) {
    Values found = reduce({&ExprBuilder::min, &ExprBuilder::max},
                          [&](Value x) { return skipNonFinite(b, x); });
    return {found[0], found[1]};
  }
  auto skipping = [&] {
    return reduce(&ExprBuilder::max,
                  [&](Value x) { return b.abs(skipNonFinite(b, x)); });
  };
  if (b.getTarget().vectorBits != 256)
    return {Value(), skipping().front()};

  // AVX2 is short of arithmetic. Magnitudes are ordered as their bits are, with
  // NaN and infinity on top, so only a group that has one needs to skip them.
  Value largest = reduce(&ExprBuilder::max, [&](Value x) {
                    return b.bitAnd(b.bitcast(x, b.getI32Type()), INT32_MAX);
                  }).front();
  Value isFinite = b.make<vector::ReductionOp>(vector::CombiningKind::AND,
                                               b.less(largest, 0x7F800000));
  largest = b.bitcast(largest, b.getF32Type());
  return {Value(), b.branch(
                        isFinite, largest.getType(),
                        [&] { return Values{largest}; }, skipping)
                       .front()};
}

/// Quantizes `count` whole blocks, at most `capacity`, from block `first` on.
/// Bounds and parameters are found a register of blocks at a time. Each step
/// has a loop of its own, since its iterations are long chains that then
/// overlap.
void QuantizeRowsKernel::emitSmallBlocks(KernelBuilder &b, const Row &row,
                                         Value first, Value count,
                                         int64_t capacity) {
  int64_t width = b.getTarget().getLanes();
  auto forEachGroup = [&](function_ref<void(Value, Lanes)> body) {
    b.vectorLoop(b.index(0), count, width,
                 getRemainder(b.div(length, block), width), body);
  };
  auto save = [&](Value vector, Value &scratch, Value i) {
    if (!vector)
      return;
    if (!scratch)
      scratch =
          b.allocateScratch(getElementTypeOrSelf(vector), capacity + width);
    b.store(vector, scratch, i, {width});
  };
  auto restore = [&](Value scratch, Value i, int64_t count) {
    return scratch ? b.load(scratch, i, {count}) : Value();
  };

  Bounds bounds;
  forEachGroup([&](Value i, Lanes blocks) {
    Bounds found = findGroupBounds(b, row, b.add(first, i), blocks);
    save(found.min, bounds.min, i);
    save(found.max, bounds.max, i);
  });
  BlockParams all;
  forEachGroup([&](Value i, Lanes blocks) {
    Value max = restore(bounds.max, i, width);
    Value min = bounds.min ? restore(bounds.min, i, width) : max;
    BlockParams found = computeParams(
        b, {min, max}, b.add(row.paramOffset, b.add(first, i)), blocks);
    save(found.params.scale, all.params.scale, i);
    save(found.params.zeroPoint, all.params.zeroPoint, i);
    save(found.reciprocals.low, all.reciprocals.low, i);
    save(found.reciprocals.high, all.reciprocals.high, i);
  });
  if (!bounds.max)
    return;
  b.loop(0, count, 1, [&](Value i) {
    BlockParams one{
        {restore(all.params.scale, i, 1), restore(all.params.zeroPoint, i, 1)},
        {restore(all.reciprocals.low, i, 1),
         restore(all.reciprocals.high, i, 1)}};
    Value start = b.mul(b.add(first, i), block);
    b.loop(0, block, lanes, [&](Value column) {
      column = b.add(start, column);
      // Memory would otherwise stand idle until the next piece.
      if (!producer)
        b.prefetch(row.data,
                   b.add(b.add(row.dataOffset, column), capacity * block),
                   lanes, CacheLevel::Second);
      emitCodes(b, row, column, {lanes}, one);
    });
  });
}

/// `value` as the integer or float that `view` holds it in.
static Value toStorage(KernelBuilder &b, Value value, const View &view) {
  return b.bitcast(value, view.getElementType());
}

/// The low bits of `code`, zero-extended to the elements of `view`.
static Value toStorage(KernelBuilder &b, Value code, Element element,
                       const View &view) {
  return b.bitAnd(b.resize(code, view.getElementType()),
                  (1 << element.bits) - 1);
}

/// Computes and stores the scale and zero point.
BlockParams QuantizeRowsKernel::computeParams(KernelBuilder &b, Bounds bounds,
                                              Value offset, Lanes blocks) {
  BlockParams result{emitQParams(b, bounds.min, bounds.max, format), {}};
  Value scale =
      emitNarrow(b, result.params.scale, op.getScheme().getScaleType());
  b.store(toStorage(b, scale, outputs[1]), outputs[1].buffer, offset, blocks);
  if (Value zeroPoint = result.params.zeroPoint)
    b.store(toStorage(b, zeroPoint, format.element, outputs[2]),
            outputs[2].buffer, offset, blocks);
  if (canAvoidDivision(b.getTarget(), format))
    result.reciprocals = emitReciprocals(b, result.params.scale);
  return result;
}

void QuantizeRowsKernel::emitCodes(KernelBuilder &b, const Row &row,
                                   Value column, Lanes used,
                                   const BlockParams &block) {
  const View &output = outputs[0];
  Value x =
      widenStored(b, b.load(row.data, b.add(row.dataOffset, column), used));
  Value codes = quantizeVector(b, x, block.params, block.reciprocals, format,
                               /*isStored=*/!op.getFake());
  if (op.getPacked()) {
    unsigned bits = format.element.bits;
    return storePacked(
        b, codes, bits, output.buffer,
        b.add(row.codeOffset, 8 % bits == 0 ? b.div(column, 8 / bits)
                                            : b.div(b.mul(column, bits), 8)),
        used);
  }
  Value stored;
  if (op.getFake()) {
    Type type = output.getElementType();
    Value value = emitDequantize(b, codes, block.params, format);
    stored = toStorage(
        b, emitNarrow(b, value, type.isInteger() ? b.getBF16Type() : type),
        output);
  } else {
    stored = toStorage(b, codes, format.element, output);
  }
  b.store(stored, output.buffer, b.add(row.codeOffset, column), used);
}

void qopt::emitQuantizeRows(KernelEmitter &emitter, kernel::QuantizeRowsOp op,
                            linalg::GenericOp producer) {
  QuantizeRowsKernel(emitter, op, producer).launch();
}
