//===- OpWork.cpp - The work of qopt, linalg and tensor ops ---------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Analysis/Speed/Work.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "qopt/Analysis/Size.h"
#include "qopt/Dialect/QOpt.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace mlir::qopt;

/// A shift and a mask on bytes move a code in or out of a packed row.
static constexpr double kPackOps = 0.5;
/// Combining the lanes of a register takes about four whole operations.
static constexpr double kLaneReductionOps = 32;
/// The polynomials that stand in for `math` ops.
static constexpr double kExpOps = 24;
static constexpr double kTanhOps = 18;
static constexpr double kErfOps = 48;
/// A maximum that keeps NaN is a comparison and a blend besides.
static constexpr double kMaximumOps = 4;
/// A call of the C library for one element, in elements loaded one at a time.
static constexpr double kLibraryCallGathers = 16;

double qopt::countElements(ArrayRef<int64_t> shape) {
  double count = 1;
  for (int64_t extent : shape)
    count *= static_cast<double>(extent);
  return count;
}

FailureOr<Shape> qopt::getLoopExtents(linalg::LinalgOp op,
                                      const KnownShapes &shapes) {
  Shape extents;
  for (Value operand : op->getOperands()) {
    FailureOr<Shape> shape = shapes.require(operand, op);
    if (failed(shape))
      return failure();
    extents.append(*shape);
  }
  return op.getShapesToLoopsMap().compose(extents);
}

std::optional<Contraction> qopt::matchProduct(Operation *op) {
  for (unsigned weight : {1, 0})
    if (std::optional<Contraction> match = Contraction::match(op, weight);
        match && !match->columns.empty())
      return match;
  return std::nullopt;
}

//===----------------------------------------------------------------------===//
// Quantizing and dequantizing
//===----------------------------------------------------------------------===//

Work qopt::getRangeWork(double count, double groups) {
  // A minimum and a maximum, after two steps that turn an infinity into NaN.
  Work work;
  work.elementOps = 4 * count + 2 * kLaneReductionOps * groups;
  return work;
}

Work qopt::getQParamsWork(const Format &format, double groups) {
  // The zero point is the lower bound, quantized.
  Work work;
  work.divisions = groups * (format.isAffine() ? 4 : 1);
  work.elementOps = groups * (format.isAffine() ? 20 : 8);
  return work;
}

Work qopt::getEncodingWork(const Format &format, double count, bool hasOneScale,
                           const HardwareProfile &profile) {
  Element element = format.element;
  Work work;
  if (element.kind == ElementKind::Binary) {
    work.elementOps = 2 * count;
    return work;
  }
  // Two products with reciprocals stand in for the division and the rounding.
  bool multiplies = hasOneScale && element.isInteger() && element.bits <= 8 &&
                    profile.vectors && profile.vectors->hasFMA;
  work.divisions = multiplies ? 0 : count;
  // A table takes a comparison and a select for each entry.
  double ops = element.kind == ElementKind::NF4 ? 32 : 16;
  work.elementOps = count * (element.isInteger() ? 6 : ops);
  return work;
}

double qopt::getDecodingOps(const Format &format) {
  // Each count ends with the product with the scale.
  switch (format.element.kind) {
  case ElementKind::Signed:
  case ElementKind::Unsigned:
    return format.isAffine() ? 3 : 2;
  case ElementKind::Binary:
    return 3;
  case ElementKind::NF4:
    return 24;
  case ElementKind::F4E2M1FN:
    return 11;
  case ElementKind::F8E4M3FN:
    return 13;
  case ElementKind::F8E5M2:
    return 15;
  }
  llvm_unreachable("unknown element");
}

/// Returns the elements of `value`, whose shape must have been required.
static double count(Value value, const KnownShapes &shapes) {
  return countElements(shapes.lookup(value).value_or(Shape()));
}

static double getBytes(Value value, const KnownShapes &shapes) {
  if (!isa<ShapedType>(value.getType()))
    return 0;
  return count(value, shapes) * static_cast<double>(getElementBytes(
                                    getElementTypeOrSelf(value.getType())));
}

static LogicalResult requireShapes(Operation *op, const KnownShapes &shapes) {
  for (Value value : llvm::concat<Value>(op->getOperands(), op->getResults()))
    if (failed(shapes.require(value, op)))
      return failure();
  return success();
}

/// The op that uses the elements of `value`, if there is just one.
static Operation *getOnlyReader(Value value) {
  Operation *reader = nullptr;
  for (Operation *user : value.getUsers()) {
    if (isa<tensor::DimOp>(user) || user == reader)
      continue;
    if (reader)
      return nullptr;
    reader = user;
  }
  return reader;
}

/// Whether a qopt op passes `value` to its consumer in registers.
static bool passesInRegisters(Value value) {
  Operation *producer = value.getDefiningOp();
  Operation *reader = getOnlyReader(value);
  if (!isa_and_present<ScaledOpInterface, UnpackOp>(producer) || !reader)
    return false;
  return isa<ScaledOpInterface, PackOp>(reader) ||
         (isa<linalg::LinalgOp>(reader) && !matchProduct(reader));
}

/// Whether `op` quantizes each row or block right after finding its range.
static bool joinsRange(ScaledOpInterface op) {
  auto params = op.getScale().getDefiningOp<QParamsOp>();
  auto range = params ? params.getMin().getDefiningOp<RangeOp>() : RangeOp();
  if (!range || range.getInput() != op.getInput())
    return false;
  const Granularity &granularity = op.getScheme().getGranularity();
  SmallVector<int64_t> tile =
      granularity.getTile(op.getInput().getType().getRank());
  auto inner = ArrayRef(tile).drop_while([](int64_t n) { return n == 1; });
  return !granularity.isPerTensor() && !inner.empty() &&
         (inner.size() == 1 || llvm::all_of(inner, [](int64_t n) {
            return n == Granularity::kWhole;
          }));
}

static Work getQOptWork(Operation *op, const KnownShapes &shapes,
                        const HardwareProfile &profile) {
  Value data = isa<UnpackOp>(op) ? op->getResult(0) : op->getOperand(0);
  double elements = count(data, shapes);
  Work work;
  if (auto scaled = dyn_cast<ScaledOpInterface>(op)) {
    const Format &format = scaled.getScheme().getFormat();
    SmallVector<int64_t> tile = scaled.getScheme().getGranularity().getTile(
        scaled.getInput().getType().getRank());
    if (!isa<DequantizeOp>(op))
      work = getEncodingWork(format, elements, tile.empty() || tile.back() != 1,
                             profile);
    if (!isa<QuantizeOp>(op))
      work.elementOps += elements * (1 + getDecodingOps(format));
    if (joinsRange(scaled))
      work.bytes -= getBytes(data, shapes);
  } else if (isa<RangeOp>(op)) {
    work = getRangeWork(elements, count(op->getResult(0), shapes));
  } else if (auto qparams = dyn_cast<QParamsOp>(op)) {
    work = getQParamsWork(qparams.getScheme().getFormat(), elements);
  } else {
    work.elementOps = elements * (isa<WidenOp>(op) ? 1 : kPackOps);
  }
  for (Value value : llvm::concat<Value>(op->getOperands(), op->getResults()))
    work.bytes += passesInRegisters(value) ? 0 : getBytes(value, shapes);
  work.bytes = std::max(work.bytes, 0.0);
  work.ops = work.elementOps + work.divisions;
  work.kernels = passesInRegisters(op->getResult(0)) ? 0 : 1;
  work.parallelWork = elements;
  return work;
}

//===----------------------------------------------------------------------===//
// Linalg
//===----------------------------------------------------------------------===//

static bool isElementwise(Operation *op) {
  auto linalgOp = dyn_cast_if_present<linalg::LinalgOp>(op);
  return linalgOp && linalgOp.getNumReductionLoops() == 0;
}

/// The one op that reads `value`, and the value that it reads; an
/// `expand_shape` between the two moves out of the way.
static std::pair<Operation *, Value> getSoleReader(Value value) {
  Operation *reader = getOnlyReader(value);
  while (isa_and_present<tensor::ExpandShapeOp>(reader)) {
    value = reader->getResult(0);
    reader = getOnlyReader(value);
  }
  return {reader, value};
}

/// Returns the value under which the consumers of elementwise `op` compute its
/// result themselves, or null if that is stored.
static Value getFusedResult(linalg::LinalgOp op) {
  if (!isElementwise(op) || op->getNumResults() != 1)
    return {};
  // Each consumer repeats a mere copy; a contraction only for its first sums.
  Value result = op->getResult(0);
  auto repeats = [](OpOperand &use) {
    auto user = dyn_cast<linalg::LinalgOp>(use.getOwner());
    return user ? user.isDpsInit(&use) || !matchProduct(user)
                : isa<tensor::DimOp>(use.getOwner());
  };
  if (op.getBlock()->without_terminator().empty() &&
      llvm::all_of(result.getUses(), repeats))
    return result;

  auto [reader, value] = getSoleReader(result);
  auto consumer = dyn_cast_if_present<linalg::LinalgOp>(reader);
  if (!consumer || matchProduct(consumer))
    return {};
  SmallVector<int64_t> loops = consumer.getStaticLoopRanges();
  for (OpOperand &use : consumer->getOpOperands()) {
    if (use.get() != value)
      continue;
    AffineMap map = consumer.getMatchingIndexingMap(&use);
    for (auto [loop, extent] : llvm::enumerate(loops))
      if (extent != 1 &&
          !map.getResultPosition(getAffineDimExpr(loop, op.getContext())))
        return {};
  }
  return value;
}

/// Adds one step of a linalg op's body, for one element.
static void addScalarOp(Work &work, Operation *op) {
  if (isa<arith::DivFOp, math::SqrtOp, math::RsqrtOp, math::TanhOp, math::ErfOp,
          math::ErfcOp>(op))
    work.divisions += isa<math::RsqrtOp>(op) ? 2 : 1;
  if (auto extract = dyn_cast<tensor::ExtractOp>(op)) {
    bool isRow = !extract.getIndices().empty() &&
                 extract.getIndices().back().getDefiningOp<linalg::IndexOp>();
    work.gathers += isRow ? 0 : 1;
    work.bytes += static_cast<double>(getElementBytes(extract.getType()));
  }
  if (isa<math::PowFOp, math::SinOp, math::CosOp, math::TanOp, math::AtanOp>(
          op))
    work.gathers += kLibraryCallGathers;
  work.elementOps +=
      llvm::TypeSwitch<Operation *, double>(op)
          .Case<math::ExpOp, math::Exp2Op, math::ExpM1Op, math::LogOp,
                math::Log2Op, math::Log1pOp>([](auto) { return kExpOps; })
          .Case([](math::TanhOp) { return kTanhOps; })
          .Case<math::ErfOp, math::ErfcOp>([](auto) { return kErfOps; })
          .Case<arith::MaximumFOp, arith::MinimumFOp, arith::MaxNumFOp,
                arith::MinNumFOp>([](auto) { return kMaximumOps; })
          .Default([](Operation *) { return 1; });
  work.ops += 1;
}

/// Returns the work of the body for one element, without the steps that are the
/// same for all elements or that serve an unused result.
static Work getBodyWork(linalg::LinalgOp op) {
  Block *body = op.getBlock();
  DenseSet<Operation *> varying;
  for (Operation &step : body->without_terminator())
    if (isa<linalg::IndexOp>(step) || step.getNumRegions() != 0 ||
        llvm::any_of(step.getOperands(), [&](Value operand) {
          return llvm::is_contained(body->getArguments(), operand) ||
                 varying.contains(operand.getDefiningOp());
        }))
      varying.insert(&step);

  SmallVector<Value> needed;
  for (auto [index, value] :
       llvm::enumerate(body->getTerminator()->getOperands()))
    if (index >= op->getNumResults() || !op->getResult(index).use_empty())
      needed.push_back(value);
  Work work;
  while (!needed.empty()) {
    Operation *step = needed.pop_back_val().getDefiningOp();
    if (!varying.erase(step) || isa<linalg::IndexOp>(step))
      continue;
    addScalarOp(work, step);
    llvm::append_range(needed, step->getOperands());
  }
  return work;
}

/// The loop that moves along the last dimension of `operand` with an extent.
static std::optional<unsigned>
getInnermostLoop(linalg::LinalgOp op, OpOperand &operand, const Shape &loops) {
  for (AffineExpr expr :
       llvm::reverse(op.getMatchingIndexingMap(&operand).getResults()))
    for (auto [loop, extent] : llvm::enumerate(loops))
      if (extent != 1 && expr.isFunctionOfDim(loop))
        return loop;
  return std::nullopt;
}

FailureOr<Work> OpEstimator::getLinalgWork(linalg::LinalgOp op,
                                           const KnownShapes &shapes) {
  FailureOr<Shape> extents = getLoopExtents(op, shapes);
  if (failed(extents))
    return failure();
  const Shape &loops = *extents;
  double iterations = countElements(loops);
  Work work = getBodyWork(op);
  // The pipeline shares a heavy body among threads sooner.
  work.parallelWork = iterations * (work.elementOps > kTanhOps ? 4 : 1);
  for (double *each : {&work.ops, &work.elementOps, &work.divisions,
                       &work.gathers, &work.bytes})
    *each *= iterations;
  if (op.getNumDpsInits() == 0)
    return work;

  // The lanes run along the result, or for a reduction along its input.
  OpOperand &first =
      isElementwise(op) ? *op.getDpsInitOperand(0) : op->getOpOperand(0);
  std::optional<unsigned> lanes = getInnermostLoop(op, first, loops);
  if (lanes &&
      op.getIteratorTypesArray()[*lanes] == utils::IteratorType::reduction)
    work.elementOps += kLaneReductionOps * count(op.getDpsInits()[0], shapes);

  bool isEpilogue = false;
  DenseSet<Value> seen;
  for (OpOperand &operand : op->getOpOperands()) {
    Value value = operand.get();
    if (!op.payloadUsesValueFromOperand(&operand) || !seen.insert(value).second)
      continue;
    if (auto producer = fused.find(value); producer != fused.end()) {
      work += producer->second.work;
      isEpilogue |= producer->second.isEpilogue && isElementwise(op);
    } else if (!passesInRegisters(value)) {
      work.bytes += getBytes(value, shapes);
    }
    if (lanes && op.getMatchingIndexingMap(&operand).isFunctionOfDim(*lanes) &&
        getInnermostLoop(op, operand, loops) != lanes)
      work.gathers += iterations;
  }

  if (Value result = getFusedResult(op)) {
    fused[result] = {work, isEpilogue};
    return Work();
  }
  if (isEpilogue)
    return work;
  work.kernels = 1;
  for (auto [index, init] : llvm::enumerate(op.getDpsInits()))
    if (index >= op->getNumResults() || !op->getResult(index).use_empty())
      work.bytes += getBytes(init, shapes);
  return work;
}

void OpEstimator::addProduct(Operation *op) {
  if (op->getNumResults() != 1)
    return;
  auto [reader, value] = getSoleReader(op->getResult(0));
  if (isElementwise(reader))
    fused[value] = {{}, /*isEpilogue=*/true};
}

//===----------------------------------------------------------------------===//
// Other ops
//===----------------------------------------------------------------------===//

static FailureOr<Work> getTensorWork(Operation *op, const KnownShapes &shapes) {
  // A slice is a view, but one whose size must be known.
  Value moved;
  if (auto insert = dyn_cast<tensor::InsertSliceOp>(op))
    moved = insert.getSource();
  else if (op->getNumResults() != 0 &&
           isa<ShapedType>(op->getResult(0).getType()) &&
           (isa<tensor::PadOp, tensor::ConcatOp, tensor::ExtractSliceOp,
                tensor::GatherOp, linalg::SoftmaxOp>(op) ||
            op->hasTrait<OpTrait::Elementwise>()))
    moved = op->getResult(0);
  Work work;
  if (moved && failed(shapes.require(moved, op)))
    return failure();
  if (!moved || isa<tensor::ExtractSliceOp>(op))
    return work;

  double elements = count(moved, shapes);
  work.bytes = 2 * getBytes(moved, shapes);
  work.kernels = 1;
  work.parallelWork = elements;
  if (auto pad = dyn_cast<tensor::PadOp>(op)) {
    // A kernel writes straight into the padded tensor, whose border is left.
    if (pad.getSource().getDefiningOp<linalg::LinalgOp>())
      work.bytes = std::max(0.0, getBytes(moved, shapes) -
                                     getBytes(pad.getSource(), shapes));
  } else if (isa<linalg::SoftmaxOp>(op)) {
    // A maximum, the exponential of a difference, a sum and a quotient.
    work.ops = 5 * elements;
    work.elementOps = elements * (kMaximumOps + kExpOps + 3);
    work.divisions = elements;
    work.bytes *= 3;
    work.kernels = 4;
  } else if (op->hasTrait<OpTrait::Elementwise>()) {
    Work step;
    addScalarOp(step, op);
    work.ops = elements;
    work.elementOps = elements * step.elementOps;
    work.divisions = elements * step.divisions;
    work.gathers = elements * step.gathers;
  }
  return work;
}

FailureOr<Cost> OpEstimator::estimate(Operation *op,
                                      const KnownShapes &shapes) {
  FailureOr<Work> work = Work();
  if (auto linalgOp = dyn_cast<linalg::LinalgOp>(op)) {
    work = getLinalgWork(linalgOp, shapes);
  } else if (!isa_and_present<QOptDialect>(op->getDialect())) {
    work = getTensorWork(op, shapes);
  } else if (!isa<ObserveOp>(op)) {
    if (failed(requireShapes(op, shapes)))
      return failure();
    work = getQOptWork(op, shapes, roofline.getProfile());
  }
  if (failed(work))
    return failure();
  return roofline.estimate(*work);
}
