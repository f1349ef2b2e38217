//===- VectorBody.cpp - The body of a generic, on vectors -----------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Codegen/CPU/VectorBody.h"

#include "Codegen/CPU/Streaming.h"
#include "Codegen/CPU/VectorQuantize.h"
#include "Codegen/Common/PassSupport.h"
#include "mlir/Dialect/Linalg/Utils/Utils.h"
#include "qopt/Dialect/Constants.h"

using namespace mlir;
using namespace mlir::qopt;

/// Whether an array of `type` has the layout of a vector of it.
static bool isLaneType(Type type) {
  return type.isIndex() || (type.isSignlessIntOrFloat() &&
                            llvm::is_contained({8U, 16U, 32U, 64U},
                                               type.getIntOrFloatBitWidth()));
}

bool qopt::isLaneTensor(Type type) {
  auto tensor = dyn_cast<RankedTensorType>(type);
  return tensor && !tensor.getEncoding() && isLaneType(tensor.getElementType());
}

bool VectorBody::isSupported(linalg::GenericOp op) {
  if (!op.hasPureTensorSemantics() || op->getNumResults() == 0 ||
      !llvm::all_of(op->getOperandTypes(), [](Type type) {
        return isLaneTensor(type) || type.isIntOrIndexOrFloat();
      }))
    return false;
  // `linalg.index` means nothing once it is copied out of a nested region.
  if (op.walk([&](linalg::IndexOp index) {
          return WalkResult(success(index->getParentOp() == op));
        }).wasInterrupted())
    return false;
  return llvm::all_of(op.getDpsInitsMutable(), [&](OpOperand &init) {
    AffineMap map = op.getMatchingIndexingMap(&init);
    return map.isProjectedPermutation(/*allowZeroInResults=*/true) &&
           llvm::all_of(llvm::enumerate(op.getIteratorTypesArray()),
                        [&](auto loop) {
                          return linalg::isParallelIterator(loop.value()) ==
                                 map.isFunctionOfDim(loop.index());
                        }) &&
           llvm::all_of(llvm::zip_equal(map.getResults(), op.getShape(&init)),
                        [](auto dim) {
                          return isa<AffineDimExpr>(std::get<0>(dim)) ||
                                 std::get<1>(dim) == 1;
                        });
  });
}

/// The index values of the body that are affine in the loops.
static DenseMap<Value, AffineExpr> findAffineIndices(linalg::GenericOp op) {
  DenseMap<Value, AffineExpr> known;
  for (auto index : op.getBody()->getOps<linalg::IndexOp>())
    known[index] = getAffineDimExpr(index.getDim(), op.getContext());
  for (auto apply : op.getBody()->getOps<affine::AffineApplyOp>()) {
    SmallVector<AffineExpr> exprs = llvm::map_to_vector(
        apply.getOperands(), [&](Value value) { return known.lookup(value); });
    if (llvm::is_contained(exprs, AffineExpr()))
      continue;
    unsigned dims = apply.getMap().getNumDims();
    known[apply] = apply.getMap().getResult(0).replaceDimsAndSymbols(
        ArrayRef(exprs).take_front(dims), ArrayRef(exprs).drop_front(dims));
  }
  return known;
}

/// Whether `extract`, in a body, reads a tensor that a view can stand for.
static bool readsTable(tensor::ExtractOp extract) {
  return isLaneTensor(extract.getTensor().getType()) &&
         extract.getTensor().getParentBlock() != extract->getBlock();
}

static bool isVectorizable(linalg::GenericOp op) {
  DenseMap<Value, AffineExpr> affineIndices = findAffineIndices(op);
  auto isScalar = [](Type type) { return type.isIntOrIndexOrFloat(); };
  return llvm::all_of(
      op.getBody()->without_terminator(), [&](Operation &inner) {
        if (auto extract = dyn_cast<tensor::ExtractOp>(inner))
          return readsTable(extract);
        if (isa<linalg::IndexOp, affine::AffineApplyOp>(inner))
          return affineIndices.contains(inner.getResult(0));
        return (isa<arith::ConstantOp, cf::AssertOp, kernel::EncodeOp>(inner) ||
                OpTrait::hasElementwiseMappableTraits(&inner)) &&
               llvm::all_of(inner.getOperandTypes(), isScalar) &&
               llvm::all_of(inner.getResultTypes(), isScalar);
      });
}

static bool isElementwise(linalg::GenericOp op) {
  return op && VectorBody::isSupported(op) && op.isAllParallelLoops() &&
         isVectorizable(op);
}

linalg::GenericOp qopt::getFusableProducer(Value tensor) {
  auto op = tensor.getDefiningOp<linalg::GenericOp>();
  Operation *user = getSoleUser(tensor);
  if (!isElementwise(op) || op->getNumResults() != 1 || !user ||
      user->getBlock() != op->getBlock() ||
      !op.getIndexingMapsArray().back().isIdentity())
    return {};
  return op;
}

linalg::GenericOp qopt::getFusableConsumer(Value tensor) {
  auto op = dyn_cast_or_null<linalg::GenericOp>(getSoleUser(tensor));
  if (!isElementwise(op) || op->getBlock() != tensor.getParentBlock())
    return {};
  SmallVector<AffineMap> maps;
  for (OpOperand &operand : op->getOpOperands())
    if (operand.get() == tensor)
      maps.push_back(op.getMatchingIndexingMap(&operand));
  return llvm::all_equal(maps) && maps.front().isPermutation()
             ? op
             : linalg::GenericOp();
}

/// The value of every element of `value`, if it is known to have just one.
static Value getSplat(KernelBuilder &b, Value value) {
  if (!isa<ShapedType>(value.getType()))
    return value;
  Type element = getElementTypeOrSelf(value);
  if (auto fill = value.getDefiningOp<linalg::FillOp>())
    return fill.value().getType() == element ? fill.value() : Value();
  if (value.getDefiningOp<tensor::EmptyOp>())
    return b.constant(element, 0);
  SplatElementsAttr splat;
  if (!matchPattern(value, m_Constant(&splat)))
    return {};
  return b.make<arith::ConstantOp>(splat.getSplatValue<TypedAttr>());
}

VectorBody::VectorBody(KernelEmitter &emitter, KernelBuilder &b,
                       linalg::GenericOp op, Value provided)
    : op(op), target(b.getTarget()), provided(provided),
      extents(op.getNumLoops()), affineIndices(findAffineIndices(op)) {
  // Backwards, so that extents come from the results where they can.
  for (OpOperand &use : llvm::reverse(op->getOpOperands())) {
    Value value = use.get();
    Operand operand{{}, op.getMatchingIndexingMap(&use), getSplat(b, value)};
    if (isa<ShapedType>(value.getType()) && value != provided)
      operand.view = operand.scalar || !op.payloadUsesValueFromOperand(&use)
                         ? emitter.getShape(value)
                         : emitter.read(value);
    for (auto [expr, size] :
         llvm::zip(operand.map.getResults(), operand.view.sizes)) {
      auto loop = dyn_cast<AffineDimExpr>(expr);
      if (loop && (!extents[loop.getPosition()] || getConstantIntValue(size)))
        extents[loop.getPosition()] = size;
    }
    operands.insert(operands.begin(), operand);
  }
  for (auto extract : op.getBody()->getOps<tensor::ExtractOp>())
    if (readsTable(extract) && !tables.contains(extract.getTensor()))
      tables[extract.getTensor()] = emitter.read(extract.getTensor());
}

void VectorBody::writeResults(KernelEmitter &emitter) {
  for (auto [result, init] : llvm::zip_equal(
           op.getResults(), ArrayRef(operands).take_back(op.getNumResults())))
    results.push_back({emitter.write(result, init.view.sizes), init.map, {}});
}

SmallVector<const VectorBody::Operand *> VectorBody::getAccesses() const {
  SmallVector<const Operand *> accesses;
  for (const Operand &operand : llvm::concat<const Operand>(operands, results))
    if (operand.view.buffer)
      accesses.push_back(&operand);
  return accesses;
}

bool VectorBody::allowsThreads() const {
  return llvm::all_of(*op.getBody(), [](Operation &inner) {
    return isMemoryEffectFree(&inner);
  });
}

bool VectorBody::isHeavy() const {
  return op.getBody()->getOperations().size() > 40 ||
         llvm::any_of(*op.getBody(), [](Operation &inner) {
           return isa_and_nonnull<math::MathDialect>(inner.getDialect()) &&
                  !isa<math::AbsFOp>(inner);
         });
}

int64_t VectorBody::chooseLanes(unsigned loop, Value extent) const {
  if (!isVectorizable(op))
    return 1;
  SmallVector<const Operand *> accesses = getAccesses();
  // Integers may be shuffled, as packed codes are; scales should be uniform.
  auto allAtMost = [&](int64_t lanes, AccessKind floats, AccessKind integers) {
    return llvm::all_of(accesses, [&](const Operand *operand) {
      bool isFloat = isa<FloatType>(operand->view.getElementType());
      return getAccessKind(operand->view, operand->map, loop, lanes) <=
             (isFloat ? floats : integers);
    });
  };
  int64_t native = target.getLanes();
  // Four registers of f32 narrow to one of bytes, and hide a reduction's
  // latency.
  int64_t lanes = isHeavy() || !tables.empty() ? 2 * native : 4 * native;
  while (lanes > native &&
         !allAtMost(lanes, AccessKind::Contiguous, AccessKind::Shuffled))
    lanes /= 2;
  for (int64_t fewer = lanes; fewer >= 4; fewer /= 2) {
    if (allAtMost(fewer, AccessKind::Strided, AccessKind::Strided)) {
      lanes = fewer;
      break;
    }
  }
  std::optional<int64_t> known = getConstantIntValue(extent);
  if (!known)
    return lanes;
  while (lanes > native && *known % lanes != 0 && *known < 8 * lanes)
    lanes /= 2;
  return std::clamp<int64_t>(llvm::bit_ceil<uint64_t>(*known), 1, lanes);
}

std::optional<unsigned> VectorBody::getInnermostInputLoop() const {
  const Operand *largest = nullptr;
  for (const Operand &input : ArrayRef(operands).drop_back(op.getNumResults()))
    if (input.view.buffer &&
        (!largest || input.view.getRank() > largest->view.getRank()))
      largest = &input;
  if (!largest)
    return std::nullopt;
  // Of a window's loops, the one that slides it comes first, and is the longer.
  for (AffineExpr expr : llvm::reverse(largest->map.getResults()))
    for (auto [loop, extent] : llvm::enumerate(extents))
      if (expr.isFunctionOfDim(loop) && !isOneInteger(extent))
        return loop;
  return std::nullopt;
}

bool VectorBody::canMerge(unsigned outer, unsigned inner) const {
  SmallVector<utils::IteratorType> iterators = op.getIteratorTypesArray();
  if (op.hasIndexSemantics() || iterators[outer] != iterators[inner])
    return false;
  return llvm::all_of(getAccesses(), [&](const Operand *operand) {
    SmallVector<std::pair<AffineExpr, int64_t>> uses;
    for (auto [dim, expr] : llvm::enumerate(operand->map.getResults()))
      if (expr.isFunctionOfDim(outer) || expr.isFunctionOfDim(inner))
        uses.emplace_back(expr, dim);
    return uses.empty() ||
           (uses.size() == 2 &&
            uses[0].first == getAffineDimExpr(outer, op.getContext()) &&
            uses[1].first == getAffineDimExpr(inner, op.getContext()) &&
            operand->view.continues(uses[0].second, uses[1].second));
  });
}

Value VectorBody::loadArgument(KernelBuilder &b, unsigned operand,
                               const Point &point) const {
  const Operand &source = operands[operand];
  if (source.scalar)
    return source.scalar;
  if (!source.view.buffer)
    return b.constant(op.getBody()->getArgument(operand).getType(), 0);
  return loadLanes(b, source.view, source.map, point);
}

Values VectorBody::loadInvariants(KernelBuilder &b, ArrayRef<Value> ivs,
                                  ArrayRef<unsigned> varying) const {
  Values loaded(operands.size());
  for (auto [index, operand] : llvm::enumerate(operands)) {
    AffineMap map = operand.map;
    if (operand.view.buffer && llvm::none_of(varying, [&](unsigned loop) {
          return map.isFunctionOfDim(loop);
        }))
      loaded[index] = loadArgument(b, index, {Values(ivs), 0, {}});
  }
  return loaded;
}

static bool isVector(Value value) { return isa<VectorType>(value.getType()); }

Value VectorBody::emitExtract(KernelBuilder &b, tensor::ExtractOp extract,
                              const Point &point,
                              const IRMapping &values) const {
  // Affine indices make a map, and the others move the view.
  View view = tables.lookup(extract.getTensor());
  SmallVector<AffineExpr> exprs;
  Values others;
  for (Value index : extract.getIndices()) {
    AffineExpr expr = affineIndices.lookup(index);
    exprs.push_back(expr ? expr : b.getAffineConstantExpr(0));
    others.push_back(expr ? b.index(0) : values.lookupOrDefault(index));
  }
  if (llvm::none_of(others, isVector)) {
    view.offset = b.getOffset(view, others);
    return loadLanes(b, view,
                     AffineMap::get(op.getNumLoops(), 0, exprs, b.getContext()),
                     point);
  }
  Values indices = llvm::map_to_vector(extract.getIndices(), [&](Value index) {
    return values.lookupOrDefault(index);
  });
  return gather(b, view.buffer, b.getOffset(view, indices), point.lanes);
}

/// Whether the integer that `op` gives is turned back into a float.
static bool reachesFloat(Operation *op) {
  return isa<arith::SIToFPOp>(op) || llvm::any_of(op->getUsers(), reachesFloat);
}

static Value emitEncode(KernelBuilder &b, kernel::EncodeOp encode,
                        ArrayRef<Value> inputs) {
  const Format &format = encode.getScheme().getFormat();
  ParamValues params{inputs[1], encode.getZeroPoint() ? inputs[2] : Value()};
  if (!isVector(inputs[0]))
    return emitQuantize(b, inputs[0], params, format);
  Reciprocals reciprocals;
  if (!isVector(params.scale) && canAvoidDivision(b.getTarget(), format))
    reciprocals = emitReciprocals(b, params.scale);
  return quantizeVector(b, inputs[0], params, reciprocals, format,
                        !reachesFloat(encode));
}

/// Emits `inner`, of which some of the `inputs` are vectors, lane by lane.
static Values emitElementwise(KernelBuilder &b, Operation &inner, Values inputs,
                              Lanes lanes) {
  for (Value &input : inputs)
    input = b.splat(input, lanes.count);
  if (auto check = dyn_cast<cf::AssertOp>(inner)) {
    Value holds = b.make<vector::ReductionOp>(
        vector::CombiningKind::AND, b.select(b.getMask(lanes), inputs[0], 1));
    b.make<cf::AssertOp>(holds, check.getMsgAttr());
    return {};
  }
  // An unused lane holds anything, and an integer division by 0 would trap.
  if (lanes.active &&
      isa<arith::DivSIOp, arith::DivUIOp, arith::RemSIOp, arith::RemUIOp,
          arith::CeilDivSIOp, arith::CeilDivUIOp, arith::FloorDivSIOp>(inner))
    inputs[1] = b.select(b.getMask(lanes), inputs[1], 1);
  Operation *wide = b.clone(inner);
  wide->setOperands(inputs);
  for (Value result : wide->getResults())
    result.setType(VectorType::get(lanes.count, result.getType()));
  return wide->getResults();
}

void VectorBody::emitOp(KernelBuilder &b, Operation &inner, const Point &point,
                        IRMapping &values) const {
  Values inputs = llvm::map_to_vector(inner.getOperands(), [&](Value value) {
    return values.lookupOrDefault(value);
  });
  AffineExpr expr;
  if (inner.getNumResults() == 1)
    expr = affineIndices.lookup(isa<arith::IndexCastOp>(inner)
                                    ? inner.getOperand(0)
                                    : inner.getResult(0));
  auto extract = dyn_cast<tensor::ExtractOp>(inner);
  Values outputs;
  if (expr)
    outputs = {evaluateLanes(b, expr, point, inner.getResult(0).getType())};
  else if (extract && tables.contains(extract.getTensor()))
    outputs = {emitExtract(b, extract, point, values)};
  else if (auto encode = dyn_cast<kernel::EncodeOp>(inner))
    outputs = {emitEncode(b, encode, inputs)};
  else if (point.lanes.count > 1 && llvm::any_of(inputs, isVector))
    outputs = emitElementwise(b, inner, inputs, point.lanes);
  else
    outputs = b.clone(inner, values)->getResults();
  values.map(inner.getResults(), outputs);
}

Values VectorBody::evaluate(KernelBuilder &b, const Point &point,
                            ArrayRef<Value> given, Value element) const {
  IRMapping values;
  for (auto [index, argument] : llvm::enumerate(op.getBody()->getArguments())) {
    if (!given.empty() && given[index])
      values.map(argument, given[index]);
    else if (op->getOperand(index) == provided)
      values.map(argument, element);
    else if (!argument.use_empty())
      values.map(argument, loadArgument(b, index, point));
  }
  for (Operation &inner : op.getBody()->without_terminator())
    emitOp(b, inner, point, values);
  return llvm::map_to_vector(
      op.getBody()->getTerminator()->getOperands(),
      [&](Value value) { return values.lookupOrDefault(value); });
}

void VectorBody::store(KernelBuilder &b, const Point &point,
                       ArrayRef<Value> values) const {
  for (auto [result, value] : llvm::zip_equal(results, values))
    storeLanes(b, value, result.view, result.map, point);
}

void VectorBody::readAhead(KernelBuilder &b, const Point &point) const {
  constexpr int64_t kCachedBytes = 1 << 20;
  for (const Operand &input : operands) {
    const View &view = input.view;
    if (!view.buffer || !view.dense || !input.map.isIdentity() ||
        point.lanes.active ||
        getAccessKind(view, input.map, point.loop, point.lanes.count) !=
            AccessKind::Contiguous)
      continue;
    int64_t width = getStorageBytes(view.getElementType());
    int64_t count =
        getConstantIntValue(b.product(view.sizes)).value_or(kCachedBytes);
    if (count * width >= kCachedBytes)
      b.prefetch(view.buffer,
                 b.add(b.getOffset(view, point.ivs), kReadAheadElements),
                 point.lanes.count, CacheLevel::First);
  }
}

void VectorBody::stream(KernelBuilder &b, const Point &point,
                        ArrayRef<Value> values) const {
  constexpr int64_t kUncachedBytes = 32 << 20;
  int64_t lanes = point.lanes.count;
  for (auto [result, value] : llvm::zip_equal(results, values)) {
    const View &view = result.view;
    int64_t width = getStorageBytes(view.getElementType());
    int64_t count = getConstantIntValue(b.product(view.sizes)).value_or(0);
    if (count * width < kUncachedBytes || lanes * width < 16 || !view.dense ||
        point.lanes.active ||
        getAccessKind(view, result.map, point.loop, lanes) !=
            AccessKind::Contiguous)
      storeLanes(b, value, view, result.map, point);
    else
      b.stream(b.splat(value, lanes), view.buffer,
               b.getOffset(view, expandAffine(b, result.map, point.ivs)));
  }
}
