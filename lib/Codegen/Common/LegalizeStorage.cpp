//===- LegalizeStorage.cpp - Whole-integer elements -----------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Codegen/Common/PassSupport.h"

#include "Conversion/LinalgBuilder.h"
#include "mlir/Dialect/Linalg/Transforms/Transforms.h"
#include "mlir/IR/DialectResourceBlobManager.h"
#include "qopt/Dialect/Constants.h"

namespace mlir::qopt {
#define GEN_PASS_DEF_QOPTLEGALIZESTORAGE
#include "qopt/Codegen/Passes.h.inc"
} // namespace mlir::qopt

using namespace mlir;
using namespace mlir::qopt;

/// The type that holds a tensor's `element` in memory.
static Type getStorageType(Type element) {
  if (!element.isIntOrFloat())
    return element;
  unsigned bits = element.getIntOrFloatBitWidth();
  if (bits < 8 || element.isBF16() || (bits == 8 && isa<FloatType>(element)))
    return IntegerType::get(element.getContext(), std::max(bits, 8U));
  return element;
}

static Type convertType(Type type) {
  auto tensor = dyn_cast<TensorType>(type);
  return tensor ? tensor.clone(getStorageType(tensor.getElementType())) : type;
}

static bool isIllegal(Type type) { return convertType(type) != type; }

/// Retypes `value`, an element that is read, and converts it back for its
/// users.
static void convertRead(ExprBuilder &b, Value value) {
  Type type = value.getType();
  if (getStorageType(type) == type)
    return;
  SmallVector<OpOperand *> uses(llvm::make_pointer_range(value.getUses()));
  value.setType(getStorageType(type));
  if (uses.empty())
    return;
  b.setInsertionPointAfterValue(value);
  Value element = b.bitcast(
      b.resize(value, b.getIntegerType(type.getIntOrFloatBitWidth())), type);
  for (OpOperand *use : uses)
    use->set(element);
}

/// Converts `operand`, an element that is written.
static void convertWrite(ExprBuilder &b, OpOperand &operand) {
  Type type = operand.get().getType();
  if (getStorageType(type) == type)
    return;
  b.setInsertionPoint(operand.getOwner());
  Value bits =
      b.bitcast(operand.get(), b.getIntegerType(type.getIntOrFloatBitWidth()));
  operand.set(b.resize(bits, getStorageType(type)));
}

static LogicalResult convertConstant(arith::ConstantOp op) {
  auto type = cast<ShapedType>(convertType(op.getType()));
  if (auto resource = dyn_cast<DenseResourceElementsAttr>(op.getValue())) {
    op.setValueAttr(
        DenseResourceElementsAttr::get(type, resource.getRawHandle()));
    return success();
  }
  std::optional<ConstantData> data = ConstantData::get(op.getResult());
  if (!data)
    return op.emitOpError("must be dense to have elements of this type");
  op.setValueAttr(DenseElementsAttr::getFromRawBuffer(type, data->getBytes()));
  return success();
}

/// Converts the elements that `op` reads from or writes to illegal tensors.
static LogicalResult convertElements(Operation *op) {
  if (isa_and_nonnull<QOptDialect>(op->getDialect()))
    return op->emitOpError("must be lowered before its storage is legalized");
  ExprBuilder b(OpBuilder(op), op->getLoc());
  if (auto constant = dyn_cast<arith::ConstantOp>(op))
    return convertConstant(constant);
  if (isa<tensor::ExtractOp>(op)) {
    convertRead(b, op->getResult(0));
  } else if (isa<tensor::InsertOp, tensor::SplatOp, tensor::FromElementsOp>(
                 op)) {
    for (OpOperand &operand : op->getOpOperands())
      convertWrite(b, operand);
  } else if (isa<linalg::GenericOp, tensor::PadOp, tensor::GenerateOp>(op)) {
    Block &body = op->getRegion(0).front();
    for (BlockArgument argument : body.getArguments())
      if (!isa<linalg::GenericOp>(op) ||
          isa<TensorType>(op->getOperand(argument.getArgNumber()).getType()))
        convertRead(b, argument);
    for (OpOperand &operand : body.getTerminator()->getOpOperands())
      convertWrite(b, operand);
  }
  return success();
}

static bool touchesIllegalTensor(Operation *op) {
  return llvm::any_of(op->getOperandTypes(), isIllegal) ||
         llvm::any_of(op->getResultTypes(), isIllegal);
}

static void convertTensorTypes(Operation *op) {
  for (Value result : op->getResults())
    result.setType(convertType(result.getType()));
  for (Region &region : op->getRegions())
    for (Block &block : region)
      for (Value argument : block.getArguments())
        argument.setType(convertType(argument.getType()));
  if (auto function = dyn_cast<func::FuncOp>(op))
    function.setType(FunctionType::get(
        op->getContext(),
        llvm::map_to_vector(function.getArgumentTypes(), convertType),
        llvm::map_to_vector(function.getResultTypes(), convertType)));
}

/// Copies each sub-byte result that may be an argument, whose spare bits can
/// hold anything; the copy clears them.
static void clearSpareBits(func::ReturnOp op) {
  ExprBuilder b(OpBuilder(op), op.getLoc());
  for (OpOperand &result : op->getOpOperands()) {
    auto type = dyn_cast<RankedTensorType>(result.get().getType());
    Operation *producer = result.get().getDefiningOp();
    if (type && isIllegal(type) && type.getElementTypeBitWidth() < 8 &&
        !isa_and_nonnull<linalg::LinalgOp, kernel::QuantizeRowsOp,
                         arith::ConstantOp>(producer))
      result.set(buildCast(b,
                           buildMap(b, result.get(), type.getElementType(),
                                    [](ExprBuilder &, Value x) { return x; }),
                           type));
  }
}

namespace {
struct LegalizeStoragePass
    : qopt::impl::QOptLegalizeStorageBase<LegalizeStoragePass> {
  void runOnOperation() override {
    ModuleOp module = getOperation();
    module.walk(clearSpareBits);
    IRRewriter rewriter(&getContext());
    for (linalg::LinalgOp op : collectOps<linalg::LinalgOp>(module)) {
      rewriter.setInsertionPoint(op);
      if (touchesIllegalTensor(op) && !isa<linalg::GenericOp>(op))
        (void)linalg::generalizeNamedOp(rewriter, op);
    }
    for (Operation *op : collectOps<Operation *>(module))
      if (touchesIllegalTensor(op) && failed(convertElements(op)))
        return signalPassFailure();
    module.walk(convertTensorTypes);
  }
};
} // namespace
