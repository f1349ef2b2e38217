//===- Finalize.cpp - The last steps before LLVM --------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Codegen/Common/PassSupport.h"

#include "Conversion/LinalgBuilder.h"
#include "mlir/Dialect/Math/Transforms/Passes.h"
#include "mlir/Transforms/GreedyPatternRewriteDriver.h"
#include "qopt/Dialect/Annotations.h"

namespace mlir::qopt {
#define GEN_PASS_DEF_QOPTCPUFINALIZE
#define GEN_PASS_DEF_QOPTVERIFYLOWERED
#include "qopt/Codegen/Passes.h.inc"
} // namespace mlir::qopt

using namespace mlir;
using namespace mlir::qopt;

/// Whether the `math` op called `name` has a polynomial that is accurate over
/// its whole domain. The others go to LLVM's intrinsics or the C library.
static bool hasPolynomial(StringRef name) {
  return llvm::is_contained({"math.exp", "math.expm1", "math.log", "math.log2",
                             "math.log1p", "math.tanh", "math.erf",
                             "math.erfc"},
                            name);
}

/// Whether `op` is on f64, which the polynomials of f32 would spoil.
static bool isDouble(Operation *op) {
  return getElementTypeOrSelf(op->getResult(0)).isF64();
}

static void approximateMath(ModuleOp module, const CPUTarget &target) {
  SmallVector<Operation *> ops;
  module.walk([&](Operation *op) {
    if (isa_and_nonnull<math::MathDialect>(op->getDialect()) && !isDouble(op))
      ops.push_back(op);
  });
  RewritePatternSet patterns(module.getContext());
  populateMathAlgebraicSimplificationPatterns(patterns);
  populateMathF32ExpansionPatterns(patterns, hasPolynomial);
  populateMathPolynomialApproximationPatterns(patterns, hasPolynomial);
  (void)applyOpPatternsGreedily(
      ops, std::move(patterns),
      GreedyRewriteConfig()
          .setScope(&module.getRegion())
          .setStrictness(GreedyRewriteStrictness::ExistingAndNewOps));
  if (target.hasFMA)
    return;
  // Without the instruction, each fused multiply-add would be a library call.
  module.walk([](math::FmaOp op) {
    ExprBuilder b(OpBuilder(op), op.getLoc());
    op.replaceAllUsesWith(b.add(b.mul(op.getA(), op.getB()), op.getC()));
    op.erase();
  });
}

/// Upstream's `expand-strided-metadata` crashes on a dimension that expands to
/// several dynamic ones, so spell out the strides here.
static void lowerExpandShape(memref::ExpandShapeOp op) {
  ExprBuilder b(OpBuilder(op), op.getLoc());
  auto source = b.make<memref::ExtractStridedMetadataOp>(op.getSrc());
  auto [knownStrides, knownOffset] = op.getType().getStridesAndOffset();
  auto pick = [&](int64_t known, Value value) -> OpFoldResult {
    if (ShapedType::isStatic(known))
      return b.getIndexAttr(known);
    return value;
  };
  SmallVector<OpFoldResult> sizes = op.getMixedOutputShape();
  SmallVector<OpFoldResult> strides(sizes.size(), b.getIndexAttr(1));
  for (auto [index, group] : llvm::enumerate(op.getReassociationIndices())) {
    Value stride = source.getStrides()[index];
    for (int64_t dim : llvm::reverse(group)) {
      Value size = toValue(b, sizes[dim]);
      sizes[dim] = pick(op.getType().getDimSize(dim), size);
      strides[dim] = pick(knownStrides[dim], stride);
      stride = b.mul(stride, size);
    }
  }
  op.replaceAllUsesWith(
      b.make<memref::ReinterpretCastOp>(op.getType(), source.getBaseBuffer(),
                                        pick(knownOffset, source.getOffset()),
                                        sizes, strides)
          .getResult());
  op.erase();
}

static void lowerIntrinsic(kernel::IntrinsicOp op) {
  OpBuilder builder(op);
  op->replaceAllUsesWith(LLVM::CallIntrinsicOp::create(
      builder, op.getLoc(), op.getType(), op.getCalleeAttr(), op.getArgs()));
  op.erase();
}

/// Non-temporal stores are not ordered with the stores that tell another thread
/// that a kernel is done.
static void fenceStreamedStores(func::FuncOp kernel) {
  if (llvm::none_of(collectOps<vector::StoreOp>(kernel),
                    [](vector::StoreOp op) { return op.getNontemporal(); }))
    return;
  kernel.walk([](func::ReturnOp op) {
    OpBuilder builder(op);
    LLVM::FenceOp::create(builder, op.getLoc(), LLVM::AtomicOrdering::seq_cst);
  });
}

/// Layers of one shape assert the same conditions, and each costs compile time.
static void eraseRepeatedAssertions(Block *block) {
  DenseSet<Value> asserted;
  for (auto op : llvm::make_early_inc_range(block->getOps<cf::AssertOp>()))
    if (!asserted.insert(op.getArg()).second)
      op.erase();
}

namespace {
struct FinalizePass : qopt::impl::QOptCPUFinalizeBase<FinalizePass> {
  using Base::Base;
  void runOnOperation() override {
    ModuleOp module = getOperation();
    FailureOr<CPUTarget> cpu = parseTarget<CPUTarget>(target, module);
    if (failed(cpu))
      return signalPassFailure();
    dropAnnotations(module);
    approximateMath(module, *cpu);
    module.walk(lowerExpandShape);
    module.walk(lowerIntrinsic);
    module.walk(eraseRepeatedAssertions);
    module.walk(fenceStreamedStores);
    for (auto function : module.getOps<func::FuncOp>())
      if (function.isPublic())
        function->setAttr(LLVM::LLVMDialect::getEmitCWrapperAttrName(),
                          UnitAttr::get(&getContext()));
  }
};

struct VerifyLoweredPass
    : qopt::impl::QOptVerifyLoweredBase<VerifyLoweredPass> {
  void runOnOperation() override {
    // A stray cast is the symptom of another op, so name that one if it is
    // here.
    Operation *culprit = nullptr;
    getOperation().walk([&](Operation *op) {
      StringRef dialect = op->getName().getDialectNamespace();
      if (dialect != "llvm" && dialect != "omp" && !isa<ModuleOp>(op) &&
          (!culprit || isa<UnrealizedConversionCastOp>(culprit)))
        culprit = op;
    });
    if (!culprit)
      return markAllAnalysesPreserved();
    culprit->emitOpError("has no lowering to the CPU; lower it to linalg, "
                         "tensor, arith or math first");
    signalPassFailure();
  }
};
} // namespace
