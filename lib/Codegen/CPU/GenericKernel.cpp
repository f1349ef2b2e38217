//===- GenericKernel.cpp - Vector loops for any linalg op -----------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Codegen/CPU/Kernels.h"

#include "Codegen/CPU/Streaming.h"
#include "Codegen/CPU/VectorBody.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "mlir/IR/OwningOpRef.h"

using namespace mlir;
using namespace mlir::qopt;

/// Windows of up to 3 x 3 are emitted without loops.
static constexpr int64_t kMaxUnrolledWindow = 9;

/// For each result, the associative op that alone takes in its accumulator.
/// Empty if any result has none.
static SmallVector<Operation *> getCombiners(linalg::GenericOp op) {
  SmallVector<Operation *> combiners;
  for (auto [accumulator, yielded] :
       llvm::zip_equal(op.getRegionOutputArgs(),
                       op.getBody()->getTerminator()->getOperands())) {
    Operation *combiner = yielded.getDefiningOp();
    if (!accumulator.hasOneUse() || *accumulator.user_begin() != combiner ||
        !yielded.hasOneUse() ||
        !isa<arith::AddFOp, arith::AddIOp, arith::MulFOp, arith::MulIOp,
             arith::MaximumFOp, arith::MinimumFOp, arith::MaxNumFOp,
             arith::MinNumFOp, arith::MaxSIOp, arith::MinSIOp, arith::MaxUIOp,
             arith::MinUIOp, arith::AndIOp, arith::OrIOp, arith::XOrIOp>(
            combiner))
      return {};
    combiners.push_back(combiner);
  }
  return combiners;
}

/// Upstream finds no neutral element for `index`, so ask about an i64 copy.
static TypedAttr getNeutral(KernelBuilder &b, Operation *combiner) {
  if (!combiner->getResult(0).getType().isIndex())
    return *arith::getNeutralElement(combiner);
  OwningOpRef<Operation *> copy = combiner->clone();
  copy->getResult(0).setType(b.getI64Type());
  return b.getIndexAttr(
      cast<IntegerAttr>(*arith::getNeutralElement(*copy)).getInt());
}

static Value combine(KernelBuilder &b, Operation *combiner, Value x, Value y) {
  return b
      .create(b.getLoc(), combiner->getName().getIdentifier(), {x, y},
              x.getType())
      ->getResult(0);
}

namespace {
/// Lays a generic's loops out as: the parallel loops, the vector loop if it is
/// parallel, the reduction loops, the vector loop if it is a reduction.
class GenericKernel {
public:
  GenericKernel(KernelBuilder &b, const VectorBody &body);
  void launch(KernelEmitter &emitter, KernelBuilder &outside);

private:
  void chooseVectorLoop();
  void mergeIntoVectorLoop(KernelBuilder &b, SmallVector<unsigned> &loops);
  Values getExtents(ArrayRef<unsigned> loops) const;
  /// Runs the reduction loops other than the vector loop around `inner`.
  Values reduce(KernelBuilder &b, Point point, ValueRange inits,
                function_ref<Values(Point, ValueRange)> inner) const;
  Values accumulate(KernelBuilder &b, const Point &point, Values given,
                    ValueRange accumulators) const;
  Values loadInits(KernelBuilder &b, const Point &point) const;
  void emitAcrossResults(KernelBuilder &b, const Point &point,
                         const Values &given) const;
  void emitAlongReduction(KernelBuilder &b, const Point &point,
                          const Values &given) const;

  const VectorBody &body;
  linalg::GenericOp op;
  SmallVector<Operation *> combiners;
  /// Without the vector loop, the loops merged into it, and those of one trip.
  SmallVector<unsigned> parallel;
  SmallVector<unsigned> reductions;
  std::optional<unsigned> vectorLoop;
  bool reducesLanes = false;
  Value vectorExtent;
  int64_t lanes = 1;
};
} // namespace

GenericKernel::GenericKernel(KernelBuilder &b, const VectorBody &body)
    : body(body), op(body.getOp()), combiners(getCombiners(op)),
      vectorExtent(b.index(1)) {
  AffineMap order = op.getMatchingIndexingMap(op.getDpsInitOperand(0));
  for (AffineExpr expr : order.getResults())
    if (auto loop = dyn_cast<AffineDimExpr>(expr))
      parallel.push_back(loop.getPosition());
  op.getReductionDims(reductions);
  auto isUnit = [&](unsigned loop) {
    return isOneInteger(body.getExtents()[loop]);
  };
  llvm::erase_if(parallel, isUnit);
  llvm::erase_if(reductions, isUnit);

  chooseVectorLoop();
  if (!vectorLoop)
    return;
  reducesLanes = llvm::is_contained(reductions, *vectorLoop);
  mergeIntoVectorLoop(b, reducesLanes ? reductions : parallel);
  lanes = body.chooseLanes(*vectorLoop, vectorExtent);
}

void GenericKernel::chooseVectorLoop() {
  auto isShort = [&](unsigned loop) {
    return getConstantIntValue(body.getExtents()[loop]).value_or(8) < 8;
  };
  // Stores want the result's innermost loop, but a reduction loads more than it
  // stores, and a short loop would leave most lanes idle.
  std::optional<unsigned> input = body.getInnermostInputLoop();
  bool usable =
      input && (!llvm::is_contained(reductions, *input) || !combiners.empty());
  if (usable &&
      (parallel.empty() ||
       (!isShort(*input) && (!reductions.empty() || isShort(parallel.back())))))
    vectorLoop = input;
  else if (!parallel.empty())
    vectorLoop = parallel.back();
}

void GenericKernel::mergeIntoVectorLoop(KernelBuilder &b,
                                        SmallVector<unsigned> &loops) {
  auto *last = llvm::find(loops, vectorLoop);
  auto *first = last;
  while (first != loops.begin() && body.canMerge(first[-1], *first))
    --first;
  vectorExtent = b.product(getExtents({first, last + 1}));
  loops.erase(first, last + 1);
}

Values GenericKernel::getExtents(ArrayRef<unsigned> loops) const {
  return llvm::map_to_vector(
      loops, [&](unsigned loop) { return body.getExtents()[loop]; });
}

Values
GenericKernel::reduce(KernelBuilder &b, Point point, ValueRange inits,
                      function_ref<Values(Point, ValueRange)> inner) const {
  int64_t unroll = reducesLanes || body.isHeavy() ? 1 : kMaxUnrolledWindow;
  return b.nest(getExtents(reductions), inits, unroll,
                [&](ArrayRef<Value> ivs, ValueRange carried) {
                  for (auto [loop, iv] : llvm::zip_equal(reductions, ivs))
                    point.ivs[loop] = iv;
                  return inner(point, carried);
                });
}

/// The next value of the `accumulators`, in their types.
Values GenericKernel::accumulate(KernelBuilder &b, const Point &point,
                                 Values given, ValueRange accumulators) const {
  llvm::copy(accumulators, given.end() - accumulators.size());
  Values next = body.evaluate(b, point, given);
  for (auto [value, old] : llvm::zip_equal(next, accumulators))
    value = b.as(old.getType(), value);
  return next;
}

Values GenericKernel::loadInits(KernelBuilder &b, const Point &point) const {
  Values inits;
  for (OpOperand &init : body.getOp().getDpsInitsMutable()) {
    Value value = body.loadArgument(b, init.getOperandNumber(), point);
    inits.push_back(point.lanes.count > 1 ? b.splat(value, point.lanes.count)
                                          : value);
  }
  return inits;
}

/// Each lane computes an element of the results.
void GenericKernel::emitAcrossResults(KernelBuilder &b, const Point &point,
                                      const Values &given) const {
  if (reductions.empty()) {
    body.readAhead(b, point);
    Values values = body.evaluate(b, point, given);
    if (parallel.empty() || getRemainder(vectorExtent, lanes) == 0)
      return body.stream(b, point, values);
    return body.store(b, point, values);
  }
  body.store(b, point,
             reduce(b, point, loadInits(b, point),
                    [&](const Point &inner, ValueRange carried) {
                      return accumulate(b, inner, given, carried);
                    }));
}

/// Each lane reduces part of one element, and then the lanes are combined.
void GenericKernel::emitAlongReduction(KernelBuilder &b, const Point &point,
                                       const Values &given) const {
  Values neutral;
  for (Operation *combiner : combiners) {
    Value scalar = b.make<arith::ConstantOp>(getNeutral(b, combiner));
    neutral.push_back(lanes > 1 ? b.splat(scalar, lanes) : scalar);
  }
  Values partial =
      reduce(b, point, neutral, [&](Point inner, ValueRange outer) {
        return b.vectorLoop(
            b.index(0), vectorExtent, lanes, getRemainder(vectorExtent, lanes),
            outer, [&](Value iv, Lanes used, ValueRange carried) {
              inner.ivs[inner.loop] = iv;
              inner.lanes = used;
              Values next = accumulate(b, inner, given, carried);
              if (used.active)
                for (auto [value, old] : llvm::zip_equal(next, carried))
                  value = b.select(b.getMask(used), value, old);
              return next;
            });
      });
  Values totals = loadInits(b, point);
  for (size_t i : llvm::seq(totals.size())) {
    auto join = [&](Value x, Value y) {
      return combine(b, combiners[i], x, y);
    };
    // LLVM 22 turns a sum of bytes that narrows as it goes into vpdpbusd or
    // psadbw, and then leaves out the upper lanes. Its own reduction is sound.
    Value total = isa<arith::AddIOp>(combiners[i]) && lanes > 1
                      ? b.make<vector::ReductionOp>(vector::CombiningKind::ADD,
                                                    partial[i])
                      : b.reduceLanes(partial[i], 1, join);
    totals[i] = join(totals[i], total);
  }
  body.store(b, point, totals);
}

void GenericKernel::launch(KernelEmitter &emitter, KernelBuilder &outside) {
  Pieces pieces = Pieces::forThreads(
      emitter, outside, reducesLanes ? outside.index(1) : vectorExtent);
  Values grid = getExtents(parallel);
  grid.push_back(pieces.count);
  Value work =
      outside.mul(outside.product(body.getExtents()), body.isHeavy() ? 4 : 1);
  SmallVector<unsigned> varying = reductions;
  if (vectorLoop)
    varying.push_back(*vectorLoop);

  emitter.launch(op.isAllParallelLoops() ? "map" : "reduce", grid,
                 body.allowsThreads() ? work : Value(),
                 [&](KernelBuilder &b, ArrayRef<Value> ivs) {
                   Point point{Values(op.getNumLoops(), b.index(0)),
                               vectorLoop.value_or(0),
                               {}};
                   for (auto [loop, iv] : llvm::zip(parallel, ivs))
                     point.ivs[loop] = iv;
                   Values given = body.loadInvariants(b, point.ivs, varying);
                   if (reducesLanes)
                     return emitAlongReduction(b, point, given);
                   auto [begin, end] = pieces.getBounds(b, ivs.back());
                   b.vectorLoop(begin, end, lanes,
                                getRemainder(vectorExtent, lanes),
                                [&](Value iv, Lanes used) {
                                  if (vectorLoop)
                                    point.ivs[point.loop] = iv;
                                  point.lanes = used;
                                  emitAcrossResults(b, point, given);
                                });
                 });
}

void qopt::emitGeneric(KernelEmitter &emitter, linalg::GenericOp op) {
  KernelBuilder &b = emitter.begin(op);
  VectorBody body(emitter, b, op);
  body.writeResults(emitter);
  GenericKernel(b, body).launch(emitter, b);
  emitter.commit();
}
