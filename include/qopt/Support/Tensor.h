//===- Tensor.h - Tensors in host memory ------------------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef QOPT_SUPPORT_TENSOR_H
#define QOPT_SUPPORT_TENSOR_H

#include "mlir/Support/LLVM.h"
#include "llvm/ADT/ArrayRef.h"
#include "llvm/ADT/SmallVector.h"
#include "llvm/Support/Error.h"

#include <cstdint>
#include <memory>
#include <string>

namespace mlir::qopt {

/// How an element is stored. Narrower integers take a byte, and FP8 and FP4
/// values are their raw bits in a `UInt8`.
enum class DType : uint8_t {
  Bool,
  Int8,
  UInt8,
  Int16,
  UInt16,
  Int32,
  UInt32,
  Int64,
  UInt64,
  Float16,
  BFloat16,
  Float32,
  Float64,
};

/// Returns the bytes of one element.
unsigned getByteWidth(DType dtype);
/// Returns NumPy's name for the type, such as "float32".
StringRef getName(DType dtype);
bool isFloat(DType dtype);
bool isSignedInteger(DType dtype);

/// Formats a shape as "[2, ?, 3]", where a negative extent is dynamic.
std::string formatShape(ArrayRef<int64_t> shape);

/// A dense row-major array. Copies are cheap and share the elements.
class Tensor {
public:
  /// Makes a null tensor.
  Tensor() = default;
  /// Wraps memory that lives as long as `storage`.
  Tensor(DType dtype, ArrayRef<int64_t> shape, std::shared_ptr<char> storage)
      : dtype(dtype), shape(shape), storage(std::move(storage)) {}

  /// Allocates uninitialized elements, aligned to a cache line.
  static Tensor allocate(DType dtype, ArrayRef<int64_t> shape);
  /// The same for a size that comes from a file, which may not fit in memory.
  static llvm::Expected<Tensor> tryAllocate(DType dtype,
                                            ArrayRef<int64_t> shape);
  /// Copies the elements at `data`.
  static Tensor copy(DType dtype, ArrayRef<int64_t> shape, const void *data);
  /// Refers to the elements at `data`, which the caller keeps alive.
  static Tensor borrow(DType dtype, ArrayRef<int64_t> shape, const void *data);

  explicit operator bool() const { return storage != nullptr; }
  DType getDType() const { return dtype; }
  ArrayRef<int64_t> getShape() const { return shape; }
  int64_t getRank() const { return static_cast<int64_t>(shape.size()); }
  int64_t getNumElements() const;
  size_t getNumBytes() const { return getNumElements() * getByteWidth(dtype); }
  char *getData() const { return storage.get(); }

  /// Returns the elements, whose width must be that of `T`.
  template <typename T>
  MutableArrayRef<T> getValues() const {
    assert(sizeof(T) == getByteWidth(dtype) && "wrong element width");
    return {reinterpret_cast<T *>(getData()),
            static_cast<size_t>(getNumElements())};
  }

  /// Returns one element of any type by its row-major position.
  double getDouble(int64_t index) const;
  /// Returns one integer element. A `UInt64` past 2^63 wraps around.
  int64_t getInteger(int64_t index) const;

  /// Returns the same bytes as another type or shape.
  Tensor view(DType newType, ArrayRef<int64_t> newShape) const;
  /// Returns the values rounded to a float type, without a copy if they have
  /// it.
  Tensor toFloat(DType floatType = DType::Float32) const;

private:
  DType dtype = DType::Float32;
  SmallVector<int64_t, 4> shape;
  std::shared_ptr<char> storage;
};

/// Describes an argument or result of a function.
struct TensorSpec {
  /// The `qopt.name`, if there is one.
  std::string name;
  DType dtype = DType::Float32;
  /// The width of an element, which may be less than that of `dtype`.
  unsigned bitWidth = 32;
  /// Whether `dtype` only carries the bits of an FP8 or FP4 value.
  bool isRawFloat = false;
  /// A negative extent is dynamic.
  SmallVector<int64_t, 4> shape;

  bool matchesShape(ArrayRef<int64_t> actual) const;
};

/// Checks that elements of type `from` can be given to `spec`. Floats feed any
/// float type, and integers any integer type. uint16 may hold the raw bits of
/// bf16, and uint8 must hold those of FP8 and FP4.
llvm::Error checkConvertible(DType from, const TensorSpec &spec);

/// Converts `tensor` to the type of `spec`, copying only if it must. Fails if
/// the shape differs or an integer would change its value. The exceptions are
/// uint8 and uint16, which feed the signed type of their width bit for bit,
/// since a signless argument may hold unsigned codes or pixels.
llvm::Expected<Tensor> convertTensor(const Tensor &tensor,
                                     const TensorSpec &spec);

} // namespace mlir::qopt

#endif // QOPT_SUPPORT_TENSOR_H
