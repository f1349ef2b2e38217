//===- EntryPoint.cpp - Calling a lowered function from C -----------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Execution/EntryPoint.h"

#include "llvm/IR/IRBuilder.h"
#include "llvm/IR/Module.h"
#include "llvm/Transforms/Utils/Cloning.h"
#include "llvm/Transforms/Utils/Local.h"

#include <cstddef>

using namespace mlir;
using namespace mlir::qopt;

static_assert(static_cast<int>(DType::Bool) == QOPT_BOOL &&
                  static_cast<int>(DType::Float16) == QOPT_FLOAT16 &&
                  static_cast<int>(DType::Float64) == QOPT_FLOAT64,
              "DType and QOptDType have the same values");

namespace {
/// Moves values between `QOptTensor`s and the lowered function.
class EntryBuilder {
public:
  EntryBuilder(llvm::Function &entry, llvm::Function &callee)
      : builder(llvm::BasicBlock::Create(entry.getContext(), "", &entry)),
        entry(entry), callee(callee) {}

  void build(FunctionType type) {
    for (auto [i, input] : llvm::enumerate(type.getInputs()))
      loadInput(getTensor(entry.getArg(0), i), input);
    llvm::CallInst *call = builder.CreateCall(&callee, arguments);
    builder.SetInsertPoint(builder.CreateRetVoid());
    if (type.getNumResults() == 1)
      storeResult(getTensor(entry.getArg(1), 0), type.getResult(0), call);
    else if (type.getNumResults() > 1)
      storeResults(*call, type.getResults());
  }

private:
  /// The members of a memref descriptor.
  enum Descriptor : uint8_t { Allocated, Aligned, Offset, Sizes };

  llvm::Value *at(llvm::Value *base, size_t offset) {
    return builder.CreatePtrAdd(base, builder.getInt64(offset));
  }
  llvm::Value *getTensor(llvm::Value *array, size_t index) {
    return at(array, index * sizeof(QOptTensor));
  }
  llvm::Value *getExtent(llvm::Value *tensor, size_t axis) {
    return at(tensor, offsetof(QOptTensor, shape) + axis * sizeof(int64_t));
  }
  /// Returns the type in which a scalar is stored.
  llvm::Type *widenToByte(llvm::Type *type) {
    return type->getPrimitiveSizeInBits() < 8 ? builder.getInt8Ty() : type;
  }

  void loadInput(llvm::Value *tensor, Type type) {
    llvm::Value *data = builder.CreateLoad(
        builder.getPtrTy(), at(tensor, offsetof(QOptTensor, data)));
    auto shaped = dyn_cast<ShapedType>(type);
    if (!shaped) {
      llvm::Type *scalar = callee.getArg(arguments.size())->getType();
      arguments.push_back(builder.CreateTrunc(
          builder.CreateLoad(widenToByte(scalar), data), scalar));
      return;
    }
    SmallVector<llvm::Value *> sizes;
    for (auto [axis, extent] : llvm::enumerate(shaped.getShape())) {
      sizes.push_back(builder.getInt64(extent));
      if (ShapedType::isDynamic(extent))
        sizes.back() =
            builder.CreateLoad(builder.getInt64Ty(), getExtent(tensor, axis));
    }
    SmallVector<llvm::Value *> strides(sizes.size(), builder.getInt64(1));
    for (int64_t axis = shaped.getRank() - 1; axis > 0; --axis)
      strides[axis - 1] = builder.CreateMul(strides[axis], sizes[axis]);
    arguments.append({data, data, builder.getInt64(0)});
    arguments.append(sizes);
    arguments.append(strides);
  }

  /// LLVM lists the ranges of an argument that plain stores initialize, in time
  /// quadratic in their number. It leaves volatile ones alone.
  void storeField(llvm::Value *value, llvm::Value *field) {
    builder.CreateStore(value, field, /*isVolatile=*/true);
  }

  void storeResult(llvm::Value *tensor, Type type, llvm::Value *value) {
    llvm::Value *data = nullptr;
    llvm::Value *owner = nullptr;
    if (auto shaped = dyn_cast<ShapedType>(type)) {
      owner = builder.CreateExtractValue(value, Allocated);
      data = builder.CreateExtractValue(value, Aligned);
      for (unsigned axis = 0; axis < shaped.getRank(); ++axis)
        storeField(builder.CreateExtractValue(value, {Sizes, axis}),
                   getExtent(tensor, axis));
    } else {
      llvm::FunctionCallee allocate = entry.getParent()->getOrInsertFunction(
          "malloc", builder.getPtrTy(), builder.getInt64Ty());
      data = owner =
          builder.CreateCall(allocate, builder.getInt64(sizeof(int64_t)));
      builder.CreateStore(
          builder.CreateZExt(value, widenToByte(value->getType())), data);
    }
    storeField(data, at(tensor, offsetof(QOptTensor, data)));
    storeField(owner, at(tensor, offsetof(QOptTensor, owner)));
  }

  /// Calibration has a result for each layer, and LLVM needs minutes for a
  /// struct of a thousand. So this inlines `call`, and stores each result where
  /// it is made.
  void storeResults(llvm::CallInst &call, TypeRange types) {
    auto *returned = cast<llvm::Instruction>(builder.CreateFreeze(&call));
    llvm::InlineFunctionInfo info;
    (void)llvm::InlineFunction(call, info);

    SmallVector<llvm::Value *> values(types.size());
    llvm::Value *rest = returned->getOperand(0);
    while (auto *insert = dyn_cast<llvm::InsertValueInst>(rest)) {
      if (insert->getNumIndices() != 1)
        break;
      if (llvm::Value *&value = values[insert->getIndices()[0]]; !value)
        value = insert->getInsertedValueOperand();
      rest = insert->getAggregateOperand();
    }
    for (auto [i, value, type] : llvm::enumerate(values, types)) {
      auto *made = dyn_cast_if_present<llvm::InsertValueInst>(value);
      builder.SetInsertPoint(made ? made->getNextNode() : returned);
      storeResult(getTensor(entry.getArg(1), i), type,
                  value ? value : builder.CreateExtractValue(rest, i));
    }
    llvm::RecursivelyDeleteTriviallyDeadInstructions(returned);
  }

  llvm::IRBuilder<> builder;
  llvm::Function &entry;
  llvm::Function &callee;
  SmallVector<llvm::Value *> arguments;
};
} // namespace

llvm::Function *qopt::addEntryPoint(llvm::Function &function,
                                    FunctionType type) {
  llvm::LLVMContext &context = function.getContext();
  llvm::Type *pointer = llvm::PointerType::getUnqual(context);
  llvm::Function *entry = llvm::Function::Create(
      llvm::FunctionType::get(llvm::Type::getVoidTy(context),
                              {pointer, pointer}, /*isVarArg=*/false),
      llvm::GlobalValue::ExternalLinkage, kEntrySymbol, function.getParent());
  EntryBuilder(*entry, function).build(type);
  return entry;
}

LogicalResult qopt::checkRanks(const Signature &signature, Location location) {
  for (const TensorSpec &spec :
       llvm::concat<const TensorSpec>(signature.arguments, signature.results))
    if (spec.shape.size() > QOPT_MAX_RANK)
      return emitError(location)
             << "expected arguments and results of rank " << QOPT_MAX_RANK
             << " at most, but one has rank " << spec.shape.size();
  return success();
}

std::vector<QOptTensorSpec> qopt::describeForC(ArrayRef<TensorSpec> specs) {
  std::vector<QOptTensorSpec> described(specs.size());
  for (auto [from, to] : llvm::zip(specs, described)) {
    to.name = from.name.c_str();
    to.dtype = static_cast<int32_t>(from.dtype);
    to.bits = static_cast<int32_t>(from.bitWidth);
    to.rank = static_cast<int32_t>(from.shape.size());
    llvm::transform(from.shape, to.shape, [](int64_t extent) {
      return std::max<int64_t>(extent, -1);
    });
  }
  return described;
}
