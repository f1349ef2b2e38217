//===- RewriteUtils.cpp - What the rewrites share -------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Transforms/RewriteUtils.h"

#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/IR/IRMapping.h"
#include "qopt/Dialect/Constants.h"
#include "qopt/Model/LayerOpInterface.h"

using namespace mlir;
using namespace mlir::qopt;

InFlightDiagnostic qopt::remarkOn(const Layer &layer) {
  return emitRemark(layer.op->getLoc()) << "layer '" << layer.name << "' ";
}

/// Answers the `tensor.dim` users of `op`, if it has no others and the extents
/// are static, and takes them off `pending`.
static void foldDimUsers(Operation *op, SetVector<Operation *> &pending) {
  auto getExtent = [](Operation *user) {
    auto dim = dyn_cast<tensor::DimOp>(user);
    std::optional<int64_t> index = dim ? dim.getConstantIndex() : std::nullopt;
    auto type =
        dim ? dyn_cast<RankedTensorType>(dim.getSource().getType()) : nullptr;
    return type && index && *index >= 0 && *index < type.getRank()
               ? type.getDimSize(*index)
               : ShapedType::kDynamic;
  };
  if (llvm::any_of(op->getUsers(), [&](Operation *user) {
        return ShapedType::isDynamic(getExtent(user));
      }))
    return;
  for (Operation *user : llvm::make_early_inc_range(op->getUsers())) {
    pending.remove(user);
    IRRewriter rewriter(user);
    rewriter.replaceOpWithNewOp<arith::ConstantIndexOp>(user, getExtent(user));
  }
}

static Operation *getLoadedGlobal(Operation *op) {
  auto name = op->getAttrOfType<SymbolRefAttr>(
      isa<memref::GetGlobalOp>(op) ? "name" : "global");
  return name ? SymbolTable::lookupNearestSymbolFrom(op, name) : nullptr;
}

static bool mayBeLayer(Operation *op) {
  if (auto linalgOp = dyn_cast<linalg::LinalgOp>(op))
    return !linalgOp.isAllParallelLoops() ||
           !linalgOp.getBlock()->getOps<tensor::ExtractOp>().empty();
  return isa<tensor::GatherOp, LayerOpInterface>(op);
}

void qopt::eraseUnused(ArrayRef<Value> values) {
  SetVector<Operation *> pending;
  for (Value value : values)
    if (Operation *op = value.getDefiningOp())
      pending.insert(op);
  while (!pending.empty()) {
    Operation *op = pending.pop_back_val();
    if (mayBeLayer(op) || isa<ObserveOp>(op))
      continue;
    foldDimUsers(op, pending);
    if (!op->use_empty() ||
        !(isOpTriviallyDead(op) || getConstantAttr(op->getResult(0))))
      continue;
    op->walk([&](Operation *nested) {
      for (Value operand : nested->getOperands())
        if (Operation *producer = operand.getDefiningOp())
          if (!op->isAncestor(producer))
            pending.insert(producer);
    });
    auto global = dyn_cast_or_null<SymbolOpInterface>(getLoadedGlobal(op));
    op->erase();
    if (global && global.isPrivate() &&
        global.symbolKnownUseEmpty(global->getParentOp()))
      global->erase();
  }
}

Value qopt::cloneOn(OpBuilder &builder, Operation *op, Value source) {
  IRMapping mapping;
  mapping.map(op->getOperand(0), source);
  return builder.clone(*op, mapping)->getResult(0);
}

LogicalResult qopt::inlineCall(func::CallOp call) {
  auto callee = dyn_cast_or_null<func::FuncOp>(call.resolveCallable());
  if (!callee || !callee.getBody().hasOneBlock() || callee->isAncestor(call) ||
      !isa<func::ReturnOp>(callee.front().getTerminator()))
    return failure();
  IRRewriter rewriter(call);
  IRMapping mapping;
  mapping.map(callee.getArguments(), call.getOperands());
  for (Operation &op : callee.front().without_terminator())
    rewriter.clone(op, mapping);
  rewriter.replaceOp(call,
                     llvm::map_to_vector(
                         callee.front().getTerminator()->getOperands(),
                         [&](Value result) { return mapping.lookup(result); }));
  return success();
}

ModelLayers qopt::exposeLayers(ModuleOp module) {
  // Each round lifts layers by one level of calls. The bound stops recursion.
  constexpr int kMaxRounds = 16;
  ModelLayers found = findLayers(module);
  for (int round = 0; round < kMaxRounds; ++round) {
    SetVector<Operation *> functions;
    for (const SkippedLayer &skipped : found.skipped)
      if (skipped.function && !skipped.function->hasAttr("no_inline"))
        functions.insert(skipped.function);
    bool changed = false;
    for (Operation *function : functions) {
      auto symbol = cast<SymbolOpInterface>(function);
      Operation *scope = function->getParentOp();
      if (auto uses = symbol.getSymbolUses(scope))
        for (const SymbolTable::SymbolUse &use : *uses)
          if (auto call = dyn_cast<func::CallOp>(use.getUser());
              call && !call.getNoInline())
            changed |= succeeded(inlineCall(call));
      if (symbol.isPrivate() && symbol.symbolKnownUseEmpty(scope))
        function->erase();
    }
    if (!changed)
      break;
    found = findLayers(module);
  }
  keepNamesInLocations(found.layers);
  return found;
}

/// Brings the observers of called functions into the entry block of `entry`.
static void inlineCalls(func::FuncOp entry) {
  // The bound stops recursion.
  constexpr int kMaxDepth = 16;
  bool changed = true;
  for (int depth = 0; changed && depth < kMaxDepth; ++depth) {
    changed = false;
    for (auto call : llvm::to_vector(entry.front().getOps<func::CallOp>()))
      changed |= succeeded(inlineCall(call));
  }
}

std::map<SmallVector<unsigned>, SmallVector<StringRef>>
qopt::returnObservedValues(func::FuncOp entry, ArrayRef<StringRef> names) {
  // Other callers keep the function as it was.
  Operation *module = entry->getParentOp();
  if (!entry.symbolKnownUseEmpty(module)) {
    func::FuncOp original = entry.clone();
    original.setPrivate();
    StringAttr name = SymbolTable(module).insert(original);
    (void)SymbolTable::replaceAllSymbolUses(entry, name, module);
  }
  inlineCalls(entry);

  llvm::MapVector<Value, unsigned> results;
  DenseMap<StringRef, SmallVector<unsigned>> resultsByName;
  for (auto observer : entry.front().getOps<ObserveOp>())
    if (llvm::is_contained(names, observer.getName()))
      resultsByName[observer.getName()].push_back(
          results.try_emplace(observer.getInput(), results.size())
              .first->second);
  auto values = llvm::to_vector(llvm::make_first_range(results));
  for (auto exit : entry.getOps<func::ReturnOp>())
    exit->setOperands(values);
  entry.removeResAttrsAttr();
  entry.setFunctionType(FunctionType::get(
      entry.getContext(), entry.getArgumentTypes(), ValueRange(values)));

  std::map<SmallVector<unsigned>, SmallVector<StringRef>> served;
  for (StringRef name : names)
    if (auto found = resultsByName.find(name); found != resultsByName.end())
      served[found->second].push_back(name);
  return served;
}
