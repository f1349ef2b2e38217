//===- SelectKernels.cpp - Chooses GPU kernels ----------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Codegen/GPU/QuantizeKernels.h"

#include "Codegen/Common/PassSupport.h"
#include "Conversion/OpLowering.h"
#include "mlir/Transforms/RegionUtils.h"
#include "qopt/Codegen/GPUPasses.h"

namespace mlir::qopt {
#define GEN_PASS_DEF_QOPTGPUSELECTKERNELS
#include "qopt/Codegen/GPUPasses.h.inc"
} // namespace mlir::qopt

using namespace mlir;
using namespace mlir::qopt;
using namespace mlir::qopt::chunked;

using Sizes = SmallVector<OpFoldResult>;

/// The sizes of `tensor`, without using a result that may be fused away.
static Sizes resolveSizes(ExprBuilder &b, Value tensor) {
  auto unpack = tensor.getDefiningOp<UnpackOp>();
  return unpack ? getResultSizes(b, unpack) : getSizes(b, tensor);
}

/// The only user of `value`, if it is an `Op` in the same block.
template <typename Op>
static Op getOnlyUser(Value value) {
  if (!value.hasOneUse() ||
      value.user_begin()->getBlock() != value.getParentBlock())
    return Op();
  return dyn_cast<Op>(*value.user_begin());
}

namespace {
/// Consecutive ops that one kernel computes element by element.
class Chain {
public:
  /// The longest chain that starts with `op`, or with the unpack before it.
  Chain(Operation *op, bool mayPack);

  Operation *getLast() const { return ops.back(); }
  bool contains(Operation *op) const { return llvm::is_contained(ops, op); }
  /// The conversion, into a new buffer, of a tensor of `sizes`.
  Conversion prepare(ExprBuilder &b, const Sizes &sizes);
  /// Replaces the ops by the buffer that `prepare` made.
  void replace(RewriterBase &rewriter, ExprBuilder &b);

private:
  SmallVector<Operation *, 2> ops;
  Value buffer;
  Sizes resultSizes;
};
} // namespace

Chain::Chain(Operation *op, bool mayPack) : ops{op} {
  auto quantize = dyn_cast<QuantizeOp>(op);
  if (!quantize)
    return;
  Value codes = quantize.getResult();
  if (auto pack = getOnlyUser<PackOp>(codes); pack && mayPack)
    ops.push_back(pack);
  auto back = getOnlyUser<DequantizeOp>(codes);
  if (back && back.getInput() == codes &&
      back.getScheme() == quantize.getScheme() &&
      back.getScale() == quantize.getScale() &&
      back.getZeroPoint() == quantize.getZeroPoint())
    ops.push_back(back);
}

Conversion Chain::prepare(ExprBuilder &b, const Sizes &sizes) {
  Operation *first = ops.front();
  Conversion conversion;
  conversion.source =
      isa<UnpackOp>(first)       ? Stream::ofCodes(b, first->getResult(0))
      : isa<DequantizeOp>(first) ? Stream::ofCodes(b, first->getOperand(0))
                                 : Stream::of(b, first->getOperand(0));
  conversion.quantizes = isa<QuantizeOp, FakeQuantizeOp>(first);
  conversion.dequantizes = isa<DequantizeOp, FakeQuantizeOp>(getLast());
  if (auto scaled = dyn_cast<ScaledOpInterface>(first))
    conversion.format = scaled.getScheme().getFormat();

  Type stored = getElementTypeOrSelf(getLast()->getResult(0));
  conversion.result.element = stored;
  resultSizes = sizes;
  if (isa<PackOp>(getLast())) {
    Type code = getElementTypeOrSelf(getLast()->getOperand(0));
    conversion.result.element = code;
    conversion.result.packedRow = toValue(b, sizes.back());
    resultSizes =
        getPackedSizes(b, first->getOperand(0), code.getIntOrFloatBitWidth());
  }
  buffer = conversion.result.buffer = allocateBuffer(b, resultSizes, stored);
  return conversion;
}

void Chain::replace(RewriterBase &rewriter, ExprBuilder &b) {
  Type type = getLast()->getResult(0).getType();
  rewriter.replaceOp(ops.pop_back_val(),
                     wrapBuffer(b, buffer, type, resultSizes));
  for (Operation *op : ops)
    rewriter.eraseOp(op);
}

static void selectConversion(RewriterBase &rewriter, Operation *op) {
  Chain chain(op, /*mayPack=*/true);
  rewriter.setInsertionPoint(chain.getLast());
  ExprBuilder b(rewriter, op->getLoc());
  Sizes sizes = resolveSizes(b, isa<UnpackOp>(op) ? Value(op->getResult(0))
                                                  : op->getOperand(0));
  emitConversionKernel(b, chain.prepare(b, sizes), sizes,
                       dyn_cast<ScaledOpInterface>(op));
  chain.replace(rewriter, b);
}

/// New buffers of `sizes` for the results of `op`, padded to two streams.
static SmallVector<Stream, 2> allocateResults(ExprBuilder &b, Operation *op,
                                              const Sizes &sizes) {
  SmallVector<Stream, 2> streams;
  for (Value result : op->getResults()) {
    Type element = getElementTypeOrSelf(result);
    streams.push_back({allocateBuffer(b, sizes, element), element, Value()});
  }
  streams.resize(2);
  return streams;
}

static void replaceResults(ExprBuilder &b, Operation *op,
                           ArrayRef<Stream> streams, const Sizes &sizes) {
  for (auto [result, stream] : llvm::zip(op->getResults(), streams))
    if (stream.buffer)
      result.replaceAllUsesWith(
          wrapBuffer(b, stream.buffer, result.getType(), sizes));
  op->erase();
}

static void selectQParams(RewriterBase &rewriter, QParamsOp op,
                          const GPUTarget &target) {
  rewriter.setInsertionPoint(op);
  ExprBuilder b(rewriter, op.getLoc());
  Sizes sizes = getSizes(b, op.getMin());
  SmallVector<Stream, 2> results = allocateResults(b, op, sizes);
  Stream min = Stream::of(b, op.getMin());
  Stream max = Stream::of(b, op.getMax());
  emitQParamsKernel(b, target, min, max, getProduct(b, sizes),
                    {op.getScheme().getFormat(), results[0], results[1]});
  replaceResults(b, op, results, sizes);
}

/// The qparams of the results of `range`, if there is one.
static QParamsOp findParams(RangeOp range) {
  for (Operation *user : range.getMin().getUsers())
    if (auto op = dyn_cast<QParamsOp>(user);
        op && op.getMin() == range.getMin() && op.getMax() == range.getMax() &&
        op->getBlock() == range->getBlock())
      return op;
  return {};
}

/// Whether `op` quantizes the input of `range` by the results of `params`.
static bool isQuantizer(Operation *op, RangeOp range, QParamsOp params) {
  auto scaled = dyn_cast<ScaledOpInterface>(op);
  return isa<QuantizeOp, FakeQuantizeOp>(op) &&
         op->getBlock() == range->getBlock() &&
         scaled.getInput() == range.getInput() &&
         llvm::equal(op->getOperands().drop_front(), params->getResults()) &&
         scaled.getScheme() == params.getScheme() &&
         scaled.getScheme().getGranularity() ==
             range.getScheme().getGranularity();
}

/// Whether each group of `op` lies in one row, and starts a chunk there.
static bool canPackGroups(RangeOp op) {
  RankedTensorType type = op.getInput().getType();
  SmallVector<int64_t> tile =
      op.getScheme().getGranularity().getTile(type.getRank());
  if (tile.empty())
    return false;
  for (auto [size, extent] :
       llvm::zip(ArrayRef(tile).drop_back(), type.getShape()))
    if (size != 1 && extent != 1)
      return false;
  Conversion packing;
  packing.source.element = type.getElementType();
  packing.result.element = op.getScheme().getCodeType();
  int64_t length = type.getShape().back();
  return tile.back() % packing.getChunkSize() == 0 ||
         (ShapedType::isStatic(length) && length <= tile.back());
}

/// Joins `range` with the qparams, the quantize and the pack that follow it.
static void selectRange(RewriterBase &rewriter, RangeOp range,
                        const GPUTarget &target) {
  rewriter.setInsertionPoint(range);
  ExprBuilder b(rewriter, range.getLoc());
  Sizes sizes = getSizes(b, range.getInput());
  Sizes paramSizes = getResultSizes(b, range);
  Groups groups(b, range.getScheme().getGranularity(), sizes);

  QParamsOp params = findParams(range);
  std::optional<Chain> chain;
  if (params && canQuantizeInOnePass(groups))
    for (Operation *user : params.getScale().getUsers())
      if (isQuantizer(user, range, params))
        chain.emplace(user, canPackGroups(range));

  // Only what other ops use is stored.
  RangeResults results;
  results.method = range.getMethodOrDefault().kind;
  SmallVector<Stream, 2> bounds(2), stored(2);
  if (!params || !llvm::all_of(range->getUsers(),
                               [&](Operation *op) { return op == params; }))
    bounds = allocateResults(b, range, paramSizes);
  results.min = bounds[0];
  results.max = bounds[1];
  if (params) {
    if (!chain || !llvm::all_of(params->getUsers(), [&](Operation *op) {
          return chain->contains(op);
        }))
      stored = allocateResults(b, params, paramSizes);
    results.parameters = {params.getScheme().getFormat(), stored[0], stored[1]};
  }

  if (chain) {
    emitDynamicKernel(b, target, chain->prepare(b, sizes), groups, results);
    chain->replace(rewriter, b);
  } else {
    emitRangeKernels(b, target, Stream::of(b, range.getInput()), groups,
                     results);
  }
  if (params)
    replaceResults(b, params, stored, paramSizes);
  replaceResults(b, range, bounds, paramSizes);
}

/// Whether `op` is better computed inside the ops that read it, so that no wide
/// copy of a weight is made.
static bool joinsReaders(Operation *op) {
  return isa<DequantizeOp, UnpackOp>(op) &&
         llvm::all_of(op->getUsers(), [](Operation *user) {
           return isa<DequantizeOp>(user) ||
                  isa_and_nonnull<linalg::LinalgDialect, tensor::TensorDialect>(
                      user->getDialect());
         });
}

/// The ops of `function` that are one of `Ops` and have elements to work on.
template <typename... Ops>
static SmallVector<Operation *> getCandidates(func::FuncOp function) {
  auto isEmpty = [](Type type) {
    auto tensor = dyn_cast<RankedTensorType>(type);
    return tensor && llvm::is_contained(tensor.getShape(), 0);
  };
  SmallVector<Operation *> ops;
  for (Operation &op : function.getOps())
    if (isa<Ops...>(op) && llvm::none_of(op.getOperandTypes(), isEmpty) &&
        llvm::none_of(op.getResultTypes(), isEmpty))
      ops.push_back(&op);
  return ops;
}

static void selectKernels(func::FuncOp function, const GPUTarget &target) {
  IRRewriter rewriter(function.getContext());
  auto removeDead = [&] {
    (void)runRegionDCE(rewriter, function->getRegions());
  };
  checkAndResolveExtents(rewriter, function);
  removeDead();

  for (Operation *op : getCandidates<linalg::LinalgOp>(function))
    selectMatVec(rewriter, op, target);
  removeDead();
  for (Operation *op : getCandidates<RangeOp>(function))
    selectRange(rewriter, cast<RangeOp>(op), target);
  for (Operation *op : getCandidates<QParamsOp>(function))
    selectQParams(rewriter, cast<QParamsOp>(op), target);
  // A quantize takes in the op after it, and a dequantize the one before.
  for (Operation *op : getCandidates<QuantizeOp, FakeQuantizeOp>(function))
    selectConversion(rewriter, op);
  for (Operation *op : getCandidates<DequantizeOp, PackOp>(function))
    if (!joinsReaders(op))
      selectConversion(rewriter, op);
  removeDead();
  for (Operation *op : getCandidates<UnpackOp>(function))
    if (!joinsReaders(op))
      selectConversion(rewriter, op);
}

namespace {
struct GPUSelectKernelsPass
    : qopt::impl::QOptGPUSelectKernelsBase<GPUSelectKernelsPass> {
  using Base::Base;
  void runOnOperation() override {
    ModuleOp module = getOperation();
    FailureOr<GPUTarget> device = parseTarget<GPUTarget>(target, module);
    if (failed(device) || failed(verifyLowerable(module)))
      return signalPassFailure();
    markUnsignedResults(module);
    for (auto function : module.getOps<func::FuncOp>())
      selectKernels(function, *device);
  }
};
} // namespace
