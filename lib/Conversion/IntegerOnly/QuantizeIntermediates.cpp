//===- QuantizeIntermediates.cpp - More ranges ----------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "qopt/Conversion/Passes.h"

#include "Conversion/IntegerOnly/FloatForms.h"
#include "Dialect/Folding.h"
#include "Support/Errors.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "qopt/Dialect/Annotations.h"
#include "qopt/Numerics/Calibrators.h"
#include "qopt/Transforms/Calibrate.h"
#include "llvm/ADT/StringSet.h"

namespace mlir::qopt {
#define GEN_PASS_DEF_QUANTIZEINTERMEDIATESPASS
#include "qopt/Conversion/Passes.h.inc"
} // namespace mlir::qopt

using namespace mlir;
using namespace mlir::qopt;

/// Whether `value` is dequantized, and then at most moved, pooled or observed.
static bool isRounded(Value value, FloatForms &forms) {
  Operation *op = value.getDefiningOp();
  if (isa_and_nonnull<DequantizeOp, FakeQuantizeOp, WidenOp, tensor::EmptyOp>(
          op) ||
      getConstantAttr(value))
    return true;
  if (isa_and_nonnull<ObserveOp>(op))
    return isRounded(op->getOperand(0), forms);
  // Sources that are joined may be on different grids.
  SmallVector<Value> sources = getSelectedValues(op);
  if (!sources.empty() && !isa<tensor::ConcatOp, tensor::InsertSliceOp>(op))
    return isRounded(sources.front(), forms);
  return forms.getConstants().get(value) != nullptr;
}

/// The values of `function` that integer hardware keeps as bytes, and that are
/// not quantized yet, with each before those that are computed from it.
static SmallVector<Value> findIntermediates(func::FuncOp function) {
  FloatForms forms;
  DenseSet<Value> wanted;
  auto want = [&](Value value) {
    if (isFloatTensor(value.getType()) &&
        getFloatFormat(getElementTypeOrSelf(value)) && !isRounded(value, forms))
      wanted.insert(value);
  };
  for (Value argument : function.getArguments())
    if (!llvm::all_of(argument.getUsers(),
                      llvm::IsaPred<QuantizeOp, FakeQuantizeOp, tensor::DimOp>))
      want(argument);
  for (Operation &op : function.getOps()) {
    linalg::LinalgOp elementwise = getElementwiseOp(&op);
    if (isa<func::ReturnOp>(op)) {
      llvm::for_each(op.getOperands(), want);
    } else if (getPoolKind(&op) == PoolKind::Sum) {
      want(op.getOperand(0));
    } else if (Contraction::match(&op, 1) || Contraction::match(&op, 0)) {
      llvm::for_each(op.getOperands().take_front(2), want);
    } else if (elementwise && getSelectedValues(&op).empty()) {
      FloatForms::Function form = forms.getFunction(op.getResult(0));
      SmallVector<OpOperand *> variables = forms.getVariables(elementwise);
      if (form.needsTable)
        want(form.source);
      else if (variables.size() > 1)
        for (OpOperand *operand : variables)
          want(operand->get());
    }
  }
  SmallVector<Value> values(function.getArguments());
  for (Operation &op : function.getOps())
    llvm::append_range(values, op.getResults());
  llvm::erase_if(values, [&](Value value) { return !wanted.contains(value); });
  return values;
}

static SmallVector<ObserveOp> observeIntermediates(ModuleOp module) {
  llvm::StringSet<> taken;
  module.walk([&](ObserveOp observer) { taken.insert(observer.getName()); });
  SmallVector<ObserveOp> observers;
  unsigned number = 0;
  for (auto function : module.getOps<func::FuncOp>()) {
    for (Value value : findIntermediates(function)) {
      std::string name;
      do
        name = llvm::formatv("intermediate_{0}", number++);
      while (taken.contains(name));
      OpBuilder builder(module.getContext());
      builder.setInsertionPointAfterValue(value);
      auto observer = ObserveOp::create(builder, value.getLoc(), value, name,
                                        StatisticsAttr());
      value.replaceUsesWithIf(observer, [&](OpOperand &use) {
        return use.getOwner() != observer &&
               !isa<tensor::DimOp>(use.getOwner());
      });
      observers.push_back(observer);
    }
  }
  return observers;
}

/// Quantizes and dequantizes what `observer` sees. A value that a layer goes on
/// to quantize takes that layer's grid, so that it is rounded only once.
static Value roundObserved(ObserveOp observer, const SchemeWord &word) {
  StatisticsAttr statistics = observer.getStatisticsAttr();
  Format format = word.format;
  QParams params;
  if (ScaledOpInterface later = findQuantizer(observer)) {
    format = later.getScheme().getFormat();
    params = getConstantParams(later)->front();
  } else if (statistics) {
    qopt::Range range = chooseRange(statistics.getValue(),
                                    word.method.value_or(Method()), format);
    params = computeQParams(range.min, range.max, format);
  } else {
    return observer.getInput();
  }
  OpBuilder b(observer);
  Location loc = observer.getLoc();
  auto scheme = SchemeAttr::get(b.getContext(), {format, {}});
  auto [scaleAttr, zeroPointAttr] = makeParamAttrs(
      [&](int64_t) { return params; }, {}, scheme, observer.getName());
  Value scale = arith::ConstantOp::create(b, loc, scaleAttr);
  Value zeroPoint;
  if (zeroPointAttr)
    zeroPoint = arith::ConstantOp::create(b, loc, zeroPointAttr);
  Value codes =
      QuantizeOp::create(b, loc, observer.getInput(), scale, zeroPoint, scheme);
  return DequantizeOp::create(b, loc, observer.getType().getElementType(),
                              codes, scale, zeroPoint, scheme);
}

static llvm::Expected<SchemeWord> parseIntermediateWord(StringRef text) {
  llvm::Expected<SchemeWord> word = parseSchemeWord(text);
  if (word &&
      (!word->isQuantized() || word->grain != SchemeWord::Grain::Tensor ||
       !word->format.element.isInteger() || word->format.element.bits > 8))
    return makeError("expected integers of at most 8 bits with the granularity "
                     "tensor, got '{0}'",
                     stringify(*word));
  return word;
}

namespace {
struct QuantizeIntermediatesPass
    : ModelRunningPass<qopt::impl::QuantizeIntermediatesPassBase<
          QuantizeIntermediatesPass>> {
  using ModelRunningPass::ModelRunningPass;

  void runOnOperation() override {
    ModuleOp module = getOperation();
    llvm::Expected<SchemeWord> word = parseIntermediateWord(activationScheme);
    if (!word) {
      (void)report(withContext("invalid 'activation-scheme'", word.takeError()),
                   module.getLoc());
      return signalPassFailure();
    }
    wrapElementwiseOps(module);
    SmallVector<ObserveOp> observers = observeIntermediates(module);
    if (failed(calibrate(module, observers, getRunnerOptions())))
      return signalPassFailure();
    for (ObserveOp observer : llvm::reverse(observers)) {
      observer.replaceAllUsesWith(roundObserved(observer, *word));
      observer.erase();
    }
    dropAnnotations(module);
  }
};
} // namespace
