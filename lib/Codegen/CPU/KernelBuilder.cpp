//===- KernelBuilder.cpp - Loops and memory inside a kernel ---------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Codegen/CPU/KernelBuilder.h"

#include "Codegen/Common/KernelOps.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "qopt/Dialect/Constants.h"

using namespace mlir;
using namespace mlir::qopt;

int64_t qopt::getLaneCount(Value vector) {
  return cast<VectorType>(vector.getType()).getNumElements();
}

std::optional<int64_t> qopt::getRemainder(Value extent, int64_t lanes) {
  if (std::optional<int64_t> known = getConstantIntValue(extent))
    return *known % lanes;
  return std::nullopt;
}

Type View::getElementType() const { return getElementTypeOrSelf(buffer); }

bool View::continues(int64_t outer, int64_t inner) const {
  if (outer >= inner ||
      !llvm::all_of(ArrayRef(sizes).slice(outer + 1, inner - outer - 1),
                    isOneInteger))
    return false;
  std::optional<int64_t> size = getConstantIntValue(sizes[inner]);
  std::optional<int64_t> stride = getConstantIntValue(strides[inner]);
  return dense || (size && stride &&
                   isConstantIntValue(strides[outer], *size * *stride));
}

bool View::isContiguous(int64_t rank) const {
  return dense || rank == 0 ||
         (isOneInteger(strides.back()) &&
          llvm::all_of(llvm::seq(getRank() - rank, getRank() - 1),
                       [&](int64_t dim) { return continues(dim, dim + 1); }));
}

Values KernelBuilder::loop(Term begin, Term end, int64_t step, ValueRange inits,
                           function_ref<Values(Value, ValueRange)> body) {
  Value lower = as(getIndexType(), begin);
  Value upper = as(getIndexType(), end);
  std::optional<int64_t> first = getConstantIntValue(lower);
  std::optional<int64_t> last = getConstantIntValue(upper);
  if (first && last && *last - *first <= step)
    return *last > *first ? body(lower, inits) : Values(inits);

  auto op = make<scf::ForOp>(lower, upper, index(step), inits,
                             [](OpBuilder &, Location, Value, ValueRange) {});
  InsertionGuard guard(*this);
  setInsertionPointToEnd(op.getBody());
  make<scf::YieldOp>(body(op.getInductionVar(), op.getRegionIterArgs()));
  return op.getResults();
}

void KernelBuilder::loop(Term begin, Term end, int64_t step,
                         function_ref<void(Value)> body) {
  loop(begin, end, step, {}, [&](Value iv, ValueRange) {
    body(iv);
    return Values();
  });
}

Values
KernelBuilder::nest(ArrayRef<Value> extents, ValueRange inits, int64_t unroll,
                    function_ref<Values(ArrayRef<Value>, ValueRange)> body) {
  if (extents.empty())
    return body({}, inits);
  auto inner = [&](Value iv, ValueRange carried, int64_t innerUnroll) {
    return nest(extents.drop_front(), carried, innerUnroll,
                [&](ArrayRef<Value> rest, ValueRange args) {
                  Values ivs = {iv};
                  llvm::append_range(ivs, rest);
                  return body(ivs, args);
                });
  };
  std::optional<int64_t> trips = getConstantIntValue(product(extents));
  std::optional<int64_t> outer = getConstantIntValue(extents.front());
  if (!trips || !outer || std::max(*trips, *outer) > unroll)
    return loop(0, extents.front(), 1, inits, [&](Value iv, ValueRange args) {
      return inner(iv, args, unroll);
    });
  Values carried(inits);
  for (int64_t i : llvm::seq(*outer))
    carried = inner(index(i), carried, unroll);
  return carried;
}

void KernelBuilder::nest(ArrayRef<Value> extents,
                         function_ref<void(ArrayRef<Value>)> body) {
  nest(extents, {}, /*unroll=*/1, [&](ArrayRef<Value> ivs, ValueRange) {
    body(ivs);
    return Values();
  });
}

Values
KernelBuilder::vectorLoop(Value begin, Value end, int64_t lanes,
                          std::optional<int64_t> remainder, ValueRange inits,
                          function_ref<Values(Value, Lanes, ValueRange)> body) {
  bool hasTail = lanes > 1 && remainder != 0;
  Value left = hasTail ? rem(sub(end, begin), lanes) : index(0);
  Value wholeEnd = sub(end, left);
  Values carried =
      loop(begin, wholeEnd, lanes, inits,
           [&](Value iv, ValueRange args) { return body(iv, {lanes}, args); });
  return branch(
      greater(left, 0), inits.getTypes(),
      [&] {
        return body(wholeEnd, {lanes, remainder ? index(*remainder) : left},
                    carried);
      },
      [&] { return carried; });
}

void KernelBuilder::vectorLoop(Value begin, Value end, int64_t lanes,
                               std::optional<int64_t> remainder,
                               function_ref<void(Value, Lanes)> body) {
  vectorLoop(begin, end, lanes, remainder, {},
             [&](Value iv, Lanes used, ValueRange) {
               body(iv, used);
               return Values();
             });
}

Values KernelBuilder::branch(Value condition, TypeRange types,
                             function_ref<Values()> then,
                             function_ref<Values()> otherwise) {
  if (std::optional<int64_t> known = getConstantIntValue(condition))
    return *known != 0 ? then() : otherwise();
  auto op = make<scf::IfOp>(types, condition, /*addThenBlock=*/true,
                            /*addElseBlock=*/true);
  InsertionGuard guard(*this);
  setInsertionPointToEnd(op.thenBlock());
  make<scf::YieldOp>(then());
  setInsertionPointToEnd(op.elseBlock());
  make<scf::YieldOp>(otherwise());
  return op.getResults();
}

void KernelBuilder::branch(Value condition, function_ref<void()> then,
                           function_ref<void()> otherwise) {
  auto run = [](function_ref<void()> body) {
    if (body)
      body();
    return Values();
  };
  branch(
      condition, {}, [&] { return run(then); }, [&] { return run(otherwise); });
}

Value KernelBuilder::product(ArrayRef<Value> values) {
  Value result = index(1);
  for (Value value : values)
    result = mul(result, value);
  return result;
}

Values KernelBuilder::delinearize(Value linear, ArrayRef<Value> extents) {
  Values indices(extents.size());
  for (size_t dim = extents.size(); dim-- > 1;) {
    indices[dim] = rem(linear, extents[dim]);
    linear = div(linear, extents[dim]);
  }
  if (!indices.empty())
    indices.front() = linear;
  return indices;
}

View KernelBuilder::makeDenseView(Value buffer, ArrayRef<Value> sizes) {
  View view{buffer, index(0), Values(sizes), Values(sizes.size()), true};
  Value stride = index(1);
  for (size_t dim = sizes.size(); dim-- > 0;) {
    view.strides[dim] = stride;
    stride = mul(stride, sizes[dim]);
  }
  return view;
}

Value KernelBuilder::getOffset(const View &view, ArrayRef<Value> indices) {
  Value offset = view.offset;
  for (auto [position, stride] : llvm::zip(indices, view.strides))
    offset = add(offset, mul(position, stride));
  return offset;
}

Value KernelBuilder::getMask(Lanes lanes) {
  auto type = VectorType::get(lanes.count, getI1Type());
  if (!lanes.active)
    return constant(type, 1);
  return make<vector::CreateMaskOp>(type, ValueRange(lanes.active));
}

Value KernelBuilder::load(Value buffer, Value offset, Lanes lanes,
                          double fill) {
  if (lanes.count == 1)
    return make<memref::LoadOp>(buffer, offset);
  auto type = VectorType::get(lanes.count, getElementTypeOrSelf(buffer));
  if (!lanes.active)
    return make<vector::LoadOp>(type, buffer, offset);
  Value mask = getMask(lanes);
  return make<vector::MaskedLoadOp>(type, buffer, offset, mask,
                                    constant(type, fill));
}

void KernelBuilder::store(Value value, Value buffer, Value offset,
                          Lanes lanes) {
  if (lanes.count == 1 && !isa<VectorType>(value.getType())) {
    make<memref::StoreOp>(value, buffer, offset);
    return;
  }
  value = splat(value, lanes.count);
  if (lanes.active)
    make<vector::MaskedStoreOp>(buffer, offset, getMask(lanes), value);
  else
    make<vector::StoreOp>(value, buffer, offset);
}

void KernelBuilder::stream(Value vector, Value buffer, Value offset) {
  auto type = cast<VectorType>(vector.getType());
  auto op = make<vector::StoreOp>(vector, buffer, offset);
  op.setNontemporal(true);
  op.setAlignment(std::min<int64_t>(
      64, type.getNumElements() * getStorageBytes(type.getElementType())));
}

void KernelBuilder::prefetch(Value buffer, Value offset, int64_t count,
                             CacheLevel cache) {
  int64_t line = 64 / getStorageBytes(getElementTypeOrSelf(buffer));
  for (int64_t i = 0; i < count; i += line)
    make<memref::PrefetchOp>(buffer, add(offset, i), /*isWrite=*/false,
                             static_cast<uint32_t>(cache),
                             /*isDataCache=*/true);
}

Value KernelBuilder::allocateScratch(Type element, Term count) {
  constexpr int64_t kMaxStackElements = 4096;
  InsertionGuard guard(*this);
  Region *region = getBlock()->getParent();
  setInsertionPointToStart(&region->getParentOfType<func::FuncOp>().front());
  Value size = as(getIndexType(), count);
  IntegerAttr alignment = getI64IntegerAttr(64);
  std::optional<int64_t> known = getConstantIntValue(size);
  if (!known)
    return make<memref::AllocOp>(MemRefType::get(ShapedType::kDynamic, element),
                                 size, alignment);
  auto type = MemRefType::get(*known, element);
  if (*known > kMaxStackElements)
    return make<memref::AllocOp>(type, alignment);
  return make<memref::AllocaOp>(type, alignment);
}

Value KernelBuilder::callIntrinsic(const Twine &name, Type type,
                                   ValueRange arguments) {
  return make<kernel::IntrinsicOp>(type, getStringAttr(name), arguments);
}

Value KernelBuilder::shuffle(Value a, Value b, int64_t count,
                             function_ref<int64_t(int64_t)> source) {
  return make<vector::ShuffleOp>(a, b,
                                 llvm::map_to_vector(llvm::seq(count), source));
}

Value KernelBuilder::slice(Value vector, int64_t first, int64_t count) {
  if (count == getLaneCount(vector))
    return vector;
  return shuffle(vector, vector, count, [&](int64_t i) { return first + i; });
}

Value KernelBuilder::reinterpret(Value vector, Type element) {
  auto from = cast<VectorType>(vector.getType());
  int64_t count = from.getNumElements() * from.getElementTypeBitWidth() /
                  element.getIntOrFloatBitWidth();
  return fold<vector::BitCastOp>(VectorType::get(count, element), vector);
}

Value KernelBuilder::reduceLanes(Value vector, int64_t count,
                                 function_ref<Value(Value, Value)> combine) {
  if (!isa<VectorType>(vector.getType()))
    return vector;
  for (int64_t half = getLaneCount(vector) / 2; half >= count; half /= 2) {
    Value low = slice(vector, 0, half);
    vector = combine(low, slice(vector, half, half));
  }
  return count == 1 ? make<vector::ExtractOp>(vector, 0) : vector;
}
