//===- IntegerOnly.cpp - Leaves no float op -------------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "qopt/Conversion/Integers.h"

#include "Conversion/ElementMath.h"
#include "Conversion/ExactSums.h"
#include "Conversion/IntegerOnly/IntegerValues.h"
#include "Conversion/Retype.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "qopt/Transforms/Passes.h"

using namespace mlir;
using namespace mlir::qopt;

namespace {
class FunctionConverter {
public:
  FunctionConverter(func::FuncOp function, bool integerSignature)
      : function(function), integerSignature(integerSignature) {}

  LogicalResult run();

private:
  LogicalResult convertQuantizers();
  LogicalResult convertResults(func::ReturnOp op);
  void resolveExtents();
  LogicalResult convertArguments();
  LogicalResult verifyNoFloats();

  func::FuncOp function;
  bool integerSignature;
  IntegerValues values;
  /// The ops that may read or make floats: those at the signature.
  DenseSet<Operation *> edges;
  /// Applied once all is built, since `values` reads the float IR.
  SmallVector<std::pair<Value, Value>> replacements;
};
} // namespace

/// Gives each `qopt.quantize` a replacement, for users that read its codes.
LogicalResult FunctionConverter::convertQuantizers() {
  SmallVector<ScaledOpInterface> quantizers;
  function.walk([&](ScaledOpInterface op) {
    if (!isa<DequantizeOp>(op))
      quantizers.push_back(op);
  });
  bool converted = true;
  for (ScaledOpInterface op : quantizers) {
    FailureOr<GridTensor> result = values.getQuantized(op);
    converted &= succeeded(result);
    if (failed(result) || !isa<QuantizeOp>(op))
      continue;
    ExprBuilder b(OpBuilder(op), op.getLoc());
    Element element = op.getScheme().getFormat().element;
    Value codes = result->codes;
    if (element != Element{ElementKind::Signed, 8})
      codes = buildMap(
          b, codes, op.getScheme().getCodeType(), [&](ExprBuilder &b, Value x) {
            Value code = b.resize(x, b.getI32Type(), /*isSigned=*/true);
            return emitStoreCode(b, b.add(code, getSignShift(element)),
                                 element);
          });
    replacements.emplace_back(op->getResult(0),
                              buildCast(b, codes, op->getResultTypes()[0]));
  }
  return success(converted);
}

static SmallVector<NamedAttribute> describeGrid(Builder b,
                                                const CodeGrid &grid) {
  return {
      b.getNamedAttr(kScaleAttrName,
                     b.getF32FloatAttr(static_cast<float>(grid.scale))),
      b.getNamedAttr(kZeroPointAttrName, b.getI32IntegerAttr(grid.zeroPoint))};
}

LogicalResult FunctionConverter::convertResults(func::ReturnOp op) {
  bool converted = true;
  for (OpOperand &operand : op->getOpOperands()) {
    Value value = operand.get();
    if (!isFloatTensor(value.getType()))
      continue;
    FailureOr<GridTensor> result = values.getUnrounded(value);
    converted &= succeeded(result);
    if (failed(result))
      continue;
    const CodeGrid &grid = result->grid;
    if (integerSignature) {
      operand.set(result->codes);
      for (NamedAttribute attr : describeGrid(Builder(op), grid))
        function.setResultAttr(operand.getOperandNumber(), attr.getName(),
                               attr.getValue());
      continue;
    }
    ExprBuilder b(OpBuilder(op), value.getLoc());
    Type element = getElementTypeOrSelf(value);
    operand.set(buildElementwiseLike(
        b, result->codes, element, identity(result->codes),
        [&](ExprBuilder &b, ValueRange args) -> Value {
          Value code = b.resize(args[0], b.getI32Type(), /*isSigned=*/true);
          Value real =
              b.mul(b.toFloat(b.sub(code, grid.zeroPoint)), grid.scale);
          if (element.isF32() || element.isBF16())
            return emitNarrow(b, real, element);
          if (element.getIntOrFloatBitWidth() > 32)
            return b.make<arith::ExtFOp>(element, real);
          return b.make<arith::TruncFOp>(element, real);
        }));
    edges.insert(operand.get().getDefiningOp());
  }
  return success(converted);
}

/// Takes each extent of a float tensor from an integer one.
void FunctionConverter::resolveExtents() {
  function.walk([&](tensor::DimOp op) {
    if (!isa<RankedTensorType>(op.getSource().getType()))
      return;
    Value source = getShapeSource(op.getSource());
    std::optional<int64_t> dim = op.getConstantIndex();
    auto type = cast<RankedTensorType>(source.getType());
    auto empty = source.getDefiningOp<tensor::EmptyOp>();
    ExprBuilder b(OpBuilder(op), op.getLoc());
    bool isValid = dim && *dim >= 0 && *dim < type.getRank();
    if (isValid && !type.isDynamicDim(*dim))
      op.replaceAllUsesWith(b.index(type.getDimSize(*dim)));
    else if (isValid && empty)
      op.replaceAllUsesWith(empty.getDynamicSize(*dim));
    else if (Value twin = values.getTwin(source);
             twin && !empty && !isa<BlockArgument>(source))
      op.getSourceMutable().assign(twin);
    else
      op.getSourceMutable().assign(source);
  });
}

LogicalResult FunctionConverter::convertArguments() {
  for (BlockArgument argument : function.getArguments()) {
    std::optional<GridTensor> input = values.getArgument(argument);
    if (!integerSignature) {
      if (input)
        edges.insert(input->codes.getDefiningOp());
      continue;
    }
    if (!input) {
      if (!isa<FloatType>(getElementTypeOrSelf(argument)))
        continue;
      return emitError(argument.getLoc())
             << "argument " << argument.getArgNumber()
             << " cannot become an integer: nothing quantizes it";
    }
    argument.setType(input->codes.getType());
    input->codes.replaceAllUsesWith(argument);
    for (NamedAttribute attr : describeGrid(Builder(function), input->grid))
      function.setArgAttr(argument.getArgNumber(), attr.getName(),
                          attr.getValue());
  }
  if (integerSignature)
    function.setType(FunctionType::get(
        function.getContext(), function.front().getArgumentTypes(),
        function.front().getTerminator()->getOperandTypes()));
  return success();
}

static bool holdsFloats(Type type) {
  return isa<FloatType, ComplexType>(getElementTypeOrSelf(type));
}

/// Reports the last op of each chain of float ops.
LogicalResult FunctionConverter::verifyNoFloats() {
  auto isFloatOp = [&](Operation *op) {
    if (edges.contains(op) || isa<tensor::DimOp, tensor::EmptyOp>(op))
      return false;
    if (isa<func::ReturnOp>(op))
      return llvm::any_of(op->getOperands(), [&](Value value) {
        return holdsFloats(value.getType()) && !value.getDefiningOp();
      });
    return llvm::any_of(op->getOperandTypes(), holdsFloats) ||
           llvm::any_of(op->getResultTypes(), holdsFloats);
  };
  bool clean = true;
  function.getBody().walk<WalkOrder::PreOrder>([&](Operation *op) {
    if (!isFloatOp(op))
      return edges.contains(op) ? WalkResult::skip() : WalkResult::advance();
    clean = false;
    if (llvm::none_of(op->getUsers(), isFloatOp))
      IntegerValues::refuseKind(op);
    return WalkResult::skip();
  });
  return success(clean);
}

/// Unlike `runRegionDCE`, this also erases what only dead regions capture.
static void eraseDeadOps(Region &region) {
  for (Block &block : llvm::reverse(region)) {
    for (Operation &op : llvm::make_early_inc_range(llvm::reverse(block))) {
      if (isOpTriviallyDead(&op))
        op.erase();
      else
        llvm::for_each(op.getRegions(), eraseDeadOps);
    }
  }
}

LogicalResult FunctionConverter::run() {
  if (integerSignature && (!function.getBody().hasOneBlock() ||
                           !isa<func::ReturnOp>(function.front().back())))
    return function.emitError("'integer-signatures' needs a function with one "
                              "block that ends in 'func.return'");
  // Dead ops need no integer form.
  eraseDeadOps(function.getBody());
  bool converted = succeeded(convertQuantizers());
  for (Block &block : function.getBody())
    if (auto op = dyn_cast<func::ReturnOp>(block.back()))
      converted &= succeeded(convertResults(op));
  if (!converted)
    return failure();
  for (auto [old, codes] : replacements)
    old.replaceAllUsesWith(codes);
  resolveExtents();
  if (failed(convertArguments()))
    return failure();
  eraseDeadOps(function.getBody());
  return verifyNoFloats();
}

LogicalResult qopt::convertToIntegerOnly(ModuleOp module,
                                         bool integerSignatures) {
  foldConstants(module);
  module.walk([](ObserveOp op) {
    op.replaceAllUsesWith(op.getInput());
    op.erase();
  });
  wrapElementwiseOps(module);
  SmallVector<func::FuncOp> functions;
  module.walk([&](func::FuncOp function) {
    if (!function.isExternal())
      functions.push_back(function);
  });
  bool converted = true;
  for (func::FuncOp function : functions)
    converted &=
        succeeded(FunctionConverter(function, integerSignatures).run());
  return success(converted);
}
