//===- LaunchBuilder.cpp - Builds kernels among tensor ops ----------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Codegen/GPU/LaunchBuilder.h"

#include "Codegen/GPU/Contract.h"
#include "Conversion/LinalgBuilder.h"
#include "mlir/Dialect/ControlFlow/IR/ControlFlowOps.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "llvm/Support/FormatVariadic.h"

using namespace mlir;
using namespace mlir::qopt;

Type qopt::getMemoryType(Type element) {
  if (element.isIndex())
    return IntegerType::get(element.getContext(), 64);
  if (!element.isIntOrFloat())
    return element;
  unsigned bits = element.getIntOrFloatBitWidth();
  if (element.isF16() || element.isF32() || element.isF64())
    return element;
  return IntegerType::get(element.getContext(),
                          llvm::PowerOf2Ceil(std::max(bits, 8U)));
}

Value qopt::getProduct(ExprBuilder &b, ArrayRef<OpFoldResult> sizes) {
  Value product = b.index(1);
  for (OpFoldResult size : sizes)
    product = b.mul(product, toValue(b, size));
  return product;
}

static MemRefType getFlatType(Type element) {
  return MemRefType::get({ShapedType::kDynamic}, element);
}

static Value reinterpret(ExprBuilder &b, Type type, ValueRange values) {
  return b.make<UnrealizedConversionCastOp>(type, values).getResult(0);
}

Value qopt::getBuffer(ExprBuilder &b, Value tensor) {
  if (auto wrap = tensor.getDefiningOp<UnrealizedConversionCastOp>();
      wrap && wrap->getNumOperands() != 0 &&
      wrap.getOperand(0).getType() == getFlatType(b.getI8Type()))
    return wrap.getOperand(0);
  return reinterpret(b, getFlatType(b.getI8Type()), tensor);
}

Value qopt::allocateBuffer(ExprBuilder &b, ArrayRef<OpFoldResult> sizes,
                           Type element) {
  Value bytes = b.mul(getProduct(b, sizes),
                      getMemoryType(element).getIntOrFloatBitWidth() / 8);
  return b
      .make<gpu::AllocOp>(getFlatType(b.getI8Type()), /*asyncToken=*/Type(),
                          /*asyncDependencies=*/ValueRange(), ValueRange(bytes),
                          /*symbolOperands=*/ValueRange(),
                          /*hostShared=*/UnitAttr())
      .getMemref();
}

Value qopt::wrapBuffer(ExprBuilder &b, Value buffer, Type type,
                       ArrayRef<OpFoldResult> sizes) {
  SmallVector<Value> operands = {buffer};
  for (auto [dim, size] : llvm::enumerate(sizes))
    if (cast<ShapedType>(type).isDynamicDim(dim))
      operands.push_back(toValue(b, size));
  return reinterpret(b, type, operands);
}

Value qopt::viewBuffer(ExprBuilder &b, Value buffer, Type element) {
  Type type = getFlatType(element);
  return buffer.getType() == type ? buffer : reinterpret(b, type, buffer);
}

/// Converts between an element and its memory type, in either direction.
static Value convertStorage(ExprBuilder &b, Value value, Type type) {
  Type from = value.getType();
  if (from == type)
    return value;
  if (isa<FloatType>(from))
    value = b.bitcast(value, b.getIntegerType(from.getIntOrFloatBitWidth()));
  if (!isa<FloatType>(type))
    return b.resize(value, type);
  return b.bitcast(
      b.resize(value, b.getIntegerType(type.getIntOrFloatBitWidth())), type);
}

Value qopt::loadElement(ExprBuilder &b, Value buffer, Type element,
                        Value index) {
  Value view = viewBuffer(b, buffer, getMemoryType(element));
  return convertStorage(b, b.make<memref::LoadOp>(view, index), element);
}

void qopt::storeElement(ExprBuilder &b, Value value, Value buffer,
                        Value index) {
  Type type = getMemoryType(value.getType());
  Value view = viewBuffer(b, buffer, type);
  b.make<memref::StoreOp>(convertStorage(b, value, type), view, index);
}

void qopt::assertLoopsFit(ExprBuilder &host, const GPUTarget &target,
                          Value count, StringRef name) {
  host.make<cf::AssertOp>(
      host.less(count, target.maxLoopIterations),
      llvm::formatv("'{0}' needs more than the {1} loop iterations that the "
                    "device allows one thread",
                    name, target.maxLoopIterations)
          .str());
}

LaunchBuilder::LaunchBuilder(ExprBuilder &host, StringRef name, Value blocks,
                             int64_t threads)
    : ExprBuilder(host), threads(threads) {
  Value one = index(1);
  Value grid = clamp(blocks, 1, kMaxBlocks);
  launch = make<gpu::LaunchOp>(grid, one, one, index(threads), one, one);
  launch.setFunction(name);
  setInsertionPointToStart(&launch.getBody().front());
  setInsertionPoint(make<gpu::TerminatorOp>());
}

Value LaunchBuilder::allocateShared(int64_t count, Type element) {
  auto space = getAttr<gpu::AddressSpaceAttr>(gpu::AddressSpace::Workgroup);
  return launch.addWorkgroupAttribution(
      MemRefType::get({count}, element, AffineMap(), space), getLoc());
}

void LaunchBuilder::forEachInGrid(Value count, Body body) {
  Value first = add(mul(getBlockId(), threads), getThreadId());
  loop(first, count, mul(getNumBlocks(), threads), {},
       [&](Value index, ValueRange) {
         body(index);
         return SmallVector<Value>();
       });
}

void LaunchBuilder::forEachBlock(Value count, Body body) {
  loop(getBlockId(), count, getNumBlocks(), {}, [&](Value index, ValueRange) {
    body(index);
    return SmallVector<Value>();
  });
}

SmallVector<Value>
LaunchBuilder::loop(Term begin, Term end, Term step, ValueRange initial,
                    function_ref<SmallVector<Value>(Value, ValueRange)> body) {
  Type type = getIndexType();
  SmallVector<Value, 3> bounds = {as(type, begin), as(type, end),
                                  as(type, step)};
  auto op = make<scf::ForOp>(bounds[0], bounds[1], bounds[2], initial,
                             [](OpBuilder &, Location, Value, ValueRange) {});
  InsertionGuard guard(*this);
  setInsertionPointToStart(op.getBody());
  make<scf::YieldOp>(body(op.getInductionVar(), op.getRegionIterArgs()));
  return op.getResults();
}

void LaunchBuilder::when(Value condition, function_ref<void()> then,
                         function_ref<void()> otherwise) {
  auto op = make<scf::IfOp>(condition, static_cast<bool>(otherwise));
  InsertionGuard guard(*this);
  setInsertionPointToStart(op.thenBlock());
  then();
  if (!otherwise)
    return;
  setInsertionPointToStart(op.elseBlock());
  otherwise();
}
