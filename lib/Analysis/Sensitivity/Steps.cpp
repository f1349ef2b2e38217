//===- Steps.cpp - A model cut at its layers ------------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

// The entry function is first copied with its calls inlined, and its ops are
// dealt to the steps. Each step then becomes a function, from the last to the
// first, so that it returns only what later ones read. What derives from
// constants and scalars alone, such as a broadcast weight or an empty tensor,
// is in no step: each function that needs it gets a copy.

#include "Analysis/Sensitivity/Steps.h"

#include "Analysis/Sensitivity/Sites.h"
#include "Analysis/Sensitivity/Variants.h"

#include "mlir/IR/IRMapping.h"
#include "mlir/Transforms/RegionUtils.h"
#include "qopt/Dialect/Constants.h"

using namespace mlir;
using namespace mlir::qopt;

/// Returns the operands of `op`, and the outer values that its regions use.
static SetVector<Value> getUsedValues(Operation *op) {
  SetVector<Value> values(llvm::from_range, op->getOperands());
  getUsedValuesDefinedAbove(op->getRegions(), values);
  return values;
}

namespace {
/// A step while it is still ops of the inlined function.
struct Piece {
  Step step;
  SmallVector<Operation *> ops;
  /// The weight of each layer, and its quantized form or null.
  SmallVector<Value, 1> weights;
  SmallVector<Value, 1> stored;
};

/// Inlines the model into one block, and deals its ops to pieces.
class Inliner {
public:
  Inliner(const ModelParts &parts, const Sites &sites,
          ArrayRef<FloatTensor> originals, Block *block)
      : parts(parts), sites(sites), originals(originals),
        builder(OpBuilder::atBlockEnd(block)) {}

  SmallVector<Value> inlineBody(func::FuncOp function, ValueRange arguments);

  /// Returns `value` as one that a step computes.
  Value hold(Value value) {
    while (auto observer = value.getDefiningOp<ObserveOp>())
      value = observer.getInput();
    if (!copied.contains(value.getDefiningOp()))
      return value;
    addToGlue(alias(value));
    return pieces.back().ops.back()->getResult(0);
  }

  std::vector<Piece> pieces;
  /// The ops that are in no piece.
  DenseSet<Operation *> copied;

private:
  /// Makes a new value that stands for the first of `values`.
  Operation *alias(ValueRange values) {
    return UnrealizedConversionCastOp::create(builder, values[0].getLoc(),
                                              values[0].getType(), values);
  }

  void addToGlue(Operation *op) {
    if (pieces.empty() || pieces.back().step.kind != Step::Kind::Glue)
      pieces.emplace_back();
    pieces.back().ops.push_back(op);
  }

  /// Adds a step that passes on one of `choices`.
  Value passOn(Step::Kind kind, size_t site, ArrayRef<Value> choices,
               unsigned operand = 0) {
    Piece piece;
    piece.step.kind = kind;
    piece.step.sites = {site};
    piece.step.operand = operand;
    piece.ops = {alias(llvm::map_to_vector(
        choices, [&](Value choice) { return hold(choice); }))};
    return pieces.emplace_back(std::move(piece)).ops.front()->getResult(0);
  }

  bool shouldCopy(Operation *op) const;
  void addLayers(Operation *op, IRMapping &mapping);
  void addProduct(Operation *op, size_t site, IRMapping &mapping);

  const ModelParts &parts;
  const Sites &sites;
  ArrayRef<FloatTensor> originals;
  OpBuilder builder;
  DenseMap<size_t, Value> restored;
};

/// Makes a function of each piece.
class Outliner {
public:
  Outliner(ModuleOp module, Block *block, const DenseSet<Operation *> &copied)
      : symbols(module), copied(copied) {
    for (Value argument : block->getArguments())
      getSlot(argument);
  }

  StepProgram run(MutableArrayRef<Piece> pieces, Value result);

private:
  unsigned getSlot(Value value) {
    return slots.try_emplace(value, slots.size()).first->second;
  }

  /// Records that the current step reads `value`.
  unsigned read(Value value) {
    if (needed.insert(value).second)
      lastUses.push_back(getSlot(value));
    return getSlot(value);
  }

  Step::Call outline(ArrayRef<Operation *> ops, ArrayRef<Value> results,
                     ArrayRef<Value> parameters = {});

  SymbolTable symbols;
  const DenseSet<Operation *> &copied;
  DenseMap<Value, unsigned> slots;
  /// The values that the steps so far read, and those that only the current one
  /// does.
  DenseSet<Value> needed;
  SmallVector<unsigned> lastUses;
  StepProgram steps;
};
} // namespace

bool Inliner::shouldCopy(Operation *op) const {
  // The range of an observer folds to its statistics, so they stay together.
  if (isa<ObserveOp>(op) ||
      (op->getNumResults() == 1 && getConstantAttr(op->getResult(0))))
    return true;
  return isMemoryEffectFree(op) &&
         llvm::all_of(getUsedValues(op), [&](Value value) {
           Operation *source = value.getDefiningOp();
           return !isa<ShapedType>(value.getType()) ||
                  (copied.contains(source) && !isa<ObserveOp>(source));
         });
}

void Inliner::addLayers(Operation *op, IRMapping &mapping) {
  Piece piece;
  piece.step.kind = Step::Kind::Op;
  SmallVector<std::pair<OpOperand *, Value>> operands;
  for (size_t index : parts.getLayersOf(op)) {
    const Layer &layer = parts.getLayers()[index];
    if (layer.input) {
      SmallVector<Value> choices = {mapping.lookup(layer.floatInput->get())};
      if (layer.activationMode != ActivationMode::None)
        choices.push_back(mapping.lookup(layer.input->get()));
      operands.emplace_back(layer.input,
                            passOn(Step::Kind::Operand, index, choices));
    }

    Value weight = mapping.lookup(layer.view.source), stored;
    if (!layer.hasFloatWeight()) {
      Value &original = restored[index];
      if (!original)
        original = createFloatWeight(builder, layer, originals[index]);
      copied.insert(original.getDefiningOp());
      stored = std::exchange(weight, original);
    }
    // A tied layer may share the weight and its reshapes, so this one gets its
    // own.
    Operation *link = alias(weight);
    copied.insert(link);
    piece.step.sites.push_back(index);
    piece.weights.push_back(link->getResult(0));
    piece.stored.push_back(stored);
    for (Operation *next : layer.view.chain) {
      Value input = link->getResult(0);
      link = builder.clone(*mapping.lookup(next));
      link->setOperand(0, input);
      copied.insert(link);
    }
    operands.emplace_back(layer.weight, link->getResult(0));
  }
  piece.ops = {builder.clone(*op, mapping)};
  for (auto [operand, value] : operands)
    mapping.lookup(operand->getOwner())
        ->setOperand(operand->getOperandNumber(), value);
  pieces.push_back(std::move(piece));
}

void Inliner::addProduct(Operation *op, size_t site, IRMapping &mapping) {
  SmallVector<Value> operands;
  for (unsigned operand : {0, 1})
    operands.push_back(passOn(Step::Kind::Operand, site,
                              mapping.lookup(op->getOperand(operand)),
                              operand));
  Piece &piece = pieces.emplace_back();
  piece.step.kind = Step::Kind::Op;
  piece.step.sites = {site};
  piece.ops = {builder.clone(*op, mapping)};
  piece.ops.front()->setOperands(0, 2, operands);
}

SmallVector<Value> Inliner::inlineBody(func::FuncOp function,
                                       ValueRange arguments) {
  IRMapping mapping;
  mapping.map(function.getArguments(), arguments);
  auto getOperands = [&](Operation *op) {
    return llvm::map_to_vector(
        op->getOperands(), [&](Value value) { return mapping.lookup(value); });
  };
  for (Operation &op : function.front().without_terminator()) {
    if (func::FuncOp callee = getInlinedCallee(&op)) {
      mapping.map(op.getResults(), inlineBody(callee, getOperands(&op)));
    } else if (!parts.getLayersOf(&op).empty()) {
      addLayers(&op, mapping);
    } else if (sites.products.contains(&op)) {
      addProduct(&op, *sites.find(&op), mapping);
    } else if (Operation *copy = builder.clone(op, mapping); shouldCopy(copy)) {
      copied.insert(copy);
    } else {
      addToGlue(copy);
    }
    Operation *start = getRoundTripStart(&op);
    if (std::optional<size_t> site = sites.find(start))
      mapping.map(op.getResult(0), passOn(Step::Kind::RoundTrip, *site,
                                          {mapping.lookup(start->getOperand(0)),
                                           mapping.lookup(op.getResult(0))}));
  }
  return getOperands(function.front().getTerminator());
}

/// Makes a function that takes `parameters` and then whatever else it needs,
/// and runs those of `ops` that have effects or lead to `results`.
Step::Call Outliner::outline(ArrayRef<Operation *> ops, ArrayRef<Value> results,
                             ArrayRef<Value> parameters) {
  DenseSet<Operation *> own(llvm::from_range, ops);
  SetVector<Operation *> body;
  SetVector<Value> arguments(llvm::from_range, parameters);
  SmallVector<Value> pending(results);
  auto include = [&](Operation *op) {
    if (body.insert(op))
      llvm::append_range(pending, getUsedValues(op));
  };
  for (Operation *op : ops)
    if (!isMemoryEffectFree(op))
      include(op);
  Step::Call call = {steps.functions.size(), {}};
  while (!pending.empty()) {
    Value value = pending.pop_back_val();
    Operation *op = value.getDefiningOp();
    if (arguments.contains(value))
      continue;
    if (own.contains(op) || copied.contains(op)) {
      include(op);
    } else {
      arguments.insert(value);
      call.inputs.push_back(read(value));
    }
  }

  SmallVector<Operation *> sorted = body.takeVector();
  llvm::sort(sorted,
             [](Operation *a, Operation *b) { return a->isBeforeInBlock(b); });
  Location loc = sorted.empty() ? results[0].getLoc() : sorted.back()->getLoc();
  OpBuilder builder(loc.getContext());
  auto function = func::FuncOp::create(
      loc, "step" + std::to_string(call.function),
      builder.getFunctionType(ValueRange(arguments.getArrayRef()).getTypes(),
                              ValueRange(results).getTypes()));
  steps.functions.push_back(symbols.insert(function).str());
  builder.setInsertionPointToStart(function.addEntryBlock());
  IRMapping mapping;
  mapping.map(arguments.getArrayRef(), function.getArguments());
  for (Operation *op : sorted) {
    Operation *copy = builder.clone(*op, mapping);
    if (isa<UnrealizedConversionCastOp>(op) &&
        llvm::equal(op->getOperandTypes(), op->getResultTypes())) {
      mapping.map(op->getResults(), copy->getOperands());
      copy->erase();
    }
  }
  func::ReturnOp::create(builder, loc,
                         llvm::map_to_vector(results, [&](Value result) {
                           return mapping.lookup(result);
                         }));
  return call;
}

StepProgram Outliner::run(MutableArrayRef<Piece> pieces, Value result) {
  steps.result = getSlot(result);
  needed.insert(result);
  for (Piece &piece : llvm::reverse(pieces)) {
    Step &step = piece.step;
    SmallVector<Value> outputs;
    for (Operation *op : piece.ops)
      for (Value value : op->getResults())
        if (step.kind != Step::Kind::Glue || needed.contains(value))
          outputs.push_back(value);
    if (outputs.empty() && llvm::all_of(piece.ops, isMemoryEffectFree))
      continue;

    if (step.kind == Step::Kind::Glue || step.kind == Step::Kind::Op)
      step.call = outline(piece.ops, outputs);
    else
      for (Value choice : piece.ops.front()->getOperands())
        step.call.inputs.push_back(read(choice));
    if (!piece.weights.empty())
      step.swapped = outline(piece.ops, outputs, piece.weights);
    for (Value stored : piece.stored)
      step.decoders.push_back(stored ? std::optional(outline({}, stored))
                                     : std::nullopt);
    for (Value output : outputs)
      step.outputs.push_back(getSlot(output));
    step.lastUses = std::exchange(lastUses, {});
    steps.steps.push_back(std::move(step));
  }
  std::reverse(steps.steps.begin(), steps.steps.end());
  return std::move(steps);
}

StepProgram mlir::qopt::splitIntoSteps(ModuleOp module, StringRef entry,
                                       unsigned result,
                                       ArrayRef<FloatTensor> originals) {
  auto function = module.lookupSymbol<func::FuncOp>(entry);
  ModelParts parts(module);
  Sites sites(parts, function);
  // Loads of globals are recognized only inside the module.
  auto inlined = func::FuncOp::create(function.getLoc(), "inlined",
                                      function.getFunctionType());
  SymbolTable(module).insert(inlined);
  Block *block = inlined.addEntryBlock();
  Inliner inliner(parts, sites, originals, block);
  Value output =
      inliner.hold(inliner.inlineBody(function, block->getArguments())[result]);
  StepProgram steps =
      Outliner(module, block, inliner.copied).run(inliner.pieces, output);
  inlined.erase();
  return steps;
}
