//===- Shapes.cpp - Concrete shapes of dynamic tensors --------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Analysis/Shapes.h"

#include "Analysis/ArgumentShapes.h"
#include "Model/LayerForms.h"

#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/Dialect/Utils/StaticValueUtils.h"
#include "mlir/IR/Matchers.h"
#include "mlir/Interfaces/InferTypeOpInterface.h"
#include "qopt/Dialect/QOpt.h"

using namespace mlir;
using namespace mlir::qopt;

//===----------------------------------------------------------------------===//
// KnownShapes
//===----------------------------------------------------------------------===//

std::optional<Shape> KnownShapes::lookupPartial(Value value) const {
  auto type = dyn_cast<ShapedType>(value.getType());
  if (!type)
    return Shape();
  if (auto found = shapes.find(value); found != shapes.end())
    return found->second;
  if (!type.hasRank())
    return std::nullopt;
  return Shape(type.getShape());
}

std::optional<Shape> KnownShapes::lookup(Value value) const {
  std::optional<Shape> shape = lookupPartial(value);
  if (shape && ShapedType::isDynamicShape(*shape))
    return std::nullopt;
  return shape;
}

FailureOr<Shape> KnownShapes::require(Value value, Operation *user) const {
  if (std::optional<Shape> shape = lookup(value))
    return std::move(*shape);
  InFlightDiagnostic error = emitError(user->getLoc())
                             << "'" << user->getName()
                             << "' needs the dynamic extents of "
                             << value.getType();
  auto function = user->getParentOfType<func::FuncOp>();
  if (function && llvm::all_of(function.getArguments(), [&](Value argument) {
        return lookup(argument).has_value();
      }))
    return error << ", which do not follow from the shapes of the arguments";
  return error << "; give the arguments' shapes with shapes=, as in "
                  "shapes=8x128 or shapes=NAME=8x128";
}

Attribute KnownShapes::lookupScalar(Value value) const {
  if (Attribute scalar = scalars.lookup(value))
    return scalar;
  IntegerAttr constant;
  matchPattern(value, m_Constant(&constant));
  return constant;
}

//===----------------------------------------------------------------------===//
// The rule of each op
//===----------------------------------------------------------------------===//

/// Returns the value of `extent`, or ShapedType::kDynamic.
static int64_t getExtent(OpFoldResult extent, const KnownShapes &known) {
  if (auto value = dyn_cast_if_present<Value>(extent))
    extent = known.lookupScalar(value);
  std::optional<int64_t> constant =
      extent ? getConstantIntValue(extent) : std::nullopt;
  return constant && *constant >= 0 ? *constant : ShapedType::kDynamic;
}

/// Computes an integer scalar from known operands with the op's own folder.
static void evaluateScalar(Operation *op, KnownShapes &known) {
  if (auto dim = dyn_cast<tensor::DimOp>(op)) {
    std::optional<Shape> shape = known.lookupPartial(dim.getSource());
    int64_t index = getExtent(dim.getIndex(), known);
    if (shape && index >= 0 && index < static_cast<int64_t>(shape->size()) &&
        ShapedType::isStatic((*shape)[index]))
      known.setScalar(dim, IntegerAttr::get(dim.getType(), (*shape)[index]));
    return;
  }
  if (op->getNumResults() != 1 || op->getNumRegions() != 0 ||
      !op->getResult(0).getType().isIntOrIndex())
    return;
  SmallVector<Attribute> operands = llvm::map_to_vector(
      op->getOperands(), [&](Value v) { return known.lookupScalar(v); });
  if (operands.empty() || llvm::is_contained(operands, Attribute()))
    return;

  // A folder may change its op in place, so it gets a copy.
  OwningOpRef<Operation *> copy = op->clone();
  SmallVector<OpFoldResult> folded;
  if (failed(copy->fold(operands, folded)) || folded.size() != 1)
    return;
  auto value = dyn_cast<Value>(folded[0]);
  Attribute result =
      value ? known.lookupScalar(value) : cast<Attribute>(folded[0]);
  if (isa_and_present<IntegerAttr>(result))
    known.setScalar(op->getResult(0), result);
}

/// Sets the extents that the type of `value` leaves open.
static void refine(Value value, std::optional<Shape> shape,
                   KnownShapes &known) {
  auto type = dyn_cast<ShapedType>(value.getType());
  if (!shape || !type || type.hasStaticShape())
    return;
  if (type.hasRank()) {
    if (type.getRank() != static_cast<int64_t>(shape->size()))
      return;
    for (auto [extent, declared] : llvm::zip_equal(*shape, type.getShape()))
      if (ShapedType::isStatic(declared))
        extent = declared;
  }
  known.setShape(value, std::move(*shape));
}

/// Carries what is known across a call, a return or the edge of a region.
static void forward(ValueRange from, const KnownShapes &source, ValueRange to,
                    KnownShapes &target) {
  for (auto [before, after] : llvm::zip(from, to)) {
    refine(after, source.lookupPartial(before), target);
    if (Attribute scalar = source.lookupScalar(before))
      target.setScalar(after, scalar);
  }
}

/// Lets `op` spell out its result extents as IR, and evaluates that IR.
static void inferByReifying(Operation *op, KnownShapes &known) {
  Block scratch;
  OpBuilder builder(op->getContext());
  builder.setInsertionPointToEnd(&scratch);
  ReifiedRankedShapedTypeDims extents;
  if (succeeded(reifyResultShapes(builder, op, extents))) {
    for (Operation &step : scratch)
      evaluateScalar(&step, known);
    for (auto [result, reified] : llvm::zip(op->getResults(), extents))
      refine(result,
             llvm::map_to_vector<4>(
                 reified, [&](OpFoldResult e) { return getExtent(e, known); }),
             known);
  }
  for (Operation &step : scratch)
    for (Value result : step.getResults())
      known.forget(result);
}

static std::optional<Shape> inferReshape(tensor::ReshapeOp op,
                                         const KnownShapes &known) {
  Shape shape;
  DenseIntElementsAttr constant;
  if (matchPattern(op.getShape(), m_Constant(&constant))) {
    for (const APInt &extent : constant)
      shape.push_back(extent.isNegative() ? ShapedType::kDynamic
                                          : extent.getSExtValue());
    return shape;
  }
  auto elements = op.getShape().getDefiningOp<tensor::FromElementsOp>();
  if (!elements)
    return std::nullopt;
  for (Value extent : elements.getElements())
    shape.push_back(getExtent(extent, known));
  return shape;
}

/// Returns the shape that all the results of a qopt op have.
static std::optional<Shape> inferQOptResult(Operation *op,
                                            const KnownShapes &known) {
  std::optional<Shape> shape = known.lookupPartial(op->getOperand(0));
  if (!shape)
    return std::nullopt;
  if (auto range = dyn_cast<RangeOp>(op))
    return Shape(range.getScheme().getGranularity().getParamShape(*shape));
  if (auto pack = dyn_cast<PackOp>(op))
    return Shape(PackOp::getPackedType(pack.getInput().getType().clone(*shape))
                     .getShape());
  if (auto unpack = dyn_cast<UnpackOp>(op); unpack && unpack.getExtent())
    shape->back() = getExtent(unpack.getExtent(), known);
  return shape;
}

static std::optional<Shape> inferForeignLayer(Operation *op,
                                              const KnownShapes &known) {
  std::optional<LayerForm> form = getLayerForm(op);
  if (!form || llvm::errorToBool(verifyForm(op, *form)))
    return std::nullopt;
  return Shape(inferResultShape(*form, *known.lookupPartial(form->input->get()),
                                *known.lookupPartial(form->weight->get())));
}

static void inferResults(Operation *op, KnownShapes &known) {
  evaluateScalar(op, known);
  if (llvm::all_of(op->getResults(),
                   [&](Value v) { return known.lookup(v).has_value(); }))
    return;

  Value result = op->getResult(0);
  if (auto destinationOp = dyn_cast<DestinationStyleOpInterface>(op)) {
    forward(destinationOp.getDpsInits(), known, op->getResults(), known);
  } else if (auto reshape = dyn_cast<tensor::ReshapeOp>(op)) {
    refine(result, inferReshape(reshape, known), known);
  } else if (isa<tensor::CastOp, tensor::BitcastOp>(op) ||
             op->hasTrait<OpTrait::Elementwise>()) {
    for (Value operand : op->getOperands())
      if (isa<ShapedType>(operand.getType()) && !known.lookup(result))
        refine(result, known.lookupPartial(operand), known);
  } else if (isa_and_present<QOptDialect>(op->getDialect())) {
    for (Value each : op->getResults())
      refine(each, inferQOptResult(op, known), known);
  } else if (isa<ReifyRankedShapedTypeOpInterface>(op)) {
    inferByReifying(op, known);
  } else {
    refine(result, inferForeignLayer(op, known), known);
  }
}

//===----------------------------------------------------------------------===//
// walkExecution
//===----------------------------------------------------------------------===//

/// Returns how often `loop` runs, if its bounds are known.
static std::optional<double> getTripCount(scf::ForOp loop,
                                          const KnownShapes &known) {
  auto get = [&](Value v) {
    return dyn_cast_if_present<IntegerAttr>(known.lookupScalar(v));
  };
  IntegerAttr lower = get(loop.getLowerBound());
  IntegerAttr upper = get(loop.getUpperBound());
  IntegerAttr step = get(loop.getStep());
  if (!lower || !upper || !step || !step.getValue().isStrictlyPositive())
    return std::nullopt;
  double span = upper.getValue().signedRoundToDouble() -
                lower.getValue().signedRoundToDouble();
  return std::max(0.0, std::ceil(span / step.getValue().signedRoundToDouble()));
}

/// Gives a result of `op` the shape on which all its branches agree.
static void inferBranchResults(Operation *op, KnownShapes &known) {
  if (!isa<scf::IfOp, scf::IndexSwitchOp>(op))
    return;
  for (OpResult result : op->getResults()) {
    auto shapes = llvm::map_to_vector(op->getRegions(), [&](Region &region) {
      return known.lookup(
          region.front().getTerminator()->getOperand(result.getResultNumber()));
    });
    if (llvm::all_equal(shapes))
      refine(result, shapes.front(), known);
  }
}

/// Whether the regions of `op` are part of the model, as those of a foreign
/// scope or loop are, and not the formula for one element.
static bool holdsTensorOps(Operation *op) {
  if (isa<linalg::LinalgOp, tensor::GenerateOp, tensor::PadOp>(op) ||
      getLayerForm(op))
    return false;
  return llvm::any_of(op->getRegions(), [](Region &region) {
    return llvm::any_of(region.getOps(), [](Operation &inner) {
      return inner.getNumOperands() > 0 &&
             llvm::any_of(inner.getResultTypes(), llvm::IsaPred<TensorType>);
    });
  });
}

namespace {
class Walker {
public:
  explicit Walker(function_ref<LogicalResult(const ExecutedOp &)> visit)
      : visit(visit) {}

  LogicalResult walkFunction(func::FuncOp function, KnownShapes &known,
                             Repetition repetition) {
    callStack.push_back(function);
    LogicalResult result = walkRegion(function.getBody(), known, repetition);
    callStack.pop_back();
    return result;
  }

private:
  LogicalResult walkRegion(Region &region, KnownShapes &known,
                           Repetition repetition) {
    if (!region.empty() && !region.hasOneBlock())
      repetition.guessedAt = region.getParentOp();
    for (Operation &op : region.getOps())
      if (failed(walkOp(&op, known, repetition)))
        return failure();
    return success();
  }

  LogicalResult walkCall(func::CallOp call, func::FuncOp callee,
                         KnownShapes &known, Repetition repetition) {
    if (llvm::is_contained(callStack, callee))
      return emitError(call.getLoc())
             << "cannot analyse the recursive call to '" << callee.getName()
             << "'";
    KnownShapes inner;
    forward(call.getOperands(), known, callee.getArguments(), inner);
    if (failed(walkFunction(callee, inner, repetition)))
      return failure();
    if (callee.getBody().hasOneBlock())
      forward(callee.front().getTerminator()->getOperands(), inner,
              call.getResults(), known);
    return success();
  }

  LogicalResult walkLoop(scf::ForOp loop, KnownShapes &known,
                         Repetition repetition) {
    if (std::optional<double> trips = getTripCount(loop, known))
      repetition.count *= *trips;
    else
      repetition.guessedAt = loop;
    for (auto [init, carried] :
         llvm::zip_equal(loop.getInitArgs(), loop.getRegionIterArgs()))
      refine(carried, known.lookupPartial(init), known);
    if (failed(walkRegion(loop.getRegion(), known, repetition)))
      return failure();
    for (auto [init, yielded, result] : llvm::zip_equal(
             loop.getInitArgs(), loop.getYieldedValues(), loop.getResults()))
      if (known.lookup(init) == known.lookup(yielded))
        refine(result, known.lookup(init), known);
    return success();
  }

  LogicalResult walkOp(Operation *op, KnownShapes &known,
                       Repetition repetition) {
    if (auto call = dyn_cast<func::CallOp>(op)) {
      auto callee = symbols.lookupNearestSymbolFrom<func::FuncOp>(
          call, call.getCalleeAttr());
      if (callee && !callee.isExternal())
        return walkCall(call, callee, known, repetition);
    }
    if (auto loop = dyn_cast<scf::ForOp>(op))
      return walkLoop(loop, known, repetition);
    if (isa<RegionBranchOpInterface>(op) || holdsTensorOps(op)) {
      repetition.guessedAt = op;
      for (Region &region : op->getRegions())
        if (failed(walkRegion(region, known, repetition)))
          return failure();
      inferBranchResults(op, known);
      return success();
    }
    inferResults(op, known);
    return visit({op, known, repetition, callStack});
  }

  function_ref<LogicalResult(const ExecutedOp &)> visit;
  SmallVector<func::FuncOp> callStack;
  SymbolTableCollection symbols;
};
} // namespace

SmallVector<func::FuncOp> mlir::qopt::getRootFunctions(ModuleOp module) {
  DenseSet<StringRef> called;
  module.walk([&](func::CallOp call) {
    auto caller = call->getParentOfType<func::FuncOp>();
    if (!caller || caller.getName() != call.getCallee())
      called.insert(call.getCallee());
  });
  SmallVector<func::FuncOp> roots;
  for (func::FuncOp function : module.getOps<func::FuncOp>())
    if (!function.isExternal() && !called.contains(function.getName()))
      roots.push_back(function);
  return roots;
}

LogicalResult mlir::qopt::walkExecution(
    ModuleOp module, ArrayRef<std::string> argumentShapes,
    function_ref<LogicalResult(const ExecutedOp &)> visit) {
  SmallVector<func::FuncOp> roots = getRootFunctions(module);
  KnownShapes known;
  if (failed(bindArgumentShapes(module, roots, argumentShapes, known)))
    return failure();
  Walker walker(visit);
  for (func::FuncOp root : roots)
    if (failed(walker.walkFunction(root, known, Repetition())))
      return failure();
  return success();
}
