//===- SelectKernels.cpp - Chooses kernels --------------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Codegen/CPU/Select.h"

#include "Codegen/CPU/KernelEmitter.h"
#include "Codegen/Common/PassSupport.h"
#include "Conversion/OpLowering.h"
#include "mlir/Dialect/Linalg/Transforms/Transforms.h"
#include "mlir/Transforms/RegionUtils.h"

namespace mlir::qopt {
#define GEN_PASS_DEF_QOPTCPUSELECTKERNELS
#include "qopt/Codegen/Passes.h.inc"
} // namespace mlir::qopt

using namespace mlir;
using namespace mlir::qopt;

/// quantize(pad(x, 0)) = pad(quantize(x), zero point): the pad then moves
/// bytes, and the quantize can join the kernel that makes x.
static void quantizeBeforePadding(RewriterBase &rewriter, QuantizeOp op) {
  auto pad = op.getInput().getDefiningOp<tensor::PadOp>();
  Value value = pad ? getPaddingValue(pad) : Value();
  if (!value || !matchPattern(value, m_AnyZeroFloat()) ||
      getSoleUser(pad) != op ||
      !op.getScheme().getGranularity().isPerTensor() ||
      !op.getScheme().getFormat().element.isInteger())
    return;
  rewriter.setInsertionPoint(op);
  ExprBuilder b(rewriter, op.getLoc());
  Value zero = op.getZeroPoint()
                   ? b.fold<tensor::ExtractOp>(op.getZeroPoint(), ValueRange())
                   : b.constant(op.getScheme().getCodeType(), 0);
  Value codes = b.make<QuantizeOp>(pad.getSource(), op.getScale(),
                                   op.getZeroPoint(), op.getScheme());
  Value padded = b.make<tensor::PadOp>(Type(), codes, pad.getMixedLowPad(),
                                       pad.getMixedHighPad(), zero);
  replaceWithCasts(rewriter, op, padded);
}

namespace {
/// How a scheme cuts a tensor into rows and blocks.
struct RowSplit {
  int64_t rank;
  std::optional<int64_t> block;
};
} // namespace

/// Fails unless each group of elements that shares a scale is contiguous, and
/// there are several.
static std::optional<RowSplit> splitIntoRows(RangeOp op) {
  ArrayRef<int64_t> shape = op.getInput().getType().getShape();
  SmallVector<int64_t> tile = op.getScheme().getGranularity().getTile(
      static_cast<int64_t>(shape.size()));
  auto inner =
      ArrayRef(tile).drop_while([](int64_t size) { return size == 1; });
  if (inner.empty() || op.getScheme().getGranularity().isPerTensor())
    return std::nullopt;
  auto rank = static_cast<int64_t>(inner.size());
  if (llvm::all_of(llvm::zip_equal(inner, shape.take_back(rank)), [](auto dim) {
        auto [size, extent] = dim;
        return size == Granularity::kWhole ||
               (ShapedType::isStatic(extent) && extent > 0 && extent <= size);
      }))
    return RowSplit{rank, std::nullopt};
  if (rank == 1)
    return RowSplit{1, inner.front()};
  return std::nullopt;
}

/// The quantize or fake quantize of the input of `range` by the results of
/// `params`, if there is one.
static ScaledOpInterface findQuantizer(RangeOp range, QParamsOp params) {
  for (Operation *user : params.getScale().getUsers()) {
    auto op = dyn_cast<ScaledOpInterface>(user);
    if (isa<QuantizeOp, FakeQuantizeOp>(user) &&
        op.getInput() == range.getInput() &&
        op.getScale() == params.getScale() &&
        op.getZeroPoint() == params.getZeroPoint() &&
        op.getScheme() == params.getScheme() &&
        user->getBlock() == range->getBlock())
      return op;
  }
  return {};
}

/// Fuses `range` with the qparams, quantize and pack that follow it.
static LogicalResult selectQuantizeRows(RewriterBase &rewriter, RangeOp range) {
  auto params = dyn_cast_or_null<QParamsOp>(getSoleUser(range.getMin()));
  std::optional<RowSplit> split = splitIntoRows(range);
  if (!params || !split || getSoleUser(range.getMax()) != params ||
      params.getMin() != range.getMin() || params.getMax() != range.getMax() ||
      !(params.getScheme().getGranularity() ==
        range.getScheme().getGranularity()))
    return failure();
  ScaledOpInterface quantizer = findQuantizer(range, params);
  if (!quantizer)
    return failure();

  ExprBuilder b(rewriter, quantizer.getLoc());
  SchemeAttr scheme = params.getScheme();
  Value codes = quantizer->getResult(0);
  unsigned bits = scheme.getFormat().element.bits;
  // A block can be packed alone if it ends on a byte, and a row always does.
  auto pack = dyn_cast_or_null<PackOp>(getSoleUser(codes));
  if (split->rank != 1 || split->block.value_or(0) * bits % 8 != 0)
    pack = {};
  Value input = range.getInput();
  SmallVector<Value> inits = {
      pack ? buildEmpty(b, getPackedSizes(b, input, bits), b.getI8Type())
           : buildEmpty(b, getSizes(b, input), getElementTypeOrSelf(codes))};
  for (Type type : params->getResultTypes())
    inits.push_back(buildEmpty(b, getParamSizes(b, scheme, input),
                               getElementTypeOrSelf(type)));
  auto fused = b.make<kernel::QuantizeRowsOp>(
      ValueRange(inits).getTypes(), input, inits, scheme, split->rank,
      split->block ? b.getI64IntegerAttr(*split->block) : nullptr,
      pack != nullptr, isa<FakeQuantizeOp>(quantizer));

  replaceWithCasts(rewriter, pack ? pack : quantizer.getOperation(),
                   fused.getResult(0));
  if (pack)
    rewriter.eraseOp(quantizer);
  replaceWithCasts(rewriter, params, fused.getResults().drop_front());
  rewriter.eraseOp(range);
  return success();
}

static void selectRange(RewriterBase &rewriter, RangeOp op) {
  rewriter.setInsertionPoint(op);
  if (op.getMethodOrDefault().kind != MethodKind::MinMax ||
      succeeded(selectQuantizeRows(rewriter, op)))
    return;
  ExprBuilder b(rewriter, op.getLoc());
  SmallVector<Value> inits(
      2, buildEmpty(b, getParamSizes(b, op.getScheme(), op.getInput()),
                    b.getF32Type()));
  replaceWithCasts(rewriter, op,
                   b.make<kernel::RangeOp>(ValueRange(inits).getTypes(),
                                           op.getInput(), inits, op.getScheme())
                       .getResults());
}

static void selectPack(RewriterBase &rewriter, PackOp op) {
  rewriter.setInsertionPoint(op);
  ExprBuilder b(rewriter, op.getLoc());
  unsigned bits = op.getInput().getType().getElementTypeBitWidth();
  Value init =
      buildEmpty(b, getPackedSizes(b, op.getInput(), bits), b.getI8Type());
  replaceWithCasts(
      rewriter, op,
      b.make<kernel::PackOp>(init.getType(), op.getInput(), init, bits)
          .getResult());
}

namespace {
struct SelectKernelsPass
    : qopt::impl::QOptCPUSelectKernelsBase<SelectKernelsPass> {
  using Base::Base;
  void runOnOperation() override {
    ModuleOp module = getOperation();
    FailureOr<CPUTarget> cpu = parseTarget<CPUTarget>(target, module);
    if (failed(cpu) || failed(verifyLowerable(module)))
      return signalPassFailure();
    markUnsignedResults(module);
    IRRewriter rewriter(&getContext());
    checkAndResolveExtents(rewriter, module);
    for (QuantizeOp op : collectOps<QuantizeOp>(module))
      quantizeBeforePadding(rewriter, op);

    // From here on, a `linalg.transpose` is a change of layout that we made.
    for (auto op : collectOps<linalg::TransposeOp>(module)) {
      rewriter.setInsertionPoint(op);
      (void)linalg::generalizeNamedOp(rewriter, op);
    }
    for (linalg::LinalgOp op : collectOps<linalg::LinalgOp>(module))
      selectContraction(rewriter, op, *cpu, simulate);
    for (RangeOp op : collectOps<RangeOp>(module))
      selectRange(rewriter, op);
    for (PackOp op : collectOps<PackOp>(module))
      selectPack(rewriter, op);
    (void)runRegionDCE(rewriter, module->getRegions());
  }
};
} // namespace
