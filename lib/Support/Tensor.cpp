//===- Tensor.cpp - Tensors in host memory --------------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "qopt/Support/Tensor.h"

#include "Support/Errors.h"
#include "llvm/ADT/APFloat.h"
#include "llvm/ADT/bit.h"
#include "llvm/Support/MathExtras.h"

#include <cmath>
#include <cstdlib>
#include <cstring>

using namespace mlir;
using namespace mlir::qopt;

namespace {
struct DTypeInfo {
  llvm::StringLiteral name;
  unsigned bytes;
};
} // namespace

static const DTypeInfo &getInfo(DType dtype) {
  static constexpr DTypeInfo table[] = {
      {"bool", 1},   {"int8", 1},    {"uint8", 1},    {"int16", 2},
      {"uint16", 2}, {"int32", 4},   {"uint32", 4},   {"int64", 8},
      {"uint64", 8}, {"float16", 2}, {"bfloat16", 2}, {"float32", 4},
      {"float64", 8}};
  return table[static_cast<unsigned>(dtype)];
}

unsigned qopt::getByteWidth(DType dtype) { return getInfo(dtype).bytes; }

StringRef qopt::getName(DType dtype) { return getInfo(dtype).name; }

bool qopt::isFloat(DType dtype) { return dtype >= DType::Float16; }

bool qopt::isSignedInteger(DType dtype) {
  return dtype == DType::Int8 || dtype == DType::Int16 ||
         dtype == DType::Int32 || dtype == DType::Int64;
}

std::string qopt::formatShape(ArrayRef<int64_t> shape) {
  std::string text = "[";
  for (auto [axis, extent] : llvm::enumerate(shape)) {
    text += axis == 0 ? "" : ", ";
    text += extent < 0 ? "?" : std::to_string(extent);
  }
  return text + "]";
}

//===----------------------------------------------------------------------===//
// Tensor
//===----------------------------------------------------------------------===//

llvm::Expected<Tensor> Tensor::tryAllocate(DType dtype,
                                           ArrayRef<int64_t> shape) {
  constexpr size_t alignment = 64;
  size_t bytes = Tensor(dtype, shape, nullptr).getNumBytes();
  void *data =
      std::aligned_alloc(alignment, llvm::alignTo(bytes + 1, alignment));
  if (!data)
    return makeError("not enough memory for an array of {0} bytes", bytes);
  return Tensor(dtype, shape, {static_cast<char *>(data), std::free});
}

Tensor Tensor::allocate(DType dtype, ArrayRef<int64_t> shape) {
  llvm::Expected<Tensor> tensor = tryAllocate(dtype, shape);
  if (!tensor)
    llvm::reportFatalUsageError(tensor.takeError());
  return *tensor;
}

Tensor Tensor::copy(DType dtype, ArrayRef<int64_t> shape, const void *data) {
  Tensor tensor = allocate(dtype, shape);
  std::copy_n(static_cast<const char *>(data), tensor.getNumBytes(),
              tensor.getData());
  return tensor;
}

Tensor Tensor::borrow(DType dtype, ArrayRef<int64_t> shape, const void *data) {
  if (!data)
    return copy(dtype, shape, data); // An empty array is not a null tensor.
  return {dtype,
          shape,
          {static_cast<char *>(const_cast<void *>(data)), [](char *) {}}};
}

int64_t Tensor::getNumElements() const { return llvm::product_of(shape); }

template <typename T>
static T load(const char *data, int64_t index) {
  T value;
  std::memcpy(&value, data + index * sizeof(T), sizeof(T));
  return value;
}

static float widenHalf(uint16_t bits) {
  // In f32 position the exponent field is short by the difference of the
  // biases, 112; multiplying restores it and normalizes subnormals.
  uint32_t magnitude = (bits & 0x7FFFU) << 13;
  float value = (bits & 0x7C00) == 0x7C00
                    ? llvm::bit_cast<float>(magnitude | 0x7F800000U)
                    : llvm::bit_cast<float>(magnitude) * 0x1p112F;
  return bits & 0x8000 ? -value : value;
}

int64_t Tensor::getInteger(int64_t index) const {
  switch (dtype) {
  case DType::Bool:
    return load<uint8_t>(getData(), index) != 0;
  case DType::Int8:
    return llvm::SignExtend64<8>(load<uint8_t>(getData(), index));
  case DType::UInt8:
    return load<uint8_t>(getData(), index);
  case DType::Int16:
    return load<int16_t>(getData(), index);
  case DType::UInt16:
    return load<uint16_t>(getData(), index);
  case DType::Int32:
    return load<int32_t>(getData(), index);
  case DType::UInt32:
    return load<uint32_t>(getData(), index);
  case DType::Int64:
  case DType::UInt64:
    return load<int64_t>(getData(), index);
  default:
    llvm_unreachable("not an integer tensor");
  }
}

double Tensor::getDouble(int64_t index) const {
  switch (dtype) {
  case DType::Float16:
    return widenHalf(load<uint16_t>(getData(), index));
  case DType::BFloat16:
    return llvm::bit_cast<float>(uint32_t{load<uint16_t>(getData(), index)}
                                 << 16);
  case DType::Float32:
    return load<float>(getData(), index);
  case DType::Float64:
    return load<double>(getData(), index);
  case DType::UInt64:
    return static_cast<double>(load<uint64_t>(getData(), index));
  default:
    return static_cast<double>(getInteger(index));
  }
}

Tensor Tensor::view(DType newType, ArrayRef<int64_t> newShape) const {
  Tensor result(newType, newShape, storage);
  assert(result.getNumBytes() == getNumBytes() && "a view keeps the size");
  return result;
}

static uint16_t narrow(double value, const llvm::fltSemantics &semantics) {
  llvm::APFloat result(value);
  bool losesInfo = false;
  result.convert(semantics, llvm::APFloat::rmNearestTiesToEven, &losesInfo);
  return result.bitcastToAPInt().getZExtValue();
}

/// Fills the float tensor `result` with the values of `tensor`.
static void roundInto(const Tensor &tensor, const Tensor &result) {
  DType floatType = result.getDType();
  auto fill = [&](auto round) {
    auto values = result.getValues<decltype(round(0.0))>();
    for (int64_t i = 0, e = tensor.getNumElements(); i < e; ++i)
      values[i] = round(tensor.getDouble(i));
  };
  if (floatType == DType::Float64)
    fill([](double x) { return x; });
  else if (floatType == DType::Float32)
    fill([](double x) { return static_cast<float>(x); });
  else if (floatType == DType::Float16)
    fill([](double x) { return narrow(x, llvm::APFloat::IEEEhalf()); });
  else
    fill([](double x) { return narrow(x, llvm::APFloat::BFloat()); });
}

Tensor Tensor::toFloat(DType floatType) const {
  assert(isFloat(floatType) && "expected a float type");
  if (dtype == floatType)
    return *this;
  Tensor result = allocate(floatType, shape);
  roundInto(*this, result);
  return result;
}

//===----------------------------------------------------------------------===//
// Conversion to an argument's type
//===----------------------------------------------------------------------===//

bool TensorSpec::matchesShape(ArrayRef<int64_t> actual) const {
  return llvm::equal(shape, actual, [](int64_t expected, int64_t extent) {
    return expected < 0 || expected == extent;
  });
}

llvm::Error qopt::checkConvertible(DType from, const TensorSpec &spec) {
  bool canBeBits = from == (spec.isRawFloat ? DType::UInt8 : DType::UInt16);
  if (spec.isRawFloat && !canBeBits)
    return makeError("expected the raw bits of {0}-bit floats as uint8, but "
                     "got {1} elements",
                     spec.bitWidth, getName(from));
  if (isFloat(from) == isFloat(spec.dtype) ||
      (spec.dtype == DType::BFloat16 && canBeBits))
    return llvm::Error::success();
  return makeError("expected {0} elements, but got {1}", getName(spec.dtype),
                   getName(from));
}

static llvm::Expected<Tensor> convertIntegers(const Tensor &tensor,
                                              const TensorSpec &spec) {
  unsigned bytes = getByteWidth(spec.dtype);
  bool isNarrow = spec.bitWidth < 8 * bytes;
  bool isSigned = isSignedInteger(spec.dtype);
  // Up to 16 bits, a signless argument may hold unsigned codes or pixels.
  if (!isNarrow && getByteWidth(tensor.getDType()) == bytes &&
      (tensor.getDType() == spec.dtype ||
       (bytes <= 2 && !isSignedInteger(tensor.getDType()))))
    return tensor.view(spec.dtype, tensor.getShape());

  // Narrow integers are codes, whose sign only their scheme knows.
  int64_t low = isSigned ? llvm::minIntN(spec.bitWidth) : 0;
  uint64_t high = isSigned && !isNarrow ? llvm::maxIntN(spec.bitWidth)
                                        : llvm::maxUIntN(spec.bitWidth);
  llvm::Expected<Tensor> result =
      Tensor::tryAllocate(spec.dtype, tensor.getShape());
  if (!result)
    return result;
  for (int64_t i = 0, e = tensor.getNumElements(); i < e; ++i) {
    int64_t value = tensor.getInteger(i);
    bool isNegative = value < 0 && isSignedInteger(tensor.getDType());
    if (isNegative ? value < low : static_cast<uint64_t>(value) > high)
      return makeError("expected {0}-bit values from {1} to {2}, but got {3}",
                       spec.bitWidth, low, high,
                       isNegative ? std::to_string(value)
                                  : std::to_string(uint64_t(value)));
    static_assert(llvm::endianness::native == llvm::endianness::little);
    std::memcpy(result->getData() + i * bytes, &value, bytes);
  }
  return result;
}

llvm::Expected<Tensor> qopt::convertTensor(const Tensor &tensor,
                                           const TensorSpec &spec) {
  if (llvm::Error error = checkConvertible(tensor.getDType(), spec))
    return error;
  if (!spec.matchesShape(tensor.getShape()))
    return makeError("expected shape {0}, but got {1}", formatShape(spec.shape),
                     formatShape(tensor.getShape()));
  if (!isFloat(tensor.getDType()))
    return convertIntegers(tensor, spec);
  if (tensor.getDType() == spec.dtype)
    return tensor;
  llvm::Expected<Tensor> result =
      Tensor::tryAllocate(spec.dtype, tensor.getShape());
  if (result)
    roundInto(tensor, *result);
  return result;
}
