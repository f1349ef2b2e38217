//===- Constants.cpp - Reads and makes constant tensors -------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "qopt/Dialect/Constants.h"

#include "Dialect/Expansion.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Bufferization/IR/Bufferization.h"
#include "mlir/Dialect/MLProgram/IR/MLProgram.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/IR/DialectResourceBlobManager.h"
#include "mlir/IR/Matchers.h"
#include "llvm/Support/MemAlloc.h"

#include <cstddef>

using namespace mlir;
using namespace mlir::qopt;

unsigned qopt::getStorageBytes(Type type) {
  if (type.isIndex())
    return IndexType::kInternalStorageBitWidth / 8;
  return llvm::divideCeil(type.getIntOrFloatBitWidth(), 8);
}

static Attribute getGlobalValue(Operation *op) {
  if (isa<ml_program::GlobalLoadConstOp, ml_program::GlobalLoadOp>(op)) {
    auto global = SymbolTable::lookupNearestSymbolFrom<ml_program::GlobalOp>(
        op, op->getAttrOfType<SymbolRefAttr>("global"));
    return global && !global.getIsMutable() ? global.getValueAttr() : nullptr;
  }
  if (!isa<bufferization::ToTensorOp>(op))
    return {};
  auto load = op->getOperand(0).getDefiningOp<memref::GetGlobalOp>();
  if (!load)
    return {};
  auto global = SymbolTable::lookupNearestSymbolFrom<memref::GlobalOp>(
      op, load.getNameAttr());
  return global && global.getConstant() ? global.getInitialValueAttr()
                                        : nullptr;
}

ElementsAttr qopt::getConstantAttr(Value value) {
  Attribute attr;
  Operation *op = value.getDefiningOp();
  if (op && !matchPattern(op, m_Constant(&attr)))
    attr = getGlobalValue(op);
  auto elements = dyn_cast_or_null<ElementsAttr>(attr);
  return elements && elements.getType() == value.getType() ? elements : nullptr;
}

std::optional<ConstantData> ConstantData::get(ElementsAttr attr) {
  if (!attr || !attr.getElementType().isIntOrIndexOrFloat())
    return std::nullopt;
  ArrayRef<int64_t> shape = attr.getShapedType().getShape();
  if (isTooLargeToExpand(shape) &&
      (isa<SplatElementsAttr>(attr) || llvm::is_contained(shape, 0)))
    return std::nullopt;
  ConstantData data;
  data.type = attr.getShapedType();
  data.width = getStorageBytes(attr.getElementType());
  if (auto dense = dyn_cast<DenseIntOrFPElementsAttr>(attr)) {
    // A dense i1 holds eight elements in a byte, so read its i8 twin.
    DenseElementsAttr wide = dense;
    if (attr.getElementType().isInteger(1))
      wide = wide.mapValues(IntegerType::get(attr.getContext(), 8),
                            [](const APInt &bit) { return bit.zext(8); });
    data.bytes = wide.getRawData();
    data.splat = wide.isSplat() && !wide.empty();
    return data;
  }
  auto resource = dyn_cast<DenseResourceElementsAttr>(attr);
  if (!resource || !resource.getRawHandle().getBlob())
    return std::nullopt;
  data.bytes = resource.getData();
  if (data.bytes.size() != static_cast<size_t>(attr.size()) * data.width)
    return std::nullopt;
  return data;
}

AsmResourceBlob qopt::allocateConstant(ShapedType type) {
  size_t size = type.getNumElements() * getStorageBytes(type.getElementType());
  static constexpr size_t kCacheLine = 64;
  auto *bytes = static_cast<char *>(llvm::allocate_buffer(size, kCacheLine));
  std::memset(bytes, 0, size);
  auto release = [](void *data, size_t length, size_t) {
    llvm::deallocate_buffer(data, length, kCacheLine);
  };
  // Bytecode demands the stated alignment of its reader's buffer. A small file
  // or a pipe is read into the heap, so the blob states no more than that has.
  return {ArrayRef(bytes, size), alignof(std::max_align_t), release,
          /*dataIsMutable=*/true};
}

TypedAttr qopt::makeConstantAttr(ShapedType type, AsmResourceBlob blob,
                                 StringRef name) {
  constexpr size_t kMaxDenseBytes = 4096;
  ArrayRef<char> bytes = blob.getData();
  Type element = type.getElementType();
  bool narrow = element.isIntOrFloat() && element.getIntOrFloatBitWidth() < 8;
  // Upstream cannot translate a resource of sub-byte elements.
  if (bytes.size() > kMaxDenseBytes && !narrow)
    return DenseResourceElementsAttr::get(type, name, std::move(blob));
  if (!narrow)
    return DenseElementsAttr::getFromRawBuffer(type, bytes);
  if (element.isInteger(1))
    return DenseElementsAttr::get(
        type, llvm::map_to_vector(bytes, [](char c) { return (c & 1) != 0; }));
  int mask = (1 << element.getIntOrFloatBitWidth()) - 1;
  return DenseElementsAttr::getFromRawBuffer(
      type, llvm::map_to_vector(
                bytes, [&](char c) { return static_cast<char>(c & mask); }));
}

Value qopt::createConstant(OpBuilder &builder, Location loc, ShapedType type,
                           AsmResourceBlob blob, StringRef name) {
  return arith::ConstantOp::create(
      builder, loc, makeConstantAttr(type, std::move(blob), name));
}
