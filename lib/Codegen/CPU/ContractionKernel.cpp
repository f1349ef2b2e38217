//===- ContractionKernel.cpp - Tiles of a matmul or convolution -----------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Codegen/CPU/Kernels.h"

#include "Codegen/CPU/Streaming.h"
#include "Codegen/CPU/TileProduct.h"
#include "Codegen/CPU/VectorBody.h"

using namespace mlir;
using namespace mlir::qopt;

/// The input that stays in the second-level cache while all panels pass by.
static constexpr int64_t kChunkBytes = 256 << 10;

namespace {
/// A panel of one group, and the tile of rows that meets it.
struct Tile {
  Values group;
  /// Counts through all groups.
  Value panel;
  Value firstColumn;
  /// The first row, among all and within its chunk.
  Value firstRow = {};
  Value rowInChunk = {};
  Value rowsInChunk = {};
};

/// The loops are: group, chunk of rows, panel, tile of rows, segment, run. A
/// tile's sums go from registers to a scratch array, and from there through the
/// consumer to memory.
class ContractionKernel {
public:
  ContractionKernel(KernelEmitter &emitter, kernel::ContractOp op,
                    linalg::GenericOp consumer);
  void launch();

private:
  void chooseTileRows();
  void emitChunk(KernelBuilder &b, Tile tile, Value begin, Value end);
  /// The indices [groups, rows] of row `row` of `tile`.
  Values getIndices(KernelBuilder &b, const Tile &tile, Term row) const;
  /// Computes `count` rows of `tile`, from `first` on, into the scratch array.
  void emitRows(KernelBuilder &b, const Tile &tile, Value first, int64_t count);
  Values loadPanelParams(KernelBuilder &b, const View &view, const Tile &tile,
                         Value block) const;
  Value loadInputParam(KernelBuilder &b, const View &view, Values indices,
                       Value block) const;
  Values getInitialSums(KernelBuilder &b, const Tile &tile,
                        ArrayRef<Values> rows, Value block) const;
  Values accumulate(KernelBuilder &b, const Tile &tile, ArrayRef<Values> rows,
                    ArrayRef<Value> segment, Values sums) const;
  void storeSums(KernelBuilder &b, const Tile &tile, ArrayRef<Values> rows,
                 Value first, Value block, const Values &sums) const;
  Value getScratchRow(KernelBuilder &b, Value row, Term blocksDone) const;
  void emitEpilogue(KernelBuilder &b, const Tile &tile, Value count);

  KernelEmitter &emitter;
  KernelBuilder &outside;
  mutable kernel::ContractOp op;
  TileProduct product;
  std::optional<VectorBody> consumer;
  /// The loop of the consumer for each dimension of the result.
  SmallVector<unsigned> consumerLoops;

  View input, panels, result;
  View inputScale, inputOffset, inputSum;
  View weightScale, weightOffset, weightSum;
  Values groups, rows, segments;
  Value columns;
  int64_t tileRows = 0;
  /// Whether no tile reaches across the end of the innermost dimension of rows.
  bool tilesAreAligned = false;
  Value scratch;
};
} // namespace

ContractionKernel::ContractionKernel(KernelEmitter &emitter,
                                     kernel::ContractOp op,
                                     linalg::GenericOp fused)
    : emitter(emitter),
      outside(emitter.begin(fused ? fused : op.getOperation())), op(op),
      product(op, outside.getTarget()), segments(op.getSegments()) {
  auto read = [&](Value tensor) {
    return tensor ? emitter.read(tensor) : View();
  };
  input = emitter.readContiguous(op.getInput(),
                                 static_cast<int64_t>(op.getRunRank()));
  panels = emitter.readContiguous(op.getPanels(), 4);
  inputScale = read(op.getInputScale());
  inputOffset = read(op.getInputOffset());
  inputSum = read(op.getInputSum());
  weightScale = read(op.getWeightScale());
  weightOffset = read(op.getWeightOffset());
  weightSum = read(op.getWeightSum());

  Values sizes = emitter.getShape(op.getInit()).sizes;
  groups = Values(ArrayRef(sizes).take_front(op.getGroupRank()));
  rows = Values(ArrayRef(sizes).drop_front(groups.size()).drop_back());
  columns = sizes.back();
  chooseTileRows();
  if (!fused) {
    result = emitter.write(op.getResult(), sizes);
    return;
  }
  consumer.emplace(emitter, outside, fused, op.getResult());
  consumer->writeResults(emitter);
  AffineMap map = fused.getMatchingIndexingMap(&*llvm::find_if(
      op->getUses(), [&](OpOperand &use) { return use.getOwner() == fused; }));
  for (unsigned dim : llvm::seq(map.getNumResults()))
    consumerLoops.push_back(map.getDimPosition(dim));
}

void ContractionKernel::chooseTileRows() {
  tileRows = product.getMaxRows();
  tilesAreAligned = rows.size() <= 1;
  std::optional<int64_t> inner =
      tilesAreAligned ? std::nullopt : getConstantIntValue(rows.back());
  if (!inner)
    return;
  // Aligned tiles save a division for each row, which a short reduction feels.
  int64_t words = getConstantIntValue(panels.sizes[2]).value_or(INT64_MAX);
  int64_t fewest = std::max<int64_t>(words <= 64 ? 4 : tileRows - 1, 2);
  for (int64_t count = tileRows; count >= fewest; --count) {
    if (*inner % count == 0) {
      tileRows = count;
      tilesAreAligned = true;
      return;
    }
  }
}

void ContractionKernel::launch() {
  Value depth = outside.mul(outside.product(segments), op.getRun());
  // Windows overlap, so a row adds only about one run of input.
  int64_t rowBytes = getConstantIntValue(op.getBlocked() ? depth : op.getRun())
                         .value_or(1024) *
                     input.getElementType().getIntOrFloatBitWidth() / 8;
  int64_t chunkRows = std::clamp<int64_t>(
      kChunkBytes / std::max<int64_t>(rowBytes, 1), 128, 256);
  Pieces chunks(outside, outside.product(rows),
                static_cast<int64_t>(llvm::alignTo(chunkRows, tileRows)));
  Values grid = groups;
  grid.append({chunks.count, panels.sizes[1]});
  // A few rows are bound by reading the weight, and many by the products.
  Value work =
      outside.div(outside.product({outside.product(groups), columns, depth,
                                   outside.add(chunks.extent, 8)}),
                  32);

  emitter.launch(
      "contract", grid, !consumer || consumer->allowsThreads() ? work : Value(),
      [&](KernelBuilder &b, ArrayRef<Value> ivs) {
        scratch =
            b.allocateScratch(op.getWideSum() ? b.getF64Type() : b.getF32Type(),
                              2 * tileRows * product.getWidth());
        Values group(ivs.drop_back(2));
        Value index = b.getOffset(b.makeDenseView(Value(), groups), group);
        Tile tile{group, b.add(b.mul(index, panels.sizes[1]), ivs.back()),
                  b.mul(ivs.back(), product.getWidth())};
        auto [begin, end] = chunks.getBounds(b, ivs[groups.size()]);
        emitChunk(b, tile, begin, end);
      });
  emitter.commit();
}

void ContractionKernel::emitChunk(KernelBuilder &b, Tile tile, Value begin,
                                  Value end) {
  std::optional<int64_t> left = getRemainder(b.product(rows), tileRows);
  if (tilesAreAligned && rows.size() > 1)
    left = 0;
  tile.rowsInChunk = b.sub(end, begin);
  b.loop(begin, end, tileRows, [&](Value row) {
    tile.firstRow = row;
    tile.rowInChunk = b.sub(row, begin);
    Value count =
        left == 0 ? b.index(tileRows) : b.min(b.sub(end, row), tileRows);
    b.branch(
        b.equal(count, tileRows),
        [&] { emitRows(b, tile, b.index(0), tileRows); },
        [&] {
          if (left)
            return emitRows(b, tile, b.index(0), *left);
          // Two rows at a time read the panel half as often.
          Value even = b.bitAnd(count, -2);
          b.loop(0, even, 2, [&](Value first) { emitRows(b, tile, first, 2); });
          b.branch(b.less(even, count), [&] { emitRows(b, tile, even, 1); });
        });
    emitEpilogue(b, tile, count);
  });
}

Values ContractionKernel::getIndices(KernelBuilder &b, const Tile &tile,
                                     Term row) const {
  Values indices = tile.group;
  llvm::append_range(
      indices,
      b.delinearize(tilesAreAligned ? tile.firstRow : b.add(tile.firstRow, row),
                    rows));
  if (tilesAreAligned && !rows.empty())
    indices.back() = b.add(indices.back(), row);
  return indices;
}

/// One vector for each register of the panel; null if `view` is absent.
Values ContractionKernel::loadPanelParams(KernelBuilder &b, const View &view,
                                          const Tile &tile, Value block) const {
  Values vectors(product.getRegisters());
  if (!view.buffer)
    return vectors;
  int64_t lanes = b.getTarget().getLanes();
  Value start = b.getOffset(view, {b.index(0), tile.panel, block});
  if (op.getBlocked())
    b.prefetch(view.buffer, b.add(start, view.strides[1]), product.getWidth(),
               CacheLevel::Second);
  for (auto [i, vector] : llvm::enumerate(vectors)) {
    vector = b.load(view.buffer, b.add(start, i * lanes), {lanes});
    vector = isa<FloatType>(view.getElementType())
                 ? emitWiden(b, vector)
                 : b.resize(vector, b.getI32Type(), /*isSigned=*/true);
  }
  return vectors;
}

Value ContractionKernel::loadInputParam(KernelBuilder &b, const View &view,
                                        Values indices, Value block) const {
  indices.push_back(block);
  if (&view != &inputSum)
    indices = expandAffine(b, *op.getParamMap(), indices);
  return b.load(view.buffer, b.getOffset(view, indices));
}

/// Zeros, or for integers the terms that take the zero points out. They may
/// wrap around; only the whole sum has to fit.
Values ContractionKernel::getInitialSums(KernelBuilder &b, const Tile &tile,
                                         ArrayRef<Values> indices,
                                         Value block) const {
  Value zero = b.constant(product.getAccumulatorType(), 0);
  if (!product.isInteger())
    return Values(indices.size() * product.getRegisters(), zero);
  Values offsets = loadPanelParams(b, weightOffset, tile, block);
  Values weightSums = loadPanelParams(b, weightSum, tile, block);
  Values sums;
  for (const Values &row : indices) {
    for (auto [offset, total] : llvm::zip_equal(offsets, weightSums)) {
      Value sum = zero;
      if (inputSum.buffer) {
        Value rowSum = loadInputParam(b, inputSum, row, block);
        sum = offset ? b.mul(rowSum, offset) : b.as(zero.getType(), rowSum);
      }
      if (total)
        sum = b.add(sum,
                    b.mul(loadInputParam(b, inputOffset, row, block), total));
      sums.push_back(sum);
    }
  }
  return sums;
}

/// Adds the products of one segment to `sums`.
Values ContractionKernel::accumulate(KernelBuilder &b, const Tile &tile,
                                     ArrayRef<Values> indices,
                                     ArrayRef<Value> segment,
                                     Values sums) const {
  TileProduct::Run run;
  run.input = input.buffer;
  for (Values row : indices) {
    llvm::append_range(row, segment);
    run.rows.push_back(
        b.getOffset(input, expandAffine(b, op.getInputMap(), row)));
  }
  Value firstWord =
      b.mul(b.getOffset(b.makeDenseView(Value(), segments), segment),
            product.getWords(b));
  run.panels = panels.buffer;
  run.start = b.getOffset(panels, {b.index(0), tile.panel, firstWord});
  if (!product.isInteger()) {
    Value block = op.getBlocked() ? segment.front() : b.index(0);
    for (auto [scale, zeroPoint] :
         llvm::zip_equal(loadPanelParams(b, weightScale, tile, block),
                         loadPanelParams(b, weightOffset, tile, block)))
      run.params.push_back({scale, zeroPoint});
  }

  // The tiles of a chunk each fetch their share of the next panel, so that its
  // first tile does not wait for memory.
  Value tiles = b.ceilDiv(tile.rowsInChunk, tileRows);
  Value step = b.min(b.ceilDiv(b.index(product.getWidth()), tiles), 16);
  Value earlier = b.mul(b.div(tile.rowInChunk, tileRows), panels.sizes[2]);
  Value ahead = b.add(b.getOffset(panels, {b.index(0), b.add(tile.panel, 1)}),
                      b.mul(b.add(earlier, firstWord), step));
  int64_t weightWords =
      getConstantIntValue(b.product(panels.sizes)).value_or(0);
  auto prefetch = [&](Value word) {
    if (4 * weightWords <= kChunkBytes)
      return;
    if (indices.size() > 2)
      return b.prefetch(panels.buffer, b.add(ahead, b.mul(word, step)), 1,
                        CacheLevel::Second);
    // So few rows are bound by memory, and just read ahead.
    Value here = b.add(run.start, b.mul(word, product.getWidth()));
    b.prefetch(panels.buffer, b.add(here, kReadAheadElements),
               product.getWidth(), CacheLevel::First);
  };
  run.prefetch = prefetch;
  return product.accumulate(b, run, std::move(sums));
}

/// Where `row` is in the scratch array once so many blocks are added. The sums
/// move between its halves and end in the first: at a fixed address, LLVM would
/// keep them in registers that it does not have.
Value ContractionKernel::getScratchRow(KernelBuilder &b, Value row,
                                       Term blocksDone) const {
  if (product.isInteger() && op.getBlocked())
    row = b.add(
        row, b.mul(b.bitAnd(b.sub(segments.front(), blocksDone), 1), tileRows));
  return b.mul(row, product.getWidth());
}

/// Writes `sums` to the scratch array. Integers are scaled, and those of a
/// block are added to what is there.
void ContractionKernel::storeSums(KernelBuilder &b, const Tile &tile,
                                  ArrayRef<Values> indices, Value first,
                                  Value block, const Values &sums) const {
  int64_t lanes = b.getTarget().getLanes();
  auto type = VectorType::get(lanes, getElementTypeOrSelf(scratch));
  Values scales;
  if (product.isInteger())
    scales = loadPanelParams(b, weightScale, tile, block);
  Value from = getScratchRow(b, first, block);
  Value to = getScratchRow(b, first, b.add(block, 1));
  for (size_t i : llvm::seq(sums.size())) {
    Value value = sums[i];
    if (product.isInteger()) {
      Value scale = b.mul(
          loadInputParam(b, inputScale, indices[i / scales.size()], block),
          scales[i % scales.size()]);
      if (op.getWideSum())
        scale = b.make<arith::ExtFOp>(type, scale);
      value = b.make<arith::SIToFPOp>(type, value);
      value = op.getBlocked()
                  ? b.fma(value, scale,
                          b.load(scratch, b.add(from, i * lanes), {lanes}))
                  : b.mul(value, scale);
    }
    b.store(value, scratch, b.add(to, i * lanes), {lanes});
  }
}

void ContractionKernel::emitRows(KernelBuilder &b, const Tile &tile,
                                 Value first, int64_t count) {
  SmallVector<Values> indices;
  for (int64_t row : llvm::seq(count))
    indices.push_back(getIndices(b, tile, b.add(first, row)));
  Value zero = b.index(0);
  if (!product.isInteger() || !op.getBlocked()) {
    bool isShort =
        getConstantIntValue(panels.sizes[2]).value_or(INT64_MAX) <= 4;
    Values sums =
        b.nest(segments, getInitialSums(b, tile, indices, zero),
               /*unroll=*/isShort ? 4 : 1,
               [&](ArrayRef<Value> segment, ValueRange carried) {
                 return accumulate(b, tile, indices, segment, carried);
               });
    return storeSums(b, tile, indices, first, zero, sums);
  }
  b.store(b.constant(getElementTypeOrSelf(scratch), 0), scratch,
          getScratchRow(b, first, 0), {count * product.getWidth()});
  b.loop(0, segments.front(), 1, [&](Value block) {
    Values sums = getInitialSums(b, tile, indices, block);
    storeSums(b, tile, indices, first, block,
              accumulate(b, tile, indices, block, sums));
  });
}

void ContractionKernel::emitEpilogue(KernelBuilder &b, const Tile &tile,
                                     Value count) {
  int64_t width = product.getWidth();
  int64_t lanes = consumer
                      ? consumer->chooseLanes(consumerLoops.back(), columns)
                      : chooseStreamLanes(b.getTarget(), columns);
  while (width % lanes != 0)
    lanes /= 2;
  Value used = getRemainder(columns, width) == 0
                   ? b.index(width)
                   : b.min(b.sub(columns, tile.firstColumn), width);
  b.loop(0, count, 1, [&](Value row) {
    Values indices = getIndices(b, tile, row);
    indices.emplace_back();
    b.vectorLoop(
        b.index(0), used, lanes, getRemainder(columns, lanes),
        [&](Value column, Lanes active) {
          indices.back() = b.add(tile.firstColumn, column);
          Value value =
              b.load(scratch, b.add(b.mul(row, width), column), {lanes});
          if (op.getWideSum())
            value = b.make<arith::TruncFOp>(
                ExprBuilder::withElement(value.getType(), b.getF32Type()),
                value);
          if (!consumer)
            return b.store(value, result.buffer, b.getOffset(result, indices),
                           active);
          Point point{Values(indices.size()), consumerLoops.back(), active};
          for (auto [loop, index] : llvm::zip_equal(consumerLoops, indices))
            point.ivs[loop] = index;
          consumer->store(b, point, consumer->evaluate(b, point, {}, value));
        });
  });
}

void qopt::emitContraction(KernelEmitter &emitter, kernel::ContractOp op,
                           linalg::GenericOp consumer) {
  ContractionKernel(emitter, op, consumer).launch();
}
