//===- Vectorize.cpp - Replaces ops by kernels ----------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Codegen/Common/PassSupport.h"

#include "Codegen/CPU/Kernels.h"
#include "Codegen/CPU/VectorBody.h"
#include "Conversion/ElementMath.h"
#include "Conversion/LinalgBuilder.h"
#include "mlir/Dialect/Linalg/Transforms/Transforms.h"

namespace mlir::qopt {
#define GEN_PASS_DEF_QOPTCPUVECTORIZE
#include "qopt/Codegen/Passes.h.inc"
} // namespace mlir::qopt

using namespace mlir;
using namespace mlir::qopt;

static LogicalResult emitPad(KernelEmitter &emitter, tensor::PadOp op) {
  if (!isLaneTensor(op.getType()) || !getPaddingValue(op))
    return failure();
  emitter.begin(op);
  View source = emitter.read(op.getSource());
  emitter.copy(source, emitter.writePadded(op, source.sizes));
  emitter.commit();
  return success();
}

static LogicalResult emitConcat(KernelEmitter &emitter, tensor::ConcatOp op) {
  if (!isLaneTensor(op.getType()))
    return failure();
  KernelBuilder &b = emitter.begin(op);
  size_t dim = op.getDim();
  SmallVector<View> parts = llvm::map_to_vector(
      op.getInputs(), [&](Value input) { return emitter.read(input); });
  Values sizes = parts.front().sizes;
  for (const View &part : llvm::drop_begin(parts))
    sizes[dim] = b.add(sizes[dim], part.sizes[dim]);
  View place = emitter.writeDense(op.getResult(), sizes);
  place.dense = false;
  for (View &part : parts) {
    place.sizes[dim] = part.sizes[dim];
    emitter.copy(part, place);
    place.offset =
        b.add(place.offset, b.mul(part.sizes[dim], place.strides[dim]));
  }
  emitter.commit();
  return success();
}

/// Erases an op that was emitted. Only its extents can still be in use.
static void erase(Operation *op) {
  if (!op)
    return;
  if (auto styled = dyn_cast<DestinationStyleOpInterface>(op))
    op->replaceAllUsesWith(styled.getDpsInits());
  op->erase();
}

namespace {
class Vectorizer {
public:
  Vectorizer(ModuleOp module, const CPUTarget &target, bool threaded)
      : module(module), emitter(module, target, threaded) {}
  void run();

private:
  void planFusion();
  void emit(Operation *op);

  ModuleOp module;
  KernelEmitter emitter;
  /// For the later of two ops that share a kernel, the earlier.
  DenseMap<Operation *, Operation *> partners;
  DenseSet<Operation *> deferred;
};
} // namespace

void Vectorizer::planFusion() {
  module.walk([&](Operation *op) {
    Operation *first = op;
    Operation *second = op;
    if (auto contraction = dyn_cast<kernel::ContractOp>(op))
      second = getFusableConsumer(contraction.getResult());
    else if (auto rows = dyn_cast<kernel::QuantizeRowsOp>(op))
      first = rows.getRowRank() == 1 ? getFusableProducer(rows.getInput())
                                     : nullptr;
    else if (auto pack = dyn_cast<kernel::PackOp>(op))
      first = getFusableProducer(pack.getInput());
    if (first && second && first != second && !partners.contains(first) &&
        partners.try_emplace(second, first).second)
      deferred.insert(first);
  });
}

void Vectorizer::emit(Operation *op) {
  Operation *partner = partners.lookup(op);
  partners.erase(op);
  auto producer = dyn_cast_or_null<linalg::GenericOp>(partner);
  if (auto generic = dyn_cast<linalg::GenericOp>(op)) {
    if (partner)
      emitContraction(emitter, cast<kernel::ContractOp>(partner), generic);
    else if (VectorBody::isSupported(generic))
      emitGeneric(emitter, generic);
    else
      return;
  } else if (auto contraction = dyn_cast<kernel::ContractOp>(op)) {
    emitContraction(emitter, contraction, {});
  } else if (auto rows = dyn_cast<kernel::QuantizeRowsOp>(op)) {
    emitQuantizeRows(emitter, rows, producer);
  } else if (auto pack = dyn_cast<kernel::PackOp>(op)) {
    emitPack(emitter, pack, producer);
  } else if (auto range = dyn_cast<kernel::RangeOp>(op)) {
    emitRange(emitter, range);
  } else if (auto pad = dyn_cast<tensor::PadOp>(op)) {
    // A pad that the kernel before it absorbed has no uses.
    if (!pad->use_empty() && failed(emitPad(emitter, pad)))
      return;
  } else if (auto concat = dyn_cast<tensor::ConcatOp>(op);
             !concat || failed(emitConcat(emitter, concat))) {
    return;
  }
  erase(op);
  erase(partner);
}

void Vectorizer::run() {
  planFusion();
  SmallVector<Operation *> ops;
  module.walk<WalkOrder::PreOrder>([&](Operation *op) {
    if (!deferred.contains(op))
      ops.push_back(op);
    return isa<linalg::LinalgOp, tensor::PadOp>(op) ? WalkResult::skip()
                                                    : WalkResult::advance();
  });
  for (Operation *op : ops)
    emit(op);

  // Kernels take the value of a fill directly; a few still need the tensor.
  IRRewriter rewriter(module.getContext());
  for (linalg::FillOp fill : collectOps<linalg::FillOp>(module)) {
    rewriter.setInsertionPoint(fill);
    if (isOpTriviallyDead(fill))
      rewriter.eraseOp(fill);
    else if (auto generic = linalg::generalizeNamedOp(rewriter, fill);
             succeeded(generic))
      emit(*generic);
  }
  // An op with no kernel will become scalar loops.
  for (kernel::EncodeOp op : collectOps<kernel::EncodeOp>(module)) {
    ExprBuilder b(OpBuilder(op), op.getLoc());
    rewriter.replaceOp(op, emitQuantize(b, op.getX(),
                                        {op.getScale(), op.getZeroPoint()},
                                        op.getScheme().getFormat()));
  }
}

namespace {
struct VectorizePass : qopt::impl::QOptCPUVectorizeBase<VectorizePass> {
  using Base::Base;
  void runOnOperation() override {
    FailureOr<CPUTarget> cpu = parseTarget<CPUTarget>(target, getOperation());
    if (failed(cpu))
      return signalPassFailure();
    Vectorizer(getOperation(), *cpu, threads != 1).run();
  }
};
} // namespace
