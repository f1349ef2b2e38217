//===- Liveness.cpp - The memory of activations ---------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Analysis/Size/Liveness.h"

#include "Analysis/Shapes.h"
#include "Analysis/Size/Counts.h"
#include "Analysis/Size/StoredSize.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/IR/TypeUtilities.h"
#include "mlir/Interfaces/ControlFlowInterfaces.h"
#include "qopt/Dialect/Constants.h"
#include "llvm/Support/FormatVariadic.h"

using namespace mlir;
using namespace mlir::qopt;

//===----------------------------------------------------------------------===//
// What each op holds
//===----------------------------------------------------------------------===//

/// Whether the result of `op` is the memory of its first operand.
static bool isView(Operation *op) {
  return isa<tensor::CastOp, tensor::BitcastOp, tensor::CollapseShapeOp,
             tensor::ExpandShapeOp, tensor::ReshapeOp, ObserveOp>(op);
}

static bool isProductOfActivations(Operation *op, const ModelParts &parts) {
  if (!isa<linalg::LinalgOp>(op) || !parts.getLayersOf(op).empty())
    return false;
  std::optional<Contraction> contraction = Contraction::match(op, 1);
  if (!contraction || contraction->isConvolution())
    return false;
  return llvm::none_of(op->getOperands().take_front(2), [](Value operand) {
    std::optional<WeightView> view = WeightView::trace(operand);
    return getConstantAttr(view ? view->source : operand);
  });
}

/// Whether `op` is part of a round trip through codes, which the float model
/// does without.
static bool isRoundTrip(Operation *op) {
  if (isa<DequantizeOp>(op))
    op = op->getOperand(0).getDefiningOp();
  else if (isa<FakeQuantizeOp>(op))
    return true;
  return isa_and_present<QuantizeOp>(op) &&
         llvm::all_of(op->getUsers(), llvm::IsaPred<DequantizeOp>);
}

/// Returns the bytes of the activation `value`, and of its payload.
static std::pair<int64_t, int64_t>
getHeldBytes(Value value, ArrayRef<int64_t> shape,
             const std::optional<SchemeWord> &storage) {
  if (!storage ||
      !isa<Float32Type, Float16Type, BFloat16Type>(
          getElementTypeOrSelf(value)) ||
      isa_and_present<RangeOp, QParamsOp>(value.getDefiningOp())) {
    int64_t bytes = getTensorBytes(shape, value.getType());
    return {bytes, bytes};
  }
  int64_t rows = shape.empty() ? 1 : multiplyCounts(shape.drop_back());
  return {getWeightBytes(*storage, rows, shape.empty() ? 1 : shape.back()),
          getPayloadBytes(shape, getValueBits(*storage))};
}

/// Returns the size of the operands of `product`, if their extents are known.
static std::optional<Size>
countOperands(Operation *product, const KnownShapes &shapes,
              const std::optional<SchemeWord> &storage) {
  Size size;
  for (Value value : product->getOperands().take_front(2)) {
    for (Operation *op = value.getDefiningOp();
         op && (isView(op) || isa<linalg::TransposeOp>(op));
         op = value.getDefiningOp())
      value = op->getOperand(0);
    std::optional<Shape> shape = shapes.lookup(value);
    if (!shape)
      return std::nullopt;
    auto [bytes, payload] = getHeldBytes(value, *shape, storage);
    if (isa_and_present<DequantizeOp, FakeQuantizeOp>(value.getDefiningOp())) {
      SchemeAttr scheme = value.getDefiningOp<ScaledOpInterface>().getScheme();
      bytes = getQuantizedBytes(scheme.getValue(), *shape);
      payload = getPayloadBytes(*shape, scheme.getFormat().element.bits);
    }
    size += {bytes, getTensorBytes(*shape, value.getType()), /*parameters=*/0,
             payload};
  }
  return size;
}

//===----------------------------------------------------------------------===//
// One call of a function
//===----------------------------------------------------------------------===//

namespace {
/// The memory that a block needs beside the values that it is given.
struct Usage {
  int64_t peak = 0;
  /// What is live while each op runs, through regions and calls.
  std::vector<std::pair<Operation *, int64_t>> ops;

  void add(Operation *op, int64_t bytes) {
    peak = std::max(peak, bytes);
    ops.emplace_back(op, bytes);
  }
  /// Adds `inner`, which runs while `outer` bytes are live.
  void add(const Usage &inner, int64_t outer) {
    for (auto [op, bytes] : inner.ops)
      add(op, addCounts(outer, bytes));
  }
};

/// The memory behind one or more tensors.
struct Buffer {
  int64_t bytes;
  /// The op of its block after which it is free; null if nothing uses it.
  Operation *lastUser;
};

/// The buffers of a block, in the order of their definition.
struct BufferTable {
  std::vector<Buffer> buffers;
  /// The buffers that a tensor keeps alive.
  DenseMap<Value, SmallVector<size_t, 1>> behind;
  /// The values that have a buffer of their own.
  DenseMap<Value, size_t> owners;

  void create(Value value, int64_t bytes, Operation *producer) {
    behind[value] = {buffers.size()};
    owners[value] = buffers.size();
    buffers.push_back({bytes, producer});
  }
  void alias(Value value, ValueRange sources) {
    SmallVector<size_t, 1> all;
    for (Value source : sources)
      llvm::append_range(all, behind.lookup(source));
    behind[value] = std::move(all);
  }
  int64_t getOwnBytes(ValueRange values) const {
    int64_t bytes = 0;
    for (Value value : values)
      if (auto own = owners.find(value); own != owners.end())
        bytes = addCounts(bytes, buffers[own->second].bytes);
    return bytes;
  }
};

/// Counts the activations of the quantized model, or of its float counterpart.
class LivenessCounter {
public:
  LivenessCounter(const ModelParts &parts, bool inFloat,
                  std::optional<SchemeWord> storage)
      : parts(parts), inFloat(inFloat), storage(storage) {}

  /// Counts the call that `step` returns from, whose callees have returned.
  void finishCall(const ExecutedOp &step);

  /// The bytes for each op and function.
  DenseMap<Operation *, int64_t> live;
  /// The first activation with an unknown extent.
  Value unknown;

private:
  int64_t getBytes(Value value);
  bool holdsNothing(Operation *op);
  std::optional<ValueRange> getAliased(Operation *op) const;
  BufferTable findBuffers(Block &block);
  Usage countNested(Operation *op);
  Usage countBlock(Block &block);

  const ModelParts &parts;
  bool inFloat;
  std::optional<SchemeWord> storage;
  SymbolTableCollection symbols;
  /// Constants, and what the model folds or decodes from them as it reads.
  DenseSet<Value> weights;
  /// By depth, the calls that the running function has made so far.
  std::vector<std::vector<Usage>> returned;
  /// Those of the function that is being counted, last first.
  std::vector<Usage> calls;
  const KnownShapes *shapes = nullptr;
};
} // namespace

int64_t LivenessCounter::getBytes(Value value) {
  if (!isa<TensorType>(value.getType()))
    return 0;
  if (std::optional<Shape> shape = shapes->lookup(value))
    return getHeldBytes(value, *shape, storage).first;
  unknown = unknown ? unknown : value;
  return 0;
}

bool LivenessCounter::holdsNothing(Operation *op) {
  if (op->getNumResults() == 0)
    return true;
  auto isWeight = [&](Value value) { return weights.contains(value); };
  if (getConstantAttr(op->getResult(0)) ||
      ((parts.servesLayer(op) || isView(op)) && op->getNumOperands() > 0 &&
       isWeight(op->getOperand(0))) ||
      (isa<RangeOp, QParamsOp, QuantizeOp, PackOp>(op) &&
       llvm::all_of(op->getOperands(), isWeight))) {
    weights.insert_range(op->getResults());
    return true;
  }
  if (llvm::any_of(op->getUsers(), [](Operation *user) {
        return user->hasTrait<OpTrait::IsTerminator>();
      }))
    return false;
  // The op that starts from one of these allocates.
  return isa<tensor::EmptyOp, tensor::SplatOp, linalg::FillOp>(op) ||
         (inFloat && isa<RangeOp, QParamsOp>(op));
}

/// Returns the operands whose memory the result of `op` stands for, if it has
/// none of its own.
std::optional<ValueRange> LivenessCounter::getAliased(Operation *op) const {
  if (isView(op) || (inFloat && isRoundTrip(op)))
    return op->getOperands().take_front();
  // A contraction reads codes, scales and zero points where they are.
  if (!inFloat && isa<DequantizeOp>(op) &&
      llvm::all_of(op->getUsers(), [&](Operation *user) {
        return !parts.getLayersOf(user).empty() ||
               isProductOfActivations(user, parts);
      }))
    return op->getOperands();
  return std::nullopt;
}

BufferTable LivenessCounter::findBuffers(Block &block) {
  BufferTable table;
  // A function's arguments belong to its caller, and a loop's to the loop.
  if (!isa<func::FuncOp>(block.getParentOp()))
    for (Value argument : block.getArguments())
      table.create(argument, getBytes(argument), nullptr);
  for (Operation &op : block) {
    bool isFree = holdsNothing(&op);
    if (std::optional<ValueRange> sources = getAliased(&op)) {
      table.alias(op.getResult(0), *sources);
      continue;
    }
    if (isa<tensor::DimOp>(op) || (isFree && op.getNumResults() > 0))
      continue;
    op.walk([&](Operation *user) {
      for (Value operand : user->getOperands())
        for (size_t buffer : table.behind.lookup(operand))
          table.buffers[buffer].lastUser = &op;
    });
    for (Value result : op.getResults())
      table.create(result, getBytes(result), &op);
  }
  return table;
}

/// Returns the bytes of the destinations that `op` updates in place: those that
/// nothing needs afterwards, and that it reads through no other operand.
static int64_t getReusedBytes(Operation *op, const BufferTable &table) {
  auto destinationOp = dyn_cast<DestinationStyleOpInterface>(op);
  if (!destinationOp)
    return 0;
  DenseMap<size_t, int> reads;
  op->walk([&](Operation *user) {
    for (Value operand : user->getOperands())
      for (size_t buffer : table.behind.lookup(operand))
        ++reads[buffer];
  });
  int64_t bytes = 0;
  for (auto [init, result] :
       llvm::zip(destinationOp.getDpsInits(), op->getResults())) {
    SmallVector<size_t, 1> held = table.behind.lookup(init);
    if (held.size() != 1 || reads[held[0]] != 1)
      continue;
    const Buffer &buffer = table.buffers[held[0]];
    if (buffer.lastUser == op)
      bytes =
          addCounts(bytes, std::min(buffer.bytes, table.getOwnBytes(result)));
  }
  return bytes;
}

/// Returns the usage of the callee or the regions of `op`, in the order in
/// which `walkExecution` visits them.
Usage LivenessCounter::countNested(Operation *op) {
  if (auto call = dyn_cast<func::CallOp>(op)) {
    auto callee = symbols.lookupNearestSymbolFrom<func::FuncOp>(
        call, call.getCalleeAttr());
    if (!callee || callee.isExternal())
      return {};
    Usage usage = std::move(calls.back());
    calls.pop_back();
    return usage;
  }
  Usage usage;
  if (isa<RegionBranchOpInterface>(op))
    for (Region &region : op->getRegions())
      for (Block &block : region)
        usage.add(countBlock(block), 0);
  return usage;
}

Usage LivenessCounter::countBlock(Block &block) {
  BufferTable table = findBuffers(block);
  DenseMap<Operation *, int64_t> freed;
  for (const Buffer &buffer : table.buffers)
    freed[buffer.lastUser] = addCounts(freed[buffer.lastUser], buffer.bytes);

  Usage usage;
  int64_t held = table.getOwnBytes(block.getArguments()) - freed[nullptr];
  for (Operation &op : block) {
    usage.add(countNested(&op), held);
    held = addCounts(held, table.getOwnBytes(op.getResults()));
    usage.add(&op, held - getReusedBytes(&op, table));
    held = std::max<int64_t>(0, held - freed.lookup(&op));
  }
  return usage;
}

void LivenessCounter::finishCall(const ExecutedOp &step) {
  func::FuncOp function = step.callStack.back();
  size_t depth = step.callStack.size();
  returned.resize(depth + 1);
  calls = std::exchange(returned[depth], {});
  std::reverse(calls.begin(), calls.end());
  shapes = &step.shapes;

  int64_t arguments = 0;
  for (Value argument : function.getArguments())
    arguments = addCounts(arguments, getBytes(argument));
  Usage usage = countBlock(function.front());
  auto record = [&](Operation *op, int64_t bytes) {
    live[op] = std::max(live[op], addCounts(arguments, bytes));
  };
  record(function, usage.peak);
  if (depth > 1) {
    returned[depth - 1].push_back(std::move(usage));
    return;
  }
  for (auto [op, bytes] : usage.ops)
    record(op, bytes);
}

//===----------------------------------------------------------------------===//
// The module
//===----------------------------------------------------------------------===//

/// Returns why the ops of `module` have no fixed order, or an empty string.
static std::string findOpenControlFlow(ModuleOp module) {
  SymbolTableCollection symbols;
  for (func::FuncOp function : module.getOps<func::FuncOp>()) {
    if (getCallees(function, symbols).contains(function))
      return llvm::formatv("'{0}' is recursive", function.getName());
    WalkResult branches = function.walk([](Block *block) {
      return block->isEntryBlock() ? WalkResult::advance()
                                   : WalkResult::interrupt();
    });
    if (branches.wasInterrupted())
      return llvm::formatv("'{0}' branches between blocks", function.getName());
  }
  return "";
}

static std::string describeUnknown(Value value) {
  if (Operation *op = value.getDefiningOp())
    return llvm::formatv("the extents of the result of '{0}', {1}, do not "
                         "follow from the shapes of the arguments",
                         op->getName(), value.getType());
  return llvm::formatv("an argument of type {0} has dynamic extents; give them "
                       "with shapes= or data=",
                       value.getType());
}

FailureOr<ActivationSizes>
mlir::qopt::countActivations(const ModelParts &parts,
                             ArrayRef<std::string> argumentShapes,
                             const std::optional<SchemeWord> &storage) {
  ActivationSizes sizes;
  sizes.whyUnknown = findOpenControlFlow(parts.getModule());
  if (!sizes.whyUnknown.empty())
    return sizes;

  LivenessCounter quantized(parts, /*inFloat=*/false, storage);
  LivenessCounter original(parts, /*inFloat=*/true, std::nullopt);
  auto visit = [&](const ExecutedOp &step) {
    func::FuncOp function = step.callStack.back();
    if (step.op == &function.front().back()) {
      quantized.finishCall(step);
      original.finishCall(step);
    } else if (isProductOfActivations(step.op, parts)) {
      std::optional<Size> size = countOperands(step.op, step.shapes, storage);
      if (size && size->bytes >= sizes.products[step.op].bytes)
        sizes.products[step.op] = *size;
    }
    return success();
  };
  if (failed(walkExecution(parts.getModule(), argumentShapes, visit)))
    return failure();

  if (Value unknown = quantized.unknown ? quantized.unknown : original.unknown)
    sizes.whyUnknown = describeUnknown(unknown);
  else
    for (auto [op, bytes] : quantized.live)
      sizes.live[op] = {bytes, original.live.lookup(op)};
  return sizes;
}
