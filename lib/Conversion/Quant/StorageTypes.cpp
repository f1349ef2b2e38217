//===- StorageTypes.cpp - Replaces quant types by their storage -----------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "qopt/Conversion/Quant.h"

#include "Conversion/Quant/UniformTypes.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/Quant/IR/Quant.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/IR/DialectResourceBlobManager.h"

using namespace mlir;
using namespace mlir::qopt;

static bool hasUniformType(Type type) { return getStorageType(type) != type; }

static bool isStorageCast(Operation *op) {
  if (isa<UnrealizedConversionCastOp>(op))
    return op->getNumOperands() == 1 && op->getNumResults() == 1 &&
           getStorageType(op->getOperand(0).getType()) ==
               getStorageType(op->getResult(0).getType()) &&
           op->getOperand(0).getType() != op->getResult(0).getType();
  return isa<quant::StorageCastOp>(op);
}

/// Whether `op` means the same on codes as on quantized values. The ops of
/// these dialects can only move such values, not compute with them.
static bool takesStorage(Operation *op) {
  static constexpr StringRef kDialects[] = {
      "affine", "arith",  "bufferization", "cf",  "func",
      "linalg", "memref", "ml_program",    "scf", "tensor"};
  if (isStorageCast(op))
    return true;
  return llvm::is_contained(kDialects, op->getName().getDialectNamespace()) &&
         (!op->hasTrait<OpTrait::IsTerminator>() ||
          takesStorage(op->getParentOp()));
}

static Operation *getDefiner(Value value) {
  Operation *op = value.getDefiningOp();
  return op ? op : value.getParentBlock()->getParentOp();
}

/// Fails if the types of the foreign `op` are bound to some that change.
static LogicalResult checkForeignOp(Operation *op) {
  if (llvm::none_of(op->getOperandTypes(), hasUniformType) &&
      llvm::none_of(op->getResultTypes(), hasUniformType))
    return success();
  Operation *partner = nullptr;
  if (op->mightHaveTrait<OpTrait::IsTerminator>() && !op->getNextNode() &&
      op->getParentOp() && takesStorage(op->getParentOp()))
    partner = op->getParentOp();
  op->getAttrDictionary().walk([&](SymbolRefAttr name) {
    Operation *symbol = SymbolTable::lookupNearestSymbolFrom(op, name);
    if (symbol && takesStorage(symbol))
      partner = symbol;
  });
  if (!partner)
    return success();
  InFlightDiagnostic error =
      emitError(op->getLoc())
      << "'" << op->getName() << "' must keep its quant types, but '"
      << partner->getName() << "' would lose them; lower it first";
  error.attachNote(partner->getLoc()) << "see this op";
  return error;
}

static Attribute getStorageAttr(Attribute attr) {
  if (auto type = dyn_cast<TypeAttr>(attr))
    return TypeAttr::get(getStorageType(type.getValue()));
  if (auto data = dyn_cast<DenseResourceElementsAttr>(attr))
    return DenseResourceElementsAttr::get(
        cast<ShapedType>(getStorageType(data.getType())), data.getRawHandle());
  return attr;
}

static void retype(Operation *op) {
  if (auto function = dyn_cast<func::FuncOp>(op))
    for (auto [index, type] : llvm::enumerate(function.getResultTypes()))
      if (auto uniform = getUniformType(type); uniform && !uniform.isSigned())
        function.setResultAttr(index, QOptDialect::kUnsignedAttrName,
                               UnitAttr::get(op->getContext()));
  for (Value result : op->getResults())
    result.setType(getStorageType(result.getType()));
  for (Region &region : op->getRegions())
    for (Block &block : region)
      for (Value argument : block.getArguments())
        argument.setType(getStorageType(argument.getType()));
  for (StringAttr name : op->getName().getAttributeNames())
    if (Attribute attr = op->getAttr(name))
      op->setAttr(name, getStorageAttr(attr));
}

LogicalResult qopt::convertQuantTypesToStorage(Operation *root) {
  SmallVector<Operation *> retyped, casts;
  // The uses at which a value changes sides, and the type that each needs.
  SmallVector<std::pair<OpOperand *, Type>> crossings;
  bool isPossible = true;
  root->walk([&](Operation *op) {
    bool isRetyped = takesStorage(op);
    if (isRetyped)
      retyped.push_back(op);
    else
      isPossible &= succeeded(checkForeignOp(op));
    if (isStorageCast(op) && (hasUniformType(op->getOperand(0).getType()) ||
                              hasUniformType(op->getResult(0).getType())))
      casts.push_back(op);
    for (OpOperand &use : op->getOpOperands()) {
      Type type = use.get().getType();
      if (hasUniformType(type) &&
          takesStorage(getDefiner(use.get())) != isRetyped)
        crossings.emplace_back(&use, isRetyped ? getStorageType(type) : type);
    }
  });
  if (!isPossible)
    return failure();

  llvm::for_each(retyped, retype);
  IRRewriter rewriter(root->getContext());
  for (auto [use, type] : crossings) {
    rewriter.setInsertionPoint(use->getOwner());
    use->set(castStorage(rewriter, use->get().getLoc(), use->get(), type));
  }
  // Each of the old casts now has storage on both sides.
  for (Operation *op : casts) {
    Value codes = op->getOperand(0);
    rewriter.setInsertionPoint(op);
    if (Type type = op->getResult(0).getType(); type != codes.getType())
      codes = tensor::CastOp::create(rewriter, op->getLoc(), type, codes);
    rewriter.replaceOp(op, codes);
  }
  return success();
}
