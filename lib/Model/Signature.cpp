//===- Signature.cpp - Entry functions as the host sees them --------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "qopt/Model/Evaluator.h"

#include "Support/Errors.h"
#include "llvm/Support/MathExtras.h"

using namespace mlir;
using namespace mlir::qopt;

FailureOr<func::FuncOp> qopt::findEntry(ModuleOp module, StringRef entry) {
  StringRef name = entry.empty() ? "main" : entry;
  SmallVector<func::FuncOp> candidates;
  SmallVector<std::string> names;
  for (auto function : module.getOps<func::FuncOp>()) {
    if (function.isExternal())
      continue;
    if (function.getName() == name)
      return function;
    if (function.isPublic()) {
      candidates.push_back(function);
      names.push_back(function.getName().str());
    }
  }
  if (entry.empty() && candidates.size() == 1)
    return candidates.front();
  return emitError(module.getLoc()) << "the module has no function named '"
                                    << name << "'" << suggest(name, names);
}

static std::optional<DType> getStorage(Type element, bool isUnsigned) {
  if (element.isF64())
    return DType::Float64;
  if (element.isF32())
    return DType::Float32;
  if (element.isF16())
    return DType::Float16;
  if (element.isBF16())
    return DType::BFloat16;
  if (!element.isIntOrIndexOrFloat())
    return std::nullopt;
  unsigned width = element.isIndex() ? 64 : element.getIntOrFloatBitWidth();
  if (isa<FloatType>(element))
    return width <= 8 ? std::optional(DType::UInt8) : std::nullopt;
  isUnsigned |= element.isUnsignedInteger();
  if (width == 1)
    return isUnsigned ? DType::UInt8 : DType::Bool;
  if (width >= 2 && width <= 8)
    return isUnsigned ? DType::UInt8 : DType::Int8;
  if (width == 16)
    return isUnsigned ? DType::UInt16 : DType::Int16;
  if (width == 32)
    return isUnsigned ? DType::UInt32 : DType::Int32;
  if (width == 64)
    return isUnsigned ? DType::UInt64 : DType::Int64;
  return std::nullopt;
}

static std::optional<TensorSpec> getSpec(Type type, DictionaryAttr attributes) {
  TensorSpec spec;
  if (auto tensor = dyn_cast<RankedTensorType>(type)) {
    if (tensor.getEncoding())
      return std::nullopt;
    llvm::append_range(spec.shape, tensor.getShape());
    type = tensor.getElementType();
  }
  std::optional<DType> dtype =
      getStorage(type, attributes && attributes.contains("qopt.unsigned"));
  if (!dtype)
    return std::nullopt;
  spec.dtype = *dtype;
  spec.bitWidth = type.isIndex() ? 64 : type.getIntOrFloatBitWidth();
  spec.isRawFloat = isa<FloatType>(type) && !isFloat(spec.dtype);
  if (attributes)
    if (auto name = attributes.getAs<StringAttr>("qopt.name"))
      spec.name = name.str();
  return spec;
}

FailureOr<Signature> qopt::getSignature(func::FuncOp function) {
  auto describeAll = [&](StringRef kind, TypeRange types, ArrayAttr attributes,
                         SmallVector<TensorSpec> &specs) -> LogicalResult {
    for (auto [i, type] : llvm::enumerate(types)) {
      std::optional<TensorSpec> spec = getSpec(
          type, attributes ? cast<DictionaryAttr>(attributes[i]) : nullptr);
      if (!spec)
        return emitError(function.getLoc())
               << kind << " " << i << " of '" << function.getName()
               << "' must be an integer, a float or a ranked tensor of those, "
                  "but is "
               << type;
      specs.push_back(*spec);
    }
    return success();
  };
  Signature signature;
  if (failed(describeAll("argument", function.getArgumentTypes(),
                         function.getArgAttrsAttr(), signature.arguments)) ||
      failed(describeAll("result", function.getResultTypes(),
                         function.getResAttrsAttr(), signature.results)))
    return failure();
  return signature;
}
